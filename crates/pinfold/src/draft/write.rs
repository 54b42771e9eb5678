//! Carries out a merge, as one step of the timeline.
//!
//! The whole job is on the disk before its first write, and a counter follows it. So the next merge
//! can finish one that was killed, and the base never has more than the other side was given.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;

use pinfold_files::attributes::inherit;
use pinfold_files::{Dir, Staged};
use pinfold_policy::held::{Content, Route};
use rustix::fs::{Access, AtFlags, accessat};
use serde::{Deserialize, Serialize};

use super::base::{Direction, Layer};
use super::git::Moves;
use super::merge::{LARGEST_TEXT, Merging};
use super::node::{Node, Version, is_leaf};
use super::plan::Outcome;
use super::pool::Pool;
use super::side::Side;
use super::store::{load, save};
use super::walk::{about, present};
use crate::undo::Name;

const JOB: &str = "job.json";
const PROGRESS: &str = "progress";

#[derive(Serialize, Deserialize)]
pub(super) struct Job {
    pub(super) direction: Direction,
    pub(super) writes: Vec<Write>,
    pub(super) moves: Moves,
    agreed: Vec<(Name, Option<Node>)>,
    /// The number of the layer that it makes.
    layer: usize,
}

/// Each file in it has a copy in the pool.
#[derive(Serialize, Deserialize)]
pub(super) struct Write {
    pub(super) path: Name,
    pub(super) before: Option<Node>,
    pub(super) after: Option<Node>,
    /// What the base has once it is made.
    pub(super) base: Option<(Name, Option<Node>)>,
}

/// How many of the writes are made, with the moves as one more, and the step that has them.
#[derive(Clone, Copy, Default)]
struct Progress {
    done: usize,
    step: u64,
}

impl Job {
    pub(super) fn new(direction: Direction, merging: Merging, moves: Moves, layer: usize) -> Self {
        let replaced = merging
            .writes
            .values()
            .filter(|it| it.before == Some(Node::Folder) && it.after.is_some());
        let replaced = replaced.map(|it| it.path.clone()).collect();
        let (mut last, others): (Vec<_>, Vec<_>) = merging
            .writes
            .into_values()
            .partition(|it| it.after.is_none());
        // Nothing goes before what may be its new place is there, unless it is in the way.
        last.reverse();
        let first = Vec::from_iter(last.extract_if(.., |it| it.path.is_beneath(&replaced)));
        Self {
            direction,
            writes: first.into_iter().chain(others).chain(last).collect(),
            moves,
            agreed: merging.agreed,
            layer,
        }
    }

    /// The one that a kill or a failure has left in the draft's `folder`.
    pub(super) fn unfinished(folder: &Path) -> io::Result<Option<Self>> {
        load(&folder.join(JOB))
    }

    pub(super) fn into_nodes(self) -> impl Iterator<Item = Node> {
        let written = (self.writes.into_iter())
            .flat_map(|it| [it.before, it.after, it.base.and_then(|it| it.1)]);
        written
            .chain(self.agreed.into_iter().map(|it| it.1))
            .flatten()
    }

    /// Whether another merge of the draft in `folder` has run since it was worked out.
    pub(super) fn is_overtaken(&self, folder: &Path) -> bool {
        Layer::next(folder) != self.layer || folder.join(JOB).exists()
    }

    /// The first path that is no longer as the job expects.
    pub(super) fn outdated(&self, side: &Side, pool: &Pool) -> io::Result<Option<&Name>> {
        for Write { path, before, .. } in &self.writes {
            if !side.matches(
                pool,
                path.path(),
                side.node(path.path())?.as_ref(),
                before.as_ref(),
            )? {
                return Ok(Some(path));
            }
        }
        Ok(None)
    }

    /// Fails now, and not half way, if a folder takes no changes.
    pub(super) fn check_folders(&self, side: &Side) -> io::Result<()> {
        let folders = self.writes.iter().filter_map(|it| it.path.path().parent());
        for path in BTreeSet::from_iter(folders) {
            let mut above = path.ancestors();
            if let Some((path, folder)) = above.find_map(|it| Some((it, side.top.dir(it).ok()?))) {
                let writable = accessat(&folder, ".", Access::WRITE_OK, AtFlags::empty());
                let shut =
                    |why| format!("nothing was written, since {path:?} takes no changes: {why}");
                writable.map_err(|why| io::Error::other(shut(why)))?;
            }
        }
        Ok(())
    }

    /// Returns how many writes it made. It stops at a path that someone has changed meanwhile.
    pub(super) fn run(
        &self,
        folder: &Path,
        side: &Side,
        pool: &Pool,
        title: &str,
    ) -> io::Result<usize> {
        if self.writes.is_empty() && self.agreed.is_empty() && self.moves.is_empty() {
            return Ok(0);
        }
        let (counter, mut progress) = (File::create(folder.join(PROGRESS))?, Progress::default());
        progress.write(&counter)?;
        save(&folder.join(JOB), self)?;

        let call = side.sandbox.begin_call(title, true);
        let mut advance = || {
            progress.done += 1;
            let steps = side.sandbox.recorder().map(|it| it.steps());
            progress.step = steps.and_then(|mut it| it.pop_last()).unwrap_or_default();
            progress.write(&counter)
        };
        let mut work = || {
            for write in &self.writes {
                if !(Writer { side, pool })
                    .make(write)
                    .map_err(about(write.path.path()))?
                {
                    return Ok(());
                }
                advance()?;
            }
            self.moves
                .make(side, title)?
                .then(&mut advance)
                .unwrap_or(Ok(()))
        };
        let worked = work();
        side.sandbox.end_write(call);
        worked?;
        self.conclude(folder, progress)?;
        fs::remove_file(folder.join(JOB)).map(|()| progress.done)
    }

    /// Finishes a job that was cut short, unless the user has undone what it did.
    pub(super) fn resume(
        mut self,
        folder: &Path,
        side: &Side,
        pool: &Pool,
        title: &str,
    ) -> io::Result<Outcome> {
        let mut outcome = Outcome::default();
        let progress = Progress::read(&folder.join(PROGRESS))?;
        self.conclude(folder, progress)?;
        let is_undone = super::undone(side)?.contains(&progress.step);
        if progress.done <= self.writes.len() && !is_undone {
            self.writes.drain(..progress.done);
            self.agreed.clear();
            self.layer += 1;
            if let Some(folder) = self.writes.first().and_then(|it| it.path.path().parent()) {
                let _ = side
                    .top
                    .dir(folder)
                    .and_then(|it| Staged::sweep(&it, |_| true));
            }
            // Gone first, since the counter is about to start again.
            fs::remove_file(folder.join(JOB))?;
            side.begin_step(title)?;
            let done = self.run(folder, side, pool, title)?;
            if done <= self.writes.len() {
                self.writes.truncate(done);
                self.moves = Moves::default();
            }
            outcome.add(&self, side);
        }
        present(fs::remove_file(folder.join(JOB))).map(|_| outcome)
    }

    /// Adds what has been done to the base.
    fn conclude(&self, folder: &Path, Progress { done, step }: Progress) -> io::Result<()> {
        let written = self
            .writes
            .iter()
            .take(done)
            .filter_map(|it| it.base.clone());
        let layer = Layer {
            step: (step > 0).then_some((self.direction, step)),
            files: self.agreed.iter().cloned().chain(written).collect(),
            refs: match done > self.writes.len() {
                true => self.moves.base.clone(),
                false => Default::default(),
            },
            branch: None,
        };
        layer.save(folder, self.layer)
    }
}

impl Progress {
    fn write(self, file: &File) -> io::Result<()> {
        let words = [self.done as u64, self.step].map(u64::to_le_bytes);
        file.write_all_at(words.as_flattened(), 0)
    }

    /// A power cut may have emptied it. A write that has been made is then recognised.
    fn read(path: &Path) -> io::Result<Self> {
        let bytes = present(fs::read(path))?.unwrap_or_default();
        Ok(match bytes.as_chunks().0 {
            &[done, step] => Self {
                done: u64::from_le_bytes(done) as usize,
                step: u64::from_le_bytes(step),
            },
            _ => Self::default(),
        })
    }
}

/// Writes as the file tools do: the journal hears first, and what the host would run is held.
struct Writer<'a> {
    side: &'a Side,
    pool: &'a Pool,
}

impl Writer<'_> {
    /// False if the path has neither what the write expects nor what it brings.
    fn make(
        &self,
        Write {
            path,
            before,
            after,
            ..
        }: &Write,
    ) -> io::Result<bool> {
        let (path, found) = (path.path(), self.side.node(path.path())?);
        let is = |kept: &Option<Node>| {
            self.side
                .matches(self.pool, path, found.as_ref(), kept.as_ref())
        };
        if is(after)? {
            return Ok(true);
        } else if !is(before)? || !self.side.access(path)?.can_write() {
            return Ok(false);
        }
        let is_in_the_way = found.is_some()
            && (after.is_none() || is_leaf(found.as_ref()) != is_leaf(after.as_ref()));
        let found = match found {
            Some(node) if is_in_the_way && !self.remove(path, &node)? => {
                // A folder that has gained an entry stays, and that is no conflict.
                return Ok(after.is_none() && node == Node::Folder);
            }
            found => found.filter(|_| !is_in_the_way),
        };
        match after {
            Some(Node::Folder) => self.make_folder(path).map(|()| true),
            Some(node) => self.put(path, found.as_ref(), node),
            None => Ok(true),
        }
    }

    fn announce(&self, path: &Path) -> io::Result<()> {
        let journal = self.side.sandbox.recorder().map(|it| it.journal());
        journal.map_or(Ok(()), |it| it.before(pinfold_policy::Write::Replace(path)))
    }

    /// Whether `path` still has what was `found`. Keeping a file for undo changes only its ctime.
    fn is_still(&self, path: &Path, found: Option<&Node>) -> io::Result<bool> {
        let look = |it: &Version| (it.stamp.inode(), it.stamp.content(), it.mode);
        Ok(match (self.side.node(path)?.as_ref(), found) {
            (Some(Node::File(now)), Some(Node::File(then))) => look(now) == look(then),
            (now, then) => now == then,
        })
    }

    fn remove(&self, path: &Path, found: &Node) -> io::Result<bool> {
        let (held, absolute) = (self.side.held(), &self.side.absolute(path));
        let route = held.admit(absolute)?;
        if *found == Node::Folder {
            let remove = || match held.remove_folder(absolute)? {
                true => Ok(()),
                false => self
                    .announce(absolute)
                    .and_then(|()| self.side.top.remove_dir(path)),
            };
            return match remove() {
                Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => Ok(false),
                removed => removed.map(|()| true),
            };
        } else if route == Route::Held {
            return held.remove(absolute).map(|()| true);
        }
        self.announce(absolute)?;
        let is_still = self.is_still(path, Some(found))?;
        is_still
            .then(|| self.side.top.remove_file(path))
            .transpose()
            .map(|it| it.is_some())
    }

    fn make_folder(&self, path: &Path) -> io::Result<()> {
        if self.side.node(path)? == Some(Node::Folder) {
            return Ok(());
        }
        self.make_folder(path.parent().ok_or(io::ErrorKind::NotFound)?)?;
        let (held, absolute) = (self.side.held(), &self.side.absolute(path));
        held.before_creating(absolute)?;
        held.admit(absolute)?;
        if !held.make_folder(absolute)? {
            self.announce(absolute)?;
            self.side.top.create_dirs(path, 0o777)?;
        }
        Ok(())
    }

    fn put(&self, path: &Path, found: Option<&Node>, node: &Node) -> io::Result<bool> {
        let (above, name) = path
            .parent()
            .zip(path.file_name())
            .ok_or(io::ErrorKind::InvalidInput)?;
        let (held, absolute) = (self.side.held(), &self.side.absolute(path));
        self.make_folder(above)?;
        if found.is_none() {
            held.before_creating(absolute)?;
        }
        let damaged = || io::Error::other("its copy is damaged, or too large to hold for review");
        match (held.admit(absolute)?, node) {
            (Route::Held, Node::File(version)) => {
                let bytes = self.pool.read(version, LARGEST_TEXT)?.ok_or_else(damaged)?;
                let mode = Some(version.mode);
                return held.put(absolute, &Content { bytes, mode }).map(|()| true);
            }
            (Route::Held | Route::Gateway, Node::Link(target)) => {
                let (bytes, mode) = (target.path().as_os_str().as_bytes().into(), None);
                return held.put(absolute, &Content { bytes, mode }).map(|()| true);
            }
            _ => {}
        }
        let folder = &self.side.top.dir(above)?;
        let staged = match node {
            Node::File(version) => {
                let content = self.pool.open(version)?.ok_or_else(damaged)?;
                let old = found.and_then(Node::file).map(|_| folder.read(name));
                stage(folder, content, old.transpose()?, version.mode)?
            }
            Node::Link(target) => Staged::symlink(folder, target.path())?,
            Node::Folder | Node::Special => return Err(io::ErrorKind::InvalidInput.into()),
        };
        self.announce(absolute)?;
        // Flushing takes long enough for an editor to save.
        match found {
            _ if !self.is_still(path, found)? => Ok(false),
            Some(_) => staged.replace(name).map(|()| true),
            None => staged.create(name).map(|()| true),
        }
    }
}

/// A new file has the present time, so that build tools notice it.
fn stage(folder: &Dir, mut content: File, old: Option<File>, mode: u32) -> io::Result<Staged<'_>> {
    let fill = |file: &mut File| {
        io::copy(&mut content, file)?;
        old.map_or(Ok(()), |old| inherit(&old, file, None))?;
        file.set_permissions(Permissions::from_mode(mode))
    };
    pinfold_files::Draft::write(folder, 0o600, fill)?.stage()
}
