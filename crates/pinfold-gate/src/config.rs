//! What a gate is made from.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use pinfold_policy::{Paths, Source, Variables};
use pinfold_sandbox::HostPorts;
use tokio::net::TcpStream;

use crate::HostRule;

/// A future that the gate runs on its own thread.
pub type BoxFuture<T> = Pin<Box<dyn Future<Output = T> + Send>>;

/// What a gate is made from.
#[derive(Clone)]
pub struct GateConfig {
    /// The destinations that are open from the start.
    pub rules: Vec<(HostRule, Source)>,
    /// Ports of the sandbox that the host's loopback reaches.
    pub publish: Vec<u16>,
    /// Where the host reaches each of those, if not at the same number.
    pub host_ports: Option<HostPorts>,
    /// Unix sockets of the host that commands may use.
    pub sockets: Vec<PathBuf>,
    /// Whether commands may use the user's ssh agent.
    pub ssh_agent: bool,
    /// The user's variables, unfiltered: proxies, certificates, mirrors, the home folder.
    pub variables: Variables,
    /// The path policy. The gate takes no configuration from a file that commands can write.
    pub paths: Option<Paths>,
    /// How long a client may take over a proxy request or a TLS ClientHello.
    pub request_timeout: Duration,
    /// The host's resolver and sockets.
    pub network: Arc<dyn HostNetwork>,
}

impl Default for GateConfig {
    fn default() -> Self {
        Self {
            rules: Vec::new(),
            publish: Vec::new(),
            host_ports: None,
            sockets: Vec::new(),
            ssh_agent: false,
            variables: Variables::default(),
            paths: None,
            request_timeout: Duration::from_secs(30),
            network: Arc::new(SystemNetwork),
        }
    }
}

/// The two things that the gate asks of the host's network. It judges the addresses in between.
pub trait HostNetwork: Send + Sync {
    /// The addresses of a name that is allowed.
    fn resolve(&self, name: &str) -> BoxFuture<io::Result<Vec<IpAddr>>>;

    /// Connects to an address that has been judged.
    fn connect(&self, address: SocketAddr) -> BoxFuture<io::Result<TcpStream>>;
}

/// The system's resolver and sockets.
#[derive(Clone, Copy, Debug)]
pub struct SystemNetwork;

impl HostNetwork for SystemNetwork {
    fn resolve(&self, name: &str) -> BoxFuture<io::Result<Vec<IpAddr>>> {
        let name = name.to_owned();
        Box::pin(async move {
            let found = tokio::net::lookup_host((name, 0)).await?;
            Ok(found.map(|address| address.ip()).collect())
        })
    }

    fn connect(&self, address: SocketAddr) -> BoxFuture<io::Result<TcpStream>> {
        Box::pin(TcpStream::connect(address))
    }
}
