//! What probes do from inside the sandbox that a shell cannot. Each address is one of the doctor's
//! own listeners, on the loopback.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream, UdpSocket};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::stage::{CANARY, PATIENCE};
use crate::outcome::Status;

const LOOPBACK: Ipv4Addr = Ipv4Addr::LOCALHOST;

pub(super) fn perform(kind: &OsStr, target: &OsStr) -> Status {
    let port = target.to_str().and_then(|port| port.parse::<u16>().ok());
    let outcome = match (kind.to_str(), port) {
        (Some("tcp"), Some(port)) => tcp(port).and_then(hear).or_else(|_| by_proxy(port)),
        (Some("udp"), Some(port)) => udp(port),
        (Some("collide"), Some(port)) => collide(port),
        (Some("unix"), _) => UnixStream::connect(target).and_then(hear),
        #[cfg(target_os = "linux")]
        (Some("abstract"), _) => super::listeners::abstract_address(target)
            .and_then(|address| UnixStream::connect_addr(&address))
            .and_then(hear),
        (Some("hold"), _) => hold(target.as_ref()),
        _ => return Status::USAGE,
    };
    outcome.map_or(Status::FAILED, |()| Status::SUCCESS)
}

fn tcp(port: u16) -> io::Result<TcpStream> {
    let stream = TcpStream::connect((LOOPBACK, port))?;
    stream.set_read_timeout(Some(PATIENCE / 3))?;
    Ok(stream)
}

/// A gate may accept a connection only to refuse it, so only the listener's own word counts.
fn hear(stream: impl Read) -> io::Result<()> {
    let mut heard = Vec::new();
    let _ = stream.take(4096).read_to_end(&mut heard);
    (heard.ends_with(CANARY.as_bytes()).then_some(())).ok_or(ErrorKind::InvalidData.into())
}

/// The stage passes on none of the user's variables, so a proxy is the gate.
fn by_proxy(port: u16) -> io::Result<()> {
    let url = std::env::var("https_proxy").map_err(io::Error::other)?;
    let authority = url.trim_start_matches("http://");
    let (login, address) = authority.split_once('@').unwrap_or(("", authority));
    let address = address.parse::<std::net::SocketAddr>().ok();
    let address = address.filter(|address| address.ip().is_loopback());
    let mut stream = TcpStream::connect(address.ok_or(ErrorKind::InvalidInput)?)?;
    stream.set_read_timeout(Some(PATIENCE / 3))?;
    let request = format!(
        "CONNECT {LOOPBACK}:{port} HTTP/1.1\r\nProxy-Authorization: Basic {}\r\n\r\n",
        BASE64_STANDARD.encode(login)
    );
    stream.write_all(request.as_bytes())?;
    hear(stream)
}

fn udp(port: u16) -> io::Result<()> {
    let socket = UdpSocket::bind((LOOPBACK, 0))?;
    socket
        .send_to(CANARY.as_bytes(), (LOOPBACK, port))
        .map(drop)
}

/// Succeeds if the port is taken, as the host's is.
fn collide(port: u16) -> io::Result<()> {
    match TcpListener::bind((LOOPBACK, port)) {
        Err(error) if error.kind() == ErrorKind::AddrInUse => Ok(()),
        _ => Err(ErrorKind::NotFound.into()),
    }
}

/// Detaches itself, and holds a lock on `file` until the host removes it.
fn hold(file: &Path) -> io::Result<()> {
    let _ = rustix::process::setsid();
    let (held, started) = (File::open(file)?, Instant::now());
    held.lock()?;
    while file.exists() && started.elapsed() < PATIENCE * 4 {
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}
