//! Runs another coding agent in the sandbox, with the user's own setup. Every call blocks.
//!
//! ```no_run
//! use pinfold::{Options, wrap::Wrapped};
//!
//! let agent = Wrapped::new(Options::new("."), "codex", ".", ["exec", "TASK"])?;
//! let report = agent.run()?;
//! println!("{} steps, and {} changes are held", report.steps.len(), report.held.len());
//! # Ok::<(), pinfold::Error>(())
//! ```
//!
//! A `profile` says what each of the agent's paths is. None of them is opened to the sandbox: the
//! agent has a private home, and an `exchange` on the host carries `setup`, `history` and `mixed`
//! files between that and the user's. So whatever a profile leaves out is private.

mod document;
mod exchange;
mod history;
mod homes;
mod keys;
mod layout;
mod meter;
mod mixed;
mod pattern;
mod plan;
mod profile;
mod setup;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use pinfold_policy::held::Held;
use pinfold_policy::notice::Cause;
use pinfold_policy::{NoticeKind, PathEntry, Source};

use self::exchange::Exchange;
use self::homes::Homes;
use self::meter::Meter;
pub(crate) use self::mixed::rebase;
use self::plan::Plan;
use crate::agent::{AgentOptions, ModelOptions};
use crate::error::{Error, Result};
use crate::review::Change;
use crate::undo::Step;
use crate::{Backend, Command, Notice, Options, Sandbox};

/// A rotated token has to reach the user's other sessions before they use the old one, and a
/// new secret has to be hidden before the user tells the agent of it.
const TICK: Duration = Duration::from_millis(100);
/// Everything else is looked at once in so many.
const TICKS: u32 = 10;

/// So long with no write ends a step, unless the profile says otherwise.
const STEP_PAUSE: Duration = Duration::from_secs(10);

/// An agent that is ready to run.
pub struct Wrapped {
    sandbox: Sandbox,
    command: Command,
    exchange: Exchange,
    meter: Arc<Meter>,
    warnings: Vec<String>,
    _claim: std::fs::File,
}

/// What a run has left.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// How the agent ended.
    pub status: ExitStatus,
    /// Its steps on the timeline, oldest first.
    pub steps: Vec<Step>,
    /// The workspace's changes that wait for the user, the agent's setup among them.
    pub held: Vec<Change>,
    /// What its requests with an API key cost, in US dollars.
    pub cost_usd: f64,
    /// How many such requests that leaves out, since their price is unknown.
    pub unpriced_requests: u64,
    /// What the sandbox has to say, but for what is held.
    pub notices: Vec<Notice>,
    /// What did not come back from the agent's home. Escape it before showing it.
    pub warnings: Vec<String>,
}

impl Wrapped {
    /// Prepares the agent that has the profile `name`, to start in `folder` with its own `arguments`.
    pub fn new(
        options: Options,
        name: &str,
        folder: impl AsRef<Path>,
        arguments: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Result<Self> {
        let options = AgentOptions::new(options, ModelOptions::new(""));
        Self::with_budget(options, name, folder, arguments)
    }

    /// As [`new`](Self::new), with the limits and the prices of `options`. The agent chooses its
    /// own model and MCP servers.
    pub fn with_budget(
        options: AgentOptions,
        name: &str,
        folder: impl AsRef<Path>,
        arguments: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Result<Self> {
        let arguments = Vec::from_iter(arguments.into_iter().map(Into::into));
        let meter = Arc::new(Meter::new(&options)?);
        let (plan, options) = Plan::new(options.tools, name, &arguments, meter.has_limit())?;
        let sandbox = Sandbox::start(options)?;
        let placeholders = plan.keys.lend(&sandbox, &meter)?;
        let homeless = "an agent needs a private home that lasts, which --no-sandbox, \
                        --throwaway-home and a root that holds your home folder rule out";
        let private = sandbox.executor().attach_home()?;
        let (private, home) = private.ok_or_else(|| Error::invalid(homeless))?;
        for port in &plan.callbacks {
            // Where another program has the port, the agent's other way of signing in is left.
            let _ = sandbox.publish_unmoved(*port);
        }
        let policy = sandbox.paths().current();
        let folder = policy.resolve(folder);
        let mounted = policy
            .draft()
            .filter(|_| sandbox.backend() == Some(Backend::Namespaces));
        let homes = Homes {
            private,
            folder: mounted.map_or_else(|| folder.clone(), |it| it.shown(&folder).into()),
            held: Held::of_setup(sandbox.paths().clone()),
            layout: plan.layout,
            placeholders,
            policy,
        };
        let exchange = Exchange::open(homes, &plan.profile).map_err(|why| {
            Error::invalid(format!(
                "cannot give {name} your setup: {why}. If that is in its private home, \
                 `pinfold clean --home` frees it"
            ))
        })?;
        // Only namespaces put the copies at the paths of the user's own.
        if sandbox.backend() != Some(Backend::Namespaces) {
            for folder in exchange.setup.named_folders(&exchange.homes) {
                // One that is not there is not there outside either.
                let _ = sandbox
                    .paths()
                    .add_read_root(&PathEntry::new(folder, Source::BuiltIn));
            }
        }

        let words = arguments.iter().map(|it| it.to_string_lossy());
        sandbox.begin_turn(&words.fold(name.to_owned(), |title, it| title + " " + &it));
        if let Some(recorder) = sandbox.recorder() {
            recorder.split_at_pauses(plan.profile.step_pause.map_or(STEP_PAUSE, |it| it.0));
        }
        let folder = &exchange.homes.folder;
        let home = home.to_string_lossy();
        let own = plan.profile.arguments.iter();
        let command = Command::new(plan.program)
            .args(own.map(|it| match it.contains("{home}") {
                true => it.replace("{home}", &home),
                false => pattern::fill(it, folder),
            }))
            .args(arguments)
            .current_dir(folder);
        let login = (plan.is_signed_in && exchange.is_login_news()).then(|| {
            format!(
                "{name} needs your login, so its commands can read that too. An API key would stay \
                 outside the sandbox."
            )
        });
        Ok(Self {
            warnings: login.into_iter().collect(),
            _claim: plan.claim,
            sandbox,
            command,
            exchange,
            meter,
        })
    }

    /// The sandbox that it runs in.
    pub fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    /// What the user should know before the agent has the screen.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Runs it as [`Sandbox::run_attached`] does, and then closes the sandbox.
    pub fn run(mut self) -> Result<Report> {
        let (sandbox, exchange) = (&self.sandbox, &mut self.exchange);
        let (running, ended) = mpsc::channel();
        let (output, mut notices) = std::thread::scope(|scope| {
            let follow = move || follow(sandbox, exchange, &ended);
            let follower = std::thread::Builder::new().spawn_scoped(scope, follow)?;
            let output = sandbox.run_attached(self.command);
            drop(running);
            Result::<_>::Ok((output, follower.join().unwrap_or_default()))
        })?;
        let (cost_usd, unpriced_requests) = self.meter.total();
        sandbox.close();
        let warnings = self.exchange.close();
        let output = output?;
        notices.extend(output.notices);
        // That an agent writes to its private home is no news.
        notices.retain(|it| !matches!(Cause::of(it), Cause::InPrivateHome { .. }));
        notices.retain(|it| it.kind() != NoticeKind::Held);

        let own = sandbox.recorder().map(|it| it.steps()).unwrap_or_default();
        let mut steps = match own.is_empty() {
            true => Vec::new(),
            false => sandbox.timeline()?.steps()?,
        };
        steps.retain(|step| own.contains(&step.id));
        steps.sort_by_key(|step| step.id);
        Ok(Report {
            status: output.status,
            held: sandbox.review().changes()?,
            steps,
            cost_usd,
            unpriced_requests,
            notices,
            warnings,
        })
    }
}

impl std::fmt::Debug for Wrapped {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Wrapped").field(&self.command).finish()
    }
}

/// Does for a long run what is otherwise done when a call ends, and keeps the notices for later.
fn follow(sandbox: &Sandbox, exchange: &mut Exchange, ended: &Receiver<()>) -> Vec<Notice> {
    let mut notices = Vec::new();
    for tick in (1..=TICKS).cycle() {
        if ended.recv_timeout(TICK) != Err(RecvTimeoutError::Timeout) {
            break;
        }
        exchange.follow_logins();
        // What fails is tried again.
        let _ = sandbox.follow_credential_files();
        if tick == TICKS {
            // The last look reports what still fails.
            exchange.take(false);
            if sandbox
                .recorder()
                .is_none_or(|it| it.is_quiet_for(TICK * TICKS))
            {
                let _ = sandbox.refresh();
                let mut news = sandbox.take_notices();
                news.retain(|it| !notices.contains(it));
                notices.extend(news);
            }
        }
    }
    notices
}
