//! The policy at one moment.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{Access, Decision, Mask, PathOptions, Provided, Provision, Root, Rule, resolve};
use crate::{Error, ErrorKind, Source, Variables};

/// The policy at one moment. [`Paths`](super::Paths) makes a new one when anything changes.
#[derive(Debug)]
pub struct PathPolicy {
    options: PathOptions,
    generation: u64,
    roots: Vec<Root>,
    protected: Vec<Decision>,
    masks: Vec<Mask>,
    pins: Vec<PathBuf>,
    provided: Vec<Provided>,
    history: PathBuf,
}

impl PathPolicy {
    pub(super) fn build(
        options: &PathOptions,
        extra: &[Root],
        generation: u64,
    ) -> Result<Self, Error> {
        let existing = |path: &Path| {
            path.canonicalize().map_err(|error| {
                Error::new(ErrorKind::BadRoot, format!("{}: {error}", path.display()))
            })
        };
        let mut options = options.clone();
        options.workspace = existing(&options.workspace)?;
        let workspace = &options.workspace;
        let writable = !options.no_writable_roots;
        let mut roots = vec![Root {
            path: workspace.clone(),
            writable,
            rule: Rule::Workspace,
            source: options.workspace_source.clone(),
        }];
        for (entries, writable, rule) in [
            (&options.read_roots, false, Rule::ReadRoot),
            (&options.writable_roots, writable, Rule::WritableRoot),
        ] {
            for entry in entries {
                roots.push(Root {
                    path: existing(&workspace.join(&entry.path))?,
                    writable,
                    rule,
                    source: entry.source.clone(),
                });
            }
        }
        roots.extend_from_slice(extra);
        roots.sort_by(|a, b| a.path.cmp(&b.path));
        let mut protected = Vec::new();
        for (entries, access, rule) in [
            (&options.hidden, Access::Hidden, Rule::Hidden),
            (&options.read_only, Access::ReadOnly, Rule::ReadOnly),
        ] {
            protected.extend(entries.iter().map(|entry| Decision {
                access,
                rule,
                source: entry.source.clone(),
                origin: resolve(&workspace.join(&entry.path)),
            }));
        }
        let mut masks: Vec<Mask> = protected
            .iter()
            .filter(|p| roots.iter().any(|root| p.origin.starts_with(&root.path)))
            .filter_map(|p| {
                let found = p.origin.symlink_metadata().ok()?;
                Some(Mask {
                    path: p.origin.clone(),
                    access: p.access,
                    rule: p.rule,
                    is_dir: found.is_dir(),
                    identity: (found.dev(), found.ino()),
                })
            })
            .collect();
        masks.sort_by(|a, b| a.path.cmp(&b.path));
        let provided = ["/bin", "/etc", "/lib", "/lib64", "/sbin", "/usr"]
            .map(PathBuf::from)
            .into_iter()
            .filter(|path| path.exists())
            .map(|path| Provided {
                kind: path.read_link().map_or(Provision::System, Provision::Link),
                path,
            })
            .collect();
        let state = options
            .state_dir
            .as_deref()
            .or(options.config_root.as_deref());
        let history = resolve(
            &workspace
                .join(state.unwrap_or(Path::new(".pinfold")))
                .join("sessions"),
        );
        Ok(Self {
            options,
            generation,
            roots,
            protected,
            masks,
            pins: Vec::new(),
            provided,
            history,
        })
    }

    /// The workspace, resolved.
    pub fn workspace(&self) -> &Path {
        &self.options.workspace
    }

    /// The user's home folder, as `HOME` names it.
    pub fn home(&self) -> Option<&Path> {
        self.options.variables.home()
    }

    /// The user's variables, unfiltered.
    pub fn variables(&self) -> &Variables {
        &self.options.variables
    }

    /// Where history is stored, resolved. It need not exist.
    pub fn history(&self) -> &Path {
        &self.history
    }

    /// Whether the file tools may leave the roots.
    pub fn allows_outside(&self) -> bool {
        self.options.allow_outside_workspace
    }

    /// Grows whenever the policy changes.
    pub fn generation(&self) -> u64 {
        self.generation
    }

    /// Makes `path` absolute, from the workspace, and resolves it.
    pub fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        resolve(&self.workspace().join(path))
    }

    /// The file tools' access to `path`, which is resolved first and need not exist.
    pub fn judge(&self, path: impl AsRef<Path>) -> Decision {
        self.judge_resolved(&self.resolve(path))
    }

    /// The file tools' access to a path that is already resolved.
    pub fn judge_resolved(&self, path: &Path) -> Decision {
        self.decide(path, false)
    }

    /// The access of [`Self::judge_resolved`] without its reason. It makes no system call.
    pub fn access(&self, path: &Path, _is_dir: bool) -> Access {
        self.decide(path, false).access
    }

    /// A command's access to a resolved path: the roots, and what is [`Self::provided`].
    pub fn judge_for_commands(&self, path: &Path) -> Decision {
        self.decide(path, true)
    }

    fn decide(&self, path: &Path, command: bool) -> Decision {
        let root = self
            .roots
            .iter()
            .filter(|root| path.starts_with(&root.path))
            .max_by_key(|root| root.writable);
        let plain = |access, rule| Decision {
            access,
            rule,
            source: Source::Default,
            origin: path.to_owned(),
        };
        let granted = match root {
            Some(root) => Decision {
                access: if root.writable {
                    Access::ReadWrite
                } else {
                    Access::ReadOnly
                },
                rule: root.rule,
                source: root.source.clone(),
                origin: root.path.clone(),
            },
            None if command && self.provided.iter().any(|p| path.starts_with(&p.path)) => {
                plain(Access::ReadOnly, Rule::System)
            }
            None if !command && self.allows_outside() => {
                plain(Access::ReadWrite, Rule::OutsideAllowed)
            }
            None => plain(Access::Outside, Rule::NoRoot),
        };
        let protection = self.protected.iter().find(|p| path.starts_with(&p.origin));
        protection
            .filter(|p| p.access == Access::Hidden || granted.access.can_read())
            .cloned()
            .unwrap_or(granted)
    }

    /// The roots, parents first.
    pub fn roots(&self) -> &[Root] {
        &self.roots
    }

    /// What to cover inside the roots and the provided folders, parents first.
    pub fn masks(&self) -> &[Mask] {
        &self.masks
    }

    /// Folders and symlinks that lead to a protected path and must stay where they are, parents first.
    pub fn pins(&self) -> &[PathBuf] {
        &self.pins
    }

    /// What commands get besides the roots, parents first.
    pub fn provided(&self) -> &[Provided] {
        &self.provided
    }
}
