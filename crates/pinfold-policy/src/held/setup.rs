//! Changes to a wrapped agent's setup, which lies in no root.
//!
//! The agent changes a copy in its own home, and the host proposes the result. Such changes have a
//! store of their own, which no sandbox is shown: a proposal has the user's real keys in it.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use super::content::{Content, fingerprint};
use super::store::Store;
use super::{Held, MOST_CHANGES, Shown};
use crate::{PathPolicy, Paths};

const FOLDER: &str = "setup";

/// What the user's file was when a change to it began.
#[derive(Clone, Copy, Debug)]
pub enum Base<'c> {
    /// This. Any other content there is a conflict.
    Whole(Option<&'c Content>),
    /// This, which is kept, so that the change can be made again key by key.
    Keys(Option<&'c Content>),
    /// Something that it no longer is.
    Outdated,
}

impl Held {
    /// The workspace's changes to agents' setup. It touches no file.
    pub fn of_setup(paths: Paths) -> Self {
        Self::with(paths, None, true)
    }

    /// Makes `content` the change that waits at the resolved `path`. The base itself is none.
    pub fn propose(&self, path: &Path, base: Base, content: Option<&Content>) -> io::Result<()> {
        let turn = self.turn(path)?;
        turn.discard(path)?;
        // No symlink is empty.
        let (bytes, mode) = (Vec::new(), None);
        let (unknown, nothing) = (Content { bytes, mode }, Vec::new());
        let was = match base {
            Base::Whole(was) | Base::Keys(was) => was,
            Base::Outdated => Some(&unknown),
        };
        if was == content {
            return Ok(());
        } else if self.index().changes.len() >= MOST_CHANGES {
            return Err(io::Error::other(format!(
                "{MOST_CHANGES} changes are held already"
            )));
        }
        let text = was.map_or(&nothing, |it| &it.bytes);
        let text = matches!(base, Base::Keys(_)).then(|| text.clone().into());
        turn.store.begin_with(path, was, text)?;
        turn.write_copy(path, content).map(drop)
    }

    /// As [`Self::shown`], unless the user's file has changed since.
    pub fn shown_if_current(&self, path: &Path) -> io::Result<Option<Shown>> {
        let Some(shown) = self.shown(path) else {
            return Ok(None);
        };
        let base = self.turn(path)?.store.record(path)?.base;
        Ok((fingerprint(Content::at(path)?.as_ref()) == base).then_some(shown))
    }

    /// The path, and the base and content, of each change to [keys](Base::Keys) whose file has changed since.
    pub fn outdated_keys(&self) -> io::Result<BTreeMap<PathBuf, [Vec<u8>; 2]>> {
        self.refresh()?;
        let mut outdated = BTreeMap::new();
        for (path, _) in self.beneath("/".as_ref()) {
            let base = self.turn(&path)?.store.record(&path)?.base_text;
            if let Some(base) = base
                && matches!(self.shown_if_current(&path), Ok(None))
                && let Some(content) = self.read(&path)?
            {
                outdated.insert(path, [base.into(), content.bytes]);
            }
        }
        Ok(outdated)
    }

    pub(super) fn store(&self, policy: &PathPolicy) -> Option<Store> {
        let mut store = Store::of(policy)?;
        store.folder.extend(self.0.is_setup.then_some(FOLDER));
        Some(store)
    }
}
