//! Another program's request to a model, as far as it decides the cost.

use reqwest::Url;
use serde_json::{Value, json};

use crate::catalog::Catalog;
use crate::{Error, ModelOptions, Price, Pricing};

/// Stands for an image in [`ForeignRequest::input`]. No text has this byte.
const IMAGE: u8 = 0xff;

/// No image takes more.
const IMAGE_TOKENS: u64 = 50_000;

/// A document's size says little, so it counts as so many images.
const IMAGES_IN_A_DOCUMENT: usize = 4;

/// Beneath these, a server reads messages and their parts. Elsewhere the same JSON is only text.
#[rustfmt::skip]
const PARTS: &[&str] = &["content", "contents", "messages", "output", "parts", "system"];

/// Each names input that the server has, and whose size the request does not show.
#[rustfmt::skip]
const STORED_INPUT: &[&str] = &[
    "cachedContent", "cached_content", "conversation", "previous_response_id", "prompt",
];

/// Taken for the limit of a request that sets none.
const LONGEST_REPLY: u64 = 128_000;

/// A server refuses a limit above its model's own. Nearly every model takes this one.
const SAFE_LIMIT: u64 = 16_384;

/// How the names start of the tools that a provider runs itself, and charges for apart from tokens.
#[rustfmt::skip]
const PAID_TOOLS: &[&str] = &[
    "advisor", "code_execution", "code_interpreter", "file_search", "googleMaps", "googleSearch",
    "google_maps", "google_search", "image_generation", "openrouter:", "web_search",
];

/// With any of these, usage does not give the price or is not in the response.
#[rustfmt::skip]
const UNPRICED_FIELDS: &[&str] = &[
    "audio", "background", "generation_config", "models", "plugins", "web_search_options",
];

const STANDARD_TIERS: &[&str] = &["auto", "default", "flex", "standard", "standard_only"];

/// The prices that the user has given, and the built-in ones.
#[derive(Debug, Clone)]
pub struct Prices {
    flat: Option<Price>,
    users: Option<Catalog>,
}

impl Prices {
    /// Takes the price and the catalog of `options`. That price holds for every model.
    pub fn of(options: &ModelOptions) -> Result<Self, Error> {
        options.price.iter().try_for_each(Price::check)?;
        let users = options.price_catalog.as_deref().map(Catalog::load);
        Ok(Self {
            flat: options.price,
            users: users.transpose()?,
        })
    }

    /// The first call that needs the built-in catalog takes tens of milliseconds.
    pub fn find(&self, request: &ForeignRequest) -> Option<Pricing> {
        let listed =
            |it: &Catalog| Pricing::listed(&it.find(None, &request.url, request.model())?);
        (self.flat.map(Pricing::flat))
            .or_else(|| self.users.as_ref().and_then(listed))
            .or_else(|| listed(Catalog::built_in()))
    }
}

/// What a URL is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Endpoint {
    /// Anthropic Messages.
    Messages,
    /// OpenAI Responses.
    Responses,
    /// OpenAI Chat Completions.
    Chat,
    /// Gemini's `generateContent`, streamed or not.
    Gemini,
    /// It counts tokens, which is free.
    Counting,
    /// Anything else.
    Other,
}

impl Endpoint {
    /// Goes by the end of the path, since a gateway puts anything before that.
    pub fn of(url: &str) -> Self {
        let mut names = url.trim_end_matches('/').rsplit(['/', ':']);
        match (names.next().unwrap_or_default(), names.next()) {
            ("messages", _) => Self::Messages,
            ("responses", _) | ("compact", Some("responses")) => Self::Responses,
            ("completions", Some("chat")) => Self::Chat,
            ("generateContent" | "streamGenerateContent", _) => Self::Gemini,
            ("count_tokens" | "countTokens" | "input_tokens", _) => Self::Counting,
            _ => Self::Other,
        }
    }

    /// Where a request may limit its output. The first is the one to add.
    fn limits(self, is_openai: bool) -> &'static [&'static str] {
        match self {
            Self::Responses => &["/max_output_tokens"],
            Self::Chat if is_openai => &["/max_completion_tokens", "/max_tokens"],
            Self::Chat => &["/max_tokens", "/max_completion_tokens"],
            Self::Gemini => &["/generationConfig/maxOutputTokens"],
            Self::Messages | Self::Counting | Self::Other => &["/max_tokens"],
        }
    }
}

/// A request for a reply, in any of the four APIs.
#[derive(Debug)]
pub struct ForeignRequest {
    endpoint: Endpoint,
    url: Url,
    /// An object.
    body: Value,
}

impl ForeignRequest {
    /// `None` unless `url` gives replies and `body` is a JSON object.
    pub fn parse(url: &str, body: &[u8]) -> Option<Self> {
        let endpoint = Endpoint::of(url);
        let gives_replies = !matches!(endpoint, Endpoint::Counting | Endpoint::Other);
        let body = gives_replies.then(|| serde_json::from_slice(body).ok())?;
        Some(Self {
            endpoint,
            url: url.parse().ok()?,
            body: body.filter(Value::is_object)?,
        })
    }

    /// The model's name.
    pub fn model(&self) -> &str {
        let last = self.url.path().rsplit('/').next().unwrap_or_default();
        match self.endpoint {
            Endpoint::Gemini => last.split(':').next().unwrap_or_default(),
            _ => self.body["model"].as_str().unwrap_or_default(),
        }
    }

    /// Whether a `cost` in the reply is in US dollars.
    pub fn is_for_openrouter(&self) -> bool {
        self.url.host_str() == Some("openrouter.ai")
    }

    /// All that the model may be shown. See [`most_tokens`](Self::most_tokens).
    pub fn input(&self) -> Vec<u8> {
        let mut text = Vec::new();
        for (key, value) in self.body.as_object().into_iter().flatten() {
            text.extend(key.as_bytes());
            flatten(value, key == "input" || PARTS.contains(&&**key), &mut text);
        }
        text
    }

    /// The most tokens that a stretch of [`input`](Self::input) can take.
    pub fn most_tokens(input: &[u8]) -> u64 {
        let images = input.iter().filter(|&&byte| byte == IMAGE).count();
        input.len() as u64 + images as u64 * IMAGE_TOKENS
    }

    /// The field that keeps its cost from being known in advance, if it has one.
    pub fn unbounded_field(&self) -> Option<&'static str> {
        let mut fields = STORED_INPUT.iter().copied();
        fields.find(|it| !self.body[it].is_null())
    }

    /// The most output that it asks for.
    pub fn output_limit(&self) -> u64 {
        let given = self.limits().iter().filter_map(|at| self.count(at));
        given.max().unwrap_or(LONGEST_REPLY)
    }

    /// The field that keeps its cost from being known, if it has one.
    pub fn unpriced_field(&self) -> Option<&'static str> {
        let is_set = |it: &Value| !it.is_null() && *it != false && *it != json!([]);
        let is_special = |it: &Value| it.as_str().is_some_and(|it| !STANDARD_TIERS.contains(&it));
        let is_several = |it: &Value| !it.is_null() && *it != 1;
        let (body, candidates) = (&self.body, ["candidateCount", "candidate_count"]);
        let tiers = ["service_tier", "serviceTier", "speed"];
        let has_only_paid_tools = || {
            let tools = body["tools"].as_array().filter(|it| !it.is_empty());
            tools.is_some_and(|tools| tools.iter().all(is_paid_tool))
        };
        (UNPRICED_FIELDS.iter().copied().find(|it| is_set(&body[it])))
            .or_else(|| tiers.into_iter().find(|it| is_special(&body[it])))
            .or_else(|| is_several(&body["n"]).then_some("n"))
            .or_else(|| {
                (candidates.into_iter()).find(|it| is_several(&body["generationConfig"][it]))
            })
            .or_else(|| has_only_paid_tools().then_some("tools"))
    }

    /// The body, changed so that it costs only tokens, reports them, and writes at most `limit`.
    /// It is written anew in any case, so that the server reads what was priced.
    pub fn within(mut self, limit: u64) -> Vec<u8> {
        if let Some(tools) = self.body.get_mut("tools").and_then(Value::as_array_mut) {
            tools.retain(|tool| !is_paid_tool(tool));
        }
        if self.endpoint == Endpoint::Chat && self.body["stream"] == true {
            self.set("/stream_options/include_usage", true.into());
        }
        if limit < self.output_limit() {
            let limits = self.limits();
            if limits.iter().all(|at| self.count(at).is_none()) {
                self.set(limits[0], SAFE_LIMIT.into());
            }
            let thinking = ("/thinking/budget_tokens", limit.saturating_sub(1));
            for (at, most) in limits.iter().map(|at| (*at, limit)).chain([thinking]) {
                if self.count(at).is_some_and(|given| given > most) {
                    self.set(at, most.into());
                }
            }
        }
        self.body.to_string().into_bytes()
    }

    fn limits(&self) -> &'static [&'static str] {
        (self.endpoint).limits(self.url.host_str() == Some("api.openai.com"))
    }

    fn count(&self, at: &str) -> Option<u64> {
        // Some servers take zero, and a negative number, for no limit.
        let count = self.body.pointer(at)?.as_f64().filter(|it| *it >= 1.0);
        count.map(|it| it as u64)
    }

    fn set(&mut self, at: &str, value: Value) {
        let place = at.split('/').skip(1).fold(&mut self.body, |above, key| {
            if !above.is_object() {
                *above = json!({});
            }
            &mut above[key]
        });
        *place = value;
    }
}

/// Gemini names a tool by its key, and the others by its `type`.
fn is_paid_tool(tool: &Value) -> bool {
    let keys = tool.as_object().into_iter().flat_map(|it| it.keys());
    let mut names = keys.map(String::as_str).chain(tool["type"].as_str());
    names.any(|name| PAID_TOOLS.iter().any(|it| name.starts_with(it)))
}

/// The parser bounds the depth.
fn flatten(value: &Value, is_part: bool, text: &mut Vec<u8>) {
    let images = if is_part { images_in(value) } else { 0 };
    match value {
        _ if images > 0 => text.extend(std::iter::repeat_n(IMAGE, images)),
        Value::String(it) => text.extend(it.as_bytes()),
        Value::Array(items) => items.iter().for_each(|it| flatten(it, is_part, text)),
        Value::Object(fields) => {
            // The mark for the cache moves with each request, and would hide what they have in common.
            for (key, value) in fields
                .iter()
                .filter(|it| !(is_part && it.0 == "cache_control"))
            {
                text.extend(key.as_bytes());
                flatten(value, is_part && PARTS.contains(&&**key), text);
            }
        }
        other => text.extend(other.to_string().as_bytes()),
    }
}

/// How many images a message's part counts as. None if it is text.
fn images_in(part: &Value) -> usize {
    let gemini = ["inlineData", "inline_data", "fileData", "file_data"].map(|key| &part[key]);
    let is_image = |it: &Value| it.as_str().is_some_and(|it| it.starts_with("image/"));
    match (
        part["type"].as_str(),
        gemini.iter().find(|it| it.is_object()),
    ) {
        (Some("image" | "image_url" | "input_image"), _) => 1,
        (Some("document"), _)
            if matches!(part["source"]["type"].as_str(), Some("text" | "content")) =>
        {
            0
        }
        (Some("document" | "file" | "input_file"), _) => IMAGES_IN_A_DOCUMENT,
        (None, Some(data)) if is_image(&data["mimeType"]) => 1,
        (None, Some(_)) => IMAGES_IN_A_DOCUMENT,
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_real_image_is_cheaper_than_its_size() {
        let tokens = |part: Value| {
            let body = json!({"messages": [{"content": [part]}]}).to_string();
            let request = ForeignRequest::parse("https://a/messages", body.as_bytes());
            ForeignRequest::most_tokens(&request.unwrap().input())
        };
        let long = format!("data:image/{}", "a".repeat(300_000));
        let image = json!({"type": "image", "source": {"data": long}});
        assert!((50_000..50_100).contains(&tokens(image.clone())));
        assert!(tokens(json!({"type": "document", "source": {"type": "url"}})) > 200_000);
        for text in [
            json!({"type": "text", "text": long}),
            json!({"type": "tool_use", "input": image}),
            json!({"type": "tool_use", "input": {"cache_control": long, "content": [image]}}),
        ] {
            assert!(tokens(text) > 300_000);
        }
    }
}
