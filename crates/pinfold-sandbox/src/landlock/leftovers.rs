//! What commands make on the host outside the roots, and that goes when the session does.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::Path;
use std::sync::{Arc, Mutex, Weak};

use serde::{Deserialize, Serialize};

use super::Request;
use super::exact::Identity;
use crate::helper::folder;
use crate::keeper::Keeper;
use crate::sys::system_v::Object;
use crate::{backend, lock};

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Leftover {
    /// An entry of `/tmp` or `/dev/shm`.
    Entry(OsString, Identity),
    Object(Object),
}

impl Leftover {
    fn exists(&self) -> bool {
        match self {
            Self::Entry(path, identity) => identity.is_at(Path::new(path)),
            Self::Object(object) => object.exists(),
        }
    }
}

/// Dropping it removes all that it lists.
#[derive(Default)]
pub(super) struct List(HashSet<Leftover>);

impl List {
    pub(super) fn add(&mut self, leftover: Leftover) {
        // Forgets what has been removed, just often enough that the table need not grow.
        if self.0.len() == self.0.capacity() {
            self.0.retain(Leftover::exists);
        }
        self.0.insert(leftover);
    }
}

impl Drop for List {
    fn drop(&mut self) {
        for leftover in self.0.drain().filter(Leftover::exists) {
            match leftover {
                Leftover::Entry(path, _) if std::fs::remove_file(&path).is_ok() => {}
                Leftover::Entry(path, _) => drop(folder::remove(Path::new(&path))),
                Leftover::Object(object) => object.remove(),
            }
        }
    }
}

/// The host and the keeper each have the list, so it is acted on whichever of them is killed.
pub(super) struct Leftovers {
    list: Mutex<List>,
    keeper: Weak<Keeper>,
}

impl Leftovers {
    pub(super) fn new(keeper: &Arc<Keeper>) -> Arc<Self> {
        Arc::new(Self {
            list: Mutex::default(),
            keeper: Arc::downgrade(keeper),
        })
    }

    pub(super) fn remove_all(&self) {
        *lock(&self.list) = List::default();
    }

    pub(super) fn add(&self, leftover: Leftover) {
        lock(&self.list).add(leftover.clone());
        if let Some(keeper) = self.keeper.upgrade() {
            let request = backend::Request::Landlock(Request::Remove(leftover));
            let _ = keeper.ask::<()>(request, &[]);
        }
    }
}
