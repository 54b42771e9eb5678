//! Jobs that make more jobs, shared between threads.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

/// Last in, first out: a depth-first walk keeps few folders open.
pub(super) struct Queue<J> {
    state: Mutex<State<J>>,
    changed: Condvar,
}

struct State<J> {
    jobs: Vec<J>,
    running: usize,
    waiting: usize,
}

/// A job under way. Dropping it reports back, so that a panic strands no other thread.
struct Running<'q, J> {
    queue: &'q Queue<J>,
    made: Vec<J>,
}

impl<J> Queue<J> {
    pub(super) fn new(jobs: Vec<J>) -> Self {
        Self {
            state: Mutex::new(State {
                jobs,
                running: 0,
                waiting: 0,
            }),
            changed: Condvar::new(),
        }
    }

    /// Does jobs until none is left and none is running.
    pub(super) fn drain(&self, mut work: impl FnMut(J) -> Vec<J>) {
        while let Some(job) = self.take() {
            let mut running = Running {
                queue: self,
                made: Vec::new(),
            };
            running.made.append(&mut work(job));
        }
    }

    fn take(&self) -> Option<J> {
        let mut state = self.lock();
        while state.jobs.is_empty() && state.running > 0 {
            state.waiting += 1;
            state = self
                .changed
                .wait(state)
                .unwrap_or_else(PoisonError::into_inner);
            state.waiting -= 1;
        }
        let job = state.jobs.pop()?;
        state.running += 1;
        Some(job)
    }

    fn lock(&self) -> MutexGuard<'_, State<J>> {
        pinfold_policy::lock(&self.state)
    }
}

impl<J> Drop for Running<'_, J> {
    fn drop(&mut self) {
        let mut state = self.queue.lock();
        state.jobs.append(&mut self.made);
        state.running -= 1;
        if state.waiting > 0 {
            self.queue.changed.notify_all();
        }
    }
}
