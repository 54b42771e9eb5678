//! Makes a policy: gathers every protected path and resolves it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use unicode_normalization::UnicodeNormalization;

use super::lookup::{Sieve, key};
use super::policy::Actor;
use super::search::{Scope, Search};
use super::{Access, BasePolicy, Decision, IgnoreFile, PathPolicy, Root, Rule, masks, names};
use crate::disk::{Disk, identity, lasting_identity};
use crate::git::tracked::Indexes;
use crate::lending::Loans;
use crate::notice::Cause;
use crate::{Error, ErrorKind, Notice, Source, UserDirs};

/// Each mask is a mount, in every sandbox.
const MOST_MASKS: usize = 5000;

/// What a policy is made from, besides the disk.
pub(crate) struct Inputs<'a> {
    pub(crate) base: &'a Arc<BasePolicy>,
    pub(crate) roots: Vec<Root>,
    pub(crate) is_unmonitored: bool,
    /// A policy whose patterns go on holding, since an editor may be half way through a save.
    pub(crate) earlier: Option<&'a PathPolicy>,
    pub(crate) memory: &'a mut Memory,
}

/// What one policy leaves to the next.
#[derive(Default)]
pub(crate) struct Memory {
    pub(crate) indexes: Indexes,
    /// The folders in which a repository or a `.pinfoldignore` was met.
    pub(crate) leads: BTreeSet<PathBuf>,
    pub(crate) loans: Arc<Loans>,
    pub(crate) search: Option<Search>,
    /// Parsing one takes a while.
    ignore_files: Vec<Arc<IgnoreFile>>,
    /// The workspace's identity.
    workspace: Option<String>,
    pub(crate) notices: Vec<Notice>,
}

pub(crate) struct Built {
    pub(crate) policy: PathPolicy,
    /// Whether it keeps patterns that are no longer on the disk.
    pub(crate) is_provisional: bool,
    /// Entries of `unprotect` that lift nothing.
    pub(crate) idle_unprotects: Vec<PathBuf>,
}

pub(crate) fn build(inputs: Inputs, disk: &mut Disk) -> Result<Built, Error> {
    let loans = Arc::clone(&inputs.memory.loans);
    let mut builder = Builder {
        disk,
        memory: inputs.memory,
        policy: PathPolicy {
            base: inputs.base.clone(),
            generation: 0,
            roots: inputs.roots,
            protected: BTreeMap::new(),
            sieve: Sieve::new([]),
            ignore_files: Vec::new(),
            unprotected: BTreeSet::new(),
            targets: BTreeMap::new(),
            ways_to_targets: BTreeSet::new(),
            hook_folders: Vec::new(),
            repositories: Vec::new(),
            held: None,
            homes: None,
            linked_home: None,
            is_unmonitored: inputs.is_unmonitored,
            loans: Arc::clone(&loans),
            history: PathBuf::new(),
            masks: Vec::new(),
            pins: Vec::new(),
            has_secrets: false,
        },
        unprotect: Vec::new(),
        links: inputs.base.links.iter().cloned().collect(),
    };
    builder.read_unprotect(inputs.base);
    builder.users_own(inputs.base);
    builder.pinfolds_own(inputs.base);
    builder.credentials(inputs.base);
    let tracked = builder.host_run_files()?;
    let is_provisional = builder.ignore_files(tracked, inputs.earlier)?;
    builder.search()?;
    builder.listed_through_links();
    // Last, so that a file which the user has hidden keeps that rule, and gets no copy.
    for file in loans.files() {
        let rule = match loans.covers(file) {
            true => Rule::Placeholders,
            false => Rule::Lent,
        };
        builder.built_in(file, Access::Hidden, rule);
        builder.meet_repositories_above(file);
    }
    for link in loans.credential_files.iter().flat_map(|it| it.links()) {
        builder.built_in(link, Access::Hidden, Rule::Placeholders);
    }
    builder.finish(is_provisional)
}

fn is_closed(folder: &Path) -> bool {
    rustix::fs::access(folder, rustix::fs::Access::EXEC_OK).is_err()
}

struct Unprotect {
    /// As named, and resolved.
    forms: [PathBuf; 2],
    is_used: bool,
}

pub(super) struct Builder<'a> {
    pub(super) disk: &'a mut Disk,
    pub(super) memory: &'a mut Memory,
    pub(super) policy: PathPolicy,
    unprotect: Vec<Unprotect>,
    /// What must not move, besides the way to each mask: symlinks on the way to a protected path or
    /// a root, and the workspace's git folder.
    pub(super) links: BTreeSet<PathBuf>,
}

impl Builder<'_> {
    fn read_unprotect(&mut self, base: &BasePolicy) {
        let options = &base.options;
        for entry in &options.unprotect {
            let named = match (entry.path.strip_prefix("~"), options.variables.home()) {
                (Ok(rest), Some(home)) => home.join(rest),
                _ => options.workspace.join(&entry.path),
            };
            let found = self.disk.resolve(&named);
            // A command may replace what is unprotected, so a link there must lift nothing more.
            let is_exposed = found
                .links
                .iter()
                .any(|(link, _)| self.policy.is_in_writable_root(link));
            let resolved = if is_exposed {
                named.clone()
            } else {
                found.path
            };
            let is_used = self.policy.host_run(&named, &Path::exists).is_some();
            self.policy
                .unprotected
                .extend(is_used.then(|| resolved.clone()));
            self.unprotect.push(Unprotect {
                is_used,
                forms: [named, resolved],
            });
        }
    }

    fn users_own(&mut self, base: &BasePolicy) {
        let options = &base.options;
        for (entries, access, rule) in [
            (&options.hidden, Access::Hidden, Rule::Hidden),
            (&options.read_only, Access::ReadOnly, Rule::ReadOnly),
        ] {
            for entry in entries {
                let path = self.as_stored(options.workspace.join(&entry.path));
                self.protect(&path, access, rule, &entry.source);
                self.meet_repositories_above(&path);
            }
        }
    }

    /// Git has to be told of a protected `path`, if it lies in a nested repository.
    fn meet_repositories_above(&mut self, path: &Path) {
        let above = path.ancestors().skip(1);
        let above = above.take_while(|it| self.policy.examined_root(it).is_some());
        let nested = above.filter(|folder| self.disk.exists(&folder.join(".git")));
        self.memory.leads.extend(nested.map(Path::to_owned));
    }

    /// `path` in the Unicode form that the disk has it in.
    fn as_stored(&mut self, path: PathBuf) -> PathBuf {
        let text = path.to_str().filter(|text| !text.is_ascii());
        let forms = text.map(|it| [it.into(), it.nfc().collect(), it.nfd().collect::<String>()]);
        let mut forms = forms.into_iter().flatten().map(PathBuf::from);
        forms.find(|form| self.disk.exists(form)).unwrap_or(path)
    }

    fn pinfolds_own(&mut self, base: &BasePolicy) {
        let options = &base.options;
        let workspace = &options.workspace;
        let mut settings: Vec<_> = options
            .settings_files
            .iter()
            .map(|f| workspace.join(f))
            .collect();
        if let Some(dirs) = UserDirs::locate(&options.variables) {
            settings.extend([dirs.config(), dirs.state()].map(Path::to_owned));
            // Each may be a symlink into a repository of dotfiles.
            settings.extend([
                dirs.settings_file(),
                dirs.trust(),
                dirs.checkpoints(),
                dirs.held(),
                dirs.homes(),
                dirs.sessions(),
                dirs.drafts(),
            ]);
            let held = self.disk.resolve(&dirs.held()).path;
            if identity(workspace).ok() != self.memory.workspace {
                self.memory.workspace = lasting_identity(workspace).ok();
            }
            self.policy.held = self.memory.workspace.as_ref().map(|name| held.join(name));
            let homes = self.disk.resolve(&dirs.homes()).path;
            self.policy.homes = self.memory.workspace.as_ref().map(|name| homes.join(name));
            let home = self.policy.private_home();
            self.policy.linked_home = home.map(|it| it.join(PathPolicy::LINKED).join("home"));
        }
        for path in settings {
            self.built_in(&path, Access::Hidden, Rule::Settings);
        }
        if let Some(draft) = &options.draft {
            self.built_in(draft.origin(), Access::Hidden, Rule::Origin);
        }

        let default = workspace.join(".pinfold");
        let config_root = options
            .config_root
            .as_ref()
            .map(|root| workspace.join(root));
        let state_dir = options.state_dir.as_ref().map(|dir| workspace.join(dir));
        let history = state_dir
            .as_ref()
            .or(config_root.as_ref())
            .unwrap_or(&default);
        let history = history.join("sessions");
        self.policy.history = self.disk.resolve(&history).path;
        let access = match self.policy.history.starts_with(workspace) {
            true => Access::ReadOnly,
            false => Access::Hidden,
        };
        self.built_in(&history, access, Rule::History);
        self.built_in(&default.join("sessions"), Access::ReadOnly, Rule::History);
        if let Some(root) = config_root {
            self.settings_file(&root.join("config.toml"));
        }
    }

    fn credentials(&mut self, base: &BasePolicy) {
        for path in names::credentials(&base.options.variables) {
            if base.options.shadowed.contains(&path) {
                let own = self.disk.resolve(&path).path;
                if self.policy.grant_on(&own, Actor::Command).access == Access::Outside {
                    continue;
                }
            }
            self.built_in(&path, Access::Hidden, Rule::Credentials);
        }
        for path in (base.toolchains.with_credentials.iter()).chain(&base.options.credentials) {
            self.built_in(path, Access::Hidden, Rule::Credentials);
        }
    }

    /// Reads each `.pinfoldignore`, given the folders where git tracks one. Says whether patterns of
    /// the `earlier` policy had to be kept.
    fn ignore_files(
        &mut self,
        tracked: Vec<PathBuf>,
        earlier: Option<&PathPolicy>,
    ) -> Result<bool, Error> {
        let workspace = self.policy.workspace().to_owned();
        let mut above = workspace.ancestors();
        let top = above.find(|folder| self.disk.exists(&folder.join(".git")));
        let above = workspace.ancestors();
        let above = above.take_while(|folder| folder.starts_with(top.unwrap_or(&workspace)));
        let mut expected = BTreeSet::from_iter(above.map(Path::to_owned));
        let shown = self.policy.whole_repository().unwrap_or(&workspace);
        expected.extend(tracked.into_iter().filter(|it| it.starts_with(shown)));
        let met = self.memory.leads.iter();
        let met = met.filter(|it| it.starts_with(&workspace) && !expected.contains(*it));

        let kept = earlier.map_or(&[][..], |policy| &policy.ignore_files);
        let (mut files, mut is_provisional) = (Vec::new(), false);
        for folder in BTreeSet::from_iter(expected.iter().chain(met)) {
            let known = &self.memory.ignore_files;
            match IgnoreFile::load(self.disk, folder, self.policy.variables(), known) {
                Ok(None) => {}
                Ok(Some(file)) => {
                    if !expected.contains(folder) {
                        let path = folder.join(IgnoreFile::NAME);
                        let notice = self.policy.notice(Cause::UntrackedIgnoreFile, &path);
                        self.memory.notices.push(notice);
                    }
                    files.push(file);
                }
                // It was met for its repository, and a command has closed it.
                Err(_)
                    if !expected.contains(folder)
                        && is_closed(folder)
                        && known.iter().all(|it| it.folder != *folder) => {}
                Err(_) if kept.iter().any(|file| file.folder == *folder) => is_provisional = true,
                Err(error) => return Err(error),
            }
        }
        self.memory.ignore_files.clone_from(&files);
        for file in kept {
            if !files.contains(file) {
                files.push(Arc::clone(file));
                is_provisional = true;
            }
        }
        files.sort_by(|a, b| a.folder.cmp(&b.folder));
        self.policy.ignore_files = files;
        Ok(is_provisional)
    }

    /// Protects what only a listing can find, if there can be any.
    fn search(&mut self) -> Result<(), Error> {
        let scratch = self
            .policy
            .roots
            .iter()
            .filter(|it| it.rule == Rule::Scratch);
        let scope = Scope {
            workspace: (self
                .policy
                .whole_repository()
                .unwrap_or(self.policy.workspace()))
            .into(),
            ignore_files: self.policy.ignore_files.clone(),
            scratch: scratch.map(|root| root.path.clone()).collect(),
            projects: match self.policy.is_unmonitored {
                true => self.projects(),
                false => Vec::new(),
            },
        };
        let is_same = |known: &Search| {
            known.scope.ignore_files == scope.ignore_files && known.scope.projects == scope.projects
        };
        let known = self.memory.search.take().filter(is_same);
        let search = known.map_or_else(|| Search::run(scope), Ok)?;
        for path in &search.listed {
            let mut files = self.policy.ignore_files.iter();
            let line = files.find_map(|file| file.lists(path, path.is_dir()).cloned());
            if let Some(source) = line.or(self.policy.is_unmonitored.then_some(Source::BuiltIn)) {
                self.protect(path, Access::Hidden, Rule::IgnoreFile, &source);
            }
        }
        for path in &search.host_run {
            self.built_in(path, Access::ReadOnly, Rule::RunByHost);
        }
        self.memory.leads.extend(search.leads.iter().cloned());
        self.memory.search = Some(search);
        Ok(())
    }

    /// The search follows no symlink, so it misses `/config/key` where `config` is one.
    fn listed_through_links(&mut self) {
        for file in self.policy.ignore_files.clone() {
            for path in file.literal_paths() {
                let found = self.disk.resolve(&path);
                if !found.links.is_empty()
                    && let Some(source) = file.lists(&path, found.is_dir())
                {
                    self.protect(&path, Access::Hidden, Rule::IgnoreFile, source);
                }
            }
        }
    }

    /// The workspace and the other folders in which the user works.
    pub(super) fn projects(&mut self) -> Vec<PathBuf> {
        let roots = self.policy.roots.iter();
        let roots = roots.filter(|root| root.rule == Rule::WritableRoot);
        let mut folders: Vec<_> = roots.map(|root| root.path.clone()).collect();
        folders.retain(|folder| self.disk.resolve(folder).is_dir());
        folders.push(self.policy.workspace().to_owned());
        folders
    }

    pub(super) fn built_in(&mut self, path: &Path, access: Access, rule: Rule) {
        self.protect(path, access, rule, &Source::BuiltIn);
    }

    /// Whether `unprotect` has either of these names for one path.
    pub(super) fn is_lifted(&mut self, names: [&Path; 2]) -> bool {
        let names_it = |lift: &&mut Unprotect| lift.forms.iter().any(|it| names.contains(&&**it));
        let lift = self.unprotect.iter_mut().find(names_it);
        lift.map(|lift| lift.is_used = true).is_some()
    }

    /// Protects wherever `path` leads, unless it is unprotected.
    fn protect(&mut self, path: &Path, access: Access, rule: Rule, source: &Source) {
        let found = self.disk.resolve(path);
        if rule.can_be_unprotected() && self.is_lifted([path, &found.path]) {
            return;
        }
        self.links
            .extend(found.links.iter().map(|(link, _)| link.clone()));
        // What cannot be looked into now may be opened by a `chmod`, so all of it is masked.
        let blocker = found
            .blocked_by
            .as_ref()
            .filter(|folder| self.policy.is_in_writable_root(folder));
        let origin = blocker.unwrap_or(&found.path).clone();
        let slot = self.policy.protected.entry(key(&origin).into_owned());
        let protection = Decision {
            access,
            rule,
            source: source.clone(),
            origin,
        };
        let kept = slot.or_insert_with(|| protection.clone());
        if kept.access != Access::Hidden && access == Access::Hidden {
            *kept = protection;
        }
    }

    fn finish(mut self, is_provisional: bool) -> Result<Built, Error> {
        self.policy.sieve = Sieve::new(self.policy.protected.keys());
        self.policy.masks = masks::masks(&self.policy, self.disk);
        self.disk.check_complete()?;
        if let Some(mask) = self.policy.masks.get(MOST_MASKS) {
            let message = format!(
                "more than {MOST_MASKS} paths need protection, such as {} ({}). Hide whole folders \
                 in place of the files in them, or choose a narrower workspace",
                self.policy.display(&mask.path),
                mask.rule,
            );
            return Err(Error::new(ErrorKind::BadRules, message));
        }
        self.policy.pins = masks::pins(&self.policy, &self.links);
        self.policy.has_secrets = masks::hide_in_a_root(&self.policy);
        let idle = self.unprotect.into_iter().filter(|lift| !lift.is_used);
        Ok(Built {
            policy: self.policy,
            is_provisional,
            idle_unprotects: idle
                .map(
                    |Unprotect {
                         forms: [named, _], ..
                     }| named,
                )
                .collect(),
        })
    }
}
