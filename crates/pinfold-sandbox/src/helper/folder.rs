//! Temporary folders that commands have had their way with.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use rustix::fs::{AtFlags, Dir, Mode, OFlags, RawMode};
use tempfile::TempDir;

const PRIVATE: RawMode = 0o700;

/// Creates a private folder with a short, resolved path: unix sockets must fit inside.
pub(crate) fn create_in(parent: &Path) -> io::Result<TempDir> {
    tempfile::Builder::new()
        .prefix("pinfold-")
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(parent.canonicalize()?)
}

/// Creates `folder` again if it has gone.
pub(crate) fn restore(folder: &Path) {
    let _ = DirBuilder::new().mode(0o700).create(folder);
}

/// Removes `folder`, even where a command took away its own permissions, as Go's cache does.
pub(crate) fn remove(folder: &Path) {
    if fs::remove_dir_all(folder)
        .is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
    {
        let _ = unlock(rustix::fs::CWD, folder);
        let _ = fs::remove_dir_all(folder);
    }
}

/// Runs only when no command is left to swap a folder for a symlink.
fn unlock(parent: std::os::fd::BorrowedFd<'_>, name: &Path) -> io::Result<()> {
    use std::os::unix::ffi::OsStrExt;

    let kind = rustix::fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode;
    if !rustix::fs::FileType::from_raw_mode(kind).is_dir() {
        return Ok(());
    }
    rustix::fs::chmodat(parent, name, Mode::from_raw_mode(PRIVATE), AtFlags::empty())?;
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let mut entries = Dir::new(rustix::fs::openat(parent, name, flags, Mode::empty())?)?;
    while let Some(entry) = entries.read() {
        let entry = entry?;
        let name = entry.file_name().to_bytes();
        if name != b"." && name != b".." {
            unlock(entries.fd()?, Path::new(std::ffi::OsStr::from_bytes(name)))?;
        }
    }
    Ok(())
}
