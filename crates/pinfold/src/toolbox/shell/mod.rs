//! The `bash` and `jobs` tools.

mod actions;
mod capture;
mod command;
mod input;
mod jobs;
mod live;
mod process;
mod report;
mod screen;
mod script;

use std::io::PipeReader;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Instant;

use pinfold_files::ToolError;
use pinfold_policy::PathPolicy;
use serde_json::Value;

pub(crate) use actions::Action;
pub(crate) use capture::keep_last;
pub(crate) use command::Command;
pub use jobs::Job;

use self::capture::{Capture, Masks};
use self::jobs::Jobs;
use self::live::Live;
use self::process::{Process, io_error};
use crate::options::Limits;
use crate::sandbox::Running;
use crate::toolbox::arguments;
use crate::toolbox::call::Watchers;
use crate::toolbox::dispatch::blocking;
use crate::toolbox::output::Spills;
use crate::toolbox::tool::Handler;
use crate::{Sandbox, Tool, ToolResult};

const BASH: &str = "Run a shell command in a fresh bash, by default with no stdin. Returns \
    its exit code and output; long output keeps its start and end. Put scratch files in $TMPDIR. \
    To read, search or edit files, prefer the tools for that.";

const JOBS: &str = "Drive the commands that bash started with background. output returns a \
    job's new output. wait returns it once the job ends, it matches pattern, or time is up; use \
    that instead of polling. write sends input.";

/// `bash` and, with session execution, `jobs`.
pub(crate) fn tools(session: bool, limits: &Limits) -> Vec<Tool> {
    let mut bash = Tool::typed::<command::Arguments>("bash", BASH, Handler::Bash);
    let properties = &mut bash.definition.input_schema["properties"];
    let longest = limits.bash_timeout_max.as_millis();
    let default = limits.bash_timeout.as_millis().min(longest);
    properties["timeout_ms"]["description"] =
        format!("Kill it after this many milliseconds. Default {default}, at most {longest}.")
            .into();
    if session {
        let jobs = Tool::typed::<actions::Arguments>("jobs", JOBS, Handler::Jobs);
        return vec![bash, jobs];
    }
    if let Some(properties) = properties.as_object_mut() {
        properties.retain(|name, _| !matches!(name.as_str(), "background" | "stdin" | "pty"));
    }
    vec![bash]
}

/// Runs a session's commands.
#[derive(Clone)]
pub(crate) struct Shell {
    sandbox: Sandbox,
    spills: Spills,
    limits: Limits,
    jobs: Arc<Jobs>,
}

impl Shell {
    pub(crate) fn new(sandbox: Sandbox, spills: Spills, limits: Limits) -> Self {
        Self {
            sandbox,
            spills,
            limits,
            jobs: Arc::default(),
        }
    }

    pub(crate) fn prepare(
        &self,
        arguments: &Value,
        policy: &PathPolicy,
    ) -> Result<Command, ToolError> {
        Command::new(arguments::parse(arguments)?, &self.limits, policy)
    }

    pub(crate) async fn run(
        &self,
        command: Command,
        watchers: Watchers,
        stopped: impl Future<Output = ()>,
    ) -> Result<ToolResult, ToolError> {
        let shell = self.clone();
        if command.background {
            return blocking(move || shell.start_job(command)).await?;
        }
        stoppable(stopped, move |stop| {
            shell.run_to_end(&command, stop, watchers)
        })
        .await
    }

    pub(crate) fn jobs(&self) -> Vec<Job> {
        self.jobs.list()
    }

    fn run_to_end(
        &self,
        command: &Command,
        stop: &PipeReader,
        watchers: Watchers,
    ) -> Result<ToolResult, ToolError> {
        let call = self.begin(command);
        let mut process = Process::start(command, &self.sandbox)?;
        let deadline = Instant::now().checked_add(command.timeout);
        let mut streams = self.captures(command, self.masks());
        let (mut live, mut has_printed) = (Live::new(watchers, self.sandbox.secrets()), false);
        let end = process.watch(stop.as_fd(), deadline, &mut |stream, bytes| {
            if bytes.is_empty() {
                return;
            } else if !std::mem::replace(&mut has_printed, true) {
                self.learn_secrets(command);
            }
            streams[stream as usize].push(bytes);
            live.push(stream, bytes);
        })?;
        process.let_go();
        if has_printed {
            // It may have written the file that it printed.
            self.learn_secrets(command);
        }
        live.finish();
        Ok(self.report(call, command, end, streams.map(Capture::finish)))
    }

    fn begin(&self, command: &Command) -> Option<Running> {
        let is_harmless = command.sealed && self.sandbox.is_confined();
        (!is_harmless).then(|| self.sandbox.begin_call(&command.text, true))?
    }

    /// Call it before a command's output is masked.
    fn learn_secrets(&self, command: &Command) {
        (self.sandbox.secrets()).look_everywhere(&command.text, &command.cwd);
    }

    fn masks(&self) -> [Masks; 2] {
        std::array::from_fn(|_| Masks::new(self.sandbox.secrets()))
    }

    fn captures(&self, command: &Command, [out, err]: [Masks; 2]) -> [Capture; 2] {
        [("stdout", out), ("stderr", err)].map(|(name, mask)| {
            let (cap, spills) = (self.limits.output, self.spills.clone());
            Capture::new(name, cap, spills, mask, command.has_terminal())
        })
    }
}

/// Runs blocking `work` with a pipe that closes when `stopped` ends, or this future is dropped.
async fn stoppable<T: Send + 'static>(
    stopped: impl Future<Output = ()>,
    work: impl FnOnce(&PipeReader) -> Result<T, ToolError> + Send + 'static,
) -> Result<T, ToolError> {
    let (stop, keep_going) = std::io::pipe().map_err(io_error)?;
    let running = blocking(move || work(&stop));
    tokio::pin!(running);
    tokio::select! {
        result = &mut running => result?,
        () = stopped => {
            drop(keep_going);
            running.await?
        }
    }
}
