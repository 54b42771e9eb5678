//! One side of a merge, the workspace or a draft, with its held changes laid over it.
//!
//! Commands choose what is in it, so every path is reached from a handle and through no symlink.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pinfold_files::Dir;
use pinfold_policy::git::Repository;
use pinfold_policy::held::{Held, Shown};
use pinfold_policy::{Access, PathPolicy, Rule};

use super::base::Base;
use super::node::{Node, Version};
use super::pool::Pool;
use super::sources::{self, GIT, MODULES, Sources};
use super::store::Record;
use super::walk::{self, about, present};
use crate::undo::Name;
use crate::{Options, Sandbox};

/// What differs from the base, by path. `None` is a deletion.
pub(super) type Changes = BTreeMap<Name, Option<Node>>;

pub(super) struct Side {
    /// For its policy, its held changes and its timeline.
    pub(super) sandbox: Sandbox,
    pub(super) top: Dir,
    /// Whether its writes belong to a turn that another sandbox has under way.
    is_in_turn: bool,
}

enum Seen {
    Same(Name),
    Changed(Name, Node),
    /// Nothing at or beneath it counts.
    Skipped(Name),
}

impl Side {
    pub(super) fn open(options: Options) -> io::Result<Self> {
        let is_in_turn = options.undo.recorder.is_some();
        let sandbox = Sandbox::new(options).map_err(io::Error::other)?;
        sandbox.executor().held().refresh()?;
        let top = Dir::open(sandbox.paths().current().workspace())?;
        Ok(Self {
            sandbox,
            top,
            is_in_turn,
        })
    }

    /// Makes one step of all that is written from here on.
    pub(super) fn begin_step(&self, title: &str) -> io::Result<()> {
        if !self.is_in_turn {
            self.sandbox.begin_turn(title);
        }
        self.sandbox
            .timeline()
            .map_or(Ok(()), |it| it.keep_undone())
    }

    pub(super) fn policy(&self) -> Arc<PathPolicy> {
        self.sandbox.paths().current()
    }

    pub(super) fn held(&self) -> &Held {
        self.sandbox.executor().held()
    }

    /// The host's name for `path`.
    pub(super) fn absolute(&self, path: &Path) -> PathBuf {
        self.policy().workspace().join(path)
    }

    pub(super) fn is_draft(&self) -> bool {
        self.policy().draft().is_some()
    }

    /// The repository whose work tree it is, if commands can reach that.
    pub(super) fn repository(&self) -> Option<Repository> {
        let policy = self.policy();
        let is_own = |it: &&Repository| {
            it.work_tree.as_deref() == Some(policy.workspace())
                && (policy.roots().iter()).any(|root| it.common_dir.starts_with(&root.path))
                && it.common_dir.join("objects").is_dir()
        };
        policy.repositories().iter().find(is_own).cloned()
    }

    pub(super) fn sources(&self) -> Sources {
        let git_dir = self.repository().map(|it| it.git_dir);
        Sources::new(&git_dir.unwrap_or_else(|| self.absolute(GIT.as_ref())))
    }

    /// The file tools' access to `path`.
    pub(super) fn access(&self, path: &Path) -> io::Result<Access> {
        let path = self.absolute(path);
        let policy = self.sandbox.paths().examine(path.parent().unwrap_or(&path));
        Ok(policy
            .map_err(io::Error::other)?
            .judge_resolved(&path)
            .access)
    }

    /// Whether the host would run or obey `path`, so that a change to it is held.
    pub(super) fn is_host_run(&self, path: &Path) -> bool {
        let (policy, path) = (self.policy(), self.absolute(path));
        policy
            .or_held(&path, policy.judge_resolved(&path))
            .is_held()
    }

    pub(super) fn node(&self, path: &Path) -> io::Result<Option<Node>> {
        let found = present(self.at(path, Node::at)).map_err(about(path))?;
        Ok(found.flatten())
    }

    pub(super) fn read(&self, path: &Path) -> io::Result<File> {
        self.at(path, |folder, it| folder.read(it))
            .map_err(about(path))
    }

    fn at<T>(&self, path: &Path, act: impl FnOnce(&Dir, &Path) -> io::Result<T>) -> io::Result<T> {
        let is_plain = self.held().is_empty();
        match (!is_plain)
            .then(|| self.held().shown(&self.absolute(path)))
            .flatten()
        {
            None => act(&self.top, path),
            Some(Shown::Deleted) => Err(rustix::io::Errno::NOENT.into()),
            Some(Shown::Copy(copy)) => {
                let (folder, name) = copy.parent().zip(copy.file_name()).unzip();
                act(
                    &Dir::open(folder.unwrap_or(&copy))?,
                    name.unwrap_or_default().as_ref(),
                )
            }
        }
    }

    /// `node`, which is at `path`, with a copy of its content.
    pub(super) fn keep(
        &self,
        pool: &Pool,
        path: &Path,
        node: Option<Node>,
    ) -> io::Result<Option<Node>> {
        match node {
            Some(Node::File(seen)) => Ok(Some(Node::File(pool.keep(&seen, || self.read(path))?))),
            other => Ok(other),
        }
    }

    /// Whether `found`, which is at `path`, is the same as `kept`.
    pub(super) fn matches(
        &self,
        pool: &Pool,
        path: &Path,
        found: Option<&Node>,
        kept: Option<&Node>,
    ) -> io::Result<bool> {
        match (found, kept) {
            (Some(Node::File(found)), Some(Node::File(kept))) => {
                Ok(found.mode == kept.mode && self.has_content(pool, path, found, kept)?)
            }
            _ => Ok(found == kept),
        }
    }

    pub(super) fn has_content(
        &self,
        pool: &Pool,
        path: &Path,
        found: &Version,
        kept: &Version,
    ) -> io::Result<bool> {
        let is_the_copy = Some(found.stamp.inode()) == kept.copy;
        if found.stamp == kept.stamp
            || (is_the_copy && found.stamp.content() == kept.stamp.content())
        {
            return Ok(true);
        }
        let is_index = path.ends_with("index") && sources::is_gits(path);
        if !is_index && found.stamp.size() != kept.stamp.size() {
            return Ok(false);
        }
        let Some(copy) = pool.open(kept)? else {
            return Ok(false);
        };
        if is_index && let Some(staged) = sources::staged(path, self.read(path)?) {
            return Ok(sources::staged(path, copy) == Some(staged));
        }
        are_equal(self.read(path)?, copy)
    }

    /// All that differs from `base`, but for what can be made again. It reads only the files whose
    /// status has changed.
    pub(super) fn changes(&self, pool: &Pool, base: &Base, record: &Record) -> io::Result<Changes> {
        let (policy, sources) = (self.policy(), self.sources());
        let hidden = HashSet::<_>::from_iter(record.hidden.iter().map(Name::path));
        let is_git = |path: &Path| {
            record.has_git
                && path
                    .iter()
                    .next()
                    .is_some_and(|it| it.eq_ignore_ascii_case(GIT))
                && !path.starts_with(MODULES)
        };
        let judge = |path: PathBuf, node: Node| {
            let kept = base.get(&path);
            if self.matches(pool, &path, Some(&node), kept)? {
                return Ok(Seen::Same(Name::new(path)));
            }
            let decision = policy.judge_resolved(&policy.workspace().join(&path));
            let is_gits_lock =
                sources::is_gits(&path) && path.extension().is_some_and(|it| it == "lock");
            io::Result::Ok(
                match decision.access == Access::Hidden
                    || decision.rule == Rule::History
                    || is_gits_lock
                {
                    true => Seen::Skipped(Name::new(path)),
                    false => Seen::Changed(Name::new(path), node),
                },
            )
        };
        let mut tops = vec![PathBuf::new()];
        tops.extend((record.has_git && sources::has_modules(&self.top)).then(|| MODULES.into()));
        let seen = walk::in_parallel(tops, |path: PathBuf, due, seen| {
            let Some(folder) = present(self.top.dir(&path)).map_err(unreadable(&path))? else {
                return Ok(());
            };
            let listing = walk::list(&folder).map_err(about(&path))?;
            // No command sheds its changes by marking the folder that they are in.
            if sources.can_be_made_again(&path, &listing) && !base.has_files_in(&path) {
                seen.push(Seen::Skipped(Name::new(path)));
                return Ok(());
            } else if path != Path::new("") {
                seen.push(judge(path.clone(), Node::Folder)?);
            }
            for (name, kind) in listing {
                let own = path.join(&name);
                let is_hidden =
                    || policy.access(&policy.workspace().join(&own), true) == Access::Hidden;
                if walk::is_temporary(&name) || is_git(&own) {
                    continue;
                } else if hidden.contains(&*own) || (kind.is_dir() && is_hidden()) {
                    seen.push(Seen::Skipped(Name::new(own)));
                } else if kind.is_dir() {
                    due.push(own);
                } else if self.held().has_name(&name)
                    && self.held().shown(&self.absolute(&own)).is_some()
                {
                    continue;
                } else if let Some(node) = Node::at(&folder, name.as_ref()).map_err(about(&own))? {
                    seen.push(judge(own, node)?);
                }
            }
            Ok(())
        })?;

        let (mut changes, mut same, mut skipped) = (Changes::new(), HashSet::new(), HashSet::new());
        let mut take = |seen, skipped: &mut HashSet<Name>| match seen {
            Seen::Same(name) => _ = same.insert(name),
            Seen::Changed(_, Node::Special) => {}
            Seen::Changed(name, node) => _ = changes.insert(name, Some(node)),
            Seen::Skipped(name) => _ = skipped.insert(name),
        };
        seen.into_iter().for_each(|it| take(it, &mut skipped));
        for (path, _) in self.held().beneath(policy.workspace()) {
            let path = path.strip_prefix(policy.workspace()).unwrap_or(&path);
            let counts = !is_git(path) && !Name::new(path).is_beneath(&skipped);
            if let Some(node) = self.node(path)?.filter(|_| counts) {
                take(judge(path.to_owned(), node)?, &mut skipped);
            }
        }
        for name in base.files.keys().filter(|it| !same.contains(*it)) {
            if !changes.contains_key(name) && !name.is_beneath(&skipped) {
                changes.insert(name.clone(), None);
            }
        }
        Ok(changes)
    }
}

fn unreadable(folder: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |cause| match cause.kind() {
        io::ErrorKind::PermissionDenied => io::Error::other(format!(
            "the folder {folder:?} cannot be read: open it with chmod, or remove it"
        )),
        _ => about(folder)(cause),
    }
}

fn are_equal(a: File, b: File) -> io::Result<bool> {
    let (mut a, mut b) = (BufReader::new(a), BufReader::new(b));
    loop {
        let (left, right) = (a.fill_buf()?, b.fill_buf()?);
        let length = left.len().min(right.len());
        if length == 0 || left[..length] != right[..length] {
            return Ok(left.is_empty() && right.is_empty());
        }
        a.consume(length);
        b.consume(length);
    }
}
