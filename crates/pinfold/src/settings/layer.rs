//! Checks a tree of settings against the keys, and turns it into entries.

use std::ffi::OsStr;
use std::path::PathBuf;

use super::error::{nearest, quoted};
use super::key::Kind;
use super::keys::WORKSPACE;
use super::tree::Data;
use super::{Base, Entry, Error, Key, Node, Result, Value, hook, keys, mcp, secret_source};

/// The newest format of settings that this release reads.
pub(crate) const VERSION: u32 = 1;
/// The table of the user's file that holds a section for each workspace.
pub(crate) const WORKSPACES: &str = "workspaces";

type Members = [(String, Node)];

/// Reads a whole file, or the JSON that stands for one, less its sections for workspaces.
pub(crate) fn read(root: &Node, base: Base<'_>) -> Result<Vec<Entry>> {
    let members = table(root, "the settings")?;
    if let Some(version) = member(members, "version") {
        check_version(version)?;
    }
    Reader::new(keys::ALL, &["version", WORKSPACES], base).read(members)
}

/// The `[workspaces]` table, which only the user's own file may have.
pub(crate) fn workspaces(root: &Node) -> Option<&Node> {
    match &root.data {
        Data::Table(members) => member(members, WORKSPACES),
        _ => None,
    }
}

/// Reads the sections for the workspace `base.folder`. The others are only checked.
pub(crate) fn read_sections(root: &Node, base: Base<'_>) -> Result<Vec<Entry>> {
    let Some(sections) = workspaces(root) else {
        return Ok(Vec::new());
    };
    let reader = Reader::new(keys::ALL, &[], base);
    let mut applicable = Vec::new();
    for (name, section) in table(sections, "`workspaces`")? {
        let folder = section_folder(name, base).map_err(|why| Error::at(&section.source, why))?;
        let entries = reader.read(table(section, "a workspace's section")?)?;
        if let Some(entry) = entries.iter().find(|entry| *entry.key == WORKSPACE) {
            let cause = "`workspace` cannot be set in a workspace's own section";
            return Err(Error::at(&entry.source, cause));
        }
        if folder == base.folder {
            applicable.extend(entries);
        }
    }
    Ok(applicable)
}

/// The resolved folder that a section's name stands for.
pub(crate) fn section_folder(name: &str, base: Base<'_>) -> std::result::Result<PathBuf, String> {
    if !name.starts_with('/') && !name.starts_with("~/") {
        return Err(format!(
            "a section is named by its workspace's whole path, as in \
             [workspaces.\"~/src/app\"], not by {}",
            quoted(name)
        ));
    }
    let folder = base.join(OsStr::new(name))?;
    Ok(folder.canonicalize().unwrap_or(folder))
}

/// Reads only the key that says where the workspace is, since other paths depend on it.
pub(crate) fn read_workspace(root: &Node, base: Base<'_>) -> Result<Option<Entry>> {
    let node = member(table(root, "the settings")?, WORKSPACE.name);
    node.map(|node| entry(&WORKSPACE, node, base)).transpose()
}

fn check_version(node: &Node) -> Result<()> {
    let (Data::Number(text) | Data::Text(text)) = &node.data else {
        return Err(Error::at(&node.source, "`version` must be a number"));
    };
    if text.parse() == Ok(VERSION) {
        return Ok(());
    }
    let cause = format_args!(
        "these settings are in version {} of the format, and this Pinfold reads only version \
         {VERSION}; upgrade it, or correct `version`",
        quoted(text)
    );
    Err(Error::at(&node.source, cause))
}

/// Reads tables whose members are `keys`.
pub(crate) struct Reader<'a> {
    keys: &'a [&'static Key],
    /// Names at the top level that something else reads.
    others: &'a [&'static str],
    base: Base<'a>,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(
        keys: &'a [&'static Key],
        others: &'a [&'static str],
        base: Base<'a>,
    ) -> Self {
        Self { keys, others, base }
    }

    pub(crate) fn read(&self, members: &Members) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for (name, node) in members {
            if self.others.contains(&name.as_str()) {
                continue;
            }
            if self.tables().any(|table| table == name) {
                for (inner, node) in table(node, &quoted(name))? {
                    entries.extend(self.read_key(name, inner, node)?);
                }
            } else {
                entries.extend(self.read_key("", name, node)?);
            }
        }
        Ok(entries)
    }

    fn tables(&self) -> impl Iterator<Item = &'static str> {
        let tables = self.keys.iter().map(|key| key.split().0);
        tables.filter(|table| !table.is_empty())
    }

    fn read_key(&self, table_name: &str, name: &str, node: &Node) -> Result<Vec<Entry>> {
        let Some(&key) = (self.keys.iter()).find(|key| key.split() == (table_name, name)) else {
            let cause = self.unknown(table_name, name, node);
            return Err(Error::at(&node.source, cause));
        };
        match &node.data {
            Data::Table(tables) if key.kind.is_tables() => {
                let (noun, read): (_, fn(_, _, _, _) -> _) = match key.kind {
                    Kind::Servers => ("server", mcp::read),
                    Kind::Hooks => ("hook", hook::read),
                    _ => ("source", secret_source::read),
                };
                let entries = tables.iter().map(|(name, node)| {
                    let members = table(node, &format!("the {noun} {}", quoted(name)))?;
                    let value =
                        Value::Table(read(name.as_str(), members, &node.source, self.base)?);
                    let source = node.source.clone();
                    Ok(Entry { key, value, source })
                });
                entries.collect()
            }
            _ if key.kind.is_tables() => Err(mismatch(key, &key.kind.expected(), node)),
            Data::List(items) if key.is_list => (items.iter())
                .map(|item| entry(key, item, self.base))
                .collect(),
            _ if key.is_list => Err(mismatch(key, "a list in square brackets", node)),
            _ => Ok(vec![entry(key, node, self.base)?]),
        }
    }

    fn unknown(&self, table: &str, name: &str, node: &Node) -> String {
        // The keys of this table come first, and so win a tie. Flags' names are candidates too.
        let mut keys = self.keys.to_vec();
        keys.sort_by_key(|key| key.split().0 != table);
        let spellings = keys.into_iter().flat_map(|key| {
            let flags = key.flags().map(|flag| flag.long.replace('-', "_"));
            let names = [key.split().1.to_owned(), key.name.to_owned()];
            names.into_iter().chain(flags).map(|name| (name, key.name))
        });
        let is_table = matches!(node.data, Data::Table(_));
        let groups = (self.tables().filter(|_| is_table)).chain(self.others.iter().copied());
        let candidates = groups.map(|name| (name.to_owned(), name)).chain(spellings);
        let known = nearest(&name.replace('-', "_"), candidates).unwrap_or_default();

        let (unknown, hint) = match table {
            "" => (quoted(name), ""),
            _ if known.contains('.') => (quoted(&format!("{table}.{name}")), ""),
            _ => (quoted(&format!("{table}.{name}")), ", at the top level"),
        };
        format!("unknown key {unknown}; the nearest known key is `{known}`{hint}")
    }
}

fn entry(key: &'static Key, node: &Node, base: Base<'_>) -> Result<Entry> {
    let text =
        spelling(key.kind, node).map_err(|node| mismatch(key, &key.kind.expected(), node))?;
    let value = (key.kind.parse(OsStr::new(&text), base))
        .map_err(|cause| Error::at(&node.source, format_args!("`{}`: {cause}", key.name)))?;
    let source = node.source.clone();
    Ok(Entry { key, value, source })
}

/// The node as a flag would spell it, or the part of it that has the wrong type.
fn spelling(kind: Kind, node: &Node) -> std::result::Result<String, &Node> {
    use Kind::{Count, Dollars, Port, Price, Size, Subset, Switch, Times};
    match (&node.data, kind) {
        // Only in a variable does nothing mean false.
        (Data::Text(text), Switch) if text.trim().is_empty() => Err(node),
        (Data::Text(text), _) | (Data::Number(text), Count | Times | Size | Port | Dollars) => {
            Ok(text.clone())
        }
        (Data::Bool(on), Switch) => Ok(on.to_string()),
        (Data::List(items), Price | Subset(_)) => {
            let item_kind = if kind == Price { Dollars } else { Kind::Text };
            let items = items.iter().map(|item| spelling(item_kind, item));
            Ok(items.collect::<std::result::Result<Vec<_>, _>>()?.join(","))
        }
        _ => Err(node),
    }
}

fn mismatch(key: &Key, expected: &str, node: &Node) -> Error {
    let (name, found) = (key.name, node.type_name());
    let cause = format_args!("`{name}`: expected {expected}, not {found}");
    Error::at(&node.source, cause)
}

fn table<'a>(node: &'a Node, what: &str) -> Result<&'a Members> {
    match &node.data {
        Data::Table(members) => Ok(members),
        _ => {
            let cause = format_args!("{what} must be a table, not {}", node.type_name());
            Err(Error::at(&node.source, cause))
        }
    }
}

fn member<'a>(members: &'a Members, name: &str) -> Option<&'a Node> {
    let found = members.iter().find(|(candidate, _)| candidate == name);
    found.map(|(_, node)| node)
}
