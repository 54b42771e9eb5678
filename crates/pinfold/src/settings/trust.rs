//! What a project's settings would widen, and the user's record of having agreed to it.

use std::collections::BTreeSet;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Entry, Error, Result, file};
use crate::visible;

const VERSION: u32 = 1;

/// A project's settings file that widens the policy, as it was when it was loaded.
#[derive(Clone, Debug)]
pub struct Project {
    path: PathBuf,
    widenings: Vec<Widening>,
    record: Record,
    /// Absent when there is no place for it that the project cannot reach.
    record_path: Option<PathBuf>,
    pub(crate) is_trusted: bool,
}

/// One value that widens. It displays on one line, safely, with where its paths really lead.
#[derive(Clone, Debug)]
pub struct Widening {
    entry: Entry,
    text: String,
}

/// What the user's record says of a project.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    Trusted,
    Untrusted,
    /// It is in this version of the format, which a later release wrote.
    NewerRecord(u32),
}

/// The hash alone would not do. The same bytes widen more after the user tightens their own
/// settings, and grant another folder after a symlink is changed, so the record also lists what
/// the user was shown.
#[derive(Clone, Debug, Deserialize, Serialize)]
struct Record {
    version: u32,
    workspace: String,
    path: String,
    sha256: String,
    shown: BTreeSet<String>,
}

impl Project {
    /// `path` is not resolved: a link to a trusted project's file must not borrow its trust.
    pub(crate) fn new(
        workspace: &Path,
        path: &Path,
        content: &[u8],
        widening: Vec<Entry>,
        records: Option<&Path>,
    ) -> Self {
        let widenings: Vec<_> = widening.into_iter().map(Widening::new).collect();
        let identity = [workspace, path].map(|path| path.as_os_str().as_bytes());
        let name = format!("{}.json", sha256(&identity.join(&0)));
        Self {
            path: path.to_owned(),
            record: Record {
                version: VERSION,
                workspace: workspace.to_string_lossy().into(),
                path: path.to_string_lossy().into(),
                sha256: sha256(content),
                shown: widenings.iter().map(Widening::to_string).collect(),
            },
            record_path: (records.filter(|folder| !lies_inside(folder, workspace)))
                .map(|folder| folder.join(name)),
            widenings,
            is_trusted: false,
        }
    }

    /// Whether the user had trusted this content when it was loaded.
    pub fn is_trusted(&self) -> bool {
        self.is_trusted
    }

    /// The settings file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Everything that trusting it would let it widen, in the file's order.
    pub fn widenings(&self) -> &[Widening] {
        &self.widenings
    }

    /// Records trust in the content that was loaded, whatever the file holds by now.
    ///
    /// Load the settings again to apply it.
    pub fn trust(&self) -> Result<()> {
        let path = self.record_path.as_ref().ok_or_else(|| {
            Error::setting(
                "trust is recorded outside the workspace; set XDG_STATE_HOME to such a folder",
            )
        })?;
        let json = serde_json::to_vec_pretty(&self.record).map_err(Error::setting)?;
        file::replace(path, &json).map_err(|error| Error::in_file(path, error))
    }

    /// Forgets any trust in this file.
    pub fn revoke(&self) -> Result<()> {
        match &self.record_path {
            Some(path) if path.exists() => {
                std::fs::remove_file(path).map_err(|error| Error::in_file(path, error))
            }
            _ => Ok(()),
        }
    }

    /// A record that is damaged, or from a later release, trusts nothing.
    pub(crate) fn standing(&self) -> Standing {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }

        let json = (self.record_path.as_ref())
            .and_then(|path| file::read(path).ok().flatten())
            .unwrap_or_default();
        let covers = |stored: Record| {
            stored.sha256 == self.record.sha256 && stored.shown.is_superset(&self.record.shown)
        };
        match serde_json::from_slice(&json).map(|Versioned { version }| version) {
            Ok(VERSION) if serde_json::from_slice(&json).is_ok_and(covers) => Standing::Trusted,
            Ok(version) if version > VERSION => Standing::NewerRecord(version),
            _ => Standing::Untrusted,
        }
    }
}

impl Widening {
    fn new(entry: Entry) -> Self {
        let mut text = entry.to_string();
        for path in entry.granted_paths() {
            if let Some(target) = path.canonicalize().ok().filter(|target| target != path) {
                text += &format!(", which leads to {}", visible(&target.to_string_lossy()));
            }
        }
        Self { entry, text }
    }

    /// The key, its value, and its line.
    pub fn entry(&self) -> &Entry {
        &self.entry
    }
}

impl fmt::Display for Widening {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

fn sha256(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

/// `folder` need not exist yet.
fn lies_inside(folder: &Path, workspace: &Path) -> bool {
    let existing = folder.ancestors().find_map(|path| path.canonicalize().ok());
    existing.is_some_and(|resolved| resolved.starts_with(workspace))
}
