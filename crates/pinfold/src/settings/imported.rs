//! The servers and hooks that a project keeps for other agents, as Pinfold's own settings.
//!
//! All of them need trust. These files are not Pinfold's, so a flaw in one stops nothing: what it
//! spoils is left out, with a notice.

use std::io::{self, Read};
use std::path::Path;

use pinfold_files::Dir;
use pinfold_policy::Source;

use super::error::quoted;
use super::file::{MAX_BYTES, Text};
use super::keys::HOOKS;
use super::tree::Data;
use super::{Base, Entry, Error, Node, Result, Settings, layer};
use crate::{HookEvent, visible};

pub(super) const SERVERS_FILE: &str = ".mcp.json";

/// Turns a file into settings, each of which holds one server or hook.
type Translate = fn(&Node) -> Vec<Result<Node>>;

pub(super) const FILES: [(&str, Translate); 3] = [
    (SERVERS_FILE, servers),
    (".claude/settings.json", |root| hooks(root, "claude")),
    (".claude/settings.local.json", |root| {
        hooks(root, "claude-local")
    }),
];

impl Settings {
    pub(super) fn add_imported(&mut self, base: Base<'_>) {
        // There they are the user's settings of another program, and no project's.
        if base.home == Some(base.folder) {
            return;
        }
        let top = pinfold_policy::git::enclosing_work_tree(base.folder);
        for (name, translate) in FILES {
            let (path, mut notices) = (base.folder.join(name), Vec::new());
            if path.symlink_metadata().is_ok()
                && let Err(error) = self.import(&path, translate, base, &mut notices)
            {
                notices.push(left_out(&error));
            }
            if let Some(top) = top.filter(|top| base.home != Some(*top))
                && read(&top.join(name), top).is_ok_and(|root| !translate(&root).is_empty())
            {
                let cause = "it lies above the workspace";
                notices.push(left_out(&Error::in_file(&top.join(name), cause)));
            }
            match name {
                SERVERS_FILE => self.agent_notices.extend(notices),
                _ => self.toolbox_notices.extend(notices),
            }
        }
    }

    fn import(
        &mut self,
        path: &Path,
        translate: Translate,
        base: Base<'_>,
        notices: &mut Vec<String>,
    ) -> Result<()> {
        let (root, mut entries) = (read(path, base.folder)?, Vec::new());
        notices.extend(denials(&root).as_ref().map(left_out));
        for settings in translate(&root) {
            match settings.and_then(|it| layer::read(&it, base)) {
                Ok(more) => entries.extend(more),
                Err(error) => notices.push(left_out(&error)),
            }
        }
        // Trust covers only what is imported: the file's own program rewrites the rest daily.
        let content = String::from_iter(entries.iter().map(|entry| format!("{entry}\n")));
        entries.retain(|entry| !self.is_replaced(entry));
        if entries.is_empty() {
            return Ok(());
        }
        match self.judge_project(path, content.as_bytes(), entries.clone(), base) {
            Ok(()) => self.entries.merge(entries),
            Err(untrusted) => notices.extend(untrusted),
        }
        Ok(())
    }

    /// Pinfold's own settings for a server's name win.
    fn is_replaced(&self, entry: &Entry) -> bool {
        let name = |entry: &Entry| entry.value.table().map(|it| it.name.clone());
        *entry.key != HOOKS && (self.entries.all(entry.key)).any(|it| name(it) == name(entry))
    }
}

fn left_out(error: &Error) -> String {
    visible(&format!("{error}; it was left out")).into_owned()
}

/// Whoever sees that a file's hooks apply will think that its denials do.
fn denials(root: &Node) -> Option<Error> {
    let deny = member(member(root, "permissions").ok()??, "deny").ok()??;
    let cause = "Pinfold denies by .pinfoldignore, --hide and --deny-command, and not by \
                 `permissions.deny`";
    (!items(deny).ok()?.is_empty()).then(|| Error::at(&deny.source, cause))
}

fn read(path: &Path, folder: &Path) -> Result<Node> {
    let fail = |cause| Error::in_file(path, cause);
    let bytes = read_inside(path, folder).map_err(fail)?;
    Node::from_json_file(path, &Text::decode(&bytes).map_err(fail)?)
}

fn read_inside(path: &Path, workspace: &Path) -> io::Result<Vec<u8>> {
    let resolved = pinfold_policy::resolve(path);
    let inside = (resolved.strip_prefix(workspace))
        .map_err(|_| io::Error::other("a symlink leads it out of the workspace"))?;
    let (file, mut bytes) = (Dir::open(workspace)?.read(inside)?, Vec::new());
    if file.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        let limit = MAX_BYTES / 1024;
        return Err(io::Error::other(format!("larger than {limit} KiB")));
    }
    Ok(bytes)
}

fn servers(root: &Node) -> Vec<Result<Node>> {
    let one = |(name, server): &(String, Node)| {
        let mut own = Vec::new();
        for (key, node) in members(server)? {
            let (key, data) = match (key.as_str(), &node.data) {
                ("type", Data::Text(kind)) if kind == "sse" || kind == "ws" => {
                    let cause = format_args!("Pinfold does not speak the {kind} transport");
                    return Err(Error::at(&node.source, cause));
                }
                ("env", _) => ("env", joined(node, "=")?),
                ("headers", _) => ("headers", joined(node, ": ")?),
                ("disabled", Data::Bool(is_off)) => ("enabled", Data::Bool(!is_off)),
                (
                    "command" | "args" | "url" | "allow_hosts" | "read_roots" | "writable_roots",
                    data,
                ) => (key.as_str(), data.clone()),
                _ => continue,
            };
            own.push((key.to_owned(), node.holding(data)));
        }
        Ok(setting("mcp_servers", name, server, own))
    };
    match section(root, "mcpServers") {
        Ok(servers) => servers.iter().map(one).collect(),
        Err(error) => vec![Err(error)],
    }
}

/// A table of texts as a list, each name before its text.
fn joined(table: &Node, separator: &str) -> Result<Data> {
    let join = |(name, node): &(String, Node)| match &node.data {
        Data::Text(text) | Data::Number(text) => {
            Ok(node.holding(Data::Text(format!("{name}{separator}{text}"))))
        }
        _ => Err(expected("text", node)),
    };
    let joined: Result<_> = members(table)?.iter().map(join).collect();
    joined.map(Data::List)
}

/// They have no names, and are numbered.
fn hooks(root: &Node, prefix: &str) -> Vec<Result<Node>> {
    let (mut found, events) = match section(root, "hooks") {
        Ok(events) => (Vec::new(), events),
        Err(error) => return vec![Err(error)],
    };
    for (event, groups) in events {
        let mut add_groups = || {
            if !HookEvent::NAMES.contains(&event.as_str()) {
                let cause = format_args!("Pinfold has no hook for {}", quoted(event));
                return Err(Error::at(&groups.source, cause));
            }
            for group in items(groups)? {
                let list = member(group, "hooks")?;
                let list = list.ok_or_else(|| Error::at(&group.source, "`hooks` is missing"))?;
                for node in items(list)? {
                    let name = format!("{prefix}-{}", found.len() + 1);
                    let own = hook(event, member(group, "matcher")?, node);
                    found.push(own.map(|own| setting("hooks", &name, node, own)));
                }
            }
            Ok(())
        };
        let flaw = add_groups().err();
        found.extend(flaw.map(Err));
    }
    found
}

fn hook(event: &str, matcher: Option<&Node>, hook: &Node) -> Result<Vec<(String, Node)>> {
    let mut own = vec![("event".to_owned(), hook.holding(Data::Text(event.into())))];
    let matcher = matcher.filter(|it| !matches!(&it.data, Data::Text(text) if text.is_empty()));
    own.extend(matcher.map(|it| ("matcher".to_owned(), it.clone())));
    for (key, node) in members(hook)? {
        let refuse = |what: String| {
            let cause = format_args!("Pinfold runs no hook with {what}");
            Err(Error::at(&node.source, cause))
        };
        match (key.as_str(), &node.data) {
            ("type", Data::Text(kind)) if kind == "command" => {}
            ("type", Data::Text(kind)) => return refuse(format!("the type {}", quoted(kind))),
            ("statusMessage" | "description", _) => {}
            ("command", _) => own.push((key.clone(), node.clone())),
            ("timeout", Data::Number(seconds)) => {
                let millis = (seconds.parse().unwrap_or(f64::NAN) * 1e3).ceil();
                let millis = node.holding(Data::Number(millis.to_string()));
                own.push(("timeout_ms".into(), millis));
            }
            ("timeout", _) => return Err(expected("a number of seconds", node)),
            // Such as `if`, without which it would run where it was not meant to.
            _ => return refuse(quoted(key)),
        }
    }
    Ok(own)
}

/// Settings that hold only `[KEY.NAME]`, written where `place` is.
fn setting(key: &str, name: &str, place: &Node, members: Vec<(String, Node)>) -> Node {
    let within = |name: &str, inner| place.holding(Data::Table(vec![(name.to_owned(), inner)]));
    within(key, within(name, place.holding(Data::Table(members))))
}

fn section<'n>(root: &'n Node, name: &str) -> Result<&'n [(String, Node)]> {
    member(root, name)?.map_or(Ok(&[]), members)
}

fn member<'n>(table: &'n Node, name: &str) -> Result<Option<&'n Node>> {
    let found = members(table)?.iter().find(|(key, _)| key == name);
    Ok(found.map(|(_, node)| node))
}

fn members(node: &Node) -> Result<&[(String, Node)]> {
    match &node.data {
        Data::Table(members) => Ok(members),
        _ => Err(expected("an object", node)),
    }
}

fn items(node: &Node) -> Result<&[Node]> {
    match &node.data {
        Data::List(items) => Ok(items),
        _ => Err(expected("a list", node)),
    }
}

fn expected(what: &str, node: &Node) -> Error {
    let cause = format_args!("expected {what}, not {}", node.type_name());
    Error::at(&node.source, cause)
}

/// Whether a server's texts can name variables, as `${NAME}` or `${NAME:-DEFAULT}`.
pub(super) fn has_variables(source: &Source) -> bool {
    matches!(source, Source::File { path, .. } if path.ends_with(SERVERS_FILE))
}

/// Fills those in. This comes after trust, so that the user is shown names and never a value.
/// The error is a name that is not set.
pub(super) fn expand(
    mut text: &str,
    lookup: impl Fn(&str) -> Option<String>,
) -> std::result::Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once("${")
        && let Some((inner, after)) = rest.split_once('}')
    {
        expanded += before;
        expanded += &match inner.split_once(":-") {
            Some((name, default)) => {
                (lookup(name).filter(|it| !it.is_empty())).unwrap_or_else(|| default.into())
            }
            None => lookup(inner).ok_or(inner)?,
        };
        text = after;
    }
    Ok(expanded + text)
}
