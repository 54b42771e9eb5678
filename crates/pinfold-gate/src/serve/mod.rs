//! The life of one connection: admit it, connect, and relay.

mod dial;
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) mod fuzzing;
mod http;
mod message;
mod proxy;
mod relay;
mod socks;
mod tls;
mod upstream;

use std::io;
use std::pin::pin;
use std::time::Duration;

use tokio::io::{AsyncWriteExt, Interest};
use tokio::net::TcpStream;
use tokio::sync::futures::Notified;

pub(crate) use self::proxy::{Proxy, USER_NAME};
pub(crate) use self::relay::relay;
use self::relay::{Broken, pump, relay_with, reset};
use crate::notices::Notice;
use crate::rules::{Host, Reason};
use crate::{Decision, Destination, Gate};

/// Unread bytes keep a socket readable, so there is no event to wait for.
const HANG_UP_POLL: Duration = Duration::from_millis(100);

/// How a connection came in, which decides the upstream proxy that it goes out by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Entrance {
    /// A plain HTTP request to the proxy.
    Request,
    /// `CONNECT`.
    Connect,
    /// SOCKS, or a client that knows of no proxy.
    Socket,
}

/// A connection to a destination.
struct Link {
    stream: TcpStream,
    /// It ends at the user's HTTP proxy, which takes whole URLs and these extra header lines.
    proxy_headers: Option<String>,
}

enum Failure {
    Refused(Box<Decision>),
    Unreachable(io::Error),
    ClientLeft,
}

/// Serves a client that believes it is connected to `destination` already.
pub(crate) async fn direct(gate: Gate, client: TcpStream, destination: Destination) {
    match open(&gate, &client, &destination, Entrance::Socket).await {
        Ok(link) => tunnel(&gate, &client, Vec::new(), link.stream, &destination).await,
        Err(_) => reset(&client),
    }
}

/// Every connection that leaves the sandbox is made here.
async fn open(
    gate: &Gate,
    client: &TcpStream,
    destination: &Destination,
    entrance: Entrance,
) -> Result<Link, Failure> {
    // Before the question is asked, since the command may end at any moment after that.
    let command_ended = gate.0.command_ended.notified();
    let decision = tokio::select! {
        biased;
        decision = gate.admit(destination) => decision,
        () = gone(gate, client, destination, command_ended) => return Err(Failure::ClientLeft),
    };
    let link = dial::dial(gate, decision, entrance).await;
    if let Err(Failure::Unreachable(error)) = &link {
        gate.notice(Notice::Failed(destination.clone(), error.to_string()));
    }
    link
}

/// Ends when a client that waits for the user's answer has left, so that the question goes too.
async fn gone(
    gate: &Gate,
    client: &TcpStream,
    destination: &Destination,
    command_ended: Notified<'_>,
) {
    let mut byte = [0];
    let mut command_ended = pin!(command_ended);
    tokio::select! {
        biased;
        () = &mut command_ended => {}
        peeked = client.peek(&mut byte) => match peeked {
            // Once it has sent something, closing may only mean that it has no more to say.
            Ok(1..) => command_ended.await,
            _ => return gate.record(&gate.judge(destination)),
        },
    }
    while client
        .ready(Interest::READABLE)
        .await
        .is_ok_and(|ready| !ready.is_read_closed())
    {
        tokio::time::sleep(HANG_UP_POLL).await;
    }
}

/// Relays bytes untouched, once a TLS greeting, if there is one, has named the right host. `early`
/// is what the client has sent already.
async fn tunnel(
    gate: &Gate,
    client: &TcpStream,
    mut early: Vec<u8>,
    mut server: TcpStream,
    destination: &Destination,
) {
    let (from_server, mut to_server) = server.split();
    // The other direction runs meanwhile, since in ssh and SMTP the server speaks first.
    let outward = async {
        if matches!(destination.host, Host::Name(_)) {
            let limit = gate.0.request_timeout;
            if let Err(other) = tls::check_greeting(client, &mut early, destination, limit).await {
                gate.record(&Decision::new(destination, Reason::ServerName(other)));
                return Err(Broken::Source);
            }
        }
        let sent = to_server.write_all(&std::mem::take(&mut early)).await;
        sent.map_err(|_| Broken::Sink)?;
        pump(client, to_server.as_ref()).await
    };
    relay_with(client, from_server.as_ref(), outward).await;
}

fn malformed(what: &'static str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what)
}
