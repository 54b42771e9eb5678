//! What a tool call returns.

use std::borrow::Cow;
use std::fmt::Display;

use serde_json::{Value, json};

use crate::{Grant, Notice, NoticeKind};

/// The outcome of a call. A tool's failure is a result too, so that a model can read it.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct ToolResult {
    pub(crate) content: Vec<Content>,
    pub(crate) is_error: bool,
    pub(crate) diff: Option<String>,
    pub(crate) notices: Vec<Notice>,
    pub(crate) grants: Vec<Grant>,
}

/// One part of a result.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Content {
    /// Text.
    Text(String),
    /// An image. [`Content::image`] makes one.
    #[non_exhaustive]
    Image {
        /// Its type, such as `image/png`.
        media_type: String,
        /// The file's bytes.
        data: Vec<u8>,
    },
}

impl Content {
    /// An image, given its type (such as `image/png`) and its file's bytes.
    pub fn image(media_type: impl Into<String>, data: impl Into<Vec<u8>>) -> Self {
        Self::Image {
            media_type: media_type.into(),
            data: data.into(),
        }
    }
}

impl ToolResult {
    /// A success with these parts.
    pub fn new(content: impl IntoIterator<Item = Content>) -> Self {
        Self {
            content: content.into_iter().collect(),
            is_error: false,
            diff: None,
            notices: Vec::new(),
            grants: Vec::new(),
        }
    }

    /// A success with one text.
    pub fn success(text: impl Into<String>) -> Self {
        Self::new([Content::Text(text.into())])
    }

    /// A failure, as `{"error": code, "message": message}`. The message should say what to do next.
    pub fn error(code: &str, message: impl Display) -> Self {
        Self::failure(&json!({ "error": code, "message": message.to_string() }))
    }

    pub(crate) fn failure(body: &Value) -> Self {
        Self {
            is_error: true,
            ..Self::success(body.to_string())
        }
    }

    /// Adds each notice as a text of its own, too.
    pub(crate) fn followed_by(mut self, notices: Vec<Notice>) -> Self {
        let texts = notices.iter().map(|it| Content::Text(it.to_string()));
        self.content.extend(texts);
        self.with_notices(notices)
    }

    /// Adds what hooks have said. A result that `is_json` stays JSON, and has it among its `notices`.
    pub(crate) fn with_feedback(mut self, feedback: Vec<String>, is_json: bool) -> Self {
        let body = (is_json && !feedback.is_empty()).then(|| self.text().parse::<Value>().ok());
        match body.flatten().filter(Value::is_object) {
            Some(mut body) => {
                let earlier = body["notices"].as_array().cloned().unwrap_or_default();
                let all = earlier
                    .into_iter()
                    .chain(feedback.into_iter().map(Into::into));
                body["notices"] = all.collect();
                self.content = vec![Content::Text(body.to_string())];
            }
            None => self.content.extend(feedback.into_iter().map(Content::Text)),
        }
        self
    }

    pub(crate) fn with_notices(mut self, notices: Vec<Notice>) -> Self {
        // A port where nothing listens has a grant too, but the policy has refused nothing there.
        let refusals = [NoticeKind::PathRefused, NoticeKind::ConnectionRefused];
        let refused = notices.iter().filter(|it| refusals.contains(&it.kind()));
        for grant in refused.filter_map(Notice::grant) {
            if !self.grants.contains(grant) {
                self.grants.push(grant.clone());
            }
        }
        Self { notices, ..self }
    }

    /// Whether the call failed. A command that exits with a non-zero status has not failed.
    pub fn is_error(&self) -> bool {
        self.is_error
    }

    /// The error's code, such as `path_escape`. Later releases may add codes.
    pub fn error_code(&self) -> Option<String> {
        let body: Value = self
            .is_error
            .then(|| serde_json::from_str(&self.text()).ok())??;
        body["error"].as_str().map(str::to_owned)
    }

    /// The text parts, joined by newlines.
    pub fn text(&self) -> Cow<'_, str> {
        if let [Content::Text(only)] = self.content.as_slice() {
            return only.into();
        }
        let texts = self.content.iter().filter_map(|part| match part {
            Content::Text(text) => Some(text.as_str()),
            Content::Image { .. } => None,
        });
        texts.collect::<Vec<_>>().join("\n").into()
    }

    /// Every part, in order.
    pub fn content(&self) -> &[Content] {
        &self.content
    }

    /// What a writing tool changed, as a unified diff, if [`Call::diff`](crate::Call::diff) asked.
    pub fn diff(&self) -> Option<&str> {
        self.diff.as_deref()
    }

    /// What the sandbox refused, lost or found during this call. The text has them in words.
    pub fn notices(&self) -> &[Notice] {
        &self.notices
    }

    /// The grants that would lift what the policy refused during this call.
    pub fn suggested_grants(&self) -> &[Grant] {
        &self.grants
    }
}

/// What a custom tool's function can return.
pub trait IntoToolResult {
    /// Converts it.
    fn into_tool_result(self) -> ToolResult;
}

impl IntoToolResult for ToolResult {
    fn into_tool_result(self) -> ToolResult {
        self
    }
}

impl IntoToolResult for String {
    fn into_tool_result(self) -> ToolResult {
        ToolResult::success(self)
    }
}

impl IntoToolResult for &str {
    fn into_tool_result(self) -> ToolResult {
        ToolResult::success(self)
    }
}

impl IntoToolResult for Value {
    fn into_tool_result(self) -> ToolResult {
        ToolResult::success(self.to_string())
    }
}

/// An `Err` gets the code `internal`. Return [`ToolResult::error`] to choose another.
impl<T: IntoToolResult, E: Display> IntoToolResult for Result<T, E> {
    fn into_tool_result(self) -> ToolResult {
        self.map_or_else(
            |error| ToolResult::error("internal", error),
            T::into_tool_result,
        )
    }
}
