//! Which of the host's ports the session holds. The kernel is asked each time, since a port that a
//! command has given up may be a host program's by now.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Mutex;

use rustix::io::{Errno, Result};
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink, sockopt};

use super::sockets::Socket;
use crate::lock;

/// The cookies of the sockets that commands have bound, by kind and port.
#[derive(Default)]
pub(super) struct Ports(Mutex<HashMap<(SocketType, u16), Vec<u64>>>);

/// A socket that receives what is sent to a port.
pub(super) struct Holder {
    pub(super) address: IpAddr,
    cookie: u64,
}

impl Ports {
    /// Runs `take`, which makes `socket` receive on a port, and records that port.
    pub(super) fn take(&self, socket: &Socket, take: impl FnOnce() -> Result<u16>) -> Result<()> {
        let mut ours = lock(&self.0);
        let port = take()?;
        let holders = holders(socket.kind, port)?;
        let cookies = ours.entry((socket.kind, port)).or_default();
        cookies.push(sockopt::socket_cookie(&socket.fd)?);
        cookies.retain(|&cookie| holders.iter().any(|holder| holder.cookie == cookie));
        cookies.dedup();
        Ok(())
    }

    /// The sockets on a port. `None` if any of them is not the session's.
    pub(super) fn holders(&self, kind: SocketType, port: u16) -> Result<Option<Vec<Holder>>> {
        let ours = lock(&self.0);
        let cookies = ours.get(&(kind, port)).map_or(&[][..], Vec::as_slice);
        let holders = holders(kind, port)?;
        let are_ours = holders.iter().all(|it| cookies.contains(&it.cookie));
        Ok(are_ours.then_some(holders))
    }
}

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const TCP_LISTEN: u32 = 10;

/// The length of an `nlmsghdr`.
const HEADER: usize = 16;

/// Asks `sock_diag(7)`.
fn holders(kind: SocketType, port: u16) -> Result<Vec<Holder>> {
    let kernel = rustix::net::socket_with(
        AddressFamily::NETLINK,
        SocketType::RAW,
        SocketFlags::CLOEXEC,
        Some(netlink::SOCK_DIAG),
    )?;
    let mut holders = Vec::new();
    let mut buffer = vec![0; 32 << 10];
    for family in [libc::AF_INET, libc::AF_INET6] {
        rustix::net::send(&kernel, &request(family, kind, port), SendFlags::empty())?;
        'dump: loop {
            let receive = || rustix::net::recv(&kernel, &mut buffer[..], RecvFlags::empty());
            let (length, _) = rustix::io::retry_on_intr(receive)?;
            let mut rest = &buffer[..length];
            while !rest.is_empty() {
                let length = u32::from_ne_bytes(field(rest, 0)?) as usize;
                let body = rest.get(HEADER..length).ok_or(Errno::PROTO)?;
                match u16::from_ne_bytes(field(rest, 4)?) {
                    SOCK_DIAG_BY_FAMILY if u16::from_be_bytes(field(body, 4)?) == port => {
                        holders.push(holder(body)?);
                    }
                    SOCK_DIAG_BY_FAMILY => {}
                    // The end of a dump and an error both carry a status.
                    _ if i32::from_ne_bytes(field(body, 0)?) >= 0 => break 'dump,
                    _ => return Err(Errno::PROTONOSUPPORT),
                }
                rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
            }
        }
    }
    Ok(holders)
}

/// An `nlmsghdr` and an `inet_diag_req_v2`.
fn request(family: i32, kind: SocketType, port: u16) -> [u8; 72] {
    let (protocol, states) = match kind {
        SocketType::STREAM => (libc::IPPROTO_TCP, 1 << TCP_LISTEN),
        _ => (libc::IPPROTO_UDP, u32::MAX),
    };
    let flags = (libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16;
    let mut request = [0; 72];
    request[..4].copy_from_slice(&72u32.to_ne_bytes());
    request[4..6].copy_from_slice(&SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    request[6..8].copy_from_slice(&flags.to_ne_bytes());
    request[HEADER..][..2].copy_from_slice(&[family as u8, protocol as u8]);
    request[HEADER + 4..][..4].copy_from_slice(&states.to_ne_bytes());
    request[HEADER + 8..][..2].copy_from_slice(&port.to_be_bytes());
    request
}

/// Reads an `inet_diag_msg`.
fn holder(message: &[u8]) -> Result<Holder> {
    let address = match i32::from(field::<1>(message, 0)?[0]) {
        libc::AF_INET => Ipv4Addr::from(field::<4>(message, 8)?).into(),
        _ => Ipv6Addr::from(field::<16>(message, 8)?).to_canonical(),
    };
    // Its low half comes first, as on every architecture that has a filter.
    let cookie = u64::from_le_bytes(field(message, 44)?);
    Ok(Holder { address, cookie })
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> Result<[u8; N]> {
    let field = bytes.get(at..).and_then(<[u8]>::first_chunk);
    field.copied().ok_or(Errno::PROTO)
}
