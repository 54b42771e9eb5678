//! What a connection can ask for.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use pinfold::{Command, Entry, Output, Sandbox, Stdio, Stream};
use serde::Deserialize;
use serde_json::{Value, json};

use super::frames::{self, Input, Kind};
use super::process::{Pipe, Processes};
use crate::bridge::request::Refusal;

/// A pipe's default capacity.
const CHUNK: usize = 64 << 10;

/// Input follows each of them, though only `exec` and `write` have a use for any.
#[derive(Deserialize)]
#[serde(tag = "method", rename_all = "snake_case")]
pub(super) enum Operation {
    /// Sends the output, and gives `{exit_code, timed_out, notices}`.
    Exec(Program),
    /// Gives the process's number, and a second result, as `exec` does, when it has ended. Its
    /// pipes can be attached until the connection closes.
    Spawn(Program),
    /// Gives null. The connection is then that pipe, with no frames.
    Attach {
        process: u64,
        pipe: Pipe,
    },
    Resize {
        process: u64,
        size: (u16, u16),
    },
    /// Sends the content.
    Read {
        path: PathBuf,
    },
    Write {
        path: PathBuf,
    },
    MakeDir {
        path: PathBuf,
    },
    /// Gives `{name, kind, size, mode, modified}`.
    Stat {
        path: PathBuf,
    },
    /// Gives a list of those.
    List {
        path: PathBuf,
    },
    Remove {
        path: PathBuf,
        recursive: bool,
    },
}

#[derive(Deserialize)]
pub(super) struct Program {
    argv: Vec<String>,
    /// Relative to the workspace.
    cwd: Option<PathBuf>,
    env: BTreeMap<String, String>,
    timeout_ms: Option<u64>,
    /// Whether a spawned program's input is a pipe.
    #[serde(default)]
    stdin: bool,
    /// Columns and rows.
    pty: Option<(u16, u16)>,
}

impl Operation {
    pub(super) fn answer(
        socket: &UnixStream,
        sandbox: &Sandbox,
        processes: &Processes,
    ) -> io::Result<()> {
        let operation = frames::receive_json::<Self>(socket)?;
        let mut input = BufReader::with_capacity(CHUNK, Input::new(socket));
        // A file is not emptied for content that never starts to come.
        input.fill_buf()?;
        let outcome = (operation.map_err(Refusal::invalid))
            .and_then(|it| it.run(socket, &mut input, sandbox, processes));
        // The package reads only once it has written everything.
        io::copy(&mut input, &mut io::sink())?;
        match outcome {
            Ok(Some(result)) => frames::send_json(socket, &json!({ "result": result })),
            Ok(None) => Ok(()),
            Err(refusal) => frames::send_json(socket, &json!({ "error": refusal })),
        }
    }

    /// The result, unless it has been sent.
    fn run(
        self,
        socket: &UnixStream,
        input: &mut (impl Read + Send),
        sandbox: &Sandbox,
        processes: &Processes,
    ) -> Result<Option<Value>, Refusal> {
        let on_file = match self {
            Self::Exec(program) => return exec(program, socket, input, sandbox).map(Some),
            Self::Spawn(program) => {
                let child = sandbox.spawn(program.command()?)?;
                return processes.follow(child, socket).map(|()| None);
            }
            Self::Attach { process, pipe } => {
                return processes.attach(process, pipe, socket).map(|()| None);
            }
            Self::Resize { process, size } => {
                return processes.resize(process, size).map(|()| Some(Value::Null));
            }
            Self::Read { path } => sandbox.read(path, frames::Output(socket)).map(Value::from),
            Self::Write { path } => sandbox.write(path, input).map(Value::from),
            Self::MakeDir { path } => sandbox.create_dir(path).map(Value::from),
            Self::Stat { path } => sandbox.stat(path).map(describe),
            Self::List { path } => {
                (sandbox.list(path)).map(|it| it.into_iter().map(describe).collect())
            }
            Self::Remove { path, recursive } => match recursive {
                true => sandbox.remove_all(path).map(Value::from),
                false => sandbox.remove_file(path).map(Value::from),
            },
        };
        on_file.map(Some).map_err(Refusal::of_file)
    }
}

impl Program {
    fn command(self) -> Result<Command, Refusal> {
        let mut words = self.argv.into_iter().map(OsString::from);
        let program = words.next();
        let program =
            program.ok_or_else(|| Refusal::invalid("a command needs at least one word"))?;
        if let Some(name) = self.env.keys().find(|it| it.is_empty() || it.contains('=')) {
            return Err(Refusal::invalid(format!("{name:?} cannot name a variable")));
        }
        let mut command = Command::new(program).args(words);
        command = (self.env.into_iter()).fold(command, |it, (name, value)| it.env(name, value));
        command = self.cwd.into_iter().fold(command, Command::current_dir);
        if let Some(milliseconds) = self.timeout_ms {
            command = command.timeout(Duration::from_millis(milliseconds));
        }
        Ok(match self.pty {
            Some((columns, rows)) => command.pty(columns, rows),
            None if self.stdin => command.stdin(Stdio::Piped),
            None => command,
        })
    }
}

fn exec(
    program: Program,
    socket: &UnixStream,
    input: &mut impl Read,
    sandbox: &Sandbox,
) -> Result<Value, Refusal> {
    let (mut command, mut bytes) = (program.command()?, Vec::new());
    if input.read_to_end(&mut bytes)? > 0 {
        command = command.input(bytes);
    }
    let output = sandbox
        .spawn(command)?
        .wait_or_kill(socket, |stream, bytes| {
            let kind = match stream {
                Stream::Stdout => Kind::Data,
                Stream::Stderr => Kind::Stderr,
            };
            // It fails only when the package has hung up, which kills the program.
            let _ = frames::send(socket, kind, bytes);
        })?;
    Ok(ending(&output))
}

pub(super) fn ending(output: &Output) -> Value {
    json!({
        "exit_code": pinfold::exit_code(output.status),
        "timed_out": output.timed_out,
        "notices": Value::from_iter(output.notices.iter().map(ToString::to_string)),
    })
}

fn describe(entry: Entry) -> Value {
    json!({
        "name": entry.name.to_string_lossy(),
        "kind": entry.kind,
        "size": entry.size,
        "mode": entry.mode,
        "modified": entry.modified,
    })
}
