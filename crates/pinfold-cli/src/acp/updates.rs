//! The agent's events as session updates.

use std::collections::HashMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use agent_client_protocol::v1::schema::{
    ContentChunk, Cost, SessionUpdate, ToolCall, ToolCallContent, ToolCallLocation, ToolCallStatus,
    ToolCallUpdate, ToolCallUpdateFields, ToolKind, UsageUpdate,
};
use pinfold::agent::Event;
use pinfold::{visible, visible_block};
use serde_json::Value;

use crate::acp::diff;
use crate::progress::exit_status;

/// Each update of a call replaces its content, so only the end of the output is sent.
const LIVE_BYTES: usize = 4096;

pub(crate) struct Translator {
    workspace: PathBuf,
    /// What each running command has printed lately.
    output: HashMap<String, String>,
    /// The call that waits for a yes. A session asks one question at a time.
    paused: Option<String>,
}

impl Translator {
    pub(crate) fn new(workspace: &Path) -> Self {
        Self {
            workspace: workspace.into(),
            output: HashMap::new(),
            paused: None,
        }
    }

    /// Marks a call as waiting, until the question is answered.
    pub(crate) fn pause(&mut self, call: String) -> SessionUpdate {
        self.paused = Some(call.clone());
        set_status(call, ToolCallStatus::Pending)
    }

    pub(crate) fn translate(&mut self, event: Event) -> Option<SessionUpdate> {
        let chunk = |text: String| ContentChunk::new(text.into());
        Some(match event {
            Event::User { text, .. } => SessionUpdate::UserMessageChunk(chunk(text)),
            Event::Text { text, .. } => SessionUpdate::AgentMessageChunk(chunk(text)),
            Event::Reasoning { text, .. } => SessionUpdate::AgentThoughtChunk(chunk(text)),
            Event::ToolStart {
                id,
                name,
                arguments,
                ..
            } => self.start(id, &name, arguments),
            Event::ToolOutput { id, text, .. } => self.progress(id, &text),
            Event::ToolEnd {
                id,
                is_error,
                text,
                diff,
                ..
            } => {
                self.output.remove(&id);
                let status = match is_error {
                    true => ToolCallStatus::Failed,
                    false => ToolCallStatus::Completed,
                };
                let content = match diff {
                    Some(diff) => diff::contents(&diff, &self.workspace),
                    None => vec![literal(&readable(&text))],
                };
                update(id, Some(status), content)
            }
            Event::Usage {
                context_tokens,
                context_window,
                total_cost_usd,
                ..
            } => {
                let cost = total_cost_usd.map(|usd| Cost::new(usd, "USD"));
                SessionUpdate::UsageUpdate(
                    UsageUpdate::new(context_tokens, context_window?).cost(cost),
                )
            }
            Event::Answered { approved, .. } => {
                let call = self.paused.take().filter(|_| approved)?;
                set_status(call, ToolCallStatus::InProgress)
            }
            Event::Notice { text, .. } => notice(text),
            Event::Loaded(loaded) => notice(format_args!("Loaded {loaded}.")),
            Event::Retry { error, .. } => notice(format!("Trying again: {error}")),
            Event::Compacting { .. } => notice("Summarising the conversation to make room."),
            // A child's calls can ask for a yes, so they are shown. Its talk is not.
            Event::Child { event, .. } => match *event {
                Event::User { .. } | Event::Text { .. } | Event::Reasoning { .. } => return None,
                event => return self.translate(event),
            },
            _ => return None,
        })
    }

    fn start(&self, id: String, tool: &str, arguments: Value) -> SessionUpdate {
        let kind = match tool {
            "read_file" | "list_dir" => ToolKind::Read,
            "write_file" | "edit_file" | "multi_edit" | "apply_patch" => ToolKind::Edit,
            "glob" | "grep" => ToolKind::Search,
            "bash" | "jobs" => ToolKind::Execute,
            "fetch" => ToolKind::Fetch,
            "plan" => ToolKind::Think,
            _ => ToolKind::Other,
        };
        let subject = ["command", "action", "pattern", "path", "url"]
            .iter()
            .find_map(|key| arguments[key].as_str());
        let title = subject.map_or(tool.to_owned(), |subject| format!("{tool} {subject}"));
        let path = arguments["path"]
            .as_str()
            .map(|path| ToolCallLocation::new(self.workspace.join(path)));
        let call = ToolCall::new(id, visible(&title))
            .kind(kind)
            .locations(Vec::from_iter(path));
        SessionUpdate::ToolCall(call.status(ToolCallStatus::InProgress).raw_input(arguments))
    }

    fn progress(&mut self, id: String, text: &str) -> SessionUpdate {
        let output = self.output.entry(id.clone()).or_default();
        output.push_str(text);
        output.drain(..output.ceil_char_boundary(output.len().saturating_sub(LIVE_BYTES)));
        update(id, None, vec![literal(output)])
    }
}

fn set_status(id: String, status: ToolCallStatus) -> SessionUpdate {
    let fields = ToolCallUpdateFields::new().status(status);
    SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(id, fields))
}

fn update(
    id: String,
    status: Option<ToolCallStatus>,
    shown: Vec<ToolCallContent>,
) -> SessionUpdate {
    let fields = ToolCallUpdateFields::new().status(status).content(shown);
    SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(id, fields))
}

/// A command's output or an error's message, in place of the JSON.
fn readable(result: &str) -> String {
    let body: Value = serde_json::from_str(result).unwrap_or_default();
    let notices = body["notices"].as_array().into_iter().flatten();
    let parts = ["message", "stdout", "stderr"]
        .iter()
        .map(|key| &body[key])
        .chain(notices);
    let parts: Vec<_> = parts.filter_map(Value::as_str).collect();
    if parts.is_empty() {
        return result.into();
    }
    let mut lines = Vec::from_iter(parts.into_iter().map(|part| part.trim_end().to_owned()));
    lines.extend(exit_status(&body));
    lines.retain(|line| !line.is_empty());
    lines.join("\n")
}

pub(crate) fn notice(text: impl Display) -> SessionUpdate {
    let text = format!("\n\n{}\n\n", fenced(&format!("pinfold: {text}")));
    SessionUpdate::AgentMessageChunk(ContentChunk::new(text.into()))
}

pub(crate) fn literal(text: &str) -> ToolCallContent {
    fenced(text).into()
}

/// Editors draw text as Markdown. Inside a fence that it cannot close, it stays text.
fn fenced(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!(
        "{fence}\n{}\n{fence}",
        visible_block(text.trim_end_matches('\n'))
    )
}
