//! Reads and replaces the small text files that hold settings and trust.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use pinfold_files::{Dir, Draft, Staged, attributes, encode};
use rustix::fs::{Mode, OFlags};

pub(super) const MAX_BYTES: u64 = 256 * 1024;

/// Reads a file that a stranger may have made anything: a FIFO, a device, a link to either.
///
/// Only a name that does not exist is `None`. A dangling link is an error, since the settings
/// that it stood for may have restricted something.
pub(crate) fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    if let Err(error) = fs::symlink_metadata(path) {
        return match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory => Ok(None),
            _ => Err(error),
        };
    }
    // Checked before opening, which can act on a device, and again on what was opened.
    require_regular(&fs::metadata(path)?)?;
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    let metadata = file.metadata()?;
    require_regular(&metadata)?;
    if metadata.len() > MAX_BYTES {
        let limit = MAX_BYTES / 1024;
        return Err(io::Error::other(format!("larger than {limit} KiB")));
    }
    // The files of `/proc` claim to be empty, so none of them is ever read.
    let mut bytes = Vec::new();
    file.take(metadata.len()).read_to_end(&mut bytes)?;
    Ok(Some(bytes))
}

fn require_regular(metadata: &fs::Metadata) -> io::Result<()> {
    match metadata.is_file() {
        true => Ok(()),
        false => Err(io::Error::other("not a regular file")),
    }
}

/// Whether `path` lies in a folder that another user keeps closed, as when `su` leaves `HOME` set.
pub(crate) fn is_another_users(path: &Path) -> bool {
    let mut folders = path.ancestors().skip(1);
    fs::symlink_metadata(path).is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
        && (folders.find_map(|folder| fs::metadata(folder).ok()))
            .is_some_and(|folder| folder.uid() != rustix::process::geteuid().as_raw())
}

/// Creates the folder of `path` if need be, for its owner only, and returns it.
pub(crate) fn create_folder_of(path: &Path) -> io::Result<&Path> {
    let folder = path.parent().ok_or(ErrorKind::IsADirectory)?;
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    Ok(folder)
}

/// Replaces a file atomically and durably, keeping its attributes and any symlink to it.
pub(crate) fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let folder = Dir::open(create_folder_of(&target)?.canonicalize()?)?;
    let name = target.file_name().ok_or(ErrorKind::IsADirectory)?;
    let _ = Staged::sweep(&folder, |_| true);
    let draft = Draft::write(&folder, 0o600, |file| {
        file.write_all(bytes)?;
        (folder.read(name)).map_or(Ok(()), |old| attributes::inherit(&old, file, None))
    })?;
    draft.stage()?.replace(name)?;
    folder.sync()
}

/// A file's text with LF line ends, and how to write it back as it was saved.
pub(crate) struct Text {
    text: String,
    encoding: &'static Encoding,
    has_bom: bool,
    line_end: &'static str,
}

impl Text {
    pub(crate) fn decode(bytes: &[u8]) -> io::Result<Self> {
        let (text, encoding, is_malformed) = UTF_8.decode(bytes);
        let is_flaw = |it| it == '\0' || (is_malformed && it == char::REPLACEMENT_CHARACTER);
        if let Some(at) = text.find(is_flaw) {
            let (line, encoding) = (text[..at].matches('\n').count() + 1, encoding.name());
            let cause = format!("line {line} is not {encoding} text; save the file as UTF-8");
            return Err(io::Error::new(ErrorKind::InvalidData, cause));
        }
        // A lone CR among LFs stays, and is an error: some viewers would hide what precedes it.
        let line_end = ["\r\n", "\n", "\r"]
            .into_iter()
            .find(|it| text.contains(it));
        let line_end = line_end.unwrap_or("\n");
        Ok(Self {
            text: text.trim_start_matches('\u{feff}').replace(line_end, "\n"),
            encoding,
            has_bom: Encoding::for_bom(bytes).is_some(),
            line_end,
        })
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.text
    }

    /// Encodes new text in this file's encoding and line ends.
    pub(crate) fn encode(&self, text: &str) -> Vec<u8> {
        let bom = if self.has_bom { "\u{feff}" } else { "" };
        let text = bom.to_owned() + &text.replace('\n', self.line_end);
        encode(self.encoding, &text).into_owned()
    }
}
