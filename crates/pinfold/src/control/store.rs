//! The sessions' files, in the user's state folder.
//!
//! | File | Holds |
//! |---|---|
//! | `ID.json` | The record. It is locked for as long as the session runs, so a kill ends that too |
//! | `ID.sock` | The channel |
//! | `ID.N.jsonl` | The log |

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File, Metadata, TryLockError};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use pinfold_policy::{UserDirs, Variables};
use serde::{Deserialize, Serialize};

use super::{Log, failure};
use crate::Error;

/// Of the record, the log and the channel's messages.
pub(super) const VERSION: u32 = 1;

/// Limits on the logs of the sessions that have ended, all together.
const MOST_LOGS: usize = 100;
const MOST_BYTES: u64 = 64 << 20;
const MOST_SECONDS: u64 = 30 * 24 * 60 * 60;

/// An empty record that is older than this will never be written.
const STARTING_SECONDS: u64 = 60;
const MOST_RECORD_BYTES: u64 = 64 << 10;

/// One user's sessions: those that run, and those that left a log.
#[derive(Clone, Debug)]
pub struct Sessions {
    pub(super) folder: PathBuf,
}

/// A sandbox whose owner [opened its channel](crate::Sandbox::open_control).
#[derive(Clone, Debug)]
pub struct Session {
    pub(super) files: Files,
    pub(super) record: Record,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) version: u32,
    pub(super) program: String,
    #[serde(with = "exact_path")]
    pub(super) workspace: PathBuf,
    pub(super) pid: u32,
    pub(super) started_ms: u64,
}

/// The names of one session's files.
#[derive(Clone, Debug)]
pub(super) struct Files {
    pub(super) folder: PathBuf,
    pub(super) id: String,
}

type Listing = BTreeMap<String, Vec<PathBuf>>;

impl Sessions {
    /// Those in the state folder that this process's variables name.
    pub fn from_process() -> Result<Self, Error> {
        Self::locate(&Variables::from_process())
    }

    /// Those in the state folder that `XDG_STATE_HOME` or `HOME` names among these variables.
    pub fn new<N, V>(variables: impl IntoIterator<Item = (N, V)>) -> Result<Self, Error>
    where
        N: Into<OsString>,
        V: Into<OsString>,
    {
        Self::locate(&variables.into_iter().collect())
    }

    pub(super) fn locate(variables: &Variables) -> Result<Self, Error> {
        let homeless = || failure("set HOME or XDG_STATE_HOME: sessions are listed beneath it");
        let folder = UserDirs::locate(variables).ok_or_else(homeless)?.sessions();
        Ok(Self { folder })
    }

    /// Where their files are.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// All whose record can be read, oldest first.
    pub fn list(&self) -> Result<Vec<Session>, Error> {
        let unreadable = |cause| failure(format!("cannot read {}: {cause}", self.folder.display()));
        let ids = listing(&self.folder).map_err(unreadable)?.into_iter();
        let mut sessions = Vec::new();
        for (id, paths) in ids {
            let has_log = paths.iter().any(|path| part_of(path).is_some());
            sessions.extend((self.get(&id).ok()).filter(|it| has_log || it.is_running()));
        }
        sessions.sort_by_key(|session| session.record.started_ms);
        Ok(sessions)
    }

    /// The one with this id.
    pub fn get(&self, id: &str) -> Result<Session, Error> {
        let files = self.files(id);
        let unknown = || Error::invalid(format!("there is no session {id:?}; see `pinfold ps`"));
        let record = match is_id(id).then(|| files.read_record()).ok_or_else(unknown)? {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Err(unknown()),
            read => read.map_err(|cause| files.error(cause))?,
        };
        Ok(Session { files, record })
    }

    pub(super) fn new_files(&self) -> Files {
        self.files(&format!("{:08x}", RandomState::new().hash_one(()) as u32))
    }

    /// Removes what killed sessions left, and the logs that are past the limits.
    pub(super) fn prune(&self) -> io::Result<()> {
        // In this order, since a session can write its first entry just before it ends.
        let mut ended = listing(&self.folder)?;
        ended.retain(|id, _| self.files(id).has_ended());
        let mut all = listing(&self.folder)?;
        all.retain(|id, _| ended.contains_key(id));

        let mut all = Vec::from_iter(all.into_values().map(|paths| (usage(&paths), paths)));
        all.sort_by_key(|((_, modified), _)| Reverse(*modified));
        let (mut count, mut bytes) = (0, 0);
        for ((size, modified), paths) in all {
            let has_log = paths.iter().any(|path| part_of(path).is_some());
            if has_log {
                (count, bytes) = (count + 1, bytes + size);
            }
            if !has_log || count > MOST_LOGS || bytes > MOST_BYTES || age(modified) > MOST_SECONDS {
                remove(&paths)?;
            }
        }
        Ok(())
    }

    fn files(&self, id: &str) -> Files {
        let (folder, id) = (self.folder.clone(), id.to_owned());
        Files { folder, id }
    }
}

impl Session {
    /// What `--session` takes.
    pub fn id(&self) -> &str {
        &self.files.id
    }

    /// What runs there, such as `mcp` or the program of an `exec`.
    pub fn program(&self) -> &str {
        &self.record.program
    }

    /// Its workspace, resolved through symlinks.
    pub fn workspace(&self) -> &Path {
        &self.record.workspace
    }

    /// The process that owns the sandbox.
    pub fn pid(&self) -> u32 {
        self.record.pid
    }

    /// When it started.
    pub fn started(&self) -> SystemTime {
        let since = Duration::from_millis(self.record.started_ms);
        (SystemTime::UNIX_EPOCH.checked_add(since)).unwrap_or(SystemTime::UNIX_EPOCH)
    }

    /// Whether it has yet to end. Once it has ended, its log is complete.
    pub fn is_running(&self) -> bool {
        File::open(self.files.record()).is_ok_and(|record| is_locked(&record))
    }

    /// Its log, from the oldest entry that is kept.
    pub fn log(&self) -> Log {
        Log::new(self.files.clone())
    }

    /// The bytes that its files take.
    pub fn size(&self) -> u64 {
        usage(&self.files.all().unwrap_or_default()).0
    }

    /// Removes its files. While it runs, this fails and removes nothing.
    pub fn remove(&self) -> Result<(), Error> {
        if self.is_running() {
            return Err(failure(format!("session {} still runs", self.id())));
        }
        (self.files.all().and_then(|all| remove(&all))).map_err(|cause| self.files.error(cause))
    }
}

impl Files {
    pub(super) fn record(&self) -> PathBuf {
        self.folder.join(format!("{}.json", self.id))
    }

    pub(super) fn socket(&self) -> PathBuf {
        self.folder.join(format!("{}.sock", self.id))
    }

    pub(super) fn log(&self, part: u64) -> PathBuf {
        self.folder.join(format!("{}.{part}.jsonl", self.id))
    }

    /// The numbers of the log's files, in order.
    pub(super) fn parts(&self) -> io::Result<Vec<u64>> {
        let mut parts = Vec::from_iter(self.all()?.iter().filter_map(|path| part_of(path)));
        parts.sort_unstable();
        Ok(parts)
    }

    /// Binds or connects, through a shorter name if the socket's own does not fit in an address.
    pub(super) fn at_socket<T>(&self, act: impl Fn(PathBuf) -> io::Result<T>) -> io::Result<T> {
        match act(self.socket()) {
            #[cfg(target_os = "linux")]
            Err(error) if error.kind() == ErrorKind::InvalidInput => {
                let folder = File::open(&self.folder)?;
                act(pinfold_policy::symlinks::fd_path(&folder).join(format!("{}.sock", self.id)))
            }
            outcome => outcome,
        }
    }

    pub(super) fn error(&self, cause: io::Error) -> Error {
        let (id, folder) = (&self.id, self.folder.display());
        failure(format!("session {id}, in {folder}: {cause}"))
    }

    fn all(&self) -> io::Result<Vec<PathBuf>> {
        Ok(listing(&self.folder)?.remove(&self.id).unwrap_or_default())
    }

    fn read_record(&self) -> io::Result<Record> {
        let mut bytes = Vec::new();
        (File::open(self.record())?.take(MOST_RECORD_BYTES)).read_to_end(&mut bytes)?;
        let record: serde_json::Value = serde_json::from_slice(without_mark(&bytes))?;
        match record["version"].as_u64() {
            Some(version) if version > VERSION.into() => Err(io::Error::other(format!(
                "its format, {version}, is that of a newer Pinfold; upgrade this one"
            ))),
            _ => Ok(serde_json::from_value(record)?),
        }
    }

    /// A record is locked before it is written, so an empty one may be about to be locked.
    fn has_ended(&self) -> bool {
        let was_written =
            |found: Metadata| found.len() > 0 || age(found.mtime()) > STARTING_SECONDS;
        match File::open(self.record()) {
            Ok(record) => record.metadata().is_ok_and(was_written) && !is_locked(&record),
            Err(error) => error.kind() == ErrorKind::NotFound,
        }
    }
}

/// In seconds since 1970.
pub(super) fn now() -> u64 {
    now_ms() / 1000
}

pub(super) fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_millis() as u64
}

/// An editor may have added a byte order mark.
pub(super) fn without_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

fn age(modified: i64) -> u64 {
    now().saturating_sub(modified.try_into().unwrap_or(0))
}

fn is_locked(record: &File) -> bool {
    matches!(record.try_lock_shared(), Err(TryLockError::WouldBlock))
}

fn is_id(text: &str) -> bool {
    text.len() == 8 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn part_of(path: &Path) -> Option<u64> {
    let name = path.file_name()?.to_str()?.strip_suffix(".jsonl")?;
    name.split_once('.')?.1.parse().ok()
}

/// The files in `folder`, by session.
fn listing(folder: &Path) -> io::Result<Listing> {
    let mut listing = Listing::new();
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(listing),
        entries => entries?,
    };
    for entry in entries {
        let entry = entry?;
        let name = entry.file_name();
        let id = name.to_str().and_then(|name| Some(name.split_once('.')?.0));
        if let Some(id) = id.filter(|id| is_id(id)) {
            listing.entry(id.to_owned()).or_default().push(entry.path());
        }
    }
    Ok(listing)
}

/// The files' bytes, and when the last of them changed.
fn usage(paths: &[PathBuf]) -> (u64, i64) {
    let found = paths.iter().filter_map(|path| path.symlink_metadata().ok());
    found.fold((0, 0), |(bytes, modified), file| {
        (bytes + file.len(), modified.max(file.mtime()))
    })
}

/// Another process may be removing them too.
fn remove(paths: &[PathBuf]) -> io::Result<()> {
    paths
        .iter()
        .try_for_each(|path| match fs::remove_file(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed,
        })
}

/// A path as text, or as its bytes where it is not UTF-8.
mod exact_path {
    use std::ffi::OsString;
    use std::os::unix::ffi::{OsStrExt, OsStringExt};
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serializer};

    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Stored {
        Text(String),
        Bytes(Vec<u8>),
    }

    pub(super) fn serialize<S: Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
        match path.to_str() {
            Some(text) => to.serialize_str(text),
            None => to.serialize_bytes(path.as_os_str().as_bytes()),
        }
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<PathBuf, D::Error> {
        Ok(match Stored::deserialize(from)? {
            Stored::Text(text) => text.into(),
            Stored::Bytes(bytes) => OsString::from_vec(bytes).into(),
        })
    }
}
