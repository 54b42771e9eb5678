//! The user's home and the agent's, and the safe ways to carry a file between them.
//!
//! The agent decides what is in its own, so no symlink is followed there.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pinfold_policy::folder::Folder;
use pinfold_policy::held::{Content, Held};
use pinfold_policy::{Access, PathPolicy, Rule};

use super::keys::Placeholders;
use super::layout::Layout;
use super::pattern::Pattern;

pub(super) const MOST_ENTRIES: usize = 50_000;
const DEEPEST: usize = 32;

/// Tools make these beside what the user wrote.
const SKIPPED: [&str; 2] = [".git", "__pycache__"];

pub(super) struct Homes {
    pub(super) layout: Layout,
    /// The agent's, resolved.
    pub(super) private: PathBuf,
    /// Where the agent starts.
    pub(super) folder: PathBuf,
    pub(super) policy: Arc<PathPolicy>,
    pub(super) held: Held,
    pub(super) placeholders: Placeholders,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Host,
    Private,
}

/// By name: where each entry is, and what.
pub(super) type Listing = BTreeMap<PathBuf, (PathBuf, Metadata)>;

/// A time of change, by the clock that the kernel stamps files with.
pub(super) type Time = (i64, i64);

impl Homes {
    /// Where the user has `name`, resolved. `None` if a command chose the way there, or if the
    /// user has hidden it. That it holds credentials is no reason: the profile knows.
    pub(super) fn host(&self, name: &Path) -> Option<PathBuf> {
        let path = self.policy.resolve_unplanted(&self.layout.host(name))?;
        let decision = self.policy.judge_resolved(&path);
        let is_known = matches!(decision.rule, Rule::Credentials) && !path.is_dir();
        (decision.access != Access::Hidden || is_known).then_some(path)
    }

    pub(super) fn private(&self, name: &Path) -> PathBuf {
        self.private.join(self.layout.private(name))
    }

    /// The files that `pattern` covers and no `skipped` one does.
    pub(super) fn files(
        &self,
        side: Side,
        pattern: &Pattern,
        skipped: &[Pattern],
    ) -> io::Result<Listing> {
        self.list(side, pattern, skipped, DEEPEST)
    }

    /// The files and folders that `pattern` names.
    pub(super) fn matches(&self, side: Side, pattern: &Pattern) -> io::Result<Listing> {
        self.list(side, pattern, &[], pattern.len())
    }

    fn list(
        &self,
        side: Side,
        pattern: &Pattern,
        skipped: &[Pattern],
        depth: usize,
    ) -> io::Result<Listing> {
        let top = PathBuf::from_iter(pattern.literal());
        let path = match side {
            Side::Host => self.host(&top),
            Side::Private => Some(self.private(&top)),
        };
        let (mut listing, mut budget) = (Listing::new(), MOST_ENTRIES);
        let mut left = Vec::from_iter(path.map(|path| (top.clone(), path)));
        while let Some((name, path)) = left.pop() {
            let Some(found) = unless_absent(path.symlink_metadata()).map_err(at(&path))? else {
                continue;
            };
            if !found.is_dir() || name.iter().count() >= depth {
                if pattern.covers(&name) && (side == Side::Private || !is_special(&found)) {
                    listing.insert(name, (path, found));
                }
                continue;
            }
            let entries = unless_absent(path.read_dir()).map_err(at(&path))?;
            for entry in entries.into_iter().flatten().flatten() {
                let too_many = || io::Error::other(format!("it has over {MOST_ENTRIES} entries"));
                budget = (budget.checked_sub(1)).ok_or_else(|| at(&top)(too_many()))?;
                let name = name.join(entry.file_name());
                if is_listed(&name, pattern, skipped) {
                    let path = match side {
                        Side::Host => self.follow(&entry, &name),
                        Side::Private => Some(entry.path()),
                    };
                    left.extend(path.map(|path| (name, path)));
                }
            }
        }
        Ok(listing)
    }

    /// Where an entry of the user's leads, if the agent may have that.
    fn follow(&self, entry: &std::fs::DirEntry, name: &Path) -> Option<PathBuf> {
        if self.placeholders.stand_in(name) {
            return self.host(name);
        }
        let (mut path, kind) = (entry.path(), entry.file_type().ok()?);
        if kind.is_symlink() {
            let target = self.policy.resolve_unplanted(&path);
            path = target.filter(|target| !path.starts_with(target))?;
        }
        (self.policy.access(&path, !kind.is_file()) != Access::Hidden).then_some(path)
    }
}

/// Whether a listing of `pattern` looks at `name`.
pub(super) fn is_listed(name: &Path, pattern: &Pattern, skipped: &[Pattern]) -> bool {
    pattern.meets(name)
        && !SKIPPED.iter().any(|it| name.ends_with(it))
        && !skipped.iter().any(|it| it.covers(name))
}

/// The regular file at the resolved `path`. A symlink counts as nothing.
pub(super) fn read(path: &Path) -> io::Result<Option<Content>> {
    let content = Content::at(path).map_err(at(path))?;
    Ok(content.filter(|it| it.mode.is_some()))
}

/// Replaces the file at the resolved `path`, and makes its folders.
pub(super) fn write(path: &Path, bytes: Vec<u8>, mode: Option<u32>) -> io::Result<()> {
    let mode = mode.or(Some(0o600));
    let written = Folder::make_above(path).and_then(|_| Content { bytes, mode }.write(path));
    written.map_err(at(path))
}

pub(super) fn remove(path: &Path) {
    if let Ok((folder, name)) = Folder::above(path) {
        folder.remove(name);
    }
}

pub(super) fn changed(found: &Metadata) -> Time {
    (found.ctime(), found.ctime_nsec())
}

/// Makes an error name its file.
pub(super) fn at(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

fn is_special(found: &Metadata) -> bool {
    !found.is_file() && !found.is_dir()
}

fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    use io::ErrorKind::{NotADirectory, NotFound};
    match result {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
        result => result.map(Some),
    }
}
