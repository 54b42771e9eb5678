//! What passes on the channel: one request for each connection, and its replies.

use std::ffi::OsString;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use pinfold_sandbox::Channel;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Refusal;
use crate::{Command, Error, ErrorKind, Grant, Stdio};

const MOST_MESSAGE_BYTES: usize = 8 << 20;

/// A running session at one moment. Its text is untrusted: escape it before showing it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// The ports that are published, as the host's loopback has them.
    pub ports: Vec<u16>,
    /// What waits for the user's yes, such as `run make install`.
    pub questions: Vec<String>,
    /// As [`Sandbox::refusals`](crate::Sandbox::refusals).
    pub refusals: Vec<Refusal>,
    /// The program of [`Sandbox::shell`](crate::Sandbox::shell).
    #[serde(serialize_with = "crate::lossy::path")]
    pub shell: PathBuf,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Request {
    Status,
    Grant(Grant),
    GrantEndingJobs(Grant),
    /// The first reply brings the program's streams, and the second its wait status.
    Attach(Launch),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Launch {
    program: OsString,
    args: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
    cwd: Option<OsString>,
    sealed: bool,
    pty: Option<(u16, u16)>,
}

pub(super) type Reply<T> = Result<T, Failure>;

#[derive(Serialize, Deserialize)]
pub(super) struct Failure {
    kind: ErrorKind,
    message: String,
}

/// Carries JSON, so that a later release can add fields.
#[derive(Debug)]
pub(super) struct Link(pub(super) Channel);

impl Link {
    pub(super) fn new(socket: UnixStream) -> Self {
        Self(Channel::new(socket, MOST_MESSAGE_BYTES))
    }

    pub(super) fn send(&self, message: &impl Serialize, fds: &[BorrowedFd<'_>]) -> io::Result<()> {
        self.0.send_with(&serde_json::to_string(message)?, fds)
    }

    pub(super) fn receive<T: DeserializeOwned>(&self) -> io::Result<(T, Vec<OwnedFd>)> {
        let (text, fds): (String, _) = self.0.receive_with()?;
        Ok((serde_json::from_str(&text)?, fds))
    }
}

impl From<Command> for Launch {
    fn from(Command { launch, pty, .. }: Command) -> Self {
        Self {
            program: launch.program,
            args: launch.args,
            env: launch.env,
            cwd: launch.cwd.map(Into::into),
            sealed: launch.sealed,
            pty,
        }
    }
}

impl From<Launch> for Command {
    fn from(asked: Launch) -> Self {
        let command = Command::new(asked.program).args(asked.args);
        let mut command = command.sealed(asked.sealed).stdin(Stdio::Piped);
        (command.launch.env, command.launch.cwd) = (asked.env, asked.cwd.map(Into::into));
        command.pty = asked.pty;
        command
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let (kind, message) = (error.kind(), error.to_string());
        Self { kind, message }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::new(failure.kind, failure.message)
    }
}
