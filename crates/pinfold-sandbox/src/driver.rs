//! The seam between what confines processes and what supervises them.
//!
//! A backend has two halves. Its [`Driver`] lives in the host and turns the policy into requests.
//! Its [`Server`](crate::helper::mount_helper::Server) lives in the mount helper and carries them
//! out; chiefly, it forks an init and confines it.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pinfold_policy::compat::{Compat, StandIns};
use pinfold_policy::held::Held;
use pinfold_policy::{Access, PathPolicy, Paths};

use crate::error::Step;
use crate::mount_helper::MountHelper;
use crate::notices::Notices;
use crate::{Command, Config, Error, Result};

/// What a driver works with, for the life of one sandbox.
#[derive(Clone)]
pub(crate) struct Context {
    pub(crate) paths: Paths,
    pub(crate) held: Held,
    pub(crate) config: Arc<Config>,
    pub(crate) helper: Arc<MountHelper>,
    pub(crate) notices: Notices,
    pub(crate) stand_ins: Arc<StandIns>,
    #[cfg(target_os = "linux")]
    pub(crate) edits: Arc<crate::monitor::edits::Edits>,
    /// The commands' `$TMPDIR`.
    pub(crate) tmpdir: PathBuf,
    /// The terminal of the attached command that the sandbox starts for.
    pub(crate) terminal: Option<PathBuf>,
}

impl Context {
    /// The files that tools get, kept in `runtime_dir`.
    pub(crate) fn compat(&self, runtime_dir: &Path) -> Result<Compat> {
        Compat::new(runtime_dir, &self.paths, self.config.signing).step("prepare files for tools")
    }

    /// Has the policy protect by mounts or rules what a monitor would hold, and returns it.
    pub(crate) fn do_without_monitor(&self) -> Result<Arc<PathPolicy>> {
        self.paths.do_without_monitor().map_err(Error::unavailable)
    }
}

/// The host's half of a backend. It is dropped when its sandbox has ended.
pub(crate) trait Driver: Send {
    /// Starts a confined init on `socket`.
    fn start(&mut self, policy: &PathPolicy, sealed: bool, socket: OwnedFd) -> Result<()>;

    /// Makes running processes obey `policy`. Called before each command and on each change.
    fn sync(&mut self, policy: &PathPolicy) -> Result<Synced>;

    /// Whether the latest init of this kind cannot give new commands all that `policy` asks for.
    fn is_outdated(&self, _policy: &PathPolicy, _sealed: bool) -> bool {
        false
    }

    /// Whether the backend sees each write of an unsealed command. `None` until it can tell.
    fn is_monitored(&self) -> Option<bool> {
        Some(false)
    }

    /// Looks at what commands have done, and leaves notices. Called after each command.
    fn settle(&mut self, _policy: &PathPolicy) {}

    /// The Landlock ruleset or the Seatbelt profile that `command` starts under.
    fn restriction(&self, _policy: &PathPolicy, _command: &Command) -> Result<Option<OwnedFd>> {
        Ok(None)
    }

    /// Variables that commands need under this backend. An empty value removes one.
    fn variables(&self, _policy: &PathPolicy) -> Vec<(OsString, OsString)> {
        Vec::new()
    }

    /// The private folder in which commands find `path`: their name for it, and a handle.
    fn view(&mut self, _path: &Path) -> Option<(PathBuf, OwnedFd)> {
        None
    }
}

pub(crate) enum Synced {
    Applied,
    /// Running processes hold something that the policy no longer gives, so they must end.
    Withdrawn,
}

/// What a policy's roots gave to commands.
#[derive(Default, PartialEq)]
pub(crate) struct Given(Vec<(PathBuf, Access)>);

impl Given {
    pub(crate) fn by(policy: &PathPolicy) -> Self {
        let access = |path: &PathBuf| (path.clone(), policy.judge_for_commands(path).access);
        Self(policy.roots().iter().map(|it| access(&it.path)).collect())
    }

    /// A process keeps what it has opened, so a root cannot be taken back from a running one.
    pub(crate) fn is_withdrawn(&self, policy: &PathPolicy) -> bool {
        self.0.iter().any(|(path, had)| {
            let has = policy.judge_for_commands(path).access;
            (had.can_read() && !has.can_read()) || (had.can_write() && !has.can_write())
        })
    }
}
