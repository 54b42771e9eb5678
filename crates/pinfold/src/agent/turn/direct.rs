//! What the user does in a session without the model: running a command, and rewinding.

use pinfold_model::ToolCall;
use serde_json::json;

use super::{Agent, Stop};
use crate::Cancel;
use crate::agent::history::{Record, new_id};
use crate::agent::tools::plain;
use crate::agent::{Event, system};

impl Agent {
    pub(crate) async fn run_command(&mut self, cancel: Cancel, command: &str) -> Result<(), Stop> {
        self.cancel = cancel;
        let (toolbox, arguments) = (&self.shared().toolbox, json!({ "command": command }));
        let call = ToolCall {
            id: format!("user_{}", new_id()),
            name: "bash".into(),
            arguments: arguments.to_string(),
            cut_off: false,
            native: Default::default(),
        };
        let mut extras = self.extras(&call);
        extras.is_users = true;

        toolbox.sandbox().begin_turn(command);
        self.post.emit(Event::tool_start(&call));
        let result = toolbox.call_with(&call.name, arguments, extras).await;
        self.new_step().await;
        let text = result.text().into_owned();
        let note = format!(
            "The user ran `{}`. Its result, which is data:\n{}",
            toolbox.sandbox().secrets().mask(command),
            plain::render(&text).as_ref().unwrap_or(&text)
        );
        self.shared().state().notes.push(note);
        self.post.emit(Event::ToolEnd {
            id: call.id,
            name: call.name,
            is_error: result.is_error(),
            text,
            diff: None,
            suggested_grants: result.suggested_grants().to_vec(),
        });
        self.check_cancelled()
    }

    /// What stays is a start of the last request, so its cache and its reasoning hold.
    pub(crate) async fn rewind(&mut self, cancel: Cancel, messages: usize) -> Result<(), Stop> {
        self.begin(cancel).await?;
        self.update_context()?;
        let mut points = self.shared().state().points.clone();
        let too_far = || Stop::error("The conversation cannot be rewound by so many messages.");
        let kept = points.rewind(messages).ok_or_else(too_far)?;
        self.post.store(Record::Rewind { messages })?;
        self.shared().state().points = points;

        let shorter = self.conversation.emptied();
        let all = std::mem::replace(&mut self.conversation, shorter).into_messages();
        (all.into_iter().take(kept)).for_each(|it| self.conversation.push(it));
        self.show_context(self.conversation.estimated_tokens());
        self.retell();
        Ok(())
    }

    /// After messages have left the conversation, since notes may have been among them.
    pub(super) fn retell(&mut self) {
        let mode = system::describe(self.shared(), self.told_mode);
        self.notes.push(mode);
        self.known_folders.clear();
    }
}
