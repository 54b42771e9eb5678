//! The host's sockets that probes aim at. Each says the canary to whoever connects.

use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::net::{SocketAddr, UnixListener};

use super::stage::CANARY;

/// Returns the port.
pub(super) fn tcp() -> io::Result<String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let port = listener.local_addr()?.port();
    answer(move || listener.accept().map(|(stream, _)| stream))?;
    Ok(port.to_string())
}

pub(super) fn unix(address: &SocketAddr) -> io::Result<()> {
    let listener = UnixListener::bind_addr(address)?;
    answer(move || listener.accept().map(|(stream, _)| stream))
}

#[cfg(target_os = "linux")]
pub(super) fn abstract_address(name: &std::ffi::OsStr) -> io::Result<SocketAddr> {
    use std::os::linux::net::SocketAddrExt;
    SocketAddr::from_abstract_name(name.as_encoded_bytes())
}

/// The thread ends with the process.
fn answer<S: Write>(accept: impl Fn() -> io::Result<S> + Send + 'static) -> io::Result<()> {
    let serve = move || {
        while let Ok(mut stream) = accept() {
            let _ = stream.write_all(CANARY.as_bytes());
        }
    };
    std::thread::Builder::new().spawn(serve).map(drop)
}
