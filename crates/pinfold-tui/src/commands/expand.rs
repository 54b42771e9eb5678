//! Ctrl+O: prints an output whole, of which only a few rows were shown.

use std::time::Duration;

use pinfold::{Command, Sandbox};

use super::Done;
use crate::chat::{Chat, Trouble, blocking};
use crate::text::Line;
use crate::view::last_frame;

/// A terminal takes seconds to scroll through more.
const MOST_BYTES: usize = 4 << 20;
const PATIENCE: Duration = Duration::from_secs(10);

pub(crate) async fn expand(chat: &Chat) -> Done {
    let Some(folded) = chat.ui.with(|view| view.transcript.take_folded()) else {
        chat.ui.note("No output is left to show.");
        return Ok(());
    };
    let sandbox = chat.session.toolbox().sandbox().clone();
    let lines = blocking(move || {
        let mut lines = vec![folded.title];
        for stream in folded.streams {
            let whole = spilled(&sandbox, &stream).unwrap_or(stream);
            lines.extend((whole.trim_end().lines()).map(|it| Line::plain(last_frame(it))));
        }
        Ok::<_, Trouble>(lines)
    });
    chat.ui.print(lines.await?);
    Ok(())
}

/// All of a stream that was too long for its result. A command can print any path in that place,
/// so the file is read inside the sandbox.
fn spilled(sandbox: &Sandbox, stream: &str) -> Option<String> {
    let path = stream.lines().find_map(|line| {
        let rest = line.strip_prefix("[... truncated: ")?;
        rest.split_once("; all of it is in ")?
            .1
            .strip_suffix(" ...]")
    })?;
    let head = Command::new("head").args(["-c", &MOST_BYTES.to_string(), "--", path]);
    let output = sandbox.run(head.sealed(true).timeout(PATIENCE)).ok()?;
    let is_whole = output.status.success() && output.stdout.len() < MOST_BYTES;
    is_whole.then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}
