//! Stored sessions: one append-only file each, in `<state dir>/sessions`.

#[cfg(any(test, feature = "fuzzing"))]
pub(super) mod fuzzing;
mod journal;
mod omission;
mod points;
mod reader;
mod record;
mod replay;
mod transcript;

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use pinfold_files::Dir;
use pinfold_model::{Model, Part};
use pinfold_policy::PathPolicy;

pub(crate) use self::journal::Journal;
pub(crate) use self::omission::Omission;
pub(crate) use self::points::Points;
pub use self::points::RewindPoint;
use self::reader::Reader;
pub(crate) use self::record::{Record, is_note, is_summary, summary_message, user_message};
pub(crate) use self::replay::Past;
use self::replay::Replay;
use self::transcript::Transcript;
use crate::agent::budget::Tally;
use crate::agent::{Error, ErrorKind, Event};
use crate::{Options, Sandbox};

const EXTENSION: &str = ".jsonl";
const TORN: &str = "The last line of the session's history was incomplete, as after a crash, and \
                    was dropped.";

/// A workspace's stored sessions. Its methods read files, so they block.
#[derive(Debug, Clone)]
pub struct History {
    folder: PathBuf,
    workspace: PathBuf,
}

/// What a list of sessions says about one.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct StoredSession {
    /// The id to resume it by.
    pub id: String,
    /// When it was last written to.
    pub updated: SystemTime,
    /// The start of its first message. Escape it before showing it.
    pub title: String,
    /// The model that it last used.
    pub model: String,
    /// How many requests the model answered.
    pub requests: u64,
    /// What it cost, unless part of that is unknown.
    pub cost_usd: Option<f64>,
    /// Why it cannot be resumed, if its file is damaged or too new.
    pub problem: Option<String>,
}

impl History {
    /// Finds the history that sessions with these options use. It creates nothing.
    pub fn open(options: &Options) -> Result<Self, Error> {
        Self::under(
            options,
            &Sandbox::new(options.clone().checkpoints(false).without_secrets())?
                .paths()
                .current(),
        )
    }

    pub(crate) fn under(options: &Options, policy: &PathPolicy) -> Result<Self, Error> {
        let (folder, workspace) = (policy.history().to_owned(), policy.workspace().to_owned());
        let usual = workspace.join(".pinfold/sessions");
        // A repository can ship a symlink, and must not choose where the host writes.
        if !options.has_own_state_dir() && folder != usual {
            let message = format!(
                "{} leads through a symlink to {}, so no history is kept there. Remove the link, \
                 or name the place yourself with --config-root.",
                usual.display(),
                folder.display()
            );
            return Err(Error::new(ErrorKind::InvalidOptions, message));
        }
        Ok(Self { folder, workspace })
    }

    /// This workspace's sessions, the latest first.
    pub fn list(&self) -> Result<Vec<StoredSession>, Error> {
        let describe = |(updated, id)| {
            let mut session = StoredSession {
                id,
                updated,
                title: String::new(),
                model: String::new(),
                requests: 0,
                cost_usd: None,
                problem: None,
            };
            let problem = self.fill_in(&mut session).err();
            session.problem = problem.map(|error| error.to_string());
            session
        };
        Ok(self.latest_first()?.map(describe).collect())
    }

    /// The id of the session that was last written to.
    pub fn latest(&self) -> Result<String, Error> {
        let (_, id) = self.latest_first()?.next().ok_or_else(|| {
            let message = format!("There is no stored session in {}.", self.folder.display());
            Error::new(ErrorKind::NotFound, message)
        })?;
        Ok(id)
    }

    /// A session's messages, replies and tool calls, as events. It may be running elsewhere.
    pub fn transcript(&self, id: &str) -> Result<Vec<Event>, Error> {
        let (path, file) = (self.path_of(id), self.read(id)?);
        let mut transcript = Transcript::default();
        let end = Reader::new(&path, &file).visit(|line| transcript.apply(line))?;
        let torn = end.is_torn.then(|| Event::notice(TORN));
        Ok(transcript.events.into_iter().chain(torn).collect())
    }

    /// Takes a session over for writing. After an error, its file is untouched.
    pub(crate) fn resume(self, id: &str, model: &Model) -> Result<(Journal, Past), Error> {
        // Opening to append would create it.
        self.read(id)?;
        let path = self.path_of(id);
        let cannot_write = |cause| failed("write", &path, &cause);
        let file = self.open_to_append(id).map_err(cannot_write)?;
        journal::take_lock(&file, id)?;

        let mut replay = Replay::new(model);
        let end = Reader::new(&path, &file).try_visit(|line| replay.apply(line))?;
        let (mut past, interrupted) = replay.finish();
        let journal = Journal::reopen(self, id, file, &end).map_err(cannot_write)?;
        past.notices.extend(end.is_torn.then(|| TORN.to_owned()));
        if !interrupted.is_empty() {
            let count = interrupted.len();
            past.notices.push(format!(
                "{count} tool call(s) had been interrupted, and will not be run again."
            ));
        }
        for result in interrupted {
            let (diff, seen, step) = Default::default();
            journal.append(
                None,
                Record::Result {
                    result,
                    diff,
                    seen,
                    step,
                },
                model,
            )?;
        }
        Ok((journal, past))
    }

    fn latest_first(&self) -> Result<impl Iterator<Item = (SystemTime, String)>, Error> {
        let names = match Dir::open(&self.folder).and_then(|folder| folder.entries()) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Vec::new(),
            names => names.map_err(|cause| failed("read", &self.folder, &cause))?,
        };
        let ids = names
            .iter()
            .filter_map(|name| name.to_str()?.strip_suffix(EXTENSION));
        let dated = |id: &str| {
            let updated = self.read(id).ok()?.metadata().ok()?.modified().ok()?;
            Some((updated, id.to_owned()))
        };
        let mut sessions: Vec<_> = ids.filter_map(dated).collect();
        sessions.sort();
        let latest_first = sessions.into_iter().rev();
        Ok(latest_first.filter(|(_, id)| self.belongs_here(id)))
    }

    /// Workspaces can share a folder outside them. One inside moves with its workspace.
    fn belongs_here(&self, id: &str) -> bool {
        let header = || {
            Reader::new(&self.folder, self.read(id).ok()?)
                .header()
                .ok()?
        };
        self.folder.starts_with(&self.workspace)
            || header().is_none_or(|stored| stored.workspace == self.workspace.to_string_lossy())
    }

    fn fill_in(&self, session: &mut StoredSession) -> Result<(), Error> {
        let (path, file) = (self.path_of(&session.id), self.read(&session.id)?);
        let mut tally = Tally::default();
        Reader::new(&path, &file).visit(|line| match line.record {
            Record::Usage {
                usage,
                cost_usd,
                answered,
            } => tally.add(&usage, cost_usd, answered),
            _ if line.child.is_some() => {}
            Record::Context { model, .. } => session.model = model,
            Record::User { content, .. } if session.title.is_empty() => {
                let text = Part::join_text(&content);
                let first_line = text.trim().lines().next().unwrap_or_default();
                session.title = first_line.chars().take(100).collect();
            }
            _ => {}
        })?;
        (session.requests, session.cost_usd) = (tally.requests, tally.cost());
        Ok(())
    }

    fn path_of(&self, id: &str) -> PathBuf {
        self.folder.join(format!("{id}{EXTENSION}"))
    }

    fn read(&self, id: &str) -> Result<File, Error> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
        let opened = match (1..=128).contains(&id.len()) && id.chars().all(is_plain) {
            true => {
                Dir::open(&self.folder).and_then(|folder| folder.read(format!("{id}{EXTENSION}")))
            }
            false => Err(io::ErrorKind::NotFound.into()),
        };
        opened.map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => {
                let message =
                    format!("There is no stored session {id:?}. `pinfold sessions` lists them.");
                Error::new(ErrorKind::NotFound, message)
            }
            _ => failed("read", &self.path_of(id), &cause),
        })
    }

    fn open_to_append(&self, id: &str) -> io::Result<File> {
        Dir::open(&self.folder)?.append(format!("{id}{EXTENSION}"), 0o600)
    }

    /// Creates a session's file, and the folder with an ignore file that keeps it out of git.
    fn create(&self, id: &str) -> io::Result<File> {
        let parent = self.folder.parent().unwrap_or(&self.folder);
        let existing = parent.ancestors().find(|it| it.exists()).unwrap_or(parent);
        let missing = parent.strip_prefix(existing).map_err(io::Error::other)?;
        let name = self.folder.file_name().unwrap_or_default();
        let folder = Dir::open(existing)?
            .create_dirs(missing, 0o777)?
            .create_dirs(name, 0o700)?;
        match folder.create_new(".gitignore", 0o644) {
            Ok(mut ignore) => ignore.write_all(b"*\n")?,
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {}
            Err(cause) => return Err(cause),
        }
        self.open_to_append(id)
    }
}

fn failed(verb: &str, path: &Path, cause: &io::Error) -> Error {
    let (path, fix) = (path.display(), "--config-root DIR keeps history elsewhere.");
    Error::history(format!("Cannot {verb} {path}: {cause}. {fix}"))
}

/// Sixteen hex digits: the time, so that names sort by age, and then chance.
pub(crate) fn new_id() -> String {
    let seconds = SystemTime::UNIX_EPOCH
        .elapsed()
        .map_or(0, |it| it.as_secs());
    let chance = RandomState::new().hash_one(seconds) as u32;
    format!("{seconds:08x}{chance:08x}")
}
