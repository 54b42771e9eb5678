//! The user's decisions about the changes that wait.

use std::collections::BTreeSet;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::content::{Content, digest, fingerprint};
use super::layer::{Turn, is_folder};
use super::settle::is_being_written;
use super::store::Mark;
use super::witness::Witness;
use super::{Held, Shown};
use crate::disk::read_regular;
use crate::git::index::{self, LARGEST_INDEX};
use crate::git::objects::hex;
use crate::git::places::repository_of;
use crate::paths::classify::Kind;

/// The changes that the user last saw listed, a line for each.
const SHOWN: &str = "shown";

/// A change that waits, as it was when it was listed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Change {
    /// Where the host would have it.
    pub path: PathBuf,
    /// The program that would run it, if a rule still says so.
    pub runner: Option<&'static str>,
    /// What the host has.
    pub before: Option<Content>,
    /// What the sandbox has.
    pub after: Option<Content>,
    /// Why one of those could not be read. Then it can only be rejected.
    pub problem: Option<String>,
    /// Whether the host's file has changed since the sandbox's did.
    pub is_conflict: bool,
    /// Whether git's index has the change.
    pub is_staged: bool,
    /// Whether `HEAD` has it.
    pub is_committed: bool,
}

impl Change {
    /// Tells what was shown from anything else that could be.
    fn token(&self) -> String {
        let [before, after] = [&self.before, &self.after].map(|it| fingerprint(it.as_ref()));
        digest(&[
            self.path.as_os_str().as_bytes(),
            before.as_bytes(),
            after.as_bytes(),
        ])
    }
}

impl Held {
    /// The changes that wait, by path.
    pub fn changes(&self) -> io::Result<Vec<Change>> {
        self.refresh()?;
        if self.is_empty() {
            return Ok(Vec::new());
        }
        let turn = self.turn(self.0.paths.current().workspace())?;
        let mut changes = self.beneath("/".as_ref());
        changes.retain(|(path, shown)| !(*shown == Shown::Deleted && is_folder(path)));
        let mut witness = None;
        let changes = changes
            .iter()
            .map(|(path, _)| turn.describe(path, &mut witness));
        let mut changes = changes.collect::<io::Result<Vec<_>>>()?;
        // The user has made the same change, or a command has put everything back.
        for same in changes.extract_if(.., |it| it.before == it.after && it.problem.is_none()) {
            if !is_being_written(&turn.store.copy(&same.path)) {
                turn.discard(&same.path)?;
            }
        }
        Ok(changes)
    }

    /// Notes that the user has been shown `changes` and no others, for another process to ask.
    pub fn remember_shown(&self, changes: &[Change]) -> io::Result<()> {
        let Some(file) = self.shown_file() else {
            return Ok(());
        };
        let lines = changes.iter().map(|change| change.token() + "\n");
        match changes {
            [] if !file.exists() => Ok(()),
            _ => Content::plain(lines.collect::<String>().into()).write(&file),
        }
    }

    /// Whether `change` is not among those that the user was shown and has yet to decide on. If
    /// there are none, nothing misleads them.
    pub fn differs_from_shown(&self, change: &Change) -> io::Result<bool> {
        let shown = self.shown_tokens()?;
        Ok(!shown.is_empty() && !shown.contains(&change.token()))
    }

    /// Writes exactly `change` to the host. Fails if the host's file is not what it was.
    pub fn accept(&self, change: &Change) -> io::Result<()> {
        let (path, after) = (&change.path, change.after.as_ref());
        let turn = self.turn(path)?;
        let refuse = |why: &str| Err(io::Error::other(why));
        if let Some(problem) = &change.problem {
            return refuse(problem);
        } else if change.is_conflict || Content::at(path)? != change.before {
            return refuse("the host's file has changed since");
        } else if !self.0.is_setup
            && !turn.policy.judge_resolved(path).access.can_write()
            && !turn.policy.is_edited_by_copy(path)
        {
            return refuse("it is now hidden, read-only or outside the writable roots");
        }
        turn.write_to_host(path, after)?;
        after.map_or(Ok(()), |after| turn.store.mark(Mark::Trusted, path, after))?;
        if self.read(path)?.as_ref() == after {
            turn.discard(path)?;
        } else {
            // A job has changed it again, which waits in its turn.
            (turn.store).begin(path, after, turn.kind(path) == Some(Kind::GitConfig))?;
        }
        for folder in path.ancestors().skip(1) {
            let is_empty = folder.read_dir().is_ok_and(|mut it| it.next().is_none());
            if is_empty && self.shown(folder) == Some(Shown::Deleted) {
                turn.pass(folder, None)?;
            }
        }
        self.decided(change)
    }

    /// Drops the change, so that the sandbox sees the host's file again.
    pub fn reject(&self, change: &Change) -> io::Result<()> {
        let turn = self.turn(&change.path)?;
        change
            .path
            .ancestors()
            .try_for_each(|path| turn.discard(path))?;
        // Such a folder was made for the change, unless it holds something else.
        let folders = change.path.ancestors().skip(1);
        for folder in
            folders.take_while(|it| turn.kind(it).is_some_and(|it| it != Kind::GitPointer))
        {
            if self.beneath(folder).is_empty() && !folder.iter().any(|it| it == ".git") {
                let _ = std::fs::remove_dir(folder);
            }
        }
        self.decided(change)
    }

    fn shown_file(&self) -> Option<PathBuf> {
        Some(self.0.paths.current().held.as_ref()?.join(SHOWN))
    }

    fn shown_tokens(&self) -> io::Result<BTreeSet<String>> {
        let file = self.shown_file();
        let text = file.map(|file| Content::at(&file)).transpose()?.flatten();
        let text = text.map(|it| String::from_utf8_lossy(&it.bytes).into_owned());
        Ok(text.unwrap_or_default().lines().map(Into::into).collect())
    }

    fn decided(&self, change: &Change) -> io::Result<()> {
        let mut shown = self.shown_tokens()?;
        let file = self.shown_file();
        let Some(file) = file.filter(|_| shown.remove(&change.token())) else {
            return Ok(());
        };
        let lines = shown.into_iter().map(|token| token + "\n");
        Content::plain(lines.collect::<String>().into()).write(&file)
    }
}

impl Turn<'_> {
    fn describe(&self, path: &Path, witness: &mut Option<Witness>) -> io::Result<Change> {
        let (before, after) = (Content::at(path), self.held.read(path));
        let problem = before.as_ref().and(after.as_ref()).err();
        let problem = problem.map(|error| format!("it cannot be read: {error}"));
        let (before, after) = (before.unwrap_or(None), after.unwrap_or(None));
        if !witness.as_ref().is_some_and(|it| it.covers(path)) {
            *witness = Witness::of(&self.policy, path);
        }
        // A file that git never knew of is not deleted in any commit.
        let witness = witness.as_mut().filter(|_| problem.is_none());
        let witness = witness.and_then(|witness| {
            let was_tracked = before.as_ref().is_some_and(|it| witness.has(path, it));
            (after.is_some() || was_tracked).then_some(witness)
        });
        Ok(Change {
            path: path.to_owned(),
            runner: match self.held.0.is_setup {
                true => Some("a coding agent"),
                false => self.held.host_run(&self.policy, path).map(|it| it.runner),
            },
            is_conflict: fingerprint(before.as_ref()) != self.store.record(path)?.base,
            is_staged: witness.is_some() && is_staged(path, after.as_ref()).unwrap_or(false),
            is_committed: witness.is_some_and(|it| it.is_committed(path, after.as_ref())),
            before,
            after,
            problem,
        })
    }
}

/// Whether the index has `content` at `path`, where `None` stands for nothing.
fn is_staged(path: &Path, content: Option<&Content>) -> Option<bool> {
    let repository = repository_of(path)?;
    let name = path.strip_prefix(repository.work_tree?).ok()?;
    let saved = read_regular(&repository.git_dir.join("index"), LARGEST_INDEX).ok()?;
    [20, 32].into_iter().find_map(|hash_length| {
        let mut staged = None;
        index::parse(&saved, hash_length, |entry| {
            staged = staged
                .take()
                .or((entry.name == name).then(|| hex(&entry.head[40..])));
        })?;
        let wanted = content.map(|it| it.as_entries(2 * hash_length));
        Some(match (staged, wanted) {
            (Some(id), Some(wanted)) => wanted.iter().any(|entry| entry.id == id),
            (staged, wanted) => staged.is_none() && wanted.is_none(),
        })
    })
}
