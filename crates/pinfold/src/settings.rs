//! The binary's settings, for an application that wants to honour them.

use std::path::Path;

use pinfold_settings::Loader;

use crate::{Error, Options};

/// The user's settings file, a project's, and the `PINFOLD_*` variables, in layers.
///
/// ```no_run
/// # fn main() -> Result<(), pinfold::Error> {
/// let settings = pinfold::Settings::load(".")?;
/// settings.notices().iter().for_each(|notice| eprintln!("{notice}"));
/// let toolbox = pinfold::Toolbox::new(settings.options().session_exec(true))?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Settings(pinfold_settings::Settings);

impl Settings {
    /// Reads them as the binary does. What an untrusted project widens is left out, with a notice.
    pub fn load(workspace: impl AsRef<Path>) -> Result<Self, Error> {
        Loader::from_process()
            .workspace(workspace)
            .load()
            .map(Self)
            .map_err(Error::invalid)
    }

    /// What the user should be told, each on one line that is safe to print.
    pub fn notices(&self) -> &[String] {
        self.0.notices()
    }

    /// A toolbox's options. The files that were loaded are hidden from it.
    pub fn options(&self) -> Options {
        self.0.options()
    }

    /// An agent's options: the toolbox's, the model, the limits and the MCP servers.
    #[cfg(feature = "agent")]
    pub fn agent_options(&self) -> crate::agent::AgentOptions {
        crate::agent::AgentOptions::from_settings(&self.0)
    }
}
