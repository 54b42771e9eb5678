//! Where the user has an agent's files, and the program itself.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use pinfold_policy::{UserDirs, Variables, resolve};

use super::homes::{MOST_ENTRIES, is_listed};
use super::pattern::Pattern;
use super::profile::Profile;
use crate::error::{Error, Result};

/// A *name* is a path from the home folder, as a profile has it.
pub(super) struct Layout {
    pub(super) home: PathBuf,
    /// Parents first.
    moves: Vec<Move>,
}

struct Move {
    name: PathBuf,
    variable: String,
    /// Where the user has it.
    to: PathBuf,
    /// Where the private home has it, if commands keep the variable.
    private: Option<PathBuf>,
}

impl Layout {
    pub(super) fn new(profile: &Profile, variables: &Variables, home: &Path) -> Self {
        let moved = profile.moved.iter().filter_map(|(name, place)| {
            let place = place.trim_start_matches('$');
            let (variable, rest) = place.split_once('/').unwrap_or((place, ""));
            let to = join(variables.path(variable)?, rest.as_ref());
            // Other programs look there too.
            let is_shared = variable.starts_with("XDG_");
            let private = to.strip_prefix(home).ok().filter(|_| is_shared);
            Some(Move {
                name: name.to_path_buf(),
                variable: variable.into(),
                private: private.map(Into::into),
                to,
            })
        });
        Self {
            home: home.into(),
            moves: moved.collect(),
        }
    }

    /// Where the user has `name`.
    pub(super) fn host(&self, name: &Path) -> PathBuf {
        (self.moved(name)).map_or_else(|| self.home.join(name), |(it, rest)| join(&it.to, rest))
    }

    /// Where the private home has `name`, from its top.
    pub(super) fn private(&self, name: &Path) -> PathBuf {
        let moved = self.moved(name);
        let moved = moved.and_then(|(it, rest)| Some(join(it.private.as_ref()?, rest)));
        moved.unwrap_or_else(|| name.into())
    }

    /// The names of the user's symlinks in `place`, but for the `skipped` ones.
    pub(super) fn symlinks(&self, place: &Pattern, skipped: &[Pattern]) -> Vec<PathBuf> {
        let (mut found, mut left) = (Vec::new(), vec![PathBuf::from_iter(place.literal())]);
        let mut budget = 0..MOST_ENTRIES;
        while let Some(folder) = left.pop() {
            let entries = self.host(&folder).read_dir().into_iter().flatten();
            for (entry, _) in entries.flatten().zip(&mut budget) {
                let name = folder.join(entry.file_name());
                let kind = entry.file_type().ok().filter(|it| !it.is_file());
                if let Some(kind) = kind.filter(|_| is_listed(&name, place, skipped)) {
                    // One that leads back up would never end.
                    let is_loop =
                        || resolve(&self.host(&folder)).starts_with(resolve(&entry.path()));
                    found.extend(kind.is_symlink().then(|| name.clone()));
                    left.extend((!kind.is_symlink() || !is_loop()).then_some(name));
                }
            }
        }
        found
    }

    /// The variables that would lead the agent past the private home.
    pub(super) fn misleading(&self) -> impl Iterator<Item = &str> {
        let moves = self.moves.iter().filter(|it| it.private.is_none());
        moves.map(|it| &*it.variable)
    }

    /// Finds `program` on the host, in no folder that commands write.
    pub(super) fn find(
        &self,
        program: &str,
        profile: &Profile,
        variables: &Variables,
        writable: &[PathBuf],
    ) -> Result<PathBuf> {
        let on_path = std::env::split_paths(variables.get("PATH").unwrap_or_default());
        let folders = on_path.chain(profile.search.iter().map(|it| self.host(it)));
        let mut places = Vec::from_iter(folders.filter(|it| it.is_absolute()));
        if let Some(name) = program.strip_prefix("~/") {
            places = vec![self.host(name.as_ref())];
        } else if program.starts_with('/') {
            places = vec![program.into()];
        } else {
            places.iter_mut().for_each(|folder| folder.push(program));
        }
        let homes = UserDirs::locate(variables).map(|it| resolve(&it.homes()));
        let is_planted = |path: &Path| {
            let mut forms = [path, path.parent().unwrap_or(path)]
                .into_iter()
                .map(resolve);
            forms.any(|it| {
                writable
                    .iter()
                    .chain(&homes)
                    .any(|root| it.starts_with(root))
            })
        };
        let runs = |it: std::fs::Metadata| it.is_file() && it.permissions().mode() & 0o111 != 0;
        let found = (places.iter()).find(|it| it.metadata().is_ok_and(runs) && !is_planted(it));
        found.cloned().ok_or_else(|| {
            let places = Vec::from_iter(places.iter().map(|it| it.to_string_lossy()));
            Error::invalid(format!(
                "{program} is not installed where commands cannot change it. Pinfold looked for {}",
                places.join(", ")
            ))
        })
    }

    fn moved<'n>(&self, name: &'n Path) -> Option<(&Move, &'n Path)> {
        let mut moves = self.moves.iter().rev();
        moves.find_map(|it| Some((it, name.strip_prefix(&it.name).ok()?)))
    }
}

/// With no slash at the end where `rest` is empty.
fn join(folder: &Path, rest: &Path) -> PathBuf {
    folder.join(rest).components().collect()
}
