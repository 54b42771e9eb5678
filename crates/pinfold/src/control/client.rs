//! The other terminal's end of the channel.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Mutex;
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::protocol::{Link, Reply, Request, Status};
use super::{Session, failure};
use crate::sandbox::{Pipes, resize};
use crate::{Command, Error, Grant, Stream, lock};

/// For a status. A grant can take as long as a secret's command does.
const PATIENCE: Duration = Duration::from_secs(20);

/// A program that runs in another process's sandbox. Dropping this while it runs kills it.
pub struct Attached {
    /// Its input, or the keyboard of its terminal. Dropping a pipe closes it.
    pub stdin: Option<File>,
    output: Mutex<Pipes>,
    terminal: Option<File>,
    session: Session,
    link: Link,
}

impl Session {
    /// Asks how it stands now.
    pub fn status(&self) -> Result<Status, Error> {
        let link = self.call(&Request::Status, Some(PATIENCE))?;
        Ok(self.receive(&link)?.0)
    }

    /// As [`Sandbox::grant`](crate::Sandbox::grant). A relative path is relative to its workspace.
    ///
    /// Jobs survive: a secret that would end them is refused.
    pub fn grant(&self, grant: &Grant) -> Result<(), Error> {
        self.give(grant, Request::Grant)
    }

    /// As [`grant`](Self::grant), also for a secret of whose file commands need a new copy. Making
    /// that ends all that runs in the sandbox.
    pub fn grant_ending_jobs(&self, grant: &Grant) -> Result<(), Error> {
        self.give(grant, Request::GrantEndingJobs)
    }

    fn give(&self, grant: &Grant, request: fn(Grant) -> Request) -> Result<(), Error> {
        if let Grant::ReadRoot(path) | Grant::WritableRoot(path) = grant
            && path.to_str().is_none()
        {
            let cause = format!("{path:?} is not UTF-8; grant it when the session starts");
            return Err(Error::invalid(cause));
        }
        let link = self.call(&request(grant.clone()), None)?;
        self.receive::<()>(&link).map(drop)
    }

    /// Starts a program beside the session's commands, under the same policy.
    ///
    /// It gets three pipes, or its [terminal](Command::pty). What else `command` says of its streams
    /// and its time plays no part.
    pub fn attach(&self, command: Command) -> Result<Attached, Error> {
        let has_terminal = command.pty.is_some();
        let link = self.call(&Request::Attach(command.into()), None)?;
        let ((), streams) = self.receive(&link)?;
        let mut streams = streams.into_iter().map(File::from);
        let stdin = streams.next();
        let terminal = stdin.as_ref().filter(|_| has_terminal);
        Ok(Attached {
            terminal: terminal.map(File::try_clone).transpose()?,
            output: Mutex::new(Pipes::new([streams.next(), streams.next()])),
            session: self.clone(),
            stdin,
            link,
        })
    }

    fn call(&self, request: &Request, patience: Option<Duration>) -> Result<Link, Error> {
        if self.is_running() && is_suspended(self.pid()) {
            return Err(self.problem("is suspended; continue it first, with `fg` or `bg`"));
        }
        let send = || {
            let proof = File::options().write(true).open(self.files.record())?;
            let socket = self.files.at_socket(UnixStream::connect)?;
            socket.set_read_timeout(patience)?;
            let link = Link::new(socket);
            link.send(request, &[proof.as_fd()]).map(|()| link)
        };
        send().map_err(|cause| self.explain(cause))
    }

    fn receive<T: DeserializeOwned>(&self, link: &Link) -> Result<(T, Vec<OwnedFd>), Error> {
        let (reply, fds): (Reply<T>, _) = link.receive().map_err(|cause| self.explain(cause))?;
        Ok((reply?, fds))
    }

    fn explain(&self, cause: io::Error) -> Error {
        match cause.kind() {
            ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset => self.problem("has ended"),
            ErrorKind::WouldBlock => self.problem("does not answer"),
            _ if !self.is_running() => self.problem("has ended"),
            _ => self.files.error(cause),
        }
    }

    fn problem(&self, text: &str) -> Error {
        failure(format!("session {} {text}", self.id()))
    }
}

impl Attached {
    /// Hands over its output as it comes, and returns its status. It is an error if the session
    /// ends first.
    pub fn stream(&self, mut sink: impl FnMut(Stream, &[u8])) -> Result<ExitStatus, Error> {
        let mut output = lock(&self.output);
        output.forward([Some(self.link.0.as_fd()), None], None, &mut sink)?;
        output.flush(&mut sink);
        Ok(ExitStatus::from_raw(self.session.receive(&self.link)?.0))
    }

    /// Changes the size of its terminal.
    pub fn resize(&self, columns: u16, rows: u16) -> Result<(), Error> {
        resize(self.terminal.as_ref(), (columns, rows))
    }

    /// Has the session kill it and its descendants. [`stream`](Self::stream) then fails.
    pub fn kill(&self) {
        self.link.0.hang_up();
    }
}

impl std::fmt::Debug for Attached {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Attached").finish_non_exhaustive()
    }
}

/// As after Ctrl-Z, when a request would wait unseen. Without `/proc` the answer is no.
fn is_suspended(pid: u32) -> bool {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).unwrap_or_default();
    // The state follows the name, which can hold anything.
    let after_name = stat.rsplit(|&byte| byte == b')').next();
    after_name.is_some_and(|rest| rest.starts_with(b" T"))
}
