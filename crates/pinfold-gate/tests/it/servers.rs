//! Servers on loopback, each on a port that the system picks.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::{Child, Command};
use std::sync::Arc;

pub(crate) fn serve(
    handle: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static,
) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    rustix::net::listen(&listener, 1024).unwrap();
    let address = listener.local_addr().unwrap();
    let handle = Arc::new(handle);
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let handle = handle.clone();
            std::thread::spawn(move || handle(stream));
        }
    });
    address
}

pub(crate) fn echo() -> SocketAddr {
    serve(|stream| {
        io::copy(&mut &stream, &mut &stream)?;
        stream.shutdown(Shutdown::Write)
    })
}

/// Answers each request with what `body` makes of its head, or with 404.
pub(crate) fn http(body: impl Fn(&str) -> Option<Vec<u8>> + Send + Sync + 'static) -> SocketAddr {
    serve(move |mut stream| {
        let head = read_head(&mut BufReader::new(&stream))?;
        let (status, body) = body(&head).map_or((404, Vec::new()), |body| (200, body));
        let kind = if body.starts_with(b"<") {
            "text/html"
        } else {
            "text/plain"
        };
        let length = body.len();
        let head = format!(
            "HTTP/1.0 {status} -\r\nContent-Type: {kind}\r\nContent-Length: {length}\r\n\r\n"
        );
        stream.write_all(&[head.as_bytes(), &body].concat())
    })
}

pub(crate) fn hello() -> SocketAddr {
    http(|_| Some("hello".into()))
}

pub(crate) fn files(root: &Path) -> SocketAddr {
    let root = root.to_owned();
    http(move |head| {
        let path = root.join(head.split([' ', '?']).nth(1)?.trim_start_matches('/'));
        std::fs::read(if path.is_dir() {
            path.join("index.html")
        } else {
            path
        })
        .ok()
    })
}

/// Runs a program for each connection, with the connection as its input and output.
pub(crate) fn inetd(command: impl Fn() -> Command + Send + Sync + 'static) -> SocketAddr {
    serve(move |stream| {
        let input = OwnedFd::from(stream.try_clone()?);
        command()
            .stdin(input)
            .stdout(OwnedFd::from(stream))
            .status()
            .map(drop)
    })
}

pub(crate) fn read_head(stream: &mut impl BufRead) -> io::Result<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") && stream.read_line(&mut head)? > 0 {}
    Ok(head)
}

/// Runs a script on the host, to build a fixture.
#[track_caller]
pub(crate) fn prepare(folder: &Path, script: &str) -> String {
    let output = Command::new("bash")
        .args(["-ec", script])
        .current_dir(folder)
        .output()
        .unwrap();
    assert!(output.status.success(), "`{script}`: {output:?}");
    String::from_utf8(output.stdout)
        .unwrap()
        .trim_end()
        .to_owned()
}

/// A server process that ends with the test.
pub(crate) struct Daemon(pub(crate) Child);

impl Drop for Daemon {
    fn drop(&mut self) {
        let process = rustix::process::Pid::from_child(&self.0);
        let _ = rustix::process::kill_process(process, rustix::process::Signal::TERM);
        let _ = self.0.wait();
    }
}
