//! Toolboxes in drafts, for child agents, and the `draft` tool, which applies or drops their work.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use pinfold_files::{ErrorCode, ToolError};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::dispatch::blocking;
use super::tool::Handler;
use super::{Inner, Toolbox, arguments};
use crate::draft::{Draft, Outcome, Plan};
use crate::{Approval, Error, Options, Tool, ToolResult, lock};

const TOOL: &str = "draft";
const DESCRIPTION: &str = "Apply a child agent's draft to the workspace, or drop it.";

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    action: Action,
    name: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    Apply,
    Drop,
}

/// The drafts that a toolbox has made. Its model can name no other.
pub(super) struct Children {
    options: Options,
    made: Mutex<HashMap<String, (Draft, Weak<Inner>)>>,
}

/// With no plan, the draft is only dropped.
pub(super) struct Work(Draft, Option<Plan>);

impl Children {
    pub(super) fn new(options: &Options) -> Self {
        let (options, made) = (options.clone(), Mutex::default());
        Self { options, made }
    }

    pub(super) fn open(&self) -> Vec<Toolbox> {
        let made = lock(&self.made);
        let alive = made.values().filter_map(|(_, it)| it.upgrade());
        alive
            .filter(|it| !it.closed.is_cancelled())
            .map(Toolbox)
            .collect()
    }
}

impl Toolbox {
    /// A toolbox in the draft `name`, with this one's mode, rules and grants. A draft that it has made
    /// before is updated first. It blocks.
    pub(crate) fn in_draft(&self, name: &str) -> Result<(Self, Outcome), Error> {
        let (
            Inner {
                sandbox, children, ..
            },
            drafts,
        ) = (&*self.0, self.sandbox().drafts()?);
        let mut made = lock(&children.made);
        let (draft, update) = match (made.get(name), sandbox.draft()) {
            (Some((_, user)), _) if user.upgrade().is_some_and(|it| !it.closed.is_cancelled()) => {
                return Err(Error::invalid("another child agent is working in it"));
            }
            (Some((draft, _)), _) => (draft.clone(), draft.update()?),
            (None, Some(own)) => (drafts.get(own)?.child(name)?, Outcome::default()),
            (None, None) => (drafts.create(name)?, Outcome::default()),
        };
        let draft = draft.in_turns_of(sandbox);
        let (_, user) = made.entry(name.into()).or_insert((draft, Weak::new()));

        let mut inner = Inner::new(children.options.clone().draft(name))?;
        inner.permissions = Arc::clone(&self.0.permissions);
        inner.registry = lock(&self.0.registry).for_draft().into();
        for grant in sandbox.grants() {
            // One that no longer holds leaves the child with less.
            let _ = inner.sandbox.grant(&grant);
        }
        let child = Self(Arc::new(inner));
        *user = Arc::downgrade(&child.0);
        Ok((child, update))
    }

    /// Tells the model what a child has left in the draft `name`. It blocks.
    pub(crate) fn review_draft(&self, name: &str) -> Result<String, Error> {
        let draft = self.sandbox().drafts()?.get(name)?;
        let diff = draft.diff()?;
        if diff.is_empty() {
            draft.discard()?;
            lock(&self.0.children.made).remove(name);
            return Ok(format!("The draft {name} had no changes, and is dropped."));
        }
        // Only now, since most sessions never need it. After the first time, it is there already.
        let _ = self.add_tool(Tool::typed::<Arguments>(TOOL, DESCRIPTION, Handler::Draft));
        Ok(format!(
            "This work is only in the draft {name}. Apply or drop it with the {TOOL} tool.\n{diff}"
        ))
    }
}

impl Inner {
    pub(super) async fn prepare_draft(
        &self,
        given: &Value,
    ) -> Result<(Work, Option<Approval>), ToolError> {
        let Arguments { action, name } = arguments::parse(given)?;
        let made = lock(&self.children.made).get(&name).map(|it| it.0.clone());
        let unknown = format!("No child agent of yours has left a draft {name:?}.");
        let draft = made.ok_or(ToolError::new(ErrorCode::NotFound, unknown))?;
        if let Action::Drop = action {
            let approval = lock(&self.permissions).for_mutating_tool(TOOL, given);
            return Ok((Work(draft, None), approval));
        }

        let planned = draft.clone();
        let plan = move || planned.plan(&[]).and_then(|it| Ok((it.diff()?, it)));
        let (diff, plan) = blocking(plan).await?.map_err(failure)?;
        if !plan.conflicts().is_empty() {
            let message = format!(
                "Nothing was applied. Hand the draft {name} to a child agent again: it gets the conflicts, marked, to resolve.\n{plan}"
            );
            return Err(ToolError::new(ErrorCode::PatchFailed, message));
        }
        let policy = self.sandbox.paths().current();
        let paths = plan
            .files()
            .iter()
            .map(|it| policy.workspace().join(&it.path));
        let mut approval =
            lock(&self.permissions).for_paths(TOOL, paths.collect(), || diff, policy.workspace());
        if let Some(approval) = &mut approval {
            approval.reason = format!("it applies the draft {name}{}", plan.commits());
        }
        Ok((Work(draft, Some(plan)), approval))
    }

    pub(super) async fn run_draft(&self, Work(draft, plan): Work) -> Result<ToolResult, ToolError> {
        let apply = move || plan.map(|it| it.apply()).transpose();
        let applied = blocking(apply).await?.map_err(failure)?;
        let dropped = draft.clone();
        let fate = match blocking(move || dropped.discard()).await? {
            Ok(()) => {
                lock(&self.children.made).remove(draft.name());
                "The draft is dropped.".into()
            }
            Err(error) if applied.is_some() => format!("The draft stays: {error}."),
            Err(error) => return Err(failure(error)),
        };
        let report = applied.map(|it| it.to_string()).unwrap_or_default();
        Ok(ToolResult::success(report + &fate))
    }
}

fn failure(error: Error) -> ToolError {
    ToolError::new(ErrorCode::IoError, error.to_string())
}
