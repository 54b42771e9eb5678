//! What a host-run file holds, as a value.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{self, AtFlags, FileType, Mode, RawMode};
use rustix::io::Errno;
use sha2::{Digest, Sha256};

use crate::folder::{Folder, read_all};
use crate::git::objects::{TreeEntry, hex, id_of};

/// A larger file can be held, but neither judged nor accepted.
const LARGEST: u64 = 64 << 20;

/// How the names begin under which Pinfold writes. No command may touch one.
pub(crate) const STAGED: &str = ".pinfold-held-";

/// A file or a symlink.
#[derive(Clone, Debug)]
pub struct Content {
    /// The file's bytes, or the symlink's target.
    pub bytes: Vec<u8>,
    /// The file's permissions. A symlink has none.
    pub mode: Option<u32>,
}

/// As in git, the only permission that counts is whether it can be executed.
impl PartialEq for Content {
    fn eq(&self, other: &Self) -> bool {
        self.git_mode() == other.git_mode() && self.bytes == other.bytes
    }
}

impl Content {
    /// A file that can be read and not executed.
    pub(super) fn plain(bytes: Vec<u8>) -> Self {
        let mode = Some(0o644);
        Self { bytes, mode }
    }

    /// What is at the resolved `path`. A folder counts as nothing.
    pub fn at(path: &Path) -> io::Result<Option<Self>> {
        let read = || {
            let (folder, name) = Folder::above(path)?;
            let stat = fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW)?;
            Ok(match FileType::from_raw_mode(stat.st_mode) {
                FileType::Directory => None,
                FileType::Symlink => Some(Self {
                    bytes: fs::readlinkat(&folder, name, Vec::new())?.into_bytes(),
                    mode: None,
                }),
                _ => Some(Self {
                    bytes: read_all(&folder.file(name, fs::OFlags::RDONLY, 0)?, LARGEST)?,
                    mode: Some(u32::from(stat.st_mode as u16 & 0o777)),
                }),
            })
        };
        read().or_else(|error: io::Error| match Errno::from_io_error(&error) {
            Some(Errno::NOENT | Errno::NOTDIR) => Ok(None),
            _ => Err(error),
        })
    }

    /// The file or symlink that an `O_PATH` descriptor holds.
    #[cfg(target_os = "linux")]
    pub fn behind(handle: &impl std::os::fd::AsFd) -> io::Result<Self> {
        let mode = fs::fstat(handle)?.st_mode;
        match FileType::from_raw_mode(mode) {
            FileType::Symlink => Ok(Self {
                bytes: fs::readlinkat(handle, c"", Vec::new())?.into_bytes(),
                mode: None,
            }),
            FileType::RegularFile => Ok(Self {
                bytes: read_all(
                    &std::fs::File::open(crate::symlinks::fd_path(handle))?,
                    LARGEST,
                )?,
                mode: Some(mode & 0o777),
            }),
            _ => Err(Errno::PERM.into()),
        }
    }

    /// Puts it at the resolved `path` at one stroke, as a new file that no command has open.
    pub fn write(&self, path: &Path) -> io::Result<()> {
        let (folder, name) = Folder::above(path)?;
        let staged = format!(
            "{STAGED}{}-{:?}",
            std::process::id(),
            std::thread::current().id()
        );
        folder.remove(&staged);
        let written = (|| {
            match self.mode {
                None => fs::symlinkat(OsStr::from_bytes(&self.bytes), &folder, &staged)?,
                Some(mode) => {
                    let mut file = folder.create_new(&staged, 0o600)?;
                    file.write_all(&self.bytes)?;
                    // Pinfold has to read it again.
                    fs::fchmod(&file, Mode::from_raw_mode(mode as RawMode) | Mode::RUSR)?;
                }
            }
            Ok(fs::renameat(&folder, &staged, &folder, name)?)
        })();
        written.inspect_err(|_| folder.remove(&staged))
    }

    /// Whether it is a file that can be executed.
    pub fn is_executable(&self) -> bool {
        self.mode.is_some_and(|mode| mode & 0o100 != 0)
    }

    fn git_mode(&self) -> u32 {
        match self.mode {
            None => 0o120_000,
            Some(_) if self.is_executable() => 0o100_755,
            Some(_) => 0o100_644,
        }
    }

    /// The entries from which git would check it out, where ids have so many `digits`.
    pub(super) fn as_entries(&self, digits: usize) -> Vec<TreeEntry> {
        let entry = |bytes: &[u8]| TreeEntry {
            mode: self.git_mode(),
            id: id_of("blob", bytes, digits),
        };
        let lines = self.bytes.split_inclusive(|&byte| byte == b'\n');
        let with_line_feeds = lines.map(|line| match line.strip_suffix(b"\r\n") {
            Some(text) => Some([text, b"\n"].concat()),
            None => (!line.ends_with(b"\n")).then(|| line.to_vec()),
        });
        let with_line_feeds = with_line_feeds.collect::<Option<Vec<_>>>();
        let converted = with_line_feeds.map(|lines| entry(&lines.concat()));
        [entry(&self.bytes)].into_iter().chain(converted).collect()
    }
}

/// Tells one content, or its absence, from every other.
pub(super) fn fingerprint(content: Option<&Content>) -> String {
    content.map_or_else(String::new, |content| {
        digest(&[&content.git_mode().to_be_bytes(), &content.bytes])
    })
}

pub(super) fn digest(parts: &[&[u8]]) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update(part.len().to_be_bytes());
        hash.update(part);
    }
    hex(&hash.finalize()[..20])
}
