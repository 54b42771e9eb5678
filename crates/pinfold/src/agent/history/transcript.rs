//! Stored lines as the events that a reader of the live session would have seen.

use std::collections::HashMap;

use pinfold_model::{Block, Part};

use super::record::{Line, Record};
use crate::agent::Event;

#[derive(Default)]
pub(super) struct Transcript {
    pub(super) events: Vec<Event>,
    /// The tool of each call that has no result yet.
    tools: HashMap<String, String>,
    /// Where each of the user's messages is among the events.
    messages: Vec<usize>,
}

impl Transcript {
    pub(super) fn apply(&mut self, line: Line) {
        match line.record {
            _ if line.child.is_some() => {}
            Record::User { content, .. } if !content.is_empty() => {
                self.messages.push(self.events.len());
                self.events.push(Event::User {
                    text: Part::join_text(&content),
                });
            }
            Record::Rewind { messages } => {
                let kept = self.messages.len().saturating_sub(messages);
                let first = self.messages.drain(kept..).next();
                self.events.truncate(first.unwrap_or(usize::MAX));
            }
            Record::Reply { blocks } => blocks.into_iter().for_each(|block| self.add(block)),
            Record::Result { result, diff, .. } => self.events.push(Event::ToolEnd {
                name: self.tools.remove(&result.call_id).unwrap_or_default(),
                id: result.call_id,
                is_error: result.is_error,
                text: Part::join_text(&result.content),
                diff,
                suggested_grants: Vec::new(),
            }),
            Record::Compaction { summary, .. } => self.events.push(Event::Compacted { summary }),
            _ => {}
        }
    }

    fn add(&mut self, block: Block) {
        match block {
            Block::Text { text, .. } | Block::Reasoning { text, .. } if text.is_empty() => {}
            Block::Text { text, .. } => self.events.push(Event::Text { text }),
            Block::Reasoning { text, .. } => self.events.push(Event::Reasoning { text }),
            Block::Call(call) => {
                self.events.push(Event::tool_start(&call));
                self.tools.insert(call.id, call.name);
            }
        }
    }
}
