//! Finds the writes to the private home that the user may look for in their own.
//!
//! `mv data.csv ~/` and `echo … >> ~/.bashrc` succeed, and nobody should think that they reached the
//! host. Comparing the top of the home before and after needs no monitor, and costs the same
//! however much lies below.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pinfold_policy::notice::Cause;
use pinfold_policy::{Notice, symlinks};
use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags};

const DEEPEST: usize = 3;
const MOST_ENTRIES: usize = 256;
const MOST_NAMED: usize = 4;

/// Tools' own folders that have no dot.
const TOOLS_OWN: [&str; 3] = ["Library", "go", "snap"];

/// How the dot names end that tools write for themselves, and nobody means to change on the host.
#[rustfmt::skip]
const CHURN: [&str; 12] = [
    "cache", "history", "hst", "hsts", "lock", "log", "state", "telemetry", ".npm", ".viminfo",
    ".package-cache-mutate", ".yarnrc",
];

/// Each entry's inode, size and time of change.
type Listing = BTreeMap<PathBuf, [i128; 4]>;

pub(super) struct Writes {
    folder: OwnedFd,
    before: Listing,
    told: Vec<PathBuf>,
}

impl Writes {
    pub(super) fn after(folder: OwnedFd, real: Option<&Path>, placeholders: &[PathBuf]) -> Self {
        Self {
            before: list(&folder, real, placeholders),
            folder,
            told: Vec::new(),
        }
    }

    pub(super) fn folder(&self) -> &OwnedFd {
        &self.folder
    }

    /// Names what has changed, but for what lies in something that has been named.
    pub(super) fn notice(
        &mut self,
        real: Option<&Path>,
        placeholders: &[PathBuf],
        kept_in: Option<PathBuf>,
    ) -> Option<Notice> {
        let now = list(&self.folder, real, placeholders);
        let known = self.told.len();
        for (path, stamp) in &now {
            if self.before.get(path) != Some(stamp)
                && !self.told.iter().any(|told| path.starts_with(told))
            {
                self.told.push(path.clone());
            }
        }
        self.before = now;
        let (first, rest) = self.told[known..].split_first()?;
        let named = rest.iter().take(MOST_NAMED);
        let cause = Cause::InPrivateHome {
            kept_at: kept_in.map(|home| home.join(first)),
            others: named.map(|it| Path::new("~").join(it)).collect(),
            more: rest.len().saturating_sub(MOST_NAMED),
        };
        Some(cause.at(real.unwrap_or("~".as_ref()).join(first)))
    }
}

/// The entries nearest the top that are worth a notice. In dot folders, those are the files that
/// the user's `real` home has too.
fn list(home: &OwnedFd, real: Option<&Path>, placeholders: &[PathBuf]) -> Listing {
    let (mut listing, mut budget) = (Listing::new(), MOST_ENTRIES);
    let mut folders = VecDeque::from([PathBuf::new()]);
    while let Some(above) = folders.pop_front().filter(|_| budget > 0) {
        let inside = Path::new(".").join(&above);
        let Ok(folder) = symlinks::open(home, &inside, OFlags::DIRECTORY, Mode::empty()) else {
            continue;
        };
        let entries = Dir::read_from(&folder).into_iter().flatten();
        for entry in entries.map_while(Result::ok).take(budget) {
            budget -= 1;
            let name = entry.file_name().to_bytes();
            let path = above.join(OsStr::from_bytes(name));
            let is_dotted = path.as_os_str().as_bytes().starts_with(b".");
            if matches!(name, b"." | b"..")
                || (is_dotted && CHURN.iter().any(|end| name.ends_with(end.as_bytes())))
                || TOOLS_OWN.iter().any(|own| path == Path::new(own))
                || placeholders.contains(&path)
            {
                continue;
            }
            let Ok(found) = rustix::fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW) else {
                continue;
            };
            let is_dir = FileType::from_raw_mode(found.st_mode).is_dir();
            let depth = path.iter().count();
            let is_on_host = || real.is_some_and(|real| real.join(&path).exists());
            if is_dotted && (is_dir || depth > 1) && !is_on_host() {
                continue;
            }
            let is_passage = is_dotted || placeholders.iter().any(|it| it.starts_with(&path));
            if !(is_dir && is_passage) {
                let (seconds, nanoseconds) = (found.st_ctime.into(), found.st_ctime_nsec.into());
                let stamp = [
                    found.st_ino.into(),
                    found.st_size.into(),
                    seconds,
                    nanoseconds,
                ];
                listing.insert(path.clone(), stamp);
            }
            folders.extend((is_dir && depth < DEEPEST).then_some(path));
        }
    }
    listing
}
