//! Limits on cost and requests, kept by reserving each request's worst case before it is sent.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, Mutex};

use pinfold_model::{Pricing, Usage};
use tokio::sync::Notify;

use super::{Reason, lock};

/// A reply shorter than this cannot say much, so the rest of the budget is not spent on one.
pub(crate) const USEFUL_REPLY: u64 = 256;

/// A limit on spending. Clones share it, so one budget can cover many sessions.
#[derive(Debug, Clone, Default)]
pub struct Budget(Arc<Inner>);

#[derive(Debug, Default)]
struct Inner {
    ledger: Mutex<Ledger>,
    changed: Notify,
}

#[derive(Debug, Default)]
struct Ledger {
    max_cost: Option<Money>,
    max_turns: Option<u64>,
    spent: Spend,
    /// The worst case of the requests in flight.
    held: Spend,
    /// So that a session which is closed and resumed is not charged twice.
    by_session: HashMap<String, Spend>,
}

/// Millionths of a millionth of a dollar. Whole numbers add up exactly.
type Money = u128;

fn money(usd: f64) -> Money {
    // The cast takes NaN and negatives to zero. The cap keeps any sum from overflowing.
    ((usd * 1e12).round() as Money).min(1 << 90)
}

fn usd(money: Money) -> f64 {
    money as f64 / 1e12
}

#[derive(Debug, Clone, Copy, Default)]
struct Spend {
    cost: Money,
    requests: u64,
}

impl Spend {
    fn of(cost: Option<f64>, answered: bool) -> Self {
        Self {
            cost: cost.map_or(0, money),
            requests: answered.into(),
        }
    }
}

/// What a request asks of a budget.
pub(crate) struct Quote<'a> {
    pub(crate) session: &'a str,
    pub(crate) pricing: Option<&'a Pricing>,
    /// The most tokens that its input can have.
    pub(crate) input: u64,
    /// The output limit that it would like.
    pub(crate) output: u64,
    /// What to charge if it is never settled, as when its session is closed meanwhile.
    pub(crate) guess: Option<f64>,
}

/// Why a request may not be sent.
pub(crate) enum Refusal {
    /// A limit is reached, with what to tell the user.
    Limit(Reason, String),
    Unpriced,
}

impl Budget {
    /// A budget with no limits, which only counts.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets, raises or lifts the limit in US dollars. An amount that is not a number means zero.
    pub fn set_max_cost(&self, max_usd: Option<f64>) {
        self.change(|ledger| ledger.max_cost = max_usd.map(money));
    }

    /// Sets, raises or lifts the limit on requests to the model.
    pub fn set_max_turns(&self, requests: Option<u64>) {
        self.change(|ledger| ledger.max_turns = requests);
    }

    /// The limit in US dollars.
    pub fn max_cost(&self) -> Option<f64> {
        lock(&self.0.ledger).max_cost.map(usd)
    }

    /// The limit on requests.
    pub fn max_turns(&self) -> Option<u64> {
        lock(&self.0.ledger).max_turns
    }

    /// What the requests with a known price have cost, in US dollars.
    pub fn spent(&self) -> f64 {
        usd(lock(&self.0.ledger).spent.cost)
    }

    /// How many requests the model has answered.
    pub fn requests(&self) -> u64 {
        lock(&self.0.ledger).spent.requests
    }

    /// Whether no request is in flight.
    pub(crate) fn is_idle(&self) -> bool {
        lock(&self.0.ledger).held.requests == 0
    }

    /// Takes on what a stored session has spent.
    pub(crate) fn adopt(&self, session: &str, tally: &Tally) {
        self.change(|ledger| {
            let known = ledger.by_session.get(session).copied().unwrap_or_default();
            let cost = tally.cost.saturating_sub(known.cost);
            let requests = tally.requests.saturating_sub(known.requests);
            ledger.charge(session, Spend { cost, requests });
        });
    }

    /// Sets a request's worst case aside. While others hold what it needs, it waits for them.
    pub(crate) async fn reserve(&self, quote: Quote<'_>) -> Result<Reservation, Refusal> {
        loop {
            let mut changed = pin!(self.0.changed.notified());
            changed.as_mut().enable();
            let granted = lock(&self.0.ledger).try_reserve(&quote)?;
            if let Some((held, output_limit)) = granted {
                return Ok(Reservation {
                    budget: self.clone(),
                    session: quote.session.to_owned(),
                    held,
                    charge: Spend::of(quote.guess, false),
                    output_limit,
                });
            }
            changed.await;
        }
    }

    fn change(&self, change: impl FnOnce(&mut Ledger)) {
        change(&mut lock(&self.0.ledger));
        self.0.changed.notify_waiters();
    }
}

impl Ledger {
    /// Gives the amount held and the output limit, or `None` to wait for requests in flight.
    fn try_reserve(&mut self, quote: &Quote<'_>) -> Result<Option<(Money, Option<u64>)>, Refusal> {
        match self.max_turns {
            Some(limit) if self.spent.requests >= limit => {
                let message = format!(
                    "The session has made its {limit} request(s). Raise --max-turns to go on."
                );
                return Err(Refusal::Limit(Reason::MaxTurns, message));
            }
            Some(limit) if self.spent.requests + self.held.requests >= limit => return Ok(None),
            _ => {}
        }
        let (mut held, mut output_limit) = (0, None);
        if let Some(limit) = self.max_cost {
            let pricing = quote.pricing.ok_or(Refusal::Unpriced)?;
            let worst_case = |output| money(pricing.worst_case(quote.input, output));
            let left = limit.saturating_sub(self.spent.cost + self.held.cost);
            let output = highest(quote.output, |output| worst_case(output) <= left);
            // Most of what is held comes back, so waiting beats settling for a short reply.
            if output < quote.output && self.held.requests > 0 {
                return Ok(None);
            }
            let useful = USEFUL_REPLY.min(quote.output);
            if output < useful {
                let [limit, spent, needed] = [limit, self.spent.cost, worst_case(useful)].map(usd);
                let state = if spent > 0.0 { "used up" } else { "too small" };
                let message = format!(
                    "The budget is {state}: ${spent:.4} of ${limit:.4} is spent, and the next \
                     request could cost ${needed:.4}. Raise --max-cost to go on."
                );
                return Err(Refusal::Limit(Reason::Budget, message));
            }
            (held, output_limit) = (worst_case(output), Some(output));
        }
        self.held.cost += held;
        self.held.requests += 1;
        Ok(Some((held, output_limit)))
    }

    fn charge(&mut self, session: &str, spend: Spend) {
        let session = self.by_session.entry(session.to_owned()).or_default();
        for total in [session, &mut self.spent] {
            total.cost += spend.cost;
            total.requests += spend.requests;
        }
    }
}

/// The highest number up to `most` that fits, or zero. Whatever is below a fit fits too.
fn highest(most: u64, fits: impl Fn(u64) -> bool) -> u64 {
    if fits(most) {
        return most;
    }
    let (mut low, mut high) = (0, most);
    while high - low > 1 {
        let middle = low.midpoint(high);
        *(if fits(middle) { &mut low } else { &mut high }) = middle;
    }
    low
}

/// The right to send one request. Dropping it trades what was set aside for the charge.
pub(crate) struct Reservation {
    budget: Budget,
    session: String,
    held: Money,
    charge: Spend,
    /// The most output that has been paid for, under a limit on cost.
    pub(crate) output_limit: Option<u64>,
}

impl Reservation {
    /// Records what the request cost. Only one that got its reply counts as a turn.
    pub(crate) fn settle(mut self, cost: Option<f64>, answered: bool) {
        self.charge = Spend::of(cost, answered);
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.change(|ledger| {
            ledger.held.cost -= self.held;
            ledger.held.requests -= 1;
            ledger.charge(&self.session, self.charge);
        });
    }
}

/// One session's own totals.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Tally {
    cost: Money,
    has_unpriced: bool,
    pub(crate) requests: u64,
    pub(crate) usage: Usage,
}

impl Tally {
    pub(crate) fn add(&mut self, usage: &Usage, cost: Option<f64>, answered: bool) {
        self.cost += cost.map_or(0, money);
        self.has_unpriced |= cost.is_none();
        self.requests += u64::from(answered);
        let total = &mut self.usage;
        for (total, more) in [
            (&mut total.input_tokens, usage.input_tokens),
            (&mut total.cache_read_tokens, usage.cache_read_tokens),
            (&mut total.cache_write_tokens, usage.cache_write_tokens),
            (&mut total.output_tokens, usage.output_tokens),
        ] {
            *total = total.saturating_add(more);
        }
        total.estimated |= usage.estimated;
    }

    /// The cost in US dollars, unless part of it is unknown.
    pub(crate) fn cost(&self) -> Option<f64> {
        (!self.has_unpriced).then(|| usd(self.cost))
    }
}

/// A cost as it is reported: rounded as the ledger rounds it, so that the parts add up.
pub(crate) fn rounded(cost: f64) -> f64 {
    usd(money(cost))
}
