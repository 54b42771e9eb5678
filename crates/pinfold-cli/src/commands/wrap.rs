//! `pinfold wrap`

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, IsTerminal};

use pinfold::wrap::{Report, Wrapped};
use pinfold::{Grant, Sandbox, Settings, visible};

use super::Run;
use super::exec::failure;
use crate::flags::{Flags, start_folder};
use crate::outcome::Outcome;
use crate::{console, session};

const MOST_NAMED: usize = 5;

/// Run another coding agent in the sandbox, with your own setup and its prompts off
#[derive(clap::Args)]
#[command(
    override_usage = "pinfold wrap [OPTIONS] <AGENT> [-- <ARGS>...]",
    after_help = "Its API key stays outside, this project's history is kept, and changes to its \
                  settings wait for `pinfold review`. Its exit status passes through.",
    mut_args = |it| match ["max-cost", "price", "price-catalog"].contains(&it.get_id().as_str()) {
        true => it.hide(false),
        false => it,
    }
)]
pub(super) struct Wrap {
    /// aider, claude, codex, copilot, gemini, goose, opencode, pi, or a profile of your own
    agent: String,
    /// The agent's own arguments
    #[arg(last = true, value_name = "ARGS")]
    arguments: Vec<OsString>,
    #[command(flatten)]
    flags: Flags,
}

impl Run for Wrap {
    fn run(self) -> Outcome {
        let settings = self.flags.load()?;
        let options = settings.wrap_options().map_tools(|it| it.origin("wrap"));
        let folder = start_folder(&settings);
        let agent =
            Wrapped::with_budget(options, &self.agent, folder, self.arguments).map_err(failure)?;
        (agent.sandbox().take_notices().iter()).for_each(console::notice);
        agent.warnings().iter().for_each(console::notice);
        let sandbox = agent.sandbox().clone();
        session::open(&sandbox, &self.agent);
        let report = agent.run().map_err(failure)?;
        // Agents call home all the time, and the summary names those hosts in one line.
        let notices = report.notices.iter().filter(|it| it.grant().is_none());
        notices.for_each(console::notice);
        report.warnings.iter().for_each(console::notice);
        let work = match sandbox.draft() {
            Some(name) => [Some(in_draft(name)), None],
            None => [changes(&report), held(&report)],
        };
        let summary = work.into_iter().chain([refused(&sandbox), cost(&report)]);
        summary.flatten().for_each(console::notice);
        offer_to_save(&sandbox.grants(), &settings);
        Ok(report.status.into())
    }
}

fn in_draft(name: &str) -> String {
    format!(
        "`pinfold draft diff {name}` shows the work, and `pinfold draft apply {name}` brings it here."
    )
}

fn changes(report: &Report) -> Option<String> {
    let steps = Vec::from_iter(report.steps.iter().filter(|it| !it.undone));
    let counts = steps.iter().fold([0; 4], |[a, b, c, d], it| {
        [a + it.created, b + it.modified, c + it.deleted, d + it.git]
    });
    let counts = counts
        .iter()
        .zip(["created", "changed", "deleted", "of git's own"]);
    let counts = counts.filter(|(count, _)| **count > 0);
    let counts = Vec::from_iter(counts.map(|(count, what)| format!("{count} {what}")));
    let way_back = match steps[..] {
        _ if counts.is_empty() => return None,
        [] | [_] => "`pinfold diff` shows that, and `pinfold undo` takes it back".into(),
        [first, ..] => format!(
            "`pinfold undo` takes back the last of {} steps, and `pinfold undo --to {}` all",
            steps.len(),
            first.id
        ),
    };
    Some(format!("Files: {}. {way_back}.", counts.join(", ")))
}

fn held(report: &Report) -> Option<String> {
    let paths = report.held.iter().map(|it| it.path.display());
    Some(format!("Held for `pinfold review`: {}.", list(paths)?))
}

fn refused(sandbox: &Sandbox) -> Option<String> {
    let grants = sandbox.refusals().into_iter().filter_map(|it| it.grant);
    let grants = BTreeSet::from_iter(grants.map(|it| it.to_string())).into_iter();
    Some(format!(
        "Refused: {}. `pinfold log` has more.",
        list(grants)?
    ))
}

fn cost(report: &Report) -> Option<String> {
    let usd = report.cost_usd;
    match report.unpriced_requests {
        0 => (usd > 0.0).then(|| format!("Cost: ${usd:.4}.")),
        all if usd == 0.0 => Some(format!("Cost: the price of {all} requests is unknown.")),
        more => Some(format!(
            "Cost: ${usd:.4}, and {more} more requests whose price is unknown."
        )),
    }
}

/// What was granted during the run would otherwise be refused in the next.
fn offer_to_save(grants: &[Grant], settings: &Settings) {
    if !(io::stdin().is_terminal() && io::stderr().is_terminal()) {
        return;
    }
    for grant in grants {
        let shown = visible(&grant.to_string()).into_owned();
        if console::confirm(format_args!(
            "pinfold: Always allow {shown} in this workspace?"
        )) {
            match settings.save_grant(grant) {
                Ok(file) => console::notice(format_args!("Saved in {}.", file.display())),
                Err(error) => console::notice(error),
            }
        }
    }
}

/// The first few, on one line. `None` if there are none.
fn list(items: impl Iterator<Item = impl ToString>) -> Option<String> {
    let mut items = Vec::from_iter(items.map(|it| visible(&it.to_string()).into_owned()));
    let more = items.drain(items.len().min(MOST_NAMED)..).count();
    items.extend((more > 0).then(|| format!("and {more} more")));
    (!items.is_empty()).then(|| items.join(", "))
}
