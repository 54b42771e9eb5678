//! The other direction: from the host's loopback to a server in the sandbox.

use std::io;
use std::net::{Shutdown, SocketAddr};

use socket2::{Domain, Socket, Type};
use tokio::net::TcpStream;
use tokio_util::sync::DropGuard;

use crate::inside::Sandboxes;
use crate::loopback::{LOCALHOST, bind_each};
use crate::scope::Scope;
use crate::serve::relay;

/// One port's listeners on the host. They outlast any one sandbox, and end with the gate.
pub(crate) struct Published {
    listeners: Vec<Socket>,
    _running: DropGuard,
}

impl Published {
    pub(crate) fn start(on_host: u16, port: u16, sandboxes: &Sandboxes) -> io::Result<Self> {
        let (scope, running) = Scope::new()?;
        let mut published = Self {
            listeners: Vec::new(),
            _running: running,
        };
        let make = |address| {
            let domain = Domain::for_address(SocketAddr::new(address, port));
            Socket::new(domain, Type::STREAM, None)
        };
        for socket in bind_each(&LOCALHOST, on_host, make)? {
            published.listeners.push(socket.try_clone()?);
            let sandboxes = sandboxes.clone();
            scope.listen(socket, move |client| visit(client, port, sandboxes.clone()))?;
        }
        Ok(published)
    }
}

impl Drop for Published {
    fn drop(&mut self) {
        // Frees the ports now, and not when the gate's thread gets round to it.
        for listener in &self.listeners {
            let _ = listener.shutdown(Shutdown::Both);
        }
    }
}

async fn visit(client: TcpStream, port: u16, sandboxes: Sandboxes) {
    for namespace in sandboxes.namespaces() {
        if let Ok(server) = namespace.connect(port).await {
            return relay(&client, &server).await;
        }
    }
}
