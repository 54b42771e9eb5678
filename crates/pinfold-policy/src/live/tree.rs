//! Searches the writable roots for what no list of names can give: nested repositories, and the
//! paths that patterns match. A folder is listed once, and again only when it has changed.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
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

/// What opening a folder costs, in units of one name read.
const COST_OF_FOLDER: usize = 24;

/// About the bytes that one name adds to a folder's size.
const BYTES_PER_NAME: u64 = 32;

#[derive(Debug)]
struct Folder {
    stamp: Stamp,
    subscription: Option<Subscription>,
    /// False where only patterns are looked for.
    in_project: bool,
    children: BTreeSet<OsString>,
}

#[derive(Debug, Default)]
pub(super) struct Tree {
    scope: Scope,
    folders: BTreeMap<PathBuf, Folder>,
    /// By folder.
    finds: BTreeMap<PathBuf, Vec<Find>>,
    /// To list before the next policy: what changed or is new, and wherever a pattern can match.
    urgent: BTreeMap<PathBuf, Visit>,
    /// To list when there is time, nearest first.
    backlog: VecDeque<PathBuf>,
    /// Set once events are wanted.
    inbox: Option<Arc<Inbox>>,
    /// The folders without a subscription.
    unwatched: BTreeSet<PathBuf>,
    /// Whether the finds differ from those last taken.
    pub(super) has_news: bool,
    /// Whether some folders were left out, for their number.
    pub(super) is_cut_short: bool,
    /// Why a subscription was refused, if the reason was a limit.
    pub(super) refusal: Option<io::Error>,
}

#[derive(Clone, Copy, Debug)]
struct Visit {
    in_project: bool,
    /// Made since the search began, as is everything beneath it.
    is_new: bool,
}

impl Visit {
    const OLD_PROJECT: Self = Self {
        in_project: true,
        is_new: false,
    };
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
            // The earlier search may have got further than this one will before the next command.
            let finds = std::mem::take(&mut self.finds);
            let listed = self
                .folders
                .iter()
                .filter(|(path, _)| finds.contains_key(*path));
            let again = listed.filter(|(path, folder)| {
                folder.in_project && scope.projects.iter().any(|top| path.starts_with(top))
            });
            let visit = Visit::OLD_PROJECT;
            *self = Self {
                urgent: again.map(|(path, _)| (path.clone(), visit)).collect(),
                inbox: self.inbox.take(),
                has_news: true,
                ..Self::default()
            };
        }
        self.scope = scope;
        for top in self.scope.projects.clone() {
            self.enqueue(top, Visit::OLD_PROJECT);
        }
        let in_project = self
            .scope
            .projects
            .iter()
            .any(|top| self.scope.workspace.starts_with(top));
        self.enqueue(
            self.scope.workspace.clone(),
            Visit {
                in_project,
                is_new: false,
            },
        );
    }

    pub(super) fn take_finds(&mut self) -> Vec<Find> {
        self.has_news = false;
        self.finds.values().flatten().cloned().collect()
    }

    pub(super) fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    pub(super) fn needs_polling(&self) -> bool {
        !self.unwatched.is_empty()
    }

    /// Asks for events from now on.
    pub(super) fn subscribe(&mut self, inbox: &Arc<Inbox>) {
        self.inbox = Some(inbox.clone());
        for path in self.unwatched.clone() {
            let subscription = self.watch(&path);
            if let Some(folder) = self.folders.get_mut(&path) {
                folder.subscription = subscription;
            }
        }
        self.look_again(true);
    }

    fn watch(&mut self, path: &Path) -> Option<Subscription> {
        match self.inbox.as_ref().map(|inbox| subscribe(path, inbox)) {
            Some(Ok(subscription)) => {
                self.unwatched.remove(path);
                return Some(subscription);
            }
            Some(Err(error)) if super::tracker::is_a_limit(&error) => self.refusal = Some(error),
            _ => {}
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
        let is_stale = |path: &&PathBuf| {
            self.folders
                .get(*path)
                .is_some_and(|f| f.stamp.is_stale(path))
        };
        let stale: Vec<PathBuf> = match everywhere {
            true => self.folders.keys().filter(is_stale).cloned().collect(),
            false => self.unwatched.iter().filter(is_stale).cloned().collect(),
        };
        for path in stale {
            self.revisit(&path);
        }
    }

    fn revisit(&mut self, path: &Path) {
        if let Some(&Folder { in_project, .. }) = self.folders.get(path) {
            self.urgent.insert(
                path.to_owned(),
                Visit {
                    in_project,
                    is_new: true,
                },
            );
        }
    }

    /// Lists what is urgent, and about `budget` names of the backlog.
    pub(super) fn search(&mut self, mut budget: usize) {
        let allowance = budget;
        loop {
            while let Some((path, visit)) = self.urgent.pop_first() {
                self.list(path, visit);
            }
            let Some(path) = self.backlog.pop_front_if(|_| budget > 0) else {
                return;
            };
            let names = path
                .metadata()
                .map_or(0, |found| found.len() / BYTES_PER_NAME);
            if names / 2 > allowance as u64 {
                return self.backlog.push_back(path);
            }
            if !self.folders.contains_key(&path) {
                let visit = Visit::OLD_PROJECT;
                budget = budget.saturating_sub(COST_OF_FOLDER + self.list(path, visit));
            }
        }
    }

    fn enqueue(&mut self, path: PathBuf, visit: Visit) {
        if self.folders.contains_key(&path) || self.scope.scratch.contains(&path) {
            return;
        }
        if self.is_reached(&path) || (visit.in_project && visit.is_new) {
            self.urgent.entry(path).or_insert(visit);
        } else if visit.in_project {
            self.backlog.push_back(path);
        }
    }

    fn is_reached(&self, folder: &Path) -> bool {
        self.scope
            .ignore_files
            .iter()
            .any(|file| file.reaches_into(folder))
    }

    /// Returns how many names it read.
    fn list(&mut self, path: PathBuf, visit: Visit) -> usize {
        if self.folders.len() >= MOST_FOLDERS && !self.folders.contains_key(&path) {
            self.is_cut_short = true;
            return 0;
        }
        // In this order, no change can fall between the three.
        let subscription = self.watch(&path);
        let stamp = Stamp::of(&path);
        let listing = match Listing::of(&path, &self.scope, visit.in_project) {
            Ok(listing) => listing,
            Err(error) if is_gone(&error) => {
                self.forget(&path);
                return 0;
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
                let in_project = visit.in_project && !is_generated && name != "node_modules";
                self.enqueue(
                    child,
                    Visit {
                        in_project,
                        ..visit
                    },
                );
            } else if is_replaced {
                self.revisit(&child);
            }
        }
        self.set_finds(&path, listing.finds);
        let (in_project, children) = (visit.in_project, listing.children);
        self.folders.insert(
            path,
            Folder {
                stamp,
                subscription,
                in_project,
                children,
            },
        );
        listing.names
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
