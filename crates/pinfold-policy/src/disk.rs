//! Looks at the file system and remembers what it saw, so that a change can be noticed.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::{DirEntry, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::fs::{Mode, OFlags};

use crate::paths::lookup::lineage;
use crate::symlinks::Resolver;
use crate::{Error, ErrorKind, is_shortage};

/// The kernel's own limit.
const LONGEST_PATH: usize = if cfg!(target_os = "macos") {
    1024
} else {
    4096
};

/// Resolves an absolute path through symlinks, dangling ones too, as far as it exists.
pub fn resolve(path: &Path) -> PathBuf {
    Disk::default().resolve(path).path
}

/// What a name is bound to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Entry {
    Missing,
    /// The folder that holds the name cannot be searched.
    Unreachable,
    Link(PathBuf),
    Node(Node),
}

/// A file or a folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Node {
    pub(crate) is_dir: bool,
    pub(crate) identity: (u64, u64),
    /// Inode numbers are reused at once, so they alone cannot tell a file from its successor.
    pub(crate) born: Option<SystemTime>,
}

impl Entry {
    /// Fails only for a shortage.
    fn of(path: &Path) -> io::Result<(Self, Stamp)> {
        let found = match path.symlink_metadata() {
            Err(error) if is_shortage(&error) => return Err(error),
            found => found,
        };
        let entry = match &found {
            Ok(found) if found.is_symlink() => match path.read_link() {
                Err(error) if is_shortage(&error) => return Err(error),
                target => target.map_or(Self::Missing, Self::Link),
            },
            Ok(found) => Self::Node(Node {
                is_dir: found.is_dir(),
                identity: (found.dev(), found.ino()),
                born: found.created().ok(),
            }),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Self::Unreachable,
            // Too deep to be named from the top, but not for a command that goes step by step.
            Err(_) if path.as_os_str().len() >= LONGEST_PATH => Self::Unreachable,
            Err(_) => Self::Missing,
        };
        Ok((entry, Stamp::new(found.ok())))
    }
}

/// Tells whether a file's content, or a folder's list of names, may have changed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stamp {
    seen: Option<(u64, u64, SystemTime)>,
    /// So young that a second change could carry the same time.
    racy: bool,
}

impl Stamp {
    /// For what could not be read, and has to be tried again.
    pub(crate) const STALE: Self = Self {
        seen: None,
        racy: true,
    };

    /// Take it before reading what it stands for.
    pub(crate) fn of(path: &Path) -> Self {
        Self::new(path.symlink_metadata().ok())
    }

    fn new(found: Option<Metadata>) -> Self {
        let seen = found.map(|found| (found.ino(), found.size(), change_time(&found)));
        let racy = seen.is_some_and(|(.., changed)| {
            let since_epoch = changed.duration_since(SystemTime::UNIX_EPOCH);
            let whole_seconds = since_epoch.is_ok_and(|time| time.subsec_nanos() == 0);
            let tick = Duration::from_millis(if whole_seconds { 2000 } else { 20 });
            changed.elapsed().is_ok_and(|age| age < tick)
        });
        Self { seen, racy }
    }

    pub(crate) fn is_stale(&self, path: &Path) -> bool {
        self.racy || self.seen != Self::of(path).seen
    }
}

/// No program can set this time.
pub(crate) fn change_time(found: &Metadata) -> SystemTime {
    let seconds = found.ctime().try_into().unwrap_or(0);
    SystemTime::UNIX_EPOCH + Duration::new(seconds, found.ctime_nsec().try_into().unwrap_or(0))
}

/// Where a path leads.
#[derive(Clone, Debug, Default)]
pub(crate) struct Resolved {
    pub(crate) path: PathBuf,
    /// What is there, if anything.
    pub(crate) node: Option<Node>,
    /// The symlinks on the way, with their targets.
    pub(crate) links: Vec<(PathBuf, PathBuf)>,
    /// A folder on the way that cannot be searched.
    pub(crate) blocked_by: Option<PathBuf>,
}

impl Resolved {
    pub(crate) fn may_exist(&self) -> bool {
        self.node.is_some() || self.blocked_by.is_some()
    }

    pub(crate) fn is_dir(&self) -> bool {
        self.node.is_some_and(|node| node.is_dir)
    }
}

/// A memory of every name that was looked up, and every file and folder that was read.
#[derive(Debug, Default)]
pub(crate) struct Disk {
    entries: HashMap<OsString, (Entry, Stamp)>,
    contents: HashMap<PathBuf, Stamp>,
    /// The first look that failed for want of descriptors or memory.
    shortage: Option<Error>,
}

impl Disk {
    pub(crate) fn entry(&mut self, path: &Path) -> Entry {
        if let Some(known) = self.known(path) {
            return known.clone();
        }
        let Ok((entry, stamp)) = Entry::of(path).inspect_err(|error| self.note(path, error)) else {
            return Entry::Unreachable;
        };
        self.entries.insert(path.into(), (entry.clone(), stamp));
        entry
    }

    /// Hears of a failed look at `path`, so that a shortage counts whatever the caller makes of it.
    pub(crate) fn note(&mut self, path: &Path, error: &io::Error) {
        if is_shortage(error) {
            let message = format!("{} cannot be checked: {error}", path.display());
            self.shortage
                .get_or_insert(Error::new(ErrorKind::BadRules, message));
        }
    }

    /// Fails if a shortage left something unseen, which a policy would then not protect.
    pub(crate) fn check_complete(&self) -> Result<(), Error> {
        self.shortage.clone().map_or(Ok(()), Err)
    }

    pub(crate) fn resolve(&mut self, path: &Path) -> Resolved {
        let (mut resolved, mut walk) = (Resolved::default(), Resolver::new(PathBuf::new(), path));
        // The length of the path at which it ceased to exist. Only a `..` leads back from there.
        let mut missing = None;
        // The walk does not stop at the root, whose stamp also has to be remembered.
        self.entry("/".as_ref());
        while walk.advance() {
            let folder = walk.path.parent().unwrap_or(&walk.path);
            if missing.is_some_and(|length| length <= folder.as_os_str().len()) {
                continue;
            }
            let exists = match self.entry(&walk.path) {
                Entry::Node(_) => true,
                Entry::Link(target) => {
                    let link = walk.path.clone();
                    let followed = walk.follow(&target);
                    followed
                        .map(|()| resolved.links.push((link, target)))
                        .is_ok()
                }
                Entry::Unreachable => {
                    resolved.blocked_by = Some(folder.to_owned());
                    false
                }
                Entry::Missing => false,
            };
            missing = (!exists).then_some(walk.path.as_os_str().len());
        }
        if let Some(Entry::Node(node)) = self.known(&walk.path) {
            resolved.node = Some(*node);
        }
        resolved.path = walk.path;
        resolved
    }

    fn known(&self, path: &Path) -> Option<&Entry> {
        self.entries.get(path.as_os_str()).map(|(entry, _)| entry)
    }

    pub(crate) fn exists(&mut self, path: &Path) -> bool {
        self.resolve(path).node.is_some()
    }

    /// The content of a regular file of at most `limit` bytes. `None` when nothing is there.
    pub(crate) fn read(&mut self, path: &Path, limit: u64) -> io::Result<Option<Vec<u8>>> {
        let file = self.resolve(path);
        if !file.may_exist() {
            return Ok(None);
        }
        self.remember_content(&file.path);
        let content = read_regular(&file.path, limit);
        content
            .map(Some)
            .inspect_err(|error| self.note(path, error))
    }

    /// The names in a folder, sorted. None when there is no folder.
    pub(crate) fn list(&mut self, path: &Path) -> io::Result<Vec<OsString>> {
        let folder = self.resolve(path);
        if !folder.is_dir() {
            return Ok(Vec::new());
        }
        self.remember_content(&folder.path);
        let mut names: Vec<_> = self
            .entries_of(&folder.path)?
            .iter()
            .map(DirEntry::file_name)
            .collect();
        names.sort();
        Ok(names)
    }

    /// A folder's entries, in no order and not remembered.
    pub(crate) fn entries_of(&mut self, folder: &Path) -> io::Result<Vec<DirEntry>> {
        let entries = folder.read_dir().and_then(Iterator::collect);
        entries.inspect_err(|error| self.note(folder, error))
    }

    fn remember_content(&mut self, path: &Path) {
        if !self.contents.contains_key(path) {
            self.contents.insert(path.to_owned(), Stamp::of(path));
        }
    }

    /// Whether anything that was seen may now be different.
    pub(crate) fn is_stale(&self) -> bool {
        self.contents.values().any(|stamp| stamp.racy) || self.changed_path().is_some()
    }

    /// A path that is visibly not as it was seen.
    fn changed_path(&self) -> Option<PathBuf> {
        // Most names are absent, and are still absent if their folder has not changed.
        let mut unchanged = HashSet::new();
        let mut absent = Vec::new();
        for (path, (entry, stamp)) in &self.entries {
            let path = Path::new(path);
            if *entry == Entry::Missing {
                absent.push(path);
                continue;
            }
            let Ok((now, latest)) = Entry::of(path) else {
                return Some(path.to_owned());
            };
            let is_rewritten = |content: &Stamp| content.seen != latest.seen;
            if now != *entry || self.contents.get(path).is_some_and(is_rewritten) {
                return Some(path.to_owned());
            } else if !stamp.racy && stamp.seen == latest.seen {
                unchanged.insert(path.as_os_str());
            }
        }
        absent.retain(|path| {
            let folder = lineage(path.as_os_str()).nth(1);
            folder.is_none_or(|folder| !unchanged.contains(folder))
        });
        absent
            .into_iter()
            .find(|path| self.is_rebound(path))
            .map(Path::to_owned)
    }

    /// Whether `path` was seen, and is now bound to something else.
    fn is_rebound(&self, path: &Path) -> bool {
        self.known(path)
            .is_some_and(|entry| !Entry::of(path).is_ok_and(|(now, _)| now == *entry))
    }
}

/// As [`identity`], for a folder that has to be known again in a later run.
pub fn lasting_identity(folder: &Path) -> io::Result<String> {
    // In a container, a folder of the image is born again at its first change, so bring that about.
    #[cfg(target_os = "linux")]
    {
        const OVERLAYFS: rustix::fs::FsWord = 0x794c_7630;
        if rustix::fs::statfs(folder).is_ok_and(|system| system.f_type == OVERLAYFS) {
            let found = folder.metadata();
            let _ = found.and_then(|it| std::fs::set_permissions(folder, it.permissions()));
        }
    }
    identity(folder)
}

/// Tells a folder from every other, whatever it is renamed to. An inode's number alone is given
/// again to the next folder that is made.
pub fn identity(folder: &Path) -> io::Result<String> {
    let found = folder.symlink_metadata()?;
    let born = (found.created().ok()).and_then(|it| it.duration_since(SystemTime::UNIX_EPOCH).ok());
    let second = born.map_or(found.dev().into(), |since| since.as_nanos());
    Ok(format!("{:x}-{second:x}", found.ino()))
}

/// Reads a regular file of at most `limit` bytes. A FIFO in its place cannot make this wait.
pub(crate) fn read_regular(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    let found = file.metadata()?;
    if !found.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    } else if found.len() > limit {
        return Err(io::Error::other(format!("it is over {limit} bytes long")));
    }
    let mut content = Vec::with_capacity(found.len().try_into().unwrap_or(0));
    file.take(limit).read_to_end(&mut content)?;
    Ok(content)
}
