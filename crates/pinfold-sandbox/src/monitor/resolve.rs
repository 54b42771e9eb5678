//! Turns what a caller named into a path with no symlink in it.
//!
//! The kernel cannot do this for the host, whose root and `/proc/self` are not the caller's.

use std::ffi::{OsStr, OsString};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Component, Path, PathBuf};

use pinfold_policy::held::Content;
use pinfold_policy::is_within;
use pinfold_policy::symlinks::{Resolver, fd_path};
use rustix::fs::{CWD, Mode, OFlags, Stat};
use rustix::io::{Errno, Result};

use super::caller::{Caller, Fields, Named};
use crate::exact::{self, Root};

/// What a walk finds at one name.
pub(crate) enum Entry {
    Symlink(PathBuf),
    Other,
    Absent,
}

pub(crate) enum Target {
    /// All but its last part exists.
    Path(PathBuf),
    /// A descriptor of a process in the sandbox, by its link in `/proc`.
    Descriptor(PathBuf),
}

/// A file that exists, held by `O_PATH`.
pub(crate) struct Object {
    pub(crate) handle: OwnedFd,
    pub(crate) stat: Stat,
    /// A pipe, or a file that has been removed, has none.
    pub(crate) path: Option<PathBuf>,
}

pub(crate) enum InProc<'a> {
    /// Below this entry of `/proc`, which is empty for `/proc` itself.
    Global(&'a OsStr),
    /// In the folder of a process, or of one of its threads.
    Process { id: i32, below: &'a Path },
}

pub(crate) fn in_proc(path: &Path) -> Option<InProc<'_>> {
    let number = |name: &OsStr| name.to_str()?.parse::<i32>().ok();
    let mut parts = is_within(path, "/proc".as_ref()).then(|| path.iter())?;
    parts.nth(1);
    let name = parts.next().unwrap_or_default();
    let Some(id) = number(name) else {
        return Some(InProc::Global(name));
    };
    let mut in_thread = parts.clone();
    if in_thread.next() == Some(OsStr::new("task")) && in_thread.next().is_some() {
        parts = in_thread;
    }
    let below = parts.as_path();
    Some(InProc::Process { id, below })
}

/// Follows `named` name by name, and asks `look` what the caller would find at each.
pub(crate) fn walk(
    caller: &Caller,
    named: &Named,
    follow: bool,
    look: impl Fn(&Path) -> Result<Entry>,
) -> Result<Target> {
    let mut resolver = Resolver::new(start(caller, named)?, &named.path);
    while resolver.advance() && (follow || !resolver.is_last()) {
        let (path, is_last) = (&resolver.path, resolver.is_last());
        let target = match (look(path)?, in_proc(path)) {
            (Entry::Other, _) => continue,
            (_, Some(InProc::Global(name))) if name == "self" => {
                caller.own_ids()?[0].to_string().into()
            }
            (_, Some(InProc::Global(name))) if name == "thread-self" => {
                let [process, thread] = caller.own_ids()?;
                format!("{process}/task/{thread}").into()
            }
            (_, Some(InProc::Process { below, .. }))
                if is_last && below.parent() == Some(Path::new("fd")) =>
            {
                return Ok(Target::Descriptor(resolver.path));
            }
            (Entry::Symlink(target), _) => target,
            (Entry::Absent, _) if is_last => break,
            (Entry::Absent, _) => return Err(Errno::NOENT),
        };
        resolver.follow(&target)?;
    }
    Ok(Target::Path(resolver.path))
}

/// Where `named` leads if there is no symlink on the way, which is most often so.
pub(crate) fn guess(caller: &Caller, named: &Named) -> Option<PathBuf> {
    let mut path = start(caller, named).ok()?;
    for part in named.path.components() {
        match part {
            Component::Normal(name) => path.push(name),
            Component::ParentDir => return None,
            _ => {}
        }
    }
    Some(path)
}

/// Whether an `open` with these flags follows a symlink at the end of its path.
pub(crate) fn open_follows(flags: OFlags) -> bool {
    !flags.contains(OFlags::NOFOLLOW) && !flags.contains(OFlags::CREATE | OFlags::EXCL)
}

fn start(caller: &Caller, named: &Named) -> Result<PathBuf> {
    match () {
        () if named.path.is_absolute() => Ok("/".into()),
        () if named.is_empty() => Err(Errno::NOENT),
        () => folder_of(caller, named.folder),
    }
}

/// The path of one of the caller's descriptors, or of its current folder.
pub(crate) fn folder_of(caller: &Caller, descriptor: i32) -> Result<PathBuf> {
    let folder = read_link(&caller.link(descriptor)).map_err(closed)?;
    folder.is_absolute().then_some(folder).ok_or(Errno::NOTDIR)
}

/// The error for a descriptor's link that could not be read. One that is not open has none.
pub(crate) fn closed(errno: Errno) -> Errno {
    match errno {
        Errno::NOENT => Errno::BADF,
        errno => errno,
    }
}

pub(crate) fn read_link(path: &Path) -> Result<PathBuf> {
    read_link_at(CWD, path)
}

fn read_link_at(folder: BorrowedFd<'_>, path: &Path) -> Result<PathBuf> {
    let target = rustix::fs::readlinkat(folder, path, Vec::new())?;
    Ok(OsString::from_vec(target.into_bytes()).into())
}

impl Entry {
    pub(crate) fn at(root: &Root, path: &Path) -> Result<Self> {
        match root.with(path, read_link_at) {
            Ok(target) => Ok(Self::Symlink(target)),
            Err(Errno::INVAL) => Ok(Self::Other),
            Err(Errno::NOENT) => Ok(Self::Absent),
            Err(errno) => Err(errno),
        }
    }
}

impl Object {
    pub(crate) fn at(root: &Root, path: PathBuf) -> Result<Self> {
        let handle = root.open(&path, OFlags::PATH | OFlags::NOFOLLOW, Mode::empty())?;
        Ok(Self {
            stat: rustix::fs::fstat(&handle)?,
            handle,
            path: Some(path),
        })
    }

    /// The file behind a descriptor's link. `find` says what the kernel's name for it leads to.
    pub(crate) fn behind(link: &Path, find: impl FnOnce(PathBuf) -> Result<Self>) -> Result<Self> {
        let handle = rustix::fs::open(link, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let stat = rustix::fs::fstat(&handle)?;
        // The kernel's name for it is only a hint: a removed file's ends in " (deleted)".
        let name = Some(read_link(&fd_path(&handle))?).filter(|name| name.is_absolute());
        let found = name.and_then(|name| find(name).ok());
        let found = found.filter(|it| exact::inode(&it.stat) == exact::inode(&stat));
        let path = found.and_then(|it| it.path);
        Ok(Self { handle, stat, path })
    }

    pub(crate) fn content(&self) -> Result<Content> {
        Content::behind(&self.handle).map_err(super::errno)
    }

    /// Whether the descriptor at `link` is this file, and already allows what `flags` ask for.
    pub(crate) fn is_held(&self, link: &Path, flags: OFlags) -> Result<bool> {
        let describe = |link: &Path| {
            let number = link.file_name().ok_or(Errno::BADF)?;
            let descriptors = link.parent().ok_or(Errno::BADF)?;
            let info = Fields::read(descriptors.with_file_name("fdinfo").join(number))?;
            let file = (info.number("mnt_id:", 10)?, info.number("ino:", 10)?);
            Ok::<_, Errno>((file, info.number("flags:", 8)?))
        };
        let (file, held) = describe(link)?;
        let held = OFlags::from_bits_retain(held as u32);
        Ok(file == describe(&fd_path(&self.handle))?.0
            && !held.contains(OFlags::PATH)
            && (exact::reads(held) || !exact::reads(flags))
            && (exact::writes(held) || !exact::writes(flags)))
    }
}
