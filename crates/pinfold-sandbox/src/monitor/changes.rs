//! The system calls that can change a file's content, name, mode or times, and what each asks for.

use libc::*;
use rustix::fs::{OFlags, RenameFlags};
use rustix::io::Result;
use serde::{Deserialize, Serialize};

use super::caller::{Caller, Named};
use super::viewer;
use crate::seccomp::{Action, Filter, Test};

/// What a call asks for, whichever of its forms was used.
pub(crate) enum Change {
    Open(Named, OFlags, RawMode),
    MakeFolder(Named, RawMode),
    MakeNode(Named, RawMode),
    /// Its target is the first argument.
    MakeSymlink(Named),
    Link(Subject, Named),
    Remove(Named, At),
    Rename(Named, Named, RenameFlags),
    Truncate(Named, u64),
    Chmod(Subject, RawMode),
    /// The owner and the group are in the argument with this index, and the next.
    Chown(Subject, usize),
    /// The times are in the argument with this index.
    Touch(Subject, usize, Clock),
    /// The attribute's name is the second argument.
    SetAttribute(Subject),
    /// Likewise.
    RemoveAttribute(Subject),
}

type RawMode = u64;

/// A call's `AT_` flags.
type At = i32;

/// A file that exists, and the flags that say how it is looked up.
pub(crate) type Subject = (Named, At);

/// The form in which a call gives its two times.
#[derive(Clone, Copy)]
#[cfg_attr(not(target_arch = "x86_64"), expect(dead_code, reason = "older calls"))]
pub(crate) enum Clock {
    Seconds,
    Microseconds,
    Nanoseconds,
}

/// Which calls a filter sends to its listener.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Scope {
    /// Those that could lose or plant something, and a viewer's reads.
    Writes,
    /// Those, and every `open`.
    Opens,
    /// Those, and the [`Form::Minor`] calls.
    All,
}

/// What a call's registers tell about it.
enum Form {
    Plain,
    /// This argument holds the flags of an `open`.
    Opens(u32),
    /// With a null path as its second argument, it sets the times of a descriptor.
    Touches,
    /// It sets the owner of a descriptor or removes an attribute, which loses nothing.
    Minor,
}

use {Change::*, Clock::*, Form::*};

type Call = (c_long, Form, fn(&Caller) -> Result<Change>);

pub(crate) const FOLLOW: At = 0;
pub(crate) const NOFOLLOW: At = AT_SYMLINK_NOFOLLOW;
pub(crate) const ITSELF: At = AT_EMPTY_PATH;

/// An `open` with any of these may change the file, or make it.
const WRITES: OFlags = OFlags::ACCMODE.union(OFlags::CREATE).union(OFlags::TRUNC);

/// Unless it has one of these. A file from `O_TMPFILE` has no name until it is linked.
const HARMLESS: OFlags = OFlags::PATH.union(OFlags::TMPFILE.difference(OFlags::DIRECTORY));

/// New enough that every architecture agrees on it.
const FCHMODAT2: c_long = 452;

#[cfg(target_arch = "x86_64")]
const RENAMEAT: c_long = SYS_renameat;
#[cfg(target_arch = "aarch64")]
const RENAMEAT: c_long = 38;

#[rustfmt::skip]
const CALLS: &[Call] = &[
    (SYS_openat, Opens(2), |c| Ok(open(c.path_at(0)?, c.int(2), c.word(3)))),
    (SYS_mkdirat, Plain, |c| Ok(MakeFolder(c.path_at(0)?, c.word(2)))),
    (SYS_mknodat, Plain, |c| Ok(MakeNode(c.path_at(0)?, c.word(2)))),
    (SYS_symlinkat, Plain, |c| Ok(MakeSymlink(c.path_at(1)?))),
    (SYS_linkat, Plain, |c| Ok(link(c.path_at(0)?, c.path_at(2)?, c.int(4)))),
    (SYS_unlinkat, Plain, |c| Ok(Remove(c.path_at(0)?, c.int(2)))),
    (RENAMEAT, Plain, |c| Ok(rename(c.path_at(0)?, c.path_at(2)?, 0))),
    (SYS_renameat2, Plain, |c| Ok(rename(c.path_at(0)?, c.path_at(2)?, c.int(4)))),
    (SYS_truncate, Plain, |c| Ok(Truncate(c.path(0)?, c.word(1)))),
    (SYS_fchmod, Plain, |c| Ok(Chmod((c.descriptor(0)?, ITSELF), c.word(1)))),
    (SYS_fchmodat, Plain, |c| Ok(Chmod((c.path_at(0)?, FOLLOW), c.word(2)))),
    (FCHMODAT2, Plain, |c| Ok(Chmod((c.path_at(0)?, c.int(3)), c.word(2)))),
    (SYS_fchown, Minor, |c| Ok(Chown((c.descriptor(0)?, ITSELF), 1))),
    (SYS_fchownat, Plain, |c| Ok(Chown((c.path_at(0)?, c.int(4)), 2))),
    (SYS_utimensat, Touches, |c| touch_at(c, c.int(3), Nanoseconds)),
    (SYS_setxattr, Plain, |c| Ok(SetAttribute((c.path(0)?, FOLLOW)))),
    (SYS_lsetxattr, Plain, |c| Ok(SetAttribute((c.path(0)?, NOFOLLOW)))),
    (SYS_fsetxattr, Plain, |c| Ok(SetAttribute((c.descriptor(0)?, ITSELF)))),
    (SYS_removexattr, Minor, |c| Ok(RemoveAttribute((c.path(0)?, FOLLOW)))),
    (SYS_lremovexattr, Minor, |c| Ok(RemoveAttribute((c.path(0)?, NOFOLLOW)))),
    (SYS_fremovexattr, Minor, |c| Ok(RemoveAttribute((c.descriptor(0)?, ITSELF)))),
];

#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
const OLD_CALLS: &[Call] = &[
    (SYS_open, Opens(1), |c| Ok(open(c.path(0)?, c.int(1), c.word(2)))),
    (SYS_creat, Plain, |c| Ok(open(c.path(0)?, O_CREAT | O_WRONLY | O_TRUNC, c.word(1)))),
    (SYS_mkdir, Plain, |c| Ok(MakeFolder(c.path(0)?, c.word(1)))),
    (SYS_mknod, Plain, |c| Ok(MakeNode(c.path(0)?, c.word(1)))),
    (SYS_symlink, Plain, |c| Ok(MakeSymlink(c.path(1)?))),
    (SYS_link, Plain, |c| Ok(link(c.path(0)?, c.path(1)?, 0))),
    (SYS_unlink, Plain, |c| Ok(Remove(c.path(0)?, 0))),
    (SYS_rmdir, Plain, |c| Ok(Remove(c.path(0)?, AT_REMOVEDIR))),
    (SYS_rename, Plain, |c| Ok(rename(c.path(0)?, c.path(1)?, 0))),
    (SYS_chmod, Plain, |c| Ok(Chmod((c.path(0)?, FOLLOW), c.word(1)))),
    (SYS_chown, Plain, |c| Ok(Chown((c.path(0)?, FOLLOW), 1))),
    (SYS_lchown, Plain, |c| Ok(Chown((c.path(0)?, NOFOLLOW), 1))),
    (SYS_utime, Plain, |c| Ok(Touch((c.path(0)?, FOLLOW), 1, Seconds))),
    (SYS_utimes, Plain, |c| Ok(Touch((c.path(0)?, FOLLOW), 1, Microseconds))),
    (SYS_futimesat, Touches, |c| touch_at(c, FOLLOW, Microseconds)),
];
#[cfg(not(target_arch = "x86_64"))]
const OLD_CALLS: &[Call] = &[];

/// Adds the rules that send these calls to the listener. In a draft, no change is too small: it
/// may be to a file that is shared.
pub(crate) fn route(filter: &mut Filter, scope: Scope, is_draft: bool) {
    for (call, form, _) in CALLS.iter().chain(OLD_CALLS) {
        let mut when = |tests: &[Test]| _ = filter.when(*call, tests, Action::NOTIFY);
        // An `O_PATH` descriptor gives no access: each use of it that would comes in its turn.
        let gives_access = |flags| [Test::masked(flags, O_PATH as u32, 0)];
        match (form, scope) {
            (&Opens(flags), Scope::Opens | Scope::All) => when(&gives_access(flags)),
            (&Opens(flags), Scope::Writes) => {
                when(&[
                    Test::has_any(flags, WRITES.bits()),
                    Test::masked(flags, HARMLESS.bits(), 0),
                ]);
                viewer::route(filter, *call, &gives_access(flags));
            }
            (Plain, _) | (_, Scope::All) => when(&[]),
            _ if is_draft => when(&[]),
            (Touches, _) => {
                when(&[Test::is(1, 0).not()]);
                when(&[Test::is(1, 0).not().upper_half()]);
            }
            (Minor, _) => {}
        }
    }
}

/// What the call opens, if it is an `open` that can change nothing.
pub(crate) fn path_to_read(number: c_long, caller: &Caller) -> Option<Result<Named>> {
    let mut calls = CALLS.iter().chain(OLD_CALLS);
    let &(_, Opens(flags), _) = calls.find(|(call, ..)| *call == number)? else {
        return None;
    };
    let reads = !is_write(OFlags::from_bits_retain(caller.int(flags as usize) as u32));
    reads.then(|| {
        if flags == 1 {
            caller.path(0)
        } else {
            caller.path_at(0)
        }
    })
}

/// What the call asks for, if it is one of these.
pub(crate) fn decode(number: c_long, caller: &Caller) -> Option<Result<Change>> {
    let mut calls = CALLS.iter().chain(OLD_CALLS);
    let (.., decode) = calls.find(|(call, ..)| *call == number)?;
    Some(decode(caller))
}

/// Whether a journal has to hear of an `open` with these flags.
pub(crate) fn is_write(flags: OFlags) -> bool {
    flags.intersects(WRITES) && !flags.intersects(HARMLESS)
}

/// Whether setting this extended attribute sets the file's mode too.
pub(crate) fn sets_mode(attribute: &std::ffi::OsStr) -> bool {
    attribute == "system.posix_acl_access"
}

fn open(named: Named, flags: i32, mode: RawMode) -> Change {
    Open(named, OFlags::from_bits_retain(flags as u32), mode)
}

/// Unlike the other calls, it follows a symlink only when it is told to.
fn link(from: Named, to: Named, flags: At) -> Change {
    let follow = match flags & AT_SYMLINK_FOLLOW {
        0 => NOFOLLOW,
        _ => FOLLOW,
    };
    Link((from, (flags & ITSELF) | follow), to)
}

fn rename(from: Named, to: Named, flags: i32) -> Change {
    Rename(from, to, RenameFlags::from_bits_retain(flags as u32))
}

fn touch_at(caller: &Caller, flags: At, clock: Clock) -> Result<Change> {
    let subject = match caller.word(1) {
        0 => (caller.descriptor(0)?, ITSELF),
        _ => (caller.path_at(0)?, flags),
    };
    Ok(Touch(subject, 2, clock))
}
