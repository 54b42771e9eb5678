//! `pinfold draft`

use std::path::PathBuf;

use pinfold::draft::{self, Drafts, Status as DraftStatus};
use pinfold_tui::ago;

use super::Run;
use super::clean::mebibytes;
use crate::console;
use crate::flags::{Flags, start_folder};
use crate::outcome::{Failure, Outcome, Status};

/// List, compare, apply and drop the forks that --draft makes
#[derive(clap::Args)]
#[command(subcommand_required = true, arg_required_else_help = true)]
pub(super) struct Draft {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a draft, and run nothing in it
    New {
        #[command(flatten)]
        draft: Named,
        /// Start as this draft is now, and not as the workspace is
        #[arg(long, value_name = "OTHER")]
        from: Option<String>,
    },
    /// Show each draft's age, size, changes and ports, and whether it is in use
    List {
        /// Print an array of {name, created, bytes, changes, commits, ports, in_use}
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        flags: Flags,
    },
    /// Show the commits and the changes that are not applied
    Diff {
        #[command(flatten)]
        draft: Named,
        /// Print {commits, files}
        #[arg(long)]
        json: bool,
    },
    /// Merge a draft into the workspace. A conflict changes nothing
    Apply {
        #[command(flatten)]
        draft: Named,
        /// Apply only these files and folders, and no commits
        #[arg(value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// Skip the preview and the question
        #[arg(short, long)]
        yes: bool,
        /// With --yes, print {changed, held, conflicts, commits, branches}
        #[arg(long, requires = "yes")]
        json: bool,
    },
    /// Merge the workspace's changes into a draft. Conflicts get markers there
    Update {
        #[command(flatten)]
        draft: Named,
        /// Print {changed, held, conflicts, commits, branches}
        #[arg(long)]
        json: bool,
    },
    /// Remove a draft. It can be restored for as long as undo keeps steps
    Drop {
        #[command(flatten)]
        draft: Named,
        /// Do not ask, even if it has work that is not applied
        #[arg(short, long)]
        yes: bool,
    },
    /// Bring back a draft that was dropped
    Restore {
        #[command(flatten)]
        draft: Named,
    },
}

// Flatten this into the arguments of an action on one draft.
#[derive(clap::Args)]
struct Named {
    /// The draft
    name: String,
    #[command(flatten)]
    flags: Flags,
}

impl Named {
    fn get(&self) -> Outcome<draft::Draft> {
        Ok(drafts(&self.flags)?.get(&self.name)?)
    }
}

fn drafts(flags: &Flags) -> Outcome<Drafts> {
    Ok(Drafts::new(flags.load()?.options())?)
}

impl Run for Draft {
    fn run(self) -> Outcome {
        match self.action {
            Action::New { draft, from } => {
                let (all, name) = (drafts(&draft.flags)?, &draft.name);
                from.map_or_else(|| all.create(name), |it| all.get(&it)?.fork(name))?;
                console::print(format_args!(
                    "Made the draft {name}. `--draft {name}` works in it."
                ))?;
            }
            Action::List { json, flags } => return list(&drafts(&flags)?, json),
            Action::Diff { draft, json } => match draft.get()?.diff()? {
                diff if json => console::print_json(&diff)?,
                diff if diff.is_empty() => console::notice(format_args!(
                    "the draft {} has nothing to apply",
                    draft.name
                )),
                diff => console::print(diff)?,
            },
            Action::Apply {
                draft,
                paths,
                yes,
                json,
            } => return apply(&draft, &paths, yes, json),
            Action::Update { draft, json } => {
                let own = draft.get()?;
                own.notices().iter().for_each(console::notice);
                let advice = format!(
                    "resolve the conflicts in the draft, with --draft {}, and then apply it",
                    draft.name
                );
                return report(&own.update()?, json, &advice);
            }
            Action::Drop { draft, yes } => discard(&draft.get()?, yes)?,
            Action::Restore { draft } => {
                drafts(&draft.flags)?.restore(&draft.name)?;
                console::print(format_args!("Restored the draft {}.", draft.name))?;
            }
        }
        Ok(Status::SUCCESS)
    }
}

fn list(drafts: &Drafts, json: bool) -> Outcome {
    let (mut rows, mut status) = (Vec::new(), Status::SUCCESS);
    for draft in drafts.list()? {
        draft
            .notices()
            .iter()
            .for_each(|it| console::notice(format_args!("{}: {it}", draft.name())));
        match draft.status() {
            Ok(row) => rows.push(row),
            Err(error) => status = Failure::from(error).report(),
        }
    }
    let cells = |it: &DraftStatus| {
        let ports = it
            .ports
            .iter()
            .map(|it| format!("{}->{}", it.host, it.sandbox));
        [
            it.name.clone(),
            ago(it.created),
            mebibytes(it.bytes),
            it.changes.to_string(),
            it.commits.to_string(),
            if it.in_use { "yes" } else { "no" }.into(),
            Vec::from_iter(ports).join(","),
        ]
    };
    let header = [
        "NAME", "MADE", "SIZE", "FILES", "COMMITS", "IN USE", "PORTS",
    ]
    .map(String::from);
    match &rows[..] {
        _ if json => console::print_json(&rows)?,
        [] if status == Status::SUCCESS => console::notice("this workspace has no drafts"),
        _ => console::table(&Vec::from_iter(
            [header].into_iter().chain(rows.iter().map(cells)),
        ))
        .iter()
        .try_for_each(console::print)?,
    }
    Ok(status)
}

fn apply(named: &Named, paths: &[PathBuf], yes: bool, json: bool) -> Outcome {
    let (settings, name) = (named.flags.load()?, &named.name);
    let draft = Drafts::new(settings.options())?.get(name)?;
    let paths = Vec::from_iter(paths.iter().map(|it| start_folder(&settings).join(it)));
    let outcome = match yes {
        true => draft.apply_paths(&paths)?,
        false => {
            let plan = draft.plan(&paths)?;
            if !plan.is_empty() && plan.conflicts().is_empty() {
                console::print(&plan)?;
                if !console::confirm("Go ahead?") {
                    return Err(Failure::failed(
                        "nothing was changed; answer y, or pass --yes",
                    ));
                }
            }
            plan.apply()?
        }
    };
    let advice = format!(
        "`pinfold draft update {name}` brings the conflicts into the draft, to be resolved there"
    );
    let status = report(&outcome, json, &advice);
    if !outcome.held.is_empty() {
        console::notice("`pinfold review` shows what is held, and accepts it");
    }
    status
}

fn report(outcome: &draft::Outcome, json: bool, advice: &str) -> Outcome {
    match json {
        true => console::print_json(outcome)?,
        false => console::print(outcome)?,
    }
    match outcome.conflicts.is_empty() {
        true => Ok(Status::SUCCESS),
        false => Err(Failure::failed(advice)),
    }
}

fn discard(draft: &draft::Draft, yes: bool) -> Outcome<()> {
    let name = draft.name();
    let doubt = (!yes).then(|| match draft.status() {
        Ok(it) if it.changes + it.commits == 0 => None,
        Ok(it) => Some(format!(
            "The draft {name} has work that is not applied (files: {}, commits: {}).",
            it.changes, it.commits
        )),
        Err(error) => Some(format!("Its work cannot be listed: {error}.")),
    });
    if doubt
        .flatten()
        .is_some_and(|it| !console::confirm(format_args!("{it} Drop it?")))
    {
        return Err(Failure::failed(
            "nothing was dropped; answer y, or pass --yes",
        ));
    }
    draft.discard()?;
    console::print(format_args!(
        "Dropped the draft {name}. `pinfold draft restore {name}` brings it back."
    ))
}
