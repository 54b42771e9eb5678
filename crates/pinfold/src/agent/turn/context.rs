//! The model, the system prompt and the tool list, which stay fixed for as long as they can.

use futures_util::future::join;
use pinfold_model::{Conversation, Model, ToolSpec};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::compaction::Room;
use super::{Agent, Stop, children};
use crate::agent::facts::Facts;
use crate::agent::history::{Omission, Past, Record};
use crate::agent::system;
use crate::agent::tools::plan;
use crate::{Cancel, Mode};

const RESUMED: &str =
    "This session was resumed. Earlier jobs, temporary files and grants are gone.";

impl Agent {
    /// Starts a turn, once all that the system prompt is made from is known.
    pub(super) async fn begin(&mut self, cancel: Cancel) -> Result<(), Stop> {
        self.cancel = cancel;
        let shared = self.shared();
        let gather = || {
            let sandbox = shared.toolbox.sandbox().clone();
            let tools = shared.toolbox.tools_in(Mode::Chug);
            let may_run = tools.iter().any(|tool| tool.name == "bash");
            let gathering = tokio::task::spawn_blocking(move || Facts::gather(&sandbox, may_run));
            async { gathering.await.unwrap_or_default() }
        };
        let both = join(shared.guidance(), shared.facts.get_or_init(gather));
        let facts = self.unless_cancelled(both).await?.1.clone();
        if self.past.is_some() {
            self.facts = facts;
        }
        Ok(())
    }

    /// Starts the conversation, or starts it afresh if the model changed or the tool list has to
    /// grow. A list that is too long stays: dispatch refuses what the mode does not allow.
    pub(super) fn update_context(&mut self) -> Result<(), Stop> {
        let model = self.shared().state().model.clone();
        let mode = self.shared().toolbox.mode();
        if let Some(past) = self.past.take() {
            self.restore(&model, past)?;
        }
        let advertised = self.conversation.tools();
        let has_all =
            (self.tools_in(mode, &self.refused_tools).iter()).all(|it| advertised.contains(it));
        if !model.is_same_as(self.conversation.model()) {
            self.room = Room::default();
            self.refused_tools.clear();
        } else if has_all && !self.conversation.system().is_empty() {
            return Ok(());
        }
        self.start_afresh(&model, mode, None)
    }

    /// Keeps the messages, and drops the reasoning that was bound to the old context.
    pub(super) fn start_afresh(
        &mut self,
        model: &Model,
        mode: Mode,
        omit: Option<Omission>,
    ) -> Result<(), Stop> {
        let fresh = self.blank(model, mode, &self.refused_tools);
        let (name, fingerprint) = (model.name().to_owned(), fingerprint(&fresh));
        self.post.store(Record::Context {
            model: name,
            mode,
            fingerprint,
            facts: Some(self.facts.clone()),
            omit,
        })?;
        let mut earlier = std::mem::replace(&mut self.conversation, fresh).into_messages();
        omit.inspect(|it| it.apply(&mut earlier));
        if earlier.is_empty() {
            self.told_mode = mode;
        }
        self.conversation.inherit(earlier);
        Ok(())
    }

    /// History holds only a fingerprint of its context, so that it cannot supply a system prompt.
    /// If this session's options give the same one, the conversation goes on exactly as it was.
    fn restore(&mut self, model: &Model, past: Past) -> Result<(), Stop> {
        let mode = self.shared().toolbox.mode();
        if !past.messages.is_empty() {
            let (facts, about_mode) = (&self.facts, system::describe(self.shared(), mode));
            self.notes
                .insert(0, format!("{RESUMED} {facts} {about_mode}"));
            self.told_mode = mode;
        }
        let now = std::mem::replace(&mut self.facts, past.facts.unwrap_or_default());
        let unchanged = past.context.and_then(|(mode, stored)| {
            Some(self.blank(model, mode, &[])).filter(|same| fingerprint(same) == stored)
        });
        let is_unchanged = unchanged.is_some() && !past.messages.is_empty();
        self.conversation = unchanged.unwrap_or_else(|| self.conversation.emptied());
        past.messages
            .into_iter()
            .for_each(|message| self.conversation.push(message));
        if is_unchanged {
            Ok(())
        } else {
            self.facts = now;
            self.start_afresh(model, mode, None)
        }
    }

    pub(super) fn blank(&self, model: &Model, mode: Mode, left_out: &[String]) -> Conversation {
        let tools = self.tools_in(mode, left_out);
        let mut prompt = system::prompt(self.shared(), mode, &tools, &self.facts);
        if !self.post.is_main() {
            prompt += children::ROLE;
        } else if let Some(schema) = &self.shared().options.output_schema {
            prompt += &format!(
                "\n\nYour last message must be JSON and nothing else, and fit this schema: {schema}"
            );
        }
        Conversation::new(model.clone(), &self.shared().id, prompt, tools)
    }

    fn tools_in(&self, mode: Mode, left_out: &[String]) -> Vec<ToolSpec> {
        let definitions = self.post.toolbox().tools_in(mode).into_iter();
        definitions
            .filter(|tool| tool.name != children::TOOL || self.post.may_delegate())
            .filter(|tool| tool.name != plan::TOOL || self.post.is_main())
            .filter(|tool| !left_out.contains(&tool.name))
            .map(|tool| ToolSpec {
                name: tool.name,
                description: tool.description,
                schema: tool.input_schema,
            })
            .collect()
    }
}

fn fingerprint(conversation: &Conversation) -> String {
    let context = json!([
        conversation.model().name(),
        conversation.system(),
        conversation.tools()
    ]);
    format!("{:.32x}", Sha256::digest(context.to_string()))
}
