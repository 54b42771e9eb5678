//! Safe wrappers for the system calls that rustix lacks or leaves `unsafe`.

pub(crate) mod entry;
#[cfg(target_os = "linux")]
pub(crate) mod linux;
#[cfg(target_os = "macos")]
pub(crate) mod macos;
#[cfg(target_os = "linux")]
pub(crate) mod notify;
pub(crate) mod signals;
pub(crate) mod spawn;
#[cfg(target_os = "linux")]
pub(crate) mod system_v;

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::panic::{AssertUnwindSafe, catch_unwind};

use rustix::process::Pid;

/// Forks a helper. Returns `None` in the new process, which must go on to [`run_and_exit`].
pub(crate) fn fork() -> io::Result<Option<Pid>> {
    entry::assert_helper();
    // SAFETY: a helper has one thread, so the copy holds no lock that another thread took.
    check(unsafe { libc::fork() }).map(Pid::from_raw)
}

/// Runs `main` as all that is left of this process's life.
pub(crate) fn run_and_exit(main: impl FnOnce() -> io::Result<()>) -> ! {
    let succeeded = matches!(catch_unwind(AssertUnwindSafe(main)), Ok(Ok(())));
    exit(i32::from(!succeeded))
}

/// Exits without running the exit handlers, which belong to the host's program.
pub(crate) fn exit(status: i32) -> ! {
    // SAFETY: nothing runs afterwards that could see an unfinished state.
    unsafe { libc::_exit(status) }
}

/// As [`run_and_exit`], once every descriptor is closed but the standard three and `kept`.
///
/// `main` is `Copy` and `'static`, so it neither owns nor borrows any of the others.
pub(crate) fn start_afresh<const N: usize>(
    kept: [OwnedFd; N],
    main: impl FnOnce([OwnedFd; N]) -> io::Result<()> + Copy + 'static,
) -> ! {
    run_and_exit(|| {
        entry::assert_helper();
        signals::block_all();
        let mut numbers = kept.each_ref().map(AsRawFd::as_raw_fd);
        numbers.sort_unstable();
        let mut first = 3;
        for fd in numbers.into_iter().chain([i32::MAX]) {
            if first < fd {
                // SAFETY: their owners are out of reach. No caller is returned to, there is no
                // other thread, no handler can run, and helpers use no descriptor in a static.
                unsafe { close_range(first, fd - 1) };
            }
            first = first.max(fd.saturating_add(1));
        }
        main(kept)
    })
}

/// # Safety
///
/// What owns a descriptor in the range must never be used or dropped again.
unsafe fn close_range(first: i32, last: i32) {
    // SAFETY: the caller has given these descriptors up.
    #[cfg(target_os = "linux")]
    if unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) } == 0 {
        return;
    }
    let open = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let open: Vec<i32> = open
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect();
    for fd in open.into_iter().filter(|fd| (first..=last).contains(fd)) {
        // SAFETY: as above.
        unsafe { libc::close(fd) };
    }
}

/// Turns the C convention of -1 and `errno` into a result.
pub(crate) fn check<T: PartialEq + From<i8>>(returned: T) -> io::Result<T> {
    if returned == T::from(-1) {
        Err(io::Error::last_os_error())
    } else {
        Ok(returned)
    }
}
