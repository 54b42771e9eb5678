//! Temporary folders that commands have had their way with.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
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

/// The bytes that the files below `folder` take on disk.
pub(super) fn size(folder: &Path) -> u64 {
    let (mut bytes, mut folders) = (0, vec![folder.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let Ok(found) = entry.metadata() else {
                continue;
            };
            bytes += found.blocks() * 512;
            if found.is_dir() {
                folders.push(entry.path());
            }
        }
    }
    bytes
}

/// Removes `folder`, even where a command took away its own permissions, as Go's cache does.
/// Says whether it is gone.
pub(crate) fn remove(folder: &Path) -> bool {
    match fs::remove_dir_all(folder).map_err(|error| error.kind()) {
        Ok(()) | Err(io::ErrorKind::NotFound) => true,
        Err(_) => unlock(rustix::fs::CWD, folder)
            .and_then(|()| fs::remove_dir_all(folder))
            .is_ok(),
    }
}

/// Runs only when no command is left to swap a folder for a symlink.
fn unlock(parent: BorrowedFd<'_>, name: &Path) -> io::Result<()> {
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
            unlock(entries.fd()?, Path::new(OsStr::from_bytes(name)))?;
        }
    }
    Ok(())
}
