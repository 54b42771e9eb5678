//! Files under temporary names, which is how every write becomes atomic.
//!
//! A kill can leave such a name behind. So whoever makes one holds a shared `flock` on the folder,
//! which the kernel lifts at death: a name that was there when nobody held it is a leftover.

use std::ffi::OsStr;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::Path;

use rustix::fs::{AtFlags, FlockOperation, flock};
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

    /// Removes the leftovers in `folder` that `may_remove` allows. Fails while a writer is at work.
    pub fn sweep(folder: &Dir, may_remove: impl Fn(&OsStr) -> bool) -> io::Result<()> {
        let (mut own, mut leftovers) = (folder.dir("")?, Vec::new());
        own.list(|name, _| {
            if is_temporary(name) && may_remove(name) {
                leftovers.push(name.to_owned());
            }
        })?;
        if !leftovers.is_empty() {
            flock(&own, FlockOperation::NonBlockingLockExclusive)?;
            flock(&own, FlockOperation::Unlock)?;
        }
        for name in leftovers {
            let _ = rustix::fs::unlinkat(folder, name, AtFlags::empty());
        }
        Ok(())
    }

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

    /// Whatever `make` creates in `folder` under the name that it is given.
    pub fn make<T>(
        folder: &'d Dir,
        make: impl FnOnce(&str) -> io::Result<T>,
    ) -> io::Result<(Self, T)> {
        // Held until `folder` is closed. Where it cannot be had, nor can a sweep's.
        let _ = flock(folder, FlockOperation::NonBlockingLockShared);
        let name = format!("{}{:016x}", Self::PREFIX, RandomState::new().hash_one(()));
        let made = make(&name)?;
        let name = Some(name);
        Ok((Self { folder, name }, made))
    }

    /// Takes the place of `name` in the same folder, or of nothing.
    pub fn replace(mut self, name: impl AsRef<OsStr>) -> io::Result<()> {
        self.rename(name.as_ref())
    }

    /// Like [`Self::replace`], but on failure it stays, under the name that the error gives.
    pub(crate) fn restore(mut self, name: &OsStr) -> Result<(), String> {
        self.rename(name).map_err(|_| {
            let temporary = self.name.take().unwrap_or_default();
            let kept = temporary.replace(Self::PREFIX, ".pinfold-kept-");
            rustix::fs::renameat(self.folder, &temporary, self.folder, &kept)
                .map_or(temporary, |()| kept)
        })
    }

    /// Takes the name `name`, which must be free.
    pub fn create(mut self, name: &OsStr) -> io::Result<()> {
        let (folder, from) = (self.folder, self.name.as_deref().unwrap_or_default());
        let flags = rustix::fs::RenameFlags::NOREPLACE;
        match rustix::fs::renameat_with(folder, from, folder, name, flags) {
            Ok(()) => self.name = None,
            // The file system lacks the flag.
            Err(Errno::INVAL | Errno::NOTSUP) => match folder.stat(name) {
                Ok(_) => return Err(Errno::EXIST.into()),
                Err(error) if error.kind() == io::ErrorKind::NotFound => self.rename(name)?,
                Err(error) => return Err(error),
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

fn is_temporary(name: &OsStr) -> bool {
    let ending = name
        .as_encoded_bytes()
        .strip_prefix(Staged::PREFIX.as_bytes());
    ending.is_some_and(|digits| digits.len() == 16 && digits.iter().all(u8::is_ascii_hexdigit))
}

impl Drop for Staged<'_> {
    fn drop(&mut self) {
        if let Some(name) = &self.name {
            let _ = rustix::fs::unlinkat(self.folder, name, AtFlags::empty());
        }
    }
}
