//! The `plan` tool. It keeps nothing: an application shows the arguments of the latest call.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::Tool;

pub(crate) const TOOL: &str = "plan";

const DESCRIPTION: &str =
    "Show the user your steps for a long task. Send all of them again as you finish each.";

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    steps: Vec<Step>,
}

#[derive(Deserialize, JsonSchema)]
struct Step {
    text: String,
    status: Status,
}

#[derive(Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Status {
    Pending,
    InProgress,
    Done,
}

pub(crate) fn tool() -> Tool {
    let call = |Arguments { steps }, _, _| async move {
        match steps.iter().find(|step| step.status != Status::Done) {
            Some(step) => format!("The user sees the plan. Next: {}", step.text),
            None => "The user sees that every step is done.".into(),
        }
    };
    Tool::delegating(TOOL, DESCRIPTION, call).read_only()
}
