//! The policy, the executor and the gate, joined. It needs no tools and no async runtime.

mod child;
mod command;
mod controls;
mod drafts;
mod files;
mod lender;
mod pipes;
mod setup;
mod stderr_tap;

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use pinfold_files::{CommandView, ErrorCode, Files, Seen, ToolError};
use pinfold_gate::{Destination, Gate, HostSockets, Request};
use pinfold_policy::diagnostics::{Withheld, refusals, refusals_despite_success};
use pinfold_policy::git::Surroundings;
use pinfold_policy::lending::Credential;
use pinfold_policy::{Paths, Secrets, Source, lock};
use pinfold_sandbox::{Backend, Executor, Prefork};

pub(crate) use self::child::resize;
pub use self::child::{Child, Killer, Output};
pub use self::command::{Command, Stdio};
use self::controls::Controls;
pub(crate) use self::controls::WeakSandbox;
pub use self::files::{Entry, EntryKind};
use self::lender::Lender;
pub use self::pipes::{ChildOutput, Stream};
pub(crate) use self::pipes::{Pipes, Sink, readable};
use self::stderr_tap::StderrTap;
use crate::draft::{self, Entered};
use crate::event::Observer;
use crate::options::Limits;
use crate::policy::{HostAccess, PathAccess, Policy};
use crate::review::Review;
use crate::undo::{self, Recorder, Timeline};
use crate::{Error, Event, Grant, Notice, Options};

/// Runs programs that can touch only what its policy allows. Every call blocks.
///
/// Clones share it. Closing it, or dropping the last clone and the last [`Child`], ends every
/// process that it started and removes its temporary files.
///
/// ```
/// use pinfold::{Command, Options, Sandbox};
///
/// let sandbox = Sandbox::new(Options::new("."))?;
/// let output = sandbox.run(Command::new("sort").input("b\na\n"))?;
/// assert_eq!(output.stdout, b"a\nb\n");
/// # Ok::<(), pinfold::Error>(())
/// ```
#[derive(Clone)]
pub struct Sandbox(Arc<Parts>);

struct Parts {
    workspace: PathBuf,
    paths: Paths,
    executor: Executor,
    /// Absent when commands have the host's network.
    gate: Option<Gate>,
    /// Keeps the filter in front of the ssh agent running.
    sockets: HostSockets,
    /// Absent when the user has no home folder to keep steps in.
    timeline: Option<Timeline>,
    /// Absent when undo is off.
    recorder: Option<Recorder>,
    /// Absent unless the workspace is part of a repository that git can change.
    surroundings: Option<Mutex<Surroundings>>,
    lender: Mutex<Lender>,
    seen: Seen,
    secrets: Secrets,
    withheld: Withheld,
    observer: Observer,
    controls: Controls,
    is_confined: bool,
    draft: Option<Entered>,
    for_drafts: Options,
}

/// A call that may write, from its start to its end.
pub(crate) struct Running {
    _step: Option<undo::Call>,
    _in_draft: Option<draft::Lock>,
}

impl Sandbox {
    /// Checks the options, of which those about tools play no part. No process starts before the
    /// first command.
    pub fn new(options: Options) -> Result<Self, Error> {
        Self::join(&options, None)
    }

    /// As [`new`](Self::new), for a caller that will run a command at once: the sandbox starts on
    /// another core while the policy is worked out.
    pub fn start(options: Options) -> Result<Self, Error> {
        // If this fails, so will the command, and it says why.
        let started = Prefork::new(&setup::sandbox_config(&options));
        Self::join(&options, started.ok())
    }

    /// Runs a program to its end, and collects its output.
    pub fn run(&self, command: Command) -> Result<Output, Error> {
        self.spawn(command)?.wait_with_output()
    }

    /// Starts a program.
    pub fn spawn(&self, command: Command) -> Result<Child, Error> {
        let (text, folder) = command.describe();
        let call = self.begin_call(&text, false);
        let started = Child::start(self, command);
        self.serve_control();
        let mut child = started.map_err(|error| self.explain(error, &text, &folder))?;
        child.call = call;
        Ok(child)
    }

    /// Runs a program as a shell runs a job. It has this process's streams and terminal, in place
    /// of what `command` says of its streams and its time, and it gets this process's signals.
    ///
    /// That changes the signal handlers until it returns, so run one at a time.
    pub fn run_attached(&self, command: Command) -> Result<Output, Error> {
        let (text, folder) = command.describe();
        let call = self.begin_call(&text, false);
        let (tap, stderr) = self.is_confined().then(StderrTap::open).flatten().unzip();
        let launch = pinfold_sandbox::Command {
            stderr,
            ..command.launch
        };
        let ended = self
            .executor()
            .run_attached(launch, || self.serve_control());
        let printed = tap.map(StderrTap::finish).unwrap_or_default();
        let status = ended.map_err(|error| self.explain(error.into(), &text, &folder))?;
        let mut notices = self.after_command(call, &text, &folder, !status.success(), &printed);
        // The user may have lifted a refusal meanwhile, from another terminal.
        let grants = self.grants();
        notices.retain(|it| it.grant().is_none_or(|grant| !grants.contains(grant)));
        Ok(Output {
            status,
            stdout: Vec::new(),
            stderr: Vec::new(),
            timed_out: false,
            notices,
        })
    }

    /// The access to a path, and the rules that decide it. The path need not exist.
    pub fn why(&self, path: impl AsRef<Path>) -> PathAccess {
        let policy = self.paths().current();
        let path = policy.resolve(path);
        let policy = (self.paths().examine(path.parent().unwrap_or(&path))).unwrap_or(policy);
        PathAccess {
            tools: policy.or_held(&path, policy.judge_resolved(&path)),
            commands: policy.or_held(&path, policy.judge_for_commands(&path)),
            path,
        }
    }

    /// The access to `HOST:PORT`, to a URL, or for a request such as `POST URL`, and the rule that
    /// decides it. Nothing is looked up.
    pub fn why_host(&self, subject: &str) -> Result<HostAccess, Error> {
        let gate = self.0.gate.as_ref();
        let (destination, decision, request) = if subject.trim().contains(' ') {
            let request: Request = subject.parse().map_err(Error::invalid)?;
            let decision = gate.map(|gate| gate.judge_request(&request));
            (request.destination().clone(), decision, Some(request))
        } else {
            let destination: Destination = subject.parse().map_err(Error::invalid)?;
            let decision = gate.map(|gate| gate.judge(&destination));
            (destination, decision, format!("GET {subject}").parse().ok())
        };
        let secrets = gate.zip(request).map(|(gate, it)| gate.secrets_for(&it));
        let remedy = decision.as_ref().and_then(|it| it.remedy());
        Ok(HostAccess {
            destination: destination.to_string(),
            allowed: decision.as_ref().is_none_or(|it| it.is_allowed()),
            reason: decision.map(|it| it.to_string()),
            grant: remedy.map(|rule| Grant::Host(rule.to_string())),
            secrets: secrets.unwrap_or_default(),
        })
    }

    /// `text` as the tools would show it, if it were in the file at `path`. It is for what you hand
    /// to a model yourself.
    pub fn mask(&self, path: impl AsRef<Path>, text: &str) -> String {
        let (path, secrets) = (self.paths().current().resolve(path), self.secrets());
        secrets.look_around([&*path]);
        secrets.learn(&path, text);
        secrets.mask(text).into_owned()
    }

    /// The rules about paths, as they are now.
    pub fn policy(&self) -> Policy {
        Policy(self.paths().current())
    }

    /// The workspace, resolved through symlinks. In a draft, commands and tools take such paths for
    /// the draft's, whose files the host has in [`Policy::workspace`].
    pub fn workspace(&self) -> &Path {
        &self.0.workspace
    }

    /// Whether commands are confined at all. See [`Options::sandbox`].
    pub fn is_confined(&self) -> bool {
        self.0.is_confined
    }

    /// Whether connections pass the gate. If not, commands have the host's network.
    pub fn is_gated(&self) -> bool {
        self.0.gate.is_some()
    }

    /// The backend that commands run on, once one has started.
    pub fn backend(&self) -> Option<Backend> {
        self.executor().backend()
    }

    /// Whether undo sees each write, once a command has started. If not, it compares the roots
    /// before and after each call.
    pub fn is_monitored(&self) -> Option<bool> {
        self.executor().is_monitored()
    }

    /// The workspace's steps, and undo and redo.
    pub fn timeline(&self) -> Result<&Timeline, Error> {
        let none = || Error::invalid("set HOME or XDG_STATE_HOME: the steps are kept beneath it");
        self.0.timeline.as_ref().ok_or_else(none)
    }

    /// The changes to host-run files that wait for the user.
    pub fn review(&self) -> Review {
        Review::new(self.paths().clone(), self.secrets().clone())
    }

    /// Makes one step of all that follows, until the next turn begins. It is for an agent of your
    /// own: without it, each program and each tool call is a step.
    pub fn begin_turn(&self, prompt: &str) {
        if let Some(recorder) = self.recorder() {
            recorder.begin_turn(&self.secrets().mask(prompt));
        }
    }

    /// Ends every process and removes the temporary files. Nothing runs afterwards.
    pub fn close(&self) {
        self.0.close();
    }

    /// Widens the policy at once, for running programs too. After an error, nothing has changed.
    ///
    /// A secret, and a host that only method rules open, are for the programs that start afterwards. If
    /// commands read a copy of the secret's file, running ones are ended.
    pub fn grant(&self, grant: &Grant) -> Result<(), Error> {
        self.give(grant, true)
    }

    pub(crate) fn give(&self, grant: &Grant, may_end_jobs: bool) -> Result<(), Error> {
        self.widen(grant, may_end_jobs || self.backend().is_none())?;
        self.activity().granted(grant);
        Ok(())
    }

    fn widen(&self, grant: &Grant, may_end_jobs: bool) -> Result<(), Error> {
        let lender = || lock(&self.0.lender);
        match grant {
            Grant::ReadRoot(path) => _ = self.paths().grant_read(path).map_err(Error::invalid)?,
            Grant::WritableRoot(path) => {
                self.paths().grant_write(path).map_err(Error::invalid)?;
            }
            Grant::Host(rule) => {
                let rule = rule.parse().map_err(Error::invalid)?;
                if let Some(gate) = &self.0.gate {
                    gate.allow(rule, Source::Grant).map_err(Error::invalid)?;
                }
                return lender().follow_gate();
            }
            Grant::Secret(rule) => lender().grant(rule, may_end_jobs)?,
            Grant::Remote(address) => lender().accept_remote(address)?,
            Grant::Publish(port) => return self.publish(*port),
            _ => return Err(Error::invalid(format!("{grant} cannot be granted"))),
        }
        Ok(self.executor().sync()?)
    }

    /// Withdraws a root that [`grant`](Self::grant) added, and says whether there was one.
    ///
    /// A running process could hold files open there, so all are ended, and temporary state is lost.
    pub fn revoke(&self, root: impl AsRef<Path>) -> Result<bool, Error> {
        let was_granted = self.paths().revoke(root.as_ref()).map_err(Error::invalid)?;
        self.activity().revoked(root.as_ref());
        self.executor().sync()?;
        Ok(was_granted)
    }

    /// What the user has to know whatever a command did, each thing once.
    pub fn take_notices(&self) -> Vec<Notice> {
        self.end_call(None)
    }
}

impl Sandbox {
    pub(crate) fn paths(&self) -> &Paths {
        &self.0.paths
    }

    pub(crate) fn executor(&self) -> &Executor {
        &self.0.executor
    }

    /// The values that must stay out of results.
    pub(crate) fn secrets(&self) -> &Secrets {
        &self.0.secrets
    }

    /// Gives placeholders to the files that the user has put a first secret in since the start.
    pub(crate) fn follow_credential_files(&self) -> Result<(), Error> {
        // Only a monitor tells those from what commands write.
        if self.executor().has_monitor() && lock(&self.0.lender).show_placeholders()? {
            self.executor().sync()?;
        }
        Ok(())
    }

    /// Returns the placeholder.
    pub(crate) fn lend_key(
        &self,
        key: Credential,
        meter: Arc<dyn pinfold_gate::Meter>,
    ) -> Result<String, Error> {
        lock(&self.0.lender).lend_key(key, meter)
    }

    pub(crate) fn seen(&self) -> &Seen {
        &self.0.seen
    }

    pub(crate) fn recorder(&self) -> Option<&Recorder> {
        self.0.recorder.as_ref()
    }

    /// Before anything that may write.
    pub(crate) fn begin_call(&self, title: &str, is_tool: bool) -> Option<Running> {
        Some(Running {
            _step: (self.recorder()).map(|it| it.begin(&self.secrets().mask(title), is_tool)),
            _in_draft: self.0.draft.as_ref().and_then(Entered::begin_call),
        })
    }

    /// Takes the notices of a command that has ended, and those of its step.
    pub(crate) fn end_call(&self, call: Option<Running>) -> Vec<Notice> {
        // First, since the executor may yet write for the command.
        let mut notices = self.executor().take_notices();
        notices.extend(self.0.draft.iter().flat_map(Entered::take_notices));
        let surroundings = self.0.surroundings.as_ref();
        notices.extend(surroundings.and_then(|it| lock(it).news(&self.paths().current())));
        [self.tell(notices), self.end_step(call)].concat()
    }

    /// Takes the notices of a file tool's write, and those of its step.
    pub(crate) fn end_write(&self, call: Option<Running>) -> Vec<Notice> {
        // First, so that what passes to the host is part of the step.
        let notices = self.tell(self.executor().held().settle());
        [self.end_read(), notices, self.end_step(call)].concat()
    }

    /// Takes the notices of what a file tool met.
    pub(crate) fn end_read(&self) -> Vec<Notice> {
        self.tell(self.paths().take_notices_of_examining())
    }

    pub(crate) fn end_step(&self, call: Option<Running>) -> Vec<Notice> {
        drop(call);
        self.tell(
            self.recorder()
                .map(Recorder::take_notices)
                .unwrap_or_default(),
        )
    }

    fn tell(&self, notices: Vec<Notice>) -> Vec<Notice> {
        let notices = self.masked(notices);
        self.activity().notices(&notices);
        for notice in &notices {
            self.0.observer.tell(&Event::Notice {
                text: notice.to_string(),
                notice: notice.clone(),
            });
        }
        notices
    }

    fn explain(&self, mut not_started: Error, command: &str, cwd: &Path) -> Error {
        not_started.notices = self.after_command(None, command, cwd, true, "");
        not_started
    }

    /// Explains what the sandbox withheld from a command that printed `output`.
    pub(crate) fn after_command(
        &self,
        call: Option<Running>,
        command: &str,
        cwd: &Path,
        failed: bool,
        output: &str,
    ) -> Vec<Notice> {
        let mut notices = self.end_call(call);
        let told = notices.len();
        if self.is_confined() {
            let explain = match failed {
                true => refusals,
                false => refusals_despite_success,
            };
            let policy = self.paths().current();
            notices.extend(self.masked(explain(&policy, command, &policy.kept(cwd), output)));
        }
        if failed {
            notices.extend(self.masked(self.0.withheld.explain(
                self.paths().current().loans(),
                command,
                output,
            )));
        }
        if let Some(gate) = &self.0.gate {
            notices.extend(self.masked(gate.take_notices(failed)));
        }
        self.activity().notices(&notices[told..]);
        notices
    }

    fn masked(&self, notices: Vec<Notice>) -> Vec<Notice> {
        let mask = |notice| self.secrets().mask_notice(notice);
        notices.into_iter().map(mask).collect()
    }

    pub(crate) fn refresh(&self) -> Result<(), ToolError> {
        let failed = |message| ToolError::new(ErrorCode::IoError, message);
        (self.paths().refresh()).map_err(|cause| failed(cause.to_string()))?;
        (self.executor().held().refresh())
            .map_err(|cause| failed(format!("Cannot read the held changes: {cause}.")))
    }

    pub(crate) fn files(&self, limits: Limits, beside_commands: bool) -> Files {
        let limits = pinfold_files::Limits {
            max_output_lines: limits.output.lines,
            max_output_bytes: limits.output.bytes,
            max_file_bytes: limits.file_bytes,
        };
        let files = Files::new(self.paths().clone(), self.executor().held().clone(), limits)
            .with_secrets(self.secrets().clone())
            .with_seen(self.seen().clone())
            .with_journal(self.recorder().map(Recorder::journal));
        match beside_commands {
            true => files.with_view(Arc::new(self.clone())),
            false => files,
        }
    }
}

impl Parts {
    fn close(&self) {
        self.close_control();
        self.executor.close();
        self.sockets.close();
        self.recorder.iter().for_each(Recorder::close);
        self.draft.iter().for_each(Entered::leave);
    }
}

impl Drop for Parts {
    fn drop(&mut self) {
        self.close();
    }
}

impl std::fmt::Debug for Sandbox {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Sandbox")
            .field("workspace", &self.workspace())
            .finish_non_exhaustive()
    }
}

impl CommandView for Sandbox {
    fn open(&self, path: &Path) -> Option<(PathBuf, OwnedFd)> {
        self.executor().command_view(path)
    }

    fn tmpdir(&self) -> Option<PathBuf> {
        self.executor().tmpdir().ok().map(Path::to_owned)
    }
}
