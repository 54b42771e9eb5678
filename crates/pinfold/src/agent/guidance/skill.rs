//! The `skill` tool.

use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pinfold_files::Dir;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Guidance;
use super::catalog::Entry;
use super::reader::{Owner, Reader};
use crate::agent::history::new_id;
use crate::{Sandbox, Tool, ToolResult};

/// Of one skill's files, where they have to be copied.
const MOST_COPIED_BYTES: u64 = 16 << 20;
const MOST_COPIED_NAMES: usize = 1000;

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    name: String,
}

pub(super) fn tool(sandbox: Sandbox, guidance: Arc<Guidance>) -> Tool {
    let description = "Load the instructions of a skill from the list.";
    let names = Vec::from_iter(guidance.catalog.names_for_model().map(str::to_owned));
    let call = move |Arguments { name }, _, _| {
        let (mut reader, guidance) = (Reader::new(&sandbox), Arc::clone(&guidance));
        tokio::task::spawn_blocking(move || {
            let Some(skill) = guidance.catalog.skill_for_model(&name) else {
                let names = Vec::from_iter(guidance.catalog.names_for_model()).join(", ");
                let message = format!("There is no skill {name:?}. Choose one of: {names}.");
                return ToolResult::error("not_found", message);
            };
            match load(&mut reader, &name, skill) {
                Ok(text) => ToolResult::success([vec![text], reader.notices].concat().join("\n")),
                Err(cause) => ToolResult::error("io_error", cause),
            }
        })
    };
    let mut tool = Tool::delegating("skill", description, call).read_only();
    // A small model makes a name up, unless the schema leaves it no choice.
    tool.definition.input_schema["properties"]["name"]["enum"] = names.into();
    tool
}

/// The skill's instructions, and where its files are.
pub(super) fn load(reader: &mut Reader, name: &str, skill: &Entry) -> Result<String, String> {
    let body = skill.body(reader)?;
    let folder = skill.path.parent().unwrap_or(&skill.path);
    Ok(match reachable(reader, folder, skill.owner) {
        Ok(folder) => {
            let folder = folder.to_string_lossy();
            let body = body.replace("${CLAUDE_SKILL_DIR}", &folder);
            format!("Follow the skill {name}. Its own files are in {folder}.\n\n{body}")
        }
        Err(cause) => {
            format!("Follow the skill {name}. Its own files are out of reach: {cause}.\n\n{body}")
        }
    })
}

/// A skill grants nothing. So one of the user's own, which the sandbox cannot see, is copied in.
fn reachable(reader: &Reader, folder: &Path, owner: Owner) -> io::Result<PathBuf> {
    let folder = reader.locate(folder, owner)?;
    if reader.is_in_a_root(&folder) && reader.policy.access(&folder, true).can_read() {
        return Ok(folder);
    }
    let tmpdir = (reader.sandbox.executor().tmpdir()).map_err(io::Error::other)?;
    let name = format!("pinfold-skill-{}", new_id());
    let copy = Dir::open(tmpdir)?.create_dirs(&name, 0o700)?;
    copy_files(reader, &folder, &copy, owner)?;
    Ok(tmpdir.join(name))
}

/// Leaves out symlinks, what is hidden, and dot files, which is where keys are kept.
fn copy_files(reader: &Reader, folder: &Path, copy: &Dir, owner: Owner) -> io::Result<()> {
    let too_large = || io::Error::other("they are more than 1000, or larger than 16 MiB");
    let (source, mut waiting) = (Dir::open(folder)?, vec![PathBuf::new()]);
    let (mut names_left, mut bytes_left) = (MOST_COPIED_NAMES, MOST_COPIED_BYTES);
    while let Some(parent) = waiting.pop() {
        for name in source.dir(&parent)?.entries()? {
            names_left = names_left.checked_sub(1).ok_or_else(too_large)?;
            let path = parent.join(&name);
            if name.as_encoded_bytes().starts_with(b".")
                || reader.locate(&folder.join(&path), owner).is_err()
            {
                continue;
            } else if source.dir(&path).is_ok() {
                copy.create_dirs(&path, 0o700)?;
                waiting.push(path);
            } else if let Ok(file) = source.read(&path) {
                let mode = file.metadata()?.permissions().mode() & 0o700;
                let mut new = copy.create_new(&path, mode)?;
                let copied = io::copy(&mut file.take(bytes_left + 1), &mut new)?;
                bytes_left = bytes_left.checked_sub(copied).ok_or_else(too_large)?;
            }
        }
    }
    Ok(())
}
