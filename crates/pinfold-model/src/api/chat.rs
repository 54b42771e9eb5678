//! The Chat Completions API, which every server speaks a little differently.

use serde_json::{Map, Value, json};

use super::schema::flattened;
use super::{
    Decoder, Ending, Progress, Quirk, Quirks, arguments, count, data_url, extend, list,
    other_fields, replayable, text, with_native,
};
use crate::message::is_json_object;
use crate::{Block, Delta, Finish, Message, Model, Part, ToolCall, ToolResult, ToolSpec};

pub(super) fn head(model: &Model) -> Value {
    let mut head = json!({
        "model": model.id(),
        "stream": true,
        "stream_options": {"include_usage": true},
    });
    // Of the models behind OpenRouter, only Anthropic's need to be asked to cache.
    if model.is_openrouter() && model.id().starts_with("anthropic/") {
        head["cache_control"] = json!({"type": "ephemeral"});
    }
    head
}

pub(super) fn tail(model: &Model, limit: Option<u64>) -> Value {
    json!({limit_field(model): limit, "reasoning_effort": model.options().reasoning_effort})
}

/// OpenAI's reasoning models refuse the old name, and many other servers ignore the new one.
fn limit_field(model: &Model) -> &'static str {
    let host = model.endpoint().host_str().unwrap_or_default();
    if host.ends_with(".openai.com") || host.ends_with(".azure.com") {
        "max_completion_tokens"
    } else {
        "max_tokens"
    }
}

pub(super) fn tool(tool: &ToolSpec) -> Value {
    json!({
        "type": "function",
        "function": {"name": tool.name, "description": tool.description, "parameters": flattened(&tool.schema)},
    })
}

pub(super) fn encode(model: &Model, quirks: Quirks, message: &Message) -> Vec<Value> {
    match message {
        Message::User(parts) => vec![user(parts)],
        Message::Assistant(blocks) => assistant(model, quirks, blocks).into_iter().collect(),
        Message::Results(results) => answers(results),
    }
}

fn user(parts: &[Part]) -> Value {
    if !parts.iter().any(Part::is_image) {
        return json!({"role": "user", "content": Part::join_text(parts)});
    }
    let part = |part: &Part| match part {
        Part::Text { text } => json!({"type": "text", "text": text}),
        Part::Image { media_type, data } => {
            json!({"type": "image_url", "image_url": {"url": data_url(media_type, data)}})
        }
    };
    json!({"role": "user", "content": parts.iter().map(part).collect::<Value>()})
}

/// A tool's message holds only text, so its images follow in one from the user.
fn answers(results: &[ToolResult]) -> Vec<Value> {
    let mut messages = Vec::new();
    let mut images = Vec::new();
    for ToolResult {
        call_id, content, ..
    } in results
    {
        let mut text = Part::join_text(content);
        if content.iter().any(Part::is_image) {
            text += "[The image follows.]";
            images.push(Part::text(format!("The image from tool call {call_id}:")));
            images.extend(content.iter().filter(|part| part.is_image()).cloned());
        }
        messages.push(json!({"role": "tool", "tool_call_id": call_id, "content": text}));
    }
    messages.extend((!images.is_empty()).then(|| user(&images)));
    messages
}

fn assistant(model: &Model, quirks: Quirks, blocks: &[Block]) -> Option<Value> {
    let blocks = Some(replayable(blocks)).filter(|blocks| !blocks.is_empty())?;
    let content = Some(Block::join_text(blocks)).filter(|text| !text.is_empty());
    let mut message = json!({"role": "assistant", "content": content});
    let mut calls = Vec::new();
    for block in blocks {
        match block {
            Block::Reasoning { native, .. } => message = with_native(message, native),
            Block::Text { .. } => {}
            Block::Call(call) => {
                let function = json!({"name": call.name, "arguments": call.replayed_arguments()});
                let encoded = json!({"id": call.id, "type": "function", "function": function});
                calls.push(with_native(encoded, &call.native));
            }
        }
    }
    // Gemini wants a signature on a reply's first call, and takes this one for a call that was
    // made by another model or whose signature had to be dropped.
    if let Some(first) = calls.first_mut()
        && model.provider().name == "gemini"
        && first["extra_content"].is_null()
    {
        let signature = "skip_thought_signature_validator";
        first["extra_content"] = json!({"google": {"thought_signature": signature}});
    }
    if quirks.has(Quirk::ReasoningOnEveryReply) && text(&message["reasoning_content"]).is_empty() {
        message["reasoning_content"] = " ".into();
    }
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
    Some(message)
}

#[derive(Default)]
pub(super) struct Stream {
    text: String,
    reasoning: String,
    /// The fields that carried the reasoning, to send it back the way that it came.
    native: Map<String, Value>,
    details: Vec<Map<String, Value>>,
    calls: Vec<(Option<u64>, ToolCall)>,
    is_refusal: bool,
}

impl Decoder for Stream {
    fn decode(&mut self, event: Value, progress: &mut Progress) -> Result<(), Value> {
        note_usage(&event["usage"], progress);
        let choice = &event["choices"][0];
        if !choice["error"].is_null() || choice["finish_reason"] == "error" {
            return Err(choice.clone());
        }
        progress.began |= choice.is_object();

        let delta = choice.get("delta").unwrap_or(&choice["message"]);
        let fields = ["reasoning_content", "reasoning"];
        let filled = fields.into_iter().find(|f| !text(&delta[f]).is_empty());
        // An empty one has to go back too.
        if let Some(field) = filled.or(delta[fields[0]].is_string().then_some(fields[0])) {
            extend(&mut self.native, field, text(&delta[field]));
            self.reasoning += text(&delta[field]);
            progress.show(Delta::Reasoning, text(&delta[field]));
        }
        for detail in list(&delta["reasoning_details"]) {
            self.add_detail(detail);
        }
        if delta["extra_content"].is_object() {
            self.native
                .insert("extra_content".into(), delta["extra_content"].clone());
        }
        let parts = list(&delta["content"]).iter().map(|part| &part["text"]);
        for words in parts.chain([&delta["content"], &delta["refusal"]]) {
            self.text += text(words);
            progress.show(Delta::Text, text(words));
        }
        for piece in list(&delta["tool_calls"]) {
            progress.count_arguments(self.add_to_call(piece));
        }
        self.is_refusal |= !text(&delta["refusal"]).is_empty();
        match text(&choice["finish_reason"]) {
            "" => {}
            _ if self.is_refusal => progress.ending = Some(Ending::Refused(String::new())),
            // A closing "stop" does not make up for an earlier failure.
            _ if !matches!(
                progress.ending,
                None | Some(Ending::Usable(Finish::Complete))
            ) => {}
            reason => progress.ending = Some(Ending::named(reason)),
        }
        Ok(())
    }

    fn into_blocks(self: Box<Self>) -> Vec<Block> {
        let Self {
            text,
            reasoning,
            mut native,
            details,
            calls,
            ..
        } = *self;
        if !details.is_empty() {
            native.insert("reasoning_details".into(), details.into());
        }
        let reasoning = (!native.is_empty()).then_some(Block::Reasoning {
            text: reasoning,
            native,
        });
        let calls = calls.into_iter().map(|(_, call)| call);
        let calls = calls.filter(|call| !call.name.is_empty() || !call.arguments.is_empty());
        (reasoning.into_iter())
            .chain([Block::text(text)])
            .chain(calls.map(Block::Call))
            .collect()
    }
}

impl Stream {
    /// OpenRouter streams a reasoning block in pieces, and its signature covers the whole.
    fn add_detail(&mut self, piece: &Value) {
        let fields = other_fields(piece, &[]);
        let continues = |last: &&mut Map<String, Value>| {
            ["type", "index"]
                .iter()
                .all(|f| last.get(*f) == fields.get(*f))
                && !fields.contains_key("data")
                && last.get("signature").is_none_or(|s| text(s).is_empty())
        };
        let Some(last) = self.details.last_mut().filter(continues) else {
            return self.details.push(fields);
        };
        for (name, value) in fields {
            match name.as_str() {
                "text" | "summary" => extend(last, &name, text(&value)),
                _ => drop(last.insert(name, value)),
            }
        }
    }

    /// Adds a piece to the call that it belongs to, and returns how many bytes it brought.
    fn add_to_call(&mut self, piece: &Value) -> usize {
        let index = piece["index"].as_u64();
        let (id, name) = (text(&piece["id"]), text(&piece["function"]["name"]));
        let more = arguments(&piece["function"]["arguments"]);

        let mut calls = self.calls.iter();
        let found = match index {
            Some(_) => calls.rposition(|(at, _)| *at == index),
            None => (calls.rposition(|(_, call)| !id.is_empty() && call.id == id))
                .or(self.calls.len().checked_sub(1)),
        };
        let found = found.filter(|&at| !starts_another(&self.calls[at].1, id, name, &more));
        let position = found.unwrap_or_else(|| {
            self.calls.push((index, ToolCall::default()));
            self.calls.len() - 1
        });
        let (_, call) = &mut self.calls[position];

        if call.id.is_empty() {
            id.clone_into(&mut call.id);
        }
        // A name may come in pieces, or whole with every piece.
        if name.starts_with(&call.name) {
            name.clone_into(&mut call.name);
        } else {
            call.name += name;
        }
        // The arguments may come again, whole, at the end.
        if call.arguments != more || !is_json_object(&more) {
            call.arguments += &more;
        }
        call.native
            .extend(other_fields(piece, &["index", "id", "type", "function"]));
        name.len() + more.len()
    }
}

/// Some servers give every call the same index, or none, and some change a call's id midway. So
/// neither decides alone: a new call brings a name, and the one before it is whole.
fn starts_another(current: &ToolCall, id: &str, name: &str, more: &str) -> bool {
    if name.is_empty() || current.name.is_empty() {
        return false;
    }
    let new_id = !id.is_empty() && id != current.id;
    let new_name = name != current.name;
    if current.arguments.is_empty() {
        return new_id && new_name;
    }
    let new_arguments = !more.trim().is_empty() && more != current.arguments;
    (new_id || new_name || new_arguments) && is_json_object(&current.arguments)
}

pub(super) fn note_usage(usage: &Value, progress: &mut Progress) {
    let Some(input) = usage["prompt_tokens"].as_u64() else {
        return;
    };
    // With the user's own key, `cost` is only OpenRouter's fee.
    let upstream = usage["cost_details"]["upstream_inference_cost"].as_f64();
    let upstream = if usage["is_byok"] == true {
        upstream
    } else {
        Some(0.0)
    };
    progress.cost = usage["cost"].as_f64().zip(upstream).map(|(a, b)| a + b);
    // Gemini counts reasoning in the total only.
    let rest = count(&usage["total_tokens"]).saturating_sub(input);
    let output = usage["completion_tokens"].as_u64().map(|n| n.max(rest));
    progress.count_inclusive(input, &usage["prompt_tokens_details"], output);
}
