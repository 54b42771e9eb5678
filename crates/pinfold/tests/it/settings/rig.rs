//! A user with settings files, in a throwaway world.

use std::path::PathBuf;

use pinfold::settings::{Key, Loader, Settings};
use pinfold_testkit::{World, write};
use serde_json::Value;

pub(crate) trait User {
    fn user_file(&self) -> PathBuf;
    fn set_user(&self, text: impl AsRef<[u8]>) -> PathBuf;
    fn set_project(&self, text: impl AsRef<[u8]>) -> PathBuf;
    fn loader_with(&self, variables: &[(&str, &str)]) -> Loader;

    fn loader(&self) -> Loader {
        self.loader_with(&[])
    }

    #[track_caller]
    fn load(&self) -> Settings {
        self.loader().load().expect("the settings load")
    }

    #[track_caller]
    fn error(&self) -> String {
        self.loader().load().unwrap_err().to_string()
    }

    #[track_caller]
    fn trust(&self) {
        let settings = self.load();
        let project = settings.untrusted().expect("something to trust");
        project.trust().expect("trust is recorded");
    }
}

impl User for World {
    fn user_file(&self) -> PathBuf {
        self.home.join(".config/pinfold/config.toml")
    }

    fn set_user(&self, text: impl AsRef<[u8]>) -> PathBuf {
        write(self.user_file(), text)
    }

    fn set_project(&self, text: impl AsRef<[u8]>) -> PathBuf {
        self.write(".pinfold/config.toml", text)
    }

    fn loader_with(&self, variables: &[(&str, &str)]) -> Loader {
        let more = variables
            .iter()
            .map(|&(name, value)| (name.into(), value.into()));
        Loader::new(&self.workspace, self.variables().into_iter().chain(more))
            .read_files(true)
            .read_variables(true)
    }
}

/// A key's values, as a JSON array.
#[track_caller]
pub(crate) fn values(settings: &Settings, name: &str) -> Value {
    let key = Key::named(name).expect("a known key");
    settings.entries(key).iter().map(|it| it.value()).collect()
}

#[track_caller]
pub(crate) fn sources(settings: &Settings, name: &str) -> Vec<String> {
    let entries = settings.entries(Key::named(name).expect("a known key"));
    entries.iter().map(|it| it.source().to_string()).collect()
}

/// Every value in force, without its source.
pub(crate) fn effective(settings: &Settings) -> Vec<String> {
    let entries = Key::all().flat_map(|key| settings.entries(key));
    entries.map(|entry| entry.to_string()).collect()
}

/// For each key, a line that sets it to something other than its default. It is a stored sample, so
/// the line of a later key belongs in a file beside it.
pub(crate) const SAMPLE: &str = include_str!("../../samples/settings/every-key.toml");

const LATER_KEYS: &str = concat!(
    include_str!("../../samples/settings/model-keys.toml"),
    include_str!("../../samples/settings/undo-keys.toml"),
    include_str!("../../samples/settings/home-keys.toml"),
    include_str!("../../samples/settings/git-keys.toml"),
    include_str!("../../samples/settings/masking-keys.toml"),
    include_str!("../../samples/settings/secret-keys.toml"),
    include_str!("../../samples/settings/draft-keys.toml"),
    include_str!("../../samples/settings/hook-keys.toml"),
);

/// The samples' line that sets `key`.
pub(crate) fn sample_line(key: &Key) -> &'static str {
    let sets = |line: &&str| line.split([' ', '=']).next() == Some(key.name());
    let line = SAMPLE.lines().chain(LATER_KEYS.lines()).find(sets);
    line.unwrap_or_else(|| panic!("the sample lacks {}", key.name()))
}
