//! Failures of set-up and of grants. A tool's failure is a result, never one of these.

use std::fmt::Display;

/// Why a toolbox could not be built or changed. The message names the cause and the fix.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// What an [`Error`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An option, a grant or a custom tool is wrong.
    InvalidOptions,
    /// The sandbox cannot be set up on this machine.
    SandboxUnavailable,
}

impl Error {
    /// What the error is about.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    #[doc(hidden)]
    pub fn invalid(cause: impl Display) -> Self {
        Self {
            kind: ErrorKind::InvalidOptions,
            message: cause.to_string(),
        }
    }

    pub(crate) fn unavailable(cause: impl Display) -> Self {
        Self {
            kind: ErrorKind::SandboxUnavailable,
            message: cause.to_string(),
        }
    }
}
