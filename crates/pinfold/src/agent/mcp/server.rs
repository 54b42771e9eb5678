//! Describes an MCP server.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::time::Duration;

use pinfold_model::credential_in;
use pinfold_policy::Variables;

/// An MCP server whose tools the agent gets, named `mcp__SERVER__TOOL`.
///
/// Each counts as a writing tool, whatever the server says of it.
#[derive(Clone, PartialEq, Eq)]
#[must_use]
pub struct McpServer {
    pub(super) name: String,
    pub(super) transport: Transport,
    pub(super) timeout: Duration,
    pub(super) is_sandboxed: bool,
    /// A name with no value is passed through.
    pub(super) env: Vec<(String, Option<OsString>)>,
    pub(super) read_roots: Vec<PathBuf>,
    pub(super) writable_roots: Vec<PathBuf>,
    pub(super) hosts: Vec<String>,
    pub(super) headers: Vec<(String, String)>,
    pub(super) token_variable: Option<String>,
    /// Why it cannot be started, if the settings know that already.
    pub(crate) flaw: Option<String>,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Transport {
    /// A program and its arguments.
    Stdio(OsString, Vec<OsString>),
    /// An address.
    Http(String),
}

impl McpServer {
    /// A program that speaks on its standard streams.
    ///
    /// It runs in a sandbox of its own. That has the workspace and its hidden and read-only paths,
    /// and none of the roots, hosts and variables that the agent's commands were granted.
    pub fn stdio(
        name: impl Into<String>,
        program: impl Into<OsString>,
        args: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Self {
        let args = args.into_iter().map(Into::into).collect();
        Self::new(name.into(), Transport::Stdio(program.into(), args))
    }

    /// A server that speaks streamable HTTP. The host process connects to it.
    pub fn http(name: impl Into<String>, url: impl Into<String>) -> Self {
        Self::new(name.into(), Transport::Http(url.into()))
    }

    fn new(name: String, transport: Transport) -> Self {
        Self {
            name,
            transport,
            timeout: Duration::from_secs(120),
            is_sandboxed: true,
            env: Vec::new(),
            read_roots: Vec::new(),
            writable_roots: Vec::new(),
            hosts: Vec::new(),
            headers: Vec::new(),
            token_variable: None,
            flaw: None,
        }
    }

    /// Sets how long to wait for the server to start, and for each call. The default is two minutes.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// With `false`, the program keeps native permissions.
    pub fn sandbox(mut self, on: bool) -> Self {
        self.is_sandboxed = on;
        self
    }

    /// Sets a variable for the program.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), Some(value.into())));
        self
    }

    /// Passes one of the user's variables to the program, even if it looks secret.
    pub fn pass_env(mut self, name: impl Into<String>) -> Self {
        self.env.push((name.into(), None));
        self
    }

    /// Lets the program read a path.
    pub fn read_root(mut self, path: impl Into<PathBuf>) -> Self {
        self.read_roots.push(path.into());
        self
    }

    /// Lets the program read and write a path.
    pub fn writable_root(mut self, path: impl Into<PathBuf>) -> Self {
        self.writable_roots.push(path.into());
        self
    }

    /// Lets the program reach a destination.
    pub fn allow_host(mut self, rule: impl Into<String>) -> Self {
        self.hosts.push(rule.into());
        self
    }

    /// Adds a header to each HTTP request.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sends the value of one of the user's variables as the bearer token.
    pub fn bearer_token_env(mut self, name: impl Into<String>) -> Self {
        self.token_variable = Some(name.into());
        self
    }

    /// The credentials that the server is given, which must stay out of results and notices.
    pub(crate) fn secrets(&self, variables: &Variables) -> Vec<(String, String)> {
        let pair = |name: &str, value: &OsStr| (name.to_owned(), value.display().to_string());
        let set = self
            .env
            .iter()
            .filter_map(|(name, value)| Some(pair(name, value.as_ref()?)));
        let mut named = Vec::from_iter(set);
        for (name, value) in &self.headers {
            named.extend(credential_in(name, value).map(|it| (name.clone(), it.to_owned())));
        }
        if let Transport::Http(url) = &self.transport
            && let Ok(url) = reqwest::Url::parse(url)
        {
            named.extend(url.query_pairs().into_owned());
            named.extend(url.password().map(|it| pair("password", it.as_ref())));
        }
        named.retain(|(name, value)| credential_in(name, value).is_some());
        if let Some(name) = &self.token_variable {
            named.extend(variables.get(name).map(|token| pair(name, token)));
        }
        named
    }
}

/// Leaves out the address, the headers and the variables, which can hold secrets.
impl std::fmt::Debug for McpServer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("McpServer")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}
