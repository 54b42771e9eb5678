//! An MCP server's tools as tools of the toolbox, so that modes, masks and caps apply to them.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use pinfold_policy::Secrets;
use rmcp::model::{CallToolRequestParams, CallToolResult, ContentBlock};
use rmcp::{Peer, RoleClient};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::stdio::Program;
use super::{McpServer, PREFIX};
use crate::toolbox::output::json;
use crate::{Content, Tool, ToolResult};

/// The longest name that every provider accepts.
const LONGEST_NAME: usize = 64;
const LONGEST_DESCRIPTION: usize = 4000;

pub(super) fn adapt(
    server: &McpServer,
    peer: &Peer<RoleClient>,
    program: Option<Arc<Program>>,
    tool: rmcp::model::Tool,
    secrets: &Secrets,
) -> Tool {
    // A database server may quote its connection string.
    let description = secrets
        .mask(tool.description.as_deref().unwrap_or_default())
        .into_owned();
    let description = &description[..description.floor_char_boundary(LONGEST_DESCRIPTION)];
    let mut schema = (*tool.input_schema).clone();
    schema.entry("type").or_insert("object".into());
    let mut schema = Value::from(schema);
    json::mask(&mut schema, secrets);

    let (peer, timeout) = (peer.clone(), server.timeout);
    let name = qualified(&server.name, &tool.name);
    let mut tool = Tool::from_schema(name, description, schema, move |arguments: Value| {
        let mut request = CallToolRequestParams::new(tool.name.clone());
        request.arguments = arguments.as_object().cloned();
        let (calling, program) = (call(peer.clone(), request, timeout), program.clone());
        async move {
            let result = calling.await;
            let refusals = match program.filter(|_| result.is_error()) {
                Some(program) => program.refusals(&result.text()).await,
                None => None,
            };
            result.with_feedback(Vec::from_iter(refusals), true)
        }
    });
    tool.is_confined = true;
    tool
}

/// A name that had to be altered ends in a hash of the original, so that no two collide.
fn qualified(server: &str, tool: &str) -> String {
    let name = format!("{PREFIX}{server}__{tool}");
    let mut plain = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    if plain != name || plain.len() > LONGEST_NAME {
        plain.truncate(LONGEST_NAME - 7);
        plain += &format!("_{:.6x}", Sha256::digest(name));
    }
    plain
}

/// Dropping the future tells the server that the call is cancelled.
async fn call(
    peer: Peer<RoleClient>,
    request: CallToolRequestParams,
    timeout: Duration,
) -> ToolResult {
    match tokio::time::timeout(timeout, peer.call_tool(request)).await {
        Ok(Ok(result)) => convert(result),
        Ok(Err(cause)) => ToolResult::error("io_error", format!("The MCP server failed: {cause}")),
        Err(_) => ToolResult::error(
            "timeout",
            format!("The MCP server did not answer in {timeout:?}."),
        ),
    }
}

fn convert(result: CallToolResult) -> ToolResult {
    let mut content: Vec<_> = result.content.into_iter().map(part).collect();
    let structured = result
        .structured_content
        .filter(|it| !repeats(it, &content));
    content.extend(structured.map(|it| Content::Text(it.to_string())));
    let converted = ToolResult::new(content);
    match result.is_error {
        Some(true) => ToolResult::error("internal", converted.text()),
        _ => converted,
    }
}

/// Most servers send their structured content as text too. The Python SDK wraps what is not an
/// object in `result`, and sends a text for each item of a list.
fn repeats(structured: &Value, content: &[Content]) -> bool {
    let is_said = |value: &Value| {
        content.iter().any(|part| {
            matches!(part, Content::Text(text) if value == text || text.parse::<Value>().is_ok_and(|it| it == *value))
        })
    };
    let wrapped = structured.as_object().filter(|it| it.len() == 1);
    match wrapped.and_then(|it| it.get("result")) {
        _ if is_said(structured) => true,
        Some(Value::Array(items)) if !content.is_empty() && items.len() == content.len() => {
            let said = |(item, part)| repeats(item, std::slice::from_ref(part));
            items.iter().zip(content).all(said)
        }
        wrapped => wrapped.is_some_and(is_said),
    }
}

fn part(block: ContentBlock) -> Content {
    let left_out = |what| Content::Text(format!("[{what} from the MCP server was left out.]"));
    match block {
        ContentBlock::Text(text) => Content::Text(text.text),
        ContentBlock::Image(image) => match BASE64_STANDARD.decode(image.data) {
            Ok(data) => Content::image(image.mime_type, data),
            Err(_) => left_out("A damaged image"),
        },
        ContentBlock::ResourceLink(link) => Content::Text(json!(link).to_string()),
        ContentBlock::Resource(embedded) => match json!(embedded.resource)["text"].as_str() {
            Some(text) => Content::Text(text.to_owned()),
            None => left_out("A binary resource"),
        },
        _ => left_out("Content that is neither text nor an image"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_and_long_names_become_valid_and_stay_distinct() {
        assert_eq!(qualified("db", "run_query"), "mcp__db__run_query");
        let long = "é".repeat(80);
        let names =
            ["a.b", "a/b", "a_b", &long, &format!("{long}x")].map(|tool| qualified("s", tool));
        for (index, name) in names.iter().enumerate() {
            assert!(name.len() <= LONGEST_NAME && name.is_ascii() && !name.contains(['.', '/']));
            assert!(!names[..index].contains(name));
        }
    }
}
