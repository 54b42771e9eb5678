//! Reads a program's two output streams on one thread.

use std::fs::File;
use std::io::ErrorKind::{Interrupted, WouldBlock};
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

/// A pipe's default capacity.
pub(super) const CHUNK: usize = 64 << 10;

/// One of a program's output streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    /// Standard output, or the screen of its terminal.
    Stdout,
    /// Standard error.
    Stderr,
}

/// What a program writes to a pipe or to its terminal.
#[derive(Debug)]
pub struct ChildOutput(pub(super) File);

impl Read for ChildOutput {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer) {
            // So Linux ends the output of a terminal.
            Err(error) if Errno::from_io_error(&error) == Some(Errno::IO) => Ok(0),
            read => read,
        }
    }
}

impl From<ChildOutput> for OwnedFd {
    fn from(output: ChildOutput) -> Self {
        output.0.into()
    }
}

pub(crate) type Sink<'a> = &'a mut dyn FnMut(Stream, &[u8]);

/// Each is gone once every writer has closed it.
pub(crate) struct Pipes(pub(super) [Option<ChildOutput>; 2]);

impl Pipes {
    pub(crate) fn new(streams: [Option<File>; 2]) -> Self {
        Self(streams.map(|stream| stream.map(ChildOutput)))
    }

    /// Forwards output until `deadline`, or until one of `signals` is readable, and says which are.
    pub(crate) fn forward(
        &mut self,
        signals: [Option<BorrowedFd<'_>>; 2],
        deadline: Option<Instant>,
        sink: Sink<'_>,
    ) -> io::Result<[bool; 2]> {
        loop {
            let ready = self.forward_once(signals, deadline, sink)?;
            if ready.contains(&true) || deadline.is_some_and(|at| at <= Instant::now()) {
                return Ok(ready);
            }
        }
    }

    /// Forwards what is there now, and no more: a descendant could go on writing for ever.
    pub(crate) fn flush(&mut self, sink: Sink<'_>) {
        for stream in [Stream::Stdout, Stream::Stderr] {
            let waiting = self.fd(stream).map(rustix::io::ioctl_fionread);
            // A terminal counts only the first of its buffers.
            let (most, mut taken) = (waiting.and_then(Result::ok).unwrap_or(0) as usize, 0);
            while taken <= most + CHUNK
                && readable([self.fd(stream)], Some(Instant::now())).is_ok_and(|[ready]| ready)
            {
                taken += self.read(stream, sink);
            }
        }
    }

    /// Forwards what the program left running, which a closed pipe would kill. Says whether that
    /// ended before `stop` became readable.
    pub(crate) fn drain(&mut self, stop: Option<BorrowedFd<'_>>, sink: Sink<'_>) -> bool {
        while self.are_open() {
            if !matches!(self.forward_once([stop, None], None, sink), Ok([false, _])) {
                return false;
            }
        }
        true
    }

    /// Drains them in the background, into nothing.
    pub(crate) fn discard(mut self) {
        if self.are_open() {
            // Without the thread the pipes close, and a writer ends as it would in a pipeline.
            let _ = std::thread::Builder::new().spawn(move || self.drain(None, &mut |_, _| {}));
        }
    }

    fn are_open(&self) -> bool {
        self.0.iter().any(Option::is_some)
    }

    fn forward_once(
        &mut self,
        [first, second]: [Option<BorrowedFd<'_>>; 2],
        deadline: Option<Instant>,
        sink: Sink<'_>,
    ) -> io::Result<[bool; 2]> {
        let (stdout, stderr) = (self.fd(Stream::Stdout), self.fd(Stream::Stderr));
        let [stdout, stderr, first, second] = readable([stdout, stderr, first, second], deadline)?;
        for (stream, is_ready) in [(Stream::Stdout, stdout), (Stream::Stderr, stderr)] {
            if is_ready {
                self.read(stream, sink);
            }
        }
        Ok([first, second])
    }

    fn fd(&self, stream: Stream) -> Option<BorrowedFd<'_>> {
        self.0[stream as usize].as_ref().map(|pipe| pipe.0.as_fd())
    }

    /// One read of a pipe that is ready. Returns how much it took.
    fn read(&mut self, stream: Stream, sink: Sink<'_>) -> usize {
        let (pipe, mut chunk) = (&mut self.0[stream as usize], [0; CHUNK]);
        match pipe.as_mut().map(|pipe| pipe.read(&mut chunk)) {
            Some(Ok(count @ 1..)) => {
                sink(stream, &chunk[..count]);
                return count;
            }
            // A terminal does not block once its keyboard side has been told not to.
            Some(Err(cause)) if matches!(cause.kind(), Interrupted | WouldBlock) => {}
            _ => *pipe = None,
        }
        0
    }
}

pub(crate) fn readable<const N: usize>(
    descriptors: [Option<BorrowedFd<'_>>; N],
    deadline: Option<Instant>,
) -> io::Result<[bool; N]> {
    let present = descriptors.iter().flatten();
    let mut polled: Vec<_> = present.map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
    let wait = deadline.map(|at| at.saturating_duration_since(Instant::now()));
    let wait = wait.and_then(|wait| Timespec::try_from(wait).ok());
    match poll(&mut polled, wait.as_ref()) {
        Ok(_) | Err(Errno::INTR) => {}
        Err(cause) => return Err(cause.into()),
    }
    let mut ready = polled.iter().map(|fd| !fd.revents().is_empty());
    Ok(descriptors.map(|fd| fd.is_some() && ready.next() == Some(true)))
}
