//! The `jobs` tool.

use std::io::PipeReader;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use pinfold_files::{ErrorCode, ToolError};
use pinfold_policy::PathPolicy;
use pinfold_policy::notice::Cause;
use regex_automata::meta::Regex;
use regex_automata::util::syntax;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use super::input::{self, History};
use super::jobs::{Entry, LOG_BYTES};
use super::process::io_error;
use super::{Shell, capture, command, stoppable};
use crate::sandbox::readable;
use crate::toolbox::arguments;
use crate::toolbox::dispatch::{aborted, blocking};
use crate::toolbox::permissions::Permissions;
use crate::{Approval, ToolResult, lock};

/// The pause between two looks at a job, which bounds what a flood of output costs a `wait`.
const WAIT_ROUND: Duration = Duration::from_millis(10);

#[derive(Deserialize, JsonSchema)]
pub(super) struct Arguments {
    /// What to do.
    action: Verb,
    /// The job, except for list.
    #[serde(default, deserialize_with = "text_or_number")]
    id: Option<String>,
    /// For write: sent as is, so end a line with \n.
    text: Option<String>,
    /// For write: then end the input.
    close: Option<bool>,
    /// For wait: a regular expression.
    pattern: Option<String>,
    /// For wait and write, as for bash. The job goes on.
    #[schemars(range(min = 1))]
    timeout_ms: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Verb {
    List,
    Output,
    Wait,
    Write,
    Kill,
}

fn text_or_number<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    Ok(Some(match Value::deserialize(input)? {
        Value::String(id) => id,
        other => other.to_string(),
    }))
}

/// A call of `jobs` that is ready to be judged and run.
pub(crate) struct Action {
    kind: Kind,
    timeout: Duration,
}

enum Kind {
    List,
    Output(Arc<Entry>),
    Wait(Arc<Entry>, Option<Regex>),
    Write(Write),
    Kill(Arc<Entry>),
}

struct Write {
    entry: Arc<Entry>,
    text: String,
    close: bool,
    /// The earlier input that the verdict rests on, if the job may be a shell.
    judged_after: Option<History>,
}

impl Action {
    pub(crate) fn is_write(&self) -> bool {
        matches!(self.kind, Kind::Write(_))
    }

    /// Refuses input that a shell would run and the policy denies, and asks about the rest.
    pub(crate) fn judge(
        &mut self,
        permissions: &Permissions,
        policy: &PathPolicy,
        arguments: &Value,
    ) -> Result<Option<Approval>, ToolError> {
        let Kind::Write(write) = &mut self.kind else {
            return Ok(None);
        };
        let (command, input) = (&write.entry.command, write.entry.input()?);
        let context = command.context(policy);
        if permissions.judge(&command.text, &context).may_run_input() {
            let history = write.judged_after.insert(input.history());
            let [whole, latest] = input.scripts(history, &write.text)?;
            // The job's own command may have changed the folder first.
            for script in [format!("{}\n{whole}", command.text), latest] {
                permissions.for_command(&script, &context, permissions.mode)?;
            }
        }
        Ok(permissions.for_input(&write.entry.job(), arguments))
    }
}

impl Shell {
    pub(crate) fn prepare_action(&self, arguments: &Value) -> Result<Action, ToolError> {
        let given: Arguments = arguments::parse(arguments)?;
        let (text, close) = (given.text.unwrap_or_default(), given.close == Some(true));
        let pattern = given.pattern.filter(|pattern| !pattern.is_empty());
        if given.action != Verb::Write && (close || !text.is_empty()) {
            let message = "The arguments `text` and `close` are for the action `write`.";
            return Err(ToolError::invalid_input(message));
        }
        if given.action != Verb::Wait && pattern.is_some() {
            let message = "The argument `pattern` is for the action `wait`.";
            return Err(ToolError::invalid_input(message));
        }
        let entry = || self.jobs.find(given.id);
        let kind = match given.action {
            Verb::List => Kind::List,
            Verb::Output => Kind::Output(entry()?),
            Verb::Kill => Kind::Kill(entry()?),
            Verb::Wait => Kind::Wait(entry()?, pattern.as_deref().map(compile).transpose()?),
            Verb::Write if text.is_empty() && !close => {
                let message = "The action `write` needs `text`, `close` or both.";
                return Err(ToolError::invalid_input(message));
            }
            Verb::Write => {
                input::check_length(&text)?;
                Kind::Write(Write {
                    entry: entry()?,
                    text,
                    close,
                    judged_after: None,
                })
            }
        };
        let timeout = command::timeout(given.timeout_ms, &self.limits)?;
        Ok(Action { kind, timeout })
    }

    /// `None` means that a write has to be judged again, since another came first.
    pub(crate) async fn act(
        &self,
        action: Action,
        stopped: impl Future<Output = ()>,
    ) -> Result<Option<ToolResult>, ToolError> {
        let (shell, deadline) = (self.clone(), Instant::now().checked_add(action.timeout));
        match action.kind {
            Kind::List => {
                blocking(move || Some(shell.with_notices(json!({ "jobs": shell.jobs() })))).await
            }
            Kind::Output(entry) => {
                blocking(move || Some(shell.new_output(&entry, json!({})))).await
            }
            Kind::Kill(entry) => blocking(move || Some(shell.kill(&entry))).await,
            Kind::Write(write) => {
                stoppable(stopped, move |stop| shell.write(&write, stop, deadline)).await
            }
            Kind::Wait(entry, pattern) => {
                let wait = move |stop: &PipeReader| {
                    let outcome = shell.wait(&entry, pattern.as_ref(), stop, deadline)?;
                    Ok(Some(shell.new_output(&entry, outcome)))
                };
                stoppable(stopped, wait).await
            }
        }
    }

    fn kill(&self, entry: &Entry) -> ToolResult {
        entry.kill();
        self.with_notices(json!(entry.job()))
    }

    fn write(
        &self,
        write: &Write,
        stop: &PipeReader,
        deadline: Option<Instant>,
    ) -> Result<Option<ToolResult>, ToolError> {
        let (input, after) = (write.entry.input()?, write.judged_after.as_ref());
        // What the job goes on to write joins this step. The text may be a password, and so is
        // not stored as its title.
        let title = format!("input to {}", write.entry.job().command);
        drop(self.sandbox.begin_call(&title, true));
        let is_sent = input.send(&write.text, write.close, after, stop, deadline)?;
        Ok(is_sent.then(|| self.with_notices(json!(write.entry.job()))))
    }

    /// Returns the fields that say why the wait ended. It takes no output.
    fn wait(
        &self,
        entry: &Entry,
        pattern: Option<&Regex>,
        stop: &PipeReader,
        deadline: Option<Instant>,
    ) -> Result<Value, ToolError> {
        let mut seen = None;
        loop {
            // Read first, so that a job's last output is looked at.
            let is_running = entry.job().running;
            let matched = pattern.is_some_and(|pattern| {
                // The end releases what the masks kept, with no new output.
                seen = seen.filter(|_| is_running);
                let (masks, is_terminal) = (lock(&entry.masks), entry.command.has_terminal());
                let logs = entry
                    .peek(&mut seen)
                    .inspect(|_| self.learn_secrets(&entry.command));
                let logs = logs.into_iter().flatten();
                logs.zip(masks.clone()).any(|(log, mask)| {
                    pattern.is_match(&capture::shown(&log, is_terminal, mask, is_running))
                })
            });
            let now = Instant::now();
            if matched || !is_running || deadline.is_some_and(|at| at <= now) {
                return Ok(json!({ "matched": matched, "timed_out": !matched && is_running }));
            }
            if readable([Some(stop.as_fd())], Some(now + WAIT_ROUND)).map_err(io_error)? == [true] {
                return Err(aborted());
            }
        }
    }

    fn new_output(&self, entry: &Entry, more: Value) -> ToolResult {
        let mut masks = lock(&entry.masks);
        let (job, logs, dropped) = entry.take_output(&mut masks);
        if logs.iter().any(|log| !log.is_empty()) {
            self.learn_secrets(&entry.command);
        }
        let mut streams = self.captures(&entry.command, masks.clone());
        for (stream, log) in streams.iter_mut().zip(logs) {
            stream.push(&log);
        }
        let [(out, out_mask), (err, err_mask)] = streams.map(|it| it.pause(job.running));
        *masks = [out_mask, err_mask];
        drop(masks);
        let streams = [out, err];
        let failed = job.exit_code.is_some_and(|code| code != 0);
        let mut notices = self.notices_after(None, &entry.command, failed, &streams);
        if dropped > 0 {
            let kept = LOG_BYTES;
            notices.push(Cause::OutputDropped { dropped, kept }.into());
        }
        let mut body = json!(job);
        if let (Some(body), Value::Object(more)) = (body.as_object_mut(), more) {
            body.extend(more);
        }
        self.fill(body, streams, notices)
    }
}

fn compile(pattern: &str) -> Result<Regex, ToolError> {
    let lines = syntax::Config::new().multi_line(true).crlf(true);
    let built = Regex::builder().syntax(lines).build(pattern);
    built.map_err(|error| {
        let cause = (error.syntax_error()).map_or("it is too large".into(), ToString::to_string);
        let message = format!("`pattern` is not a regular expression: {cause}");
        ToolError::new(ErrorCode::InvalidInput, message).with("pattern", pattern)
    })
}
