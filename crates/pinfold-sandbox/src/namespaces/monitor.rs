//! The monitor under namespaces. It makes each write itself, through the sandbox's own mounts, so
//! those stay the boundary and no race gets a write past it. While a root has secrets it opens
//! files for reading too, since a mask falls off when the host replaces its file.

use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use libc::c_long;
use pinfold_policy::held::Route;
use pinfold_policy::{Access, PathPolicy, Write, is_within};
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};

use super::Settings;
use super::copies::Copies;
use super::mounts::Found;
use crate::driver::Context;
use crate::exact::Root;
use crate::home;
use crate::monitor::caller::{Caller, Fields, Named, TERMINAL};
use crate::monitor::changes::{self, Scope};
use crate::monitor::files::{self, AT_ONCE, Right, State, Tree};
use crate::monitor::{self, Handler, Reply, errno};
use crate::seccomp::{Action, Filter};

/// New enough that every architecture agrees on it.
const SETXATTRAT: c_long = 463;
const REMOVEXATTRAT: c_long = 466;

/// The column of `/proc/PID/stat` that holds the session's leader.
const SESSION: usize = 6;

/// Adds the rules that send calls to the monitor.
pub(super) fn route(filter: &mut Filter, scope: Scope, is_draft: bool) {
    monitor::keep_in_sight(filter);
    changes::route(filter, scope, is_draft);
    files::route_view(filter);
    filter.always(&[libc::SYS_bind], Action::NOTIFY);
    filter.always(&[SETXATTRAT, REMOVEXATTRAT], Action::ABSENT);
}

pub(super) struct Monitor {
    files: State,
    scope: Scope,
    copies: Arc<Copies>,
    settings: Settings,
}

impl Monitor {
    /// Whatever lasts, but for a draft, has the same path below the sandbox's `root` as on the host.
    pub(super) fn new(
        context: Context,
        root: OwnedFd,
        sealed: bool,
        scope: Scope,
        copies: Arc<Copies>,
        settings: Settings,
    ) -> Self {
        let root = Root::at(root, context.paths.current().draft().cloned());
        let files = State::new(context, root, sealed);
        Self {
            files,
            scope,
            copies,
            settings,
        }
    }

    /// A socket runs nothing, so the kernel may bind it once the journal has heard of its file.
    fn before_bind(&self, caller: &Caller) -> Result<()> {
        let length = (caller.int(2) as usize).min(size_of::<libc::sockaddr_un>());
        let address = caller.bytes(1, length)?;
        let name = address.strip_prefix(&(libc::AF_UNIX as u16).to_ne_bytes());
        let named = Named::socket(name.unwrap_or_default());
        if named.is_empty() {
            return Ok(());
        }
        let (files, held) = (self.files.over(self), &self.files.context().held);
        let path = files.resolve_entry(caller, &named)?;
        match files.right(&path) {
            Right::Write if held.admit(&path).map_err(errno)? != Route::Held => {
                files.announce(Write::Create(&path))
            }
            _ => Err(Errno::ACCESS),
        }
    }

    /// Sandboxes share the stored home. If this one moved another's mount point, a root of that one
    /// would get a name that no rule knows.
    fn is_claimed(&self, path: &Path) -> bool {
        let (Some(store), Ok(inside)) =
            (&self.settings.store, path.strip_prefix(&self.settings.home))
        else {
            return false;
        };
        let policy = self.files.context().paths.current();
        policy.judge_for_commands(path).access == Access::Outside
            && home::is_claimed(store.as_ref(), inside)
    }

    /// `/dev/tty` is a different terminal for each process that opens it.
    fn open_terminal(&self, caller: &Caller, flags: OFlags) -> Result<OwnedFd> {
        let stat = caller.vouch(Fields::read(format!("/proc/{}/stat", caller.thread))?)?;
        let device = stat.column(TERMINAL)? as u32;
        if device == 0 {
            return Err(Errno::NXIO);
        }
        let leader = stat.column(SESSION)?;
        // A terminal that the host gave has no name inside, and may share its number with one that has.
        let streams = [caller.thread.as_raw_pid(), leader]
            .into_iter()
            .flat_map(|process| {
                [0, 1, 2].map(|stream| PathBuf::from(format!("/proc/{process}/fd/{stream}")))
            });
        let own = format!("/dev/pts/{}", rustix::fs::minor(device.into()));
        let named = ["/dev/console", &own].map(|name| self.files.root().outside(name.as_ref()));
        let terminal = streams.chain(named).find_map(|path| {
            let handle =
                rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
            let found = rustix::fs::fstat(&handle).ok()?;
            (crate::exact::kind(&found).is_char_device() && found.st_rdev == u64::from(device))
                .then_some(handle)
        });
        let terminal = pinfold_policy::symlinks::fd_path(terminal.as_ref().ok_or(Errno::NXIO)?);
        let flags = (flags & (OFlags::ACCMODE | OFlags::APPEND)) | AT_ONCE | OFlags::CLOEXEC;
        rustix::fs::open(terminal, flags, Mode::empty())
    }
}

impl Handler for Monitor {
    fn serve(&self, number: c_long, caller: &Caller) -> Result<Reply> {
        let files = self.files.over(self);
        if number == libc::SYS_bind {
            return self.before_bind(caller).map(|()| Reply::Proceed);
        }
        // The flags are in a register, so nothing can turn this into a write.
        if let Some(named) = changes::path_to_read(number, caller) {
            match named {
                Ok(_) if self.scope == Scope::Opens => {}
                Ok(named) if files.may_be_held(&named) || files.may_name_a_copy(&named) => {}
                // Init and the shims keep their memory to themselves.
                Ok(_) | Err(Errno::PERM) => return Ok(Reply::Proceed),
                Err(errno) => return Err(errno),
            }
        }
        files.serve(number, caller).ok_or(Errno::NOSYS)?
    }
}

impl Tree for Monitor {
    /// Whatever this allows, the mounts still judge.
    fn right(&self, policy: &PathPolicy, path: &Path) -> Right {
        let decision = policy.judge_for_commands(path);
        let is_in = |folder: &str| is_within(path, folder.as_ref());
        match decision.access {
            Access::Hidden => Right::Hidden,
            _ if decision.rule.is_protection() => Right::Read,
            // The kernel would list the objects of the host, which opens the file.
            _ if is_in("/proc/sysvipc") => Right::Hidden,
            _ if is_in("/dev") && !is_in("/dev/shm") => Right::Device,
            _ => Right::Write,
        }
    }

    fn open_special(&self, caller: &Caller, path: &Path, flags: OFlags) -> Option<Result<Reply>> {
        let opened =
            (path.as_os_str().as_bytes() == b"/dev/tty").then(|| self.open_terminal(caller, flags));
        Some(opened?.and_then(|terminal| files::settle(terminal, flags)))
    }

    /// The kernel keeps a mount point in place only against those who are in its namespace.
    fn is_fixed(&self, path: &Path) -> bool {
        let handle = self
            .files
            .root()
            .open(path, OFlags::PATH | OFlags::NOFOLLOW, Mode::empty());
        let is_mount = handle.is_ok_and(|it| Found::of(it).is_ok_and(|found| found.is_mount_root));
        (is_mount && !self.copies.is_mounted(path)) || self.is_claimed(path)
    }

    fn show(&self, path: &Path) {
        self.copies.follow(path);
    }
}
