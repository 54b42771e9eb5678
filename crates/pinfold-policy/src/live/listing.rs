//! What one folder holds that the policy must know of.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::paths::names::RUN_BY_HOST;
use crate::paths::{Find, IgnoreFile};

/// A folder with one of these is a tool's own. Such folders are vast, and are deleted whole.
const GENERATED_MARKS: &[&str] = &["CACHEDIR.TAG", "pyvenv.cfg"];

/// Git takes any folder with these for a repository.
const GIT_MARKS: &[&str] = &["HEAD", "commondir", "objects", "refs"];

/// What to search, and for what. When it changes, the search starts again.
#[derive(Clone, Debug, Default)]
pub(super) struct Scope {
    /// Searched for everything.
    pub(super) projects: Vec<PathBuf>,
    /// Searched for what the patterns match, even when it is not writable.
    pub(super) workspace: PathBuf,
    pub(super) ignore_files: Vec<Arc<IgnoreFile>>,
    /// Left out.
    pub(super) scratch: Vec<PathBuf>,
}

impl Scope {
    /// Whether a pattern could match something in `folder`.
    pub(super) fn reaches_into(&self, folder: &Path) -> bool {
        (self.ignore_files.iter()).any(|file| file.reaches_into(folder))
    }
}

#[derive(Default)]
pub(super) struct Listing {
    pub(super) finds: Vec<Find>,
    /// The folders to search next.
    pub(super) children: BTreeSet<OsString>,
    pub(super) is_generated: bool,
}

impl Listing {
    pub(super) fn of(folder: &Path, scope: &Scope, in_project: bool) -> io::Result<Self> {
        let mut listing = Self::default();
        let mut git_marks = Vec::new();
        let has_patterns = scope.reaches_into(folder);
        for entry in folder.read_dir()? {
            let entry = entry?;
            let name = entry.file_name();
            let is_dir = entry.file_type().is_ok_and(|kind| kind.is_dir());

            if in_project && is_telling(&name) {
                listing.is_generated |= GENERATED_MARKS.iter().any(|mark| name == *mark);
                git_marks.extend(GIT_MARKS.iter().filter(|mark| name == **mark).copied());
                let run_by_host = RUN_BY_HOST
                    .iter()
                    .filter(|path| starts_with_name(path, &name));
                listing
                    .finds
                    .extend(run_by_host.map(|path| Find::RunByHost(folder.join(path))));
                listing
                    .finds
                    .extend((name == ".git").then(|| Find::WorkTree(folder.to_owned())));
            }
            let mut files = scope.ignore_files.iter();
            if has_patterns && files.any(|file| file.lists(&entry.path(), is_dir).is_some()) {
                listing.finds.push(Find::Listed(entry.path()));
            } else if is_dir && name != ".git" {
                listing.children.insert(name);
            }
        }
        let has = |mark| git_marks.contains(&mark);
        if has("HEAD") && (has("commondir") || (has("objects") && has("refs"))) {
            // Its `objects` and `refs` are searched too: a command can make any folder look so.
            listing.finds.push(Find::GitDir(folder.to_owned()));
        }
        listing.finds.sort();
        Ok(listing)
    }
}

/// Whether this name's presence says something about its folder.
pub(super) fn is_telling(name: &OsStr) -> bool {
    name == ".git"
        || GIT_MARKS
            .iter()
            .chain(GENERATED_MARKS)
            .any(|mark| name == *mark)
        || RUN_BY_HOST.iter().any(|path| starts_with_name(path, name))
}

fn starts_with_name(path: &str, name: &OsStr) -> bool {
    let rest = path.as_bytes().strip_prefix(name.as_encoded_bytes());
    matches!(rest, Some([] | [b'/', ..]))
}
