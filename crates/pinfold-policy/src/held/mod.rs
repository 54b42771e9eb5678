//! Changes to what the host would run are held: they go to a private copy, which the sandbox sees.
//!
//! The monitor and the file tools tell [`Held::admit`] of each write, and make those that it holds
//! through `layer`. When a call ends, `settle` lets harmless content pass, by the `rules` for git's
//! own files and by the user's `history`. The rest waits for `review`.
//!
//! Only files and symlinks are held. An empty folder runs nothing, so it is made on the host.

mod config;
mod content;
mod history;
mod layer;
mod moves;
mod order;
mod review;
mod rules;
mod settle;
mod setup;
pub(crate) mod store;
mod witness;

use std::collections::{BTreeMap, HashMap};
use std::ffi::{OsStr, OsString};
use std::io;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, RwLock};

use rustix::io::Errno;

pub use self::content::Content;
pub(crate) use self::content::STAGED;
use self::history::{History, Writing};
pub use self::order::Order;
pub use self::review::Change;
pub use self::setup::Base;
use self::store::Store;
use crate::disk::Stamp;
use crate::git::layout::{self, MARKS, Part};
use crate::git::places::{common_dir, linked_worktree};
use crate::notice::Cause;
use crate::paths::classify::{HostRun, Kind};
use crate::{Journal, Notice, PathPolicy, Paths, Write, lock};

/// The folder of a store that holds the copies.
const COPIES: &str = "copies";

const MOST_CHANGES: usize = 10_000;
const MOST_NOTICES: usize = 16;

/// Tools fill these with other people's projects, whose settings nobody reads again.
const DEPENDENCIES: [&str; 2] = ["node_modules", "site-packages"];

/// One workspace's held changes. Cheap to clone. Every path that it takes is resolved.
#[derive(Clone)]
pub struct Held(Arc<Shared>);

struct Shared {
    paths: Paths,
    journal: Option<Arc<dyn Journal>>,
    /// Whether these are the changes to agents' `setup`.
    is_setup: bool,
    /// Apart, so that a look at it never waits for a change.
    index: Mutex<Index>,
    /// Held throughout a change.
    turn: Mutex<()>,
    order: RwLock<()>,
    /// The repositories whose refs commands have written since the last call ended, by git folder.
    writing: Mutex<HashMap<PathBuf, (History, Writing)>>,
    notices: Mutex<Vec<Notice>>,
}

/// The store's changes, as they were when it was last read.
#[derive(Default)]
struct Index {
    /// With whether each is a deletion.
    changes: BTreeMap<PathBuf, bool>,
    /// How many of those have each last name.
    names: HashMap<OsString, usize>,
    read: Option<(Store, Stamp)>,
}

/// What the sandbox finds at a path whose change is held.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shown {
    /// Nothing, whatever the host has.
    Deleted,
    /// This file or symlink of the host's.
    Copy(PathBuf),
}

/// How a write has to be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// On the host.
    Direct,
    /// A file is written on the host, and a symlink is held. A folder moves one entry at a time,
    /// since that changes what its entries are.
    Gateway,
    /// As that, but a file is held too.
    Held,
}

impl Route {
    /// Whether `content` is held when it takes this route.
    pub fn holds(self, content: &Content) -> bool {
        self == Self::Held || (self == Self::Gateway && content.mode.is_none())
    }
}

impl Held {
    /// It touches no file. `journal` hears of what it changes for a command or a tool.
    pub fn new(paths: Paths, journal: Option<Arc<dyn Journal>>) -> Self {
        Self::with(paths, journal, false)
    }

    fn with(paths: Paths, journal: Option<Arc<dyn Journal>>, is_setup: bool) -> Self {
        Self(Arc::new(Shared {
            paths,
            journal,
            is_setup,
            index: Mutex::default(),
            turn: Mutex::default(),
            order: RwLock::default(),
            writing: Mutex::default(),
            notices: Mutex::default(),
        }))
    }

    /// Takes in what other processes, undo and the user have done. Call it before each call.
    pub fn refresh(&self) -> io::Result<()> {
        self.read_index()?;
        self.follow_configs()
    }

    /// What the sandbox finds at `path`, unless that is what the host has.
    pub fn shown(&self, path: &Path) -> Option<Shown> {
        let index = self.index();
        match (*index.changes.get(path)?, &index.read) {
            (false, Some((store, _))) => Some(Shown::Copy(store.copy(path))),
            _ => Some(Shown::Deleted),
        }
    }

    /// Whether any change is held.
    pub fn is_empty(&self) -> bool {
        self.index().changes.is_empty()
    }

    /// Whether a change is held that a program may well look for.
    pub fn is_worth_showing(&self) -> bool {
        self.index().changes.keys().any(|path| !is_dependency(path))
    }

    /// Whether a change is held at some path with this last name.
    pub fn has_name(&self, name: &OsStr) -> bool {
        self.index().names.contains_key(name)
    }

    /// Every change at or beneath `folder`, parents first.
    pub fn beneath(&self, folder: &Path) -> Vec<(PathBuf, Shown)> {
        let index = self.index();
        let from = (Bound::Included(folder), Bound::Unbounded);
        let paths = index
            .changes
            .range::<Path, _>(from)
            .map(|(path, _)| path.clone());
        let paths = Vec::from_iter(paths.take_while(|path| path.starts_with(folder)));
        drop(index);
        let changes = paths.into_iter();
        changes
            .filter_map(|path| self.shown(&path).map(|shown| (path, shown)))
            .collect()
    }

    /// The changes to the entries of `folder`.
    pub fn children(&self, folder: &Path) -> Vec<(PathBuf, Shown)> {
        let mut changes = self.beneath(folder);
        changes.retain(|(path, _)| path.parent() == Some(folder));
        changes
    }

    /// The path whose copy is at `copy`.
    pub fn original(policy: &PathPolicy, copy: &Path) -> Option<PathBuf> {
        let store =
            Store::of(policy).filter(|it| copy.parent() == Some(&it.folder.join(COPIES)))?;
        store.path_of(copy.file_name()?).ok()?
    }

    /// Hears that a command or a tool is about to create, change or remove `path`, which the policy
    /// lets it write.
    pub fn admit(&self, path: &Path) -> io::Result<Route> {
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
            return Ok(Route::Direct);
        };
        if self.0.paths.current().lasting_root(path).is_none() {
            return Ok(Route::Direct);
        }
        let policy = &self.0.paths.examine(folder).map_err(|error| {
            self.tell(Cause::BrokenPolicy(error.to_string()).into());
            Errno::ACCESS
        })?;
        if crate::fold(name.as_ref()).starts_with(STAGED) {
            return Err(Errno::ACCESS.into());
        }
        let mut parts = layout::parts(path, &|it| self.exists(it)).into_iter();
        let refs = parts.find(|(_, part)| *part == Part::Refs);
        refs.map_or(Ok(()), |(git_dir, _)| self.before_refs(policy, git_dir))?;
        Ok(match self.host_run(policy, path).map(|it| it.kind) {
            _ if self.shown(path).is_some() => Route::Held,
            None if self.becomes_host_run(policy, path) => Route::Held,
            Some(Kind::Folder) if path.is_symlink() => Route::Held,
            Some(Kind::Folder) => Route::Gateway,
            Some(_) => Route::Held,
            // Through a symlink, a ref could be moved with no write here.
            None if refs.is_some() => Route::Gateway,
            None => Route::Direct,
        })
    }

    /// Whether the policy has to be able to read what is at `path`, to know what the host runs.
    pub fn is_consulted(&self, path: &Path) -> bool {
        let policy = self.0.paths.current();
        let is_gits =
            policy.lasting_root(path).is_some() && path.ancestors().any(layout::is_dot_git);
        is_gits || self.host_run(&policy, path).is_some()
    }

    /// Whether a change of permissions from `old` to `new` could change what the host runs.
    pub fn holds_mode(&self, path: &Path, old: u32, new: u32) -> bool {
        let kind = self.host_run(&self.0.paths.current(), path);
        let runs = |mode| (mode & 0o100 != 0, mode & 0o111 != 0, mode & 0o7000);
        // Git's libraries learn what the file system can do by making the config executable.
        let is_config = kind.is_some_and(|it| it.kind == Kind::GitConfig);
        self.shown(path).is_some() || (!is_config && runs(old) != runs(new))
    }

    /// Whether creating `path` could make git take its folder for a repository.
    pub fn may_complete_a_repository(path: &Path) -> bool {
        let name = path.file_name().map(|it| crate::fold(it.as_ref()));
        name.is_some_and(|name| {
            MARKS
                .as_flattened()
                .iter()
                .any(|it| it.eq_ignore_ascii_case(&name))
        })
    }

    /// Before `path` is created, with no other write under way. If that makes a repository of its
    /// folder, what git would obey there leaves the host, and is held as if it had just been written.
    pub fn before_creating(&self, path: &Path) -> io::Result<()> {
        let Some(folder) = path
            .parent()
            .filter(|_| Self::may_complete_a_repository(path))
        else {
            return Ok(());
        };
        let folded = crate::fold(path);
        let will_exist = |it: &Path| crate::fold(it) == folded || self.exists(it);
        let policy = &self.0.paths.current();
        if policy.lasting_root(folder).is_none()
            || layout::is_git_dir(folder, &|it| self.exists(it))
            || !layout::is_git_dir(folder, &will_exist)
        {
            return Ok(());
        }
        self.before_refs(policy, folder)?;
        let files = layout::FILES.iter().map(|(name, _)| folder.join(name));
        let hooks = layout::HOOK_NAMES
            .iter()
            .map(|name| folder.join("hooks").join(name));
        let folders = layout::FOLDERS.iter().map(|name| folder.join(name));
        for path in folders.chain(files).chain(hooks) {
            if policy.host_run(&path, &will_exist).is_some() && self.shown(&path).is_none() {
                self.withdraw(&path)?;
            }
        }
        Ok(())
    }

    /// The `.git` file of a worktree that lies in no writable root, while its git folder does. Git
    /// would take it for deleted. `either` is that file or that folder.
    pub fn distant_worktree(policy: &PathPolicy, either: &Path) -> Option<PathBuf> {
        let can_write = |path: &Path| policy.judge_for_commands(path).access.can_write();
        let (dot_git, git_dir) = linked_worktree(either)?;
        (!can_write(&dot_git) && can_write(&git_dir)).then_some(dot_git)
    }

    /// Whether the sandbox finds anything at `path`.
    pub fn exists(&self, path: &Path) -> bool {
        match self.shown(path) {
            Some(shown) => shown != Shown::Deleted,
            None => path.symlink_metadata().is_ok(),
        }
    }

    fn host_run<'p>(&self, policy: &PathPolicy, path: &'p Path) -> Option<HostRun<'p>> {
        policy.host_run(path, &|it| self.exists(it))
    }

    /// `commondir` can be the very name that makes a git folder of the one that it is in.
    fn becomes_host_run(&self, policy: &PathPolicy, path: &Path) -> bool {
        let will_exist = |it: &Path| crate::fold(it) == crate::fold(path) || self.exists(it);
        Self::may_complete_a_repository(path) && policy.host_run(path, &will_exist).is_some()
    }

    fn before_refs(&self, policy: &PathPolicy, git_dir: &Path) -> io::Result<()> {
        let mut writing = lock(&self.0.writing);
        if writing.contains_key(git_dir) || policy.held.is_none() || !git_dir.is_dir() {
            return Ok(());
        }
        let begun = History::of(policy, &common_dir(git_dir))
            .and_then(|history| history.begin().map(|writing| (history, writing)));
        let begun = begun.inspect_err(|error| self.tell_unheld(git_dir, error))?;
        writing.insert(git_dir.to_owned(), begun);
        Ok(())
    }

    fn index(&self) -> MutexGuard<'_, Index> {
        lock(&self.0.index)
    }

    fn read_index(&self) -> io::Result<()> {
        let Some(store) = self.store(&self.0.paths.current()) else {
            return Ok(());
        };
        let (mut index, copies) = (self.index(), store.folder.join(COPIES));
        if (index.read.as_ref())
            .is_some_and(|(known, stamp)| *known == store && !stamp.is_stale(&copies))
        {
            return Ok(());
        }
        let (stamp, changes) = (Stamp::of(&copies), store.list()?);
        *index = Index::default();
        (changes.iter()).for_each(|(path, is_deleted)| index.set(path, Some(*is_deleted)));
        index.read = Some((store, stamp));
        Ok(())
    }

    fn announce(&self, write: Write<'_>) -> io::Result<()> {
        (self.0.journal.as_ref()).map_or(Ok(()), |journal| journal.before(write))
    }

    fn tell(&self, notice: Notice) {
        let mut notices = lock(&self.0.notices);
        if notices.len() < MOST_NOTICES && !notices.contains(&notice) {
            notices.push(notice);
        }
    }

    fn tell_unheld(&self, path: &Path, error: &io::Error) {
        self.tell((self.0.paths.current()).notice(Cause::NotHeld(error.to_string()), path));
    }
}

fn is_dependency(path: &Path) -> bool {
    path.iter().any(|it| DEPENDENCIES.iter().any(|d| it == *d))
}

impl Index {
    /// `None` removes the change.
    fn set(&mut self, path: &Path, is_deleted: Option<bool>) {
        let name = path.file_name().unwrap_or_default();
        let was_there = match is_deleted {
            Some(is_deleted) => self.changes.insert(path.to_owned(), is_deleted),
            None => self.changes.remove(path),
        };
        let count = self.names.entry(name.to_owned()).or_default();
        *count = *count + usize::from(is_deleted.is_some()) - usize::from(was_there.is_some());
        if *count == 0 {
            self.names.remove(name);
        }
    }
}

impl std::fmt::Debug for Held {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Held").field(&self.index().changes).finish()
    }
}
