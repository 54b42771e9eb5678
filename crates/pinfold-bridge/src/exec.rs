//! One program in the toolbox's sandbox, as `pinfold exec` runs it: bytes in, bytes out, and no
//! command policy. It is for the application's own commands, such as an evaluation's.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use pinfold_sandbox::{Command, ErrorKind};
use pinfold_tools::{Cancel, Toolbox};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::task::spawn_blocking;

use crate::request::Refusal;

#[derive(Deserialize)]
pub(crate) struct Exec {
    program: String,
    args: Vec<String>,
    /// Relative to the workspace.
    cwd: PathBuf,
    env: BTreeMap<String, String>,
    /// In base64.
    stdin: String,
    timeout_ms: Option<u64>,
    /// How much to keep of the end of each stream.
    keep_bytes: usize,
}

impl Exec {
    pub(crate) async fn run(self, toolbox: Toolbox, cancel: Cancel) -> Result<Value, Refusal> {
        let input = (BASE64_STANDARD.decode(self.stdin)).map_err(Refusal::invalid)?;
        let (stdin, feed) = io::pipe()?;
        let (mut stdout, stdout_writer) = Tail::open(self.keep_bytes)?;
        let (mut stderr, stderr_writer) = Tail::open(self.keep_bytes)?;
        let command = Command {
            cwd: Some(toolbox.workspace().join(self.cwd)),
            env: Vec::from_iter(self.env.into_iter().map(|(n, v)| (n.into(), v.into()))),
            stdin: Some(stdin.into()),
            stdout: Some(stdout_writer.into()),
            stderr: Some(stderr_writer.into()),
            ..Command::new(self.program, self.args)
        };
        let mut feed = pipe::Sender::from_owned_fd(feed.into())?;
        let child = match blocking(move || toolbox.enclosure().executor().spawn(command)).await? {
            Ok(child) => Arc::new(child),
            Err(cause) => return not_started(&cause),
        };

        let waited_for = Arc::clone(&child);
        let mut exit = spawn_blocking(move || waited_for.wait());
        let feeding = async move {
            // A program need not read all of its input.
            let _ = feed.write_all(&input).await;
        };
        let pumping = async {
            tokio::join!(feeding, stdout.follow(), stderr.follow());
            std::future::pending().await
        };
        let timeout = self.timeout_ms.map_or(Duration::MAX, Duration::from_millis);
        let stopped = tokio::select! {
            _ = &mut exit => false,
            () = tokio::time::sleep(timeout) => true,
            () = cancel.cancelled() => true,
            never = pumping => never,
        };
        let status = blocking(move || {
            if stopped {
                child.kill_tree();
            }
            child.wait()
        })
        .await?;
        Ok(json!({
            "exit_code": pinfold_sandbox::exit_code(status),
            "stopped": stopped,
            "stdout": stdout.finish(),
            "stderr": stderr.finish(),
        }))
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> io::Result<T> {
    Ok(spawn_blocking(work).await?)
}

fn not_started(cause: &pinfold_sandbox::Error) -> Result<Value, Refusal> {
    let why = match cause.kind() {
        ErrorKind::NotFound => "not_found",
        ErrorKind::NotExecutable => "not_executable",
        ErrorKind::BadDirectory => "bad_directory",
        ErrorKind::InvalidCommand => return Err(Refusal::invalid(cause)),
        _ => return Err(Refusal::failed(cause)),
    };
    Ok(json!({ "not_started": why, "message": cause.to_string() }))
}

/// The end of what a pipe has carried.
struct Tail {
    pipe: pipe::Receiver,
    kept: VecDeque<u8>,
    limit: usize,
}

impl Tail {
    fn open(limit: usize) -> io::Result<(Self, io::PipeWriter)> {
        let (reader, writer) = io::pipe()?;
        let pipe = pipe::Receiver::from_owned_fd(reader.into())?;
        let kept = VecDeque::new();
        Ok((Self { pipe, kept, limit }, writer))
    }

    /// Reads until every writer has gone.
    async fn follow(&mut self) {
        let mut chunk = vec![0; 64 << 10];
        while let Ok(count @ 1..) = self.pipe.read(&mut chunk).await {
            self.keep(&chunk[..count]);
            // A flood must not keep the timeout and other requests waiting.
            tokio::task::yield_now().await;
        }
    }

    /// What was kept, in base64, with what is in the pipe now. A descendant could go on writing
    /// for ever, and a closed pipe would kill it, so the rest is read and dropped.
    fn finish(mut self) -> String {
        let mut last = vec![0; rustix::io::ioctl_fionread(&self.pipe).unwrap_or(0) as usize];
        let count = rustix::io::read(&self.pipe, &mut last[..]).unwrap_or(0);
        self.keep(&last[..count]);
        let kept = BASE64_STANDARD.encode(Vec::from(std::mem::take(&mut self.kept)));
        self.limit = 0;
        tokio::spawn(async move { self.follow().await });
        kept
    }

    fn keep(&mut self, bytes: &[u8]) {
        self.kept.extend(bytes);
        (self.kept).drain(..self.kept.len().saturating_sub(self.limit));
    }
}
