//! Values with their sources, and how a later one joins the earlier ones.

use std::fmt;
use std::path::Path;

use pinfold_policy::{EnvFilter, Source};

use super::key::{Kind, Restricts};
use super::keys::{BASE_URL, CONTEXT_WINDOW, CONTINUE, HOOKS, MODEL, PRICE, RESUME};
use super::table::Table;
use super::{Key, Value};
use crate::visible;

/// One value of one setting; a list has an entry for each item. It displays as `key = value`.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub(crate) key: &'static Key,
    pub(crate) value: Value,
    pub(crate) source: Source,
}

impl Entry {
    /// The setting.
    pub fn key(&self) -> &'static Key {
        self.key
    }

    /// The value, as JSON settings would spell it.
    pub fn value(&self) -> serde_json::Value {
        self.value.to_json()
    }

    /// Where the value came from.
    pub fn source(&self) -> &Source {
        &self.source
    }

    /// This entry without what looks secret, for output that may be pasted into a bug report.
    #[must_use]
    pub fn redacted(&self) -> Self {
        let value = match &self.value {
            Value::Table(table) => Value::Table(Table {
                entries: Entries(table.entries.0.iter().map(Self::redacted).collect()),
                ..table.clone()
            }),
            Value::Text(text) => Value::Text(redact(self.key.kind, text)),
            other => other.clone(),
        };
        Self {
            value,
            ..self.clone()
        }
    }

    pub(crate) fn default_of(key: &'static Key) -> Option<Self> {
        Some(Self {
            key,
            value: key.kind.parse_text(key.default?).ok()?,
            source: Source::Default,
        })
    }

    /// The paths that this entry opens up.
    pub(crate) fn granted_paths(&self) -> Vec<&Path> {
        match &self.value {
            Value::Path(path) if self.key.restricts != Restricts::Always => vec![path],
            Value::Table(table) => table
                .entries
                .0
                .iter()
                .flat_map(Self::granted_paths)
                .collect(),
            _ => Vec::new(),
        }
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, value) = (self.key.name, self.value());
        let line = match &self.value {
            Value::Table(table) => format!("{name}.{} = {value}", table.name),
            _ if self.key.is_list => format!("{name} += {value}"),
            _ => format!("{name} = {value}"),
        };
        formatter.write_str(&visible(&line))
    }
}

/// Secret is what the environment filter would withhold, and any header's value.
fn redact(kind: Kind, text: &str) -> String {
    let is_withheld = |name: &str, value: &str| {
        let variables = [(name, value)].into_iter().collect();
        !EnvFilter::default().apply(&variables).withheld.is_empty()
    };
    match (kind, text.split_once(['=', ':'])) {
        (Kind::Header, Some((name, _))) => format!("{name}: [masked]"),
        (Kind::Variable | Kind::Argument, Some((name, value))) if is_withheld(name, value) => {
            format!("{name}=[masked]")
        }
        _ if is_withheld("URL", text) => "[masked]".to_owned(),
        _ => text.to_owned(),
    }
}

/// The entries in force, oldest first.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Entries(Vec<Entry>);

impl Entries {
    /// Puts a higher layer on top.
    pub(crate) fn merge(&mut self, layer: Vec<Entry>) {
        self.make_way_for(&layer);
        for entry in layer {
            match &entry.value {
                // Replacing one would switch off a guard, and names such as `format` collide.
                _ if *entry.key == HOOKS => {}
                Value::Table(new) => self.0.retain(|old| {
                    old.key != entry.key || old.value.table().is_none_or(|it| it.name != new.name)
                }),
                _ if entry.key.is_list => {}
                _ => self.0.retain(|old| old.key != entry.key),
            }
            self.0.push(entry);
        }
    }

    /// Drops the values that would be wrong beneath `layer`.
    pub(crate) fn make_way_for(&mut self, layer: &[Entry]) {
        for entry in layer {
            for stale in self.made_stale_by(entry) {
                self.0.retain(|old| old.key != stale);
            }
        }
    }

    /// The keys whose lower values no longer apply once `entry` does.
    fn made_stale_by(&self, entry: &Entry) -> Vec<&'static Key> {
        match (self.text(&MODEL), &entry.value) {
            (Some(old), Value::Text(new)) if *entry.key == MODEL => tied_to_model(old, new),
            (_, Value::Switch(true)) if *entry.key == CONTINUE => vec![&RESUME],
            _ => Vec::new(),
        }
    }

    /// Whether a value could allow something that the entries in force do not.
    pub(crate) fn is_widened_by(&self, entry: &Entry) -> bool {
        let (key, new) = (entry.key, &entry.value);
        let default = Entry::default_of(key).map(|entry| entry.value);
        let old = self.get(key).or(default.as_ref());
        if !key.is_list && old == Some(new) {
            return false;
        }
        let restricts = match key.restricts {
            Restricts::Never => false,
            Restricts::Always => true,
            Restricts::WhenOn => *new == Value::Switch(true),
            Restricts::WhenOff => *new == Value::Switch(false),
            Restricts::WhenLess => is_less(key, new, old),
        };
        !restricts
    }

    pub(crate) fn all<'a>(&'a self, key: &'a Key) -> impl Iterator<Item = &'a Entry> {
        self.0.iter().filter(move |entry| entry.key == key)
    }

    pub(crate) fn get(&self, key: &'static Key) -> Option<&Value> {
        self.all(key).last().map(|entry| &entry.value)
    }

    pub(crate) fn text(&self, key: &'static Key) -> Option<&str> {
        self.get(key)?.text()
    }

    pub(crate) fn texts(&self, key: &'static Key) -> impl Iterator<Item = &str> {
        self.all(key).filter_map(|entry| entry.value.text())
    }

    pub(crate) fn paths(&self, key: &'static Key) -> impl Iterator<Item = &Path> {
        self.all(key).filter_map(|entry| entry.value.path())
    }

    pub(crate) fn switch(&self, key: &'static Key) -> Option<bool> {
        self.get(key)?.switch()
    }

    pub(crate) fn count(&self, key: &'static Key) -> Option<u64> {
        self.get(key)?.count()
    }
}

/// The keys that described the model `old`, and would be wrong for `new`.
///
/// Kept, the base URL of one provider would be sent the key of another.
pub(crate) fn tied_to_model(old: &str, new: &str) -> Vec<&'static Key> {
    let provider = |model: &str| model.split('/').next().map(str::to_lowercase);
    if old == new {
        Vec::new()
    } else if provider(old) == provider(new) {
        vec![&PRICE, &CONTEXT_WINDOW]
    } else {
        vec![&PRICE, &CONTEXT_WINDOW, &BASE_URL]
    }
}

/// An absent `old` is no limit at all.
fn is_less(key: &Key, new: &Value, old: Option<&Value>) -> bool {
    match (new, old) {
        (Value::Count(new), Some(Value::Count(old))) => new < old,
        (Value::Dollars(new), Some(Value::Dollars(old))) => new < old,
        (Value::Names(new), Some(Value::Names(old))) => new.iter().all(|name| old.contains(name)),
        (Value::Text(new), old) => {
            let rank = |text: &str| key.choices().iter().position(|choice| *choice == text);
            let loosest = key.choices().last().copied();
            rank(new) < old.and_then(Value::text).or(loosest).and_then(rank)
        }
        (_, old) => old.is_none(),
    }
}
