//! Markdown inside one line: code, emphasis and links.

use super::Line;
use super::style::{ACCENT, FAINT, Style};

/// Finding a partner for each marker is quadratic, so a longer line is shown as written.
const LONGEST: usize = 8 << 10;

pub(super) fn inline(text: &str, style: Style) -> Line {
    let mut line = Line::default();
    match text.len() > LONGEST {
        true => line.push(text, style),
        false => add(&mut line, text, style),
    }
    line
}

fn add(line: &mut Line, text: &str, style: Style) {
    let mut rest = text;
    while let Some(at) = rest.find(['\\', '`', '*', '_', '~', '[']) {
        line.push(&rest[..at], style);
        rest = &rest[at..];
        let follows_word = text[..text.len() - rest.len()].ends_with(char::is_alphanumeric);
        let marker = leading_run(rest);
        let after = match marker.as_bytes() {
            [b'\\', ..] => escape(line, rest, style),
            [b'`', ..] => code(line, rest, marker, style),
            [b'[', ..] => link(line, rest, style),
            [b'_', ..] if follows_word => None,
            _ => emphasis(line, rest, marker, style),
        };
        rest = after.unwrap_or_else(|| {
            line.push(marker, style);
            &rest[marker.len()..]
        });
    }
    line.push(rest, style);
}

/// The first character, with its repeats.
fn leading_run(text: &str) -> &str {
    let rest = text.trim_start_matches(|c| text.starts_with(c));
    &text[..text.len() - rest.len()]
}

/// Splits at the next run that is exactly `marker` and that `closes` accepts.
fn enclosed<'t>(
    text: &'t str,
    marker: &str,
    closes: impl Fn(&str, &str) -> bool,
) -> Option<(&'t str, &'t str)> {
    let (body, mut from) = (&text[marker.len()..], 0);
    loop {
        let at = from + body[from..].find(marker)?;
        from = at + leading_run(&body[at..]).len();
        if from - at == marker.len() && closes(&body[..at], &body[from..]) {
            return Some((&body[..at], &body[from..]));
        }
    }
}

fn escape<'t>(line: &mut Line, text: &'t str, style: Style) -> Option<&'t str> {
    let after = text[1..].strip_prefix(|c: char| c.is_ascii_punctuation())?;
    line.push(&text[1..2], style);
    Some(after)
}

fn code<'t>(line: &mut Line, text: &'t str, marker: &str, style: Style) -> Option<&'t str> {
    let (inside, after) = enclosed(text, marker, |_, _| true)?;
    line.push(inside, ACCENT | style.get_effects());
    Some(after)
}

fn emphasis<'t>(line: &mut Line, text: &'t str, marker: &str, style: Style) -> Option<&'t str> {
    let inner = match marker {
        "*" | "_" => style.italic(),
        "**" => style.bold(),
        "***" => style.bold().italic(),
        "~~" => style.strikethrough(),
        // `__` is Python's far more often than it is Markdown's.
        _ => return None,
    };
    let (inside, after) = enclosed(text, marker, |inside, after| {
        !inside.ends_with(' ') && (marker != "_" || !after.starts_with(char::is_alphanumeric))
    })?;
    (!inside.starts_with(' ')).then(|| {
        add(line, inside, inner);
        after
    })
}

/// The address is always shown, so that a label cannot stand in for it.
fn link<'t>(line: &mut Line, text: &'t str, style: Style) -> Option<&'t str> {
    let (label, rest) = text[1..].split_once(']')?;
    let (address, after) = rest.strip_prefix('(')?.split_once(')')?;
    add(line, label, style.underline());
    if address != label {
        line.push(format!(" ({address})"), FAINT);
    }
    Some(after)
}

#[cfg(test)]
mod tests {
    use super::super::style::PLAIN;
    use super::*;

    #[test]
    fn markers_become_styles() {
        let line = inline("**a *b* c** `*d*`", PLAIN);
        let (bold, both) = (PLAIN.bold(), PLAIN.bold().italic());
        let expected = [
            ("a ", bold),
            ("b", both),
            (" c", bold),
            (" ", PLAIN),
            ("*d*", ACCENT),
        ];
        assert_eq!(Vec::from_iter(line.spans()), expected);
        assert_eq!(inline(r"[x](y) \*", PLAIN).text(), "x (y) *");
    }

    #[test]
    fn what_only_looks_like_markdown_stays_as_written() {
        for text in [
            "a_b_c",
            "2 * 3 * 4",
            "__init__.py",
            "~/a ~/b",
            "v[0] (x)",
            r"C:\é",
            "**a",
        ] {
            assert_eq!(inline(text, PLAIN), Line::plain(text));
        }
    }
}
