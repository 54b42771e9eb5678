//! Decodes what a terminal sends into keys.

const MOST_PASTED: usize = 1 << 20;
const LONGEST_SEQUENCE: usize = 64;
const PASTE_END: &[u8] = b"\x1b[201~";

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Key {
    Char(char),
    Ctrl(char),
    Alt(char),
    Paste(String),
    /// A paste past the limit, of which nothing is kept.
    Overflow,
    Enter,
    NewLine,
    Tab,
    BackTab,
    Escape,
    Backspace,
    Delete,
    Up,
    Down,
    Left,
    Right,
    Home,
    End,
    PageUp,
    PageDown,
}

#[derive(Default)]
pub(crate) struct Decoder {
    /// The start of a key whose rest has not arrived.
    pending: Vec<u8>,
    paste: Option<Paste>,
}

#[derive(Default)]
struct Paste {
    bytes: Vec<u8>,
    has_overflowed: bool,
}

enum Decoded {
    /// So many bytes make this key, or one that means nothing here.
    Whole(usize, Option<Key>),
    PasteStart,
    Partial,
}

impl Decoder {
    pub(crate) fn feed(&mut self, bytes: &[u8]) -> Vec<Key> {
        let input = [&std::mem::take(&mut self.pending), bytes].concat();
        let (mut keys, mut rest) = (Vec::new(), &input[..]);
        while let [first, ..] = rest {
            let mut used = 1;
            if let Some(paste) = &mut self.paste {
                let key = paste.push(*first);
                self.paste.take_if(|_| key.is_some());
                keys.extend(key);
            } else {
                match decode(rest) {
                    Decoded::Whole(length, key) => {
                        keys.extend(key);
                        used = length;
                    }
                    Decoded::PasteStart => (self.paste, used) = (Some(Paste::default()), 6),
                    Decoded::Partial => break,
                }
            }
            rest = &rest[used..];
        }
        self.pending = rest.to_vec();
        keys
    }

    /// Whether a lone escape is waiting: only time tells the Esc key from the start of a sequence.
    pub(crate) fn holds_escape(&self) -> bool {
        self.pending == b"\x1b"
    }

    /// Settles that it was the key.
    pub(crate) fn take_escape(&mut self) -> Option<Key> {
        self.holds_escape().then(|| {
            self.pending.clear();
            Key::Escape
        })
    }
}

impl Paste {
    fn push(&mut self, byte: u8) -> Option<Key> {
        self.bytes.push(byte);
        if let Some(bytes) = self.bytes.strip_suffix(PASTE_END) {
            let text = String::from_utf8_lossy(bytes).replace("\r\n", "\n");
            return Some(match self.has_overflowed {
                true => Key::Overflow,
                false => Key::Paste(text.replace('\r', "\n")),
            });
        }
        if self.bytes.len() >= MOST_PASTED + PASTE_END.len() {
            self.bytes.drain(..MOST_PASTED);
            self.has_overflowed = true;
        }
        None
    }
}

fn decode(bytes: &[u8]) -> Decoded {
    match bytes {
        [] | [0x1b] | [0x1b, b'O'] => Decoded::Partial,
        _ if bytes.starts_with(b"\x1b[200~") => Decoded::PasteStart,
        [0x1b, 0x1b, ..] => Decoded::Whole(1, Some(Key::Escape)),
        [0x1b, b'O', last, ..] => Decoded::Whole(3, sequence("", *last)),
        [0x1b, b'[', body @ ..] => {
            let body = body.get(..LONGEST_SEQUENCE).unwrap_or(body);
            match body.iter().position(|byte| !(0x20..0x40).contains(byte)) {
                Some(end) => {
                    let parameters = String::from_utf8_lossy(&body[..end]);
                    Decoded::Whole(end + 3, sequence(&parameters, body[end]))
                }
                None if body.len() == LONGEST_SEQUENCE => Decoded::Whole(body.len() + 2, None),
                None => Decoded::Partial,
            }
        }
        [0x1b, rest @ ..] => match decode(rest) {
            Decoded::Whole(length, key) => Decoded::Whole(length + 1, key.and_then(with_alt)),
            other => other,
        },
        _ => character(&bytes[..bytes.len().min(4)]),
    }
}

fn character(bytes: &[u8]) -> Decoded {
    let first = bytes
        .utf8_chunks()
        .next()
        .and_then(|chunk| chunk.valid().chars().next());
    match (first, str::from_utf8(bytes)) {
        (Some(character), _) => Decoded::Whole(character.len_utf8(), plain(character)),
        (None, Err(error)) if error.error_len().is_none() => Decoded::Partial,
        (None, _) => Decoded::Whole(1, None),
    }
}

fn plain(character: char) -> Option<Key> {
    Some(match character {
        '\r' => Key::Enter,
        '\n' => Key::NewLine,
        '\t' => Key::Tab,
        '\x7f' | '\x08' => Key::Backspace,
        '\x01'..='\x1a' => Key::Ctrl(char::from(character as u8 + 0x60)),
        _ if character.is_control() => return None,
        _ => Key::Char(character),
    })
}

fn with_alt(key: Key) -> Option<Key> {
    match key {
        Key::Enter => Some(Key::NewLine),
        Key::Backspace => Some(Key::Ctrl('w')),
        Key::Char(character) => Some(Key::Alt(character)),
        _ => None,
    }
}

fn sequence(parameters: &str, last: u8) -> Option<Key> {
    let numbers = Vec::from_iter(parameters.split(';').map(|n| n.parse().unwrap_or(1_u32)));
    Some(match (last, &numbers[..]) {
        (b'A', _) => Key::Up,
        (b'B', _) => Key::Down,
        (b'C', [_, 3 | 5]) => Key::Alt('f'),
        (b'D', [_, 3 | 5]) => Key::Alt('b'),
        (b'C', _) => Key::Right,
        (b'D', _) => Key::Left,
        (b'H', _) | (b'~', [1 | 7]) => Key::Home,
        (b'F', _) | (b'~', [4 | 8]) => Key::End,
        (b'Z', _) | (b'u', [9, 2]) | (b'~', [27, 2, 9]) => Key::BackTab,
        (b'u', [13, _]) | (b'~', [27, _, 13]) => Key::NewLine,
        (b'~', [3, ..]) => Key::Delete,
        (b'~', [5, ..]) => Key::PageUp,
        (b'~', [6, ..]) => Key::PageDown,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_the_same_wherever_a_read_ends() {
        let bytes =
            "é\x1b[Z\x1b[1;5D\x1bOA\x1b\r\x1b[13;2u\x1b[?1;2c\x1b[200~y\r\n\x1b[Z\x1b[201~\x03";
        let paste = Key::Paste("y\n\x1b[Z".into());
        let (left, new) = (Key::Alt('b'), || Key::NewLine);
        let expected = [
            Key::Char('é'),
            Key::BackTab,
            left,
            Key::Up,
            new(),
            new(),
            paste,
            Key::Ctrl('c'),
        ];
        for size in 1..bytes.len() {
            let mut decoder = Decoder::default();
            let keys = bytes
                .as_bytes()
                .chunks(size)
                .flat_map(|it| decoder.feed(it));
            assert_eq!(Vec::from_iter(keys), expected, "reads of {size}");
        }
    }

    #[test]
    fn garbage_and_a_huge_paste_leave_later_keys_intact() {
        let huge = vec![b'y'; 2 * MOST_PASTED + 3];
        let bytes = [b"\xff\xc3\x1b[200~", &huge[..], PASTE_END, b"a"].concat();
        assert_eq!(
            Decoder::default().feed(&bytes),
            [Key::Overflow, Key::Char('a')]
        );
    }
}
