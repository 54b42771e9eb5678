//! A segment while it is written: what each path held before its first change, and the contents.
//!
//! It hears of a change beforehand, and never whether that succeeded. So it notes only what was
//! there, and [`settle`](super::settle) later compares that with the disk. After a kill, another
//! process does the same from the file.

use std::collections::HashMap;
use std::collections::hash_map::Entry as Slot;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::disk::{self, Next};
use super::name::Name;
use super::node::{self, Inode, Node, Stamp, as_file};
use super::record::{self, Entry, Header};
use super::settle;
use super::store::{JOURNAL, Lock, Recorded, Segment, Store};

/// Calls of several processes can be under way on one path, and any may turn out to be the last.
const MOST_OUTCOMES: usize = 4;

pub(super) struct Journal {
    pub(super) header: Header,
    store: Store,
    segment: Segment,
    /// Locked while its process lives.
    file: Lock,
    unwritten: Vec<u8>,
    length: u64,
    /// By absolute path.
    touched: HashMap<OsString, Touched>,
    /// The files that were there before the segment, wherever they are now.
    originals: HashMap<Inode, (Stamp, Option<Keep>)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Touched {
    pub(super) before: Option<Node>,
    /// What the segment's changes can have left there, the intended last. Anything else is the
    /// user's. Empty while that is unknown.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) left: Vec<Option<Node>>,
    /// How often it is open for writing.
    #[serde(skip)]
    writers: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum Keep {
    /// Enough when only the name goes.
    Link,
    Copy,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rename {
    Move,
    Swap,
    /// From a temporary folder, to which it cannot go back. It is simply new.
    Arrive,
}

impl Touched {
    pub(super) fn is_open(&self) -> bool {
        self.writers > 0
    }

    pub(super) fn is_foreign(&self, now: &Option<Node>) -> bool {
        let is_it = |left: &Option<Node>| match (left, now) {
            (Some(Node::File(left)), Some(Node::File(now))) => left.stamp == now.stamp,
            (Some(Node::Folder(_)), Some(Node::Folder(_))) | (_, Some(Node::Unknown)) => true,
            _ => left == now,
        };
        !self.left.is_empty() && !self.left.iter().any(is_it)
    }
}

impl Journal {
    pub(super) fn start(store: &Store, lock: &Lock, mut header: Header) -> io::Result<Self> {
        let segment = store.add(lock, &mut header)?;
        let file = segment.dir.append(JOURNAL, 0o600)?;
        file.lock()?;
        let mut journal = Self {
            unwritten: record::encode(&header, None::<()>)?,
            length: 0,
            header,
            store: store.clone(),
            segment,
            file: Lock(file),
            touched: HashMap::new(),
            originals: HashMap::new(),
        };
        journal.flush().map(|()| journal)
    }

    /// The changes in another's journal, by the state of the disk now.
    pub(super) fn read(store: &Store, segment: &Segment) -> io::Result<(Header, Vec<Entry>)> {
        let (header, lines) = record::decode::<_, (Name, Touched)>(segment.dir.read(JOURNAL)?)?;
        // The last line may be torn, and then its change never began.
        let touched = lines.map_while(Result::ok);
        let touched = touched.map(|(name, it)| (store.resolve(&name).into(), it));
        Ok((header, settle::entries(store, segment, touched.collect())?))
    }

    /// Ends it. `revise` may drop and amend entries.
    pub(super) fn complete(self, revise: impl FnOnce(&mut Vec<Entry>)) -> io::Result<Recorded> {
        let mut entries = settle::entries(&self.store, &self.segment, self.touched)?;
        revise(&mut entries);
        self.segment.complete(self.header, entries)
    }

    pub(super) fn get(&self, path: &Path) -> Option<&Touched> {
        self.touched.get(path.as_os_str())
    }

    /// Writes the notes so far. No change may begin before that has succeeded.
    pub(super) fn flush(&mut self) -> io::Result<()> {
        if let Err(error) = self.file.0.write_all(&self.unwritten) {
            // Half a line would hide all later ones.
            let _ = self.file.0.set_len(self.length);
            return Err(error);
        }
        self.length += self.unwritten.len() as u64;
        self.unwritten.clear();
        Ok(())
    }

    /// Waits for the disk to hold the notes, and the names of what is kept.
    pub(super) fn sync(&mut self) -> io::Result<()> {
        self.flush()?;
        self.file.0.sync_all()?;
        self.segment.dir.sync()
    }
}

/// The changes that it is told of. `now` is what the path holds.
impl Journal {
    /// The path may be given something new, or its times may change.
    pub(super) fn create(&mut self, path: &Path, now: &Option<Node>) -> io::Result<()> {
        self.note(path, now, |it| it.left.clear())
    }

    /// Its content may change in place. With `is_watched`, `closed` will follow.
    pub(super) fn open(
        &mut self,
        path: &Path,
        now: &Option<Node>,
        is_watched: bool,
    ) -> io::Result<()> {
        self.note(path, now, |it| {
            it.left.clear();
            it.writers += u32::from(is_watched);
        })?;
        let is_too_large = |file: &node::File| file.stamp.size() > self.store.limits.max_file_bytes;
        match as_file(now).is_some_and(is_too_large) {
            true => Ok(()),
            false => self.keep(path, now, Keep::Copy),
        }
    }

    /// A new file takes its place.
    pub(super) fn replace(&mut self, path: &Path, now: &Option<Node>) -> io::Result<()> {
        self.create(path, now)?;
        self.keep(path, now, Keep::Link)
    }

    pub(super) fn remove(&mut self, path: &Path, now: &Option<Node>) -> io::Result<()> {
        self.expect(path, now, Some(None))?;
        self.keep(path, now, Keep::Link)
    }

    pub(super) fn change_mode(&mut self, path: &Path, now: &Option<Node>) -> io::Result<()> {
        match self.get(path) {
            Some(_) => Ok(()),
            None => self.expect(path, now, Some(now.clone())),
        }
    }

    /// What is at `from` goes to `to`, with all beneath it.
    pub(super) fn rename(&mut self, from: &Path, to: &Path, how: Rename) -> io::Result<()> {
        let swaps = how == Rename::Swap;
        let mut moves = Vec::new();
        for (from, to) in [(from, to), (to, from)]
            .into_iter()
            .take(1 + usize::from(swaps))
        {
            let node = Node::at(from)?;
            let is_folder = node::is_folder(&node);
            moves.push((from.to_owned(), to.to_owned(), node));
            if is_folder {
                let unlisted = disk::walk(from, |path, stat| {
                    let inside = path.strip_prefix(from).unwrap_or(path);
                    moves.push((path.to_owned(), to.join(inside), Node::of(path, stat)?));
                    Ok(Next::Enter)
                })?;
                if !unlisted.is_empty() {
                    // Undo could not move back what it does not know of.
                    return Err(rustix::io::Errno::ACCESS.into());
                }
            }
        }
        let is_settled = |path: &Path| {
            how != Rename::Arrive && self.get(path).is_none_or(|it| !it.left.is_empty())
        };
        let are_settled = Vec::from_iter(moves.iter().map(|(from, ..)| is_settled(from)));
        for (from, _, node) in moves.iter().filter(|_| how != Rename::Arrive) {
            self.expect(from, node, Some(None))?;
        }
        for ((_, to, node), is_settled) in moves.into_iter().zip(are_settled) {
            let displaced = Node::at(&to)?;
            self.expect(&to, &displaced, is_settled.then_some(node))?;
            if !swaps {
                self.keep(&to, &displaced, Keep::Link)?;
            }
        }
        Ok(())
    }

    /// A writer has closed the file. Says whether that was the last.
    #[cfg(target_os = "linux")]
    pub(super) fn closed(&mut self, path: &Path) -> bool {
        let touched = self.touched.get_mut(path.as_os_str());
        touched.filter(|it| it.writers > 0).is_some_and(|it| {
            it.writers -= 1;
            it.writers == 0
        })
    }

    /// This is what the segment has left at a path that it has touched.
    pub(super) fn seal(&mut self, path: &Path, left: Option<Node>) -> io::Result<()> {
        self.note(path, &None, |it| it.left = vec![left])
    }

    pub(super) fn has_open_files(&self) -> bool {
        self.touched.values().any(Touched::is_open)
    }

    /// The files that are as they were, though a change to them was announced and may yet come.
    /// Without `links`, only those that are still open.
    pub(super) fn pending(&self, links: bool) -> Vec<PathBuf> {
        let is_pending = |path: &Path, touched: &Touched| {
            let stamp = as_file(&touched.before)?.stamp;
            let is_awaited = match self.originals.get(&stamp.inode())?.1? {
                Keep::Link => links,
                Keep::Copy => touched.is_open(),
            };
            (is_awaited && Stamp::of(&rustix::fs::lstat(path).ok()?) == stamp).then_some(())
        };
        let all = self.touched.iter().map(|(path, it)| (Path::new(path), it));
        let pending = all.filter(|(path, touched)| is_pending(path, touched).is_some());
        pending.map(|(path, _)| path.to_owned()).collect()
    }

    /// Takes over one of the [`Self::pending`] files of an `earlier` journal.
    pub(super) fn inherit(&mut self, earlier: &Self, path: &Path) -> io::Result<()> {
        let Some((touched, file)) =
            (earlier.get(path)).and_then(|it| Some((it, as_file(&it.before)?)))
        else {
            return Ok(());
        };
        self.note(path, &touched.before, |it| it.clone_from(touched))?;
        let (inode, name) = (file.stamp.inode(), file.stamp.to_string());
        if self.originals.insert(inode, earlier.originals[&inode])
            != Some(earlier.originals[&inode])
        {
            disk::link(&earlier.segment.path.join(&name), &self.segment.dir, &name)?;
        }
        Ok(())
    }

    /// The change fails, and leaves `now`, or else it leaves `outcome`, where that is known.
    fn expect(
        &mut self,
        path: &Path,
        now: &Option<Node>,
        outcome: Option<Option<Node>>,
    ) -> io::Result<()> {
        self.note(path, now, |it| {
            it.writers = 0;
            let Some(outcome) = outcome else {
                return it.left.clear();
            };
            if it.left.last() != Some(now) {
                it.left.push(now.clone());
            }
            it.left.push(outcome);
            it.left.drain(..it.left.len().saturating_sub(MOST_OUTCOMES));
        })
    }

    fn note(
        &mut self,
        path: &Path,
        now: &Option<Node>,
        change: impl FnOnce(&mut Touched),
    ) -> io::Result<()> {
        let touched = match self.touched.entry(path.into()) {
            Slot::Occupied(known) => known.into_mut(),
            Slot::Vacant(slot) => {
                if let Some(&node::File { stamp, .. }) = as_file(now) {
                    let original = self.originals.entry(stamp.inode()).or_insert((stamp, None));
                    if original.0 != stamp {
                        *original = (stamp, None);
                    }
                }
                slot.insert(Touched {
                    before: now.clone(),
                    left: Vec::new(),
                    writers: 0,
                })
            }
        };
        change(touched);
        record::push_line(&mut self.unwritten, &(self.store.name(path), &*touched))
    }

    /// Keeps the file at `path`, unless the segment made it or has kept it.
    fn keep(&mut self, path: &Path, now: &Option<Node>, how: Keep) -> io::Result<()> {
        let original = as_file(now).and_then(|file| self.originals.get_mut(&file.stamp.inode()));
        let Some((stamp, kept)) =
            original.filter(|(_, it)| ![Some(how), Some(Keep::Copy)].contains(it))
        else {
            return Ok(());
        };
        let (folder, name) = (&self.segment.dir, stamp.to_string());
        let is_fifo = as_file(now).is_some_and(|file| file.is_fifo);
        // Through another name, the content could still change.
        let is_only_name = || folder.stat(&name).is_ok_and(|it| it.st_nlink <= 2);
        if how == Keep::Link
            && disk::link(path, folder, &name).is_ok()
            && (is_fifo || is_only_name())
        {
            *kept = Some(Keep::Link);
        } else if !is_fifo {
            let copy: File = match disk::copy(path, folder, &name) {
                // Another process was quicker, and so the change will fail.
                Err(error)
                    if error.kind() == io::ErrorKind::NotFound && disk::stat(path)?.is_none() =>
                {
                    return Ok(());
                }
                copied => copied?,
            };
            if self.header.revert.is_some() {
                copy.sync_all()?;
            }
            *kept = Some(Keep::Copy);
        }
        Ok(())
    }
}
