//! What both Linux backends need to hear of commands' system calls, by seccomp user notification.
//!
//! A filter makes the calling thread wait, and one of the [`workers`] gives the call to a
//! [`Handler`]. Each backend has its own, and both leave the calls on files to [`files`].

pub(crate) mod caller;
pub(crate) mod changes;
pub(crate) mod edits;
pub(crate) mod files;
pub(crate) mod resolve;
pub(crate) mod viewer;
pub(crate) mod workers;

use std::os::fd::OwnedFd;
use std::{fs, io};

use libc::{EBUSY, PR_SET_DUMPABLE, SECCOMP_FILTER_FLAG_NEW_LISTENER, c_long};
use rustix::fs::OFlags;
use rustix::io::{Errno, Result};
use rustix::process::getpid;

use self::caller::Caller;
use crate::seccomp::{Action, Filter, Test};
use crate::sys;

/// Decides the calls of the processes below one init.
pub(crate) trait Handler: Send + Sync + 'static {
    fn serve(&self, number: c_long, caller: &Caller) -> Result<Reply>;
}

pub(crate) enum Reply {
    Value(i64),
    /// A new descriptor for the caller, who opened it with these flags.
    File(OwnedFd, OFlags),
    /// The handler has answered by itself.
    Sent,
    /// The kernel makes the call, and reads its memory anew. That is safe only after a judgement
    /// that rests on registers alone, or where the kernel itself is the boundary.
    Proceed,
    /// The call may block, so it gets a thread, which tries it until it gives a reply.
    Later(Box<dyn FnMut() -> Result<Option<Reply>> + Send>),
}

/// Why commands' memory cannot be read on this machine.
pub(crate) fn obstacle() -> Option<&'static str> {
    let yama = fs::read("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let sample = [0u8];
    let address = sample.as_ptr().expose_provenance() as u64;
    if matches!(yama.first(), Some(b'2'..)) {
        Some("`kernel.yama.ptrace_scope` is above 1, which hides commands' system calls")
    } else if sys::notify::read_memory(getpid(), address, &mut [0]).is_err() {
        Some("a container or an outer sandbox forbids `process_vm_readv`")
    } else {
        None
    }
}

/// Adds the rules that keep a command from getting out of a handler's sight.
pub(crate) fn keep_in_sight(filter: &mut Filter) {
    let listens = Test::has_any(1, SECCOMP_FILTER_FLAG_NEW_LISTENER as u32);
    let hides = [Test::is(0, PR_SET_DUMPABLE as u32), Test::is(1, 0)];
    filter
        // Once the host has died, a command could otherwise answer its own calls.
        .when(libc::SYS_seccomp, &[listens], Action::fail(EBUSY))
        // Agents such as ssh's do this, and could then open nothing. It succeeds and does nothing.
        .when(libc::SYS_prctl, &hides, Action::fail(0))
        // Its flags lie in memory, and the `O_PATH` descriptors that it mostly makes cannot be sent.
        .always(&[libc::SYS_openat2], Action::ABSENT);
}

pub(crate) fn errno(error: io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::ACCESS)
}
