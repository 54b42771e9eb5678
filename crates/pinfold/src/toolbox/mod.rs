//! The tools, their policy and their sandbox, as one value.

mod arguments;
mod call;
mod dispatch;
mod drafts;
mod hooks;
pub(crate) mod output;
mod permissions;
mod progress;
mod registry;
mod result;
mod schema;
mod shell;
mod tool;

use std::path::Path;
use std::sync::{Arc, Mutex};

use futures_util::future::BoxFuture;
use pinfold_files::Files;
use pinfold_shell::{Context, Judgement};
use serde_json::Value;

#[cfg(feature = "agent")]
pub(crate) use self::call::Extension;
pub use self::call::{Call, Cancel};
#[cfg(feature = "agent")]
pub(crate) use self::dispatch::{aborted, blocking};
use self::hooks::Hooks;
pub(crate) use self::hooks::Matcher;
pub use self::hooks::{Hook, HookEvent};
use self::output::Spills;
use self::permissions::Permissions;
pub use self::progress::Progress;
pub(crate) use self::registry::BUILT_IN_TOOLS;
use self::registry::Registry;
pub use self::result::{Content, IntoToolResult, ToolResult};
pub use self::shell::Job;
use self::shell::Shell;
pub use self::tool::{Tool, ToolDefinition};
use crate::approval::Approver;
use crate::options::Limits;
use crate::{Error, Grant, Mode, Options, Sandbox, lock};

/// Coding tools that can touch only what their policy allows.
///
/// Clones share one session, and calls may run concurrently. Closing it, or dropping the last
/// clone, ends every process that it started and removes its temporary files.
#[derive(Clone)]
pub struct Toolbox(Arc<Inner>);

struct Inner {
    sandbox: Sandbox,
    registry: Mutex<Registry>,
    /// Shared with the `children`.
    permissions: Arc<Mutex<Permissions>>,
    children: drafts::Children,
    hooks: Hooks,
    approver: Option<Approver>,
    files: Files,
    shell: Shell,
    spills: Spills,
    limits: Limits,
    closed: Cancel,
}

impl Toolbox {
    /// Checks the options and builds the toolbox. The sandbox starts with the first command.
    pub fn new(options: Options) -> Result<Self, Error> {
        Ok(Self(Arc::new(Inner::new(options)?)))
    }

    /// The tools to advertise in the current mode.
    pub fn tools(&self) -> Vec<ToolDefinition> {
        self.tools_in(self.mode())
    }

    /// Calls a tool. It needs a Tokio runtime. Dropping the future stops the call.
    pub async fn call(&self, name: &str, arguments: Value) -> ToolResult {
        self.call_with(name, arguments, Call::new()).await
    }

    /// Calls a tool with cancellation, live output or an approver of its own.
    pub async fn call_with(&self, name: &str, arguments: Value, call: Call) -> ToolResult {
        self.boxed_call(name, arguments, call).await
    }

    /// Boxed, or every caller would compile the whole dispatch path again.
    #[inline(never)]
    fn boxed_call<'a>(
        &'a self,
        name: &'a str,
        arguments: Value,
        call: Call,
    ) -> BoxFuture<'a, ToolResult> {
        Box::pin(self.0.call(name, arguments, call))
    }

    /// Adds a tool. A name that is in use is an error.
    pub fn add_tool(&self, tool: Tool) -> Result<(), Error> {
        lock(&self.0.registry).add(tool)
    }

    #[cfg(feature = "agent")]
    pub(crate) fn remove_tool(&self, name: &str) {
        lock(&self.0.registry).remove(name);
    }

    /// Gives hooks the id of the session that they serve.
    pub(crate) fn name_session(&self, id: &str) {
        let _ = self.0.hooks.session.set(id.to_owned());
    }

    /// Consults the hooks for the end of a turn. Returns their objections, and their failures.
    pub(crate) async fn stop_hooks(
        &self,
        answer: &str,
        is_repeat: bool,
    ) -> Vec<Result<String, String>> {
        self.0.hooks_at_stop(answer, is_repeat).await
    }

    /// The workspace, resolved through symlinks.
    pub fn workspace(&self) -> &Path {
        self.0.sandbox.workspace()
    }

    /// The current mode.
    pub fn mode(&self) -> Mode {
        lock(&self.0.permissions).mode
    }

    /// Switches the mode. The next call obeys it; [`Toolbox::jobs`] tells what still runs.
    pub fn set_mode(&self, mode: Mode) {
        lock(&self.0.permissions).mode = mode;
    }

    /// Widens the policy at once, for running jobs too. After an error, nothing has changed.
    pub fn grant(&self, grant: &Grant) -> Result<(), Error> {
        self.0.sandbox.grant(grant)
    }

    /// Withdraws a root that [`Toolbox::grant`] added, and says whether there was one.
    ///
    /// A running process could hold files open there, so jobs and temporary state are lost.
    pub fn revoke(&self, root: impl AsRef<Path>) -> Result<bool, Error> {
        for child in self.0.children.open() {
            child.revoke(root.as_ref())?;
        }
        self.0.sandbox.revoke(root)
    }

    /// The commands that were started with `background`, oldest first.
    pub fn jobs(&self) -> Vec<Job> {
        self.0.shell.jobs()
    }

    /// Ends every process and removes the temporary files. Later calls answer `aborted`.
    pub fn close(&self) {
        self.0.close();
    }

    /// The tools that `mode` advertises.
    pub fn tools_in(&self, mode: Mode) -> Vec<ToolDefinition> {
        lock(&self.0.registry).advertise(mode)
    }

    /// The sandbox beneath the tools. The application can run its own programs there.
    pub fn sandbox(&self) -> &Sandbox {
        &self.0.sandbox
    }

    /// The verdict on a command that would start in the workspace.
    pub fn judge(&self, command: &str) -> Judgement {
        let policy = self.0.sandbox.paths().current();
        let context = Context {
            cwd: policy.workspace(),
            home: policy.home(),
        };
        lock(&self.0.permissions).judge(command, &context)
    }
}

impl std::fmt::Debug for Toolbox {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Toolbox")
            .field("workspace", &self.workspace())
            .finish_non_exhaustive()
    }
}

impl Inner {
    fn new(options: Options) -> Result<Self, Error> {
        let limits = options.limits.checked()?;
        let permissions = Permissions::new(&options.permissions)?;
        let mut registry =
            Registry::new(options.surface.clone(), options.execution.session, &limits)?;
        let hooks = Hooks::new(&options.permissions.hooks)?;
        let plan_commands = options.permissions.plan_commands;
        let approver = options.approver.clone();
        let children = drafts::Children::new(&options);
        let sandbox = Sandbox::new(options)?;
        registry.has_bash_in_plan = plan_commands && sandbox.is_confined();
        let spills = Spills::new(sandbox.clone());
        Ok(Self {
            files: sandbox.files(limits, registry.runs_commands()),
            shell: Shell::new(sandbox.clone(), spills.clone(), limits),
            registry: Mutex::new(registry),
            permissions: Arc::new(Mutex::new(permissions)),
            children,
            hooks,
            approver,
            closed: Cancel::new(),
            sandbox,
            spills,
            limits,
        })
    }

    fn close(&self) {
        self.closed.cancel();
        self.children.open().iter().for_each(Toolbox::close);
        self.sandbox.close();
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        self.close();
    }
}
