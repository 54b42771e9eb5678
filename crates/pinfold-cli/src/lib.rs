//! The `pinfold` command. It is a library only so that the fuzz targets can link it.

mod acp;
mod backlog;
mod bridge;
mod commands;
mod console;
mod flags;
mod mcp;
mod outcome;
mod progress;
mod runtime;
mod session;
mod task;

use std::process::ExitCode;
use std::sync::{Mutex, MutexGuard, PoisonError};

#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub use bridge::fuzzing;

/// Runs the command that this process's arguments name.
pub fn main() -> ExitCode {
    match commands::run(std::env::args_os().collect()) {
        Ok(status) => status.into(),
        Err(failure) => failure.report().into(),
    }
}

/// No critical section here leaves its data half changed, so poison means nothing.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
