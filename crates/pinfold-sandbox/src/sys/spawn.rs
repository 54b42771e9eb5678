//! `posix_spawn`, which starts a program without copying the warden.
//!
//! The standard library falls back to a fork for a new session or another `PATH`.

use std::ffi::{CStr, CString, c_char, c_short};
use std::mem::zeroed;
use std::os::fd::{AsRawFd, OwnedFd};
use std::{io, ptr};

use rustix::process::Pid;

use super::signals;
use crate::protocol::Launch;

#[cfg(target_os = "linux")]
const NEW_SESSION: c_short = libc::POSIX_SPAWN_SETSID as c_short;
#[cfg(target_vendor = "apple")]
const NEW_SESSION: c_short = 0x400;

/// Starts `program` as the leader of a new process group, with no signal blocked.
pub(crate) fn spawn(
    program: &CStr,
    argv: &[&CStr],
    launch: &Launch,
    stdio: &[OwnedFd],
) -> io::Result<Pid> {
    let argv = pointers(argv.iter().copied());
    let env = pointers(launch.env.iter().map(CString::as_c_str));
    let (grouping, ignored) = match &launch.attachment {
        Some(attachment) => (
            libc::POSIX_SPAWN_SETPGROUP as c_short,
            &attachment.ignored_signals[..],
        ),
        None => (NEW_SESSION, &[][..]),
    };
    let flags = grouping | (libc::POSIX_SPAWN_SETSIGDEF | libc::POSIX_SPAWN_SETSIGMASK) as c_short;
    ignored.iter().copied().for_each(signals::ignore);

    let mut process = 0;
    // SAFETY: the attributes and actions are initialised before use, stay in place and are
    // destroyed once. `argv` and `env` end in null, and their strings outlive the call.
    let outcome = unsafe {
        let (mut attributes, mut actions, mut unblocked) = (zeroed(), zeroed(), zeroed());
        status(libc::posix_spawnattr_init(&raw mut attributes))?;
        status(libc::posix_spawn_file_actions_init(&raw mut actions))?;
        let outcome = (|| {
            libc::sigemptyset(&raw mut unblocked);
            status(libc::posix_spawnattr_setflags(&raw mut attributes, flags))?;
            status(libc::posix_spawnattr_setsigmask(
                &raw mut attributes,
                &raw const unblocked,
            ))?;
            status(libc::posix_spawnattr_setsigdefault(
                &raw mut attributes,
                &signals::all_but(ignored),
            ))?;
            for (fd, target) in stdio.iter().zip(0..3) {
                status(libc::posix_spawn_file_actions_adddup2(
                    &raw mut actions,
                    fd.as_raw_fd(),
                    target,
                ))?;
            }
            status(libc::posix_spawn(
                &raw mut process,
                program.as_ptr(),
                &raw const actions,
                &raw const attributes,
                argv.as_ptr(),
                env.as_ptr(),
            ))
        })();
        libc::posix_spawn_file_actions_destroy(&raw mut actions);
        libc::posix_spawnattr_destroy(&raw mut attributes);
        outcome
    };
    outcome?;
    Pid::from_raw(process).ok_or_else(|| io::ErrorKind::InvalidData.into())
}

fn pointers<'a>(strings: impl Iterator<Item = &'a CStr>) -> Vec<*mut c_char> {
    strings
        .map(|string| string.as_ptr().cast_mut())
        .chain([ptr::null_mut()])
        .collect()
}

fn status(errno: i32) -> io::Result<()> {
    if errno == 0 {
        Ok(())
    } else {
        Err(io::Error::from_raw_os_error(errno))
    }
}
