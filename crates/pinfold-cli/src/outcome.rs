//! How a subcommand ends.

use std::fmt::Display;
use std::process::{ExitCode, ExitStatus};

use crate::console;

/// A status to exit with, or a failure to report first.
pub(crate) type Outcome<T = Status> = Result<T, Failure>;

/// An exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Status(pub(crate) u8);

impl Status {
    pub(crate) const SUCCESS: Self = Self(0);
    /// An error result, or a failed run.
    pub(crate) const FAILED: Self = Self(1);
    /// Bad usage or settings.
    pub(crate) const USAGE: Self = Self(2);
    pub(crate) const SANDBOX_UNAVAILABLE: Self = Self(125);
    pub(crate) const NOT_EXECUTABLE: Self = Self(126);
    pub(crate) const NOT_FOUND: Self = Self(127);
    pub(crate) const INTERRUPTED: Self = Self(130);
    pub(crate) const BROKEN_PIPE: Self = Self(141);
}

/// As a shell reports it.
impl From<ExitStatus> for Status {
    fn from(status: ExitStatus) -> Self {
        u8::try_from(pinfold::exit_code(status)).map_or(Self::FAILED, Self)
    }
}

impl From<Status> for ExitCode {
    fn from(status: Status) -> Self {
        status.0.into()
    }
}

/// Why a subcommand gave up.
#[derive(Debug)]
pub(crate) struct Failure {
    status: Status,
    message: String,
}

impl Failure {
    pub(crate) fn new(status: Status, message: impl Display) -> Self {
        let message = message.to_string();
        Self { status, message }
    }

    pub(crate) fn usage(message: impl Display) -> Self {
        Self::new(Status::USAGE, message)
    }

    pub(crate) fn failed(message: impl Display) -> Self {
        Self::new(Status::FAILED, message)
    }

    /// Tells the user, on stderr.
    pub(crate) fn report(self) -> Status {
        console::notice(&self.message);
        self.status
    }
}

impl From<pinfold::Error> for Failure {
    fn from(error: pinfold::Error) -> Self {
        match error.kind() {
            pinfold::ErrorKind::InvalidOptions => Self::usage(error),
            _ => Self::failed(error),
        }
    }
}
