//! The agent loop. The main agent and its children all run this one.

mod acceptance;
mod answer;
mod calls;
mod children;
mod compaction;
mod context;
mod direct;
mod drafted;
mod folders;
mod recovery;
mod repeats;
mod request;
mod summary;

use std::collections::HashSet;
use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;

use pinfold_model::{Block, Conversation, Message, Part};

use self::answer::Answer;
pub(crate) use self::children::child_tool;
use self::compaction::Room;
use self::repeats::Repeats;
use crate::agent::facts::Facts;
use crate::agent::history::{Past, Record, user_message};
use crate::agent::shared::Shared;
use crate::agent::tools::plain;
use crate::agent::{Event, Prompt, Reason, mcp, system};
use crate::{Cancel, Mode};

pub(crate) struct Agent {
    post: Post,
    conversation: Conversation,
    /// What history holds, until the first request turns it into the conversation.
    past: Option<Past>,
    /// Those in the system prompt.
    facts: Facts,
    /// The subfolders whose instructions, if they have any, are in the conversation.
    known_folders: HashSet<PathBuf>,
    /// The mode that the model was last told of.
    told_mode: Mode,
    /// What the loop itself has to tell the model.
    notes: Vec<String>,
    room: Room,
    /// The tools whose definitions the provider does not take.
    refused_tools: Vec<String>,
    answer: Answer,
    cancel: Cancel,
}

/// An agent's place in its session: where its events and records go.
#[derive(Clone)]
struct Post {
    shared: Arc<Shared>,
    /// The `agent` calls that led here, outermost first. The main agent has none.
    lineage: Vec<String>,
    /// Takes the place of the session's, for a child in a draft.
    in_draft: Option<crate::Toolbox>,
}

/// Why a turn ended before the model was done.
#[derive(Debug)]
pub(crate) struct Stop {
    pub(crate) reason: Reason,
    pub(crate) message: Option<String>,
}

impl Stop {
    pub(crate) const CANCELLED: Self = Self {
        reason: Reason::Cancelled,
        message: None,
    };

    fn new(reason: Reason, message: impl Display) -> Self {
        Self {
            reason,
            message: Some(message.to_string()),
        }
    }

    pub(crate) fn error(message: impl Display) -> Self {
        Self::new(Reason::Error, message)
    }
}

impl Agent {
    pub(crate) fn main(shared: Arc<Shared>, past: Past) -> Self {
        let post = Post {
            shared,
            lineage: Vec::new(),
            in_draft: None,
        };
        Self::new(post, past)
    }

    fn new(post: Post, past: Past) -> Self {
        let model = post.shared.state().model.clone();
        Self {
            conversation: Conversation::new(model, "", String::new(), Vec::new()),
            told_mode: post.shared.toolbox.mode(),
            past: Some(past),
            notes: Vec::new(),
            room: Room::default(),
            refused_tools: Vec::new(),
            answer: Answer::default(),
            cancel: Cancel::new(),
            facts: Facts::default(),
            known_folders: HashSet::new(),
            post,
        }
    }

    pub(crate) fn shared(&self) -> &Arc<Shared> {
        &self.post.shared
    }

    /// Runs one turn, and returns the model's last words. Only a child is given `prompts`: the
    /// main agent takes them from the session's queue.
    pub(crate) async fn run(
        &mut self,
        cancel: Cancel,
        mut prompts: Vec<Prompt>,
    ) -> Result<String, Stop> {
        self.begin(cancel).await?;
        self.answer = Answer::default();
        self.room.is_measured = false;
        let (mut repeats, mut times_sent_back) = (Repeats::default(), 0);
        loop {
            if self.post.is_main() {
                self.unless_cancelled(mcp::refresh(self.shared())).await?;
            }
            self.take_queued(&mut prompts)?;
            self.update_context()?;
            self.append_input(std::mem::take(&mut prompts))?;
            self.make_room().await?;

            let (reply, was_rationed) = self.next_reply().await?;
            let calls = Vec::from_iter(reply.blocks.iter().filter_map(Block::as_call).cloned());
            if calls.is_empty() {
                let answer = self.conclude(&reply, was_rationed)?;
                let has_more = self.post.is_main() && !self.shared().state().prompts.is_empty();
                if let Some(answer) = answer.filter(|_| !has_more)
                    && self.accept(&answer, &mut times_sent_back).await?
                {
                    return Ok(answer);
                }
                continue;
            }

            self.answer = Answer::default();
            let (results, stored) = self.run_calls(&calls).await;
            let verdict = repeats.observe(&calls, &results);
            let results = (calls.iter().zip(results)).map(|(it, r)| plain::for_model(&it.name, r));
            self.conversation.push(Message::Results(results.collect()));
            self.learn_of_folders(&calls).await;
            stored?;
            self.check_cancelled()?;
            self.notes.extend(verdict?);
        }
    }

    fn take_queued(&mut self, prompts: &mut Vec<Prompt>) -> Result<(), Stop> {
        let mut state = self.post.shared.state();
        // Under the lock, or a message sent just after a cancellation could join this turn.
        self.check_cancelled()?;
        if self.post.is_main() {
            if let Some(prompt) = state.prompts.first() {
                self.post
                    .shared
                    .toolbox
                    .sandbox()
                    .begin_turn(&prompt.text());
            }
            prompts.append(&mut state.prompts);
            self.notes.append(&mut state.notes);
        }
        Ok(())
    }

    /// Appends the user's messages and what the model has to be told. Nothing earlier in the
    /// conversation is ever rewritten to say it.
    fn append_input(&mut self, prompts: Vec<Prompt>) -> Result<(), Stop> {
        let mut notes = std::mem::take(&mut self.notes);
        let mode = self.shared().toolbox.mode();
        if std::mem::replace(&mut self.told_mode, mode) != mode {
            notes.push(system::describe(self.shared(), mode));
        }
        if prompts.is_empty() {
            match self.conversation.messages().last() {
                None => {
                    return Err(Stop::error(
                        "There is nothing to go on with: send a message.",
                    ));
                }
                Some(Message::Assistant(_)) => notes.push("Go on.".into()),
                Some(_) if notes.is_empty() => return Ok(()),
                Some(_) => {}
            }
        }

        let mut content = Vec::new();
        for Prompt(mut parts) in prompts {
            self.answer = Answer::default();
            for part in &mut parts {
                if let Part::Text { text } = part {
                    *text = self.shared().mask(text);
                }
            }
            self.post.emit(Event::User {
                text: Part::join_text(&parts),
            });
            content.append(&mut parts);
        }
        let message = user_message(&notes, &content);
        let text = (self.post.is_main() && !content.is_empty()).then(|| Part::join_text(&content));
        self.post.store(Record::User { content, notes })?;
        if let Some(text) = text {
            let place = self.conversation.messages().len();
            self.shared().state().points.add(place, text);
        }
        self.conversation.push(message);
        Ok(())
    }

    fn check_cancelled(&self) -> Result<(), Stop> {
        if self.cancel.is_cancelled() {
            Err(Stop::CANCELLED)
        } else {
            Ok(())
        }
    }

    async fn unless_cancelled<T>(&self, work: impl Future<Output = T>) -> Result<T, Stop> {
        tokio::select! {
            biased;
            () = self.cancel.cancelled() => Err(Stop::CANCELLED),
            value = work => Ok(value),
        }
    }
}

impl Post {
    fn is_main(&self) -> bool {
        self.lineage.is_empty()
    }

    /// Names a child in history and in usage events.
    fn child_name(&self) -> Option<String> {
        (!self.is_main()).then(|| self.lineage.join("/"))
    }

    fn emit(&self, event: Event) {
        let wrap = |event, call: &String| Event::Child {
            call: call.clone(),
            event: Box::new(event),
        };
        self.shared
            .outbox
            .send(self.lineage.iter().rev().fold(event, wrap));
    }

    fn notice(&self, text: &str) {
        self.emit(Event::notice(text));
    }

    fn store(&self, record: Record) -> Result<(), Stop> {
        let (journal, model) = (&self.shared.journal, self.shared.state().model.clone());
        let stored = journal.append(self.child_name(), record, &model);
        stored.map_err(Stop::error)
    }
}
