//! The host's ports that stand for a sandbox's, so that several sandboxes can all use one number.

use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::{self, AddressFamily, SocketType};

use crate::lock;

/// Gives each TCP port of a sandbox a free one of the host. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct HostPorts(Arc<Mutex<HashMap<u16, Picked>>>);

#[derive(Debug)]
struct Picked {
    port: u16,
    /// Bound and not listening: nobody else is given the port, and `SO_REUSEADDR` can take it.
    _reserved: Option<OwnedFd>,
}

impl HostPorts {
    /// The host's port for `port`. The first call picks it.
    pub fn pick(&self, port: u16) -> io::Result<u16> {
        let mut all = lock(&self.0);
        if let Some(picked) = all.get(&port) {
            return Ok(picked.port);
        }
        let socket = net::socket(AddressFamily::INET, SocketType::STREAM, None)?;
        fcntl_setfd(&socket, FdFlags::CLOEXEC)?;
        net::bind(&socket, &SocketAddr::from((Ipv4Addr::LOCALHOST, 0)))?;
        net::sockopt::set_socket_reuseaddr(&socket, true)?;
        let picked = Picked {
            port: SocketAddr::try_from(net::getsockname(&socket)?)?.port(),
            _reserved: Some(socket),
        };
        Ok(all.entry(port).or_insert(picked).port)
    }

    /// The host's port for `port`, if it has one.
    pub fn get(&self, port: u16) -> Option<u16> {
        lock(&self.0).get(&port).map(|it| it.port)
    }

    /// Lets `port` stand for itself, since something on the host expects that very number.
    pub fn keep(&self, port: u16) {
        let _reserved = None;
        (lock(&self.0).entry(port)).or_insert(Picked { port, _reserved });
    }
}
