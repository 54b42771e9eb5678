//! One live sandbox: a mount helper, its backend and its init processes.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, OsString};
use std::fmt::Display;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use pinfold_policy::notice::Cause;
use rustix::termios::isatty;

use crate::driver::{Context, Driver, Synced};
use crate::error::{Step, ended};
use crate::init::Init;
#[cfg(target_os = "linux")]
use crate::monitor::viewer;
use crate::mount_helper::Closed;
use crate::protocol::{Attachment, Launch, LaunchError, Placement, ToShim};
use crate::{Backend, Child, Command, Error, ErrorKind, Result, backend, lock};

/// Everything in it ends when it is closed or dropped.
pub(crate) struct Sandbox {
    backend: Backend,
    context: Context,
    /// The device and inode of the workspace that its processes are in.
    workspace: Option<(u64, u64)>,
    /// `None` once closed.
    live: Mutex<Option<Live>>,
}

struct Live {
    driver: Box<dyn Driver>,
    /// For ordinary commands and for sealed ones, each started when first needed.
    inits: [Option<Arc<Init>>; 2],
    /// They start no more commands, and go on with those that they have.
    retired: Vec<Arc<Init>>,
}

impl Sandbox {
    /// Sets up a sandbox that is ready for commands of one kind.
    pub(crate) fn start(backend: Backend, context: Context, sealed: bool) -> Result<Self> {
        let workspace = identity(context.paths.current().workspace());
        let mut live = Live {
            driver: backend::driver(backend, context.clone())?,
            inits: [None, None],
            retired: Vec::new(),
        };
        live.init(&context, sealed)?;
        Ok(Self {
            backend,
            context,
            workspace,
            live: Mutex::new(Some(live)),
        })
    }

    /// Brings the sandbox in line with the policy. If that fails, the caller must close it.
    pub(crate) fn sync(&self) -> Result<Synced> {
        let mut live = lock(&self.live);
        let live = live.as_mut().ok_or_else(ended)?;
        // Read under the lock, so that an older policy is never applied over a newer one.
        live.driver.sync(&self.context.paths.current())
    }

    /// Whether its processes are in a folder that is no longer the workspace, where no rule holds.
    pub(crate) fn is_adrift(&self) -> bool {
        self.backend != Backend::None
            && identity(self.context.paths.current().workspace()) != self.workspace
    }

    /// Whether its copies of the user's files lack a placeholder. They are made only at the start.
    pub(crate) fn lacks_a_placeholder(&self) -> bool {
        (self.context.stand_ins).are_outdated(&self.context.paths.current())
    }

    /// Collects the init processes' notices, and says whether the sandbox still runs.
    pub(crate) fn check(&self) -> bool {
        let runs = |live: &Live| live.inits().all(|init| init.check());
        let supervised = lock(&self.live).as_ref().is_some_and(runs);
        supervised && self.context.helper.is_alive()
    }

    pub(crate) fn spawn(
        self: &Arc<Self>,
        command: Command,
        attachment: Option<Attachment>,
    ) -> Result<Child> {
        let placement = match attachment {
            Some(attachment) => Placement::Attached(attachment),
            None if !command.terminal => Placement::Detached,
            None if command.stdin.as_ref().is_some_and(isatty) => Placement::Terminal,
            None => return Err(invalid("stdin is not a terminal")),
        };
        let mut guard = lock(&self.live);
        let live = guard.as_mut().ok_or_else(ended)?;
        let init = live.init(&self.context, command.sealed)?;
        let policy = self.context.paths.current();
        let restriction = live.driver.restriction(&policy, &command)?;
        let backend_variables = live.driver.variables(&policy);
        let is_monitored = live.driver.is_monitored() == Some(true);
        drop(guard);
        let cwd = match &command.cwd {
            Some(cwd) => policy.workspace().join(cwd),
            None => policy.workspace().to_owned(),
        };
        let cwd = match policy.draft() {
            Some(draft) if self.backend == Backend::Namespaces => draft.shown(&cwd).into_owned(),
            Some(draft) => draft.kept(&cwd).into_owned(),
            None => cwd,
        };
        let launch = ToShim::Launch(Launch {
            argv: std::iter::once(&command.program)
                .chain(&command.args)
                .map(|word| c_string("an argument", word.as_bytes()))
                .collect::<Result<_>>()?,
            env: self.environment(&cwd, backend_variables, &command)?,
            cwd: c_string("the folder's name", cwd.as_os_str().as_bytes())?,
            descriptors: 3 + usize::from(command.extra.is_some()),
            linger: self.context.config.session && !command.sealed,
            #[cfg(target_os = "linux")]
            is_viewer: is_monitored
                && viewer::is_needed(&self.context, command.program.as_ref(), || {
                    command.args.first().cloned()
                }),
            placement,
        });
        let stdio = [
            or_null(command.stdin)?,
            or_null(command.stdout)?,
            or_null(command.stderr)?,
        ];
        let fds = stdio.iter().chain(&command.extra).chain(&restriction);
        let fds: Vec<_> = fds.map(AsFd::as_fd).collect();
        if !command.sealed || self.backend == Backend::None {
            if !is_monitored {
                policy.unshare_all().step("copy the draft's files")?;
            }
            self.announce_if_unmonitored()?;
        }
        let shim = init
            .launch(&launch, &fds)
            .step("hand the command to the sandbox")?
            .map_err(|error| describe(&error, &command.program, &cwd))?;
        Ok(Child::new(shim, init, Arc::clone(self)))
    }

    pub(crate) fn is_monitored(&self) -> Option<bool> {
        Some(self.has_monitor()? && self.context.config.journal.is_some())
    }

    pub(crate) fn has_monitor(&self) -> Option<bool> {
        lock(&self.live).as_ref()?.driver.is_monitored()
    }

    fn announce_if_unmonitored(&self) -> Result<()> {
        match &self.context.config.journal {
            Some(journal) if self.is_monitored() != Some(true) => {
                journal.before_unmonitored().map_err(|cause| {
                    Error::unavailable(format_args!(
                        "cannot keep what the command may change: {cause}; --no-undo runs it anyway"
                    ))
                })
            }
            _ => Ok(()),
        }
    }

    fn environment(
        &self,
        cwd: &Path,
        backend_variables: Vec<(OsString, OsString)>,
        command: &Command,
    ) -> Result<Vec<CString>> {
        let Context { config, tmpdir, .. } = &self.context;
        let gateway = config
            .network
            .gateway()
            .filter(|_| self.backend != Backend::None);
        let gateway_variables = gateway.into_iter().flat_map(|gateway| gateway.variables());
        let mut overrides = vec![("TMPDIR".into(), tmpdir.into()), ("PWD".into(), cwd.into())];
        overrides.extend(gateway_variables.map(|(name, value)| (name.into(), value.into())));
        overrides.extend(backend_variables);

        let mut variables = BTreeMap::from_iter(config.env.iter().map(|it| (&it.0, &it.1)));
        for (name, value) in &overrides {
            if value.is_empty() {
                variables.remove(name);
            } else {
                variables.insert(name, value);
            }
        }
        variables.extend(command.env.iter().map(|(name, value)| (name, value)));
        let policy = self.context.paths.current();
        let moved = policy
            .draft()
            .filter(|_| self.backend != Backend::Namespaces);
        let texts = variables.into_iter().map(|(name, value)| {
            let value = moved.map_or_else(|| value.clone(), |draft| draft.kept_in(value));
            [name.as_bytes(), b"=", value.as_bytes()].concat()
        });
        texts.map(|text| c_string("a variable", text)).collect()
    }

    /// Saves what commands have written to their copies of credential files.
    pub(crate) fn save_edits(&self) {
        #[cfg(target_os = "linux")]
        self.context.edits.save_all();
    }

    pub(crate) fn settle(&self) {
        if let Some(live) = lock(&self.live).as_mut() {
            live.driver.settle(&self.context.paths.current());
        }
    }

    pub(crate) fn view(&self, path: &Path) -> Option<(PathBuf, OwnedFd)> {
        lock(&self.live).as_mut()?.driver.view(path)
    }

    /// Returns once every process in the sandbox has ended.
    pub(crate) fn close(&self, keep_tmpdir: bool) -> Option<Closed> {
        self.settle();
        let closed = self.context.helper.close(keep_tmpdir);
        let live = lock(&self.live).take();
        // Init processes outlive a killed mount helper, and under Landlock can end their jobs only
        // while the host is there to broker their calls.
        if let Some(live) = live.filter(|_| !closed.as_ref().is_some_and(Closed::has_answered)) {
            for init in live.inits() {
                init.shut_down();
            }
        }
        self.save_edits();
        closed
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.close(false);
    }
}

impl Live {
    fn inits(&self) -> impl Iterator<Item = &Arc<Init>> {
        self.inits.iter().flatten().chain(&self.retired)
    }

    fn init(&mut self, context: &Context, sealed: bool) -> Result<Arc<Init>> {
        let slot = &mut self.inits[usize::from(sealed)];
        if slot.is_some() && self.driver.is_outdated(&context.paths.current(), sealed) {
            self.retired.extend(slot.take());
            context
                .notices
                .extend((!sealed).then(|| Cause::ReadsUnmonitored.into()));
        }
        if let Some(init) = slot {
            return Ok(Arc::clone(init));
        }
        let (init, socket) = Init::new(context)?;
        self.driver
            .start(&context.paths.current(), sealed, socket)?;
        if context.paths.current().loans().need_a_monitor()
            && self.driver.is_monitored() != Some(true)
        {
            return Err(Error::unavailable(
                "commands cannot be shown placeholders for the workspace's secrets, since no \
                 monitor runs here; --hide PATH keeps a file from them, and --reveal PATH shows it",
            ));
        }
        Ok(Arc::clone(slot.insert(Arc::new(init))))
    }
}

fn identity(folder: &Path) -> Option<(u64, u64)> {
    folder
        .symlink_metadata()
        .ok()
        .map(|it| (it.dev(), it.ino()))
}

fn c_string(what: &str, bytes: impl Into<Vec<u8>>) -> Result<CString> {
    CString::new(bytes).map_err(|_| invalid(format_args!("{what} holds a NUL byte")))
}

fn invalid(message: impl Display) -> Error {
    Error::new(ErrorKind::InvalidCommand, message)
}

fn or_null(fd: Option<OwnedFd>) -> Result<OwnedFd> {
    let null = || File::options().read(true).write(true).open("/dev/null");
    fd.map_or_else(|| null().map(OwnedFd::from).step("open /dev/null"), Ok)
}

fn describe(error: &LaunchError, program: &OsStr, cwd: &Path) -> Error {
    let (LaunchError::Directory(errno) | LaunchError::Program(errno)) = *error;
    let (program, cause) = (program.display(), io::Error::from_raw_os_error(errno));
    if let LaunchError::Directory(_) = error {
        let message = format!("cannot start in {}: {cause}", cwd.display());
        return Error::new(ErrorKind::BadDirectory, message);
    }
    let failure = |kind, cause: &dyn Display| Error::new(kind, format_args!("{program}: {cause}"));
    match errno {
        libc::ENOENT => failure(ErrorKind::NotFound, &"command not found"),
        libc::E2BIG => failure(ErrorKind::InvalidCommand, &cause),
        libc::EAGAIN | libc::ENOMEM | libc::EMFILE | libc::ENFILE => {
            failure(ErrorKind::Unavailable, &cause)
        }
        #[cfg(target_os = "macos")]
        libc::ENOPOLICY => Error::unavailable(
            "Seatbelt refused the command's profile, as it does inside another sandbox; run \
             Pinfold outside that, or see `pinfold doctor`",
        ),
        _ => failure(ErrorKind::NotExecutable, &cause),
    }
}
