//! Bounds the store: drops the oldest steps, and the stores of forgotten workspaces.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::path::Path;
use std::time::Duration;

use super::history::History;
use super::store::Store;
use super::undone;

/// Pruning reads every header, so it waits for this long, or for a sixteenth of the size limit.
const INTERVAL: Duration = Duration::from_secs(60 * 60);

/// Someone who walks away for a day finds every step there, however large.
const GUARANTEED: Duration = Duration::from_secs(24 * 60 * 60);

/// The store gives way until the disk has a twentieth of its size free, or this much.
const AMPLE_FREE_BYTES: u64 = 5 << 30;

pub(super) fn is_due(store: &Store, unpruned_bytes: u64) -> bool {
    let interval = INTERVAL.min(store.limits.max_age);
    age(&store.path.join("pruned")).is_none_or(|age| age >= interval)
        || unpruned_bytes >= store.limits.max_total_bytes / 16
}

pub(super) fn prune(store: &Store) -> io::Result<()> {
    let (lock, limits) = (store.lock()?, store.limits);
    let history = History::load(store, &lock)?;
    let total = history.segments.values().map(|it| it.bytes).sum::<u64>();
    let mut excess = total
        .saturating_sub(limits.max_total_bytes)
        .max(shortfall(&store.path)?);
    let mut kept = HashSet::<u64>::from_iter(history.segments.keys().copied());
    for (_, numbers) in history.steps().into_iter().skip(1).rev() {
        let age = history.segments[&numbers[0]].age();
        let is_open = numbers.iter().any(|it| history.open.contains_key(it));
        if is_open || !(age > limits.max_age || (excess > 0 && age > GUARANTEED)) {
            break;
        }
        for number in numbers {
            excess = excess.saturating_sub(history.segments[&number].bytes);
            kept.remove(&number);
        }
    }
    // With them go the folders that a kill left without records. Their processes may be at it too.
    for number in store.numbers()?.into_iter().filter(|it| !kept.contains(it)) {
        let _ = store.segment(number).and_then(|it| it.remove());
    }
    remove_forgotten(store)?;
    File::create(store.path.join("pruned")).map(drop)
}

/// How much has to go for the disk to have room again.
fn shortfall(path: &Path) -> io::Result<u64> {
    let disk = rustix::fs::statvfs(path)?;
    let [size, free] = [disk.f_blocks, disk.f_bavail].map(|it| it.saturating_mul(disk.f_frsize));
    Ok((size / 20).min(AMPLE_FREE_BYTES).saturating_sub(free))
}

fn remove_forgotten(store: &Store) -> io::Result<()> {
    for entry in std::fs::read_dir(store.path.parent().unwrap_or(&store.path))? {
        let path = entry?.path();
        let lock = path.join("lock");
        // Its own settings may keep its steps for longer than these do.
        let limit = store.limits.max_age.max(super::Limits::default().max_age);
        let name = path.file_name().unwrap_or_default().as_encoded_bytes();
        if path != store.path
            && name.iter().all(|it| it.is_ascii_hexdigit() || *it == b'-')
            && age(&lock).is_some_and(|age| age > limit)
            && let Ok(lock) = File::open(lock)
            && lock.try_lock().is_ok()
        {
            if !undone::is_kept(&path) {
                std::fs::remove_dir_all(path)?;
                continue;
            }
            // A draft knows its steps by number, so the count in the lock's file stays too.
            let bulk = ["segments", "scan"].map(|it| path.join(it));
            (bulk.iter().filter(|it| it.exists())).try_for_each(std::fs::remove_dir_all)?;
        }
    }
    Ok(())
}

fn age(file: &Path) -> Option<Duration> {
    let modified = file.metadata().ok()?.modified().ok()?;
    Some(modified.elapsed().unwrap_or_default())
}
