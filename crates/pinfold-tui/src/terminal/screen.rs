//! Paints on the normal screen: settled lines scroll away, and a few live rows follow them.
//!
//! Between frames the cursor rests at the start of the first live row. That is the one place which
//! a resize leaves where it was, whether the terminal rewraps its lines or cuts them.

use std::fmt::Write;

use super::Size;
use crate::text::Line;

const BEGIN_FRAME: &str = "\x1b[?2026h";
const END_FRAME: &str = "\x1b[?2026l";
/// Not from the first column: in the top left corner, tmux would save what is erased to history.
const ERASE_FROM_THIS_ROW: &str = "\r\x1b[2K\x1b[C\x1b[J\r";

pub(crate) struct Screen {
    has_colour: bool,
    /// The live rows, unless what the terminal shows of them is unknown.
    shown: Option<Vec<Line>>,
    size: Option<Size>,
}

impl Screen {
    pub(crate) fn new(has_colour: bool) -> Self {
        Self {
            has_colour,
            shown: None,
            size: None,
        }
    }

    /// Makes the next frame paint every row.
    pub(crate) fn forget(&mut self) {
        self.shown = None;
    }

    /// What to write to start again at the top of an empty screen.
    pub(crate) fn clear(&mut self) -> String {
        self.forget();
        format!("{ERASE_FROM_THIS_ROW}\x1b[H\x1b[2J")
    }

    /// What to write, in one piece, to add `settled` and show `live`. Empty if nothing changed.
    pub(crate) fn frame(&mut self, settled: &[Line], mut live: Vec<Line>, size: Size) -> String {
        if self.size.replace(size) != Some(size) {
            self.forget();
        }
        live.drain(..live.len().saturating_sub(size.rows));
        let clip = |row: Line| row.clipped(size.columns.saturating_sub(1));
        let live = Vec::from_iter(live.into_iter().map(clip));
        let shown = self
            .shown
            .replace(live.clone())
            .filter(|_| settled.is_empty());
        if shown.as_ref() == Some(&live) {
            return String::new();
        }

        let mut out = String::from(BEGIN_FRAME);
        out += if shown.is_some() {
            "\r"
        } else {
            ERASE_FROM_THIS_ROW
        };
        for line in settled {
            self.paint(line, &mut out);
            out += "\r\n";
        }
        // With wrapping off, a terminal that draws a character wider than expected adds no row.
        out += "\x1b[?7l";
        let shown = shown.unwrap_or_default();
        let count = live.len().max(shown.len());
        for index in 0..count {
            out += if index > 0 { "\r\n" } else { "" };
            match live.get(index) {
                Some(row) if shown.get(index) == Some(row) => {}
                Some(row) if !row.text().is_empty() => {
                    self.paint(row, &mut out);
                    out += "\x1b[K";
                }
                _ => out += "\x1b[2K",
            }
        }
        if count > 1 {
            let _ = write!(out, "\x1b[{}A", count - 1);
        }
        out + "\r\x1b[?7h" + END_FRAME
    }

    fn paint(&self, line: &Line, out: &mut String) {
        for (text, style) in line.spans() {
            let style = style.fg_color(style.get_fg_color().filter(|_| self.has_colour));
            let _ = write!(out, "{style}{text}{style:#}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_rows_that_changed_are_painted() {
        let (mut screen, size) = (
            Screen::new(true),
            Size {
                columns: 20,
                rows: 5,
            },
        );
        let mut frame = |rows: [&str; 2]| screen.frame(&[], rows.map(Line::plain).into(), size);
        assert!(frame(["same", "old"]).contains("same"));
        let update = frame(["same", "new"]);
        assert!(update.contains("new") && !update.contains("same") && !update.contains("\x1b[J"));
        assert_eq!(frame(["same", "new"]), "");
    }
}
