//! A file that has no name while it is written, so that a kill leaves nothing of it.

use std::fs::File;
use std::io::{self, Seek};

use crate::attributes::inherit;
use crate::{Dir, Staged};

/// A file that is whole and on disk, and not yet in its place.
#[derive(Debug)]
pub struct Draft<'d>(State<'d>);

#[derive(Debug)]
enum State<'d> {
    Unnamed(&'d Dir, File),
    Named(Staged<'d>),
}

impl<'d> Draft<'d> {
    /// Makes a file in `folder`, has `fill` write it, and flushes it.
    ///
    /// Where the file system has no unnamed files, it has a temporary name from the start.
    pub fn write(
        folder: &'d Dir,
        mode: u32,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<Self> {
        let (staged, mut file) = match unnamed::create(folder, mode) {
            Ok(file) => (None, file),
            Err(_) => Staged::file(folder, mode).map(|(staged, file)| (Some(staged), file))?,
        };
        fill(&mut file)?;
        file.sync_all()?;
        Ok(Self(
            staged.map_or(State::Unnamed(folder, file), State::Named),
        ))
    }

    /// Gives it a temporary name: no system call puts an unnamed file in another's place.
    pub fn stage(self) -> io::Result<Staged<'d>> {
        match self.0 {
            State::Named(staged) => Ok(staged),
            State::Unnamed(folder, file) => {
                // Linking needs `/proc`, and a security module may forbid it.
                unnamed::link(folder, &file).or_else(|_| copy(folder, file))
            }
        }
    }
}

impl<'d> From<Staged<'d>> for Draft<'d> {
    fn from(staged: Staged<'d>) -> Self {
        Self(State::Named(staged))
    }
}

fn copy(folder: &Dir, mut file: File) -> io::Result<Staged<'_>> {
    let (staged, mut copy) = Staged::file(folder, 0o600)?;
    file.rewind()?;
    io::copy(&mut file, &mut copy)?;
    inherit(&file, &copy, None)?;
    copy.sync_all()?;
    Ok(staged)
}

#[cfg(target_os = "linux")]
mod unnamed {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat, openat};

    use super::{Dir, File, Staged, io};

    pub(super) fn create(folder: &Dir, mode: u32) -> io::Result<File> {
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        Ok(openat(folder, ".", flags, Mode::from_raw_mode(mode))?.into())
    }

    pub(super) fn link<'d>(folder: &'d Dir, file: &File) -> io::Result<Staged<'d>> {
        let from = format!("/proc/thread-self/fd/{}", file.as_raw_fd());
        let link = |to: &str| Ok(linkat(CWD, &from, folder, to, AtFlags::SYMLINK_FOLLOW)?);
        Ok(Staged::make(folder, link)?.0)
    }
}

#[cfg(not(target_os = "linux"))]
mod unnamed {
    use super::{Dir, File, Staged, io};

    pub(super) fn create(_: &Dir, _: u32) -> io::Result<File> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(super) fn link<'d>(_: &'d Dir, _: &File) -> io::Result<Staged<'d>> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
