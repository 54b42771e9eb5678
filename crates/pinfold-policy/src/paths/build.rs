//! Makes a policy: gathers every protected path, resolves it, and derives the masks and pins.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::policy::{Actor, key};
use super::{Access, Basis, Decision, IgnoreFile, Mask, PathPolicy, Provision, Root, Rule, names};
use crate::disk::{Disk, Entry, Resolved};
use crate::git::survey::Survey;
use crate::{Error, ErrorKind, Source, UserDirs};

/// Each mask is a mount, in every sandbox.
const MOST_MASKS: usize = 5000;

/// Something in a writable root that a search of its folders came upon.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Find {
    /// A path that `.pinfoldignore` lists, or a folder that may hold one and cannot be listed.
    Listed(PathBuf),
    /// One of [`names::RUN_BY_HOST`], which may yet turn out to be absent.
    RunByHost(PathBuf),
    /// A folder that holds `.git`.
    WorkTree(PathBuf),
    /// A folder that git would take for a bare repository.
    GitDir(PathBuf),
}

/// Something that exists and that the host would run.
#[derive(Clone, Debug)]
pub(crate) struct Hazard {
    pub(crate) path: PathBuf,
    /// Completes a sentence about the path.
    pub(crate) what: String,
    /// If one of these changed lately, the hazard may be new. With none, it is new when first seen.
    pub(crate) dated_by: Vec<PathBuf>,
}

/// What a policy is made from, besides the disk.
pub(crate) struct Inputs<'a> {
    pub(crate) basis: &'a Arc<Basis>,
    pub(crate) roots: Vec<Root>,
    pub(crate) ignore_files: Vec<Arc<IgnoreFile>>,
    pub(crate) finds: Vec<Find>,
    /// Whether the repository with this git folder may be protected yet.
    pub(crate) admits: &'a mut dyn FnMut(&Path) -> bool,
}

pub(crate) struct Built {
    pub(crate) policy: PathPolicy,
    /// Those that a command could have made.
    pub(crate) hazards: Vec<Hazard>,
    /// Entries of `unprotect` that lift nothing.
    pub(crate) idle_unprotects: Vec<PathBuf>,
}

pub(crate) fn build(inputs: Inputs, disk: &mut Disk) -> Result<Built, Error> {
    let mut builder = Builder {
        disk,
        policy: PathPolicy {
            basis: inputs.basis.clone(),
            generation: 0,
            roots: inputs.roots,
            protected: BTreeMap::new(),
            ignore_files: inputs.ignore_files,
            unprotected: BTreeSet::new(),
            repositories: Vec::new(),
            history: PathBuf::new(),
            masks: Vec::new(),
            pins: Vec::new(),
        },
        unprotect: Vec::new(),
        links: inputs.basis.links.iter().cloned().collect(),
        hazards: Vec::new(),
    };
    builder.read_unprotect(inputs.basis);
    builder.users_own(inputs.basis);
    builder.pinfolds_own(inputs.basis);
    builder.credentials(inputs.basis);
    builder.found(&inputs.finds);
    builder.repositories(&inputs.finds, inputs.admits);
    builder.finish()
}

struct Unprotect {
    /// As named, and resolved.
    forms: [PathBuf; 2],
    is_used: bool,
}

struct Builder<'a> {
    disk: &'a mut Disk,
    policy: PathPolicy,
    unprotect: Vec<Unprotect>,
    /// Symlinks on the way to a protected path or a root.
    links: BTreeSet<PathBuf>,
    hazards: Vec<Hazard>,
}

impl Builder<'_> {
    fn read_unprotect(&mut self, basis: &Basis) {
        let options = &basis.options;
        for entry in &options.unprotect {
            let named = match (entry.path.strip_prefix("~"), options.variables.home()) {
                (Ok(rest), Some(home)) => home.join(rest),
                _ => options.workspace.join(&entry.path),
            };
            let found = self.disk.resolve(&named);
            // A command may replace what is unprotected, so a link there must lift nothing more.
            let is_exposed = found.links.iter().any(|(link, _)| self.is_writable(link));
            let resolved = if is_exposed {
                named.clone()
            } else {
                found.path
            };
            self.policy.unprotected.insert(resolved.clone());
            let relative = named.strip_prefix(&options.workspace).unwrap_or(&named);
            self.unprotect.push(Unprotect {
                is_used: names::protected_by_name(relative, false).is_some(),
                forms: [named, resolved],
            });
        }
    }

    fn users_own(&mut self, basis: &Basis) {
        let options = &basis.options;
        for (entries, access, rule) in [
            (&options.hidden, Access::Hidden, Rule::Hidden),
            (&options.read_only, Access::ReadOnly, Rule::ReadOnly),
        ] {
            for entry in entries {
                self.protect(
                    &options.workspace.join(&entry.path),
                    access,
                    rule,
                    &entry.source,
                );
            }
        }
    }

    fn pinfolds_own(&mut self, basis: &Basis) {
        let options = &basis.options;
        let workspace = &options.workspace;
        let mut settings: Vec<_> = options
            .settings_files
            .iter()
            .map(|f| workspace.join(f))
            .collect();
        if let Some(dirs) = UserDirs::locate(&options.variables) {
            settings.extend([dirs.config(), dirs.state()].map(Path::to_owned));
            // Each may be a symlink into a repository of dotfiles.
            settings.extend([dirs.settings_file(), dirs.trust(), dirs.checkpoints()]);
        }
        for path in settings {
            self.built_in(&path, Access::Hidden, Rule::Settings);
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
            self.run_by_host(&root.join("config.toml"), false);
        }
    }

    fn credentials(&mut self, basis: &Basis) {
        for path in names::credentials(&basis.options.variables) {
            self.built_in(&path, Access::Hidden, Rule::Credentials);
        }
        for path in &basis.toolchains.with_credentials {
            self.built_in(path, Access::Hidden, Rule::Credentials);
        }
    }

    fn found(&mut self, finds: &[Find]) {
        for top in self.projects() {
            for name in names::RUN_BY_HOST {
                self.run_by_host(&top.join(name), false);
            }
        }
        for find in finds {
            match find {
                Find::RunByHost(path) if self.disk.resolve(path).may_exist() => {
                    self.run_by_host(path, true)
                }
                Find::Listed(path) => {
                    let mut files = self.policy.ignore_files.iter();
                    let line = files.find_map(|file| file.lists(path, path.is_dir()).cloned());
                    let source = line.unwrap_or(Source::BuiltIn);
                    self.protect(path, Access::Hidden, Rule::IgnoreFile, &source);
                }
                _ => {}
            }
        }
    }

    /// The workspace and the other folders in which the user works.
    fn projects(&mut self) -> Vec<PathBuf> {
        let roots = self.policy.roots.iter();
        let roots = roots.filter(|root| root.rule == Rule::WritableRoot);
        let mut folders: Vec<_> = roots.map(|root| root.path.clone()).collect();
        folders.retain(|folder| self.disk.resolve(folder).is_dir());
        folders.push(self.policy.workspace().to_owned());
        folders
    }

    fn run_by_host(&mut self, path: &Path, is_nested: bool) {
        let Some(found) = self.built_in(path, Access::ReadOnly, Rule::RunByHost) else {
            return;
        };
        // Pinfold makes its own folder, for history. Only settings in it would be obeyed.
        let found = match path.ends_with(".pinfold") {
            true => self.disk.resolve(&path.join("config.toml")),
            false => found,
        };
        if found.node.is_some() {
            self.hazards.push(Hazard {
                dated_by: Vec::from_iter(is_nested.then(|| path.to_owned())),
                what: "is something that the host would run or obey unasked".into(),
                path: found.path,
            });
        }
    }

    fn repositories(&mut self, finds: &[Find], admits: &mut dyn FnMut(&Path) -> bool) {
        let mut work_trees = Vec::new();
        for top in self.projects() {
            // The repository around a project may take its hooks from inside it.
            let mut above = top.ancestors();
            let found = above.find(|folder| self.disk.exists(&folder.join(".git")));
            work_trees.extend(found.map(Path::to_owned));
        }
        let (policy, basis) = (&self.policy, &self.policy.basis);
        let is_exposed = |path: &Path| {
            let mut roots = policy
                .roots
                .iter()
                .filter(|root| root.rule != Rule::ReadRoot);
            roots.any(|root| path.starts_with(&root.path) || root.path.starts_with(path))
        };
        let mut survey = Survey::new(self.disk, &basis.options.variables, &is_exposed, admits);
        for find in finds {
            match find {
                Find::WorkTree(folder) => survey.work_tree(folder),
                Find::GitDir(folder) => survey.git_dir(folder),
                _ => {}
            }
        }
        for folder in &work_trees {
            survey.work_tree(folder);
        }
        let findings = survey.finish();
        for (path, rule) in &findings.protected {
            self.built_in(path, Access::ReadOnly, *rule);
        }
        self.hazards.extend(findings.hazards);
        self.policy.repositories = findings.repositories;
    }

    fn built_in(&mut self, path: &Path, access: Access, rule: Rule) -> Option<Resolved> {
        self.protect(path, access, rule, &Source::BuiltIn)
    }

    /// Protects wherever `path` leads, unless it is unprotected.
    fn protect(
        &mut self,
        path: &Path,
        access: Access,
        rule: Rule,
        source: &Source,
    ) -> Option<Resolved> {
        let found = self.disk.resolve(path);
        let names_it = |form: &PathBuf| form == path || *form == found.path;
        let mut lifts = self
            .unprotect
            .iter_mut()
            .filter(|_| rule.can_be_unprotected());
        if let Some(lift) = lifts.find(|lift| lift.forms.iter().any(names_it)) {
            lift.is_used = true;
            return None;
        }
        self.links
            .extend(found.links.iter().map(|(link, _)| link.clone()));
        // What cannot be looked into now may be opened by a `chmod`, so all of it is covered.
        let blocker = found
            .blocked_by
            .as_ref()
            .filter(|folder| self.is_writable(folder));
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
        Some(found)
    }

    fn is_writable(&self, path: &Path) -> bool {
        self.policy
            .grant_on(path, Actor::Command)
            .access
            .can_write()
    }

    fn masks(&mut self) -> Vec<Mask> {
        let policy = &self.policy;
        let provided = policy.provided().iter();
        let provided = provided.filter(|provided| !matches!(provided.kind, Provision::Link(_)));
        // A root that lies inside a protected folder is masked itself.
        let mut places: BTreeSet<&Path> = provided.map(|provided| &*provided.path).collect();
        places.extend(policy.roots.iter().map(|root| &*root.path));
        places.extend(policy.protected.values().map(|rule| &*rule.origin));

        let mut masks: Vec<Mask> = Vec::new();
        let mut around: Vec<(&Path, Access)> = Vec::new();
        for path in places {
            let granted = policy.grant_on(path, Actor::Command).access;
            let Some(Entry::Node(node)) = granted.can_read().then(|| self.disk.entry(path)) else {
                continue;
            };
            around.retain(|(above, _)| path.starts_with(above));
            let ruling = policy.rule_on(path, node.is_dir, Actor::Command);
            let is_root = policy.roots.iter().any(|root| root.path == path);
            let is_needed = match around.last() {
                _ if ruling.access == granted => false,
                Some((_, Access::Hidden)) => false,
                Some(_) => ruling.access == Access::Hidden || is_root,
                None => true,
            };
            if is_needed {
                around.push((path, ruling.access));
                masks.push(Mask {
                    path: path.to_owned(),
                    access: ruling.access,
                    rule: ruling.rule,
                    is_dir: node.is_dir,
                    identity: node.identity,
                });
            }
        }
        masks
    }

    fn pins(&self) -> Vec<PathBuf> {
        let policy = &self.policy;
        let masks = policy.masks.iter().map(|mask| &mask.path);
        let fixed = masks.chain(policy.roots.iter().map(|root| &root.path));
        let starts = fixed
            .filter_map(|path| path.parent())
            .chain(self.links.iter().map(|l| &**l));
        let mut pins = BTreeSet::new();
        for start in starts {
            let can_move =
                |path: &&Path| path.parent().is_some_and(|above| self.is_writable(above));
            pins.extend(start.ancestors().take_while(can_move));
        }
        pins.retain(|pin| policy.rule_on(pin, true, Actor::Command).access.can_write());
        pins.into_iter().map(Path::to_owned).collect()
    }

    fn finish(mut self) -> Result<Built, Error> {
        self.policy.masks = self.masks();
        if let Some(mask) = self.policy.masks.get(MOST_MASKS) {
            let message = format!(
                "more than {MOST_MASKS} paths need protection, such as {} ({}). Hide whole folders \
                 in place of the files in them, or choose a narrower workspace",
                self.policy.display(&mask.path),
                mask.rule,
            );
            return Err(Error::new(ErrorKind::BadRules, message));
        }
        self.policy.pins = self.pins();
        let mut hazards = std::mem::take(&mut self.hazards);
        hazards.retain(|hazard| {
            let ruling = self.policy.rule_on(&hazard.path, false, Actor::Command);
            self.is_writable(&hazard.path) && ruling.rule.is_protection()
        });
        let idle = self.unprotect.into_iter().filter(|lift| !lift.is_used);
        Ok(Built {
            policy: self.policy,
            hazards,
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
