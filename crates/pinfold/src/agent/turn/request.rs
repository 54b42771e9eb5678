//! Getting one reply: within the budget, with retries, and with every attempt accounted for.

use pinfold_model::{Block, Conversation, Delta, ErrorKind, Exchange, Model, Reply, Usage};

use super::{Agent, Stop};
use crate::agent::budget::{Quote, Refusal, Reservation, USEFUL_REPLY, rounded};
use crate::agent::client::unpriced;
use crate::agent::history::Record;
use crate::agent::{Event, Reason};

/// Why there is no reply.
pub(super) enum Failure {
    Model(pinfold_model::Error),
    /// With what the model had said by then.
    Cancelled(String),
    Stop(Stop),
}

impl From<Stop> for Failure {
    fn from(stop: Stop) -> Self {
        Self::Stop(stop)
    }
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Model(error) => match error.kind() {
                ErrorKind::Refused => Self::new(Reason::Refused, error),
                ErrorKind::Incomplete => Self::new(Reason::Incomplete, error),
                _ => Self::error(error),
            },
            Failure::Cancelled(_) => Self::CANCELLED,
            Failure::Stop(stop) => stop,
        }
    }
}

/// Whether a request is the conversation's next step, or a chore that the user does not watch.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Reply,
    Summary,
}

impl Agent {
    /// Gets the next reply and stores it. Also says whether the budget lowered its output limit.
    pub(super) async fn next_reply(&mut self) -> Result<(Reply, bool), Stop> {
        let mut overflows = 0;
        loop {
            let longest = self.longest_reply();
            let error = match self.ask(longest).await {
                Ok((reply, was_rationed)) => {
                    self.keep(reply.blocks.clone(), &reply.usage)?;
                    return Ok((reply, was_rationed));
                }
                Err(Failure::Cancelled(said)) if !said.trim().is_empty() => {
                    // The user has read it, and may well answer it.
                    self.keep(vec![Block::text(said)], &Usage::estimate(0, 0))?;
                    return Err(Stop::CANCELLED);
                }
                Err(Failure::Model(error)) => error,
                Err(other) => return Err(other.into()),
            };
            match error.kind() {
                ErrorKind::Overflow if overflows < 2 => {
                    overflows += 1;
                    self.recover_from_overflow(&error, overflows == 1).await?;
                }
                ErrorKind::OutputLimit if longest >= 2 * USEFUL_REPLY => {
                    self.room.longest_reply = Some(longest / 2);
                }
                ErrorKind::Refused => return Err(self.withdraw(&error)),
                _ => return Err(Failure::Model(error).into()),
            }
        }
    }

    /// Stores a reply, and with it its calls, before any of them runs.
    fn keep(&mut self, blocks: Vec<Block>, usage: &Usage) -> Result<(), Stop> {
        self.post.store(Record::Reply {
            blocks: blocks.clone(),
        })?;
        self.conversation.push_reply(blocks, usage);
        Ok(())
    }

    /// Sends a request, and again after each failure that may pass.
    pub(super) async fn request(
        &self,
        conversation: &Conversation,
        longest: u64,
        purpose: Purpose,
    ) -> Result<(Reply, bool), Failure> {
        let mut attempt = 0;
        loop {
            let error = match self.attempt(conversation, longest, purpose).await {
                Err(Failure::Model(error)) => error,
                outcome => return outcome,
            };
            attempt += 1;
            let may_retry = attempt <= conversation.model().max_retries();
            let Some(delay) = error.retry_after(attempt).filter(|_| may_retry) else {
                return Err(Failure::Model(error));
            };
            self.post.emit(Event::Retry {
                is_sent_back: false,
                attempt,
                delay_ms: delay.as_millis().try_into().unwrap_or(u64::MAX),
                error: error.to_string(),
            });
            // A retry voids the whole answer so far, also the part that this request continues.
            if purpose == Purpose::Reply && !self.answer.text.is_empty() {
                let text = self.answer.text.clone();
                self.post.emit(Event::Text { text });
            }
            self.unless_cancelled(tokio::time::sleep(delay)).await?;
        }
    }

    async fn attempt(
        &self,
        conversation: &Conversation,
        longest: u64,
        purpose: Purpose,
    ) -> Result<(Reply, bool), Failure> {
        let model = conversation.model();
        let pricing = model.pricing();
        let price = |usage: &Usage| pricing.as_ref().map(|pricing| rounded(pricing.cost(usage)));

        // If the session is closed or the process killed before the reply, this is what counts.
        let guess = Usage::estimate(conversation.estimated_tokens(), 0);

        let quote = Quote {
            session: &self.shared().id,
            pricing: pricing.as_ref(),
            input: conversation.most_tokens(),
            output: longest,
            guess: price(&guess),
        };
        let reserving = self.unless_cancelled(self.shared().budget.reserve(quote));
        let reservation = reserving.await?.map_err(|refusal| match refusal {
            Refusal::Limit(reason, message) => Stop::new(reason, message),
            Refusal::Unpriced => Stop::error(unpriced(model)),
        })?;
        let was_rationed = reservation
            .output_limit
            .is_some_and(|limit| limit < longest);
        let is_lowered = longest < model.max_output_tokens();
        let limit = reservation.output_limit.or(is_lowered.then_some(longest));

        self.post.store(Record::Request {
            usage: guess,
            cost_usd: price(&guess),
        })?;

        let mut exchange = conversation.request(limit);
        let streamed = self.stream(&mut exchange, purpose).await;
        let (usage, reported_cost) = (exchange.usage(), exchange.reported_cost());
        let reply = streamed.and_then(|()| exchange.into_reply().map_err(Failure::Model));
        match usage {
            Some(usage) => {
                if self.post.is_main() && purpose == Purpose::Reply {
                    self.show_context(usage.total());
                }
                let cost = reported_cost.map(rounded).or_else(|| price(&usage));
                self.account(reservation, model, usage, cost, reply.is_ok())?;
            }
            None => {
                reservation.settle(None, false);
                self.post.store(Record::Refused)?;
            }
        }
        reply.map(|reply| (reply, was_rationed))
    }

    async fn stream(&self, exchange: &mut Exchange<'_>, purpose: Purpose) -> Result<(), Failure> {
        let mut said = String::new();
        loop {
            let Ok(next) = self.unless_cancelled(exchange.next()).await else {
                return Err(Failure::Cancelled(said));
            };
            match next.map_err(Failure::Model)? {
                None => return Ok(()),
                Some(_) if purpose == Purpose::Summary => {}
                Some(Delta::Reasoning(text)) => self.post.emit(Event::Reasoning { text }),
                Some(Delta::Arguments(bytes)) => self.post.emit(Event::ToolInput { bytes }),
                Some(Delta::Text(text)) => {
                    said += &text;
                    self.post.emit(Event::Text { text });
                }
            }
        }
    }

    fn account(
        &self,
        reservation: Reservation,
        model: &Model,
        usage: Usage,
        cost_usd: Option<f64>,
        answered: bool,
    ) -> Result<(), Stop> {
        let shared = self.shared();
        reservation.settle(cost_usd, answered);
        let stored = self.post.store(Record::Usage {
            usage,
            cost_usd,
            answered,
        });
        let mut state = shared.state();
        state.tally.add(&usage, cost_usd, answered);
        shared.outbox.send(Event::Usage {
            model: model.name().to_owned(),
            usage,
            cost_usd,
            total_cost_usd: state.tally.cost(),
            context_tokens: state.context_tokens,
            context_window: state.context_window,
            child: self.post.child_name(),
        });
        stored
    }
}
