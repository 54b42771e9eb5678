//! `pinfold grant`

use std::path::{Path, PathBuf};

use pinfold::control::Session;
use pinfold::settings::{Loader, Saved};
use pinfold::{Grant as Access, Settings, visible};

use super::Run;
use crate::console;
use crate::outcome::{Failure, Outcome, Status};
use crate::session::{Choice, describe};

/// Widen a running sandbox; without flags, ask about each recent refusal
#[derive(clap::Args)]
pub(super) struct Grant {
    /// Make a path readable
    #[arg(long, value_name = "PATH")]
    read_root: Vec<PathBuf>,
    /// Make a path readable and writable
    #[arg(long, value_name = "PATH")]
    writable_root: Vec<PathBuf>,
    /// Open a network destination: HOST[:PORT], *.DOMAIN or @PRESET
    #[arg(long, value_name = "HOST[:PORT]")]
    allow_host: Vec<String>,
    /// Let commands use a secret with one host and never see it; or a preset, such as @npm
    #[arg(long, value_name = "NAME@HOST[:PORT]")]
    secret: Vec<String>,
    /// Let the host's loopback reach this port in the sandbox
    #[arg(long, value_name = "PORT")]
    publish: Vec<u16>,
    /// Also keep it in your own settings, for that workspace
    #[arg(long)]
    save: bool,
    /// Lend a secret even if that ends all that runs in the sandbox
    #[arg(long)]
    end_jobs: bool,
    #[command(flatten)]
    choice: Choice,
}

impl Run for Grant {
    fn run(self) -> Outcome {
        let grants = self.grants()?;
        let session = self.choice.running()?;
        let load = || Loader::from_process().workspace(session.workspace()).load();
        let settings = self.save.then(load).transpose()?;
        let give = |grant: &Access| self.give(&session, grant, settings.as_ref());
        if grants.is_empty() {
            return ask(&session, give);
        }
        grants.iter().try_for_each(give)?;
        Ok(Status::SUCCESS)
    }
}

impl Grant {
    fn grants(&self) -> Outcome<Vec<Access>> {
        let mut grants = Vec::new();
        for path in &self.read_root {
            grants.push(Access::ReadRoot(resolve(path)?));
        }
        for path in &self.writable_root {
            grants.push(Access::WritableRoot(resolve(path)?));
        }
        grants.extend(self.allow_host.iter().cloned().map(Access::Host));
        grants.extend(self.secret.iter().cloned().map(Access::Secret));
        grants.extend(self.publish.iter().copied().map(Access::Publish));
        Ok(grants)
    }

    fn give(&self, session: &Session, grant: &Access, settings: Option<&Settings>) -> Outcome<()> {
        let published = || match grant {
            Access::Publish(_) => session.status().map(|it| it.ports),
            _ => Ok(Vec::new()),
        };
        let before = published()?;
        match self.end_jobs {
            true => session.grant_ending_jobs(grant)?,
            false => session.grant(grant)?,
        }
        let text = grant.to_string();
        console::print(format_args!(
            "Granted {} to session {}.",
            visible(&text),
            describe(session)
        ))?;
        for port in published()?.into_iter().filter(|it| !before.contains(it)) {
            if *grant != Access::Publish(port) {
                console::print(format_args!("It is at http://localhost:{port}"))?;
            }
        }
        // A remote's grant lasts by itself.
        let saved = settings
            .zip(Saved::of(grant))
            .map(|(it, saved)| it.save(&saved));
        match saved.transpose()? {
            Some(file) => console::print(format_args!("Saved in {}.", file.display())),
            None => Ok(()),
        }
    }
}

/// Here, since the session has another current folder. A shell leaves the `~` of `--flag=~/x`.
fn resolve(path: &Path) -> Outcome<PathBuf> {
    let whole = match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(inside), Some(home)) => home.join(inside),
        _ => path.to_owned(),
    };
    let unusable = |error| Failure::usage(format_args!("cannot grant {}: {error}", path.display()));
    whole.canonicalize().map_err(unusable)
}

/// The latest refusal comes first.
fn ask(session: &Session, give: impl Fn(&Access) -> Outcome<()>) -> Outcome {
    let mut refusals = session.status()?.refusals;
    let heading = if refusals.is_empty() {
        "no refusal stands in"
    } else {
        "refused in"
    };
    console::notice(format_args!("{heading} session {}", describe(session)));
    let (mut asked, mut status) = (Vec::new(), Status::SUCCESS);
    while let Some(refusal) = refusals.pop() {
        let times = (refusal.count > 1).then(|| format!(" ({} times)", refusal.count));
        let (text, times) = (visible(&refusal.text), times.unwrap_or_default());
        console::write_stderr(format_args!("\n{text}{times}\n"));
        let Some(grant) = refusal.grant.filter(|it| !asked.contains(it)) else {
            continue;
        };
        if console::confirm(format_args!("Grant {}?", visible(&grant.to_string())))
            && let Err(failure) = give(&grant)
        {
            status = failure.report();
        }
        asked.push(grant);
    }
    Ok(status)
}
