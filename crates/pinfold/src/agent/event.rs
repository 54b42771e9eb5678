//! What a session tells its application.

use crate::agent::{Loaded, McpStatus};
use crate::{Approval, Grant, Mode};
use pinfold_model::Usage;
use serde::Serialize;
use serde_json::Value;

/// One thing that happened. It serialises as an object with a `type`, as `pinfold run --json`
/// prints it. Any text in it may come from a model or a command: escape it before showing it.
#[derive(Debug, Clone, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// The first event of a session.
    #[non_exhaustive]
    Session {
        /// The id to resume it by.
        session: String,
        /// `PROVIDER/NAME`.
        model: String,
        /// The mode that it starts in.
        mode: Mode,
        /// Whether it goes on from stored history.
        resumed: bool,
    },
    /// Instructions, skills, commands or hooks were found: at the start, or in a subfolder that a call
    /// has touched.
    Loaded(Loaded),
    /// An MCP server has begun to start, or is through with that.
    McpServer(McpStatus),
    /// A message has left the queue and joined the conversation.
    #[non_exhaustive]
    User {
        /// Its text.
        text: String,
    },
    /// The next piece of the model's reply.
    #[non_exhaustive]
    Text {
        /// The piece.
        text: String,
    },
    /// The next piece of the model's reasoning.
    #[non_exhaustive]
    Reasoning {
        /// The piece.
        text: String,
    },
    /// The model is writing long calls. There is one for each KiB.
    #[non_exhaustive]
    ToolInput {
        /// The size of their arguments so far.
        bytes: u64,
    },
    /// A tool call is about to be judged and run.
    #[non_exhaustive]
    ToolStart {
        /// The call's id.
        id: String,
        /// The tool.
        name: String,
        /// An object, or the model's own text if that was not one.
        arguments: Value,
    },
    /// A running command printed something. A reader that falls behind gets only the latest part.
    #[non_exhaustive]
    ToolOutput {
        /// The call's id.
        id: String,
        /// What it printed.
        text: String,
    },
    /// A tool call has its result.
    #[non_exhaustive]
    ToolEnd {
        /// The call's id.
        id: String,
        /// The tool.
        name: String,
        /// Whether the call failed.
        is_error: bool,
        /// The result's text. A command's is JSON, which the model gets as plain text.
        text: String,
        /// What a writing tool changed, as a unified diff.
        #[serde(skip_serializing_if = "Option::is_none")]
        diff: Option<String>,
        /// The grants that would lift what the policy refused.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        suggested_grants: Vec<Grant>,
    },
    /// Something waits for a yes. A session asks one question at a time, its children's included.
    #[non_exhaustive]
    Approval {
        /// What to pass to [`Session::answer`](crate::agent::Session::answer).
        id: u64,
        /// The tool call that asks. A connection has none.
        call: Option<String>,
        /// The question.
        approval: Approval,
    },
    /// The question is closed: answered, or withdrawn by a cancellation.
    #[non_exhaustive]
    Answered {
        /// The question's id.
        id: u64,
        /// Whether the answer was yes.
        approved: bool,
    },
    /// What one request to the model used, whoever made it.
    #[non_exhaustive]
    Usage {
        /// `PROVIDER/NAME`.
        model: String,
        /// The tokens.
        #[serde(flatten)]
        usage: Usage,
        /// Their cost, unless the price is unknown.
        cost_usd: Option<f64>,
        /// The session's cost so far, unless part of it is unknown.
        total_cost_usd: Option<f64>,
        /// How much of its context the main conversation fills.
        context_tokens: u64,
        /// How many tokens that context holds, if known.
        context_window: Option<u64>,
        /// The `agent` call whose child made the request.
        #[serde(skip_serializing_if = "Option::is_none")]
        child: Option<String>,
    },
    /// A request failed, or its answer was sent back. What the reply had said so far is void.
    #[non_exhaustive]
    Retry {
        /// Which retry this is, from 1.
        attempt: u32,
        /// How long the session waits first.
        delay_ms: u64,
        /// What went wrong.
        error: String,
        /// Whether a hook or the schema sent the answer back.
        #[serde(skip)]
        is_sent_back: bool,
    },
    /// The conversation is being summarised to make room.
    #[non_exhaustive]
    Compacting,
    /// A summary has replaced the older part of the conversation.
    #[non_exhaustive]
    Compacted {
        /// What the model now knows of that part.
        summary: String,
    },
    /// Something that the user should know.
    #[non_exhaustive]
    Notice {
        /// What happened.
        text: String,
    },
    /// The network gate decided on a connection.
    #[non_exhaustive]
    Network {
        /// Where a command wanted to connect.
        destination: String,
        /// Whether it could.
        allowed: bool,
        /// The rule or the answer that decided.
        reason: String,
    },
    /// The gate put a secret into a request.
    #[non_exhaustive]
    Secret {
        /// The secret's name, or its preset.
        name: String,
        /// Where the request went.
        destination: String,
        /// The request's method.
        method: String,
        /// Its path, without the query.
        path: String,
    },
    /// Something that a child agent did. Its approvals and usage come unwrapped.
    #[non_exhaustive]
    Child {
        /// The `agent` call that started the child.
        call: String,
        /// What it did.
        event: Box<Event>,
    },
    /// The last event of a turn.
    #[non_exhaustive]
    Done {
        /// Why the turn ended.
        reason: Reason,
        /// The session's id.
        session: String,
        /// The session's cost so far, unless part of it is unknown.
        cost_usd: Option<f64>,
        /// What stopped the turn and what to do about it, unless it finished or was cancelled.
        #[serde(skip_serializing_if = "Option::is_none")]
        message: Option<String>,
        /// How many calls of this turn were refused because they needed a yes and nobody could be asked.
        unapproved_calls: u64,
        /// The answer, if it fits the [output schema](crate::agent::AgentOptions::output_schema).
        #[serde(skip_serializing_if = "Option::is_none")]
        answer: Option<Value>,
    },
}

/// Why a turn ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// The model had nothing more to do.
    Finished,
    /// What is left of the budget does not pay for a useful reply.
    Budget,
    /// The limit on requests was reached.
    MaxTurns,
    /// It was cancelled, or the session was closed.
    Cancelled,
    /// Something failed.
    Error,
    /// The model or a filter declined. No call of that reply ran.
    Refused,
    /// The reply kept reaching the output limit.
    CutOff,
    /// The model kept saying nothing.
    Empty,
    /// The provider kept ending the reply early, or for a reason that Pinfold does not know.
    Incomplete,
}

impl Event {
    pub(crate) fn notice(text: impl Into<String>) -> Self {
        Self::Notice { text: text.into() }
    }

    pub(crate) fn tool_start(call: &pinfold_model::ToolCall) -> Self {
        Self::ToolStart {
            id: call.id.clone(),
            name: call.name.clone(),
            arguments: call
                .input()
                .map_or_else(|_| call.arguments.as_str().into(), Value::Object),
        }
    }

    pub(crate) fn from_toolbox(event: &crate::Event) -> Self {
        match event.clone() {
            crate::Event::Notice { text, .. } => Self::Notice { text },
            crate::Event::Network {
                destination,
                allowed,
                reason,
                ..
            } => Self::Network {
                destination,
                allowed,
                reason,
            },
            crate::Event::Secret {
                name,
                destination,
                method,
                path,
            } => Self::Secret {
                name,
                destination,
                method,
                path,
            },
        }
    }
}
