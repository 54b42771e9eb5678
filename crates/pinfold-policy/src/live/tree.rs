//! Searches the writable roots for what no list of names can give: nested repositories, and the
//! paths that patterns match. A folder is listed once, and again only when it has changed.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::events::{Subscription, subscribe};
use super::inbox::{Event, Inbox};
use super::listing::{Listing, Scope, is_telling};
use crate::disk::Stamp;
use crate::paths::Find;

pub(super) const MOST_FOLDERS: usize = 200_000;

#[derive(Debug)]
struct Folder {
    stamp: Stamp,
    subscription: Option<Subscription>,
    /// False where only patterns are looked for.
    in_project: bool,
    is_pending: bool,
    children: BTreeSet<OsString>,
}

#[derive(Debug, Default)]
pub(super) struct Tree {
    scope: Scope,
    folders: BTreeMap<PathBuf, Folder>,
    /// By folder.
    finds: BTreeMap<PathBuf, Vec<Find>>,
    /// To list before the next policy, and whether each is in a project.
    pending: Vec<(PathBuf, bool)>,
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
}

impl Tree {
    pub(super) fn scope(&self) -> &Scope {
        &self.scope
    }

    /// Keeps what is known, unless the patterns differ or a project is gone.
    pub(super) fn set_scope(&mut self, scope: Scope) {
        let files = |scope: &Scope| {
            scope
                .ignore_files
                .iter()
                .map(Arc::as_ptr)
                .collect::<Vec<_>>()
        };
        let is_kept = |folder| scope.projects.contains(folder);
        if files(&scope) != files(&self.scope) || !self.scope.projects.iter().all(is_kept) {
            *self = Self {
                inbox: self.inbox.take(),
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
        for path in Vec::from_iter(self.folders.keys().cloned()) {
            let subscription = self.watch(&path);
            if let Some(folder) = self.folders.get_mut(&path) {
                folder.subscription = subscription;
            }
        }
        self.look_again(true);
    }

    fn watch(&mut self, path: &Path) -> Option<Subscription> {
        match subscribe(path, self.inbox.as_ref()?) {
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
        let is_stale = |(path, folder): &(&PathBuf, &Folder)| folder.stamp.is_stale(path);
        let stale: Vec<PathBuf> = if everywhere || self.inbox.is_none() {
            self.folders
                .iter()
                .filter(is_stale)
                .map(|(path, _)| path.clone())
                .collect()
        } else {
            let unwatched = self
                .unwatched
                .iter()
                .filter_map(|path| self.folders.get_key_value(path));
            unwatched
                .filter(is_stale)
                .map(|(path, _)| path.clone())
                .collect()
        };
        for path in stale {
            self.revisit(&path);
        }
    }

    fn revisit(&mut self, path: &Path) {
        if let Some(folder) = self.folders.get_mut(path)
            && !std::mem::replace(&mut folder.is_pending, true)
        {
            self.pending.push((path.to_owned(), folder.in_project));
        }
    }

    /// Lists every folder that is new or has changed.
    pub(super) fn search(&mut self) {
        while let Some((path, in_project)) = self.pending.pop() {
            self.list(path, in_project);
        }
    }

    fn enqueue(&mut self, path: PathBuf, in_project: bool) {
        let is_wanted =
            (in_project || self.is_reached(&path)) && !self.scope.scratch.contains(&path);
        if is_wanted && !self.folders.contains_key(&path) {
            self.pending.push((path, in_project));
        }
    }

    fn is_reached(&self, folder: &Path) -> bool {
        self.scope
            .ignore_files
            .iter()
            .any(|file| file.reaches_into(folder))
    }

    fn list(&mut self, path: PathBuf, in_project: bool) {
        if self.folders.len() >= MOST_FOLDERS && !self.folders.contains_key(&path) {
            self.is_cut_short = true;
            return;
        }
        // In this order, no change can fall between the three.
        let subscription = self.watch(&path);
        let stamp = Stamp::of(&path);
        let listing = match Listing::of(&path, &self.scope, in_project) {
            Ok(listing) => listing,
            Err(error) if is_gone(&error) => {
                self.forget(&path);
                return;
            }
            // A `chmod` may open it at any time, so what was known of it still holds.
            Err(_) => {
                let mut finds = self.finds.get(&path).cloned().unwrap_or_default();
                finds.retain(|find| *find != Find::Listed(path.clone()));
                finds.extend(self.is_reached(&path).then(|| Find::Listed(path.clone())));
                let children = self
                    .folders
                    .get(&path)
                    .map(|folder| folder.children.clone());
                self.unwatched.insert(path.clone());
                Listing {
                    finds,
                    children: children.unwrap_or_default(),
                    ..Listing::default()
                }
            }
        };
        let old = self.folders.remove(&path);
        let is_replaced = old
            .as_ref()
            .is_some_and(|old| !old.stamp.is_same_file(&stamp));
        let known = old.map(|old| old.children).unwrap_or_default();
        for name in known.difference(&listing.children) {
            self.forget(&path.join(name));
        }
        let is_generated = listing.is_generated && !self.scope.projects.contains(&path);
        for name in &listing.children {
            let child = path.join(name);
            if !known.contains(name) {
                self.enqueue(child, in_project && !is_generated && name != "node_modules");
            } else if is_replaced {
                self.revisit(&child);
            }
        }
        self.set_finds(&path, listing.finds);

        self.folders.insert(
            path,
            Folder {
                stamp,
                subscription,
                in_project,
                is_pending: false,
                children: listing.children,
            },
        );
    }

    fn set_finds(&mut self, folder: &Path, finds: Vec<Find>) {
        let old = self.finds.remove(folder).unwrap_or_default();
        self.has_news |= old != finds;
        if !finds.is_empty() {
            self.finds.insert(folder.to_owned(), finds);
        }
    }

    fn forget(&mut self, top: &Path) {
        let from_top = self.folders.range(top.to_owned()..).map(|(path, _)| path);
        let gone: Vec<PathBuf> = from_top
            .take_while(|path| path.starts_with(top))
            .cloned()
            .collect();
        for path in gone.iter().map(PathBuf::as_path).chain([top]) {
            self.folders.remove(path);
            self.unwatched.remove(path);
            self.set_finds(path, Vec::new());
        }
        // If it comes back before its parent is listed again, it must count as new.
        let parent = top.parent().and_then(|parent| self.folders.get_mut(parent));
        if let (Some(parent), Some(name)) = (parent, top.file_name()) {
            parent.children.remove(name);
        }
    }
}

fn is_gone(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
    )
}
