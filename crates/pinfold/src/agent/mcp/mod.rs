//! The MCP client. Nothing outside this module knows of `rmcp`.

mod handshake;
mod server;
mod status;
mod stdio;
mod tools;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use pinfold_model::ToolSpec;
use pinfold_policy::Secrets;
use reqwest::header::{HeaderName, HeaderValue};
use reqwest::redirect;
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;

use self::handshake::Service;
pub use self::server::McpServer;
use self::server::Transport;
pub use self::status::{McpState, McpStatus};
use self::stdio::Program;
use crate::Tool;
use crate::agent::shared::Shared;
use crate::agent::{Event, lock};

/// What the name of each server's tool starts with.
pub(crate) const PREFIX: &str = "mcp__";

const LONGEST_INSTRUCTIONS: usize = 4000;
/// How long the programs have to end by themselves.
const GRACE: Duration = Duration::from_secs(2);

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// A session's servers.
pub(crate) struct Servers {
    /// As each was when it had started.
    statuses: Mutex<Vec<McpStatus>>,
    programs: Mutex<Vec<Arc<Program>>>,
    connections: Mutex<Vec<Arc<Connection>>>,
}

struct Connection {
    server: McpServer,
    service: Service,
    program: Option<Arc<Program>>,
    secrets: Secrets,
    /// The names of its tools in the toolbox.
    tools: Mutex<Vec<String>>,
}

impl Servers {
    pub(crate) fn new(servers: &[McpServer]) -> Self {
        let starting = |it: &McpServer| McpStatus::new(&it.name, McpState::Starting);
        Self {
            statuses: Mutex::new(servers.iter().map(starting).collect()),
            programs: Mutex::default(),
            connections: Mutex::default(),
        }
    }

    pub(crate) fn statuses(&self) -> Vec<McpStatus> {
        let mut statuses = lock(&self.statuses).clone();
        for connection in lock(&self.connections).iter() {
            for status in (statuses.iter_mut()).filter(|it| it.name == connection.server.name) {
                status.tools = lock(&connection.tools).len();
                if connection.service.peer().is_transport_closed() {
                    status.state = McpState::Stopped;
                }
            }
        }
        statuses
    }

    pub(crate) fn close(&self) {
        lock(&self.connections).clear();
        let programs = std::mem::take(&mut *lock(&self.programs));
        programs.iter().for_each(|it| it.end_input());
        let deadline = Instant::now() + GRACE;
        programs.iter().for_each(|it| it.stop_by(deadline));
    }

    /// What the servers behind `offered` say about using them, for the system prompt.
    pub(crate) fn instructions(&self, offered: &[ToolSpec]) -> Vec<String> {
        let of = |it: &Arc<Connection>| {
            let own = lock(&it.tools);
            offered.iter().find(|tool| own.contains(&tool.name))?;
            let info = it.service.peer().peer_info()?;
            let text = it.secrets.mask(info.instructions.as_deref()?.trim());
            // Quoted, so that it cannot pass for Pinfold's or the project's.
            let quoted =
                serde_json::Value::from(&text[..text.floor_char_boundary(LONGEST_INSTRUCTIONS)]);
            let name = &it.server.name;
            Some(format!(
                "The MCP server {name} says this about its own tools: {quoted}"
            ))
        };
        lock(&self.connections).iter().filter_map(of).collect()
    }
}

/// Connects to all servers at once, and adds their tools in the order of the settings, so that
/// the tool list is the same in every run. One that fails is left out, with a notice.
pub(crate) async fn connect_all(shared: &Arc<Shared>) {
    let servers = &shared.options.mcp_servers;
    let connected = join_all((0..servers.len()).map(|index| start(shared, index))).await;
    for (server, connected) in servers.iter().zip(connected) {
        match connected {
            Ok((connection, tools)) => {
                connection.offer(shared, tools);
                lock(&shared.servers.connections).push(connection.into());
            }
            Err(cause) => {
                let what = format!("could not be started, so its tools are missing: {cause}");
                tell(shared, server, &what);
            }
        }
    }
}

/// Connects, and keeps the application up to date.
async fn start(shared: &Shared, index: usize) -> Result<(Connection, Vec<Tool>), Failure> {
    let server = &shared.options.mcp_servers[index];
    let mut status = McpStatus::new(&server.name, McpState::Starting);
    shared.outbox.send(Event::McpServer(status.clone()));
    let connected = connect(shared, server).await;
    match &connected {
        Ok((_, tools)) => (status.state, status.tools) = (McpState::Ready, tools.len()),
        Err(cause) => {
            let secrets = shared.toolbox.sandbox().secrets();
            status.state = McpState::Failed;
            status.cause = Some(secrets.mask(&cause.to_string()).into());
        }
    }
    lock(&shared.servers.statuses)[index] = status.clone();
    shared.outbox.send(Event::McpServer(status));
    connected
}

/// Takes over the present tools of each server that has announced a change.
pub(crate) async fn refresh(shared: &Shared) {
    let connections = lock(&shared.servers.connections).clone();
    for it in connections
        .iter()
        .filter(|it| it.service.service().take_change())
    {
        match in_time(&it.server, it.list_tools()).await {
            Ok(tools) => it.offer(shared, tools),
            Err(cause) => tell(
                shared,
                &it.server,
                &format!("did not list its new tools: {cause}"),
            ),
        }
    }
}

impl Connection {
    async fn list_tools(&self) -> Result<Vec<Tool>, Failure> {
        let peer = self.service.peer();
        let listed = peer.list_all_tools().await?.into_iter();
        Ok(listed
            .map(|it| tools::adapt(&self.server, peer, self.program.clone(), it, &self.secrets))
            .collect())
    }

    fn offer(&self, shared: &Shared, tools: Vec<Tool>) {
        let mut own = lock(&self.tools);
        own.drain(..).for_each(|it| shared.toolbox.remove_tool(&it));
        for tool in tools {
            let name = tool.definition.name.clone();
            match shared.toolbox.add_tool(tool) {
                Ok(()) => own.push(name),
                Err(cause) => tell(
                    shared,
                    &self.server,
                    &format!("has a tool that was left out: {cause}"),
                ),
            }
        }
    }
}

fn tell(shared: &Shared, server: &McpServer, what: &str) {
    let text = format!("The MCP server {} {what}", server.name);
    let secrets = shared.toolbox.sandbox().secrets();
    shared.outbox.notice(secrets.mask(&text));
}

async fn connect(shared: &Shared, server: &McpServer) -> Result<(Connection, Vec<Tool>), Failure> {
    if let Some(flaw) = &server.flaw {
        return Err(flaw.as_str().into());
    }
    let (program, args) = match server.transport.clone() {
        Transport::Stdio(program, args) => (program, args),
        Transport::Http(url) => {
            return serve(
                shared,
                server,
                None,
                handshake::start(|| http(shared, server, &url)),
            )
            .await;
        }
    };
    let (entry, mut options) = (server.clone(), shared.options.tools.clone());
    options.undo.recorder = shared.toolbox.sandbox().recorder().cloned();
    // Nothing is lent to a server, and it must not read what is lent to commands.
    let policy = shared.toolbox.sandbox().paths().current();
    let options = policy.loans().files().fold(options, crate::Options::hide);
    let starting =
        tokio::task::spawn_blocking(move || Program::start(&entry, &program, &args, &options));
    let program = Arc::new(starting.await??);
    lock(&shared.servers.programs).push(Arc::clone(&program));

    let starting = handshake::start(|| program.streams());
    let served = serve(shared, server, Some(Arc::clone(&program)), starting).await;
    let Err(cause) = served else { return served };
    let status = program.exit_code().await;
    let said = program.last_words().await;
    let mut words = vec![match status {
        Some(status) if cause.to_string().contains("Broken pipe") => {
            format!("it exited with status {status}.")
        }
        Some(status) => format!("{cause}. It exited with status {status}."),
        None => format!("{cause}."),
    }];
    words.extend(program.refusals(&said).await);
    words.extend((!said.is_empty()).then(|| format!("It said: {said}")));
    Err(words.join(" ").into())
}

async fn serve(
    shared: &Shared,
    server: &McpServer,
    program: Option<Arc<Program>>,
    starting: impl Future<Output = Result<Service, Failure>>,
) -> Result<(Connection, Vec<Tool>), Failure> {
    in_time(server, async {
        let connection = Connection {
            server: server.clone(),
            service: starting.await?,
            program,
            secrets: shared.toolbox.sandbox().secrets().clone(),
            tools: Mutex::default(),
        };
        let tools = connection.list_tools().await?;
        Ok((connection, tools))
    })
    .await
}

async fn in_time<T>(
    server: &McpServer,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let done = tokio::time::timeout(server.timeout, work).await;
    done.map_err(|_| format!("it did not answer in {:?}", server.timeout))?
}

fn http(
    shared: &Shared,
    server: &McpServer,
    url: &str,
) -> Result<StreamableHttpClientTransport<reqwest::Client>, Failure> {
    let client =
        pinfold_model::http_client(&url.parse()?, redirect::Policy::custom(within_origin))?;
    let mut config = StreamableHttpClientTransportConfig::with_uri(url);
    for (name, value) in &server.headers {
        let (name, value) = (HeaderName::try_from(name)?, HeaderValue::try_from(value)?);
        config.custom_headers.insert(name, value);
    }
    if let Some(name) = &server.token_variable {
        let variables = shared.options.tools.user_variables();
        let token = variables
            .get(name)
            .ok_or_else(|| format!("its token's variable {name} is not set"))?;
        config = config.auth_header(token.to_string_lossy().trim());
    }
    Ok(StreamableHttpClientTransport::with_client(client, config))
}

/// Many servers send `/mcp` on to `/mcp/`. Anywhere else, a redirect would take the token to a
/// host that the user never named.
fn within_origin(attempt: redirect::Attempt<'_>) -> redirect::Action {
    let (origin, path) = (attempt.url().origin(), attempt.url().path());
    let keeps_body = matches!(attempt.status().as_u16(), 307 | 308);
    match attempt.previous() {
        [first] | [first, _] if keeps_body && first.origin() == origin => attempt.follow(),
        _ => {
            let why = format!("it redirects to {}{path}", origin.ascii_serialization());
            attempt.error(why)
        }
    }
}
