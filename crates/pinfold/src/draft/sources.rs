//! Tells what a person or an agent made from what can be made again.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use pinfold_files::Dir;
use pinfold_policy::git::index::LARGEST_INDEX;

use super::base::beneath;
use super::walk::Listing;
use crate::undo::{self, Name};

pub(super) const GIT: &str = ".git";

/// Submodules' repositories are merged as files, like any other that is nested.
pub(super) const MODULES: &str = ".git/modules";

pub(super) const BYTECODE: &str = "__pycache__";

/// One tree's.
pub(super) struct Sources {
    index: PathBuf,
    tracked: OnceLock<BTreeMap<Name, ()>>,
}

impl Sources {
    pub(super) fn new(git_dir: &Path) -> Self {
        Self {
            index: git_dir.join("index"),
            tracked: OnceLock::new(),
        }
    }

    /// Whether the folder at `path` says that it can be made again, and git tracks nothing in it.
    pub(super) fn can_be_made_again(&self, path: &Path, listing: &Listing) -> bool {
        let has = |name: &str| listing.iter().any(|(it, _)| it == name);
        let is_named = path.ends_with(undo::BY_NAME) || path.ends_with(BYTECODE);
        // Caches put a file of that name in their folders, to stop git's search.
        let is_work_tree = listing.iter().any(|(it, kind)| it == GIT && kind.is_dir());
        let tracked = || {
            let paths = undo::tracked(&self.index, |_| true).into_iter();
            paths.map(|it| (Name::new(it), ())).collect()
        };
        (is_named || undo::MARKERS.into_iter().any(has))
            && path != Path::new("")
            && !is_work_tree
            && beneath(self.tracked.get_or_init(tracked), path)
                .next()
                .is_none()
    }
}

/// Whether `path` is one of a nested repository's own files.
pub(super) fn is_gits(path: &Path) -> bool {
    path.parent()
        .is_some_and(|it| it.iter().any(|it| it == GIT))
}

/// What is staged, if `file` is the index at `path`. Git rewrites one whenever it looks at it.
pub(super) fn staged(path: &Path, file: impl Read) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(LARGEST_INDEX).read_to_end(&mut bytes).ok()?;
    undo::staged(path, &bytes)
}

/// Whether `top` has a folder of submodules' repositories.
pub(super) fn has_modules(top: &Dir) -> bool {
    top.dir(MODULES).is_ok()
}
