//! Shows held changes to the calls that only look: `stat`, `access`, a listing, `exec`.

use std::ffi::OsStr;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use libc::*;
use pinfold_policy::held::{Held, Shown};
use pinfold_policy::symlinks::fd_path;
use rustix::fs::{FileType, Mode, OFlags, RawDir, SeekFrom};
use rustix::io::{Errno, Result};

use super::find::Walk;
use super::{DONE, Files, Right, text_file};
use crate::exact::{self, Root};
use crate::monitor::caller::{Caller, Fields, Named};
use crate::monitor::changes::{FOLLOW, NOFOLLOW};
use crate::monitor::resolve::{self, Object, Target};
use crate::monitor::{Reply, viewer};
use crate::seccomp::{Filter, Test};
use crate::sys;

/// What a call wants to know.
#[derive(Clone, Copy)]
enum Question {
    /// This argument points to the buffer.
    Stat(usize),
    Statx,
    /// This argument holds the mode.
    Access(usize),
    /// This argument points to the buffer, and the next holds its size.
    ReadLink(usize),
    /// A copy has no extended attributes, and the call answers so.
    Attributes(Result<()>),
}

use Question::*;

/// With a test that a call must pass to be worth a look.
type Call = (
    c_long,
    &'static [Test],
    Question,
    fn(&Caller) -> Result<(Named, i32)>,
);

const ALWAYS: &[Test] = &[];

/// Its flags do not make it an `fstat`.
const fn by_name(flags: u32) -> [Test; 1] {
    [Test::masked(flags, AT_EMPTY_PATH as u32, 0)]
}

#[rustfmt::skip]
const CALLS: &[Call] = &[
    (SYS_newfstatat, &by_name(3), Stat(2), |c| Ok((c.path_at(0)?, c.int(3)))),
    (SYS_statx, &by_name(2), Statx, |c| Ok((c.path_at(0)?, c.int(2)))),
    (SYS_faccessat, ALWAYS, Access(2), |c| Ok((c.path_at(0)?, FOLLOW))),
    (SYS_faccessat2, ALWAYS, Access(2), |c| Ok((c.path_at(0)?, c.int(3)))),
    (SYS_readlinkat, ALWAYS, ReadLink(2), |c| Ok((c.path_at(0)?, NOFOLLOW))),
    (SYS_getxattr, ALWAYS, Attributes(Err(Errno::NODATA)), |c| Ok((c.path(0)?, FOLLOW))),
    (SYS_lgetxattr, ALWAYS, Attributes(Err(Errno::NODATA)), |c| Ok((c.path(0)?, NOFOLLOW))),
    (SYS_listxattr, ALWAYS, Attributes(Ok(())), |c| Ok((c.path(0)?, FOLLOW))),
    (SYS_llistxattr, ALWAYS, Attributes(Ok(())), |c| Ok((c.path(0)?, NOFOLLOW))),
    #[cfg(target_arch = "x86_64")]
    (SYS_stat, ALWAYS, Stat(1), |c| Ok((c.path(0)?, FOLLOW))),
    #[cfg(target_arch = "x86_64")]
    (SYS_lstat, ALWAYS, Stat(1), |c| Ok((c.path(0)?, NOFOLLOW))),
    #[cfg(target_arch = "x86_64")]
    (SYS_access, ALWAYS, Access(1), |c| Ok((c.path(0)?, FOLLOW))),
    #[cfg(target_arch = "x86_64")]
    (SYS_readlink, ALWAYS, ReadLink(1), |c| Ok((c.path(0)?, NOFOLLOW))),
];

/// The fixed part of a `linux_dirent64`.
const ENTRY_HEAD: usize = 19;
const LONGEST_ENTRY: usize = 280;
const LARGEST_LISTING: usize = 1 << 20;

/// Adds the rules that send these calls to the listener.
pub(crate) fn route(filter: &mut Filter) {
    for (call, tests, ..) in CALLS {
        viewer::route(filter, *call, tests);
    }
    viewer::route(filter, SYS_getdents64, ALWAYS);
    viewer::route_starts(filter);
}

impl Files<'_> {
    /// Each of these calls is the kernel's unless it meets a held change: none opens or changes
    /// anything.
    pub(super) fn serve_view(self, number: c_long, caller: &Caller) -> Option<Result<Reply>> {
        let reply = match number {
            libc::SYS_execve => self.execute(caller),
            libc::SYS_getdents64 if !self.held().is_empty() => {
                self.list(caller).unwrap_or(None).map(Ok)
            }
            libc::SYS_getdents64 => None,
            _ => match CALLS.iter().find(|(call, ..)| *call == number) {
                Some((.., question, subject)) => {
                    self.answer(caller, *question, subject(caller).ok())
                }
                None => return viewer::serve(number, caller),
            },
        };
        Some(reply.unwrap_or(Ok(Reply::Proceed)))
    }

    fn answer(
        self,
        caller: &Caller,
        question: Question,
        subject: Option<(Named, i32)>,
    ) -> Option<Result<Reply>> {
        let (named, flags) = subject?;
        let follow = named.follows(flags);
        let object = match self.distant_worktree(&named) {
            Some(dot_git) => Ok(dot_git),
            None => (self.find_copy(caller, &named, follow))
                .or_else(|| self.find_held(caller, &named, follow))?,
        };
        Some(object.and_then(|object| {
            let file = object.handle.as_fd();
            match question {
                Stat(buffer) => caller.fill(buffer, &sys::notify::stat(file)?)?,
                Statx => caller.fill(4, &sys::notify::statx(file, caller.int(3) as u32)?)?,
                Access(mode) => {
                    let mode = rustix::fs::Access::from_bits_retain(caller.int(mode) as u32);
                    rustix::fs::access(fd_path(&file), mode)?;
                }
                ReadLink(_) if !exact::kind(&object.stat).is_symlink() => return Err(Errno::INVAL),
                ReadLink(buffer) => {
                    let mut target = object.content()?.bytes;
                    target.truncate(caller.int(buffer + 1).try_into().or(Err(Errno::INVAL))?);
                    caller.fill(buffer, &target)?;
                    return Ok(Reply::Value(target.len() as i64));
                }
                Attributes(answer) => answer?,
            }
            Ok(DONE)
        }))
    }

    /// What `named` leads to, if a held change may have a part in that.
    fn find_held(self, caller: &Caller, named: &Named, follow: bool) -> Option<Result<Object>> {
        let write = false;
        let walk = || self.resolve(caller, named, Walk { follow, write });
        match self.may_be_held(named).then(walk)? {
            Ok(Target::Path(path)) if self.right(&path).check_read().is_ok() => {
                let is_file =
                    |it: &Object| named.names_a_folder() && !exact::kind(&it.stat).is_dir();
                Some(
                    self.object(path)
                        .and_then(|it| (!is_file(&it)).then_some(it).ok_or(Errno::NOTDIR)),
                )
            }
            Err(Errno::NOENT) => Some(Err(Errno::NOENT)),
            _ => None,
        }
    }

    /// The `.git` file of a worktree that the sandbox does not hold, which git would prune.
    fn distant_worktree(self, named: &Named) -> Option<Object> {
        let path = Some(&named.path).filter(|it| it.is_absolute() && it.ends_with(".git"))?;
        Object::at(
            &Root::HOST,
            Held::distant_worktree(&self.policy(), &self.root().kept(path))?,
        )
        .ok()
    }

    /// Lists a folder that has held changes. The caller's descriptor is swapped for one at the new
    /// position, since not every container lets the host borrow it.
    fn list(self, caller: &Caller) -> Result<Option<Reply>> {
        let (descriptor, room) = (
            caller.int(0),
            (caller.int(2) as u32 as usize).min(LARGEST_LISTING),
        );
        let path = resolve::folder_of(caller, descriptor)?;
        let path = self.root().kept(&path);
        let changes = self.held().children(&path);
        if changes.is_empty() || self.right(&path).check_read().is_err() {
            return Ok(None);
        }
        let info = Fields::read(format!("/proc/{}/fdinfo/{descriptor}", caller.thread))?;
        let position = info.number("pos:", 10)?;
        let folder = self.root().open(&path, OFlags::DIRECTORY, Mode::empty())?;
        rustix::fs::seek(&folder, SeekFrom::Start(position))?;
        let mut listing = Vec::new();
        for (path, shown) in changes.iter().filter(|_| position == 0) {
            if let Shown::Copy(copy) = shown
                && listing.len() + 2 * LONGEST_ENTRY <= room
            {
                let stat = rustix::fs::lstat(copy)?;
                let name = path.file_name().unwrap_or_default().as_bytes();
                push_entry(&mut listing, (stat.st_ino, 0), exact::kind(&stat), name);
            }
        }
        let mut buffer = Vec::with_capacity(room.max(LONGEST_ENTRY));
        let mut entries = RawDir::new(&folder, buffer.spare_capacity_mut());
        let mut next = position;
        while let Some(entry) = entries.next() {
            let entry = entry?;
            let name = entry.file_name().to_bytes();
            if listing.len() + entry_length(name) > room {
                break;
            }
            next = entry.next_entry_cookie();
            if !changes
                .iter()
                .any(|(path, _)| path.file_name() == Some(OsStr::from_bytes(name)))
            {
                push_entry(&mut listing, (entry.ino(), next), entry.file_type(), name);
            }
        }
        rustix::fs::seek(&folder, SeekFrom::Start(next))?;
        caller.fill(1, &listing)?;
        let cloexec = info.number("flags:", 8)? & O_CLOEXEC as u64 != 0;
        (caller.listener).replace(caller.id, folder.as_fd(), descriptor, cloexec)?;
        Ok(Some(Reply::Value(listing.len() as i64)))
    }

    fn execute(self, caller: &Caller) -> Option<Result<Reply>> {
        // A shim's memory cannot be read. It has been told what its command needs.
        let named = caller.path(0).ok()?;
        if self.policy().has_secrets()
            && let Ok(Object {
                path: Some(path), ..
            }) = self.find(caller, &named, FOLLOW, false)
            && self.right(&path) == Right::Hidden
        {
            return Some(Err(Errno::ACCESS));
        }
        let first_argument = || caller.text_at(caller.words::<2>(1).ok()?[1] as u64).ok();
        if viewer::is_one(caller)
            || viewer::is_needed(&self.state.context, &named.path, first_argument)
        {
            viewer::become_one(Some(caller.thread));
        }
        match self.find_held(caller, &named, true)? {
            Ok(program) => self.execute_hook(caller, &named, &program).err().map(Err),
            Err(errno) => Some(Err(errno)),
        }
    }

    /// The kernel finds no program at a held name, so git is given one by a descriptor. The path
    /// is rewritten in the caller's memory, which in git's case is a fork's own.
    fn execute_hook(self, caller: &Caller, named: &Named, hook: &Object) -> Result<()> {
        let is_held = (hook.path.as_ref()).is_some_and(|path| self.held().shown(path).is_some());
        if !is_held || !caller.is_git() {
            return Ok(());
        }
        let content = hook.content()?;
        if !content.is_executable() {
            return Err(Errno::ACCESS);
        }
        let program = text_file(&launcher(&named.path, content.bytes))?;
        let number = caller.listener.install(caller.id, program.as_fd(), false)?;
        let path = format!("/dev/fd/{number}\0");
        match path.len() <= named.path.as_os_str().len() + 1 {
            true => caller.fill(0, path.as_bytes()),
            false => Err(Errno::NOENT),
        }
    }
}

/// A program that runs `program`. A script still gets its own `path`, by which hooks find their
/// helpers.
fn launcher(path: &Path, program: Vec<u8>) -> Vec<u8> {
    if program.starts_with(b"\x7fELF") {
        return program;
    }
    let line = program.strip_prefix(b"#!").unwrap_or(b"/bin/sh");
    let line = line.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let words = line.trim_ascii().splitn(2, |byte| b" \t".contains(byte));
    let mut text = b"#!/bin/sh\nexec".to_vec();
    for word in words
        .map(<[u8]>::trim_ascii)
        .chain([path.as_os_str().as_bytes()])
    {
        let parts = Vec::from_iter(word.split(|&byte| byte == b'\''));
        text.extend([b" '", &parts.join(&b"'\\''"[..])[..], b"'"].concat());
    }
    [&text[..], b" \"$@\"\n"].concat()
}

fn entry_length(name: &[u8]) -> usize {
    (ENTRY_HEAD + name.len() + 1).next_multiple_of(8)
}

fn push_entry(listing: &mut Vec<u8>, (inode, next): (u64, u64), kind: FileType, name: &[u8]) {
    let (start, length) = (listing.len(), entry_length(name));
    listing.extend(inode.to_ne_bytes());
    listing.extend(next.to_ne_bytes());
    listing.extend((length as u16).to_ne_bytes());
    listing.push(match kind {
        FileType::Unknown => DT_UNKNOWN,
        known => (known.as_raw_mode() >> 12) as u8,
    });
    listing.extend(name);
    listing.resize(start + length, 0);
}
