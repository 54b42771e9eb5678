//! Why a policy could not be made or kept current.

/// Why a policy could not be made or kept current. The message names the cause and the fix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A root is missing, unreachable or of the wrong type.
    BadRoot,
    /// A root was refused for what it would open.
    UnsafeRoot,
    /// An option makes no sense.
    BadOption,
    /// Rules on disk cannot be read or understood, so nothing may run.
    BadRules,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
        }
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}
