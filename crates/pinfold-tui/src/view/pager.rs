//! Shows a dialog's body a page at a time, and knows whether all of it has been shown.

use super::Body;
use crate::terminal::Key;
use crate::text::Line;
use crate::text::style::{FAINT, NOTABLE};

/// In fewer columns, a margin could push text off the screen.
const NARROWEST: usize = 19;

#[derive(Default)]
pub(super) struct Pager {
    width: usize,
    rows: Vec<Line>,
    top: usize,
    height: usize,
    /// So many rows from the start have been on screen.
    seen: usize,
    is_read: bool,
}

impl Pager {
    pub(super) fn lay_out(&mut self, body: &Body, width: usize) {
        if width == self.width && !self.rows.is_empty() {
            return;
        }
        let wrap = |(margin, text): &(Line, Line)| {
            let first = Line::plain("  ").then(margin);
            let rest = match margin.width() {
                0 => first.clone(),
                // A wrapped row must not pass for a new line.
                size => Line::default().padded(size).and("↪ ", FAINT),
            };
            text.wrapped_surely(width, &first, &rest)
        };
        self.rows = body.iter().flat_map(wrap).collect();
        (self.width, self.top, self.seen) = (width, 0, 0);
    }

    pub(super) fn is_read(&self) -> bool {
        self.is_read
    }

    pub(super) fn scroll(&mut self, key: &Key) {
        self.top = match key {
            Key::Up | Key::Char('k') => self.top.saturating_sub(1),
            Key::Down | Key::Char('j') => self.top + 1,
            Key::PageUp | Key::Char('b') => self.top.saturating_sub(self.height),
            Key::PageDown | Key::Char(' ') => self.top + self.height,
            Key::Home | Key::Char('g') => 0,
            Key::End | Key::Char('G') => self.rows.len(),
            _ => self.top,
        };
    }

    /// Up to `room` rows, and one more that says where they lie.
    pub(super) fn page(&mut self, room: usize, may_skim: bool) -> Vec<Line> {
        let count = self.rows.len();
        if count > 0 && (room == 0 || self.width < NARROWEST) {
            return vec![Line::new("Too small to read", NOTABLE)];
        }
        self.height = room.min(count);
        // Keys can outrun frames, and a row that no frame has held has not been read.
        let furthest = if may_skim { count } else { self.seen };
        self.top = self.top.min(furthest).min(count - self.height);
        let end = self.top + self.height;
        self.seen = self.seen.max(end);
        self.is_read |= end == count;

        let place = format!("  rows {}-{end} of {count}", self.top + 1);
        let footer = match (self.is_read, may_skim) {
            _ if count == 0 => return Vec::new(),
            _ if self.height == count => Line::default(),
            (true, _) => Line::new(place + " · ↑ ↓ Space scroll", FAINT),
            (false, true) => {
                Line::new(place + " · Space shows more, End skips to the end", NOTABLE)
            }
            (false, false) => Line::new(
                place + " · Space shows more; read it all to say yes",
                NOTABLE,
            ),
        };
        self.rows[self.top..end]
            .iter()
            .cloned()
            .chain([footer])
            .collect()
    }
}
