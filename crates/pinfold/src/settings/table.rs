//! A table that the user names, such as `[mcp_servers.docs]`.

use super::entry::Entries;
use super::layer::Reader;
use super::{Base, Key, Node, Result};

/// Its entries are checked. One in a higher layer replaces it whole, but hooks add up.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Table {
    pub(crate) name: String,
    pub(crate) entries: Entries,
    pub(super) keys: &'static [&'static Key],
}

impl Table {
    pub(super) fn read(
        name: &str,
        keys: &'static [&'static Key],
        members: &[(String, Node)],
        base: Base<'_>,
    ) -> Result<Self> {
        let mut entries = Entries::default();
        entries.merge(Reader::new(keys, &[], base).read(members)?);
        Ok(Self {
            name: name.to_owned(),
            entries,
            keys,
        })
    }

    pub(super) fn to_json(&self) -> serde_json::Value {
        let member = |key: &&'static Key| {
            let last = self.entries.get(key)?;
            let value = match key.is_list {
                true => self.entries.all(key).map(|entry| entry.value()).collect(),
                false => last.to_json(),
            };
            Some((key.name, value))
        };
        self.keys.iter().filter_map(member).collect()
    }
}
