//! Holds a turn's answer to the output schema and the stop hooks, and sends it back if it fails.

use super::{Agent, Stop};
use crate::agent::Event;

/// A hook or a schema that can never be met must not spend the budget.
const MOST_TIMES_SENT_BACK: u32 = 5;

impl Agent {
    /// Whether the turn can end. If not, the model is told why, and `times` counts that.
    pub(super) async fn accept(&mut self, answer: &str, times: &mut u32) -> Result<bool, Stop> {
        if !self.post.is_main() {
            return Ok(true);
        }
        let shared = self.shared();
        let consulting = shared.toolbox.stop_hooks(answer, *times > 0);
        let objections = self.unless_cancelled(consulting).await?.into_iter();
        let mut objections = (objections.collect::<Result<Vec<_>, _>>()).map_err(Stop::error)?;
        match shared.schema.as_ref().map(|schema| schema.check(answer)) {
            Some(Err(flaw)) => objections.push(flaw),
            Some(Ok(value)) if objections.is_empty() => shared.state().answer = Some(value),
            _ => {}
        }
        let why = objections.join("\n");
        if objections.is_empty() {
            return Ok(true);
        } else if *times == MOST_TIMES_SENT_BACK {
            let message = format!("The answer was sent back {times} times, in vain. {why}");
            return Err(Stop::error(message));
        }
        *times += 1;
        self.notes
            .push(format!("{why}\nPut that right, and then answer again."));
        self.post.emit(Event::Retry {
            attempt: *times,
            delay_ms: 0,
            error: why,
            is_sent_back: true,
        });
        Ok(false)
    }
}
