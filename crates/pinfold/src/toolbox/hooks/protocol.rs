//! What a hook is told and what it answers. It is Claude Code's format, so that its hooks work here.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};

use super::HookEvent;
use super::run::Ended;
use crate::Mode;

/// Of each thing that a hook says.
const MOST_BYTES: usize = 10_000;

/// The names that the format has for a tool, the closest first, and then its own.
pub(super) fn names(tool: &str) -> impl Iterator<Item = &str> {
    let others: &[&str] = match tool {
        "read_file" => &["Read"],
        "write_file" => &["Write"],
        "edit_file" => &["Edit"],
        "multi_edit" => &["MultiEdit", "Edit"],
        "apply_patch" => &["Edit", "Write"],
        "list_dir" => &["LS"],
        "glob" => &["Glob"],
        "grep" => &["Grep"],
        "bash" => &["Bash"],
        "agent" => &["Agent", "Task"],
        "plan" => &["TodoWrite"],
        "fetch" => &["WebFetch"],
        "skill" => &["Skill"],
        _ => &[],
    };
    others.iter().copied().chain([tool])
}

/// One input for each of the call's files, or one alone if it has none.
pub(super) fn inputs(tool: &str, arguments: &Value, files: &[PathBuf]) -> Vec<Value> {
    let input = json!({
        "tool_name": names(tool).next(),
        "pinfold_tool": tool,
        "tool_input": arguments,
    });
    let about = |file: &PathBuf| {
        let mut input = input.clone();
        input["tool_input"]["file_path"] = file.to_string_lossy().into();
        input
    };
    match files {
        [] => vec![input],
        _ => files.iter().map(about).collect(),
    }
}

/// Adds what every event has.
pub(super) fn complete(
    input: &Value,
    event: HookEvent,
    workspace: &Path,
    mode: Mode,
    session: &str,
) -> Value {
    let mut input = input.clone();
    input["hook_event_name"] = event.name().into();
    input["session_id"] = session.into();
    input["cwd"] = workspace.to_string_lossy().into();
    input["permission_mode"] = Value::from(match mode {
        Mode::Plan => "plan",
        Mode::Create => "default",
        Mode::Chug => "bypassPermissions",
    });
    input
}

/// There is no way to say yes: a hook's `allow` means only that it does not object.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Reply {
    pub(super) objection: Option<String>,
    pub(super) question: Option<String>,
    pub(super) feedback: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Printed {
    r#continue: Option<bool>,
    stop_reason: Option<String>,
    decision: Option<Decision>,
    reason: Option<String>,
    hook_specific_output: Option<Specific>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Specific {
    permission_decision: Option<Decision>,
    permission_decision_reason: Option<String>,
    additional_context: Option<String>,
    updated_input: Option<Value>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Decision {
    #[serde(alias = "approve")]
    Allow,
    Ask,
    #[serde(alias = "block")]
    Deny,
}

impl Reply {
    /// The error completes "the hook …".
    pub(super) fn of(ended: &Ended, event: HookEvent) -> Result<Self, String> {
        let (stdout, stderr) = (ended.stdout.trim(), ended.stderr.trim());
        let mut reply = match ended.status {
            0 if stdout.starts_with('{') => Self::from_json(stdout, event)?,
            0 => match answer_among(stdout) {
                Some(answer) => Self::from_json(&answer.to_string(), event)?,
                None => Self::default(),
            },
            2 => Self {
                objection: Some(or_none(Some(stderr.into()))),
                ..Self::default()
            },
            status => {
                let words = [&[stderr.to_owned()], &ended.notices[..]].concat();
                return Err(format!("failed with status {status}. {}", words.join(" ")));
            }
        };
        reply.feedback.extend_from_slice(&ended.notices);
        Ok(reply)
    }

    fn from_json(text: &str, event: HookEvent) -> Result<Self, String> {
        let printed: Printed = serde_json::from_str(text)
            .map_err(|cause| format!("printed JSON that cannot be used: {cause}."))?;
        let specific = printed.hook_specific_output.unwrap_or_default();
        // The call as it stands may be what the hook meant to prevent.
        if specific.updated_input.is_some() {
            return Err("tried to change the call's arguments, which a hook cannot do.".into());
        }
        let decisions = [
            (printed.decision, printed.reason),
            (
                specific.permission_decision,
                specific.permission_decision_reason,
            ),
        ];
        let mut reply = Self::default();
        for (decision, reason) in decisions {
            match decision {
                Some(Decision::Deny) => reply.objection = Some(or_none(reason)),
                Some(Decision::Ask) => reply.question = Some(or_none(reason)),
                Some(Decision::Allow) | None => {}
            }
        }
        if printed.r#continue == Some(false) {
            reply.objection = (event != HookEvent::Stop).then(|| or_none(printed.stop_reason));
        }
        reply.feedback.extend(specific.additional_context);
        Ok(reply)
    }

    /// Passes each text through `mask`, and then cuts it.
    pub(super) fn map(self, mask: impl Fn(&str) -> String) -> Self {
        let fit = |text: String| {
            let mut text = mask(&text);
            text.truncate(text.floor_char_boundary(MOST_BYTES));
            text
        };
        Self {
            objection: self.objection.map(fit),
            question: self.question.map(fit),
            feedback: self.feedback.into_iter().map(fit).collect(),
        }
    }
}

/// The last answer in output that has other lines too, such as a shell profile's greeting.
fn answer_among(stdout: &str) -> Option<Value> {
    let is_answer = |value: &Value| {
        let keys = ["decision", "hookSpecificOutput", "continue"];
        keys.iter().any(|key| value.get(key).is_some())
    };
    let starts = stdout.rmatch_indices("\n{").map(|(at, _)| &stdout[at..]);
    let first_value = |text| {
        serde_json::Deserializer::from_str(text)
            .into_iter::<Value>()
            .next()?
            .ok()
    };
    starts.filter_map(first_value).find(is_answer)
}

fn or_none(reason: Option<String>) -> String {
    let reason = reason.filter(|it| !it.trim().is_empty());
    reason.unwrap_or_else(|| "It gave no reason.".into())
}
