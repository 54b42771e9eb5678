//! The message being written: an editor with history and completion.

use super::call::first_line;
use super::editor::Editor;
use super::menu::Menu;
use crate::terminal::Key;
use crate::text::Line;
use crate::text::style::FAINT;

#[derive(Default)]
pub(crate) struct Composer {
    editor: Editor,
    menu: Option<Menu>,
    history: Vec<String>,
    /// While going through history: the entry shown, and the draft that it displaced.
    browsing: Option<(usize, String)>,
    /// The workspace's files, listed anew for each message that mentions one.
    files: Option<Vec<String>>,
}

impl Composer {
    /// Returns the message, if this key sends it.
    pub(super) fn press(&mut self, key: Key) -> Option<String> {
        let before = self.editor.before_cursor();
        let step = match key {
            Key::Up | Key::Ctrl('p') => Some(-1),
            Key::Down | Key::Ctrl('n') => Some(1),
            _ => None,
        };
        match (&key, step, &mut self.menu) {
            (_, Some(step), Some(menu)) => menu.step(step),
            (_, Some(step), None) => {
                if !self.editor.move_by_row(step) {
                    self.browse(step);
                }
            }
            (Key::Enter | Key::Tab, _, Some(menu))
                if key == Key::Tab || menu.selection() != &before[menu.start..] =>
            {
                self.editor
                    .replace_from(menu.start, &format!("{} ", menu.selection()));
                self.menu = None;
            }
            (Key::Enter, ..) if before.ends_with('\\') => {
                self.editor.replace_from(before.len() - 1, "\n");
                self.menu = None;
            }
            (Key::Enter, ..) => return self.take(),
            _ => {
                self.editor.press(&key);
                self.offer_completions();
            }
        }
        None
    }

    fn take(&mut self) -> Option<String> {
        (self.menu, self.browsing, self.files) = (None, None, None);
        let text = self.editor.set(String::new()).trim_end().to_owned();
        self.remember(&text);
        Some(text).filter(|text| !text.is_empty())
    }

    /// Clears the editor. Up brings the text back.
    pub(super) fn set_aside(&mut self) {
        self.take();
    }

    /// Puts messages that were not sent before the draft.
    pub(super) fn restore(&mut self, mut texts: Vec<String>) {
        if !texts.is_empty() {
            texts.extend((!self.is_empty()).then(|| self.editor.text().to_owned()));
            self.editor.set(texts.join("\n"));
            self.menu = None;
        }
    }

    pub(super) fn remember(&mut self, text: &str) {
        // A new entry would shift the one that is being shown.
        if !text.is_empty() && self.browsing.is_none() {
            self.history.retain(|earlier| earlier != text);
            self.history.push(text.to_owned());
        }
    }

    fn browse(&mut self, step: isize) {
        let current = self.browsing.as_ref().map_or(self.history.len(), |it| it.0);
        let Some(index) = current.checked_add_signed(step) else {
            return;
        };
        let draft = self.browsing.take().map(|(_, draft)| draft);
        match (self.history.get(index), draft) {
            (Some(entry), draft) => {
                let displaced = self.editor.set(entry.clone());
                self.browsing = Some((index, draft.unwrap_or(displaced)));
            }
            (None, Some(draft)) => drop(self.editor.set(draft)),
            (None, None) => {}
        }
    }

    /// The word that ends at the cursor, and where it starts.
    fn word(&self) -> (usize, &str) {
        let before = self.editor.before_cursor();
        let start = before.trim_end_matches(|c: char| !c.is_whitespace()).len();
        (start, &before[start..])
    }

    fn offer_completions(&mut self) {
        let (start, word) = self.word();
        self.menu = match (word.strip_prefix('@'), &self.files) {
            (Some(typed), Some(files)) => Menu::of_files(start, typed, files),
            _ if word.starts_with('/') && word == self.editor.text() => Menu::of_commands(word),
            _ => None,
        };
    }

    pub(crate) fn wants_files(&self) -> bool {
        self.files.is_none() && self.word().1.starts_with('@')
    }

    pub(crate) fn set_files(&mut self, files: Vec<String>) {
        self.files = Some(files);
        self.offer_completions();
    }

    /// Says whether one was open.
    pub(super) fn close_menu(&mut self) -> bool {
        self.menu.take().is_some()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.editor.text().is_empty()
    }

    pub(super) fn rows(&mut self, width: usize, most: usize) -> Vec<Line> {
        self.editor.rows(width, most, "")
    }

    pub(super) fn menu_rows(&self, most: usize) -> Vec<Line> {
        let rows = |menu: &Menu| menu.rows(most).into_iter().chain([Line::default()]);
        self.menu.iter().flat_map(rows).collect()
    }

    /// Shows, under a dialog, that what was typed is kept.
    pub(super) fn reminder(&self) -> Option<Line> {
        let draft = first_line(self.editor.text());
        (!self.is_empty()).then(|| Line::new(format!("  draft: {draft}"), FAINT))
    }
}
