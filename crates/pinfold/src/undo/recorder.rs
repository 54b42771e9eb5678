//! Gives each write to a step, and completes the step's segments.

use std::collections::BTreeSet;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant};

use pinfold_policy::notice::Cause;
use pinfold_policy::{Notice, PathPolicy, Paths, Write};
use rustix::io::Errno;

use super::coverage::{Site, lasting_root};
use super::journal::Journal;
use super::record::Header;
use super::scan::Scan;
use super::store::{Recorded, Store};
use super::writes::Writes;
use super::{Timeline, history, losses, prune};
use crate::lock;

const LONGEST_TITLE: usize = 500;
const MOST_NOTICES: usize = 8;

/// How often an open segment is looked after, while it is busy and once it has gone quiet.
const TICKS: [Duration; 2] = [Duration::from_millis(20), Duration::from_millis(160)];

/// Records what one sandbox's commands and tools change. Clones share the step.
#[derive(Clone)]
pub(crate) struct Recorder {
    /// Says what is writable, and so what is covered.
    paths: Paths,
    shared: Arc<Shared>,
}

struct Shared {
    timeline: Timeline,
    /// The title of a turn that has begun and not yet written. Apart, so that it never waits.
    turn: Mutex<Option<String>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The step that writes go to, those of background jobs too, until the next begins.
    step: Header,
    /// Calls then join the step.
    is_turn: bool,
    /// So long with no write ends the step, where nothing else tells when a turn does.
    pause: Option<Duration>,
    last_write: Option<Instant>,
    /// The steps that it has recorded.
    steps: BTreeSet<u64>,
    calls: usize,
    /// Those of the `calls` that undo must not interrupt.
    tool_calls: usize,
    store: Option<Store>,
    journal: Option<Journal>,
    writes: Writes,
    scan: Scan,
    /// Some command has run with no monitor.
    is_unmonitored: bool,
    is_tended: bool,
    unpruned_bytes: u64,
    notices: Vec<Notice>,
}

/// A call that may write. Dropping it completes the record of what it changed, which blocks.
#[must_use]
pub(crate) struct Call {
    recorder: Recorder,
    is_tool: bool,
}

impl Recorder {
    pub(crate) fn new(timeline: Timeline, origin: &str) -> Self {
        let mut state = State::default();
        state.step.origin = origin.into();
        Self {
            paths: timeline.paths.clone(),
            shared: Arc::new(Shared {
                timeline,
                turn: Mutex::default(),
                state: state.into(),
            }),
        }
    }

    /// For another sandbox, whose writes belong to the same steps.
    pub(crate) fn under(&self, paths: Paths) -> Self {
        let shared = Arc::clone(&self.shared);
        Self { paths, shared }
    }

    pub(crate) fn journal(&self) -> Arc<dyn pinfold_policy::Journal> {
        Arc::new(self.clone())
    }

    /// Makes one step of all calls until the next turn. It touches no file.
    pub(crate) fn begin_turn(&self, prompt: &str) {
        *lock(&self.shared.turn) = Some(prompt.into());
    }

    /// Begins a new step whenever a write follows so long a `pause`.
    pub(crate) fn split_at_pauses(&self, pause: Duration) {
        self.state().pause = Some(pause);
    }

    pub(crate) fn is_quiet_for(&self, time: Duration) -> bool {
        self.state().is_quiet_for(time)
    }

    pub(crate) fn steps(&self) -> BTreeSet<u64> {
        self.state().steps.clone()
    }

    /// Begins a step, unless a turn or another tool call has one under way.
    pub(crate) fn begin(&self, title: &str, is_tool: bool) -> Call {
        let (turn, mut state) = (lock(&self.shared.turn).take(), self.state());
        state.is_turn |= turn.is_some();
        if turn.is_some() || !(state.is_turn || state.tool_calls > 0) {
            let title = turn.as_deref().unwrap_or(title).trim();
            let title = title[..title.floor_char_boundary(LONGEST_TITLE)].to_owned();
            (state.step.step, state.step.title) = (0, title);
        }
        self.cut(&mut state, Carry::OpenFiles);
        state.calls += 1;
        state.tool_calls += usize::from(is_tool);
        let recorder = self.clone();
        Call { recorder, is_tool }
    }

    /// Before a tool of the application's own or, with `is_confined`, of a sandboxed server.
    pub(crate) fn before_foreign_tool(&self, is_confined: bool) -> io::Result<()> {
        let mut state = self.state();
        match is_confined && !state.is_unmonitored {
            true => Ok(()),
            false => self.start_scan(&mut state),
        }
    }

    pub(crate) fn take_notices(&self) -> Vec<Notice> {
        std::mem::take(&mut self.state().notices)
    }

    /// Completes the record, once no process is left to add to it.
    pub(crate) fn close(&self) {
        self.cut(&mut self.state(), Carry::Nothing);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.shared.state)
    }

    fn store(&self, state: &mut State) -> io::Result<Store> {
        if let Some(store) = &state.store {
            return Ok(store.clone());
        }
        let store = self.shared.timeline.store()?;
        history::recover_latest(&store)?;
        Ok(state.store.insert(store).clone())
    }

    fn record(&self, state: &mut State, policy: &PathPolicy, write: Write<'_>) -> io::Result<()> {
        let store = &self.store(state)?;
        if let Some(journal) = &mut state.journal {
            state.writes.closes.report(journal)?;
        }
        // Later writes to a file that is open would pass for the user's, so the step waits for it.
        if state.pause.is_some_and(|it| state.is_quiet_for(it))
            && !state.journal.as_ref().is_some_and(Journal::has_open_files)
        {
            self.cut(state, Carry::Nothing);
            state.step.step = 0;
        }
        let site = Site { policy, store };
        let Some(covered) = state.writes.judge(site, state.journal.as_ref(), write)? else {
            return Ok(());
        };
        state.last_write = Some(Instant::now());
        // What the user has put there is about to be destroyed too, so it needs a record of its own.
        if (state.journal.as_ref()).map_or(Ok(false), |it| covered.follows_the_user(it))? {
            self.cut(state, Carry::Unsettled);
        }
        let journal = match state.journal.take() {
            Some(journal) => journal,
            None => self.start_journal(state, store)?,
        };
        state.writes.record(state.journal.insert(journal), &covered)
    }

    fn start_journal(&self, state: &mut State, store: &Store) -> io::Result<Journal> {
        state.step.time = Header::now();
        let journal = Journal::start(store, &store.lock()?, state.step.clone())?;
        state.step.step = journal.header.step;
        state.steps.insert(state.step.step);
        if !state.is_tended {
            let (paths, shared) = (self.paths.clone(), Arc::downgrade(&self.shared));
            std::thread::Builder::new().spawn(move || tend(&paths, &shared))?;
            state.is_tended = true;
        }
        Ok(journal)
    }

    /// Completes the open segment, if there is one.
    fn cut(&self, state: &mut State, carry: Carry) {
        if let Some((mut journal, store)) = state.journal.take().zip(state.store.clone()) {
            let policy = &self.paths.current();
            let site = Site {
                policy,
                store: &store,
            };
            let completed = (|| {
                state.writes.catch_up(&mut journal)?;
                let pending = match carry {
                    Carry::Nothing => Vec::new(),
                    _ => journal.pending(carry == Carry::Unsettled),
                };
                if pending.is_empty() {
                    state.writes.closes.forget_if(true, "/".as_ref());
                } else {
                    let next = self.start_journal(state, &store)?;
                    let next = state.journal.insert(next);
                    (pending.iter()).try_for_each(|path| next.inherit(&journal, path))?;
                    next.flush()?;
                }
                journal.complete(|entries| state.writes.revise(site, entries))
            })();
            self.conclude(state, site, completed);
        }
        state.writes.reset();
    }

    fn start_scan(&self, state: &mut State) -> io::Result<()> {
        if state.calls == 0 || state.scan.is_running() {
            return Ok(());
        }
        self.cut(state, Carry::Nothing);
        let (policy, store) = (&self.paths.current(), &self.store(state)?);
        state.step.time = Header::now();
        state.scan.start(Site { policy, store }, &mut state.step)?;
        state.steps.insert(state.step.step);
        Ok(())
    }

    fn end_call(&self, is_tool: bool) {
        let mut state = self.state();
        state.calls -= 1;
        state.tool_calls -= usize::from(is_tool);
        self.cut(&mut state, Carry::Unsettled);
        if let Some(store) = &state.store.clone().filter(|_| state.scan.is_running()) {
            let (policy, is_last) = (&self.paths.current(), state.calls == 0);
            let site = Site { policy, store };
            let scanned = state.scan.checkpoint(site, is_last);
            self.conclude(&mut state, site, scanned);
        }
    }

    fn conclude(&self, state: &mut State, site: Site<'_>, completed: io::Result<Recorded>) {
        match completed {
            Ok(recorded) => {
                (losses::notices(site, &recorded).into_iter()).for_each(|it| state.tell(it));
                state.unpruned_bytes += recorded.bytes;
                if !recorded.entries.is_empty() && prune::is_due(site.store, state.unpruned_bytes) {
                    state.unpruned_bytes = 0;
                    // The next attempt makes up for one that fails.
                    let _ = prune::prune(site.store);
                }
            }
            Err(cause) => state.tell(Cause::StepUnrecorded(cause.to_string()).into()),
        }
    }
}

/// What a segment hands on to the next, so that a change that is still to come is not missed.
#[derive(Clone, Copy, PartialEq)]
enum Carry {
    Nothing,
    /// Files that a job holds open, and has not yet written.
    OpenFiles,
    /// Those, and files whose removal was announced and has not happened.
    Unsettled,
}

impl State {
    fn is_quiet_for(&self, time: Duration) -> bool {
        self.last_write.is_none_or(|it| it.elapsed() >= time)
    }

    fn tell(&mut self, notice: Notice) {
        if self.notices.len() < MOST_NOTICES && !self.notices.contains(&notice) {
            self.notices.push(notice);
        }
    }
}

impl pinfold_policy::Journal for Recorder {
    fn before(&self, write: Write<'_>) -> io::Result<()> {
        let policy = self.paths.current();
        let mut lasting = write
            .paths()
            .filter(|it| lasting_root(&policy, it).is_some());
        let path = match (lasting.next(), write) {
            (Some(path), _) => path,
            (None, Write::Replace(path))
                if policy.judge(path).rule == pinfold_policy::Rule::OutsideAllowed =>
            {
                path
            }
            (None, _) => return Ok(()),
        };
        let mut state = self.state();
        if state.scan.is_running() {
            return Ok(());
        }
        self.record(&mut state, &policy, write).map_err(|error| {
            // Programs take these two to be about their own path, and `rm -f` would say nothing.
            let errno = Errno::from_io_error(&error)
                .filter(|it| ![Errno::NOENT, Errno::EXIST].contains(it))
                .unwrap_or(Errno::IO);
            if errno != Errno::XDEV {
                state.tell(policy.notice(Cause::WriteUnkept(error.to_string()), path));
            }
            errno.into()
        })
    }

    fn before_unmonitored(&self) -> io::Result<()> {
        let mut state = self.state();
        state.is_unmonitored = true;
        self.start_scan(&mut state)
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.recorder.end_call(self.is_tool);
    }
}

/// While a segment is open: keeps its journal current, and gives it up to an undo.
fn tend(paths: &Paths, shared: &Weak<Shared>) {
    let mut pause = TICKS[0];
    loop {
        std::thread::sleep(pause);
        let Some(shared) = shared.upgrade() else {
            return;
        };
        let recorder = Recorder {
            paths: paths.clone(),
            shared,
        };
        let state = &mut *recorder.state();
        if state.tool_calls == 0 && state.store.as_ref().is_some_and(Store::is_undo_announced) {
            recorder.cut(state, Carry::Nothing);
        }
        let Some(journal) = &mut state.journal else {
            return state.is_tended = false;
        };
        let has_heard = state.writes.closes.report(journal).unwrap_or(false);
        // What is not written now is written before the next change.
        let _ = journal.flush();
        pause = if has_heard {
            TICKS[0]
        } else {
            (pause * 2).min(TICKS[1])
        };
    }
}
