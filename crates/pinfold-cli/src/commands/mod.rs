//! The subcommands, one to a file, and the choice among them.

mod acp;
mod attach;
mod bridge;
mod call;
mod check;
mod clean;
mod completions;
mod config;
mod diff;
mod doctor;
mod draft;
mod exec;
mod grant;
mod log;
mod man;
mod mcp;
mod ps;
mod review;
mod run;
mod sessions;
mod terminal;
mod tools;
mod trust;
mod undo;
mod why;
mod wrap;

use std::ffi::OsString;

use clap::{ArgMatches, Command};

use crate::console;
use crate::outcome::{Failure, Outcome, Status};

/// `pinfold` by itself.
const UNNAMED: Subcommand = Subcommand::of::<terminal::Terminal>("");

/// By job, in the order of the help text.
const SUBCOMMANDS: &[(&str, &[Subcommand])] = &[
    (
        "Run in the sandbox",
        &[
            Subcommand::of::<wrap::Wrap>("wrap"),
            Subcommand::of::<exec::Exec>("exec"),
            Subcommand::of::<run::Headless>("run"),
        ],
    ),
    (
        "Offer the tools and the agent",
        &[
            Subcommand::of::<mcp::Mcp>("mcp"),
            Subcommand::of::<acp::Acp>("acp"),
            Subcommand::of::<tools::Tools>("tools"),
            Subcommand::of::<call::Call>("call"),
            Subcommand::of::<bridge::Bridge>("bridge"),
        ],
    ),
    (
        "Control a running sandbox",
        &[
            Subcommand::of::<ps::Ps>("ps"),
            Subcommand::of::<grant::Grant>("grant"),
            Subcommand::of::<log::Log>("log"),
            Subcommand::of::<attach::Attach>("attach"),
        ],
    ),
    (
        "Look back, and take back",
        &[
            Subcommand::of::<review::Review>("review"),
            Subcommand::of::<diff::Diff>("diff"),
            Subcommand::of::<undo::Undo>("undo"),
            Subcommand::of::<draft::Draft>("draft"),
            Subcommand::of::<sessions::Sessions>("sessions"),
            Subcommand::of::<clean::Clean>("clean"),
        ],
    ),
    (
        "Understand the policy",
        &[
            Subcommand::of::<why::Why>("why"),
            Subcommand::of::<check::Check>("check"),
            Subcommand::of::<config::Config>("config"),
            Subcommand::of::<trust::Trust>("trust"),
        ],
    ),
    (
        "Set up",
        &[
            Subcommand::of::<doctor::Doctor>("doctor"),
            Subcommand::of::<completions::Completions>("completions"),
            Subcommand::of::<man::Man>("man"),
        ],
    ),
];

/// A subcommand's arguments, whose doc comment is its help.
trait Run: clap::Args {
    fn run(self) -> Outcome;
}

struct Subcommand {
    name: &'static str,
    define: fn(Command) -> Command,
    run: fn(&ArgMatches) -> Outcome,
}

impl Subcommand {
    const fn of<T: Run>(name: &'static str) -> Self {
        Self {
            name,
            define: T::augment_args,
            run: |matches| T::from_arg_matches(matches).map_err(Failure::usage)?.run(),
        }
    }

    fn all() -> impl Iterator<Item = &'static Self> {
        SUBCOMMANDS.iter().flat_map(|(_, group)| *group)
    }

    fn command(&self) -> Command {
        (self.define)(Command::new(self.name))
    }
}

/// Parses the command line and runs what it names.
pub(crate) fn run(arguments: Vec<OsString>) -> Outcome {
    let first = arguments.get(1).and_then(|first| first.to_str());
    let named = Subcommand::all().find(|it| Some(it.name) == first);
    // Defining every subcommand's flags would be a fair part of a cold `exec`.
    let command = named.map_or_else(grouped_command, |it| {
        bare_command().subcommand(it.command())
    });
    let matches = match command.try_get_matches_from(arguments) {
        Ok(matches) => matches,
        Err(error) => return Ok(report(&error)),
    };
    match (named, matches.subcommand()) {
        (Some(named), Some((_, matches))) => (named.run)(matches),
        (None, Some((name, _))) => Err(Failure::usage(format_args!(
            "flags follow the subcommand: pinfold {name} [FLAGS]"
        ))),
        (_, None) => (UNNAMED.run)(&matches),
    }
}

fn bare_command() -> Command {
    Command::new("pinfold")
        .bin_name("pinfold")
        .max_term_width(100)
}

/// The whole interface, for help, completions and the manual.
fn whole_command() -> Command {
    (UNNAMED.define)(bare_command())
        .subcommands(Subcommand::all().map(Subcommand::command))
        .version(env!("CARGO_PKG_VERSION"))
        .about("Coding tools and a coding agent, in a sandbox that the kernel enforces")
        .long_about(None)
}

/// The same, with help that lists the subcommands by job. Clap has one heading for them all.
fn grouped_command() -> Command {
    let command = whole_command();
    let (header, literal) = (
        command.get_styles().get_header(),
        command.get_styles().get_literal(),
    );
    let mut groups = String::new();
    for (job, group) in SUBCOMMANDS {
        groups += &format!("{header}{job}:{header:#}\n");
        let group = group
            .iter()
            .filter_map(|it| command.find_subcommand(it.name));
        for subcommand in group.filter(|it| !it.is_hide_set()) {
            let about = subcommand
                .get_about()
                .map(ToString::to_string)
                .unwrap_or_default();
            groups += &format!(
                "  {literal}{:12}{literal:#} {about}\n",
                subcommand.get_name()
            );
        }
        groups += "\n";
    }
    (command.mut_subcommands(|it| it.hide(true)))
        .override_usage("pinfold [OPTIONS] [--] [PROMPT]\n       pinfold <COMMAND> [OPTIONS]")
        .help_template(format!(
            "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{groups}{{all-args}}"
        ))
}

/// Clap delivers help and the version as errors too.
fn report(error: &clap::Error) -> Status {
    if error.use_stderr() {
        console::write_stderr(error.render());
        return Status::USAGE;
    }
    let _ = error.print();
    Status::SUCCESS
}
