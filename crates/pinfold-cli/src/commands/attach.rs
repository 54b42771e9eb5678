//! `pinfold attach`
//!
//! The program gets a terminal or pipes of its own, and this process copies. Handing over the
//! user's terminal would let a command keep it, and read what they type later.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use pinfold::control::Attached;
use pinfold::{Command, ErrorKind, Stream};
use rustix::io::retry_on_intr;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};
use tokio::signal::unix::{SignalKind, signal};

use super::Run;
use crate::outcome::{Failure, Outcome, Status};
use crate::session::{Choice, describe};
use crate::{console, runtime};

/// Open a shell in a running sandbox, with its loopback and files
#[derive(clap::Args)]
#[command(override_usage = "pinfold attach [OPTIONS] [-- <PROGRAM> [ARGS]...]")]
pub(super) struct Attach {
    /// A program to run in place of the shell, and its arguments
    #[arg(last = true, value_name = "PROGRAM")]
    words: Vec<OsString>,
    #[command(flatten)]
    choice: Choice,
}

impl Run for Attach {
    fn run(self) -> Outcome {
        let session = self.choice.running()?;
        let mut command = match &self.words[..] {
            [program, arguments @ ..] => Command::new(program).args(arguments),
            [] => Command::new(session.status()?.shell),
        };
        let current = std::env::current_dir().ok();
        if let Some(folder) = current.filter(|it| it.starts_with(session.workspace())) {
            command = command.current_dir(folder);
        }
        let has_terminal = io::stdin().is_terminal() && io::stdout().is_terminal();
        runtime::block_on(async {
            let mut resized = signal(SignalKind::window_change()).map_err(Failure::failed)?;
            if has_terminal {
                console::notice(format_args!("in session {}", describe(&session)));
                let (columns, rows) = size();
                let kind = std::env::var_os("TERM").unwrap_or("dumb".into());
                command = command.pty(columns, rows).env("TERM", kind);
            }
            let mut attached = session
                .attach(command)
                .map_err(|error| match error.kind() {
                    ErrorKind::Control => error.into(),
                    _ => super::exec::failure(error),
                })?;
            let interruption = runtime::interruption()?;
            let _raw = (has_terminal.then(RawMode::enter).transpose()).map_err(Failure::failed)?;
            if let Some(input) = attached.stdin.take() {
                let thread = std::thread::Builder::new().spawn(|| copy_input(input));
                thread.map_err(Failure::failed)?;
            }
            let attached = Arc::new(attached);
            let program = Arc::clone(&attached);
            let resizing = async {
                while resized.recv().await.is_some() {
                    let (columns, rows) = size();
                    let _ = attached.resize(columns, rows);
                }
                std::future::pending().await
            };
            tokio::select! {
                ended = tokio::task::spawn_blocking(move || copy_output(&program)) => {
                    ended.map_err(Failure::failed)?
                }
                () = interruption => Ok(Status::INTERRUPTED),
                never = resizing => never,
            }
        })
    }
}

fn copy_input(mut input: File) -> io::Result<()> {
    let mut buffer = [0; 16 << 10];
    loop {
        match retry_on_intr(|| rustix::io::read(io::stdin(), &mut buffer))? {
            0 => return Ok(()),
            count => input.write_all(&buffer[..count])?,
        }
    }
}

fn copy_output(program: &Attached) -> Outcome {
    let mut is_unread = false;
    let ended = program.stream(|stream, bytes| {
        let written = match stream {
            Stream::Stdout => (io::stdout().write_all(bytes)).and_then(|()| io::stdout().flush()),
            Stream::Stderr => io::stderr().write_all(bytes),
        };
        if written.is_err() {
            is_unread = true;
            program.kill();
        }
    });
    match is_unread {
        true => Ok(Status::BROKEN_PIPE),
        false => Ok(ended?.into()),
    }
}

/// Columns and rows. A serial line reports none, and gets the classic size.
fn size() -> (u16, u16) {
    let known = tcgetwinsize(io::stdout())
        .ok()
        .filter(|it| it.ws_col > 0 && it.ws_row > 0);
    known.map_or((80, 24), |it| (it.ws_col, it.ws_row))
}

/// Every key goes to the program until this is dropped.
struct RawMode(Termios);

impl RawMode {
    fn enter() -> io::Result<Self> {
        let before = tcgetattr(io::stdin())?;
        let mut raw = before.clone();
        raw.make_raw();
        tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self(before))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        // Unread input is dropped: it may be the terminal's answer to what a command printed.
        let _ = tcsetattr(io::stdin(), OptionalActions::Flush, &self.0);
    }
}
