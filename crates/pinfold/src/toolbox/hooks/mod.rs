//! Commands that are consulted around each call, and at the end of an agent's turn.
//!
//! A hook runs in the sandbox. It can refuse, ask or comment, and nothing that it says allows more.

mod hook;
mod protocol;
mod run;

use std::path::PathBuf;
use std::sync::OnceLock;

use pinfold_files::{ErrorCode, ToolError};
use serde_json::{Value, json};

pub(crate) use self::hook::Matcher;
pub use self::hook::{Hook, HookEvent};
use self::protocol::Reply;
use super::tool::Handler;
use super::{Inner, output};
use crate::{Action, Approval, Call, Error, Tool, ToolResult, lock};

pub(super) struct Hooks {
    all: Vec<(Hook, Matcher)>,
    /// The agent session that owns the toolbox, if one does.
    pub(super) session: OnceLock<String>,
}

/// What the hooks before a call have said, when none has refused it.
#[derive(Default)]
pub(super) struct Advice {
    /// The files that the call names. Each is put to the hooks by itself.
    files: Vec<PathBuf>,
    /// Why the user has to be asked, in any mode.
    question: Option<String>,
    feedback: Vec<String>,
}

impl Hooks {
    pub(super) fn new(hooks: &[Hook]) -> Result<Self, Error> {
        let compile = |hook: &Hook| match hook.matcher.parse() {
            Ok(matcher) => Ok((hook.clone(), matcher)),
            Err(cause) => Err(Error::invalid(format_args!("{hook}: {cause}"))),
        };
        Ok(Self {
            all: hooks.iter().map(compile).collect::<Result<_, _>>()?,
            session: OnceLock::new(),
        })
    }

    fn matching(&self, event: HookEvent, tool: &str) -> Vec<&Hook> {
        let applies = |(hook, matcher): &&(Hook, Matcher)| {
            hook.event == event && protocol::names(tool).any(|name| matcher.matches(name))
        };
        self.all.iter().filter(applies).map(|it| &it.0).collect()
    }
}

impl Advice {
    /// The question for the user, given the one that the mode has.
    pub(super) fn approval(
        &self,
        own: Option<Approval>,
        tool: &str,
        arguments: &Value,
    ) -> Option<Approval> {
        let Some(reason) = self.question.clone() else {
            return own;
        };
        let call = || Action::Call {
            arguments: arguments.clone(),
        };
        Some(Approval {
            tool: tool.into(),
            reason,
            action: own.map_or_else(call, |own| own.action),
            always: None,
        })
    }
}

impl Inner {
    pub(super) async fn hooks_before(
        &self,
        tool: &Tool,
        arguments: &Value,
        call: &Call,
    ) -> Result<Advice, ToolError> {
        let (name, mut advice) = (&tool.definition.name, Advice::default());
        let hooks = self.hooks.matching(HookEvent::PreToolUse, name);
        if hooks.is_empty() && self.hooks.matching(HookEvent::PostToolUse, name).is_empty() {
            return Ok(advice);
        }
        advice.files = self.files_of(tool, arguments).await?;
        for input in protocol::inputs(name, arguments, &advice.files) {
            for hook in &hooks {
                let refusal = match self
                    .unless_stopped(call, self.consult(hook, &input))
                    .await?
                {
                    Ok(Reply {
                        objection: Some(why),
                        ..
                    }) => format!("{hook} refused the call: {why}"),
                    Err(failure) => format!("{hook} refused the call, since it {failure}"),
                    Ok(reply) => {
                        let question = reply.question.map(|why| format!("{hook} asks: {why}"));
                        advice.question = advice.question.or(question);
                        advice.feedback.extend(said(hook, reply.feedback));
                        continue;
                    }
                };
                return Err(ToolError::new(ErrorCode::Denied, refusal).with("reason", "hook"));
            }
        }
        Ok(advice)
    }

    /// Adds all that the hooks have to say to the result. What has run cannot be refused any more.
    pub(super) async fn hooks_after(
        &self,
        tool: &Tool,
        arguments: &Value,
        call: &Call,
        advice: Advice,
        mut result: ToolResult,
    ) -> ToolResult {
        let (name, mut feedback) = (&tool.definition.name, advice.feedback);
        let is_json = result.is_error || matches!(tool.handler, Handler::Bash | Handler::Jobs);
        let hooks = self.hooks.matching(HookEvent::PostToolUse, name);
        if !hooks.is_empty() && !result.is_error {
            output::mask(&mut result, self.sandbox.secrets());
            let body = is_json.then(|| result.text().parse::<Value>().ok());
            let response = body.flatten().unwrap_or_else(|| result.text().into());
            for mut input in protocol::inputs(name, arguments, &advice.files) {
                input["tool_response"] = response.clone();
                for hook in &hooks {
                    match self.unless_stopped(call, self.consult(hook, &input)).await {
                        Ok(Ok(reply)) => {
                            let words = reply.objection.into_iter().chain(reply.feedback);
                            feedback.extend(said(hook, words));
                        }
                        Ok(Err(failure)) => {
                            feedback.push(format!("The call has run, and then {hook} {failure}"));
                        }
                        Err(_cancelled) => break,
                    }
                }
            }
        }
        result.with_feedback(feedback, is_json)
    }

    /// Why the turn must go on, if a hook says so. The errors are the hooks that failed.
    pub(super) async fn hooks_at_stop(
        &self,
        answer: &str,
        is_repeat: bool,
    ) -> Vec<Result<String, String>> {
        let input = json!({ "stop_hook_active": is_repeat, "last_assistant_message": answer });
        let mut objections = Vec::new();
        for (hook, _) in (self.hooks.all.iter()).filter(|it| it.0.event == HookEvent::Stop) {
            match self.consult(hook, &input).await {
                Ok(reply) => objections.extend(said(hook, reply.objection).map(Ok)),
                Err(failure) => objections.push(Err(format!("{hook} {failure}"))),
            }
        }
        objections
    }

    /// The error completes "the hook …".
    async fn consult(&self, hook: &Hook, input: &Value) -> Result<Reply, String> {
        let mode = lock(&self.permissions).mode;
        let session = self.hooks.session.get().map_or("", String::as_str);
        // In a draft, the host's path for its files is the one that works under every backend.
        let policy = self.sandbox.policy();
        let input = protocol::complete(input, hook.event, policy.workspace(), mode, session);
        let mask = |text: &str| self.sandbox.secrets().mask(text).into_owned();
        let ended = run::run(&self.sandbox, hook, input.to_string()).await;
        let reply = ended.and_then(|ended| Reply::of(&ended, hook.event));
        reply.map(|it| it.map(mask)).map_err(|it| mask(&it))
    }

    async fn files_of(&self, tool: &Tool, arguments: &Value) -> Result<Vec<PathBuf>, ToolError> {
        Ok(match (&tool.handler, arguments["path"].as_str()) {
            // Resolved, or a symlink would get a file past a hook that guards it by name.
            (Handler::Read(_) | Handler::Write(_), Some(path)) => {
                vec![self.sandbox.paths().current().resolve(path)]
            }
            // Only the patch itself says which files it changes.
            (Handler::Write(parse), None) => {
                let write = parse(arguments)?;
                let change = self.with_files(move |it| it.prepare(&write)).await??;
                change.paths().map(Into::into).collect()
            }
            _ => Vec::new(),
        })
    }
}

fn said(hook: &Hook, words: impl IntoIterator<Item = String>) -> impl Iterator<Item = String> {
    (words.into_iter()).map(move |words| format!("{hook} says: {words}"))
}
