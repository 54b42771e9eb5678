//! A child agent that works in a draft of its own.

use super::children::report;
use super::{Agent, Post};
use crate::agent::Prompt;
use crate::draft::Outcome;
use crate::toolbox::blocking;
use crate::{Cancel, Error, ToolResult, Toolbox};

const IN_DRAFT: &str = "You work in a draft: a copy of the workspace that is yours alone. Use \
                        relative paths. The other agent gets your diff.";

impl Post {
    /// The one that this agent's calls go to.
    pub(super) fn toolbox(&self) -> &Toolbox {
        self.in_draft.as_ref().unwrap_or(&self.shared.toolbox)
    }
}

impl Agent {
    /// Runs this child in the draft `name`. Its report ends with the draft's diff.
    pub(super) async fn run_in_draft(
        mut self,
        name: String,
        cancel: Cancel,
        task: Prompt,
    ) -> ToolResult {
        let parent = self.post.toolbox().clone();
        let (toolbox, update) = match on_draft(&parent, &name, Toolbox::in_draft).await {
            Ok(opened) => opened,
            Err(why) => return ToolResult::error("invalid_input", why),
        };
        toolbox.name_session(&self.shared().id);
        self.post.in_draft = Some(toolbox.clone());
        self.notes.push(introduction(&update));
        let mut outcome = self.run(cancel, vec![task]).await;

        let review = move |parent: &Toolbox, name: &str| {
            toolbox.close();
            parent.review_draft(name)
        };
        let work = on_draft(&parent, &name, review).await;
        let text = match &mut outcome {
            Ok(text) => text,
            Err(stop) => stop.message.get_or_insert("It was cancelled.".into()),
        };
        *text += &format!("\n\n{}", work.unwrap_or_else(|why| why));
        report(outcome)
    }
}

/// A failure comes as a sentence for the model.
async fn on_draft<T: Send + 'static>(
    parent: &Toolbox,
    name: &str,
    work: impl FnOnce(&Toolbox, &str) -> Result<T, Error> + Send + 'static,
) -> Result<T, String> {
    let (parent, name) = (parent.clone(), name.to_owned());
    let done = blocking(move || work(&parent, &name)).await;
    let done = done.map_err(|crash| crash.message().to_owned())?;
    done.map_err(|why| format!("The draft cannot be used: {why}."))
}

fn introduction(update: &Outcome) -> String {
    match update.conflicts.is_empty() {
        true => IN_DRAFT.into(),
        false => format!(
            "{IN_DRAFT} The workspace's later changes are merged in. Resolve the conflicts, and leave \
             no marker and no .from-workspace file.\n{update}"
        ),
    }
}
