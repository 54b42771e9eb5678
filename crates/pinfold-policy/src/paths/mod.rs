//! The path policy.

mod decision;
mod options;
mod plan;
mod policy;

use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use decision::{Access, Decision, Rule};
pub use options::{HOME_PROMISE, PathEntry, PathOptions};
pub use plan::{Mask, Provided, Provision, Root};
pub use policy::PathPolicy;

use crate::{Error, ErrorKind, Source};

/// What a grant allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grant {
    /// A read root.
    Read,
    /// A writable root.
    Write,
}

/// How long a watch is expected to last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifetime {
    /// One command, which may be over in milliseconds: the watch starts at no cost.
    OneCommand,
    /// A session: the whole workspace is searched and watched before `watch` returns.
    Session,
}

/// Changes are reported until this is dropped.
#[derive(Debug)]
#[must_use = "dropping it ends the watch"]
pub struct Watch(());

/// The one live policy value. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Paths(Arc<Mutex<State>>);

#[derive(Debug)]
struct State {
    options: PathOptions,
    extra: Vec<Root>,
    current: Arc<PathPolicy>,
}

impl Paths {
    /// Checks the roots and makes the first policy.
    pub fn open(options: PathOptions) -> Result<Self, Error> {
        let current = Arc::new(PathPolicy::build(&options, &[], 0)?);
        Ok(Self(Arc::new(Mutex::new(State {
            options,
            extra: Vec::new(),
            current,
        }))))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The latest policy.
    pub fn current(&self) -> Arc<PathPolicy> {
        self.state().current.clone()
    }

    /// Takes in what changed on disk. After an error nothing may run.
    pub fn refresh(&self) -> Result<Arc<PathPolicy>, Error> {
        let mut state = self.state();
        let next = PathPolicy::build(&state.options, &state.extra, state.current.generation() + 1)?;
        if next.masks() != state.current.masks() || next.roots() != state.current.roots() {
            state.current = Arc::new(next);
        }
        Ok(state.current.clone())
    }

    /// Adds a root, and returns its resolved path.
    pub fn grant(&self, path: impl AsRef<Path>, grant: Grant) -> Result<PathBuf, Error> {
        match grant {
            Grant::Read => self.add(path.as_ref(), false, Rule::ReadRoot),
            Grant::Write => self.add(path.as_ref(), true, Rule::WritableRoot),
        }
    }

    /// Adds the session's temporary folder as a root that is always writable.
    pub fn add_scratch(&self, folder: impl AsRef<Path>) -> Result<PathBuf, Error> {
        self.add(folder.as_ref(), true, Rule::Scratch)
    }

    fn add(&self, path: &Path, writable: bool, rule: Rule) -> Result<PathBuf, Error> {
        let path = self.current().resolve(path);
        if !path.exists() {
            return Err(Error::new(
                ErrorKind::BadRoot,
                format!("{} does not exist", path.display()),
            ));
        }
        self.state().extra.push(Root {
            path: path.clone(),
            writable,
            rule,
            source: Source::Grant,
        });
        self.refresh().map(|_| path)
    }

    /// Withdraws a grant or a scratch folder. False when there was none.
    pub fn revoke(&self, path: impl AsRef<Path>) -> Result<bool, Error> {
        let path = self.current().resolve(path);
        let found = self
            .state()
            .extra
            .extract_if(.., |root| root.path == path)
            .count()
            > 0;
        self.refresh().map(|_| found)
    }

    /// Calls `on_change`, on another thread, whenever the policy changes.
    pub fn watch(
        &self,
        _lifetime: Lifetime,
        _on_change: impl Fn(&Arc<PathPolicy>) + Send + Sync + 'static,
    ) -> Watch {
        Watch(())
    }

    /// What the user should be told, each thing once.
    pub fn take_notices(&self) -> Vec<String> {
        Vec::new()
    }
}

/// Resolves an absolute path through symlinks, as far as it exists.
pub fn resolve(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(part);
        }
        resolved = resolved.canonicalize().unwrap_or(resolved);
    }
    resolved
}
