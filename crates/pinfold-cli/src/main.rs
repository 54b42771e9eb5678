//! The `pinfold` command.

mod commands;
mod console;
mod flags;
mod outcome;
mod progress;
mod runtime;
mod stderr_tap;

use std::process::ExitCode;

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().collect();
    if arguments.get(1).is_some_and(|first| first == "exec") {
        pinfold_sandbox::fork_helper();
    }
    match commands::run(arguments) {
        Ok(status) => status.into(),
        Err(failure) => failure.report().into(),
    }
}
