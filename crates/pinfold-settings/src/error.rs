//! The one error of this crate.

use std::fmt;
use std::path::Path;

use pinfold_policy::Source;

use crate::visible;

/// Settings that cannot be used or saved. It displays as one line: the place, then the cause.
#[derive(Clone, Debug)]
pub struct Error {
    message: String,
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn new(cause: impl fmt::Display) -> Self {
        Self {
            message: visible(&cause.to_string()).into_owned(),
        }
    }

    pub(crate) fn at(source: &Source, cause: impl fmt::Display) -> Self {
        match source {
            Source::Default | Source::Library => Self::new(cause),
            _ => Self::new(format_args!("{source}: {cause}")),
        }
    }

    pub(crate) fn in_file(path: &Path, cause: impl fmt::Display) -> Self {
        Self::new(format_args!("{}: {cause}", path.display()))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Quotes the user's text in a message, cut short when it is long.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("`{}…`", &text[..end]),
        None => format!("`{text}`"),
    }
}

/// The candidate whose name is spelled most like `text`.
pub(crate) fn nearest<T>(
    text: &str,
    candidates: impl IntoIterator<Item = (impl AsRef<str>, T)>,
) -> Option<T> {
    let text = text.chars().take(80).collect::<String>().to_lowercase();
    candidates
        .into_iter()
        .map(|(name, item)| (-strsim::jaro_winkler(&text, name.as_ref()), item))
        .min_by(|(a, _), (b, _)| a.total_cmp(b))
        .map(|(_, item)| item)
}
