//! `pinfold man`

mod reference;

use std::path::PathBuf;

use super::Run;
use crate::console;
use crate::outcome::{Failure, Outcome, Status};

/// Print the manual page
#[derive(clap::Args)]
pub(super) struct Man {
    /// Write it to this folder instead, with a page for each subcommand
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print a reference of the commands, settings and tools in Markdown instead
    #[arg(long, conflicts_with = "out")]
    markdown: bool,
}

impl Run for Man {
    fn run(self) -> Outcome {
        let command = super::whole_command().disable_help_subcommand(true);
        if self.markdown {
            console::write(reference::page(&command)?.as_bytes())?;
        } else if let Some(folder) = self.out {
            std::fs::create_dir_all(&folder)
                .and_then(|()| clap_mangen::generate_to(command, &folder))
                .map_err(|error| Failure::failed(format_args!("{}: {error}", folder.display())))?;
        } else {
            let mut page = Vec::new();
            (clap_mangen::Man::new(command).render(&mut page)).map_err(Failure::failed)?;
            console::write(&page)?;
        }
        Ok(Status::SUCCESS)
    }
}
