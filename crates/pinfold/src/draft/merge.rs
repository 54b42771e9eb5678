//! Works out what one side's changes do to the other's files. It changes neither.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use super::base::{Base, Direction};
use super::lines::{self, Merged};
use super::node::{Node, Version, is_leaf};
use super::pool::Pool;
use super::side::{Changes, Side};
use super::sources::is_gits;
use super::store::Record;
use super::write::Write;
use crate::undo::Name;

/// A larger file is merged as a binary one is.
pub(super) const LARGEST_TEXT: u64 = 64 << 20;

/// What `update` adds to the name of the workspace's version of a file that cannot hold markers.
const OTHER_VERSION: &str = "from-workspace";

/// As in git: a new file with this much in common with a deleted one is that file, in percent.
const RENAMED: usize = 50;
const MOST_COMPARED: usize = 200;

pub(super) struct Merge<'a> {
    pub(super) direction: Direction,
    /// "Theirs" are its files.
    pub(super) from: &'a Side,
    /// "Ours" are its files.
    pub(super) to: &'a Side,
    pub(super) pool: &'a Pool,
    pub(super) base: &'a Base,
    pub(super) record: &'a Record,
}

#[derive(Default)]
pub(super) struct Merging {
    pub(super) writes: BTreeMap<Name, Write>,
    /// What becomes the base with no write, since both sides have it.
    pub(super) agreed: Vec<(Name, Option<Node>)>,
    pub(super) conflicts: BTreeSet<Name>,
    /// Our own changes, once a rename has had to be looked for.
    ours: Option<Changes>,
}

impl Merge<'_> {
    pub(super) fn run(&self, changes: Changes) -> io::Result<Merging> {
        let (mut merging, mut kept) = (Merging::default(), Changes::new());
        for (name, node) in changes {
            let node = self.from.keep(self.pool, name.path(), node)?;
            kept.insert(name, node);
        }
        // Deletions last: one may turn out to be half of a rename, whose other half is then known.
        let (deleted, others): (Vec<_>, Vec<_>) = kept.into_iter().partition(|it| it.1.is_none());
        for (name, theirs) in others.into_iter().chain(deleted) {
            self.merge(&mut merging, name, theirs)?;
        }
        self.fit(&mut merging)?;
        Ok(merging)
    }

    fn merge(&self, all: &mut Merging, name: Name, theirs: Option<Node>) -> io::Result<()> {
        let path = name.path();
        if !self.to.access(path)?.can_write() || self.is_unresolved(path, theirs.as_ref())? {
            all.conflicts.insert(name);
            return Ok(());
        }
        let (base, found) = (self.base.get(path), self.to.node(path)?);
        let is = |kept| self.to.matches(self.pool, path, found.as_ref(), kept);
        if is(theirs.as_ref())? {
            all.agreed.push((name, theirs));
            return Ok(());
        } else if is(base)? {
            all.write(
                &name,
                base.cloned(),
                theirs.clone(),
                Some((name.clone(), theirs)),
            );
            return Ok(());
        }

        let ours = self.to.keep(self.pool, path, found)?;
        let next = Some((name.clone(), theirs.clone()));
        let old = base.and_then(Node::file);
        match (&ours, &theirs, old) {
            (Some(Node::File(our)), Some(Node::File(their)), _) => {
                if let Some((joined, is_clean)) = self.join(path, old, our, their)? {
                    all.conflicts.extend((!is_clean).then(|| name.clone()));
                    all.write(&name, ours, Some(joined), next);
                    return Ok(());
                }
            }
            (Some(Node::File(our)), None, Some(old)) if self.follow_theirs(all, old, our)? => {
                all.write(&name, ours, None, next);
                return Ok(());
            }
            (None, Some(Node::File(their)), Some(old))
                if self.follow_ours(all, &name, old, their)? =>
            {
                return Ok(());
            }
            // One side only removed what the other has put another kind of thing in the place of.
            (Some(_), None, _) if is_leaf(base) != is_leaf(ours.as_ref()) => {
                all.agreed.push((name, None));
                return Ok(());
            }
            (None, Some(_), _) if is_leaf(base) != is_leaf(theirs.as_ref()) => {
                all.write(&name, None, theirs, next);
                return Ok(());
            }
            _ => {}
        }
        self.keep_both(all, name, ours, theirs)
    }

    /// For a conflict that markers cannot show.
    fn keep_both(
        &self,
        all: &mut Merging,
        name: Name,
        ours: Option<Node>,
        theirs: Option<Node>,
    ) -> io::Result<()> {
        let next = Some((name.clone(), theirs.clone()));
        let beside = Name::new(name.path().with_added_extension(OTHER_VERSION));
        if ours.is_none() {
            all.write(&name, None, theirs, next);
        } else if theirs.is_none() {
            all.agreed.extend(next);
        } else if is_leaf(theirs.as_ref()) && self.to.node(beside.path())?.is_none() {
            all.write(&beside, None, theirs, next);
        }
        all.conflicts.insert(name);
        Ok(())
    }

    /// Whether the draft still has what `update` left for it to resolve at `path`.
    fn is_unresolved(&self, path: &Path, theirs: Option<&Node>) -> io::Result<bool> {
        if self.direction == Direction::Update {
            return Ok(false);
        }
        let markers = |node: Option<&Node>| {
            let text = node
                .and_then(Node::file)
                .map(|it| self.pool.read(it, LARGEST_TEXT));
            io::Result::Ok(
                text.transpose()?
                    .flatten()
                    .map_or(0, |it| lines::count_markers(&it)),
            )
        };
        let beside = path.with_added_extension(OTHER_VERSION);
        let has_other_version =
            self.base.get(&beside).is_none() && matches!(self.from.node(&beside), Ok(Some(_)));
        let is_other_version =
            theirs.is_some() && path.extension().is_some_and(|it| it == OTHER_VERSION);
        let marked = markers(theirs)?;
        Ok(has_other_version
            || is_other_version
            || (marked > 0 && marked > markers(self.base.get(path))?))
    }

    /// Both sides' changes to one file, and whether they go together. `None` if it cannot be merged.
    fn join(
        &self,
        path: &Path,
        base: Option<&Version>,
        ours: &Version,
        theirs: &Version,
    ) -> io::Result<Option<(Node, bool)>> {
        let mode = match base.map(|it| it.mode) {
            _ if ours.mode == theirs.mode => ours.mode,
            Some(old) if old == ours.mode => theirs.mode,
            Some(old) if old == theirs.mode => ours.mode,
            _ => return Ok(None),
        };
        let text = |it| self.pool.read(it, LARGEST_TEXT);
        let old = base.map_or(Ok(Some(Vec::new())), text)?;
        let (Some(old), Some(our), Some(their)) = (old, text(ours)?, text(theirs)?) else {
            return Ok(None);
        };
        let whole = |text: &[u8]| Merged {
            text: text.to_vec(),
            is_clean: true,
        };
        let merged = match self.direction {
            _ if base.is_some() && our == old => Some(whole(&their)),
            _ if base.is_some() && their == old => Some(whole(&our)),
            _ if our == their => Some(whole(&our)),
            _ if is_gits(path) => None,
            Direction::Apply => lines::merge(&old, &their, &our),
            Direction::Update => lines::merge(&old, &our, &their),
        };
        let keep = |it: Merged| Ok((Node::File(self.pool.put(&it.text, mode)?), it.is_clean));
        merged.map(keep).transpose()
    }

    /// If they have renamed the file that we have changed, makes the change at its new name.
    fn follow_theirs(&self, all: &mut Merging, base: &Version, ours: &Version) -> io::Result<bool> {
        let created = all.writes.iter().filter_map(|(name, it)| {
            let is_theirs =
                it.before.is_none() && it.base == Some((name.clone(), it.after.clone()));
            let is_new = is_theirs && self.base.get(name.path()).is_none();
            Some((name.clone(), *it.after.as_ref().filter(|_| is_new)?.file()?))
        });
        let text = |_: &Path, it: &Version| self.pool.read(it, LARGEST_TEXT);
        let Some((name, theirs)) = self.likest(base, created.collect(), text)? else {
            return Ok(false);
        };
        let Some((joined, is_clean)) = self.join(name.path(), Some(base), ours, &theirs)? else {
            return Ok(false);
        };
        all.conflicts.extend((!is_clean).then(|| name.clone()));
        all.write(
            &name,
            None,
            Some(joined),
            Some((name.clone(), Some(Node::File(theirs)))),
        );
        Ok(true)
    }

    /// If we have renamed the file that they have changed, makes the change at its new name.
    fn follow_ours(
        &self,
        all: &mut Merging,
        old: &Name,
        base: &Version,
        theirs: &Version,
    ) -> io::Result<bool> {
        if all.ours.is_none() {
            all.ours = Some(self.to.changes(self.pool, self.base, self.record)?);
        }
        let created = all.ours.iter().flatten().filter_map(|(name, node)| {
            let is_new = self.base.get(name.path()).is_none()
                && !all.writes.contains_key(name)
                && matches!(self.from.node(name.path()), Ok(None));
            Some((name.clone(), *node.as_ref().filter(|_| is_new)?.file()?))
        });
        let text = |path: &Path, _: &Version| {
            super::pool::read(self.to.read(path)?, LARGEST_TEXT).map(Some)
        };
        let Some((name, found)) = self.likest(base, created.collect(), text)? else {
            return Ok(false);
        };
        let ours = self.pool.keep(&found, || self.to.read(name.path()))?;
        let joined = self.join(name.path(), Some(base), &ours, theirs)?;
        let Some((joined, is_clean)) =
            joined.filter(|_| self.to.access(name.path()).is_ok_and(|it| it.can_write()))
        else {
            return Ok(false);
        };
        all.conflicts.extend((!is_clean).then(|| name.clone()));
        let next = Some((old.clone(), Some(Node::File(*theirs))));
        all.write(&name, Some(Node::File(ours)), Some(joined), next);
        Ok(true)
    }

    /// The one among new `files` that `old` has become, if there is exactly one.
    fn likest(
        &self,
        old: &Version,
        mut files: Vec<(Name, Version)>,
        text: impl Fn(&Path, &Version) -> io::Result<Option<Vec<u8>>>,
    ) -> io::Result<Option<(Name, Version)>> {
        let Some(old_text) = self.pool.read(old, LARGEST_TEXT)? else {
            return Ok(None);
        };
        let distance = |it: &Version| it.stamp.size().abs_diff(old.stamp.size());
        files.retain(|(_, it)| distance(it) <= old.stamp.size());
        files.sort_by_key(|(_, it)| distance(it));
        let mut alike = Vec::new();
        for (name, version) in files.into_iter().take(MOST_COMPARED) {
            let score =
                text(name.path(), &version)?.map_or(0, |it| lines::similarity(&old_text, &it));
            alike.extend((score >= RENAMED).then_some((score, name, version)));
        }
        alike.sort_by_key(|(score, ..)| *score);
        let best = alike
            .pop()
            .filter(|best| alike.last().is_none_or(|next| next.0 < best.0));
        Ok(best.map(|(_, name, version)| (name, version)))
    }

    /// Drops the writes that the folders around them, or the files in them, leave no room for.
    fn fit(&self, all: &mut Merging) -> io::Result<()> {
        for name in Vec::from_iter(all.writes.keys().rev().cloned()) {
            let (path, write) = (name.path(), &all.writes[&name]);
            let stays = |it: &Path| {
                all.writes
                    .get(it.as_os_str())
                    .is_none_or(|it| it.after.is_some())
            };
            if write.before == Some(Node::Folder)
                && self
                    .to
                    .top
                    .dir(path)?
                    .entries()?
                    .iter()
                    .any(|it| stays(&path.join(it)))
            {
                match all.writes.remove(&name) {
                    Some(Write {
                        after: None, base, ..
                    }) => all.agreed.extend(base),
                    _ => _ = all.conflicts.insert(name),
                }
            }
        }
        for name in Vec::from_iter(all.writes.keys().cloned()) {
            let mut is_blocked = false;
            for above in name
                .path()
                .ancestors()
                .skip(1)
                .filter(|_| all.writes[&name].after.is_some())
            {
                is_blocked |= match all.writes.get(above.as_os_str()) {
                    Some(write) => is_leaf(write.after.as_ref()),
                    None => is_leaf(self.to.node(above)?.as_ref()),
                };
            }
            if is_blocked {
                all.writes.remove(&name);
                all.conflicts.insert(name);
            }
        }
        Ok(())
    }
}

impl Merging {
    fn write(
        &mut self,
        name: &Name,
        before: Option<Node>,
        after: Option<Node>,
        base: Option<(Name, Option<Node>)>,
    ) {
        let path = name.clone();
        self.writes.insert(
            name.clone(),
            Write {
                path,
                before,
                after,
                base,
            },
        );
    }
}
