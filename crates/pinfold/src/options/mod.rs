//! Everything that an application can choose about a sandbox or a toolbox.

mod draft;
mod git;
mod groups;
mod internal;
mod secrets;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use pinfold_policy::{PathEntry, Source};

pub(crate) use self::draft::Entry;
use self::groups::{CommitRules, EnvironmentRules, Execution, NetworkRules, PathRules, UndoRules};
pub(crate) use self::groups::{Limits, PermissionRules, Surface};
pub(crate) use self::secrets::SecretRules;
use crate::approval::Approver;
use crate::event::Observer;
use crate::{Answer, Approval, Backend, Event, Hook, Mode, Tool};

/// The policy and limits of a sandbox and, for a toolbox, its tools.
///
/// The defaults are the nine tools, confined to the workspace, with no network. A relative path
/// is relative to the workspace. Nothing is checked until the toolbox is built, and no settings
/// file or `PINFOLD_*` variable is read.
#[derive(Clone)]
#[must_use]
pub struct Options {
    pub(crate) workspace: PathEntry,
    pub(crate) draft: Option<(String, Entry)>,
    pub(crate) paths: PathRules,
    pub(crate) environment: EnvironmentRules,
    pub(crate) network: NetworkRules,
    pub(crate) secrets: SecretRules,
    pub(crate) commits: CommitRules,
    pub(crate) execution: Execution,
    pub(crate) surface: Surface,
    pub(crate) permissions: PermissionRules,
    pub(crate) limits: Limits,
    pub(crate) undo: UndoRules,
    pub(crate) approver: Option<Approver>,
    pub(crate) observer: Observer,
    source: Source,
}

impl Options {
    /// The defaults, for a workspace that is readable and writable.
    pub fn new(workspace: impl Into<PathBuf>) -> Self {
        Self {
            workspace: PathEntry::new(workspace, Source::Library),
            draft: None,
            paths: PathRules::default(),
            environment: EnvironmentRules::default(),
            network: NetworkRules::default(),
            secrets: SecretRules::default(),
            commits: CommitRules::default(),
            execution: Execution::default(),
            surface: Surface::default(),
            permissions: PermissionRules::default(),
            limits: Limits::default(),
            undo: UndoRules::default(),
            approver: None,
            observer: Observer::default(),
            source: Source::Library,
        }
    }

    fn entry(&self, path: impl Into<PathBuf>) -> PathEntry {
        PathEntry::new(path, self.source.clone())
    }
}

/// Paths. Hidden beats read-only, which beats any grant.
impl Options {
    /// Makes an existing path readable.
    pub fn read_root(mut self, path: impl Into<PathBuf>) -> Self {
        self.paths.read_roots.push(self.entry(path));
        self
    }

    /// Makes an existing path readable and writable.
    pub fn writable_root(mut self, path: impl Into<PathBuf>) -> Self {
        self.paths.writable_roots.push(self.entry(path));
        self
    }

    /// Makes a path neither readable nor writable. It need not exist.
    pub fn hide(mut self, path: impl Into<PathBuf>) -> Self {
        self.paths.hidden.push(self.entry(path));
        self
    }

    /// Makes a path unwritable, without granting read access. It need not exist.
    pub fn read_only_path(mut self, path: impl Into<PathBuf>) -> Self {
        self.paths.read_only.push(self.entry(path));
        self
    }

    /// Lets the file tools leave the roots. Hidden and read-only paths still hold.
    pub fn allow_outside_workspace(mut self, allow: bool) -> Self {
        self.paths.allow_outside_workspace = allow;
        self
    }

    /// Lifts one built-in protection, such as `.envrc`. It lifts no other rule.
    pub fn unprotect(mut self, entry: impl Into<PathBuf>) -> Self {
        self.paths.unprotect.push(self.entry(entry));
        self
    }

    /// Replaces `<workspace>/.pinfold`, for settings and as the state folder.
    pub fn config_root(mut self, folder: impl Into<PathBuf>) -> Self {
        self.paths.config_root = Some(folder.into());
        self
    }

    /// Keeps history here, apart from the settings.
    pub fn state_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.paths.state_dir = Some(folder.into());
        self
    }
}

/// Variables. Commands inherit the user's, less those that look secret.
impl Options {
    /// Sets a variable for commands.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<OsString>) -> Self {
        self.environment
            .chosen
            .push((name.into(), Some(value.into())));
        self
    }

    /// Passes one of the user's variables to commands, even if it looks secret.
    pub fn pass_env(mut self, name: impl Into<String>) -> Self {
        self.environment.chosen.push((name.into(), None));
        self
    }

    /// Lets commands inherit only these names and a few essentials. `LC_*` stands for a prefix.
    pub fn env_allow_list(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.environment.allow_list = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Stands in for this process's variables: the home folder, `PATH` and all the rest.
    pub fn variables<N, V>(mut self, variables: impl IntoIterator<Item = (N, V)>) -> Self
    where
        N: Into<OsString>,
        V: Into<OsString>,
    {
        self.environment.variables = Some(variables.into_iter().collect());
        self
    }

    /// Replaces `value` by `[masked:NAME]` in every result.
    pub fn mask(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.environment.secrets.push((name.into(), value.into()));
        self
    }

    /// Shows what would be `[masked:NAME]`, or the secrets of a file or a folder. `.` shows all
    /// of the workspace's.
    pub fn reveal(mut self, name_or_path: impl Into<String>) -> Self {
        self.environment.revealed.push(name_or_path.into());
        self
    }
}

/// The network. Commands have none but their own loopback.
impl Options {
    /// Opens one destination: `HOST`, `HOST:PORT`, `*.DOMAIN` or `@PRESET`. With methods before it,
    /// as in `GET HOST/PATH/**`, it opens only those requests.
    pub fn allow_host(mut self, rule: impl Into<String>) -> Self {
        self.network.hosts.push((rule.into(), self.source.clone()));
        self
    }

    /// Lets the host's loopback reach this port in the sandbox.
    pub fn publish(mut self, port: u16) -> Self {
        self.network.publish.push(port);
        self
    }

    /// Hands over one unix socket of the host.
    pub fn allow_socket(mut self, path: impl Into<PathBuf>) -> Self {
        self.network.sockets.push(path.into());
        self
    }

    /// Hands over the user's ssh agent. The keys stay hidden.
    pub fn ssh_agent(mut self, allow: bool) -> Self {
        self.network.ssh_agent = allow;
        self
    }

    /// On macOS, lets commands bind local TCP servers.
    pub fn allow_loopback(mut self, allow: bool) -> Self {
        self.network.allow_loopback = allow;
        self
    }

    /// Gives commands the host's network. File rules are unchanged.
    pub fn unrestricted_network(mut self, allow: bool) -> Self {
        self.network.unrestricted = allow;
        self
    }
}

/// How commands run.
impl Options {
    /// Lets commands share temporary files, jobs and a loopback, and adds the `jobs` tool.
    pub fn session_exec(mut self, on: bool) -> Self {
        self.execution.session = on;
        self
    }

    /// With `false`, commands keep native permissions. The file tools, the variable filter, the
    /// deny list and supervision still hold.
    pub fn sandbox(mut self, on: bool) -> Self {
        self.execution.unconfined = !on;
        self
    }

    /// Picks the mechanism that confines commands.
    pub fn backend(mut self, backend: Backend) -> Self {
        self.execution.backend = backend;
        self
    }

    /// Limits the memory of commands.
    pub fn max_memory(mut self, bytes: u64) -> Self {
        self.execution.max_memory = Some(bytes);
        self
    }

    /// Limits the number of processes.
    pub fn max_processes(mut self, count: u32) -> Self {
        self.execution.max_processes = Some(count);
        self
    }

    /// Limits the temporary space of commands. The default is 8 GiB.
    pub fn max_temp(mut self, bytes: u64) -> Self {
        self.execution.max_temp_bytes = Some(bytes);
        self
    }

    /// Lets commands make user namespaces, which browsers need for their own sandbox.
    pub fn allow_user_namespaces(mut self, allow: bool) -> Self {
        self.execution.allow_user_namespaces = allow;
        self
    }

    /// Gives commands a home that ends with the sandbox, in place of the workspace's private home.
    pub fn throwaway_home(mut self, throwaway: bool) -> Self {
        self.execution.throwaway_home = throwaway;
        self
    }

    /// Runs even though this machine breaks a promise, named as `pinfold doctor` names it.
    pub fn accept_loss(mut self, promise: impl Into<String>) -> Self {
        self.execution.accept_loss.push(promise.into());
        self
    }

    /// Names the `pinfold` binary, for a library that is not linked into the main executable.
    pub fn helper_path(mut self, path: impl Into<PathBuf>) -> Self {
        self.execution.helper_path = Some(path.into());
        self
    }
}

/// [Undo](crate::undo).
impl Options {
    /// With `false`, nothing is kept for undo, and writes are not monitored.
    pub fn checkpoints(mut self, keep: bool) -> Self {
        self.undo.is_off = !keep;
        self
    }

    /// Names the way in, for the list of steps. The default is `library`, or `agent`.
    pub fn origin(mut self, name: impl Into<String>) -> Self {
        self.undo.origin = Some(name.into());
        self
    }

    /// Sets the largest file that is kept when it is written in place. The default is 1 GiB.
    pub fn undo_max_file_bytes(mut self, bytes: u64) -> Self {
        self.undo.limits.max_file_bytes = bytes;
        self
    }

    /// Sets the size past which steps go once they are a day old. The default is 5 GiB.
    pub fn undo_max_bytes(mut self, bytes: u64) -> Self {
        self.undo.limits.max_total_bytes = bytes;
        self
    }

    /// Sets how long steps are kept. The default is 14 days.
    pub fn undo_max_age(mut self, age: Duration) -> Self {
        self.undo.limits.max_age = age;
        self
    }
}

/// The tools on offer.
impl Options {
    /// Registers only reading tools, and makes no root writable.
    pub fn read_only(mut self, on: bool) -> Self {
        self.surface.read_only = on;
        self
    }

    /// Registers only these of the built-in tools.
    pub fn tools(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.surface.subset = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Registers none of the built-in tools.
    pub fn no_tools(mut self) -> Self {
        self.surface.subset = Some(Vec::new());
        self
    }

    /// Adds a tool of the application's own.
    pub fn tool(mut self, tool: Tool) -> Self {
        self.surface.custom.push(tool);
        self
    }
}

/// What runs without asking, and who is asked about the rest.
impl Options {
    /// Sets the first mode. A toolbox starts in Chug, and an agent session in Create.
    pub fn mode(mut self, mode: Mode) -> Self {
        self.permissions.mode = Some(mode);
        self
    }

    /// Runs commands that start with these words, such as `cargo test`, without asking.
    pub fn allow_command(mut self, rule: impl Into<String>) -> Self {
        self.permissions.allow_commands.push(rule.into());
        self
    }

    /// Refuses commands that start with these words, in every mode.
    pub fn deny_command(mut self, rule: impl Into<String>) -> Self {
        self.permissions.deny_commands.push(rule.into());
        self
    }

    /// Gives Plan mode `bash`, for the commands that need no yes, such as `git log`. They run sealed,
    /// so without a sandbox this does nothing.
    pub fn plan_commands(mut self, allow: bool) -> Self {
        self.permissions.plan_commands = allow;
        self
    }

    /// Adds a hook. Those of one event run in the order in which they were added.
    pub fn hook(mut self, mut hook: Hook) -> Self {
        hook.source = self.source.clone();
        self.permissions.hooks.push(hook);
        self
    }

    /// Lets the file tools write inside the workspace without asking.
    pub fn approve_workspace_writes(mut self, approve: bool) -> Self {
        self.permissions.workspace_writes = approve;
        self
    }

    /// Runs this custom tool without asking.
    pub fn approve_tool(mut self, name: impl Into<String>) -> Self {
        self.permissions.tools.push(name.into());
        self
    }

    /// Asks the user about calls and connections. Without an approver, the answer is no.
    pub fn approver<F>(mut self, ask: impl Fn(Approval) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Answer> + Send + 'static,
    {
        self.approver = Some(Approver::new(ask));
        self
    }

    /// Adds a listener for notices, network decisions and uses of secrets. It must not block.
    pub fn on_event(mut self, listen: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.observer.add(listen);
        self
    }
}

/// Limits.
impl Options {
    /// Caps the lines of every result. The default is 2,000.
    pub fn max_output_lines(mut self, lines: usize) -> Self {
        self.limits.output.lines = lines;
        self
    }

    /// Caps the bytes of every result. The default is 50,000.
    pub fn max_output_bytes(mut self, bytes: usize) -> Self {
        self.limits.output.bytes = bytes;
        self
    }

    /// Sets the largest file to edit or write. The default is 20,000,000 bytes.
    pub fn max_file_bytes(mut self, bytes: u64) -> Self {
        self.limits.file_bytes = bytes;
        self
    }

    /// Sets a command's time when its call names none. The default is two minutes.
    pub fn bash_timeout(mut self, timeout: Duration) -> Self {
        self.limits.bash_timeout = timeout;
        self
    }

    /// Sets the most time that a call can ask for. The default is ten minutes.
    pub fn bash_timeout_max(mut self, timeout: Duration) -> Self {
        self.limits.bash_timeout_max = timeout;
        self
    }
}

/// Leaves the variables out, since they hold secrets.
impl std::fmt::Debug for Options {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Options")
            .field("workspace", &self.workspace)
            .field("draft", &self.draft)
            .field("paths", &self.paths)
            .field("network", &self.network)
            .field("revealed", &self.environment.revealed)
            .field("secrets", &self.secrets)
            .field("commits", &self.commits)
            .field("execution", &self.execution)
            .field("surface", &self.surface)
            .field("permissions", &self.permissions)
            .field("limits", &self.limits)
            .field("undo", &(self.undo.is_off, self.undo.limits))
            .finish_non_exhaustive()
    }
}
