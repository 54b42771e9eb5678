//! Why a command did not run.

use std::{fmt, io};

use serde::{Deserialize, Serialize};

/// The result of this crate's operations.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a command did not run. The message names the cause and, where there is one, the fix.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The kinds of [`Error`] that callers tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The sandbox could not be set up.
    Unavailable,
    /// This machine does not offer the backend at all, so another may be worth a try.
    Unsupported,
    /// The program does not exist in the sandbox; a shell exits with 127.
    NotFound,
    /// The program could not be executed; a shell exits with 126.
    NotExecutable,
    /// The folder to start in cannot be entered in the sandbox.
    BadDirectory,
    /// An argument or a variable cannot be passed to any program.
    InvalidCommand,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        let message = message.to_string();
        Self { kind, message }
    }

    pub(crate) fn unavailable(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    /// What kind of error this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

pub(crate) fn ended() -> Error {
    Error::unavailable("the sandbox has ended")
}

/// Names the step of the setup that failed.
pub(crate) trait Step<T> {
    /// `action` completes "cannot …".
    fn step(self, action: impl fmt::Display) -> Result<T>;
}

impl<T, E: Into<io::Error>> Step<T> for Result<T, E> {
    fn step(self, action: impl fmt::Display) -> Result<T> {
        self.map_err(|cause| Error::unavailable(format_args!("cannot {action}: {}", cause.into())))
    }
}
