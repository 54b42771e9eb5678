//! Starts commands, and decides which sandbox each runs in.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use pinfold_policy::compat::StandIns;
use pinfold_policy::held::Held;
use pinfold_policy::notice::Cause;
use pinfold_policy::{Notice, Paths, Watch};

use crate::driver::{Context, Synced};
use crate::error::Step;
use crate::helper::{folder, sweep};
use crate::mount_helper::{Closed, MountHelper};
use crate::notices::Notices;
use crate::protocol::Attachment;
use crate::sandbox::Sandbox;
use crate::{
    Backend, Child, Command, Config, Error, ErrorKind, Prefork, Result, attached, backend, lock,
};

/// Runs commands under a policy. It starts nothing until it is needed, and dropping it closes it.
pub struct Executor(Arc<Shared>);

struct Shared {
    paths: Paths,
    held: Held,
    config: Arc<Config>,
    notices: Notices,
    tmpdir: OnceLock<PathBuf>,
    is_monitored: OnceLock<bool>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    closed: bool,
    prefork: Option<Prefork>,
    /// Whether the policy was made for the next command, which then need not look at it all again.
    has_new_policy: bool,
    claim: Option<sweep::Claim>,
    /// Owns `tmpdir` whenever no session's sandbox does.
    spare: Option<Arc<MountHelper>>,
    session: Option<Arc<Sandbox>>,
    /// Without a session: the sandboxes of single commands, which their children keep alive.
    singles: Vec<Weak<Sandbox>>,
    /// The backend that has worked.
    backend: Option<Backend>,
    watch: Option<Watch>,
    terminal: Option<PathBuf>,
}

impl Executor {
    /// An executor for `paths`, which it follows as they change.
    pub fn new(paths: Paths, config: Config) -> Self {
        Self(Arc::new(Shared {
            held: Held::new(paths.clone(), config.journal.clone()),
            paths,
            config: Arc::new(config),
            notices: Notices::default(),
            tmpdir: OnceLock::new(),
            is_monitored: OnceLock::new(),
            state: Mutex::default(),
        }))
    }

    /// As [`Self::new`], for a caller that has just opened `paths` and will run a command at once.
    pub fn with_prefork(paths: Paths, config: Config, prefork: Prefork) -> Self {
        let prefork = Some(prefork).filter(|started| started.suits(&config));
        let executor = Self::new(paths, config);
        *lock(&executor.0.state) = State {
            prefork,
            has_new_policy: true,
            ..State::default()
        };
        executor
    }

    /// The host folder that is `$TMPDIR` for a session's commands. Without a session, each
    /// command's `$TMPDIR` is a folder inside it.
    ///
    /// The first call creates it and makes it a writable root. It is removed when the executor
    /// closes or the host process dies.
    pub fn tmpdir(&self) -> Result<&Path> {
        match self.0.tmpdir.get() {
            Some(tmpdir) => Ok(tmpdir),
            None => self.0.make_tmpdir(&mut lock(&self.0.state)),
        }
    }

    /// Starts a command in a new session, away from the host's terminal.
    pub fn spawn(&self, command: Command) -> Result<Child> {
        self.tmpdir()?;
        self.0.watch();
        self.launch(command, None)
    }

    /// Runs a command in place of this process: it gets the standard streams and the terminal,
    /// signals are passed on to it, and when it is stopped, so is this process.
    ///
    /// Signals belong to the whole process, so run one at a time. A program that handles any of
    /// them itself must install its handlers before the first call.
    ///
    /// `lasts` is called once the command has run for more than a moment.
    pub fn run_attached(&self, command: Command, lasts: impl FnOnce()) -> Result<ExitStatus> {
        lock(&self.0.state).terminal = attached::terminal();
        let launch = |command, attachment| self.launch(command, Some(attachment));
        attached::run(command, launch, || {
            self.0.watch();
            // The watch reports only what changes from now on.
            self.0.sync(&mut lock(&self.0.state));
            lasts();
        })
    }

    /// Starts the session's sandbox ahead of [`Self::run_attached`]. Returns where its private home
    /// is kept and where commands have that, unless it ends with the sandbox or there is none.
    ///
    /// Commands decide what is in it, so follow no symlink there.
    pub fn attach_home(&self) -> Result<Option<(PathBuf, PathBuf)>> {
        lock(&self.0.state).terminal = attached::terminal();
        self.0.sandbox(false)?;
        let policy = self.0.paths.current();
        Ok(self
            .backend()
            .and_then(|it| crate::home::places(&policy, it)))
    }

    /// Applies the policy to running commands now. Each `spawn` does this too.
    pub fn sync(&self) -> Result<()> {
        self.0.paths.refresh().map_err(Error::unavailable)?;
        self.0.sync(&mut lock(&self.0.state));
        Ok(())
    }

    /// The backend that commands run on, once one has started.
    pub fn backend(&self) -> Option<Backend> {
        lock(&self.0.state).backend
    }

    /// Whether [`Config::journal`] hears of each write, and not only of each command. It is known
    /// once a sandbox has started for a command that is not sealed, and is false with no journal.
    pub fn is_monitored(&self) -> Option<bool> {
        self.0.is_monitored.get().copied()
    }

    /// Whether the session's sandbox runs, and has a monitor.
    pub fn has_monitor(&self) -> bool {
        let session = lock(&self.0.state).session.clone();
        session.is_some_and(|it| it.has_monitor() == Some(true))
    }

    /// The changes to host-run files, which the file tools have to share with commands.
    pub fn held(&self) -> &Held {
        &self.0.held
    }

    /// What the user should know, such as that jobs were lost or that a change waits for review.
    /// Call it after each command. Each notice is returned once.
    pub fn take_notices(&self) -> Vec<Notice> {
        let sandboxes = lock(&self.0.state).sandboxes();
        // First, since an edit may be held.
        sandboxes.iter().for_each(|sandbox| sandbox.save_edits());
        let mut notices = self.0.held.settle();
        sandboxes.iter().for_each(|sandbox| sandbox.settle());
        notices.extend(self.0.notices.take());
        notices.extend(self.0.paths.take_notices());
        notices
    }

    /// Where `path` lies in a folder that is private to the session, such as its `/tmp` or a
    /// package cache: that folder as commands name it, and a handle on it.
    ///
    /// Commands control what is inside, so resolve beneath the handle and follow no symlink out.
    pub fn command_view(&self, path: &Path) -> Option<(PathBuf, OwnedFd)> {
        let session = lock(&self.0.state).session.clone()?;
        session.view(path)
    }

    /// Ends every process and removes `$TMPDIR`. Nothing runs afterwards.
    pub fn close(&self) {
        let closed = State {
            closed: true,
            ..State::default()
        };
        let mut state = std::mem::replace(&mut *lock(&self.0.state), closed);
        for sandbox in state.sandboxes() {
            sandbox.close(false);
        }
        let was_open = !state.closed;
        drop(state);
        // For what jobs did after the last command. Whatever waits is still there for the review.
        self.0.held.settle();
        // Left only if its mount helper died.
        if was_open && let Some(tmpdir) = self.0.tmpdir.get() {
            folder::remove(tmpdir);
        }
    }

    fn launch(&self, command: Command, attachment: Option<Attachment>) -> Result<Child> {
        self.tmpdir()?;
        if !std::mem::take(&mut lock(&self.0.state).has_new_policy) {
            self.0.paths.refresh().map_err(Error::unavailable)?;
        }
        self.0.held.refresh().step("read the held changes")?;
        let sandbox = self.0.sandbox(command.sealed)?;
        let spawned = sandbox.spawn(command, attachment);
        if let Some(is_monitored) = sandbox.is_monitored() {
            self.0.is_monitored.get_or_init(|| is_monitored);
        }
        spawned
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        self.close();
    }
}

impl Shared {
    fn make_tmpdir(&self, state: &mut State) -> Result<&Path> {
        if state.closed {
            return Err(Error::unavailable("the session is closed"));
        }
        if let Some(tmpdir) = self.tmpdir.get() {
            return Ok(tmpdir);
        }
        let Prefork { helper, tmpdir, .. } = match state.prefork.take() {
            Some(started) => started,
            None => Prefork::idle(&self.config)?,
        };
        self.paths
            .add_scratch(tmpdir.path())
            .map_err(Error::unavailable)?;
        state.spare = helper.map(Arc::new);
        state.claim = sweep::claim(tmpdir.path());
        Ok(self.tmpdir.get_or_init(|| tmpdir.keep()))
    }

    /// A sandbox that obeys the current policy.
    fn sandbox(&self, sealed: bool) -> Result<Arc<Sandbox>> {
        let mut state = lock(&self.state);
        let tmpdir = self.make_tmpdir(&mut state)?;
        self.sync(&mut state);
        if let Some(session) = &state.session {
            return Ok(Arc::clone(session));
        }
        let sandbox = Arc::new(self.start(&mut state, tmpdir, sealed)?);
        if self.config.session {
            state.session = Some(Arc::clone(&sandbox));
        } else {
            state.singles.push(Arc::downgrade(&sandbox));
        }
        Ok(sandbox)
    }

    /// Follows the policy between commands too, for the sake of running jobs.
    fn watch(self: &Arc<Self>) {
        let mut state = lock(&self.state);
        if state.watch.is_some() || state.closed {
            return;
        }
        let shared = Arc::downgrade(self);
        let watch = self.paths.watch(move || {
            if let Some(shared) = shared.upgrade() {
                shared.sync(&mut lock(&shared.state));
            }
        });
        let tell =
            |error: &std::io::Error| self.notices.push(Cause::NoWatchThread(error.to_string()));
        state.watch = watch.inspect_err(tell).ok();
    }

    /// Starts a sandbox on the first backend that this machine has.
    fn start(&self, state: &mut State, tmpdir: &Path, sealed: bool) -> Result<Sandbox> {
        let mut refusals = Vec::new();
        for backend in backend::candidates(state.backend.unwrap_or(self.config.backend)) {
            let context = self.context(state, tmpdir)?;
            let helper = Arc::clone(&context.helper);
            let error = match Sandbox::start(backend, context, sealed) {
                Ok(sandbox) => {
                    if let Some(refusal) = refusals.first() {
                        let cause =
                            Cause::Fallback(backend.to_string(), ToString::to_string(refusal));
                        self.notices.push(cause);
                    }
                    if state.backend.is_none() && backend != Backend::Namespaces {
                        self.relocate_draft()?;
                    }
                    state.backend = Some(backend);
                    return Ok(sandbox);
                }
                Err(error) => error,
            };
            // A mount helper that got half way is of no use to another attempt.
            self.mind_tmpdir(state, helper.close(self.config.session));
            refusals.push(error.to_string());
            if error.kind() != ErrorKind::Unsupported {
                return Err(Error::unavailable(refusals.join("; ")));
            }
        }
        Err(Error::new(ErrorKind::Unsupported, refusals.join("; ")))
    }

    /// For a backend that cannot put a draft at the workspace's path.
    fn relocate_draft(&self) -> Result<()> {
        if let Some(draft) = self.paths.current().draft() {
            draft.relocate().step("point the draft's tools at it")?;
            self.notices.push(Cause::DraftElsewhere.at(draft.tree()));
        }
        Ok(())
    }

    fn context(&self, state: &mut State, tmpdir: &Path) -> Result<Context> {
        let (helper, tmpdir) = if self.config.session {
            let helper = match state.spare.take().filter(|spare| !spare.has_exited()) {
                Some(spare) => spare,
                None => Arc::new(MountHelper::start(&self.config, tmpdir)?),
            };
            (helper, tmpdir.to_owned())
        } else {
            let own = (folder::unused_path_in(tmpdir).and_then(folder::create))
                .step("create the command's $TMPDIR")?;
            (
                Arc::new(MountHelper::start(&self.config, own.path())?),
                own.keep(),
            )
        };
        Ok(Context {
            stand_ins: self.stand_ins().into(),
            #[cfg(target_os = "linux")]
            edits: Arc::new(crate::monitor::edits::Edits::new(
                self.paths.clone(),
                self.held.clone(),
                self.config.journal.clone(),
                self.notices.clone(),
            )),
            paths: self.paths.clone(),
            held: self.held.clone(),
            config: Arc::clone(&self.config),
            notices: self.notices.clone(),
            helper,
            tmpdir,
            terminal: state.terminal.clone(),
        })
    }

    /// New copies of the user's settings files, unless commands will read the files themselves.
    fn stand_ins(&self) -> StandIns {
        if self.config.backend == Backend::None {
            return StandIns::default();
        }
        let is_gated = self.config.network.gateway().is_some();
        let (copies, notices) = StandIns::new(&self.paths.current(), &self.config.env, is_gated);
        self.notices.extend(notices);
        copies
    }

    /// Brings every sandbox in line with the policy, and ends those that cannot follow it.
    fn sync(&self, state: &mut State) {
        for sandbox in state.sandboxes() {
            let is_adrift = sandbox.is_adrift();
            let cause = match (!is_adrift && sandbox.check()).then(|| sandbox.sync()) {
                None if is_adrift => "the workspace was moved or replaced".to_owned(),
                Some(Ok(Synced::Applied)) if sandbox.lacks_a_placeholder() => {
                    "a secret was lent from a file that commands read".to_owned()
                }
                Some(Ok(Synced::Applied)) => continue,
                Some(Ok(Synced::Withdrawn)) => "access to a path was withdrawn".to_owned(),
                Some(Err(error)) => error.to_string(),
                None => "its init process ended".to_owned(),
            };
            self.mind_tmpdir(state, sandbox.close(self.config.session));
            state
                .singles
                .retain(|single| single.as_ptr() != Arc::as_ptr(&sandbox));
            state.session = None;
            self.notices.push(Cause::Recreated(cause));
        }
    }

    /// Leaves a mount helper in charge of `tmpdir` before the `former` one lets go of it.
    fn mind_tmpdir(&self, state: &mut State, former: Option<Closed>) {
        if let (None, Some(tmpdir)) = (&state.spare, self.tmpdir.get()) {
            state.spare = MountHelper::start(&self.config, tmpdir).ok().map(Arc::new);
            folder::restore(tmpdir);
        }
        drop(former);
    }
}

impl State {
    fn sandboxes(&mut self) -> Vec<Arc<Sandbox>> {
        self.singles.retain(|single| single.strong_count() > 0);
        let singles = self.singles.iter().filter_map(Weak::upgrade);
        self.session.clone().into_iter().chain(singles).collect()
    }
}
