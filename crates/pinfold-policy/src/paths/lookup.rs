//! Compares resolved paths as bytes. A search asks about every file, and `Path` parses each time.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The form in which paths are compared. macOS ignores letter case unless told otherwise.
pub(super) fn key(path: &Path) -> Cow<'_, OsStr> {
    let bytes = path.as_os_str().as_bytes();
    let is_untidy =
        |at: usize| matches!(bytes[at + 1..], [] | [b'/', ..] | [b'.'] | [b'.', b'/', ..]);
    let tidy = match memchr::memchr_iter(b'/', bytes).any(is_untidy) {
        true => Cow::Owned(path.components().collect::<PathBuf>().into()),
        false => Cow::Borrowed(path.as_os_str()),
    };
    match cfg!(target_os = "macos") {
        true => Cow::Owned(tidy.to_string_lossy().to_lowercase().into()),
        false => tidy,
    }
}

/// A key, and the keys of the folders above it.
pub(super) fn lineage(key: &OsStr) -> impl Iterator<Item = &OsStr> {
    let bytes = key.as_bytes();
    let above = memchr::memrchr_iter(b'/', bytes).map(|at| OsStr::from_bytes(&bytes[..at.max(1)]));
    std::iter::once(key).chain(above)
}

pub(super) fn is_within(path: &Path, folder: &Path) -> bool {
    let folder = folder.as_os_str().as_bytes();
    let rest = path.as_os_str().as_bytes().strip_prefix(folder);
    rest.is_some_and(|rest| folder == b"/" || matches!(rest, [] | [b'/', ..]))
}

/// Whether a name beneath `folder`, on the way to `path`, starts with a dot.
pub(super) fn has_dotted_name(path: &Path, folder: &Path) -> bool {
    let beneath = path
        .as_os_str()
        .as_bytes()
        .get(folder.as_os_str().len() - 1..)
        .unwrap_or_default();
    memchr::memchr_iter(b'/', beneath).any(|at| beneath.get(at + 1) == Some(&b'.'))
}

/// Rules out nearly every key that is not in a set, by its length and last byte.
#[derive(Debug)]
pub(super) struct Sieve([u64; 256]);

impl Sieve {
    pub(super) fn new<'k>(keys: impl IntoIterator<Item = &'k OsString>) -> Self {
        let mut sieve = Self([0; 256]);
        for key in keys {
            let (row, bit) = Self::place(key);
            sieve.0[row] |= bit;
        }
        sieve
    }

    pub(super) fn may_hold(&self, key: &OsStr) -> bool {
        let (row, bit) = Self::place(key);
        self.0[row] & bit != 0
    }

    fn place(key: &OsStr) -> (usize, u64) {
        let last = key.as_bytes().last().copied().unwrap_or_default();
        (last.into(), 1 << (key.len() % 64))
    }
}
