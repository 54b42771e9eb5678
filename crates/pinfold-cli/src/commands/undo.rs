//! `pinfold undo`

use pinfold_checkpoint::{Checkpoints, Step};
use pinfold_tools::Enclosure;

use super::Run;
use crate::console;
use crate::flags::Flags;
use crate::outcome::{Failure, Outcome, Status};

/// Take back the changes to files since your last message
///
/// Run it again to go one turn further back.
#[derive(clap::Args)]
pub(super) struct Undo {
    /// Skip the preview, and leave alone any file that you changed too
    #[arg(long, short)]
    yes: bool,
    /// Bring back what the last undo took
    #[arg(long)]
    redo: bool,
    #[command(flatten)]
    flags: Flags,
}

impl Run for Undo {
    fn run(self) -> Outcome {
        let settings = self.flags.load()?;
        let Some(user) = settings.user_dirs() else {
            return Err(Failure::usage(
                "set HOME: the checkpoints are kept beneath it",
            ));
        };
        let paths = Enclosure::open(&settings.options())?.paths().clone();
        let checkpoints = Checkpoints::new(paths, user.checkpoints());
        let (verb, plan) = match self.redo {
            true => ("redo", checkpoints.plan_redo()),
            false => ("undo", checkpoints.plan_undo()),
        };
        let Some(plan) = plan.map_err(Failure::failed)? else {
            console::print(format_args!(
                "Nothing to {verb} in {}.",
                settings.workspace().display()
            ))?;
            return Ok(Status::SUCCESS);
        };

        if !self.yes {
            console::print(&plan)?;
            if !console::confirm("Go ahead?") {
                return Err(Failure::failed(
                    "nothing was changed; answer y, or pass --yes",
                ));
            }
        }
        let overwrite = |step: &Step| {
            let ask = |why| console::confirm(format_args!("{step}, although {why}?"));
            !self.yes && step.conflict().is_some_and(ask)
        };
        let outcome = checkpoints
            .apply(&plan, overwrite)
            .map_err(Failure::failed)?;
        console::print(&outcome)?;
        Ok(if outcome.has_failures() {
            Status::FAILED
        } else {
            Status::SUCCESS
        })
    }
}
