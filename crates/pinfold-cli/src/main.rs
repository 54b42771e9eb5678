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
    match commands::run(std::env::args_os().collect()) {
        Ok(status) => status.into(),
        Err(failure) => failure.report().into(),
    }
}
