//! Hands the settings to an agent.

use std::time::Duration;

use pinfold_policy::Source;

use super::keys::{
    BASE_URL, CONTEXT_WINDOW, CONTINUE, MAX_COST, MAX_OUTPUT_TOKENS, MAX_RETRIES, MAX_TURNS,
    MCP_SERVERS, MODEL, MODEL_HEADERS, PRICE, PRICE_CATALOG, REASONING_EFFORT, RESUME,
    STALL_TIMEOUT_MS,
};
use super::table::Table;
use super::{Entry, Settings, Value, imported, mcp};
use crate::agent::{AgentOptions, Client, Error, McpServer, ModelOptions, Price, Session};

/// A stored session.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Resume {
    /// The latest of this workspace.
    Latest,
    /// The one with this id.
    Session(String),
}

impl Settings {
    /// An agent's options: the toolbox's, the model, the limits and the MCP servers.
    pub fn agent_options(&self) -> AgentOptions {
        AgentOptions {
            max_cost: match self.entries.get(&MAX_COST) {
                Some(Value::Dollars(amount)) => Some(*amount),
                _ => None,
            },
            max_turns: self.entries.count(&MAX_TURNS),
            mcp_servers: self.mcp_servers(),
            reads_users_files: self.loader.reads_files,
            notices: [self.toolbox_notices(), self.agent_notices()].concat(),
            ..AgentOptions::new(self.options(), self.model_options())
        }
    }

    /// The options of a [wrapped](crate::wrap) agent. A saved `price` is that of Pinfold's own
    /// model, so only the flag's counts.
    pub fn wrap_options(&self) -> AgentOptions {
        let is_flag = (self.entries.all(&PRICE)).any(|it| matches!(it.source, Source::Flag(_)));
        let price = self.price().filter(|_| is_flag).into_iter();
        let model = price.fold(ModelOptions::new(""), ModelOptions::price);
        let model = (self.entries.paths(&PRICE_CATALOG)).fold(model, ModelOptions::price_catalog);
        self.agent_options().map_model(|_| model)
    }

    fn price(&self) -> Option<Price> {
        let Value::Price(parts) = self.entries.get(&PRICE)? else {
            return None;
        };
        let [input, output, read, write] =
            [0, 1, 2, 3].map(|at| *parts.get(at).unwrap_or(&parts[0]));
        Some(Price::new(input, output).with_cache(read, write))
    }

    /// The model that the settings name, with keys from the providers' usual variables.
    ///
    /// A host that only a project names, even a trusted one, is never sent `OPENAI_API_KEY`.
    pub fn model_options(&self) -> ModelOptions {
        let entries = &self.entries;
        let mut model = ModelOptions::new(entries.text(&MODEL).unwrap_or_default());
        if let Some(url) = entries.text(&BASE_URL) {
            let mut own = self.own_base_urls.iter();
            let is_own = own.any(|own| origin(own).eq_ignore_ascii_case(origin(url)));
            model = model.base_url(url).trust_base_url(is_own);
        }
        model = self.price().into_iter().fold(model, ModelOptions::price);
        let count = |key| entries.count(key).into_iter();
        model = count(&CONTEXT_WINDOW).fold(model, ModelOptions::context_window);
        model = count(&MAX_OUTPUT_TOKENS).fold(model, ModelOptions::max_output_tokens);
        model = (entries.texts(&REASONING_EFFORT)).fold(model, ModelOptions::reasoning_effort);
        model = (entries.paths(&PRICE_CATALOG)).fold(model, ModelOptions::price_catalog);
        let retries = count(&MAX_RETRIES).map(|it| it.try_into().unwrap_or(u32::MAX));
        model = retries.fold(model, ModelOptions::max_retries);
        let stall = count(&STALL_TIMEOUT_MS).map(Duration::from_millis);
        model = stall.fold(model, ModelOptions::stall_timeout);
        for (name, value) in (entries.texts(&MODEL_HEADERS)).flat_map(|it| it.split_once(':')) {
            model = model.header(name, value);
        }
        model.keys_from(|name| Some(self.variable(name)?.to_string_lossy().into()))
    }

    /// The MCP servers that are enabled.
    pub fn mcp_servers(&self) -> Vec<McpServer> {
        let enabled = |entry: &Entry| {
            let table = entry.value.table()?;
            let is_on = table.entries.switch(&mcp::ENABLED) != Some(false);
            is_on.then(|| match imported::has_variables(&entry.source) {
                true => self.expanded_server(table),
                false => server(table, str::to_owned),
            })
        };
        self.entries.all(&MCP_SERVERS).filter_map(enabled).collect()
    }

    fn expanded_server(&self, table: &Table) -> McpServer {
        let lookup = |name: &str| Some(self.variable(name)?.to_string_lossy().into_owned());
        let mut unset = None;
        let mut server = server(table, |text| {
            imported::expand(text, lookup).unwrap_or_else(|name| {
                unset.get_or_insert(name);
                String::new()
            })
        });
        server.flaw = unset.map(|name| format!("it needs the variable {name}, which is not set"));
        server
    }

    /// The stored session that `--resume` or `--continue` names.
    pub fn resume(&self) -> Option<Resume> {
        match self.entries.text(&RESUME) {
            Some(id) => Some(Resume::Session(id.into())),
            None => (self.entries.switch(&CONTINUE)?).then_some(Resume::Latest),
        }
    }
}

impl Client {
    /// The stored session that `--resume` or `--continue` names, or else a new one.
    pub async fn session_for(&self, settings: &Settings) -> Result<Session, Error> {
        match settings.resume() {
            None => self.session().await,
            Some(Resume::Session(id)) => self.resume(&id).await,
            Some(Resume::Latest) => self.resume(&self.history()?.latest()?).await,
        }
    }
}

/// `fill` is applied to each text that may name variables.
fn server(Table { name, entries, .. }: &Table, mut fill: impl FnMut(&str) -> String) -> McpServer {
    let mut server = match entries.text(&mcp::COMMAND) {
        Some(command) => {
            let args = Vec::from_iter(entries.texts(&mcp::ARGS).map(&mut fill));
            McpServer::stdio(name, fill(command), args)
        }
        None => McpServer::http(name, fill(entries.text(&mcp::URL).unwrap_or_default())),
    };
    for (name, value) in entries
        .texts(&mcp::HEADERS)
        .flat_map(|it| it.split_once(':'))
    {
        server = server.header(name, fill(value.trim()));
    }
    for rule in entries.texts(&mcp::ENV) {
        server = match rule.split_once('=') {
            Some((name, value)) => server.env(name, fill(value)),
            None => server.pass_env(rule),
        };
    }
    if let Some(millis) = entries.count(&mcp::TIMEOUT_MS) {
        server = server.timeout(Duration::from_millis(millis));
    }
    server = (entries.texts(&mcp::BEARER_TOKEN_ENV)).fold(server, McpServer::bearer_token_env);
    server = (entries.texts(&mcp::ALLOW_HOSTS)).fold(server, McpServer::allow_host);
    server = (entries.paths(&mcp::READ_ROOTS)).fold(server, McpServer::read_root);
    server = (entries.paths(&mcp::WRITABLE_ROOTS)).fold(server, McpServer::writable_root);
    server.sandbox(entries.switch(&mcp::SANDBOX) != Some(false))
}

/// Everything before the path. Two URLs that agree in it have one host under any parser.
fn origin(url: &str) -> &str {
    let start = url.find("://").map_or(0, |scheme| scheme + "://".len());
    &url[..url[start..].find('/').map_or(url.len(), |end| start + end)]
}
