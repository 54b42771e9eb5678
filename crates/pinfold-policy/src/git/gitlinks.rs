//! The submodules that each index names.
//!
//! `git status` runs git in every one of them, so they count even where no folder is searched.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::index;
use crate::disk::{Stamp, read_regular};

const LARGEST_INDEX: u64 = 512 << 20;
const FILE_TYPE: u32 = 0o170_000;
const GITLINK: u32 = 0o160_000;

/// By index. It outlasts a policy: an index changes often, and its submodules seldom do.
#[derive(Debug, Default)]
pub(crate) struct Gitlinks(BTreeMap<PathBuf, Reading>);

#[derive(Debug)]
struct Reading {
    stamp: Stamp,
    /// `None` when the index cannot be understood.
    names: Option<Vec<PathBuf>>,
}

impl Gitlinks {
    /// Relative to the work tree, as they were when the index was last read.
    pub(super) fn of(&mut self, index: PathBuf) -> &[PathBuf] {
        let reading = self
            .0
            .entry(index)
            .or_insert_with_key(|index| Reading::of(index));
        reading.names.as_deref().unwrap_or_default()
    }

    /// Reads the indexes that were written, and says whether their submodules differ.
    pub(crate) fn have_changed(&mut self) -> bool {
        let mut have_changed = false;
        for (index, reading) in &mut self.0 {
            if reading.stamp.is_stale(index) || index.is_symlink() {
                let earlier = std::mem::replace(reading, Reading::of(index));
                have_changed |= earlier.names != reading.names;
            }
        }
        have_changed
    }

    pub(crate) fn retain(&mut self, is_wanted: impl Fn(&Path) -> bool) {
        self.0.retain(|index, _| is_wanted(index));
    }

    pub(crate) fn unreadable(&self) -> impl Iterator<Item = &Path> {
        let readings = self.0.iter();
        readings
            .filter(|(_, reading)| reading.names.is_none())
            .map(|(index, _)| &**index)
    }
}

impl Reading {
    fn of(path: &Path) -> Self {
        let stamp = Stamp::of(path);
        let names = match read_regular(path, LARGEST_INDEX) {
            // SHA-1 or SHA-256. The wrong guess fails at once.
            Ok(content) => [20, 32]
                .into_iter()
                .filter_map(|hash_length| gitlinks(&content, hash_length))
                .reduce(|one, other| [one, other].concat()),
            Err(error) => (error.kind() == ErrorKind::NotFound).then(Vec::new),
        };
        Self { stamp, names }
    }
}

fn gitlinks(content: &[u8], hash_length: usize) -> Option<Vec<PathBuf>> {
    let mut names = Vec::new();
    index::read(content, hash_length, |name, cached| {
        if cached.mode & FILE_TYPE == GITLINK {
            names.push(name.to_owned());
        }
    })?;
    Some(names)
}
