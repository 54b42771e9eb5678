//! Searches the writable roots for what no list of names can give: nested repositories, and the
//! paths that patterns match. A folder is listed once, and again only when it has changed.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io;
use std::ops::Bound::{Excluded, Unbounded};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::events::{Subscription, subscribe};
use super::inbox::{Event, Inbox};
use super::listing::{Listing, Scope, is_telling};
use super::spread;
use crate::disk::{Interest, Stamp};
use crate::paths::Find;
use crate::{Error, ErrorKind, is_shortage};

pub(super) const MOST_FOLDERS: usize = 200_000;

/// Bounds the listings that are held at once.
const MOST_IN_A_BATCH: usize = 4096;

#[derive(Debug)]
struct Folder {
    stamp: Stamp,
    subscription: Option<Subscription>,
    /// False where only patterns are looked for.
    in_project: bool,
    is_generated: bool,
    is_pending: bool,
    children: BTreeSet<OsString>,
}

/// A folder to list.
#[derive(Debug)]
struct Errand {
    path: PathBuf,
    in_project: bool,
}

/// What an errand came back with.
struct Sighting<'a> {
    errand: &'a Errand,
    subscription: Option<io::Result<Subscription>>,
    stamp: Stamp,
    listing: io::Result<Listing>,
}

#[derive(Debug, Default)]
pub(super) struct Tree {
    scope: Scope,
    /// By path, as bytes: those compare several times faster.
    folders: BTreeMap<OsString, Folder>,
    /// By folder.
    finds: BTreeMap<PathBuf, Vec<Find>>,
    /// To list before the next policy.
    pending: Vec<Errand>,
    has_searched: bool,
    /// Set once events are wanted.
    inbox: Option<Arc<Inbox>>,
    /// The folders that were refused a subscription, or cannot be listed.
    unwatched: BTreeSet<PathBuf>,
    /// Whether the finds differ from those last taken.
    pub(super) has_news: bool,
    /// Whether some folders were left out, for their number.
    pub(super) is_cut_short: bool,
    /// Why a subscription was refused, if the reason was a limit.
    pub(super) refusal: Option<io::Error>,
    /// Folders with finds beneath them that have come to look generated.
    pub(super) shrouded: Vec<PathBuf>,
}

impl Tree {
    pub(super) fn scope(&self) -> &Scope {
        &self.scope
    }

    /// Keeps what is known, unless the patterns differ or a project is gone.
    pub(super) fn set_scope(&mut self, scope: Scope) {
        let files = |scope: &Scope| Vec::from_iter(scope.ignore_files.iter().map(Arc::as_ptr));
        let is_kept = |folder| scope.projects.contains(folder);
        if files(&scope) != files(&self.scope) || !self.scope.projects.iter().all(is_kept) {
            *self = Self {
                inbox: self.inbox.take(),
                shrouded: std::mem::take(&mut self.shrouded),
                has_news: true,
                ..Self::default()
            };
        }
        self.scope = scope;
        let mut tops = self.scope.projects.clone();
        tops.push(self.scope.workspace.clone());
        tops.sort();
        tops.dedup();
        for top in tops {
            let mut projects = self.scope.projects.iter();
            let in_project = projects.any(|project| top.starts_with(project));
            self.enqueue(top, in_project);
        }
    }

    pub(super) fn take_finds(&mut self) -> Vec<Find> {
        self.has_news = false;
        self.finds.values().flatten().cloned().collect()
    }

    pub(super) fn needs_polling(&self) -> bool {
        self.inbox.is_none() || !self.unwatched.is_empty()
    }

    /// Asks for events from now on.
    pub(super) fn subscribe(&mut self, inbox: &Arc<Inbox>) {
        self.inbox = Some(inbox.clone());
        for path in Vec::from_iter(self.folders.keys().map(PathBuf::from)) {
            let subscription = self.admit(&path, subscribe(&path, Interest::All, inbox));
            if let Some(folder) = self.folders.get_mut(path.as_os_str()) {
                folder.subscription = subscription;
            }
        }
        self.look_again(true);
    }

    /// Keeps count of the folders whose subscription was refused.
    fn admit(&mut self, path: &Path, answer: io::Result<Subscription>) -> Option<Subscription> {
        match answer {
            Ok(subscription) => {
                self.unwatched.remove(path);
                return Some(subscription);
            }
            Err(error) if super::tracker::is_a_limit(&error) => self.refusal = Some(error),
            Err(_) => {}
        }
        self.unwatched.insert(path.to_owned());
        None
    }

    pub(super) fn note(&mut self, event: &Event) {
        let (Some(above), Some(name)) = (event.path.parent(), event.path.file_name()) else {
            return;
        };
        if event.is_dir {
            self.revisit(&event.path);
        }
        let mut files = self.scope.ignore_files.iter();
        if event.is_dir || is_telling(name) || files.any(|f| f.lists(&event.path, false).is_some())
        {
            self.revisit(above);
        }
    }

    /// Finds the folders that changed without an event: all of them, or those without a subscription.
    pub(super) fn look_again(&mut self, everywhere: bool) {
        let suspects: Vec<_> = if everywhere || self.inbox.is_none() {
            self.folders.iter().collect()
        } else {
            let unwatched = self.unwatched.iter();
            unwatched
                .filter_map(|path| self.folders.get_key_value(path.as_os_str()))
                .collect()
        };
        let stale = spread::filter_map(&suspects, |(path, folder)| {
            (folder.stamp.is_stale(path.as_ref())).then(|| PathBuf::from(path))
        });
        for path in stale {
            self.revisit(&path);
        }
    }

    fn revisit(&mut self, path: &Path) {
        if let Some(folder) = self.folders.get_mut(path.as_os_str())
            && !std::mem::replace(&mut folder.is_pending, true)
        {
            self.pending.push(Errand {
                path: path.to_owned(),
                in_project: folder.in_project,
            });
        }
    }

    fn enqueue(&mut self, path: PathBuf, in_project: bool) {
        let is_wanted =
            (in_project || self.scope.reaches_into(&path)) && !self.scope.scratch.contains(&path);
        if is_wanted && !self.folders.contains_key(path.as_os_str()) {
            self.pending.push(Errand { path, in_project });
        }
    }

    /// Lists every folder that is new or has changed. After an error, the rest stay pending.
    pub(super) fn search(&mut self) -> Result<(), Error> {
        while !self.pending.is_empty() {
            let rest = self.pending.len().saturating_sub(MOST_IN_A_BATCH);
            let batch = self.pending.split_off(rest);
            let mut sightings = spread::filter_map(&batch, |errand| Some(self.sight(errand)));
            if let Some(error) = sightings.iter().find_map(Sighting::shortage) {
                self.pending.extend(batch);
                return Err(error);
            }
            // Children first, so that a parent that has lost one has the last word.
            sightings.sort_unstable_by_key(|seen| Reverse(seen.errand.path.as_os_str().len()));
            sightings.into_iter().for_each(|seen| self.record(seen));
        }
        self.has_searched = true;
        Ok(())
    }

    fn sight<'a>(&self, errand: &'a Errand) -> Sighting<'a> {
        let Errand { path, in_project } = errand;
        // In this order, no change can fall between the three.
        Sighting {
            errand,
            subscription: (self.inbox.as_ref()).map(|inbox| subscribe(path, Interest::All, inbox)),
            stamp: Stamp::of(path),
            listing: Listing::of(path, &self.scope, *in_project),
        }
    }

    fn record(&mut self, seen: Sighting<'_>) {
        let &Errand {
            ref path,
            in_project,
        } = seen.errand;
        if self.folders.len() >= MOST_FOLDERS && !self.folders.contains_key(path.as_os_str()) {
            self.is_cut_short = true;
            return;
        }
        let subscription = seen.subscription.and_then(|it| self.admit(path, it));
        let listing = match seen.listing {
            Ok(listing) => listing,
            Err(error) if is_gone(&error) => return self.forget(path),
            Err(_) => self.presume(seen.errand),
        };
        let is_generated = listing.is_generated && !self.scope.projects.contains(path);
        let old = self.folders.remove(path.as_os_str());
        if is_generated && old.as_ref().is_some_and(|old| !old.is_generated) {
            self.shrouded
                .extend(self.has_finds_beneath(path).then(|| path.clone()));
        }
        let is_replaced = (old.as_ref()).is_some_and(|old| !old.stamp.is_same_file(&seen.stamp));
        let known = old.map(|old| old.children).unwrap_or_default();
        for name in known.difference(&listing.children) {
            self.forget(&path.join(name));
        }
        for name in &listing.children {
            let child = path.join(name);
            if !known.contains(name) {
                self.enqueue(child, in_project && !is_generated && name != "node_modules");
            } else if is_replaced {
                self.revisit(&child);
            }
        }
        self.set_finds(path, listing.finds);
        let folder = Folder {
            stamp: seen.stamp,
            subscription,
            in_project,
            is_generated,
            is_pending: false,
            children: listing.children,
        };
        self.folders.insert(path.into(), folder);
    }

    /// What a folder that cannot be listed is taken to hold. A `chmod` may open it at any time, so
    /// what was known of it still holds, and where nothing was, it may hold anything.
    fn presume(&mut self, Errand { path, in_project }: &Errand) -> Listing {
        let mut finds = self.finds.get(path).cloned().unwrap_or_default();
        let listed = Find::Listed(path.clone());
        finds.retain(|find| *find != listed);
        let is_own = |found: std::fs::Metadata| found.uid() == rustix::process::geteuid().as_raw();
        if *in_project && !self.has_searched && path.symlink_metadata().is_ok_and(is_own) {
            finds.push(Find::Unlistable(path.clone()));
        }
        finds.extend(self.scope.reaches_into(path).then_some(listed));
        self.unwatched.insert(path.clone());
        let known = self.folders.get(path.as_os_str());
        Listing {
            finds,
            children: known.map(|it| it.children.clone()).unwrap_or_default(),
            is_generated: known.is_some_and(|it| it.is_generated),
        }
    }

    /// Whether something beneath `top` is protected only for as long as it is searched for.
    fn has_finds_beneath(&self, top: &Path) -> bool {
        let after = self.finds.range::<Path, _>((Excluded(top), Unbounded));
        let beneath = after.take_while(|(folder, _)| folder.starts_with(top));
        (beneath.flat_map(|(_, finds)| finds)).any(|find| !matches!(find, Find::Listed(_)))
    }

    fn set_finds(&mut self, folder: &Path, finds: Vec<Find>) {
        let old = self.finds.remove(folder).unwrap_or_default();
        self.has_news |= old != finds;
        if !finds.is_empty() {
            self.finds.insert(folder.to_owned(), finds);
        }
    }

    fn forget(&mut self, top: &Path) {
        let inside = top.join("").into_os_string();
        let from_top = self
            .folders
            .range(inside..)
            .map(|(path, _)| Path::new(path));
        let beneath = from_top.take_while(|path| path.starts_with(top));
        for path in Vec::from_iter(beneath.chain([top]).map(Path::to_owned)) {
            self.folders.remove(path.as_os_str());
            self.unwatched.remove(&path);
            self.set_finds(&path, Vec::new());
        }
        // If it comes back before its parent is listed again, it must count as new.
        let parent = (top.parent()).and_then(|parent| self.folders.get_mut(parent.as_os_str()));
        if let (Some(parent), Some(name)) = (parent, top.file_name()) {
            parent.children.remove(name);
        }
    }
}

impl Sighting<'_> {
    /// An error that says nothing of the folder, which must not pass for an empty one.
    fn shortage(&self) -> Option<Error> {
        let cause = self.listing.as_ref().err()?;
        is_shortage(cause).then(|| {
            let folder = &self.errand.path;
            let message = format!("cannot search {folder:?} for what to protect: {cause}");
            Error::new(ErrorKind::BadRules, message)
        })
    }
}

fn is_gone(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
    )
}
