//! A transparent proxy, for clients that know of no proxy, whatever address and port they want.
//!
//! With the routes of [`route`], such a connection's SYN goes unanswered, and a raw socket sees it.
//! To refuse, the proxy answers with a reset. To let it in, the proxy listens on that very address
//! and port, and sends the SYN again. No other packet passes through here.

use std::collections::HashSet;
use std::io::{self, Read};
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pinfold_policy::lock;
use pinfold_policy::notice::Cause;
use pinfold_sandbox::SocketKind;
use rustix::net::AddressFamily;
use socket2::{Domain, SockRef, Socket, Type};
use tokio::io::Interest;
use tokio::net::UdpSocket;
use tokio::time::timeout;

use super::packet::{self, Packet, Syn};
use super::route;
use crate::loopback::{Namespace, kind};
use crate::notices::Incident;
use crate::rules::Destination;
use crate::scope::Scope;
use crate::serve::Connector;

/// A listener keeps the sandbox's own servers from taking its port on all addresses, so it closes
/// when it has been idle for this long.
const LISTENER_IDLE: Duration = Duration::from_secs(2);
const MAX_LISTENERS: usize = 512;

const QUEUE_BYTES: usize = 1 << 20;

/// More than fit in the queue, yet finite, so that a flood cannot keep a reader for ever.
const MAX_QUEUED: usize = 8192;

/// The raw socket and the routing socket that [`start`] takes.
pub(super) fn sockets() -> [SocketKind; 2] {
    let netlink = Domain::from(i32::from(AddressFamily::NETLINK.as_raw()));
    [
        kind(Domain::IPV4, Type::RAW, packet::TCP.into()),
        kind(netlink, Type::RAW, 0),
    ]
}

/// Without it less is reachable, not more, so a failure to start is only a notice.
pub(super) fn start(
    connector: &Arc<Connector>,
    namespace: &Namespace,
    scope: &Scope,
    next_socket: impl FnMut() -> io::Result<Socket>,
) -> Option<Arc<TransparentProxy>> {
    let report = |error: &io::Error| {
        let cause = Cause::NoTransparentProxy(error.to_string());
        connector.admission.report(Incident::Limit(cause.into()));
    };
    let proxy = Arc::new(TransparentProxy {
        raw: capture(scope, next_socket).inspect_err(report).ok()?,
        connector: connector.clone(),
        namespace: namespace.clone(),
        scope: scope.clone(),
        listening: Arc::default(),
    });
    scope.spawn(proxy.clone().watch());
    Some(proxy)
}

fn capture(
    scope: &Scope,
    mut next_socket: impl FnMut() -> io::Result<Socket>,
) -> io::Result<UdpSocket> {
    let (raw, netlink) = (next_socket()?, next_socket()?);
    raw.attach_filter(&packet::FILTER)?;
    raw.set_header_included_v4(true)?;
    raw.set_recv_buffer_size(QUEUE_BYTES)?;
    raw.set_nonblocking(true)?;
    let raw = scope.register(|| UdpSocket::from_std(raw.into()))?;
    route::capture_tcp(&netlink)?;
    Ok(raw)
}

pub(super) struct TransparentProxy {
    connector: Arc<Connector>,
    namespace: Namespace,
    scope: Scope,
    /// Not UDP, but it is read and written in the same way.
    raw: UdpSocket,
    /// Held while a packet is handled, so that catching up waits for the one in hand.
    listening: Arc<Mutex<HashSet<SocketAddrV4>>>,
}

impl TransparentProxy {
    async fn watch(self: Arc<Self>) {
        let next = || self.raw.async_io(Interest::READABLE, || self.handle_one());
        while next().await.is_ok() {
            tokio::task::coop::consume_budget().await;
        }
    }

    pub(super) fn catch_up(&self) {
        let _ = (0..MAX_QUEUED).try_for_each(|_| self.handle_one());
    }

    fn handle_one(&self) -> io::Result<()> {
        let mut listening = lock(&self.listening);
        let mut bytes = [0; packet::MAX_HEADERS];
        // Not through tokio, which reads only what its thread has already heard of.
        let raw = SockRef::from(&self.raw);
        let length = (&*raw).read(&mut bytes)?;
        let admission = &self.connector.admission;
        match Packet::parse(&bytes[..length]) {
            Some(Packet::Syn(syn)) => {
                let reply = match self.lets_in(&syn, &mut listening) {
                    true => syn.repeated(),
                    false => syn.reset(),
                };
                // If this is lost, the client sends its packet again.
                let _ = raw.send_to(&reply, &SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0).into());
            }
            Some(Packet::Reset(at)) if !admission.published().contains(&at.port()) => {
                admission.report(Incident::NobodyListens(SocketAddr::V4(at).into()));
            }
            Some(Packet::Reset(_)) | None => {}
        }
        Ok(())
    }

    /// Letting a connection in decides nothing: it is judged, or asked about, once accepted.
    fn lets_in(&self, syn: &Syn, listening: &mut HashSet<SocketAddrV4>) -> bool {
        if listening.contains(&syn.to) {
            return true;
        }
        let admission = &self.connector.admission;
        let destination = self.connector.destination(syn.to.into());
        if admission.refuse_at_once(&destination) {
            return false;
        }
        let listened = match listening.len() < MAX_LISTENERS {
            true => self.listen(syn.to, destination.clone()),
            false => Err(io::Error::other("too many destinations are in use at once")),
        };
        let decision = admission.judge(&destination);
        match listened {
            Ok(()) => return listening.insert(syn.to),
            Err(_) if !decision.is_allowed() => admission.record(&decision),
            Err(error) => {
                let cause = match error.kind() {
                    io::ErrorKind::AddrInUse => Cause::PortTaken,
                    _ => Cause::Unreachable(error.to_string()),
                };
                admission.report(Incident::Failed(destination, cause));
            }
        }
        false
    }

    fn listen(&self, address: SocketAddrV4, destination: Destination) -> io::Result<()> {
        let socket = self.namespace.tcp_socket((*address.ip()).into())?;
        socket.set_ip_transparent_v4(true)?;
        socket.set_reuse_address(true)?;
        socket.bind(&address.into())?;
        let listener = self.scope.listener(socket)?;

        let (connector, scope) = (self.connector.clone(), self.scope.clone());
        let listening = self.listening.clone();
        self.scope.spawn(async move {
            let serve = |client| connector.clone().direct(client, destination.clone());
            let next = || timeout(LISTENER_IDLE, scope.accept(&listener, &serve));
            while next().await.is_ok() || scope.is_full() {}
            let mut listening = lock(&listening);
            drop(listener);
            listening.remove(&address);
        });
        Ok(())
    }
}
