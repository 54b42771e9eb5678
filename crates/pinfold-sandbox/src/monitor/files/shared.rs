//! Keeps a command in a draft from changing a file that others have too.

use std::path::Path;

use pinfold_policy::is_within;
use rustix::io::{Errno, Result};

use super::Files;
use crate::monitor::errno;
use crate::monitor::resolve::Object;

/// How often a command may put another shared file in the place of the copy.
const ATTEMPTS: usize = 8;

impl Files<'_> {
    /// Whether a file at `path` may be shared. The other roots are the user's own, as ever.
    pub(super) fn may_be_shared(self, path: &Path) -> bool {
        let policy = self.policy();
        let is_drafts = |tree| is_within(path, tree) || policy.lasting_root(path).is_none();
        policy.draft().is_some_and(|it| is_drafts(it.tree()))
    }

    /// A shared file that left the draft could be written to. This error makes programs copy it.
    pub(super) fn check_crossing(self, from: &Path, to: &Path) -> Result<()> {
        match self.may_be_shared(from) == self.may_be_shared(to) {
            true => Ok(()),
            false => Err(Errno::XDEV),
        }
    }

    /// What is at `path`, once that is the draft's alone. Change it only through its handle.
    pub(super) fn unshared(self, mut object: Object, path: &Path) -> Result<Object> {
        let policy = self.policy();
        for _ in 0..ATTEMPTS {
            let Some(draft) = policy.draft().filter(|it| it.is_shared(&object.stat)) else {
                return Ok(object);
            };
            // Git only ever sets a pack's time. If it cannot, it writes the one object again.
            let is_in_packs = path.parent().is_some_and(|it| it.ends_with("objects/pack"));
            if is_in_packs && path.extension().is_some_and(|it| it == "pack") {
                return Err(Errno::PERM);
            }
            let (folder, name) = self.root().entry(path)?;
            draft.unshare(folder, name).map_err(errno)?;
            object = self.object(path.to_owned())?;
        }
        Err(Errno::AGAIN)
    }
}
