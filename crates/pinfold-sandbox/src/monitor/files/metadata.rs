//! Calls on a file's mode, owner, times, size and attributes.

use std::path::{Path, PathBuf};

use pinfold_policy::Write;
use pinfold_policy::held::{Route, Shown};
use pinfold_policy::symlinks::fd_path;
use rustix::fs::{
    AtFlags, CWD, FileType, Gid, Mode, OFlags, Timespec, Timestamps, Uid, XattrFlags,
};
use rustix::io::{Errno, Result};

use super::{DONE, Files, Right};
use crate::exact;
use crate::monitor::caller::{Caller, Named};
use crate::monitor::changes::{self, Clock};
use crate::monitor::resolve::Object;
use crate::monitor::{Reply, errno};

/// `XATTR_SIZE_MAX`.
pub(crate) const LARGEST_ATTRIBUTE: usize = 64 << 10;

/// What a change can do to a file that the host runs.
#[derive(Clone, Copy)]
enum Effect {
    /// Nothing that matters, so it is not worth a copy.
    Harmless,
    SetsMode(u32),
    Alters,
}

impl Files<'_> {
    /// Runs `change` on a path that can only lead to the file that was judged. The path in its
    /// [`Object`] is the one to tell the journal of.
    fn change(
        self,
        caller: &Caller,
        named: &Named,
        flags: i32,
        effect: Effect,
        change: impl FnOnce(PathBuf, &Object) -> Result<()>,
    ) -> Result<Reply> {
        let _order = self.held().shared();
        let mut object = self.find(caller, named, flags, true)?;
        match object.path.clone() {
            Some(path) => {
                self.right(&path).check_change()?;
                let alters = || match effect {
                    Effect::Harmless => false,
                    Effect::SetsMode(new) => {
                        self.held().holds_mode(&path, object.stat.st_mode, new)
                    }
                    Effect::Alters => true,
                };
                let is_file = exact::kind(&object.stat).is_file();
                if self.admit(&path)? == Route::Held && is_file && alters() {
                    self.held().copy_up(&path).map_err(errno)?;
                    self.tree.show(&path);
                    object = self.object(path.clone())?;
                }
                if self.may_be_shared(&path) {
                    object = self.unshared(object, &path)?;
                }
                object.path = Some(self.kept_at(&path));
            }
            None if object.stat.st_nlink == 0 => {}
            None if matches!(exact::kind(&object.stat), FileType::Fifo | FileType::Socket) => {}
            // It was removed from where it was opened, and lives on under an unknown name.
            None => return Err(Errno::ACCESS),
        }
        change(fd_path(&object.handle), &object).map(|()| DONE)
    }

    /// Where the host keeps what the sandbox has at `path`.
    pub(super) fn kept_at(self, path: &Path) -> PathBuf {
        match self.held().shown(path) {
            Some(Shown::Copy(copy)) => copy,
            _ => path.to_owned(),
        }
    }

    /// A file with no name has nothing to lose.
    fn announce_if_named<'p>(
        self,
        path: Option<&'p Path>,
        write: impl FnOnce(&'p Path) -> Write<'p>,
    ) -> Result<()> {
        path.map_or(Ok(()), |path| self.announce(write(path)))
    }

    pub(super) fn chmod(
        self,
        caller: &Caller,
        named: &Named,
        flags: i32,
        mode: u64,
    ) -> Result<Reply> {
        let effect = Effect::SetsMode(mode as u32);
        self.change(caller, named, flags, effect, |file, object| {
            if exact::kind(&object.stat).is_symlink() {
                return Err(Errno::OPNOTSUPP);
            }
            self.set_mode(object, Mode::from_raw_mode(mode as u32), |mode| {
                rustix::fs::chmod(file, mode)
            })
        })
    }

    /// Runs `set`, unless `mode` would keep the policy from reading what tells it what to hold.
    fn set_mode(
        self,
        object: &Object,
        mode: Mode,
        set: impl FnOnce(Mode) -> Result<()>,
    ) -> Result<()> {
        let (path, is_dir) = (object.path.as_deref(), exact::kind(&object.stat).is_dir());
        let needed = if is_dir {
            Mode::RUSR | Mode::XUSR
        } else {
            Mode::RUSR
        };
        if !mode.contains(needed) && path.is_some_and(|it| self.held().is_consulted(it)) {
            return Err(Errno::PERM);
        }
        self.announce_if_named(path, Write::Mode)?;
        set(mode)?;
        if is_dir && !Mode::from_raw_mode(object.stat.st_mode).contains(needed) {
            self.state.context.paths.forget_examined();
        }
        Ok(())
    }

    pub(super) fn chown(
        self,
        caller: &Caller,
        named: &Named,
        flags: i32,
        owner: usize,
    ) -> Result<Reply> {
        let id = |index| Some(caller.int(index) as u32).filter(|&id| id != u32::MAX);
        let (user, group) = (
            id(owner).map(Uid::from_raw),
            id(owner + 1).map(Gid::from_raw),
        );
        self.change(caller, named, flags, Effect::Harmless, |file, _| {
            rustix::fs::chown(file, user, group)
        })
    }

    pub(super) fn truncate(self, caller: &Caller, named: &Named, length: u64) -> Result<Reply> {
        self.change(caller, named, 0, Effect::Alters, |file, object| {
            match exact::kind(&object.stat) {
                // Whoever may write to a file with no name has a descriptor for `ftruncate`.
                _ if object.path.is_none() => return Err(Errno::ACCESS),
                FileType::RegularFile => {}
                FileType::Directory => return Err(Errno::ISDIR),
                _ => return Err(Errno::INVAL),
            }
            let open = |path| Write::Open(path, OFlags::WRONLY);
            self.announce_if_named(object.path.as_deref(), open)?;
            let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
            rustix::fs::ftruncate(rustix::fs::open(file, flags, Mode::empty())?, length)
        })
    }

    pub(super) fn touch(
        self,
        caller: &Caller,
        named: &Named,
        flags: i32,
        times: &Timestamps,
    ) -> Result<Reply> {
        let touched = self.change(caller, named, flags, Effect::Harmless, |file, object| {
            let path = object.path.as_deref().filter(|_| !named.is_empty());
            self.announce_if_named(path, Write::Times)?;
            rustix::fs::utimensat(CWD, file, times, AtFlags::empty())
        });
        touched.or_else(|refusal| {
            // Scripts `touch` their log file, which may be `/dev/null`.
            let path = self.find(caller, named, flags, false)?.path;
            let is_device = path.is_some_and(|path| self.right(&path) == Right::Device);
            is_device.then_some(DONE).ok_or(refusal)
        })
    }

    pub(super) fn set_attribute(self, caller: &Caller, named: &Named, flags: i32) -> Result<Reply> {
        let length = caller.word(3) as usize;
        if length > LARGEST_ATTRIBUTE {
            return Err(Errno::TOOBIG);
        }
        let (name, value) = (caller.text(1)?, caller.bytes(2, length)?);
        let how = XattrFlags::from_bits_retain(caller.int(4) as u32);
        self.change(caller, named, flags, Effect::Alters, |file, object| {
            let set = || rustix::fs::setxattr(file, &name, &value, how);
            // After a version of four bytes comes the owner's entry, with its rights in the third.
            let owners = value
                .get(6)
                .map_or(Mode::RWXU, |&it| Mode::from_raw_mode(u32::from(it) << 6));
            match changes::sets_mode(&name) {
                true => self.set_mode(object, owners, |_| set()),
                false => set(),
            }
        })
    }

    pub(super) fn remove_attribute(
        self,
        caller: &Caller,
        named: &Named,
        flags: i32,
    ) -> Result<Reply> {
        let name = caller.text(1)?;
        self.change(caller, named, flags, Effect::Harmless, |file, _| {
            rustix::fs::removexattr(file, name)
        })
    }
}

/// The two times that this argument points to.
pub(super) fn read_times(caller: &Caller, index: usize, clock: Clock) -> Result<Timestamps> {
    let pairs = || caller.words(index).map(|[a, b, c, d]| [(a, b), (c, d)]);
    let [last_access, last_modification] = match clock {
        _ if caller.word(index) == 0 => [(0, rustix::fs::UTIME_NOW); 2],
        Clock::Seconds => caller.words(index)?.map(|seconds| (seconds, 0)),
        Clock::Microseconds => pairs()?.map(|(seconds, rest)| (seconds, rest.saturating_mul(1000))),
        Clock::Nanoseconds => pairs()?,
    }
    .map(|(tv_sec, tv_nsec)| Timespec { tv_sec, tv_nsec });
    Ok(Timestamps {
        last_access,
        last_modification,
    })
}
