//! TCP and UDP on the host's loopback, which stands in for a private one.
//!
//! Every socket is tied to the loopback device. It reaches the ports that its own session holds, and
//! any other TCP connection is handed to the gateway.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use rustix::io::{Errno, Result};
use rustix::net::SocketType;
use rustix::net::sockopt::{self, Timeout};

use super::Broker;
use super::sockets::{Peer, Socket, family};
use crate::monitor::errno;
use crate::sys::notify;

/// A handshake on the loopback is over before `connect` returns, unless a packet filter drops it.
const HANDSHAKE: Duration = Duration::from_secs(5);

/// Where a TCP connection goes.
pub(super) enum Route {
    /// To the session's own server. It has yet to be made.
    Direct(Peer),
    /// To the gateway. It has been made, and the caller's `connect` gives this.
    Gated(Result<i64>),
}

impl Broker {
    pub(super) fn bind_inet(&self, socket: &Socket, address: &[u8]) -> Result<()> {
        let mut address = decode(address)?;
        if !is_local(address.ip()) {
            return Err(Errno::ADDRNOTAVAIL);
        }
        if let Some(ports) = &self.session.context.config.host_ports
            && socket.kind == SocketType::STREAM
            && address.port() != 0
        {
            address.set_port(ports.pick(address.port()).map_err(errno)?);
            sockopt::set_socket_reuseaddr(&socket.fd, true)?;
        }
        // With `SO_REUSEPORT`, it would take a share of a host program's traffic.
        if address.port() != 0 && self.ports.holders(socket.kind, address.port())?.is_none() {
            return Err(Errno::ADDRINUSE);
        }
        tie(socket)?;
        let bind = || rustix::net::bind(&socket.fd, &address);
        match socket.kind {
            SocketType::STREAM => bind(),
            _ => self
                .ports
                .take(socket, || bind().and_then(|()| port(socket))),
        }
    }

    pub(super) fn listen_inet(&self, socket: &Socket, backlog: i32) -> Result<()> {
        tie(socket)?;
        let bound = port(socket)?;
        if bound != 0 && self.ports.holders(socket.kind, bound)?.is_none() {
            return Err(Errno::ADDRINUSE);
        }
        let listen = || rustix::net::listen(&socket.fd, backlog);
        (self.ports).take(socket, || listen().and_then(|()| port(socket)))
    }

    pub(super) fn connect_stream(&self, socket: &Socket, address: &[u8]) -> Result<Route> {
        let destination = decode(address)?;
        // Programs connect a second time to learn how the first went.
        if let Ok(Some(peer)) = rustix::net::getpeername(&socket.fd) {
            return Ok(Route::Direct(encode(peer.try_into()?).into()));
        }
        tie(socket)?;
        let ports = self.session.context.config.host_ports.as_ref();
        let moved = ports.and_then(|it| it.get(destination.port()));
        let own = SocketAddr::new(destination.ip(), moved.unwrap_or(destination.port()));
        if self.serves(socket.kind, own)? {
            return Ok(Route::Direct(encode(own).into()));
        }
        let refusal = refusal(destination);
        let network = &self.session.context.config.network;
        let gateway = network.gateway().ok_or(refusal)?;
        let (stream, outcome) = intercept(socket, destination)?;
        let destination = SocketAddr::new(destination.ip().to_canonical(), destination.port());
        if gateway.serve(stream, destination).is_err() {
            rustix::net::connect_unspec(&socket.fd)?;
            let _ = sockopt::socket_error(&socket.fd);
            return Err(Errno::CONNREFUSED);
        }
        Ok(Route::Gated(outcome))
    }

    pub(super) fn datagram_peer(&self, socket: &Socket, address: &[u8]) -> Result<Peer> {
        let destination = decode(address)?;
        if !self.serves(socket.kind, destination)? {
            return Err(refusal(destination));
        }
        // The kernel would pick a port unseen, and the answer to that port would be refused.
        if port(socket)? == 0 {
            let any = match SocketAddr::try_from(rustix::net::getsockname(&socket.fd)?)? {
                SocketAddr::V4(_) => IpAddr::from(Ipv4Addr::UNSPECIFIED),
                SocketAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
            };
            self.bind_inet(socket, &encode(SocketAddr::new(any, 0)))?;
        }
        Ok(encode(destination).into())
    }

    /// Whether what is sent to `destination` reaches this session, and nobody else.
    fn serves(&self, kind: SocketType, destination: SocketAddr) -> Result<bool> {
        let address = destination.ip().to_canonical();
        if !is_local(address) || destination.port() == 0 {
            return Ok(false);
        }
        // The gateway gives out the other loopback addresses, so a wildcard does not catch them.
        let is_usual =
            address.is_unspecified() || address.is_ipv6() || address == Ipv4Addr::LOCALHOST;
        let holders = self.ports.holders(kind, destination.port())?;
        Ok((holders.into_iter().flatten()).any(|holder| is_usual || holder.address == address))
    }
}

/// Connects `socket` to the broker. Returns the other end, and what the caller's `connect` gives.
fn intercept(socket: &Socket, destination: SocketAddr) -> Result<(OwnedFd, Result<i64>)> {
    let meeting: IpAddr = match destination.ip() {
        IpAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
        address if address.to_canonical().is_ipv4() => Ipv4Addr::LOCALHOST.to_ipv6_mapped().into(),
        IpAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
    };
    let listener = TcpListener::bind((meeting.to_canonical(), 0)).map_err(errno)?;
    sockopt::set_socket_timeout(&listener, Timeout::Recv, Some(HANDSHAKE))?;
    let meeting = SocketAddr::new(meeting, listener.local_addr().map_err(errno)?.port());
    let outcome = notify::connect(socket.fd.as_fd(), &encode(meeting));
    if outcome != Err(Errno::INPROGRESS) {
        outcome?;
    }
    loop {
        // Any program on the host could have slipped in.
        let (stream, peer) = listener.accept().map_err(errno)?;
        let ours = SocketAddr::try_from(rustix::net::getsockname(&socket.fd)?)?;
        if (peer.ip(), peer.port()) == (ours.ip().to_canonical(), ours.port()) {
            sockopt::set_socket_timeout(&stream, Timeout::Recv, None)?;
            return Ok((stream.into(), outcome));
        }
    }
}

pub(super) fn tie(socket: &Socket) -> Result<()> {
    match notify::tie_to_loopback(socket.fd.as_fd()) {
        // It is tied already, and the filter lets no command choose a device.
        Err(Errno::PERM) => Ok(()),
        tied => tied,
    }
}

fn port(socket: &Socket) -> Result<u16> {
    Ok(SocketAddr::try_from(rustix::net::getsockname(&socket.fd)?)?.port())
}

fn is_local(address: IpAddr) -> bool {
    let address = address.to_canonical();
    address.is_loopback() || address.is_unspecified()
}

/// What a machine with only a loopback would say.
fn refusal(destination: SocketAddr) -> Errno {
    match is_local(destination.ip()) {
        true => Errno::CONNREFUSED,
        false => Errno::NETUNREACH,
    }
}

/// Only what this returns is used afterwards, so the kernel cannot read the bytes another way.
fn decode(address: &[u8]) -> Result<SocketAddr> {
    let port = address.get(2..).and_then(<[u8]>::first_chunk);
    let port = u16::from_be_bytes(*port.ok_or(Errno::INVAL)?);
    let ip = match family(address) {
        Some(libc::AF_INET) => address[4..].first_chunk::<4>().map(|&ip| IpAddr::from(ip)),
        Some(libc::AF_INET6) => {
            (address.get(8..).and_then(<[u8]>::first_chunk::<16>)).map(|&ip| ip.into())
        }
        _ => return Err(Errno::AFNOSUPPORT),
    };
    Ok(SocketAddr::new(ip.ok_or(Errno::INVAL)?, port))
}

fn encode(address: SocketAddr) -> Vec<u8> {
    let start =
        |family: i32| [(family as u16).to_ne_bytes(), address.port().to_be_bytes()].concat();
    match address.ip() {
        IpAddr::V4(ip) => [&start(libc::AF_INET)[..], &ip.octets(), &[0; 8]].concat(),
        IpAddr::V6(ip) => [&start(libc::AF_INET6)[..], &[0; 4], &ip.octets(), &[0; 4]].concat(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_survives_the_round_trip_and_a_short_one_is_refused() {
        for address in ["127.0.0.1:80", "[::1]:443", "[::ffff:192.0.2.1]:65535"] {
            let address: SocketAddr = address.parse().unwrap();
            let bytes = encode(address);
            assert_eq!(decode(&bytes), Ok(address));
            assert!((0..8).all(|length| decode(&bytes[..length]).is_err()));
        }
    }

    #[test]
    fn only_the_loopback_is_local_however_it_is_spelled() {
        let is = |address: &str| is_local(address.parse().unwrap());
        let local = [
            "127.0.0.1",
            "127.9.9.9",
            "0.0.0.0",
            "::",
            "::1",
            "::ffff:127.0.0.1",
        ];
        let other = [
            "192.0.2.1",
            "::ffff:192.0.2.1",
            "::127.0.0.1",
            "fe80::1",
            "224.0.0.1",
        ];
        assert!(local.into_iter().all(is) && !other.into_iter().any(is));
    }
}
