//! The application's handle on a running agent.

use std::sync::Arc;

use pinfold_model::{Model, ModelOptions, Usage};
use serde::Serialize;

use super::client::check_price;
use super::shared::{Shared, Work};
use super::{Budget, Error, Event, Events, McpStatus, Prompt, Reason, RewindPoint};
use crate::review::Change;
use crate::{Answer, Grant, Job, Mode, Toolbox};

/// One conversation, with its own sandbox, budget and history.
///
/// [`send`](Self::send) starts a turn, which runs in the background and reports through
/// [`events`](Self::events) until [`Event::Done`]. Clones share the session. Closing it, or
/// dropping its last clone or its client, ends every process that it started.
#[derive(Clone)]
pub struct Session(Arc<Handle>);

/// Apart from [`Shared`], which the session's own task keeps alive.
struct Handle(Arc<Shared>);

impl Drop for Handle {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// How a turn ended.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// Why it ended.
    pub reason: Reason,
    /// What the model said after its last tool call.
    pub text: String,
    /// The session's cost so far, unless part of it is unknown.
    pub cost_usd: Option<f64>,
    /// What stopped it and what to do about it, unless it finished or was cancelled.
    pub message: Option<String>,
}

/// A session at one moment.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// `PROVIDER/NAME`.
    pub model: String,
    /// The current mode.
    pub mode: Mode,
    /// Whether a turn is running.
    pub busy: bool,
    /// The cost so far, unless part of it is unknown.
    pub cost_usd: Option<f64>,
    /// The tokens so far, children included.
    pub usage: Usage,
    /// How many requests the model has answered, children included.
    pub requests: u64,
    /// About how much of its context the conversation fills.
    pub context_tokens: u64,
    /// How many tokens the context holds. It is looked up with the first request.
    pub context_window: Option<u64>,
}

impl Session {
    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        Self(Arc::new(Handle(shared)))
    }

    fn shared(&self) -> &Shared {
        &self.0.0
    }

    /// The id to resume it by.
    pub fn id(&self) -> &str {
        &self.shared().id
    }

    /// The events that have not been read yet, and all later ones.
    pub fn events(&self) -> Events {
        Events(Arc::clone(&self.shared().outbox))
    }

    /// Starts a turn. While one is running, the message is queued and joins it before its next
    /// request. A blank message only makes the model go on.
    pub fn send(&self, prompt: impl Into<Prompt>) {
        match prompt.into() {
            prompt if prompt.is_blank() => self.proceed(),
            prompt => self.shared().submit(|state| state.prompts.push(prompt)),
        }
    }

    /// Reads what a person typed as the terminal does. `/NAME ARGUMENTS` becomes that skill or command,
    /// if there is one, and each image that `@PATH` names is attached, if the policy lets it be read.
    pub async fn compose(&self, text: &str) -> Result<Prompt, Error> {
        super::compose::compose(self.shared(), text).await
    }

    /// `text` as it would be sent and stored: less the model's keys and the secrets that Pinfold knows.
    pub fn mask(&self, text: &str) -> String {
        self.shared().mask(text)
    }

    /// Sends a message and waits for the end of the turn. It reads the events and drops them.
    pub async fn run(&self, prompt: impl Into<Prompt>) -> Outcome {
        self.send(prompt);
        let (mut events, mut text) = (self.events(), String::new());
        while let Some(event) = events.next().await {
            match event {
                Event::Text { text: more } => text += &more,
                Event::User { .. } | Event::ToolStart { .. } | Event::Retry { .. } => text.clear(),
                Event::Done {
                    reason,
                    cost_usd,
                    message,
                    ..
                } if !self.has_more(&events) => {
                    return Outcome {
                        reason,
                        text,
                        cost_usd,
                        message,
                    };
                }
                _ => {}
            }
        }
        let cost_usd = self.shared().state().cost();
        Outcome {
            reason: Reason::Cancelled,
            text,
            cost_usd,
            message: None,
        }
    }

    /// Whether a `Done` that was just read belongs to an earlier turn than the latest.
    fn has_more(&self, events: &Events) -> bool {
        let state = self.shared().state();
        state.turn.is_some() || events.has_done()
    }

    /// Starts a turn with no new message, unless one is running: after a limit was raised, an
    /// error, or a resume.
    pub fn proceed(&self) {
        self.shared().submit(|state| {
            let running = state.turn.as_ref();
            if running.is_none_or(|turn| turn.cancel.is_cancelled()) {
                state.backlog.push_back(Work::Converse);
            }
        });
    }

    /// Replaces the conversation by a summary, as a turn of its own.
    pub fn compact(&self) {
        self.compact_on("");
    }

    /// As [`compact`](Self::compact), with a summary that keeps most about `focus`.
    pub fn compact_on(&self, focus: impl Into<String>) {
        self.enqueue(Work::Compact(focus.into()));
    }

    /// Runs a shell command that the user typed, as a turn of its own. It needs no yes in any mode,
    /// and the sandbox, the deny list and hooks hold. The model sees it with the next message. The
    /// id in its events starts with `user_`.
    pub fn run_command(&self, command: impl Into<String>) {
        self.enqueue(Work::Command(command.into()));
    }

    /// The user's messages since the last summary, oldest first.
    pub fn rewind_points(&self) -> Vec<RewindPoint> {
        self.shared().state().points.0.clone()
    }

    /// Takes the last `count` of those out of the conversation, and all that followed them, as a turn
    /// of its own. It changes no file: see [`RewindPoint::step`].
    pub fn rewind(&self, count: usize) {
        self.enqueue(Work::Rewind(count));
    }

    fn enqueue(&self, work: Work) {
        self.shared().submit(|state| state.backlog.push_back(work));
    }

    /// Stops the running turn, its commands and its children. Background jobs go on.
    ///
    /// Returns the messages that were still queued, which the model has not seen.
    pub fn cancel(&self) -> Vec<Prompt> {
        self.shared().cancel()
    }

    /// Answers an [`Event::Approval`], and says whether that question was still open.
    pub fn answer(&self, id: u64, answer: Answer) -> bool {
        let approvals = self.shared().approvals.as_ref();
        approvals.is_some_and(|approvals| approvals.answer(id, answer))
    }

    /// Tells the model something with its next request, without starting a turn.
    pub fn note(&self, text: impl Into<String>) {
        self.shared().state().notes.push(text.into());
    }

    /// The current mode.
    pub fn mode(&self) -> Mode {
        self.toolbox().mode()
    }

    /// Switches the mode. The next tool call obeys it, a child's too. Entering Plan gives a
    /// notice of the jobs that still run.
    pub fn set_mode(&self, mode: Mode) {
        let enters_plan = mode == Mode::Plan && self.mode() != Mode::Plan;
        self.toolbox().set_mode(mode);
        for job in self.jobs().iter().filter(|job| enters_plan && job.running) {
            let Job { id, command, .. } = job;
            let text = format!("Job {id} still runs, and can still write: {command}");
            self.shared().outbox.notice(text);
        }
    }

    /// Widens the policy at once, for running jobs too, and tells the model.
    pub fn grant(&self, grant: &Grant) -> Result<(), Error> {
        self.toolbox().grant(grant)?;
        self.note(granted(grant));
        Ok(())
    }

    /// As [`Sandbox::open_control`](crate::Sandbox::open_control). The model is told of each grant.
    pub fn open_control(&self, program: &str) -> Result<String, crate::Error> {
        let shared = Arc::downgrade(&self.0.0);
        let tell = move |grant: &Grant| {
            if let Some(shared) = shared.upgrade() {
                shared.state().notes.push(granted(grant));
            }
        };
        (self.toolbox().sandbox()).open_control_with(program, Arc::new(tell))
    }

    /// [Accepts](crate::review::Review::accept) a held change, and tells the model. It blocks.
    pub fn accept(&self, change: &Change) -> Result<(), crate::Error> {
        self.toolbox().sandbox().review().accept(change)?;
        let path = change.path.display();
        self.note(format!("The user has accepted the held change to {path}."));
        Ok(())
    }

    /// [Rejects](crate::review::Review::reject) a held change, and tells the model. It blocks.
    pub fn reject(&self, change: &Change) -> Result<(), crate::Error> {
        self.toolbox().sandbox().review().reject(change)?;
        self.note(format!(
            "The user has rejected the held change to {}, so it is gone. Do not make it again unasked.",
            change.path.display()
        ));
        Ok(())
    }

    /// The current model's options. See [`ModelOptions::switched_to`].
    pub fn model(&self) -> ModelOptions {
        self.shared().state().model.options().clone()
    }

    /// Sends later requests to another model, which gets the conversation less its reasoning.
    pub fn set_model(&self, options: ModelOptions) -> Result<(), Error> {
        let model = Model::new(options)?;
        check_price(&model, self.budget())?;
        self.shared().state().model = model;
        Ok(())
    }

    /// Whether the current model's price is known, without which no limit on cost can be kept.
    pub fn is_priced(&self) -> bool {
        let model = self.shared().state().model.clone();
        model.pricing().is_some()
    }

    /// What it draws on. After raising a limit, call [`proceed`](Self::proceed).
    pub fn budget(&self) -> &Budget {
        &self.shared().budget
    }

    /// The model, the mode, and what has been used. It is cheap enough to call for every frame.
    pub fn status(&self) -> Status {
        let state = self.shared().state();
        let is_unused = state.tally.usage.total() == 0;
        Status {
            model: state.model.name().to_owned(),
            mode: self.mode(),
            busy: state.turn.is_some(),
            // Asking for the price would load the catalog before the first frame.
            cost_usd: is_unused.then_some(0.0).or(state.tally.cost()),
            usage: state.tally.usage,
            requests: state.tally.requests,
            context_tokens: state.context_tokens,
            context_window: state.context_window,
        }
    }

    /// The commands that were started with `background`, oldest first.
    pub fn jobs(&self) -> Vec<Job> {
        self.toolbox().jobs()
    }

    /// The MCP servers, in the order of the settings.
    pub fn mcp_servers(&self) -> Vec<McpStatus> {
        self.shared().servers.statuses()
    }

    /// The tools that the agent calls. The application can call them too.
    pub fn toolbox(&self) -> &Toolbox {
        &self.shared().toolbox
    }

    /// What has been stored of this session, as events. It reads the file, so it blocks.
    pub fn transcript(&self) -> Result<Vec<Event>, Error> {
        self.shared().journal.transcript()
    }

    /// Cancels the turn, ends every process, releases the history and ends the events.
    pub fn close(&self) {
        self.shared().close();
    }
}

impl std::fmt::Debug for Session {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Session")
            .field("id", &self.id())
            .finish_non_exhaustive()
    }
}

fn granted(grant: &Grant) -> String {
    format!("The user has granted {grant}.")
}
