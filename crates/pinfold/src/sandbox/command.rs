//! A program to run, and what it starts with.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::time::Duration;

/// A program for a [`Sandbox`](crate::Sandbox). No shell is involved, and no command rule.
///
/// By default it starts in the workspace, its input is empty, and its output is piped.
#[derive(Debug)]
#[must_use]
pub struct Command {
    pub(crate) launch: pinfold_sandbox::Command,
    pub(super) stdio: [Stdio; 3],
    pub(super) input: Option<Vec<u8>>,
    pub(crate) pty: Option<(u16, u16)>,
    pub(super) timeout: Option<Duration>,
}

/// Where one of a program's standard streams leads.
#[derive(Debug)]
#[non_exhaustive]
pub enum Stdio {
    /// To `/dev/null`.
    Null,
    /// To a pipe, whose other end is in the [`Child`](crate::Child).
    Piped,
    /// To this descriptor, whatever the policy says of its file.
    Fd(OwnedFd),
}

impl Command {
    /// A path, or a name to look up on the `PATH` inside the sandbox.
    pub fn new(program: impl Into<OsString>) -> Self {
        Self {
            launch: pinfold_sandbox::Command::new(program, None::<OsString>),
            stdio: [Stdio::Null, Stdio::Piped, Stdio::Piped],
            input: None,
            pty: None,
            timeout: None,
        }
    }

    /// Adds an argument.
    pub fn arg(self, argument: impl Into<OsString>) -> Self {
        self.args([argument])
    }

    /// Adds arguments.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        (self.launch.args).extend(arguments.into_iter().map(Into::into));
        self
    }

    /// Sets a variable, over those that the sandbox gives to every command.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.launch.env.push((name.into(), value.into()));
        self
    }

    /// Starts it in this folder. A relative path is relative to the workspace.
    pub fn current_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.launch.cwd = Some(folder.into());
        self
    }

    /// Writes these bytes to its standard input, and then closes that.
    pub fn input(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.input = Some(bytes.into());
        self.stdin(Stdio::Piped)
    }

    /// Connects its standard input.
    pub fn stdin(mut self, stdio: Stdio) -> Self {
        self.stdio[0] = stdio;
        self
    }

    /// Connects its standard output.
    pub fn stdout(mut self, stdio: Stdio) -> Self {
        self.stdio[1] = stdio;
        self
    }

    /// Connects its standard error.
    pub fn stderr(mut self, stdio: Stdio) -> Self {
        self.stdio[2] = stdio;
        self
    }

    /// Gives it a terminal of its own, in place of all three streams. The child's `stdin` is then
    /// the keyboard, on which Ctrl-D ends the input, and its `stdout` is the screen.
    pub fn pty(mut self, columns: u16, rows: u16) -> Self {
        self.pty = Some((columns, rows));
        self
    }

    /// Kills it and all its descendants if it still runs after this long.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Leaves it nothing to write, no network, and no way to reach other commands.
    pub fn sealed(mut self, on: bool) -> Self {
        self.launch.sealed = on;
        self
    }

    /// Gives it one more descriptor, as number 3.
    pub(crate) fn extra(mut self, fd: impl Into<OwnedFd>) -> Self {
        self.launch.extra = Some(fd.into());
        self
    }

    /// The words on one line, in which diagnostics look for paths, and the folder.
    pub(crate) fn describe(&self) -> (String, PathBuf) {
        let words = std::iter::once(&self.launch.program).chain(&self.launch.args);
        let words = Vec::from_iter(words.map(|word| word.to_string_lossy()));
        (words.join(" "), self.launch.cwd.clone().unwrap_or_default())
    }
}
