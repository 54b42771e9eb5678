//! Resolves the symlinks in a path, and opens a path that must have none.
//!
//! Commands change the tree meanwhile, so nothing rests on a [`Resolver`] staying right. Its result is
//! judged, and then opened with symlinks refused: a swap makes that fail, and cannot redirect it.

use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

#[cfg(target_os = "linux")]
use rustix::fs::ResolveFlags;
use rustix::fs::{Mode, OFlags, openat};
use rustix::io::{Errno, Result};

/// The kernel's own limit.
const MOST_LINKS: usize = 40;

const ALWAYS: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC);

/// Enough to pass through a folder that cannot be listed, where the system has such a mode.
#[cfg(target_os = "linux")]
pub const SEARCH: OFlags = OFlags::PATH.union(OFlags::DIRECTORY);
/// Enough to pass through a folder.
#[cfg(not(target_os = "linux"))]
pub const SEARCH: OFlags = OFlags::DIRECTORY;

/// Resolves a path one name at a time. It makes no system call: after each step the caller looks
/// at `path`, and goes on, stops, or says where the link that it found there points.
#[derive(Debug)]
pub struct Resolver {
    /// Where the walk has got to.
    pub path: PathBuf,
    /// A stack of the names to come, each after a slash.
    rest: Vec<u8>,
    links: usize,
}

impl Resolver {
    /// A walk along `path`. If that is relative, it begins at `start`.
    pub fn new(start: PathBuf, path: &Path) -> Self {
        let (rest, links) = (Vec::new(), 0);
        let mut walk = Self {
            path: start,
            rest,
            links,
        };
        walk.insert(path);
        walk
    }

    /// Steps to the next name, past any `.` and `..`. False when there is none.
    pub fn advance(&mut self) -> bool {
        while let Some(slash) = memchr::memrchr(b'/', &self.rest) {
            let name = OsStr::from_bytes(&self.rest[slash + 1..]);
            if name != ".." {
                self.path.push(name);
                self.rest.truncate(slash);
                return true;
            }
            self.path.pop();
            self.rest.truncate(slash);
        }
        false
    }

    /// Whether no name follows this one.
    pub fn is_last(&self) -> bool {
        self.rest.is_empty()
    }

    /// Takes this name for a symlink to `target`. One link too many fails, and changes nothing.
    pub fn follow(&mut self, target: &Path) -> Result<()> {
        if self.links == MOST_LINKS {
            return Err(Errno::LOOP);
        }
        self.links += 1;
        self.path.pop();
        self.insert(target);
        Ok(())
    }

    /// Adds the remaining names to `path` as they are spelled.
    pub fn skip_rest(&mut self) {
        let rest = std::mem::take(&mut self.rest);
        self.path.extend(names(&rest).map(OsStr::from_bytes));
    }

    fn insert(&mut self, path: &Path) {
        let bytes = path.as_os_str().as_bytes();
        self.path.reserve(bytes.len() + 1);
        self.rest.reserve(bytes.len() + 1);
        if path.has_root() {
            self.path.push("/");
        }
        for name in names(bytes) {
            self.rest.push(b'/');
            self.rest.extend(name);
        }
    }
}

/// The names in `path`, last first.
fn names(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    let names = path.rsplit(|&byte| byte == b'/');
    names.filter(|name| !matches!(name, [] | [b'.']))
}

/// Opens `path`, from `folder` if it is relative, through no symlink. Linux needs `openat2`.
///
/// With `PATH` and `NOFOLLOW`, a symlink at the end is itself opened.
pub fn open(folder: impl AsFd, path: &Path, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
    #[cfg(target_os = "linux")]
    return openat2(folder.as_fd(), path, flags, mode, ResolveFlags::empty());
    #[cfg(not(target_os = "linux"))]
    step_by_step(folder.as_fd(), path, flags, mode)
}

/// Like [`open`] with `NOFOLLOW`, but it cannot leave `folder`, and works on any kernel.
///
/// The empty path opens `folder` again.
pub fn open_beneath(folder: impl AsFd, path: &Path, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
    check_beneath(path)?;
    #[cfg(target_os = "linux")]
    if names(path.as_os_str().as_bytes()).nth(1).is_some() {
        match openat2(
            folder.as_fd(),
            path,
            flags | ALWAYS,
            mode,
            ResolveFlags::BENEATH,
        ) {
            // The monitor refuses the call, and so may a container's filter.
            Err(Errno::NOSYS | Errno::PERM) => {}
            opened => return opened,
        }
    }
    step_by_step(folder.as_fd(), path, flags, mode)
}

/// Fails for a path that is absolute or has a `..`.
pub fn check_beneath(path: &Path) -> Result<()> {
    let stays = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    path.components()
        .all(stays)
        .then_some(())
        .ok_or(Errno::INVAL)
}

#[cfg(target_os = "linux")]
fn openat2(
    folder: BorrowedFd<'_>,
    path: &Path,
    flags: OFlags,
    mode: Mode,
    resolve: ResolveFlags,
) -> Result<OwnedFd> {
    let resolve = resolve | ResolveFlags::NO_SYMLINKS;
    rustix::fs::openat2(folder, path, flags | OFlags::CLOEXEC, mode, resolve)
}

/// What `openat2` does, by one `openat` for each name.
fn step_by_step(top: BorrowedFd<'_>, path: &Path, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
    let mut names = path.iter().filter(|name| *name != ".");
    let last = names.next_back().unwrap_or(".".as_ref());
    let mut folder = None::<OwnedFd>;
    for name in names {
        let from = folder.as_ref().map_or(top, AsFd::as_fd);
        folder = Some(openat(from, name, SEARCH | ALWAYS, Mode::empty())?);
    }
    let from = folder.as_ref().map_or(top, AsFd::as_fd);
    openat(from, last, flags | ALWAYS, mode)
}

/// A path that leads this process to the very file behind `handle`, even if that is a symlink.
#[cfg(target_os = "linux")]
pub fn fd_path(handle: &impl AsFd) -> PathBuf {
    use std::os::fd::AsRawFd;
    format!("/proc/self/fd/{}", handle.as_fd().as_raw_fd()).into()
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::os::unix::fs::symlink;

    use pinfold_testkit::World;

    use super::*;

    #[test]
    fn the_stepwise_walk_opens_and_refuses_what_the_kernel_does() {
        let world = World::new();
        world.write("a/b/file", "inside");
        symlink(&world.outside, world.workspace.join("a/out")).unwrap();
        symlink("b", world.workspace.join("a/in")).unwrap();
        symlink("file", world.workspace.join("a/b/link")).unwrap();
        let dir = File::open(&world.workspace).unwrap();

        for (path, opens) in [
            ("a/b/file", true),
            ("./a//b/file", true),
            ("a/out/canary", false),
            ("a/in/file", false),
            ("a/b/link", false),
            ("a/../../outside/canary", false),
        ] {
            let (path, flags, mode) = (Path::new(path), OFlags::RDONLY, Mode::empty());
            assert!(File::open(world.workspace.join(path)).is_ok(), "{path:?}");
            let stepwise =
                check_beneath(path).and_then(|()| step_by_step(dir.as_fd(), path, flags, mode));
            assert_eq!(stepwise.is_ok(), opens, "{path:?}");
            assert_eq!(
                open_beneath(&dir, path, flags, mode).is_ok(),
                opens,
                "{path:?}"
            );
        }
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn the_stepwise_walk_holds_while_a_folder_is_swapped_for_a_link() {
        use rustix::fs::{RenameFlags, renameat_with};

        let world = World::new();
        world.write("a/b/canary", "inside");
        symlink(&world.outside, world.workspace.join("a/twin")).unwrap();
        let dir = File::open(&world.workspace).unwrap();
        let path = Path::new("a/b/canary");
        let read = || {
            let file = step_by_step(dir.as_fd(), path, OFlags::RDONLY, Mode::empty());
            std::io::read_to_string(File::from(file.ok()?)).ok()
        };
        std::thread::scope(|scope| {
            let reader = scope.spawn(|| {
                let (mut last, mut swaps_seen) = (None, 0);
                while swaps_seen < 50 {
                    let text = read();
                    assert!(matches!(text.as_deref(), None | Some("inside")));
                    swaps_seen += usize::from(std::mem::replace(&mut last, text) != last);
                }
            });
            while !reader.is_finished() {
                renameat_with(&dir, "a/b", &dir, "a/twin", RenameFlags::EXCHANGE).unwrap();
            }
        });
    }
}
