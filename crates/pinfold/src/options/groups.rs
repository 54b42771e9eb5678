//! The options, grouped by the part of the toolbox that reads them.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use pinfold_policy::{PathEntry, Source, Variables};
use pinfold_sandbox::Backend;

use crate::toolbox::output::Size;
use crate::{Error, Hook, Mode, Tool, undo};

#[derive(Clone, Debug, Default)]
pub(crate) struct PathRules {
    pub(crate) read_roots: Vec<PathEntry>,
    pub(crate) writable_roots: Vec<PathEntry>,
    pub(crate) hidden: Vec<PathEntry>,
    pub(crate) read_only: Vec<PathEntry>,
    pub(crate) allow_outside_workspace: bool,
    pub(crate) whole_repository: Option<Source>,
    pub(crate) settings_files: Vec<PathBuf>,
    pub(crate) config_root: Option<PathBuf>,
    pub(crate) state_dir: Option<PathBuf>,
    pub(crate) unprotect: Vec<PathEntry>,
    pub(crate) programs: Vec<PathBuf>,
    pub(crate) caches: Vec<PathBuf>,
    pub(crate) credentials: Vec<PathBuf>,
    pub(crate) shadowed: Vec<PathBuf>,
    pub(crate) reserved: Vec<PathBuf>,
}

#[derive(Clone, Default)]
pub(crate) struct EnvironmentRules {
    pub(crate) variables: Option<Variables>,
    /// A name with no value is passed through.
    pub(crate) chosen: Vec<(String, Option<OsString>)>,
    pub(crate) allow_list: Option<Vec<String>>,
    /// Those that commands do not get, though they hold no secret.
    pub(crate) unset: Vec<OsString>,
    pub(crate) secrets: Vec<(String, String)>,
    /// Names and paths.
    pub(crate) revealed: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct NetworkRules {
    pub(crate) hosts: Vec<(String, Source)>,
    pub(crate) publish: Vec<u16>,
    pub(crate) sockets: Vec<PathBuf>,
    pub(crate) ssh_agent: bool,
    pub(crate) allow_loopback: bool,
    pub(crate) unrestricted: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct CommitRules {
    pub(crate) signed: bool,
    pub(crate) unsigned: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Execution {
    pub(crate) session: bool,
    pub(crate) unconfined: bool,
    pub(crate) backend: Backend,
    pub(crate) max_memory: Option<u64>,
    pub(crate) max_processes: Option<u32>,
    pub(crate) max_temp_bytes: Option<u64>,
    pub(crate) allow_user_namespaces: bool,
    pub(crate) throwaway_home: bool,
    /// The MCP server whose private home this is.
    pub(crate) server: Option<String>,
    /// The name of a wrapped agent's private home.
    pub(crate) agent_home: Option<String>,
    pub(crate) expected_in_home: Vec<PathBuf>,
    pub(crate) accept_loss: Vec<String>,
    pub(crate) helper_path: Option<PathBuf>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Surface {
    pub(crate) read_only: bool,
    pub(crate) subset: Option<Vec<String>>,
    pub(crate) custom: Vec<Tool>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct PermissionRules {
    pub(crate) mode: Option<Mode>,
    pub(crate) allow_commands: Vec<String>,
    pub(crate) deny_commands: Vec<String>,
    pub(crate) workspace_writes: bool,
    pub(crate) tools: Vec<String>,
    pub(crate) plan_commands: bool,
    pub(crate) hooks: Vec<Hook>,
}

#[derive(Clone, Default)]
pub(crate) struct UndoRules {
    pub(crate) is_off: bool,
    pub(crate) origin: Option<String>,
    pub(crate) limits: undo::Limits,
    /// Another sandbox's, whose steps this one's writes belong to.
    pub(crate) recorder: Option<undo::Recorder>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) output: Size,
    pub(crate) file_bytes: u64,
    pub(crate) bash_timeout: Duration,
    pub(crate) bash_timeout_max: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            output: Size {
                lines: 2000,
                bytes: 50_000,
            },
            file_bytes: 20_000_000,
            bash_timeout: Duration::from_secs(120),
            bash_timeout_max: Duration::from_secs(600),
        }
    }
}

impl Limits {
    pub(crate) fn checked(self) -> Result<Self, Error> {
        let zeros = [
            ("max_output_lines", self.output.lines == 0),
            ("max_output_bytes", self.output.bytes == 0),
            ("max_file_bytes", self.file_bytes == 0),
            ("bash_timeout", self.bash_timeout.is_zero()),
            ("bash_timeout_max", self.bash_timeout_max.is_zero()),
        ];
        match zeros.iter().find(|(_, is_zero)| *is_zero) {
            Some((name, _)) => Err(Error::invalid(format!("{name} must be above zero"))),
            None => Ok(self),
        }
    }
}
