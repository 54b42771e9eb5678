//! Which paths undo covers: all that lasts, but for folders that say that they can be made again.
//!
//! A command can make any folder say so. What it thereby puts at risk is *retained*: listed in the
//! store, and covered from then on wherever it lies.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::ops::Bound;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pinfold_policy::{PathPolicy, Rule, is_within};

use super::disk::{self, Next};
use super::git;
use super::name::Name;
use super::node::Stamp;
use super::store::{self, Store};

pub(crate) const BY_NAME: &str = "node_modules";
pub(crate) const MARKERS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];
const RETAINED: &str = "retained";

/// The writable root that holds `path`, unless that ends with the session. The copies that hold
/// changes for review count as one, so that each goes and comes back with its step.
pub(super) fn lasting_root<'p>(policy: &'p PathPolicy, path: &Path) -> Option<&'p Path> {
    let mut roots = policy.roots().iter();
    let root = roots.rfind(|it| is_within(path, &it.path));
    let root = root.filter(|it| it.writable && it.rule != Rule::Scratch);
    held_folder(policy, path).or(root.map(|it| &*it.path))
}

/// The folder of held changes, if it holds `path`.
pub(super) fn held_folder<'p>(policy: &'p PathPolicy, path: &Path) -> Option<&'p Path> {
    policy.held_folder().filter(|it| is_within(path, it))
}

/// Whether a command can change `path`, itself or through the monitor.
pub(super) fn is_writable(policy: &PathPolicy, path: &Path) -> bool {
    held_folder(policy, path).is_some()
        || policy.judge_for_commands(path).access.can_write()
        || policy.is_edited_by_copy(path)
}

pub(super) fn is_marker(path: &Path) -> bool {
    MARKERS.iter().any(|marker| path.ends_with(marker))
}

fn is_marked_on_disk(folder: &Path) -> bool {
    let has = |marker| folder.join(marker).symlink_metadata().is_ok();
    folder.ends_with(BY_NAME) || MARKERS.into_iter().any(has)
}

/// What it has learned holds for one call. [`Self::reset`] starts the next.
#[derive(Default)]
pub(super) struct Coverage {
    /// By folder. One that is being removed goes on counting after its marker has gone.
    marked: HashMap<PathBuf, bool>,
    /// Likewise, whether each is the top of a work tree.
    work_trees: HashMap<PathBuf, bool>,
    /// What is retained or tracked, for the marked folders in `loaded`.
    exceptions: BTreeSet<PathBuf>,
    loaded: BTreeSet<PathBuf>,
    /// What git tracks in each marked folder, for as long as the index has this stamp.
    tracked: HashMap<PathBuf, (Stamp, Vec<PathBuf>)>,
}

/// What the questions are asked under.
#[derive(Clone, Copy)]
pub(super) struct Site<'a> {
    pub(super) policy: &'a PathPolicy,
    pub(super) store: &'a Store,
}

impl Coverage {
    pub(super) fn reset(&mut self) {
        *self = Self {
            tracked: std::mem::take(&mut self.tracked),
            ..Self::default()
        };
    }

    /// Whether `path`, which lies in a lasting root, is covered.
    pub(super) fn covers(&mut self, site: Site<'_>, path: &Path) -> io::Result<bool> {
        let Some(top) = path
            .parent()
            .and_then(|it| self.marked_above(site.policy, it))
        else {
            return Ok(true);
        };
        self.load(site, top)?;
        Ok(!self.exceptions.is_empty() && path.ancestors().any(|it| self.exceptions.contains(it)))
    }

    /// Whether `folder` can be made again, with all that is in it.
    pub(super) fn is_disposable(&mut self, site: Site<'_>, folder: &Path) -> io::Result<bool> {
        let Some(top) = self.marked_above(site.policy, folder) else {
            return Ok(false);
        };
        self.load(site, top)?;
        let is_exception = folder.ancestors().any(|it| self.exceptions.contains(it));
        Ok(!is_exception && self.exceptions_in(folder).next().is_none())
    }

    /// The outermost marked folder among `folder` and those above it, up to the nearest root or
    /// work tree. Those never are one.
    pub(super) fn marked_above<'p>(
        &mut self,
        policy: &PathPolicy,
        folder: &'p Path,
    ) -> Option<&'p Path> {
        let root = lasting_root(policy, folder)?.as_os_str().len();
        let bytes = folder.as_os_str().as_bytes();
        let ends =
            (root + 1..=bytes.len()).filter(|&end| matches!(bytes.get(end), None | Some(b'/')));
        let folders = ends.map(|end| Path::new(OsStr::from_bytes(&bytes[..end])));
        folders.fold(None, |top, folder| {
            let top = top.or_else(|| self.is_marked(folder).then_some(folder));
            top.filter(|_| !self.is_work_tree(folder))
        })
    }

    fn is_work_tree(&mut self, folder: &Path) -> bool {
        if let Some(&known) = self.work_trees.get(folder) {
            return known;
        }
        // Caches put an empty `.git` in their folders, to stop git's search.
        let git = folder.join(".git").symlink_metadata();
        let is_work_tree = git.is_ok_and(|it| it.is_dir() || it.len() > 0);
        self.work_trees.insert(folder.to_owned(), is_work_tree);
        is_work_tree
    }

    fn is_marked(&mut self, folder: &Path) -> bool {
        if let Some(&known) = self.marked.get(folder) {
            return known;
        }
        let is_marked = is_marked_on_disk(folder);
        self.marked.insert(folder.to_owned(), is_marked);
        is_marked
    }

    /// Before `marker` is created. Its folder's files stay covered.
    pub(super) fn mark(&mut self, site: Site<'_>, marker: &Path) -> io::Result<()> {
        let folder = marker.parent().unwrap_or(marker);
        if lasting_root(site.policy, folder) == Some(folder) {
            return Ok(());
        }
        if self.marked_above(site.policy, folder).is_none() {
            // Tools make empty folders and links before they write the marker.
            let mut held = BTreeSet::new();
            let child = |path: &Path| {
                path.ancestors()
                    .find(|it| it.parent() == Some(folder))
                    .map(Path::to_owned)
            };
            let unlisted = disk::walk(folder, |path, stat| {
                let child = child(path).unwrap_or_default();
                if rustix::fs::FileType::from_raw_mode(stat.st_mode).is_file() {
                    held.insert(child.clone());
                }
                Ok(if held.contains(&child) {
                    Next::Pass
                } else {
                    Next::Enter
                })
            })?;
            self.retain(site.store, held.into_iter().chain(unlisted))?;
        }
        self.marked.insert(folder.to_owned(), true);
        Ok(())
    }

    /// Before a rename. What was covered stays so, though it lands in a marked folder.
    pub(super) fn follow(&mut self, site: Site<'_>, from: &Path, to: &Path) -> io::Result<()> {
        let is_folder = disk::stat(from)?.is_some_and(|it| disk::is_folder(&it));
        let mut retained = Vec::new();
        if is_folder {
            // So that the tracked files of a marked folder are among the exceptions.
            self.is_disposable(site, from)?;
            self.load_retained(site.store)?;
            let inside = self
                .exceptions_in(from)
                .filter_map(|it| it.strip_prefix(from).ok());
            retained.extend(inside.map(|it| to.join(it).components().collect::<PathBuf>()));
        }
        let is_marked = is_folder && self.is_marked(from);
        let is_hidden_there = !self.covers(site, to)? || (is_folder && to.ends_with(BY_NAME));
        if is_hidden_there && !is_marked && self.covers(site, from)? {
            retained.push(to.to_owned());
        }
        if is_folder {
            self.forget(from);
            self.forget(to);
        }
        self.retain(site.store, retained)
    }

    /// Before `path` goes or is rewritten. If it is an index or holds one, nothing may then say what
    /// was tracked, but for the file that is its `successor`.
    pub(super) fn outlive_index(
        &mut self,
        site: Site<'_>,
        path: &Path,
        successor: Option<&Path>,
    ) -> io::Result<()> {
        let index = match path.ends_with(".git") {
            true => &path.join("index"),
            false if git::is_index(path) => path,
            false => return Ok(()),
        };
        let Some((top, _)) = git::work_tree_of(site.policy, index).filter(|it| it.1 == index)
        else {
            return Ok(());
        };
        let mut is_in_marked = |path: &Path| {
            (path.parent()).is_some_and(|it| self.marked_above(site.policy, it).is_some())
        };
        let is_root = lasting_root(site.policy, &top).is_none_or(|root| root == top);
        if successor.is_none() && !is_root && (is_in_marked(&top) || is_marked_on_disk(&top)) {
            return self.retain(site.store, [top]);
        }
        let stays = successor.map(|it| git::tracked(it, |_| true));
        let stays = HashSet::<_>::from_iter(stays.unwrap_or_default());
        let at_risk = git::tracked(index, |it| {
            !stays.contains(it) && is_in_marked(&top.join(it))
        });
        self.retain(site.store, at_risk.iter().map(|path| top.join(path)))
    }

    /// Before a folder is removed: another of its name has to be marked by itself.
    pub(super) fn forget(&mut self, folder: &Path) {
        self.marked.remove(folder);
        self.work_trees.remove(folder);
    }

    pub(super) fn retain(
        &mut self,
        store: &Store,
        paths: impl IntoIterator<Item = PathBuf>,
    ) -> io::Result<()> {
        let mut lines = Vec::new();
        for path in paths {
            super::record::push_line(&mut lines, &store.name(&path))?;
            self.exceptions.insert(path);
        }
        if lines.is_empty() {
            return Ok(());
        }
        store::create_private(&store.path)?;
        let mut options = File::options();
        let mut list = options
            .create(true)
            .append(true)
            .open(store.path.join(RETAINED))?;
        // The last line may be torn.
        list.write_all(&[b"\n", &lines[..]].concat())
    }

    fn exceptions_in(&self, folder: &Path) -> impl Iterator<Item = &PathBuf> {
        let from = (Bound::Included(folder), Bound::Unbounded);
        (self.exceptions.range::<Path, _>(from)).take_while(move |it| it.starts_with(folder))
    }

    fn load(&mut self, site: Site<'_>, top: &Path) -> io::Result<()> {
        if self.loaded.contains(top) {
            return Ok(());
        }
        self.load_retained(site.store)?;
        self.loaded.insert(top.to_owned());
        let Some((work_tree, index)) = git::work_tree_of(site.policy, top) else {
            return Ok(());
        };
        let stamp = rustix::fs::lstat(&index).map_or(Stamp::default(), |it| Stamp::of(&it));
        if self.tracked.get(top).is_none_or(|known| known.0 != stamp) {
            let inside = top.strip_prefix(&work_tree).unwrap_or(top);
            let tracked = git::tracked(&index, |path| path.starts_with(inside));
            self.tracked.insert(top.to_owned(), (stamp, tracked));
        }
        let tracked = self.tracked[top].1.iter();
        self.exceptions.extend(tracked.map(|it| work_tree.join(it)));
        Ok(())
    }

    fn load_retained(&mut self, store: &Store) -> io::Result<()> {
        if self.loaded.insert(PathBuf::new()) {
            let list = store::read(&store.path.join(RETAINED))?.unwrap_or_default();
            let names = list.split(|&byte| byte == b'\n');
            let names = names.filter_map(|line| serde_json::from_slice::<Name>(line).ok());
            self.exceptions.extend(names.map(|it| store.resolve(&it)));
        }
        Ok(())
    }
}
