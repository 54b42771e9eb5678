//! Makes changes in the private copies, as the kernel would have made them on the host.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::MutexGuard;

use rustix::fs::{self, AtFlags, Mode, OFlags};
use rustix::io::Errno;

use super::content::Content;
use super::store::{Lock, Mark, Store};
use super::{Held, MOST_CHANGES, Shown};
use crate::folder::Folder;
use crate::git::layout;
use crate::paths::classify::Kind;
use crate::{PathPolicy, Write, lock};

/// The right to change the store, among threads and processes.
pub(super) struct Turn<'h> {
    pub(super) held: &'h Held,
    pub(super) policy: std::sync::Arc<PathPolicy>,
    pub(super) store: Store,
    _lock: Lock,
    _turn: MutexGuard<'h, ()>,
}

impl Held {
    /// What the sandbox reads at `path`.
    pub fn read(&self, path: &Path) -> io::Result<Option<Content>> {
        match self.shown(path) {
            Some(Shown::Deleted) => Ok(None),
            Some(Shown::Copy(copy)) => Content::at(&copy),
            None => Content::at(path),
        }
    }

    /// Opens `path` to write, as `open` does with no symlink to follow.
    pub fn open(&self, path: &Path, flags: OFlags, mode: u32) -> io::Result<File> {
        let turn = self.turn(path)?;
        let is_new = !self.exists(path);
        let copy = match is_new {
            false if flags.contains(OFlags::CREATE | OFlags::EXCL) => Err(Errno::EXIST.into()),
            false => turn.copy_up(path),
            true if !flags.contains(OFlags::CREATE) => Err(Errno::NOENT.into()),
            true => turn.put(path, Some(&Content::plain(Vec::new()))),
        }?;
        self.announce(Write::Open(&copy, flags - OFlags::EXCL))?;
        let flags = (flags - OFlags::CREATE - OFlags::EXCL) | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let file = File::from(fs::open(&copy, flags, Mode::empty())?);
        if is_new {
            fs::fchmod(&file, Mode::from_raw_mode(mode as fs::RawMode) | Mode::RUSR)?;
        }
        // The lock goes with the descriptor, and tells any process that the copy is unfinished.
        let _ = file.try_lock_shared();
        Ok(file)
    }

    /// The copy of `path`, to change its mode, size or times in. It is made if need be.
    pub fn copy_up(&self, path: &Path) -> io::Result<PathBuf> {
        self.turn(path)?.copy_up(path)
    }

    /// Creates or replaces `path`.
    pub fn put(&self, path: &Path, content: &Content) -> io::Result<()> {
        self.turn(path)?.put(path, Some(content)).map(drop)
    }

    /// Removes the file or symlink at `path`.
    pub fn remove(&self, path: &Path) -> io::Result<()> {
        let turn = self.turn(path)?;
        match self.exists(path) {
            true if self.shown(path).is_none() && is_folder(path) => Err(Errno::ISDIR.into()),
            true if path.symlink_metadata().is_ok() => turn.put(path, None).map(drop),
            true => turn.discard(path),
            false => Err(Errno::NOENT.into()),
        }
    }

    /// Before a folder is made at `path`. True if that is done, since the host still has it.
    pub fn make_folder(&self, path: &Path) -> io::Result<bool> {
        match self.shown(path) {
            None => Ok(false),
            Some(Shown::Copy(_)) => Err(Errno::EXIST.into()),
            Some(Shown::Deleted) if is_folder(path) => {
                self.turn(path)?.discard(path).map(|()| true)
            }
            // The host's file is in the way until its deletion has passed.
            Some(Shown::Deleted) => Err(Errno::PERM.into()),
        }
    }

    /// Before the folder at `path` is removed. True if that is done, since the host has to keep it.
    ///
    /// A project or a repository that goes whole takes its host-run files along: nothing is left
    /// that they could be run for, and undo brings them back.
    pub fn remove_folder(&self, path: &Path) -> io::Result<bool> {
        if self.beneath(path).is_empty() {
            return Ok(false);
        }
        let turn = self.turn(path)?;
        let changes = self.beneath(path);
        match self.shown(path) {
            Some(Shown::Deleted) => return Err(Errno::NOENT.into()),
            Some(Shown::Copy(_)) => return Err(Errno::NOTDIR.into()),
            None => {}
        }
        let mut entries = path.read_dir()?.flatten();
        if changes.iter().any(|(_, shown)| *shown != Shown::Deleted)
            || entries.any(|entry| self.exists(&entry.path()))
        {
            return Err(Errno::NOTEMPTY.into());
        }
        if self.host_run(&turn.policy, path).is_some() && !layout::is_dot_git(path) {
            return turn.put(path, None).map(|_| true);
        }
        for (path, _) in changes.iter().rev() {
            turn.pass(path, None)?;
        }
        Ok(false)
    }

    /// After the folder `from` has been renamed to `to`.
    pub fn follow_rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.0.paths.forget_examined();
        if self.beneath(from).is_empty() {
            return Ok(());
        }
        let turn = self.turn(from)?;
        for (old, _) in self.beneath(from) {
            let new = to.join(old.strip_prefix(from).unwrap_or(&old));
            turn.store.save(&new, turn.store.record(&old)?)?;
            let copies = [&old, &new].map(|path| turn.store.copy(path));
            turn.discard(&new)?;
            self.announce(Write::Rename(
                &copies[0],
                &copies[1],
                fs::RenameFlags::empty(),
            ))?;
            std::fs::rename(&copies[0], &copies[1])?;
            let mut index = self.index();
            let is_deleted = index.changes.get(&old).copied();
            index.set(&old, None);
            index.set(&new, is_deleted);
        }
        Ok(())
    }

    /// Takes what the host has at `path` off the host, and holds it.
    pub(super) fn withdraw(&self, path: &Path) -> io::Result<()> {
        let content = match Content::at(path) {
            // A symlink above it has been withdrawn, or is about to be.
            Err(error) if Errno::from_io_error(&error) == Some(Errno::LOOP) => None,
            content => content?,
        };
        let Some(content) = content else {
            return Ok(());
        };
        let turn = self.turn(path)?;
        turn.put(path, Some(&content))?;
        turn.store.begin(path, None, false)?;
        self.announce(Write::Remove(path))?;
        let (folder, name) = Folder::above(path)?;
        Ok(fs::unlinkat(folder, name, AtFlags::empty())?)
    }

    /// Waits for the right to change `path`.
    pub(super) fn turn(&self, path: &Path) -> io::Result<Turn<'_>> {
        let turn = lock(&self.0.turn);
        let policy = self.0.paths.current();
        let taken = (|| {
            let homeless = "there is no place for it, since neither HOME nor XDG_STATE_HOME is set";
            let store = self
                .store(&policy)
                .ok_or_else(|| io::Error::other(homeless))?;
            let lock = store.lock()?;
            self.read_index().map(|()| (store, lock))
        })();
        let (store, lock) = taken.inspect_err(|error| self.tell_unheld(path, error))?;
        Ok(Turn {
            held: self,
            policy,
            store,
            _lock: lock,
            _turn: turn,
        })
    }
}

impl Turn<'_> {
    fn copy_up(&self, path: &Path) -> io::Result<PathBuf> {
        match self.held.shown(path) {
            Some(Shown::Copy(copy)) => Ok(copy),
            Some(Shown::Deleted) => Err(Errno::NOENT.into()),
            None if is_folder(path) => Err(Errno::ISDIR.into()),
            None => {
                let modified = path.symlink_metadata()?.modified()?;
                let content = Content::at(path)?.ok_or(Errno::NOENT)?;
                let copy = self.put(path, Some(&content))?;
                if content.mode.is_some() {
                    File::open(&copy)?.set_modified(modified)?;
                }
                Ok(copy)
            }
        }
    }

    /// Makes the sandbox find `content` at `path`, and returns where that is kept.
    pub(super) fn put(&self, path: &Path, content: Option<&Content>) -> io::Result<PathBuf> {
        let (held, copy) = (self.held, self.store.copy(path));
        let shown = held.shown(path);
        if shown.is_none() {
            let folder = path.parent().unwrap_or(path);
            if !held.exists(folder) {
                return Err(Errno::NOENT.into());
            } else if content.is_some() && is_folder(path) {
                return Err(Errno::ISDIR.into());
            } else if held.index().changes.len() >= MOST_CHANGES {
                let message = format!("{MOST_CHANGES} changes are held already");
                held.tell_unheld(path, &io::Error::other(message));
                return Err(Errno::DQUOT.into());
            }
            // Accepting it must need no more rights than the command had.
            fs::access(folder, fs::Access::WRITE_OK)?;
            let is_config = self.kind(path) == Some(Kind::GitConfig);
            self.store
                .begin(path, Content::at(path)?.as_ref(), is_config)?;
        } else if content.is_none() || shown == Some(Shown::Deleted) {
            self.remove_copy(&copy)?;
        }
        self.write_copy(path, content)
    }

    pub(super) fn write_copy(&self, path: &Path, content: Option<&Content>) -> io::Result<PathBuf> {
        let (held, copy) = (self.held, self.store.copy(path));
        held.announce(Write::Replace(&copy))?;
        match content {
            Some(content) => content.write(&copy)?,
            None => std::fs::create_dir(&copy)?,
        }
        held.index().set(path, Some(content.is_none()));
        Ok(copy)
    }

    /// Forgets the change to `path`, if there is one.
    pub(super) fn discard(&self, path: &Path) -> io::Result<()> {
        if self.held.shown(path).is_some() {
            self.remove_copy(&self.store.copy(path))?;
            self.held.index().set(path, None);
        }
        Ok(())
    }

    /// Gives the host `content` at `path`, and forgets the change.
    pub(super) fn pass(&self, path: &Path, content: Option<&Content>) -> io::Result<()> {
        self.write_to_host(path, content)?;
        self.discard(path)
    }

    pub(super) fn write_to_host(&self, path: &Path, content: Option<&Content>) -> io::Result<()> {
        let old = Content::at(path).ok().flatten();
        if let Some(old) = &old {
            // `git stash pop` brings it back.
            self.store.mark(Mark::Trusted, path, old)?;
        }
        let Some(content) = content else {
            let flags = match path.symlink_metadata() {
                Err(_) => return Ok(()),
                Ok(found) if found.is_dir() => AtFlags::REMOVEDIR,
                Ok(_) => AtFlags::empty(),
            };
            self.held.announce(Write::Remove(path))?;
            let (folder, name) = Folder::above(path)?;
            return Ok(fs::unlinkat(folder, name, flags)?);
        };
        let missing = path.ancestors().skip(1).take_while(|it| !it.exists());
        for folder in Vec::from_iter(missing).into_iter().rev() {
            self.held.announce(Write::Create(folder))?;
            let (above, name) = Folder::above(folder)?;
            above.subfolder(name, 0o777)?;
        }
        // A command's choice of permissions goes no further than git's would.
        let kept = old.filter(|old| old.is_executable() == content.is_executable());
        let mode = content
            .mode
            .map(|mode| kept.and_then(|it| it.mode).unwrap_or(mode & 0o755));
        self.held.announce(Write::Replace(path))?;
        Content {
            mode,
            ..content.clone()
        }
        .write(path)
    }

    pub(super) fn kind(&self, path: &Path) -> Option<Kind> {
        Some(self.held.host_run(&self.policy, path)?.kind)
    }

    fn remove_copy(&self, copy: &Path) -> io::Result<()> {
        self.held.announce(Write::Remove(copy))?;
        match is_folder(copy) {
            true => std::fs::remove_dir(copy),
            false => std::fs::remove_file(copy),
        }
    }
}

pub(super) fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}
