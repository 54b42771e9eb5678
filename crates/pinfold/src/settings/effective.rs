//! The effective settings.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use pinfold_policy::{UserDirs, Variables};

use super::entry::Entries;
use super::keys;
use super::{Entry, Error, Key, Loader, Project, Result, Saved, save};
use crate::Options;

/// The user's settings file, a project's, and the `PINFOLD_*` variables, in layers.
///
/// ```no_run
/// let settings = pinfold::Settings::load(".")?;
/// settings.notices().iter().for_each(|notice| eprintln!("{notice}"));
/// let toolbox = pinfold::Toolbox::new(settings.options().session_exec(true))?;
/// # Ok::<(), pinfold::Error>(())
/// ```
#[derive(Clone)]
pub struct Settings {
    pub(crate) loader: Loader,
    pub(crate) workspace: PathBuf,
    pub(crate) user_dirs: Option<UserDirs>,
    pub(crate) entries: Entries,
    pub(crate) files: Vec<PathBuf>,
    pub(crate) notices: Vec<String>,
    pub(crate) own_base_urls: Vec<String>,
    pub(crate) agent_notices: Vec<String>,
    pub(crate) toolbox_notices: Vec<String>,
    pub(crate) projects: Vec<Project>,
}

impl Settings {
    /// Reads them as the binary does. What an untrusted project widens is left out, with a notice.
    ///
    /// A [`Loader`] chooses other layers.
    pub fn load(workspace: impl AsRef<Path>) -> Result<Self> {
        Loader::from_process().workspace(workspace).load()
    }

    /// A toolbox's options. The files that were loaded are hidden from it.
    pub fn options(&self) -> Options {
        crate::settings::options::from_settings(self)
    }

    /// The workspace, resolved.
    pub fn workspace(&self) -> &Path {
        &self.workspace
    }

    /// One of the user's variables, unfiltered.
    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        self.variables().get(name)
    }

    pub(crate) fn variables(&self) -> &Variables {
        &self.loader.variables
    }

    /// Where Pinfold keeps what it records for the user. Tools and commands cannot see it.
    pub fn state_folder(&self) -> Option<&Path> {
        self.user_dirs.as_ref().map(UserDirs::state)
    }

    /// The files that were loaded, lowest first.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// What the user should be told, each on one line that is safe to print.
    pub fn notices(&self) -> &[String] {
        &self.notices
    }

    /// What was left out of the project's `.claude` settings, such as a hook that is not trusted.
    /// Show these when you make a toolbox. An agent's session gives them as notices by itself.
    pub fn toolbox_notices(&self) -> &[String] {
        &self.toolbox_notices
    }

    /// The same for its `.mcp.json`, which only an agent uses.
    pub fn agent_notices(&self) -> &[String] {
        &self.agent_notices
    }

    /// A key's values with their sources: its default when no layer sets it, or else nothing.
    pub fn entries(&self, key: &'static Key) -> Vec<Entry> {
        let mut entries: Vec<_> = self.entries.all(key).cloned().collect();
        if entries.is_empty() {
            entries.extend(Entry::default_of(key));
        }
        entries
    }

    /// The project's files that widen something, or would with trust: its settings, `.mcp.json`, and
    /// the hooks in `.claude`.
    pub fn projects(&self) -> &[Project] {
        &self.projects
    }

    /// The first of those that is not trusted, and so was partly ignored.
    pub fn untrusted(&self) -> Option<&Project> {
        self.projects.iter().find(|it| !it.is_trusted)
    }

    /// The first of those that is trusted.
    pub fn trusted(&self) -> Option<&Project> {
        self.projects.iter().find(|it| it.is_trusted)
    }

    /// The top of the git repository that the workspace is only a part of, if nothing says yet
    /// whether to open it. One that holds the home folder shows too much to be offered.
    pub fn undecided_repository(&self) -> Option<&Path> {
        let is_decided = self.entries.get(&keys::WHOLE_REPOSITORY).is_some()
            || self.entries.switch(&keys::SANDBOX) == Some(false);
        let home = self.variables().home().map(pinfold_policy::resolve);
        let top = pinfold_policy::git::enclosing_work_tree(&self.workspace)?;
        (!is_decided && !home.is_some_and(|home| home.starts_with(top))).then_some(top)
    }

    /// Reads the same layers again.
    pub fn reload(&self) -> Result<Self> {
        self.loader.load()
    }

    /// Writes a choice into the user's own file, and returns that file's path.
    ///
    /// The file is replaced atomically, and keeps its comments. `self` does not change.
    pub fn save(&self, saved: &Saved) -> Result<PathBuf> {
        let path = (self.user_dirs.as_ref().map(UserDirs::settings_file))
            .ok_or_else(|| Error::setting("cannot save settings; set HOME or XDG_CONFIG_HOME"))?;
        save::save(&path, self.loader.base(&self.workspace), saved)?;
        Ok(path)
    }

    /// As [`save`](Self::save), for what keeps `grant`.
    pub fn save_grant(&self, grant: &crate::Grant) -> Result<PathBuf> {
        let unsaved = || Error::setting(format_args!("no setting keeps {grant}"));
        self.save(&Saved::of(grant).ok_or_else(unsaved)?)
    }
}

/// Leaves out the values, which may be secrets.
impl std::fmt::Debug for Settings {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        (formatter.debug_struct("Settings"))
            .field("workspace", &self.workspace)
            .field("files", &self.files)
            .field("notices", &self.notices)
            .finish_non_exhaustive()
    }
}
