//! A session's log: lines of JSON, in numbered files of which the last two are kept.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::OpenOptionsExt;

use serde::{Deserialize, Serialize};

use super::store::{Files, now, without_mark};
use crate::{Error, Grant};

/// A file takes no more entries once it is this long.
const PART_BYTES: usize = 2 << 20;

/// One line of a log. Its text is untrusted: escape it before showing it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Entry {
    /// When it happened, in seconds since 1970.
    pub time: u64,
    /// What happened.
    #[serde(flatten)]
    pub item: Item,
}

/// What an [`Entry`] tells of.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Item {
    /// The gate decided on a connection or a request.
    #[non_exhaustive]
    Connection {
        /// Where a command wanted to connect.
        destination: String,
        /// Whether it could.
        allowed: bool,
        /// The destination, and the rule or the answer that decided.
        text: String,
        /// The grant that would open it, if one would.
        grant: Option<Grant>,
    },
    /// A path, a variable, a command or a credential was refused.
    #[non_exhaustive]
    Refusal {
        /// What, and why.
        text: String,
        /// The grant that would lift it, if one would.
        grant: Option<Grant>,
    },
    /// The gate put a secret into a request.
    #[non_exhaustive]
    Secret {
        /// The secret's name, or its preset.
        name: String,
        /// Where the request went.
        destination: String,
        /// The request's method.
        method: String,
        /// Its path, without the query.
        path: String,
    },
    /// Changes were held for review.
    #[non_exhaustive]
    Held {
        /// Which.
        text: String,
    },
    /// The user widened the policy.
    #[non_exhaustive]
    Grant {
        /// With what.
        text: String,
        /// The same as a value, unless it names a secret's value.
        grant: Option<Grant>,
    },
    /// The user ran a program in the sandbox from another terminal.
    #[non_exhaustive]
    Attach {
        /// The program and its arguments.
        text: String,
    },
    /// Any other notice.
    #[non_exhaustive]
    Notice {
        /// What happened.
        text: String,
    },
}

/// Makes no file before the first entry.
pub(super) struct Writer {
    files: Files,
    part: u64,
    file: Option<File>,
    written: usize,
}

impl Writer {
    pub(super) fn new(files: Files) -> Self {
        Self {
            files,
            part: 0,
            file: None,
            written: 0,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.part == 0 && self.file.is_none()
    }

    pub(super) fn append(&mut self, item: Item) {
        // A full disk must not stop the connection or the call that is being told of.
        let _ = self.try_append(&Entry { time: now(), item });
    }

    fn try_append(&mut self, entry: &Entry) -> io::Result<()> {
        if self.written >= PART_BYTES {
            if let Some(oldest) = self.part.checked_sub(1) {
                let _ = fs::remove_file(self.files.log(oldest));
            }
            (self.part, self.file, self.written) = (self.part + 1, None, 0);
        }
        let mut file = match &self.file {
            Some(file) => file,
            None => {
                let mut options = File::options();
                let options = options.append(true).create_new(true).mode(0o600);
                &*self.file.insert(options.open(self.files.log(self.part))?)
            }
        };
        let line = serde_json::to_string(entry)? + "\n";
        self.written += line.len();
        file.write_all(line.as_bytes())
    }
}

/// Reads a session's log, and goes on from where it stopped.
#[derive(Debug)]
pub struct Log {
    files: Files,
    /// The part that is being read, and its number.
    open: Option<(u64, File)>,
    unfinished: Vec<u8>,
    has_gaps: bool,
}

impl Log {
    pub(super) fn new(files: Files) -> Self {
        Self {
            files,
            open: None,
            unfinished: Vec::new(),
            has_gaps: false,
        }
    }

    /// The entries since the last call. It does not wait for any.
    pub fn read(&mut self) -> Result<Vec<Entry>, Error> {
        self.read_parts().map_err(|cause| self.files.error(cause))
    }

    /// Whether the log's size limit or damage has cost entries, since the last call of this.
    pub fn take_gaps(&mut self) -> bool {
        std::mem::take(&mut self.has_gaps)
    }

    fn read_parts(&mut self) -> io::Result<Vec<Entry>> {
        // Listed first: a part is complete once there is a later one.
        let mut later = self.files.parts()?;
        later.retain(|part| self.open.as_ref().is_none_or(|(open, _)| part > open));
        let mut entries = self.read_open()?;
        for part in later {
            let file = match File::open(self.files.log(part)) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                opened => opened?,
            };
            let expected = self.open.as_ref().map_or(0, |(open, _)| open + 1);
            self.has_gaps |= part != expected || !self.unfinished.is_empty();
            (self.open, self.unfinished) = (Some((part, file)), Vec::new());
            entries.extend(self.read_open()?);
        }
        Ok(entries)
    }

    fn read_open(&mut self) -> io::Result<Vec<Entry>> {
        if let Some((_, file)) = &self.open {
            // No part that Pinfold wrote is longer.
            let mut part = file.take(2 * PART_BYTES as u64);
            part.read_to_end(&mut self.unfinished)?;
        }
        let whole = memchr::memrchr(b'\n', &self.unfinished).map_or(0, |at| at + 1);
        let mut entries = Vec::new();
        for line in self.unfinished[..whole].split_inclusive(|&byte| byte == b'\n') {
            match serde_json::from_slice(without_mark(line)) {
                Ok(entry) => entries.push(entry),
                Err(_) => self.has_gaps = true,
            }
        }
        self.unfinished.drain(..whole);
        Ok(entries)
    }
}
