//! One workspace's folder of drafts, which several processes share. `docs/formats.md` lists its files.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use pinfold_files::Dir;
use pinfold_policy::{UserDirs, identity, lasting_identity, resolve};
use pinfold_sandbox::remove_folder;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::node::now;
use super::pool::Pool;
use super::walk::{about, present};
use super::{base, refusal};
use crate::undo::{Name, create_private};

const VERSION: u32 = 1;
const LONGEST_NAME: usize = 64;

pub(super) const RECORD: &str = "draft.json";
pub(super) const TREE: &str = "tree";

#[derive(Clone, Debug)]
pub(super) struct Store {
    path: PathBuf,
    /// The workspace, resolved.
    pub(super) origin: PathBuf,
    pub(super) user: UserDirs,
}

/// What is settled when a draft is made.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Record {
    /// In nanoseconds since 1970.
    pub(super) created: i64,
    /// The folders that can be made again, whose files it shares with the workspace.
    pub(super) lent: Vec<Name>,
    /// What could not be read. An empty file or folder stands for each.
    pub(super) hidden: Vec<Name>,
    /// Whether its `.git` is a copy of the workspace's.
    pub(super) has_git: bool,
    /// The draft that it is applied to, if that is not the workspace.
    pub(super) parent: Option<String>,
}

/// A lock on a file, which ends with its process.
pub(crate) struct Lock(File);

/// A folder that goes when this is dropped, unless it has been moved.
pub(super) struct Scratch(pub(super) PathBuf);

impl Store {
    pub(super) fn locate(user: UserDirs, workspace: &Path) -> io::Result<Self> {
        let origin = workspace.canonicalize().map_err(about(workspace))?;
        let path = resolve(&user.drafts()).join(lasting_identity(&origin)?);
        if path.starts_with(&origin) {
            return Err(refusal(format!(
                "drafts are kept in {}, which lies in the workspace; choose a narrower workspace, \
                 or set XDG_STATE_HOME",
                user.drafts().display()
            )));
        }
        Ok(Self { path, origin, user })
    }

    /// The folder of the draft `name`, which need not exist.
    pub(super) fn folder(&self, name: &str) -> io::Result<PathBuf> {
        let is_plain = |it: char| it.is_ascii_alphanumeric() || "-_".contains(it);
        if !name.starts_with(|it: char| it.is_ascii_alphanumeric())
            || !name.chars().all(is_plain)
            || name.len() > LONGEST_NAME
        {
            return Err(refusal(format!(
                "{name:?} cannot name a draft: use a word of up to {LONGEST_NAME} letters, digits, \
                 `-` and `_`"
            )));
        }
        Ok(self.path.join("named").join(name))
    }

    pub(super) fn names(&self) -> Vec<String> {
        let names = entries(&self.path.join("named")).into_iter();
        let names = names.filter_map(|it| Some(it.file_name()?.to_str()?.to_owned()));
        names.collect()
    }

    pub(super) fn pool(&self) -> io::Result<Pool> {
        for folder in ["files", "named", "dropped", "scratch"] {
            create_private(&self.path.join(folder))?;
        }
        let lock = Lock::shared(&self.path.join("sweeping"))?;
        Ok(Pool::new(Dir::open(self.path.join("files"))?, lock))
    }

    /// It is safe from a sweep for as long as the pool is.
    pub(super) fn scratch(&self, _: &Pool) -> io::Result<Scratch> {
        let path = self.path.join("scratch").join(random());
        create_private(&path).map(|()| Scratch(path))
    }

    /// Waits until no other draft is being applied or updated.
    pub(super) fn turn(&self) -> io::Result<Lock> {
        let file = open_lock(&self.path.join("merging"))?;
        file.lock().map(|()| Lock(file))
    }

    pub(super) fn set_aside(&self, name: &str) -> io::Result<()> {
        let dropped = self.path.join(format!("dropped/{name}.{:020}", now()));
        self.shift(&self.folder(name)?, &dropped)
    }

    /// Moves a draft's folder, and tells its private home, which would pass for an orphan.
    pub(super) fn shift(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)?;
        let tree = to.join(TREE);
        let tell = |id| {
            fs::write(
                self.user.homes().join(id).join("workspace"),
                tree.as_os_str().as_bytes(),
            )
        };
        present(identity(&tree).and_then(tell)).map(drop)
    }

    /// The dropped drafts with their names and the time since, each name's latest last.
    pub(super) fn dropped(&self) -> Vec<(PathBuf, String, Duration)> {
        let parse = |path: PathBuf| {
            let (name, time) = path.file_name()?.to_str()?.split_once('.')?;
            let age = now().saturating_sub(time.parse().ok()?).try_into();
            Some((
                path.clone(),
                name.into(),
                Duration::from_nanos(age.unwrap_or(0)),
            ))
        };
        let folders = entries(&self.path.join("dropped")).into_iter();
        folders.filter_map(parse).collect()
    }

    /// Removes what was dropped longer ago than `retention`, what a failure has left, and the copies
    /// that only those needed. While the pool is in use, it leaves that to the next sweep.
    pub(super) fn sweep(&self, retention: Duration) -> io::Result<()> {
        let mut expired = self.dropped();
        expired.retain(|(.., age)| *age >= retention);
        let (scratch, unswept) = (self.path.join("scratch"), self.path.join("unswept"));
        if expired.is_empty() && entries(&scratch).is_empty() && !unswept.exists() {
            return Ok(());
        }
        let Some(_alone) = Lock::alone(&self.path.join("sweeping"))? else {
            return Ok(());
        };
        for (folder, ..) in expired {
            // First out of sight, so that no half of one can be restored.
            fs::rename(folder, scratch.join(random()))?;
        }
        for folder in entries(&scratch) {
            self.free(&folder);
        }
        let mut needed = HashSet::new();
        for group in ["named", "dropped"] {
            for folder in entries(&self.path.join(group)) {
                needed.extend(base::copies(&folder)?.map(|it| it.to_string()));
            }
        }
        let files = Dir::open(self.path.join("files"))?;
        for name in files.entries()? {
            let is_needed = name.to_str().is_some_and(|it| needed.contains(it));
            if !is_needed && files.stat(&name)?.st_nlink == 1 {
                files.remove_file(name)?;
            }
        }
        present(fs::remove_file(unswept)).map(drop)
    }

    /// Says that the pool may hold copies that nothing needs.
    pub(super) fn ask_for_sweep(&self) {
        let _ = File::create(self.path.join("unswept"));
    }

    /// Removes a draft, with its private home, its steps and its held changes.
    pub(super) fn free(&self, folder: &Path) {
        if let Ok(identity) = identity(&folder.join(TREE)) {
            for all in [self.user.homes(), self.user.checkpoints(), self.user.held()] {
                remove_folder(&all.join(&identity));
            }
        }
        remove_folder(folder);
        self.ask_for_sweep();
    }
}

impl Lock {
    pub(super) fn shared(path: &Path) -> io::Result<Self> {
        let file = open_lock(path)?;
        file.lock_shared().map(|()| Self(file))
    }

    /// `None` if someone else has it.
    pub(super) fn alone(path: &Path) -> io::Result<Option<Self>> {
        let file = open_lock(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    pub(super) fn is_held(path: &Path) -> bool {
        path.exists() && matches!(Self::alone(path), Ok(None))
    }

    pub(super) fn file(&self) -> &File {
        &self.0
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child that another thread forked shares the descriptor.
        let _ = self.0.unlock();
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        remove_folder(&self.0);
    }
}

fn open_lock(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    options.read(true).write(true).create(true).open(path)
}

/// What `folder` holds, in order.
pub(super) fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut paths = Vec::from_iter(entries.map(|it| it.path()));
    paths.sort();
    paths
}

pub(super) fn random() -> String {
    format!("{:016x}", RandomState::new().hash_one(()))
}

/// Writes a record whole and durably, after a line with the format's version.
pub(super) fn save(path: &Path, record: &impl Serialize) -> io::Result<()> {
    let mut bytes = format!("{{\"version\":{VERSION}}}\n").into_bytes();
    serde_json::to_writer(&mut bytes, record)?;
    let (folder, name) = path.parent().zip(path.file_name()).unzip();
    Dir::open(folder.unwrap_or(path))?.write_atomic(name.unwrap_or_default(), &bytes, 0o600)
}

pub(super) fn load<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    let Some(bytes) = present(fs::read(path)).map_err(about(path))? else {
        return Ok(None);
    };
    let record = bytes.strip_prefix(format!("{{\"version\":{VERSION}}}\n").as_bytes());
    let unknown = || {
        about(path)(io::Error::other(
            "it is damaged, or a newer Pinfold made it",
        ))
    };
    (record.and_then(|it| serde_json::from_slice(it).ok()))
        .map_or_else(|| Err(unknown()), |it| Ok(Some(it)))
}
