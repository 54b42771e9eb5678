//! Files under temporary names, which is how every write becomes atomic.

use std::ffi::OsStr;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::Path;

use rustix::fs::AtFlags;
use rustix::io::Errno;

use crate::dir::{Dir, is_one_name};

/// Something under a temporary name, waiting for its real one. Dropping it removes it.
#[derive(Debug)]
pub struct Staged<'d> {
    folder: &'d Dir,
    name: Option<String>,
}

impl<'d> Staged<'d> {
    /// How every temporary name starts.
    pub const PREFIX: &'static str = ".pinfold-tmp-";

    /// A new, empty file in `folder`.
    pub fn file(folder: &'d Dir, mode: u32) -> io::Result<(Self, File)> {
        Self::make(folder, |name| folder.create_new(name, mode))
    }

    /// A new symlink in `folder`.
    pub fn symlink(folder: &'d Dir, target: &Path) -> io::Result<Self> {
        Ok(Self::make(folder, |name| {
            Ok(rustix::fs::symlinkat(target, folder, name)?)
        })?
        .0)
    }

    /// A second name for the file `name`.
    pub(crate) fn link(folder: &'d Dir, name: &OsStr) -> io::Result<Self> {
        let link = |to: &str| {
            Ok(rustix::fs::linkat(
                folder,
                name,
                folder,
                to,
                AtFlags::empty(),
            )?)
        };
        Ok(Self::make(folder, link)?.0)
    }

    /// The file `name`, moved out of the way.
    pub(crate) fn aside(folder: &'d Dir, name: &OsStr) -> io::Result<Self> {
        Ok(Self::make(folder, |to| {
            Ok(rustix::fs::renameat(folder, name, folder, to)?)
        })?
        .0)
    }

    fn make<T>(folder: &'d Dir, make: impl FnOnce(&str) -> io::Result<T>) -> io::Result<(Self, T)> {
        let name = format!("{}{:016x}", Self::PREFIX, RandomState::new().hash_one(()));
        let made = make(&name)?;
        let name = Some(name);
        Ok((Self { folder, name }, made))
    }

    /// Takes the place of `name` in the same folder, or of nothing.
    pub fn replace(mut self, name: impl AsRef<OsStr>) -> io::Result<()> {
        self.rename(name.as_ref())
    }

    /// Like [`Self::replace`], but on failure it stays, and the error names it.
    pub(crate) fn restore(mut self, name: &OsStr) -> Result<(), String> {
        self.rename(name)
            .map_err(|_| self.name.take().unwrap_or_default())
    }

    /// Takes the name `name`, which must be free.
    pub(crate) fn create(mut self, name: &OsStr) -> io::Result<()> {
        let (folder, from) = (self.folder, self.name.as_deref().unwrap_or_default());
        let flags = rustix::fs::RenameFlags::NOREPLACE;
        match rustix::fs::renameat_with(folder, from, folder, name, flags) {
            Ok(()) => self.name = None,
            // The file system lacks the flag.
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => match folder.stat(name) {
                Ok(_) => return Err(Errno::EXIST.into()),
                Err(_) => self.rename(name)?,
            },
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    fn rename(&mut self, to: &OsStr) -> io::Result<()> {
        let from = self.name.as_deref().filter(|_| is_one_name(to.as_ref()));
        rustix::fs::renameat(self.folder, from.ok_or(Errno::INVAL)?, self.folder, to)?;
        self.name = None;
        Ok(())
    }
}

impl Drop for Staged<'_> {
    fn drop(&mut self) {
        if let Some(name) = &self.name {
            let _ = rustix::fs::unlinkat(self.folder, name, AtFlags::empty());
        }
    }
}
