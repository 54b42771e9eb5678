//! Errors that say nothing about the path that was tried.

use std::io;

use rustix::io::Errno;

/// Whether descriptors or memory ran out. Such a failure must never pass for "absent" or "empty".
pub fn is_shortage(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::OutOfMemory
        || matches!(
            Errno::from_io_error(error),
            Some(Errno::MFILE | Errno::NFILE)
        )
}
