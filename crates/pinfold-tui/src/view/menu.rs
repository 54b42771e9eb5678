//! Completions for `/commands` and `@files`.

use crate::commands::COMMANDS;
use crate::text::Line;
use crate::text::style::{ACCENT, FAINT, PLAIN};

const MOST_FILES: usize = 50;

pub(super) struct Menu {
    /// Where the word that it completes starts.
    pub(super) start: usize,
    /// Each completion, with a note on it.
    items: Vec<(String, String)>,
    selected: usize,
}

impl Menu {
    /// `own` are the skills and the markdown commands.
    pub(super) fn of_commands(typed: &str, own: &[(String, String)]) -> Option<Self> {
        let built_in = COMMANDS.iter().map(|it| (it.name().into(), it.help.into()));
        let mut items = Vec::from_iter(built_in.chain(own.iter().cloned()));
        items.retain(|(name, _)| name.starts_with(typed) || name[1..].starts_with(typed));
        items.sort_by_key(|(name, _)| name != typed);
        Self::new(0, items)
    }

    pub(super) fn of_files(start: usize, typed: &str, files: &[String]) -> Option<Self> {
        let typed = typed.to_lowercase();
        let ranked = files
            .iter()
            .filter_map(|path| Some((distance(&path.to_lowercase(), &typed)?, path.len(), path)));
        let mut ranked = Vec::from_iter(ranked);
        ranked.sort_unstable();
        let mention = |(.., path): &(_, _, &String)| match path.contains(char::is_whitespace) {
            true => (format!("@\"{path}\""), String::new()),
            false => (format!("@{path}"), String::new()),
        };
        Self::new(start, ranked.iter().take(MOST_FILES).map(mention).collect())
    }

    fn new(start: usize, items: Vec<(String, String)>) -> Option<Self> {
        let selected = 0;
        (!items.is_empty()).then_some(Self {
            start,
            items,
            selected,
        })
    }

    pub(super) fn selection(&self) -> &str {
        &self.items[self.selected].0
    }

    pub(super) fn step(&mut self, by: isize) {
        self.selected = step(self.selected, by, self.items.len());
    }

    pub(super) fn rows(&self, most: usize) -> Vec<Line> {
        let items = self.items.iter().map(|(text, note)| match &**note {
            "" => (text.clone(), ""),
            note => (format!("{text:11} "), note),
        });
        list_rows(items, self.selected, most)
    }
}

/// The next place in a list that wraps around.
pub(super) fn step(selected: usize, by: isize, count: usize) -> usize {
    (selected + count).saturating_add_signed(by) % count.max(1)
}

/// At most `most` rows of a list of names and notes, with the selected one among them.
pub(super) fn list_rows(
    items: impl Iterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    selected: usize,
    most: usize,
) -> Vec<Line> {
    let most = most.max(1);
    let shown = items.enumerate().skip((selected + 1).saturating_sub(most));
    let rows = shown.take(most).map(|(index, (name, note))| {
        let (marker, style) = match index == selected {
            true => ("› ", ACCENT.bold()),
            false => ("  ", PLAIN),
        };
        Line::new(marker, style).and(name, style).and(note, FAINT)
    });
    rows.collect()
}

/// How far a path is from what was typed, if it holds those characters in order.
fn distance(path: &str, typed: &str) -> Option<u8> {
    let name = path.rsplit('/').next().unwrap_or(path);
    let mut rest = path.chars();
    match () {
        () if path == typed => Some(0),
        () if name.starts_with(typed) => Some(1),
        () if path.contains(typed) => Some(2),
        () => typed
            .chars()
            .all(|wanted| rest.any(|c| c == wanted))
            .then_some(3),
    }
}
