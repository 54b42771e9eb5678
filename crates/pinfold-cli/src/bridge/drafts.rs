//! The workspace's drafts, for a package.

use std::path::PathBuf;

use pinfold::Sandbox;
use pinfold::agent::Session;
use pinfold::draft::{Draft, Outcome};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::bridge::request::Refusal;

/// Where a name is absent, it is that of the draft which the sandbox is in.
#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub(crate) enum Action {
    List,
    /// Makes `name` of the draft `source`, or else of what the sandbox sees.
    Fork {
        name: String,
        source: Option<String>,
    },
    /// Gives `{commits, files, text}`.
    Diff {
        name: Option<String>,
    },
    Apply {
        name: Option<String>,
        paths: Vec<PathBuf>,
    },
    Update {
        name: Option<String>,
    },
    Drop {
        name: String,
    },
    Restore {
        name: String,
    },
}

impl Action {
    pub(crate) async fn run(
        self,
        sandbox: Sandbox,
        session: Option<Session>,
    ) -> Result<Value, Refusal> {
        let work = tokio::task::spawn_blocking(move || self.answer(&sandbox, session.as_ref()));
        work.await.map_err(Refusal::failed)?
    }

    fn answer(self, sandbox: &Sandbox, session: Option<&Session>) -> Result<Value, Refusal> {
        let drafts = sandbox.drafts()?;
        let named = |name: Option<String>| match name.as_deref().or(sandbox.draft()) {
            Some(name) => Ok(drafts.get(name)?),
            None => Err(Refusal::invalid(
                "name a draft, since this sandbox is in none",
            )),
        };
        let merged = |outcome: Outcome, into: Option<&str>| {
            let is_seen = into == sandbox.draft() && !outcome.changed.is_empty();
            if let Some(session) = session.filter(|_| is_seen) {
                session.note(
                    "The user has merged other changes into the files. Read a file again before you rely on it.",
                );
            }
            json!(outcome)
        };
        Ok(match self {
            Self::List => {
                let all = drafts.list()?;
                json!(
                    all.iter()
                        .map(Draft::status)
                        .collect::<Result<Vec<_>, _>>()?
                )
            }
            Self::Fork { name, source } => {
                match source.as_deref().or(sandbox.draft()) {
                    Some(source) => drafts.get(source)?.fork(&name)?,
                    None => drafts.create(&name)?,
                };
                Value::Null
            }
            Self::Diff { name } => {
                let diff = named(name)?.diff()?;
                json!({ "commits": diff.commits, "files": diff.files, "text": diff.to_string() })
            }
            Self::Apply { name, paths } => merged(named(name)?.apply_paths(&paths)?, None),
            Self::Update { name } => {
                let draft = named(name)?;
                merged(draft.update()?, Some(draft.name()))
            }
            Self::Drop { name } => drafts.get(&name)?.discard()?.into(),
            Self::Restore { name } => drafts.restore(&name).map(drop)?.into(),
        })
    }
}
