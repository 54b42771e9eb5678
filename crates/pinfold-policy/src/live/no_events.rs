//! Where there is no inotify, every change is found by looking.

use std::io;
use std::path::Path;
use std::sync::Arc;

use super::inbox::Inbox;

#[derive(Debug)]
pub(super) struct Subscription;

pub(super) fn subscribe(_path: &Path, _inbox: &Arc<Inbox>) -> io::Result<Subscription> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(super) fn deliver_pending() {}
