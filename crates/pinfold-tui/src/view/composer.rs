//! The message being written: an editor with history, completion and attachments.

use std::collections::HashSet;

use pinfold::agent::Prompt;

use super::attachments::{Attachments, Message};
use super::call::first_line;
use super::editor::Editor;
use super::menu::Menu;
use super::search::Search;
use crate::terminal::Key;
use crate::text::Line;
use crate::text::style::FAINT;

#[derive(Default)]
pub(crate) struct Composer {
    editor: Editor,
    menu: Option<Menu>,
    search: Option<Search>,
    attachments: Attachments,
    /// What runs each skill and markdown command, and its description.
    pub(crate) commands: Vec<(String, String)>,
    history: Vec<String>,
    /// While going through history: the entry shown, and the draft that it displaced.
    browsing: Option<(usize, String)>,
    /// The workspace's files, listed anew for each message that mentions one.
    files: Option<Vec<String>>,
}

impl Composer {
    /// Returns the message, if this key sends it.
    pub(super) fn press(&mut self, key: Key) -> Option<Message> {
        if let Some(search) = &mut self.search {
            let chosen = search.press(&key)?;
            self.set_text(chosen);
            return None;
        }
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
            (Key::Ctrl('r'), ..) => self.search = Some(Search::new(&self.history)),
            _ => {
                match (key, self.attachments.label_at_end(before)) {
                    (Key::Backspace, Some(start)) => self.editor.replace_from(start, ""),
                    (Key::Paste(text), _) => {
                        self.editor.press(&Key::Paste(self.attachments.fold(text)));
                    }
                    (key, _) => self.editor.press(&key),
                }
                self.offer_completions();
            }
        }
        None
    }

    fn take(&mut self) -> Option<Message> {
        (self.menu, self.browsing, self.files) = (None, None, None);
        let text = self.editor.set(String::new()).trim_end().to_owned();
        self.remember(&text);
        Some(self.attachments.unfold(&text)).filter(|it| !it.text.trim().is_empty())
    }

    /// The draft, with its pastes unfolded.
    pub(crate) fn text(&self) -> String {
        self.attachments.unfold(self.editor.text()).text
    }

    pub(crate) fn set_text(&mut self, text: String) {
        (self.menu, self.search, self.browsing) = (None, None, None);
        self.editor.set(text);
    }

    pub(crate) fn attach(&mut self, name: &str, image: Prompt) {
        let label = self.attachments.add_image(name, image);
        self.editor.press(&Key::Paste(label + " "));
    }

    pub(super) fn is_shell_command(&self) -> bool {
        shell_command(self.editor.text()).is_some()
    }

    /// Clears the editor. Up brings the text back.
    pub(super) fn set_aside(&mut self) {
        self.take();
    }

    /// Puts messages that were not sent before the draft.
    pub(crate) fn restore(&mut self, mut texts: Vec<String>) {
        if !texts.is_empty() {
            texts.extend((!self.is_empty()).then(|| self.editor.text().to_owned()));
            self.editor.set(texts.join("\n"));
            self.menu = None;
        }
    }

    /// Takes what earlier runs have stored, oldest first.
    pub(crate) fn inherit(&mut self, stored: Vec<String>) {
        let mut seen = HashSet::new();
        self.history.splice(..0, stored);
        self.history.reverse();
        self.history.retain(|entry| seen.insert(entry.clone()));
        self.history.reverse();
        self.browsing = None;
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
            _ if word.starts_with('/') && word == self.editor.text() => {
                Menu::of_commands(word, &self.commands)
            }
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

    /// Says whether one was open.
    pub(super) fn close_search(&mut self) -> bool {
        self.search.take().is_some()
    }

    pub(super) fn is_searching(&self) -> bool {
        self.search.is_some()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.editor.text().is_empty()
    }

    pub(super) fn rows(&mut self, width: usize, most: usize, placeholder: &str) -> Vec<Line> {
        match &mut self.search {
            Some(search) => search.query_rows(width),
            None => self.editor.rows(width, most, placeholder),
        }
    }

    pub(super) fn menu_rows(&self, most: usize) -> Vec<Line> {
        if let Some(search) = &self.search {
            return search.match_rows(most);
        } else if self.menu.is_none() && self.is_shell_command() {
            return vec![Line::new("  Enter runs this as a shell command.", FAINT)];
        }
        let rows = |menu: &Menu| menu.rows(most).into_iter().chain([Line::default()]);
        self.menu.iter().flat_map(rows).collect()
    }

    /// Shows, under a dialog, that what was typed is kept.
    pub(super) fn reminder(&self) -> Option<Line> {
        let draft = first_line(self.editor.text());
        (!self.is_empty()).then(|| Line::new(format!("  draft: {draft}"), FAINT))
    }
}

/// What follows a leading `!`, unless that starts an image in Markdown.
pub(crate) fn shell_command(text: &str) -> Option<&str> {
    let is_image = text.starts_with("![") && text.contains("](");
    text.strip_prefix('!').filter(|_| !is_image)
}
