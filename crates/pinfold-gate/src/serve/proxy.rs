//! The proxy that commands find in their variables: HTTP, `CONNECT` and SOCKS5 on one port.

use std::io;
use std::sync::Arc;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::message::{Forward, Request, read_head};
use super::relay::is_reset;
use super::socks::{self, Reply};
use super::{Connector, Failure, Inbound, LINGER, Link, Opened, http};
use crate::admission::Admission;
use crate::loopback::Namespace;
use crate::rules::{Destination, Host};

pub(crate) struct Proxy {
    pub(crate) connector: Arc<Connector>,
    /// Set when it listens on the host, where other programs can reach it.
    pub(crate) password: Option<String>,
    /// Set when the sandbox has a loopback of its own.
    pub(crate) namespace: Option<Namespace>,
}

enum Protocol {
    Socks,
    Connect,
    Http(Forward),
}

impl Protocol {
    fn inbound(&self) -> Inbound {
        match self {
            Self::Socks => Inbound::Socket,
            Self::Connect => Inbound::Connect,
            Self::Http(_) => Inbound::Request,
        }
    }
}

/// A connection whose requests have to be read, with what the client has sent so far.
struct Handover(Vec<u8>, Link, Destination, Inbound);

impl Proxy {
    pub(crate) async fn serve(self: Arc<Self>, mut client: TcpStream) {
        match self.serve_request(&mut client).await {
            Ok(Some(Handover(early, link, to, inbound))) => {
                let connector = self.connector.clone();
                return Box::pin(connector.inspect(client, early, link, to, inbound)).await;
            }
            Ok(None) => {}
            Err(error) => tracing::debug!("a proxy request failed: {error}"),
        }
        if is_reset(&client) {
            return;
        }
        // Closing with bytes unread would reset the connection, and could lose the answer.
        let _ = client.shutdown().await;
        let _ = timeout(LINGER, tokio::io::copy(&mut client, &mut tokio::io::sink())).await;
    }

    async fn serve_request(&self, client: &mut TcpStream) -> io::Result<Option<Handover>> {
        let mut reader = BufReader::new(&mut *client);
        let limit = self.connector.request_timeout;
        let (asked, protocol) = timeout(limit, self.read_request(&mut reader)).await??;
        let mut early = reader.buffer().to_vec();
        drop(reader);

        let to = match asked.host {
            Host::Address(address) => self.connector.destination((address, asked.port).into()),
            _ => asked,
        };
        let opened = match self.open(client, &to, &protocol).await {
            Ok(opened) => opened,
            Err(failure) => {
                return explain(&self.connector.admission, client, &to, &protocol, failure)
                    .await
                    .map(|()| None);
            }
        };
        match &protocol {
            Protocol::Http(_) => {}
            Protocol::Connect => client.write_all(b"HTTP/1.1 200 Connected\r\n\r\n").await?,
            Protocol::Socks => Reply::Connected.send(client).await?,
        }
        match (opened, &protocol) {
            (Opened::Inspected(link), _) => {
                if let Protocol::Http(request) = &protocol {
                    early.splice(..0, request.head(&to, None));
                }
                return Ok(Some(Handover(early, link, to, protocol.inbound())));
            }
            (Opened::Whole(link), Protocol::Http(request)) => {
                for (name, text) in request.headers() {
                    self.connector.admission.report_strays(&to, name, text);
                }
                http::exchange(client, &early, request, &to, link).await?;
            }
            (Opened::Whole(link), _) => {
                self.connector.tunnel(client, early, link.stream, &to).await
            }
        }
        Ok(None)
    }

    async fn read_request(
        &self,
        client: &mut BufReader<&mut TcpStream>,
    ) -> io::Result<(Destination, Protocol)> {
        let password = self.password.as_ref().map(String::as_bytes);
        let accepts = password.map(|password| move |given: &[u8]| same_secret(given, password));
        if client.fill_buf().await?.first() == Some(&socks::VERSION) {
            return Ok((socks::accept(client, accepts).await?, Protocol::Socks));
        }
        let is_welcome = |given: Option<&[u8]>| accepts.is_none_or(|it| given.is_some_and(it));
        let request = read_head(client).await.and_then(|it| Request::parse(&it));
        let (status, error) = match request {
            Ok(request) if is_welcome(request.password.as_deref()) => {
                let protocol = request.forward.map_or(Protocol::Connect, Protocol::Http);
                return Ok((request.destination, protocol));
            }
            Ok(_) => (
                "407 Proxy Authentication Required",
                io::Error::other("this proxy is another program's"),
            ),
            Err(error) => ("400 Bad Request", error),
        };
        http::reply(client, status, &error.to_string()).await?;
        Err(error)
    }

    async fn open(
        &self,
        client: &TcpStream,
        to: &Destination,
        protocol: &Protocol,
    ) -> Result<Opened, Failure> {
        // Not every client heeds NO_PROXY, and ports without a rule are the sandbox's own.
        if let Some(namespace) = &self.namespace
            && to.host == Host::Localhost
            && !self.connector.admission.judge(to).is_allowed()
            && let Ok(stream) = namespace.connect(to.port).await
        {
            return Ok(Opened::Whole(Link {
                stream,
                proxy_headers: None,
            }));
        }
        self.connector.open(client, to, protocol.inbound()).await
    }
}

async fn explain(
    admission: &Admission,
    client: &mut TcpStream,
    to: &Destination,
    protocol: &Protocol,
    failure: Failure,
) -> io::Result<()> {
    match (failure, protocol) {
        (Failure::ClientLeft, _) => Ok(()),
        (Failure::Refused(_), Protocol::Socks) => Reply::NotAllowed.send(client).await,
        (Failure::Unreachable(_), Protocol::Socks) => Reply::Unreachable.send(client).await,
        (Failure::Refused(decision), _) => {
            http::reply(client, "403 Forbidden", &admission.explain(&decision)).await
        }
        (Failure::Unreachable(error), _) => {
            let text = format!("cannot reach {to}: {error}");
            http::reply(client, "502 Bad Gateway", &text).await
        }
    }
}

/// Takes the same time wherever they differ.
fn same_secret(given: &[u8], secret: &[u8]) -> bool {
    let difference = std::iter::zip(given, secret).fold(0, |seen, (a, b)| seen | (a ^ b));
    given.len() == secret.len() && std::hint::black_box(difference) == 0
}
