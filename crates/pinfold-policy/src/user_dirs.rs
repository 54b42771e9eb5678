//! Where Pinfold keeps what belongs to the user rather than to a project.

use std::path::{Path, PathBuf};

use crate::Variables;

/// Pinfold's folders in the user's home. Both are hidden from tools and commands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UserDirs {
    config: PathBuf,
    state: PathBuf,
}

impl UserDirs {
    /// Follows `XDG_CONFIG_HOME`, `XDG_STATE_HOME` and `HOME`. `None` when they name no place.
    pub fn locate(variables: &Variables) -> Option<Self> {
        let config = variables.folder("XDG_CONFIG_HOME", ".config")?;
        let state = variables.folder("XDG_STATE_HOME", ".local/state");
        Some(Self {
            state: state.as_ref().unwrap_or(&config).join("pinfold"),
            config: config.join("pinfold"),
        })
    }

    /// The folder of the user's settings.
    pub fn config(&self) -> &Path {
        &self.config
    }

    /// The folder of what Pinfold records for the user.
    pub fn state(&self) -> &Path {
        &self.state
    }

    /// The user's settings.
    pub fn settings_file(&self) -> PathBuf {
        self.config.join("config.toml")
    }

    /// The folder of trust records.
    pub fn trust(&self) -> PathBuf {
        self.state.join("trust")
    }

    /// The folder of checkpoints.
    pub fn checkpoints(&self) -> PathBuf {
        self.state.join("checkpoints")
    }

    /// The folder of private homes.
    pub fn homes(&self) -> PathBuf {
        self.state.join("homes")
    }

    /// The folder of sessions' channels and logs.
    pub fn sessions(&self) -> PathBuf {
        self.state.join("sessions")
    }

    /// The folder of drafts.
    pub fn drafts(&self) -> PathBuf {
        self.state.join("drafts")
    }

    /// The folder of held changes.
    pub fn held(&self) -> PathBuf {
        self.state.join("held")
    }
}
