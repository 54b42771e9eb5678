//! Ctrl+R: a search of earlier messages.

use super::call::first_line;
use super::editor::Editor;
use super::menu::{list_rows, step};
use crate::terminal::Key;
use crate::text::Line;
use crate::text::style::FAINT;

pub(super) struct Search {
    query: Editor,
    /// Latest first.
    entries: Vec<String>,
    selected: usize,
}

impl Search {
    pub(super) fn new(history: &[String]) -> Self {
        Self {
            query: Editor::default(),
            entries: history.iter().rev().cloned().collect(),
            selected: 0,
        }
    }

    /// Those that hold every word of the query, in either case.
    fn matches(&self) -> Vec<&String> {
        let query = self.query.text().to_lowercase();
        let is_match = |entry: &&String| {
            let entry = entry.to_lowercase();
            query.split_whitespace().all(|word| entry.contains(word))
        };
        self.entries.iter().filter(is_match).collect()
    }

    /// Returns the entry, if this key chooses one.
    pub(super) fn press(&mut self, key: &Key) -> Option<String> {
        let matches = self.matches();
        self.selected = match key {
            Key::Enter | Key::Tab => return matches.get(self.selected).copied().cloned(),
            Key::Down | Key::Ctrl('r' | 'n') => step(self.selected, 1, matches.len()),
            Key::Up | Key::Ctrl('p') => step(self.selected, -1, matches.len()),
            _ => {
                self.query.press(key);
                0
            }
        };
        None
    }

    pub(super) fn query_rows(&mut self, width: usize) -> Vec<Line> {
        self.query.rows(width, 1, "Search earlier messages")
    }

    pub(super) fn match_rows(&self, most: usize) -> Vec<Line> {
        let matches = self.matches();
        let hint = match matches.is_empty() {
            true => "  No earlier message matches · Esc cancels",
            false => "  ↑ ↓ move · Enter chooses · Esc cancels",
        };
        let items = matches.into_iter().map(|entry| (first_line(entry), ""));
        let mut rows = list_rows(items, self.selected, most);
        rows.push(Line::new(hint, FAINT));
        rows
    }
}
