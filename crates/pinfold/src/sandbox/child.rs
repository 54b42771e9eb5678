//! Starts a program, and follows it to its end.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{Winsize, tcsetwinsize};

use super::pipes::{ChildOutput, Pipes, Sink, Stream};
use super::{Command, Sandbox, Stdio};
use crate::sandbox::Running;
use crate::{Error, Notice};

/// How much of the end of a stream diagnostics read.
pub(super) const EXAMINED_BYTES: usize = 16 << 10;

/// A program that has started. Dropping it while it runs kills it.
pub struct Child {
    /// Its input, if that is piped or a terminal. Dropping a pipe closes it.
    pub stdin: Option<File>,
    /// Its output, if that is piped or a terminal.
    pub stdout: Option<ChildOutput>,
    /// Its errors, if they are piped.
    pub stderr: Option<ChildOutput>,
    process: Killer,
    terminal: Option<File>,
    sandbox: Sandbox,
    description: (String, PathBuf),
    pub(super) call: Option<Running>,
}

/// Kills a [`Child`] from another thread.
#[derive(Clone)]
pub struct Killer(Arc<(pinfold_sandbox::Child, AtomicBool)>);

/// How a program ended, and what it printed. The bytes are neither capped nor masked.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Output {
    /// Its status. See also [`exit_code`](crate::exit_code).
    pub status: ExitStatus,
    /// What it wrote to a piped standard output, or to its terminal.
    pub stdout: Vec<u8>,
    /// What it wrote to a piped standard error.
    pub stderr: Vec<u8>,
    /// Whether it was killed for its [timeout](Command::timeout).
    pub timed_out: bool,
    /// What it was refused, and whatever else the user should know.
    pub notices: Vec<Notice>,
}

impl Child {
    pub(crate) fn start(sandbox: &Sandbox, command: Command) -> Result<Self, Error> {
        let description = command.describe();
        let mut launch = command.launch;
        let terminal = command.pty.map(open_pty).transpose()?;
        let [stdin, stdout, stderr] = command.stdio;
        let [stdin, stdout, stderr] = match &terminal {
            Some((master, slave)) => {
                let share = |ours: bool| {
                    let ours = ours.then(|| master.try_clone()).transpose()?;
                    io::Result::Ok((ours, Some(slave.try_clone()?)))
                };
                [share(true)?, share(true)?, share(false)?]
            }
            None => [
                ends(stdin, true)?,
                ends(stdout, false)?,
                ends(stderr, false)?,
            ],
        };
        (launch.stdin, launch.stdout, launch.stderr) = (stdin.1, stdout.1, stderr.1);
        launch.terminal = terminal.is_some();

        let process = sandbox.executor().spawn(launch)?;
        let mut child = Self {
            stdin: stdin.0,
            stdout: stdout.0.map(ChildOutput),
            stderr: stderr.0.map(ChildOutput),
            process: Killer(Arc::new((process, AtomicBool::new(false)))),
            terminal: terminal.map(|(master, _)| master),
            sandbox: sandbox.clone(),
            description,
            call: None,
        };
        if let Some(input) = command.input
            && let Some(mut stdin) = child.stdin.take()
        {
            // A program need not read all of its input.
            thread::Builder::new().spawn(move || stdin.write_all(&input))?;
        }
        if let Some(timeout) = command.timeout {
            let killer = child.killer();
            thread::Builder::new().spawn(move || killer.kill_after(timeout))?;
        }
        Ok(child)
    }

    /// Closes its input, and waits for the program itself, not for what it left in the background.
    pub fn wait(&mut self) -> ExitStatus {
        self.stdin = None;
        let status = self.process.0.0.wait();
        self.call = None;
        status
    }

    /// Its status, if it has ended.
    pub fn try_wait(&self) -> Option<ExitStatus> {
        self.process.0.0.try_wait()
    }

    /// As [`wait`](Self::wait), and meanwhile hands over its output as it comes.
    pub fn stream(&mut self, mut sink: impl FnMut(Stream, &[u8])) -> Result<ExitStatus, Error> {
        self.stream_until(None, &mut sink)
    }

    /// As [`wait`](Self::wait), and collects its output and the notices.
    pub fn wait_with_output(self) -> Result<Output, Error> {
        let mut streams = [Vec::new(), Vec::new()];
        let output = self.finish(None, &mut |stream, bytes| {
            streams[stream as usize].extend(bytes)
        })?;
        let [stdout, stderr] = streams;
        Ok(Output {
            stdout,
            stderr,
            ..output
        })
    }

    /// As [`wait_with_output`](Self::wait_with_output), but the output goes to `sink` as it comes,
    /// and the program is killed if `stop` becomes readable, as a socket does when its peer hangs up.
    pub fn wait_or_kill(
        self,
        stop: impl AsFd,
        mut sink: impl FnMut(Stream, &[u8]),
    ) -> Result<Output, Error> {
        self.finish(Some(stop.as_fd()), &mut sink)
    }

    fn stream_until(
        &mut self,
        stop: Option<BorrowedFd<'_>>,
        sink: Sink<'_>,
    ) -> Result<ExitStatus, Error> {
        self.stdin = None;
        let mut pipes = self.take_pipes();
        if let [false, _] = pipes.forward([Some(self.exit_signal()), stop], None, sink)? {
            self.kill();
        }
        pipes.flush(sink);
        pipes.discard();
        Ok(self.wait())
    }

    /// How it ended, without the bytes.
    fn finish(mut self, stop: Option<BorrowedFd<'_>>, sink: Sink<'_>) -> Result<Output, Error> {
        let (call, mut tails) = (self.call.take(), [Vec::new(), Vec::new()]);
        let status = self.stream_until(stop, &mut |stream, bytes| {
            let (tail, kept) = (&mut tails[stream as usize], bytes.len().min(EXAMINED_BYTES));
            tail.drain(..(tail.len() + kept).saturating_sub(EXAMINED_BYTES));
            tail.extend_from_slice(&bytes[bytes.len() - kept..]);
            sink(stream, bytes);
        })?;
        let (text, folder) = &self.description;
        let printed = String::from_utf8_lossy(&tails.join(&b'\n')).into_owned();
        Ok(Output {
            status,
            stdout: Vec::new(),
            stderr: Vec::new(),
            timed_out: self.timed_out(),
            notices: (self.sandbox).after_command(call, text, folder, !status.success(), &printed),
        })
    }

    /// Kills it and every descendant, however that detached itself. Returns when they are gone.
    pub fn kill(&self) {
        self.process.kill();
    }

    /// A handle with which another thread can [`kill`](Self::kill) it.
    pub fn killer(&self) -> Killer {
        self.process.clone()
    }

    /// Whether it was killed for its [timeout](Command::timeout).
    pub fn timed_out(&self) -> bool {
        self.process.0.1.load(Ordering::Acquire)
    }

    /// Changes the size of its [terminal](Command::pty).
    pub fn resize(&self, columns: u16, rows: u16) -> Result<(), Error> {
        resize(self.terminal.as_ref(), (columns, rows))
    }

    /// Becomes readable when the program ends.
    pub(crate) fn exit_signal(&self) -> BorrowedFd<'_> {
        self.process.0.0.as_fd()
    }

    pub(crate) fn take_pipes(&mut self) -> Pipes {
        Pipes([self.stdout.take(), self.stderr.take()])
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if self.try_wait().is_none() {
            self.kill();
        }
    }
}

impl Killer {
    /// As [`Child::kill`].
    pub fn kill(&self) {
        self.0.0.kill_tree();
    }

    fn kill_after(&self, timeout: Duration) {
        let (process, timed_out) = &*self.0;
        let deadline = Instant::now().checked_add(timeout);
        let signals = [Some(process.as_fd()), None];
        let ended = Pipes([None, None]).forward(signals, deadline, &mut |_, _| {});
        if !matches!(ended, Ok([true, _])) && process.try_wait().is_none() {
            timed_out.store(true, Ordering::Release);
            self.kill();
        }
    }
}

impl fmt::Debug for Child {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Child").finish_non_exhaustive()
    }
}

impl fmt::Debug for Killer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Killer").finish_non_exhaustive()
    }
}

/// This process's end of a stream, and the program's.
fn ends(stdio: Stdio, is_input: bool) -> io::Result<(Option<File>, Option<OwnedFd>)> {
    Ok(match stdio {
        Stdio::Null => (None, None),
        Stdio::Fd(fd) => (None, Some(fd)),
        Stdio::Piped => {
            let (reader, writer) = io::pipe()?;
            let (reader, writer) = (OwnedFd::from(reader), OwnedFd::from(writer));
            match is_input {
                true => (Some(writer.into()), Some(reader)),
                false => (Some(reader.into()), Some(writer)),
            }
        }
    })
}

/// The master side and the slave side.
fn open_pty(size: (u16, u16)) -> io::Result<(File, OwnedFd)> {
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let master = File::from(pty::openpt(OpenptFlags::from_bits_retain(flags.bits()))?);
    pty::grantpt(&master)?;
    pty::unlockpt(&master)?;
    let slave = rustix::fs::open(pty::ptsname(&master, Vec::new())?, flags, Mode::empty())?;
    set_size(&master, size)?;
    Ok((master, slave))
}

pub(crate) fn resize(terminal: Option<&File>, size: (u16, u16)) -> Result<(), Error> {
    let terminal = terminal.ok_or_else(|| Error::invalid("the command has no terminal"))?;
    Ok(set_size(terminal, size)?)
}

fn set_size(terminal: &File, (ws_col, ws_row): (u16, u16)) -> io::Result<()> {
    let size = Winsize {
        ws_row,
        ws_col,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };
    Ok(tcsetwinsize(terminal, size)?)
}
