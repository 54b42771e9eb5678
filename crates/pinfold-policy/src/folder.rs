//! The host's work in folders that commands can write: by handle, and through no symlink.

use std::fs::{File, Metadata};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, Mode, OFlags, RawMode};
use rustix::io::Errno;

use crate::symlinks::{self, SEARCH, open_beneath};

/// A handle on one.
#[derive(Debug)]
pub struct Folder {
    handle: OwnedFd,
    path: PathBuf,
}

/// Changes whenever the file does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp([i128; 4]);

impl Stamp {
    /// `None` if nothing is there.
    pub fn of(path: &Path) -> Option<Self> {
        Some(Self::from(&path.symlink_metadata().ok()?))
    }
}

impl From<&Metadata> for Stamp {
    fn from(found: &Metadata) -> Self {
        Self([
            found.ino().into(),
            found.size().into(),
            found.ctime().into(),
            found.ctime_nsec().into(),
        ])
    }
}

impl Folder {
    /// `path` is resolved, so a symlink anywhere in it is a command's doing.
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        Ok(Self {
            handle: symlinks::open(fs::CWD, path, SEARCH | OFlags::NOFOLLOW, Mode::empty())?,
            path: path.to_owned(),
        })
    }

    /// The folder that holds `path`, and the name of `path` in it.
    pub fn above(path: &Path) -> io::Result<(Self, &Path)> {
        let parts = path.parent().zip(path.file_name());
        let (parent, name) = parts.ok_or(io::ErrorKind::InvalidInput)?;
        Ok((Self::open(parent)?, name.as_ref()))
    }

    /// As [`Self::above`], and makes the folders that are missing, for the user alone.
    pub fn make_above(path: &Path) -> io::Result<(Self, &Path)> {
        match (Self::above(path), path.parent().zip(path.file_name())) {
            (Err(error), Some((parent, name))) if error.kind() == io::ErrorKind::NotFound => {
                let (above, folder) = Self::make_above(parent)?;
                Ok((above.subfolder(folder, 0o700)?, name.as_ref()))
            }
            (opened, _) => opened,
        }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    fn enter(&self, name: impl AsRef<Path>) -> io::Result<Self> {
        Ok(Self {
            handle: open_beneath(self, name.as_ref(), SEARCH, Mode::empty())?,
            path: self.path.join(name),
        })
    }

    /// Creates it if need be.
    pub(crate) fn subfolder(&self, name: impl AsRef<Path>, mode: RawMode) -> io::Result<Self> {
        match fs::mkdirat(self, name.as_ref(), Mode::from_raw_mode(mode)) {
            Ok(()) | Err(Errno::EXIST) => self.enter(name),
            Err(error) => Err(error.into()),
        }
    }

    /// Opens a regular file. `mode` is for one that `flags` create.
    pub fn file(&self, name: impl AsRef<Path>, flags: OFlags, mode: RawMode) -> io::Result<File> {
        let flags = flags | OFlags::NONBLOCK | OFlags::NOCTTY;
        let mode = Mode::from_raw_mode(mode);
        let file = File::from(open_beneath(self, name.as_ref(), flags, mode)?);
        match file.metadata()?.is_file() {
            true => Ok(file),
            false => Err(io::Error::other("it is not a regular file")),
        }
    }

    /// Creates a file, unless the name is taken.
    pub fn create_new(&self, name: impl AsRef<Path>, mode: RawMode) -> io::Result<File> {
        self.file(name, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL, mode)
    }

    pub(crate) fn read(&self, name: impl AsRef<Path>, limit: u64) -> io::Result<Vec<u8>> {
        read_all(&self.file(name, OFlags::RDONLY, 0)?, limit)
    }

    /// Takes the lock that git takes before it writes `name`.
    pub(crate) fn lock(&self, name: impl AsRef<Path>, mode: RawMode) -> io::Result<Lock<'_>> {
        let target = name.as_ref().to_owned();
        let name = target.with_added_extension("lock");
        Ok(Lock {
            file: self.create_new(&name, mode)?,
            folder: self,
            name: Some(name),
            target,
        })
    }

    /// Removes a file or a symlink, if it can.
    pub fn remove(&self, name: impl AsRef<Path>) {
        let _ = fs::unlinkat(self, name.as_ref(), AtFlags::empty());
    }
}

impl AsFd for Folder {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.handle.as_fd()
    }
}

/// Released on drop.
pub(crate) struct Lock<'f> {
    folder: &'f Folder,
    file: File,
    /// `None` once it has become the target.
    name: Option<PathBuf>,
    target: PathBuf,
}

impl Lock<'_> {
    /// Replaces the locked file at one stroke.
    pub(crate) fn commit(mut self, content: &[u8]) -> io::Result<()> {
        self.file.write_all(content)?;
        if let Some(name) = &self.name {
            fs::renameat(self.folder, name, self.folder, &self.target)?;
        }
        self.name = None;
        Ok(())
    }
}

impl Drop for Lock<'_> {
    fn drop(&mut self) {
        if let Some(name) = &self.name {
            self.folder.remove(name);
        }
    }
}

/// Reads the file at a resolved `path`.
pub(crate) fn read(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let (folder, name) = Folder::above(path)?;
    folder.read(name, limit)
}

pub(crate) fn read_all(file: &File, limit: u64) -> io::Result<Vec<u8>> {
    let length = file.metadata()?.len();
    if length > limit {
        return Err(io::Error::other(format!("it is over {limit} bytes long")));
    }
    let mut content = Vec::with_capacity(length.try_into().unwrap_or(0));
    file.take(limit).read_to_end(&mut content)?;
    Ok(content)
}
