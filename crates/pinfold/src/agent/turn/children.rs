//! The `agent` tool.
//!
//! A child has a conversation of its own and nothing else. The toolbox, the mode, the approver and
//! the budget are its parent's very own, so it cannot have more rights. One in a draft has a
//! toolbox there, which shares the mode and the rules.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Agent, Post, Stop};
use crate::agent::Prompt;
use crate::agent::history::Past;
use crate::toolbox::Extension;
use crate::{Cancel, Tool, ToolResult};

pub(super) const TOOL: &str = "agent";

pub(super) const ROLE: &str = "\n\nAnother agent has handed you one task, and sees only your last \
                               message. Make that a full report.";

const DESCRIPTION: &str = "Hand a self-contained task to a child agent with the same tools, and \
                           get its report. Calls in one reply run in parallel.";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    /// The whole task. The child has not seen this conversation.
    prompt: String,
    /// Names a copy of the workspace for it alone. You get the diff, to apply or drop.
    draft: Option<String>,
}

/// What a call of the tool needs to know about its caller.
pub(super) struct Parent {
    post: Post,
    call: String,
}

pub(crate) fn child_tool() -> Tool {
    Tool::delegating(TOOL, DESCRIPTION, start)
}

impl Agent {
    pub(super) fn as_parent(&self, call: &str) -> Parent {
        Parent {
            post: self.post.clone(),
            call: call.to_owned(),
        }
    }
}

impl Post {
    pub(super) fn may_delegate(&self) -> bool {
        self.lineage.len() < self.shared.options.max_child_depth
    }
}

fn start(
    arguments: Arguments,
    cancel: Cancel,
    caller: Extension,
) -> BoxFuture<'static, ToolResult> {
    let parent = caller.and_then(|caller| caller.downcast::<Parent>().ok());
    let running = async move {
        let Some(parent) = parent.filter(|parent| parent.post.may_delegate()) else {
            let message = "No child agent can be started from here. Do the work yourself.";
            return ToolResult::error("too_large", message);
        };
        let task = Prompt::new(arguments.prompt);
        if task.is_blank() {
            return ToolResult::error("invalid_input", "The prompt is empty. Describe the task.");
        }
        match (parent.bear(), arguments.draft.filter(|it| !it.is_empty())) {
            (Ok(mut child), None) => report(child.run(cancel, vec![task]).await),
            (Ok(child), Some(name)) => child.run_in_draft(name, cancel, task).await,
            (Err(message), _) => ToolResult::error("too_large", message),
        }
    };
    running.boxed()
}

impl Parent {
    fn bear(&self) -> Result<Agent, String> {
        let most = self.post.shared.options.max_children;
        let mut state = self.post.shared.state();
        if state.children_started >= most {
            return Err(format!(
                "This turn has had its {most} child agents. Do the work yourself."
            ));
        }
        state.children_started += 1;
        drop(state);

        let mut post = self.post.clone();
        post.lineage.push(self.call.clone());
        Ok(Agent::new(post, Past::default()))
    }
}

pub(super) fn report(outcome: Result<String, Stop>) -> ToolResult {
    match outcome {
        Ok(text) => ToolResult::success(text),
        Err(Stop { message, .. }) => {
            let why = message.as_deref().unwrap_or("It was cancelled.");
            ToolResult::error(
                "aborted",
                format!("The child agent stopped before it was done. {why}"),
            )
        }
    }
}
