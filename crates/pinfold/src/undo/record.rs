//! What the store says of a change. `docs/formats.md` describes the format.

use std::io::{self, BufRead, Write};
use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Conflict;
use super::name::Name;
use super::node::{Node, Stamp};

/// Every file of records starts with this and the version.
pub(super) const FORMAT: &str = "pinfold checkpoint ";
const VERSION: u32 = 2;

/// Says whose a segment is. A step has one segment for each call that changed something.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Header {
    pub(super) step: u64,
    /// In milliseconds since 1970.
    pub(super) time: u64,
    pub(super) origin: String,
    pub(super) title: String,
    /// The size of the contents that it keeps.
    #[serde(default)]
    pub(super) bytes: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) revert: Option<Revert>,
}

/// What an undo or a redo took back. Each is a step too, so what it displaces is kept like the rest.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Revert {
    pub(super) is_redo: bool,
    pub(super) segments: Vec<u64>,
    /// Empty unless it took back only these and what lies beneath them.
    pub(super) paths: Vec<Name>,
    pub(super) is_finished: bool,
}

/// One path's change. `None` is absence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Entry {
    pub(super) path: Name,
    pub(super) before: Option<Node>,
    pub(super) after: Option<Node>,
    /// Where the content of a file in `before` is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) content: Option<Content>,
    /// Why it needs a yes even if the path is still as `after` says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) doubt: Option<Conflict>,
    /// The file that an undo made `after` a copy of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) copy_of: Option<Stamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Content {
    /// In the segment's folder, under this name.
    Kept(String),
    /// In the file that the segment left at this path.
    Moved(Name),
    Lost(Loss),
}

/// Why a path cannot be restored. It displays as a phrase.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Loss {
    /// It was past the size limit.
    TooLarge,
    /// No copy could be made of it.
    NotKept,
    /// It was moved, and has since been removed from its new place.
    RemovedSince,
    /// It is now hidden or read-only.
    Protected,
}

impl Header {
    pub(super) fn now() -> u64 {
        (SystemTime::UNIX_EPOCH.elapsed()).map_or(0, |since| since.as_millis() as u64)
    }

    pub(super) fn age(&self) -> Duration {
        Duration::from_millis(Self::now().saturating_sub(self.time))
    }
}

impl Entry {
    pub(super) fn new(path: Name, before: Option<Node>, after: Option<Node>) -> Self {
        Self {
            path,
            before,
            after,
            content: None,
            doubt: None,
            copy_of: None,
        }
    }

    pub(super) fn kept(&self) -> Option<&str> {
        match &self.content {
            Some(Content::Kept(name)) => Some(name),
            _ => None,
        }
    }

    pub(super) fn moved_to(&self) -> Option<&Name> {
        match &self.content {
            Some(Content::Moved(name)) => Some(name),
            _ => None,
        }
    }
}

/// The version line, then `head` and each of `lines` as a line of JSON.
pub(super) fn encode<T: Serialize>(
    head: &impl Serialize,
    lines: impl IntoIterator<Item = T>,
) -> io::Result<Vec<u8>> {
    let mut bytes = format!("{FORMAT}{VERSION}\n").into_bytes();
    push_line(&mut bytes, head)?;
    (lines.into_iter()).try_for_each(|line| push_line(&mut bytes, &line))?;
    Ok(bytes)
}

pub(super) fn push_line(bytes: &mut Vec<u8>, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *bytes, value)?;
    bytes.write_all(b"\n")
}

/// Reads what [`encode`] wrote: the head now, and the lines on demand.
pub(super) fn decode<H: DeserializeOwned, T: DeserializeOwned>(
    input: impl io::Read,
) -> io::Result<(H, impl Iterator<Item = io::Result<T>>)> {
    let mut lines = io::BufReader::new(input).split(b'\n');
    let mut next = || lines.next().unwrap_or(Ok(Vec::new()));
    check_version(&next()?, VERSION)?;
    let head = parse(&next()?)?;
    Ok((head, lines.map(|line| parse(&line?))))
}

pub(super) fn check_version(line: &[u8], known: u32) -> io::Result<()> {
    let line = String::from_utf8_lossy(line);
    match line.strip_prefix(FORMAT).map(str::parse::<u32>) {
        Some(Ok(version)) if version == known => Ok(()),
        Some(Ok(version)) => Err(io::Error::new(
            io::ErrorKind::Unsupported,
            format!("it has format {version}, and this Pinfold reads format {known}: upgrade it"),
        )),
        _ => Err(damaged()),
    }
}

pub(super) fn parse<T: DeserializeOwned>(json: &[u8]) -> io::Result<T> {
    serde_json::from_slice(json).map_err(|_| damaged())
}

fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "it is damaged")
}
