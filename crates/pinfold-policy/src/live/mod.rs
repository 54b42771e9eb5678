//! Keeps the policy in step with the disk.
//!
//! A policy remembers each path that it was made from, and is made again when one has changed. They
//! are few, since the monitor judges a file by its name when it is used.

mod tracker;
mod watch;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use tracker::{Tracker, Trigger};
pub use watch::Watch;

use crate::lending::Loans;
use crate::lock;
use crate::notice::Cause;
use crate::paths::IgnoreFile;
use crate::{Error, Notice, PathEntry, PathOptions, PathPolicy, Rule, Source};

/// Bounds the memory of a command that visits a vast tree.
const MOST_EXAMINED: usize = 4096;

/// The one live policy value. Cheap to clone.
#[derive(Clone)]
pub struct Paths(Arc<Shared>);

struct Shared {
    tracker: Mutex<Tracker>,
    /// Apart from the tracker, so that asking for it never waits for a search of the disk.
    current: Mutex<Arc<PathPolicy>>,
    revision: AtomicU64,
    /// The folders that were examined since the last refresh, each after those above it.
    examined: Mutex<HashSet<PathBuf>>,
}

impl Paths {
    /// Checks the roots and makes the first policy.
    pub fn open(options: PathOptions) -> Result<Self, Error> {
        Self::open_with_scratch(options, None)
    }

    /// As [`Self::open`] followed by [`Self::add_scratch`], but the policy is made only once.
    pub fn open_with_scratch(options: PathOptions, scratch: Option<&Path>) -> Result<Self, Error> {
        let scratch = scratch.map(|folder| PathEntry::new(folder, Source::BuiltIn));
        let tracker = Tracker::open(options, scratch.as_ref())?;
        Ok(Self(Arc::new(Shared {
            current: Mutex::new(tracker.policy().clone()),
            tracker: Mutex::new(tracker),
            revision: AtomicU64::new(0),
            examined: Mutex::default(),
        })))
    }

    /// The latest policy.
    pub fn current(&self) -> Arc<PathPolicy> {
        lock(&self.0.current).clone()
    }

    /// Grows whenever the disk is looked at anew, even if the policy comes out the same.
    pub fn revision(&self) -> u64 {
        self.0.revision.load(Ordering::Acquire)
    }

    /// Takes in what changed on disk. Call it before each tool call and each command. After an
    /// error nothing may run.
    pub fn refresh(&self) -> Result<Arc<PathPolicy>, Error> {
        self.forget_examined();
        self.update(|tracker| tracker.catch_up(Trigger::Command))?;
        Ok(self.current())
    }

    /// The policy for what lies in the resolved `folder`, once the repositories and `.pinfoldignore`
    /// files on the way to it are taken in. Nothing lists the roots, so this is how those are found.
    pub fn examine(&self, folder: &Path) -> Result<Arc<PathPolicy>, Error> {
        let policy = self.current();
        let mut examined = lock(&self.0.examined);
        if examined.contains(folder) {
            drop(examined);
            return Ok(self.current());
        }
        let Some(root) = policy.examined_root(folder) else {
            return Ok(policy);
        };
        if examined.len() > MOST_EXAMINED {
            examined.clear();
        }
        let beneath = folder.ancestors().take_while(|above| *above != root);
        let new: Vec<_> = beneath.take_while(|it| !examined.contains(*it)).collect();
        for folder in new.into_iter().rev() {
            let has = |name| folder.join(name).symlink_metadata().is_ok();
            if has(".git") || has(IgnoreFile::NAME) {
                self.update(|tracker| tracker.add_lead(folder))?;
            }
            examined.insert(folder.to_owned());
        }
        Ok(self.current())
    }

    /// Call it when a folder has moved or got another mode, and so may hold what was not seen.
    pub fn forget_examined(&self) {
        lock(&self.0.examined).clear();
    }

    /// Says that commands' writes cannot be held. From now on what the host would run is searched
    /// for, and is read-only to commands.
    pub fn do_without_monitor(&self) -> Result<Arc<PathPolicy>, Error> {
        self.update(Tracker::do_without_monitor)?;
        Ok(self.current())
    }

    /// Adds a read root, and returns its resolved path. After an error nothing has changed.
    pub fn grant_read(&self, path: impl AsRef<Path>) -> Result<PathBuf, Error> {
        self.add_read_root(&PathEntry::new(path.as_ref(), Source::Grant))
    }

    /// As [`Self::grant_read`], from any source.
    pub fn add_read_root(&self, entry: &PathEntry) -> Result<PathBuf, Error> {
        self.update(|tracker| tracker.add_root(entry, Rule::ReadRoot))
    }

    /// As [`Self::grant_read`], for a writable root.
    pub fn grant_write(&self, path: impl AsRef<Path>) -> Result<PathBuf, Error> {
        let entry = PathEntry::new(path.as_ref(), Source::Grant);
        self.update(|tracker| tracker.add_root(&entry, Rule::WritableRoot))
    }

    /// Adds the session's temporary folder, as a root that is always writable.
    pub fn add_scratch(&self, folder: impl AsRef<Path>) -> Result<PathBuf, Error> {
        let entry = PathEntry::new(folder.as_ref(), Source::BuiltIn);
        self.update(|tracker| tracker.add_root(&entry, Rule::Scratch))
    }

    /// Replaces the [loans](PathPolicy::loans), and keeps `notices` for the user. After an error they
    /// hold from the next policy on, and nothing runs before there is one.
    pub fn lend(&self, loans: Loans, notices: Vec<Notice>) -> Result<(), Error> {
        self.update(|tracker| tracker.lend(loans, notices))
    }

    /// Withdraws a grant or a scratch folder. False when there was none.
    pub fn revoke(&self, path: impl AsRef<Path>) -> Result<bool, Error> {
        self.update(|tracker| tracker.remove_root(path.as_ref()))
    }

    /// What the user should be told, each thing once. Call it after each command.
    pub fn take_notices(&self) -> Vec<Notice> {
        self.update(|tracker| {
            if tracker.policy().is_unmonitored {
                // To find what was planted. If this fails, so will the next refresh.
                let _ = tracker.catch_up(Trigger::Command);
            }
            tracker.take_notices_if(|_| true)
        })
    }

    /// Of those, only the ones that tell what [`Self::examine`] found. It looks at no file.
    pub fn take_notices_of_examining(&self) -> Vec<Notice> {
        lock(&self.0.tracker).take_notices_if(|it| *Cause::of(it) == Cause::UntrackedIgnoreFile)
    }

    fn update<T>(&self, change: impl FnOnce(&mut Tracker) -> T) -> T {
        let mut tracker = lock(&self.0.tracker);
        let outcome = change(&mut tracker);
        self.0.revision.store(tracker.rebuilds, Ordering::Release);
        lock(&self.0.current).clone_from(tracker.policy());
        outcome
    }
}

impl std::fmt::Debug for Paths {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let policy = self.current();
        f.debug_tuple("Paths").field(&policy.roots()).finish()
    }
}
