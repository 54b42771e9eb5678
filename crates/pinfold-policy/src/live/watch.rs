//! Follows the disk in the background, so that a new pattern or a moved root reaches running jobs.

use std::io;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use super::Paths;
use super::tracker::Trigger;

const PAUSE: Duration = Duration::from_millis(100);

/// Changes are reported until this is dropped.
#[derive(Debug)]
#[must_use = "dropping it ends the watch"]
pub struct Watch(#[expect(dead_code, reason = "it hangs up")] mpsc::Sender<()>);

impl Paths {
    /// Calls `on_change` whenever the policy may have changed: on another thread, with no lock held.
    pub fn watch(&self, on_change: impl Fn() + Send + 'static) -> io::Result<Watch> {
        let (watch, ended) = mpsc::channel();
        let (paths, mut told) = (self.clone(), self.revision());
        let thread = std::thread::Builder::new().name("pinfold-watch".into());
        thread.spawn(move || {
            while ended.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout) {
                // An error stays owed, and stops the next command.
                let _ = paths.update(|tracker| tracker.catch_up(Trigger::Background));
                if std::mem::replace(&mut told, paths.revision()) != told {
                    on_change();
                }
            }
        })?;
        Ok(Watch(watch))
    }
}
