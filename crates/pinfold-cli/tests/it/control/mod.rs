//! `pinfold ps`, `grant`, `log` and `attach`, against sessions that run.

mod attach;
mod grant;
mod guards;
mod log;
mod ps;

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command};

use pinfold_testkit::World;
use serde_json::Value;

use crate::rig::{Ran, User, finish};

const BACKENDS: [&str; 2] = ["--backend=namespaces", "--backend=landlock"];

/// A bare `pinfold exec`, whose shell reads scripts from a pipe.
struct Shell {
    child: Option<Child>,
    output: BufReader<ChildStdout>,
}

impl Shell {
    fn start(world: &World, flags: &[&str]) -> Self {
        Self::of(world.pinfold(&[&["exec"], flags].concat()))
    }

    fn of(mut command: Command) -> Self {
        let mut child = command.spawn().unwrap();
        let mut shell = Self {
            output: BufReader::new(child.stdout.take().unwrap()),
            child: Some(child),
        };
        shell.run("true");
        shell
    }

    fn child(&mut self) -> &mut Child {
        self.child.as_mut().unwrap()
    }

    /// What the script prints, errors included.
    #[track_caller]
    fn run(&mut self, script: &str) -> String {
        let input = self.child().stdin.as_mut().unwrap();
        let _ = writeln!(input, "{{ {script}\n}} 2>&1 </dev/null; printf '\\0'");
        let mut printed = Vec::new();
        self.output.read_until(0, &mut printed).unwrap();
        if printed.pop() != Some(0) {
            panic!(
                "the shell has ended: {:?}",
                finish(self.child.take().unwrap())
            );
        }
        String::from_utf8_lossy(&printed).trim().to_owned()
    }

    /// Asks the gate's proxy for a port of the host's loopback.
    #[track_caller]
    fn fetch(&mut self, port: u16) -> String {
        self.run(&format!("curl -s --noproxy '' http://localhost:{port}/"))
    }

    fn end(mut self) -> Ran {
        finish(self.child.take().unwrap())
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take() {
            drop(child.stdin.take());
            // A failed test may have left it stopped or busy.
            if std::thread::panicking() {
                let _ = child.kill();
            }
            let _ = child.wait();
        }
    }
}

fn ps(world: &World) -> Vec<Value> {
    let listed = world.run(&["ps", "--json"]).exited(0).json();
    listed.as_array().unwrap().clone()
}

#[track_caller]
fn only_id(world: &World) -> String {
    let [session] = &ps(world)[..] else {
        panic!("not one session: {:?}", ps(world));
    };
    session["id"].as_str().unwrap().to_owned()
}

fn entries(ran: Ran) -> Vec<Value> {
    Vec::from_iter(
        ran.exited(0)
            .stdout
            .lines()
            .map(|line| line.parse().unwrap()),
    )
}

fn folder(world: &World) -> PathBuf {
    world.home.join(".local/state/pinfold/sessions")
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

/// A web server on the host, which answers `served`.
fn serve() -> u16 {
    serve_hearing(|_| {})
}

/// The same, telling of each line of each request's head.
fn serve_hearing(hear: impl Fn(String) + Send + 'static) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let head = BufReader::new(&client).lines().map_while(Result::ok);
            head.take_while(|line| !line.is_empty()).for_each(&hear);
            let _ = (&client).write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nserved");
        }
    });
    port
}

/// Starts a server in the sandbox that answers `inside`, and returns its port.
fn serve_inside(shell: &mut Shell) -> u16 {
    let server = "import socket\ns = socket.create_server(('127.0.0.1', 0))\n\
                  print(s.getsockname()[1], flush=True)\n\
                  while True: c = s.accept()[0]; c.sendall(b'inside'); c.close()";
    let script = format!("read port < <(python3 -c \"{server}\"); echo $port");
    shell.run(&script).parse().unwrap()
}
