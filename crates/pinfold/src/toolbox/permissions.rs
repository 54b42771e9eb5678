//! What runs unasked, what asks, and what is refused.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use pinfold_files::{Change, ErrorCode, ToolError};
use pinfold_shell::{CommandPolicy, Context, Judgement, Rule, Verdict};
use serde_json::Value;

use crate::options::PermissionRules;
use crate::{Action, Approval, Error, Job, Mode, Segment, Standing};

/// The mode, the command rules, and every standing yes.
pub(crate) struct Permissions {
    pub(crate) mode: Mode,
    commands: CommandPolicy,
    workspace_writes: bool,
    tools: HashSet<String>,
}

/// How a command that is not denied may run.
pub(crate) enum Decision {
    /// Unasked, with what the sandbox allows.
    Free,
    /// Unasked, with no root writable and no network: only the built-in list vouches for it.
    Sealed,
    /// After a yes.
    Ask(Box<Approval>),
}

impl Permissions {
    pub(crate) fn new(rules: &PermissionRules) -> Result<Self, Error> {
        let parse = |rules: &[String]| {
            let parsed: Result<Vec<Rule>, _> = rules.iter().map(|rule| rule.parse()).collect();
            parsed.map_err(Error::invalid)
        };
        Ok(Self {
            mode: rules.mode.unwrap_or(Mode::Chug),
            commands: CommandPolicy::new(
                parse(&rules.allow_commands)?,
                parse(&rules.deny_commands)?,
            ),
            workspace_writes: rules.workspace_writes,
            tools: rules.tools.iter().cloned().collect(),
        })
    }

    pub(crate) fn asks(&self) -> bool {
        self.mode != Mode::Chug
    }

    pub(crate) fn judge(&self, command: &str, context: &Context<'_>) -> Judgement {
        self.commands.judge(command, context)
    }

    pub(crate) fn for_command(
        &self,
        command: &str,
        context: &Context<'_>,
        mode: Mode,
    ) -> Result<Decision, ToolError> {
        let judgement = self.judge(command, context);
        Ok(match judgement.verdict() {
            Verdict::Deny => {
                let reason = judgement.reason();
                let message = format!(
                    "The command is refused in every mode: {reason}. Nothing ran. Do without it, or ask the user to run it."
                );
                return Err(ToolError::new(ErrorCode::Denied, message).with("reason", "command"));
            }
            _ if mode == Mode::Chug => Decision::Free,
            Verdict::Allow if judgement.only_built_in() || mode == Mode::Plan => Decision::Sealed,
            Verdict::Allow => Decision::Free,
            Verdict::Ask if mode == Mode::Plan => return Err(not_in_plan()),
            Verdict::Ask => {
                Decision::Ask(command_approval(command, context.cwd, &judgement).into())
            }
        })
    }

    pub(crate) fn for_write(
        &self,
        tool: &str,
        change: &Change,
        workspace: &Path,
    ) -> Option<Approval> {
        let paths = change.paths().map(Path::to_owned).collect();
        self.for_paths(tool, paths, || change.diff(), workspace)
    }

    pub(super) fn for_paths(
        &self,
        tool: &str,
        paths: Vec<PathBuf>,
        diff: impl FnOnce() -> String,
        workspace: &Path,
    ) -> Option<Approval> {
        let is_inside = paths.iter().all(|path| path.starts_with(workspace));
        if !self.asks() || is_inside && self.workspace_writes {
            return None;
        }
        let reason = match is_inside {
            true => "Create mode asks before a file changes",
            false => "it changes a file outside the workspace",
        };
        Some(Approval {
            tool: tool.into(),
            reason: reason.into(),
            action: Action::Write {
                paths,
                diff: diff(),
            },
            always: is_inside.then_some(Standing::WorkspaceWrites),
        })
    }

    pub(crate) fn for_mutating_tool(&self, tool: &str, arguments: &Value) -> Option<Approval> {
        (self.asks() && !self.tools.contains(tool)).then(|| Approval {
            tool: tool.into(),
            reason: "the tool is not known to be read-only".into(),
            action: Action::Call {
                arguments: arguments.clone(),
            },
            always: Some(Standing::Tool(tool.into())),
        })
    }

    /// No rule can vouch for input, since what it does is up to the program that reads it.
    pub(crate) fn for_input(&self, job: &Job, arguments: &Value) -> Option<Approval> {
        self.asks().then(|| Approval {
            tool: "jobs".into(),
            reason: format!("it sends input to job {}, `{}`", job.id, job.command),
            action: Action::Call {
                arguments: arguments.clone(),
            },
            always: None,
        })
    }

    pub(crate) fn remember(&mut self, standing: Standing) {
        match standing {
            Standing::Commands(rules) => {
                let rules = rules.iter().filter_map(|rule| rule.parse().ok());
                rules.for_each(|rule| self.commands.allow(rule));
            }
            Standing::WorkspaceWrites => self.workspace_writes = true,
            Standing::Tool(name) => _ = self.tools.insert(name),
            // The gate asks about these itself, and keeps the answer.
            Standing::Host(_) => {}
        }
    }
}

pub(crate) fn not_in_plan() -> ToolError {
    let message = "Plan mode runs only commands that are known to just read, such as git log. Nothing ran. Make it a step of the plan.";
    ToolError::new(ErrorCode::Denied, message).with("reason", "mode")
}

fn command_approval(command: &str, cwd: &Path, judgement: &Judgement) -> Approval {
    let segments = judgement.deciding_segments().map(|segment| Segment {
        text: segment.text().into(),
        reason: segment.reason().into(),
        span: segment.span(),
    });
    let rules = Vec::from_iter(judgement.suggested_rules().iter().map(Rule::to_string));
    Approval {
        tool: "bash".into(),
        reason: judgement.reason().into(),
        action: Action::Command {
            command: command.into(),
            cwd: cwd.into(),
            segments: segments.collect(),
        },
        always: (!rules.is_empty()).then_some(Standing::Commands(rules)),
    }
}
