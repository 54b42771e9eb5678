//! Programs that run while the package talks to them.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use pinfold::Child;
use rustix::termios::{Winsize, isatty, tcsetwinsize};
use serde::Deserialize;
use serde_json::json;

use super::frames::send_json;
use super::operation::ending;
use crate::bridge::request::Refusal;
use crate::lock;

#[derive(Default)]
pub(super) struct Processes {
    started: AtomicU64,
    by_number: Mutex<HashMap<u64, Ends>>,
}

/// The program has pipes and not the sockets themselves, which `/dev/stdout` could not open.
struct Ends {
    /// By [`Pipe`], until each is attached.
    pipes: [Option<File>; 3],
    terminal: Option<File>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Pipe {
    Stdin,
    Stdout,
    Stderr,
}

impl Processes {
    /// Offers the child's pipes for as long as `socket` is open, and reports its end there.
    pub(super) fn follow(&self, mut child: Child, socket: &UnixStream) -> Result<(), Refusal> {
        let outputs = [child.stdout.take(), child.stderr.take()];
        let [stdout, stderr] = outputs.map(|it| it.map(|it| File::from(OwnedFd::from(it))));
        let terminal = stdout.as_ref().filter(|it| isatty(it)).map(File::try_clone);
        let ends = Ends {
            terminal: terminal.transpose()?,
            pipes: [child.stdin.take(), stdout, stderr],
        };
        let number = self.started.fetch_add(1, Ordering::Relaxed);
        lock(&self.by_number).insert(number, ends);
        let followed = (|| {
            send_json(socket, &json!({ "result": number }))?;
            let output = child.wait_or_kill(socket, |_, _| {})?;
            send_json(socket, &json!({ "result": ending(&output) }))?;
            io::copy(&mut { socket }, &mut io::sink())?;
            Ok(())
        })();
        lock(&self.by_number).remove(&number);
        followed
    }

    /// Joins `socket` to a pipe, until either ends.
    pub(super) fn attach(
        &self,
        number: u64,
        pipe: Pipe,
        mut socket: &UnixStream,
    ) -> Result<(), Refusal> {
        let end =
            (lock(&self.by_number).get_mut(&number)).and_then(|it| it.pipes[pipe as usize].take());
        let mut end = end.ok_or_else(|| Refusal::invalid("the program has no such pipe"))?;
        send_json(socket, &json!({ "result": null }))?;
        // Whichever side broke off, the other learns of it as it would in a pipeline.
        let _ = match pipe {
            Pipe::Stdin => relay(&mut socket, &mut end),
            Pipe::Stdout | Pipe::Stderr => relay(&mut end, &mut socket),
        };
        let _ = socket.shutdown(Shutdown::Both);
        Ok(())
    }

    /// Does nothing to a program that has ended.
    pub(super) fn resize(&self, number: u64, (ws_col, ws_row): (u16, u16)) -> Result<(), Refusal> {
        let by_number = lock(&self.by_number);
        let Some(Ends { terminal, .. }) = by_number.get(&number) else {
            return Ok(());
        };
        let terminal = terminal.as_ref();
        let terminal = terminal.ok_or_else(|| Refusal::invalid("the program has no terminal"))?;
        let size = Winsize {
            ws_row,
            ws_col,
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        tcsetwinsize(terminal, size).map_err(Refusal::failed)
    }
}

/// `io::copy` would splice, which holds the pipe's lock while it waits for the socket. The program
/// could then be neither killed nor reaped.
fn relay(from: &mut dyn io::Read, to: &mut dyn io::Write) -> io::Result<u64> {
    io::copy(&mut io::BufReader::with_capacity(64 << 10, from), to)
}
