//! Where a rule or a setting came from.

use std::fmt;
use std::path::PathBuf;

/// Where a rule or a setting came from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Source {
    /// Nobody chose otherwise.
    #[default]
    Default,
    /// One of Pinfold's own lists.
    BuiltIn,
    /// A line of a file.
    File {
        /// The file.
        path: PathBuf,
        /// The line, from 1.
        line: usize,
    },
    /// An environment variable, by name.
    Variable(String),
    /// A flag, by name, with its dashes.
    Flag(String),
    /// The program that embeds Pinfold.
    Library,
    /// A grant made during the session.
    Grant,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("default"),
            Self::BuiltIn => f.write_str("built in"),
            Self::File { path, line } => write!(f, "{}:{line}", path.display()),
            Self::Variable(name) => write!(f, "${name}"),
            Self::Flag(name) => f.write_str(name),
            Self::Library => f.write_str("library option"),
            Self::Grant => f.write_str("granted in this session"),
        }
    }
}
