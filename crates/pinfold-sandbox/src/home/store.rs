//! Keeps private homes in the state folder.
//!
//! ```text
//! homes/IDENTITY/workspace           where the workspace last was
//! homes/IDENTITY/NAME/STYLE/home     what commands see
//!                          /in-use   each sandbox holds a shared lock on it
//!                          /claims   the version, then each placeholder; NUL ends each
//! ```
//!
//! A backend keeps what else it needs beside `home`, where no command reaches.

use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::fs::{self, DirBuilder, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Seek};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use pinfold_policy::{PathPolicy, chmod_entry, identity, symlinks};
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags};

use super::open_folder;
use crate::helper::folder;
use crate::{Error, Result};

const VERSION: &[u8] = b"pinfold home 1\0";
const CLAIMS: &str = "claims";
const IN_USE: &str = "in-use";
const WORKSPACE: &str = "workspace";

/// How the host's things appear in a home. Neither kind makes sense to the other's backend, and
/// tools write the home's path, which differs too, into what they install.
#[derive(Clone, Copy)]
pub(crate) enum Style {
    #[cfg(target_os = "linux")]
    Mounted,
    Linked,
}

impl Style {
    pub(super) fn folder(self, named: &Path) -> PathBuf {
        named.join(match self {
            #[cfg(target_os = "linux")]
            Self::Mounted => "mounted",
            Self::Linked => PathPolicy::LINKED,
        })
    }
}

/// A stored home that is in use, and so cannot be freed.
pub(crate) struct Store {
    path: PathBuf,
    in_use: File,
}

impl Store {
    /// `None` if the policy has no lasting home.
    pub(super) fn open(policy: &PathPolicy, style: Style) -> Result<Option<Self>> {
        let Some((homes, named)) = policy.homes_folder().zip(policy.private_home()) else {
            return Ok(None);
        };
        let path = style.folder(&named);
        let open = || {
            let in_use = enter(&path)?;
            let (record, workspace) = (homes.join(WORKSPACE), policy.workspace().as_os_str());
            if last_workspace(homes).is_none_or(|it| it != workspace) {
                let file = open_file(&record)?;
                file.set_len(0)?;
                file.write_all_at(workspace.as_bytes(), 0)?;
            }
            io::Result::Ok(in_use)
        };
        match open() {
            Ok(in_use) => Ok(Some(Self { path, in_use })),
            Err(cause) => Err(failure(&path, cause)),
        }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn failure(&self, cause: impl Into<io::Error>) -> Error {
        failure(&self.path, cause.into())
    }

    /// Records all of this sandbox's `placeholders`. If it is the only one, those that earlier
    /// sandboxes left are removed.
    pub(super) fn claim(&self, placeholders: &[PathBuf]) -> Result<()> {
        let claim = || {
            let mut file = lock_claims(&self.path)?;
            let recorded = read_claims(&mut file)?;
            // Whoever else looks at this lock holds the other first.
            let is_alone = self.in_use.try_lock().is_ok();
            self.in_use.lock_shared()?;
            let stale = recorded
                .iter()
                .filter(|it| is_alone && !placeholders.contains(it));
            let (home, mut kept) = (open_folder(&self.path.join("home"))?, &recorded[..]);
            for path in stale {
                let _ = remove_placeholder(&home, path);
                kept = &[];
            }
            if kept.len() < recorded.len() {
                file.set_len(VERSION.len() as u64)?;
            }
            let new = placeholders.iter().filter(|it| !kept.contains(it));
            let new = new.flat_map(|it| [it.as_os_str().as_bytes(), b"\0"]);
            append(&file, &Vec::from_iter(new).concat())
        };
        claim().map_err(|cause| self.failure(cause))
    }
}

/// Whether `path` in the home of `store` is, or holds, a placeholder of any sandbox there.
#[cfg(target_os = "linux")]
pub(crate) fn is_claimed(store: &Path, path: &Path) -> bool {
    let claims = open_file(&store.join(CLAIMS)).and_then(|mut file| read_claims(&mut file));
    claims.map_or(true, |claims| claims.iter().any(|it| it.starts_with(path)))
}

pub(crate) fn random_name() -> String {
    format!("{:x}", RandomState::new().hash_one(()))
}

fn failure(store: &Path, cause: impl Display) -> Error {
    Error::unavailable(format_args!(
        "cannot use the private home in {}: {cause}; `pinfold clean` frees it, and \
         --throwaway-home does without it",
        store.display()
    ))
}

/// Makes the store if need be, and returns the lock that says that it is in use.
fn enter(store: &Path) -> io::Result<File> {
    let (mut claims, home) = loop {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(store)?;
        match lock_claims(store) {
            // It was freed meanwhile.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            claims => break (claims?, store.join("home")),
        }
    };
    if claims.metadata()?.len() == 0 {
        append(&claims, VERSION)?;
    }
    read_claims(&mut claims)?;
    match home.symlink_metadata() {
        Ok(found) if !found.is_dir() => return Err(io::ErrorKind::NotADirectory.into()),
        Ok(found) if found.mode() & 0o700 != 0o700 => chmod_entry(CWD, &home, Mode::RWXU)?,
        Ok(_) => {}
        Err(_) => DirBuilder::new().mode(0o700).create(&home)?,
    }
    let in_use = open_file(&store.join(IN_USE))?;
    in_use.lock_shared()?;
    Ok(in_use)
}

fn open_file(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDWR | OFlags::CREATE | OFlags::NONBLOCK;
    let file = File::from(symlinks::open(CWD, path, flags, Mode::RUSR | Mode::WUSR)?);
    match file.metadata()?.is_file() {
        true => Ok(file),
        false => Err(io::Error::other(format!("{} is no file", path.display()))),
    }
}

/// Sandboxes hold this lock while they start, and so does whoever frees the home.
fn lock_claims(store: &Path) -> io::Result<File> {
    let claims = open_file(&store.join(CLAIMS))?;
    claims.lock()?;
    match claims.metadata()?.nlink() {
        0 => Err(io::ErrorKind::NotFound.into()),
        _ => Ok(claims),
    }
}

fn read_claims(file: &mut File) -> io::Result<Vec<PathBuf>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    let unknown = || io::Error::other("it is damaged, or a newer Pinfold made it");
    let names = bytes.strip_prefix(VERSION).ok_or_else(unknown)?;
    let names = names.split(|&byte| byte == 0).filter(|it| !it.is_empty());
    Ok(names.map(|name| OsStr::from_bytes(name).into()).collect())
}

/// Adds all of `bytes` or none.
fn append(file: &File, bytes: &[u8]) -> io::Result<()> {
    let length = file.metadata()?.len();
    (file.write_all_at(bytes, length)).inspect_err(|_| _ = file.set_len(length))
}

/// Leaves whatever has gained content.
fn remove_placeholder(home: &OwnedFd, path: &Path) -> io::Result<()> {
    let (above, name) = (path.parent().zip(path.file_name())).ok_or(io::ErrorKind::NotFound)?;
    let above = Path::new(".").join(above);
    let folder = symlinks::open_beneath(home, &above, symlinks::SEARCH, Mode::empty())?;
    let found = rustix::fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW)?;
    let flags = match FileType::from_raw_mode(found.st_mode) {
        FileType::Directory => AtFlags::REMOVEDIR,
        FileType::RegularFile if found.st_size > 0 => return Ok(()),
        _ => AtFlags::empty(),
    };
    Ok(rustix::fs::unlinkat(folder, name, flags)?)
}

fn last_workspace(homes: &Path) -> Option<OsString> {
    let file = symlinks::open(CWD, &homes.join(WORKSPACE), OFlags::NONBLOCK, Mode::empty());
    let mut path = Vec::new();
    let mut file = File::from(file.ok()?).take(libc::PATH_MAX as u64);
    file.read_to_end(&mut path).ok()?;
    Some(OsString::from_vec(path))
}

/// The private homes of one workspace: that of its commands, and those of its MCP servers.
#[derive(Clone, Debug)]
pub struct StoredHome {
    folder: PathBuf,
}

impl StoredHome {
    /// Those of the policy's workspace, if there are any.
    pub fn of(policy: &PathPolicy) -> Option<Self> {
        let folder = policy.homes_folder()?.to_owned();
        folder.symlink_metadata().is_ok().then_some(Self { folder })
    }

    /// Those of other workspaces that are no longer where they were last used.
    pub fn orphaned(policy: &PathPolicy) -> Vec<Self> {
        let own = policy.homes_folder();
        let all = own.and_then(Path::parent).into_iter().flat_map(entries);
        let others = all.filter(|it| Some(&**it) != own);
        let is_orphaned = |home: &Self| match home.workspace().as_deref().map(identity) {
            Some(Ok(identity)) => !home.folder.ends_with(identity),
            Some(Err(error)) => error.kind() == io::ErrorKind::NotFound,
            None => true,
        };
        let others = others.map(|folder| Self { folder });
        others.filter(is_orphaned).collect()
    }

    /// Where they are kept.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Where the workspace was when they were last used.
    pub fn workspace(&self) -> Option<PathBuf> {
        last_workspace(&self.folder).map(PathBuf::from)
    }

    /// The bytes that they take on disk.
    pub fn size(&self) -> u64 {
        folder::size(&self.folder)
    }

    /// Removes them, damaged or not. While a sandbox uses any, it fails and removes none.
    pub fn free(&self) -> Result<()> {
        let refusal = |why| {
            let folder = self.folder.display();
            Error::unavailable(format_args!(
                "cannot free the private home in {folder}: {why}"
            ))
        };
        let stores = Vec::from_iter(entries(&self.folder).flat_map(|named| entries(&named)));
        let mut locks = Vec::new();
        for store in &stores {
            locks.extend(lock_claims(store));
            if open_file(&store.join(IN_USE)).is_ok_and(|it| it.try_lock().is_err()) {
                return Err(refusal("a sandbox is using it"));
            }
        }
        // The locks go last: a sandbox that starts meanwhile waits, and then makes a new home.
        for store in &stores {
            for entry in entries(store).filter(|it| !it.ends_with(CLAIMS)) {
                if !folder::remove(&entry) {
                    return Err(refusal("not all of it can be removed"));
                }
            }
        }
        match folder::remove(&self.folder) {
            true => Ok(()),
            false => Err(refusal("not all of it can be removed")),
        }
    }
}

/// What `folder` holds, unless it is a symlink.
fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let is_folder = folder.symlink_metadata().is_ok_and(|it| it.is_dir());
    let listing = is_folder.then(|| fs::read_dir(folder).ok()).flatten();
    listing.into_iter().flatten().flatten().map(|it| it.path())
}
