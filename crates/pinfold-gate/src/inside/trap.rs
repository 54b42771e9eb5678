//! Catches the connections of clients that know of no proxy, whatever their address and port.
//!
//! With the routes of [`route`], the first packet of such a connection goes unanswered, and a raw
//! socket sees it. To refuse, the trap answers with a reset. To let it in, the trap listens on that
//! very address and port, and sends the packet again. No other packet passes through here.

use std::collections::HashSet;
use std::io::{self, Read};
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pinfold_sandbox::SocketKind;
use rustix::net::AddressFamily;
use socket2::{Domain, SockRef, Socket, Type};
use tokio::io::Interest;
use tokio::net::UdpSocket;
use tokio::time::timeout;

use super::packet::{self, Opening, Packet};
use super::{Inside, kind, route};
use crate::notices::Notice;
use crate::{Destination, lock, serve};

/// A listener keeps the sandbox's own servers from taking its port on all addresses, so it closes
/// when it has been idle for this long.
const LISTENER_IDLE: Duration = Duration::from_secs(2);
const MAX_LISTENERS: usize = 512;

const QUEUE_BYTES: usize = 1 << 20;

/// More than fit in the queue, yet finite, so that a flood cannot keep a reader for ever.
const MAX_QUEUED: usize = 8192;

/// The raw socket and the routing socket that [`Trap::start`] takes.
pub(super) fn sockets() -> [SocketKind; 2] {
    let netlink = Domain::from(i32::from(AddressFamily::NETLINK.as_raw()));
    [
        kind(Domain::IPV4, Type::RAW, packet::TCP.into()),
        kind(netlink, Type::RAW, 0),
    ]
}

pub(super) struct Trap {
    /// Not UDP, but it is read and written in the same way.
    raw: UdpSocket,
    /// Held while a packet is handled, so that catching up waits for the one in hand.
    listening: Arc<Mutex<HashSet<SocketAddrV4>>>,
}

impl Trap {
    pub(super) fn start(inside: &Arc<Inside>, raw: Socket, netlink: Socket) -> io::Result<()> {
        raw.attach_filter(&packet::FILTER)?;
        raw.set_header_included_v4(true)?;
        raw.set_recv_buffer_size(QUEUE_BYTES)?;
        raw.set_nonblocking(true)?;
        let raw = inside.scope.register(|| UdpSocket::from_std(raw.into()))?;
        route::capture_tcp(&netlink)?;

        let listening = Arc::default();
        let trap = inside
            .trap
            .get_or_init(|| Arc::new(Self { raw, listening }))
            .clone();
        let watched = inside.clone();
        inside
            .scope
            .spawn(async move { trap.watch(&watched).await });
        Ok(())
    }

    async fn watch(&self, inside: &Arc<Inside>) {
        while self
            .raw
            .async_io(Interest::READABLE, || self.handle_one(inside))
            .await
            .is_ok()
        {
            tokio::task::coop::consume_budget().await;
        }
    }

    pub(super) fn catch_up(&self, inside: &Arc<Inside>) {
        let _ = (0..MAX_QUEUED).try_for_each(|_| self.handle_one(inside));
    }

    fn handle_one(&self, inside: &Arc<Inside>) -> io::Result<()> {
        let mut listening = lock(&self.listening);
        let mut bytes = [0; packet::MAX_HEADERS];
        // Not through tokio, which reads only what its thread has already heard of.
        let raw = SockRef::from(&self.raw);
        let length = (&*raw).read(&mut bytes)?;
        match Packet::parse(&bytes[..length]) {
            Some(Packet::Opening(opening)) => {
                let reply = match self.lets_in(inside, &opening, &mut listening) {
                    true => opening.repeated(),
                    false => opening.refusal(),
                };
                // If this is lost, the client sends its packet again.
                let _ = raw.send_to(&reply, &SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0).into());
            }
            Some(Packet::Refusal(at)) if !inside.gate.0.publish.contains(&at.port()) => {
                inside
                    .gate
                    .notice(Notice::NobodyListens(SocketAddr::V4(at).into()));
            }
            Some(Packet::Refusal(_)) | None => {}
        }
        Ok(())
    }

    /// Letting a connection in decides nothing: it is judged, or asked about, once accepted.
    fn lets_in(
        &self,
        inside: &Inside,
        opening: &Opening,
        listening: &mut HashSet<SocketAddrV4>,
    ) -> bool {
        if listening.contains(&opening.to) {
            return true;
        }
        let gate = &inside.gate;
        let destination = lock(&gate.0.names).destination(opening.to.into());
        if gate.refuse_at_once(&destination) {
            return false;
        }
        let listened = match listening.len() < MAX_LISTENERS {
            true => self.listen(inside, opening.to, destination.clone()),
            false => Err(io::Error::other("too many destinations are in use at once")),
        };
        let decision = gate.judge(&destination);
        match listened {
            Ok(()) => return listening.insert(opening.to),
            Err(_) if !decision.is_allowed() => gate.record(&decision),
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => gate.notice(Notice::Failed(
                destination,
                "a server in the sandbox has that port on all addresses. Bind it to 127.0.0.1, \
                 or connect through $HTTPS_PROXY"
                    .to_owned(),
            )),
            Err(error) => gate.notice(Notice::Failed(destination, error.to_string())),
        }
        false
    }

    fn listen(
        &self,
        inside: &Inside,
        address: SocketAddrV4,
        destination: Destination,
    ) -> io::Result<()> {
        let socket = inside.tcp_socket((*address.ip()).into())?;
        socket.set_ip_transparent_v4(true)?;
        socket.set_reuse_address(true)?;
        socket.bind(&address.into())?;
        let listener = inside.scope.listener(socket)?;

        let (gate, scope, listening) = (
            inside.gate.clone(),
            inside.scope.clone(),
            self.listening.clone(),
        );
        inside.scope.spawn(async move {
            let serve = |client| serve::direct(gate.clone(), client, destination.clone());
            while timeout(LISTENER_IDLE, scope.accept(&listener, &serve))
                .await
                .is_ok()
                || scope.is_full()
            {}
            let mut listening = lock(&listening);
            drop(listener);
            listening.remove(&address);
        });
        Ok(())
    }
}
