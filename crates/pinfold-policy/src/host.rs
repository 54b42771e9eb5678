//! Runs the user's own programs on the host, and none that a command could have changed.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::PathPolicy;
use crate::git::config_path;

/// Time to type a passphrase, or to touch a key.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

const PAUSE: Duration = Duration::from_millis(1);
const LARGEST_OUTPUT: usize = 4 << 20;

impl PathPolicy {
    /// With the user's variables, and a `PATH` on which no command can have put anything.
    pub fn host_command(&self, program: &str) -> io::Result<Command> {
        let variables = self.variables();
        let path = std::env::split_paths(variables.get("PATH").unwrap_or("/usr/bin".as_ref()));
        let path = Vec::from_iter(path.filter_map(|folder| self.fixed(folder).ok()));
        let found = match program.contains('/') {
            true => Some(self.expanded(program)),
            false => (path.iter().map(|it| it.join(program))).find(|it| it.is_file()),
        };
        let found = found.ok_or_else(|| io::Error::other(format!("{program} is not on PATH")))?;
        let mut command = Command::new(self.fixed(found)?);
        // Programs take settings from the folder that they start in.
        command.current_dir("/").env_clear().envs(variables.iter());
        command.env(
            "PATH",
            std::env::join_paths(path).map_err(io::Error::other)?,
        );
        Ok(command)
    }

    /// `path`, with `~` replaced as git does it.
    pub(crate) fn expanded(&self, path: &str) -> PathBuf {
        config_path(path.as_bytes(), Path::new(""), self.variables())
    }

    /// `path`, unless a command could have chosen what is there.
    pub(crate) fn fixed(&self, path: PathBuf) -> io::Result<PathBuf> {
        let found = self.resolve_unplanted(&path);
        let is_writable = |it: PathBuf| self.judge_for_commands(&it).access.can_write();
        match path.is_relative() || found.is_none_or(is_writable) {
            true => Err(io::Error::other(format!("commands could change {path:?}"))),
            false => Ok(path),
        }
    }

    /// Fails if a word of `line` is the whole path of something that a command could have changed.
    pub(crate) fn check_paths_in(&self, line: &str) -> io::Result<()> {
        let words = line.split(|c: char| c.is_whitespace() || "!\"'=;".contains(c));
        let mut paths = words.filter(|word| word.starts_with('/') || word.starts_with("~/"));
        paths.try_for_each(|word| self.fixed(self.expanded(word)).map(drop))
    }
}

/// What `command` prints, given an `input` that fits in a pipe. No error quotes it.
pub(crate) fn output(command: &mut Command, input: &str) -> io::Result<Vec<u8>> {
    let ((stdin, mut feed), (mut stdout, sink)) = (io::pipe()?, io::pipe()?);
    feed.write_all(input.as_bytes())?;
    drop(feed);
    // An agent that it starts may keep the pipe open.
    rustix::io::ioctl_fionbio(&stdout, true)?;
    command.stdin(stdin).stdout(sink).stderr(Stdio::null());
    let (mut child, mut printed) = (command.spawn()?, Vec::new());
    let deadline = Instant::now() + PATIENCE;
    let failure = loop {
        let ended = child.try_wait()?;
        // It stops with an error once the pipe is empty, and keeps what it has read.
        let _ = (stdout.by_ref().take(LARGEST_OUTPUT as u64)).read_to_end(&mut printed);
        match ended {
            _ if printed.len() >= LARGEST_OUTPUT => break "it printed too much".to_owned(),
            Some(status) if status.success() => return Ok(printed),
            Some(status) => break format!("it ended with {status}"),
            None if Instant::now() > deadline => break "it did not end in time".to_owned(),
            None => std::thread::sleep(PAUSE),
        }
    };
    child.kill().and_then(|()| child.wait())?;
    Err(io::Error::other(failure))
}
