//! Opening a sandbox to other terminals, and choosing among those that are open.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use pinfold::control::{Session, Sessions};
use pinfold::{Sandbox, visible};
use pinfold_tui::ago;

use crate::console;
use crate::outcome::{Failure, Outcome};

const MOST_LISTED: usize = 20;

/// Returns the session's id.
pub(crate) fn open(sandbox: &Sandbox, program: &str) -> Option<String> {
    show_ports(sandbox);
    report(sandbox.open_control(program))
}

/// Says where the host reaches each port of a draft.
pub(crate) fn show_ports(sandbox: &Sandbox) {
    for (port, on_host) in sandbox.published().into_iter().filter(|(a, b)| a != b) {
        console::notice(format_args!(
            "Port {port} of the draft is at http://localhost:{on_host}"
        ));
    }
}

/// The run goes on without a channel. A script has no use for one, and is not told.
pub(crate) fn report(opened: Result<String, pinfold::Error>) -> Option<String> {
    match &opened {
        Err(error) if io::stderr().is_terminal() => console::notice(error),
        _ => {}
    }
    opened.ok()
}

// Flatten this into the arguments of a subcommand that acts on one session.
#[derive(clap::Args)]
pub(crate) struct Choice {
    /// The session, as `pinfold ps` names it; by default the one in this workspace
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Mean the session in this folder
    #[arg(long, value_name = "DIR", conflicts_with = "session")]
    workspace: Option<PathBuf>,
}

impl Choice {
    /// A session that runs.
    pub(crate) fn running(&self) -> Outcome<Session> {
        self.choose(false)
    }

    /// As [`running`](Self::running), or else the one that ended last.
    pub(crate) fn latest(&self) -> Outcome<Session> {
        self.choose(true)
    }

    fn choose(&self, may_have_ended: bool) -> Outcome<Session> {
        let sessions = Sessions::from_process()?;
        if let Some(id) = &self.session {
            return Ok(sessions.get(id)?);
        }
        let (running, mut ended): (Vec<_>, Vec<_>) =
            sessions.list()?.into_iter().partition(Session::is_running);
        ended.retain(|_| may_have_ended);
        let folder = self.workspace.as_deref().unwrap_or(Path::new("."));
        let folder = (folder.canonicalize())
            .map_err(|error| Failure::usage(format_args!("{}: {error}", folder.display())))?;

        let mut candidates = around(&folder, &running);
        if candidates.is_empty() {
            candidates.extend(around(&folder, &ended).pop());
        }
        if candidates.is_empty() && self.workspace.is_none() {
            candidates = if running.is_empty() { ended } else { running };
        }
        let place = self
            .workspace
            .as_ref()
            .map(|_| format!(" in {}", folder.display()));
        let place = place.unwrap_or_default();
        match &candidates[..] {
            [only] => Ok(only.clone()),
            [] if may_have_ended => Err(Failure::usage(format_args!(
                "no session runs{place}, and none has left a log"
            ))),
            [] => Err(Failure::usage(format_args!("no session runs{place}"))),
            several => {
                let latest = &several[several.len().saturating_sub(MOST_LISTED)..];
                let lines = latest.iter().map(|it| format!("\n  {}", describe(it)));
                Err(Failure::usage(format_args!(
                    "there are several sessions; choose one with --session ID:{}",
                    String::from_iter(lines)
                )))
            }
        }
    }
}

/// Those of `sessions` in the innermost workspace that holds `folder`.
fn around(folder: &Path, sessions: &[Session]) -> Vec<Session> {
    let workspaces = sessions.iter().map(Session::workspace);
    let innermost = workspaces.filter(|it| folder.starts_with(it)).max();
    let there = sessions
        .iter()
        .filter(|it| Some(it.workspace()) == innermost);
    there.cloned().collect()
}

/// On one line.
pub(crate) fn describe(session: &Session) -> String {
    format!(
        "{} ({} in {}, started {})",
        session.id(),
        visible(session.program()),
        visible(&session.workspace().to_string_lossy()),
        ago(session.started())
    )
}
