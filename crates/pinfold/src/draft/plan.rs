//! An apply or an update, from the first look at both sides to its outcome.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;

use super::base::{Base, Direction, Layer};
use super::diff::{self, Commit, FileChange};
use super::entered::{IN_USE, RUNNING};
use super::git::{Moves, Workshop};
use super::merge::Merge;
use super::node::{Stamp, is_leaf};
use super::pool::Pool;
use super::side::{Changes, Side};
use super::store::Lock;
use super::write::{Job, Write};
use super::{Draft, refusal, undone};
use crate::error::Result;
use crate::undo::Name;
use crate::visible;

/// A command that has changed a file this lately is taken to be writing.
const LATELY: Duration = Duration::from_secs(2);

/// How long a background job is watched for another change.
const WATCHED: Duration = Duration::from_millis(250);

/// A draft and what it is applied to, with their base.
pub(super) struct Pair {
    pub(super) of: Draft,
    pub(super) draft: Side,
    pub(super) target: Side,
    pub(super) pool: Pool,
    pub(super) base: Base,
}

/// An apply, not yet made. It has the draft's files as they were then, and displays as the preview,
/// which is safe to print.
pub struct Plan {
    pair: Pair,
    job: Job,
    files: Vec<FileChange>,
    /// What the commits have besides.
    committed: Vec<FileChange>,
    conflicts: Vec<PathBuf>,
    /// What it took to finish an earlier merge, which was cut short.
    pub(super) finished: Outcome,
}

/// What an apply or an update did. Paths are from the top of the workspace. It displays as a report,
/// which is safe to print.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The files and symlinks that were created, changed or deleted.
    #[serde(serialize_with = "crate::lossy::paths")]
    pub changed: Vec<PathBuf>,
    /// Those of them that the host would run, and that wait for [review](crate::review).
    #[serde(serialize_with = "crate::lossy::paths")]
    pub held: Vec<PathBuf>,
    /// An apply that finds any changes nothing. An update leaves them in the draft to be resolved.
    #[serde(serialize_with = "crate::lossy::paths")]
    pub conflicts: Vec<PathBuf>,
    /// How many commits the current branch has gained.
    pub commits: usize,
    /// The other branches and tags that were created or moved.
    pub branches: Vec<String>,
}

impl Pair {
    pub(super) fn open(of: &Draft) -> io::Result<Self> {
        let pool = of.drafts.store.pool()?;
        let (draft, target) = (of.side(Direction::Update)?, of.side(Direction::Apply)?);
        let mut steps = [None, None];
        let base = Base::load(&of.folder, |direction, step| {
            let (side, known) = match direction {
                Direction::Apply => (&target, &mut steps[0]),
                Direction::Update => (&draft, &mut steps[1]),
            };
            let all = known.take().map_or_else(|| undone(side), Ok)?;
            Ok(known.insert(all).contains(&step))
        })?;
        let of = of.clone();
        Ok(Self {
            of,
            draft,
            target,
            pool,
            base,
        })
    }

    pub(super) fn changes(&self) -> io::Result<Changes> {
        self.draft.changes(&self.pool, &self.base, &self.of.record)
    }

    pub(super) fn commits(&self) -> io::Result<Vec<Commit>> {
        match self.workshop()? {
            Some(workshop) => workshop.commits(&workshop.refs_of(&self.draft)?, &self.base),
            None => Ok(Vec::new()),
        }
    }

    pub(super) fn workshop(&self) -> io::Result<Option<Workshop>> {
        let make = || Workshop::new(&self.of.drafts.store, &self.pool, &self.target);
        self.base.branch.is_some().then(make).transpose()
    }

    /// The draft's changes, unless a command is in the middle of making them.
    pub(super) fn settled_changes(&self) -> io::Result<Changes> {
        let (changes, folder) = (self.changes()?, &self.of.folder);
        let is_recent = |name: &Name| {
            let nearest = name
                .path()
                .ancestors()
                .find_map(|it| self.draft.top.stat(it).ok());
            nearest.is_some_and(|it| Stamp::of(&it).has_changed_within(LATELY))
        };
        if !Lock::is_held(&folder.join(IN_USE)) || !changes.keys().any(is_recent) {
            return Ok(changes);
        } else if !Lock::is_held(&folder.join(RUNNING)) {
            std::thread::sleep(WATCHED);
            if self.changes()? == changes {
                return Ok(changes);
            }
        }
        let message = format!(
            "a command is writing in the draft {}: wait for it, or stop it",
            self.of.name
        );
        Err(io::Error::new(io::ErrorKind::ResourceBusy, message))
    }

    /// The side that changes come from, and the one that they go to.
    fn sides(&self, direction: Direction) -> [&Side; 2] {
        match direction {
            Direction::Apply => [&self.draft, &self.target],
            Direction::Update => [&self.target, &self.draft],
        }
    }

    /// With `paths`, it takes only the files at and beneath those, and no commits.
    pub(super) fn plan(self, direction: Direction, paths: &[PathBuf]) -> io::Result<Plan> {
        let own = self.settled_changes()?;
        let mut changes = match direction {
            Direction::Apply => own,
            Direction::Update => self
                .target
                .changes(&self.pool, &self.base, &self.of.record)?,
        };
        let tops: HashSet<_> = paths
            .iter()
            .map(|it| self.top(it, &changes))
            .collect::<io::Result<_>>()?;
        changes.retain(|name, _| tops.is_empty() || name.is_beneath(&tops));

        let (Self { pool, base, of, .. }, [from, to]) = (&self, self.sides(direction));
        // Git first, since it is slow, and a file that the user saves from here on outdates the plan.
        let mut committed = Vec::new();
        let moves = match (self.workshop()?.filter(|_| tops.is_empty()), direction) {
            (Some(it), Direction::Apply) => {
                let refs = it.refs_of(from)?;
                let unseen = it.unseen(&refs, [from, to], base, &changes)?;
                committed = self.only_committed(&it, &unseen, &changes);
                it.plan_apply(&of.name, (&refs, &unseen), to, base)?
            }
            (Some(it), Direction::Update) => it.plan_update(to, from, base)?,
            (None, _) => Moves::default(),
        };
        let record = &of.record;
        let mut merging = Merge {
            direction,
            from,
            to,
            pool,
            base,
            record,
        }
        .run(changes)?;
        let conflicts = Vec::from_iter(
            std::mem::take(&mut merging.conflicts)
                .iter()
                .map(|it| it.path().into()),
        );
        let written = merging.writes.iter();
        Ok(Plan {
            files: self
                .files(written.map(|(name, it)| (name, it.before.as_ref(), it.after.as_ref()))),
            job: Job::new(direction, merging, moves, Layer::next(&of.folder)),
            conflicts,
            committed,
            finished: Outcome::default(),
            pair: self,
        })
    }

    /// A path that the user gave, from the top of the workspace.
    fn top(&self, path: &Path, changes: &Changes) -> io::Result<Name> {
        let origin = &self.of.drafts.store.origin;
        let mut plain = PathBuf::new();
        for part in origin.join(path).components() {
            match part {
                std::path::Component::ParentDir => _ = plain.pop(),
                part => plain.push(part),
            }
        }
        match plain.strip_prefix(origin) {
            Ok(top) if changes.keys().any(|it| it.path().starts_with(top)) => Ok(Name::new(top)),
            Ok(top) => Err(refusal(format!(
                "the draft {} has no change at {}",
                self.of.name,
                Name::new(top)
            ))),
            Err(_) => Err(refusal(format!(
                "{} is outside the workspace",
                Name::new(path)
            ))),
        }
    }
}

impl Plan {
    /// The files and symlinks that would change.
    pub fn files(&self) -> &[FileChange] {
        &self.files
    }

    /// What would be written, as one unified diff with secrets masked. Escape it before showing it.
    pub fn diff(&self) -> Result<String> {
        let Pair { of, draft, .. } = &self.pair;
        (draft.sandbox.secrets()).look_everywhere("", draft.policy().workspace());
        let writes =
            HashMap::<_, _>::from_iter(self.job.writes.iter().map(|it| (it.path.path(), it)));
        let diffs = self.files.iter().map(|file| {
            let write = writes[&*file.path];
            (self.pair).diff_of(file, write.before.as_ref(), write.after.as_ref())
        });
        let committed = self.committed.iter().map(|it| Ok(it.diff.clone()));
        of.explain(diffs.chain(committed).collect())
    }

    /// The paths that keep it from being applied.
    pub fn conflicts(&self) -> &[PathBuf] {
        &self.conflicts
    }

    /// What it does to refs, as the end of a sentence.
    pub(crate) fn commits(&self) -> String {
        let moves = &self.job.moves;
        let own = (moves.commits > 0).then(|| count(moves.commits, "commit"));
        match Vec::from_iter(own.into_iter().chain(moves.branches())) {
            all if all.is_empty() => String::new(),
            all => format!(", with {}", all.join(", ")),
        }
    }

    /// Whether it would change nothing.
    pub fn is_empty(&self) -> bool {
        self.job.writes.is_empty()
            && self.job.moves.commits == 0
            && self.job.moves.branches().is_empty()
            && self.conflicts.is_empty()
    }

    /// Carries it out. It fails, and changes nothing, if what it would change has changed since.
    pub fn apply(self) -> Result<Outcome> {
        let of = &self.pair.of;
        of.explain(of.drafts.store.turn().and_then(|_turn| self.run()))
    }

    pub(super) fn run(&self) -> io::Result<Outcome> {
        let (Pair { of, pool, .. }, job) = (&self.pair, &self.job);
        let [_, side] = self.pair.sides(job.direction);
        let mut outcome = Outcome {
            conflicts: self.conflicts.clone(),
            ..self.finished.clone()
        };
        if job.direction == Direction::Apply && !outcome.conflicts.is_empty() {
            return Ok(outcome);
        }
        let outdated = match job.outdated(side, pool)? {
            Some(path) => Some(path.to_string()),
            None if job.is_overtaken(&of.folder) => Some("the draft".into()),
            None => job.moves.is_outdated(side)?.then(|| "a branch".into()),
        };
        if let Some(what) = outdated {
            let message =
                format!("{what} has changed meanwhile, so nothing was written: try again");
            return Err(io::Error::new(io::ErrorKind::Interrupted, message));
        }
        job.check_folders(side)?;
        side.begin_step(&of.title(job.direction))?;
        job.moves.send(side)?;
        let done = job.run(&of.folder, side, pool, &of.title(job.direction))?;
        if done <= job.writes.len() && !(job.writes.is_empty() && job.moves.is_empty()) {
            let what = job
                .writes
                .get(done)
                .map_or("a branch".into(), |it| it.path.to_string());
            let message = format!(
                "{what} changed at that very moment, so only a part was written: try again"
            );
            return Err(io::Error::new(io::ErrorKind::Interrupted, message));
        }
        outcome.add(job, side);
        Ok(outcome)
    }
}

impl Outcome {
    /// Counts a `job` that has been carried out on `side`.
    pub(super) fn add(&mut self, job: &Job, side: &Side) {
        let is_file = |it: &&Write| is_leaf(it.before.as_ref()) || is_leaf(it.after.as_ref());
        let files = job.writes.iter().filter(is_file);
        self.changed.extend(files.map(|it| it.path.path().into()));
        self.changed.sort();
        self.changed.dedup();
        let is_held = |path: &&PathBuf| side.held().shown(&side.absolute(path)).is_some();
        self.held = self.changed.iter().filter(is_held).cloned().collect();
        self.commits += job.moves.commits;
        self.branches.extend(job.moves.branches());
    }
}

fn count(number: usize, thing: &str) -> String {
    format!("{number} {thing}{}", if number == 1 { "" } else { "s" })
}

fn list(
    f: &mut fmt::Formatter<'_>,
    heading: &str,
    items: impl Iterator<Item = impl fmt::Display>,
) -> fmt::Result {
    let lines = String::from_iter(items.map(|it| format!("  {it}\n")));
    match lines.is_empty() {
        true => Ok(()),
        false => write!(f, "{heading}:\n{lines}"),
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let moves = &self.job.moves;
        if moves.commits > 0 {
            writeln!(
                f,
                "{} for the current branch.",
                count(moves.commits, "commit")
            )?;
        }
        list(
            f,
            "Other branches and tags",
            moves.branches().iter().map(|it| visible(it)),
        )?;
        diff::list(f, &self.files)?;
        list(f, "Only in the commits", self.committed.iter())?;
        list(f, "Conflicts", self.conflicts.iter().map(Name::new))
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Plan")
            .field(&self.files)
            .field(&self.conflicts)
            .finish()
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.changed.len(), self.commits) {
            (0, 0) if self.branches.is_empty() => writeln!(f, "Nothing was changed.")?,
            (files, 0) => writeln!(f, "Changed {}.", count(files, "file"))?,
            (files, commits) => writeln!(
                f,
                "Changed {}, and added {}.",
                count(files, "file"),
                count(commits, "commit")
            )?,
        }
        list(
            f,
            "Other branches and tags",
            self.branches.iter().map(|it| visible(it)),
        )?;
        list(f, "Held for review", self.held.iter().map(Name::new))?;
        list(f, "Conflicts", self.conflicts.iter().map(Name::new))
    }
}
