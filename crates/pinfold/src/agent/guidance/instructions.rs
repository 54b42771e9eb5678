//! `AGENTS.md`, or else `CLAUDE.md`: the user's own, the project's, and those of its subfolders.

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};

use super::reader::{Owner, Reader};

/// In each folder, the first of these that exists.
const NAMES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];

/// It displays as the model gets it.
pub(crate) struct Instructions {
    pub(crate) name: String,
    heading: &'static str,
    text: String,
}

impl fmt::Display for Instructions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, from {}:\n\n{}", self.heading, self.name, self.text)
    }
}

pub(super) fn at_start(reader: &mut Reader, reads_users_files: bool) -> Vec<Instructions> {
    let user = reader.user_dirs().filter(|_| reads_users_files);
    let own = user.and_then(|it| read(reader, it.config(), Owner::User, "The user's instructions"));
    let folders = reader.project_folders().into_iter();
    let heading = "The project's instructions";
    let projects = folders.filter_map(|it| read(reader, &it, Owner::Project, heading));
    own.into_iter().chain(projects).collect()
}

impl Instructions {
    /// Those of the workspace's subfolders on the way to `paths`, outermost first. `known` has the
    /// folders that were looked at before, and gains the new ones.
    pub(crate) fn around(
        reader: &mut Reader,
        paths: &[PathBuf],
        known: &mut HashSet<PathBuf>,
    ) -> Vec<Self> {
        let (policy, mut found) = (reader.policy.clone(), Vec::new());
        for path in paths.iter().map(|path| policy.resolve(path)) {
            let inside = path.strip_prefix(policy.workspace()).into_iter().flatten();
            let mut folder = policy.workspace().to_owned();
            for name in inside {
                folder.push(name);
                if !policy.access(&folder, true).can_read() || !folder.is_dir() {
                    break;
                } else if known.insert(folder.clone()) {
                    let heading = "The instructions for work in one folder";
                    found.extend(read(reader, &folder, Owner::Project, heading));
                }
            }
        }
        found
    }
}

fn read(
    reader: &mut Reader,
    folder: &Path,
    owner: Owner,
    heading: &'static str,
) -> Option<Instructions> {
    let mut paths = NAMES.iter().map(|name| folder.join(name));
    let path = paths.find(|path| path.symlink_metadata().is_ok())?;
    let text = reader.text(&path, owner);
    let text = reader.unless_absent(&path, text)?.trim().to_owned();
    (!text.is_empty()).then(|| Instructions {
        name: reader.name(&path),
        heading,
        text,
    })
}

/// The folders above the workspace need not be in a root. There, one of the two names can be a link
/// to the other, and to nothing else.
pub(super) fn stays_in_place(path: &Path, resolved: &Path) -> bool {
    (NAMES.iter()).any(|name| resolved == path.with_file_name(name))
}
