//! A command's result as plain text. Models misread and miscopy what JSON has escaped.
//!
//! Events and history keep the JSON. A live session and a resumed one must build the same text.

use pinfold_model::{Part, ToolResult};
use serde_json::Value;

/// Changes only the results of `bash` and `jobs` that hold output.
pub(crate) fn for_model(tool: &str, mut result: ToolResult) -> ToolResult {
    if let ("bash" | "jobs", [Part::Text { text }]) = (tool, &mut result.content[..])
        && let Some(plain) = render(text)
    {
        *text = plain;
    }
    result
}

/// The output comes last, so that it cannot pass for the status or for a notice.
pub(crate) fn render(json: &str) -> Option<String> {
    const STREAMS: [&str; 2] = ["stdout", "stderr"];
    let body: Value = json
        .parse()
        .ok()
        .filter(|it: &Value| it["stdout"].is_string())?;
    let mut lines = Vec::new();
    for (name, value) in body.as_object()? {
        let mut add = |name, value: &Value| match value {
            Value::String(text) => lines.push(format!("{name}: {text}")),
            other => lines.push(format!("{name}: {other}")),
        };
        match (name.as_str(), value) {
            (_, Value::Null) | ("timed_out", Value::Bool(false)) => {}
            (name, _) if STREAMS.contains(&name) => {}
            ("notices", Value::Array(notices)) => notices.iter().for_each(|it| add("notice", it)),
            (name, value) => add(name, value),
        }
    }
    for name in STREAMS {
        let text = body[name].as_str().filter(|text| !text.is_empty());
        lines.extend(text.map(|it| format!("{name}:\n{}", it.strip_suffix('\n').unwrap_or(it))));
    }
    Some(lines.join("\n"))
}
