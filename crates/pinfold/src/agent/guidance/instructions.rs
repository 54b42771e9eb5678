//! `AGENTS.md`, or else `CLAUDE.md`: the user's own, the project's, and those of its subfolders.

use std::collections::{HashSet, VecDeque};
use std::fmt;
use std::path::{Path, PathBuf};

use pinfold_policy::resolve;

use super::reader::{Owner, Reader};

/// In each folder, the first of these that exists.
const NAMES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
/// For one folder's instructions, at any depth.
const MOST_IMPORTS: usize = 20;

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
    let own = user.map(|it| read(reader, it.config(), Owner::User, "The user's instructions"));
    let folders = reader.project_folders().into_iter();
    let heading = "The project's instructions";
    let projects = folders.flat_map(|it| read(reader, &it, Owner::Project, heading));
    own.into_iter().flatten().chain(projects).collect()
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

/// A folder's file, and then those that it imports.
fn read(
    reader: &mut Reader,
    folder: &Path,
    owner: Owner,
    heading: &'static str,
) -> Vec<Instructions> {
    let mut paths = NAMES.iter().map(|name| folder.join(name));
    let first = paths.find(|path| path.symlink_metadata().is_ok());
    let mut seen: HashSet<_> = first.as_deref().map(resolve).into_iter().collect();
    let mut waiting = VecDeque::from_iter(first.map(|path| (path, owner)));
    let mut found = Vec::new();
    while let Some((path, owner)) = waiting.pop_front() {
        let text = reader.text(&path, owner);
        let text = reader.unless_absent(&path, text).unwrap_or_default();
        for import in imports(&text, &path, reader.policy.home()) {
            let resolved = resolve(&import);
            if !import.is_file() || !seen.insert(resolved.clone()) {
                continue;
            } else if seen.len() > MOST_IMPORTS + 1 {
                let what = format!("was left out: the limit is {MOST_IMPORTS} imports");
                reader.tell(&import, &what);
                break;
            } else if reader.is_in_a_root(&resolved) {
                // Whoever imports it, a command may have written it.
                waiting.push_back((import, Owner::Project));
            } else if owner == Owner::User {
                waiting.push_back((import, owner));
            } else {
                reader.tell(&import, "was left out: it is outside the roots");
            }
        }
        found.extend((!text.trim().is_empty()).then(|| Instructions {
            name: reader.name(&path),
            heading,
            text: text.trim().to_owned(),
        }));
    }
    found
}

/// Each `@PATH` outside code, in the text of `file`.
fn imports(text: &str, file: &Path, home: Option<&Path>) -> Vec<PathBuf> {
    let prose = (text.split("```").step_by(2)).flat_map(|it| it.split('`').step_by(2));
    let words = prose.flat_map(str::split_whitespace);
    let names = words.filter_map(|it| it.strip_prefix('@'));
    let path = |name: &str| match name.strip_prefix("~/").zip(home) {
        Some((rest, home)) => home.join(rest),
        None => file.with_file_name("").join(name),
    };
    let names = names.map(|it| it.trim_end_matches(['.', ',', ';', ':', ')']));
    names.map(path).collect()
}

/// The folders above the workspace need not be in a root. There, one of the two names can be a link
/// to the other, and to nothing else.
pub(super) fn stays_in_place(path: &Path, resolved: &Path) -> bool {
    (NAMES.iter()).any(|name| resolved == path.with_file_name(name))
}
