//! What can fail outside a tool call. A tool's failure is a result, never one of these.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use crate::Notice;

/// Why something could not be set up, changed or run. The message names the cause and the fix.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    pub(crate) notices: Vec<Notice>,
}

/// What an [`Error`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// An option, a setting, a grant or a custom tool is wrong.
    InvalidOptions,
    /// The sandbox cannot be set up on this machine.
    SandboxUnavailable,
    /// The program does not exist in the sandbox. A shell would exit with 127.
    NotFound,
    /// The program cannot be executed. A shell would exit with 126.
    NotExecutable,
    /// The folder to start in cannot be entered in the sandbox.
    BadDirectory,
    /// An argument or a variable cannot be passed to any program.
    InvalidCommand,
    /// What undo needs cannot be kept or read.
    Undo,
    /// A held change cannot be read, accepted or rejected.
    Review,
    /// The operating system refused a pipe, a terminal or a thread.
    Io,
    /// A session cannot be listed or reached, or its log cannot be read.
    Control,
    /// A draft is busy, or cannot be made, read or merged.
    Draft,
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// What the error is about.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// For a program that did not start: what the sandbox withheld from it.
    pub fn notices(&self) -> &[Notice] {
        &self.notices
    }

    pub(crate) fn new(kind: ErrorKind, cause: impl Display) -> Self {
        Self {
            kind,
            message: cause.to_string(),
            notices: Vec::new(),
        }
    }

    pub(crate) fn invalid(cause: impl Display) -> Self {
        Self::new(ErrorKind::InvalidOptions, cause)
    }

    pub(crate) fn undo(cause: impl Display) -> Self {
        Self::new(ErrorKind::Undo, cause)
    }

    pub(crate) fn review(cause: impl Display) -> Self {
        Self::new(ErrorKind::Review, cause)
    }
}

impl From<std::io::Error> for Error {
    fn from(cause: std::io::Error) -> Self {
        Self::new(ErrorKind::Io, cause)
    }
}

impl From<pinfold_sandbox::Error> for Error {
    fn from(cause: pinfold_sandbox::Error) -> Self {
        use pinfold_sandbox::ErrorKind as Cause;
        let kind = match cause.kind() {
            Cause::NotFound => ErrorKind::NotFound,
            Cause::NotExecutable => ErrorKind::NotExecutable,
            Cause::BadDirectory => ErrorKind::BadDirectory,
            Cause::InvalidCommand => ErrorKind::InvalidCommand,
            _ => ErrorKind::SandboxUnavailable,
        };
        Self::new(kind, cause)
    }
}
