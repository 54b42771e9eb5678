//! The conversation: lines that are settled and go to scrollback, and what is still happening.

use std::collections::VecDeque;

use pinfold::agent::{Event, McpState, McpStatus, Reason};

use super::call::{Call, Ending, first_line};
use super::output::Folded;
use super::plan::Steps;
use crate::text::figures::counted;
use crate::text::style::{ACCENT, BAD, FAINT, NOTABLE, PLAIN, STRONG, Style};
use crate::text::{Line, Markdown};

/// Prose is hard to read across a wider window.
const WIDEST_PROSE: usize = 120;
const THOUGHT_BYTES: usize = 2000;
const THOUGHT_ROWS: usize = 3;
const MOST_FOLDED: usize = 50;
const WIDEST_ACTIVITY: usize = 50;

#[derive(Default)]
pub(crate) struct Transcript {
    width: usize,
    settled: Vec<Line>,
    last: Block,
    reply: Markdown,
    /// The end of the model's reasoning, which is shown only while it lasts.
    thought: String,
    calls: Vec<Call>,
    /// The notices since the last call ended. Its successor's result may repeat them.
    told: Vec<String>,
    is_compacting: bool,
    /// The size so far of the calls that the model is writing.
    call_bytes: u64,
    /// This turn's latest plan.
    plan: Steps,
    /// The MCP servers that have not answered yet.
    starting: Vec<String>,
    folded: VecDeque<Folded>,
}

/// A blank line parts blocks, but for those of the first two kinds among themselves.
#[derive(Clone, Copy, Default, PartialEq)]
enum Block {
    Reply,
    Row,
    #[default]
    Other,
}

impl Transcript {
    pub(crate) fn resize(&mut self, columns: usize) {
        self.width = columns.saturating_sub(1);
    }

    pub(crate) fn take_settled(&mut self) -> Vec<Line> {
        std::mem::take(&mut self.settled)
    }

    /// The latest output that has not been shown whole.
    pub(crate) fn take_folded(&mut self) -> Option<Folded> {
        self.folded.pop_back()
    }

    pub(crate) fn prose_width(&self) -> usize {
        self.width.min(WIDEST_PROSE)
    }

    /// Adds lines as they are. The terminal wraps the long ones.
    pub(crate) fn print(&mut self, lines: Vec<Line>) {
        self.add(Block::Other, lines);
    }

    pub(crate) fn echo(&mut self, text: &str) {
        self.say(Line::new("› ", ACCENT.bold()), text, STRONG);
    }

    pub(crate) fn note(&mut self, text: &str) {
        self.say(Line::new("• ", ACCENT), text, PLAIN);
    }

    pub(crate) fn warn(&mut self, text: &str) {
        self.say(Line::new("! ", NOTABLE.bold()), text, PLAIN);
    }

    pub(crate) fn fail(&mut self, text: &str) {
        self.say(Line::new("✗ ", BAD), text, BAD);
    }

    fn say(&mut self, marker: Line, text: &str, style: Style) {
        let markers = std::iter::once(marker).chain(std::iter::repeat(Line::plain("  ")));
        let width = self.prose_width();
        let wrap = |(line, marker)| Line::new(line, style).hung(width, &marker);
        self.print(text.lines().zip(markers).flat_map(wrap).collect());
    }

    fn add(&mut self, block: Block, mut lines: Vec<Line>) {
        if !lines.is_empty() {
            self.settled.extend(self.gap_before(block));
            self.settled.append(&mut lines);
            self.last = block;
        }
    }

    fn gap_before(&self, block: Block) -> Option<Line> {
        (block != self.last || block == Block::Other).then(Line::default)
    }

    pub(super) fn event(&mut self, event: Event) {
        match event {
            Event::Text { text, .. } => {
                self.thought.clear();
                let lines = self.reply.push(&text, self.prose_width());
                self.add(Block::Reply, lines);
            }
            Event::Reasoning { text, .. } => {
                self.thought += &text;
                let excess = self.thought.len().saturating_sub(THOUGHT_BYTES);
                self.thought
                    .drain(..self.thought.ceil_char_boundary(excess));
            }
            Event::ToolInput { bytes, .. } => self.call_bytes = bytes,
            Event::Session { .. } => self.starting.clear(),
            Event::McpServer(server) => self.server(server),
            Event::Retry {
                attempt,
                error,
                is_sent_back: true,
                ..
            } => {
                (self.reply, self.call_bytes) = Default::default();
                self.warn(&format!(
                    "The answer was sent back (time {attempt}): {error}"
                ));
            }
            Event::Retry {
                attempt,
                delay_ms,
                error,
                ..
            } => {
                let has_begun = self.last == Block::Reply;
                (self.reply, self.call_bytes) = Default::default();
                let void = if has_begun {
                    " The reply starts over."
                } else {
                    ""
                };
                let when = match delay_ms.div_ceil(1000) {
                    0 => String::new(),
                    seconds => format!(" in {seconds}s"),
                };
                let error = error.trim_end_matches('.');
                self.warn(&format!("{error}. Retry {attempt}{when}.{void}"));
            }
            Event::Compacting { .. } => self.is_compacting = true,
            Event::Compacted { .. } => {
                self.is_compacting = false;
                self.note("The conversation was compacted: a summary has replaced its older part.");
            }
            Event::Done {
                reason, message, ..
            } => self.end_turn(reason, message),
            _ => self.work(Vec::new(), event),
        }
    }

    pub(super) fn message(&mut self, text: &str) {
        self.end_reply();
        self.echo(text);
    }

    /// A failure comes as a notice too.
    fn server(&mut self, server: McpStatus) {
        self.starting.retain(|name| *name != server.name);
        match server.state {
            McpState::Starting => self.starting.push(server.name),
            McpState::Ready => {
                let tools = counted(server.tools, "tool");
                self.note(&format!("The MCP server {} has {tools}.", server.name));
            }
            _ => {}
        }
    }

    /// What the agent and its children show alike. A child's words are for its parent only.
    fn work(&mut self, mut lineage: Vec<String>, event: Event) {
        match event {
            Event::Child { call, event, .. } => {
                lineage.push(call);
                self.work(lineage, *event);
            }
            Event::ToolStart {
                id,
                name,
                arguments,
                ..
            } => {
                self.end_reply();
                lineage.push(id);
                self.calls.push(Call::new(lineage, name, &arguments));
            }
            Event::ToolOutput { id, text, .. } => {
                lineage.push(id);
                let call = self.calls.iter_mut().find(|call| call.lineage == lineage);
                call.into_iter().for_each(|call| call.add_output(&text));
            }
            Event::ToolEnd {
                id,
                name,
                is_error,
                text,
                diff,
                ..
            } => {
                lineage.push(id);
                let Some(index) = self.calls.iter().position(|it| it.lineage == lineage) else {
                    return;
                };
                let told = std::mem::take(&mut self.told);
                let ending = Ending {
                    is_error,
                    text: &text,
                    diff: diff.as_deref(),
                    told: &told,
                };
                let call = self.calls.remove(index);
                let (rows, folded) = call.settle(&ending, self.width);
                self.folded.extend(folded);
                self.folded
                    .drain(..self.folded.len().saturating_sub(MOST_FOLDED));
                if name == "plan" && !is_error {
                    self.plan = call.steps;
                }
                self.add(
                    if rows.len() > 1 {
                        Block::Other
                    } else {
                        Block::Row
                    },
                    rows,
                );
            }
            Event::Loaded(loaded) => self.note(&format!("Loaded {loaded}.")),
            Event::Notice { text, .. } => {
                self.warn(&text);
                self.told.push(text);
            }
            _ => {}
        }
    }

    fn end_reply(&mut self) {
        self.thought.clear();
        self.call_bytes = 0;
        let lines = std::mem::take(&mut self.reply).finish(self.prose_width());
        self.add(Block::Reply, lines);
    }

    /// Settles all that is live. A call that has no result by now will never have one.
    pub(crate) fn settle_all(&mut self) {
        self.end_reply();
        (self.is_compacting, self.plan) = Default::default();
        let text = r#"{"error": "aborted"}"#;
        let ending = Ending {
            is_error: true,
            text,
            diff: None,
            told: &[],
        };
        for call in std::mem::take(&mut self.calls) {
            self.add(Block::Row, call.settle(&ending, self.width).0);
        }
    }

    fn end_turn(&mut self, reason: Reason, message: Option<String>) {
        self.settle_all();
        match (reason, message) {
            (Reason::Cancelled, _) => self.note("Interrupted."),
            // Its last sentence names a flag, and here a question follows instead.
            (Reason::Budget | Reason::MaxTurns, Some(message)) => {
                self.warn(message.split(" Raise --").next().unwrap_or(&message));
            }
            (_, Some(message)) => self.fail(&message),
            (_, None) => {}
        }
    }

    pub(super) fn activity(&self) -> Line {
        let text = match self.plan.current() {
            _ if self.is_compacting => "Compacting".into(),
            _ if self.call_bytes > 0 => format!("Writing a call, {} KiB", self.call_bytes >> 10),
            _ if !self.thought.is_empty() => "Thinking".into(),
            step => step.unwrap_or("Working").to_owned(),
        };
        Line::new(text, ACCENT).clipped(WIDEST_ACTIVITY)
    }

    pub(super) fn live_rows(&self, spinner: &str) -> Vec<Line> {
        let width = self.prose_width();
        let unsettled = self.reply.clone().finish(width);
        let reply = unsettled.iter().flat_map(|line| line.folded(self.width));
        let calls = self.calls.iter().flat_map(|call| call.live_rows(spinner));
        let thought = self.thought.trim_end().lines().next_back().map(first_line);
        let thought =
            thought.map(|text| Line::new(text, FAINT.italic()).hung(width, &Line::default()));
        let mut thought = thought.unwrap_or_default();
        thought.drain(..thought.len().saturating_sub(THOUGHT_ROWS));

        let waiting = |name| {
            Line::new(
                format!("{spinner} Waiting for the MCP server {name}"),
                FAINT,
            )
        };

        let mut rows = Vec::new();
        let blocks = [
            (Block::Reply, reply.collect()),
            (Block::Row, calls.collect()),
            (Block::Other, thought),
            (Block::Other, self.starting.iter().map(waiting).collect()),
        ];
        for (block, lines) in blocks.into_iter().filter(|(_, lines)| !lines.is_empty()) {
            rows.extend(self.gap_before(block).into_iter().chain(lines));
        }
        rows
    }
}
