//! The date, the system and the state of git, for the system prompt.

use std::fmt;
use std::io::Read;
use std::time::Duration;

use pinfold_files::Dir;
use serde::{Deserialize, Serialize};

use crate::{Child, Command, Sandbox};

/// The first request waits for git, and no longer than this.
const PATIENCE: Duration = Duration::from_secs(3);
const LONGEST_BRANCH: usize = 80;

/// History stores them, so that a resumed session keeps its prompt. A repository can ship history,
/// so they display with no room for a sentence.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Facts {
    /// Since 1970, in UTC.
    day: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    git: Option<Git>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Git {
    /// `None` when `HEAD` is detached.
    branch: Option<String>,
    /// How many paths `git status` lists, if that is known.
    changed: Option<u64>,
}

impl Facts {
    /// It blocks. `may_run` says whether this agent has commands at all.
    pub(crate) fn gather(sandbox: &Sandbox, may_run: bool) -> Self {
        let now = std::time::SystemTime::UNIX_EPOCH.elapsed();
        Self {
            day: (now.unwrap_or_default().as_secs() / 86_400) as u32,
            git: head(sandbox).map(|head| Git {
                branch: (head.trim().strip_prefix("ref: refs/heads/"))
                    .map(|it| sandbox.secrets().mask(it).into()),
                // A repository's config can make `git status` run a program.
                changed: (may_run && sandbox.is_confined())
                    .then(|| count_changes(sandbox))
                    .flatten(),
            }),
        }
    }
}

fn head(sandbox: &Sandbox) -> Option<String> {
    let policy = sandbox.paths().current();
    let around = (policy.repositories().iter()).filter(|it| {
        (it.work_tree.as_ref()).is_some_and(|top| policy.workspace().starts_with(top))
    });
    let git_dir = &around.max_by_key(|it| &it.work_tree)?.git_dir;
    if !policy
        .judge_for_commands(&git_dir.join("HEAD"))
        .access
        .can_read()
    {
        return None;
    }
    let (file, mut head) = (Dir::open(git_dir).ok()?.read("HEAD").ok()?, String::new());
    file.take(1024).read_to_string(&mut head).ok()?;
    Some(head)
}

fn count_changes(sandbox: &Sandbox) -> Option<u64> {
    let git = Command::new("git").args(["--no-optional-locks", "status", "--porcelain"]);
    let mut child = Child::start(sandbox, git.sealed(true).timeout(PATIENCE)).ok()?;
    let mut lines = 0;
    let status = child.stream(|stream, bytes| {
        if stream == crate::Stream::Stdout {
            lines += memchr::memchr_iter(b'\n', bytes).count() as u64;
        }
    });
    status.ok()?.success().then_some(lines)
}

impl fmt::Display for Facts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use std::env::consts::{ARCH, OS};
        let midnight = time::OffsetDateTime::from_unix_timestamp(i64::from(self.day) * 86_400);
        let date = midnight.unwrap_or(time::OffsetDateTime::UNIX_EPOCH).date();
        write!(f, "Date: {date} (UTC). System: {OS} {ARCH}. Git: ")?;
        let Some(Git { branch, changed }) = &self.git else {
            return f.write_str("no repository.");
        };
        match branch {
            Some(name) => {
                let word = name.chars().take_while(|c| !c.is_whitespace());
                write!(
                    f,
                    "branch {:?}",
                    String::from_iter(word.take(LONGEST_BRANCH))
                )?;
            }
            None => f.write_str("detached HEAD")?,
        }
        match changed {
            Some(0) => f.write_str(", clean at the start."),
            Some(count) => write!(f, ", {count} uncommitted path(s) at the start."),
            None => f.write_str("."),
        }
    }
}
