//! The session's end of the channel.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, PipeReader, PipeWriter, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use rustix::fs::{OFlags, Stat, fcntl_getfl, fstat};
use serde::Serialize;

use super::log::Writer;
use super::protocol::{Failure, Link, Reply, Request, Status};
use super::store::{Files, Record, VERSION, now_ms};
use super::{Activity, Sessions, failure};
use crate::sandbox::{WeakSandbox, readable};
use crate::{Child, Command, Error, Grant, Sandbox, lock};

/// For a caller to send its request.
const PATIENCE: Duration = Duration::from_secs(60);

/// The pause after a failed `accept`, which usually means that descriptors have run out.
const ACCEPT_RETRY: Duration = Duration::from_millis(50);

/// Is told of each grant that comes through the channel.
pub(crate) type OnGrant = Arc<dyn Fn(&Grant) + Send + Sync>;

/// Dropping it ends the session for every other process.
pub(crate) struct Server {
    files: Files,
    record: File,
    activity: Activity,
    on_grant: OnGrant,
    /// Until the thread takes it.
    listener: Option<UnixListener>,
    /// The thread ends when this closes.
    stop: Option<PipeWriter>,
}

#[derive(Clone)]
struct Responder {
    sandbox: WeakSandbox,
    record: Stat,
    on_grant: OnGrant,
}

impl Server {
    pub(super) fn open(sandbox: &Sandbox, program: &str, on_grant: OnGrant) -> Result<Self, Error> {
        let sessions = Sessions::locate(sandbox.paths().current().variables())?;
        let folder = sessions.folder.display();
        let failed = |cause| failure(format!("cannot list this session in {folder}: {cause}"));
        let (files, record) = match create_record(&sessions) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let mut builder = DirBuilder::new();
                (builder.recursive(true).mode(0o700).create(&sessions.folder)).map_err(failed)?;
                // Now there is something to mask.
                sandbox.paths().refresh().map_err(Error::invalid)?;
                create_record(&sessions)
            }
            created => created,
        }
        .map_err(failed)?;
        let mut server = Self {
            files,
            record,
            activity: sandbox.activity().clone(),
            on_grant,
            listener: None,
            stop: None,
        };
        server.announce(sandbox, program).map_err(failed)?;
        Ok(server)
    }

    /// The record comes last, so whoever can read it can also connect.
    fn announce(&mut self, sandbox: &Sandbox, program: &str) -> io::Result<()> {
        self.record.lock()?;
        self.listener = Some(self.files.at_socket(UnixListener::bind)?);
        let record = Record {
            version: VERSION,
            program: program.to_owned(),
            workspace: sandbox.workspace().to_owned(),
            pid: std::process::id(),
            started_ms: now_ms(),
        };
        (self.record).write_all((serde_json::to_string(&record)? + "\n").as_bytes())?;
        self.activity.set_log(Some(Writer::new(self.files.clone())));
        Ok(())
    }

    pub(super) fn id(&self) -> &str {
        &self.files.id
    }

    /// Whether the session has lasted long enough for its thread.
    pub(crate) fn is_serving(&self) -> bool {
        self.stop.is_some()
    }

    pub(super) fn serve(&mut self, sandbox: &Sandbox) {
        if let Some(listener) = self.listener.take() {
            // With no thread the socket closes, and callers are told that it refuses them.
            self.stop = self.start_thread(listener, sandbox).ok();
        }
    }

    fn start_thread(&self, listener: UnixListener, sandbox: &Sandbox) -> io::Result<PipeWriter> {
        let (stopped, stop) = io::pipe()?;
        let responder = Responder {
            sandbox: sandbox.downgrade(),
            record: fstat(&self.record)?,
            on_grant: self.on_grant.clone(),
        };
        let sessions = self.sessions();
        let thread = thread::Builder::new().name("pinfold-control".into());
        thread.spawn(move || {
            let _ = sessions.prune();
            responder.listen(&listener, &stopped);
        })?;
        Ok(stop)
    }

    fn sessions(&self) -> Sessions {
        let folder = self.files.folder.clone();
        Sessions { folder }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.files.socket());
        if self.activity.set_log(None).is_none_or(|log| log.is_empty()) {
            let _ = fs::remove_file(self.files.record());
        } else if !self.is_serving() {
            let _ = self.sessions().prune();
        }
        // Not left to the close: a child that is being started has a copy of the descriptor.
        let _ = self.record.unlock();
    }
}

fn create_record(sessions: &Sessions) -> io::Result<(Files, File)> {
    let mut options = File::options();
    options.write(true).create_new(true).mode(0o600);
    loop {
        let files = sessions.new_files();
        match options.open(files.record()) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            created => return Ok((files, created?)),
        }
    }
}

impl Responder {
    fn listen(&self, listener: &UnixListener, stopped: &PipeReader) {
        let watched = [Some(listener.as_fd()), Some(stopped.as_fd())];
        while let Ok([is_called, false]) = readable(watched, None) {
            match is_called.then(|| listener.accept()) {
                Some(Ok((socket, _))) => {
                    let responder = self.clone();
                    let _ = thread::Builder::new().spawn(move || responder.answer(socket));
                }
                Some(Err(_)) => thread::sleep(ACCEPT_RETRY),
                None => {}
            }
        }
    }

    fn answer(&self, socket: UnixStream) -> io::Result<()> {
        socket.set_read_timeout(Some(PATIENCE))?;
        let link = Link::new(socket);
        let (request, proof): (serde_json::Value, _) = link.receive()?;
        if !proof.first().is_some_and(|fd| self.is_proof(fd)) {
            return refuse(&link, failure("only the session's own user can control it"));
        }
        let Some(sandbox) = self.sandbox.upgrade() else {
            return Ok(());
        };
        let give = |grant: &Grant, may_end_jobs| match sandbox.give(grant, may_end_jobs) {
            Ok(()) => {
                (self.on_grant)(grant);
                reply(&link, (), &[])
            }
            Err(error) => refuse(&link, error),
        };
        match serde_json::from_value(request) {
            Ok(Request::Status) => reply(&link, status(&sandbox), &[]),
            Ok(Request::Grant(grant)) => give(&grant, false),
            Ok(Request::GrantEndingJobs(grant)) => give(&grant, true),
            Ok(Request::Attach(launch)) => attach(&link, &sandbox, launch.into()),
            Err(_) => refuse(
                &link,
                failure("the session runs a Pinfold that is too old for that"),
            ),
        }
    }

    /// Only the user, outside any sandbox, can open the record for writing. The peer's credentials
    /// would say less: a command has the user's id, and Landlock's broker connects in its stead.
    fn is_proof(&self, fd: &OwnedFd) -> bool {
        let identity = |found: &Stat| (found.st_dev, found.st_ino);
        let is_record = fstat(fd).is_ok_and(|found| identity(&found) == identity(&self.record));
        let can_write = fcntl_getfl(fd).is_ok_and(|it| it & OFlags::RWMODE == OFlags::WRONLY);
        is_record && can_write
    }
}

fn status(sandbox: &Sandbox) -> Status {
    Status {
        ports: sandbox.published().into_iter().map(|it| it.1).collect(),
        questions: sandbox.activity().questions(),
        refusals: sandbox.refusals(),
        shell: sandbox.shell().launch.program.into(),
    }
}

/// The program runs as a job does: it is no step of its own, and takes no command's notices.
fn attach(link: &Link, sandbox: &Sandbox, command: Command) -> io::Result<()> {
    if !sandbox.is_shared() {
        let cause =
            "each of its commands has a sandbox of its own; start it without --no-session-exec";
        return refuse(link, failure(cause));
    }
    let (words, _) = command.describe();
    let mut child = match Child::start(sandbox, command) {
        Ok(child) => child,
        Err(error) => return refuse(link, error),
    };
    sandbox.activity().attached(&words);
    let outputs = [child.stdout.take(), child.stderr.take()];
    let outputs = outputs.into_iter().flatten().map(OwnedFd::from);
    let streams = Vec::from_iter(
        child
            .stdin
            .take()
            .map(Into::into)
            .into_iter()
            .chain(outputs),
    );
    reply(link, (), &Vec::from_iter(streams.iter().map(AsFd::as_fd)))?;
    drop(streams);
    loop {
        match readable([Some(child.exit_signal()), Some(link.0.as_fd())], None)? {
            [true, _] => break,
            // The caller has gone, and dropping the child kills it.
            [false, true] => return Ok(()),
            [false, false] => {}
        }
    }
    let status = child.wait();
    let has_closed = lock(sandbox.server()).is_none();
    match has_closed {
        true => Ok(()),
        false => reply(link, status.into_raw(), &[]),
    }
}

fn reply(link: &Link, value: impl Serialize, fds: &[BorrowedFd<'_>]) -> io::Result<()> {
    link.send(&Reply::Ok(value), fds)
}

fn refuse(link: &Link, error: Error) -> io::Result<()> {
    link.send(&Reply::<()>::Err(Failure::from(error)), &[])
}
