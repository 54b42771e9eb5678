//! A message from the user.

use std::io::{self, Read};
use std::path::Path;

use encoding_rs::UTF_8;
use pinfold_model::Part;

use super::image::{LARGEST_FILE, fit, image_parts};

/// Text and images for the model. A string converts into one.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Prompt(pub(crate) Vec<Part>);

impl Prompt {
    /// A prompt of text alone.
    pub fn new(text: impl Into<String>) -> Self {
        Self(vec![Part::text(text)])
    }

    /// A prompt from a text file in UTF-8, or in UTF-16 with a byte order mark. Bytes that are
    /// not valid become U+FFFD.
    pub fn from_saved_text(bytes: &[u8]) -> Self {
        Self::new(with_line_feeds(&UTF_8.decode(bytes).0).trim_end())
    }

    /// Adds an image, given its type (such as `image/png`) and its file's bytes. One that is
    /// too large for models is scaled down, and one that cannot be read becomes a note.
    pub fn image(mut self, media_type: &str, bytes: &[u8]) -> Self {
        self.0.extend(image_parts(media_type, bytes));
        self
    }

    /// Adds the image in a file that the user has named, whatever the policy says of it. One that
    /// cannot be read is an error. It blocks.
    pub fn image_file(mut self, path: impl AsRef<Path>) -> io::Result<Self> {
        let (file, mut bytes) = (std::fs::File::open(path)?, Vec::new());
        file.take(LARGEST_FILE as u64 + 1).read_to_end(&mut bytes)?;
        self.0.extend(fit(&bytes).map_err(io::Error::other)?);
        Ok(self)
    }

    /// Whether a file's name is that of an image which models take.
    pub fn is_image_name(path: impl AsRef<Path>) -> bool {
        let extension = path.as_ref().extension().unwrap_or_default();
        (["png", "jpg", "jpeg", "gif", "webp"].iter()).any(|it| extension.eq_ignore_ascii_case(it))
    }

    /// Adds all of another prompt.
    pub fn and(mut self, more: impl Into<Self>) -> Self {
        self.0.extend(more.into().0);
        self.0
            .retain(|it| !matches!(it, Part::Text { text } if text.is_empty()));
        self
    }

    /// The prompt's text.
    pub fn text(&self) -> String {
        Part::join_text(&self.0)
    }

    pub(crate) fn is_blank(&self) -> bool {
        (self.0.iter()).all(|it| matches!(it, Part::Text { text } if text.trim().is_empty()))
    }
}

impl<T: Into<String>> From<T> for Prompt {
    fn from(text: T) -> Self {
        Self::new(text)
    }
}

pub(crate) fn with_line_feeds(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}
