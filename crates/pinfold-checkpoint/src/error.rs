//! Why a checkpoint or an undo failed.

use std::fmt;

/// A failure, as a sentence for the user.
#[derive(Clone, Debug)]
pub struct Error(String);

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

pub(crate) trait Context<T> {
    /// Says what could not be done, as in `cannot DOING: CAUSE`.
    fn cannot(self, doing: impl fmt::Display) -> Result<T, Error>;
}

impl<T, E: fmt::Display> Context<T> for Result<T, E> {
    fn cannot(self, doing: impl fmt::Display) -> Result<T, Error> {
        self.map_err(|cause| Error(format!("cannot {doing}: {cause}")))
    }
}
