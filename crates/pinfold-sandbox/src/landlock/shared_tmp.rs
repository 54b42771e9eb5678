//! What stands in for a private `/tmp`, `/var/tmp` and `/dev/shm`: the host's, in which a session can use
//! only the names that it created. They are removed when it ends.

use std::collections::{HashMap, VecDeque};
use std::fs;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use pinfold_policy::symlinks::fd_path;
use rustix::fs::{AtFlags, CWD, Mode, OFlags, RenameFlags, Timespec, Timestamps};
use rustix::io::{Errno, Result};

use super::cleanup::{CleanupList, Item};
use crate::exact::{self, Identity};
use crate::lock;

const SHARED: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];

/// The folder in the store through which the file tools see a lone file.
const WINDOW: &str = "window";

const SPARE_FILES: usize = 6;
const SPARE_FOLDERS: usize = 3;

pub(super) fn is_shared(folder: &Path) -> bool {
    SHARED.iter().any(|shared| folder == Path::new(shared))
}

/// The entry of a shared folder that `path` is, or lies in.
fn top(path: &Path) -> Option<&Path> {
    let mut above = path.ancestors();
    above.find(|above| above.parent().is_some_and(is_shared))
}

pub(super) enum Ownership {
    Ours,
    Vacant,
    Foreign,
}

pub(super) struct SharedTmp {
    claims: Mutex<HashMap<PathBuf, Identity>>,
    cleanup: Arc<CleanupList>,
    spares: Mutex<Spares>,
}

/// Empty files and folders that become the next new entries of `/tmp`.
///
/// A Landlock rule is tied to a file that exists. These have theirs before the command starts, so
/// it can run what it builds in `/tmp`, though it cannot run what else is there.
struct Spares {
    store: PathBuf,
    made: u64,
    files: VecDeque<PathBuf>,
    folders: VecDeque<PathBuf>,
}

impl SharedTmp {
    /// A writable root may hold `store`, so no symlink on the way to it or in it is followed.
    pub(super) fn new(cleanup: Arc<CleanupList>, store: &Path) -> Self {
        Self {
            claims: Mutex::default(),
            cleanup,
            spares: Mutex::new(Spares {
                store: store.to_owned(),
                made: 0,
                files: VecDeque::new(),
                folders: VecDeque::new(),
            }),
        }
    }

    pub(super) fn ownership(&self, path: &Path) -> Ownership {
        let Some(top) = top(path) else {
            return Ownership::Foreign;
        };
        let claims = lock(&self.claims);
        match Identity::of(CWD, top) {
            Ok(found) if claims.get(top) == Some(&found) => Ownership::Ours,
            Err(Errno::NOENT) if top == path => Ownership::Vacant,
            _ => Ownership::Foreign,
        }
    }

    /// Runs `create`, which puts something of the session's at `path`.
    pub(super) fn claim<T>(&self, path: &Path, create: impl FnOnce() -> Result<T>) -> Result<T> {
        let mut claims = lock(&self.claims);
        let created = create()?;
        let identity = Identity::of(CWD, path)?;
        if claims.len() == claims.capacity() {
            claims.retain(|path, identity| identity.is_at(path));
        }
        claims.insert(path.to_owned(), identity);
        drop(claims);
        self.cleanup.add(Item::File(path.into(), identity));
        Ok(created)
    }

    /// All that is the session's, or is about to be.
    pub(super) fn holdings(&self) -> Vec<PathBuf> {
        let mut claims = lock(&self.claims);
        claims.retain(|path, identity| identity.is_at(path));
        let mut spares = lock(&self.spares);
        spares.restock();
        let spares = spares.files.iter().chain(&spares.folders);
        claims.keys().chain(spares).cloned().collect()
    }

    /// Creates the file `path` from a spare, if it is directly in `/tmp` and one is left.
    pub(super) fn spare_file(&self, path: &Path, flags: OFlags, mode: Mode) -> Option<OwnedFd> {
        let flags = flags - OFlags::CREATE - OFlags::EXCL;
        take(&mut lock(&self.spares).files, path, flags, mode)
    }

    /// Likewise for a folder. Says whether it did.
    pub(super) fn spare_folder(&self, path: &Path, mode: Mode) -> bool {
        take(
            &mut lock(&self.spares).folders,
            path,
            OFlags::DIRECTORY,
            mode,
        )
        .is_some()
    }

    /// A folder in which the file tools find `path`, and nothing that is not the session's.
    pub(super) fn view(&self, path: &Path) -> Option<(PathBuf, OwnedFd)> {
        let top = top(path).filter(|_| matches!(self.ownership(path), Ownership::Ours))?;
        if let Ok(folder) = exact::folder(top) {
            return Some((top.to_owned(), folder));
        }
        // A lone file is shown by a second name, since a symlink in `/tmp` would lead to the rest.
        let store = exact::folder(&lock(&self.spares).store).ok()?;
        let _ = fs::remove_dir_all(fd_path(&store).join(WINDOW));
        rustix::fs::mkdirat(&store, WINDOW, Mode::RWXU).ok()?;
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let window = rustix::fs::openat(&store, WINDOW, flags, Mode::empty()).ok()?;
        rustix::fs::linkat(CWD, top, &window, top.file_name()?, AtFlags::empty()).ok()?;
        Some((top.parent()?.to_owned(), window))
    }
}

impl Spares {
    fn restock(&mut self) {
        let Ok(store) = exact::folder(&self.store) else {
            return;
        };
        let mut fill = |stock: &mut VecDeque<_>, wanted, make: fn(&Path) -> Result<()>| {
            for _ in stock.len()..wanted {
                self.made += 1;
                let name = format!("spare-{}", self.made);
                let path = self.store.join(&name);
                stock.extend(make(&fd_path(&store).join(name)).map(|()| path));
            }
        };
        fill(&mut self.files, SPARE_FILES, |path| {
            rustix::fs::mknodat(CWD, path, rustix::fs::FileType::RegularFile, Mode::RWXU, 0)
        });
        fill(&mut self.folders, SPARE_FOLDERS, |path| {
            rustix::fs::mkdir(path, Mode::RWXU)
        });
    }
}

/// The oldest goes first, as the most commands have a rule for it.
fn take(stock: &mut VecDeque<PathBuf>, path: &Path, flags: OFlags, mode: Mode) -> Option<OwnedFd> {
    let is_wanted = path.parent() == Some(Path::new("/tmp"));
    let spare = stock.front().filter(|_| is_wanted)?;
    let opened = exact::open(spare, flags | OFlags::NONBLOCK, Mode::empty()).ok()?;
    let (store, name) = exact::entry(spare).ok()?;
    rustix::fs::renameat_with(&store, name, CWD, path, RenameFlags::NOREPLACE).ok()?;
    stock.pop_front();
    let now = Timespec {
        tv_sec: 0,
        tv_nsec: rustix::fs::UTIME_NOW,
    };
    let times = Timestamps {
        last_access: now,
        last_modification: now,
    };
    // It is the session's own, and is in place, so nothing here can fail or be taken back.
    let _ = rustix::fs::futimens(&opened, &times);
    let _ = rustix::fs::fchmod(&opened, mode);
    let _ = rustix::fs::fcntl_setfl(&opened, flags);
    Some(opened)
}
