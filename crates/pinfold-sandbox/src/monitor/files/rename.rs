//! `rename`, which can bring a whole tree under a name that the host runs.
//!
//! So nothing is ever renamed into or out of a held name: its content is copied, and a folder goes
//! one entry at a time. A descriptor or a second link then leads to no file that the host runs.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::Write as _;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pinfold_policy::compat::index_to_save;
use pinfold_policy::held::{Content, Route, Shown};
use pinfold_policy::{Access, Write};
use rustix::fs::{AtFlags, Dir, Mode, OFlags, RenameFlags, StatxFlags};
use rustix::io::{Errno, Result};

use super::{DONE, Files, Right, through};
use crate::exact;
use crate::monitor::caller::{Caller, Named};
use crate::monitor::resolve::Object;
use crate::monitor::{Reply, errno};

impl Files<'_> {
    pub(super) fn rename(
        self,
        caller: &Caller,
        old: &Named,
        new: &Named,
        flags: RenameFlags,
    ) -> Result<Reply> {
        if !(RenameFlags::NOREPLACE | RenameFlags::EXCHANGE).contains(flags) {
            return Err(Errno::INVAL);
        }
        let (from, to) = (
            self.resolve_entry(caller, old)?,
            self.resolve_entry(caller, new)?,
        );
        self.check_spelling(old, &from)?;
        self.check_spelling(new, &from)?;
        let _order = self.held().alone();
        match self.has_copy(&to) {
            true => self.replace_copy(caller, &from, &to, flags),
            false => self.rename_path(&from, &to, flags),
        }
        .map(|()| DONE)
    }

    fn rename_path(self, from: &Path, to: &Path, mut flags: RenameFlags) -> Result<()> {
        let ((source, name), (target, new_name)) =
            (self.root().entry(from)?, self.root().entry(to)?);
        let object = self.object(from.to_owned())?;
        let (kind, swaps) = (exact::kind(&object.stat), flags == RenameFlags::EXCHANGE);
        self.check_move(from)?;
        match self.right_to_place(to) {
            _ if swaps => self.check_move(to)?,
            Right::Vacant => flags |= RenameFlags::NOREPLACE,
            Right::Write => self.check_removal(to)?,
            right => right.check_change()?,
        }
        if from == to {
            return Ok(());
        }
        self.check_crossing(from, to)?;
        let policy = self.policy();
        let [lasts, will_last] = [from, to].map(|path| policy.lasting_root(path).is_some());
        let mut has_symlink = false;
        for path in [from, to].into_iter().take(1 + usize::from(swaps)) {
            if lasts && exact::folder(path).is_ok() {
                has_symlink |= self.held().search_before_move(path).map_err(errno)?;
            }
        }
        let routes = [self.admit(from)?, self.admit(to)?];
        let is_plain = routes == [Route::Direct; 2] && !has_symlink;
        if swaps && !(is_plain && lasts == will_last) {
            // As on a file system that cannot.
            return Err(Errno::INVAL);
        } else if kind.is_dir() && !(is_plain && (lasts || !will_last)) {
            let is_near = mount_of(&source)? == mount_of(&target)? && will_last;
            // This error makes programs copy.
            return is_near
                .then(|| self.move_entries(&object, from, to, flags))
                .ok_or(Errno::XDEV)?;
        } else if routes.contains(&Route::Held) || (kind.is_symlink() && !is_plain) {
            return self.move_content(&object, from, to, routes, flags);
        }
        let holds_changes = |path| !self.held().beneath(path).is_empty();
        if holds_changes(from) && (swaps || !will_last) {
            return Err(Errno::XDEV);
        } else if holds_changes(to) && (swaps || self.held().remove_folder(to).map_err(errno)?) {
            return Err(Errno::NOTEMPTY);
        }
        self.held().before_creating(to).map_err(errno)?;
        index_to_save(&policy, self.journal(), from, to).map_err(errno)?;
        self.announce(Write::Rename(from, to, flags))?;
        let rename = || rustix::fs::renameat_with(source, name, target, new_name, flags);
        through(|create| self.tree.creating(to, create), rename)?;
        if swaps {
            self.tree.creating(from, &mut || Ok(()))?;
        }
        match kind.is_dir() || swaps {
            true => self.held().follow_rename(from, to).map_err(errno),
            false => Ok(()),
        }
    }

    fn move_entries(
        self,
        folder: &Object,
        from: &Path,
        to: &Path,
        flags: RenameFlags,
    ) -> Result<()> {
        if to.starts_with(from) {
            return Err(Errno::INVAL);
        }
        let mut names = BTreeSet::new();
        for entry in Dir::new(self.root().open(from, OFlags::DIRECTORY, Mode::empty())?)? {
            names.insert(PathBuf::from(OsStr::from_bytes(
                entry?.file_name().to_bytes(),
            )));
        }
        names.retain(|name| name.file_name().is_some());
        for (path, shown) in self.held().children(from) {
            let name = PathBuf::from(path.file_name().unwrap_or_default());
            match shown {
                Shown::Deleted => names.remove(&name),
                Shown::Copy(_) => names.insert(name),
            };
        }
        self.make_way(to, AtFlags::REMOVEDIR, flags)?;
        self.make_folder_at(to, Mode::from_raw_mode(folder.stat.st_mode) | Mode::RWXU)?;
        for name in names {
            self.rename_path(&from.join(&name), &to.join(&name), RenameFlags::empty())?;
        }
        self.remove_path(from, AtFlags::REMOVEDIR)
    }

    fn move_content(
        self,
        file: &Object,
        from: &Path,
        to: &Path,
        [_, route]: [Route; 2],
        flags: RenameFlags,
    ) -> Result<()> {
        let content = file.content()?;
        if route.holds(&content) {
            if flags.contains(RenameFlags::NOREPLACE) && self.held().exists(to) {
                return Err(Errno::EXIST);
            }
            self.put(to, &content)?;
        } else {
            self.make_way(to, AtFlags::empty(), flags)?;
            self.create_from(to, &content)?;
        }
        self.remove_path(from, AtFlags::empty())?;
        self.held().after_saving(to);
        self.tree.show(to);
        Ok(())
    }

    /// Removes what a rename to `path` would replace.
    fn make_way(self, path: &Path, kind: AtFlags, flags: RenameFlags) -> Result<()> {
        match self.object(path.to_owned()) {
            Err(Errno::NOENT) => Ok(()),
            Ok(_) if flags.contains(RenameFlags::NOREPLACE) => Err(Errno::EXIST),
            found => found.and_then(|_| self.remove_path(path, kind)),
        }
    }

    fn create_from(self, path: &Path, content: &Content) -> Result<()> {
        self.make_entry(path, self.right(path), |folder, name| {
            let Some(mode) = content.mode else {
                self.announce(Write::Create(path))?;
                return rustix::fs::symlinkat(&content.bytes[..], folder, name);
            };
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
            self.announce(Write::Open(path, flags))?;
            let mut file = File::from(rustix::fs::openat(folder, name, flags, Mode::RUSR)?);
            file.write_all(&content.bytes).map_err(errno)?;
            rustix::fs::fchmod(file, Mode::from_raw_mode(mode))
        })
    }

    /// Rules go by name, so nothing that one of them covers may get another.
    fn check_move(self, path: &Path) -> Result<()> {
        self.check_removal(path)?;
        self.check_worktree(path)?;
        match self.leads_to_protected(path) || self.holds_hidden(path) {
            true => Err(Errno::BUSY),
            false => Ok(()),
        }
    }

    /// Looks for what a pattern hides. Nothing follows such files as they come and go.
    fn holds_hidden(self, folder: &Path) -> bool {
        let policy = self.policy();
        let mut files = policy.ignore_patterns();
        let has_patterns = files.any(|(top, _)| folder.starts_with(top) || top.starts_with(folder));
        let is_folder = has_patterns && exact::folder(folder).is_ok();
        let mut folders = Vec::from_iter(is_folder.then(|| folder.to_owned()));
        while let Some(folder) = folders.pop() {
            let entries = match folder.read_dir() {
                // A `chmod` would open it.
                Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => return true,
                entries => entries.into_iter().flatten().flatten(),
            };
            for entry in entries {
                let is_dir = entry.file_type().is_ok_and(|kind| kind.is_dir());
                if policy.access(&entry.path(), is_dir) == Access::Hidden {
                    return true;
                }
                folders.extend(is_dir.then(|| entry.path()));
            }
        }
        false
    }
}

fn mount_of(folder: impl AsFd) -> Result<u64> {
    let found = rustix::fs::statx(folder, c"", AtFlags::EMPTY_PATH, StatxFlags::MNT_ID)?;
    Ok(found.stx_mnt_id)
}
