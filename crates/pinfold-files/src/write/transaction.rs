//! Puts a change on disk: all of its files, or none.
//!
//! Whatever needs space happens first, under temporary names. Only renames follow, and each but
//! the last keeps the file that it displaces, so that a failure can put everything back.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use rustix::fs::{Access, AtFlags};

use super::{Change, CommitError, Step};
use crate::reach::{Need, Reach, io_error};
use crate::{Dir, ErrorCode, Result, Staged, ToolError};

pub(super) fn commit(change: &Change, reach: &Reach<'_>) -> Result<(), CommitError> {
    let mut folders = Folders::default();
    for step in &change.steps {
        if !reach.policy.judge_resolved(&step.path).access.can_write() {
            return Err(reach.refusal(&step.path, &step.name, Need::Write).into());
        }
        folders.open(step.folder(), step, reach)?;
    }
    let steps = || {
        change
            .steps
            .iter()
            .map(|step| (step, &folders.open[step.folder()]))
    };

    steps().try_for_each(|(step, folder)| check_unchanged(step, folder))?;
    let mut staged = Vec::new();
    for (step, folder) in steps() {
        let source = change.source_of(step);
        let file = stage(step, folder, source, &folders.open[source.folder()]);
        staged.push(file.map_err(|error| step.failed(&error))?);
    }
    // Flushing takes long enough for an editor to save.
    steps().try_for_each(|(step, folder)| check_unchanged(step, folder))?;

    let mut journal = Vec::new();
    for (index, ((step, folder), new)) in steps().zip(staged).enumerate() {
        let is_last = index + 1 == change.steps.len();
        if let Err(error) = switch(step, folder, new, is_last, &mut journal) {
            return Err(roll_back(journal, step, &error));
        }
    }
    drop(journal);
    folders.created.clear();
    // The change is made by now, so an error here would only make the model repeat it.
    folders.open.values().for_each(|folder| drop(folder.sync()));
    Ok(())
}

/// The folders that a change writes in. Those that it created go again unless it succeeds.
#[derive(Default)]
struct Folders {
    open: BTreeMap<PathBuf, Dir>,
    created: Vec<PathBuf>,
}

impl Folders {
    fn open(&mut self, folder: &Path, step: &Step, reach: &Reach<'_>) -> Result<(), CommitError> {
        let mut missing = Vec::new();
        for path in folder.ancestors() {
            if self.open.contains_key(path) {
                break;
            }
            match Dir::open(path) {
                Ok(dir) => {
                    self.open.insert(path.to_owned(), dir);
                    break;
                }
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    return Err(step.failed(&error).into());
                }
                Err(_) if step.before.is_some() => return Err(step.stale()),
                Err(_) => missing.push(path),
            }
        }
        for path in missing.into_iter().rev() {
            let is_root = reach.policy.roots().iter().any(|root| root.path == path);
            if is_root || !reach.policy.access(path, true).can_write() {
                let gone = format!("the folder {} no longer exists", path.display());
                return Err(step.failed(&io::Error::other(gone)).into());
            }
            let (parent, name) = split(path);
            let created = self.open[parent].create_dirs(name, 0o777);
            self.open.insert(
                path.to_owned(),
                created.map_err(|error| step.failed(&error))?,
            );
            self.created.push(path.to_owned());
        }
        Ok(())
    }
}

impl Drop for Folders {
    fn drop(&mut self) {
        for (parent, name) in self.created.iter().rev().map(|path| split(path)) {
            let _ = self.open[parent].remove_dir(name);
        }
    }
}

fn check_unchanged(step: &Step, folder: &Dir) -> Result<(), CommitError> {
    let same = |expected: &[u8]| {
        let mut bytes = Vec::with_capacity(expected.len());
        let file = folder.read(step.file_name())?;
        file.take(expected.len() as u64 + 1)
            .read_to_end(&mut bytes)?;
        Ok(bytes == expected)
    };
    let unchanged = match &step.before {
        Some(original) => same(&original.bytes),
        None => folder.stat(step.file_name()).map(|_| false),
    };
    match unchanged {
        Ok(true) => Ok(()),
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(step.failed(&error).into()),
        Err(_) if step.before.is_none() => Ok(()),
        _ => Err(step.stale()),
    }
}

/// Writes the new content beside its place, with the mode and owner of `source`'s file.
fn stage<'d>(
    step: &Step,
    folder: &'d Dir,
    source: &Step,
    source_folder: &Dir,
) -> io::Result<Option<Staged<'d>>> {
    let Some(bytes) = &step.after else {
        return Ok(None);
    };
    if step.before.is_some() {
        // A rename asks only the folder's permission, and would get round the file's.
        rustix::fs::accessat(folder, step.file_name(), Access::WRITE_OK, AtFlags::empty())?;
    }
    let old = source
        .before
        .as_ref()
        .map(|_| source_folder.read(source.file_name()))
        .transpose()?;
    let mode = match (&old, step.executable) {
        (Some(_), _) => 0o600,
        (None, Some(true)) => 0o777,
        (None, _) => 0o666,
    };
    let (staged, mut file) = Staged::file(folder, mode)?;
    file.write_all(bytes)?;
    if let Some(old) = old {
        inherit(&old, &file, step.executable)?;
    }
    file.sync_all()?;
    Ok(Some(staged))
}

fn inherit(old: &File, new: &File, executable: Option<bool>) -> io::Result<()> {
    let (was, is) = (old.metadata()?, new.metadata()?);
    if was.uid() != is.uid() {
        fchown(new, Some(was.uid()), None).map_err(|_| {
            io::Error::other("it belongs to another user, and replacing it would change its owner")
        })?;
    }
    if was.gid() != is.gid() {
        // A file of one's own in a group that is not: common in containers, and no reason to stop.
        let _ = fchown(new, None, Some(was.gid()));
    }
    #[cfg(target_os = "linux")]
    copy_attributes(old, new);
    let mode = was.mode() & 0o7777;
    let mode = match executable {
        Some(true) => mode | (mode & 0o444) >> 2,
        Some(false) => mode & !0o111,
        None => mode,
    };
    if mode == is.mode() & 0o7777 {
        return Ok(());
    }
    new.set_permissions(Permissions::from_mode(mode))
}

/// Access lists and labels, as far as this user may set them. A write drops file capabilities.
#[cfg(target_os = "linux")]
fn copy_attributes(old: &File, new: &File) {
    const LARGEST: usize = 64 * 1024;
    let (mut names, mut value) = (vec![0; LARGEST], vec![0; LARGEST]);
    let length = rustix::fs::flistxattr(old, &mut names[..]).unwrap_or(0);
    for name in names[..length].split(|&byte| byte == 0) {
        if name != b"security.capability"
            && let Ok(length) = rustix::fs::fgetxattr(old, name, &mut value[..])
        {
            let flags = rustix::fs::XattrFlags::empty();
            let _ = rustix::fs::fsetxattr(new, name, &value[..length], flags);
        }
    }
}

/// How to take back one step: put the old file back, or remove the one that was created.
struct Undo<'a> {
    step: &'a Step,
    folder: &'a Dir,
    old: Option<Staged<'a>>,
}

fn switch<'a>(
    step: &'a Step,
    folder: &'a Dir,
    new: Option<Staged<'a>>,
    is_last: bool,
    journal: &mut Vec<Undo<'a>>,
) -> io::Result<()> {
    let name = step.file_name();
    let mut record = |old| journal.push(Undo { step, folder, old });
    match new {
        None => record(Some(Staged::aside(folder, name)?)),
        Some(new) if step.before.is_none() => new.create(name).map(|()| record(None))?,
        Some(new) if is_last => new.replace(name)?,
        Some(new) => match Staged::link(folder, name) {
            Ok(old) => new.replace(name).map(|()| record(Some(old)))?,
            // Without hard links, the name is empty for an instant.
            Err(_) => {
                record(Some(Staged::aside(folder, name)?));
                new.replace(name)?;
            }
        },
    }
    Ok(())
}

fn roll_back(journal: Vec<Undo<'_>>, failed: &Step, error: &io::Error) -> CommitError {
    let mut left = String::new();
    for Undo { step, folder, old } in journal.into_iter().rev() {
        let undone = match old {
            Some(old) => old
                .restore(step.file_name())
                .map_err(|kept| format!("it is in {kept}")),
            None => folder
                .remove_file(step.file_name())
                .map_err(|error| error.to_string()),
        };
        if let Err(detail) = undone {
            left += &format!(" {} could not be put back: {detail}.", step.name);
        }
    }
    if left.is_empty() && error.kind() == io::ErrorKind::AlreadyExists {
        return failed.stale();
    }
    let error = failed.failed(error);
    let message = error.message().to_owned() + &left;
    ToolError::new(error.code(), message)
        .with("path", &*failed.name)
        .into()
}

fn split(path: &Path) -> (&Path, &OsStr) {
    (
        path.parent().unwrap_or(path),
        path.file_name().unwrap_or_default(),
    )
}

impl Step {
    fn folder(&self) -> &Path {
        split(&self.path).0
    }

    fn file_name(&self) -> &OsStr {
        split(&self.path).1
    }

    fn failed(&self, error: &io::Error) -> ToolError {
        io_error(error, &self.name)
    }

    fn stale(&self) -> CommitError {
        let name = &*self.name;
        let message = format!("{name} changed meanwhile, so nothing was written. Read it again.");
        CommitError::Stale(ToolError::new(ErrorCode::IoError, message).with("path", name))
    }
}
