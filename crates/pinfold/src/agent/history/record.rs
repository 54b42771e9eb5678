//! The stored format: one JSON object a line.
//!
//! Every release must show and resume the sessions in `tests/samples/history`, which are never edited.

use crate::Mode;
use pinfold_files::Digests;
use pinfold_model::{Block, Message, Part, ToolResult, Usage};
use serde::{Deserialize, Serialize};

use super::Omission;
use crate::agent::facts::Facts;

pub(super) const FORMAT: &str = "pinfold-session";
pub(super) const VERSION: u64 = 1;

const NOTE_OPENING: &str = "[Pinfold: ";
const BEFORE_SUMMARY: &str =
    "This summary stands for the conversation so far. Go on from where it ends.";
const BEFORE_QUOTES: &str = "These are the user's own words from that part, oldest first.";

/// The first line.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Header {
    pub(super) format: String,
    pub(super) version: u64,
    #[serde(default)]
    pub(super) workspace: String,
}

/// Every later line.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Line {
    #[serde(flatten)]
    pub(super) record: Record,
    /// The child agent that it is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) child: Option<String>,
}

/// No record holds a grant, an approval or a setting: a repository can ship these files.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Record {
    /// From here on, requests have this model, prompt and tool list. Earlier reasoning is void.
    Context {
        model: String,
        /// The mode for which the prompt was written. It is never put into force.
        mode: Mode,
        fingerprint: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        facts: Option<Facts>,
        /// What the provider refused, and is no longer sent.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        omit: Option<Omission>,
    },
    User {
        content: Vec<Part>,
        /// What Pinfold told the model alongside.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        notes: Vec<String>,
    },
    /// A request is about to be sent. Its estimate counts unless `Usage` or `Refused` follows.
    Request {
        usage: Usage,
        cost_usd: Option<f64>,
    },
    Usage {
        usage: Usage,
        cost_usd: Option<f64>,
        /// The reply came whole.
        answered: bool,
    },
    /// The server turned the request away, so it cost nothing.
    Refused,
    Reply {
        blocks: Vec<Block>,
    },
    Result {
        #[serde(flatten)]
        result: ToolResult,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        diff: Option<String>,
        /// The files read or written since the last result, from the workspace.
        #[serde(default, skip_serializing_if = "Digests::is_empty")]
        seen: Digests,
        /// The step of undo that began during the call.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        step: Option<u64>,
    },
    /// The user's last `messages` are void, and all that followed them.
    Rewind {
        messages: usize,
    },
    /// The summary replaces all but the last `kept` messages.
    Compaction {
        summary: String,
        kept: usize,
        /// The user's own words from the messages that it replaces.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        quotes: Vec<String>,
    },
}

/// The message for a `User` record. A live session and a resumed one must build the same.
pub(crate) fn user_message(notes: &[String], content: &[Part]) -> Message {
    let notes = notes.iter().map(|text| note(text));
    Message::User(notes.chain(content.iter().cloned()).collect())
}

/// The message for a `Compaction` record.
pub(crate) fn summary_message(summary: &str, quotes: &[String]) -> Message {
    let mut parts = vec![note(BEFORE_SUMMARY), Part::text(summary)];
    parts.extend((!quotes.is_empty()).then(|| note(BEFORE_QUOTES)));
    parts.extend(quotes.iter().map(Part::text));
    Message::User(parts)
}

pub(crate) fn is_summary(message: &Message) -> bool {
    matches!(message, Message::User(parts) if parts.first() == Some(&note(BEFORE_SUMMARY)))
}

pub(super) fn note(text: &str) -> Part {
    Part::text(format!("{NOTE_OPENING}{text}]"))
}

pub(crate) fn is_note(part: &Part) -> bool {
    matches!(part, Part::Text { text } if text.starts_with(NOTE_OPENING))
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use serde_json::{Value, json};

    use super::*;

    /// A field that was renamed, or lost its meaning, would be dropped without an error.
    #[test]
    fn no_field_of_a_sample_is_lost_in_reading() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/history");
        for name in [
            "anthropic",
            "openai",
            "compatible",
            "version",
            "omissions",
            "rewind",
        ] {
            let text = std::fs::read_to_string(folder.join(format!("{name}-1.jsonl"))).unwrap();
            for stored in text.lines().skip(1) {
                let line: Line = serde_json::from_str(stored).unwrap();
                assert_eq!(json!(line), stored.parse::<Value>().unwrap());
            }
        }
    }
}
