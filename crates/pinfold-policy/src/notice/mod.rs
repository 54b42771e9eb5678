//! What the user or the model should be told, as values.
//!
//! The policy, the sandbox and the gate each name a [`Cause`], and make a [`Notice`] of it. Only
//! `wording` turns one into English. Applications see the notice's methods, and never its cause.

mod cause;
mod wording;

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::{Grant, PathPolicy, Secrets};
pub use cause::{Cause, Remedy};
pub use wording::how_to_grant;
pub(crate) use wording::quoted;

/// Something that the sandbox refused, lost or found. It displays as advice for a person or a
/// model. Commands choose its paths and hosts, so escape it before showing it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    cause: Cause,
    subject: Subject,
    grant: Option<Grant>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Subject {
    None,
    Path { path: PathBuf, shown: String },
    Host(String),
}

/// What a [`Notice`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NoticeKind {
    /// A command could not read or write a path, because no root lets it.
    PathRefused,
    /// A command could not read or change a protected path. No grant lifts that.
    PathProtected,
    /// A command that failed had asked for a credential, a variable or a user namespace.
    Withheld,
    /// The gate refused a connection.
    ConnectionRefused,
    /// A connection that was not refused did not come about.
    ConnectionFailed,
    /// A change to something that the host would run waits for `pinfold review`.
    Held,
    /// Something appeared or changed that the host would run or obey. The user should review it.
    Planted,
    /// What a command wrote did not reach the real file.
    WriteDiscarded,
    /// A limit was reached, and a command was killed or its output was dropped.
    LimitReached,
    /// A call deleted history or files that git cannot give back. Undo restores them.
    Destroyed,
    /// Undo could not keep something, so the write failed or cannot be taken back.
    NotKept,
    /// The sandbox had to be recreated, so its jobs and temporary state are gone.
    SandboxRecreated,
    /// The sandbox protects less, or offers less, than it usually does.
    Degraded,
    /// A setting or the workspace will not work as the user probably expects.
    Misconfigured,
}

impl Notice {
    /// What it is about.
    pub fn kind(&self) -> NoticeKind {
        self.cause.kind()
    }

    /// The absolute path that it concerns, if there is one.
    pub fn path(&self) -> Option<&Path> {
        match &self.subject {
            Subject::Path { path, .. } => Some(path),
            Subject::Host(_) | Subject::None => None,
        }
    }

    /// The destination that it concerns, as `host:port`, if there is one.
    pub fn host(&self) -> Option<&str> {
        match &self.subject {
            Subject::Host(host) => Some(host),
            Subject::Path { .. } | Subject::None => None,
        }
    }

    /// The grant that would help, if one would.
    pub fn grant(&self) -> Option<&Grant> {
        self.grant.as_ref()
    }

    pub(crate) fn with_grant(self, grant: Grant) -> Self {
        let grant = Some(grant);
        Self { grant, ..self }
    }
}

impl From<Cause> for Notice {
    fn from(cause: Cause) -> Self {
        cause.about(Subject::None, None)
    }
}

impl Cause {
    /// The cause behind `notice`.
    pub fn of(notice: &Notice) -> &Self {
        &notice.cause
    }

    /// A notice that names `path` in full.
    pub fn at(self, path: impl Into<PathBuf>) -> Notice {
        let path = path.into();
        let shown = path.display().to_string();
        self.about(Subject::Path { path, shown }, None)
    }

    /// A notice about a connection to `destination`, and the rule that would open it.
    pub fn connecting(self, destination: String, rule: Option<String>) -> Notice {
        self.about(Subject::Host(destination), rule.map(Grant::Host))
    }

    fn about(self, subject: Subject, grant: Option<Grant>) -> Notice {
        Notice {
            cause: self,
            subject,
            grant,
        }
    }
}

impl PathPolicy {
    /// A notice that names `path` as [`Self::display`] does.
    pub fn notice(&self, cause: Cause, path: &Path) -> Notice {
        let (path, shown) = (path.to_owned(), self.display(path));
        cause.about(Subject::Path { path, shown }, None)
    }
}

impl Secrets {
    /// `notice` with every secret replaced. A grant that names a secret is dropped.
    pub fn mask_notice(&self, notice: Notice) -> Notice {
        let holds_secret = |text: &str| matches!(self.mask(text), Cow::Owned(_));
        let text = notice.to_string();
        let path = notice.path().map(Path::to_string_lossy).unwrap_or_default();
        // The text shortens and quotes paths, so a secret need not show in it.
        if !holds_secret(&text) && !holds_secret(&path) {
            return notice;
        }
        let subject = match &notice.subject {
            Subject::None => Subject::None,
            Subject::Host(host) => Subject::Host(self.mask(host).into()),
            Subject::Path { shown, .. } => Subject::Path {
                path: self.mask(&path).into_owned().into(),
                shown: self.mask(shown).into(),
            },
        };
        let cause = Cause::Masked(notice.kind(), self.mask(&text).into());
        let grant = notice.grant.filter(|it| !holds_secret(&it.to_string()));
        cause.about(subject, grant)
    }
}
