//! The answer about one path, and its reason.

use std::fmt;
use std::path::PathBuf;

use crate::Source;

/// What may be done with a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    /// Outside every root. A grant would change that.
    Outside,
    /// Neither readable nor writable, whatever is granted.
    Hidden,
    /// Readable only.
    ReadOnly,
    /// Readable and writable.
    ReadWrite,
}

impl Access {
    /// Whether the path may be read.
    pub fn can_read(self) -> bool {
        matches!(self, Self::ReadOnly | Self::ReadWrite)
    }

    /// Whether the path may be written.
    pub fn can_write(self) -> bool {
        self == Self::ReadWrite
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Outside => "outside the roots",
            Self::Hidden => "hidden",
            Self::ReadOnly => "read-only",
            Self::ReadWrite => "read and write",
        })
    }
}

/// The kind of rule that decided. It displays as a noun phrase.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Rule {
    /// No rule covers the path.
    NoRoot,
    /// The workspace.
    Workspace,
    /// A writable root.
    WritableRoot,
    /// A read root.
    ReadRoot,
    /// The session's `$TMPDIR`.
    Scratch,
    /// Git's folder for the workspace, where it lies outside it.
    GitFolder,
    /// The file tools may leave the roots.
    OutsideAllowed,
    /// A root, while no root is writable.
    NoWritableRoots,
    /// A system folder.
    System,
    /// A toolchain.
    Toolchain,
    /// A package cache.
    Cache,
    /// A path that the user hid.
    Hidden,
    /// A line of `.pinfoldignore`.
    IgnoreFile,
    /// A path that the user made read-only.
    ReadOnly,
    /// Pinfold's settings, trust records and checkpoints.
    Settings,
    /// Stored sessions.
    History,
    /// Credentials.
    Credentials,
    /// A file that holds a secret which is lent.
    Lent,
    /// A credential file in which commands see placeholders.
    Placeholders,
    /// Git's hooks.
    GitHooks,
    /// One of git's config files.
    GitConfig,
    /// A file that tells git where its hooks and config are.
    GitPointer,
    /// Something else that the host would later run or obey unasked.
    RunByHost,
    /// The real workspace, from a draft of it.
    Origin,
}

impl Rule {
    /// Whether it hides a file only for the sake of the secret values in it.
    pub(crate) fn hides_values(self) -> bool {
        matches!(self, Self::Lent | Self::Placeholders)
    }

    /// Whether this rule holds against every grant.
    pub fn is_protection(self) -> bool {
        self.can_be_unprotected()
            || matches!(
                self,
                Self::Hidden
                    | Self::IgnoreFile
                    | Self::ReadOnly
                    | Self::Settings
                    | Self::History
                    | Self::Lent
                    | Self::Placeholders
                    | Self::Origin
            )
    }

    /// Whether `sandbox.unprotect` can lift this rule.
    pub fn can_be_unprotected(self) -> bool {
        self == Self::Credentials || self.is_host_run()
    }

    /// Whether this rule is about something that the host would run.
    pub fn is_host_run(self) -> bool {
        matches!(
            self,
            Self::GitHooks | Self::GitConfig | Self::GitPointer | Self::RunByHost
        )
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoRoot => "no root holds it",
            Self::Workspace => "the workspace",
            Self::WritableRoot => "a writable root",
            Self::ReadRoot => "a read root",
            Self::Scratch => "the session's temporary folder",
            Self::GitFolder => "git's folder for the workspace",
            Self::OutsideAllowed => "the file tools may leave the roots",
            Self::NoWritableRoots => "no root is writable under --read-only",
            Self::System => "a system folder",
            Self::Toolchain => "a toolchain",
            Self::Cache => "a package cache",
            Self::Hidden => "a hidden path",
            Self::IgnoreFile => "listed in .pinfoldignore",
            Self::ReadOnly => "a read-only path",
            Self::Settings => "Pinfold's settings and records",
            Self::History => "Pinfold's session history",
            Self::Credentials => "credentials",
            Self::Lent => "it holds a secret that is lent",
            Self::Placeholders => {
                "commands see placeholders for its secrets, unless --reveal names it"
            }
            Self::Origin => "the real workspace, which a draft does not reach",
            Self::GitHooks => "git hooks, which the host would run",
            Self::GitConfig => "git config, which can name programs that the host would run",
            Self::GitPointer => "it tells git where to find hooks and config",
            Self::RunByHost => "the host would later run or obey it unasked",
        })
    }
}

/// The access to one path, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Decision {
    /// What may be done.
    pub access: Access,
    /// The kind of rule that decided.
    pub rule: Rule,
    /// Where that rule came from.
    pub source: Source,
    /// The root or protected path that the rule names: the judged path, or a folder above it.
    pub origin: PathBuf,
}

impl Decision {
    /// Whether a write succeeds in the sandbox, and reaches the host only once it has been judged.
    pub fn is_held(&self) -> bool {
        self.access.can_write() && self.rule.is_host_run()
    }
}

/// For example `hidden: a hidden path (--hide)`.
impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.rule {
            Rule::NoRoot => self.access.fmt(f),
            rule if self.is_held() => write!(f, "held for review: {rule} ({})", self.source),
            rule => write!(f, "{}: {rule} ({})", self.access, self.source),
        }
    }
}
