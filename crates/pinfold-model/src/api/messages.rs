//! Anthropic's Messages API.

use serde_json::{Map, Value, json};

use super::schema::flattened;
use super::{
    Decoder, Ending, Progress, Quirk, Quirks, extend, list, other_fields, replayable, text,
    with_native,
};
use crate::message::separates_reasoning;
use crate::{Block, Delta, Message, Model, Part, ToolCall, ToolResult, ToolSpec};

pub(super) fn head(model: &Model, system: &str) -> Value {
    // The mark at the top level follows the last message, so no message is ever rewritten to move
    // it. The one on the system prompt lets new conversations reuse the prompt and the tools.
    let cached = json!({"type": "ephemeral"});
    let mut head = json!({"model": model.id(), "stream": true, "cache_control": cached});
    if !system.is_empty() {
        head["system"] = json!([{"type": "text", "text": system, "cache_control": cached}]);
    }
    head
}

pub(super) fn tail(model: &Model, quirks: Quirks, limit: Option<u64>) -> Value {
    const SMALLEST_BUDGET: u64 = 1024;

    let limit = limit.unwrap_or(model.max_output_tokens());
    let effort = model.options().reasoning_effort.as_deref();
    let mut tail = json!({"max_tokens": limit});
    if quirks.has(Quirk::ThinkingBudget) {
        let wanted = effort.map_or(0, |effort| match effort {
            "low" => 2048,
            "medium" => 8192,
            _ => limit,
        });
        // Thinking counts toward the limit, and has to leave room for the answer.
        if let budget @ SMALLEST_BUDGET.. = wanted.min(limit / 2) {
            tail["thinking"] = json!({"type": "enabled", "budget_tokens": budget});
        }
    } else if effort.is_some() || thinks_unasked(model.id()) {
        tail["thinking"] = json!({"type": "adaptive", "display": "summarized"});
        tail["output_config"] = effort.map(|effort| json!({"effort": effort})).into();
    }
    tail
}

/// From version 5 on, Claude thinks by default, and shows none of it by default.
fn thinks_unasked(id: &str) -> bool {
    let words = id
        .split_once("claude-")
        .unwrap_or_default()
        .1
        .split(['-', '.']);
    let version = words.filter_map(|word| word.parse::<u8>().ok()).next();
    version >= Some(5)
}

pub(super) fn tool(tool: &ToolSpec) -> Value {
    json!({"name": tool.name, "description": tool.description, "input_schema": flattened(&tool.schema)})
}

pub(super) fn encode(message: &Message) -> Vec<Value> {
    let (role, content): (_, Vec<_>) = match message {
        Message::User(parts) => ("user", parts.iter().filter_map(part).collect()),
        Message::Results(results) => ("user", results.iter().map(result).collect()),
        Message::Assistant(blocks) => ("assistant", reply(replayable(blocks))),
    };
    if content.is_empty() {
        return Vec::new();
    }
    vec![json!({"role": role, "content": content})]
}

/// The API refuses a text block that is blank.
fn text_block(text: &str) -> Option<Value> {
    (!text.trim().is_empty()).then(|| json!({"type": "text", "text": text}))
}

fn part(part: &Part) -> Option<Value> {
    match part {
        Part::Text { text } => text_block(text),
        Part::Image { media_type, data } => Some(json!({
            "type": "image",
            "source": {"type": "base64", "media_type": media_type, "data": data},
        })),
    }
}

fn result(result: &ToolResult) -> Value {
    json!({
        "type": "tool_result",
        "tool_use_id": plain_id(&result.call_id),
        "is_error": result.is_error,
        "content": result.content.iter().filter_map(part).collect::<Value>(),
    })
}

fn reply(blocks: &[Block]) -> Vec<Value> {
    let encode = |(place, it): (usize, &Block)| match it {
        // It may be neither left out nor empty.
        Block::Text { text, native } if separates_reasoning(blocks, place) => {
            let text = if text.is_empty() { " " } else { text };
            Some(with_native(json!({"type": "text", "text": text}), native))
        }
        _ => block(it),
    };
    blocks.iter().enumerate().filter_map(encode).collect()
}

fn block(block: &Block) -> Option<Value> {
    match block {
        Block::Text { text, native } => Some(with_native(text_block(text)?, native)),
        Block::Reasoning { native, .. } => Some(native.clone().into()),
        Block::Call(call) => {
            let (id, input) = (plain_id(&call.id), call.input().unwrap_or_default());
            let block = json!({"type": "tool_use", "id": id, "name": call.name, "input": input});
            Some(with_native(block, &call.native))
        }
    }
}

/// An id from another provider may have characters that this one refuses.
fn plain_id(id: &str) -> String {
    id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

#[derive(Default)]
pub(super) struct Stream {
    blocks: Vec<Growing>,
}

struct Growing {
    index: Option<u64>,
    fields: Map<String, Value>,
    partial_json: String,
}

impl Decoder for Stream {
    fn decode(&mut self, event: Value, progress: &mut Progress) -> Result<(), Value> {
        let index = event["index"].as_u64();
        match text(&event["type"]) {
            "message_start" => {
                let message = &event["message"];
                progress.began = true;
                for block in list(&message["content"]) {
                    self.start(None, block, progress);
                }
                note_state(message, &message["usage"], progress);
            }
            "content_block_start" => self.start(index, &event["content_block"], progress),
            "content_block_delta" => self.grow(index, &event["delta"], progress),
            "message_delta" => note_state(&event["delta"], &event["usage"], progress),
            "message_stop" => progress.closed = true,
            _ => {}
        }
        Ok(())
    }

    fn into_blocks(self: Box<Self>) -> Vec<Block> {
        self.blocks.into_iter().map(Growing::into_block).collect()
    }
}

impl Stream {
    fn start(&mut self, index: Option<u64>, block: &Value, progress: &mut Progress) {
        progress.show(Delta::Text, text(&block["text"]));
        progress.show(Delta::Reasoning, text(&block["thinking"]));
        let fields = block.as_object().cloned().unwrap_or_default();
        // A gateway that learns a call's name late starts the block again.
        if let Some(earlier) = self.blocks.last_mut()
            && earlier.index == index
            && earlier
                .fields
                .get("type")
                .is_some_and(|kind| kind == "tool_use")
            && earlier
                .fields
                .get("name")
                .is_none_or(|name| text(name).is_empty())
        {
            earlier.fields.extend(fields);
            return;
        }
        self.blocks.push(Growing {
            index,
            fields,
            partial_json: String::new(),
        });
    }

    fn grow(&mut self, index: Option<u64>, delta: &Value, progress: &mut Progress) {
        let kind = text(&delta["type"]);
        let mut blocks = self.blocks.iter_mut().rev();
        let Some(block) = blocks.find(|block| block.index == index || index.is_none()) else {
            if kind == "text_delta" {
                self.start(
                    index,
                    &json!({"type": "text", "text": delta["text"]}),
                    progress,
                );
            }
            return;
        };
        match kind {
            "text_delta" => {
                extend(&mut block.fields, "text", text(&delta["text"]));
                progress.show(Delta::Text, text(&delta["text"]));
            }
            "thinking_delta" => {
                extend(&mut block.fields, "thinking", text(&delta["thinking"]));
                progress.show(Delta::Reasoning, text(&delta["thinking"]));
            }
            "signature_delta" => extend(&mut block.fields, "signature", text(&delta["signature"])),
            "input_json_delta" => {
                let more = text(&delta["partial_json"]);
                block.partial_json += more;
                progress.count_arguments(more.len());
            }
            _ => {}
        }
    }
}

impl Growing {
    fn into_block(self) -> Block {
        let block = Value::Object(self.fields);
        match text(&block["type"]) {
            "text" => Block::Text {
                text: text(&block["text"]).to_owned(),
                native: other_fields(&block, &["type", "text"]),
            },
            "tool_use" => Block::Call(ToolCall {
                id: text(&block["id"]).to_owned(),
                name: text(&block["name"]).to_owned(),
                // A streamed call starts with an empty object as a placeholder.
                arguments: if self.partial_json.is_empty() && block["input"] != json!({}) {
                    super::arguments(&block["input"])
                } else {
                    self.partial_json
                },
                cut_off: false,
                native: other_fields(&block, &["type", "id", "name", "input"]),
            }),
            _ => Block::Reasoning {
                text: text(&block["thinking"]).to_owned(),
                native: block.as_object().cloned().unwrap_or_default(),
            },
        }
    }
}

/// Counts are running totals, and a later event leaves out those that have not changed.
pub(super) fn note_state(message: &Value, usage: &Value, progress: &mut Progress) {
    let totals = &mut progress.usage;
    for (name, total) in [
        ("input_tokens", &mut totals.input_tokens),
        ("cache_read_input_tokens", &mut totals.cache_read_tokens),
        (
            "cache_creation_input_tokens",
            &mut totals.cache_write_tokens,
        ),
        ("output_tokens", &mut totals.output_tokens),
    ] {
        *total = usage[name].as_u64().filter(|n| *n > 0).unwrap_or(*total);
    }
    if let Some(reason) = message["stop_reason"].as_str() {
        let details = ["category", "explanation"].map(|it| message["stop_details"][it].as_str());
        let details = Vec::from_iter(details.into_iter().flatten());
        progress.ending = Some(match Ending::named(reason) {
            Ending::Refused(_) if !details.is_empty() => Ending::Refused(details.join(": ")),
            ending => ending,
        });
    }
    progress.output_counted |= progress.ending.is_some() && usage["output_tokens"].is_u64();
}
