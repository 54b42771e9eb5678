//! A handle on a folder, through which no symlink is ever followed.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use pinfold_policy::is_shortage;
use pinfold_policy::symlinks::{SEARCH, check_beneath, open_beneath};
use rustix::fs::{AtFlags, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

use crate::Draft;

/// `NONBLOCK`, because opening a FIFO would otherwise wait for its other end.
const FILE: OFlags = OFlags::NONBLOCK.union(OFlags::NOCTTY);

/// An open folder. Its methods take relative paths, and fail on `..` or on a symlink anywhere in
/// them, so they cannot leave it.
#[derive(Debug)]
pub struct Dir(OwnedFd);

impl Dir {
    /// Opens an absolute path that has no symlink in it.
    pub fn open(resolved: impl AsRef<Path>) -> io::Result<Self> {
        let relative = resolved.as_ref().strip_prefix("/");
        Self::top()?.dir(relative.map_err(|_| Errno::INVAL)?)
    }

    /// As [`Self::open`], for a folder that need not be readable, and so cannot be listed or synced.
    pub fn search(resolved: &Path) -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        match pinfold_policy::symlinks::open(rustix::fs::CWD, resolved, SEARCH, Mode::empty()) {
            // A container's filter can be older than the call.
            Err(Errno::NOSYS | Errno::PERM) => {}
            opened => return Ok(Self(opened?)),
        }
        let relative = resolved.strip_prefix("/").map_err(|_| Errno::INVAL)?;
        Self::top()?.beneath(relative, SEARCH, 0).map(Self)
    }

    pub(crate) fn top() -> io::Result<Self> {
        Ok(Self(rustix::fs::open(
            "/",
            SEARCH | OFlags::CLOEXEC,
            Mode::empty(),
        )?))
    }

    /// Opens a folder beneath this one. The empty path opens this one again.
    pub fn dir(&self, path: impl AsRef<Path>) -> io::Result<Self> {
        self.beneath(path.as_ref(), OFlags::DIRECTORY, 0).map(Self)
    }

    /// Opens a folder, creating it and those above it with `mode` where they are missing.
    pub fn create_dirs(&self, path: impl AsRef<Path>, mode: u32) -> io::Result<Self> {
        let mut folder = Self(self.0.try_clone()?);
        check_beneath(path.as_ref())?;
        for name in path.as_ref().iter().filter(|name| *name != ".") {
            match rustix::fs::mkdirat(&folder, name, to_mode(mode)) {
                Ok(()) | Err(Errno::EXIST) => {}
                Err(error) => return Err(error.into()),
            }
            folder = Self(folder.beneath(name.as_ref(), SEARCH, 0)?);
        }
        folder.dir("")
    }

    /// Opens a regular file for reading.
    pub fn read(&self, path: impl AsRef<Path>) -> io::Result<File> {
        self.regular(path.as_ref(), OFlags::RDONLY, 0)
    }

    /// Opens a regular file for reading and appending, and creates it if it is missing.
    pub fn append(&self, path: impl AsRef<Path>, mode: u32) -> io::Result<File> {
        let flags = OFlags::RDWR | OFlags::APPEND | OFlags::CREATE;
        self.regular(path.as_ref(), flags, mode)
    }

    /// Creates a file that must not exist yet.
    pub fn create_new(&self, path: impl AsRef<Path>, mode: u32) -> io::Result<File> {
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL;
        self.beneath(path.as_ref(), flags, mode).map(File::from)
    }

    /// Creates or replaces a file, whole and durably.
    pub fn write_atomic(&self, path: impl AsRef<Path>, bytes: &[u8], mode: u32) -> io::Result<()> {
        let (folder, name) = self.split(path.as_ref(), OFlags::DIRECTORY)?;
        let draft = Draft::write(&folder, mode, |file| file.write_all(bytes))?;
        draft.stage()?.replace(name)?;
        folder.sync()
    }

    /// Removes a file, or a symlink itself.
    pub fn remove_file(&self, path: impl AsRef<Path>) -> io::Result<()> {
        self.unlink(path.as_ref(), AtFlags::empty())
    }

    /// Removes an empty folder.
    pub fn remove_dir(&self, path: impl AsRef<Path>) -> io::Result<()> {
        self.unlink(path.as_ref(), AtFlags::REMOVEDIR)
    }

    /// The status of a path; of a symlink itself, if it ends in one.
    pub fn stat(&self, path: impl AsRef<Path>) -> io::Result<Stat> {
        let path = path.as_ref();
        let stat =
            |folder, name: &OsStr| rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW);
        Ok(if path.as_os_str().is_empty() {
            rustix::fs::fstat(self)?
        } else if is_one_name(path) {
            stat(self, path.as_os_str())?
        } else {
            let (folder, name) = self.split(path, SEARCH)?;
            stat(&folder, name)?
        })
    }

    /// Where a symlink points.
    pub fn read_link(&self, path: impl AsRef<Path>) -> io::Result<PathBuf> {
        let (folder, name) = self.split(path.as_ref(), SEARCH)?;
        let target = rustix::fs::readlinkat(folder, name, Vec::new())?;
        Ok(OsString::from_vec(target.into_bytes()).into())
    }

    /// The names in this folder, in no order.
    pub fn entries(&self) -> io::Result<Vec<OsString>> {
        let mut names = Vec::new();
        self.dir("")?.list(|name, _| names.push(name.to_owned()))?;
        Ok(names)
    }

    /// Makes the names in this folder durable.
    pub fn sync(&self) -> io::Result<()> {
        match rustix::fs::fsync(self) {
            // Some file systems have nothing to flush for a folder, and say so this way.
            Ok(()) | Err(Errno::INVAL | Errno::NOTSUP) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Opens what a listing called a regular file, without the cost of asking again. Read it with
    /// `read_at`, which fails on a FIFO that has taken its place.
    pub(crate) fn read_listed(&self, name: &OsStr) -> io::Result<File> {
        self.beneath(name.as_ref(), FILE, 0).map(File::from)
    }

    /// Reports each entry once. It uses up this handle's position, so call it on a fresh one.
    pub fn list(&mut self, mut each: impl FnMut(&OsStr, FileType)) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        let mut buffer = [std::mem::MaybeUninit::uninit(); 32 * 1024];
        #[cfg(target_os = "linux")]
        let mut entries = rustix::fs::RawDir::new(&self.0, &mut buffer);
        #[cfg(not(target_os = "linux"))]
        let mut entries = rustix::fs::Dir::read_from(&self.0)?;

        #[allow(clippy::while_let_on_iterator, reason = "RawDir is no iterator")]
        while let Some(entry) = entries.next() {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            match entry.file_type() {
                _ if name == "." || name == ".." => {}
                FileType::Unknown => {
                    if let Some(stat) = unless_short(self.stat(name))? {
                        each(name, kind(&stat));
                    }
                }
                known => each(name, known),
            }
        }
        Ok(())
    }

    /// One name takes no descriptor, so a write that ran out of them can still be taken back.
    fn unlink(&self, path: &Path, flags: AtFlags) -> io::Result<()> {
        if is_one_name(path) {
            return Ok(rustix::fs::unlinkat(self, path, flags)?);
        }
        let (folder, name) = self.split(path, SEARCH)?;
        Ok(rustix::fs::unlinkat(folder, name, flags)?)
    }

    fn regular(&self, path: &Path, flags: OFlags, mode: u32) -> io::Result<File> {
        let file = File::from(self.beneath(path, flags | FILE, mode)?);
        if !file.metadata()?.is_file() {
            let kind = io::ErrorKind::InvalidInput;
            return Err(io::Error::new(kind, "not a regular file"));
        }
        Ok(file)
    }

    fn split<'p>(&self, path: &'p Path, flags: OFlags) -> io::Result<(Self, &'p OsStr)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
        Ok((Self(self.beneath(parent, flags, 0)?), name))
    }

    fn beneath(&self, path: &Path, flags: OFlags, mode: u32) -> io::Result<OwnedFd> {
        Ok(open_beneath(self, path, flags, to_mode(mode))?)
    }
}

impl From<OwnedFd> for Dir {
    fn from(folder: OwnedFd) -> Self {
        Self(folder)
    }
}

impl AsFd for Dir {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Makes `None` of any failure but a shortage, which says nothing about the path.
pub(crate) fn unless_short<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if is_shortage(&error) => Err(error),
        result => Ok(result.ok()),
    }
}

pub(crate) fn kind(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

pub(crate) fn same_file(a: &Stat, b: &Stat) -> bool {
    (a.st_dev, a.st_ino) == (b.st_dev, b.st_ino)
}

fn to_mode(bits: u32) -> Mode {
    Mode::from_raw_mode(bits as rustix::fs::RawMode)
}

pub(crate) fn is_one_name(path: &Path) -> bool {
    let bytes = path.as_os_str().as_bytes();
    !matches!(bytes, b"" | b"..") && !bytes.contains(&b'/')
}
