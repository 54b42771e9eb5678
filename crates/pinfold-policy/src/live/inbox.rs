//! Where one policy's events wait for it.

use std::path::PathBuf;
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use super::lock;

/// Past this, it is cheaper to look at everything again than to remember what happened.
const MOST_EVENTS: usize = 8192;

/// A name was bound or unbound, or a file that was read has been written.
#[derive(Debug)]
pub(super) struct Event {
    pub(super) path: PathBuf,
    pub(super) is_dir: bool,
}

#[derive(Debug, Default)]
pub(super) struct Mail {
    pub(super) events: Vec<Event>,
    /// Some events are missing.
    pub(super) overflowed: bool,
}

#[derive(Debug, Default)]
pub(super) struct Inbox {
    /// With a flag that ends the next wait.
    mail: Mutex<(Mail, bool)>,
    bell: Condvar,
}

impl Inbox {
    /// `None` says that events were lost.
    pub(super) fn deliver(&self, event: Option<Event>) {
        let (mail, rung) = &mut *lock(&self.mail);
        match event.filter(|_| mail.events.len() < MOST_EVENTS) {
            Some(event) => mail.events.push(event),
            None => mail.overflowed = true,
        }
        if !std::mem::replace(rung, true) {
            self.bell.notify_all();
        }
    }

    pub(super) fn take(&self) -> Mail {
        std::mem::take(&mut lock(&self.mail).0)
    }

    pub(super) fn wake(&self) {
        lock(&self.mail).1 = true;
        self.bell.notify_all();
    }

    /// Waits for an event or a call of [`Self::wake`], at most for `patience`.
    pub(super) fn wait(&self, patience: Duration) {
        let quiet = |(_, rung): &mut (Mail, bool)| !*rung;
        if let Ok((mut mail, _)) = self
            .bell
            .wait_timeout_while(lock(&self.mail), patience, quiet)
        {
            mail.1 = false;
        }
    }
}
