//! Paths as the store spells them.

use std::borrow::{Borrow, Cow};
use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fmt::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use serde::{Deserialize, Serialize};

/// A path from the workspace, an absolute one, or a link's target. A folder sorts before what it holds.
///
/// It is stored as text, with `%XX` for a percent sign and for bytes that are not UTF-8.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(from = "String")]
pub(crate) struct Name(OsString);

impl Name {
    pub(crate) fn new(path: impl Into<OsString>) -> Self {
        Self(path.into())
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.as_ref()
    }

    /// Whether it is one of `tops`, or lies beneath one.
    pub(crate) fn is_beneath(&self, tops: &HashSet<Self>) -> bool {
        (self.path().ancestors()).any(|above| tops.contains(above.as_os_str()))
    }

    fn encoded(&self) -> Cow<'_, str> {
        if let Some(plain) = self.0.to_str().filter(|text| !text.contains('%')) {
            return plain.into();
        }
        let mut text = String::new();
        for chunk in self.0.as_bytes().utf8_chunks() {
            text += &chunk.valid().replace('%', "%25");
            chunk
                .invalid()
                .iter()
                .for_each(|byte| _ = write!(text, "%{byte:02X}"));
        }
        text.into()
    }
}

impl Serialize for Name {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.encoded())
    }
}

impl From<String> for Name {
    fn from(text: String) -> Self {
        let Some((first, rest)) = text.split_once('%') else {
            return Self(text.into());
        };
        let mut bytes = Vec::from(first);
        for piece in rest.split('%') {
            let (digits, plain) = piece.split_at_checked(2).unwrap_or(("", piece));
            bytes.extend(
                u8::from_str_radix(digits, 16)
                    .into_iter()
                    .chain(plain.bytes()),
            );
        }
        Self(OsString::from_vec(bytes))
    }
}

impl Borrow<OsStr> for Name {
    fn borrow(&self) -> &OsStr {
        &self.0
    }
}

/// Quoted and escaped if it holds anything that a terminal would not simply print.
impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = format!("{:?}", self.0);
        let is_plain = |text: &&str| quoted.len() == text.len() + 2;
        f.write_str(self.0.to_str().filter(is_plain).unwrap_or(&quoted))
    }
}
