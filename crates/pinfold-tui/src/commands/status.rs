//! `/status` and `/mcp`

use pinfold::agent::{McpState, McpStatus};

use super::policy::about_mode;
use crate::chat::Chat;
use crate::text::Line;
use crate::text::figures::{counted, dollars, tokens};
use crate::text::style::{ACCENT, BAD, GOOD, PLAIN, STRONG};
use crate::view::sandbox_name;

pub(super) fn session(chat: &Chat) {
    let (status, servers) = (chat.session.status(), chat.session.mcp_servers());
    let or_none = |text: String| Line::plain(if text.is_empty() { "none" } else { &text });
    let files = chat.settings.files().iter().map(|it| it.to_string_lossy());
    let loaded = chat.ui.with(|view| view.loaded.to_string());
    let ready = servers.iter().filter(|it| it.state == McpState::Ready);
    let servers = match servers.len() {
        0 => String::new(),
        all => format!("{} of {all} ready; /mcp says more", ready.count()),
    };
    let used = format!(
        "{}, {} tokens of context, {}",
        counted(status.requests as usize, "request"),
        tokens(status.context_tokens),
        status.cost_usd.map_or("cost unknown".into(), dollars)
    );
    let rows = [
        ("Session", Line::plain(chat.session.id())),
        (
            "Workspace",
            Line::plain(chat.settings.workspace().to_string_lossy()),
        ),
        ("Model", Line::plain(status.model)),
        ("Mode", Line::plain(about_mode(status.mode))),
        ("Sandbox", sandbox_name(&chat.session)),
        ("Settings", or_none(Vec::from_iter(files).join(", "))),
        ("Loaded", or_none(loaded)),
        ("MCP servers", or_none(servers)),
        ("Used", Line::plain(used)),
    ];
    (chat.ui).table(&rows.map(|(label, text)| (Line::new(label, STRONG), text)));
}

pub(super) fn servers(chat: &Chat) {
    let row = |server: &McpStatus| {
        let state = match server.state {
            McpState::Starting => Line::new("starting", ACCENT),
            McpState::Ready => {
                Line::new("ready", GOOD).and(format!(", {}", counted(server.tools, "tool")), PLAIN)
            }
            McpState::Failed => Line::new("failed", BAD),
            _ => Line::new("stopped", BAD).and("; /new starts it again", PLAIN),
        };
        let cause = server.cause.as_deref().unwrap_or_default();
        let cause = Vec::from_iter(cause.split_whitespace()).join(" ");
        let colon = if cause.is_empty() { "" } else { ": " };
        let state = state.and(colon, PLAIN).and(cause, PLAIN);
        (Line::new(&server.name, STRONG), state)
    };
    match Vec::from_iter(chat.session.mcp_servers().iter().map(row)) {
        rows if rows.is_empty() => (chat.ui).note(
            "There are no MCP servers. They come from your settings, or a trusted .mcp.json.",
        ),
        rows => chat.ui.table(&rows),
    }
}
