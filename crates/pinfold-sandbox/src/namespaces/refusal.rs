//! Why a machine refuses the namespaces, and what would change that.

use std::{fs, io};

use crate::{Error, ErrorKind};

pub(super) fn explain(cause: &io::Error) -> Error {
    let is = |setting: &str, value: &str| {
        fs::read_to_string(format!("/proc/sys/{setting}")).is_ok_and(|found| found.trim() == value)
    };
    let why = match cause.raw_os_error() {
        Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM) => {
            return Error::unavailable(format_args!(
                "cannot create the sandbox's namespaces: {cause}"
            ));
        }
        Some(libc::ENOSPC) => "the limit in a `user.max_*_namespaces` sysctl is reached; raise it",
        Some(libc::ENOSYS | libc::EINVAL) => {
            "they need Linux 5.12 or newer, built with user namespaces"
        }
        _ if is("kernel/unprivileged_userns_clone", "0") => {
            "they are off; set the sysctl `kernel.unprivileged_userns_clone=1`"
        }
        _ if is("kernel/apparmor_restrict_unprivileged_userns", "1") => {
            "AppArmor restricts them; give this program a profile with the `userns` permission"
        }
        _ => "a container or an outer sandbox forbids them; allow user namespaces there",
    };
    Error::new(
        ErrorKind::Unsupported,
        format_args!("cannot use user namespaces ({cause}): {why}"),
    )
}
