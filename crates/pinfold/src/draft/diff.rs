//! A draft's changes, for a person to read.

use std::fmt;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pinfold_files::masked_diff;
use pinfold_policy::Access;
use serde::Serialize;

use super::git::{Unseen, Workshop};
use super::node::{Node, is_leaf};
use super::plan::Pair;
use super::pool::read;
use super::side::Changes;
use super::sources::is_gits;
use crate::undo::Name;
use crate::visible;

/// A larger file is named, and not shown.
const LARGEST_SHOWN: u64 = 8 << 20;

/// What installs, builds, tests and CI run, by name. One that ends in `/` is a folder, and one with
/// a `*` has any text there.
#[rustfmt::skip]
const RUN_LATER: &[&str] = &[
    "package.json", ".npmrc", ".yarnrc*", ".yarn/", ".pnpmfile.*", "*.config.js", "*.config.cjs",
    "*.config.mjs", "*.config.ts", "binding.gyp", "deno.json*", "Cargo.toml", "build.rs", ".cargo/",
    "pyproject.toml", "setup.py", "setup.cfg", "conftest.py", "noxfile.py", "tox.ini", "*.pth",
    "requirements*.txt", "sitecustomize.py", "go.mod", "Gemfile", "Rakefile", "*.gemspec", "pom.xml",
    "*.gradle", "*.gradle.kts", "gradle/", "*.csproj", "composer.json", "Makefile*", "makefile",
    "GNUmakefile", "*.mk", "CMakeLists.txt", "*.cmake", "meson.build", "configure*", "BUILD*", "*.bzl",
    "justfile", "Justfile", "Taskfile.*", "*.nix", "Dockerfile*", "*compose.yml", "*compose.yaml",
    ".github/", ".gitlab-ci.yml", ".circleci/", ".buildkite/", ".travis.yml", "Jenkinsfile",
    "azure-pipelines.yml", ".gitattributes", ".gitmodules", "*.sh", "*.lock", "*-lock.json", "*-lock.yaml",
];

/// What a draft has that has not been applied. It displays as the commits, a list of the files, and
/// their diffs. Escape it before showing it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Diff {
    /// Each branch's oldest first.
    pub commits: Vec<Commit>,
    /// Those that would run later come first. What can be made again is left out.
    pub files: Vec<FileChange>,
}

/// A commit that was made in a draft.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Commit {
    /// Its name, in hexadecimal.
    pub id: String,
    /// The branch or the tag that has it.
    pub branch: String,
    /// The first line of its message.
    pub subject: String,
}

/// A file or a symlink that differs. It displays as one line, which is safe to print.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FileChange {
    /// From the top of the workspace.
    #[serde(serialize_with = "crate::lossy::path")]
    pub path: PathBuf,
    /// What happens to it.
    pub action: Action,
    /// Whether the host, an install, a build or CI would run or obey it.
    pub runs_later: bool,
    /// A unified diff, with secrets masked. A nested repository's own files have none.
    pub diff: String,
}

/// What happens to a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Action {
    /// It is new.
    Create,
    /// Its content, its permissions or its kind changes.
    Change,
    /// It goes.
    Delete,
}

impl Pair {
    /// The files among `changes`, with no diffs yet.
    pub(super) fn files<'c>(
        &self,
        changes: impl Iterator<Item = (&'c Name, Option<&'c Node>, Option<&'c Node>)>,
    ) -> Vec<FileChange> {
        let files = changes.filter_map(|(name, before, after)| {
            let action = match (is_leaf(before), is_leaf(after)) {
                (false, false) => return None,
                (false, true) => Action::Create,
                (true, true) => Action::Change,
                (true, false) => Action::Delete,
            };
            let is_host_run = self.target.is_host_run(name.path());
            let is_program = after
                .and_then(Node::file)
                .is_some_and(|it| it.mode & 0o111 != 0);
            Some(FileChange {
                path: name.path().into(),
                action,
                runs_later: is_host_run
                    || (!is_gits(name.path()) && (is_program || is_run_later(name.path()))),
                diff: String::new(),
            })
        });
        in_order(files.collect())
    }

    /// What only the commits have, with its diffs. A file that is among the `changes` too is left
    /// out, unless it runs later.
    pub(super) fn only_committed(
        &self,
        workshop: &Workshop,
        unseen: &[Unseen],
        changes: &Changes,
    ) -> Vec<FileChange> {
        let secrets = self.draft.sandbox.secrets();
        if !unseen.is_empty() {
            secrets.look_everywhere("", self.draft.policy().workspace());
        }
        let files = unseen.iter().filter_map(|file| {
            let (path, name) = (&*file.path, Name::new(&file.path).to_string());
            let runs_later = self.target.is_host_run(path) || is_run_later(path);
            if !runs_later && changes.contains_key(path.as_os_str()) {
                return None;
            }
            let is_readable = self
                .target
                .access(path)
                .is_ok_and(|it| it != Access::Hidden);
            let diff = match is_readable
                .then(|| workshop.contents(file, LARGEST_SHOWN))
                .flatten()
            {
                Some(contents) => {
                    let [old, new] = contents
                        .each_ref()
                        .map(|it| it.as_deref().map(|it| (&*name, it)));
                    masked_diff(old, new, secrets, &self.draft.absolute(path))
                }
                None => format!("--- a/{name}\n+++ b/{name}\n"),
            };
            Some(FileChange {
                path: path.into(),
                action: match file.exists() {
                    [false, _] => Action::Create,
                    [true, true] => Action::Change,
                    [true, false] => Action::Delete,
                },
                runs_later,
                diff: diff + "\\ As committed, which the draft's file does not show\n",
            })
        });
        in_order(files.collect())
    }

    pub(super) fn changed_files(&self, changes: &Changes) -> Vec<FileChange> {
        self.files(
            changes
                .iter()
                .map(|(name, now)| (name, self.base.get(name.path()), now.as_ref())),
        )
    }

    pub(super) fn diff(&self) -> io::Result<Diff> {
        let (changes, secrets) = (self.changes()?, self.draft.sandbox.secrets());
        let (mut commits, mut files) = (Vec::new(), self.changed_files(&changes));
        let mut committed = Vec::new();
        if let Some(workshop) = self.workshop()? {
            let refs = workshop.refs_of(&self.draft)?;
            let unseen =
                workshop.unseen(&refs, [&self.draft, &self.target], &self.base, &changes)?;
            commits = workshop.commits(&refs, &self.base)?;
            committed = self.only_committed(&workshop, &unseen, &changes);
        }
        if !files.is_empty() || !commits.is_empty() {
            secrets.look_everywhere("", self.draft.policy().workspace());
        }
        for commit in &mut commits {
            commit.subject = secrets.mask(&commit.subject).into();
        }
        for file in &mut files {
            let after = changes[file.path.as_os_str()].as_ref();
            file.diff = self.diff_of(file, self.base.get(&file.path), after)?;
        }
        let files = in_order([files, committed].concat());
        Ok(Diff { commits, files })
    }

    /// A version is read from the pool if it has a copy there, and else from the draft.
    pub(super) fn diff_of(
        &self,
        file: &FileChange,
        before: Option<&Node>,
        after: Option<&Node>,
    ) -> io::Result<String> {
        let (path, name) = (&*file.path, Name::new(&file.path).to_string());
        let unshown = |why: &str| Ok(format!("--- a/{name}\n+++ b/{name}\n\\ {why}\n"));
        let mut versions = [before, after].into_iter().filter_map(|it| it?.file());
        if is_gits(path) && !file.runs_later {
            return Ok(String::new());
        } else if self.target.access(path)? == Access::Hidden {
            return unshown("Hidden");
        } else if versions.any(|it| it.stamp.size() > LARGEST_SHOWN) {
            return unshown("Too large to show");
        }
        let content = |node: &Node| match node {
            Node::File(it) if it.copy.is_some() => self.pool.read(it, LARGEST_SHOWN),
            Node::File(_) => read(self.draft.read(path)?, LARGEST_SHOWN).map(Some),
            Node::Link(target) => {
                let target = target.path().as_os_str().as_bytes();
                Ok(Some([b"symlink to ", target, b"\n"].concat()))
            }
            Node::Folder | Node::Special => Ok(None),
        };
        let [old, new] = [before, after].map(|it| it.map_or(Ok(None), content));
        let (old, new) = (old?, new?);
        if old.is_none() && before.and_then(Node::file).is_some() {
            return unshown("Its old content is no longer known");
        }
        let [old, new] = [&old, &new].map(|it| it.as_deref().map(|bytes| (&*name, bytes)));
        let diff = masked_diff(
            old,
            new,
            self.draft.sandbox.secrets(),
            &self.draft.absolute(path),
        );
        Ok(match [before, after].map(|it| Some(it?.file()?.mode)) {
            [Some(old), Some(new)] if old != new => {
                format!("{diff}\\ Mode {old:o} becomes {new:o}\n")
            }
            [None, Some(new)] if new & 0o111 != 0 => format!("{diff}\\ Made executable\n"),
            _ => diff,
        })
    }
}

fn in_order(mut files: Vec<FileChange>) -> Vec<FileChange> {
    files.sort_by(|a, b| (!a.runs_later, &a.path).cmp(&(!b.runs_later, &b.path)));
    files
}

fn is_run_later(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    RUN_LATER.iter().any(
        |pattern| match (pattern.strip_suffix('/'), pattern.split_once('*')) {
            (Some(folder), _) => path.iter().any(|it| it == folder),
            (_, Some((start, end))) => name.strip_prefix(start).is_some_and(|it| it.ends_with(end)),
            _ => name == *pattern,
        },
    )
}

/// Lists `files`, which are in order, under headings.
pub(super) fn list(f: &mut fmt::Formatter<'_>, files: &[FileChange]) -> fmt::Result {
    let (gits, files): (Vec<_>, Vec<_>) = files
        .iter()
        .partition(|it| !it.runs_later && is_gits(&it.path));
    for group in files.chunk_by(|a, b| a.runs_later == b.runs_later) {
        writeln!(
            f,
            "{}",
            if group[0].runs_later {
                "Files that run later:"
            } else {
                "Files:"
            }
        )?;
        group.iter().try_for_each(|it| writeln!(f, "  {it}"))?;
    }
    match gits.len() {
        0 => Ok(()),
        count => writeln!(f, "Changes in nested repositories' own files: {count}"),
    }
}

impl Diff {
    /// Whether there is nothing to apply.
    pub fn is_empty(&self) -> bool {
        self.commits.is_empty() && self.files.is_empty()
    }
}

impl fmt::Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for group in self.commits.chunk_by(|a, b| a.branch == b.branch) {
            writeln!(f, "Commits on {}:", visible(&group[0].branch))?;
            group
                .iter()
                .try_for_each(|it| writeln!(f, "  {:.7} {}", it.id, visible(&it.subject)))?;
        }
        list(f, &self.files)?;
        let mut diffs = self.files.iter().filter(|it| !it.diff.is_empty());
        diffs.try_for_each(|it| write!(f, "\n{}", it.diff))
    }
}

impl fmt::Display for FileChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let action = match self.action {
            Action::Create => "create",
            Action::Change => "change",
            Action::Delete => "delete",
        };
        write!(f, "{action} {}", Name::new(&self.path))
    }
}
