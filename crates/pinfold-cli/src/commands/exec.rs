//! `pinfold exec`

use std::ffi::OsString;
use std::process::ExitStatus;

use pinfold_sandbox::{Command, ErrorKind};
use pinfold_tools::Enclosure;

use super::Run;
use crate::console;
use crate::flags::{Flags, start_folder};
use crate::outcome::{Failure, Outcome, Status};
use crate::stderr_tap::StderrTap;

/// Run one program in the sandbox
#[derive(clap::Args)]
#[command(
    override_usage = "pinfold exec [OPTIONS] -- <PROGRAM> [ARGS]...",
    after_help = "The program's streams, terminal, signals and exit status pass through. There is \
                  no cap on its output, and no command policy."
)]
pub(super) struct Exec {
    /// The program and its arguments
    #[arg(value_hint = clap::ValueHint::CommandWithArguments)]
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    words: Vec<OsString>,
    #[command(flatten)]
    flags: Flags,
}

impl Run for Exec {
    fn run(self) -> Outcome {
        let [program, arguments @ ..] = &self.words[..] else {
            return Err(Failure::usage("name a program"));
        };
        let settings = self.flags.load()?;
        let enclosure = Enclosure::open_for_a_command(&settings.options()).map_err(|error| {
            match error.kind() {
                pinfold_tools::ErrorKind::SandboxUnavailable => {
                    Failure::new(Status::SANDBOX_UNAVAILABLE, error)
                }
                _ => error.into(),
            }
        })?;
        let folder = start_folder(&settings);
        let (tap, stderr) = enclosure
            .is_confined()
            .then(StderrTap::open)
            .flatten()
            .unzip();
        let mut command = Command::new(program, arguments);
        command.cwd = Some(folder.clone());
        command.stderr = stderr;

        let ended = enclosure.executor().run_attached(command);
        let printed = tap.map(StderrTap::finish).unwrap_or_default();
        let status = ended.map_or_else(|error| not_started(&error).report(), as_a_shell_would);

        let failed = status != Status::SUCCESS;
        let aftermath = enclosure.after_command(&self.shell_text(), &folder, failed, &printed);
        aftermath.notices.iter().for_each(console::notice);
        enclosure.executor().close();
        Ok(status)
    }
}

impl Exec {
    /// The words on one line, in which refusals look for paths. It is never run.
    fn shell_text(&self) -> String {
        let words = self.words.iter().map(|word| word.to_string_lossy());
        words.collect::<Vec<_>>().join(" ")
    }
}

fn as_a_shell_would(status: ExitStatus) -> Status {
    u8::try_from(pinfold_sandbox::exit_code(status)).map_or(Status::FAILED, Status)
}

fn not_started(error: &pinfold_sandbox::Error) -> Failure {
    let status = match error.kind() {
        ErrorKind::NotFound => Status::NOT_FOUND,
        ErrorKind::NotExecutable | ErrorKind::InvalidCommand => Status::NOT_EXECUTABLE,
        _ => Status::SANDBOX_UNAVAILABLE,
    };
    Failure::new(status, error)
}
