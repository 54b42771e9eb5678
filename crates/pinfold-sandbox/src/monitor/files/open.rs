//! `open`: the monitor opens the file, and puts the descriptor into the caller.

use std::cell::RefCell;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use pinfold_policy::Write;
use pinfold_policy::compat::index_to_read;
use pinfold_policy::held::{Route, Shown};
use pinfold_policy::symlinks::fd_path;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Access, FileType, MemfdFlags, Mode, OFlags, Stat};
use rustix::io::{Errno, Result};
use rustix::pipe::{PipeFlags, SpliceFlags};

use super::find::Walk;
use super::{Files, Right, entries, through};
use crate::exact::{self, Root};
use crate::monitor::caller::{Caller, Named};
use crate::monitor::changes;
use crate::monitor::resolve::{self, Object, Target};
use crate::monitor::{Reply, errno};

/// `open` ignores any other flag, and `openat2` would refuse it.
const KNOWN: OFlags = OFlags::ACCMODE
    .union(OFlags::APPEND)
    .union(OFlags::CLOEXEC)
    .union(OFlags::CREATE)
    .union(OFlags::DIRECT)
    .union(OFlags::DIRECTORY)
    .union(OFlags::EXCL)
    .union(OFlags::NOATIME)
    .union(OFlags::NOFOLLOW)
    .union(OFlags::NONBLOCK)
    .union(OFlags::SYNC)
    .union(OFlags::TMPFILE)
    .union(OFlags::TRUNC);

/// The monitor never waits for a FIFO, and the host never gains a terminal.
pub(crate) const AT_ONCE: OFlags = OFlags::NONBLOCK.union(OFlags::NOCTTY);

const NEW: OFlags = OFlags::CREATE.union(OFlags::EXCL);

/// How often to start again when a path has changed between the walk and the open.
const ATTEMPTS: usize = 8;

/// One call, which may take several attempts.
struct Opening<'a> {
    caller: &'a Caller,
    flags: OFlags,
    mode: u64,
    /// The path that the journal has heard of, and its answer.
    announced: RefCell<Option<(PathBuf, Result<()>)>>,
}

impl Files<'_> {
    pub(super) fn open(
        self,
        caller: &Caller,
        named: &Named,
        flags: OFlags,
        mode: u64,
    ) -> Result<Reply> {
        let mut flags = flags & KNOWN;
        if named.names_a_folder() {
            if flags.contains(OFlags::CREATE) {
                return Err(Errno::ISDIR);
            }
            flags |= OFlags::DIRECTORY;
        }
        let opening = &Opening {
            caller,
            flags,
            mode,
            announced: RefCell::default(),
        };
        // One system call does for most opens. A refusal may be due to a symlink, so it is not
        // final.
        if let Some(path) = self.guess(caller, named) {
            let right = self.right(&path);
            // A generated file's folder need not exist, so no walk would reach it.
            if let Some(opened) = self.open_special(opening, &path, right) {
                return opened;
            } else if right.check_read().is_ok() {
                match self.open_path(opening, &path, right) {
                    Err(Errno::LOOP | Errno::ACCESS | Errno::ROFS) => {}
                    outcome => return outcome,
                }
            }
        }
        let walk = Walk {
            follow: resolve::open_follows(flags),
            write: exact::writes(flags) || flags.contains(OFlags::CREATE),
        };
        for _ in 0..ATTEMPTS {
            let outcome = match self.resolve(caller, named, walk)? {
                Target::Path(path) => self.judge_and_open(opening, &path),
                Target::Descriptor(link) => self.reopen(opening, &link),
            };
            if !(walk.follow && matches!(outcome, Err(Errno::LOOP))) {
                return outcome;
            }
        }
        Err(Errno::LOOP)
    }

    fn judge_and_open(self, opening: &Opening<'_>, path: &Path) -> Result<Reply> {
        let right = self.right(path);
        let special = self.open_special(opening, path, right);
        special.unwrap_or_else(|| self.open_path(opening, path, right))
    }

    fn open_special(
        self,
        opening: &Opening<'_>,
        path: &Path,
        right: Right,
    ) -> Option<Result<Reply>> {
        let stand_ins = &self.state.context.stand_ins;
        if self.has_copy(path) {
            return Some(self.open_copy(opening.caller, path, opening.flags));
        } else if let Some(copy) = stand_ins.content(&self.policy(), path) {
            let file = (!exact::writes(opening.flags)).then(|| text_file(copy));
            let file = file.unwrap_or(Err(Errno::ROFS));
            return Some(file.map(|file| Reply::File(file, opening.flags)));
        }
        let open = || (self.tree).open_special(opening.caller, path, opening.flags);
        (right != Right::Hidden).then(open)?
    }

    fn open_path(self, opening: &Opening<'_>, path: &Path, right: Right) -> Result<Reply> {
        let (caller, flags, mode) = (opening.caller, opening.flags, opening.mode);
        if flags.contains(OFlags::TMPFILE) {
            right.check_change()?;
            let file = self.create(path, flags, caller.masked(mode)?)?;
            return Ok(Reply::File(file, flags));
        }
        let writes = right == Right::Write && changes::is_write(flags);
        let _order = writes.then(|| self.held().order_for(path));
        if writes && self.admit(path)? == Route::Held {
            return self.open_held(opening, path);
        }
        let may_create = flags.contains(OFlags::CREATE);
        for _ in 0..ATTEMPTS {
            if !flags.contains(NEW) && right != Right::Vacant {
                match self.open_existing(opening, path, right) {
                    Err(Errno::NOENT) if may_create => {}
                    Err(Errno::ROFS) if may_create && self.object(path.into()).is_err() => {}
                    outcome => return outcome,
                }
            } else if !may_create {
                return Err(Errno::NOENT);
            }
            let mode = caller.masked(mode)?;
            let created = self.make_entry(path, right, |_, _| {
                self.announce_once(opening, path)?;
                let spare = self.tree.spare_file(path, flags, mode);
                spare.map_or_else(|| self.create(path, flags | NEW, mode), Ok)
            });
            match created {
                // Another thread was quicker. In a shared folder, its file has to be judged anew.
                Err(Errno::EXIST) if !flags.contains(NEW) => {
                    if right != Right::Write {
                        return self.open_existing(opening, path, self.right(path));
                    }
                }
                outcome => return outcome.map(|file| Reply::File(file, flags)),
            }
        }
        Err(Errno::AGAIN)
    }

    /// Opens the copy of a host-run file to write.
    fn open_held(self, opening: &Opening<'_>, path: &Path) -> Result<Reply> {
        let flags = opening.flags;
        match self.object(path.into()) {
            Ok(_) if flags.contains(NEW) => return Err(Errno::EXIST),
            Ok(_) if !exact::writes(flags) => {
                return self.open_existing(opening, path, Right::Read);
            }
            Ok(found) => check_opens(&found, flags)?,
            Err(Errno::NOENT) => {
                self.root().entry(path)?;
                self.held().before_creating(path).map_err(errno)?;
            }
            Err(errno) => return Err(errno),
        }
        let mode = opening.caller.masked(opening.mode)?;
        let file = self.held().open(path, flags, mode.bits()).map_err(errno)?;
        self.tree.show(path);
        Ok(Reply::File(file.into(), flags))
    }

    fn create(self, path: &Path, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
        let file = self.root().open(path, flags, mode)?;
        entries::undo_host_umask(&file, mode)?;
        Ok(file)
    }

    fn open_existing(self, opening: &Opening<'_>, path: &Path, right: Right) -> Result<Reply> {
        let flags = opening.flags;
        if exact::writes(flags) && right != Right::Device {
            right.check_change()?;
        } else if right == Right::Outside && flags.contains(OFlags::DIRECTORY) && path.is_dir() {
            // Programs that list the folders above their own expect no worse than this.
            return Err(Errno::ACCESS);
        }
        right.check_read()?;
        if !exact::writes(flags)
            && let Some((content, modified)) = path
                .ends_with("index")
                .then(|| index_to_read(&self.policy(), path))
                .flatten()
            && let Ok(copy) = text_file(&content).map(File::from)
            && copy.set_modified(modified).is_ok()
        {
            return Ok(Reply::File(copy.into(), flags));
        }
        let mut own = None;
        if right == Right::Write && changes::is_write(flags) && self.may_be_shared(path) {
            let found = self.object(path.into())?;
            check_opens(&found, flags)?;
            own = Some(self.unshared(found, path)?.handle);
        }
        if right == Right::Write && self.journal().is_some() && changes::is_write(flags) {
            check_opens(&self.object(path.into())?, flags)?;
            self.announce_once(opening, path)?;
        }
        let (root, at) = match self.held().shown(path) {
            None => (self.root().clone(), path.to_owned()),
            Some(Shown::Copy(copy)) => (Root::HOST, copy),
            Some(Shown::Deleted) => return Err(Errno::NOENT),
        };
        let open = move |flags: OFlags| match (&own, (flags - NEW) | AT_ONCE) {
            (Some(handle), flags) => {
                let flags = (flags - OFlags::NOFOLLOW) | OFlags::CLOEXEC;
                rustix::fs::open(fd_path(handle), flags, Mode::empty())
            }
            (None, flags) => root.open(&at, flags, Mode::empty()),
        };
        let file = match through(|open| self.tree.checking(path, open), || open(flags)) {
            Err(Errno::NXIO) if self.object(path.into()).is_ok_and(|it| is_fifo(&it)) => {
                // By then the name may be another file's, of which nobody has heard.
                return await_reader(flags, move || open(flags - OFlags::TRUNC));
            }
            opened => opened?,
        };
        let stat = rustix::fs::fstat(&file)?;
        match exact::kind(&stat) {
            _ if right == Right::Public && !is_public(path, &stat) => Err(Errno::ACCESS),
            FileType::Directory if flags.contains(OFlags::CREATE) => Err(Errno::ISDIR),
            _ if is_stray_proc(path, &file, &stat)? => Err(Errno::ACCESS),
            FileType::Fifo => await_writer(file, flags),
            FileType::CharacterDevice | FileType::BlockDevice
                if right != Right::Device
                    && !self.policy().roots().iter().any(|it| it.path == path) =>
            {
                Err(Errno::ACCESS)
            }
            _ => settle(file, flags),
        }
    }

    /// Opens `/dev/stdout` and its like. A file with no name gives no more than it already does.
    fn reopen(self, opening: &Opening<'_>, link: &Path) -> Result<Reply> {
        let flags = opening.flags;
        let object = self.behind_in_proc(link)?;
        let is_plain = !flags.contains(OFlags::TMPFILE) && !exact::kind(&object.stat).is_dir();
        if !(is_plain && object.is_held(&self.root().outside(link), flags)?) {
            let path = object.path.ok_or(Errno::ACCESS)?;
            return self.judge_and_open(opening, &path);
        }
        if let Some(path) = object.path.as_ref().filter(|_| changes::is_write(flags)) {
            self.announce_once(opening, &self.kept_at(path))?;
        }
        let waits = is_fifo(&object) && object.path.is_some();
        let again = (flags - NEW - OFlags::NOFOLLOW) | AT_ONCE | OFlags::CLOEXEC;
        let file = rustix::fs::open(fd_path(&object.handle), again, Mode::empty())?;
        match waits {
            true => await_writer(file, flags),
            false => settle(file, flags),
        }
    }

    /// The journal counts opens, so a later attempt gets the answer that the first one got.
    fn announce_once(self, opening: &Opening<'_>, path: &Path) -> Result<()> {
        let mut announced = opening.announced.borrow_mut();
        announced.take_if(|(heard, _)| heard != path);
        let announce = || (path.into(), self.announce(Write::Open(path, opening.flags)));
        announced.get_or_insert_with(announce).1
    }
}

/// Fails as opening `object` to write is sure to.
fn check_opens(object: &Object, flags: OFlags) -> Result<()> {
    match exact::kind(&object.stat) {
        FileType::Symlink => Err(Errno::LOOP),
        FileType::Directory => Err(Errno::ISDIR),
        _ if flags.contains(OFlags::DIRECTORY) => Err(Errno::NOTDIR),
        _ if exact::writes(flags) => rustix::fs::access(fd_path(&object.handle), Access::WRITE_OK),
        _ => Ok(()),
    }
}

/// Opening a FIFO to write waits until it has a reader.
fn await_reader(
    flags: OFlags,
    open: impl Fn() -> Result<OwnedFd> + Send + 'static,
) -> Result<Reply> {
    if flags.contains(OFlags::NONBLOCK) {
        return Err(Errno::NXIO);
    }
    Ok(Reply::Later(Box::new(move || match open() {
        Err(Errno::NXIO) => Ok(None),
        Ok(file) if exact::kind(&rustix::fs::fstat(&file)?) != FileType::Fifo => Err(Errno::STALE),
        opened => settle(opened?, flags).map(Some),
    })))
}

/// Opening a FIFO to read waits until it has had a writer.
fn await_writer(fifo: OwnedFd, flags: OFlags) -> Result<Reply> {
    if flags.intersects(OFlags::NONBLOCK | OFlags::ACCMODE) {
        return settle(fifo, flags);
    }
    let sink = rustix::pipe::pipe_with(PipeFlags::CLOEXEC)?;
    Ok(Reply::Later(Box::new(move || {
        let (_reader, writer) = &sink;
        // `tee` takes nothing out, and tells an empty FIFO that has a writer from one that has
        // none.
        let has_writer = rustix::pipe::tee(&fifo, writer, 1, SpliceFlags::NONBLOCK) != Ok(0);
        let mut polled = [PollFd::new(&fifo, PollFlags::IN)];
        if !has_writer && poll(&mut polled, Some(&Timespec::default())) != Ok(1) {
            return Ok(None);
        }
        settle(rustix::io::fcntl_dupfd_cloexec(&fifo, 0)?, flags).map(Some)
    })))
}

/// Whether every user could read it.
fn is_public(path: &Path, stat: &Stat) -> bool {
    let is_open = |folder| rustix::fs::stat(folder).is_ok_and(|it| it.st_mode & 0o001 != 0);
    let mut folders = path.ancestors().skip(1);
    // The top two levels are open on any system that works.
    stat.st_mode & 0o004 != 0 && folders.all(|it| it.iter().count() <= 2 || is_open(it))
}

/// A root may hold another mount of `/proc`, which would show the host's own process.
fn is_stray_proc(path: &Path, file: &OwnedFd, stat: &Stat) -> Result<bool> {
    Ok(rustix::fs::major(stat.st_dev) == 0
        && !path.starts_with("/proc")
        && rustix::fs::fstatfs(file)?.f_type == rustix::fs::PROC_SUPER_MAGIC)
}

fn is_fifo(object: &Object) -> bool {
    exact::kind(&object.stat) == FileType::Fifo
}

pub(crate) fn text_file(text: &[u8]) -> Result<OwnedFd> {
    let file = rustix::fs::memfd_create("generated", MemfdFlags::CLOEXEC)?;
    if rustix::io::pwrite(&file, text, 0)? < text.len() {
        return Err(Errno::NOSPC);
    }
    Ok(file)
}

/// Hands over a file that was opened [`AT_ONCE`], with the flags that the caller asked for.
pub(crate) fn settle(file: OwnedFd, flags: OFlags) -> Result<Reply> {
    if !flags.contains(OFlags::NONBLOCK) {
        rustix::fs::fcntl_setfl(&file, flags)?;
    }
    Ok(Reply::File(file, flags))
}
