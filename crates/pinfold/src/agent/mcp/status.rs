//! How each server is doing.

use serde::Serialize;

/// One of a session's MCP servers. Escape its text before showing it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct McpStatus {
    /// Its name.
    pub name: String,
    /// Its state.
    pub state: McpState,
    /// How many tools it has.
    pub tools: usize,
    /// Why it failed, with the grant that would help if the sandbox stopped it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
}

/// The state of an MCP server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum McpState {
    /// A turn waits for it.
    Starting,
    /// Its tools can be called.
    Ready,
    /// It did not start, so its tools are missing.
    Failed,
    /// It has ended since, and its tools fail.
    Stopped,
}

impl McpStatus {
    pub(super) fn new(name: &str, state: McpState) -> Self {
        Self {
            name: name.to_owned(),
            state,
            tools: 0,
            cause: None,
        }
    }
}
