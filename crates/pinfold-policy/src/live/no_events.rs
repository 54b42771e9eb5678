//! Where there is no inotify, every change is found by looking.

use std::io;
use std::path::Path;
use std::sync::Arc;

use super::inbox::Inbox;
use crate::disk::Interest;

#[derive(Debug)]
pub(super) struct Subscription;

pub(super) fn subscribe(_: &Path, _: Interest, _: &Arc<Inbox>) -> io::Result<Subscription> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(super) fn deliver_pending() {}
