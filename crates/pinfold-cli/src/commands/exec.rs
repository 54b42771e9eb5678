//! `pinfold exec`

use std::ffi::OsString;

use pinfold::{Command, ErrorKind, Sandbox};

use super::Run;
use crate::flags::{Flags, start_folder};
use crate::outcome::{Failure, Outcome, Status};
use crate::{console, session};

/// Run one program in the sandbox, or a shell
#[derive(clap::Args)]
#[command(
    override_usage = "pinfold exec [OPTIONS] [-- <PROGRAM> [ARGS]...]",
    after_help = "The program's streams, terminal, signals and exit status pass through. There is \
                  no cap on its output, and no command policy."
)]
pub(super) struct Exec {
    /// The program and its arguments. Without one, your shell runs
    #[arg(value_hint = clap::ValueHint::CommandWithArguments)]
    #[arg(trailing_var_arg = true, value_name = "PROGRAM")]
    words: Vec<OsString>,
    #[command(flatten)]
    flags: Flags,
}

impl Run for Exec {
    fn run(self) -> Outcome {
        let settings = self.flags.load()?;
        let sandbox = Sandbox::start(settings.options().origin("exec")).map_err(failure)?;
        let (command, name) = match &self.words[..] {
            [program, arguments @ ..] => (
                Command::new(program).args(arguments),
                program.to_string_lossy(),
            ),
            [] => (sandbox.shell(), "shell".into()),
        };
        session::open(&sandbox, &name);
        let (status, notices) =
            match sandbox.run_attached(command.current_dir(start_folder(&settings))) {
                Ok(output) => (output.status.into(), output.notices),
                Err(error) => (failure(error.clone()).report(), error.notices().to_vec()),
            };
        sandbox.close();
        notices.iter().for_each(console::notice);
        Ok(status)
    }
}

/// With the status that a shell would give.
pub(super) fn failure(error: pinfold::Error) -> Failure {
    let status = match error.kind() {
        ErrorKind::InvalidOptions => Status::USAGE,
        ErrorKind::NotFound => Status::NOT_FOUND,
        ErrorKind::NotExecutable | ErrorKind::InvalidCommand => Status::NOT_EXECUTABLE,
        _ => Status::SANDBOX_UNAVAILABLE,
    };
    Failure::new(status, error)
}
