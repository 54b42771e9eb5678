//! What undo knows of git's files. It never runs git.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pinfold_policy::PathPolicy;
use pinfold_policy::git::index;

use super::disk;

/// In bytes: SHA-1, then SHA-256.
const HASH_LENGTHS: [usize; 2] = [20, 32];

pub(super) fn is_index(path: &Path) -> bool {
    path.ends_with("index") && path.iter().any(|part| part == ".git")
}

pub(super) fn is_loose_ref(path: &Path) -> bool {
    path.ancestors().skip(1).any(|it| it.ends_with(".git/refs"))
}

/// What is staged, if `bytes` are the content of an index at `path`.
pub(crate) fn staged(path: &Path, bytes: &[u8]) -> Option<Vec<u8>> {
    let mut lengths = HASH_LENGTHS.into_iter().filter(|_| is_index(path));
    lengths.find_map(|length| index::staged(bytes, length))
}

/// The work tree that holds `path`, and its index.
pub(super) fn work_tree_of(policy: &PathPolicy, path: &Path) -> Option<(PathBuf, PathBuf)> {
    path.ancestors().skip(1).find_map(|top| {
        let mut known = policy.repositories().iter();
        let known = known.find(|it| it.work_tree.as_deref() == Some(top));
        let git_dir = known.map_or_else(|| top.join(".git"), |it| it.git_dir.clone());
        (git_dir.is_dir()).then(|| (top.to_owned(), git_dir.join("index")))
    })
}

/// The paths in `index` that `is_wanted`, from the work tree's top.
pub(crate) fn tracked(index: &Path, mut is_wanted: impl FnMut(&Path) -> bool) -> Vec<PathBuf> {
    let mut bytes = Vec::new();
    let _ =
        disk::read(index).and_then(|file| file.take(index::LARGEST_INDEX).read_to_end(&mut bytes));
    let read = |hash_length| {
        let mut paths = Vec::new();
        index::read(&bytes, hash_length, |path, _| {
            paths.extend(is_wanted(path).then(|| path.to_owned()));
        })?;
        Some(paths)
    };
    HASH_LENGTHS.into_iter().find_map(read).unwrap_or_default()
}

/// The names of the refs in `file`.
pub(super) fn packed_refs(file: &Path) -> HashSet<PathBuf> {
    let mut text = Vec::new();
    let _ = disk::read(file).and_then(|it| it.take(index::LARGEST_INDEX).read_to_end(&mut text));
    let lines = text.split(|&byte| byte == b'\n');
    let names = lines.filter_map(|line| line.splitn(2, |&byte| byte == b' ').nth(1));
    names.map(|name| OsStr::from_bytes(name).into()).collect()
}

/// What a path is to its repository.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Part {
    Object,
    /// It says where a branch is, or which is checked out.
    Branch,
    /// Another ref, or a reflog.
    Ref,
    Other,
}

/// Finds the git folders that paths lie in, bare ones too.
#[derive(Default)]
pub(super) struct GitFolders(HashMap<PathBuf, bool>);

impl GitFolders {
    pub(super) fn part<'p>(&mut self, path: &'p Path) -> Option<(&'p Path, Part)> {
        let folder = path
            .ancestors()
            .skip(1)
            .find(|folder| self.is_one(folder))?;
        let inside = path.strip_prefix(folder).ok()?;
        // A linked work tree has a HEAD of its own.
        let inside = match inside.starts_with("worktrees") {
            true => PathBuf::from_iter(inside.iter().skip(2)),
            false => inside.to_owned(),
        };
        let is_in = |places: &[&str]| places.iter().any(|place| inside.starts_with(place));
        let part = match () {
            () if is_in(&["objects", "lfs/objects"]) => Part::Object,
            () if is_in(&["HEAD", "logs/HEAD", "packed-refs", "refs/heads", "reftable"]) => {
                Part::Branch
            }
            () if is_in(&["refs", "logs"]) => Part::Ref,
            () => Part::Other,
        };
        Some((folder, part))
    }

    fn is_one(&mut self, folder: &Path) -> bool {
        if let Some(&known) = self.0.get(folder) {
            return known;
        }
        let has = |name| folder.join(name).exists();
        let is_one = folder.ends_with(".git") || (has("HEAD") && has("objects") && has("refs"));
        self.0.insert(folder.to_owned(), is_one);
        is_one
    }
}
