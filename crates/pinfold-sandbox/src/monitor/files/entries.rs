//! Calls that make and remove the entries of folders.

use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use pinfold_policy::held::{Content, Held, Route, Shown};
use pinfold_policy::symlinks::fd_path;
use pinfold_policy::{Write, is_within};
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags};
use rustix::io::{Errno, Result};

use super::{DONE, Files, Right, through};
use crate::exact;
use crate::monitor::caller::{Caller, Named};
use crate::monitor::{Reply, errno, viewer};

impl Files<'_> {
    /// Creates `path` through `make`, which gets its folder and name and must replace nothing.
    pub(super) fn make_entry<T>(
        self,
        path: &Path,
        right: Right,
        make: impl FnOnce(BorrowedFd<'_>, &OsStr) -> Result<T>,
    ) -> Result<T> {
        let (folder, name) = self.root().entry(path).map_err(|errno| match errno {
            Errno::BUSY => Errno::EXIST,
            errno => errno,
        })?;
        // `mkdir -p` makes every folder from the root down, and goes on after this error only. And
        // the journal is not to hear of what is sure to fail.
        let exists = match self.held().shown(path) {
            Some(_) => self.held().exists(path),
            None => rustix::fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW).is_ok(),
        };
        if exists {
            return Err(Errno::EXIST);
        }
        right
            .check_create()
            .inspect_err(|_| self.tree.refused(path))?;
        self.held().before_creating(path).map_err(errno)?;
        through(
            |create| self.tree.creating(path, create),
            || make(folder.as_fd(), name),
        )
    }

    /// As [`Self::make_entry`], for a socket or the like, which cannot be held.
    pub(crate) fn make_special<T>(
        self,
        path: &Path,
        make: impl FnOnce(BorrowedFd<'_>, &OsStr) -> Result<T>,
    ) -> Result<T> {
        let _order = self.held().order_for(path);
        self.make_entry(path, self.right(path), |folder, name| {
            if self.admit(path)? == Route::Held {
                return Err(Errno::PERM);
            }
            self.announce(Write::Create(path))?;
            make(folder, name)
        })
    }

    pub(super) fn make_folder(self, caller: &Caller, named: &Named, mode: u64) -> Result<Reply> {
        let path = self.resolve_entry(caller, named)?;
        let _order = self.held().order_for(&path);
        self.make_folder_at(&path, caller.masked(mode)?)
            .map(|()| DONE)
    }

    pub(super) fn make_folder_at(self, path: &Path, mode: Mode) -> Result<()> {
        self.make_entry(path, self.right(path), |folder, name| {
            self.admit(path)?;
            if self.held().make_folder(path).map_err(errno)? {
                return Ok(());
            }
            self.announce(Write::Create(path))?;
            if !self.tree.spare_folder(path, mode) {
                rustix::fs::mkdirat(folder, name, mode)?;
                undo_host_umask_at(folder, name, mode);
            }
            Ok(())
        })
    }

    pub(super) fn make_node(self, caller: &Caller, named: &Named, mode: u64) -> Result<Reply> {
        let kind = match mode as u32 & libc::S_IFMT {
            0 | libc::S_IFREG => FileType::RegularFile,
            libc::S_IFIFO => FileType::Fifo,
            libc::S_IFSOCK => FileType::Socket,
            _ => return Err(Errno::PERM),
        };
        self.make_special(&self.resolve_entry(caller, named)?, |folder, name| {
            let mode = caller.masked(mode)?;
            rustix::fs::mknodat(folder, name, kind, mode, 0)?;
            undo_host_umask_at(folder, name, mode);
            Ok(DONE)
        })
    }

    pub(super) fn make_symlink(
        self,
        caller: &Caller,
        target: &OsStr,
        named: &Named,
    ) -> Result<Reply> {
        let path = self.resolve_entry(caller, named)?;
        let _order = self.held().order_for(&path);
        self.make_entry(&path, self.right_to_place(&path), |folder, name| {
            if self.admit(&path)? != Route::Direct {
                let (bytes, mode) = (target.as_bytes().into(), None);
                return self.put(&path, &Content { bytes, mode });
            }
            self.announce(Write::Create(&path))?;
            rustix::fs::symlinkat(target, folder, name)
        })
        .map(|()| DONE)
    }

    pub(super) fn link(
        self,
        caller: &Caller,
        from: &Named,
        to: &Named,
        flags: i32,
    ) -> Result<Reply> {
        let path = self.resolve_entry(caller, to)?;
        let _order = self.held().order_for(&path);
        let source = self.find(caller, from, flags, false)?;
        // Undo hears of no write in the private folders.
        let is_in_a_root = |path: &Path| self.policy().judge_for_commands(path).access.can_write();
        let may_link = |from: &Path| is_in_a_root(from) == is_in_a_root(&path);
        // A second name would escape the rules on the first. This error makes programs copy.
        match source.path.as_deref().map(|path| (path, self.right(path))) {
            Some((from, Right::Write)) if may_link(from) && self.admit(from)? != Route::Held => {}
            Some((_, right)) => return right.check_read().and(Err(Errno::XDEV)),
            // The kernel links a file that has no name only if it was made by `O_TMPFILE`.
            None if source.stat.st_nlink == 0 => {}
            None => return Err(Errno::XDEV),
        }
        self.make_entry(&path, self.right_to_place(&path), |folder, name| {
            (source.path.iter()).try_for_each(|from| self.check_crossing(from, &path))?;
            let (route, is_symlink) = (self.admit(&path)?, exact::kind(&source.stat).is_symlink());
            if route == Route::Held || (route == Route::Gateway && is_symlink) {
                return self.put(&path, &source.content()?);
            }
            self.announce(match &source.path {
                Some(from) => Write::Link(from, &path),
                None => Write::Create(&path),
            })?;
            if let Some(draft) = self.policy().draft() {
                draft.before_linking(&source.stat);
            }
            let source = fd_path(&source.handle);
            rustix::fs::linkat(CWD, source, folder, name, AtFlags::SYMLINK_FOLLOW)
        })
        .map(|()| DONE)
    }

    /// Holds `content` at `path`.
    pub(super) fn put(self, path: &Path, content: &Content) -> Result<()> {
        if !self.held().exists(path) {
            self.held().before_creating(path).map_err(errno)?;
        }
        self.held().put(path, content).map_err(errno)?;
        self.tree.show(path);
        Ok(())
    }

    pub(super) fn remove(self, caller: &Caller, named: &Named, flags: i32) -> Result<Reply> {
        let path = self.resolve_entry(caller, named)?;
        self.check_spelling(named, &path)?;
        let _order = self.held().shared();
        let flags = AtFlags::from_bits_retain(flags as u32);
        if flags.contains(AtFlags::REMOVEDIR) && !viewer::sees_all(caller) {
            self.remove_unlisted(&path)?;
        }
        self.remove_path(&path, flags).map(|()| DONE)
    }

    /// A program that empties a folder cannot remove the new held names that its listing lacks.
    fn remove_unlisted(self, folder: &Path) -> Result<()> {
        let changes = self.held().children(folder);
        let is_gone = |entry: std::fs::DirEntry| !self.held().exists(&entry.path());
        let seems_empty = || folder.read_dir().is_ok_and(|it| it.flatten().all(is_gone));
        if changes.is_empty() || self.check_removal(folder).is_err() || !seems_empty() {
            return Ok(());
        }
        let mut new = changes.iter().filter(|(_, shown)| *shown != Shown::Deleted);
        new.try_for_each(|(path, _)| self.remove_path(path, AtFlags::empty()))
    }

    pub(super) fn remove_path(self, path: &Path, flags: AtFlags) -> Result<()> {
        let (folder, name) = self.root().entry(path)?;
        if let Err(refusal) = self
            .check_removal(path)
            .and_then(|()| self.check_worktree(path))
        {
            // `rm -f` must hear that there was nothing to remove.
            return self.object(path.to_owned()).and(Err(refusal));
        }
        let route = self.admit(path)?;
        if flags.contains(AtFlags::REMOVEDIR) {
            if self.held().remove_folder(path).map_err(errno)? {
                return Ok(());
            }
        } else if route == Route::Held {
            self.held().remove(path).map_err(errno)?;
            self.tree.show(path);
            return Ok(());
        }
        self.announce(Write::Remove(path))?;
        rustix::fs::unlinkat(folder, name, flags)
    }

    /// The right to put at `path` something that may bring other names along, as a symlink does.
    pub(super) fn right_to_place(self, path: &Path) -> Right {
        match self.right(path) {
            Right::Write | Right::Vacant if self.leads_to_protected(path) => Right::Read,
            right => right,
        }
    }

    pub(super) fn leads_to_protected(self, path: &Path) -> bool {
        let policy = self.policy();
        policy.leads_to_protected(&self.state.spellings.usual(&policy, path))
    }

    pub(super) fn check_removal(self, path: &Path) -> Result<()> {
        self.right(path).check_change()?;
        let policy = self.policy();
        let usual = &*self.state.spellings.usual(&policy, path);
        let is_pinned = (policy.pins()).binary_search_by(|pin| pin.as_path().cmp(usual));
        let holds_a_root = policy.roots().iter().any(|it| is_within(&it.path, usual));
        match is_pinned.is_ok() || holds_a_root || self.tree.is_fixed(path) {
            true => Err(Errno::BUSY),
            false => Ok(()),
        }
    }

    /// Keeps git's record of a worktree that the sandbox does not hold, but for its locks.
    pub(super) fn check_worktree(self, path: &Path) -> Result<()> {
        let mut above = path.ancestors();
        let git_dir = above.find(|it| it.parent().is_some_and(|all| all.ends_with("worktrees")));
        let git_dir = git_dir.filter(|_| path.extension().is_none_or(|it| it != "lock"));
        let is_distant = |git_dir: &Path| {
            Held::distant_worktree(&self.policy(), git_dir).is_some_and(|dot_git| {
                self.right(&dot_git) != Right::Write || self.object(dot_git).is_err()
            })
        };
        match git_dir.is_some_and(is_distant) {
            true => Err(Errno::BUSY),
            false => Ok(()),
        }
    }

    /// The walk drops a last `/`, `.` or `..`, each of which the kernel would have minded.
    pub(super) fn check_spelling(self, named: &Named, entry: &Path) -> Result<()> {
        let spelling = named.path.as_os_str().as_bytes();
        let mut parts = spelling.rsplit(|&byte| byte == b'/');
        if matches!(parts.find(|part| !part.is_empty()), Some(b"." | b"..")) {
            Err(Errno::INVAL)
        } else if spelling.ends_with(b"/")
            && !exact::kind(&self.object(entry.into())?.stat).is_dir()
        {
            Err(Errno::NOTDIR)
        } else {
            Ok(())
        }
    }
}

/// The kernel applied the host's umask to a new file, on top of the caller's.
pub(super) fn undo_host_umask(made: impl AsFd, mode: Mode) -> Result<()> {
    let has = Mode::from_raw_mode(rustix::fs::fstat(&made)?.st_mode);
    let missing = (mode - has) & (Mode::RWXU | Mode::RWXG | Mode::RWXO);
    if !missing.is_empty() && !inherits_an_acl(&made) {
        // Some file systems have no modes.
        let _ = rustix::fs::chmod(fd_path(&made), has | missing);
    }
    Ok(())
}

/// In a folder with a default ACL, it was the ACL that narrowed the mode, and no umask.
fn inherits_an_acl(made: &impl AsFd) -> bool {
    let path = std::fs::read_link(fd_path(made)).unwrap_or_default();
    let mut no_room = [0u8; 0];
    path.parent().is_some_and(|folder| {
        rustix::fs::getxattr(folder, "system.posix_acl_default", &mut no_room[..]).is_ok()
    })
}

fn undo_host_umask_at(folder: BorrowedFd<'_>, name: &OsStr, mode: Mode) {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    // It may be gone already.
    let _ = rustix::fs::openat(folder, name, flags, Mode::empty())
        .and_then(|made| undo_host_umask(made, mode));
}
