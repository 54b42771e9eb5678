//! The threads in the host that receive calls, and answer them as a [`Handler`] says.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::OFlags;
use rustix::io::{Errno, Result};

use super::caller::Caller;
use super::{Handler, Reply};
use crate::exact;
use crate::sys::notify::Listener;

/// More threads than this would only contend for the kernel's lock on the listener.
const MOST_WORKERS: usize = 8;

/// Calls that wait, each on a thread of its own.
const MOST_WAITING: usize = 512;

/// The kernel's own "a signal arrived": it restarts the call or gives `EINTR`, as the handler asks.
const INTERRUPTED: Errno = Errno::from_raw_os_error(512);

/// From Linux 6.11, a wait for a call ends with the last process that could make one. No flag tells
/// of that, but this Landlock ABI came a release later.
const ENDS_A_RECEIVE: u32 = 6;

struct Workers<H> {
    handler: H,
    listener: Arc<Listener>,
    share_the_work: bool,
    count: AtomicUsize,
    idle: AtomicUsize,
    waiting: AtomicUsize,
}

/// Serves `listener` until no process is left that could call it.
pub(crate) fn start(handler: impl Handler, listener: OwnedFd, landlock_abi: u32) -> io::Result<()> {
    let workers = Arc::new(Workers {
        handler,
        listener: Arc::new(Listener::new(listener)),
        share_the_work: landlock_abi >= ENDS_A_RECEIVE,
        count: AtomicUsize::new(1),
        idle: AtomicUsize::new(0),
        waiting: AtomicUsize::new(0),
    });
    workers.add()
}

impl<H: Handler> Workers<H> {
    fn add(self: &Arc<Self>) -> io::Result<()> {
        let workers = Arc::clone(self);
        spawn(move || {
            // A signal handler that interrupted an answer would leave the caller with a wrong one.
            crate::sys::signals::block_all();
            // Capabilities are per thread. Without them, it can do what its commands can.
            if crate::sys::linux::clear_capabilities().is_ok() {
                while workers.turn() {}
            }
        })
    }

    /// Answers one call, and says whether there may be another.
    fn turn(self: &Arc<Self>) -> bool {
        // On older kernels a receive outlasts the last process, so one worker polls before each.
        if !self.share_the_work && !self.has_callers(None) {
            return false;
        }
        self.idle.fetch_add(1, Ordering::Relaxed);
        let received = self.listener.receive();
        let was_last = self.idle.fetch_sub(1, Ordering::Relaxed) == 1;
        let Ok(notification) = received else {
            return self.has_callers(Some(&rustix::event::Timespec::default()));
        };
        if self.share_the_work && was_last && claim(&self.count, most_workers()) {
            let _ = self.add();
        }
        if let Some(caller) = Caller::new(Arc::clone(&self.listener), &notification) {
            let serve = || self.handler.serve(notification.data.nr.into(), &caller);
            // A fault in one call must not leave every later one waiting.
            let reply = catch_unwind(AssertUnwindSafe(serve)).unwrap_or(Err(Errno::IO));
            self.reply(caller, reply);
        }
        true
    }

    fn has_callers(&self, timeout: Option<&rustix::event::Timespec>) -> bool {
        let mut polled = [PollFd::new(&*self.listener, PollFlags::IN)];
        let _ = rustix::io::retry_on_intr(|| poll(&mut polled, timeout));
        !polled[0].revents().contains(PollFlags::HUP)
    }

    fn reply(self: &Arc<Self>, caller: Caller, reply: Result<Reply>) {
        let (listener, id) = (&self.listener, caller.id);
        match reply {
            Err(errno) => listener.answer(id, Err(errno)),
            Ok(Reply::Value(value)) => listener.answer(id, Ok(value)),
            Ok(Reply::Proceed) => listener.let_through(id),
            Ok(Reply::Sent) => {}
            Ok(Reply::File(file, flags)) => {
                let cloexec = flags.contains(OFlags::CLOEXEC);
                if exact::writes(flags) {
                    // While the host has it open, a program that the caller wrote is "busy".
                    let number = listener.install(id, file.as_fd(), cloexec);
                    drop(file);
                    listener.answer(id, number.map(i64::from));
                } else if let Err(errno) = listener.answer_with(id, file.as_fd(), cloexec) {
                    listener.answer(id, Err(errno));
                }
            }
            Ok(Reply::Later(_)) if !claim(&self.waiting, MOST_WAITING) => {
                listener.answer(id, Err(Errno::NOMEM));
            }
            Ok(Reply::Later(attempt)) => {
                let workers = Arc::clone(self);
                let spawned = spawn(move || {
                    let reply = persist(&caller, &workers.waiting, attempt);
                    workers.waiting.fetch_sub(1, Ordering::Relaxed);
                    workers.reply(caller, reply);
                });
                if spawned.is_err() {
                    self.waiting.fetch_sub(1, Ordering::Relaxed);
                    listener.answer(id, Err(Errno::NOMEM));
                }
            }
        }
    }
}

/// Repeats `attempt` until it has a reply, or the caller dies or has a signal to handle.
fn persist(
    caller: &Caller,
    waiting: &AtomicUsize,
    mut attempt: impl FnMut() -> Result<Option<Reply>>,
) -> Result<Reply> {
    let mut pause = Duration::from_micros(100);
    loop {
        if let Some(reply) = attempt()? {
            return Ok(reply);
        }
        thread::sleep(pause);
        // All that wait share one rate, or on a slow core they would starve what they wait for.
        let others = waiting.load(Ordering::Relaxed) as u32;
        pause = (pause * 2).min(Duration::from_millis(20) * others.clamp(1, 50));
        let status = caller.vouch(caller.status()?)?;
        let mut pending = status.number("SigPnd:", 16)?;
        // A signal to a process with more threads may be another one's to handle.
        if status.number("Threads:", 10)? == 1 {
            pending |= status.number("ShdPnd:", 16)?;
        }
        if pending & !status.number("SigBlk:", 16)? != 0 {
            return Err(INTERRUPTED);
        }
    }
}

/// Counts one more, unless there are `most` already.
fn claim(count: &AtomicUsize, most: usize) -> bool {
    let next = |count| (count < most).then_some(count + 1);
    (count.fetch_update(Ordering::Relaxed, Ordering::Relaxed, next)).is_ok()
}

fn most_workers() -> usize {
    static MOST: OnceLock<usize> = OnceLock::new();
    let cores = || rustix::thread::sched_getaffinity(None).map_or(1, |cores| cores.count());
    *MOST.get_or_init(|| (cores() as usize).min(MOST_WORKERS))
}

fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let builder = thread::Builder::new().name("pinfold-monitor".into());
    builder.spawn(work).map(drop)
}
