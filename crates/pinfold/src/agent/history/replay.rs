//! Rebuilds a conversation and its cost from stored lines, in one pass.

use std::collections::HashMap;

use pinfold_files::Digests;
use pinfold_model::{Block, Message, Model, Part, ToolResult, Usage};

use super::Points;
use super::record::{Line, Record, summary_message, user_message};
use crate::Mode;
use crate::agent::budget::Tally;
use crate::agent::facts::Facts;
use crate::agent::tools::plain;

const INTERRUPTED: &str = "The session was interrupted before this call had a result, and the \
                           call was not run again. It may have run in full, in part or not at \
                           all: check before repeating it.";

/// What a session starts from. The default is a new one.
#[derive(Default)]
pub(crate) struct Past {
    pub(crate) messages: Vec<Message>,
    /// The mode and the fingerprint of the last context.
    pub(crate) context: Option<(Mode, String)>,
    /// Those of the last context.
    pub(crate) facts: Option<Facts>,
    pub(crate) points: Points,
    pub(crate) tally: Tally,
    /// The size of the last request and its reply, for display.
    pub(crate) context_tokens: u64,
    pub(crate) notices: Vec<String>,
    /// What the session and its children last saw of each file.
    pub(crate) seen: Digests,
}

pub(super) struct Replay<'a> {
    past: Past,
    /// Prices what was stored without a price, so that it is never taken for free.
    model: &'a Model,
    /// The messages before this one have lost their reasoning already.
    portable: usize,
    /// The last reply's calls, each with its place, its tool and any result.
    calls: HashMap<String, (usize, String, Option<ToolResult>)>,
    /// Each agent's request that has no outcome yet.
    in_flight: HashMap<Option<String>, (Usage, Option<f64>)>,
}

impl<'a> Replay<'a> {
    pub(super) fn new(model: &'a Model) -> Self {
        Self {
            past: Past::default(),
            model,
            portable: 0,
            calls: HashMap::new(),
            in_flight: HashMap::new(),
        }
    }

    /// The error says what is wrong with the line.
    pub(super) fn apply(&mut self, Line { mut record, child }: Line) -> Result<(), &'static str> {
        if let Record::Result { seen, step, .. } = &mut record {
            step.inspect(|step| self.past.points.note_step(*step));
            self.past.seen.extend(std::mem::take(seen));
        }
        match record {
            Record::Request { usage, cost_usd } => {
                if let Some((usage, cost)) = self.in_flight.insert(child, (usage, cost_usd)) {
                    self.charge(&usage, cost, false);
                }
            }
            Record::Usage {
                usage,
                cost_usd,
                answered,
            } => {
                if child.is_none() {
                    self.past.context_tokens = usage.total();
                }
                self.in_flight.remove(&child);
                self.charge(&usage, cost_usd, answered);
            }
            Record::Refused => drop(self.in_flight.remove(&child)),
            // Of a child, only its cost and its report belong to the conversation.
            _ if child.is_some() => {}
            Record::Result { result, .. } => match self.calls.get_mut(&result.call_id) {
                Some((_, tool, slot @ None)) => *slot = Some(plain::for_model(tool, result)),
                _ => return Err("a result has no call"),
            },
            Record::Context {
                mode,
                fingerprint,
                facts,
                omit,
                ..
            } => {
                if let Some(omission) = omit {
                    self.close_calls();
                    omission.apply(&mut self.past.messages);
                }
                self.past.messages[self.portable..]
                    .iter_mut()
                    .for_each(Message::make_portable);
                self.portable = self.past.messages.len();
                self.past.context = Some((mode, fingerprint));
                self.past.facts = facts;
            }
            Record::User { content, notes } => {
                self.close_calls();
                if !content.is_empty() {
                    let place = self.past.messages.len();
                    self.past.points.add(place, Part::join_text(&content));
                }
                self.past.messages.push(user_message(&notes, &content));
            }
            Record::Rewind { messages } => {
                self.close_calls();
                let kept = self.past.points.rewind(messages);
                let kept = kept.ok_or("it rewinds further than there are messages")?;
                self.past.messages.truncate(kept);
                self.portable = self.portable.min(kept);
            }
            Record::Reply { blocks } => {
                self.close_calls();
                for (place, call) in blocks.iter().filter_map(Block::as_call).enumerate() {
                    let waiting = (place, call.name.clone(), None);
                    if self.calls.insert(call.id.clone(), waiting).is_some() {
                        return Err("two calls have one id");
                    }
                }
                self.past.messages.push(Message::Assistant(blocks));
            }
            Record::Compaction {
                summary,
                kept,
                quotes,
            } => self.compact(summary_message(&summary, &quotes), kept)?,
        }
        Ok(())
    }

    /// Also returns the results that it gave to calls which had none.
    pub(super) fn finish(mut self) -> (Past, Vec<ToolResult>) {
        for (usage, cost) in std::mem::take(&mut self.in_flight).into_values() {
            self.charge(&usage, cost, false);
        }
        let interrupted = self.close_calls();
        (self.past, interrupted)
    }

    fn charge(&mut self, usage: &Usage, cost: Option<f64>, answered: bool) {
        let cost = cost.or_else(|| Some(self.model.pricing()?.cost(usage)));
        self.past.tally.add(usage, cost, answered);
    }

    fn compact(&mut self, summary: Message, kept: usize) -> Result<(), &'static str> {
        self.close_calls();
        let messages = &mut self.past.messages;
        let cut = messages.len().checked_sub(kept);
        let cut = cut.ok_or("it keeps more messages than there are")?;
        if matches!(messages.get(cut), Some(Message::Results(_))) {
            return Err("it keeps results without their calls");
        }
        messages[cut.max(self.portable)..]
            .iter_mut()
            .for_each(Message::make_portable);
        messages.splice(..cut, [summary]);
        self.portable = messages.len();
        self.past.points.compact(cut);
        Ok(())
    }

    fn close_calls(&mut self) -> Vec<ToolResult> {
        let mut calls: Vec<_> = std::mem::take(&mut self.calls).into_iter().collect();
        calls.sort_by_key(|(_, (place, ..))| *place);
        let (mut results, mut made_up) = (Vec::new(), Vec::new());
        for (id, (.., result)) in calls {
            made_up.extend(result.is_none().then(|| interrupted(id.clone())));
            results.push(result.unwrap_or_else(|| interrupted(id)));
        }
        if !results.is_empty() {
            self.past.messages.push(Message::Results(results));
        }
        made_up
    }
}

fn interrupted(call_id: String) -> ToolResult {
    let error = crate::ToolResult::error("interrupted", INTERRUPTED);
    ToolResult {
        call_id,
        is_error: true,
        content: vec![Part::text(error.text())],
    }
}
