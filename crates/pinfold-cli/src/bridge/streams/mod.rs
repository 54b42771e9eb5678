//! The sandbox's programs and files, whose bytes would be slow as JSON and must not pile up.
//!
//! Each operation is one connection to a unix socket, so the kernel holds back a fast writer, and
//! hanging up kills the program. The package sends the token, and then both sides send
//! [frames](frames). Its first is the [`Operation`], and the bridge's last is `{result}` or
//! `{error}`.

mod frames;
mod operation;
mod process;

use std::io::{self, Read};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use pinfold::Sandbox;
use serde_json::{Value, json};

use self::operation::Operation;
use self::process::Processes;

/// How long a connection may take to show the token.
const PATIENCE: Duration = Duration::from_secs(60);

/// The socket, which is served until the process ends.
pub(crate) struct Streams {
    address: String,
    token: String,
    _folder: Option<tempfile::TempDir>,
}

struct Served {
    sandbox: Sandbox,
    processes: Processes,
    token: String,
}

impl Streams {
    pub(crate) fn serve(sandbox: Sandbox) -> io::Result<Self> {
        let (listener, address, _folder) = listen()?;
        let token = random_word();
        let served = Arc::new(Served {
            sandbox,
            processes: Processes::default(),
            token: token.clone(),
        });
        thread::Builder::new().spawn(move || accept(&listener, &served))?;
        Ok(Self {
            address,
            token,
            _folder,
        })
    }

    pub(crate) fn describe(&self) -> Value {
        json!({ "address": self.address, "token": self.token })
    }
}

fn accept(listener: &UnixListener, served: &Arc<Served>) {
    for connection in listener.incoming() {
        match connection {
            Ok(socket) if is_this_user(&socket) => {
                let served = Arc::clone(served);
                // Without a thread the connection closes, which the package reports.
                let _ = thread::Builder::new().spawn(move || served.answer(&socket));
            }
            Ok(_) => {}
            // Out of descriptors, until another operation ends.
            Err(_) => thread::sleep(Duration::from_millis(10)),
        }
    }
}

impl Served {
    fn answer(&self, mut socket: &UnixStream) -> io::Result<()> {
        let mut token = vec![0; self.token.len()];
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.read_exact(&mut token)?;
        if token != self.token.as_bytes() {
            return Ok(());
        }
        socket.set_read_timeout(None)?;
        Operation::answer(socket, &self.sandbox, &self.processes)
    }
}

fn random_word() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

/// An abstract name, which no command can replace and which a kill cannot leave behind.
#[cfg(target_os = "linux")]
fn listen() -> io::Result<(UnixListener, String, Option<tempfile::TempDir>)> {
    use std::os::linux::net::SocketAddrExt;
    // It fills the whole address, since some versions of Node pad a shorter one.
    let name = format!("pinfold-{:-<99}", random_word());
    let address = std::os::unix::net::SocketAddr::from_abstract_name(&name)?;
    Ok((
        UnixListener::bind_addr(&address)?,
        format!("\0{name}"),
        None,
    ))
}

#[cfg(target_os = "linux")]
fn is_this_user(socket: &UnixStream) -> bool {
    rustix::net::sockopt::socket_peercred(socket)
        .is_ok_and(|it| it.uid == rustix::process::geteuid())
}

#[cfg(not(target_os = "linux"))]
fn listen() -> io::Result<(UnixListener, String, Option<tempfile::TempDir>)> {
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    let folder = tempfile::Builder::new().permissions(private).tempdir()?;
    let path = folder.path().join("socket");
    let address = path.to_string_lossy().into_owned();
    Ok((UnixListener::bind(path)?, address, Some(folder)))
}

/// Nobody else can enter the socket's folder.
#[cfg(not(target_os = "linux"))]
fn is_this_user(_: &UnixStream) -> bool {
    true
}
