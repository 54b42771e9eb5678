//! What is at a path, on either side or in the base.

use std::fmt;
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

use pinfold_files::Dir;
use rustix::fs::{FileType, Stat};
use serde::{Deserialize, Serialize};

use super::walk::present;
use crate::undo::Name;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Node {
    File(Version),
    /// Its target.
    Link(Name),
    Folder,
    /// A FIFO, a socket or a device. It is never opened, copied or replaced.
    Special,
}

/// One content of a regular file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Version {
    pub(super) stamp: Stamp,
    pub(super) mode: u32,
    /// The inode of its copy in the [`Pool`](super::pool::Pool), if it has one.
    pub(super) copy: Option<u64>,
}

/// Inode, size, and the times of modification and of any change, in nanoseconds. It displays as a
/// file name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stamp(
    pub(super) u64,
    pub(super) u64,
    pub(super) i64,
    pub(super) i64,
);

impl Node {
    pub(super) fn at(folder: &Dir, path: &Path) -> io::Result<Option<Self>> {
        let Some(stat) = present(folder.stat(path))? else {
            return Ok(None);
        };
        Ok(Some(match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile => Self::File(Version::of(&stat)),
            FileType::Symlink => Self::Link(Name::new(folder.read_link(path)?)),
            FileType::Directory => Self::Folder,
            _ => Self::Special,
        }))
    }

    pub(super) fn file(&self) -> Option<&Version> {
        match self {
            Self::File(version) => Some(version),
            _ => None,
        }
    }
}

/// Whether something is there that holds no other paths.
pub(super) fn is_leaf(node: Option<&Node>) -> bool {
    node.is_some_and(|it| *it != Node::Folder)
}

impl Version {
    #[allow(clippy::useless_conversion, reason = "it is 16 bits on macOS")]
    pub(super) fn of(stat: &Stat) -> Self {
        Self {
            stamp: Stamp::of(stat),
            mode: u32::from(stat.st_mode) & 0o777,
            copy: None,
        }
    }
}

impl Stamp {
    #[allow(clippy::unnecessary_cast, reason = "the types differ between systems")]
    pub(super) fn of(stat: &Stat) -> Self {
        let nanos =
            |seconds: i64, part: i64| seconds.wrapping_mul(1_000_000_000).wrapping_add(part);
        Self(
            stat.st_ino as u64,
            stat.st_size as u64,
            nanos(stat.st_mtime as i64, stat.st_mtime_nsec as i64),
            nanos(stat.st_ctime as i64, stat.st_ctime_nsec as i64),
        )
    }

    pub(super) fn inode(self) -> u64 {
        self.0
    }

    pub(super) fn size(self) -> u64 {
        self.1
    }

    pub(super) fn modified(self) -> i64 {
        self.2
    }

    /// What a copy has in common with its original, until either is written to.
    pub(super) fn content(self) -> (u64, i64) {
        (self.1, self.2)
    }

    pub(super) fn has_changed_within(self, time: Duration) -> bool {
        u128::from(now().abs_diff(self.3)) < time.as_nanos()
    }

    /// Whether a write now could leave it as it is, since the disk's clock has not moved on.
    pub(super) fn is_racy(self) -> bool {
        let is_coarse = self.3 % 1_000_000_000 == 0;
        self.has_changed_within(Duration::from_millis(if is_coarse { 2000 } else { 20 }))
    }
}

impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}-{:x}-{:x}-{:x}", self.0, self.1, self.2, self.3)
    }
}

/// In nanoseconds since 1970.
pub(super) fn now() -> i64 {
    let since = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    since.as_nanos().try_into().unwrap_or(i64::MAX)
}
