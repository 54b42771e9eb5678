//! Makes room in a long conversation, by replacing its older part with a summary.

use pinfold_model::{Block, Message, Part};

use super::summary::quotes;
use super::{Agent, Stop};
use crate::Cancel;
use crate::agent::Event;
use crate::agent::budget::USEFUL_REPLY;
use crate::agent::history::{Record, summary_message};

/// Providers refuse requests of about 32 MB, which images reach long before the context is full.
/// This also bounds memory when the size of the context is unknown.
const MOST_REQUEST_BYTES: usize = 16 << 20;
/// The least and the most of the user's own words that a summary comes with.
const QUOTED_BYTES: (u64, u64) = (2_000, 64_000);

/// What has been learnt about how much fits in the model.
#[derive(Default)]
pub(super) struct Room {
    /// The size at which the server reported an overflow.
    overflowed_at: Option<u64>,
    /// The size just after the last compaction.
    compacted_to: u64,
    /// Set once the server has refused a higher output limit.
    pub(super) longest_reply: Option<u64>,
    /// The server has been asked for its size in this turn. The user may restart it between turns.
    pub(super) is_measured: bool,
    /// What the user was last told of that size.
    warning: Option<String>,
}

impl Agent {
    pub(super) fn context_window(&self) -> Option<u64> {
        let listed = self.conversation.model().context_window();
        listed.into_iter().chain(self.room.overflowed_at).min()
    }

    pub(super) fn output_limit(&self) -> u64 {
        let usual = self.conversation.model().max_output_tokens();
        self.room.longest_reply.unwrap_or(usual)
    }

    /// Some servers refuse a request whose input and output limit together pass the context.
    pub(super) fn longest_reply(&self) -> u64 {
        let window = self
            .conversation
            .model()
            .context_window()
            .unwrap_or(u64::MAX);
        let free = window.saturating_sub(self.conversation.estimated_tokens()) / 10 * 9;
        self.output_limit().min(free.max(USEFUL_REPLY)).max(1)
    }

    pub(super) fn show_context(&self, tokens: u64) {
        let window = self.conversation.model().context_window();
        let mut state = self.shared().state();
        (state.context_tokens, state.context_window) = (tokens, window);
    }

    async fn measure(&mut self) -> Result<(), Stop> {
        if std::mem::replace(&mut self.room.is_measured, true) || !self.post.is_main() {
            return Ok(());
        }
        let model = self.conversation.model();
        let before = model.context_window();
        let warning = self.unless_cancelled(model.ask_context_window()).await?;
        if model.context_window() != before {
            self.room.overflowed_at = None;
        }
        if self.room.warning != warning {
            warning.iter().for_each(|text| self.post.notice(text));
            self.room.warning = warning;
        }
        Ok(())
    }

    /// Compacts when the context is four fifths full.
    pub(super) async fn make_room(&mut self) -> Result<(), Stop> {
        self.measure().await?;
        let tokens = self.conversation.estimated_tokens();
        let is_full = self.context_window().is_some_and(|it| tokens > it / 5 * 4);
        // Where the prompt and the tools alone nearly fill it, compacting again gains nothing.
        let has_grown = tokens > self.room.compacted_to / 8 * 9;
        if (is_full && has_grown) || self.conversation.request_bytes() > MOST_REQUEST_BYTES {
            self.compact(self.tail_length(), "").await?;
        }
        Ok(())
    }

    pub(super) async fn recover_from_overflow(
        &mut self,
        error: &pinfold_model::Error,
        keep_tail: bool,
    ) -> Result<(), Stop> {
        let tokens = self.conversation.estimated_tokens();
        let kept = if keep_tail {
            self.tail_length()
        } else {
            self.unanswered()
        };
        if self.compact(kept, "").await? {
            // Only a size well above what compaction reaches says anything about the context.
            self.room.overflowed_at =
                Some(tokens).filter(|tokens| *tokens / 2 > self.room.compacted_to);
            return Ok(());
        }
        let fix = "Send a shorter message, offer fewer tools, or choose a model with more context.";
        Err(Stop::error(format!("{error} {fix}")))
    }

    /// Compacts because the user asked.
    pub(crate) async fn compact_now(&mut self, cancel: Cancel, focus: &str) -> Result<(), Stop> {
        self.begin(cancel).await?;
        self.update_context()?;
        self.measure().await?;
        if !self.compact(self.unanswered(), focus).await? {
            self.post.notice("There is nothing to compact yet.");
        }
        Ok(())
    }

    /// A message that the model has not answered yet always stays as it is.
    fn unanswered(&self) -> usize {
        let last = self.conversation.messages().last();
        usize::from(matches!(last, Some(Message::User(_))))
    }

    /// The tokens that are known to fit, or nearly.
    fn filled(&self) -> u64 {
        let tokens = self.conversation.estimated_tokens();
        self.context_window().unwrap_or(tokens).min(tokens)
    }

    /// How many of the latest messages fit in an eighth of the context.
    fn tail_length(&self) -> usize {
        let mut bytes_left = usize::try_from(self.filled() / 8 * 4).unwrap_or(usize::MAX);
        let mut length = self.unanswered();
        let messages = self.conversation.messages();
        for (older, message) in messages.iter().skip(1).rev().enumerate() {
            let Some(left) = bytes_left.checked_sub(size(message)) else {
                break;
            };
            bytes_left = left;
            // Results cannot stand without their calls.
            if !matches!(message, Message::Results(_)) {
                length = older + 1;
            }
        }
        length
    }

    /// Summarises all but the last `kept` messages. False when that leaves nothing to summarise.
    async fn compact(&mut self, kept: usize, focus: &str) -> Result<bool, Stop> {
        let messages = self.conversation.messages();
        let (older, tail) = messages.split_at(messages.len() - kept);
        if older.is_empty() {
            return Ok(false);
        }
        self.post.emit(Event::Compacting);
        let summary = self.summarise(older, focus).await?;
        // A sixteenth of the context, at four bytes a token.
        let most_bytes = (self.filled() / 4).clamp(QUOTED_BYTES.0, QUOTED_BYTES.1);
        let quotes = quotes(older, most_bytes as usize);
        let opening = summary_message(&summary, &quotes);
        self.post.store(Record::Compaction {
            summary: summary.clone(),
            kept,
            quotes,
        })?;

        if self.post.is_main() {
            self.shared().state().points.compact(older.len());
        }
        let mut compacted = self.conversation.emptied();
        compacted.push(opening);
        compacted.inherit(tail.iter().cloned());
        self.room.compacted_to = compacted.estimated_tokens();
        self.conversation = compacted;
        self.retell();
        if self.post.is_main() {
            self.show_context(self.room.compacted_to);
        }
        self.post.emit(Event::Compacted { summary });
        Ok(true)
    }
}

fn size(message: &Message) -> usize {
    let part = |part: &Part| match part {
        Part::Text { text } => text.len(),
        Part::Image { data, .. } => data.len(),
    };
    let block = |block: &Block| match block {
        Block::Text { text, .. } => text.len(),
        Block::Call(call) => call.arguments.len(),
        Block::Reasoning { .. } => 0,
    };
    const FRAMING: usize = 100;
    FRAMING
        + match message {
            Message::User(parts) => parts.iter().map(part).sum::<usize>(),
            Message::Assistant(blocks) => blocks.iter().map(block).sum(),
            Message::Results(results) => results.iter().flat_map(|r| &r.content).map(part).sum(),
        }
}
