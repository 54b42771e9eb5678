//! The tools, their policy and their sandbox, as one value.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use pinfold_files::Files;
use pinfold_shell::{Context, Judgement};
use serde_json::Value;

use crate::approval::Approver;
use crate::options::Limits;
use crate::output::Spills;
use crate::permissions::Permissions;
use crate::registry::Registry;
use crate::shell::Shell;
use crate::{
    Call, Cancel, Enclosure, Error, Grant, Job, Mode, Options, Tool, ToolDefinition, ToolResult,
    lock,
};

/// Coding tools that can touch only what their policy allows.
///
/// Clones share one session, and calls may run concurrently. Closing it, or dropping the last
/// clone, ends every process that it started and removes its temporary files.
#[derive(Clone)]
pub struct Toolbox(Arc<Inner>);

pub(crate) struct Inner {
    pub(crate) enclosure: Enclosure,
    pub(crate) registry: Mutex<Registry>,
    pub(crate) permissions: Mutex<Permissions>,
    pub(crate) approver: Option<Approver>,
    pub(crate) files: Files,
    pub(crate) shell: Shell,
    pub(crate) spills: Spills,
    pub(crate) limits: Limits,
    pub(crate) closed: Cancel,
    workspace: PathBuf,
}

impl Toolbox {
    /// Checks the options and builds the toolbox. The sandbox starts with the first command.
    pub fn new(options: Options) -> Result<Self, Error> {
        let limits = options.limits.checked()?;
        let permissions = Permissions::new(&options.permissions)?;
        let registry = Registry::new(options.surface.clone(), options.execution.session)?;
        let enclosure = Enclosure::open(&options)?;
        let spills = Spills::new(enclosure.clone());
        Ok(Self(Arc::new(Inner {
            files: enclosure.files(limits, registry.runs_commands()),
            shell: Shell::new(enclosure.clone(), spills.clone(), limits),
            workspace: enclosure.paths().current().workspace().to_owned(),
            registry: Mutex::new(registry),
            permissions: Mutex::new(permissions),
            approver: options.approver,
            closed: Cancel::new(),
            enclosure,
            spills,
            limits,
        })))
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
        self.0.call(name, arguments, call).await
    }

    /// Adds a tool. A name that is in use is an error.
    pub fn add_tool(&self, tool: Tool) -> Result<(), Error> {
        lock(&self.0.registry).add(tool)
    }

    /// The workspace, resolved through symlinks.
    pub fn workspace(&self) -> &Path {
        &self.0.workspace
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
        self.0.enclosure.grant(grant)
    }

    /// Withdraws a root that [`Toolbox::grant`] added, and says whether there was one.
    ///
    /// A running process could hold files open there, so jobs and temporary state are lost.
    pub fn revoke(&self, root: impl AsRef<Path>) -> Result<bool, Error> {
        self.0.enclosure.revoke(root.as_ref())
    }

    /// The commands that were started with `background`, oldest first.
    pub fn jobs(&self) -> Vec<Job> {
        self.0.shell.jobs()
    }

    /// Ends every process and removes the temporary files. Later calls answer `aborted`.
    pub fn close(&self) {
        self.0.close();
    }
}

/// For Pinfold's own crates. No part of the stable interface.
#[doc(hidden)]
impl Toolbox {
    /// The tools that `mode` advertises.
    pub fn tools_in(&self, mode: Mode) -> Vec<ToolDefinition> {
        lock(&self.0.registry).advertise(mode)
    }

    /// The policy, the sandbox and the gate.
    pub fn enclosure(&self) -> &Enclosure {
        &self.0.enclosure
    }

    /// The verdict on a command that would start in the workspace.
    pub fn judge(&self, command: &str) -> Judgement {
        let policy = self.0.enclosure.paths().current();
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
    fn close(&self) {
        self.closed.cancel();
        self.enclosure.executor().close();
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        self.close();
    }
}
