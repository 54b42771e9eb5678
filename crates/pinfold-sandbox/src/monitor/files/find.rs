//! Finds what a caller named, with the held changes laid over the tree.
//!
//! Nothing rests on the walk being right, or staying so. Its result is judged, and then opened with
//! symlinks refused.

use std::path::{Path, PathBuf};

use pinfold_policy::held::{Held, Shown};
use rustix::io::{Errno, Result};

use super::{Files, Right, through};
use crate::exact::Root;
use crate::monitor::caller::{Caller, Named};
use crate::monitor::resolve::{self, Entry, Object, Target};

#[derive(Clone, Copy)]
pub(super) struct Walk {
    /// Whether a symlink at the end is followed.
    pub(super) follow: bool,
    /// Whether something will be changed, so that a cache on the way has to be copied first.
    pub(super) write: bool,
}

impl Files<'_> {
    pub(super) fn resolve(self, caller: &Caller, named: &Named, walk: Walk) -> Result<Target> {
        let follow = walk.follow || named.names_a_folder();
        self.walk(caller, named, Walk { follow, ..walk })
    }

    /// The path of a folder's entry, for a call that makes, moves or removes that entry.
    pub(crate) fn resolve_entry(self, caller: &Caller, named: &Named) -> Result<PathBuf> {
        // One system call does for most.
        if let Some(path) = self.guess(caller, named)
            && self.root().entry(&path).is_ok()
            && resolve::in_proc(&path).is_none()
        {
            return Ok(path);
        }
        let (follow, write) = (false, true);
        match self.walk(caller, named, Walk { follow, write })? {
            Target::Path(path) => Ok(path),
            Target::Descriptor(_) => Err(Errno::ACCESS),
        }
    }

    /// Where `named` leads if there is no symlink on the way, which is most often so.
    pub(super) fn guess(self, caller: &Caller, named: &Named) -> Option<PathBuf> {
        let path = resolve::guess(caller, named).filter(|_| !self.may_be_held(named))?;
        Some(self.root().kept(&path).into())
    }

    /// Whether a held change has any of the names in `named`.
    pub(crate) fn may_be_held(self, named: &Named) -> bool {
        !self.held().is_empty() && named.path.iter().any(|name| self.held().has_name(name))
    }

    /// What a call with these `AT_` flags acts on.
    pub(crate) fn find(
        self,
        caller: &Caller,
        named: &Named,
        flags: i32,
        write: bool,
    ) -> Result<Object> {
        if flags & libc::AT_EMPTY_PATH != 0 && named.is_empty() {
            let object = self.behind(&caller.link(named.folder));
            return caller.vouch(object.map_err(|_| Errno::BADF)?);
        }
        let follow = flags & libc::AT_SYMLINK_NOFOLLOW == 0;
        match self.resolve(caller, named, Walk { follow, write })? {
            Target::Descriptor(link) => self.behind_in_proc(&link),
            Target::Path(path) => self.object(path),
        }
    }

    /// What the sandbox has at `path`.
    pub(super) fn object(self, path: PathBuf) -> Result<Object> {
        match self.held().shown(&path) {
            None => Object::at(self.root(), path),
            Some(Shown::Deleted) => Err(Errno::NOENT),
            Some(Shown::Copy(copy)) => Ok(Object {
                path: Some(path),
                ..Object::at(&Root::HOST, copy)?
            }),
        }
    }

    /// The file behind a descriptor's `link` in the sandbox's own `/proc`.
    pub(super) fn behind_in_proc(self, link: &Path) -> Result<Object> {
        let behind = || self.behind(&self.root().outside(link));
        through(|open| self.tree.checking(link, open), behind)
    }

    fn behind(self, link: &Path) -> Result<Object> {
        Object::behind(link, |name| {
            let name = self.root().kept(&name).into_owned();
            let original = (!self.held().is_empty()).then(|| Held::original(&self.policy(), &name));
            self.object(original.flatten().unwrap_or(name))
        })
    }

    fn walk(self, caller: &Caller, named: &Named, walk: Walk) -> Result<Target> {
        let write = walk.write && !self.state.sealed;
        let target = resolve::walk(caller, named, walk.follow, |path| {
            let path = &*self.root().kept(path);
            let entry = match self.held().shown(path) {
                None => self.tree.look(self.root(), path, write)?,
                Some(Shown::Deleted) => Entry::Absent,
                Some(Shown::Copy(copy)) => Entry::at(&Root::HOST, &copy)?,
            };
            match entry {
                // One that appeared after the start has no mask on what it leads to.
                Entry::Symlink(_) if self.right(path) == Right::Hidden => Err(Errno::ACCESS),
                entry => Ok(entry),
            }
        });
        Ok(match target? {
            Target::Path(path) => Target::Path(self.root().kept(&path).into()),
            descriptor => descriptor,
        })
    }
}
