//! What a policy knows of the draft that is its workspace.
//!
//! A draft is an ordinary folder in the state folder, and the policy, undo and the file tools name
//! it so. Two things set it apart. Commands name it by the path of the workspace that it was made
//! from, its origin. And it shares files with others by hard link, so each has to be unshared
//! before it changes.

mod relocate;
mod share;

use std::borrow::Cow;
use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

pub use self::relocate::relocate;
pub use self::share::copy_file;
use crate::{PathEntry, PathOptions, is_within};

/// One draft. Its paths are resolved.
#[derive(Debug)]
pub struct Draft {
    origin: PathBuf,
    tree: PathBuf,
    /// The folders that can be made again, from the top of the tree.
    lent: Vec<PathBuf>,
    /// Files whose other names were all made by this sandbox's commands.
    own: Mutex<HashSet<(u64, u64)>>,
}

impl Draft {
    /// The draft of `origin` whose files are in `tree`. The folder around that is its own too.
    pub fn new(origin: PathBuf, tree: PathBuf, lent: Vec<PathBuf>) -> Self {
        Self {
            origin,
            tree,
            lent,
            own: Mutex::default(),
        }
    }

    /// The workspace that it was made from.
    pub fn origin(&self) -> &Path {
        &self.origin
    }

    /// Where the host has its files.
    pub fn tree(&self) -> &Path {
        &self.tree
    }

    /// Where the host has what is called `path` in the draft.
    pub fn kept<'p>(&self, path: &'p Path) -> Cow<'p, Path> {
        moved(path, &self.origin, &self.tree)
    }

    /// What the draft calls the host's `path`.
    pub fn shown<'p>(&self, path: &'p Path) -> Cow<'p, Path> {
        moved(path, &self.tree, &self.origin)
    }

    /// A variable's `value`, such as a `PATH`, with the draft in place of its origin.
    pub fn kept_in(&self, value: &OsStr) -> OsString {
        OsString::from_vec(relocate::replace(
            value.as_bytes(),
            &self.origin,
            &self.tree,
        ))
    }

    /// Makes the options that were given for the origin those of the draft.
    pub(crate) fn adapt(&self, options: &mut PathOptions) {
        let target = |path: &Path| self.kept(&crate::resolve(&self.origin.join(path))).into();
        let roots = (options.read_roots.iter_mut()).chain(&mut options.writable_roots);
        for root in roots.filter(|it| !it.path.as_os_str().is_empty()) {
            root.path = target(&root.path);
        }
        for entries in [&mut options.hidden, &mut options.read_only] {
            // A symlink that leads out of the origin leads elsewhere from the tree.
            let targets = entries
                .iter()
                .map(|it| PathEntry::new(target(&it.path), it.source.clone()));
            entries.extend(Vec::from_iter(targets));
        }
        let entries = (options.hidden.iter_mut())
            .chain(&mut options.read_only)
            .chain(&mut options.unprotect);
        let paths = (entries.map(|it| &mut it.path))
            .chain(&mut options.settings_files)
            .chain(&mut options.config_root);
        for path in paths {
            *path = self.kept(path).into_owned();
        }
        let variables = options.variables.iter();
        options.variables = variables
            .map(|(name, it)| (name, self.kept_in(it)))
            .collect();
        options.workspace.clone_from(&self.tree);
    }
}

fn moved<'p>(path: &'p Path, from: &Path, to: &Path) -> Cow<'p, Path> {
    if !is_within(path, from) {
        return path.into();
    }
    let rest = &path.as_os_str().as_bytes()[from.as_os_str().len()..];
    let moved = OsString::from_vec([to.as_os_str().as_bytes(), rest].concat());
    PathBuf::from(moved).into()
}
