//! The gate as a sandbox sees it.

use std::fs::File;
use std::io::{self, Read};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;

use pinfold_sandbox::{Gateway, Guard, Loopback};
use tokio::net::TcpStream;
use tokio_util::sync::DropGuard;

use crate::inside::{self, Inside};
use crate::publish::Published;
use crate::scope::Scope;
use crate::serve::{self, Proxy, USER_NAME};
use crate::{Gate, environment, lock, names};

impl Gateway for Gate {
    fn files(&self) -> Vec<(PathBuf, Vec<u8>)> {
        environment::files(&self.0)
    }

    fn variables(&self) -> Vec<(String, String)> {
        let host_proxy = lock(&self.0.host_proxy).upgrade();
        let mut variables = match host_proxy {
            Some(proxy) => {
                let HostProxy {
                    password, address, ..
                } = &*proxy;
                let authority = format!("{USER_NAME}:{password}@{address}");
                let mut variables = environment::proxy_variables(&self.0.user, &authority);
                // Here `localhost` is the host's, and only the proxy leads to its allowed ports.
                for (name, value) in &mut variables {
                    if name.eq_ignore_ascii_case("NO_PROXY") {
                        value.clear();
                    }
                }
                variables
            }
            None => {
                let mut variables =
                    environment::proxy_variables(&self.0.user, &inside::PROXY.to_string());
                variables.extend(environment::certificate_variables(&self.0));
                variables
            }
        };
        variables.extend(lock(&self.0.policy).mirror_variables());
        variables.extend(self.0.host_sockets.variables());
        variables
    }

    fn attach(&self, network: Arc<dyn Loopback>) -> io::Result<Guard> {
        let mut published = lock(&self.0.published);
        if published.is_none() && !self.0.publish.is_empty() {
            *published = Some(Published::start(&self.0.publish, &self.0.sandboxes)?);
        }
        drop(published);
        Inside::start(self, network)
    }

    fn serve(&self, stream: OwnedFd, address: SocketAddr) -> io::Result<()> {
        let scope = self.scope_for_streams()?;
        let stream = std::net::TcpStream::from(stream);
        stream.set_nonblocking(true)?;
        let client = scope.register(|| TcpStream::from_std(stream))?;
        let gate = self.clone();
        if address == inside::PROXY.into() {
            let proxy = Arc::new(Proxy {
                gate,
                password: None,
                inside: None,
            });
            scope.start(client, |client| proxy.serve(client));
        } else if address == inside::RESOLVER.into() {
            scope.start(client, |client| names::answer_stream(gate, client));
        } else {
            let destination = lock(&self.0.names).destination(address);
            if self.refuse_at_once(&destination) {
                return Err(io::ErrorKind::ConnectionRefused.into());
            }
            scope.start(client, |client| serve::direct(gate, client, destination));
        }
        Ok(())
    }

    fn listen_on_host(&self) -> io::Result<(u16, Guard)> {
        let mut shared = lock(&self.0.host_proxy);
        let proxy = match shared.upgrade() {
            Some(proxy) => proxy,
            None => Arc::new(HostProxy::start(self)?),
        };
        *shared = Arc::downgrade(&proxy);
        Ok((proxy.address.port(), Box::new(proxy)))
    }
}

impl Gate {
    /// Streams that a backend hands over belong to no sandbox here, and end when their client does.
    fn scope_for_streams(&self) -> io::Result<Scope> {
        let mut slot = lock(&self.0.streams);
        let (scope, _) = match &mut *slot {
            Some(running) => running,
            None => slot.insert(Scope::new()?),
        };
        match scope.is_full() {
            true => Err(io::Error::other("too many connections are open")),
            false => Ok(scope.clone()),
        }
    }
}

/// The proxy on the host's loopback, for sandboxes that have none of their own. Any program can
/// connect to it, so it takes a password that only this gate's commands are given.
pub(crate) struct HostProxy {
    address: SocketAddr,
    password: String,
    _running: DropGuard,
}

impl HostProxy {
    fn start(gate: &Gate) -> io::Result<Self> {
        let mut random = [0; 16];
        File::open("/dev/urandom")?.read_exact(&mut random)?;
        let password = format!("{:032x}", u128::from_ne_bytes(random));

        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let address = listener.local_addr()?;
        let (scope, running) = Scope::new()?;
        let proxy = Arc::new(Proxy {
            gate: gate.clone(),
            password: Some(password.clone()),
            inside: None,
        });
        scope.listen(listener.into(), move |client| proxy.clone().serve(client))?;
        Ok(Self {
            address,
            password,
            _running: running,
        })
    }
}
