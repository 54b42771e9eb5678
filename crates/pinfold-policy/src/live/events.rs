//! The kernel's events about folders and files.
//!
//! A user may have only 128 inotify instances, so every policy in the process shares one, and one
//! thread reads it.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use super::inbox::{Event, Inbox};
use super::lock;
use crate::disk::Interest;

static HUB: Mutex<Option<Hub>> = Mutex::new(None);

struct Hub {
    inotify: Arc<OwnedFd>,
    /// By watch descriptor, which is one for all who watch the same inode.
    subscribers: HashMap<i32, Vec<Arc<Subscriber>>>,
}

#[derive(Debug)]
struct Subscriber {
    path: PathBuf,
    interest: Interest,
    inbox: Arc<Inbox>,
}

/// Events about one path are delivered until this is dropped.
#[derive(Debug)]
pub(super) struct Subscription {
    descriptor: i32,
    subscriber: Arc<Subscriber>,
}

/// Reports the names that come and go in a folder, or the writes to a file.
pub(super) fn subscribe(
    path: &Path,
    interest: Interest,
    inbox: &Arc<Inbox>,
) -> io::Result<Subscription> {
    let mut hub = lock(&HUB);
    let hub = match &mut *hub {
        Some(hub) => hub,
        none => none.insert(Hub::start()?),
    };
    let add = |flags| inotify::add_watch(&hub.inotify, path, flags | WatchFlags::DONT_FOLLOW);
    // Writes to the files in a folder are left out: a build makes millions.
    let names = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
    let descriptor = match add(names | WatchFlags::ONLYDIR) {
        Err(rustix::io::Errno::NOTDIR) => add(WatchFlags::MODIFY | WatchFlags::ATTRIB),
        added => added,
    }?;
    let subscriber = Arc::new(Subscriber {
        path: path.to_owned(),
        interest,
        inbox: inbox.clone(),
    });
    let others = hub.subscribers.entry(descriptor).or_default();
    others.push(subscriber.clone());
    Ok(Subscription {
        descriptor,
        subscriber,
    })
}

/// Returns once every event up to now is in its inbox.
pub(super) fn deliver_pending() {
    let Some(hub) = &mut *lock(&HUB) else {
        return;
    };
    let mut buffer = [MaybeUninit::uninit(); 4096];
    let mut reader = inotify::Reader::new(&*hub.inotify, &mut buffer);
    while let Ok(event) = reader.next() {
        if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
            let everyone = hub.subscribers.values().flatten();
            everyone.for_each(|subscriber| subscriber.inbox.deliver(None));
        }
        let name = (event.file_name()).map(|name| OsStr::from_bytes(name.to_bytes()));
        for subscriber in hub.subscribers.get(&event.wd()).into_iter().flatten() {
            if let (Interest::Only(names), Some(name)) = (&subscriber.interest, name)
                && !names.contains(name)
            {
                continue;
            }
            let mut path = subscriber.path.clone();
            path.extend(name);
            // A watch that the kernel ends has to be set up again, as for a new folder.
            let is_dir = event
                .events()
                .intersects(ReadFlags::ISDIR | ReadFlags::IGNORED);
            subscriber.inbox.deliver(Some(Event { path, is_dir }));
        }
    }
}

impl Hub {
    fn start() -> io::Result<Self> {
        let inotify = Arc::new(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?);
        let readable = inotify.clone();
        let reader = std::thread::Builder::new().name("pinfold-events".into());
        reader.spawn(move || {
            loop {
                // Only a signal can interrupt this, and then there is just nothing to read.
                let _ = poll(&mut [PollFd::new(&*readable, PollFlags::IN)], None);
                deliver_pending();
            }
        })?;
        Ok(Self {
            inotify,
            subscribers: HashMap::new(),
        })
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let Some(hub) = &mut *lock(&HUB) else {
            return;
        };
        let others = hub.subscribers.entry(self.descriptor).or_default();
        others.retain(|other| !Arc::ptr_eq(other, &self.subscriber));
        if others.is_empty() {
            hub.subscribers.remove(&self.descriptor);
            // It is gone already when its folder is.
            let _ = inotify::remove_watch(&hub.inotify, self.descriptor);
        }
    }
}
