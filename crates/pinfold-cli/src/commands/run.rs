//! `pinfold run`

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::iter::from_fn;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::FutureExt;
use pinfold::Mode;
use pinfold::agent::{AgentOptions, Client, Event, Prompt, Reason, Session};
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::Run;
use crate::flags::AgentFlags;
use crate::outcome::{Failure, Outcome, Status};
use crate::progress::Progress;
use crate::task::{self, Extras};
use crate::{console, runtime};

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
    /// The task, or /NAME of a command or skill. A pipe or a file on stdin joins it; `-` alone takes
    /// all of the task from there. A resumed session can go on without one
    prompt: Option<OsString>,
    /// Wait for stdin, which is otherwise skipped when it stays silent for a second
    #[arg(value_name = "-", value_parser = ["-"], hide_possible_values = true)]
    wait: Option<String>,
    /// Do not read stdin
    #[arg(long, conflicts_with = "wait")]
    no_stdin: bool,
    /// Print each event as a line of JSON
    #[arg(long)]
    json: bool,
    /// Make the answer JSON that fits this JSON Schema, or fail
    #[arg(long, value_name = "FILE")]
    output_schema: Option<PathBuf>,
    #[command(flatten)]
    extras: Extras,
    #[command(flatten)]
    flags: AgentFlags,
}

impl Run for Headless {
    fn run(self) -> Outcome {
        let settings = self.flags.load()?;
        let schema = self.output_schema.as_deref().map(task::schema);
        let options = (schema.transpose()?.into_iter())
            .fold(settings.agent_options(), AgentOptions::output_schema);
        let options = (self.extras.instructions.iter()).fold(options, AgentOptions::instructions);
        let (client, images) = (Client::new(options)?, self.extras.images()?);
        let (typed, piped) = self.input(settings.resume().is_some())?;
        if typed.trim().is_empty() && piped.trim().is_empty() && settings.resume().is_none() {
            return Err(Failure::usage(
                "the prompt is empty; say what to do: pinfold run \"PROMPT\"",
            ));
        }
        runtime::block_on(async {
            let interruption = runtime::interruption()?;
            let session = client.session_for(&settings).await?;
            crate::session::show_ports(session.toolbox().sandbox());
            crate::session::report(session.open_control("run"));
            // What is piped is data: it names no command and attaches no file.
            let prompt = match (typed.trim().is_empty(), piped.trim().is_empty()) {
                (true, _) => Prompt::new(piped),
                (false, true) => compose(&session, &typed).await?,
                (false, false) => {
                    (compose(&session, &typed).await?).and(format!("<stdin>\n{piped}\n</stdin>"))
                }
            };
            session.send((images.into_iter()).fold(prompt, |prompt, (_, image)| prompt.and(image)));
            self.report(&session, interruption).await
        })
    }
}

async fn compose(session: &Session, typed: &str) -> Outcome<Prompt> {
    let prompt = session.compose(typed).await?;
    let first = typed.split_whitespace().next().unwrap_or_default();
    if first.rfind('/') == Some(0) && prompt.text().starts_with(typed) {
        console::notice(format_args!(
            "there is no command or skill {first}, so the prompt is sent as it is"
        ));
    }
    Ok(prompt)
}

impl Headless {
    /// The prompt on the command line, and what is on stdin.
    fn input(&self, resumes: bool) -> Outcome<(String, String)> {
        let (typed, waits) = match self.prompt.as_deref().unwrap_or_default() {
            dash if dash == "-" && self.no_stdin => {
                return Err(Failure::usage("`-` cannot go with --no-stdin"));
            }
            dash if dash == "-" => (String::new(), true),
            prompt => (task::text(prompt)?, self.wait.is_some()),
        };
        let is_offered = !self.no_stdin && !io::stdin().is_terminal();
        let is_needed = self.prompt.is_none() && !resumes;
        match waits || (is_offered && (is_needed || task::stdin_is_ready())) {
            true => Ok((typed, task::text("-".as_ref())?)),
            false => Ok((typed, String::new())),
        }
    }

    /// Printing blocks, so it is done on another thread: a reader that stalls must not keep a
    /// signal from ending the command, or the run.
    async fn report(&self, session: &Session, interruption: impl Future<Output = ()>) -> Outcome {
        let interrupted = interruption.map(|()| drop(session.cancel())).shared();
        let (mut events, mut progress) = (
            session.events(),
            Progress::new(self.output_schema.is_some()),
        );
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
                if status == Status::SUCCESS && session.mode() == Mode::Plan {
                    console::notice(format_args!(
                        "to carry the plan out: pinfold run --resume {} --mode chug \"Carry out the plan.\"",
                        session.id()
                    ));
                }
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
