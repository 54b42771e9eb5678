//! Mounts the copy of each changed host-run file over the host's, so that every call sees it.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex, Weak};

use pinfold_policy::Paths;
use pinfold_policy::held::{Held, Shown};

use super::plan::{Mask, MaskKind};
use super::{Request, ask};
use crate::driver::Context;
use crate::lock;
use crate::mount_helper::MountHelper;

pub(super) struct Copies {
    paths: Paths,
    held: Held,
    helper: Weak<MountHelper>,
    mounted: Mutex<Vec<Mask>>,
}

impl Copies {
    pub(super) fn new(context: &Context) -> Self {
        Self {
            paths: context.paths.clone(),
            held: context.held.clone(),
            helper: Arc::downgrade(&context.helper),
            mounted: Mutex::default(),
        }
    }

    pub(super) fn is_mounted(&self, path: &Path) -> bool {
        lock(&self.mounted).iter().any(|mask| mask.path == path)
    }

    /// After the held change to `path` has begun, ended or got a new copy.
    pub(super) fn follow(&self, path: &Path) {
        if self.is_mounted(path) || (self.held.shown(path).is_some() && path.is_file()) {
            self.sync(false);
        }
    }

    /// `is_disturbed` says that a mount may have fallen off. One that fails is left to the view.
    pub(super) fn sync(&self, is_disturbed: bool) {
        let mut mounted = lock(&self.mounted);
        let changes = self.held.beneath("/".as_ref()).into_iter();
        let wanted = Vec::from_iter(changes.filter_map(|(path, shown)| {
            let Shown::Copy(copy) = shown else {
                return None;
            };
            let file = |path: &Path| path.symlink_metadata().ok().filter(|it| it.is_file());
            let inode = file(&path).and(file(&copy))?.ino();
            let kind = MaskKind::Copy(copy, inode);
            Some(Mask { path, kind })
        }));
        if (*mounted != wanted || (is_disturbed && !wanted.is_empty()))
            && let Some(helper) = self.helper.upgrade()
        {
            let policy = self.paths.current();
            let placed = wanted.iter().filter_map(|it| it.clone().placed(&policy));
            let _ = ask::<()>(&helper, Request::Show(placed.collect()), &[]);
            *mounted = wanted;
        }
    }
}
