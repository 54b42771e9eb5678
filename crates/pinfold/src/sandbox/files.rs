//! Files as commands see them.
//!
//! A short program inside the sandbox does each operation. So the private `/tmp`, held changes,
//! placeholders and undo are what they are for any command, and the host opens no path at all.

use std::ffi::OsStr;
use std::fs::File;
use std::io::ErrorKind::{Interrupted, InvalidData, InvalidInput, PermissionDenied};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::thread;

use pinfold_policy::Access;
use rustix::fs::{FileType, RawMode};
use rustix::io::Errno;

use super::child::EXAMINED_BYTES;
use super::pipes::CHUNK;
use super::{Child, Command, Killer, Sandbox, Stdio, Stream};

/// Opening a FIFO would wait for ever, and a device can be endless.
const REGULAR: &str = r#"
    if [ -e "$1" ] && [ ! -f "$1" ] && [ ! -d "$1" ]; then echo ": Invalid argument" >&2; exit 1; fi
"#;
const READ: &str = r#"exec cat "$1""#;
/// Old content stays until all the new has come, which may be read from it. `dd` opens the file,
/// because each shell has its own words for a redirection that fails.
const WRITE: &str = r#"[ -e "${1%/*}" ] || mkdir -p "${1%/*}/" || exit
    if [ -s "$1" ]; then
        staged=$(mktemp "$TMPDIR/XXXXXXXX") && exec 3>"$staged" 4<"$staged" &&
            rm "$staged" && cat >&3 && exec <&4 || exit
    fi
    exec dd of="$1" bs=1048576"#;
const STAT: &str = r#"exec stat -L "$STAT_FORMAT" "$1""#;
/// An entry that goes away meanwhile is left out. What else fails has no `./` in its message.
const LIST: &str = r#"[ -r "$1" ] && cd -P "$1" 2>/dev/null || { ls "$1/." >/dev/null; exit 1; }
    { said=$(find . -mindepth 1 -maxdepth 1 -exec stat "$STAT_FORMAT" {} + 2>&1 >&3); } 3>&1 ||
    case $said in *./*) ;; *) echo "$said" >&2; exit 1; esac"#;

const ENTER: &str = r#"cd -P "$1" 2>/dev/null || { ls "$1/." >/dev/null; exit 1; }; pwd -P"#;

/// The mode in hexadecimal, the size, the time, and the path. No name can hold the last slash.
const STAT_FORMAT: &str = match cfg!(target_vendor = "apple") {
    true => "-f%Xp %z %m %N/",
    false => "-c%f %s %Y %n/",
};

/// Linux takes no longer one, and judging one of megabytes would take minutes.
const LONGEST_PATH: usize = 4095;

/// What those programs say in the C locale.
const CAUSES: [(&str, Errno); 14] = [
    (": no such file or directory", Errno::NOENT),
    (": is a directory", Errno::ISDIR),
    (": not a directory", Errno::NOTDIR),
    (": file exists", Errno::EXIST),
    (": permission denied", Errno::ACCESS),
    (": operation not permitted", Errno::PERM),
    (": read-only file system", Errno::ROFS),
    (": device or resource busy", Errno::BUSY),
    (": directory not empty", Errno::NOTEMPTY),
    (": too many levels of symbolic links", Errno::LOOP),
    (": file name too long", Errno::NAMETOOLONG),
    (": no space left on device", Errno::NOSPC),
    (": disk quota exceeded", Errno::DQUOT),
    (": invalid argument", Errno::INVAL),
];

/// A file or a folder in a [`Sandbox`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// The last part of its path.
    pub name: std::ffi::OsString,
    /// What it is.
    pub kind: EntryKind,
    /// In bytes.
    pub size: u64,
    /// Its permission bits.
    pub mode: u32,
    /// When it was last written, in seconds since 1970.
    pub modified: i64,
}

/// What an [`Entry`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EntryKind {
    /// A regular file.
    File,
    /// A folder.
    Directory,
    /// A symlink, which only a listing shows.
    Symlink,
    /// A FIFO, a socket or a device.
    Other,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    Read,
    Write,
    /// To change the name itself, wherever it leads.
    Unlink,
}

/// Bytes that are neither capped nor masked, at paths that start in the workspace.
///
/// What the policy forbids fails with [`PermissionDenied`] and the reason. If the sandbox cannot
/// start, the [inner error](io::Error::get_ref) is this crate's [`Error`](crate::Error).
impl Sandbox {
    /// Copies a regular file to `sink`.
    pub fn read(&self, path: impl AsRef<Path>, mut sink: impl Write) -> io::Result<()> {
        let script = [REGULAR, READ].concat();
        self.on_file(path.as_ref(), Need::Read, &script, None, &mut sink)
    }

    /// Creates or overwrites a file, and the folders above it. It writes through a symlink. If
    /// `content` fails, a file that had content keeps it.
    pub fn write(&self, path: impl AsRef<Path>, mut content: impl Read + Send) -> io::Result<()> {
        let (path, script) = (path.as_ref(), [REGULAR, WRITE].concat());
        if path.file_name().is_none() || path.as_os_str().as_bytes().ends_with(b"/") {
            return Err(Errno::ISDIR.into());
        }
        self.on_file(
            path,
            Need::Write,
            &script,
            Some(&mut content),
            &mut io::sink(),
        )
    }

    /// Creates a folder and those above it, unless it is there.
    pub fn create_dir(&self, path: impl AsRef<Path>) -> io::Result<()> {
        let script = r#"exec mkdir -p "$1""#;
        self.on_file(path.as_ref(), Need::Write, script, None, &mut io::sink())
    }

    /// What a path leads to, through symlinks.
    pub fn stat(&self, path: impl AsRef<Path>) -> io::Result<Entry> {
        let (path, mut row) = (path.as_ref(), Vec::new());
        self.on_file(path, Need::Read, STAT, None, &mut row)?;
        entry(&row, path.file_name().unwrap_or_default())
    }

    /// A folder's entries by name, without the hidden ones. A symlink is listed as itself.
    pub fn list(&self, path: impl AsRef<Path>) -> io::Result<Vec<Entry>> {
        let (path, mut rows) = (path.as_ref(), Vec::new());
        self.on_file(path, Need::Read, LIST, None, &mut rows)?;
        let parts = Vec::from_iter(rows.split(|&byte| byte == b'/'));
        let rows = parts.chunks_exact(2);
        let entries = rows.map(|row| entry(row[0], OsStr::from_bytes(row[1])));
        let mut entries = entries.collect::<io::Result<Vec<_>>>()?;

        let policy = self.paths().current();
        let folder = self.entered(path)?;
        let policy = self.paths().examine(&folder).unwrap_or(policy);
        entries.retain(|entry| {
            let path = folder.join(&entry.name);
            policy.judge_resolved(&path).access != Access::Hidden || policy.has_copy(&path)
        });
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }

    /// Removes a file, or a symlink itself.
    pub fn remove_file(&self, path: impl AsRef<Path>) -> io::Result<()> {
        self.remove(path.as_ref(), r#"exec rm "$1""#)
    }

    /// As [`remove_file`](Self::remove_file), or a folder with all that it holds, unless it holds
    /// the workspace.
    pub fn remove_all(&self, path: impl AsRef<Path>) -> io::Result<()> {
        well_formed(path.as_ref())?;
        // In a draft, the host has the files in another place.
        let (path, policy) = (path.as_ref(), self.paths().current());
        let target = match path.parent().zip(path.file_name()) {
            Some((folder, name)) => self.entered(folder)?.join(name),
            None => self.entered(path)?,
        };
        if self.workspace().starts_with(&target) || policy.workspace().starts_with(&target) {
            let why = "the workspace and the folders above it cannot be removed";
            return Err(io::Error::new(InvalidInput, why));
        }
        self.remove(path, r#"exec rm -r "$1""#)
    }
}

impl Sandbox {
    fn remove(&self, path: &Path, script: &str) -> io::Result<()> {
        // With a last slash, `rm` would follow a symlink.
        let path = PathBuf::from_iter(path.components());
        self.on_file(&path, Need::Unlink, script, None, &mut io::sink())
    }

    fn on_file(
        &self,
        path: &Path,
        need: Need,
        script: &str,
        input: Option<&mut (dyn Read + Send)>,
        output: &mut dyn Write,
    ) -> io::Result<()> {
        well_formed(path)?;
        self.check(path, need)?;

        // On a backend without mounts, a draft is not at the workspace's path.
        let relative = path.strip_prefix(self.workspace()).ok();
        let relative = relative.filter(|_| self.draft().is_some());
        // No command can put its own programs in their place, and no path is taken for a flag.
        let command = Command::new("/bin/sh")
            .args(["-c", script, "sh"])
            .arg(Path::new(".").join(relative.unwrap_or(path)))
            .env("PATH", "/usr/bin:/bin")
            .env("LC_ALL", "C")
            .env("STAT_FORMAT", STAT_FORMAT)
            .stdin(input.as_ref().map_or(Stdio::Null, |_| Stdio::Piped));
        let verb = if need == Need::Unlink {
            "remove"
        } else {
            "write"
        };
        let title = (need != Need::Read).then(|| format!("{verb} {}", path.display()));
        let call = (title.as_ref()).and_then(|title| self.begin_call(title, false));
        let started = Child::start(self, command).map_err(io::Error::other);
        let ended = started.and_then(|child| transfer(child, input, output));
        if title.is_some() {
            self.end_call(call);
        }
        ended
    }

    /// Gives the policy's reason, where the sandbox would only find nothing or a read-only disk.
    fn check(&self, path: &Path, need: Need) -> io::Result<()> {
        let policy = self.paths().current();
        let path = match need {
            Need::Unlink => self.unfollowed(path),
            _ => policy.resolve(path),
        };
        let policy = (self.paths().examine(path.parent().unwrap_or(&path))).unwrap_or(policy);
        let mut decision = policy.or_held(&path, policy.judge_for_commands(&path));
        // With no sandbox in the way, it reaches what the file tools are let out to.
        if decision.access == Access::Outside && !self.is_confined() {
            decision = policy.or_held(&path, policy.judge_resolved(&path));
        }
        match decision.access {
            Access::ReadWrite => Ok(()),
            Access::ReadOnly if need == Need::Read => Ok(()),
            Access::Hidden if self.is_confined() && policy.has_copy(&path) => Ok(()),
            Access::Outside if self.is_private(&path) => Ok(()),
            _ => Err(io::Error::new(
                PermissionDenied,
                format!("the path is {decision}"),
            )),
        }
    }

    /// Whether commands have a resolved path to themselves, from one command to the next.
    fn is_private(&self, path: &Path) -> bool {
        let is_temporary = |folder| {
            ["/tmp", "/var/tmp", "/dev/shm"]
                .map(Path::new)
                .contains(&folder)
        };
        let mut above = path.ancestors();
        // A home that lasts could be taken for the user's own. A throwaway one is as a container's.
        let policy = self.paths().current();
        let throwaway_home = policy.home().filter(|_| policy.private_home().is_none());
        let is_theirs = match above.find(|it| it.parent().is_some_and(is_temporary)) {
            // Beside the workspace, the caller means the host's file.
            Some(top) => !self.workspace().starts_with(top),
            None => is_temporary(path) || self.executor().command_view(path).is_some(),
        };
        let is_theirs = is_theirs || throwaway_home.is_some_and(|it| path.starts_with(it));
        is_theirs && self.is_confined() && self.is_shared()
    }

    /// Where a command gets by entering `folder`. The host cannot follow a private symlink.
    fn entered(&self, folder: &Path) -> io::Result<PathBuf> {
        let policy = self.paths().current();
        let (resolved, mut told) = (policy.resolve(folder), Vec::new());
        if policy.judge_for_commands(&resolved).access != Access::Outside
            || !self.is_private(&resolved)
        {
            return Ok(resolved);
        }
        self.on_file(folder, Need::Read, ENTER, None, &mut told)?;
        let told = told.strip_suffix(b"\n").unwrap_or(&told);
        Ok(policy.resolve(OsStr::from_bytes(told)))
    }

    /// Resolved, but for its last part.
    fn unfollowed(&self, path: &Path) -> PathBuf {
        let policy = self.paths().current();
        match path.parent().zip(path.file_name()) {
            Some((folder, name)) => policy.resolve(folder).join(name),
            None => policy.resolve(path),
        }
    }
}

fn well_formed(path: &Path) -> io::Result<()> {
    match path.as_os_str().as_bytes() {
        bytes if bytes.len() > LONGEST_PATH => Err(Errno::NAMETOOLONG.into()),
        bytes if bytes.contains(&0) => {
            Err(io::Error::new(InvalidInput, "a path cannot hold a NUL"))
        }
        _ => Ok(()),
    }
}

/// Feeds and drains the program. It fails with what that complained of.
fn transfer(
    mut child: Child,
    input: Option<&mut (dyn Read + Send)>,
    output: &mut dyn Write,
) -> io::Result<()> {
    let (killer, mut said, mut written) = (child.killer(), Vec::new(), Ok(()));
    let (status, fed) = thread::scope(|scope| {
        let feeding = (input.zip(child.stdin.take())).map(|(input, stdin)| {
            thread::Builder::new().spawn_scoped(scope, || feed(input, stdin, &killer))
        });
        let feeding = feeding.transpose()?;
        let status = child.stream(|stream, bytes| match stream {
            Stream::Stdout if written.is_ok() => {
                written = output.write_all(bytes).inspect_err(|_| killer.kill());
            }
            Stream::Stderr if said.len() < EXAMINED_BYTES => said.extend(bytes),
            _ => {}
        });
        let fed = feeding.map(|it| it.join().unwrap_or_else(|it| std::panic::resume_unwind(it)));
        io::Result::Ok((status.map_err(io::Error::other)?, fed))
    })?;
    written.and(fed.unwrap_or(Ok(())))?;
    if status.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&said);
    let known = said.to_ascii_lowercase().lines().find_map(|line| {
        let cause = CAUSES.iter().find(|(words, _)| line.ends_with(words));
        cause.map(|&(_, errno)| errno.into())
    });
    // With 126 and above, it is the program that is missing or was killed.
    let known = known.filter(|_| crate::exit_code(status) < 126);
    let unknown = || io::Error::other(format!("{} ({status})", said.trim()));
    Err(known.unwrap_or_else(unknown))
}

/// Kills the program if `input` fails, since it would take the pipe's end for the content's.
fn feed(input: &mut (dyn Read + Send), mut stdin: File, killer: &Killer) -> io::Result<()> {
    let mut chunk = vec![0; CHUNK];
    loop {
        match input.read(&mut chunk) {
            // If it has stopped reading, its status says why.
            Ok(count) if count == 0 || stdin.write_all(&chunk[..count]).is_err() => return Ok(()),
            Err(cause) if cause.kind() != Interrupted => {
                killer.kill();
                return Err(cause);
            }
            _ => {}
        }
    }
}

/// Reads a row of [`STAT_FORMAT`].
fn entry(row: &[u8], name: &OsStr) -> io::Result<Entry> {
    let row = String::from_utf8_lossy(row);
    let mut fields = row.split_ascii_whitespace();
    let mut read = || {
        let mode = u32::from_str_radix(fields.next()?, 16).ok()?;
        Some(Entry {
            name: name.to_owned(),
            kind: match FileType::from_raw_mode(mode as RawMode) {
                FileType::RegularFile => EntryKind::File,
                FileType::Directory => EntryKind::Directory,
                FileType::Symlink => EntryKind::Symlink,
                _ => EntryKind::Other,
            },
            size: fields.next()?.parse().ok()?,
            mode: mode & 0o7777,
            modified: fields.next()?.parse().ok()?,
        })
    };
    read().ok_or_else(|| io::Error::new(InvalidData, format!("stat printed {row:?}")))
}
