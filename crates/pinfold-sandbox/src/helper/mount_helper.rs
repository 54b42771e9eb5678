//! The mount helper: outside the sandbox, it starts init processes and cleans up after the host.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::Pid;
use serde::Serialize;

use super::children::{self, Children};
use super::{folder, init, processes};
use crate::error::Step;
use crate::protocol::{HANDSHAKE, HandedOver, Reply, ToHelper};
use crate::wire::{self, Channel};
use crate::{Backend, Error, Result, sys};

const REMOVAL_ROUNDS: u32 = 100;
const REMOVAL_PAUSE: Duration = Duration::from_millis(50);

/// The mount helper's half of a backend.
pub(crate) trait Server {
    /// Fails if `request` is not one of this backend's.
    fn serve(&mut self, request: &[u8], call: Call<'_>) -> postcard::Result<()>;

    /// A descriptor whose `POLLPRI` calls for [`Self::alarmed`].
    fn alarm(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    /// An error ends the sandbox.
    fn alarmed(&mut self) -> Result<()> {
        Ok(())
    }

    /// A socket on which another mount helper's connection calls for [`Self::accept`].
    fn listener(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    fn accept(&self) {}

    /// Undoes whatever could keep the mount helper from removing its folders.
    fn dismantle(&mut self) {}

    /// Removes what commands left on the host, once they have all ended.
    fn tidy(&mut self) {}
}

pub(crate) type Servers = HashMap<Backend, Box<dyn Server>>;

/// Serves the host, whose socket is stdin, until it closes or dies.
///
/// The socket is watched because the parent-death signal follows the thread that spawned us.
pub(crate) fn main(new_servers: fn() -> Servers) -> io::Result<()> {
    let host = Channel::answering(rustix::io::fcntl_dupfd_cloexec(rustix::stdio::stdin(), 3)?);
    rustix::stdio::dup2_stdin(rustix::stdio::stdout())?;
    std::env::set_current_dir("/")?;
    let mut helper = MountHelper {
        host,
        children: Children::adopt()?,
        inits: Vec::new(),
        folders: Vec::new(),
        host_process: host_process(),
    };
    // If the host is already dead, its first message still says what to remove.
    let _ = helper.host.send(&HANDSHAKE);

    let mut servers = new_servers();
    let kept = helper.serve(&mut servers, new_servers);
    helper.children.kill_all();
    servers.values_mut().for_each(|server| server.tidy());
    let mut left = std::mem::take(&mut helper.folders);
    remove(&mut left, &mut servers);
    let _ = helper.host.send(&());
    left.extend(kept.filter(|_| !helper.is_handed_over()));
    // Without a session, commands below other mount helpers may still be writing in this one's
    // folder.
    for _ in 0..REMOVAL_ROUNDS {
        if remove(&mut left, &mut servers) {
            break;
        }
        std::thread::sleep(REMOVAL_PAUSE);
    }
    // Dropping the backend's state would only delay the exit that frees it all.
    sys::exit(0)
}

/// Says whether all `folders` are gone. The rest stay on the list.
fn remove(folders: &mut Vec<PathBuf>, servers: &mut Servers) -> bool {
    folders.retain(|owned| {
        !folder::remove(owned) && {
            servers.values_mut().for_each(|server| server.dismantle());
            !folder::remove(owned)
        }
    });
    folders.is_empty()
}

#[cfg(target_os = "linux")]
fn host_process() -> Option<OwnedFd> {
    use rustix::process::{PidfdFlags, getppid, pidfd_open};
    pidfd_open(getppid()?, PidfdFlags::empty()).ok()
}

#[cfg(not(target_os = "linux"))]
fn host_process() -> Option<OwnedFd> {
    None
}

struct MountHelper {
    host: Channel,
    children: Children,
    inits: Vec<Pid>,
    folders: Vec<PathBuf>,
    /// Readable once the host has died, even if a fork of it keeps the socket open.
    host_process: Option<OwnedFd>,
}

impl MountHelper {
    /// Returns the folder that the host wants kept.
    fn serve(&mut self, servers: &mut Servers, new_servers: fn() -> Servers) -> Option<PathBuf> {
        loop {
            let alarm = servers.values().find_map(|server| server.alarm());
            let listener = servers.values().find_map(|server| server.listener());
            let [asked, child_changed, alarmed, called, host_died] = self.wait(alarm, listener);
            if called {
                servers.values().for_each(|server| server.accept());
            }
            let has_failed = alarmed && servers.values_mut().any(|it| it.alarmed().is_err());
            // The folder stays for the sandbox that the host will start in place of this one.
            if has_failed || (child_changed && self.lost_an_init()) {
                self.children.kill_all();
                self.inits.clear();
                servers.values_mut().for_each(|server| server.dismantle());
                *servers = new_servers();
            }
            if !asked {
                if host_died {
                    return None;
                }
                continue;
            }
            match self.host.receive_with() {
                Ok((ToHelper::Own(folder), _)) => self.folders.push(folder),
                Ok((ToHelper::Backend(backend, request), fds)) => {
                    let call = Call { helper: self, fds };
                    servers.get_mut(&backend)?.serve(&request, call).ok()?;
                }
                Ok((ToHelper::Close { keep_folder }, _)) => {
                    let keeps = keep_folder && !self.folders.is_empty();
                    return keeps.then(|| self.folders.remove(0));
                }
                Err(_) => return None,
            }
        }
    }

    /// Waits until the host has another mount helper, or has died.
    fn is_handed_over(&self) -> bool {
        let host = self.host.as_fd();
        let process = self.host_process.as_ref().map_or(host, AsFd::as_fd);
        while wire::ready([host, process], None) == [false; 2] {}
        self.host.is_ready() && self.host.receive::<HandedOver>().is_ok()
    }

    fn wait(&self, alarm: Option<BorrowedFd<'_>>, listener: Option<BorrowedFd<'_>>) -> [bool; 5] {
        let watched = [
            Some(PollFd::new(&self.host, PollFlags::IN)),
            Some(PollFd::new(&self.children, PollFlags::IN)),
            alarm.map(|alarm| PollFd::from_borrowed_fd(alarm, PollFlags::PRI)),
            listener.map(|listener| PollFd::from_borrowed_fd(listener, PollFlags::IN)),
            self.host_process
                .as_ref()
                .map(|host| PollFd::new(host, PollFlags::IN)),
        ];
        let mut polled: Vec<_> = watched.iter().flatten().cloned().collect();
        let _ = poll(&mut polled, None);
        let mut events = polled.iter().map(|fd| !fd.revents().is_empty());
        watched.map(|fd| fd.is_some() && events.next() == Some(true))
    }

    fn lost_an_init(&self) -> bool {
        let mut lost = false;
        self.children.reap(|child, status| {
            lost |= self.inits.contains(&child) && children::has_ended(child, status);
        });
        lost
    }
}

/// One request from a backend's driver, which gets one [`Call::reply`] unless it was posted.
pub(crate) struct Call<'a> {
    helper: &'a mut MountHelper,
    /// The descriptors that came with the request.
    pub(crate) fds: Vec<OwnedFd>,
}

impl Call<'_> {
    /// Starts an init on the socket that came last with the request.
    ///
    /// `fork` acts as [`sys::fork`]. The new process runs `confine`, hands the descriptors that it
    /// returns to this one, and closes all others. If `confine` fails, it runs nothing.
    pub(crate) fn start_init(
        &mut self,
        fork: impl FnOnce() -> io::Result<Option<Pid>>,
        confine: impl FnOnce() -> Result<Vec<OwnedFd>>,
    ) -> Result<Vec<OwnedFd>> {
        let socket = self
            .fds
            .pop()
            .ok_or_else(|| Error::unavailable("init has no socket"))?;
        let (report, theirs) = Channel::pair().step("make a socket for the sandbox's init")?;
        let Some(init) = fork().step("start the sandbox's init")? else {
            sys::run_and_exit(|| {
                processes::volunteer_for_oom();
                let confined = processes::guard_memory()
                    .step("guard init's memory")
                    .and_then(|()| confine());
                let is_confined = confined.is_ok();
                send(&Channel::answering(theirs), confined.map(|fds| ((), fds)))?;
                sys::start_afresh([socket], move |[socket]| match is_confined {
                    true => init::main(Channel::answering(socket)),
                    false => Ok(()),
                })
            })
        };
        drop(theirs);
        let (confined, fds) = report
            .receive_with::<Reply<()>>()
            .step("start the sandbox's init")?;
        confined?;
        self.helper.inits.push(init);
        Ok(fds)
    }

    pub(crate) fn reply<T: Serialize>(self, reply: Result<(T, Vec<OwnedFd>)>) {
        // If the host has gone, the next receive says so.
        let _ = send(&self.helper.host, reply);
    }
}

fn send<T: Serialize>(channel: &Channel, reply: Result<(T, Vec<OwnedFd>)>) -> io::Result<()> {
    match reply {
        Ok((value, fds)) => {
            let fds: Vec<_> = fds.iter().map(AsFd::as_fd).collect();
            channel.send_with(&Reply::Ok(value), &fds)
        }
        Err(error) => channel.send(&Reply::<T>::Err(error)),
    }
}
