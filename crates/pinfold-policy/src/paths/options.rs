//! What the user asked for.

use std::path::PathBuf;
use std::sync::Arc;

use crate::draft::Draft;
use crate::{Source, Variables};

/// The name, in `accept_loss`, of the promise that no writable root holds the home folder.
pub const HOME_PROMISE: &str = "home_not_writable";

/// A path that the user named, and where they named it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PathEntry {
    /// Absolute, or relative to the workspace.
    pub path: PathBuf,
    /// Where it was named.
    pub source: Source,
}

impl PathEntry {
    /// Pairs a path with its source.
    pub fn new(path: impl Into<PathBuf>, source: Source) -> Self {
        Self {
            path: path.into(),
            source,
        }
    }
}

/// A bare path comes from [`Source::Library`].
impl<P: Into<PathBuf>> From<P> for PathEntry {
    fn from(path: P) -> Self {
        Self::new(path, Source::Library)
    }
}

/// What [`Paths::open`](crate::Paths::open) makes a policy from. Relative paths start at the
/// workspace.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PathOptions {
    /// Readable and writable. It must be a folder.
    pub workspace: PathBuf,
    /// The draft of it that takes its place.
    pub draft: Option<Arc<Draft>>,
    /// Who chose the workspace.
    pub workspace_source: Source,
    /// Readable. They must exist.
    pub read_roots: Vec<PathEntry>,
    /// Readable and writable. They must exist.
    pub writable_roots: Vec<PathEntry>,
    /// Neither readable nor writable.
    pub hidden: Vec<PathEntry>,
    /// Not writable. This grants no reading.
    pub read_only: Vec<PathEntry>,
    /// Lets the file tools, but not commands, leave the roots.
    pub allow_outside_workspace: bool,
    /// Where the workspace is part of a repository, makes the rest readable and lets git commit.
    pub whole_repository: Option<Source>,
    /// Makes every root a read root, scratch folders excepted.
    pub no_writable_roots: bool,
    /// The settings files that were loaded. They are hidden.
    pub settings_files: Vec<PathBuf>,
    /// Replaces `<workspace>/.pinfold`.
    pub config_root: Option<PathBuf>,
    /// Holds history, in `sessions`. The default is the config root.
    pub state_dir: Option<PathBuf>,
    /// Built-in entries to lift, such as `.envrc` or `~/.npmrc`.
    pub unprotect: Vec<PathEntry>,
    /// Promises that may be broken. Only [`HOME_PROMISE`] matters here.
    pub accept_loss: Vec<String>,
    /// Which of the workspace's private homes commands get. With `None`, theirs ends with the sandbox.
    pub private_home: Option<String>,
    /// More programs and folders that commands get as they get a toolchain. They need not exist.
    pub programs: Vec<PathBuf>,
    /// More folders that commands get as they get a package cache. They need not exist.
    pub caches: Vec<PathBuf>,
    /// More files that are hidden as credentials are.
    pub credentials: Vec<PathBuf>,
    /// Credentials at whose path the private home has a file of its own, which commands may change.
    /// They are hidden only where something would show the user's.
    pub shadowed: Vec<PathBuf>,
    /// A wrapped agent's own files, resolved. It gets copies, so no root of the user's may open them.
    pub reserved: Vec<PathBuf>,
    /// The user's variables, unfiltered: they locate the home folder, credentials and toolchains.
    pub variables: Variables,
}

impl PathOptions {
    /// The defaults, with this process's variables.
    pub fn new(workspace: impl Into<PathBuf>) -> Self {
        Self {
            workspace: workspace.into(),
            draft: None,
            workspace_source: Source::Default,
            read_roots: Vec::new(),
            writable_roots: Vec::new(),
            hidden: Vec::new(),
            read_only: Vec::new(),
            allow_outside_workspace: false,
            whole_repository: None,
            no_writable_roots: false,
            settings_files: Vec::new(),
            config_root: None,
            state_dir: None,
            unprotect: Vec::new(),
            accept_loss: Vec::new(),
            private_home: None,
            programs: Vec::new(),
            caches: Vec::new(),
            credentials: Vec::new(),
            shadowed: Vec::new(),
            reserved: Vec::new(),
            variables: Variables::from_process(),
        }
    }
}
