//! The devices that commands get. The host's other terminals are not among them.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use pinfold_policy::symlinks::fd_path;
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};

use super::Broker;
use crate::exact::{self, Root};
use crate::lock;
use crate::monitor::caller::{Caller, Fields, TERMINAL};
use crate::monitor::resolve::Object;

const HARMLESS: [&str; 5] = ["null", "zero", "full", "random", "urandom"];

/// Slave sides of ptys. A handle outlives its terminal, but then has no links, so a number that the
/// host takes next is not mistaken for one of these.
#[derive(Default)]
pub(crate) struct Terminals(Mutex<Vec<Object>>);

impl Terminals {
    pub(crate) fn add(&self, terminal: &OwnedFd) -> Result<()> {
        let terminal = Object::behind(&fd_path(terminal), |_| Err(Errno::NOENT));
        terminal.map(|terminal| self.live().push(terminal))
    }

    fn open(&self, device: u64, flags: OFlags) -> Option<Result<OwnedFd>> {
        let live = self.live();
        let terminal = live.iter().find(|it| it.stat.st_rdev == device)?;
        let flags = (flags - OFlags::NOFOLLOW) | OFlags::CLOEXEC;
        Some(rustix::fs::open(
            fd_path(&terminal.handle),
            flags,
            Mode::empty(),
        ))
    }

    fn live(&self) -> MutexGuard<'_, Vec<Object>> {
        let mut terminals = lock(&self.0);
        terminals.retain(|it| rustix::fs::fstat(&it.handle).is_ok_and(|stat| stat.st_nlink > 0));
        terminals
    }
}

pub(super) fn is_harmless(path: &Path) -> bool {
    let name = path.strip_prefix("/dev");
    name.is_ok_and(|name| HARMLESS.iter().any(|harmless| name == Path::new(harmless)))
}

pub(super) fn is_terminal(path: &Path) -> bool {
    path == "/dev/tty" || path == "/dev/ptmx" || path.parent() == Some(Path::new("/dev/pts"))
}

impl Broker {
    pub(super) fn open_terminal(
        &self,
        caller: &Caller,
        path: &Path,
        flags: OFlags,
    ) -> Result<OwnedFd> {
        if path.ends_with("ptmx") {
            let master = exact::open(path, flags, Mode::empty())?;
            let name = rustix::pty::ptsname(&master, Vec::new())?;
            let slave = Object::at(&Root::HOST, PathBuf::from(&*name.to_string_lossy()))?;
            self.terminals.live().push(slave);
            return Ok(master);
        }
        let controlling = |process: &dyn std::fmt::Display| {
            let device = Fields::read(format!("/proc/{process}/stat"))?.column(TERMINAL)?;
            Ok::<_, Errno>(u64::from(device as u32))
        };
        let own = caller.vouch(controlling(&caller.thread)?)?;
        let device = match path == "/dev/tty" {
            true => Some(own).filter(|&own| own != 0).ok_or(Errno::NXIO)?,
            false => rustix::fs::stat(path)?.st_rdev,
        };
        let given = || (device == own).then(|| self.session.terminals.open(own, flags))?;
        if let Some(opened) = self.terminals.open(device, flags).or_else(given) {
            opened
        } else if device == own && own == controlling(&"self")? {
            // An attached command shares the host's terminal.
            exact::open(path, flags, Mode::empty())
        } else {
            Err(Errno::NOENT)
        }
    }
}
