//! Backslash escapes, as in `$'…'` and `printf`.

use std::iter::Peekable;
use std::str::Chars;

pub(crate) fn unescape(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    let mut rest = text.chars().peekable();
    while let Some(character) = rest.next() {
        if character != '\\' {
            plain.push(character);
        } else if let Some(code) = digits(&mut rest, 8, 3) {
            plain.push(char::from(code.to_le_bytes()[0]));
        } else {
            let letter = rest.next();
            match letter.and_then(|letter| escape(letter, &mut rest)) {
                Some(escaped) => plain.push(escaped),
                None => plain.extend(std::iter::once('\\').chain(letter)),
            }
        }
    }
    plain
}

fn escape(letter: char, rest: &mut Peekable<Chars<'_>>) -> Option<char> {
    let code = match letter {
        '\\' | '\'' | '"' | '?' => return Some(letter),
        'a' => 0x07,
        'b' => 0x08,
        't' => 0x09,
        'n' => 0x0a,
        'v' => 0x0b,
        'f' => 0x0c,
        'r' => 0x0d,
        'e' | 'E' => 0x1b,
        'c' => u32::from(rest.next()?) & 0x1f,
        'x' if rest.next_if_eq(&'{').is_some() => {
            let code = digits(rest, 16, usize::MAX).unwrap_or(0);
            rest.next_if_eq(&'}');
            code & 0xff
        }
        'x' => digits(rest, 16, 2)?,
        'u' => digits(rest, 16, 4)?,
        'U' => digits(rest, 16, 8)?,
        _ => return None,
    };
    Some(char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER))
}

fn digits(rest: &mut Peekable<Chars<'_>>, radix: u32, most: usize) -> Option<u32> {
    std::iter::from_fn(|| rest.next_if(|digit| digit.is_digit(radix))?.to_digit(radix))
        .take(most)
        .reduce(|value, digit| value.wrapping_mul(radix).wrapping_add(digit))
}
