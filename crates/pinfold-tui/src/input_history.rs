//! What the user has typed in a workspace, kept from one run to the next.
//!
//! It lies in the hidden state folder, so no repository or command can put words under the Up key.
//! The first line names the format, and each other is a JSON string.

use std::fs::{DirBuilder, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::PathBuf;

use pinfold::Settings;
use serde_json::Value;

const HEADER: &str = "{\"format\":\"pinfold-input\",\"version\":1}\n";
/// Past this, the older half goes.
const MOST_BYTES: usize = 256 << 10;
const LONGEST_ENTRY: usize = 16 << 10;

/// Where what was typed in this workspace is kept. The file need not exist.
pub fn input_history_file(settings: &Settings) -> Option<PathBuf> {
    let workspace = settings.workspace().strip_prefix("/").ok()?;
    let folder = settings.state_folder()?.join("input").join(workspace);
    Some(folder.join(".input.jsonl"))
}

/// Its methods block.
pub(crate) struct InputHistory(PathBuf);

impl InputHistory {
    pub(crate) fn of(settings: &Settings) -> Option<Self> {
        input_history_file(settings).map(Self)
    }

    /// Oldest first.
    pub(crate) fn load(&self) -> Result<Vec<String>, String> {
        let lines = match File::open(&self.0).and_then(|file| read_locked(&file)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            read => read.map_err(|cause| self.failure(&cause))?,
        };
        // A line that a crash has cut short is no entry.
        let entries = lines.lines().filter_map(|it| serde_json::from_str(it).ok());
        Ok(entries.collect())
    }

    pub(crate) fn add(&self, text: &str) -> Result<(), String> {
        match text.len() <= LONGEST_ENTRY {
            true => self.append(text).map_err(|cause| self.failure(&cause)),
            false => Ok(()),
        }
    }

    fn append(&self, text: &str) -> io::Result<()> {
        let folder = self.0.parent().unwrap_or(&self.0);
        (DirBuilder::new().recursive(true).mode(0o700)).create(folder)?;
        let mut options = File::options();
        let options = options.read(true).append(true).create(true).mode(0o600);
        let mut file = options.open(&self.0)?;
        let lines = read_locked(&file)?;
        let mut new = String::new();
        if lines.is_empty() || lines.len() > MOST_BYTES {
            let newer = &lines[lines.ceil_char_boundary(lines.len() / 2)..];
            new = format!("{HEADER}{}", newer.split_once('\n').unwrap_or_default().1);
            file.set_len(0)?;
        }
        if !lines.is_empty() && !lines.ends_with('\n') {
            new.push('\n');
        }
        file.write_all(format!("{new}{}\n", Value::from(text)).as_bytes())
    }

    fn failure(&self, cause: &io::Error) -> String {
        let path = self.0.display();
        format!("What you type is not kept for later runs: {path}: {cause}")
    }
}

/// The lines after the first. The lock lasts until the file is closed.
fn read_locked(mut file: &File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.lock()?;
    file.read_to_end(&mut bytes)?;
    match String::from_utf8_lossy(&bytes).strip_prefix(HEADER) {
        Some(lines) => Ok(lines.to_owned()),
        None if HEADER.as_bytes().starts_with(&bytes) => Ok(String::new()),
        None => Err(io::Error::other("it is not in version 1 of the format")),
    }
}

#[cfg(test)]
mod tests {
    use pinfold_testkit::World;

    use super::*;

    /// Never edit it.
    const VERSION_1: &str =
        "{\"format\":\"pinfold-input\",\"version\":1}\n\"one\"\n\"two\\n二\"\n\"cut";

    #[test]
    fn version_1_opens_and_a_newer_one_is_left_alone() {
        let world = World::new();
        let history = InputHistory(world.write("input", VERSION_1));
        history.add("three").unwrap();
        assert_eq!(history.load().unwrap(), ["one", "two\n二", "three"]);

        let newer = VERSION_1.replace('1', "2");
        world.write("input", &newer);
        assert!(history.add("three").unwrap_err().contains("version 1"));
        assert_eq!(world.read("input"), newer);
    }

    #[test]
    fn the_oldest_entries_make_room() {
        let world = World::new();
        let history = InputHistory(world.workspace.join("input"));
        let entries = Vec::from_iter((0..40).map(|n| format!("{n}{}", "語".repeat(4000))));
        entries.iter().for_each(|it| history.add(it).unwrap());
        let kept = history.load().unwrap();
        assert!((10..=23).contains(&kept.len()) && entries.ends_with(&kept));
    }
}
