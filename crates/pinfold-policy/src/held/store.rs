//! One workspace's held changes on the disk, which several processes share. `docs/formats.md` lists
//! the files.
//!
//! A change is one entry of [`COPIES`], so that undo can drop it and bring it back as any file.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::COPIES;
use super::content::{Content, STAGED, digest, fingerprint};
use crate::PathPolicy;

pub(crate) const VERSION: u32 = 1;

const RECORDS: &str = "records";
const MARKS: &str = "marks";

#[derive(Clone, PartialEq)]
pub(super) struct Store {
    pub(super) folder: PathBuf,
    workspace: PathBuf,
}

/// Goes with a copy, and outlasts it.
#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    version: u32,
    /// From the workspace if it lies there, which may then be renamed.
    path: Bytes,
    /// The fingerprint of what the host had when the change began.
    pub(super) base: String,
    /// The text itself, for a git config, whose changes go key by key.
    pub(super) base_text: Option<Bytes>,
    /// The change times of the copy and of the host's file, when it was last found to have to wait.
    pub(super) judged: Option<[(i64, i64); 2]>,
}

/// Text where they are text, so that a person can read the file.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Bytes {
    Text(String),
    Other(Vec<u8>),
}

/// What is remembered of one content at one path.
#[derive(Clone, Copy, Debug)]
pub(super) enum Mark {
    /// It has had to wait.
    Waited,
    /// The host has had it, or the user has accepted it.
    Trusted,
}

/// Keeps other processes out.
pub(super) struct Lock(File);

impl Lock {
    pub(super) fn take(path: &Path) -> io::Result<Self> {
        let file = open_lock(path)?;
        file.lock().map(|()| Self(file))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child that another thread forked shares the descriptor.
        let _ = self.0.unlock();
    }
}

impl Store {
    /// The store need not exist.
    pub(super) fn of(policy: &PathPolicy) -> Option<Self> {
        Some(Self {
            folder: policy.held.clone()?,
            workspace: policy.workspace().to_owned(),
        })
    }

    /// Creates the store if it is missing.
    pub(super) fn lock(&self) -> io::Result<Lock> {
        let lock = self.folder.join("lock");
        if !lock.exists() {
            for name in [COPIES, RECORDS, MARKS] {
                create_private(&self.folder.join(name))?;
            }
        }
        Lock::take(&lock)
    }

    /// Each changed path, and whether the change is a deletion.
    pub(super) fn list(&self) -> io::Result<BTreeMap<PathBuf, bool>> {
        let mut changes = BTreeMap::new();
        let copies = match self.folder.join(COPIES).read_dir() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(changes),
            copies => copies?,
        };
        for copy in copies {
            let copy = copy?;
            if !copy.file_name().as_bytes().starts_with(STAGED.as_bytes()) {
                let is_deleted = copy.file_type().is_ok_and(|kind| kind.is_dir());
                changes.extend(
                    self.path_of(&copy.file_name())?
                        .map(|path| (path, is_deleted)),
                );
            }
        }
        Ok(changes)
    }

    /// The path whose copy has this name.
    pub(super) fn path_of(&self, copy: &OsStr) -> io::Result<Option<PathBuf>> {
        let record = read_json::<Record>(&self.folder.join(RECORDS).join(copy))?;
        Ok(record.map(|it| self.workspace.join(PathBuf::from(it.path))))
    }

    /// Where the copy of `path` is. An empty folder there stands for a deletion.
    pub(super) fn copy(&self, path: &Path) -> PathBuf {
        self.folder.join(COPIES).join(digest(&[self.name(path)]))
    }

    pub(super) fn record(&self, path: &Path) -> io::Result<Record> {
        read_json(&self.record_file(path))?.ok_or(io::ErrorKind::NotFound.into())
    }

    /// Notes that a change to `path` starts from `base`.
    pub(super) fn begin(&self, path: &Path, base: Option<&Content>, keep: bool) -> io::Result<()> {
        let text = base.filter(|_| keep).map(|it| it.bytes.clone().into());
        self.begin_with(path, base, text)
    }

    pub(super) fn begin_with(
        &self,
        path: &Path,
        base: Option<&Content>,
        base_text: Option<Bytes>,
    ) -> io::Result<()> {
        let record = Record {
            version: VERSION,
            path: Bytes::Other(Vec::new()),
            base: fingerprint(base),
            base_text,
            judged: None,
        };
        self.save(path, record)
    }

    pub(super) fn save(&self, path: &Path, record: Record) -> io::Result<()> {
        let name = self.name(path).to_vec().into();
        write_json(
            &self.record_file(path),
            &Record {
                path: name,
                ..record
            },
        )
    }

    pub(super) fn is_marked(&self, mark: Mark, path: &Path, content: &Content) -> bool {
        self.mark_file(mark, path, content).exists()
    }

    pub(super) fn mark(&self, mark: Mark, path: &Path, content: &Content) -> io::Result<()> {
        File::create(self.mark_file(mark, path, content)).map(drop)
    }

    /// A file in which to remember something about `path`.
    pub(super) fn note(&self, kind: &str, path: &Path, about: &[u8]) -> PathBuf {
        let name = format!("{kind}-{}", digest(&[self.name(path), about]));
        self.folder.join(MARKS).join(name)
    }

    fn mark_file(&self, mark: Mark, path: &Path, content: &Content) -> PathBuf {
        let kind = match mark {
            Mark::Waited => "waited",
            Mark::Trusted => "trusted",
        };
        self.note(kind, path, fingerprint(Some(content)).as_bytes())
    }

    fn record_file(&self, path: &Path) -> PathBuf {
        self.folder.join(RECORDS).join(digest(&[self.name(path)]))
    }

    fn name<'p>(&self, path: &'p Path) -> &'p [u8] {
        let name = path.strip_prefix(&self.workspace).unwrap_or(path);
        name.as_os_str().as_bytes()
    }
}

impl From<Vec<u8>> for Bytes {
    fn from(bytes: Vec<u8>) -> Self {
        String::from_utf8(bytes).map_or_else(|error| Self::Other(error.into_bytes()), Self::Text)
    }
}

impl From<&Path> for Bytes {
    fn from(path: &Path) -> Self {
        path.as_os_str().as_bytes().to_vec().into()
    }
}

impl From<Bytes> for PathBuf {
    fn from(bytes: Bytes) -> Self {
        OsString::from_vec(bytes.into()).into()
    }
}

impl From<Bytes> for Vec<u8> {
    fn from(bytes: Bytes) -> Self {
        match bytes {
            Bytes::Text(text) => text.into_bytes(),
            Bytes::Other(bytes) => bytes,
        }
    }
}

/// `None` if there is no such file. `InvalidData` if it is damaged.
pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }

    let text = match std::fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        text => text?,
    };
    let damaged = |cause| {
        let message = format!("{} is damaged ({cause}); remove it", path.display());
        io::Error::new(io::ErrorKind::InvalidData, message)
    };
    if serde_json::from_slice::<Versioned>(&text)
        .map_err(damaged)?
        .version
        > VERSION
    {
        let message = format!("{} is from a newer Pinfold", path.display());
        return Err(io::Error::other(message));
    }
    serde_json::from_slice(&text).map_err(damaged)
}

pub(crate) fn write_json(path: &Path, value: &impl Serialize) -> io::Result<()> {
    Content::plain(serde_json::to_vec(value)?).write(path)
}

pub(super) fn open_lock(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).open(path)
}

pub(crate) fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}
