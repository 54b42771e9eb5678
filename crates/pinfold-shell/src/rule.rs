//! A user's rule.

use std::fmt;
use std::str::FromStr;

/// The leading words of a command, such as `cargo test`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Rule {
    pub(crate) words: Vec<String>,
}

/// Why a text is not a [`Rule`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not a command rule: {cause}")]
pub struct RuleError {
    text: String,
    cause: &'static str,
}

impl FromStr for Rule {
    type Err = RuleError;

    fn from_str(text: &str) -> Result<Self, RuleError> {
        let words: Vec<_> = text.split_whitespace().map(str::to_owned).collect();
        if words.is_empty() {
            let (text, cause) = (text.to_owned(), "it is empty");
            return Err(RuleError { text, cause });
        }
        Ok(Self { words })
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.words.join(" "))
    }
}
