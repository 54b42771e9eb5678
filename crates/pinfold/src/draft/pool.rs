//! One copy of each version of a file, for all of a workspace's drafts.
//!
//! A copy is named by the stamp of its original, so finding it again takes no reading. Drafts have
//! it by hard link until they change it, and it is the base of their merges.

use std::fs::{File, Permissions};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use pinfold_files::Dir;
use pinfold_policy::draft::copy_file;
use rustix::fs::{AtFlags, fstat, linkat};
use rustix::io::Errno;

use super::node::{Stamp, Version};
use super::store::{Lock, random};

/// Nothing is swept from it while this lives.
pub(super) struct Pool {
    folder: Dir,
    _lock: Lock,
}

impl Pool {
    pub(super) fn new(folder: Dir, _lock: Lock) -> Self {
        Self { folder, _lock }
    }

    /// Makes `name` in `target` a link to the copy of a file, which was last seen as `seen`.
    pub(super) fn lend(
        &self,
        seen: &Version,
        open: impl FnOnce() -> io::Result<File>,
        (target, name): (&Dir, &Path),
    ) -> io::Result<Version> {
        if let Some(version) = self.link(*seen, target, name)? {
            return Ok(version);
        }
        let file = open()?;
        let before = Version::of(&fstat(&file)?);
        let is_racy = before.stamp.is_racy();
        let copy = Stamp::of(&fstat(copy_file(&file, target.as_fd(), name)?)?);
        let is_settled = !is_racy && Stamp::of(&fstat(&file)?) == before.stamp;
        let stamp = Some(before.stamp).filter(|it| is_settled && it.content() == copy.content());
        let version = Version {
            stamp: stamp.unwrap_or_else(|| unique(copy)),
            copy: Some(copy.inode()),
            ..before
        };
        match self.add(version, target, name) {
            // Another draft was quicker, or someone has written to the copy.
            Err(Errno::EXIST) => {
                let stamp = unique(copy);
                Ok(self.add(Version { stamp, ..version }, target, name)?)
            }
            added => Ok(added?),
        }
    }

    /// Gives a file a copy.
    pub(super) fn keep(
        &self,
        seen: &Version,
        open: impl FnOnce() -> io::Result<File>,
    ) -> io::Result<Version> {
        let name = random();
        let kept = self.lend(seen, open, (&self.folder, name.as_ref()));
        let _ = self.folder.remove_file(name);
        kept
    }

    /// Keeps content that no file has yet.
    pub(super) fn put(&self, bytes: &[u8], mode: u32) -> io::Result<Version> {
        let name = random();
        let mut file = self.folder.create_new(&name, 0o600)?;
        file.write_all(bytes)?;
        file.set_permissions(Permissions::from_mode(0o400))?;
        let stamp = Stamp::of(&fstat(file)?);
        let version = Version {
            stamp: unique(stamp),
            copy: Some(stamp.inode()),
            mode,
        };
        self.add(version, &self.folder, name.as_ref())?;
        self.folder.remove_file(name).map(|()| version)
    }

    /// `None` if the copy is not what it was. A program on the host may have written to it through
    /// a draft.
    pub(super) fn open(&self, version: &Version) -> io::Result<Option<File>> {
        let Some(file) = super::walk::present(self.folder.read(version.stamp.to_string()))? else {
            return Ok(None);
        };
        Ok((Stamp::of(&fstat(&file)?).content() == version.stamp.content()).then_some(file))
    }

    /// As [`Self::open`], and `None` if it has more than `limit` bytes.
    pub(super) fn read(&self, version: &Version, limit: u64) -> io::Result<Option<Vec<u8>>> {
        let file = self
            .open(version)?
            .filter(|_| version.stamp.size() <= limit);
        file.map(|it| read(it, limit)).transpose()
    }

    fn link(&self, seen: Version, target: &Dir, name: &Path) -> io::Result<Option<Version>> {
        let own = seen.stamp.to_string();
        match linkat(&self.folder, own, target, name, AtFlags::empty()) {
            Err(Errno::NOENT | Errno::MLINK) => return Ok(None),
            linked => linked?,
        }
        let found = Version::of(&target.stat(name)?);
        if (found.stamp.content(), found.mode) != (seen.stamp.content(), seen.mode) {
            return target.remove_file(name).map(|()| None);
        }
        let copy = Some(found.stamp.inode());
        Ok(Some(Version { copy, ..seen }))
    }

    fn add(&self, version: Version, folder: &Dir, name: &Path) -> rustix::io::Result<Version> {
        let own = version.stamp.to_string();
        linkat(folder, name, &self.folder, own, AtFlags::empty()).map(|()| version)
    }
}

/// The stamp of a `copy` that no file will be taken for.
fn unique(copy: Stamp) -> Stamp {
    Stamp(
        copy.inode(),
        copy.size(),
        copy.modified(),
        -super::node::now(),
    )
}

pub(super) fn read(file: File, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(limit).read_to_end(&mut bytes).map(|_| bytes)
}
