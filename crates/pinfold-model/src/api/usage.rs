//! Reads the usage in the reply to another program's request, in any of the four APIs.

use serde_json::{Value, json};

use super::{Progress, chat, count, list, messages};
use crate::Usage;
use crate::conversation::BYTES_PER_TOKEN;
use crate::sse::Splitter;

/// The rest of a longer reply is not read, and so is estimated.
const MOST_BYTES: usize = 64 << 20;

/// The fields in which the events of a stream carry what the model writes.
#[rustfmt::skip]
const WRITTEN: &[&str] = &[
    "arguments", "content", "delta", "partial_json", "reasoning", "reasoning_content", "text", "thinking",
];

/// Takes a reply's bytes as they pass.
pub struct UsageReader {
    /// Only for a stream of events.
    events: Option<Splitter>,
    whole: Vec<u8>,
    length: usize,
    progress: Progress,
    cached_for_an_hour: u64,
}

impl UsageReader {
    /// For a reply of this media type.
    pub fn new(media_type: &str) -> Self {
        Self {
            events: (media_type == "text/event-stream").then(Splitter::new),
            whole: Vec::new(),
            length: 0,
            progress: Progress::default(),
            cached_for_an_hour: 0,
        }
    }

    /// Takes the next bytes, cut anywhere.
    pub fn read(&mut self, bytes: &[u8]) {
        self.length = self.length.saturating_add(bytes.len());
        match &mut self.events {
            _ if self.length > MOST_BYTES => {}
            Some(events) => (events.feed(bytes).iter()).for_each(|it| self.take(it.as_bytes())),
            None => self.whole.extend(bytes),
        }
    }

    /// The usage, and the cost if the server gave one. Where the server gave no count, that is
    /// estimated from `input_bytes` and what was written, or is `limit` if none of that can be seen.
    pub fn finish(mut self, input_bytes: u64, limit: u64) -> (Usage, Option<f64>) {
        let is_streamed = self.events.is_some();
        let last = (self.events.take()).and_then(|mut it| it.finish());
        let last = last.map_or_else(|| std::mem::take(&mut self.whole), String::into_bytes);
        self.take(&last);
        let (progress, mut usage) = (&self.progress, self.progress.usage);
        if usage.total_input() == 0 {
            (usage.input_tokens, usage.estimated) = (input_bytes.div_ceil(BYTES_PER_TOKEN), true);
        }
        if !progress.output_counted || self.length > MOST_BYTES {
            let written = match is_streamed && self.length <= MOST_BYTES {
                true => progress.written.div_ceil(BYTES_PER_TOKEN).min(limit),
                false => limit,
            };
            (usage.output_tokens, usage.estimated) = (usage.output_tokens.max(written), true);
        }
        // Those cost twice the plain rate, and other writes one and a quarter times.
        let surcharge = self.cached_for_an_hour.saturating_mul(3) / 5;
        usage.cache_write_tokens = usage.cache_write_tokens.saturating_add(surcharge);
        (usage, progress.cost.filter(|cost| *cost >= 0.0))
    }

    fn take(&mut self, json: &[u8]) {
        match serde_json::from_slice(json) {
            // Gemini streams an array unless it is asked for events.
            Ok(Value::Array(events)) => events.iter().for_each(|it| self.note(it)),
            Ok(event) => self.note(&event),
            Err(_) => {}
        }
    }

    fn note(&mut self, event: &Value) {
        let progress = &mut self.progress;
        // Responses repeats each finished part whole.
        if !event["type"]
            .as_str()
            .is_some_and(|it| it.ends_with(".done"))
        {
            progress.written += written(event);
        }
        let reply = [&event["message"], &event["response"]];
        let reply = reply.into_iter().find(|it| it.is_object()).unwrap_or(event);
        let (usage, gemini) = (&reply["usage"], &reply["usageMetadata"]);
        if let Some(input) = gemini["promptTokenCount"].as_u64() {
            let output = count(&gemini["candidatesTokenCount"]);
            let output = output.saturating_add(count(&gemini["thoughtsTokenCount"]));
            let cached = json!({"cached_tokens": gemini["cachedContentTokenCount"]});
            let input = input.saturating_add(count(&gemini["toolUsePromptTokenCount"]));
            progress.count_inclusive(input, &cached, Some(output));
            let mut candidates = list(&reply["candidates"]).iter();
            progress.output_counted = candidates.all(|it| it["finishReason"].is_string());
        } else if usage["prompt_tokens"].is_u64() {
            chat::note_usage(usage, progress);
        } else if usage["total_tokens"].is_u64() || usage["input_tokens_details"].is_object() {
            let (input, details) = (&usage["input_tokens"], &usage["input_tokens_details"]);
            progress.count_inclusive(count(input), details, usage["output_tokens"].as_u64());
        } else if usage.is_object() {
            messages::note_state(reply.get("delta").unwrap_or(reply), usage, progress);
            let for_an_hour = count(&usage["cache_creation"]["ephemeral_1h_input_tokens"]);
            self.cached_for_an_hour = self.cached_for_an_hour.max(for_an_hour);
        }
    }
}

fn written(value: &Value) -> u64 {
    let field = |(key, value): (&String, &Value)| match value.as_str() {
        Some(text) if WRITTEN.contains(&key.as_str()) => text.len() as u64,
        _ => written(value),
    };
    match value {
        Value::Array(items) => items.iter().map(written).sum(),
        Value::Object(fields) => fields.iter().map(field).sum(),
        _ => 0,
    }
}
