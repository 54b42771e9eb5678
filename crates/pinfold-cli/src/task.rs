//! What the command line and standard input give an agent to work on.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use pinfold::agent::Prompt;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde_json::Value;

use crate::console;
use crate::outcome::{Failure, Outcome};

const MAX_PROMPT_MIB: usize = 8;
const MAX_SCHEMA_BYTES: usize = 1 << 20;
/// Many callers leave standard input open, and never write to it.
const SILENCE: Timespec = Timespec {
    tv_sec: 1,
    tv_nsec: 0,
};

// Flatten this into the arguments of a subcommand that starts an agent.
#[derive(clap::Args)]
pub(crate) struct Extras {
    /// Attach an image to the first message
    #[arg(long, value_name = "FILE")]
    image: Vec<PathBuf>,
    /// Add this to the system prompt
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub(crate) instructions: Option<String>,
}

impl Extras {
    /// Each image, with its file's name.
    pub(crate) fn images(&self) -> Outcome<Vec<(String, Prompt)>> {
        let read = |path: &PathBuf| match Prompt::new("").image_file(path) {
            Ok(image) => Ok((
                path.file_name().unwrap_or_default().display().to_string(),
                image,
            )),
            Err(cause) => Err(Failure::usage(format_args!(
                "--image {}: {cause}",
                path.display()
            ))),
        };
        self.image.iter().map(read).collect()
    }
}

/// The text of an argument or, for `-`, of all of standard input.
pub(crate) fn text(argument: &std::ffi::OsStr) -> Outcome<String> {
    let limit = MAX_PROMPT_MIB << 20;
    let bytes = console::argument_or_stdin(argument, limit)?;
    if bytes.len() > limit {
        return Err(Failure::usage(format_args!(
            "the prompt is larger than {MAX_PROMPT_MIB} MiB; put the material in a file, and name that"
        )));
    }
    let text = Prompt::from_saved_text(&bytes).text();
    if text.contains(char::REPLACEMENT_CHARACTER) {
        console::notice("the prompt holds U+FFFD, which stands for bytes that are not UTF-8");
    }
    Ok(text)
}

/// Whether standard input soon has something to say, or ends.
pub(crate) fn stdin_is_ready() -> bool {
    let stdin = io::stdin();
    let watched = &mut [PollFd::new(&stdin, PollFlags::IN)];
    let is_silent = rustix::io::retry_on_intr(|| poll(watched, Some(&SILENCE))) == Ok(0);
    if is_silent {
        console::notice(
            "stdin was silent for a second, and was skipped; add `-` to wait for it, or --no-stdin to skip it at once",
        );
    }
    !is_silent
}

pub(crate) fn schema(path: &Path) -> Outcome<Value> {
    let fail = |cause: &dyn std::fmt::Display| {
        Failure::usage(format_args!("--output-schema {}: {cause}", path.display()))
    };
    let (file, mut bytes) = (std::fs::File::open(path), Vec::new());
    let read = file.and_then(|it| it.take(MAX_SCHEMA_BYTES as u64 + 1).read_to_end(&mut bytes));
    if read.map_err(|cause| fail(&cause))? > MAX_SCHEMA_BYTES {
        return Err(fail(&"it is larger than 1 MiB"));
    }
    (Prompt::from_saved_text(&bytes).text().parse()).map_err(|cause| fail(&cause))
}
