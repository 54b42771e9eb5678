//! Reaches a path exactly as it is spelled. With no symlink on the way, the name that was judged
//! is the thing that is opened, whatever a command has swapped meanwhile.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pinfold_policy::draft::Draft;
use pinfold_policy::symlinks;
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, Stat, StatxFlags};
use rustix::io::{Errno, Result};
use serde::{Deserialize, Serialize};

pub(crate) fn open(path: &Path, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
    symlinks::open(CWD, path, flags, mode)
}

pub(crate) fn folder(path: &Path) -> Result<OwnedFd> {
    open(path, OFlags::PATH | OFlags::DIRECTORY, Mode::empty())
}

/// The folder that holds `path`, and the name in it.
pub(crate) fn entry(path: &Path) -> Result<(OwnedFd, &OsStr)> {
    Root::HOST.entry(path)
}

/// Where absolute paths begin: at the host's root, or at a sandbox's. It takes the host's names.
#[derive(Clone)]
pub(crate) struct Root {
    handle: Option<Arc<OwnedFd>>,
    /// Mounted at its origin's path there.
    draft: Option<Arc<Draft>>,
}

impl Root {
    pub(crate) const HOST: Self = Self {
        handle: None,
        draft: None,
    };

    pub(crate) fn at(handle: OwnedFd, draft: Option<Arc<Draft>>) -> Self {
        let handle = Some(handle.into());
        Self { handle, draft }
    }

    /// The host's name for a `path` that a command gave.
    pub(crate) fn kept<'p>(&self, path: &'p Path) -> Cow<'p, Path> {
        self.draft.as_ref().map_or(path.into(), |it| it.kept(path))
    }

    /// Calls `act` with `path` as the `*at` calls take it.
    pub(crate) fn with<T>(&self, path: &Path, act: impl FnOnce(BorrowedFd<'_>, &Path) -> T) -> T {
        let path = self.draft.as_ref().map_or(path.into(), |it| it.shown(path));
        match (&self.handle, path.as_os_str().as_bytes()) {
            (None, _) => act(CWD, &path),
            (Some(root), [b'/', inside @ ..]) if !inside.is_empty() => {
                act(root.as_fd(), OsStr::from_bytes(inside).as_ref())
            }
            (Some(root), _) => act(root.as_fd(), ".".as_ref()),
        }
    }

    /// A path that leads the host to `path`.
    pub(crate) fn outside(&self, path: &Path) -> PathBuf {
        let inside = |root| self.with(path, |_, inside| symlinks::fd_path(root).join(inside));
        self.handle.as_ref().map_or_else(|| path.to_owned(), inside)
    }

    pub(crate) fn open(&self, path: &Path, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
        self.with(path, |root, path| symlinks::open(root, path, flags, mode))
    }

    /// The folder that holds `path`, and the name in it.
    pub(crate) fn entry<'p>(&self, path: &'p Path) -> Result<(OwnedFd, &'p OsStr)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::BUSY)?;
        Ok((self.open(parent, symlinks::SEARCH, Mode::empty())?, name))
    }
}

pub(crate) fn kind(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

pub(crate) fn inode(stat: &Stat) -> (u64, u64) {
    (stat.st_dev, stat.st_ino)
}

pub(crate) fn reads(flags: OFlags) -> bool {
    flags & OFlags::ACCMODE != OFlags::WRONLY
}

pub(crate) fn writes(flags: OFlags) -> bool {
    flags.intersects(OFlags::ACCMODE | OFlags::TRUNC)
}

/// Tells a file from a later one with the same name. Inode numbers alone are soon used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Identity {
    device: (u32, u32),
    inode: u64,
    born: (i64, u32),
}

impl Identity {
    /// Of `name` in `folder`, or of `folder` itself if `name` is empty. No last symlink is
    /// followed.
    pub(crate) fn of(folder: impl AsFd, name: impl AsRef<Path>) -> Result<Self> {
        let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH;
        let wanted = StatxFlags::INO | StatxFlags::BTIME;
        let found = rustix::fs::statx(folder, name.as_ref(), flags, wanted)?;
        Ok(Self {
            device: (found.stx_dev_major, found.stx_dev_minor),
            inode: found.stx_ino,
            born: (found.stx_btime.tv_sec, found.stx_btime.tv_nsec),
        })
    }

    pub(crate) fn is_at(self, path: &Path) -> bool {
        Self::of(CWD, path) == Ok(self)
    }
}
