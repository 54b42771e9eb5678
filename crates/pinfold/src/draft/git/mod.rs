//! Commits and refs.
//!
//! The host never runs git in a draft's `.git`. It links the regular files that hold objects and
//! refs into a [`Workshop`] of its own, which has no config, no hooks and no attributes, and works
//! there. What the other side needs goes as a pack, which git hashes and checks as it takes it in.

mod commits;
mod moves;
mod unseen;

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use pinfold_files::Dir;
use pinfold_policy::PathPolicy;
use pinfold_policy::draft::copy_file;
use pinfold_policy::git::hash_length;
use pinfold_sandbox::remove_folder;
use rustix::fs::{AtFlags, FileType, linkat};

pub(super) use self::moves::Moves;
pub(super) use self::unseen::Unseen;
use super::pool::Pool;
use super::side::Side;
use super::sources::GIT;
use super::store::{Scratch, Store};
use super::walk::{self, present};

/// An object's name, in hexadecimal.
type Id = String;

pub(super) const HEAD: &str = "HEAD";

/// The files that say that a merge, a rebase or the like has stopped half way.
const UNFINISHED: [&str; 5] = [
    "MERGE_HEAD",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "rebase-merge",
    "rebase-apply",
];

/// The only settings under which git does something that is not asked of it.
const QUIET: [&str; 4] = [
    "-c",
    "core.hooksPath=/dev/null",
    "-c",
    "core.fsmonitor=false",
];

#[derive(Default)]
pub(super) struct Refs {
    /// Branches, tags and the stash, and `HEAD` if it is on no branch.
    pub(super) all: BTreeMap<String, Id>,
    /// The branch that is checked out, or else `HEAD`.
    pub(super) head: String,
    /// The branches of all worktrees.
    checked_out: HashSet<String>,
    is_unfinished: bool,
}

/// A repository in which git can be run.
pub(super) trait Git {
    fn run(&self, arguments: &[&str], input: &[u8]) -> io::Result<Vec<u8>>;

    fn text(&self, arguments: &[&str]) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&self.run(arguments, &[])?)
            .trim_end()
            .to_owned())
    }

    /// `commit`, or else the empty tree.
    fn or_nothing(&self, commit: Option<&Id>) -> io::Result<Id> {
        let nothing = || self.text(&["hash-object", "-t", "tree", "--stdin"]);
        commit.cloned().map_or_else(nothing, Ok)
    }

    fn refs(&self, git_dir: &Dir) -> io::Result<Refs> {
        let format = "--format=%(objectname) %(refname) %(if)%(worktreepath)%(then)*%(end)";
        let listed = self.text(&[
            "for-each-ref",
            format,
            "refs/heads",
            "refs/tags",
            "refs/stash",
        ])?;
        let mut refs = Refs {
            head: self
                .text(&["symbolic-ref", "-q", HEAD])
                .unwrap_or(HEAD.into()),
            is_unfinished: UNFINISHED.iter().any(|it| git_dir.stat(it).is_ok()),
            ..Refs::default()
        };
        for line in listed.lines() {
            let mut words = line.split(' ').map(str::to_owned);
            if let Some((id, name)) = words.next().zip(words.next()) {
                refs.checked_out
                    .extend(line.ends_with(" *").then(|| name.clone()));
                refs.all.insert(name, id);
            }
        }
        if refs.head == HEAD {
            let tip = self.text(&["rev-parse", "-q", "--verify", "HEAD^{commit}"]);
            refs.all.extend(tip.map(|it| (HEAD.into(), it)));
        }
        Ok(refs)
    }
}

/// The workspace's own repository is the user's, and git runs on the host, where no kill of Pinfold
/// leaves its locks behind. In a draft it runs in the sandbox.
impl Git for Side {
    fn run(&self, arguments: &[&str], input: &[u8]) -> io::Result<Vec<u8>> {
        if self.is_draft() {
            let command = crate::Command::new("git")
                .args(QUIET)
                .args(arguments)
                .input(input);
            let output = self.sandbox.run(command).map_err(io::Error::other)?;
            return checked(
                arguments,
                output.status.success(),
                output.stdout,
                &output.stderr,
            );
        }
        let (policy, repository) = (
            self.policy(),
            self.repository().ok_or(io::ErrorKind::NotFound)?,
        );
        let mut git = command(&policy, &repository.git_dir)?;
        // With no files to look at, it has no reason to run a filter.
        let nowhere = policy
            .held_folder()
            .and_then(Path::parent)
            .filter(|it| it.is_dir());
        git.env("GIT_WORK_TREE", nowhere.unwrap_or(&repository.git_dir));
        output(git, arguments, input)
    }
}

/// A bare repository that has the workspace's objects, and those of the drafts that it has taken.
pub(super) struct Workshop {
    scratch: Scratch,
    dir: Dir,
    policy: Arc<PathPolicy>,
    /// The workspace's objects.
    objects: Option<Dir>,
    is_sha256: bool,
}

impl Git for Workshop {
    fn run(&self, arguments: &[&str], input: &[u8]) -> io::Result<Vec<u8>> {
        output(command(&self.policy, &self.scratch.0)?, arguments, input)
    }
}

impl Workshop {
    /// `target` is the side that drafts are applied to.
    pub(super) fn new(store: &Store, pool: &Pool, target: &Side) -> io::Result<Self> {
        let (scratch, repository) = (store.scratch(pool)?, target.repository());
        let dir = Dir::open(&scratch.0)?;
        dir.create_dirs("objects/info", 0o700)?;
        let is_sha256 = repository.as_ref().is_some_and(|it| hash_length(it) == 32);
        let common = repository
            .filter(|_| !target.is_draft())
            .map(|it| it.common_dir);
        let objects = common.map(|it| pinfold_policy::resolve(&it.join("objects")));
        if let Some(objects) = &objects {
            // By a link, since the list cannot hold every name.
            std::os::unix::fs::symlink(objects, scratch.0.join("lent"))?;
            fs::write(scratch.0.join("objects/info/alternates"), "../lent\n")?;
        }
        Ok(Self {
            objects: objects.map(Dir::open).transpose()?,
            policy: target.policy(),
            is_sha256,
            scratch,
            dir,
        })
    }

    /// The refs of `side`. Their objects are here from then on.
    pub(super) fn refs_of(&self, side: &Side) -> io::Result<Refs> {
        match side.repository() {
            _ if side.is_draft() => self.take(&side.top),
            Some(repository) => side.refs(&Dir::open(repository.git_dir)?),
            None => Ok(Refs::default()),
        }
    }

    /// As that, for the draft whose tree is `top`. One that has lost its repository has none.
    pub(super) fn take(&self, top: &Dir) -> io::Result<Refs> {
        let git_dir = present(top.dir(GIT))?.filter(|it| it.read(HEAD).is_ok());
        for name in [HEAD, "packed-refs", "shallow", "refs", "reftable"] {
            remove_folder(&self.scratch.0.join(name));
            (git_dir.iter()).try_for_each(|from| self.copy(from, name.as_ref()))?;
        }
        self.dir.create_dirs("refs", 0o700)?;
        let tables = present(fs::read(self.scratch.0.join("reftable/tables.list")))?;
        if tables.as_ref().is_some_and(|it| it.contains(&b'/')) {
            return Err(io::Error::other("its list of reftables leads elsewhere"));
        }
        let config = [
            "[core]\nrepositoryformatversion = 1\nbare = true\n[extensions]\n",
            if self.is_sha256 {
                "objectformat = sha256\n"
            } else {
                ""
            },
            if tables.is_some() {
                "refstorage = reftable\n"
            } else {
                ""
            },
        ];
        fs::write(self.scratch.0.join("config"), config.concat())?;
        let Some(git_dir) = git_dir else {
            return fs::write(self.scratch.0.join(HEAD), "ref: refs/heads/none\n")
                .map(|()| Refs::default());
        };
        self.take_objects(&git_dir)?;
        self.refs(&git_dir).map_err(|why| {
            let advice =
                "undo that in the draft, or apply only its files by giving `.` as the path";
            io::Error::other(format!("its repository is damaged; {advice} ({why})"))
        })
    }

    /// Copies the regular files at and beneath `top`.
    fn copy(&self, from: &Dir, top: &Path) -> io::Result<()> {
        let mut due = vec![top.to_owned()];
        while let Some(path) = due.pop() {
            match present(from.stat(&path))?.map(|it| FileType::from_raw_mode(it.st_mode)) {
                Some(FileType::Directory) => {
                    self.dir.create_dirs(&path, 0o700)?;
                    due.extend(from.dir(&path)?.entries()?.iter().map(|it| path.join(it)));
                }
                Some(FileType::RegularFile) => {
                    let file = present(from.read(&path))?;
                    file.map(|it| copy_file(&it, self.dir.as_fd(), &path))
                        .transpose()?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn take_objects(&self, git_dir: &Dir) -> io::Result<()> {
        let folders = (0..=u8::MAX)
            .map(|it| format!("{it:02x}"))
            .chain(["pack".into()]);
        for name in folders {
            let path = PathBuf::from("objects").join(&name);
            let Some(from) = present(git_dir.dir(&path))? else {
                continue;
            };
            let known = self
                .objects
                .as_ref()
                .and_then(|it| it.dir(&name).and_then(|it| it.entries()).ok());
            let known = HashSet::<_>::from_iter(known.unwrap_or_default());
            let holds_objects = |file: &Path| match file.extension() {
                Some(ending) => ending == "pack" || ending == "idx",
                None => name != "pack",
            };
            for (file, _) in walk::list(&from)? {
                if known.contains(&file) || !holds_objects(file.as_ref()) {
                    continue;
                }
                let to = self.dir.create_dirs(&path, 0o700)?;
                // Judged once it is here, where no command can swap it.
                if linkat(&from, &file, &to, &file, AtFlags::empty()).is_ok()
                    && !FileType::from_raw_mode(to.stat(&file)?.st_mode).is_file()
                {
                    to.remove_file(file)?;
                }
            }
        }
        Ok(())
    }
}

/// The user's git, with none of the user's variables or global settings.
fn command(policy: &PathPolicy, git_dir: &Path) -> io::Result<Command> {
    let mut git = policy.host_command("git")?;
    git.env_clear().env("GIT_DIR", git_dir).envs([
        ("GIT_CONFIG_NOSYSTEM", "1"),
        ("GIT_ATTR_NOSYSTEM", "1"),
        ("GIT_NO_REPLACE_OBJECTS", "1"),
        // A partial clone would fetch what it lacks.
        ("GIT_NO_LAZY_FETCH", "1"),
        ("GIT_ALLOW_PROTOCOL", ""),
    ]);
    git.args(QUIET).process_group(0);
    Ok(git)
}

fn output(mut git: Command, arguments: &[&str], input: &[u8]) -> io::Result<Vec<u8>> {
    git.args(arguments).stdin(Stdio::piped());
    let mut child = git.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let stdin = child.stdin.take().filter(|_| !input.is_empty());
    let output = std::thread::scope(|scope| {
        if let Some(mut stdin) = stdin {
            std::thread::Builder::new().spawn_scoped(scope, move || stdin.write_all(input))?;
        }
        child.wait_with_output()
    })?;
    checked(
        arguments,
        output.status.success(),
        output.stdout,
        &output.stderr,
    )
}

fn checked(
    arguments: &[&str],
    succeeded: bool,
    stdout: Vec<u8>,
    stderr: &[u8],
) -> io::Result<Vec<u8>> {
    let complaint = String::from_utf8_lossy(stderr);
    let complaint = crate::visible(complaint.lines().next().unwrap_or_default());
    let failure = || io::Error::other(format!("git {} failed: {complaint}", arguments[0]));
    succeeded.then_some(stdout).ok_or_else(failure)
}
