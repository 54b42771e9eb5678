//! Agent options from loaded settings.

use pinfold_model::{Keys, ModelOptions, Price};
use pinfold_settings::{AgentSettings, McpTransport, Resume, Settings};

use crate::{AgentOptions, Client, Error, McpServer, Session};

impl AgentOptions {
    /// The options that settings describe, with keys from the providers' usual variables.
    #[doc(hidden)]
    pub fn from_settings(settings: &Settings) -> Self {
        let agent = settings.agent();
        let mut model = model(&agent);
        model.keys = Keys::from_variables(|name| {
            Some(settings.variables().get(name)?.to_string_lossy().into())
        });
        Self {
            max_cost: agent.max_cost,
            max_turns: agent.max_turns,
            mcp_servers: agent.mcp_servers.iter().map(mcp_server).collect(),
            ..Self::new(settings.options(), model)
        }
    }
}

impl Client {
    /// The stored session that `--resume` or `--continue` names, or else a new one.
    #[doc(hidden)]
    pub async fn session_for(&self, settings: &Settings) -> Result<Session, Error> {
        match settings.agent().resume {
            None => self.session().await,
            Some(Resume::Session(id)) => self.resume(&id).await,
            Some(Resume::Latest) => self.resume(&self.history()?.latest()?).await,
        }
    }
}

fn model(agent: &AgentSettings) -> ModelOptions {
    let mut model = ModelOptions::new(agent.model.clone().unwrap_or_default());
    model.base_url.clone_from(&agent.base_url);
    model.base_url_trusted = agent.base_url_is_users_own;
    model.context_window = agent.context_window;
    model.max_output_tokens = agent.max_output_tokens;
    model.reasoning_effort.clone_from(&agent.reasoning_effort);
    model.price = agent.price.map(|given| {
        Price::new(given.input, given.output).with_cache(
            given.cache_read.unwrap_or(given.input),
            given.cache_write.unwrap_or(given.input),
        )
    });
    model
}

fn mcp_server(entry: &pinfold_settings::McpServer) -> McpServer {
    let mut server = match &entry.transport {
        McpTransport::Stdio { command, args } => McpServer::stdio(&entry.name, command, args),
        McpTransport::Http {
            url,
            headers,
            bearer_token_env,
        } => {
            let server = McpServer::http(&entry.name, url);
            let server = headers
                .iter()
                .fold(server, |server, (name, value)| server.header(name, value));
            bearer_token_env
                .iter()
                .fold(server, McpServer::bearer_token_env)
        }
    };
    server = entry.read_roots.iter().fold(server, McpServer::read_root);
    server = entry
        .writable_roots
        .iter()
        .fold(server, McpServer::writable_root);
    server = entry.allow_hosts.iter().fold(server, McpServer::allow_host);
    server = entry.timeout.into_iter().fold(server, McpServer::timeout);
    server = entry
        .env
        .iter()
        .fold(server, |server, variable| match variable.split_once('=') {
            Some((name, value)) => server.env(name, value),
            None => server.pass_env(variable),
        });
    server.sandbox(entry.is_sandboxed)
}
