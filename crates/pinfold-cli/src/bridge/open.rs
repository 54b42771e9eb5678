//! Builds the toolbox or the session that a package asked for.

use pinfold::agent::{AgentOptions, Client, Session};
use pinfold::settings::Loader;
use pinfold::{Answer, Options, Tool, ToolResult, Toolbox};
use serde_json::{Value, json};

use crate::bridge::peer::Peer;
use crate::bridge::request::{CustomTool, Open, Refusal};

/// Dropping it ends every process.
pub(crate) struct Opened {
    pub(crate) toolbox: Toolbox,
    pub(crate) agent: Option<(Client, Session)>,
    pub(crate) notices: Vec<String>,
}

impl Opened {
    pub(crate) async fn new(open: Open, peer: &Peer) -> Result<Self, Refusal> {
        let loader = Loader::from_process()
            .read_files(open.read_files)
            .read_variables(open.read_variables);
        let settings = loader.json(open.options).args(open.args).load()?;
        let notices = settings.notices().to_vec();
        let extend = |mut options: Options| {
            if open.resume_draft {
                options = options.without_new_draft();
            }
            let tools = open
                .tools
                .into_iter()
                .map(|tool| in_package(tool, peer.clone()));
            let (options, peer) = (
                tools.fold(
                    options.origin(open.origin).placeholders(open.placeholders),
                    Options::tool,
                ),
                peer.clone(),
            );
            match open.approver {
                true => options.approver(move |approval| {
                    let reply = peer.clone().ask(json!({ "approval": approval }));
                    async { answer(&reply.await) }
                }),
                false => options,
            }
        };

        let Some(agent) = open.agent else {
            let (mut options, peer) = (extend(settings.options()), peer.clone());
            if open.events {
                options =
                    options.on_event(move |event| peer.send_if_room(&json!({ "event": event })));
            }
            return Ok(Self {
                toolbox: Toolbox::new(options)?,
                agent: None,
                notices: [&notices[..], settings.toolbox_notices()].concat(),
            });
        };
        let options = settings.agent_options().map_tools(extend);
        let options = agent
            .instructions
            .into_iter()
            .fold(options, AgentOptions::instructions);
        let client = Client::new(options.history(agent.history))?;
        let session = client.session_for(&settings).await?;
        tokio::spawn(relay(session.events(), peer.clone()));
        Ok(Self {
            toolbox: session.toolbox().clone(),
            agent: Some((client, session)),
            notices,
        })
    }
}

impl Drop for Opened {
    fn drop(&mut self) {
        self.toolbox.close();
    }
}

async fn relay(mut events: pinfold::agent::Events, peer: Peer) {
    while let Some(event) = events.next().await {
        let message = json!({ "event": event });
        match event {
            pinfold::agent::Event::ToolOutput { .. } => peer.send_if_room(&message),
            _ => peer.send(&message),
        }
    }
}

/// A tool whose function runs in the package's own process.
fn in_package(tool: CustomTool, peer: Peer) -> Tool {
    let name = tool.name.clone();
    let remote = Tool::from_schema(
        tool.name,
        tool.description,
        tool.input_schema,
        move |arguments| {
            let reply = peer
                .clone()
                .ask(json!({ "tool": name, "arguments": arguments }));
            async { result(&reply.await) }
        },
    );
    if tool.read_only {
        remote.read_only()
    } else {
        remote
    }
}

fn result(reply: &Value) -> ToolResult {
    match reply["text"].as_str() {
        Some(text) => ToolResult::success(text),
        None => ToolResult::error(
            reply["error"].as_str().unwrap_or("internal"),
            reply["message"]
                .as_str()
                .unwrap_or("The tool gave no result."),
        ),
    }
}

/// Anything but a clear yes is a no.
fn answer(reply: &Value) -> Answer {
    match reply["answer"].as_str() {
        Some("once") => Answer::Once,
        Some("always") => Answer::Always,
        _ => Answer::No(reply["message"].as_str().map(str::to_owned)),
    }
}
