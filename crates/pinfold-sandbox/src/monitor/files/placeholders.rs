//! The calls that reach the copy of a credential file. Any other finds the file hidden, so it is
//! never moved, linked or removed.

use std::path::Path;

use rustix::fs::{AtFlags, OFlags, RenameFlags};
use rustix::io::{Errno, Result};

use super::Files;
use super::find::Walk;
use crate::exact;
use crate::monitor::caller::{Caller, Named};
use crate::monitor::resolve::{Object, Target};
use crate::monitor::{Reply, errno};

impl Files<'_> {
    pub(super) fn has_copy(self, path: &Path) -> bool {
        let (stand_ins, policy) = (&self.state.context.stand_ins, self.policy());
        (stand_ins.is_in_work_tree(path) || policy.loans().covers(path)) && policy.has_copy(path)
    }

    pub(crate) fn may_name_a_copy(self, named: &Named) -> bool {
        let name = named.path.file_name().filter(|_| !named.names_a_folder());
        name.is_some_and(|it| self.policy().loans().may_name_a_copy(it))
    }

    pub(super) fn open_copy(self, caller: &Caller, path: &Path, flags: OFlags) -> Result<Reply> {
        if flags.contains(OFlags::CREATE | OFlags::EXCL) {
            return Err(Errno::EXIST);
        }
        self.check_use(caller, path, exact::writes(flags))?;
        let file = self.state.context.edits.open(path, flags).map_err(errno)?;
        Ok(Reply::File(file, flags))
    }

    /// Renames `from` to `to`, which is how most programs save an edit.
    pub(super) fn replace_copy(
        self,
        caller: &Caller,
        from: &Path,
        to: &Path,
        flags: RenameFlags,
    ) -> Result<()> {
        let source = self.object(from.into())?;
        self.check_removal(from)?;
        match flags {
            RenameFlags::NOREPLACE => return Err(Errno::EXIST),
            _ if !flags.is_empty() || !exact::kind(&source.stat).is_file() => {
                return Err(Errno::ACCESS);
            }
            _ => self.check_use(caller, to, true)?,
        }
        let edited = source.content()?.bytes;
        (self.state.context.edits.replace(to, edited)).map_err(errno)?;
        self.remove_path(from, AtFlags::empty())
    }

    /// The copy that `named` leads to. `cp` gives up unless `stat` finds the very file that it opens.
    pub(super) fn find_copy(
        self,
        caller: &Caller,
        named: &Named,
        follow: bool,
    ) -> Option<Result<Object>> {
        let write = false;
        let walk = || self.resolve(caller, named, Walk { follow, write });
        match self.may_name_a_copy(named).then(walk)? {
            Ok(Target::Path(path)) if self.has_copy(&path) => {
                let opened = self.state.context.edits.open(&path, OFlags::PATH);
                Some(opened.map_err(errno).and_then(|handle| {
                    let (stat, path) = (rustix::fs::fstat(&handle)?, None);
                    Ok(Object { handle, stat, path })
                }))
            }
            _ => None,
        }
    }

    fn check_use(self, caller: &Caller, path: &Path, writes: bool) -> Result<()> {
        // Once the copy was staged, a checkout on the host would put it in the file's place.
        if caller.is_git() {
            Err(Errno::ACCESS)
        } else if !writes {
            Ok(())
        } else if self.state.sealed || !self.policy().is_edited_by_copy(path) {
            Err(Errno::ROFS)
        } else {
            rustix::fs::access(path, rustix::fs::Access::WRITE_OK)
        }
    }
}
