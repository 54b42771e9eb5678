//! One workspace's folder of steps, which several processes share. `docs/formats.md` lists its files.

use std::fs::{DirBuilder, File, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use pinfold_files::{Dir, Staged};
use pinfold_policy::PathPolicy;

use super::Limits;
use super::name::Name;
use super::record::{self, Entry, Header};

/// The records of a segment that is still being written, and of one that is complete.
pub(super) const JOURNAL: &str = "journal";
pub(super) const CHANGES: &str = "changes";

#[derive(Clone, Debug)]
pub(super) struct Store {
    pub(super) path: PathBuf,
    pub(super) workspace: PathBuf,
    pub(super) limits: Limits,
}

/// Held to number a segment, and throughout an undo, a scan or a pruning.
pub(super) struct Lock(pub(super) File);

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child that another thread forked shares the descriptor.
        let _ = self.0.unlock();
    }
}

/// A segment's folder.
pub(super) struct Segment {
    pub(super) number: u64,
    pub(super) path: PathBuf,
    pub(super) dir: Dir,
}

/// What a segment came to.
#[derive(Default)]
pub(super) struct Recorded {
    pub(super) entries: Vec<Entry>,
    /// Holds the contents that the entries name.
    pub(super) folder: PathBuf,
    pub(super) bytes: u64,
}

impl Store {
    /// Finds the workspace's store beneath `stores`. It need not exist.
    pub(super) fn locate(stores: &Path, policy: &PathPolicy, limits: Limits) -> io::Result<Self> {
        let workspace = policy.workspace().to_owned();
        let path =
            pinfold_policy::resolve(stores).join(pinfold_policy::lasting_identity(&workspace)?);
        if policy.judge_for_commands(&path).access.can_read() {
            return Err(io::Error::other("commands can reach it"));
        }
        Ok(Self {
            path,
            workspace,
            limits,
        })
    }

    /// Creates the store if it is missing.
    pub(super) fn lock(&self) -> io::Result<Lock> {
        let lock = self.open_lock("lock")?;
        lock.lock()?;
        let _ = lock.set_modified(SystemTime::now());
        Ok(Lock(lock))
    }

    /// Asks other processes to complete their segments, for as long as the result lives.
    pub(super) fn announce_undo(&self) -> io::Result<Lock> {
        let lock = self.open_lock("undoing")?;
        lock.lock().map(|()| Lock(lock))
    }

    pub(super) fn is_undo_announced(&self) -> bool {
        File::open(self.path.join("undoing")).is_ok_and(|lock| is_held(&lock))
    }

    fn open_lock(&self, name: &str) -> io::Result<File> {
        let mut options = File::options();
        let options = options.read(true).write(true).create(true);
        options.open(self.path.join(name)).or_else(|_| {
            create_private(&self.path)?;
            options.open(self.path.join(name))
        })
    }

    /// The last number given out, and that of the last undo. The lock's file holds them.
    fn counters(&self, lock: &Lock) -> io::Result<[u64; 2]> {
        let mut bytes = [[0; 8]; 2];
        Ok(match lock.0.read_exact_at(bytes.as_flattened_mut(), 0) {
            Ok(()) => bytes.map(u64::from_le_bytes),
            Err(_) => [self.numbers()?.last().copied().unwrap_or(0), 0],
        })
    }

    pub(super) fn last_number(&self, lock: &Lock) -> io::Result<u64> {
        Ok(self.counters(lock)?[0])
    }

    pub(super) fn last_undo(&self, lock: &Lock) -> io::Result<u64> {
        Ok(self.counters(lock)?[1])
    }

    /// Starts a segment. It starts a step too, unless `header` names one that no undo has followed.
    pub(super) fn add(&self, lock: &Lock, header: &mut Header) -> io::Result<Segment> {
        let [mut number, mut last_undo] = self.counters(lock)?;
        create_private(&self.path.join("segments"))?;
        loop {
            number += 1;
            // A power cut can set the counter back.
            match DirBuilder::new().mode(0o700).create(self.folder(number)) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                made => break made?,
            }
        }
        if header.step <= last_undo {
            header.step = number;
        }
        if header.revert.is_some() {
            last_undo = number;
        }
        let counters = [number, last_undo].map(u64::to_le_bytes);
        lock.0.write_all_at(counters.as_flattened(), 0)?;
        self.segment(number)
    }

    pub(super) fn segment(&self, number: u64) -> io::Result<Segment> {
        let path = self.folder(number);
        let dir = Dir::open(&path)?;
        Ok(Segment { number, path, dir })
    }

    pub(super) fn folder(&self, number: u64) -> PathBuf {
        self.path.join(format!("segments/{number}"))
    }

    /// The segments on record, oldest first.
    pub(super) fn numbers(&self) -> io::Result<Vec<u64>> {
        numbers_in(&self.path.join("segments"))
    }

    /// How the store names a path: from the workspace if it lies there, which may then be renamed.
    pub(super) fn name(&self, path: &Path) -> Name {
        Name::new(path.strip_prefix(&self.workspace).unwrap_or(path))
    }

    pub(super) fn resolve(&self, name: &Name) -> PathBuf {
        self.workspace.join(name.path()).components().collect()
    }
}

impl Segment {
    /// Writes the segment's changes, and removes all that they do not need. A segment with nothing
    /// to say is removed.
    pub(super) fn complete(self, mut header: Header, entries: Vec<Entry>) -> io::Result<Recorded> {
        if entries.is_empty() && header.revert.is_none() {
            return self.remove().map(|()| Recorded::default());
        }
        let mut kept = std::collections::HashMap::new();
        for entry in &entries {
            let size = super::node::as_file(&entry.before).map_or(0, |file| file.stamp.size());
            kept.extend(entry.kept().map(|name| (std::ffi::OsStr::new(name), size)));
        }
        header.bytes = kept.values().sum();
        replace(&self.dir, CHANGES, &record::encode(&header, &entries)?)?;
        for name in self.dir.entries()? {
            if name != CHANGES && !kept.contains_key(&*name) {
                self.dir.remove_file(name)?;
            }
        }
        let (folder, bytes) = (self.path, header.bytes);
        Ok(Recorded {
            entries,
            folder,
            bytes,
        })
    }

    pub(super) fn remove(self) -> io::Result<()> {
        // The records go first, so that none outlives what it names.
        for records in [JOURNAL, CHANGES] {
            let _ = self.dir.remove_file(records);
        }
        std::fs::remove_dir_all(self.path)
    }
}

/// Replaces a file whole, without waiting for the disk, which a call cannot afford.
pub(super) fn replace(folder: &Dir, name: &str, bytes: &[u8]) -> io::Result<()> {
    let (staged, mut file) = Staged::file(folder, 0o600)?;
    file.write_all(bytes)?;
    staged.replace(name)
}

pub(super) fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|mut file| file.read_to_end(&mut bytes)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => read.map(|_| Some(bytes)),
    }
}

pub(super) fn numbers_in(folder: &Path) -> io::Result<Vec<u64>> {
    let mut numbers = Vec::new();
    match folder.read_dir() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        entries => {
            for entry in entries? {
                let name = entry?.file_name();
                numbers.extend(name.to_str().and_then(|name| name.parse::<u64>().ok()));
            }
        }
    }
    numbers.sort_unstable();
    Ok(numbers)
}

pub(crate) fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// Whether a living process holds this file's lock.
pub(super) fn is_held(file: &File) -> bool {
    let attempt = file.try_lock_shared();
    let _ = file.unlock();
    matches!(attempt, Err(TryLockError::WouldBlock))
}
