//! What a draft and its workspace last had in common, from which each side's changes are measured.
//!
//! It is a pile of layers: the first from when the draft was made, and one for each apply and each
//! update. A layer counts only while its step stands, so undo makes applied work unapplied again.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::io;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::node::{Node, Stamp, is_leaf};
use super::store::{entries, load, save};
use super::write::Job;
use crate::undo::{Name, create_private};

#[derive(Default)]
pub(super) struct Base {
    pub(super) files: BTreeMap<Name, Node>,
    /// What each of the draft's refs named.
    pub(super) refs: BTreeMap<String, String>,
    /// The ref whose commits go to the workspace's current branch.
    pub(super) branch: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Layer {
    pub(super) step: Option<(Direction, u64)>,
    pub(super) files: Vec<(Name, Option<Node>)>,
    pub(super) refs: BTreeMap<String, String>,
    pub(super) branch: Option<String>,
}

/// Which way changes go, and so whose timeline has the step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Direction {
    Apply,
    Update,
}

impl Base {
    /// Of the draft in `folder`.
    pub(super) fn load(
        folder: &Path,
        mut is_undone: impl FnMut(Direction, u64) -> io::Result<bool>,
    ) -> io::Result<Self> {
        let mut base = Self::default();
        for layer in layers(folder)? {
            if layer
                .step
                .map_or(Ok(false), |(way, id)| is_undone(way, id))?
            {
                continue;
            }
            for (name, node) in layer.files {
                match node {
                    Some(node) => base.files.insert(name, node),
                    None => base.files.remove(&name),
                };
            }
            base.refs.extend(layer.refs);
            base.branch = layer.branch.or(base.branch);
        }
        Ok(base)
    }

    pub(super) fn get(&self, path: &Path) -> Option<&Node> {
        self.files.get(path.as_os_str())
    }

    pub(super) fn has_files_in(&self, folder: &Path) -> bool {
        beneath(&self.files, folder).any(|(_, node)| is_leaf(Some(node)))
    }
}

impl Layer {
    /// Those of the draft in `folder`, for a fork, which lacks that draft's own steps.
    pub(super) fn inherited(folder: &Path, undone: &HashSet<u64>) -> io::Result<Vec<Self>> {
        let settle = |layer: Self| match layer.step {
            Some((Direction::Update, id)) => (!undone.contains(&id)).then_some(Self {
                step: None,
                ..layer
            }),
            _ => Some(layer),
        };
        Ok(layers(folder)?.into_iter().filter_map(settle).collect())
    }

    /// The number that the next layer of the draft in `folder` gets.
    pub(super) fn next(folder: &Path) -> usize {
        paths(folder).len()
    }

    pub(super) fn save(&self, folder: &Path, number: usize) -> io::Result<()> {
        create_private(&folder.join("base"))?;
        save(&folder.join(format!("base/{number:06}.json")), self)
    }
}

fn paths(folder: &Path) -> Vec<PathBuf> {
    let mut paths = entries(&folder.join("base"));
    paths.retain(|it| it.extension().is_some_and(|it| it == "json"));
    paths
}

fn layers(folder: &Path) -> io::Result<Vec<Layer>> {
    let paths = paths(folder);
    if paths.is_empty() {
        return Err(io::Error::other(format!("{folder:?} has lost its base")));
    }
    (paths.iter().filter_map(|it| load(it).transpose())).collect()
}

/// The names of the copies that the draft in `folder` needs, or will after an undo.
pub(super) fn copies(folder: &Path) -> io::Result<impl Iterator<Item = Stamp>> {
    let nodes = layers(folder)?.into_iter().flat_map(|it| it.files);
    let unfinished = Job::unfinished(folder)?
        .into_iter()
        .flat_map(Job::into_nodes);
    let nodes = nodes.filter_map(|(_, node)| node).chain(unfinished);
    Ok(nodes.filter_map(|it| Some(it.file()?.stamp)))
}

/// The entries of `all` that lie beneath `folder`.
pub(super) fn beneath<'a, T>(
    all: &'a BTreeMap<Name, T>,
    folder: &Path,
) -> impl Iterator<Item = (&'a Name, &'a T)> + use<'a, T> {
    // `0` is the character after `/`.
    let [first, end] =
        ["/", "0"].map(|last| [folder.as_os_str(), last.as_ref()].join(OsStr::new("")));
    all.range::<OsStr, _>((Bound::Included(&*first), Bound::Excluded(&*end)))
}
