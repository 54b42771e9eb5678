//! Starts an MCP server's program in a sandbox of its own.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::OwnedFd;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use tokio::io::{AsyncReadExt, AsyncWrite};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::task::JoinHandle;

use super::{Failure, McpServer};
use crate::agent::lock;
use crate::{Child, Command, Grant, Notice, Options, Sandbox, Stdio};

const MOST_STDERR_BYTES: usize = 1000;

/// A running program. Dropping it ends every process in its sandbox.
pub(super) struct Program {
    sandbox: Sandbox,
    /// Its words, on one line.
    command: String,
    child: Child,
    stdin: Input,
    stdout: OwnedFd,
    stderr: Mutex<Option<JoinHandle<Vec<u8>>>>,
}

impl Program {
    /// It blocks, and needs a runtime's context.
    pub(super) fn start(
        server: &McpServer,
        program: &OsStr,
        args: &[OsString],
        agent: &Options,
    ) -> Result<Self, Failure> {
        let sandbox = Sandbox::new(options(server, agent))?;
        // It is no step of its own: its writes belong to the turn.
        let command = Command::new(program).args(args).stdin(Stdio::Piped);
        let text = command.describe().0;
        let mut child = Child::start(&sandbox, command).map_err(|error| {
            let words = [format!("{error}.")].into_iter();
            Vec::from_iter(words.chain(refusals(&sandbox, &text, ""))).join(" ")
        })?;
        let (Some(stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err("its streams are not piped".into());
        };

        let reading = keep_tail(Receiver::from_owned_fd(stderr.into())?);
        let stdin = Sender::from_owned_fd(stdin.into())?;
        Ok(Self {
            sandbox,
            command: text,
            child,
            stdin: Input(Arc::new(Some(stdin).into())),
            stdout: stdout.into(),
            stderr: Mutex::new(Some(tokio::spawn(reading))),
        })
    }

    /// Its stdout and stdin. Dropping them closes neither.
    pub(super) fn streams(&self) -> Result<(Receiver, Input), Failure> {
        let stdout = Receiver::from_owned_fd(self.stdout.try_clone()?)?;
        Ok((stdout, self.stdin.clone()))
    }

    /// This is how the protocol asks a program to end.
    pub(super) fn end_input(&self) {
        lock(&self.stdin.0).take();
    }

    /// Stops it, unless it ends by itself in time. It blocks.
    pub(super) fn stop_by(&self, deadline: Instant) {
        while self.child.try_wait().is_none() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(2));
        }
        self.stop();
    }

    fn stop(&self) {
        self.sandbox.close();
    }

    /// What its sandbox has refused it, given what it `said` about a failure.
    pub(super) async fn refusals(&self, said: &str) -> Option<String> {
        let (sandbox, command, said) =
            (self.sandbox.clone(), self.command.clone(), said.to_owned());
        let explained = tokio::task::spawn_blocking(move || refusals(&sandbox, &command, &said));
        explained.await.ok().flatten()
    }

    /// How it ended, if it has. Its pipes close a moment before that is known.
    pub(super) async fn exit_code(&self) -> Option<i32> {
        let deadline = Instant::now() + Duration::from_millis(500);
        while self.child.try_wait().is_none() && Instant::now() < deadline {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        self.child.try_wait().map(crate::exit_code)
    }

    /// Stops it, and returns the end of what it printed on stderr.
    pub(super) async fn last_words(&self) -> String {
        self.stop();
        let reading = lock(&self.stderr).take();
        let Some(reading) = reading else {
            return String::new();
        };
        let tail = tokio::time::timeout(Duration::from_secs(5), reading).await;
        let tail = tail.ok().and_then(Result::ok).unwrap_or_default();
        String::from_utf8_lossy(&tail).trim().to_owned()
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        self.stop();
    }
}

/// A program's stdin, which can be closed while the transport's task still holds it.
#[derive(Clone)]
pub(super) struct Input(Arc<Mutex<Option<Sender>>>);

impl AsyncWrite for Input {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        match &mut *lock(&self.0) {
            Some(pipe) => Pin::new(pipe).poll_write(context, bytes),
            None => Poll::Ready(Err(io::ErrorKind::BrokenPipe.into())),
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

/// A notice's own words name a flag, which would widen the agent's sandbox and not this one.
fn refusals(sandbox: &Sandbox, command: &str, said: &str) -> Option<String> {
    let notices = sandbox.after_command(None, command, sandbox.workspace(), true, said);
    let setting = |notice: &Notice| match notice.grant()? {
        Grant::Host(rule) => Some(format!("{rule:?} to allow_hosts")),
        Grant::ReadRoot(path) => Some(format!("{path:?} to read_roots")),
        Grant::WritableRoot(path) => Some(format!("{path:?} to writable_roots")),
        _ => None,
    };
    let settings = BTreeSet::from_iter(notices.iter().filter_map(setting));
    let settings = Vec::from_iter(settings).join(" and ");
    (!settings.is_empty()).then(|| {
        format!(
            "Its sandbox refused it something: to grant that, add {settings} in the server's entry."
        )
    })
}

fn options(server: &McpServer, agent: &Options) -> Options {
    let mut options = agent.for_helper();
    options.execution.server = Some(server.name.clone());
    if !server.is_sandboxed {
        options = options.sandbox(false);
    }
    options = server.read_roots.iter().fold(options, Options::read_root);
    options = (server.writable_roots.iter()).fold(options, Options::writable_root);
    options = server.hosts.iter().fold(options, Options::allow_host);
    (server.env.iter()).fold(options, |options, (name, value)| match value {
        Some(value) => options.env(name, value),
        None => options.pass_env(name),
    })
}

/// Reads all the time, since a program blocks on a pipe that is full.
async fn keep_tail(mut stderr: Receiver) -> Vec<u8> {
    let (mut tail, mut buffer) = (Vec::new(), vec![0; 8192]);
    while let Ok(length @ 1..) = stderr.read(&mut buffer).await {
        tail.extend_from_slice(&buffer[..length]);
        tail.drain(..tail.len().saturating_sub(MOST_STDERR_BYTES));
    }
    tail
}
