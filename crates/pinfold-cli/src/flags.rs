//! The flags that set settings. They are made from the table of keys, so each has a key.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use clap::builder::{PossibleValue, TypedValueParser};
use clap::{Arg, ArgAction, ArgMatches, Command, ValueHint};
use pinfold::Options;
use pinfold::settings::{Flag, Loader, Settings};

use crate::console;
use crate::outcome::Outcome;

/// Flatten this into a subcommand's arguments.
///
/// Every subcommand accepts every flag, so that one list of them serves all. Only with `AGENT`
/// does its help show those of the agent.
#[derive(Clone, Debug)]
pub(crate) struct Flags<const AGENT: bool = false> {
    /// `--flag` or `--flag=VALUE`, in the order given.
    arguments: Vec<OsString>,
}

/// [`Flags`] for a subcommand that talks to a model.
pub(crate) type AgentFlags = Flags<true>;

impl<const AGENT: bool> Flags<AGENT> {
    /// Loads the settings and prints their notices.
    pub(crate) fn load(&self) -> Outcome<Settings> {
        let settings = self.loader().load()?;
        settings.notices().iter().for_each(console::notice);
        Ok(settings)
    }

    /// A toolbox's options. Notices are printed, those of the settings and later ones.
    pub(crate) fn toolbox_options(&self) -> Outcome<Options> {
        let settings = self.load()?;
        settings.toolbox_notices().iter().for_each(console::notice);
        Ok(settings.options().on_event(console::pass_on_notice))
    }

    /// For a subcommand that shows the notices in its own way.
    pub(crate) fn loader(&self) -> Loader {
        Loader::from_process()
            .defaults(["--session-exec"])
            .args(&self.arguments)
    }
}

/// Where a command starts and what a relative path means: the current folder when it lies in the
/// workspace, or else the workspace.
pub(crate) fn start_folder(settings: &Settings) -> PathBuf {
    let current = std::env::current_dir().ok();
    (current.filter(|folder| folder.starts_with(settings.workspace())))
        .unwrap_or_else(|| settings.workspace().to_owned())
}

impl<const AGENT: bool> clap::Args for Flags<AGENT> {
    fn augment_args(command: Command) -> Command {
        let arguments =
            Flag::all().map(|flag| argument(flag).hide(flag.key.is_for_agent() && !AGENT));
        (command.args(arguments)).mut_arg("continue", |flag| flag.conflicts_with("resume"))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<const AGENT: bool> clap::FromArgMatches for Flags<AGENT> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut given = Vec::new();
        for flag in Flag::all() {
            let values = matches
                .get_many::<OsString>(flag.long)
                .into_iter()
                .flatten();
            for (position, value) in matches
                .indices_of(flag.long)
                .into_iter()
                .flatten()
                .zip(values)
            {
                let mut argument = OsString::from(format!("--{}", flag.long));
                if flag.value_name.is_some() {
                    argument.extend([OsStr::new("="), value]);
                }
                given.push((position, argument));
            }
        }
        given.sort();
        let arguments = given.into_iter().map(|(_, argument)| argument).collect();
        Ok(Self { arguments })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        (self.arguments).extend(Self::from_arg_matches(matches)?.arguments);
        Ok(())
    }
}

fn argument(flag: Flag) -> Arg {
    let argument = Arg::new(flag.long)
        .long(flag.long)
        .help_heading(heading(flag))
        .action(ArgAction::Append)
        .value_parser(Unchecked(flag.key.choices()));
    let Some(value_name) = flag.value_name else {
        return argument
            .help(flag.help)
            .num_args(0)
            .default_missing_value("");
    };
    let argument = match flag.key.default_text() {
        Some(default) => argument.help(format!("{} [default: {default}]", flag.help)),
        None => argument.help(flag.help),
    };
    let hint = match flag.key.is_path() {
        true => ValueHint::AnyPath,
        false => ValueHint::Other,
    };
    (argument.value_name(value_name).value_hint(hint)).allow_negative_numbers(true)
}

fn heading(flag: Flag) -> &'static str {
    match flag.key.name().split_once('.') {
        _ if flag.key.is_for_agent() => "Agent",
        Some(("sandbox", _)) => "Sandbox",
        Some(("commands", _)) => "Command rules",
        Some(("limits", _)) => "Limits",
        _ => "Workspace and tools",
    }
}

/// Offers words to help and completions, but leaves checking to the settings, so that a value
/// means the same in a flag, a variable and a file.
#[derive(Clone)]
struct Unchecked(&'static [&'static str]);

impl TypedValueParser for Unchecked {
    type Value = OsString;

    fn parse_ref(
        &self,
        _: &Command,
        _: Option<&Arg>,
        value: &OsStr,
    ) -> Result<OsString, clap::Error> {
        Ok(value.to_owned())
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        let words = self.0.iter().map(PossibleValue::new);
        (!self.0.is_empty()).then(|| Box::new(words) as _)
    }
}

/// The options of a subcommand that starts no program: it records no step, reads no secret and makes
/// no draft.
pub(crate) fn to_run_nothing(settings: &Settings) -> pinfold::Options {
    let options = settings.options().checkpoints(false);
    options.without_secrets().without_new_draft()
}
