//! Visits a tree's folders on every core.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Condvar, Mutex, PoisonError};

use pinfold_files::Dir;
use rustix::fs::FileType;
use rustix::io::Errno;

use crate::lock;

/// More only wait for the file system's journal.
const MOST_THREADS: usize = 8;

pub(super) type Listing = Vec<(OsString, FileType)>;

struct Queue<J> {
    due: Vec<J>,
    running: usize,
    failure: Option<io::Error>,
}

/// Runs `work` on each of the jobs and on those that it adds, and collects what it finds.
pub(super) fn in_parallel<J: Send, T: Send>(
    due: Vec<J>,
    work: impl Fn(J, &mut Vec<J>, &mut Vec<T>) -> io::Result<()> + Sync,
) -> io::Result<Vec<T>> {
    let (running, failure) = (0, None);
    let queue = Mutex::new(Queue {
        due,
        running,
        failure,
    });
    let changed = Condvar::new();
    let worker = || {
        let (mut added, mut found) = (Vec::new(), Vec::new());
        loop {
            let is_idle = |it: &mut Queue<J>| it.due.is_empty() && it.running > 0;
            let waited = changed.wait_while(lock(&queue), is_idle);
            let mut state = waited.unwrap_or_else(PoisonError::into_inner);
            let Some(job) = state.due.pop() else {
                return found;
            };
            state.running += 1;
            drop(state);

            let outcome = work(job, &mut added, &mut found);
            let mut state = lock(&queue);
            state.running -= 1;
            state.due.append(&mut added);
            state.failure = state.failure.take().or(outcome.err());
            if state.failure.is_some() {
                state.due.clear();
            }
            changed.notify_all();
        }
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let found = std::thread::scope(|scope| {
        let start = |_| std::thread::Builder::new().spawn_scoped(scope, worker).ok();
        let others = Vec::from_iter((1..threads.min(MOST_THREADS)).filter_map(start));
        let mut found = worker();
        for other in others {
            found.extend(
                other
                    .join()
                    .unwrap_or_else(|it| std::panic::resume_unwind(it)),
            );
        }
        found
    });
    let failure = lock(&queue).failure.take();
    failure.map_or(Ok(found), Err)
}

pub(super) fn list(folder: &Dir) -> io::Result<Listing> {
    let mut listing = Vec::new();
    (folder.dir("")?).list(|name, kind| listing.push((name.to_owned(), kind)))?;
    Ok(listing)
}

/// Whether a name is one under which Pinfold writes, and which a kill may have left.
pub(super) fn is_temporary(name: &OsStr) -> bool {
    [".pinfold-tmp-", ".pinfold-held-"]
        .iter()
        .any(|start| name.as_bytes().starts_with(start.as_bytes()))
}

/// `None` if nothing is there, short of following a symlink.
pub(super) fn present<T>(found: io::Result<T>) -> io::Result<Option<T>> {
    match found {
        Err(error) => match Errno::from_io_error(&error) {
            Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
            _ => Err(error),
        },
        found => found.map(Some),
    }
}

/// Makes an error name the `path` that it is about.
pub(super) fn about(path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |cause| io::Error::new(cause.kind(), format!("{path:?}: {cause}"))
}
