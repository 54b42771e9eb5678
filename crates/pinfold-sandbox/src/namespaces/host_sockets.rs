//! Finds the host's unix sockets, for kernels whose Landlock cannot refuse them.
//!
//! A read-only mount does not stop `connect`, so each one that commands could reach gets a mask.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use pinfold_policy::PathPolicy;

/// The first Landlock that tells the sandbox's sockets from the host's.
pub(super) const LANDLOCK_ABI: u32 = 9;

/// Sockets that are bound in the host's network namespace at a path that commands can read.
pub(super) fn reachable(policy: &PathPolicy) -> io::Result<Vec<PathBuf>> {
    let table = fs::read("/proc/self/net/unix")?;
    let mut bound: Vec<_> = table
        .split(|&byte| byte == b'\n')
        .filter_map(path)
        .collect();
    bound.sort_unstable();
    bound.dedup();
    // A relative name was bound from some folder; the workspace is the one that matters.
    let resolved = bound
        .into_iter()
        .filter_map(|path| policy.workspace().join(path).canonicalize().ok());
    let mut sockets: Vec<_> = resolved
        .filter(|path| policy.judge_for_commands(path).access.can_read())
        .filter(|path| {
            path.metadata()
                .is_ok_and(|found| found.file_type().is_socket())
        })
        .collect();
    sockets.sort_unstable();
    sockets.dedup();
    Ok(sockets)
}

/// The eighth column, which may hold spaces.
fn path(mut line: &[u8]) -> Option<&Path> {
    for _ in 0..7 {
        let column = line.trim_ascii_start();
        line = &column[column.iter().position(|&byte| byte == b' ')? + 1..];
    }
    (!line.starts_with(b"@")).then(|| Path::new(OsStr::from_bytes(line)))
}
