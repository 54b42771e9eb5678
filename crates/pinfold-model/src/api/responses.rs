//! OpenAI's Responses API, with nothing stored on the server.

use serde_json::{Value, json};

use super::schema::flattened;
use super::{
    Decoder, Ending, Progress, Quirk, Quirks, arguments, count, data_url, list, other_fields,
    replayable, text, with_native,
};
use crate::{Block, Delta, Finish, Message, Model, Part, ToolCall, ToolResult, ToolSpec};

pub(super) fn head(model: &Model, cache_key: &str, system: &str) -> Value {
    let mut head = json!({
        "model": model.id(),
        "stream": true,
        "store": false,
        "prompt_cache_key": cache_key,
        "instructions": system,
    });
    // Models from before reasoning refuse to be asked for it.
    if !["gpt-3", "gpt-4", "chatgpt"]
        .iter()
        .any(|old| model.id().starts_with(old))
    {
        head["include"] = json!(["reasoning.encrypted_content"]);
    }
    head
}

pub(super) fn tail(model: &Model, quirks: Quirks, limit: Option<u64>) -> Value {
    let mut tail = json!({"max_output_tokens": limit});
    if let Some(effort) = &model.options().reasoning_effort {
        tail["reasoning"] = json!({"effort": effort});
        if !quirks.has(Quirk::NoReasoningSummary) {
            tail["reasoning"]["summary"] = "auto".into();
        }
    }
    tail
}

pub(super) fn tool(tool: &ToolSpec) -> Value {
    json!({
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": flattened(&tool.schema),
        // Strict is the default here, and it makes every optional argument required.
        "strict": false,
    })
}

pub(super) fn encode(message: &Message) -> Vec<Value> {
    match message {
        Message::User(parts) => {
            vec![json!({"type": "message", "role": "user", "content": content(parts)})]
        }
        Message::Assistant(blocks) => replayable(blocks).iter().map(item).collect(),
        Message::Results(results) => results.iter().map(result).collect(),
    }
}

fn content(parts: &[Part]) -> Value {
    let part = |part: &Part| match part {
        Part::Text { text } => json!({"type": "input_text", "text": text}),
        Part::Image { media_type, data } => {
            json!({"type": "input_image", "detail": "auto", "image_url": data_url(media_type, data)})
        }
    };
    parts.iter().map(part).collect()
}

fn result(result: &ToolResult) -> Value {
    let output = if result.content.iter().any(Part::is_image) {
        content(&result.content)
    } else {
        Part::join_text(&result.content).into()
    };
    json!({"type": "function_call_output", "call_id": result.call_id, "output": output})
}

fn item(block: &Block) -> Value {
    match block {
        // A message in the shape of output must have the id that it came with.
        Block::Text { text, native } if !native.contains_key("id") => with_native(
            json!({"type": "message", "role": "assistant", "content": text}),
            native,
        ),
        Block::Text { text, native } => {
            let content = json!([{"type": "output_text", "text": text, "annotations": []}]);
            with_native(
                json!({"type": "message", "role": "assistant", "content": content}),
                native,
            )
        }
        Block::Reasoning { native, .. } => native.clone().into(),
        Block::Call(call) => {
            let item = json!({
                "type": "function_call",
                "call_id": call.id,
                "name": call.name,
                "arguments": call.replayed_arguments(),
            });
            with_native(item, &call.native)
        }
    }
}

#[derive(Default)]
pub(super) struct Stream {
    items: Vec<Item>,
    is_refusal: bool,
}

#[derive(Default)]
struct Item {
    index: Option<u64>,
    /// The item as last sent whole. The server's final version of it beats the deltas.
    whole: Value,
    /// The text or the arguments, from deltas.
    streamed: String,
    done: bool,
}

impl Decoder for Stream {
    fn decode(&mut self, event: Value, progress: &mut Progress) -> Result<(), Value> {
        let Some(kind) = text(&event["type"]).strip_prefix("response.") else {
            return Ok(());
        };
        progress.began = true;
        let delta = text(&event["delta"]);
        self.is_refusal |= kind == "refusal.delta" || has_refusal(&event["item"]);
        match kind {
            "output_item.added" | "output_item.done" if event["item"].is_object() => {
                let done = kind == "output_item.done";
                let item = self.find(&event, text(&event["item"]["type"]), !done);
                item.update(&event["item"], done, progress);
            }
            "output_text.delta" | "refusal.delta" => {
                self.find(&event, "message", false).streamed += delta;
                progress.show(Delta::Text, delta);
            }
            "reasoning_summary_text.delta" | "reasoning_text.delta" => {
                self.find(&event, "reasoning", false).streamed += delta;
                progress.show(Delta::Reasoning, delta);
            }
            "reasoning_summary_part.added" if count(&event["summary_index"]) > 0 => {
                progress.show(Delta::Reasoning, "\n\n");
            }
            "function_call_arguments.delta" => {
                self.find(&event, "function_call", false).streamed += delta;
                progress.count_arguments(delta.len());
            }
            "function_call_arguments.done" => {
                let known = other_fields(
                    &event,
                    &["type", "item_id", "output_index", "sequence_number"],
                );
                let item = self.find(&event, "function_call", false);
                item.update(&known.into(), false, progress);
            }
            "completed" | "incomplete" | "failed" => {
                return self.end(kind, &event["response"], progress);
            }
            _ => {}
        }
        Ok(())
    }

    fn into_blocks(self: Box<Self>) -> Vec<Block> {
        self.items
            .into_iter()
            .filter_map(Item::into_block)
            .collect()
    }
}

impl Stream {
    /// The item that an event is about. Its position is the surest clue: some gateways change an
    /// item's id from event to event, and some servers send no position.
    fn find(&mut self, event: &Value, kind: &str, starts: bool) -> &mut Item {
        let index = event["output_index"].as_u64();
        let id = event["item_id"].as_str().or(event["item"]["id"].as_str());
        let call_id = event["item"]["call_id"].as_str();
        let last = |fits: &dyn Fn(&Item) -> bool| {
            let mut items = self.items.iter();
            items.rposition(|item| item.whole["type"] == kind && !item.done && fits(item))
        };
        let found = match index {
            Some(_) => last(&|item| item.index == index),
            None if starts => None,
            None => last(&|item| id.is_some() && item.whole["id"].as_str() == id)
                .or_else(|| last(&|item| item.whole["call_id"].as_str() == call_id.or(id)))
                .or_else(|| last(&|_| true)),
        };
        let position = found.unwrap_or_else(|| {
            self.items.push(Item {
                index,
                whole: json!({"type": kind}),
                ..Item::default()
            });
            self.items.len() - 1
        });
        &mut self.items[position]
    }

    fn end(&mut self, kind: &str, response: &Value, progress: &mut Progress) -> Result<(), Value> {
        let usage = &response["usage"];
        let (input, output) = (
            count(&usage["input_tokens"]),
            usage["output_tokens"].as_u64(),
        );
        progress.count_inclusive(input, &usage["input_tokens_details"], output);
        if kind == "failed" || response["status"] == "failed" {
            return Err(json!({"error": response["error"]}));
        }
        // The closing list has the items that the stream left unfinished, or left out.
        let mut unclaimed: Vec<usize> = (0..self.items.len()).collect();
        for whole in list(&response["output"])
            .iter()
            .filter(|whole| whole.is_object())
        {
            let same_kind = |&at: &usize| self.items[at].whole["type"] == whole["type"];
            let position = match unclaimed.iter().position(same_kind) {
                Some(found) => unclaimed.remove(found),
                None => {
                    self.items.push(Item::default());
                    self.items.len() - 1
                }
            };
            if !self.items[position].done {
                self.items[position].update(whole, true, progress);
            }
        }
        let status = response["status"].as_str().unwrap_or(kind);
        let is_refusal = self.is_refusal || list(&response["output"]).iter().any(has_refusal);
        progress.ending = Some(match response["incomplete_details"]["reason"].as_str() {
            _ if is_refusal => Ending::Refused(String::new()),
            Some(reason) => Ending::named(reason),
            None if status == "completed" && kind == "completed" => {
                Ending::Usable(Finish::Complete)
            }
            None if status == "incomplete" => Ending::Usable(Finish::Length),
            None => Ending::Unknown(status.into()),
        });
        progress.closed = true;
        Ok(())
    }
}

impl Item {
    fn update(&mut self, whole: &Value, done: bool, progress: &mut Progress) {
        let earlier = std::mem::replace(&mut self.whole, whole.clone());
        for field in ["type", "id", "name", "call_id", "arguments"] {
            if arguments(&self.whole[field]).is_empty() && !earlier[field].is_null() {
                self.whole[field] = earlier[field].clone();
            }
        }
        self.done = done;
        if done && self.streamed.is_empty() && whole["type"] == "message" {
            progress.show(Delta::Text, &joined(&whole["content"], ""));
        }
    }

    fn into_block(self) -> Option<Block> {
        let Self {
            whole,
            streamed,
            done,
            ..
        } = self;
        let or_streamed = |sent: String| {
            if sent.is_empty() {
                streamed.clone()
            } else {
                sent
            }
        };
        Some(match text(&whole["type"]) {
            "message" => Block::Text {
                text: or_streamed(joined(&whole["content"], "")),
                native: other_fields(&whole, &["type", "role", "content"]),
            },
            "function_call" => Block::Call(ToolCall {
                id: text(&whole["call_id"]).to_owned(),
                name: text(&whole["name"]).to_owned(),
                arguments: or_streamed(arguments(&whole["arguments"])),
                cut_off: false,
                native: other_fields(&whole, &["type", "call_id", "name", "arguments"]),
            }),
            // Until an item is done, its encrypted content may be incomplete.
            _ if !done => return None,
            _ => Block::Reasoning {
                text: or_streamed(joined(&whole["summary"], "\n\n")),
                native: whole.as_object().cloned()?,
            },
        })
    }
}

fn has_refusal(item: &Value) -> bool {
    (list(&item["content"]).iter()).any(|part| part["type"] == "refusal")
}

fn joined(parts: &Value, separator: &str) -> String {
    let texts = list(parts).iter();
    let texts = texts.filter_map(|part| part["text"].as_str().or(part["refusal"].as_str()));
    texts.collect::<Vec<_>>().join(separator)
}
