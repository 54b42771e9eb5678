//! `pinfold completions`

use super::Run;
use crate::console;
use crate::outcome::{Outcome, Status};

/// Print a completion script for a shell
#[derive(clap::Args)]
pub(super) struct Completions {
    /// The shell
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

impl Run for Completions {
    fn run(self) -> Outcome {
        // Into memory first: the generator panics when a write fails.
        let mut script = Vec::new();
        clap_complete::generate(
            self.shell,
            &mut super::whole_command(),
            "pinfold",
            &mut script,
        );
        console::write(&script)?;
        Ok(Status::SUCCESS)
    }
}
