//! Reads a file of any size as UTF-8 lines, in constant memory.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufRead, Read};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering};

use encoding_rs::{Decoder, Encoding, UTF_8};
use pinfold_policy::Secrets;
use rustix::io::Errno;

use super::encoding::{Form, HEAD, LEAD, SAMPLE, guess};

const LONGEST_LINE: usize = 2000;

/// Room for the longest line in the widest characters, and for a secret that straddles the cut.
const KEPT_BYTES: usize = 32 * 1024;

/// A file's bytes from its start, until the call is cancelled.
pub(crate) struct Source<'a> {
    file: &'a File,
    offset: u64,
    cancel: &'a AtomicBool,
}

impl<'a> Source<'a> {
    pub(crate) fn new(file: &'a File, cancel: &'a AtomicBool) -> Self {
        Self {
            file,
            offset: 0,
            cancel,
        }
    }

    /// Reads until `buffer` is full or the file ends.
    pub(crate) fn fill(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            if self.cancel.load(Ordering::Relaxed) {
                return Err(Errno::CANCELED.into());
            }
            match self.file.read_at(&mut buffer[filled..], self.offset) {
                Ok(0) => break,
                Ok(read) => (filled, self.offset) = (filled + read, self.offset + read as u64),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(filled)
    }

    fn append(&mut self, buffer: &mut Vec<u8>, most: usize) -> io::Result<()> {
        let start = buffer.len();
        buffer.resize(start + most, 0);
        let read = self.fill(&mut buffer[start..])?;
        buffer.truncate(start + read);
        Ok(())
    }
}

/// A text file as UTF-8 with no byte order mark. Stray bytes in a UTF-8 file pass through.
pub(crate) struct Decoded<'a> {
    source: Source<'a>,
    state: State,
    cr_only: bool,
    buffer: Vec<u8>,
    used: usize,
}

enum State {
    /// Only ASCII so far, which ended in these bytes.
    Undecided(Vec<u8>),
    Utf8,
    Decoding(Decoder),
}

impl State {
    fn of(encoding: &'static Encoding) -> Self {
        if encoding == UTF_8 {
            return Self::Utf8;
        }
        Self::Decoding(encoding.new_decoder_without_bom_handling())
    }
}

impl<'a> Decoded<'a> {
    /// `None` if the file is binary.
    pub(crate) fn open(mut source: Source<'a>) -> io::Result<Option<Self>> {
        let mut buffer = Vec::new();
        source.append(&mut buffer, HEAD)?;
        let Some(form) = Form::of(&buffer) else {
            return Ok(None);
        };
        buffer.drain(..form.mark_len);
        let mut decoded = Self {
            source,
            state: form.marked.map_or(State::Undecided(Vec::new()), State::of),
            cr_only: form.cr_only,
            buffer,
            used: 0,
        };
        decoded.decode()?;
        Ok(Some(decoded))
    }

    /// Turns the raw bytes in the buffer into text. An empty buffer is the end of the file.
    fn decode(&mut self) -> io::Result<()> {
        if let State::Undecided(lead) = &mut self.state {
            if self.buffer.is_ascii() {
                *lead = self.buffer[self.buffer.len().saturating_sub(LEAD)..].to_vec();
            } else {
                self.source.append(&mut self.buffer, SAMPLE)?;
                self.state = State::of(guess(&[&lead[..], &self.buffer].concat()));
            }
        }
        if let State::Decoding(decoder) = &mut self.state {
            let last = self.buffer.is_empty();
            let room = decoder.max_utf8_buffer_length(self.buffer.len());
            let mut text = String::with_capacity(room.unwrap_or_default());
            let _ = decoder.decode_to_string(&self.buffer, &mut text, last);
            self.buffer = text.into_bytes();
            if last {
                self.state = State::Utf8;
            }
        }
        if self.cr_only {
            let returns = self.buffer.iter_mut().filter(|byte| **byte == b'\r');
            returns.for_each(|byte| *byte = b'\n');
        }
        Ok(())
    }
}

impl BufRead for Decoded<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.used == self.buffer.len() {
            self.used = 0;
            self.buffer.resize(HEAD, 0);
            let read = self.source.fill(&mut self.buffer)?;
            self.buffer.truncate(read);
            self.decode()?;
            if read == 0 {
                break;
            }
        }
        Ok(&self.buffer[self.used..])
    }

    fn consume(&mut self, amount: usize) {
        self.used += amount;
    }
}

impl Read for Decoded<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let read = self.fill_buf()?.read(into)?;
        self.consume(read);
        Ok(read)
    }
}

/// The lines of a text file, as results show them.
pub(crate) struct Lines<'a> {
    text: Decoded<'a>,
    secrets: &'a Secrets,
    line: Vec<u8>,
    /// How many lines have been read or skipped.
    pub(crate) passed: u64,
}

impl<'a> Lines<'a> {
    pub(crate) fn new(text: Decoded<'a>, secrets: &'a Secrets) -> Self {
        Self {
            text,
            secrets,
            line: Vec::new(),
            passed: 0,
        }
    }

    /// The next line without its ending, masked, and cut if it is long.
    pub(crate) fn next(&mut self) -> io::Result<Option<String>> {
        self.line.clear();
        let mut start = self.text.by_ref().take(KEPT_BYTES as u64);
        if start.read_until(b'\n', &mut self.line)? == 0 {
            return Ok(None);
        }
        self.passed += 1;
        let line = match self.line.strip_suffix(b"\n") {
            Some(line) => line.strip_suffix(b"\r").unwrap_or(line),
            None => {
                self.text.skip_until(b'\n')?;
                &self.line
            }
        };
        let line = String::from_utf8_lossy(line);
        Ok(Some(
            shorten(&self.secrets.mask(&line), LONGEST_LINE).into_owned(),
        ))
    }

    /// Skips lines until `target` of them have passed, or the file ends.
    pub(crate) fn skip_to(&mut self, target: u64) -> io::Result<()> {
        let mut in_line = false;
        while self.passed < target {
            let chunk = self.text.fill_buf()?;
            if chunk.is_empty() {
                self.passed += u64::from(in_line);
                break;
            }
            let wanted = usize::try_from(target - self.passed).unwrap_or(usize::MAX);
            let ends = memchr::memchr_iter(b'\n', chunk);
            let (lines, used) = match (wanted <= chunk.len()).then(|| ends.clone().nth(wanted - 1))
            {
                Some(Some(end)) => (wanted, end + 1),
                _ => (ends.count(), chunk.len()),
            };
            in_line = chunk[used - 1] != b'\n';
            self.passed += lines as u64;
            self.text.consume(used);
        }
        Ok(())
    }
}

/// `line`, cut after `most` characters.
pub(crate) fn shorten(line: &str, most: usize) -> Cow<'_, str> {
    match (line.len() > most).then(|| line.char_indices().nth(most)) {
        Some(Some((end, _))) => format!("{} [... line truncated ...]", &line[..end]).into(),
        _ => line.into(),
    }
}
