//! Chooses the processes whose `stat`, `access` and listings come to the monitor, to see held changes
//! and the copies of credential files.
//!
//! Those calls are too many to stop for every program, and a filter can never be changed. But it
//! sees the address that a call comes from, and the kernel maps a program's libraries beneath the
//! room for its stack. So a program that starts under a vast stack limit calls from the low quarter
//! of the address space, and the filter stops only such calls. The limit is put back as soon as the
//! program asks for it, which the C library does before `main`.
//!
//! No guard rests on this. A process that is no viewer merely sees what the host has.

use std::ffi::OsString;
use std::path::Path;

use libc::{RLIMIT_STACK, SYS_execve, SYS_prlimit64, c_long};
use rustix::io::{Errno, Result};
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

use super::Reply;
use super::caller::Caller;
use crate::driver::Context;
use crate::seccomp::{Action, Filter, Test};
use crate::sys;

/// Added to a stack limit, which can then be told from any that a person would set.
const VAST: u64 = 1 << 62;

/// Bits that a viewer's addresses lack. Beneath 4 GiB lie the programs with no libraries at all.
const HIGH_BITS: u32 = 0xffff_c000;

/// They change no file, so they need no view while nothing is held.
#[rustfmt::skip]
const READING_COMMANDS: &[&str] = &[
    "blame", "cat-file", "describe", "diff", "grep", "log", "ls-files", "rev-parse", "show", "status",
];

/// Whether `program` has to be a viewer. Git always does: it would otherwise take a file that it
/// has just checked out for deleted.
pub(crate) fn is_needed(
    Context { held, paths, .. }: &Context,
    program: &Path,
    first_argument: impl FnOnce() -> Option<OsString>,
) -> bool {
    let only_reads = |word: OsString| READING_COMMANDS.iter().any(|it| word == *it);
    held.is_worth_showing()
        || paths.current().loans().copies().next().is_some()
        || (program.ends_with("git")
            && !(held.is_empty() && first_argument().is_some_and(only_reads)))
}

pub(super) fn is_one(caller: &Caller) -> bool {
    let high = (caller.address >> 32) as u32;
    high != 0 && high & HIGH_BITS == 0
}

/// Whether the caller's listings have the held changes.
pub(super) fn sees_all(caller: &Caller) -> bool {
    is_one(caller) || !can_choose()
}

/// Makes a viewer of the next program that `process` starts. `None` means this process.
pub(crate) fn become_one(process: Option<Pid>) {
    change_limit(process, |limit| limit | VAST);
}

/// Puts the stack limit back.
pub(crate) fn restore(process: Option<Pid>) {
    change_limit(process, |limit| limit & !VAST);
}

fn change_limit(process: Option<Pid>, change: fn(u64) -> u64) {
    // With no limit, every program is mapped low.
    if let Ok(Some(limit)) = sys::notify::stack_limit(process)
        && change(limit) != limit
    {
        let _ = set_limit(process, Some(change(limit)));
    }
}

fn set_limit(process: Option<Pid>, current: Option<u64>) -> Result<Rlimit> {
    let maximum = None;
    prlimit(process, Resource::Stack, Rlimit { current, maximum })
}

/// Under a hard limit no process can be singled out, and all are viewers.
fn can_choose() -> bool {
    getrlimit(Resource::Stack).maximum.is_none()
}

/// Sends `call` to the listener when a viewer makes it and `tests` hold.
pub(crate) fn route(filter: &mut Filter, call: c_long, tests: &[Test]) {
    let is_low = [Test::caller(HIGH_BITS, 0), Test::caller(u32::MAX, 0).not()];
    let is_viewer = if can_choose() { &is_low[..] } else { &[] };
    filter.when(call, &[is_viewer, tests].concat(), Action::NOTIFY);
}

/// Adds the rules for the calls by which a viewer starts.
pub(super) fn route_starts(filter: &mut Filter) {
    filter.always(&[SYS_execve], Action::NOTIFY);
    if can_choose() {
        #[allow(clippy::unnecessary_cast, reason = "musl declares it as signed")]
        let own_stack = [Test::is(0, 0), Test::is(1, RLIMIT_STACK as u32)];
        filter.when(SYS_prlimit64, &own_stack, Action::NOTIFY);
    }
}

/// Answers a process that asks for its stack limit, or sets it.
pub(super) fn serve(number: c_long, caller: &Caller) -> Option<Result<Reply>> {
    (number == SYS_prlimit64 && caller.int(0) == 0).then(|| {
        restore(Some(caller.thread));
        match caller.words(2) {
            // A shell's `ulimit -s` lowers both. With the hard limit gone, git could be no viewer.
            Ok([soft, hard]) if hard != -1 && soft as u64 <= hard as u64 => {
                let old = set_limit(Some(caller.thread), Some(soft as u64))?.current;
                if caller.word(3) != 0 {
                    let limits = [old.unwrap_or(u64::MAX), u64::MAX].map(u64::to_ne_bytes);
                    caller.fill(3, limits.as_flattened())?;
                }
                Ok::<_, Errno>(Reply::Value(0))
            }
            _ => Ok(Reply::Proceed),
        }
    })
}
