//! A document's text with `\n` for every line ending, which is what edits are matched against.

use std::borrow::Cow;

use crate::text::Document;

pub(super) struct Flat<'d> {
    pub(super) text: Cow<'d, str>,
    /// Where `text` has a `\n` that stands for two bytes.
    shortened: Vec<usize>,
    pub(super) is_verbatim: bool,
}

impl<'d> Flat<'d> {
    pub(super) fn new(document: &'d Document) -> Self {
        let mut flat = Self {
            is_verbatim: false,
            ..Self::verbatim(document)
        };
        if let Some((first, rest)) = document.text().split_once('\r') {
            let mut text = String::with_capacity(document.text().len());
            text.push_str(first);
            for piece in rest.split('\r') {
                match piece.starts_with('\n') {
                    true => flat.shortened.push(text.len()),
                    false => text.push('\n'),
                }
                text.push_str(piece);
            }
            flat.text = text.into();
        }
        flat
    }

    /// The text with its endings as they are.
    pub(super) fn verbatim(document: &'d Document) -> Self {
        Self {
            text: document.text().into(),
            shortened: Vec::new(),
            is_verbatim: true,
        }
    }

    /// An offset here as an offset in the document's text. It never splits a CRLF.
    pub(super) fn offset(&self, flat: usize) -> usize {
        flat + self.shortened.partition_point(|&at| at < flat)
    }
}
