//! The host's handle on a supervisor process, and on its wardens.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use crate::backend::Context;
use crate::error::Step;
use crate::notices::Notices;
use crate::protocol::{Charge, Exceeded, LaunchError, ToSupervisor, ToWarden};
use crate::wire::{self, Channel};
use crate::{Limits, Result, lock};

/// Wardens kept for reuse, which spares a command the cost of a fork.
const MAX_IDLE_WARDENS: usize = 2;

/// A process in an uninterruptible sleep dies only when it wakes; nobody waits for that.
const KILL_PATIENCE: Duration = Duration::from_secs(30);

/// A supervisor. It ends, with all below it, when this is dropped.
pub(crate) struct Supervisor {
    channel: Mutex<Channel>,
    idle: Mutex<Vec<Warden>>,
    hired: AtomicU64,
    ended: AtomicBool,
    limits: Limits,
    notices: Notices,
}

/// A process that runs one command at a time and adopts that command's orphans.
pub(crate) struct Warden {
    pub(crate) id: u64,
    pub(crate) channel: Channel,
}

impl Supervisor {
    /// The handle, and the socket on which a backend is to start the process.
    pub(crate) fn new(context: &Context) -> Result<(Self, OwnedFd)> {
        let limits = context.config.limits;
        let (channel, theirs) = Channel::pair().step("make a socket for the supervisor")?;
        channel
            .send(&Charge {
                limits,
                tmpdir: context.tmpdir.clone(),
            })
            .step("talk to the supervisor")?;
        let supervisor = Self {
            channel: Mutex::new(channel),
            idle: Mutex::default(),
            hired: AtomicU64::new(0),
            ended: AtomicBool::new(false),
            limits,
            notices: context.notices.clone(),
        };
        // Hired ahead, so that it starts the moment that the sandbox stands.
        supervisor.release(supervisor.hire().step("talk to the supervisor")?);
        Ok((supervisor, theirs))
    }

    /// Has a warden carry out a [`ToWarden::Launch`].
    pub(crate) fn launch(
        &self,
        launch: &ToWarden,
        fds: &[BorrowedFd<'_>],
    ) -> io::Result<Result<Warden, LaunchError>> {
        let warden = loop {
            let idle = lock(&self.idle).pop();
            let is_fresh = idle.is_none();
            let warden = idle.map_or_else(|| self.hire(), Ok)?;
            match warden.channel.send_with(launch, fds) {
                Ok(()) => break warden,
                Err(error) if is_fresh => return Err(error),
                // A command killed it while it was idle.
                Err(_) => {}
            }
        };
        match warden.channel.receive::<Result<(), LaunchError>>() {
            Ok(Ok(())) => Ok(Ok(warden)),
            Ok(Err(error)) => {
                self.release(warden);
                Ok(Err(error))
            }
            // The command can kill its warden before the reply. It did run, and reads as killed.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(Ok(warden)),
            Err(error) => {
                self.kill(warden.id);
                Err(error)
            }
        }
    }

    fn hire(&self) -> io::Result<Warden> {
        let id = self.hired.fetch_add(1, Ordering::Relaxed);
        let (channel, theirs) = Channel::pair()?;
        lock(&self.channel).send_with(&ToSupervisor::Hire { warden: id }, &[theirs.as_fd()])?;
        Ok(Warden { id, channel })
    }

    /// Takes back a warden that has no process left below it.
    pub(crate) fn release(&self, warden: Warden) {
        let mut idle = lock(&self.idle);
        if idle.len() < MAX_IDLE_WARDENS {
            idle.push(warden);
        }
    }

    /// Kills a warden and all below it, and waits until they are gone.
    pub(crate) fn kill(&self, warden: u64) {
        let request = ToSupervisor::Kill { warden };
        let Ok((done, theirs)) = io::pipe() else {
            // Out of descriptors: the kill matters more than the wait.
            let _ = lock(&self.channel).send(&request);
            return;
        };
        let _ = lock(&self.channel).send_with(&request, &[theirs.as_fd()]);
        drop(theirs);
        if !is_ready_by(Instant::now() + KILL_PATIENCE, done.as_fd()) {
            // It cannot be relied on, so the keeper is to end the whole sandbox.
            self.ended.store(true, Ordering::Relaxed);
        }
    }

    /// Ends the supervisor and all below it, and waits until they are gone.
    pub(crate) fn dismiss(&self) {
        let channel = lock(&self.channel);
        channel.stop_sending();
        let deadline = Instant::now() + KILL_PATIENCE;
        while is_ready_by(deadline, channel.as_fd()) && channel.receive::<Exceeded>().is_ok() {}
    }

    /// Turns what the supervisor has reported into notices, and says whether it still runs.
    pub(crate) fn check(&self) -> bool {
        let channel = lock(&self.channel);
        // Bounded, since the other end is not trusted to stop.
        for _ in 0..64 {
            if self.ended.load(Ordering::Relaxed) || !channel.is_ready() {
                break;
            }
            match channel.receive() {
                Ok(Exceeded::Memory) => self.notices.push(format!(
                    "A command was killed: the sandbox used more than {} bytes of memory (--max-memory).",
                    self.limits.max_memory.unwrap_or_default()
                )),
                Ok(Exceeded::Processes) => self.notices.push(format!(
                    "A command was killed: the sandbox ran more than {} processes and threads (--max-processes).",
                    self.limits.max_processes.unwrap_or_default()
                )),
                Ok(Exceeded::TempSpace) => self.notices.push(format!(
                    "A command was killed: $TMPDIR holds more than {} bytes. Remove files from it.",
                    self.limits.temp_bytes()
                )),
                Err(_) => self.ended.store(true, Ordering::Relaxed),
            }
        }
        !self.ended.load(Ordering::Relaxed)
    }
}

/// Waits until `fd` can be read, whatever signals arrive, and says whether that was in time.
fn is_ready_by(deadline: Instant, fd: BorrowedFd<'_>) -> bool {
    while let Some(left) = deadline.checked_duration_since(Instant::now()) {
        if wire::ready([fd], Some(left)) == [true] {
            return true;
        }
    }
    false
}
