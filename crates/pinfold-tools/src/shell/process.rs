//! One running shell: starting it, and reading its output until it ends.

use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::process::ExitStatus;
use std::time::Instant;

use pinfold_files::{ErrorCode, ToolError};
use pinfold_policy::MaskStream;
use pinfold_sandbox::{Child, ErrorKind};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::Command;
use super::capture::whole_characters;
use crate::Enclosure;

/// There is no terminal, so nothing may wait for one.
const UNATTENDED: [(&str, &str); 6] = [
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("MANPAGER", "cat"),
    ("SYSTEMD_PAGER", "cat"),
    ("GIT_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
];

/// A pipe's default capacity.
const CHUNK: usize = 64 << 10;

/// Why the watch ended.
#[derive(Clone, Copy, Debug)]
pub(super) enum End {
    Exited(ExitStatus),
    TimedOut,
    Stopped,
}

/// Receives masked output in whole characters, with 0 for stdout and 1 for stderr.
pub(super) type Sink<'a> = &'a mut dyn FnMut(usize, &[u8]);

pub(super) struct Process {
    child: Child,
    streams: [Stream; 2],
}

struct Stream {
    /// Gone once every writer has closed it.
    pipe: Option<PipeReader>,
    mask: MaskStream,
    unsent: Vec<u8>,
}

impl Process {
    pub(super) fn start(command: &Command, enclosure: &Enclosure) -> Result<Self, ToolError> {
        let (stdout, stdout_writer) = io::pipe().map_err(io_error)?;
        let (stderr, stderr_writer) = io::pipe().map_err(io_error)?;
        // Without `--`, a command that starts with a dash would be bash's own option.
        let mut shell = pinfold_sandbox::Command::new("bash", ["-c", "--", &command.text]);
        shell.cwd = Some(command.cwd.clone());
        shell.env = UNATTENDED
            .map(|(name, value)| (name.into(), value.into()))
            .into();
        shell.stdout = Some(stdout_writer.into());
        shell.stderr = Some(stderr_writer.into());
        shell.sealed = command.sealed;
        let child = enclosure.executor().spawn(shell).map_err(sandbox_error)?;
        let streams = [stdout, stderr].map(|pipe| Stream {
            pipe: Some(pipe),
            mask: enclosure.secrets().stream(),
            unsent: Vec::new(),
        });
        Ok(Self { child, streams })
    }

    /// Reads until the shell exits, `deadline` passes or `stop`'s writer closes. In the last two
    /// cases every descendant is dead by the time that this returns.
    pub(super) fn watch(
        &mut self,
        stop: BorrowedFd<'_>,
        deadline: Option<Instant>,
        sink: Sink<'_>,
    ) -> Result<End, ToolError> {
        let end = self.read_until_end(stop, deadline, sink);
        if !matches!(end, Ok(End::Exited(_))) {
            self.kill();
        }
        for (index, stream) in self.streams.iter_mut().enumerate() {
            stream.finish(&mut |bytes| sink(index, bytes));
        }
        end
    }

    /// Whether descendants of the shell still hold its output open.
    pub(super) fn lingers(&self) -> bool {
        self.streams.iter().any(|stream| stream.pipe.is_some())
    }

    /// Goes on reading what the shell left running, which a closed pipe would kill.
    pub(super) fn outlast(&mut self, stop: Option<BorrowedFd<'_>>, sink: Sink<'_>) {
        while self.lingers() {
            if !matches!(
                pump(&mut self.streams, [stop, None], None, sink),
                Ok([false, _])
            ) {
                return self.kill();
            }
        }
    }

    pub(super) fn kill(&self) {
        self.child.kill_tree();
    }

    fn read_until_end(
        &mut self,
        stop: BorrowedFd<'_>,
        deadline: Option<Instant>,
        sink: Sink<'_>,
    ) -> Result<End, ToolError> {
        loop {
            let signals = [Some(self.child.as_fd()), Some(stop)];
            match pump(&mut self.streams, signals, deadline, sink).map_err(io_error)? {
                [true, _] => return Ok(End::Exited(self.child.wait())),
                [_, true] => return Ok(End::Stopped),
                _ if deadline.is_some_and(|at| at <= Instant::now()) => return Ok(End::TimedOut),
                _ => {}
            }
        }
    }
}

/// Waits once, forwards the output that is ready, and says which of `signals` are readable.
fn pump(
    streams: &mut [Stream; 2],
    signals: [Option<BorrowedFd<'_>>; 2],
    deadline: Option<Instant>,
    sink: Sink<'_>,
) -> io::Result<[bool; 2]> {
    let [stdout, stderr] = streams
        .each_ref()
        .map(|stream| stream.pipe.as_ref().map(AsFd::as_fd));
    let [out, err, first, second] = readable([stdout, stderr, signals[0], signals[1]], deadline)?;
    for (index, stream) in streams.iter_mut().enumerate() {
        if [out, err][index] {
            stream.read(&mut |bytes| sink(index, bytes));
        }
    }
    Ok([first, second])
}

fn readable<const N: usize>(
    descriptors: [Option<BorrowedFd<'_>>; N],
    deadline: Option<Instant>,
) -> io::Result<[bool; N]> {
    let present = descriptors.iter().flatten();
    let mut polled: Vec<_> = present.map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
    let wait = deadline.map(|at| at.saturating_duration_since(Instant::now()));
    let wait = wait.and_then(|wait| Timespec::try_from(wait).ok());
    match poll(&mut polled, wait.as_ref()) {
        Ok(_) | Err(rustix::io::Errno::INTR) => {}
        Err(cause) => return Err(cause.into()),
    }
    let mut ready = polled.iter().map(|fd| !fd.revents().is_empty());
    Ok(descriptors.map(|fd| fd.is_some() && ready.next() == Some(true)))
}

impl Stream {
    /// One read of a pipe that is ready. Returns how much it took.
    fn read(&mut self, send: &mut dyn FnMut(&[u8])) -> usize {
        let mut chunk = [0; CHUNK];
        let count = match self.pipe.as_mut().map(|pipe| pipe.read(&mut chunk)) {
            Some(Err(cause)) if cause.kind() == io::ErrorKind::Interrupted => return 0,
            Some(Ok(count @ 1..)) => count,
            _ => {
                self.pipe = None;
                return 0;
            }
        };
        self.mask.push(&chunk[..count], &mut self.unsent);
        let whole = whole_characters(&self.unsent);
        send(&self.unsent[..whole]);
        self.unsent.drain(..whole);
        count
    }

    /// Takes what is in the pipe now, and no more: a descendant could go on writing for ever.
    fn finish(&mut self, send: &mut dyn FnMut(&[u8])) {
        let waiting = self
            .pipe
            .as_ref()
            .and_then(|pipe| rustix::io::ioctl_fionread(pipe).ok());
        let mut taken = 0;
        while let Some(pipe) = &self.pipe
            && taken <= waiting.unwrap_or(0)
            && matches!(
                readable([Some(pipe.as_fd())], Some(Instant::now())),
                Ok([true])
            )
        {
            taken += self.read(send) as u64;
        }
        self.mask.finish(&mut self.unsent);
        send(&std::mem::take(&mut self.unsent));
    }
}

pub(super) fn io_error(cause: io::Error) -> ToolError {
    ToolError::new(
        ErrorCode::IoError,
        format!("The command could not run: {cause}."),
    )
}

fn sandbox_error(cause: pinfold_sandbox::Error) -> ToolError {
    let code = match cause.kind() {
        ErrorKind::InvalidCommand => ErrorCode::InvalidInput,
        ErrorKind::NotFound | ErrorKind::NotExecutable | ErrorKind::BadDirectory => {
            ErrorCode::IoError
        }
        _ => ErrorCode::SandboxUnavailable,
    };
    ToolError::new(code, cause.to_string())
}
