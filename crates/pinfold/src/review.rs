//! Changes to files that the host would run, which wait for the user. Every call blocks.
//!
//! ```no_run
//! use pinfold::{Options, Sandbox};
//!
//! let review = Sandbox::new(Options::new("."))?.review();
//! for change in review.changes()? {
//!     println!("{change}");
//!     review.reject(&change)?;
//! }
//! # Ok::<(), pinfold::Error>(())
//! ```

use std::fmt;
use std::path::{Path, PathBuf};

use pinfold_files::masked_diff;
use pinfold_policy::held::{self, Content, Held};
use pinfold_policy::{Paths, Secrets};
use serde::Serialize;

use crate::error::{Error, Result};
use crate::{visible, visible_block};

/// A workspace's held changes, whichever process made them.
/// [`Sandbox::review`](crate::Sandbox::review) gives it.
///
/// A decision is the user's own edit, and no step of the timeline.
#[derive(Clone, Debug)]
pub struct Review {
    paths: Paths,
    held: Held,
    /// The changes to the setup of wrapped agents.
    setup: Held,
    secrets: Secrets,
}

/// One held change, as it was when it was listed. It displays as a heading and the diff, which are
/// safe to print.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// From the workspace if it lies there, and otherwise absolute.
    #[serde(serialize_with = "crate::lossy::path")]
    pub path: PathBuf,
    /// What accepting it would do.
    pub action: Action,
    /// The program that would run or obey the file.
    pub run_by: Option<&'static str>,
    /// A unified diff from the host's file, with its secrets masked. A command wrote it, so escape
    /// it before showing it.
    pub diff: String,
    /// Whether the host's file has changed since. Then it cannot be accepted.
    pub conflict: bool,
    /// Whether git's index has the change.
    pub staged: bool,
    /// Whether `HEAD` has the change.
    pub committed: bool,
    #[serde(skip)]
    held: held::Change,
    #[serde(skip)]
    store: Held,
}

/// What a change does to the host's file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Action {
    /// The host has no such file.
    Create,
    /// Its content, kind or executable bit changes.
    Modify,
    /// It is removed.
    Delete,
}

impl Review {
    pub(crate) fn new(paths: Paths, secrets: Secrets) -> Self {
        let held = Held::new(paths.clone(), None);
        Self {
            setup: Held::of_setup(paths.clone()),
            paths,
            held,
            secrets,
        }
    }

    /// The changes that wait, by path, and then those to the setup of wrapped agents.
    pub fn changes(&self) -> Result<Vec<Change>> {
        let policy = self.paths.refresh().map_err(Error::invalid)?;
        #[cfg(feature = "agent")]
        crate::wrap::rebase(&self.setup).map_err(unreadable)?;
        let mut all = Vec::new();
        for store in [&self.held, &self.setup] {
            let changes = store.changes().map_err(unreadable)?.into_iter();
            all.extend(changes.map(|it| Change::new(policy.workspace(), it, store, &self.secrets)));
        }
        Ok(all)
    }

    /// Writes exactly what `change` shows, even if a command has changed the file again.
    pub fn accept(&self, change: &Change) -> Result<()> {
        (change.store.accept(&change.held)).map_err(|cause| change.failed("accepted", &cause))
    }

    /// Drops the change, so that the sandbox sees the host's file again. See [`Change::warning`].
    pub fn reject(&self, change: &Change) -> Result<()> {
        (change.store.reject(&change.held)).map_err(|cause| change.failed("rejected", &cause))
    }

    /// For a program that lists in one run and decides in the next: notes that the user has been
    /// shown `changes`, and no others.
    pub fn remember_shown(&self, changes: &[Change]) -> Result<()> {
        let changes = Vec::from_iter(changes.iter().map(|it| it.held.clone()));
        self.held.remember_shown(&changes).map_err(unreadable)
    }

    /// Whether the user has yet to decide on a listing that lacked `change`, or showed it otherwise.
    pub fn differs_from_shown(&self, change: &Change) -> Result<bool> {
        (self.held.differs_from_shown(&change.held)).map_err(unreadable)
    }
}

impl Change {
    fn new(workspace: &Path, held: held::Change, store: &Held, secrets: &Secrets) -> Self {
        secrets.look_around([&*held.path]);
        let path = held.path.strip_prefix(workspace).unwrap_or(&held.path);
        Self {
            action: match (&held.before, &held.after) {
                (None, _) => Action::Create,
                (_, None) if held.problem.is_none() => Action::Delete,
                _ => Action::Modify,
            },
            diff: diff(&visible(&path.to_string_lossy()), &held, secrets),
            path: path.to_owned(),
            run_by: held.runner,
            conflict: held.is_conflict,
            staged: held.is_staged,
            committed: held.is_committed,
            held,
            store: store.clone(),
        }
    }

    /// What the user has to hear on rejecting it, if git still has the content. It is safe to print.
    pub fn warning(&self) -> Option<String> {
        let place = match (self.committed, self.staged) {
            (true, _) => "HEAD",
            (false, true) => "git's index",
            (false, false) => return None,
        };
        Some(format!(
            "{place} still has the rejected change to {}, so a checkout or `git restore` outside \
             the sandbox would apply it. Commit or stage your own version first.",
            visible(&self.path.to_string_lossy())
        ))
    }

    fn failed(&self, verb: &str, cause: &std::io::Error) -> Error {
        let path = self.path.to_string_lossy();
        Error::review(format_args!("{} was not {verb}: {cause}", visible(&path)))
    }
}

/// Two changes are equal if they make the same of the same path.
impl PartialEq for Change {
    fn eq(&self, other: &Self) -> bool {
        (&self.path, &self.diff, &self.held.after) == (&other.path, &other.diff, &other.held.after)
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {}",
            self.action,
            visible(&self.path.to_string_lossy())
        )?;
        let run_by = self.run_by.map(|runner| format!("run by {runner}"));
        let facts = [
            (self.committed, "also committed"),
            (self.staged && !self.committed, "also staged"),
            (self.conflict, "conflict: the host's file has changed since"),
        ];
        let facts = facts
            .into_iter()
            .filter(|it| it.0)
            .map(|it| it.1.to_owned());
        let facts = Vec::from_iter(run_by.into_iter().chain(facts));
        if !facts.is_empty() {
            write!(f, " ({})", facts.join("; "))?;
        }
        write!(f, "\n{}", visible_block(self.diff.trim_end_matches('\n')))
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Create => "create",
            Self::Modify => "modify",
            Self::Delete => "delete",
        })
    }
}

/// Leaves out no byte: a file must not hide a command from its reviewer by seeming to be binary.
fn diff(name: &str, change: &held::Change, secrets: &Secrets) -> String {
    if let Some(problem) = &change.problem {
        return format!("\\ Not shown: {problem}\n");
    }
    let text = |content: &Content| {
        let mut text = String::new();
        for chunk in content.bytes.utf8_chunks() {
            text += &chunk.valid().replace('\0', "\\0").replace('\r', "\\r");
            text += &chunk.invalid().escape_ascii().to_string();
        }
        match content.mode {
            Some(_) => text,
            None => format!("symlink to {text}\n"),
        }
    };
    let [before, after] = [&change.before, &change.after].map(|it| it.as_ref().map(text));
    let [old, new] = [&before, &after].map(|it| it.as_ref().map(|text| (name, text.as_bytes())));
    let [was, is] =
        [&change.before, &change.after].map(|it| it.as_ref().map(Content::is_executable));
    masked_diff(old, new, secrets, &change.path)
        + match (was, is) {
            (None | Some(false), Some(true)) => "\\ Made executable\n",
            (Some(true), Some(false)) => "\\ No longer executable\n",
            _ => "",
        }
}

fn unreadable(cause: std::io::Error) -> Error {
    Error::review(format_args!("cannot use the held changes: {cause}"))
}
