//! The commands that start with a slash.

mod budget;
mod drafts;
mod expand;
mod grants;
mod policy;
pub(crate) mod review;
mod rewind;
mod sessions;
mod status;
mod undo;

pub(crate) use budget::offer_to_raise;
pub(crate) use expand::expand;
pub(crate) use grants::{give, offer};
use serde_json::json;

use self::undo::Direction;
use crate::chat::{Chat, Next, Trouble};
use crate::setup;
use crate::text::Line;
use crate::text::style::{ACCENT, FAINT, PLAIN};

type Done<T = ()> = Result<T, Trouble>;

pub(crate) struct Command {
    usage: &'static str,
    pub(crate) help: &'static str,
}

const fn command(usage: &'static str, help: &'static str) -> Command {
    Command { usage, help }
}

pub(crate) const COMMANDS: &[Command] = &[
    command(
        "/addpath [--rw] [--save] PATH",
        "Let it read a path, or write there too",
    ),
    command(
        "/allowhost [--save] HOST[:PORT]",
        "Let commands connect to a host",
    ),
    command(
        "/secret [--save] NAME@HOST",
        "Let commands use a secret, unseen",
    ),
    command("/policy [PATH]", "What it may touch, and why"),
    command("/mode [plan|create|chug]", "Show or switch the mode"),
    command("/model [--save] [PROVIDER/NAME]", "Switch the model"),
    command("/status", "This session, and what it has loaded"),
    command("/mcp", "The state of each MCP server"),
    command("/cost", "Tokens and cost so far"),
    command("/budget [USD|off]", "Show or set the limit on cost"),
    command("/jobs [kill ID]", "List background jobs, or end one"),
    command("/review", "Accept or reject the held changes"),
    command("/diff", "What the last turn changed"),
    command("/undo", "Take back what the last turn changed"),
    command("/redo", "Take back the last undo"),
    command("/apply [DRAFT]", "Merge a draft into the workspace"),
    command("/rewind", "Go back to before a message, files too"),
    command(
        "/compact [FOCUS]",
        "Summarise the conversation to make room",
    ),
    command("/resume [ID]", "Go on with a stored session"),
    command("/new", "Start a new session"),
    command("/clear", "Start a new session on a clear screen"),
    command("/help", "List commands and keys"),
    command("/quit", "Leave, and end every job"),
];

const KEYS: &[(&str, &str)] = &[
    ("Enter", "Send; during a turn, queue"),
    ("Alt+Enter, Ctrl+J, \\ Enter", "New line"),
    ("Esc", "Interrupt the turn"),
    ("Shift+Tab", "Switch mode: Plan, Create, Chug"),
    ("@, Tab", "Name a file, and complete it"),
    ("!COMMAND", "Run it in the sandbox; the model sees it"),
    ("Up, Down, Ctrl+R", "Earlier messages, and a search of them"),
    ("Ctrl+G", "Write the message in $EDITOR"),
    ("Ctrl+V", "Attach the clipboard's image"),
    ("Ctrl+O", "Show an output whole; again, the one before"),
    ("Ctrl+D, Ctrl+C twice", "Quit"),
];

impl Command {
    pub(crate) fn name(&self) -> &'static str {
        first_word(self.usage).0
    }
}

/// A message may start with a path, such as `/etc/hosts`, or with a space.
pub(crate) fn is_one(text: &str) -> bool {
    let name = first_word(text).0.strip_prefix('/');
    name.is_some_and(|name| {
        name.chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_:".contains(c))
    })
}

/// No repository can take over one of these names.
pub(crate) fn is_built_in(text: &str) -> bool {
    let name = first_word(text).0;
    matches!(name, "/" | "/exit") || COMMANDS.iter().any(|it| it.name() == name)
}

pub(crate) async fn run(chat: &Chat, text: &str) -> Done<Next> {
    chat.ui.update(|view| view.transcript.echo(text));
    let (name, rest) = first_word(text);
    match (name, rest) {
        ("/addpath", _) => grants::add_path(chat, rest).await?,
        ("/allowhost", _) => grants::allow_host(chat, rest).await?,
        ("/secret", _) => grants::secret(chat, rest).await?,
        ("/policy", _) => policy::show(chat, rest),
        ("/mode", _) => mode(chat, rest)?,
        ("/model", _) => model(chat, rest).await?,
        ("/status", "") => status::session(chat),
        ("/mcp", "") => status::servers(chat),
        ("/cost", "") => budget::cost(chat),
        ("/budget", _) => budget::set(chat, rest)?,
        ("/jobs", _) => jobs(chat, rest).await?,
        ("/review", "") => review::all(chat).await?,
        ("/diff", "") => undo::diff(chat).await?,
        ("/undo", "") => undo::travel(chat, Direction::Undo).await?,
        ("/redo", "") => undo::travel(chat, Direction::Redo).await?,
        ("/apply", _) => drafts::apply(chat, rest).await?,
        ("/rewind", "") => rewind::rewind(chat).await?,
        ("/compact", _) => chat.session.compact_on(rest),
        ("/resume", _) => return sessions::resume(chat, rest).await,
        ("/new", "") => return sessions::switch(chat, None).await,
        ("/clear", "") => return sessions::clear(chat).await,
        ("/help" | "/", "") => help(chat),
        ("/quit" | "/exit", "") => return Ok(Next::Quit),
        _ => return Err(misuse(name)),
    }
    Ok(Next::Stay)
}

pub(crate) fn misuse(name: &str) -> Trouble {
    match COMMANDS.iter().find(|command| command.name() == name) {
        Some(command) => format!("Use it so: {}", command.usage).into(),
        None => format!(
            "There is no {name}; /help lists the commands. To send it as a message, press Up and put a space first."
        )
        .into(),
    }
}

pub(crate) fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (word, rest.trim())
}

/// Takes `flags` off both ends. What is left is one operand, spaces and all, less any quotes.
fn parse<'t, const N: usize>(mut text: &'t str, flags: [&str; N]) -> ([bool; N], &'t str) {
    let mut found = [false; N];
    loop {
        let (first, after) = first_word(text);
        let (before, last) = text.rsplit_once(char::is_whitespace).unwrap_or_default();
        let index = |word| flags.iter().position(|flag| *flag == word);
        let (index, rest) = match (index(first), index(last)) {
            (Some(index), _) => (index, after),
            (None, Some(index)) => (index, before.trim_end()),
            (None, None) => break,
        };
        (found[index], text) = (true, rest);
    }
    let unquoted = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    (found, unquoted('"').or(unquoted('\'')).unwrap_or(text))
}

fn require_idle(chat: &Chat) -> Done {
    match chat.session.status().busy {
        true => Err("A turn is running. Wait for it, or press Esc.".into()),
        false => Ok(()),
    }
}

fn help(chat: &Chat) {
    let commands = COMMANDS.iter().map(|command| {
        let arguments = &command.usage[command.name().len()..];
        (
            Line::new(command.name(), ACCENT).and(arguments, FAINT),
            Line::plain(command.help),
        )
    });
    let keys = KEYS
        .iter()
        .map(|(key, help)| (Line::new(key, ACCENT), Line::plain(help)));
    chat.ui.table(&Vec::from_iter(
        commands.chain([Default::default()]).chain(keys),
    ));
    let width = chat.ui.with(|view| view.transcript.prose_width());
    let own = chat.ui.with(|view| view.composer.commands.clone());
    let row = |(name, about)| {
        (
            Line::new(name, ACCENT),
            Line::plain(about).clipped(width / 2),
        )
    };
    chat.ui.table(&Vec::from_iter(own.into_iter().map(row)));
}

fn mode(chat: &Chat, name: &str) -> Done {
    if !name.is_empty() {
        chat.session.set_mode(name.parse()?);
    }
    chat.ui.note(policy::about_mode(chat.session.mode()));
    Ok(())
}

async fn model(chat: &Chat, arguments: &str) -> Done {
    let (current, ([saves], name)) = (chat.session.model(), parse(arguments, ["--save"]));
    let model = match name {
        "" if saves => Some(current),
        "" => {
            chat.ui.note(format!("The model is {}.", current.name()));
            setup::choose_model(&chat.ui, &chat.settings, &current).await
        }
        _ => Some(current.switched_to(name)),
    };
    if let Some(model) = model {
        chat.session.set_model(model.clone())?;
        let saved = chat.save(saves.then(|| setup::as_saved(&model)).as_slice())?;
        chat.ui
            .note(format!("The model is now {}.{saved}", model.name()));
    }
    Ok(())
}

async fn jobs(chat: &Chat, arguments: &str) -> Done {
    match first_word(arguments) {
        ("", _) => {}
        ("kill", id) if chat.session.jobs().iter().any(|job| job.id == id) => {
            let call = json!({"action": "kill", "id": id});
            if chat.session.toolbox().call("jobs", call).await.is_error() {
                return Err("Plan mode has no jobs tool. Switch the mode to end a job.".into());
            }
            chat.session.note(format!("The user has ended job {id}."));
        }
        ("kill", id) if !id.is_empty() => return Err(format!("There is no job {id}.").into()),
        _ => return Err(misuse("/jobs")),
    }
    let rows = chat.session.jobs().into_iter().map(|job| {
        let id = Line::plain(format!("{:3}", job.id));
        let label = match job.exit_code.filter(|_| !job.running) {
            None => id.and("running", ACCENT),
            Some(code) => id.and(job.signal.unwrap_or(format!("exit {code}")), FAINT),
        };
        (label, Line::new(job.command, PLAIN))
    });
    match Vec::from_iter(rows) {
        rows if rows.is_empty() => chat.ui.note("There are no jobs."),
        rows => chat.ui.table(&rows),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_go_on_either_side_of_an_operand_with_spaces() {
        let flags = ["--rw", "--save"];
        assert_eq!(
            parse("--rw my  docs --save", flags),
            ([true, true], "my  docs")
        );
        assert_eq!(parse("'a --rw'", flags), ([false, false], "a --rw"));
        assert_eq!(parse("--save", flags), ([false, true], ""));
    }

    #[test]
    fn a_message_may_start_with_a_path() {
        assert!(is_one("/undo") && is_one("/nonsense here"));
        assert!(!is_one("/etc/hosts is wrong") && !is_one(" /undo"));
    }
}
