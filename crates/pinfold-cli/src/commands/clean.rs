//! `pinfold clean`

use std::path::Path;

use pinfold::control::{Session, Sessions};
use pinfold::draft::Drafts;
use pinfold::{PrivateHome, Sandbox, visible};

use super::Run;
use crate::console;
use crate::flags::{Flags, to_run_nothing};
use crate::outcome::{Failure, Outcome, Status};

/// Show and free this workspace's private home, its logs, its dropped drafts, its input history and what undo keeps
#[derive(clap::Args)]
pub(super) struct Clean {
    /// Free only the private home
    #[arg(long, group = "part")]
    home: bool,
    /// Free only what undo keeps
    #[arg(long, group = "part")]
    steps: bool,
    /// Free only the logs of the sessions that have ended
    #[arg(long, group = "part")]
    logs: bool,
    /// Free the private homes and logs of workspaces that have been deleted or moved
    #[arg(long, group = "part")]
    orphans: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    flags: Flags,
}

impl Run for Clean {
    fn run(self) -> Outcome {
        let settings = self.flags.load()?;
        let sandbox = Sandbox::new(to_run_nothing(&settings))?;
        let (mut bytes, mut losses) = (0, Vec::new());
        let is_all = !(self.home || self.steps || self.logs || self.orphans);
        let timeline = (is_all || self.steps).then(|| sandbox.timeline());
        let timeline = timeline.transpose()?;
        if let Some(timeline) = timeline {
            let (folder, size) = timeline.usage()?;
            // A damaged store has to be freeable too.
            let steps = (timeline.steps()).map_or("?".into(), |steps| steps.len().to_string());
            console::print(format_args!(
                "Undo keeps {} for this workspace (steps: {steps}), in {}.",
                mebibytes(size),
                shown(&folder)
            ))?;
            bytes += size;
            losses.push(" Nothing so far can then be undone.");
        }

        let orphans = sandbox.orphaned_homes();
        let homes = match self.orphans {
            true => orphans.clone(),
            false => Vec::from_iter(sandbox.private_home().filter(|_| is_all || self.home)),
        };
        for home in &homes {
            let size = home.size();
            console::print(format_args!(
                "The private home of {} takes {}, in {}.",
                shown(&home.workspace().unwrap_or("?".into())),
                mebibytes(size),
                shown(home.folder())
            ))?;
            bytes += size;
        }
        losses.extend((!homes.is_empty()).then_some(" All that commands left in a home is lost."));
        if !self.orphans && !orphans.is_empty() {
            console::print(format_args!(
                "Workspaces that are gone have left private homes too (homes: {}). See `pinfold \
                 clean --orphans`.",
                orphans.len()
            ))?;
        }

        let mut logs = Vec::new();
        if let Ok(sessions) = Sessions::from_process()
            && (is_all || self.logs || self.orphans)
        {
            logs = sessions.list()?;
            logs.retain(|it| match self.orphans {
                true => matches!(it.workspace().try_exists(), Ok(false)),
                false => it.workspace() == sandbox.workspace(),
            });
            logs.retain(|it| !it.is_running());
            let size = logs.iter().map(Session::size).sum();
            if !logs.is_empty() {
                console::print(format_args!(
                    "The logs take {} (sessions: {}), in {}.",
                    mebibytes(size),
                    logs.len(),
                    shown(sessions.folder())
                ))?;
                bytes += size;
                losses.push(" The logs are lost.");
            }
        }

        let drafts = (sandbox.drafts().ok())
            .filter(|it| is_all && sandbox.draft().is_none() && !it.dropped().is_empty());
        if let Some(drafts) = &drafts {
            console::print(format_args!(
                "Dropped drafts are kept: {}.",
                drafts.dropped().join(", ")
            ))?;
            losses.push(" No dropped draft can then be restored.");
        }

        let input = pinfold_tui::input_history_file(&settings).filter(|it| is_all && it.exists());
        if let Some(file) = &input {
            console::print(format_args!(
                "What you typed in the terminal is kept in {}.",
                shown(file)
            ))?;
            losses.push(" The input history is lost.");
        }

        let question = format!("Free it?{}", losses.concat());
        if !losses.is_empty() && !self.yes && !console::confirm(&question) {
            return Err(Failure::failed(
                "nothing was freed; answer y, or pass --yes",
            ));
        }
        homes.iter().try_for_each(PrivateHome::free)?;
        logs.iter().try_for_each(Session::remove)?;
        drafts.iter().try_for_each(Drafts::free_dropped)?;
        if let Some(file) = &input {
            let failure =
                |cause| Failure::failed(format!("cannot remove {}: {cause}", shown(file)));
            std::fs::remove_file(file).map_err(failure)?;
        }
        timeline.map(|it| it.clear()).transpose()?;
        console::print(format_args!("Freed {}.", mebibytes(bytes)))?;
        Ok(Status::SUCCESS)
    }
}

pub(super) fn mebibytes(bytes: u64) -> String {
    format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))
}

fn shown(path: &Path) -> String {
    visible(&path.to_string_lossy()).to_string()
}
