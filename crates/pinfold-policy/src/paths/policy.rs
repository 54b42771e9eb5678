//! The policy at one moment, and how it answers.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::ops::Bound;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::classify::Kind;
use super::lookup::{Sieve, is_within, key, lineage};
use super::targets::Target;
use super::{
    Access, BasePolicy, Decision, IgnoreFile, Mask, MountKind, Provided, Root, Rule, names,
};
use crate::disk::Disk;
use crate::draft::Draft;
use crate::git::Repository;
use crate::lending::Loans;
use crate::{Source, Variables};

/// The policy at one moment. [`Paths`](crate::Paths) makes a new one when anything changes.
#[derive(Debug)]
pub struct PathPolicy {
    pub(crate) base: Arc<BasePolicy>,
    pub(crate) generation: u64,
    pub(crate) roots: Vec<Root>,
    /// By the [`key`] of each one's origin.
    pub(crate) protected: BTreeMap<OsString, Decision>,
    pub(super) sieve: Sieve,
    /// Parents first. An edit adds a version, and lifts nothing before the next command.
    pub(crate) ignore_files: Vec<Arc<IgnoreFile>>,
    pub(crate) unprotected: BTreeSet<PathBuf>,
    /// What the host runs although its name does not say so, by [`key`].
    pub(super) targets: BTreeMap<OsString, Target>,
    /// The folders that would part one of those from what names it, if they moved.
    pub(super) ways_to_targets: BTreeSet<OsString>,
    /// The values of `core.hooksPath` that lead down from a work tree, folded.
    pub(super) hook_folders: Vec<PathBuf>,
    pub(crate) repositories: Vec<Repository>,
    /// Where the workspace's held changes are kept, resolved.
    pub(crate) held: Option<PathBuf>,
    /// Where the workspace's private homes are kept, resolved.
    pub(super) homes: Option<PathBuf>,
    /// The one part of the state folder that is not hidden: commands may have it as `HOME`.
    pub(super) linked_home: Option<PathBuf>,
    pub(crate) is_unmonitored: bool,
    pub(crate) loans: Arc<Loans>,
    pub(crate) history: PathBuf,
    pub(crate) masks: Vec<Mask>,
    pub(crate) pins: Vec<PathBuf>,
    pub(super) has_secrets: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Actor {
    FileTool,
    Command,
}

/// A [`Decision`] that borrows its reason, so that a search can ask about every file.
#[derive(Clone, Copy)]
pub(super) struct Ruling<'a> {
    pub(super) access: Access,
    pub(super) rule: Rule,
    source: &'a Source,
    pub(super) origin: &'a Path,
}

impl PathPolicy {
    /// The folder in [`Self::private_home`] of the backends that move `HOME`.
    pub const LINKED: &str = "linked";

    /// The workspace, resolved.
    pub fn workspace(&self) -> &Path {
        &self.base.options.workspace
    }

    /// The draft that the workspace is, if it is one.
    pub fn draft(&self) -> Option<&Arc<Draft>> {
        self.base.options.draft.as_ref()
    }

    /// Where the host has what commands call `path`. Only in a draft do the two differ.
    pub fn kept<'p>(&self, path: &'p Path) -> std::borrow::Cow<'p, Path> {
        self.draft().map_or(path.into(), |it| it.kept(path))
    }

    /// Whether `path` lies in the draft, and `folder` around that. The state folder, which does,
    /// is hidden but for the draft.
    pub fn is_around_draft(&self, folder: &Path, path: &Path) -> bool {
        let mut trees = self.draft().into_iter().map(|it| it.tree());
        trees.any(|tree| is_within(path, tree) && is_within(tree, folder) && folder != tree)
    }

    /// The top of the work tree around the workspace, if the user has opened it.
    pub fn whole_repository(&self) -> Option<&Path> {
        self.base.whole_repository.as_deref()
    }

    /// The user's home folder, as `HOME` names it.
    pub fn home(&self) -> Option<&Path> {
        self.variables().home()
    }

    /// The user's variables, unfiltered.
    pub fn variables(&self) -> &Variables {
        &self.base.options.variables
    }

    /// Where history is stored, resolved. It need not exist.
    pub fn history(&self) -> &Path {
        &self.history
    }

    /// Whether the file tools may leave the roots.
    pub fn allows_outside(&self) -> bool {
        self.base.options.allow_outside_workspace
    }

    /// Grows whenever the policy changes.
    pub fn generation(&self) -> u64 {
        self.generation
    }

    /// The roots, parents first. One inside another never allows less.
    pub fn roots(&self) -> &[Root] {
        &self.roots
    }

    /// What to mask inside the roots and the provided folders, parents first.
    pub fn masks(&self) -> &[Mask] {
        &self.masks
    }

    /// Every hidden or read-only path that a rule names, whether or not it exists.
    pub fn protected(&self) -> impl Iterator<Item = &Decision> {
        self.protected.values()
    }

    /// The folder and the patterns, without named classes, of each `.pinfoldignore` in force.
    pub fn ignore_patterns(&self) -> impl DoubleEndedIterator<Item = (&Path, &[String])> {
        (self.ignore_files.iter()).map(|file| (&*file.folder, &file.patterns.globs[..]))
    }

    /// Whether a root holds, or may come to hold, a file that must not be read.
    pub fn has_secrets(&self) -> bool {
        self.has_secrets
    }

    /// What commands get in place of the secrets that are lent.
    pub fn loans(&self) -> &Loans {
        &self.loans
    }

    /// Whether commands read a copy of the hidden file at the resolved `path`.
    pub fn has_copy(&self, path: &Path) -> bool {
        self.loans.copies().any(|it| it == path)
            && self.judge_for_commands(path).rule.hides_values()
    }

    /// Whether what they write to that copy is saved to the file.
    pub fn is_edited_by_copy(&self, path: &Path) -> bool {
        let mut files = self.loans.credential_files.iter();
        files.any(|it| it.is_editable(path)) && self.has_copy(path)
    }

    /// The folder of the workspace's held changes. It need not exist.
    pub fn held_folder(&self) -> Option<&Path> {
        self.held.as_deref()
    }

    /// The folder of the workspace's private homes. It need not exist.
    pub fn homes_folder(&self) -> Option<&Path> {
        self.homes.as_deref()
    }

    /// The folder there that commands use, unless their home is thrown away.
    pub fn private_home(&self) -> Option<PathBuf> {
        Some((self.homes.as_ref()?).join(self.base.options.private_home.as_ref()?))
    }

    /// The root beneath which the way to `folder` has to be examined.
    pub(crate) fn examined_root(&self, folder: &Path) -> Option<&Path> {
        let mut roots = self
            .roots
            .iter()
            .filter(|root| is_within(folder, &root.path));
        let outermost = roots
            .clone()
            .find(|it| it.writable || it.rule == Rule::Workspace)?;
        (roots.next_back()?.rule != Rule::Scratch).then_some(&outermost.path)
    }

    /// Folders and symlinks that lead to a protected path and must not move, parents first.
    pub fn pins(&self) -> &[PathBuf] {
        &self.pins
    }

    /// What commands get besides the roots, parents first.
    pub fn provided(&self) -> &[Provided] {
        &self.base.toolchains.provided
    }

    /// The files of which the private home gets a copy, resolved.
    pub fn tool_indexes(&self) -> impl Iterator<Item = &PathBuf> {
        let indexes = self.base.toolchains.indexes.iter();
        indexes.filter(|path| self.judge_for_commands(path).access != Access::Hidden)
    }

    /// The settings files that the user has for their tools.
    pub(crate) fn settings_files(&self) -> &[super::SettingsFile] {
        &self.base.toolchains.settings
    }

    /// The git repositories that have been met.
    pub fn repositories(&self) -> &[Repository] {
        &self.repositories
    }

    /// Makes `path` absolute, from the workspace, and resolves it.
    pub fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        let (path, Some(draft)) = (path.as_ref(), self.draft()) else {
            return crate::resolve(&self.workspace().join(path));
        };
        let named = match path.starts_with("..") {
            true => draft.origin().join(path),
            false => draft.tree().join(draft.kept(path)),
        };
        draft.kept(&crate::resolve(&named)).into_owned()
    }

    /// Resolves a path from the user's own settings, unless it leads through a symlink that a
    /// command could have made.
    pub fn resolve_unplanted(&self, path: &Path) -> Option<PathBuf> {
        let found = Disk::default().resolve(path);
        let mut links = found.links.iter();
        // Commands that are in no draft write there.
        let is_in_origin = |path| self.draft().is_some_and(|it| is_within(path, it.origin()));
        let is_planted =
            links.any(|(link, _)| self.is_in_writable_root(link) || is_in_origin(link));
        (!is_planted && !is_in_origin(&found.path)).then(|| found.path.clone())
    }

    /// `path` for a message: relative to the workspace, with control characters escaped.
    pub fn display(&self, path: &Path) -> String {
        let short = path.strip_prefix(self.workspace()).ok();
        let short = short.filter(|short| !short.as_os_str().is_empty());
        let mut shown = String::new();
        for c in short.unwrap_or(path).to_string_lossy().chars() {
            match c.is_control() {
                true => shown.extend(c.escape_default()),
                false => shown.push(c),
            }
        }
        shown
    }

    /// The file tools' access to `path`, which is resolved first and need not exist.
    pub fn judge(&self, path: impl AsRef<Path>) -> Decision {
        self.judge_resolved(&self.resolve(path))
    }

    /// The file tools' access to a path that is already resolved. It need not exist.
    pub fn judge_resolved(&self, path: &Path) -> Decision {
        self.decide(path, Actor::FileTool)
    }

    /// The access of [`Self::judge_resolved`] without its reason. It makes no system call.
    pub fn access(&self, path: &Path, is_dir: bool) -> Access {
        self.rule_on(path, is_dir, Actor::FileTool).access
    }

    /// A command's access to a resolved path, which need not exist.
    ///
    /// Unlike the file tools, a command can read what is [provided](Self::provided), and never
    /// leaves the roots otherwise.
    pub fn judge_for_commands(&self, path: &Path) -> Decision {
        self.decide(path, Actor::Command)
    }

    /// `decision` about the resolved `path`, with the rule that holds a write there if one does.
    pub fn or_held(&self, path: &Path, decision: Decision) -> Decision {
        let is_file = |kind| kind != Kind::Folder && !(kind == Kind::GitPointer && path.is_dir());
        let held = self.host_run(path, &Path::exists);
        let held = held.filter(|it| decision.access.can_write() && is_file(it.kind));
        held.map_or(decision, |held| Decision {
            access: match self.held {
                Some(_) => Access::ReadWrite,
                None => Access::ReadOnly,
            },
            rule: held.rule,
            source: Source::BuiltIn,
            origin: held.origin.to_owned(),
        })
    }

    /// Whether renaming `path`, or renaming something onto it, would move a protected name.
    pub fn leads_to_protected(&self, path: &Path) -> bool {
        let mut prefix = key(path).into_owned();
        prefix.push("/");
        let from = (Bound::Included(&prefix), Bound::Unbounded);
        let next = self.protected.range::<OsString, _>(from).next();
        next.is_some_and(|(name, _)| name.as_bytes().starts_with(prefix.as_bytes()))
            || self
                .pins
                .binary_search_by(|pin| pin.as_path().cmp(path))
                .is_ok()
    }

    fn decide(&self, path: &Path, actor: Actor) -> Decision {
        let mut ruling = self.rule_on(path, false, actor);
        // Only patterns tell a folder from a file, so only they are worth a look at the disk.
        if !self.ignore_files.is_empty() {
            let as_folder = self.rule_on(path, true, actor);
            if as_folder.access != ruling.access && path.is_dir() {
                ruling = as_folder;
            }
        }
        Decision {
            access: ruling.access,
            rule: ruling.rule,
            source: ruling.source.clone(),
            origin: ruling.origin.to_owned(),
        }
    }

    /// Hidden beats read-only, which beats any grant.
    pub(super) fn rule_on<'a>(&'a self, path: &'a Path, is_dir: bool, actor: Actor) -> Ruling<'a> {
        if (self.linked_home.as_ref()).is_some_and(|home| is_within(path, home)) {
            return Ruling::new(Access::Outside, Rule::NoRoot, &Source::Default, path);
        }
        let mut read_only: Option<Ruling> = None;
        for above in lineage(&key(path)).filter(|above| self.sieve.may_hold(above)) {
            match self.protected.get(above).map(Ruling::from) {
                Some(it) if it.rule == Rule::Settings && self.is_around_draft(it.origin, path) => {}
                Some(hidden) if hidden.access == Access::Hidden => return hidden,
                // The file tools hold such a change themselves.
                Some(rule) if rule.rule.is_host_run() && actor == Actor::FileTool => {}
                // Name the rule that cannot be lifted, if there is one.
                Some(rule) if read_only.is_none_or(|r| r.rule.can_be_unprotected()) => {
                    read_only = read_only
                        .filter(|_| rule.rule.can_be_unprotected())
                        .or(Some(rule));
                }
                _ => {}
            }
        }
        let mut listed = self.ignore_files.iter();
        if let Some((origin, source)) = listed.find_map(|file| file.hides(path, is_dir)) {
            return Ruling::new(Access::Hidden, Rule::IgnoreFile, source, origin);
        }
        let granted = self.grant_on(path, actor);
        match granted.access {
            Access::Outside => granted,
            _ if actor == Actor::Command => read_only.unwrap_or(granted),
            _ if names::is_process_secret(path) => {
                Ruling::new(Access::Hidden, Rule::Credentials, &Source::BuiltIn, path)
            }
            _ => read_only.unwrap_or(granted),
        }
    }

    pub(super) fn is_in_writable_root(&self, path: &Path) -> bool {
        let mut roots = self.roots.iter();
        roots.any(|root| root.writable && is_within(path, &root.path))
    }

    /// The access that the roots alone would give.
    pub(super) fn grant_on<'a>(&'a self, path: &'a Path, actor: Actor) -> Ruling<'a> {
        let root = self.roots.iter().rfind(|root| is_within(path, &root.path));
        let anywhere = actor == Actor::FileTool && self.allows_outside();
        let may_write = !self.base.options.no_writable_roots;
        if let Some(root) = root {
            let (access, rule) = match root.rule {
                rule if root.writable => (Access::ReadWrite, rule),
                Rule::ReadRoot => (Access::ReadOnly, Rule::ReadRoot),
                _ => (Access::ReadOnly, Rule::NoWritableRoots),
            };
            return Ruling::new(access, rule, &root.source, &root.path);
        } else if anywhere {
            let access = if may_write {
                Access::ReadWrite
            } else {
                Access::ReadOnly
            };
            return Ruling::new(
                access,
                Rule::OutsideAllowed,
                &Source::Default,
                Path::new("/"),
            );
        }
        let mut provided = self.provided().iter().filter(|_| actor == Actor::Command);
        match provided.rfind(|provided| is_within(path, &provided.path)) {
            Some(Provided { path, kind }) => {
                let rule = match kind {
                    MountKind::Cache => Rule::Cache,
                    MountKind::System => Rule::System,
                    MountKind::Toolchain | MountKind::Link(_) => Rule::Toolchain,
                };
                Ruling::new(Access::ReadOnly, rule, &Source::BuiltIn, path)
            }
            None => Ruling::new(Access::Outside, Rule::NoRoot, &Source::Default, path),
        }
    }

    /// Whether the two would give the same answers and the same sandbox.
    pub(crate) fn is_equivalent(&self, other: &Self) -> bool {
        self.roots == other.roots
            && self.protected == other.protected
            && self.unprotected == other.unprotected
            && self.repositories == other.repositories
            && self.masks == other.masks
            && self.pins == other.pins
            && self.ignore_files == other.ignore_files
            && self.targets == other.targets
            && self.ways_to_targets == other.ways_to_targets
            && self.hook_folders == other.hook_folders
            && self.held == other.held
            && Arc::ptr_eq(&self.loans, &other.loans)
            && self.is_unmonitored == other.is_unmonitored
    }
}

impl<'a> Ruling<'a> {
    fn new(access: Access, rule: Rule, source: &'a Source, origin: &'a Path) -> Self {
        Self {
            access,
            rule,
            source,
            origin,
        }
    }
}

impl<'a> From<&'a Decision> for Ruling<'a> {
    fn from(rule: &'a Decision) -> Self {
        Self::new(rule.access, rule.rule, &rule.source, &rule.origin)
    }
}
