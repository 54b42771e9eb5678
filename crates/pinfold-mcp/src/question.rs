//! An approval as an elicitation, and the client's reply as an answer.

use std::fmt::Write;

use pinfold_settings::{visible, visible_block};
use pinfold_tools::{Action, Answer, Approval};
use rmcp::ErrorData;
use rmcp::model::ElicitRequest;
use serde_json::{Value, json};

/// The form has no required field, so a client that only offers accept and decline works too.
pub(crate) fn elicitation(approval: &Approval) -> Result<ElicitRequest, ErrorData> {
    let mut fields = json!({});
    if let Some(rule) = &approval.always {
        let title = format!("Also allow {} for this session", visible(&rule.to_string()));
        fields["always"] = json!({ "type": "boolean", "title": title, "default": false });
    }
    let request = json!({
        "method": "elicitation/create",
        "params": {
            "mode": "form",
            "message": describe(approval),
            "requestedSchema": { "type": "object", "properties": fields },
        },
    });
    serde_json::from_value(request)
        .map_err(|cause| ErrorData::internal_error(cause.to_string(), None))
}

/// Anything but a clear acceptance is a no.
pub(crate) fn answer(reply: &Value) -> Answer {
    match (
        reply["action"] == "accept",
        reply["content"]["always"] == true,
    ) {
        (true, true) => Answer::Always,
        (true, false) => Answer::Once,
        (false, _) => Answer::No(None),
    }
}

fn describe(approval: &Approval) -> String {
    let Approval { tool, reason, .. } = approval;
    let mut text = format!(
        "Allow {tool}? It needs a yes because {}.\n\n",
        visible(reason)
    );
    // Writing to a string cannot fail.
    let _ = match &approval.action {
        Action::Command {
            command,
            cwd,
            segments,
            ..
        } => {
            let cwd = cwd.to_string_lossy();
            let _ = write!(text, "{}\n\nIn {}", visible_block(command), visible(&cwd));
            segments.iter().try_for_each(|segment| {
                write!(
                    text,
                    "\n- {}: {}",
                    visible(&segment.text),
                    visible(&segment.reason)
                )
            })
        }
        Action::Write { diff, .. } => write!(text, "{}", visible_block(diff)),
        Action::Call { arguments, .. } => {
            write!(text, "{}", visible_block(&format!("{arguments:#}")))
        }
        other => write!(text, "{}", visible(&json!(other).to_string())),
    };
    text
}
