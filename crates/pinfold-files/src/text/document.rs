//! A whole text file, and changes to it that copy every byte that they keep.

use std::ops::Range;

use encoding_rs::Encoding;

use super::encoding::{Form, encode, guess, pieces};

/// A file's bytes beside the text that they stand for.
pub(crate) struct Document {
    bytes: Vec<u8>,
    form: Form,
    encoding: &'static Encoding,
    /// Decoded, with its line endings as they are, and without a byte order mark.
    text: String,
    /// Where each line's last byte is in `text`, for the lines that have an ending.
    breaks: Vec<usize>,
}

/// A character that the file's encoding cannot hold.
pub(crate) struct Unencodable {
    pub(crate) character: char,
    pub(crate) encoding: &'static str,
}

/// The new text of a document: pieces of the old text, in order, and new text between them.
#[derive(Default)]
pub(crate) struct Rewrite {
    /// Each range of the old text to keep, with the end of the new text that comes before it.
    kept: Vec<(usize, Range<usize>)>,
    inserted: String,
}

impl Rewrite {
    pub(crate) fn keep(&mut self, range: Range<usize>) {
        match self.kept.last_mut() {
            _ if range.is_empty() => {}
            Some((before, last)) if *before == self.inserted.len() && last.end == range.start => {
                last.end = range.end;
            }
            _ => self.kept.push((self.inserted.len(), range)),
        }
    }

    pub(crate) fn insert(&mut self, text: &str) {
        self.inserted.push_str(text);
    }

    /// Puts `new` in the place of `range`, and keeps what the two share at either end.
    pub(crate) fn replace(&mut self, document: &Document, range: Range<usize>, new: &str) {
        fn shared(pairs: impl Iterator<Item = (char, char)>) -> usize {
            pairs
                .take_while(|(a, b)| a == b)
                .map(|(a, _)| a.len_utf8())
                .sum()
        }
        let old = &document.text[range.clone()];
        let start = shared(old.chars().zip(new.chars()));
        let end = shared(old[start..].chars().rev().zip(new[start..].chars().rev()));
        self.keep(range.start..range.start + start);
        self.insert(&new[start..new.len() - end]);
        self.keep(range.end - end..range.end);
    }
}

impl Document {
    /// `None` if the bytes are not text.
    pub(crate) fn new(bytes: Vec<u8>) -> Option<Self> {
        let form = Form::of(&bytes)?;
        let encoding = form.marked.unwrap_or_else(|| guess(&bytes));
        Some(Self::decode(bytes, form, encoding))
    }

    fn decode(bytes: Vec<u8>, form: Form, encoding: &'static Encoding) -> Self {
        let mut text = String::with_capacity(bytes.len());
        pieces(encoding, &bytes[form.mark_len..], |piece, _| {
            text.push_str(piece)
        });
        let other = if form.cr_only { b'\r' } else { b'\n' };
        let breaks = memchr::memchr2_iter(b'\n', other, text.as_bytes()).collect();
        Self {
            bytes,
            form,
            encoding,
            text,
            breaks,
        }
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    pub(crate) fn has_mark(&self) -> bool {
        self.form.mark_len > 0
    }

    pub(crate) fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    pub(crate) fn line_count(&self) -> usize {
        self.breaks.len() + usize::from(self.line_start(self.breaks.len()) < self.text.len())
    }

    /// The line, from 0, that holds an offset of the text.
    pub(crate) fn line_at(&self, offset: usize) -> usize {
        self.breaks.partition_point(|&at| at < offset)
    }

    /// Where a line starts. Lines past the last start at the end of the text.
    pub(crate) fn line_start(&self, line: usize) -> usize {
        let Some(previous) = line.checked_sub(1) else {
            return 0;
        };
        self.breaks
            .get(previous)
            .map_or(self.text.len(), |at| at + 1)
    }

    /// A line's text and its ending, which the last line may lack.
    pub(crate) fn line(&self, line: usize) -> (&str, &str) {
        let whole = &self.text[self.line_start(line)..self.line_start(line + 1)];
        let ending = match line < self.breaks.len() {
            true => 1 + usize::from(whole.ends_with("\r\n")),
            false => 0,
        };
        whole.split_at(whole.len() - ending)
    }

    /// The ending for a new line beside `line`.
    pub(crate) fn ending_near(&self, line: usize) -> &str {
        match self.breaks.len().checked_sub(1) {
            Some(last) => self.line(line.min(last)).1,
            None => "\n",
        }
    }

    /// The document that `rewrite` describes. What it keeps is copied, never encoded again.
    pub(crate) fn rewritten(&self, rewrite: &Rewrite) -> Result<Self, Unencodable> {
        let edges = rewrite
            .kept
            .iter()
            .flat_map(|(_, range)| [range.start, range.end]);
        let edges = self.byte_offsets(edges);
        let mut bytes = self.bytes[..self.form.mark_len].to_vec();
        let insert = |text, bytes: &mut Vec<u8>| {
            encode(self.encoding, text, bytes).map_err(|character| Unencodable {
                character,
                encoding: self.encoding.name(),
            })
        };
        let mut inserted = 0;
        for (&(before, _), &[start, end]) in rewrite.kept.iter().zip(edges.as_chunks().0) {
            insert(&rewrite.inserted[inserted..before], &mut bytes)?;
            inserted = before;
            bytes.extend_from_slice(&self.bytes[start..end]);
        }
        insert(&rewrite.inserted[inserted..], &mut bytes)?;
        Ok(Self::decode(bytes, self.form, self.encoding))
    }

    /// Translates ascending offsets in the text to offsets in the bytes.
    fn byte_offsets(&self, offsets: impl Iterator<Item = usize>) -> Vec<usize> {
        let mut offsets = offsets.peekable();
        let mut found = Vec::new();
        let (mut text_at, mut byte_at) = (0, self.form.mark_len);
        pieces(self.encoding, &self.bytes[byte_at..], |piece, bytes| {
            while let Some(offset) = offsets.next_if(|&offset| offset < text_at + piece.len()) {
                found.push(byte_at + (offset - text_at).min(bytes));
            }
            text_at += piece.len();
            byte_at += bytes;
        });
        found.extend(offsets.map(|_| self.bytes.len()));
        found
    }
}
