//! Drafts: forks of the workspace that are ready to build. Every call blocks.
//!
//! ```no_run
//! use pinfold::{Command, Options, Sandbox};
//!
//! let sandbox = Sandbox::new(Options::new(".").draft("try"))?;
//! sandbox.run(Command::new("./codemod.sh"))?;
//!
//! let draft = sandbox.drafts()?.get("try")?;
//! print!("{}", draft.diff()?);
//! print!("{}", draft.apply()?);
//! # Ok::<(), pinfold::Error>(())
//! ```
//
// Making: `make` has `copy` fill an ordinary folder with hard links, to the `pool` for sources and to
// the workspace for what can be made again. A sandbox is `entered` in it, and its monitor copies a
// file before the first write.
//
// Merging: each `side` is compared with the `base`, `merge` and `git` work out a `plan`, and `write`
// carries it out. An update is an apply in the other direction.

mod base;
mod copy;
mod diff;
mod entered;
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub mod fuzzing;
mod git;
mod lines;
mod make;
mod merge;
mod node;
mod plan;
mod pool;
mod side;
mod sources;
mod store;
mod walk;
mod write;

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use pinfold_files::Dir;
use pinfold_policy::UserDirs;
use serde::Serialize;

use self::base::{Direction, Layer};
pub use self::diff::{Action, Commit, Diff, FileChange};
pub(crate) use self::entered::Entered;
use self::make::Lineage;
use self::plan::Pair;
pub use self::plan::{Outcome, Plan};
use self::side::Side;
pub(crate) use self::store::Lock;
use self::store::{RECORD, Record, Store, TREE};
use self::write::Job;
use crate::error::{Error, ErrorKind, Result};
use crate::options::Entry;
use crate::undo::Recorder;
use crate::{Notice, Options};

/// How often a merge starts again because the user saved a file in the meantime.
const ATTEMPTS: usize = 10;

/// A workspace's drafts, whichever process made them.
#[derive(Clone, Debug)]
pub struct Drafts {
    options: Options,
    store: Store,
}

/// One draft. [`Options::draft`] opens a sandbox in it.
#[derive(Clone)]
pub struct Draft {
    drafts: Drafts,
    name: String,
    folder: PathBuf,
    record: Record,
    /// Records an apply, if that is part of a turn and no step of its own.
    turn: Option<Recorder>,
}

/// A draft at one moment.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// Its name.
    pub name: String,
    /// When it was made. It serialises as seconds since 1970.
    #[serde(serialize_with = "crate::undo::seconds")]
    pub created: SystemTime,
    /// What it takes on disk, less what it shares.
    pub bytes: u64,
    /// How many files have changes that are not applied.
    pub changes: usize,
    /// How many commits are not applied.
    pub commits: usize,
    /// What its open sandboxes publish.
    pub ports: Vec<Port>,
    /// Whether a sandbox is open in it.
    pub in_use: bool,
}

/// A published port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Port {
    /// The one that a server in the draft listens on.
    pub sandbox: u16,
    /// The one at which the host reaches it.
    pub host: u16,
}

impl Drafts {
    /// The drafts of the workspace that `options` name. Their policy says what is hidden from a new
    /// draft, and what an apply may change.
    pub fn new(options: Options) -> Result<Self> {
        let homeless = || Error::invalid("set HOME or XDG_STATE_HOME: drafts are kept beneath it");
        let user = UserDirs::locate(&options.user_variables()).ok_or_else(homeless)?;
        let store = Store::locate(user, &options.workspace.path).map_err(Error::invalid)?;
        let options = options.for_drafts();
        Ok(Self { options, store })
    }

    /// Makes a draft of the workspace as it is now.
    pub fn create(&self, name: &str) -> Result<Draft> {
        self.make(name, || {
            Ok((Side::open(self.options.clone())?, Lineage::Child(None)))
        })
    }

    /// The draft `name`, which must exist.
    pub fn get(&self, name: &str) -> Result<Draft> {
        self.find(name)?.ok_or_else(|| {
            let known = match self.store.names().join(", ") {
                names if names.is_empty() => "this workspace has none".into(),
                names => format!("this workspace has {names}"),
            };
            Error::invalid(format_args!("there is no draft {name}; {known}"))
        })
    }

    /// All of them, by name.
    pub fn list(&self) -> Result<Vec<Draft>> {
        let names = self.store.names();
        names
            .iter()
            .filter_map(|it| self.find(it).transpose())
            .collect()
    }

    /// Brings back the draft that was last dropped under `name`.
    pub fn restore(&self, name: &str) -> Result<Draft> {
        let restore = || {
            let (place, _pool) = (self.store.folder(name)?, self.store.pool()?);
            let mut dropped = self.store.dropped().into_iter();
            let unknown = || {
                refusal(format!(
                    "no draft {name} has been dropped, or it has expired"
                ))
            };
            let (folder, ..) = dropped.rfind(|it| it.1 == name).ok_or_else(unknown)?;
            self.store.shift(&folder, &place)
        };
        restore().map_err(|cause| failure(name, &cause))?;
        self.get(name)
    }

    /// The names of the drafts that can be restored.
    pub fn dropped(&self) -> Vec<String> {
        self.store.dropped().into_iter().map(|it| it.1).collect()
    }

    /// Frees the drafts that have been dropped, which can then no longer be restored.
    pub fn free_dropped(&self) -> Result<()> {
        (self.store.sweep(Duration::ZERO)).map_err(|it| Error::new(ErrorKind::Draft, it))
    }

    fn find(&self, name: &str) -> Result<Option<Draft>> {
        let find = || {
            let folder = self.store.folder(name)?;
            Ok(store::load(&folder.join(RECORD))?.map(|record| Draft {
                drafts: self.clone(),
                name: name.into(),
                folder,
                record,
                turn: None,
            }))
        };
        find().map_err(|cause| failure(name, &cause))
    }

    fn make(
        &self,
        name: &str,
        source: impl FnOnce() -> io::Result<(Side, Lineage)>,
    ) -> Result<Draft> {
        let make = || {
            let place = self.store.folder(name)?;
            if place.exists() {
                return Err(io::ErrorKind::DirectoryNotEmpty.into());
            }
            let (side, lineage) = source()?;
            make::make(&self.store, &side, lineage, &place)
        };
        let made = make();
        self.sweep();
        made.map_err(|cause| failure(name, &cause))?;
        self.get(name)
    }

    /// The next sweep makes up for one that fails.
    fn sweep(&self) {
        let _ = self.store.sweep(self.options.undo.limits.max_age);
    }
}

impl Draft {
    /// The one that `options` name, if they name one. It is made if they allow that.
    pub(crate) fn of(options: &Options) -> Result<Option<Self>> {
        let Some((name, entry)) = &options.draft else {
            return Ok(None);
        };
        let drafts = Drafts::new(options.clone())?;
        match drafts.find(name)? {
            None if *entry != Entry::MakeOrResume => drafts.get(name),
            // Another process may be making it too.
            None => (drafts.create(name)).or_else(|error| drafts.find(name)?.ok_or(error)),
            Some(draft) => Ok(draft),
        }
        .map(Some)
    }

    /// Where the host has its files.
    pub(crate) fn tree(&self) -> PathBuf {
        self.folder.join(TREE)
    }

    /// Makes an apply part of the turn that `sandbox` has under way.
    pub(crate) fn in_turns_of(self, sandbox: &crate::Sandbox) -> Self {
        let turn = sandbox.recorder().cloned();
        Self { turn, ..self }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Makes another draft that starts as this one is now, with the same work unapplied.
    pub fn fork(&self, name: &str) -> Result<Self> {
        self.branch(name, |side| {
            let layers = Layer::inherited(&self.folder, &undone(side)?)?;
            Ok(Lineage::Fork(self.record.clone(), layers))
        })
    }

    /// Makes a draft of this one, which is applied to this one and not to the workspace.
    pub fn child(&self, name: &str) -> Result<Self> {
        self.branch(name, |_| Ok(Lineage::Child(Some(self.name.clone()))))
    }

    fn branch(
        &self,
        name: &str,
        lineage: impl FnOnce(&Side) -> io::Result<Lineage>,
    ) -> Result<Self> {
        let source = self.explain(self.side(Direction::Update))?;
        let (held, tree) = (source.held().clone(), self.tree());
        let lineage = self.explain(lineage(&source))?;
        let is_fork = matches!(lineage, Lineage::Fork(..));
        let made = self.drafts.make(name, || Ok((source, lineage)))?;
        let hold = || {
            let side = made.side(Direction::Update)?;
            for (path, _) in held.beneath(&tree).into_iter().filter(|_| is_fork) {
                let own = side.absolute(path.strip_prefix(&tree).unwrap_or(&path));
                match held.read(&path)? {
                    Some(content) => side.held().put(&own, &content)?,
                    None if own.is_dir() => {}
                    None => side.held().remove(&own)?,
                }
            }
            Ok(())
        };
        made.explain(if held.is_empty() { Ok(()) } else { hold() })?;
        Ok(made)
    }

    /// Its age, size, changes and ports.
    pub fn status(&self) -> Result<Status> {
        let status = || {
            let pair = Pair::open(self)?;
            Ok(Status {
                name: self.name.clone(),
                created: SystemTime::UNIX_EPOCH
                    + Duration::from_nanos(self.record.created.unsigned_abs()),
                bytes: own_bytes(&Dir::open(&self.folder)?)?,
                changes: pair.changed_files(&pair.changes()?).len(),
                commits: pair.commits()?.len(),
                ports: self.ports(),
                in_use: Lock::is_held(&self.folder.join(entered::IN_USE)),
            })
        };
        self.explain(status())
    }

    /// Tells of each folder in which the host has written to a file that the draft shares with it.
    pub fn notices(&self) -> Vec<Notice> {
        self.lent_changes(&mut BTreeSet::new(), None)
    }

    /// Its commits and its changes to files, since it was made or last applied.
    pub fn diff(&self) -> Result<Diff> {
        self.explain(Pair::open(self).and_then(|it| it.diff()))
    }

    /// What applying it would do. With `paths`, that is only to the files at and beneath those, and
    /// brings no commits.
    pub fn plan(&self, paths: &[PathBuf]) -> Result<Plan> {
        let plan = || {
            let finished = self.finish(Direction::Apply, &self.drafts.store.turn()?)?;
            self.plan_after(finished, Direction::Apply, paths)
        };
        self.explain(plan())
    }

    /// Merges it into the workspace, as one step of the workspace's timeline. With a conflict, nothing
    /// changes.
    pub fn apply(&self) -> Result<Outcome> {
        self.apply_paths(&[])
    }

    /// As [`apply`](Self::apply), for `paths` as [`plan`](Self::plan) takes them.
    pub fn apply_paths(&self, paths: &[PathBuf]) -> Result<Outcome> {
        self.explain(self.merge(Direction::Apply, paths))
    }

    /// Merges the workspace's changes into it, as one step of its own timeline. Conflicts get markers,
    /// and keep it from being applied until those are gone.
    pub fn update(&self) -> Result<Outcome> {
        self.explain(self.merge(Direction::Update, &[]))
    }

    /// Drops it, with any work that is not applied. [`Drafts::restore`] brings it back for as long as
    /// undo keeps steps. It fails while a sandbox is open in it.
    pub fn discard(&self) -> Result<()> {
        let discard = || {
            let _turn = self.drafts.store.turn()?;
            let Some(_alone) = self.wait_until_unused()? else {
                let message = format!("the draft {} is in use: end its sandbox first", self.name);
                return Err(io::Error::new(io::ErrorKind::ResourceBusy, message));
            };
            self.drafts.store.set_aside(&self.name)
        };
        self.explain(discard())?;
        self.drafts.sweep();
        Ok(())
    }

    /// Whoever asks whether it is in use has the lock for a moment.
    fn wait_until_unused(&self) -> io::Result<Option<Lock>> {
        for _ in 0..ATTEMPTS {
            match Lock::alone(&self.folder.join(entered::IN_USE))? {
                None => std::thread::sleep(Duration::from_millis(20)),
                alone => return Ok(alone),
            }
        }
        Ok(None)
    }

    fn merge(&self, direction: Direction, paths: &[PathBuf]) -> io::Result<Outcome> {
        let turn = self.drafts.store.turn()?;
        let finished = self.finish(direction, &turn)?;
        let attempt = || self.plan_after(finished.clone(), direction, paths)?.run();
        for _ in 1..ATTEMPTS {
            match attempt() {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                outcome => return outcome,
            }
        }
        attempt()
    }

    fn plan_after(
        &self,
        finished: Outcome,
        direction: Direction,
        paths: &[PathBuf],
    ) -> io::Result<Plan> {
        let mut plan = Pair::open(self)?.plan(direction, paths)?;
        plan.finished = finished;
        Ok(plan)
    }

    /// Finishes a merge that was cut short, and says what that did in this `direction`.
    fn finish(&self, direction: Direction, _turn: &Lock) -> io::Result<Outcome> {
        let pool = self.drafts.store.pool()?;
        let Some(job) = Job::unfinished(&self.folder)? else {
            return Ok(Outcome::default());
        };
        let own = job.direction;
        let outcome = job.resume(&self.folder, &self.side(own)?, &pool, &self.title(own))?;
        Ok(if own == direction {
            outcome
        } else {
            Outcome::default()
        })
    }

    /// The side that a merge in this direction writes to.
    fn side(&self, direction: Direction) -> io::Result<Side> {
        let name = match direction {
            Direction::Apply => self.record.parent.clone(),
            Direction::Update => Some(self.name.clone()),
        };
        if let (Direction::Apply, Some(parent)) = (direction, &name)
            && self
                .drafts
                .get(parent)
                .is_ok_and(|it| it.record.created > self.record.created)
        {
            return Err(refusal(format!(
                "{} was made of an earlier draft {parent}, which is dropped",
                self.name
            )));
        }
        let mut options = self.drafts.options.clone();
        options.draft = name.map(|it| (it, Entry::Visit));
        options.undo.recorder = self.turn.clone().filter(|_| direction == Direction::Apply);
        Side::open(options)
    }

    fn title(&self, direction: Direction) -> String {
        match direction {
            Direction::Apply => format!("apply {}", self.name),
            Direction::Update => format!("update {}", self.name),
        }
    }

    fn explain<T>(&self, result: io::Result<T>) -> Result<T> {
        result.map_err(|cause| failure(&self.name, &cause))
    }
}

impl std::fmt::Debug for Draft {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Draft").field(&self.name).finish()
    }
}

/// The steps of a side's timeline that have been taken back.
fn undone(side: &Side) -> io::Result<HashSet<u64>> {
    let steps = side.sandbox.timeline().and_then(|it| it.undone());
    steps.map_err(io::Error::other)
}

#[allow(clippy::unnecessary_cast, reason = "the types differ between systems")]
fn own_bytes(top: &Dir) -> io::Result<u64> {
    let sizes = walk::in_parallel(vec![PathBuf::new()], |path, due, sizes| {
        let Ok(folder) = top.dir(&path) else {
            return Ok(());
        };
        for (name, kind) in walk::list(&folder)? {
            let own = folder
                .stat(&name)
                .ok()
                .filter(|it| kind.is_dir() || it.st_nlink == 1);
            sizes.extend(own.map(|it| it.st_blocks as u64 * 512));
            due.extend(kind.is_dir().then(|| path.join(name)));
        }
        Ok(())
    })?;
    Ok(sizes.into_iter().sum())
}

/// For what the user asked wrongly.
fn refusal(message: impl Into<String>) -> io::Error {
    io::Error::other(Error::invalid(message.into()))
}

fn failure(name: &str, cause: &io::Error) -> Error {
    use io::ErrorKind::{DirectoryNotEmpty, Interrupted, ResourceBusy};
    match (
        cause.get_ref().and_then(|it| it.downcast_ref::<Error>()),
        cause.kind(),
    ) {
        (Some(error), _) => error.clone(),
        (_, DirectoryNotEmpty) if cause.get_ref().is_none() => {
            Error::invalid(format_args!("there is a draft {name} already"))
        }
        (_, Interrupted | ResourceBusy) if cause.get_ref().is_some() => {
            Error::new(ErrorKind::Draft, cause)
        }
        _ => Error::new(ErrorKind::Draft, format_args!("draft {name}: {cause}")),
    }
}
