//! Undo for whatever commands and tools change. Every call blocks.
//!
//! ```no_run
//! use pinfold::undo::Request;
//! use pinfold::{Command, Options, Sandbox};
//!
//! let sandbox = Sandbox::new(Options::new("."))?;
//! sandbox.run(Command::new("./codemod.sh"))?;
//!
//! let timeline = sandbox.timeline()?;
//! print!("{}", timeline.diff(None)?);
//! if let Some(outcome) = timeline.undo(&Request::latest())? {
//!     println!("{outcome}");
//! }
//! # Ok::<(), pinfold::Error>(())
//! ```
//
// Recording: the sandbox's monitor and the file tools announce each write to the `recorder`.
// `writes` and `coverage` say whether it matters, the `journal` keeps what it would destroy, and
// `settle` works out what a call came to. Where there is no monitor, `scan` does all of that.
//
// Undoing: `select` picks segments from the `history`, `rewind` plays them backwards in memory,
// `plan` compares the result with the disk, and `apply` records its own changes as a step.

mod apply;
#[cfg_attr(not(target_os = "linux"), path = "no_closes.rs")]
mod closes;
mod coverage;
mod disk;
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub mod fuzzing;
mod git;
mod history;
mod in_flight;
mod journal;
mod losses;
mod name;
mod node;
mod plan;
mod preview;
mod prune;
mod record;
mod recorder;
mod restore;
mod rewind;
mod scan;
mod select;
mod settle;
mod steps;
mod store;
mod undone;
mod version_1;
mod writes;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fmt, io};

use pinfold_policy::held::Held;
use pinfold_policy::{PathPolicy, Paths, Secrets};

pub use self::apply::Outcome;
use self::coverage::Site;
pub(crate) use self::coverage::{BY_NAME, MARKERS};
pub(crate) use self::git::{staged, tracked};
use self::history::History;
pub(crate) use self::name::Name;
pub use self::plan::{Action, Change, Conflict, Plan};
pub use self::record::Loss;
pub(crate) use self::recorder::{Call, Recorder};
use self::scan::Scan;
pub use self::select::Request;
use self::select::Selection;
pub use self::steps::Step;
pub(crate) use self::steps::seconds;
pub(crate) use self::store::create_private;
use self::store::{Lock, Store};
use crate::error::{Error, Result};

/// How long an undo waits for other processes to complete what they are recording.
const PATIENCE: Duration = Duration::from_secs(3);

/// How much is kept, and for how long.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Limits {
    /// A larger file is not kept when it is written in place.
    pub(crate) max_file_bytes: u64,
    /// Past this, the oldest steps go, but none that is under a day old.
    pub(crate) max_total_bytes: u64,
    /// Older steps go, all but the latest.
    pub(crate) max_age: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_file_bytes: 1 << 30,
            max_total_bytes: 5 << 30,
            max_age: Duration::from_secs(14 * 24 * 60 * 60),
        }
    }
}

/// A workspace's steps, whichever process made them. [`Sandbox::timeline`](crate::Sandbox::timeline)
/// gives it.
#[derive(Clone)]
pub struct Timeline {
    paths: Paths,
    secrets: Secrets,
    /// Holds every workspace's store.
    stores: PathBuf,
    limits: Limits,
}

impl Timeline {
    /// The steps, newest first.
    pub fn steps(&self) -> Result<Vec<Step>> {
        self.read(steps::list)
    }

    /// A unified diff of the step `id`, or else of the latest that still stands, with its
    /// secrets masked.
    pub fn diff(&self, id: Option<u64>) -> Result<String> {
        self.read(|history| steps::diff(history, &self.paths.current(), &self.secrets, id))
    }

    /// Plans and applies a request, and leaves every conflict alone. `None` if there is no step to
    /// take back.
    pub fn undo(&self, request: &Request) -> Result<Option<Outcome>> {
        let plan = self.plan(request)?;
        plan.map(|plan| self.apply(&plan, |_| false)).transpose()
    }

    /// What a request would do. `None` if there is no step to take back.
    pub fn plan(&self, request: &Request) -> Result<Option<Plan>> {
        self.alone(|history, lock| {
            let (policy, last_undo) = (self.paths.current(), history.store.last_undo(lock)?);
            let selection = Selection::of(history, &policy, request)?;
            (selection.map(|it| Plan::new(history, &policy, it, last_undo))).transpose()
        })
    }

    /// Carries out a plan. `overwrite` is asked about each of its conflicts, before anything changes.
    pub fn apply(
        &self,
        plan: &Plan,
        mut overwrite: impl FnMut(&Change) -> bool,
    ) -> Result<Outcome> {
        let agreed = HashSet::from_iter(
            plan.conflicts()
                .filter(|it| overwrite(it))
                .map(|it| &it.name),
        );
        self.alone(
            |history, lock| match history.store.last_undo(lock)? == plan.after_undo {
                true => {
                    let outcome = apply::apply(history.store, lock, plan, &agreed)?;
                    if undone::is_kept(&history.store.path) {
                        undone::update(&History::load(history.store, lock)?)?;
                    }
                    Ok(outcome)
                }
                false => Err(refusal("another undo has run since the preview: try again")),
            },
        )
    }

    /// The folder in which the steps are kept, and how many bytes it holds.
    pub fn usage(&self) -> Result<(PathBuf, u64)> {
        let measure = || {
            let (store, mut bytes) = (self.store()?, 0);
            disk::walk(&store.path, |_, stat| {
                bytes += if disk::is_folder(stat) {
                    0
                } else {
                    stat.st_size as u64
                };
                Ok(disk::Next::Enter)
            })?;
            Ok((store.path, bytes))
        };
        measure().map_err(|cause| self.failure(&cause))
    }

    /// Forgets every step, and frees what they keep.
    pub fn clear(&self) -> Result<()> {
        let clear = || {
            let store = Store::locate(&self.stores, &self.paths.current(), self.limits)?;
            let (_announced, _lock) = (store.announce_undo()?, wait_for_others(&store)?);
            for number in store.numbers()? {
                store.segment(number)?.remove()?;
            }
            let others = [store.path.join("scan"), version_1::folder(&store)];
            others
                .iter()
                .filter(|it| it.exists())
                .try_for_each(std::fs::remove_dir_all)
        };
        clear().map_err(|cause| self.failure(&cause))
    }

    pub(crate) fn new(paths: Paths, secrets: Secrets, stores: PathBuf, limits: Limits) -> Self {
        Self {
            paths,
            secrets,
            stores,
            limits,
        }
    }

    /// The steps that have been taken back. Since [`Self::keep_undone`], that includes those that are gone.
    pub(crate) fn undone(&self) -> Result<HashSet<u64>> {
        self.read(undone::update)
    }

    pub(crate) fn keep_undone(&self) -> io::Result<()> {
        undone::keep(&self.store()?)
    }

    /// Fails now, and not at the first write, if nothing could be kept.
    pub(crate) fn check(&self) -> Result<()> {
        let is_writable = || {
            rustix::fs::access(
                &self.stores,
                rustix::fs::Access::WRITE_OK | rustix::fs::Access::EXEC_OK,
            )
        };
        let checked = store::create_private(&self.stores).and_then(|()| Ok(is_writable()?));
        checked.map_err(|cause| {
            Error::invalid(format_args!(
                "cannot keep what undo needs in {}: {cause}; make it writable, set XDG_STATE_HOME, or pass --no-undo",
                self.stores.display()
            ))
        })
    }

    fn store(&self) -> io::Result<Store> {
        let store = Store::locate(&self.stores, &self.paths.current(), self.limits)?;
        if version_1::folder(&store).exists() {
            version_1::adopt(&store)?;
        }
        Ok(store)
    }

    /// Looks at the history while others may be adding to it.
    fn read<T>(&self, look: impl FnOnce(&History<'_>) -> io::Result<T>) -> Result<T> {
        self.locked(Store::lock, |history, _, _| look(history))
    }

    /// Works on the history while no other process can change a covered path.
    fn alone<T>(&self, work: impl FnOnce(&History<'_>, &Lock) -> io::Result<T>) -> Result<T> {
        let lock = |store: &Store| {
            store
                .announce_undo()
                .and_then(|_held| wait_for_others(store))
        };
        self.locked(lock, |history, lock, is_scanning| match is_scanning {
            true => Err(busy()),
            false => work(history, lock),
        })
    }

    fn locked<T>(
        &self,
        lock: impl FnOnce(&Store) -> io::Result<Lock>,
        work: impl FnOnce(&History<'_>, &Lock, bool) -> io::Result<T>,
    ) -> Result<T> {
        let policy = &self.paths.refresh().map_err(Error::undo)?;
        let attempt = || {
            let store = &self.store()?;
            let lock = lock(store)?;
            let is_scanning = Scan::recover(Site { policy, store }, &lock)?;
            work(&History::load(store, &lock)?, &lock, is_scanning)
        };
        attempt().map_err(|cause| self.failure(&cause))
    }

    fn failure(&self, cause: &io::Error) -> Error {
        match cause.kind() {
            io::ErrorKind::InvalidInput if cause.raw_os_error().is_none() => Error::invalid(cause),
            io::ErrorKind::ResourceBusy if cause.raw_os_error().is_none() => Error::undo(cause),
            _ => Error::undo(format_args!(
                "cannot use the steps in {}: {cause}",
                self.stores.display()
            )),
        }
    }
}

impl fmt::Debug for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Timeline").field(&self.stores).finish()
    }
}

/// Takes the store's lock once no segment is open. No other starts while it is held.
fn wait_for_others(store: &Store) -> io::Result<Lock> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let lock = store.lock()?;
        let is_open = |number: &u64| {
            let journal = std::fs::File::open(store.folder(*number).join(store::JOURNAL));
            journal.is_ok_and(|it| store::is_held(&it))
        };
        if !store.numbers()?.iter().any(is_open) {
            return Ok(lock);
        } else if Instant::now() > deadline {
            return Err(busy());
        }
        drop(lock);
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn busy() -> io::Error {
    refusal("a tool call is running in this workspace: wait for it, or stop it")
}

fn refusal(message: &str) -> io::Error {
    io::Error::new(io::ErrorKind::ResourceBusy, message)
}

/// Undo stays out of what the user has protected. What the host runs it may put back as the host
/// had it, and a held change goes back to being held.
fn may_restore(policy: &PathPolicy, path: &Path) -> bool {
    let is_protected = || policy.judge_resolved(path).rule.is_protection();
    coverage::held_folder(policy, path).is_some()
        || !is_protected()
        || policy.is_edited_by_copy(path)
}

/// The file whose held change is kept at `name`, if it is such a copy.
fn held_as(policy: &PathPolicy, store: &Store, name: &Name) -> Option<Name> {
    Some(store.name(&Held::original(policy, name.path())?))
}
