//! The gate's sockets in a sandbox that has a network of its own.
//!
//! The sandbox only creates them. This process owns the sandbox's user namespace, which gives it
//! the privileges there to bind them to any address and port.

#[cfg(target_os = "linux")]
pub(crate) mod packet;
#[cfg(target_os = "linux")]
mod route;
#[cfg(target_os = "linux")]
mod trap;

use std::collections::HashSet;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4};
use std::sync::{Arc, Mutex};

use pinfold_sandbox::{Guard, Loopback, SocketKind};
use socket2::{Domain, Socket, Type};
use tokio::net::{TcpSocket, TcpStream, UdpSocket};

use crate::error::{Cause, Error};
use crate::rules::Host;
use crate::scope::Scope;
use crate::serve::{self, Proxy};
use crate::{Destination, Gate, lock};

/// Where the resolver listens.
pub(crate) const RESOLVER: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(127, 0, 0, 53), 53);

/// A port below 1024, so that it takes none which a command's own server might want.
pub(crate) const PROXY: SocketAddrV4 = SocketAddrV4::new(*RESOLVER.ip(), 1023);

pub(crate) const LOCALHOST: [IpAddr; 2] = [
    IpAddr::V4(Ipv4Addr::LOCALHOST),
    IpAddr::V6(Ipv6Addr::LOCALHOST),
];

pub(crate) struct Inside {
    gate: Gate,
    network: Arc<dyn Loopback>,
    scope: Scope,
    /// The ports of the sandbox's loopback that lead to the host's.
    forwarded: Mutex<HashSet<Destination>>,
    #[cfg(target_os = "linux")]
    trap: std::sync::OnceLock<Arc<trap::Trap>>,
}

impl Inside {
    pub(crate) fn start(gate: &Gate, network: Arc<dyn Loopback>) -> io::Result<Guard> {
        let (scope, running) = Scope::new()?;
        let kinds = [
            kind(Domain::IPV4, Type::STREAM, 0),
            kind(Domain::IPV4, Type::DGRAM, 0),
        ];
        #[cfg(target_os = "linux")]
        let kinds: Vec<_> = kinds.into_iter().chain(trap::sockets()).collect();
        let mut made = network.sockets(&kinds)?.into_iter();
        let mut next = || {
            made.next()
                .ok_or(io::ErrorKind::UnexpectedEof)?
                .map(Socket::from)
        };

        let inside = Arc::new(Self {
            gate: gate.clone(),
            network,
            scope,
            forwarded: Mutex::default(),
            #[cfg(target_os = "linux")]
            trap: std::sync::OnceLock::new(),
        });
        inside.start_proxy(next()?)?;
        inside.start_resolver(next()?)?;
        #[cfg(target_os = "linux")]
        if let Err(error) = next().and_then(|raw| trap::Trap::start(&inside, raw, next()?)) {
            // Less is reachable this way, not more.
            gate.notice(crate::notices::Notice::Limit(format!(
                "On this system, only clients that heed the proxy variables can reach hosts \
                 other than localhost ({error})."
            )));
        }

        // Listed first, so that a grant made meanwhile is not missed.
        let attached = gate.0.sandboxes.add(&inside);
        inside.forward_loopback().map_err(io::Error::other)?;
        Ok(Box::new((attached, running)))
    }

    fn start_proxy(self: &Arc<Self>, socket: Socket) -> io::Result<()> {
        socket.bind(&PROXY.into())?;
        let proxy = Arc::new(Proxy {
            gate: self.gate.clone(),
            password: None,
            inside: Some(self.clone()),
        });
        self.scope
            .listen(socket, move |client| proxy.clone().serve(client))
    }

    fn start_resolver(&self, socket: Socket) -> io::Result<()> {
        socket.bind(&RESOLVER.into())?;
        socket.set_nonblocking(true)?;
        let socket = self.scope.register(|| UdpSocket::from_std(socket.into()))?;
        let gate = self.gate.clone();
        self.scope.spawn(async move {
            let mut query = [0; 512];
            while let Ok((length, client)) = socket.recv_from(&mut query).await {
                let reply = lock(&gate.0.names).answer(&query[..length]);
                if let Some(reply) = reply {
                    let _ = socket.send_to(&reply, client).await;
                }
            }
        });
        Ok(())
    }

    /// Listens on each loopback port that a rule names, where that is not done yet.
    pub(crate) fn forward_loopback(&self) -> Result<(), Error> {
        let wanted = lock(&self.gate.0.policy).loopback_destinations();
        let mut forwarded = lock(&self.forwarded);
        for destination in wanted {
            if !forwarded.contains(&destination) {
                self.forward(&destination)
                    .map_err(|error| Cause::Listen(destination.port, error))?;
                forwarded.insert(destination);
            }
        }
        Ok(())
    }

    fn forward(&self, destination: &Destination) -> io::Result<()> {
        let addresses = match &destination.host {
            Host::Address(address) => std::slice::from_ref(address),
            _ => &LOCALHOST,
        };
        for socket in bind_each(addresses, destination.port, |address| {
            self.tcp_socket(address)
        })? {
            let (gate, destination) = (self.gate.clone(), destination.clone());
            self.scope.listen(socket, move |client| {
                serve::direct(gate.clone(), client, destination.clone())
            })?;
        }
        Ok(())
    }

    /// Connects to a server on the sandbox's own `localhost`.
    pub(crate) async fn connect(self: &Arc<Self>, port: u16) -> io::Result<TcpStream> {
        let attempt = async |address| {
            let this = self.clone();
            let socket = tokio::task::spawn_blocking(move || this.tcp_socket(address)).await??;
            socket.set_nonblocking(true)?;
            socket.set_tcp_nodelay(true)?;
            TcpSocket::from_std_stream(socket.into())
                .connect(SocketAddr::new(address, port))
                .await
        };
        match attempt(LOCALHOST[0]).await {
            Ok(stream) => Ok(stream),
            Err(_) => attempt(LOCALHOST[1]).await,
        }
    }

    /// Takes in refusals that the kernel has reported and the gate's thread has not read yet.
    pub(crate) fn catch_up(self: &Arc<Self>) {
        #[cfg(target_os = "linux")]
        if let Some(trap) = self.trap.get() {
            trap.catch_up(self);
        }
    }

    fn tcp_socket(&self, address: IpAddr) -> io::Result<Socket> {
        let domain = Domain::for_address(SocketAddr::new(address, 0));
        let made = self
            .network
            .sockets(&[kind(domain, Type::STREAM, 0)])?
            .pop();
        made.ok_or(io::ErrorKind::UnexpectedEof)?.map(Socket::from)
    }
}

/// Binds a socket to `port` at each address, leaving out IPv6 where the system has none.
pub(crate) fn bind_each(
    addresses: &[IpAddr],
    port: u16,
    make: impl Fn(IpAddr) -> io::Result<Socket>,
) -> io::Result<Vec<Socket>> {
    let mut sockets = Vec::new();
    for &address in addresses {
        let bound = make(address).and_then(|socket| {
            socket.set_reuse_address(true)?;
            socket.bind(&SocketAddr::new(address, port).into())?;
            Ok(socket)
        });
        match bound {
            Err(error) if address.is_ipv6() && error.kind() != io::ErrorKind::AddrInUse => {}
            bound => sockets.push(bound?),
        }
    }
    Ok(sockets)
}

fn kind(domain: Domain, kind: Type, protocol: i32) -> SocketKind {
    SocketKind {
        domain: domain.into(),
        kind: kind.into(),
        protocol,
    }
}

/// The sandboxes that a gate serves now, oldest first.
#[derive(Clone, Default)]
pub(crate) struct Sandboxes(Arc<Mutex<Vec<Arc<Inside>>>>);

impl Sandboxes {
    pub(crate) fn all(&self) -> Vec<Arc<Inside>> {
        lock(&self.0).clone()
    }

    fn add(&self, inside: &Arc<Inside>) -> Listed {
        lock(&self.0).push(inside.clone());
        Listed(self.clone(), inside.clone())
    }
}

struct Listed(Sandboxes, Arc<Inside>);

impl Drop for Listed {
    fn drop(&mut self) {
        // A sandbox for one command ends before anyone asks for its notices.
        self.1.catch_up();
        lock(&self.0.0).retain(|other| !Arc::ptr_eq(other, &self.1));
    }
}
