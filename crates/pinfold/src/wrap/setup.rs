//! Settings, skills, plugins and hooks: the agent gets a copy, and what it changes there is held.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use pinfold_policy::folder::{Folder, Stamp};
use pinfold_policy::held::{Base, Content, Shown};
use rustix::fs::OFlags;

use super::homes::{self, Homes, Listing, Side, Time};
use super::pattern::Pattern;
use super::profile::Profile;

const INSTRUCTIONS: &str = include_str!("instructions.md");

pub(super) struct Setup {
    places: Vec<Pattern>,
    skipped: Vec<Pattern>,
    /// The file that the instructions are added to.
    instructed: Option<PathBuf>,
    files: BTreeMap<PathBuf, File>,
}

#[derive(Default)]
struct File {
    /// The user's, when it was copied.
    host: Option<Stamp>,
    /// The copy, as it was made.
    private: Option<Stamp>,
    /// What the agent was last seen to have, once it has touched the copy.
    seen: Option<Option<Content>>,
    /// The change that waited when the copy was made.
    held: Option<Option<Content>>,
}

impl Setup {
    /// Makes the copies say what the user's files do, with the changes that still wait. One that
    /// has not changed since `last`, when this was last done, is left as it is.
    pub(super) fn give(homes: &Homes, profile: &Profile, last: Option<Time>) -> io::Result<Self> {
        let instructed = profile.instructions.as_deref();
        let places = profile.setup.iter().map(|it| it.fill(&homes.folder));
        let others = (profile.installed.iter().chain(&profile.caches))
            .chain(profile.mixed.keys().chain(profile.login.files.keys()))
            .chain(profile.files.keys());
        let private = profile.private.iter().map(|it| it.fill(&homes.folder));
        let mut setup = Self {
            places: places.chain(instructed.map(Pattern::of)).collect(),
            skipped: private.chain(others.map(|it| Pattern::of(it))).collect(),
            instructed: instructed.map(Into::into),
            files: BTreeMap::new(),
        };
        let users = setup.list(homes, Side::Host)?;
        let copies = setup.list(homes, Side::Private)?;
        // First, since a symlink may stand where a folder has to.
        let odd = copies.values().filter(|(_, found)| !found.is_file());
        odd.for_each(|(path, _)| homes::remove(path));
        let names = users.keys().chain(copies.keys()).chain(&setup.instructed);
        for name in BTreeSet::from_iter(names.cloned()) {
            let (own, copy) = (users.get(&name), copies.get(&name));
            let host = own.map(|it| it.0.clone()).or_else(|| homes.host(&name));
            let held = host.as_ref().map_or(Ok(None), |it| waiting(homes, it))?;
            let is_held = held.is_some();
            let look = |it: &std::fs::Metadata| (it.len(), it.mtime(), it.mtime_nsec());
            let is_fresh = own.zip(copy).is_some_and(|((_, own), (_, copy))| {
                let latest = homes::changed(own).max(homes::changed(copy));
                look(own) == look(copy) && last.is_some_and(|last| latest < last)
            });
            let mut file = File {
                host: own.map(|it| Stamp::from(&it.1)),
                private: copy.map(|it| Stamp::from(&it.1)),
                seen: None,
                held,
            };
            if is_held || !is_fresh {
                // One that is not in the user's listing is hidden, or is not there.
                let host = host.filter(|_| own.is_some() || is_held);
                setup.copy(homes, &name, host.as_deref())?;
                file.private = Stamp::of(&homes.private(&name));
            }
            setup.files.insert(name, file);
        }
        for (name, text) in &profile.files {
            homes::write(&homes.private(name), text.clone().into(), None)?;
        }
        Ok(setup)
    }

    /// Holds what the agent has changed since the last look. One failure stops no other file.
    pub(super) fn take(&mut self, homes: &Homes) -> io::Result<()> {
        let copies = self.list(homes, Side::Private)?;
        for name in copies.keys() {
            self.files.entry(name.clone()).or_default();
        }
        let mut taken = Ok(());
        for (name, file) in &mut self.files {
            let stamp = copies.get(name).map(|it| Stamp::from(&it.1));
            // A stamp can miss a second write that follows closely, so from then on it is read.
            if stamp != file.private || file.seen.is_some() {
                let is_instructed = self.instructed.as_ref() == Some(name);
                taken = taken.and(file.hold(homes, name, stamp.is_some(), is_instructed));
            }
        }
        taken
    }

    /// The user's folders of setup that a setting names by their full path, as a hook's does.
    pub(super) fn named_folders(&self, homes: &Homes) -> Vec<PathBuf> {
        let tops = self.places.iter().map(|it| it.literal().collect());
        let (files, folders): (Vec<PathBuf>, _) = tops.partition(|it| self.files.contains_key(it));
        let read = |name: &PathBuf| homes::read(&homes.private(name)).ok().flatten();
        let texts = Vec::from_iter(files.iter().filter_map(read));
        let is_named = |name: &PathBuf| {
            let path = homes.layout.host(name);
            let path = path.as_os_str().as_encoded_bytes();
            let mut texts = texts.iter();
            texts.any(|it| memchr::memmem::find(&it.bytes, path).is_some())
        };
        let whole = |name: &PathBuf| self.places.iter().any(|it| it.covers(name));
        let named = folders.iter().filter(|it| whole(it) && is_named(it));
        named.filter_map(|it| homes.host(it)).collect()
    }

    fn list(&self, homes: &Homes, side: Side) -> io::Result<Listing> {
        let mut all = Listing::new();
        for place in &self.places {
            all.extend(homes.files(side, place, &self.skipped)?);
        }
        Ok(all)
    }

    fn copy(&self, homes: &Homes, name: &Path, host: Option<&Path>) -> io::Result<()> {
        let (private, is_instructed) = (
            homes.private(name),
            self.instructed.as_deref() == Some(name),
        );
        let source = match host.map(|it| homes.held.shown_if_current(it)).transpose()? {
            Some(Some(Shown::Copy(copy))) => Some(copy),
            Some(Some(Shown::Deleted)) | None => None,
            Some(None) => host.map(Into::into),
        };
        let content = source.as_deref().map(homes::read).transpose()?.flatten();
        if content.is_none() && !is_instructed {
            homes::remove(&private);
            return Ok(());
        }
        let (own, mode) = content.map_or((Vec::new(), None), |it| (it.bytes, it.mode));
        let masked = homes.placeholders.mask(name, &own);
        let mut bytes = masked.map_err(homes::at(&homes.layout.host(name)))?;
        if is_instructed {
            bytes.extend(INSTRUCTIONS.as_bytes());
        }
        let is_exact = bytes == own && source.as_deref() == host;
        homes::write(&private, bytes, mode)?;
        if let Some(host) = host.filter(|_| is_exact) {
            let (folder, name) = Folder::above(&private)?;
            (folder.file(name, OFlags::RDONLY, 0)?).set_modified(host.metadata()?.modified()?)?;
        }
        Ok(())
    }
}

impl File {
    fn hold(
        &mut self,
        homes: &Homes,
        name: &Path,
        is_there: bool,
        is_instructed: bool,
    ) -> io::Result<()> {
        let Some(path) = homes.host(name) else {
            return Ok(());
        };
        let host = homes::read(&path)?;
        let mut content = is_there
            .then(|| homes::read(&homes.private(name)))
            .transpose()?
            .flatten();
        if let Some(Content { bytes, .. }) = &mut content {
            let added = memchr::memmem::find(bytes, INSTRUCTIONS.as_bytes());
            if let Some(at) = added.filter(|_| is_instructed) {
                bytes.drain(at..at + INSTRUCTIONS.len());
            }
            let own = host.as_ref().map_or(&[][..], |it| &it.bytes);
            *bytes = homes.placeholders.unmask(name, std::mem::take(bytes), own);
        }
        content.take_if(|it| is_instructed && host.is_none() && it.bytes.is_empty());
        if self.seen.as_ref() == Some(&host) {
            // The user has accepted it.
            self.host = Stamp::of(&path);
        }
        if self.seen.as_ref() != Some(&content) {
            homes.held.refresh()?;
            let waiting = waiting(homes, &path)?;
            if ![&None, &self.held, &self.seen].contains(&&waiting) {
                let why = io::Error::other("another session's change to it waits for review");
                return Err(homes::at(&path)(why));
            }
            let base = match Stamp::of(&path) == self.host {
                true => Base::Whole(host.as_ref()),
                false => Base::Outdated,
            };
            homes.held.propose(&path, base, content.as_ref())?;
            self.seen = Some(content);
        }
        Ok(())
    }
}

/// What the held change to `path` makes of it, if there is one.
fn waiting(homes: &Homes, path: &Path) -> io::Result<Option<Option<Content>>> {
    let shown = homes.held.shown(path);
    shown.map(|_| homes.held.read(path)).transpose()
}
