//! Anthropic's Messages API.

use serde_json::{Map, Value, json};

use super::{Decoder, Progress, extend, list, other_fields, replayable, text, with_native};
use crate::{Block, Delta, Finish, Message, Model, Part, ToolCall, ToolResult, ToolSpec};

pub(super) fn head(model: &Model, system: &str) -> Value {
    // The mark at the top level follows the last message, so no message is ever rewritten to move
    // it. The one on the system prompt lets new conversations reuse the prompt and the tools.
    let cached = json!({"type": "ephemeral"});
    let mut head = json!({"model": model.id(), "stream": true, "cache_control": cached});
    if !system.is_empty() {
        head["system"] = json!([{"type": "text", "text": system, "cache_control": cached}]);
    }
    if let Some(effort) = &model.options().reasoning_effort {
        head["thinking"] = json!({"type": "adaptive", "display": "summarized"});
        head["output_config"] = json!({"effort": effort});
    }
    head
}

pub(super) fn tool(tool: &ToolSpec) -> Value {
    json!({"name": tool.name, "description": tool.description, "input_schema": tool.schema})
}

pub(super) fn encode(message: &Message) -> Vec<Value> {
    let (role, content): (_, Vec<_>) = match message {
        Message::User(parts) => ("user", parts.iter().filter_map(part).collect()),
        Message::Results(results) => ("user", results.iter().map(result).collect()),
        Message::Assistant(blocks) => (
            "assistant",
            replayable(blocks).iter().filter_map(block).collect(),
        ),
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
                progress.written += more.len() as u64;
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
fn note_state(message: &Value, usage: &Value, progress: &mut Progress) {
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
        progress.finish = Some(match reason {
            "max_tokens" | "model_context_window_exceeded" => Finish::Length,
            "refusal" => Finish::Refused,
            _ => Finish::Complete,
        });
    }
    progress.output_counted |= progress.finish.is_some() && usage["output_tokens"].is_u64();
}
