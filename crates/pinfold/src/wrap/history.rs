//! This project's sessions, which both homes have. Other projects' stay with the user.
//!
//! Files are copied, since through a link the agent could rewrite what was already judged. Only
//! regular files cross: through a symlink, the agent outside would append to any file.

use std::collections::BTreeMap;
use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use pinfold_policy::folder::{Folder, Stamp};
use rustix::fs::OFlags;

use super::homes::{self, Homes, Side, Time};
use super::pattern::{Pattern, fill};
use super::profile;

/// How much of a file may say whose it is.
const HEAD_BYTES: u64 = 4096;

/// Beside the agent's home.
const REPLACED: &str = "replaced";

pub(super) struct History {
    path: Pattern,
    contains: Option<String>,
    marker: Option<String>,
    only: Vec<Pattern>,
    /// Each of the agent's files, as it was last seen.
    seen: BTreeMap<PathBuf, Stamp>,
    /// The user's files that hold only what this run has written.
    made: BTreeMap<PathBuf, Option<Stamp>>,
}

impl History {
    /// Shares the user's files. What the agent had before `last`, when it last gave everything
    /// back, and the user lacks, the user has deleted.
    pub(super) fn give(
        homes: &Homes,
        rules: &profile::History,
        last: Option<Time>,
    ) -> io::Result<Self> {
        let mut history = Self {
            path: rules.path.fill(&homes.folder),
            contains: rules.contains.as_ref().map(|it| fill(it, &homes.folder)),
            marker: rules.marker.clone(),
            only: rules.only.clone(),
            seen: BTreeMap::new(),
            made: BTreeMap::new(),
        };
        let mut copies = homes.files(Side::Private, &history.path, &[])?;
        for (name, (path, found)) in homes.matches(Side::Host, &history.path)? {
            let files = match found.is_dir() {
                _ if !history.is_ours(&path) => continue,
                true => homes.files(Side::Host, &Pattern::of(&name), &[])?,
                false => [(name, (path, found))].into(),
            };
            for (name, (path, own)) in files {
                match copies.remove(&name) {
                    _ if !history.lists(&name) => {}
                    Some((_, copy)) if is_same(&own, &copy) => {
                        history.seen.insert(name, Stamp::from(&copy));
                    }
                    Some((_, copy)) if copy.is_file() && is_newer(&copy, &own) => {}
                    _ => duplicate(&path, &homes.private(&name))?,
                }
            }
        }
        let is_old = |it: &Metadata| last.is_some_and(|last| (it.mtime(), it.mtime_nsec()) <= last);
        copies.retain(|name, (_, copy)| is_old(copy) && history.crosses(homes, name));
        copies.values().for_each(|(path, _)| homes::remove(path));
        Ok(history)
    }

    /// Shares what the agent has made or replaced. One failure stops no other file.
    pub(super) fn take(&mut self, homes: &Homes) -> io::Result<()> {
        let mut copies = Vec::from_iter(homes.files(Side::Private, &self.path, &[])?);
        // A folder of the user's with no marker would count as another project's.
        copies.sort_by_key(|(name, _)| !self.marker.as_ref().is_some_and(|it| name.ends_with(it)));
        let mut taken = Ok(());
        for (name, (_, copy)) in copies {
            let stamp = Stamp::from(&copy);
            if self.seen.get(&name) == Some(&stamp)
                || !copy.is_file()
                || !self.crosses(homes, &name)
            {
                continue;
            }
            let Some(host) = homes.host(&name) else {
                continue;
            };
            let shared = match host.symlink_metadata() {
                Ok(own) if is_same(&own, &copy) || is_newer(&own, &copy) => Ok(()),
                own => self.give_back(homes, &name, &host, own.is_ok()),
            };
            self.seen.extend(shared.is_ok().then_some((name, stamp)));
            taken = taken.and(shared);
        }
        taken
    }

    /// What the user's file would lose is first put aside.
    fn give_back(
        &mut self,
        homes: &Homes,
        name: &Path,
        host: &Path,
        exists: bool,
    ) -> io::Result<()> {
        let copy = homes.private(name);
        let mut is_own = !exists || self.made.get(name) == Some(&Stamp::of(host));
        if !is_own && !extends(&copy, host).map_err(homes::at(host))? {
            let now = SystemTime::UNIX_EPOCH
                .elapsed()
                .unwrap_or_default()
                .as_millis();
            let aside = homes.private.with_file_name(REPLACED).join(now.to_string());
            duplicate(host, &aside.join(name))?;
            is_own = true;
        }
        duplicate(&copy, host)?;
        self.made
            .extend(is_own.then(|| (name.into(), Stamp::of(host))));
        Ok(())
    }

    fn lists(&self, name: &Path) -> bool {
        let inside = || name.iter().skip(self.path.len());
        self.only.is_empty() || self.only.iter().any(|it| it.covers(inside()))
    }

    /// Whether the agent's file `name` is this project's history, and takes the place of no other's.
    fn crosses(&self, homes: &Homes, name: &Path) -> bool {
        let top = PathBuf::from_iter(name.iter().take(self.path.len()));
        let is_free = |host: PathBuf| !host.exists() || self.is_ours(&host);
        self.lists(name)
            && self.is_ours(&homes.private(&top))
            && homes.host(&top).is_some_and(is_free)
    }

    /// Whether the match at the resolved `path` is this project's.
    fn is_ours(&self, path: &Path) -> bool {
        let Some(sign) = &self.contains else {
            return true;
        };
        let marker = self.marker.as_ref().map_or(path.into(), |it| path.join(it));
        // So that the sign can ask for a whole line.
        let mut head = vec![b'\n'];
        let read = open(&marker).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head));
        head.push(b'\n');
        read.is_ok() && memchr::memmem::find(&head, sign.as_bytes()).is_some()
    }
}

/// Whether one is a copy of the other.
fn is_same(a: &Metadata, b: &Metadata) -> bool {
    let look = |it: &Metadata| (it.len(), it.mtime(), it.mtime_nsec());
    look(a) == look(b)
}

fn is_newer(a: &Metadata, b: &Metadata) -> bool {
    (a.mtime(), a.mtime_nsec()) > (b.mtime(), b.mtime_nsec())
}

/// The regular file at the resolved `path`, whatever the name has become since it was listed.
fn open(path: &Path) -> io::Result<File> {
    let (folder, name) = Folder::above(path)?;
    folder.file(name, OFlags::RDONLY, 0)
}

/// Whether the file `new` starts with all of `old`.
fn extends(new: &Path, old: &Path) -> io::Result<bool> {
    let (mut new, mut old) = (BufReader::new(open(new)?), BufReader::new(open(old)?));
    loop {
        let (ours, theirs) = (new.fill_buf()?, old.fill_buf()?);
        let length = ours.len().min(theirs.len());
        if length == 0 || ours[..length] != theirs[..length] {
            return Ok(theirs.is_empty());
        }
        new.consume(length);
        old.consume(length);
    }
}

/// Replaces `to` by a copy of `from`, with its time. Both are resolved.
fn duplicate(from: &Path, to: &Path) -> io::Result<()> {
    let (folder, name) = Folder::make_above(to).map_err(homes::at(to))?;
    let temporary = format!(".pinfold-{}", std::process::id());
    folder.remove(&temporary);
    let copied = open(from).and_then(|mut file| {
        let time = file.metadata()?.modified()?;
        let mut copy = folder.create_new(&temporary, 0o600)?;
        io::copy(&mut file, &mut copy)?;
        copy.set_modified(time)?;
        Ok(rustix::fs::renameat(&folder, &temporary, &folder, name)?)
    });
    folder.remove(&temporary);
    copied.map_err(homes::at(to))
}
