//! A program on a pseudo-terminal, and the screen that a person would see.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Pid, Signal, kill_process};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{Winsize, tcsetwinsize};

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(90);
const SCROLLBACK: usize = 2000;

pub(crate) struct Pty {
    pub(crate) child: Child,
    /// `None` after a hang-up.
    pub(crate) master: Option<File>,
    /// The program's side, which keeps its modes after the program has ended.
    pub(crate) device: File,
    pub(crate) parser: vt100::Parser,
    /// Every byte that the program has written.
    pub(crate) written: Vec<u8>,
}

impl Pty {
    pub(crate) fn start(mut command: Command, columns: u16, rows: u16) -> Self {
        let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).expect("a pty");
        fcntl_setfd(&master, FdFlags::CLOEXEC).expect("a flag");
        (pty::grantpt(&master).and_then(|()| pty::unlockpt(&master))).expect("an open pty");
        let name = pty::ptsname(&master, []).expect("a name");
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let device = File::from(rustix::fs::open(&name, flags, Mode::empty()).expect("a device"));
        set_size(&device, columns, rows);
        let stream = || device.try_clone().expect("a descriptor");
        command.stdin(stream()).stdout(stream()).stderr(stream());
        Self {
            child: command.process_group(0).spawn().expect("a program"),
            master: Some(master.into()),
            device,
            parser: vt100::Parser::new(rows, columns, SCROLLBACK),
            written: Vec::new(),
        }
    }

    pub(crate) fn press(&mut self, keys: &str) -> &mut Self {
        let mut master = self.master.as_ref().expect("a live terminal");
        master.write_all(keys.as_bytes()).expect("typed keys");
        self
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).expect("a live program");
    }

    /// It is not the program's controlling terminal, so the kernel's signal is sent from here.
    pub(crate) fn resize(&mut self, columns: u16, rows: u16) {
        self.parser.screen_mut().set_size(rows, columns);
        set_size(&self.device, columns, rows);
        self.signal(Signal::WINCH);
    }

    /// The rows in view.
    pub(crate) fn screen(&self) -> String {
        self.parser.screen().contents()
    }

    /// Reads until `condition` holds between two frames.
    #[track_caller]
    pub(crate) fn until(
        &mut self,
        what: &str,
        mut condition: impl FnMut(&mut Self) -> bool,
    ) -> &mut Self {
        let deadline = Instant::now() + PATIENCE;
        while self.is_mid_frame() || !condition(self) {
            assert!(
                Instant::now() < deadline,
                "no {what} in:\n{}",
                self.screen()
            );
            self.pump();
        }
        self
    }

    #[track_caller]
    pub(crate) fn shows(&mut self, text: &str) -> &mut Self {
        self.until(&format!("{text:?}"), |pty| pty.screen().contains(text))
    }

    /// Takes in what comes within a moment, and says whether anything did.
    pub(crate) fn pump(&mut self) -> bool {
        let moment = Timespec {
            tv_sec: 0,
            tv_nsec: 10_000_000,
        };
        let mut watched =
            Vec::from_iter(self.master.iter().map(|it| PollFd::new(it, PollFlags::IN)));
        let (Ok(1), Some(mut master)) = (poll(&mut watched, Some(&moment)), self.master.as_ref())
        else {
            return false;
        };
        let mut bytes = [0; 1 << 14];
        let count = master.read(&mut bytes).expect("output");
        self.parser.process(&bytes[..count]);
        self.written.extend(&bytes[..count]);
        true
    }

    fn is_mid_frame(&self) -> bool {
        let last_mark = self
            .written
            .windows(8)
            .rfind(|it| it.starts_with(b"\x1b[?2026"));
        last_mark.is_some_and(|mark| mark.ends_with(b"h"))
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn set_size(device: &File, ws_col: u16, ws_row: u16) {
    let size = Winsize {
        ws_row,
        ws_col,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };
    tcsetwinsize(device, size).expect("a size");
}
