//! Seatbelt, and what macOS tells about processes.

use std::ffi::{CStr, CString, c_char, c_int};
use std::mem::MaybeUninit;
use std::{io, ptr};

use rustix::process::Pid;

// In libSystem but in no public header. Browsers' sandboxes rest on them.
unsafe extern "C" {
    fn sandbox_init_with_parameters(
        profile: *const c_char,
        flags: u64,
        parameters: *const *const c_char,
        error: *mut *mut c_char,
    ) -> c_int;
    fn sandbox_check(process: libc::pid_t, operation: *const c_char, filter: c_int, ...) -> c_int;
    safe static SANDBOX_CHECK_NO_REPORT: c_int;
}

/// Confines this process and all that it starts. Each parameter is a name and a value.
pub(crate) fn enter_sandbox(profile: &CStr, parameters: &[[CString; 2]]) -> io::Result<()> {
    let strings = parameters.iter().flatten().map(|string| string.as_ptr());
    let parameters: Vec<_> = strings.chain([ptr::null()]).collect();
    let mut error = ptr::null_mut();
    // SAFETY: the list ends in null, and its strings outlive the call.
    let outcome = unsafe {
        sandbox_init_with_parameters(profile.as_ptr(), 0, parameters.as_ptr(), &raw mut error)
    };
    match outcome {
        0 => Ok(()),
        _ if error.is_null() => Err(io::Error::last_os_error()),
        // SAFETY: it is a C string, which is never freed: this process is about to exit.
        _ => Err(io::Error::other(
            unsafe { CStr::from_ptr(error) }.to_string_lossy(),
        )),
    }
}

/// Whether `process` would be allowed to look up a service. `None` if it cannot be told.
pub(crate) fn may_look_up(process: Pid, service: &CStr) -> Option<bool> {
    const BY_GLOBAL_NAME: c_int = 2;
    let filter = BY_GLOBAL_NAME | SANDBOX_CHECK_NO_REPORT;
    let operation = c"mach-lookup".as_ptr();
    // SAFETY: that filter takes one C string.
    match unsafe { sandbox_check(process.as_raw_pid(), operation, filter, service.as_ptr()) } {
        0 => Some(true),
        1 => Some(false),
        _ => None,
    }
}

/// The children of `parent`, or else every process.
pub(crate) fn processes(parent: Option<Pid>) -> Vec<Pid> {
    let mut room = 1024;
    loop {
        let mut ids: Vec<libc::pid_t> = vec![0; room];
        let (buffer, bytes) = (ids.as_mut_ptr().cast(), size_of_val(&ids[..]) as c_int);
        // SAFETY: each call writes no more bytes than it is told that there are.
        let count = unsafe {
            match parent {
                Some(parent) => libc::proc_listchildpids(parent.as_raw_pid(), buffer, bytes),
                None => libc::proc_listallpids(buffer, bytes),
            }
        };
        let count = usize::try_from(count).unwrap_or(0);
        if count < room {
            return ids
                .into_iter()
                .take(count)
                .filter_map(Pid::from_raw)
                .collect();
        }
        room *= 4;
    }
}

/// `None` for a process that has ended, or that is another user's.
pub(crate) fn describe(process: Pid) -> Option<libc::proc_taskallinfo> {
    let mut info = MaybeUninit::<libc::proc_taskallinfo>::uninit();
    let (flavor, size) = (libc::PROC_PIDTASKALLINFO, size_of_val(&info) as c_int);
    // SAFETY: the call writes at most `size` bytes, and returns how many.
    unsafe {
        (libc::proc_pidinfo(
            process.as_raw_pid(),
            flavor,
            0,
            info.as_mut_ptr().cast(),
            size,
        ) == size)
            .then(|| info.assume_init())
    }
}

pub(crate) fn resources(process: Pid) -> Option<libc::rusage_info_v2> {
    let mut info = MaybeUninit::<libc::rusage_info_v2>::uninit();
    let flavor = libc::RUSAGE_INFO_V2;
    // SAFETY: with that flavor, a call that succeeds fills exactly this struct.
    unsafe {
        (libc::proc_pid_rusage(process.as_raw_pid(), flavor, info.as_mut_ptr().cast()) == 0)
            .then(|| info.assume_init())
    }
}
