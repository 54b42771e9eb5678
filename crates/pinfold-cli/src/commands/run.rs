//! `pinfold run`

use std::ffi::OsString;
use std::iter::from_fn;
use std::time::Duration;

use futures_util::FutureExt;
use pinfold::agent::{Client, Event, Prompt, Reason, Session};
use pinfold::settings::Settings;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::Run;
use crate::flags::AgentFlags;
use crate::outcome::{Failure, Outcome, Status};
use crate::progress::Progress;
use crate::{console, runtime};

const MAX_PROMPT_MIB: usize = 8;
/// A budget or a limit on turns stopped the run.
const HALTED: Status = Status(3);
/// How long a reader may stall after a signal before the rest of the output is given up.
const PATIENCE: Duration = Duration::from_secs(3);

/// Run the agent on one task, with no terminal
///
/// The answer goes to stdout and progress to stderr. Nobody can be asked, so what needs a yes is
/// refused: pass `--mode chug`, or allow rules.
#[derive(clap::Args)]
pub(super) struct Headless {
    /// The task; `-` reads it from stdin. A resumed session can go on without one
    prompt: Option<OsString>,
    /// Print each event as a line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: AgentFlags,
}

impl Run for Headless {
    fn run(self) -> Outcome {
        let settings = self.flags.load()?;
        let client = Client::new(settings.agent_options())?;
        let prompt = self.prompt(&settings)?;
        runtime::block_on(async {
            let interruption = runtime::interruption()?;
            let session = client.session_for(&settings).await?;
            crate::session::show_ports(session.toolbox().sandbox());
            crate::session::report(session.open_control("run"));
            session.send(prompt);
            self.report(&session, interruption).await
        })
    }
}

impl Headless {
    fn prompt(&self, settings: &Settings) -> Outcome<Prompt> {
        let limit = MAX_PROMPT_MIB << 20;
        let bytes = console::argument_or_stdin(self.prompt.as_deref().unwrap_or_default(), limit)?;
        if bytes.len() > limit {
            return Err(Failure::usage(format_args!(
                "the prompt is larger than {MAX_PROMPT_MIB} MiB; put the material in a file, and name that"
            )));
        }
        let prompt = Prompt::from_saved_text(&bytes);
        if prompt.text().trim().is_empty() && settings.resume().is_none() {
            return Err(Failure::usage(
                "the prompt is empty; say what to do: pinfold run \"PROMPT\"",
            ));
        }
        if prompt.text().contains(char::REPLACEMENT_CHARACTER) {
            console::notice("the prompt holds U+FFFD, which stands for bytes that are not UTF-8");
        }
        Ok(prompt)
    }

    /// Printing blocks, so it is done on another thread: a reader that stalls must not keep a
    /// signal from ending the command, or the run.
    async fn report(&self, session: &Session, interruption: impl Future<Output = ()>) -> Outcome {
        let interrupted = interruption.map(|()| drop(session.cancel())).shared();
        let (mut events, mut progress) = (session.events(), Progress::default());
        loop {
            let first = tokio::select! {
                biased;
                () = interrupted.clone() => events.next().await,
                event = events.next() => event,
            };
            let first = first.ok_or_else(|| Failure::failed("the session closed unexpectedly"))?;
            let batch = Vec::from_iter([first].into_iter().chain(from_fn(|| events.try_next())));
            let json = self.json;
            let printing = spawn_blocking(move || (print(batch, json, &mut progress), progress));
            let printed = tokio::select! {
                printed = printing => printed.map_err(Failure::failed)?,
                () = interrupted.clone().then(|()| sleep(PATIENCE)) => return Ok(Status::INTERRUPTED),
            };
            progress = printed.1;
            if let Some(status) = printed.0? {
                return Ok(status);
            }
        }
    }
}

/// Returns the status, if the run has ended.
fn print(events: Vec<Event>, json: bool, progress: &mut Progress) -> Outcome<Option<Status>> {
    for event in events {
        match json {
            true => console::print(serde_json::to_string(&event).map_err(Failure::failed)?)?,
            false => progress.show(&event)?,
        }
        if let Event::Done {
            reason, message, ..
        } = event
        {
            message.iter().for_each(console::notice);
            return Ok(Some(status(reason)));
        }
    }
    Ok(None)
}

fn status(reason: Reason) -> Status {
    match reason {
        Reason::Finished => Status::SUCCESS,
        Reason::Budget | Reason::MaxTurns => HALTED,
        Reason::Cancelled => Status::INTERRUPTED,
        _ => Status::FAILED,
    }
}

impl From<pinfold::agent::Error> for Failure {
    fn from(error: pinfold::agent::Error) -> Self {
        use pinfold::agent::ErrorKind::{InvalidOptions, NotFound};
        match error.kind() {
            InvalidOptions | NotFound => Self::usage(error),
            _ => Self::failed(error),
        }
    }
}
