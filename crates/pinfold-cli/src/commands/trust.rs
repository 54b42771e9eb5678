//! `pinfold trust`

use pinfold::policy::Source;
use pinfold::settings::Project;
use pinfold::visible;

use super::Run;
use crate::console;
use crate::flags::Flags;
use crate::outcome::{Failure, Outcome, Status};

/// Show what the project's settings would widen, then trust that content
#[derive(clap::Args)]
pub(super) struct Trust {
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Take the trust back
    #[arg(long, conflicts_with = "yes")]
    revoke: bool,
    #[command(flatten)]
    flags: Flags,
}

impl Run for Trust {
    fn run(self) -> Outcome {
        let settings = self.flags.loader().load()?;
        let projects = settings.projects();
        if projects.is_empty() {
            settings.notices().iter().for_each(console::notice);
            settings.toolbox_notices().iter().for_each(console::notice);
            (settings.agent_notices().iter()).for_each(console::notice);
            console::print("Nothing to trust: no settings of this project widen the policy.")?;
        }
        let mut is_declined = false;
        for project in projects {
            is_declined |= !self.settle(project)?;
        }
        match is_declined {
            true => Err(Failure::failed("not trusted; answer y, or pass --yes")),
            false => Ok(Status::SUCCESS),
        }
    }
}

impl Trust {
    /// False if the user declines.
    fn settle(&self, project: &Project) -> Outcome<bool> {
        if self.revoke {
            project.revoke().map_err(Failure::failed)?;
            console::print(format_args!("{} is not trusted now.", name(project)))?;
        } else if project.is_trusted() {
            show(project, "is trusted, and widens the policy")?;
        } else {
            show(project, "would widen the policy")?;
            let count = project.widenings().len();
            if !self.yes
                && !console::confirm(format_args!("Trust what is listed ({count} in all)?"))
            {
                return Ok(false);
            }
            project.trust().map_err(Failure::failed)?;
            console::print("Trusted, until the file changes.")?;
        }
        Ok(true)
    }
}

fn show(project: &Project, state: &str) -> Outcome<()> {
    let mut text = format!("{} {state}:\n", name(project));
    for widening in project.widenings() {
        if let Source::File { line, .. } = widening.entry().source() {
            text += &format!("  line {line}: {widening}\n");
        }
    }
    console::print(text)
}

fn name(project: &Project) -> String {
    visible(&project.path().to_string_lossy()).into_owned()
}
