//! `pinfold [PROMPT]`

use std::ffi::OsString;

use pinfold_tui::{Error, Exit, Start};

use super::Run;
use crate::flags::AgentFlags;
use crate::outcome::{Failure, Outcome, Status};
use crate::runtime;
use crate::task::Extras;

/// The terminal agent
#[derive(clap::Args)]
pub(super) struct Terminal {
    /// The first message to the terminal agent, which is what runs when no command is named
    prompt: Option<OsString>,
    #[command(flatten)]
    extras: Extras,
    #[command(flatten)]
    flags: AgentFlags,
}

impl Run for Terminal {
    fn run(self) -> Outcome {
        let prompt = self.prompt.map(|text| text.to_string_lossy().into_owned());
        let start = Start {
            prompt: prompt.filter(|text| !text.trim().is_empty()),
            images: self.extras.images()?,
            instructions: self.extras.instructions,
        };
        runtime::block_on(async {
            match pinfold_tui::run(self.flags.loader(), start).await {
                Ok(Exit::Quit) => Ok(Status::SUCCESS),
                Ok(Exit::Signal(number)) => Ok(Status(128 + number as u8)),
                Err(Error::Agent(cause)) => Err(cause.into()),
                Err(error @ Error::Terminal(_)) => Err(Failure::failed(error)),
                Err(error) => Err(Failure::usage(error)),
            }
        })
    }
}
