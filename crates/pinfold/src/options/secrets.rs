//! The options about secrets that are lent.

use std::path::PathBuf;

use pinfold_policy::Source;
use pinfold_policy::lending::{Origin, SecretSource};

use super::Options;

#[derive(Clone, Debug, Default)]
pub(crate) struct SecretRules {
    pub(crate) lent: Vec<(String, Source)>,
    pub(crate) sources: Vec<SecretSource>,
    pub(crate) pushes: Vec<String>,
    pub(crate) placeholders: bool,
}

/// Secrets that commands use and never see. Commands get a placeholder, and the gate puts the value
/// in on the way to the secret's own host.
impl Options {
    /// Lends a secret, and opens its host: `NAME@HOST[:PORT]`, or one of `@npm`, `@pypi`, `@cargo`,
    /// `@maven`, `@git` and `@github`.
    ///
    /// The value of `NAME` is that of the variable, or else the one in the workspace's `.env`.
    pub fn secret(mut self, rule: impl Into<String>) -> Self {
        self.secrets.lent.push((rule.into(), self.source.clone()));
        self
    }

    /// Takes the value of the secret `name` from a file, which is then hidden.
    pub fn secret_file(self, name: impl Into<String>, path: impl Into<PathBuf>) -> Self {
        self.secret_source(name.into(), Some(Origin::File(path.into())), None)
    }

    /// Takes the value of the secret `name` from what a program prints. It runs on the host.
    pub fn secret_command(
        self,
        name: impl Into<String>,
        program: impl Into<String>,
        arguments: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let arguments = arguments.into_iter().map(Into::into).collect();
        let origin = Origin::Command(program.into(), arguments);
        self.secret_source(name.into(), Some(origin), None)
    }

    /// Lets this header carry the secret `name`, as `Authorization` and the usual key headers do.
    pub fn secret_header(self, name: impl Into<String>, header: impl Into<String>) -> Self {
        self.secret_source(name.into(), None, Some(header.into()))
    }

    /// With `@git` or `@github`, lets commands push to the refs that match, such as `agent/*`.
    pub fn allow_push(mut self, pattern: impl Into<String>) -> Self {
        self.secrets.pushes.push(pattern.into());
        self
    }

    /// Shows commands a placeholder for each secret in the workspace's credential files, but for what
    /// [`reveal`](Self::reveal) names. Their edits keep the real values.
    ///
    /// It is for a program whose results cannot be masked, such as another agent. The workspace is
    /// listed at once. If it has such a file, no command starts where there is no monitor.
    pub fn placeholders(mut self, on: bool) -> Self {
        self.secrets.placeholders = on;
        self
    }

    /// Drops every secret that was lent, so that no source is asked for a value. It is for a sandbox
    /// that will run nothing.
    pub fn without_secrets(mut self) -> Self {
        self.secrets = SecretRules::default();
        self
    }

    fn secret_source(
        mut self,
        name: String,
        origin: Option<Origin>,
        header: Option<String>,
    ) -> Self {
        self.secrets.sources.push(SecretSource {
            name,
            origin,
            header,
        });
        self
    }
}
