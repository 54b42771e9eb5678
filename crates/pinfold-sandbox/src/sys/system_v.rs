//! System V IPC objects.

use std::mem::zeroed;
use std::ptr::null_mut;

use libc::{IPC_CREAT, IPC_PRIVATE, IPC_RMID, IPC_STAT};
use rustix::io::Result;
use serde::{Deserialize, Serialize};

use super::notify::outcome;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Kind {
    Memory,
    Semaphores,
    Queue,
}

/// The kernel counts ids up, so one is not used again until tens of thousands have been.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Object {
    pub(crate) kind: Kind,
    pub(crate) id: i32,
}

impl Object {
    /// A new object with no key.
    pub(crate) fn create(kind: Kind, size: u64, flags: i32) -> Result<Self> {
        let flags = flags | IPC_CREAT;
        // SAFETY: these calls take only numbers.
        let id = unsafe {
            match kind {
                Kind::Memory => libc::shmget(IPC_PRIVATE, size as usize, flags),
                Kind::Semaphores => libc::semget(IPC_PRIVATE, size as i32, flags),
                Kind::Queue => libc::msgget(IPC_PRIVATE, flags),
            }
        };
        outcome(id.into()).map(|_| Self { kind, id })
    }

    pub(crate) fn exists(self) -> bool {
        // SAFETY: each struct holds only integers, and is the one that its call fills in.
        let returned = unsafe {
            match self.kind {
                Kind::Memory => libc::shmctl(self.id, IPC_STAT, &mut zeroed()),
                Kind::Semaphores => libc::semctl(self.id, 0, libc::GETVAL),
                Kind::Queue => libc::msgctl(self.id, IPC_STAT, &mut zeroed()),
            }
        };
        outcome(returned.into()) != Err(rustix::io::Errno::INVAL)
    }

    pub(crate) fn remove(self) {
        // SAFETY: this command reads and writes no memory.
        unsafe {
            match self.kind {
                Kind::Memory => libc::shmctl(self.id, IPC_RMID, null_mut()),
                Kind::Semaphores => libc::semctl(self.id, 0, IPC_RMID),
                Kind::Queue => libc::msgctl(self.id, IPC_RMID, null_mut()),
            }
        };
    }
}
