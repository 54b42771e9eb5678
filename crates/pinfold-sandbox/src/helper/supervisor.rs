//! The supervisor: the first process in the sandbox. It starts wardens and kills what they leave.
//!
//! Every process in the sandbox is below a warden, or else a stray. To kill a command's tree, the
//! supervisor disowns the warden, which makes strays of them all. A command that kills its own
//! warden brings the same on itself.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::process::Pid;

use super::brood::{self, Brood};
use super::warden;
use super::watchdog::Watchdog;
use crate::protocol::{Charge, ToSupervisor};
use crate::sys;
use crate::wire::{self, Channel};

pub(super) fn main(host: Channel) -> io::Result<()> {
    // Commands can join any process group that they can name, so this one leaves the keeper's.
    rustix::process::setpgid(None, None)?;
    let Charge { limits, tmpdir } = host.receive()?;
    let mut supervisor = Supervisor {
        host,
        brood: Brood::adopt()?,
        wardens: HashMap::new(),
        has_strays: false,
        waiting: Vec::new(),
        watchdog: Watchdog::new(limits, tmpdir),
    };
    while supervisor.turn().is_ok() {}
    supervisor.brood.kill_all();
    Ok(())
}

struct Supervisor {
    host: Channel,
    brood: Brood,
    wardens: HashMap<Pid, u64>,
    has_strays: bool,
    /// Closed once the strays are dead, which is how the host learns of it.
    waiting: Vec<OwnedFd>,
    watchdog: Watchdog,
}

impl Supervisor {
    fn turn(&mut self) -> io::Result<()> {
        let timeout = if self.has_strays {
            brood::RETRY
        } else {
            self.watchdog.next_round()
        };
        let [asked, _] = wire::ready([self.host.as_fd(), self.brood.as_fd()], Some(timeout));
        if asked {
            let (request, mut fds) = self.host.receive_with()?;
            match request {
                ToSupervisor::Hire { warden } => self.hire(warden, fds.pop()),
                ToSupervisor::Kill { warden } => {
                    self.wardens.retain(|_, id| *id != warden);
                    self.has_strays = true;
                    self.waiting.append(&mut fds);
                }
            }
        }
        let wardens: Vec<_> = self.wardens.keys().copied().collect();
        if let Some((warden, exceeded)) = self.watchdog.patrol(&wardens) {
            // Told before the kill, so that the notice is there when the command is seen to end.
            self.host.send(&exceeded)?;
            self.wardens.remove(&warden);
            self.has_strays = true;
        }
        self.brood.reap(|child, status| {
            if self.wardens.contains_key(&child) && brood::has_ended(child, status) {
                self.wardens.remove(&child);
                self.has_strays = true;
            }
        });
        if self.has_strays
            && !self
                .brood
                .kill_strays(|child| self.wardens.contains_key(&child))
        {
            self.has_strays = false;
            self.waiting.clear();
        }
        Ok(())
    }

    fn hire(&mut self, id: u64, socket: Option<OwnedFd>) {
        let Some(socket) = socket else { return };
        match sys::fork() {
            Ok(Some(warden)) => drop(self.wardens.insert(warden, id)),
            Ok(None) => sys::run_and_exit(|| {
                sys::close_all_but(&[socket.as_fd()]);
                self.watchdog.restrain()?;
                warden::main(&Channel::answering(socket))
            }),
            Err(error) => warden::refuse(&Channel::answering(socket), &error),
        }
    }
}
