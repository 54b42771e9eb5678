//! Temporary folders that commands have had their way with.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder};
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use pinfold_policy::chmod_entry;
use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, RawMode};
use rustix::io::Errno;

pub(super) const PREFIX: &str = "pinfold-";

const PRIVATE: RawMode = 0o700;

/// Each level of a removal holds a descriptor, and a command can nest folders without end.
const DEEPEST: usize = 16;

/// A folder that is removed when this is dropped.
pub(crate) struct Temporary(Option<PathBuf>);

impl Temporary {
    pub(crate) fn path(&self) -> &Path {
        self.0.as_deref().unwrap_or(Path::new(""))
    }

    pub(crate) fn keep(mut self) -> PathBuf {
        self.0.take().unwrap_or_default()
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        self.0.as_deref().map(remove);
    }
}

/// Names a folder, so that a mount helper can own it before [`create`] makes it. The path is short
/// and resolved: unix sockets must fit inside.
pub(crate) fn unused_path_in(parent: &Path) -> io::Result<PathBuf> {
    let if_unused = |path: &Path| match path.symlink_metadata() {
        Ok(_) => Err(io::ErrorKind::AlreadyExists.into()),
        Err(_) => Ok(()),
    };
    let unused = tempfile::Builder::new()
        .prefix(PREFIX)
        .disable_cleanup(true)
        .make_in(parent.canonicalize()?, if_unused)?;
    Ok(unused.path().to_owned())
}

pub(crate) fn create(folder: PathBuf) -> io::Result<Temporary> {
    DirBuilder::new().mode(0o700).create(&folder)?;
    Ok(Temporary(Some(folder)))
}

/// Creates `folder` again if it has gone.
pub(crate) fn restore(folder: &Path) {
    let _ = create(folder.to_owned()).map(Temporary::keep);
}

/// The bytes that the files below `folder` take on disk.
pub(crate) fn size(folder: &Path) -> u64 {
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
/// Says whether it is gone. An empty one takes no descriptor.
pub fn remove(folder: &Path) -> bool {
    if fs::remove_dir(folder).is_ok() {
        return true;
    }
    loop {
        let mut has_raised = false;
        match remove_at(CWD, folder, None, &mut has_raised) {
            Err(Errno::NOTEMPTY) if has_raised => {}
            outcome => return matches!(outcome, Ok(()) | Err(Errno::NOENT)),
        }
    }
}

/// `beneath` is the top folder, and how far below it `name` lies. What lies too deep is raised to
/// the top, for another pass.
///
/// No symlink is followed: without a session, another command may still be swapping things about.
fn remove_at(
    parent: BorrowedFd<'_>,
    name: &Path,
    beneath: Option<(BorrowedFd<'_>, usize)>,
    has_raised: &mut bool,
) -> rustix::io::Result<()> {
    let mode = rustix::fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode;
    if !FileType::from_raw_mode(mode).is_dir() {
        return rustix::fs::unlinkat(parent, name, AtFlags::empty());
    }
    if mode & PRIVATE != PRIVATE {
        chmod_entry(parent, name, Mode::from_raw_mode(PRIVATE))?;
    }
    if let Some((top, DEEPEST)) = beneath {
        let unused = crate::home::random_name();
        return rustix::fs::renameat(parent, name, top, unused).map(|()| *has_raised = true);
    }
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let mut entries = Dir::new(rustix::fs::openat(parent, name, flags, Mode::empty())?)?;
    while let Some(entry) = entries.read() {
        let (entry, folder) = (entry?, entries.fd()?);
        let (top, depth) = beneath.unwrap_or((folder, 0));
        let child = OsStr::from_bytes(entry.file_name().to_bytes());
        if child != "." && child != ".." {
            match remove_at(folder, child.as_ref(), Some((top, depth + 1)), has_raised) {
                Ok(()) | Err(Errno::NOENT) => {}
                Err(error) => return Err(error),
            }
        }
    }
    rustix::fs::unlinkat(parent, name, AtFlags::REMOVEDIR)
}

#[cfg(test)]
mod tests {
    use pinfold_testkit::{Descriptors, World};

    use super::*;

    #[test]
    fn a_folder_is_removed_with_fewer_descriptors_than_it_has_levels() {
        Descriptors::in_own_process(|descriptors| {
            let world = World::new();
            let make = |()| unused_path_in(&world.workspace).and_then(create).unwrap();
            let [empty, deep] = [(); 2].map(make);
            let bottom = deep.path().join("d/".repeat(300));
            fs::create_dir_all(&bottom).unwrap();
            std::os::unix::fs::symlink(&world.outside, bottom.join("link")).unwrap();

            descriptors.with_spare(0, || drop(empty));
            descriptors.with_spare(DEEPEST, || drop(deep));
            assert_eq!(world.workspace.read_dir().unwrap().count(), 0);
            assert!(world.outside.join("canary").exists());
        });
    }
}
