//! What a draft's commits have and its files do not show. It would reach the user's index unread.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use pinfold_policy::git::id_of;

use super::moves::{ABSENT, Entry, differences};
use super::{Git, Refs, Workshop};
use crate::draft::base::Base;
use crate::draft::merge::LARGEST_TEXT;
use crate::draft::node::Node;
use crate::draft::pool::read;
use crate::draft::side::{Changes, Side};

const SYMLINK: &str = "120000";
const SUBMODULE: &str = "160000";

/// A path that the commits for the current branch change.
pub(in crate::draft) struct Unseen {
    pub(in crate::draft) path: PathBuf,
    /// Before and after.
    entries: [Entry; 2],
}

impl Workshop {
    /// Those that end up neither as `target` has them, nor as one of the `changes` of `draft`.
    pub(in crate::draft) fn unseen(
        &self,
        refs: &Refs,
        [draft, target]: [&Side; 2],
        base: &Base,
        changes: &Changes,
    ) -> io::Result<Vec<Unseen>> {
        let mut moved = refs.moved_since(base);
        let Some((branch, tip)) = moved.find(|it| Some(it.0) == base.branch.as_ref()) else {
            return Ok(Vec::new());
        };
        let old = self.or_nothing(base.refs.get(branch))?;
        let mut unseen = Vec::new();
        for (path, entries) in differences(self, &["diff-tree", "-r", "-z", &old, tip])? {
            let path = PathBuf::from(OsStr::from_bytes(&path));
            if !(path.components()).all(|it| matches!(it, Component::Normal(_))) {
                return Err(io::Error::other(format!("a commit has the path {path:?}")));
            }
            let is_listed =
                changes.contains_key(path.as_os_str()) && has(draft, &path, &entries[1]);
            if !(is_listed || entries[1].0 == SUBMODULE || has(target, &path, &entries[1])) {
                unseen.push(Unseen { path, entries });
            }
        }
        Ok(unseen)
    }

    /// Its content before and after. `None` if either has more than `limit` bytes.
    pub(in crate::draft) fn contents(
        &self,
        file: &Unseen,
        limit: u64,
    ) -> Option<[Option<Vec<u8>>; 2]> {
        let content = |(mode, id): &Entry| {
            if mode == ABSENT {
                return Some(None);
            }
            let size: u64 = self.text(&["cat-file", "-s", id]).ok()?.parse().ok()?;
            (size <= limit).then(|| self.run(&["cat-file", "blob", id], &[]).ok())
        };
        Some([content(&file.entries[0])?, content(&file.entries[1])?])
    }
}

impl Unseen {
    /// Whether it is there before, and after.
    pub(in crate::draft) fn exists(&self) -> [bool; 2] {
        self.entries.each_ref().map(|(mode, _)| mode != ABSENT)
    }

    /// Whether a checkout would write what an apply holds for review, or refuses.
    pub(in crate::draft) fn is_guarded(&self, target: &Side) -> bool {
        self.entries[1].0 == SYMLINK
            || target.is_host_run(&self.path)
            || !target.access(&self.path).is_ok_and(|it| it.can_write())
    }
}

/// Whether `side` has what git calls `entry` at `path`.
fn has(side: &Side, path: &Path, (mode, id): &Entry) -> bool {
    let content = match side.node(path) {
        Ok(None | Some(Node::Folder)) => return mode == ABSENT,
        Ok(Some(Node::Link(it))) if mode == SYMLINK => it.path().as_os_str().as_bytes().into(),
        Ok(Some(Node::File(_))) if mode != SYMLINK => {
            match side.read(path).and_then(|it| read(it, LARGEST_TEXT)) {
                Ok(content) => content,
                Err(_) => return false,
            }
        }
        _ => return false,
    };
    id_of("blob", &content, id.len()) == *id
}
