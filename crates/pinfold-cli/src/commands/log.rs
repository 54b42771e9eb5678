//! `pinfold log`

use std::io;
use std::time::{Duration, UNIX_EPOCH};

use pinfold::control::{Entry, Item};
use pinfold::visible;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::Run;
use crate::console;
use crate::outcome::{Failure, Outcome, Status};
use crate::session::{Choice, describe};

/// Of the year 9999, after which a date cannot be printed.
const LAST_SECOND: u64 = 253_402_300_799;

const PAUSE: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 100_000_000,
};

/// Show a sandbox's connections, refusals, uses of secrets and held changes
#[derive(clap::Args)]
pub(super) struct Log {
    /// Go on until the session ends
    #[arg(long, short)]
    follow: bool,
    /// Print each entry as a line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    choice: Choice,
}

impl Run for Log {
    fn run(self) -> Outcome {
        let session = self.choice.latest()?;
        if !self.json {
            console::notice(format_args!("session {}", describe(&session)));
        }
        let mut log = session.log();
        loop {
            // Asked first, so that the last read has the last entry.
            let has_more = self.follow && session.is_running();
            let entries = log.read()?;
            if log.take_gaps() {
                console::notice(
                    "some entries are missing: the log outgrew its size, or is damaged",
                );
            }
            entries.iter().try_for_each(|entry| self.print(entry))?;
            if !has_more || reader_leaves() {
                return Ok(Status::SUCCESS);
            }
        }
    }
}

impl Log {
    fn print(&self, entry: &Entry) -> Outcome<()> {
        if self.json {
            let line = serde_json::to_string(entry).map_err(Failure::failed)?;
            return console::print(console::safe_json(&line));
        }
        let (label, text) = match &entry.item {
            Item::Connection {
                allowed: true,
                text,
                ..
            } => ("allowed", text),
            Item::Connection { text, .. } | Item::Refusal { text, .. } => ("refused", text),
            Item::Secret {
                name,
                destination,
                method,
                path,
                ..
            } => ("secret", &format!("{name} in {method} {destination}{path}")),
            Item::Held { text, .. } => ("held", text),
            Item::Grant { text, .. } => ("granted", text),
            Item::Attach { text, .. } => ("attached", text),
            Item::Notice { text, .. } => ("notice", text),
            _ => return Ok(()),
        };
        let time = UNIX_EPOCH + Duration::from_secs(entry.time.min(LAST_SECOND));
        let time = humantime::format_rfc3339_seconds(time);
        console::print(format_args!("{time}  {label:8}  {}", visible(text)))
    }
}

/// Pauses, and says whether nobody reads the output any more.
fn reader_leaves() -> bool {
    let stdout = io::stdout();
    let mut polled = [PollFd::new(&stdout, PollFlags::empty())];
    let _ = poll(&mut polled, Some(&PAUSE));
    polled[0]
        .revents()
        .intersects(PollFlags::ERR | PollFlags::HUP)
}
