//! Which steps have been taken back. A draft has to know that for longer than the steps are kept.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::Path;

use super::history::History;
use super::store::{Store, create_private, numbers_in};

/// Holds an empty file for each, in a store that has been asked to keep them.
const UNDONE: &str = "undone";

pub(super) fn keep(store: &Store) -> io::Result<()> {
    create_private(&store.path.join(UNDONE))
}

pub(super) fn is_kept(store: &Path) -> bool {
    store.join(UNDONE).exists()
}

/// Brings the files up to date with the steps that are on record, and returns all.
pub(super) fn update(history: &History<'_>) -> io::Result<HashSet<u64>> {
    let folder = history.store.path.join(UNDONE);
    let mut undone = HashSet::from_iter(numbers_in(&folder)?);
    for (id, numbers) in history.steps() {
        let file = folder.join(id.to_string());
        if numbers.iter().all(|&it| history.is_undone(it)) {
            if undone.insert(id) && is_kept(&history.store.path) {
                File::create(file)?;
            }
        } else if undone.remove(&id) {
            fs::remove_file(file)?;
        }
    }
    Ok(undone)
}
