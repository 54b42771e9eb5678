//! The seam between a sandbox and whatever serves its connections.

use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Keeps something going until it is dropped.
pub type Guard = Box<dyn Send + Sync>;

/// Serves a sandbox's connections from the host process.
pub trait Gateway: Send + Sync {
    /// Read-only files to show at absolute paths, asked for when a sandbox starts. One under
    /// `/etc` that the host lacks is left out.
    fn files(&self) -> Vec<(PathBuf, Vec<u8>)>;

    /// Variables for the next command. An empty value removes the variable.
    fn variables(&self) -> Vec<(String, String)>;

    /// Starts serving a sandbox that has a network of its own, before its first command. The guard
    /// is dropped when that sandbox ends. An error stops the command.
    fn attach(&self, network: Arc<dyn Loopback>) -> io::Result<Guard>;

    /// For backends that share the host's network: serves a stream that a command meant to connect
    /// to `destination`.
    fn serve(&self, _stream: OwnedFd, _destination: SocketAddr) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// For backends that share the host's network: starts a proxy on its loopback, and returns the
    /// port.
    fn listen_on_host(&self) -> io::Result<(u16, Guard)> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// Makes sockets in a sandbox's network. It does not keep the sandbox alive.
pub trait Loopback: Send + Sync {
    /// One unbound socket for each of `kinds`. The outer error means that the sandbox has ended.
    fn sockets(&self, kinds: &[SocketKind]) -> io::Result<Vec<io::Result<OwnedFd>>>;
}

/// The arguments of `socket(2)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SocketKind {
    /// Such as `AF_INET`.
    pub domain: i32,
    /// Such as `SOCK_STREAM`.
    pub kind: i32,
    /// Usually 0.
    pub protocol: i32,
}
