//! Files as text, whatever their encoding and line endings.

mod document;
mod encoding;
mod stream;

pub(crate) use document::{Document, Rewrite, Unencodable};
pub(crate) use encoding::{HEAD, is_plain_utf8};
pub(crate) use stream::{Decoded, Lines, Source, shorten};
