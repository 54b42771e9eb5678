//! Holds a wrapped agent to a budget, by the rule that Pinfold's own agent has.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use pinfold_gate::{Admitted, BoxFuture, MeteredRequest, Tap};
use pinfold_model::{Endpoint, ForeignRequest, Prices, Pricing, UsageReader};

use crate::agent::budget::{Quote, Refusal, Reservation};
use crate::agent::{AgentOptions, Budget};
use crate::error::{Error, Result};
use crate::lock;

/// The tokens that a server adds for its own framing.
const FRAMING: u64 = 800;

/// An agent has a few conversations under way: its own, its children's, and one for titles.
const MOST_REMEMBERED: usize = 8;

/// The gate notices a moment later that the agent has left.
const LAST_REPLIES: Duration = Duration::from_secs(2);

const UNREADABLE: &str = "the gate cannot tell what it would cost, and there is a budget";

pub(super) struct Meter {
    budget: Budget,
    prices: Prices,
    /// The latest inputs that a server has counted, newest first.
    counted: Mutex<VecDeque<Counted>>,
    unpriced: AtomicU64,
}

#[derive(Default)]
struct Counted {
    model: String,
    input: Vec<u8>,
    tokens: u64,
}

/// One request. It is charged when this is dropped.
struct Reading {
    meter: Arc<Meter>,
    reservation: Option<Reservation>,
    pricing: Option<Pricing>,
    trusts_cost: bool,
    request: Counted,
    limit: u64,
    /// `None` until the request is sent, and once the server has turned it away.
    reply: Option<UsageReader>,
}

impl Meter {
    pub(super) fn new(options: &AgentOptions) -> Result<Self> {
        Ok(Self {
            budget: options.session_budget().map_err(Error::invalid)?,
            prices: Prices::of(&options.model).map_err(Error::invalid)?,
            counted: Mutex::default(),
            unpriced: AtomicU64::new(0),
        })
    }

    pub(super) fn has_limit(&self) -> bool {
        self.budget.max_cost().is_some() || self.budget.max_turns().is_some()
    }

    /// The cost in US dollars, and how many requests that leaves out.
    pub(super) fn total(&self) -> (f64, u64) {
        let start = Instant::now();
        while !self.budget.is_idle() && start.elapsed() < LAST_REPLIES {
            std::thread::sleep(Duration::from_millis(2));
        }
        (self.budget.spent(), self.unpriced.load(Ordering::Relaxed))
    }

    async fn judge(self: Arc<Self>, sent: MeteredRequest) -> Result<Admitted, String> {
        let is_free = match (Endpoint::of(&sent.url), &sent.body) {
            (Endpoint::Counting, Some(_)) => true,
            (Endpoint::Other, Some(_)) => !sent.has_secret || sent.method == "GET",
            (Endpoint::Other | Endpoint::Counting, None) => !sent.has_secret,
            _ => false,
        };
        if is_free {
            return Ok(Admitted::default());
        }
        let request = (sent.body).and_then(|body| ForeignRequest::parse(&sent.url, &body));
        let Some(request) = request else {
            if self.has_limit() {
                return Err(UNREADABLE.into());
            }
            self.unpriced.fetch_add(1, Ordering::Relaxed);
            return Ok(Admitted::default());
        };
        let field = request.unpriced_field();
        if let Some(field) = field
            .or(request.unbounded_field())
            .filter(|_| self.has_limit())
        {
            return Err(format!(
                "its `{field}` has a price that a budget cannot count"
            ));
        }
        let pricing = self.prices.find(&request).filter(|_| field.is_none());
        let (model, input) = (request.model().to_owned(), request.input());
        let quote = Quote {
            session: "",
            pricing: pricing.as_ref(),
            input: self.most_tokens(&model, &input),
            output: request.output_limit(),
            guess: None,
        };
        let reservation = self.budget.reserve(quote).await.map_err(|it| match it {
            Refusal::Limit(_, message) => format!("a limit is reached. {message}"),
            Refusal::Unpriced => format!(
                "the price of {model:.100} there is unknown, and there is a budget. Give it with \
                 --price or --price-catalog"
            ),
        })?;
        let limit = (reservation.output_limit).unwrap_or_else(|| request.output_limit());
        let reading = Reading {
            reservation: Some(reservation),
            pricing,
            trusts_cost: request.is_for_openrouter(),
            request: Counted {
                model,
                input,
                tokens: 0,
            },
            limit,
            reply: None,
            meter: self.clone(),
        };
        Ok(Admitted {
            body: self.has_limit().then(|| request.within(limit)),
            tap: Some(Box::new(reading)),
        })
    }

    /// A server's count for an earlier input, and the most for what is new.
    fn most_tokens(&self, model: &str, input: &[u8]) -> u64 {
        let counted = lock(&self.counted);
        let earlier = counted.iter().filter(|it| it.model == model);
        let bounds = earlier.map(|it| {
            it.tokens
                .saturating_add(ForeignRequest::most_tokens(new_part(&it.input, input)))
        });
        bounds.fold(ForeignRequest::most_tokens(input) + FRAMING, u64::min)
    }
}

/// What of `new` lies between the start and the end that it shares with `old`.
fn new_part<'n>(old: &[u8], new: &'n [u8]) -> &'n [u8] {
    let start = old.iter().zip(new).take_while(|(a, b)| a == b).count();
    let ends = old[start..].iter().rev().zip(new[start..].iter().rev());
    &new[start..new.len() - ends.take_while(|(a, b)| a == b).count()]
}

impl pinfold_gate::Meter for Meter {
    fn admit(self: Arc<Self>, request: MeteredRequest) -> BoxFuture<Result<Admitted, String>> {
        Box::pin(self.judge(request))
    }
}

impl Tap for Reading {
    fn sent(&mut self) {
        self.reply = Some(UsageReader::new(""));
    }

    fn answered(&mut self, status: u16, media_type: &str) {
        self.reply = (status < 300).then(|| UsageReader::new(media_type));
    }

    fn read(&mut self, bytes: &[u8]) {
        self.reply.iter_mut().for_each(|reply| reply.read(bytes));
    }
}

impl Drop for Reading {
    fn drop(&mut self) {
        let Some((reply, reservation)) = self.reply.take().zip(self.reservation.take()) else {
            return;
        };
        let (usage, reported) = reply.finish(self.request.input.len() as u64, self.limit);
        let listed = || self.pricing.as_ref().map(|it| it.cost(&usage));
        let cost = reported.filter(|_| self.trusts_cost).or_else(listed);
        (self.meter.unpriced).fetch_add(cost.is_none().into(), Ordering::Relaxed);
        if !usage.estimated && self.meter.has_limit() {
            let mut counted = lock(&self.meter.counted);
            counted.truncate(MOST_REMEMBERED - 1);
            counted.push_front(Counted {
                tokens: usage.total_input(),
                ..std::mem::take(&mut self.request)
            });
        }
        reservation.settle(cost, true);
    }
}
