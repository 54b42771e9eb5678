//! What a session's handles, its task and its child agents all see.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};

use crate::{Cancel, Toolbox};
use pinfold_model::Model;
use tokio::sync::{Notify, OnceCell};

use crate::agent::approvals::Approvals;
use crate::agent::budget::Tally;
use crate::agent::facts::Facts;
use crate::agent::guidance::Guidance;
use crate::agent::history::{Journal, Past, Points};
use crate::agent::mcp::Servers;
use crate::agent::outbox::Outbox;
use crate::agent::output_schema::OutputSchema;
use crate::agent::turn::Stop;
use crate::agent::{AgentOptions, Budget, Event, Prompt, Reason, lock};

pub(crate) struct Shared {
    pub(crate) id: String,
    pub(crate) options: AgentOptions,
    pub(crate) toolbox: Toolbox,
    pub(crate) budget: Budget,
    pub(crate) outbox: Arc<Outbox>,
    /// Absent when there is nobody to ask.
    pub(crate) approvals: Option<Arc<Approvals>>,
    pub(crate) journal: Journal,
    pub(crate) servers: Servers,
    pub(crate) guidance: OnceCell<Arc<Guidance>>,
    /// As they were before the session's first request.
    pub(crate) facts: OnceCell<Facts>,
    pub(crate) schema: Option<OutputSchema>,
    pub(crate) state: Mutex<State>,
    pub(crate) wake: Notify,
    pub(crate) closed: Cancel,
}

pub(crate) struct State {
    pub(crate) model: Model,
    pub(crate) tally: Tally,
    pub(crate) context_tokens: u64,
    pub(crate) context_window: Option<u64>,
    /// Messages that have not joined the conversation yet.
    pub(crate) prompts: Vec<Prompt>,
    /// What the model is told with its next request.
    pub(crate) notes: Vec<String>,
    /// The turn that is running or about to. Each one ends in exactly one `Done`.
    pub(crate) turn: Option<Turn>,
    /// Work that waits for the running turn to end.
    pub(crate) backlog: VecDeque<Work>,
    /// In this turn.
    pub(crate) children_started: usize,
    /// In this turn.
    pub(crate) unapproved_calls: u64,
    /// This turn's, once the output schema has passed it.
    pub(crate) answer: Option<serde_json::Value>,
    pub(crate) points: Points,
    /// The latest step of undo that `points` knows of.
    pub(crate) step: Option<u64>,
}

#[derive(Clone)]
pub(crate) struct Turn {
    pub(crate) work: Work,
    pub(crate) cancel: Cancel,
}

#[derive(Clone)]
pub(crate) enum Work {
    Converse,
    /// With what the summary should dwell on, which may be empty.
    Compact(String),
    /// A shell command of the user's.
    Command(String),
    /// By so many of the user's messages.
    Rewind(usize),
}

impl State {
    pub(crate) fn new(model: Model, past: &Past) -> Self {
        Self {
            model,
            tally: past.tally,
            context_tokens: past.context_tokens,
            context_window: None,
            prompts: Vec::new(),
            notes: Vec::new(),
            turn: None,
            backlog: VecDeque::new(),
            children_started: 0,
            unapproved_calls: 0,
            answer: None,
            points: past.points.clone(),
            step: None,
        }
    }

    pub(crate) fn cost(&self) -> Option<f64> {
        self.tally
            .cost()
            .filter(|cost| *cost > 0.0 || self.model.pricing().is_some())
    }

    fn start_next(&mut self) {
        if self.turn.is_none() {
            let answer = (!self.prompts.is_empty()).then_some(Work::Converse);
            let work = self.backlog.pop_front().or(answer);
            self.turn = work.map(|work| Turn {
                work,
                cancel: Cancel::new(),
            });
            self.children_started = 0;
        }
    }
}

impl Shared {
    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// For the user's own words.
    pub(crate) fn mask(&self, text: &str) -> String {
        let (sandbox, model) = (self.toolbox.sandbox(), self.state().model.clone());
        sandbox
            .secrets()
            .look_around([sandbox.policy().workspace()]);
        // A token that the workspace does not have yet was pasted for the model to use.
        let secrets = sandbox.secrets().known();
        secrets.mask(&model.mask_keys(text.to_owned())).into_owned()
    }

    /// Adds work to the state, and starts a turn unless one is running.
    pub(crate) fn submit(&self, add: impl FnOnce(&mut State)) {
        let mut state = self.state();
        if !self.closed.is_cancelled() {
            add(&mut state);
            state.start_next();
            self.wake.notify_one();
        }
    }

    /// Ends the running turn, if there is one, and lines up what waited for it.
    pub(crate) fn end_turn(&self, outcome: Result<(), Stop>) {
        let mut state = self.state();
        if state.turn.take().is_none() {
            return;
        }
        let (reason, message) = outcome.map_or_else(
            |stop| (stop.reason, stop.message),
            |()| (Reason::Finished, None),
        );
        let (session, cost_usd) = (self.id.clone(), state.cost());
        self.outbox.send(Event::Done {
            reason,
            session,
            cost_usd,
            message,
            unapproved_calls: std::mem::take(&mut state.unapproved_calls),
            answer: state.answer.take(),
        });
        state.start_next();
    }

    /// Returns the messages that were still queued.
    pub(crate) fn cancel(&self) -> Vec<Prompt> {
        let mut state = self.state();
        state.turn.iter().for_each(|turn| turn.cancel.cancel());
        state.backlog.clear();
        std::mem::take(&mut state.prompts)
    }

    /// By the time this returns, the processes are gone and the history can be resumed.
    pub(crate) fn close(&self) {
        self.closed.cancel();
        self.journal.close();
        self.cancel();
        self.toolbox.close();
        self.servers.close();
        self.end_turn(Err(Stop::CANCELLED));
        self.outbox.close();
    }
}
