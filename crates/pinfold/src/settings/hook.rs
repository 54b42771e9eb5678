//! An entry of `[hooks]`.

use std::time::Duration;

use pinfold_policy::Source;

use super::key::Kind::{Choice, Count, Text};
use super::keys::keys;
use super::table::Table;
use super::{Base, Error, Key, Node, Result};
use crate::toolbox::Matcher;
use crate::{Hook, HookEvent, Options};

keys! {
    EVENT = Key::one("event", Choice(&HookEvent::NAMES), "When it runs");
    COMMAND = Key::one("command", Text, "A shell command. It runs in the sandbox, and gets JSON on stdin");
    MATCHER = Key::one("matcher", Text, "The tools that it is for: NAME|NAME, or a regular expression");
    TIMEOUT_MS = Key::one("timeout_ms", Count, "How long it may run").default("60000");
}

pub(super) fn read(
    name: &str,
    members: &[(String, Node)],
    source: &Source,
    base: Base<'_>,
) -> Result<Table> {
    let table = Table::read(name, ALL, members, base)?;
    if table.entries.get(&EVENT).is_none() || table.entries.get(&COMMAND).is_none() {
        return Err(Error::at(source, "a hook needs an `event` and a `command`"));
    }
    for entry in table.entries.all(&MATCHER) {
        let matcher = entry.value.text().unwrap_or_default().parse::<Matcher>();
        matcher.map_err(|cause| Error::at(&entry.source, format_args!("a hook: {cause}")))?;
    }
    Ok(table)
}

pub(super) fn apply(options: Options, Table { entries, .. }: &Table) -> Options {
    let is_named = |event: &HookEvent| entries.text(&EVENT) == Some(event.name());
    let hook = |event| {
        let hook = Hook::new(event, entries.text(&COMMAND).unwrap_or_default());
        let timeout = entries.count(&TIMEOUT_MS).map(Duration::from_millis);
        let hook = timeout.into_iter().fold(hook, Hook::timeout);
        entries.texts(&MATCHER).fold(hook, Hook::matcher)
    };
    let events = HookEvent::ALL.into_iter().filter(is_named);
    events.map(hook).fold(options, Options::hook)
}
