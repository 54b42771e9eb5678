//! Writes one choice into the user's own settings, leaving the rest of the file as it is.

use std::fs::File;
use std::path::{Path, PathBuf};

use toml_edit::{Array, DocumentMut, Item, Table, TableLike};

use super::entry::tied_to_model;
use super::file::Text;
use super::keys::{
    ALLOW_COMMANDS, ALLOW_HOSTS, APPROVE_TOOLS, APPROVE_WRITES, BASE_URL, MODEL, PUBLISH,
    READ_ROOTS, SECRETS, WHOLE_REPOSITORY, WRITABLE_ROOTS,
};
use super::layer::WORKSPACES;
use super::{Base, Error, Key, Node, Result, file, layer};
use crate::Grant;

/// A choice to keep. All but the model hold for this workspace only.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Saved {
    /// A readable path. It must exist, and is saved resolved.
    ReadRoot(PathBuf),
    /// A writable path. It must exist, and is saved resolved.
    WritableRoot(PathBuf),
    /// A network destination.
    Host(String),
    /// A secret to lend, as `--secret` takes it.
    Secret(String),
    /// A port to publish.
    Publish(u16),
    /// A command's leading words.
    AllowCommand(String),
    /// Writes in the workspace need no approval.
    WorkspaceWrites,
    /// A custom or MCP tool needs no approval.
    Tool(String),
    /// Whether the repository around the workspace is opened.
    WholeRepository(bool),
    /// The model: for every workspace, unless this one's section names its own.
    Model {
        /// `PROVIDER/NAME`.
        model: String,
        /// The address of its API.
        base_url: Option<String>,
    },
}

impl Saved {
    /// What keeps `grant`, if a setting can.
    pub fn of(grant: &Grant) -> Option<Self> {
        Some(match grant.clone() {
            Grant::ReadRoot(path) => Self::ReadRoot(path),
            Grant::WritableRoot(path) => Self::WritableRoot(path),
            Grant::Host(rule) => Self::Host(rule),
            Grant::Secret(rule) => Self::Secret(rule),
            Grant::Publish(port) => Self::Publish(port),
            _ => return None,
        })
    }
}

/// `base.folder` is the workspace.
pub(crate) fn save(path: &Path, base: Base<'_>, saved: &Saved) -> Result<()> {
    let fail = |error: std::io::Error| Error::in_file(path, error);
    // Another session may be saving too. The folder is locked, since the file gets replaced.
    let lock = (file::create_folder_of(path).and_then(File::open)).map_err(fail)?;
    lock.lock().map_err(fail)?;

    let old = file::read(path).map_err(fail)?.unwrap_or_default();
    let old = Text::decode(&old).map_err(fail)?;
    check(path, &old, base)?;
    let mut document: DocumentMut = old.as_str().parse().map_err(Error::setting)?;
    if document.is_empty() && !old.as_str().is_empty() {
        // The parser holds a file of comments as trailing text, which would sink to the end.
        document = DocumentMut::new();
        document
            .decor_mut()
            .set_prefix(format!("{}\n", old.as_str().trim_end()));
    }
    edit(&mut document, base, saved)?;
    let new = old.encode(&document.to_string());
    check(path, &Text::decode(&new).map_err(fail)?, base)?;
    file::replace(path, &new).map_err(fail)
}

fn check(path: &Path, text: &Text, base: Base<'_>) -> Result<()> {
    let root = Node::from_toml(path, text)?;
    layer::read(&root, base)?;
    layer::read_sections(&root, base).map(drop)
}

fn edit(document: &mut DocumentMut, base: Base<'_>, saved: &Saved) -> Result<()> {
    let root = |path: &Path| -> Result<toml_edit::Value> {
        let absolute = base.join(path.as_os_str()).map_err(Error::setting)?;
        let resolved = (absolute.canonicalize()).map_err(|error| Error::in_file(path, error))?;
        Ok(utf8(&resolved)?.into())
    };
    let (key, value): (&Key, toml_edit::Value) = match saved {
        Saved::ReadRoot(path) => (&READ_ROOTS, root(path)?),
        Saved::WritableRoot(path) => (&WRITABLE_ROOTS, root(path)?),
        Saved::Host(rule) => (&ALLOW_HOSTS, rule.into()),
        Saved::Secret(rule) => (&SECRETS, rule.into()),
        Saved::Publish(port) => (&PUBLISH, i64::from(*port).into()),
        Saved::AllowCommand(rule) => (&ALLOW_COMMANDS, rule.into()),
        Saved::WorkspaceWrites => (&APPROVE_WRITES, true.into()),
        Saved::Tool(name) => (&APPROVE_TOOLS, name.into()),
        Saved::WholeRepository(on) => (&WHOLE_REPOSITORY, (*on).into()),
        Saved::Model { model, base_url } => {
            return set_model(document, base, model, base_url.as_deref());
        }
    };
    let (table_name, name) = key.split();
    let section = section_name(document, base)?;
    let table = descend(document, &[WORKSPACES, &section, table_name])?;
    if key.is_list {
        append(table, name, value);
    } else {
        set(table, name, value);
    }
    Ok(())
}

fn set_model(
    document: &mut DocumentMut,
    base: Base<'_>,
    model: &str,
    base_url: Option<&str>,
) -> Result<()> {
    let section = section_name(document, base).unwrap_or_default();
    let own = (document.get(WORKSPACES)).and_then(|all| all.get(&section)?.get(MODEL.name));
    let names: &[&str] = match own {
        Some(_) => &[WORKSPACES, &section],
        None => &[],
    };
    let table = descend(document, names)?;
    let old = table.get(MODEL.name).and_then(Item::as_str);
    for stale in old.map(|old| tied_to_model(old, model)).unwrap_or_default() {
        table.remove(stale.name);
    }
    set(table, MODEL.name, model.into());
    if let Some(url) = base_url {
        set(table, BASE_URL.name, url.into());
    }
    Ok(())
}

/// The name of this workspace's section, as the user spelled it if they have one.
fn section_name(document: &DocumentMut, base: Base<'_>) -> Result<String> {
    let sections = document.get(WORKSPACES).and_then(Item::as_table_like);
    let existing = (sections.into_iter().flat_map(TableLike::iter))
        .map(|(name, _)| name)
        .filter(|name| layer::section_folder(name, base).is_ok_and(|path| path == base.folder))
        .last();
    Ok(existing.map_or_else(|| utf8(base.folder), Ok)?.to_owned())
}

fn descend<'a>(document: &'a mut DocumentMut, names: &[&str]) -> Result<&'a mut dyn TableLike> {
    let mut table: &mut dyn TableLike = document.as_table_mut();
    for name in names {
        if !table.contains_key(name) {
            let mut new = Table::new();
            new.set_implicit(true);
            table.insert(name, new.into());
        }
        table = (table.get_mut(name).and_then(Item::as_table_like_mut))
            .ok_or_else(|| Error::setting(format_args!("`{name}` must be a table")))?;
    }
    Ok(table)
}

fn set(table: &mut dyn TableLike, name: &str, mut value: toml_edit::Value) {
    match table.get_mut(name).and_then(Item::as_value_mut) {
        Some(old) => {
            *value.decor_mut() = old.decor().clone();
            *old = value;
        }
        None => drop(table.insert(name, value.into())),
    }
}

fn append(table: &mut dyn TableLike, name: &str, value: toml_edit::Value) {
    match table.get_mut(name).and_then(Item::as_array_mut) {
        Some(list) if list.iter().any(|old| plain(old) == plain(&value)) => {}
        Some(list) => push_in_style(list, value),
        None => set(table, name, Array::from_iter([value]).into()),
    }
}

fn plain(value: &toml_edit::Value) -> (Option<&str>, Option<i64>) {
    (value.as_str(), value.as_integer())
}

/// In a list of one item a line, the new item gets a line too, below the last one's comment.
fn push_in_style(list: &mut Array, value: toml_edit::Value) {
    let last_prefix = (list.iter().last()).and_then(|last| last.decor().prefix()?.as_str());
    let indent = last_prefix.and_then(|prefix| Some(prefix.rsplit_once('\n')?.1));
    match (indent, list.trailing().as_str()) {
        (Some(indent), Some(trailing)) if trailing.contains('\n') => {
            let prefix = format!("{}\n{indent}", trailing.trim_end());
            list.push_formatted(value.decorated(prefix, ""));
            list.set_trailing("\n");
        }
        _ => list.push(value),
    }
}

fn utf8(path: &Path) -> Result<&str> {
    (path.to_str()).ok_or_else(|| Error::in_file(path, "settings can hold only UTF-8 paths"))
}
