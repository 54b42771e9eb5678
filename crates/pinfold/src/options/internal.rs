//! What the settings and the agent do with options.

use std::path::PathBuf;

use pinfold_policy::{Source, Variables};

use super::{EnvironmentRules, Options, PathRules};
use crate::Mode;
use crate::approval::Approver;

impl Options {
    /// Credits the rules that are added from here on to `source`.
    pub(crate) fn source(mut self, source: Source) -> Self {
        self.source = source;
        self
    }

    /// Says who chose the workspace.
    pub(crate) fn workspace_source(mut self, source: Source) -> Self {
        self.workspace.source = source;
        self
    }

    /// Hides a settings file that was loaded.
    pub(crate) fn settings_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.paths.settings_files.push(path.into());
        self
    }

    /// Sets the mode, unless one was chosen.
    pub(crate) fn default_mode(mut self, mode: Mode) -> Self {
        self.permissions.mode.get_or_insert(mode);
        self
    }

    /// The user's variables: those that were given, or else this process's.
    pub(crate) fn user_variables(&self) -> Variables {
        let given = self.environment.variables.clone();
        given.unwrap_or_else(Variables::from_process)
    }

    /// Takes the application's approver out, so that it can be wrapped.
    pub(crate) fn take_approver(&mut self) -> Option<Approver> {
        self.approver.take()
    }

    /// Whether the state folder was chosen, and so is not the workspace's own `.pinfold`.
    pub(crate) fn has_own_state_dir(&self) -> bool {
        self.paths.config_root.is_some() || self.paths.state_dir.is_some() || self.draft.is_some()
    }

    /// The same user, workspace and restrictions, with none of the grants and no tools.
    pub(crate) fn for_helper(&self) -> Self {
        Self {
            workspace: self.workspace.clone(),
            draft: self.draft.clone(),
            paths: PathRules {
                read_roots: Vec::new(),
                writable_roots: Vec::new(),
                unprotect: Vec::new(),
                allow_outside_workspace: false,
                whole_repository: None,
                ..self.paths.clone()
            },
            environment: EnvironmentRules {
                chosen: Vec::new(),
                ..self.environment.clone()
            },
            execution: self.execution.clone(),
            limits: self.limits,
            undo: self.undo.clone(),
            ..Self::new("").no_tools().read_only(self.surface.read_only)
        }
    }
}
