//! A change to files that has been worked out and not yet made.

use std::fmt;
use std::path::{Path, PathBuf};

use encoding_rs::UTF_8;
use pinfold_policy::Secrets;
use rustix::fs::Stat;

use super::diff::diff_with_new_text;
use crate::text::Label;
use crate::{Files, ToolError};

/// What a writing tool will do, byte for byte.
pub struct Change {
    pub(super) steps: Vec<Step>,
    summary: String,
    secrets: Secrets,
}

/// One file's part in a change. A rename is two steps.
pub(crate) struct Step {
    /// Resolved.
    pub(crate) path: PathBuf,
    pub(crate) name: String,
    /// `None` if the file is to be created.
    pub(crate) before: Option<Original>,
    /// `None` if the file is to be deleted.
    pub(crate) after: Option<Vec<u8>>,
    pub(crate) label: Label,
    pub(crate) respelling: Option<String>,
    /// The old content goes without the call having quoted it.
    pub(crate) discards_content: bool,
    pub(crate) executable: Option<bool>,
    /// In a draft, a file's other names are other drafts'.
    pub(crate) is_in_draft: bool,
    /// The step that deletes the file which this one creates under a new name.
    pub(crate) source: Option<usize>,
}

/// A file as it was when the change was prepared.
pub(crate) struct Original {
    pub(crate) bytes: Vec<u8>,
    pub(crate) stat: Stat,
}

impl Files {
    pub(crate) fn change(&self, steps: Vec<Step>, summary: String) -> Change {
        let secrets = self.secrets.clone();
        let mut change = Change {
            steps,
            summary,
            secrets,
        };
        let notices = change.steps.iter().flat_map(|step| change.notices(step));
        let notices = String::from_iter(notices.map(|notice| format!("\n{notice}")));
        change.summary += &notices;
        change
    }
}

impl Change {
    /// The tool's result, once the change is made.
    pub fn summary(&self) -> &str {
        &self.summary
    }

    /// The files that it writes or deletes, resolved through symlinks.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.steps.iter().map(|step| &*step.path)
    }

    /// The change as a unified diff, for a person to read. Its secrets are masked.
    pub fn diff(&self) -> String {
        let mut diff = String::new();
        for (index, step) in self.steps.iter().enumerate() {
            if self.steps.iter().any(|other| other.source == Some(index)) {
                continue;
            }
            let from = self.source_of(step);
            let before = from.before.as_ref().map(|file| (&*from.name, &*file.bytes));
            let after = step.after.as_deref().map(|bytes| (&*step.name, bytes));
            diff += &diff_with_new_text(before, after, step.label, (&self.secrets, &from.path));
            // The model chose it, and in another the same bytes are other text.
            if let Some(encoding) = step.label.0.filter(|&it| it != UTF_8) {
                diff += &format!("\\ Encoding: {}\n", encoding.name());
            }
            diff += match step.executable {
                Some(true) => "\\ Made executable\n",
                Some(false) if before.is_some() => "\\ No longer executable\n",
                _ => "",
            };
        }
        diff
    }

    /// The step whose old file gives `step` its mode and owner.
    pub(super) fn source_of<'c>(&'c self, step: &'c Step) -> &'c Step {
        step.source.map_or(step, |index| &self.steps[index])
    }

    /// What the caller would not expect of a step.
    fn notices(&self, step: &Step) -> impl Iterator<Item = String> {
        let old = self.source_of(step).before.as_ref();
        let is_parted = step.after.is_some() && old.is_some_and(|it| it.stat.st_nlink > 1);
        let parted = (is_parted && !step.is_in_draft).then(|| {
            format!(
                "{} was a hard link, and is now a file of its own: its other names keep the old \
                 content.",
                step.name
            )
        });
        step.respelling.clone().into_iter().chain(parted)
    }
}

/// Without the files' contents.
impl fmt::Debug for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Change").field(&self.summary).finish()
    }
}

/// Why a prepared change was not made.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub enum CommitError {
    /// A file is no longer as it was. Preparing the call again may succeed.
    Stale(ToolError),
    /// Anything else.
    Failed(#[from] ToolError),
}

impl From<CommitError> for ToolError {
    fn from(error: CommitError) -> Self {
        let (CommitError::Stale(error) | CommitError::Failed(error)) = error;
        error
    }
}
