//! Fills the agent's home from the user's, and carries back what may come back.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::history::History;
use super::homes::{self, Homes, Time};
use super::mixed::{Mixed, rebase};
use super::profile::Profile;
use super::setup::Setup;

/// Empty files beside the agent's home, whose times say when something was last done.
const GIVEN: &str = "given";
const TAKEN: &str = "taken";
const TOLD_OF_LOGIN: &str = "told-of-login";

pub(super) struct Exchange {
    pub(super) homes: Homes,
    pub(super) setup: Setup,
    mixed: Vec<Mixed>,
    histories: Vec<History>,
}

impl Exchange {
    pub(super) fn open(homes: Homes, profile: &Profile) -> io::Result<Self> {
        // That reads the store too.
        rebase(&homes.held)?;
        let setup = Setup::give(&homes, profile, time(&homes, GIVEN))?;
        let taken = time(&homes, TAKEN);
        let histories = profile.history.iter();
        let histories = histories.map(|rules| History::give(&homes, rules, taken));
        let histories = histories.collect::<io::Result<_>>()?;
        mark(&homes, GIVEN)?;
        Ok(Self {
            mixed: Mixed::give_all(&homes, profile)?,
            setup,
            histories,
            homes,
        })
    }

    /// True once for each home.
    pub(super) fn is_login_news(&self) -> bool {
        time(&self.homes, TOLD_OF_LOGIN).is_none() && mark(&self.homes, TOLD_OF_LOGIN).is_ok()
    }

    /// Carries rotated tokens both ways. What fails is tried again.
    pub(super) fn follow_logins(&mut self) {
        for login in self.mixed.iter_mut().filter(|it| it.is_login) {
            let _ = login.take(&self.homes, false);
        }
    }

    /// Carries everything back, and returns what could not be.
    pub(super) fn take(&mut self, is_last: bool) -> Vec<io::Error> {
        let homes = &self.homes;
        let histories = self.histories.iter_mut().map(|it| it.take(homes));
        let mut results = Vec::from_iter(histories);
        if is_last && results.iter().all(Result::is_ok) {
            results.push(mark(homes, TAKEN));
        }
        results.extend(self.mixed.iter_mut().map(|it| it.take(homes, is_last)));
        results.push(self.setup.take(homes));
        results.into_iter().filter_map(Result::err).collect()
    }

    /// Once no process is left. Returns what the user should know.
    pub(super) fn close(&mut self) -> Vec<String> {
        let failures = self.take(true).into_iter();
        let failures =
            failures.map(|why| format!("A change of the agent's did not come back: {why}."));
        let dropped = self.mixed.drain(..).filter_map(|it| it.close(&self.homes));
        failures.chain(dropped).collect()
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.mixed.iter().for_each(|it| drop(it.close(&self.homes)));
    }
}

/// The name of a private home for the agent that no other session has, and the lock that says so.
/// A home's copies hold one session's placeholders, so two cannot share it.
pub(super) fn claim_home(homes: &Path, agent: &str) -> io::Result<(String, File)> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(homes)?;
    let mut number = 1;
    loop {
        let name = format!("wrap-{agent}-{number}");
        let lock = File::create(homes.join(&name).with_extension("lock"))?;
        match lock.try_lock() {
            Ok(()) => return Ok((name, lock)),
            Err(std::fs::TryLockError::WouldBlock) => number += 1,
            Err(std::fs::TryLockError::Error(error)) => return Err(error),
        }
    }
}

fn marker(homes: &Homes, name: &str) -> PathBuf {
    homes.private.with_file_name(name)
}

fn time(homes: &Homes, name: &str) -> Option<Time> {
    Some(homes::changed(&marker(homes, name).metadata().ok()?))
}

fn mark(homes: &Homes, name: &str) -> io::Result<()> {
    File::create(marker(homes, name)).map(drop)
}
