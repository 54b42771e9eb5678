//! Reads a repository's refs and objects through the user's git.
//!
//! Commands can rewrite any file of the object store, so every object is hashed here, and one that
//! does not match its name counts as missing. Neither plumbing command runs anything that a config
//! names.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{ChildStdin, ChildStdout, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use sha2::{Digest, Sha256};

use super::places::programs;
use crate::PathPolicy;

/// A FIFO in an object's place would keep git waiting for good.
const PATIENCE: Duration = Duration::from_secs(30);

const LARGEST_OBJECT: u64 = 64 << 20;

/// An object's name, in hexadecimal.
pub(crate) type Id = String;

/// One repository.
#[derive(Clone)]
pub(crate) struct Git {
    program: PathBuf,
    pub(crate) git_dir: PathBuf,
}

/// A git that is running. It is killed when this is dropped, or has lasted too long.
struct Running {
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    _alive: mpsc::Sender<()>,
}

pub(crate) struct Objects {
    git: Running,
    /// What each tree has at a path.
    entries: HashMap<(Id, PathBuf), Option<TreeEntry>>,
}

pub(crate) struct Commit {
    pub(crate) tree: Id,
    pub(crate) parents: Vec<Id>,
    /// In seconds since 1970, as its committer claims.
    pub(crate) time: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct TreeEntry {
    pub(crate) mode: u32,
    pub(crate) id: Id,
}

impl Git {
    /// Fails unless the user has a git that no command can have replaced.
    pub(crate) fn new(policy: &PathPolicy, git_dir: &Path) -> io::Result<Self> {
        let programs = programs(policy.variables());
        let program = (programs.filter_map(|git| policy.resolve_unplanted(&git)))
            .find(|git| !policy.judge_for_commands(git).access.can_write());
        Ok(Self {
            program: program.ok_or_else(|| io::Error::other("git is not on PATH"))?,
            git_dir: git_dir.to_owned(),
        })
    }

    /// Each ref's object and name, and whether it is checked out.
    pub(crate) fn refs(&self) -> io::Result<Vec<(Id, String, bool)>> {
        let format = "--format=%(objectname) %(refname) %(if)%(worktreepath)%(then)*%(end)";
        let mut command = self.command(&["for-each-ref", format]);
        let (running, status) = start(&mut command)?;
        let mut text = Vec::new();
        let Running { output, _alive, .. } = running;
        output.take(LARGEST_OBJECT).read_to_end(&mut text)?;
        drop(_alive);
        if status.recv() != Ok(true) {
            return Err(io::Error::other("git cannot list the refs"));
        }
        let text = String::from_utf8_lossy(&text);
        let refs = text.lines().filter_map(|line| {
            let mut words = line.split(' ').map(str::to_owned);
            Some((words.next()?, words.next()?, line.ends_with(" *")))
        });
        Ok(refs.collect())
    }

    pub(crate) fn objects(&self) -> io::Result<Objects> {
        let (git, _) = start(&mut self.command(&["cat-file", "--batch"]))?;
        let entries = HashMap::new();
        Ok(Objects { git, entries })
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command.args(arguments).current_dir("/").env_clear();
        command.env("GIT_DIR", &self.git_dir).envs([
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("GIT_NO_REPLACE_OBJECTS", "1"),
            // A partial clone would fetch what it lacks.
            ("GIT_NO_LAZY_FETCH", "1"),
            ("GIT_ALLOW_PROTOCOL", ""),
        ]);
        command
    }
}

/// Also returns where to hear, once the process has been let go, whether it succeeded.
fn start(command: &mut Command) -> io::Result<(Running, mpsc::Receiver<bool>)> {
    let command = command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.stderr(Stdio::null()).spawn()?;
    let streams = child.stdin.take().zip(child.stdout.take());
    let (input, output) = streams.ok_or(io::ErrorKind::BrokenPipe)?;
    let ((alive, dropped), (report, status)) = (mpsc::channel::<()>(), mpsc::channel());
    std::thread::Builder::new().spawn(move || {
        let _ = dropped.recv_timeout(PATIENCE);
        // Its output ends only as it exits, and by then its status is fixed.
        let _ = child.kill();
        let _ = report.send(child.wait().is_ok_and(|status| status.success()));
    })?;
    let running = Running {
        input,
        output: BufReader::new(output),
        _alive: alive,
    };
    Ok((running, status))
}

impl Objects {
    /// The commit that an id or a ref names, with its id. A tag is not followed.
    pub(crate) fn commit(&mut self, name: &str) -> Option<(Id, Commit)> {
        let (id, text) = self.read(name, "commit")?;
        let text = String::from_utf8_lossy(&text);
        let headers = text.lines().take_while(|line| !line.is_empty());
        let values = |name| headers.clone().filter_map(move |it| it.strip_prefix(name));
        let time = values("committer ").next()?.rsplit(' ').nth(1);
        let commit = Commit {
            tree: values("tree ").next()?.into(),
            parents: values("parent ").map(Into::into).collect(),
            time: time.and_then(|it| it.parse().ok()).unwrap_or(0),
        };
        Some((id, commit))
    }

    /// What `tree` has at `path`. The outer `None` says that it cannot be read.
    pub(crate) fn entry(&mut self, tree: &str, path: &Path) -> Option<Option<TreeEntry>> {
        let key = (tree.to_owned(), path.to_owned());
        if let Some(known) = self.entries.get(&key) {
            return Some(known.clone());
        }
        let mut names = path.iter();
        let (name, (_, listing)) = (names.next()?, self.read(tree, "tree")?);
        let entry = match (
            find(&listing, name.as_bytes(), tree.len() / 2)?,
            names.as_path(),
        ) {
            (entry, rest) if rest.as_os_str().is_empty() => entry,
            (Some(TreeEntry { mode: 0o40000, id }), rest) => self.entry(&id, rest)?,
            _ => None,
        };
        self.entries.insert(key, entry.clone());
        Some(entry)
    }

    fn read(&mut self, name: &str, kind: &str) -> Option<(Id, Vec<u8>)> {
        let Running { input, output, .. } = &mut self.git;
        name.bytes()
            .all(|it| it.is_ascii_alphanumeric())
            .then_some(())?;
        input.write_all(format!("{name}\n").as_bytes()).ok()?;
        let mut header = String::new();
        output.read_line(&mut header).ok()?;
        let [id, found, size] = header.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        let size = size.parse::<u64>().ok()?;
        let mut body = output.take(size.checked_add(1)?);
        if found != kind || size > LARGEST_OBJECT {
            return io::copy(&mut body, &mut io::sink()).ok().and(None);
        }
        let mut content = Vec::new();
        body.read_to_end(&mut content).ok()?;
        content.pop();
        let is_asked = name == id || name == "HEAD";
        (is_asked && id_of(kind, &content, id.len()) == id).then(|| (id.into(), content))
    }
}

/// The name of an object, in a repository whose names have `digits` digits.
pub fn id_of(kind: &str, content: &[u8], digits: usize) -> String {
    let object = [format!("{kind} {}\0", content.len()).as_bytes(), content].concat();
    match digits {
        64 => hex(&Sha256::digest(object)),
        _ => sha1_smol::Sha1::from(object).digest().to_string(),
    }
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The entry `wanted` of a tree object. The outer `None` says that it is malformed.
fn find(mut tree: &[u8], wanted: &[u8], id_length: usize) -> Option<Option<TreeEntry>> {
    while !tree.is_empty() {
        let head = tree.split_off(..tree.iter().position(|&byte| byte == 0)?)?;
        let id = &tree.split_off(..=id_length)?[1..];
        let (mode, name) = head.split_at(head.iter().position(|&byte| byte == b' ')?);
        if name[1..] == *wanted {
            let mode = u32::from_str_radix(str::from_utf8(mode).ok()?, 8).ok()?;
            return Some(Some(TreeEntry { mode, id: hex(id) }));
        }
    }
    Some(None)
}
