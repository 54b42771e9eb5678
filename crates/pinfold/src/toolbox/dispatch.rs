//! The one path that every call takes:
//! surface → arguments → hooks → verdict → approval → run → hooks → mask → cap.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::FutureExt;
use pinfold_files::args::Write;
use pinfold_files::{Change, CommitError, ErrorCode, Files, Output, ToolError};
use pinfold_policy::diagnostics::grant_for_tool;
use serde_json::Value;

use super::{arguments, drafts, shell};
use crate::toolbox::Inner;
use crate::toolbox::output::{self, Size};
use crate::toolbox::permissions::{Decision, not_in_plan};
use crate::toolbox::tool::{Handler, Pending, Reader};
use crate::{Answer, Approval, Call, Content, Mode, Tool, ToolResult, lock};

/// How often a write starts again because its file changed meanwhile.
const MOST_ATTEMPTS: usize = 64;

/// What a call will do. Running consumes it, so a yes covers this and nothing else.
enum Work {
    Read(Reader),
    /// Worked out and stored in one step, since nobody has to see it first.
    Write(Write),
    Commit(Change),
    Command(shell::Command),
    Jobs(shell::Action),
    Draft(Box<drafts::Work>),
    Custom {
        run: Pending,
        mutates: bool,
    },
    Delegate(Pending),
}

enum Outcome {
    Done(ToolResult),
    /// A file or a job's input changed after the write was prepared, and nothing was written.
    Stale(ToolError),
}

impl Inner {
    pub(crate) async fn call(&self, name: &str, arguments: Value, mut call: Call) -> ToolResult {
        let dispatching = AssertUnwindSafe(self.dispatch(name, arguments, &mut call));
        let outcome = dispatching
            .catch_unwind()
            .await
            .unwrap_or_else(|_| Err(crashed()));
        let outcome = outcome.inspect_err(|error| self.note_refusal(name, error));
        let mut result = outcome.unwrap_or_else(|error| ToolResult::failure(&error.to_json()));
        output::mask(&mut result, self.sandbox.secrets());
        output::cap(&mut result, self.last_resort_cap(name), &self.spills);
        result
    }

    async fn dispatch(
        &self,
        name: &str,
        arguments: Value,
        call: &mut Call,
    ) -> Result<ToolResult, ToolError> {
        let tool = self.find(name, call)?;
        let arguments = Arc::new(arguments::conform(
            arguments,
            &tool.definition.input_schema,
        )?);
        let advice = self.hooks_before(&tool, &arguments, call).await?;
        let mut attempts = 1;
        let result = loop {
            let (work, approval) = self.prepare(&tool, &arguments, self.mode_of(call)).await?;
            if let Some(approval) = advice.approval(approval, name, &arguments) {
                self.ask(approval, call).await?;
            }
            if let Some(hook) = call.before_write.take_if(|_| self.may_write(&work)) {
                hook().await;
            }
            // Both can take long enough for the user to cancel, or to switch to Plan.
            self.find(name, call)?;
            if self.mode_of(call) == Mode::Plan && self.may_write(&work) {
                return Err(not_in_plan());
            }
            match self.run(&tool, work, &arguments, call).await? {
                Outcome::Done(result) => break result,
                Outcome::Stale(error) if attempts == MOST_ATTEMPTS => return Err(error),
                Outcome::Stale(_) => attempts += 1,
            }
        };
        let commented = self.hooks_after(&tool, &arguments, call, advice, result);
        Ok(commented.await)
    }

    /// For the log, and for the user to lift.
    fn note_refusal(&self, tool: &str, error: &ToolError) {
        if !matches!(error.code(), ErrorCode::Denied | ErrorCode::PathEscape) {
            return;
        }
        let found = lock(&self.registry).find(tool, Mode::Chug);
        let writes = found.is_ok_and(|it| !it.definition.read_only);
        let policy = self.sandbox.paths().current();
        let path = error.field("path").and_then(Value::as_str);
        let grant = path.and_then(|path| grant_for_tool(&policy, path.as_ref(), writes));
        let text = format!("{tool}: {}", error.message());
        self.sandbox.activity().refusal(&text, grant);
    }

    fn find(&self, name: &str, call: &Call) -> Result<Arc<Tool>, ToolError> {
        if call.cancel.is_cancelled() || self.closed.is_cancelled() {
            return Err(aborted());
        }
        let mode = self.mode_of(call);
        lock(&self.registry).find(name, mode)
    }

    fn mode_of(&self, call: &Call) -> Mode {
        match call.is_users {
            true => Mode::Chug,
            false => lock(&self.permissions).mode,
        }
    }

    /// Works out what the call will do and whether that needs a yes. It changes nothing.
    async fn prepare(
        &self,
        tool: &Tool,
        arguments: &Value,
        mode: Mode,
    ) -> Result<(Work, Option<Approval>), ToolError> {
        let name = &tool.definition.name;
        Ok(match &tool.handler {
            Handler::Read(read) => (Work::Read(*read), None),
            Handler::Write(parse) => {
                let write = parse(arguments)?;
                if !lock(&self.permissions).asks() {
                    return Ok((Work::Write(write), None));
                }
                let change = self
                    .with_files(move |files| files.prepare(&write))
                    .await??;
                let policy = self.sandbox.paths().current();
                let approval = lock(&self.permissions).for_write(name, &change, policy.workspace());
                (Work::Commit(change), approval)
            }
            Handler::Bash => {
                let policy = self.sandbox.paths().current();
                let command = self.shell.prepare(arguments, &policy)?;
                let context = command.context(&policy);
                let decision =
                    lock(&self.permissions).for_command(command.text(), &context, mode)?;
                match decision {
                    Decision::Free => (Work::Command(command), None),
                    Decision::Sealed => (Work::Command(command.sealed()), None),
                    Decision::Ask(approval) => (Work::Command(command), Some(*approval)),
                }
            }
            Handler::Jobs => {
                let policy = self.sandbox.paths().current();
                let mut action = self.shell.prepare_action(arguments)?;
                let approval = action.judge(&lock(&self.permissions), &policy, arguments)?;
                (Work::Jobs(action), approval)
            }
            Handler::Draft => {
                let (work, approval) = self.prepare_draft(arguments).await?;
                (Work::Draft(work.into()), approval)
            }
            Handler::Custom(bind) => {
                let (run, mutates) = (bind(arguments)?, !tool.definition.read_only);
                let approval =
                    mutates.then(|| lock(&self.permissions).for_mutating_tool(name, arguments));
                (Work::Custom { run, mutates }, approval.flatten())
            }
            Handler::Delegate(bind) => (Work::Delegate(bind(arguments)?), None),
        })
    }

    async fn ask(&self, approval: Approval, call: &Call) -> Result<(), ToolError> {
        let Some(approver) = call.approver.as_ref().or(self.approver.as_ref()) else {
            let message = format!(
                "This needs the user's approval ({}), and nobody can be asked. The user can allow it with a rule or with --mode chug.",
                approval.reason
            );
            return Err(ToolError::new(ErrorCode::ApprovalRequired, message));
        };
        let always = approval.always.clone();
        let _open = self.sandbox.activity().ask(&approval);
        match self.unless_stopped(call, approver.ask(approval)).await? {
            Answer::Once => {}
            Answer::Always => always
                .into_iter()
                .for_each(|rule| lock(&self.permissions).remember(rule)),
            Answer::No(message) => {
                let message = match message.filter(|message| !message.trim().is_empty()) {
                    Some(message) => format!("The user declined: {message}"),
                    None => "The user declined. Ask what they want instead of trying again.".into(),
                };
                return Err(ToolError::new(ErrorCode::Denied, message).with("reason", "user"));
            }
        }
        Ok(())
    }

    async fn run(
        &self,
        tool: &Tool,
        work: Work,
        arguments: &Arc<Value>,
        call: &Call,
    ) -> Result<Outcome, ToolError> {
        let wants_diff = call.wants_diff;
        let written = move |change: Change| ToolResult {
            diff: wants_diff.then(|| change.diff()),
            ..ToolResult::success(change.summary())
        };
        let title = || {
            format!(
                "{} {}",
                tool.definition.name,
                arguments["path"].as_str().unwrap_or_default()
            )
        };
        let _own_changes = self.accept_changes_by(&work);
        // A write is brief and atomic, so it is never abandoned halfway with its outcome unknown.
        let result = match work {
            Work::Read(read) => self.read(read, Arc::clone(arguments), call).await?,
            Work::Write(write) => {
                let work = move |files: &Files| files.write(&write).map(written);
                self.write(title(), work).await??
            }
            Work::Commit(change) => {
                let work = move |files: &Files| files.commit(&change).map(|()| written(change));
                match self.write(title(), work).await? {
                    Ok(result) => result,
                    Err(CommitError::Stale(error)) => return Ok(Outcome::Stale(error)),
                    Err(CommitError::Failed(error)) => return Err(error),
                }
            }
            Work::Command(command) => {
                self.shell
                    .run(command, call.watchers.clone(), self.stopped(call))
                    .await?
            }
            Work::Jobs(action) => match self.shell.act(action, self.stopped(call)).await? {
                Some(result) => result,
                None => return Ok(Outcome::Stale(overtaken())),
            },
            Work::Draft(work) => self.run_draft(*work).await?,
            Work::Custom { run, .. } => self.run_custom(tool, run, call).await?,
            Work::Delegate(run) => run(call.cancel.clone(), call.extension.clone()).await,
        };
        Ok(Outcome::Done(result))
    }

    /// Until the result is dropped, what `work` writes does not make a file stale.
    fn accept_changes_by(&self, work: &Work) -> Option<impl Send + use<>> {
        let is_announced = match work {
            Work::Command(_) if self.may_write(work) => self.sandbox.recorder().is_some(),
            Work::Custom { mutates: true, .. } => false,
            // It starts nothing, but its answer may tell that a job has written.
            Work::Jobs(_) => true,
            // What is held is announced as a command's write is.
            Work::Write(_) | Work::Commit(_) => true,
            _ => return None,
        };
        Some(self.sandbox.seen().during_command(is_announced))
    }

    /// Runs a writing file tool as a step, and adds the notices to its result.
    async fn write<E: Send + 'static>(
        &self,
        title: String,
        work: impl FnOnce(&Files) -> Result<ToolResult, E> + Send + 'static,
    ) -> Result<Result<ToolResult, E>, ToolError> {
        let sandbox = self.sandbox.clone();
        self.with_files(move |files| {
            let call = sandbox.begin_call(&title, true);
            let (written, notices) = (work(files), sandbox.end_write(call));
            Ok(written?.followed_by(notices))
        })
        .await
    }

    /// Nothing announces the writes of an application's own tool, so the roots are compared.
    async fn run_custom(
        &self,
        tool: &Tool,
        run: Pending,
        call: &Call,
    ) -> Result<ToolResult, ToolError> {
        let (sandbox, name) = (self.sandbox.clone(), tool.definition.name.clone());
        let is_confined = tool.is_confined;
        let begin = move || {
            let call = sandbox.begin_call(&name, true);
            let began = sandbox
                .recorder()
                .map(|it| it.before_foreign_tool(is_confined));
            began.transpose().map(|_| call).map_err(|cause| {
                let message = format!("Nothing ran, because undo cannot keep what it needs: {cause}. The user can pass --no-undo.");
                ToolError::new(ErrorCode::IoError, message)
            })
        };
        let step = if tool.definition.read_only {
            None
        } else {
            blocking(begin).await??
        };
        let result = self
            .unless_stopped(call, run(call.cancel.clone(), None))
            .await;
        let sandbox = self.sandbox.clone();
        blocking(move || {
            // Like a command, it can have read any file.
            sandbox
                .secrets()
                .look_everywhere("", sandbox.policy().workspace());
            step.map(|step| sandbox.end_step(Some(step)))
        })
        .await?;
        result
    }

    fn may_write(&self, work: &Work) -> bool {
        match work {
            Work::Write(_) | Work::Commit(_) | Work::Draft(_) => true,
            Work::Command(command) => !(command.is_sealed() && self.sandbox.is_confined()),
            Work::Custom { mutates, .. } => *mutates,
            Work::Jobs(action) => action.is_write(),
            Work::Read(_) | Work::Delegate(_) => false,
        }
    }

    async fn read(
        &self,
        read: Reader,
        arguments: Arc<Value>,
        call: &Call,
    ) -> Result<ToolResult, ToolError> {
        let stop = StopOnDrop(Arc::default());
        let flag = Arc::clone(&stop.0);
        let sandbox = self.sandbox.clone();
        let read = move |files: &Files| (read(files, &arguments, &flag), sandbox.end_read());
        let (output, notices) = self.unless_stopped(call, self.with_files(read)).await??;
        let result = match output? {
            Output::Text(text) => ToolResult::success(text),
            Output::Image {
                media_type,
                data,
                notice,
            } => {
                let image = Content::image(media_type, data);
                ToolResult::new([image].into_iter().chain(notice.map(Content::Text)))
            }
        };
        Ok(result.followed_by(notices))
    }

    /// Runs blocking file work under the policy as it is now.
    pub(super) async fn with_files<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Files) -> T + Send + 'static,
    ) -> Result<T, ToolError> {
        let (files, sandbox) = (self.files.clone(), self.sandbox.clone());
        blocking(move || sandbox.refresh().map(|()| work(&files))).await?
    }

    pub(super) async fn unless_stopped<T>(
        &self,
        call: &Call,
        work: impl Future<Output = T>,
    ) -> Result<T, ToolError> {
        tokio::select! {
            biased;
            () = self.stopped(call) => Err(aborted()),
            value = work => Ok(value),
        }
    }

    fn stopped(&self, call: &Call) -> impl Future<Output = ()> + use<> {
        let (call, toolbox) = (call.cancel.clone(), self.closed.clone());
        async move {
            tokio::select! {
                () = call.cancelled() => {}
                () = toolbox.cancelled() => {}
            }
        }
    }

    /// The built-in tools page themselves, and their notice may stand past the cap.
    fn last_resort_cap(&self, name: &str) -> Size {
        let Size { lines, bytes } = self.limits.output;
        match lock(&self.registry).pages_itself(name) {
            true => Size {
                lines: lines.saturating_add(4),
                bytes: bytes.saturating_add(4096),
            },
            false => self.limits.output,
        }
    }
}

/// Stops a search whose caller has gone.
struct StopOnDrop(Arc<AtomicBool>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, ToolError> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|_| crashed())
}

pub(crate) fn aborted() -> ToolError {
    ToolError::new(ErrorCode::Aborted, "The call was cancelled.")
}

fn overtaken() -> ToolError {
    let message = "Other calls kept writing to this job, so nothing was sent. Send one at a time.";
    ToolError::new(ErrorCode::IoError, message)
}

fn crashed() -> ToolError {
    ToolError::new(
        ErrorCode::Internal,
        "The tool crashed. Check what it did before trying again.",
    )
}
