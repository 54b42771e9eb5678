//! Tools that only Pinfold's own agent has, and how it reads the results of the others.

pub(super) mod fetch;
pub(super) mod plain;
pub(super) mod plan;

use crate::{Tool, Toolbox};

/// Adds one of them, unless the application has a tool of its own by that name.
pub(super) fn offer(toolbox: &Toolbox, tool: Tool) {
    let _ = toolbox.add_tool(tool);
}
