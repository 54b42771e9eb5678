//! Multi-line text with a cursor.

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

use crate::terminal::Key;
use crate::text::style::{ACCENT, FAINT, PLAIN};
use crate::text::{Line, TAB, breaks};

/// Only so many lines on each side of the cursor are laid out, so a long paste does not slow typing.
const NEARBY_LINES: usize = 40;
/// The prompt, and a column for the cursor.
const MARGINS: usize = 3;

#[derive(Default)]
pub(super) struct Editor {
    text: String,
    cursor: usize,
    /// What was last cut, for Ctrl+Y.
    cut: String,
    /// Of the text, when it was last shown.
    width: usize,
}

impl Editor {
    pub(super) fn text(&self) -> &str {
        &self.text
    }

    pub(super) fn before_cursor(&self) -> &str {
        &self.text[..self.cursor]
    }

    /// Replaces all of the text, and returns the old.
    pub(super) fn set(&mut self, text: String) -> String {
        self.cursor = text.len();
        std::mem::replace(&mut self.text, text)
    }

    /// Replaces what lies between `start` and the cursor.
    pub(super) fn replace_from(&mut self, start: usize, text: &str) {
        self.text.replace_range(start..self.cursor, text);
        self.cursor = start + text.len();
    }

    pub(super) fn press(&mut self, key: &Key) {
        let at = self.cursor;
        match key {
            Key::Char(character) => self.replace_from(at, character.encode_utf8(&mut [0; 4])),
            Key::Paste(text) => self.replace_from(at, text),
            Key::NewLine => self.replace_from(at, "\n"),
            Key::Ctrl('y') => self.replace_from(at, &self.cut.clone()),
            Key::Left | Key::Ctrl('b') => self.cursor = self.previous(),
            Key::Right | Key::Ctrl('f') => self.cursor = self.next(),
            Key::Alt('b') => self.cursor = self.word_start(),
            Key::Alt('f') => self.cursor = self.word_end(),
            Key::Home | Key::Ctrl('a') => self.cursor = self.line_start(0),
            Key::End | Key::Ctrl('e') => self.cursor = self.line_end(0),
            Key::Backspace => drop(self.remove(self.previous()..at)),
            Key::Delete | Key::Ctrl('d') => drop(self.remove(at..self.next())),
            Key::Ctrl('w') => self.cut = self.remove(self.word_start()..at),
            Key::Alt('d') => self.cut = self.remove(at..self.word_end()),
            Key::Ctrl('u') => self.cut = self.remove(self.line_start(0)..at),
            Key::Ctrl('k') => self.cut = self.remove(at..self.line_end(0).max(self.next())),
            _ => {}
        }
    }

    /// Moves to the row above or below, and says whether there was one.
    pub(super) fn move_by_row(&mut self, step: isize) -> bool {
        let (rows, current) = self.layout();
        let Some(target) = current
            .checked_add_signed(step)
            .and_then(|row| rows.get(row))
        else {
            return false;
        };
        let column = Line::plain(&self.text[rows[current].start..self.cursor]).width();
        let mut before = breaks(&self.text[target.clone()], column, shown_width, false);
        let offset = before.next().filter(|_| column > 0).map_or(0, |it| it.end);
        self.cursor = target.start + offset;
        // The end of a wrapped row is the start of the next.
        if self.layout().1 == current && step < 0 {
            self.cursor = self.previous();
        }
        true
    }

    /// At most `most` rows around the cursor, which is drawn in reverse.
    pub(super) fn rows(&mut self, width: usize, most: usize, placeholder: &str) -> Vec<Line> {
        self.width = width.saturating_sub(MARGINS);
        let (rows, current) = self.layout();
        let most = most.clamp(1, rows.len());
        let first = current.saturating_sub(most / 2).min(rows.len() - most);
        let show = |index: usize| {
            let Range { start, end } = rows[index];
            let line = match index - first {
                _ if start == 0 => Line::new("› ", ACCENT.bold()),
                0 => Line::new("↑ ", FAINT),
                row if row + 1 == most && end < self.text.len() => Line::new("↓ ", FAINT),
                _ => Line::plain("  "),
            };
            if index != current {
                return line.and(&self.text[start..end], PLAIN);
            }
            let after = self.next().min(end);
            let under = Some(&self.text[self.cursor..after]).filter(|it| !it.is_empty());
            line.and(&self.text[start..self.cursor], PLAIN)
                .and(under.unwrap_or(" "), PLAIN.invert())
                .and(&self.text[after..end], PLAIN)
                .and(
                    if self.text.is_empty() {
                        placeholder
                    } else {
                        ""
                    },
                    FAINT,
                )
        };
        (first..first + most).map(show).collect()
    }

    /// The rows near the cursor, and which of them holds it.
    fn layout(&self) -> (Vec<Range<usize>>, usize) {
        let mut start = self.line_start(NEARBY_LINES);
        let mut rows = Vec::new();
        for line in self.text[start..self.line_end(NEARBY_LINES)].split('\n') {
            let wrapped = breaks(line, self.width.max(2), shown_width, true);
            rows.extend(wrapped.map(|row| start + row.start..start + row.end));
            start += line.len() + 1;
        }
        let current = rows.iter().rposition(|row| row.start <= self.cursor);
        (rows, current.unwrap_or_default())
    }

    fn remove(&mut self, range: Range<usize>) -> String {
        self.cursor = range.start;
        self.text.drain(range).collect()
    }

    fn previous(&self) -> usize {
        let last = self.before_cursor().graphemes(true).next_back();
        self.cursor - last.map_or(0, str::len)
    }

    fn next(&self) -> usize {
        let first = self.text[self.cursor..].graphemes(true).next();
        self.cursor + first.map_or(0, str::len)
    }

    fn word_start(&self) -> usize {
        let before = self.before_cursor().trim_end();
        before.trim_end_matches(|c: char| !c.is_whitespace()).len()
    }

    fn word_end(&self) -> usize {
        let after = self.text[self.cursor..].trim_start();
        self.text.len() - after.trim_start_matches(|c: char| !c.is_whitespace()).len()
    }

    fn line_start(&self, lines_up: usize) -> usize {
        let found = self.before_cursor().rmatch_indices('\n').nth(lines_up);
        found.map_or(0, |(at, _)| at + 1)
    }

    fn line_end(&self, lines_down: usize) -> usize {
        let found = self.text[self.cursor..].match_indices('\n').nth(lines_down);
        found.map_or(self.text.len(), |(at, _)| self.cursor + at)
    }
}

fn shown_width(cluster: &str) -> usize {
    match cluster.as_bytes() {
        [b' '..=b'~'] => 1,
        b"\t" => TAB.len(),
        _ => Line::plain(cluster).width(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn holding(text: &str, width: usize) -> Editor {
        let mut editor = Editor::default();
        editor.set(text.into());
        editor.rows(width, 5, "");
        editor
    }

    #[test]
    fn backspace_takes_a_whole_character_as_people_see_it() {
        let mut editor = holding("ae\u{301}👩‍💻", 80);
        editor.press(&Key::Backspace);
        assert_eq!(editor.text(), "ae\u{301}");
        editor.press(&Key::Backspace);
        assert_eq!(editor.text(), "a");
    }

    #[test]
    fn up_follows_wrapped_rows_and_keeps_the_column() {
        let mut editor = holding("日本語の文章\nabcd", 8 + MARGINS);
        assert!(editor.move_by_row(-1));
        assert_eq!(editor.before_cursor(), "日本語の文章");
        assert!(editor.move_by_row(-1));
        assert_eq!(editor.before_cursor(), "日本");
        assert!(!editor.move_by_row(-1));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..Default::default() })]

        #[test]
        fn the_cursor_is_always_in_view(
            text in "[a 日\u{301}\n\r\t\x1b]{0,40}",
            keys in "[abdefkuwy^v]{0,30}",
            width in 0..12_usize,
        ) {
            let mut editor = holding(&text, width);
            for key in keys.chars() {
                match key {
                    '^' | 'v' => _ = editor.move_by_row(if key == 'v' { 1 } else { -1 }),
                    _ => editor.press(&Key::Ctrl(key)),
                }
                let rows = editor.rows(width, 3, "");
                let cursors = rows.iter().flat_map(Line::spans).filter(|it| it.1 == PLAIN.invert());
                prop_assert_eq!(cursors.count(), 1);
            }
        }
    }
}
