//! Turns any program that links this crate into the mount helper, before its `main` runs.
//!
//! That is why embedding needs no call in the host's `main` and no second program.

use std::io;
use std::mem::MaybeUninit;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::{getegid, geteuid, getgid, getuid};

/// The variable that turns a program into the mount helper.
pub(crate) const HELPER_VARIABLE: &str = "PINFOLD_INTERNAL_HELPER";

/// What `ps` shows for every helper.
pub(crate) const HELPER_NAME: &str = "pinfold-helper";

static IS_HELPER: AtomicBool = AtomicBool::new(false);

/// All that a helper does. It starts with only the standard descriptors, and stdin is its socket.
pub(crate) type Main = fn() -> io::Result<()>;

/// Defines the static `$name`, by which the loader runs `$main` in a process that is to be a helper.
macro_rules! constructor {
    ($name:ident, $main:expr) => {
        // The first priority that programs may use: ahead of constructors that might start threads.
        #[expect(unsafe_code, reason = "`sys` has the reasons")]
        #[used]
        #[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array.00101"))]
        #[cfg_attr(
            target_vendor = "apple",
            unsafe(link_section = "__DATA,__mod_init_func")
        )]
        static $name: $crate::sys::entry::Constructor = {
            unsafe extern "C" fn run() {
                // SAFETY: only the loader calls this, before the program has started a thread.
                unsafe { $crate::sys::entry::enter($main) }
            }
            run
        };
    };
}
pub(crate) use constructor;

pub(crate) type Constructor = unsafe extern "C" fn();

/// # Safety
///
/// The process must have one thread.
pub(crate) unsafe fn enter(main: Main) {
    if std::env::var_os(HELPER_VARIABLE).is_none() {
        return;
    }
    // A mount helper runs whatever its caller says, which a set-id program must never do.
    if is_privileged() {
        super::exit(1);
    }
    IS_HELPER.store(true, Ordering::Relaxed);
    super::start_afresh([], move |[]| main())
}

fn is_privileged() -> bool {
    // SAFETY: it only reads the vector that the kernel gave this process.
    #[cfg(target_os = "linux")]
    if unsafe { libc::getauxval(libc::AT_SECURE) } != 0 {
        return true;
    }
    getuid() != geteuid() || getgid() != getegid()
}

/// Guards the calls that are sound only in a process with one thread and no foreign code.
pub(super) fn assert_helper() {
    assert!(
        IS_HELPER.load(Ordering::Relaxed),
        "only a helper process may do this"
    );
}

/// A path that starts this program again, unless `constructor` is in a shared library.
pub(crate) fn own_program(constructor: &Constructor) -> Option<PathBuf> {
    // Reading the static also keeps the linker from leaving it out.
    let constructor = *std::hint::black_box(constructor);
    if object_at(constructor as *const libc::c_void) != object_at(main_program()) {
        return None;
    }
    if cfg!(target_os = "linux") {
        // This works even after the file has been replaced or removed.
        Some("/proc/self/exe".into())
    } else {
        std::env::current_exe().ok()
    }
}

/// An address inside the main program.
#[cfg(target_os = "linux")]
fn main_program() -> *const libc::c_void {
    // SAFETY: it only reads the vector that the kernel gave this process.
    unsafe { libc::getauxval(libc::AT_PHDR) as *const libc::c_void }
}

#[cfg(target_vendor = "apple")]
fn main_program() -> *const libc::c_void {
    // SAFETY: the name is a C string, and the address is only compared.
    unsafe { libc::dlsym(libc::RTLD_MAIN_ONLY, c"_mh_execute_header".as_ptr()) }
}

/// Where the loaded object that holds `address` begins. A static program knows of no objects.
fn object_at(address: *const libc::c_void) -> Option<usize> {
    let mut info = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: `dladdr` never reads through the address, and fills `info` when it succeeds.
    unsafe {
        (libc::dladdr(address, info.as_mut_ptr()) != 0).then(|| info.assume_init().dli_fbase.addr())
    }
}
