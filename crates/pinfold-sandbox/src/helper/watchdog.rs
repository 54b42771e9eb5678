//! Holds a sandbox's commands to their limits on memory and processes.
//!
//! Control groups would do this exactly, but an ordinary user seldom has one to write to. So the
//! kernel caps each process, and the supervisor watches their sum.

use std::io;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Resource, Rlimit, getrlimit, setrlimit};

use super::processes::{self, Usage};
use crate::Limits;
use crate::protocol::Exceeded;

const INTERVAL: Duration = Duration::from_millis(20);

pub(super) struct Watchdog {
    limits: Limits,
    /// `None` when there is nothing to watch.
    due: Option<Instant>,
}

impl Watchdog {
    pub(super) fn new(limits: Limits) -> Self {
        let is_needed = limits.max_memory.is_some() || limits.max_processes.is_some();
        Self {
            limits,
            due: is_needed.then(Instant::now),
        }
    }

    /// Caps the calling warden, and so each process that it starts.
    pub(super) fn restrain(&self) -> io::Result<()> {
        match self.limits.max_memory {
            Some(bytes) if cfg!(target_os = "linux") => lower(Resource::Data, bytes),
            _ => Ok(()),
        }
    }

    pub(super) fn next_round(&self) -> Option<Duration> {
        self.due
            .map(|due| due.saturating_duration_since(Instant::now()))
    }

    /// When a round is due and a limit is passed: the warden whose command holds the most.
    pub(super) fn patrol(&mut self, wardens: impl Iterator<Item = Pid>) -> Option<(Pid, Exceeded)> {
        let started = Instant::now();
        self.due.filter(|&due| due <= started)?;
        let trees: Vec<_> = wardens
            .map(|warden| (warden, processes::descendants(warden)))
            .collect();
        // The rough count takes a page that forked processes share once for each of them.
        let culprit = self
            .culprit(&trees, false)
            .and_then(|_| self.culprit(&trees, true));
        // However many processes there are, watching them takes at most a tenth of a core.
        self.due = Some(Instant::now() + INTERVAL.max(started.elapsed() * 9));
        culprit
    }

    fn culprit(&self, trees: &[(Pid, Vec<Pid>)], exact: bool) -> Option<(Pid, Exceeded)> {
        let usages: Vec<(Pid, Vec<Usage>)> = trees
            .iter()
            .map(|(warden, tree)| {
                (
                    *warden,
                    tree.iter()
                        .map(|&process| processes::usage(process, exact))
                        .collect(),
                )
            })
            .collect();
        let largest_over = |limit: Option<u64>, measure: fn(&Usage) -> u64| {
            let totals = usages
                .iter()
                .map(|(warden, tree)| (*warden, tree.iter().map(measure).sum::<u64>()));
            let is_over = totals.clone().map(|(_, total)| total).sum::<u64>() > limit?;
            totals
                .max_by_key(|&(_, total)| total)
                .filter(|_| is_over)
                .map(|(warden, _)| warden)
        };
        let memory = largest_over(self.limits.max_memory, |usage| usage.memory);
        let processes = largest_over(self.limits.max_processes, |usage| usage.threads);
        (memory.map(|warden| (warden, Exceeded::Memory)))
            .or(processes.map(|warden| (warden, Exceeded::Processes)))
    }
}

/// Lowers both the soft and the hard limit, so that no command can raise it again.
pub(crate) fn lower(resource: Resource, to: u64) -> io::Result<()> {
    let Rlimit { current, maximum } = getrlimit(resource);
    let cap = |limit: Option<u64>| Some(limit.map_or(to, |limit| limit.min(to)));
    Ok(setrlimit(
        resource,
        Rlimit {
            current: cap(current),
            maximum: cap(maximum),
        },
    )?)
}
