//! Spreads many small system calls over the cores.

use std::panic::resume_unwind;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

/// Starting a thread costs as much as a few dozen calls.
const ITEMS_A_THREAD: usize = 64;

/// Beyond this, threads only wait for the file system's locks.
const MOST_THREADS: usize = 8;

static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, |cores| cores.get()));

/// What `work` makes of each item, in no particular order.
pub(super) fn filter_map<'a, T: Sync, U: Send>(
    items: &'a [T],
    work: impl Fn(&'a T) -> Option<U> + Sync,
) -> Vec<U> {
    let threads = match items.len() / ITEMS_A_THREAD {
        0 | 1 => 1,
        worthwhile => worthwhile.min(*CORES).min(MOST_THREADS),
    };
    // Whoever is free takes the next, so a thread that starts late, or never, holds up nothing.
    let next = AtomicUsize::new(0);
    let share = || {
        let taken = std::iter::from_fn(|| items.get(next.fetch_add(1, Ordering::Relaxed)));
        taken.filter_map(&work).collect::<Vec<_>>()
    };
    thread::scope(|scope| {
        let others: Vec<_> = (1..threads)
            .filter_map(|_| thread::Builder::new().spawn_scoped(scope, share).ok())
            .collect();
        let mut made = share();
        for other in others {
            made.extend(other.join().unwrap_or_else(|panic| resume_unwind(panic)));
        }
        made
    })
}

#[test]
fn each_item_is_taken_once() {
    for count in [0, 1, 10_000] {
        let items: Vec<usize> = (0..count).collect();
        let mut odd = filter_map(&items, |&item| (item % 2 == 1).then_some(item));
        odd.sort_unstable();
        assert_eq!(odd, Vec::from_iter((1..count).step_by(2)));
    }
}
