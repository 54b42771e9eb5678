//! An agent's events as plain lines, for a log or a person.

use pinfold::agent::{Event, McpState};
use pinfold::visible;
use serde_json::Value;

use crate::console;
use crate::outcome::Outcome;

const LONGEST_LINE: usize = 200;

/// Puts the answer on stdout, and all that led to it on stderr.
#[derive(Default)]
pub(crate) struct Progress {
    /// What the model has said since its last tool call. Only the end shows that it is the answer.
    said: String,
    requests: u64,
    tokens: u64,
    is_estimated: bool,
    /// Only an answer that has passed the output schema goes to stdout.
    has_schema: bool,
}

impl Progress {
    pub(crate) fn new(has_schema: bool) -> Self {
        Self {
            has_schema,
            ..Self::default()
        }
    }

    pub(crate) fn show(&mut self, event: &Event) -> Outcome<()> {
        match event {
            Event::Text { text, .. } => self.said += text,
            Event::Retry { .. } => self.said.clear(),
            Event::ToolStart { .. } => match std::mem::take(&mut self.said).trim() {
                "" => {}
                remark => console::write_stderr(format_args!("{remark}\n")),
            },
            Event::Usage { usage, .. } => {
                self.requests += 1;
                self.tokens = self.tokens.saturating_add(usage.total());
                self.is_estimated |= usage.estimated;
            }
            Event::Done {
                session,
                cost_usd,
                answer,
                unapproved_calls,
                ..
            } => {
                match answer {
                    Some(answer) => console::print(console::safe_json(&answer.to_string()))?,
                    None if self.has_schema => {}
                    None => console::print(self.said.trim())?,
                }
                if *unapproved_calls > 0 {
                    console::notice(format_args!(
                        "{unapproved_calls} call(s) needed a yes, and were refused; pass --mode chug, or allow rules"
                    ));
                }
                let Self {
                    requests, tokens, ..
                } = *self;
                let about = if self.is_estimated { "about " } else { "" };
                let cost =
                    cost_usd.map_or("cost unknown".into(), |usd| format!("{about}${usd:.4}"));
                console::notice(format_args!(
                    "session {session}: {requests} request(s), {about}{tokens} tokens, {cost}"
                ));
            }
            _ => {}
        }
        line(event)
            .iter()
            .for_each(|line| console::write_stderr(format_args!("{line}\n")));
        Ok(())
    }
}

/// The one line that an event is worth, if any.
pub(crate) fn line(event: &Event) -> Option<String> {
    Some(match event {
        Event::ToolStart {
            name, arguments, ..
        } => brief(&format!("> {name} {}", subject(arguments))),
        Event::ToolEnd {
            name,
            is_error,
            text,
            ..
        } => format!("  {}", brief(&trouble(name, *is_error, text)?)),
        Event::Retry {
            attempt,
            error,
            is_sent_back: true,
            ..
        } => {
            format!(
                "pinfold: The answer was sent back (time {attempt}): {}",
                visible(error)
            )
        }
        Event::Retry {
            attempt,
            delay_ms,
            error,
            ..
        } => {
            let seconds = *delay_ms as f64 / 1e3;
            format!(
                "pinfold: {} Retry {attempt} in {seconds:.1} s.",
                visible(error)
            )
        }
        Event::Loaded(loaded) => format!("pinfold: loaded {}", visible(&loaded.to_string())),
        Event::McpServer(server) if server.state == McpState::Starting => {
            format!(
                "pinfold: waiting for the MCP server {}",
                visible(&server.name)
            )
        }
        Event::Compacted { .. } => "pinfold: the conversation was compacted".into(),
        Event::Notice { text, .. } => format!("pinfold: {text}"),
        Event::Network {
            allowed: false,
            destination,
            ..
        } => {
            format!("pinfold: refused a connection to {}", visible(destination))
        }
        Event::Child { event, .. } => format!("    {}", line(event)?),
        _ => return None,
    })
}

/// The argument that says most about a call.
fn subject(arguments: &Value) -> String {
    let telling = ["command", "pattern", "path", "prompt", "url"];
    let found = telling.iter().find_map(|name| arguments[name].as_str());
    // What is done to a job takes all of its arguments to tell.
    let found = found.filter(|_| arguments["action"].is_null());
    found.map_or_else(|| arguments.to_string(), str::to_owned)
}

fn trouble(tool: &str, is_error: bool, text: &str) -> Option<String> {
    if !is_error && tool != "bash" {
        return None;
    }
    let result: Value = text.parse().unwrap_or_default();
    match (result["error"].as_str(), result["message"].as_str()) {
        (Some(code), Some(message)) => Some(format!("{code}: {message}")),
        _ if is_error => Some(text.to_owned()),
        _ => exit_status(&result),
    }
}

/// How the command in a result failed, if it did.
pub(crate) fn exit_status(result: &Value) -> Option<String> {
    let code = result["exit_code"].as_i64().filter(|code| *code != 0)?;
    Some(format!("exit status {code}"))
}

fn brief(text: &str) -> String {
    let end = text.floor_char_boundary(LONGEST_LINE);
    format!(
        "{}{}",
        visible(&text[..end]),
        if end < text.len() { " …" } else { "" }
    )
}
