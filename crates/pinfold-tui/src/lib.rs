//! Pinfold's terminal agent. The `pinfold` command is its only user.
//!
//! Two futures share one thread and one `Ui`. The `driver` turns keys into changes of the `view`,
//! and the view into frames. The `chat` feeds the session's events to the view, and runs what the
//! user types, `commands` included. All text passes through `text::Line`, which makes it harmless.
//!
//! Every `pinfold exec` pays at its start for what is linked in, so three usual crates are not used.
//! `ratatui`'s inline viewport has a fixed height, and its grid breaks long lines, which then copy
//! wrongly. `pulldown-cmark` parses whole documents while scrollback needs each line settled as it
//! arrives, so it reads only within a line. `syntect` brings a second regex engine, to tell apart
//! more than 16 colours can show.

mod approval;
mod chat;
mod commands;
mod driver;
mod files;
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub mod fuzzing;
mod host;
mod input_history;
mod panics;
mod setup;
mod terminal;
mod text;
mod ui;
mod view;

use std::io::{self, IsTerminal};

use pinfold::agent::Prompt;
use pinfold::settings::Loader;

use crate::chat::{Task, Tasks};
use crate::driver::Driver;
pub use crate::input_history::input_history_file;
use crate::terminal::Screen;
pub use crate::text::figures::ago;
use crate::ui::Ui;
use crate::view::Message;

/// What the command line gives the agent.
#[derive(Debug)]
pub struct Start {
    /// The first message.
    pub prompt: Option<String>,
    /// Images for the first message, each with its name.
    pub images: Vec<(String, Prompt)>,
    /// An addition to the system prompt.
    pub instructions: Option<String>,
}

/// How the user left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// By a key or a command.
    Quit,
    /// By the signal with this number. A terminal that goes away counts as `SIGHUP`.
    Signal(i32),
}

/// Why the terminal agent could not start.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Standard input or output is not a terminal that can move its cursor.
    #[error("the terminal agent needs a terminal; without one, use: pinfold run \"PROMPT\"")]
    NoTerminal,
    /// The terminal could not be set up.
    #[error("cannot set the terminal up: {0}")]
    Terminal(#[from] io::Error),
    /// The settings are broken.
    #[error(transparent)]
    Settings(#[from] pinfold::Error),
    /// No session could be opened.
    #[error(transparent)]
    Agent(#[from] pinfold::agent::Error),
}

/// Runs the agent on the process's terminal. It needs a Tokio runtime.
///
/// The terminal is as it was when this returns or panics.
pub async fn run(loader: Loader, start: Start) -> Result<Exit, Error> {
    let settings = loader.load()?;
    let variable = |name| settings.variable(name).unwrap_or_default();
    if !io::stdin().is_terminal() || !io::stdout().is_terminal() || variable("TERM") == "dumb" {
        return Err(Error::NoTerminal);
    }
    let screen = Screen::new(variable("NO_COLOR").is_empty());

    // Declared before the terminal, so that it reports after the terminal has been restored.
    let _panics = panics::Deferred::start();
    let (ui, (tasks, backlog)) = (Ui::default(), Tasks::new());
    let images = start.images.into_iter();
    match start.prompt {
        Some(prompt) => tasks.add(Task::Send(Message {
            images: images.map(|(_, image)| image).collect(),
            ..Message::new(prompt)
        })),
        None => images.for_each(|(name, image)| ui.with(|view| view.composer.attach(&name, image))),
    }
    let state_folder = settings.state_folder().map(Into::into);
    let mut driver = Driver::start(screen, ui.clone(), tasks.clone(), state_folder)?;

    let outcome = tokio::select! {
        biased;
        outcome = chat::converse(&ui, settings, start.instructions, &tasks, backlog) => outcome.map(|()| Exit::Quit),
        exit = driver.run() => Ok(exit),
    };
    chat::take_leave(&ui);
    driver.finish();
    outcome
}

/// Waits for a future if there is one, and else for ever.
async fn or_never<F: Future>(future: Option<F>) -> F::Output {
    match future {
        Some(future) => future.await,
        None => std::future::pending().await,
    }
}
