//! The three wire formats. Each module encodes requests and decodes streamed events.
//!
//! Events are read as loose JSON, not into structs: servers add, omit and null fields freely.

mod chat;
mod messages;
mod quirks;
mod responses;
mod schema;
mod usage;

use std::collections::VecDeque;

use serde_json::{Map, Value, json};

pub(crate) use self::quirks::{KnownQuirks, Quirk, Quirks};
pub use self::usage::UsageReader;
use crate::{Block, Delta, Finish, Message, Model, ToolSpec, Usage};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Api {
    /// Anthropic Messages.
    Messages,
    /// OpenAI Responses.
    Responses,
    /// Chat Completions.
    Chat,
}

impl Api {
    pub(crate) fn path(self) -> &'static str {
        match self {
            Self::Messages => "/messages",
            Self::Responses => "/responses",
            Self::Chat => "/chat/completions",
        }
    }

    /// A request's JSON, left open inside its list of messages.
    pub(crate) fn open(
        self,
        model: &Model,
        key: &str,
        system: &str,
        tools: &[ToolSpec],
    ) -> Vec<u8> {
        let (mut head, tool, list): (_, fn(&ToolSpec) -> Value, _) = match self {
            Self::Messages => (messages::head(model, system), messages::tool, "messages"),
            Self::Responses => (
                responses::head(model, key, system),
                responses::tool,
                "input",
            ),
            Self::Chat => (chat::head(model), chat::tool, "messages"),
        };
        if !tools.is_empty() {
            head["tools"] = tools.iter().map(tool).collect();
        }
        let mut body = head.to_string();
        body.pop();
        body += &format!(",\"{list}\":[");
        if self == Self::Chat {
            body += &json!({"role": "system", "content": system}).to_string();
        }
        body.into_bytes()
    }

    /// Adds a message to what [`open`](Self::open) began.
    pub(crate) fn append(
        self,
        model: &Model,
        quirks: Quirks,
        message: &Message,
        body: &mut Vec<u8>,
    ) {
        let items = match self {
            Self::Messages => messages::encode(message),
            Self::Responses => responses::encode(message),
            Self::Chat => chat::encode(model, quirks, message),
        };
        for item in items {
            if body.last() != Some(&b'[') {
                body.push(b',');
            }
            body.extend_from_slice(item.to_string().as_bytes());
        }
    }

    /// The rest of the request: what may change without spoiling the cached prefix.
    pub(crate) fn close(self, model: &Model, quirks: Quirks, limit: Option<u64>) -> String {
        let tail = match self {
            Self::Messages => messages::tail(model, quirks, limit),
            Self::Responses => responses::tail(model, quirks, limit),
            Self::Chat => chat::tail(model, limit),
        };
        let fields = other_fields(&tail, &[]).into_iter();
        let fields = fields.map(|(name, value)| format!(",\"{name}\":{value}"));
        format!("]{}}}", fields.collect::<String>())
    }

    pub(crate) fn decoder(self) -> Box<dyn Decoder> {
        match self {
            Self::Messages => Box::<messages::Stream>::default(),
            Self::Responses => Box::<responses::Stream>::default(),
            Self::Chat => Box::<chat::Stream>::default(),
        }
    }

    /// The one event that says as much as a whole reply, from a server that does not stream.
    pub(crate) fn as_event(self, whole: Value) -> Value {
        match self {
            Self::Messages if whole["content"].is_array() => {
                json!({"type": "message_start", "message": whole})
            }
            Self::Responses if whole["output"].is_array() => {
                json!({"type": "response.completed", "response": whole})
            }
            _ => whole,
        }
    }
}

/// Builds a reply from its events.
pub(crate) trait Decoder: Send + Sync {
    /// Takes in one event, which is an object. The error is the server's report of a failure.
    fn decode(&mut self, event: Value, progress: &mut Progress) -> Result<(), Value>;

    fn into_blocks(self: Box<Self>) -> Vec<Block>;
}

/// What every decoder reports as it goes.
#[derive(Default)]
pub(crate) struct Progress {
    pub(crate) deltas: VecDeque<Delta>,
    /// Bytes of text, reasoning and arguments, for when the server counts no tokens.
    pub(crate) written: u64,
    /// The part of that which is arguments.
    arguments: u64,
    pub(crate) usage: Usage,
    /// The output count in `usage` is the final one.
    pub(crate) output_counted: bool,
    /// What the server says that it charged, in US dollars if it is OpenRouter.
    pub(crate) cost: Option<f64>,
    pub(crate) ending: Option<Ending>,
    /// The server has started on a reply.
    pub(crate) began: bool,
    /// The server has sent its last event.
    pub(crate) closed: bool,
}

/// Why a reply ended, by the server's account.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Ending {
    Usable(Finish),
    /// With the reason.
    Refused(String),
    /// With the server's word for it.
    Unknown(String),
}

impl Ending {
    /// Gateways pass on the words of whatever is behind them, so all three APIs share these.
    fn named(reason: &str) -> Self {
        let word = reason.to_lowercase();
        let filters = [
            "refusal",
            "content_filter",
            "safety",
            "recitation",
            "blocklist",
            "prohibited_content",
            "spii",
            "sensitive",
            "guardrail",
        ];
        match word.as_str() {
            "stop" | "end_turn" | "stop_sequence" | "eos" | "eos_token" | "tool_use"
            | "tool_calls" | "function_call" => Self::Usable(Finish::Complete),
            "length"
            | "model_length"
            | "max_tokens"
            | "max_output_tokens"
            | "pause_turn"
            | "model_context_window_exceeded" => Self::Usable(Finish::Length),
            _ if filters.iter().any(|it| word.contains(it)) => Self::Refused(reason.into()),
            _ => Self::Unknown(reason.into()),
        }
    }
}

impl Progress {
    fn show(&mut self, delta: fn(String) -> Delta, text: &str) {
        if !text.is_empty() {
            self.written += text.len() as u64;
            self.deltas.push_back(delta(text.to_owned()));
        }
    }

    fn count_arguments(&mut self, bytes: usize) {
        let before = self.arguments;
        self.arguments += bytes as u64;
        self.written += bytes as u64;
        if self.arguments >> 10 > before >> 10 {
            self.deltas.push_back(Delta::Arguments(self.arguments));
        }
    }

    /// Takes OpenAI's form of usage, in which `input` includes the cached tokens in `details`.
    fn count_inclusive(&mut self, input: u64, details: &Value, output: Option<u64>) {
        let read = count(&details["cached_tokens"]).min(input);
        let written = count(&details["cache_write_tokens"]).min(input - read);
        self.usage = Usage {
            cache_read_tokens: read,
            cache_write_tokens: written,
            ..Usage::new(input - read - written, output.unwrap_or(0))
        };
        self.output_counted = output.is_some();
    }
}

/// The string in `value`, or an empty one.
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Arguments should be JSON text, but some servers send the object itself.
fn arguments(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// The fields of `object` that are set, less those named.
fn other_fields(object: &Value, known: &[&str]) -> Map<String, Value> {
    let fields = object.as_object().into_iter().flatten();
    fields
        .filter(|(name, value)| !value.is_null() && !known.contains(&name.as_str()))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

/// `object` with a provider's own fields added back.
fn with_native(mut object: Value, native: &Map<String, Value>) -> Value {
    if let Some(fields) = object.as_object_mut() {
        for (name, value) in native {
            fields.entry(name).or_insert_with(|| value.clone());
        }
    }
    object
}

/// Adds `more` to the string in a field.
fn extend(object: &mut Map<String, Value>, field: &str, more: &str) {
    match object.get_mut(field) {
        Some(Value::String(so_far)) => so_far.push_str(more),
        _ => drop(object.insert(field.to_owned(), more.into())),
    }
}

/// The blocks to send back. Providers refuse reasoning that leads to nothing, as in a reply that
/// was cut off.
fn replayable(blocks: &[Block]) -> &[Block] {
    let last = blocks.iter().rposition(|block| match block {
        Block::Text { text, .. } => !text.trim().is_empty(),
        Block::Reasoning { .. } => false,
        Block::Call(_) => true,
    });
    &blocks[..last.map_or(0, |last| last + 1)]
}

fn data_url(media_type: &str, data: &str) -> String {
    format!("data:{media_type};base64,{data}")
}
