//! The private home: what commands have in place of the user's home folder.
//!
//! It is an ordinary folder that all of a workspace's sandboxes share, so nothing is copied at the
//! start or merged at the end, and a kill loses nothing. [`store`] keeps it between runs, and
//! [`writes`] tells the user what went there. A backend adds the host's toolchains and caches.
//!
//! Commands decide what is in it, so the host works beneath a handle and follows no symlink.

mod store;
mod writes;

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use pinfold_policy::compat::{PREFIX, lock_private_worktrees, python_path_files};
use pinfold_policy::notice::Cause;
use pinfold_policy::{PathPolicy, symlinks};
use rustix::fs::{AtFlags, CWD, Mode, OFlags};
use rustix::io::Errno;

pub use self::store::StoredHome;
#[cfg(target_os = "linux")]
pub(crate) use self::store::is_claimed;
pub(crate) use self::store::{Store, Style, random_name};
use self::writes::Writes;
use crate::driver::Context;
use crate::error::Step;
use crate::{Backend, Result};

/// Folders that programs expect to be able to write in.
pub(crate) const USUAL: [&str; 4] = [".cache", ".config", ".local/share", ".local/state"];

/// Holds the stand-ins for tools' folders that lie outside the user's home.
const ELSEWHERE: &str = ".elsewhere";

const LARGEST_INDEX: u64 = 16 << 20;

/// A disk with fewer bytes to spare counts as full: a write that fails leaves a few.
const LEAST_ROOM: u64 = 1 << 20;

/// One sandbox's hold on its private home.
pub(crate) struct Home {
    /// `None` if it ends with the sandbox.
    store: Option<Store>,
    /// The user's, resolved.
    real: Option<PathBuf>,
    /// What stands for something of the host's there: mount points, or symlinks.
    placeholders: Vec<PathBuf>,
    /// `None` until it is populated.
    writes: Option<Writes>,
    is_full: bool,
}

impl Home {
    pub(crate) fn open(policy: &PathPolicy, style: Style) -> Result<Self> {
        let real = policy.home().map(|home| policy.resolve(home));
        Ok(Self {
            store: Store::open(policy, style)?,
            real: real.filter(|home| home.parent().is_some()),
            placeholders: Vec::new(),
            writes: None,
            is_full: false,
        })
    }

    /// A home of symlinks, and its path: the stored one, or a new one in `runtime_dir`.
    pub(crate) fn linked(policy: &PathPolicy, runtime_dir: &Path) -> Result<(Self, PathBuf)> {
        let home = Self::open(policy, Style::Linked)?;
        let path = home.store().map_or(runtime_dir, Store::path).join("home");
        if home.store.is_none() {
            std::fs::create_dir(&path).step("create the private home")?;
        }
        Ok((home, path))
    }

    pub(crate) fn store(&self) -> Option<&Store> {
        self.store.as_ref()
    }

    pub(crate) fn real(&self) -> Option<&Path> {
        self.real.as_deref()
    }

    /// Call it before making these placeholders.
    pub(crate) fn claim(&mut self, mut placeholders: Vec<PathBuf>) -> Result<()> {
        placeholders.retain(|it| !self.placeholders.contains(it));
        if placeholders.is_empty() && self.writes.is_some() {
            return Ok(());
        }
        self.placeholders.extend(placeholders);
        (self.store.as_ref()).map_or(Ok(()), |store| store.claim(&self.placeholders))
    }

    /// Adds what tools expect to `folder`, once the host's things are in place. What appears there
    /// from then on is a command's doing.
    pub(crate) fn populate(&mut self, folder: OwnedFd, policy: &PathPolicy) -> Result<()> {
        if self.writes.is_some() {
            return Ok(());
        }
        let usual = USUAL.map(PathBuf::from).into_iter();
        let folders = usual.chain(["bin", "lib"].map(|it| Path::new(PREFIX).join(it)));
        let mut made = Vec::from_iter(folders.map(|it| make_folders(&folder, &it).map(drop)));
        let files = python_path_files(policy).into_iter();
        made.extend(files.map(|(path, text)| create(&folder, &path, text.as_bytes())));
        let indexes = policy.tool_indexes();
        made.extend(indexes.map(|index| copy_if_newer(index, &folder, &twin(self.real(), index))));
        // A command may have put anything in the way, which is its own affair.
        let lacks_room = |errno: &Errno| matches!(*errno, Errno::NOSPC | Errno::DQUOT);
        if let Some(errno) = made.into_iter().filter_map(|it| it.err()).find(lacks_room) {
            return match &self.store {
                Some(store) => Err(store.failure(errno)),
                None => Err(errno).step("prepare the private home"),
            };
        }
        self.writes = Some(Writes::after(folder, self.real(), &self.placeholders));
        Ok(())
    }

    /// Blames a start that failed on the home's disk, if that is full.
    #[cfg(target_os = "linux")]
    pub(crate) fn explain(&self, error: crate::Error) -> crate::Error {
        match self.store().filter(|store| is_full(store.path())) {
            Some(store) if error.kind() == crate::ErrorKind::Unavailable => {
                store.failure(io::Error::other(error))
            }
            _ => error,
        }
    }

    /// Whether there is anything at `path`, which is relative to the home, behind no symlink.
    pub(crate) fn has(&self, path: &Path) -> bool {
        let find = |writes: &Writes| {
            let above = Path::new(".").join(path.parent()?);
            let folder =
                symlinks::open_beneath(writes.folder(), &above, symlinks::SEARCH, Mode::empty());
            rustix::fs::statat(folder.ok()?, path.file_name()?, AtFlags::SYMLINK_NOFOLLOW).ok()
        };
        self.writes.as_ref().and_then(find).is_some()
    }

    /// Looks at what commands, which have the home at `seen_at`, have done there.
    pub(crate) fn settle(&mut self, context: &Context, policy: &PathPolicy, seen_at: &Path) {
        let store = self.store.as_ref().map(Store::path);
        if let Some(writes) = &mut self.writes {
            let (real, kept_in) = (self.real.as_deref(), store.map(|it| it.join("home")));
            let expected = [&self.placeholders[..], &context.config.expected_in_home].concat();
            (context.notices).extend(writes.notice(real, &expected, kept_in));
        }
        let Some(store) = store else {
            return;
        };
        if !std::mem::replace(&mut self.is_full, is_full(store)) && self.is_full {
            context.notices.push(Cause::HomeFull.at(store));
        }
        let is_private = |path: &Path| path.strip_prefix(seen_at).is_ok_and(|it| self.has(it));
        let journal = context.config.journal.as_deref();
        lock_private_worktrees(policy, &context.held, journal, is_private);
    }
}

/// Where the private home of `backend` is kept, and where its commands have it. `None` unless they
/// have one that lasts.
pub(crate) fn places(policy: &PathPolicy, backend: Backend) -> Option<(PathBuf, PathBuf)> {
    let real = policy.resolve(policy.home()?);
    let style = match backend {
        Backend::None => return None,
        _ if policy.roots().iter().any(|it| real.starts_with(&it.path)) => return None,
        #[cfg(target_os = "linux")]
        Backend::Namespaces => Style::Mounted,
        _ => Style::Linked,
    };
    let kept = style.folder(&policy.private_home()?).join("home");
    let is_moved = matches!(style, Style::Linked);
    Some((kept.clone(), if is_moved { kept } else { real }))
}

/// What stands in for the host's resolved `path`, relative to the private home.
pub(crate) fn twin(real_home: Option<&Path>, path: &Path) -> PathBuf {
    match real_home.and_then(|real| path.strip_prefix(real).ok()) {
        Some(below) => below.to_owned(),
        None => Path::new(ELSEWHERE).join(path.strip_prefix("/").unwrap_or(path)),
    }
}

pub(crate) fn open_folder(path: &Path) -> rustix::io::Result<OwnedFd> {
    symlinks::open(CWD, path, symlinks::SEARCH, Mode::empty())
}

/// Opens the folder at `path` beneath `top`, and makes what is missing of it.
pub(crate) fn make_folders(top: impl AsFd, path: &Path) -> rustix::io::Result<OwnedFd> {
    let top = top.as_fd();
    let open = |path: &Path| symlinks::open(top, path, symlinks::SEARCH, Mode::empty());
    match (open(&Path::new(".").join(path)), path.file_name()) {
        (Err(Errno::NOENT), Some(_)) => {
            let (above, name) = make_way_to(top, path)?;
            match rustix::fs::mkdirat(above, name, Mode::RWXU) {
                Ok(()) | Err(Errno::EXIST) => open(path),
                Err(errno) => Err(errno),
            }
        }
        (opened, _) => opened,
    }
}

/// The folder that is to hold `path`, and the name in it.
fn make_way_to(top: impl AsFd, path: &Path) -> rustix::io::Result<(OwnedFd, &OsStr)> {
    let (above, name) = path.parent().zip(path.file_name()).ok_or(Errno::EXIST)?;
    Ok((make_folders(top.as_fd(), above)?, name))
}

/// Makes a symlink to `target` at `path` beneath `top`, unless the name is taken.
pub(crate) fn link(top: impl AsFd, path: &Path, target: &Path) -> rustix::io::Result<()> {
    let (folder, name) = make_way_to(top, path)?;
    rustix::fs::symlinkat(target, folder, name)
}

/// As [`link`], but another symlink there is replaced, and anything else is moved aside.
pub(crate) fn force_link(top: impl AsFd, path: &Path, target: &Path) -> rustix::io::Result<()> {
    let (folder, name) = make_way_to(top, path)?;
    match rustix::fs::readlinkat(&folder, name, Vec::new()) {
        Ok(old) if old.as_bytes() == target.as_os_str().as_encoded_bytes() => return Ok(()),
        Err(Errno::INVAL) => move_aside(&folder, name.as_ref())?,
        _ => {}
    }
    let draft = format!(".link-{}", random_name());
    rustix::fs::symlinkat(target, &folder, &draft)?;
    rustix::fs::renameat(&folder, &draft, &folder, name)
}

/// Frees a name that the sandbox needs, and keeps what a command had put there.
pub(crate) fn move_aside(folder: &OwnedFd, name: &Path) -> rustix::io::Result<()> {
    let aside = name.with_added_extension(format!("displaced-{}", random_name()));
    rustix::fs::renameat(folder, name, folder, aside)
}

fn is_full(folder: &Path) -> bool {
    rustix::fs::statvfs(folder).is_ok_and(|disk| {
        (disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < LEAST_ROOM)
            || (disk.f_files > 0 && disk.f_favail == 0)
    })
}

fn copy_if_newer(original: &Path, top: &OwnedFd, path: &Path) -> rustix::io::Result<()> {
    let original = symlinks::open(CWD, original, OFlags::NONBLOCK, Mode::empty())?;
    let theirs = rustix::fs::fstat(&original)?;
    let (folder, name) = make_way_to(top, path)?;
    let ours = rustix::fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW);
    let age = |stat: &rustix::fs::Stat| (stat.st_mtime, stat.st_mtime_nsec);
    if ours.is_ok_and(|ours| age(&ours) >= age(&theirs)) || theirs.st_size as u64 > LARGEST_INDEX {
        return Ok(());
    }
    let draft = path.with_file_name(format!(".copy-{}", random_name()));
    create(top, &draft, File::from(original))?;
    let draft = draft.file_name().unwrap_or_default();
    rustix::fs::renameat(&folder, draft, &folder, name)
}

/// Makes a whole file at `path` beneath `top`, unless the name is taken.
pub(crate) fn create(
    top: &OwnedFd,
    path: &Path,
    mut content: impl io::Read,
) -> rustix::io::Result<()> {
    let (folder, name) = make_way_to(top, path)?;
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let file = rustix::fs::openat(&folder, name, flags, Mode::RUSR | Mode::WUSR)?;
    io::copy(&mut content, &mut File::from(file))
        .map(drop)
        .map_err(|error| {
            let _ = rustix::fs::unlinkat(&folder, name, AtFlags::empty());
            Errno::from_io_error(&error).unwrap_or(Errno::IO)
        })
}
