//! Hands the settings to a toolbox.

use std::time::Duration;

use crate::Options;
use pinfold_policy::Source;

use crate::settings::Settings;
use crate::settings::entry::{Entries, Entry};
use crate::settings::key::Key;
use crate::settings::value::Value;
use crate::settings::{hook, keys, secret_source};

pub(crate) fn from_settings(settings: &Settings) -> Options {
    let options = Options::new(settings.workspace()).variables(settings.variables().iter());
    let options = settings
        .files()
        .iter()
        .fold(options, Options::settings_file);
    let workspace = settings.entries.all(&keys::WORKSPACE).map(Entry::source);
    let builder = Builder {
        options: workspace.cloned().fold(options, Options::workspace_source),
        entries: &settings.entries,
    };
    let (path, text, switch, count) = (Value::path, Value::text, Value::switch, Value::count);
    let size = |value: &Value| Some(usize::try_from(value.count()?).unwrap_or(usize::MAX));
    let time = |value: &Value| value.count().map(Duration::from_millis);
    let days = |value: &Value| {
        Some(Duration::from_secs(
            value.count()?.saturating_mul(24 * 60 * 60),
        ))
    };
    let mode = |value: &Value| value.text()?.parse().ok();
    let backend = |value: &Value| serde_json::from_value(value.to_json()).ok();
    let port = |value: &Value| value.count()?.try_into().ok();
    let processes = |value: &Value| Some(u32::try_from(value.count()?).unwrap_or(u32::MAX));

    let builder = builder
        .set(&keys::DRAFT, text, Options::draft)
        .set(&keys::CONFIG_ROOT, path, Options::config_root)
        .set(&keys::STATE_DIR, path, Options::state_dir)
        .set(&keys::MODE, mode, Options::mode)
        .set(&keys::READ_ONLY, switch, Options::read_only)
        .set(&keys::TOOLS, Value::names, Options::tools)
        .set(&keys::READ_ROOTS, path, Options::read_root)
        .set(&keys::WRITABLE_ROOTS, path, Options::writable_root)
        .set(&keys::HIDDEN, path, Options::hide)
        .set(&keys::READ_ONLY_PATHS, path, Options::read_only_path)
        .set(&keys::UNPROTECT, path, Options::unprotect)
        .set(
            &keys::ALLOW_OUTSIDE_WORKSPACE,
            switch,
            Options::allow_outside_workspace,
        )
        .set(&keys::WHOLE_REPOSITORY, switch, Options::whole_repository)
        .set(&keys::SIGN_COMMITS, switch, Options::sign_commits)
        .set(&keys::UNSIGNED_COMMITS, switch, Options::unsigned_commits)
        .set(&keys::ENV, text, env)
        .set(&keys::ENV_ALLOW_LIST, Value::names, Options::env_allow_list)
        .set(&keys::REVEAL, text, Options::reveal)
        .set(&keys::ALLOW_HOSTS, text, Options::allow_host)
        .set(&keys::SECRETS, text, Options::secret)
        .set(&keys::SECRET_SOURCES, Value::table, secret_source::apply)
        .set(&keys::ALLOW_PUSH, text, Options::allow_push)
        .set(&keys::PUBLISH, port, Options::publish)
        .set(&keys::ALLOW_SOCKETS, path, Options::allow_socket)
        .set(&keys::SSH_AGENT, switch, Options::ssh_agent)
        .set(&keys::ALLOW_LOOPBACK, switch, Options::allow_loopback)
        .set(
            &keys::UNRESTRICTED_NETWORK,
            switch,
            Options::unrestricted_network,
        )
        .set(
            &keys::ALLOW_USER_NAMESPACES,
            switch,
            Options::allow_user_namespaces,
        )
        .set(&keys::THROWAWAY_HOME, switch, Options::throwaway_home)
        .set(&keys::SESSION_EXEC, switch, Options::session_exec)
        .set(&keys::SANDBOX, switch, Options::sandbox)
        .set(&keys::BACKEND, backend, Options::backend)
        .set(&keys::ACCEPT_LOSS, text, Options::accept_loss)
        .set(&keys::MAX_MEMORY, count, Options::max_memory)
        .set(&keys::MAX_PROCESSES, processes, Options::max_processes)
        .set(&keys::MAX_TEMP, count, Options::max_temp)
        .set(&keys::UNDO, switch, Options::checkpoints)
        .set(
            &keys::UNDO_MAX_FILE_BYTES,
            count,
            Options::undo_max_file_bytes,
        )
        .set(&keys::UNDO_MAX_BYTES, count, Options::undo_max_bytes)
        .set(&keys::UNDO_MAX_DAYS, days, Options::undo_max_age)
        .set(&keys::ALLOW_COMMANDS, text, Options::allow_command)
        .set(&keys::DENY_COMMANDS, text, Options::deny_command)
        .set(&keys::PLAN_COMMANDS, switch, Options::plan_commands)
        .set(&keys::HOOKS, Value::table, hook::apply)
        .set(
            &keys::APPROVE_WRITES,
            switch,
            Options::approve_workspace_writes,
        )
        .set(&keys::APPROVE_TOOLS, text, Options::approve_tool)
        .set(&keys::MAX_OUTPUT_LINES, size, Options::max_output_lines)
        .set(&keys::MAX_OUTPUT_BYTES, size, Options::max_output_bytes)
        .set(&keys::MAX_FILE_BYTES, count, Options::max_file_bytes)
        .set(&keys::BASH_TIMEOUT_MS, time, Options::bash_timeout)
        .set(&keys::BASH_TIMEOUT_MAX_MS, time, Options::bash_timeout_max);
    builder.options.source(Source::Library)
}

struct Builder<'a> {
    options: Options,
    entries: &'a Entries,
}

impl<'a> Builder<'a> {
    /// Passes each of a key's values to `setter`, with its source.
    fn set<T>(
        mut self,
        key: &'static Key,
        convert: impl Fn(&'a Value) -> Option<T>,
        setter: impl Fn(Options, T) -> Options,
    ) -> Self {
        for entry in self.entries.all(key) {
            if let Some(value) = convert(&entry.value) {
                self.options = setter(self.options.source(entry.source.clone()), value);
            }
        }
        self
    }
}

fn env(options: Options, rule: &str) -> Options {
    match rule.split_once('=') {
        Some((name, value)) => options.env(name, value),
        None => options.pass_env(rule),
    }
}
