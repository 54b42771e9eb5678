//! Runs the binary as a world's user.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use pinfold_testkit::model::Request;
use pinfold_testkit::{World, reachable, wait_until, write};
use rustix::process::{Pid, Signal, kill_process};

/// The binary, where the current user can run it.
pub(crate) fn binary() -> PathBuf {
    reachable(env!("CARGO_BIN_EXE_pinfold"))
}

/// What a finished run left behind.
#[derive(Debug)]
pub(crate) struct Ran {
    /// `None` when a signal ended the binary itself.
    pub(crate) status: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Ran {
    #[track_caller]
    pub(crate) fn exited(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{self:#?}");
        self
    }

    #[track_caller]
    pub(crate) fn printed(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no {text:?} in {self:#?}");
        self
    }

    #[track_caller]
    pub(crate) fn said(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in {self:#?}");
        self
    }

    #[track_caller]
    pub(crate) fn json(&self) -> serde_json::Value {
        (self.stdout.parse()).unwrap_or_else(|error| panic!("{error} in {self:#?}"))
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        Self {
            status: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into(),
            stderr: String::from_utf8_lossy(&output.stderr).into(),
        }
    }
}

pub(crate) trait User {
    /// The binary with these arguments, in the workspace, with all three streams piped.
    fn pinfold(&self, arguments: &[&str]) -> Command;

    /// Writes the user's own settings.
    fn set_user(&self, text: &str) -> PathBuf;

    fn run(&self, arguments: &[&str]) -> Ran {
        self.feed(arguments, "")
    }

    fn feed(&self, arguments: &[&str], input: &str) -> Ran {
        let mut child = self.pinfold(arguments).spawn().expect("pinfold starts");
        // It need not read its input.
        let _ = (child.stdin.take().expect("a pipe")).write_all(input.as_bytes());
        finish(child)
    }
}

impl User for World {
    fn pinfold(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(binary());
        command.args(arguments).stdin(Stdio::piped());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn set_user(&self, text: &str) -> PathBuf {
        write(self.home.join(".config/pinfold/config.toml"), text)
    }
}

pub(crate) fn finish(child: Child) -> Ran {
    child.wait_with_output().expect("pinfold ends").into()
}

/// Sends `signal` once the command has made the file `ready`, and waits for the end.
pub(crate) fn signal_when_ready(world: &World, child: Child, signal: Signal) -> Ran {
    let ready = world.workspace.join("ready");
    wait_until("the command is ready", || ready.exists());
    kill_process(Pid::from_child(&child), signal).expect("a live child");
    let ran = finish(child);
    std::fs::remove_file(ready).expect("the file is there");
    ran
}

/// The subcommands, as the help lists them under their jobs.
pub(crate) fn subcommands(world: &World) -> Vec<String> {
    let help = world.run(&["-h"]).exited(0).stdout;
    let groups = help.lines().take_while(|line| *line != "Arguments:");
    let names = groups.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    names
        .filter(|name| !name.is_empty())
        .map(Into::into)
        .collect()
}

/// An image of one pixel.
pub(crate) fn png() -> Vec<u8> {
    let text = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
    BASE64_STANDARD.decode(text).expect("base64")
}

pub(crate) fn images_in(request: &Request) -> usize {
    request.text.matches("data:image/png;base64,").count()
}
