//! Runs a reply's tool calls through the toolbox.

use std::path::PathBuf;
use std::sync::Arc;

use crate::{Call, Content};
use futures_util::{StreamExt, stream};
use pinfold_files::Digests;
use pinfold_model::{Part, ToolCall, ToolResult};
use tokio::task::spawn_blocking;

use super::{Agent, Stop, children};
use crate::agent::Event;
use crate::agent::history::Record;
use crate::agent::image::image_parts;
use crate::agent::tools::{fetch, plan};

const MOST_AT_ONCE: usize = 16;
/// A longer diff is shown when it is made, but not kept in history.
const MOST_STORED_DIFF_BYTES: usize = 64 << 10;

/// Neighbouring calls of one kind run together. All others keep the model's order.
#[derive(PartialEq)]
enum Kind {
    Reading,
    Child,
    Alone,
}

impl Agent {
    /// Every call gets a result, whatever happens: providers refuse a conversation in which one
    /// has none. The second value says whether all were stored.
    pub(super) async fn run_calls(
        &self,
        calls: &[ToolCall],
    ) -> (Vec<ToolResult>, Result<(), Stop>) {
        let tools = if calls.len() > 1 {
            self.shared().toolbox.tools()
        } else {
            Vec::new()
        };
        let kind = |call: &ToolCall| match tools.iter().find(|tool| tool.name == call.name) {
            // The gate's notices are for whichever call ends first, and plans have an order.
            Some(tool) if [fetch::TOOL, plan::TOOL].contains(&&*tool.name) => Kind::Alone,
            Some(tool) if tool.read_only => Kind::Reading,
            Some(tool) if tool.name == children::TOOL => Kind::Child,
            _ => Kind::Alone,
        };
        let groups: Vec<_> = calls
            .chunk_by(|a, b| kind(a) == kind(b) && kind(a) != Kind::Alone)
            .collect();

        let (mut results, mut stored) = (Vec::new(), Ok(()));
        for group in groups {
            let running: Vec<_> = group.iter().map(|call| self.run_call(call)).collect();
            let finished: Vec<_> = stream::iter(running).buffered(MOST_AT_ONCE).collect().await;
            for (result, was_stored) in finished {
                results.push(result);
                stored = stored.and(was_stored);
            }
        }
        (results, stored)
    }

    async fn run_call(&self, call: &ToolCall) -> (ToolResult, Result<(), Stop>) {
        self.post.emit(Event::tool_start(call));
        let outcome = match call.input() {
            Ok(input) => {
                let toolbox = self.post.toolbox();
                toolbox
                    .call_with(&call.name, input.into(), self.extras(call))
                    .await
            }
            Err(flaw) => crate::ToolResult::error("invalid_input", flaw),
        };
        let result = ToolResult {
            call_id: call.id.clone(),
            is_error: outcome.is_error(),
            content: parts(outcome.content()).await,
        };
        if outcome.error_code().as_deref() == Some("approval_required") {
            self.shared().state().unapproved_calls += 1;
        }
        let step = self.new_step().await;
        let diff = outcome.diff().map(str::to_owned);
        let short_diff = diff
            .clone()
            .filter(|diff| diff.len() <= MOST_STORED_DIFF_BYTES);
        let stored = self.post.store(Record::Result {
            result: result.clone(),
            diff: short_diff,
            seen: self.newly_seen(),
            step,
        });
        self.post.emit(Event::ToolEnd {
            id: call.id.clone(),
            name: call.name.clone(),
            is_error: result.is_error,
            text: Part::join_text(&result.content),
            diff,
            suggested_grants: outcome.suggested_grants().to_vec(),
        });
        (result, stored)
    }

    /// The step of undo that has begun since this was last asked, if one has.
    pub(super) async fn new_step(&self) -> Option<u64> {
        let recorder = self.shared().toolbox.sandbox().recorder()?.clone();
        let latest = spawn_blocking(move || recorder.steps().pop_last());
        let latest = latest.await.ok()??;
        let mut state = self.shared().state();
        (state.step < Some(latest)).then(|| {
            state.step = Some(latest);
            state.points.note_step(latest);
            latest
        })
    }

    /// From the workspace, so that it can be moved. JSON has no room for a name that is not UTF-8.
    fn newly_seen(&self) -> Digests {
        let sandbox = self.shared().toolbox.sandbox();
        let policy = sandbox.policy();
        let stored = |(path, digest): (PathBuf, _)| {
            let path = path.strip_prefix(policy.workspace()).unwrap_or(&path);
            Some((path.to_str()?.into(), digest))
        };
        let changes = sandbox.seen().take_changes();
        changes.into_iter().filter_map(stored).collect()
    }

    pub(super) fn extras(&self, call: &ToolCall) -> Call {
        let (post, id) = (self.post.clone(), call.id.clone());
        let shared = Arc::clone(self.shared());
        let mut extras = Call::new()
            .cancel_on(&self.cancel)
            .diff(true)
            .on_output(move |text| {
                post.emit(Event::ToolOutput {
                    id: id.clone(),
                    text: text.into(),
                })
            })
            // So that a resumed session knows of a call that may have changed something.
            .before_write(|| async move {
                if let Err(error) = shared.sync_history().await {
                    shared.outbox.send(Event::notice(error.to_string()));
                }
            });
        if let Some(approvals) = self.shared().approvals.clone() {
            let id = call.id.clone();
            extras = extras
                .approver(move |approval| Arc::clone(&approvals).ask(Some(id.clone()), approval));
        }
        if call.name == children::TOOL {
            extras = extras.extension(Arc::new(self.as_parent(&call.id)));
        }
        extras
    }
}

async fn parts(content: &[Content]) -> Vec<Part> {
    let mut parts = Vec::new();
    for piece in content.iter().cloned() {
        match piece {
            Content::Text(text) => parts.push(Part::text(text)),
            Content::Image {
                media_type, data, ..
            } => {
                let fitted = spawn_blocking(move || image_parts(&media_type, &data)).await;
                let damaged = |_| vec![Part::text("[A damaged image was left out.]")];
                parts.extend(fitted.unwrap_or_else(damaged));
            }
        }
    }
    parts
}
