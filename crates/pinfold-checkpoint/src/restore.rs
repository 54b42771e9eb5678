//! Changes the workspace. No symlink is followed, and no folder is removed unless it is empty.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, fchown};
use std::path::Path;

use pinfold_files::{Dir, Draft, Staged, attributes};
use pinfold_policy::chmod_folder;
use rustix::fs::{Mode, RawMode};
use rustix::io::Errno;

use crate::Step;
use crate::node::{Name, Node, mode};
use crate::objects::Digest;
use crate::store::Session;

const OWNER_ALL: u32 = 0o700;

impl Session<'_> {
    /// Takes sorted steps, and returns the errors of those that failed.
    pub(crate) fn restore<'p>(&self, steps: &[&'p Step]) -> BTreeMap<&'p Name, io::Error> {
        let mut errors = BTreeMap::new();
        let mut pass = |steps: &mut dyn Iterator<Item = &&'p Step>,
                        act: fn(&Self, &Step) -> io::Result<()>| {
            for step in steps {
                if !errors.contains_key(&step.name)
                    && let Err(error) = act(self, step)
                {
                    errors.insert(&step.name, error);
                }
            }
        };
        pass(&mut steps.iter(), Self::open_up);
        pass(&mut steps.iter().rev(), Self::clear);
        pass(&mut steps.iter(), Self::place);
        pass(&mut steps.iter().rev(), Self::close_up);
        errors
    }

    /// Removes the temporary files that a killed attempt left beside these paths.
    pub(crate) fn remove_leftovers<'n>(&self, names: impl Iterator<Item = &'n Name>) {
        let folders: BTreeSet<_> = names.filter_map(|name| name.path().parent()).collect();
        for folder in folders {
            let path = self.policy.workspace().join(folder);
            let may_remove = |name: &OsStr| self.policy.access(&path.join(name), false).can_write();
            let _ = (self.workspace.dir(folder)).and_then(|dir| Staged::sweep(&dir, may_remove));
        }
    }

    /// Makes a folder that is going to change anyway one that can be worked in.
    fn open_up(&self, step: &Step) -> io::Result<()> {
        match step.now {
            Some(Node::Folder(mode)) if mode & OWNER_ALL != OWNER_ALL => {
                self.set_mode(step.path(), mode | OWNER_ALL)
            }
            _ => Ok(()),
        }
    }

    /// Removes what a rename cannot simply replace.
    fn clear(&self, step: &Step) -> io::Result<()> {
        match (
            step.now.as_ref().map(Node::is_folder),
            step.target.as_ref().map(Node::is_folder),
        ) {
            (Some(true), None | Some(false)) => {
                self.beside(step, |folder, name| folder.remove_dir(name))
            }
            (Some(false), None | Some(true)) => {
                self.beside(step, |folder, name| folder.remove_file(name))
            }
            _ => Ok(()),
        }
    }

    fn place(&self, step: &Step) -> io::Result<()> {
        match &step.target {
            Some(Node::File(digest, mode)) => {
                self.beside(step, |folder, name| self.write(folder, name, digest, *mode))
            }
            Some(Node::Link(target)) => self.beside(step, |folder, name| {
                Staged::symlink(folder, target.path())?.replace(name)
            }),
            Some(Node::Folder(_)) if !step.now.as_ref().is_some_and(Node::is_folder) => self
                .beside(step, |folder, name| {
                    let owner = folder.stat("")?;
                    let _ = fchown(
                        folder.create_dirs(name, OWNER_ALL)?,
                        Some(owner.st_uid),
                        None,
                    );
                    Ok(())
                }),
            _ => Ok(()),
        }
    }

    fn close_up(&self, step: &Step) -> io::Result<()> {
        match step.target {
            Some(Node::Folder(mode)) => self.set_mode(step.path(), mode),
            _ => Ok(()),
        }
    }

    fn write(&self, folder: &Dir, name: &OsStr, content: &Digest, mode: u32) -> io::Result<()> {
        let bytes = self.store.objects.get(content)?;
        let draft = Draft::write(folder, 0o600, |file| {
            file.write_all(&bytes)?;
            // Root, working in a user's folder, leaves the files theirs.
            let owner = folder.stat(name).or_else(|_| folder.stat(""))?;
            let _ = fchown(&file, Some(owner.st_uid), Some(owner.st_gid));
            if let Ok(present) = folder.read(name) {
                attributes::copy_extended(&present, file);
            }
            file.set_permissions(Permissions::from_mode(mode))
        })?;
        draft.stage()?.replace(name)
    }

    /// Acts in the folder that holds a step's path, which is made writable for that long.
    fn beside(
        &self,
        step: &Step,
        act: impl FnOnce(&Dir, &OsStr) -> io::Result<()>,
    ) -> io::Result<()> {
        let (parent, name) = step
            .path()
            .parent()
            .zip(step.path().file_name())
            .ok_or(Errno::INVAL)?;
        let folder = self
            .workspace
            .dir(parent)
            .or_else(|_| self.workspace.create_dirs(parent, 0o777))?;
        let mode = mode(&folder.stat("")?);
        let opened = mode & OWNER_ALL != OWNER_ALL && chmod(&folder, mode | OWNER_ALL).is_ok();
        let acted = act(&folder, name);
        if opened {
            chmod(&folder, mode)?;
        }
        acted
    }

    fn set_mode(&self, path: &Path, mode: u32) -> io::Result<()> {
        match self.workspace.dir(path) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
                let (parent, mode) = (
                    self.workspace.dir(parent)?,
                    Mode::from_raw_mode(mode as RawMode),
                );
                Ok(chmod_folder(parent, name.as_ref(), mode)?)
            }
            folder => chmod(&folder?, mode),
        }
    }
}

fn chmod(folder: &Dir, mode: u32) -> io::Result<()> {
    Ok(rustix::fs::fchmod(
        folder,
        Mode::from_raw_mode(mode as RawMode),
    )?)
}
