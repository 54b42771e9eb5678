//! The status bar.

use pinfold::Mode;
use pinfold::agent::Session;

use crate::text::Line;
use crate::text::figures::{counted, dollars, tokens};
use crate::text::style::{ACCENT, BAD, FAINT, GOOD, NOTABLE, PLAIN};

/// A share of a limit past which its figure turns red.
const NEARLY_SPENT: f64 = 0.8;
const SHORTEST_MODEL: usize = 8;

/// The mode and the sandbox come first, since a narrow window cuts the end.
pub(super) fn bar(session: &Session, width: usize) -> Line {
    let status = session.status();
    let (name, colour) = match status.mode {
        Mode::Plan => ("Plan", ACCENT),
        Mode::Create => ("Create", GOOD),
        _ => ("Chug", NOTABLE),
    };
    let head = Line::new(format!(" {name} "), colour.bold().invert()).and(" ", PLAIN);
    let sandbox = session.toolbox().sandbox();
    let head = match (sandbox.is_confined(), sandbox.is_gated()) {
        (false, _) => head.and(" SANDBOX OFF ", BAD.bold().invert()),
        (true, false) => head.and("sandbox, ", FAINT).and("open network", BAD),
        (true, true) => head.and("sandbox on", FAINT),
    };
    let head = match sandbox.draft() {
        Some(name) => head.and(" · ", FAINT).and(format!("draft {name}"), NOTABLE),
        None => head,
    };

    let gauge = |text, share| Line::new(text, if share >= NEARLY_SPENT { BAD } else { FAINT });
    let cost = match (status.cost_usd, session.budget().max_cost()) {
        (None, _) => gauge("cost unknown".into(), 0.0),
        (Some(cost), None) => gauge(dollars(cost), 0.0),
        (Some(cost), Some(most)) => {
            gauge(format!("{}/{}", dollars(cost), dollars(most)), cost / most)
        }
    };
    let context = match (status.context_tokens, status.context_window) {
        (0, _) => gauge("0% context".into(), 0.0),
        (used, None) => gauge(format!("{} context", tokens(used)), 0.0),
        (used, Some(window)) => {
            let share = used as f64 / window as f64;
            gauge(format!("{:.0}% context", share * 100.0), share)
        }
    };
    let running = session.jobs().iter().filter(|job| job.running).count();
    let jobs = (running > 0).then(|| Line::new(counted(running, "job"), ACCENT));

    let join = |line: Line, part: Line| line.and(" · ", FAINT).then(&part);
    let tail = [cost, context]
        .into_iter()
        .chain(jobs)
        .fold(Line::default(), join);
    let room = width.saturating_sub(head.width() + tail.width() + 3);
    match model(&status.model, room) {
        Some(model) => join(head, model).then(&tail),
        None => head.then(&tail),
    }
}

/// The provider is dropped first, and then the end of the name.
fn model(name: &str, room: usize) -> Option<Line> {
    let (whole, short) = (
        Line::new(name, FAINT),
        name.rsplit('/').next().unwrap_or(name),
    );
    match whole.width() <= room {
        true => Some(whole),
        false => (room >= SHORTEST_MODEL).then(|| Line::new(short, FAINT).clipped(room)),
    }
}

/// The sandbox's state in full.
pub(crate) fn sandbox_name(session: &Session) -> Line {
    let sandbox = session.toolbox().sandbox();
    match (sandbox.is_confined(), sandbox.backend()) {
        (false, _) => Line::new("OFF: commands have all of your own permissions", BAD.bold()),
        (true, Some(backend)) => Line::plain(format!("on ({backend})")),
        (true, None) => Line::plain("on; it starts with the first command"),
    }
}
