//! Finds the workspace's credential files, and notices when they change.
//!
//! Nothing is listed before there is something to mask. From then on each call looks again at the
//! known files, at the folders that it names, and at a few of the other folders in turn.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::ffi::OsString;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Instant;

use super::Secrets;
use crate::disk::Stamp;
use crate::{Access, PathPolicy, Paths, folder, is_shortage, lock};

/// How many folders a call lists ahead or looks at again: at least the first number, and one more
/// for each millisecond since the last call. That costs about a thousandth of the time.
const FEWEST_FOLDERS: usize = 32;
const MOST_FOLDERS: usize = 2048;

/// Past this, only the folders that a call names are listed.
const LARGEST_TREE: usize = 200_000;

const MOST_NAMED: usize = 16;

/// A folder with one of these is a tool's own, as `node_modules` is.
const GENERATED_MARKS: &[&str] = &["CACHEDIR.TAG", "pyvenv.cfg"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Extent {
    Nearby,
    All,
}

pub(super) struct Discovery {
    paths: Paths,
    state: Mutex<State>,
}

struct State {
    /// Shallowest first.
    unlisted: VecDeque<PathBuf>,
    folders: BTreeMap<OsString, Folder>,
    /// The folder that was looked at again last.
    turn: OsString,
    /// Each with the stamp of the file that it leads to, once that has been read.
    files: HashMap<PathBuf, Option<(PathBuf, Stamp)>>,
    last_run: Instant,
}

struct Folder {
    stamp: Stamp,
    /// Its folders are listed too. Otherwise it is known only because a call named it.
    descends: bool,
}

impl Discovery {
    pub(super) fn new(paths: Paths) -> Self {
        let state = State {
            unlisted: [paths.current().workspace().to_owned()].into(),
            folders: BTreeMap::new(),
            turn: OsString::new(),
            files: HashMap::new(),
            last_run: Instant::now(),
        };
        let state = Mutex::new(state);
        Self { paths, state }
    }

    /// The folder that a command starts in, and the words of it that may be files, resolved.
    pub(super) fn named_in(&self, command: &str, cwd: &Path) -> Vec<PathBuf> {
        let words = command.split(|c: char| c.is_whitespace() || "\"'`;|&()<>=".contains(c));
        let words = words.filter(|it| it.contains(['.', '/']) || it.ends_with("credentials"));
        let policy = self.paths.current();
        let kept = |path: &Path| policy.kept(path).into_owned();
        let paths = words.take(MOST_NAMED).map(|word| kept(&cwd.join(word)));
        let paths = paths
            .filter(|path| path.exists())
            .map(|path| crate::resolve(&path));
        paths.chain([kept(cwd)]).collect()
    }

    /// Every credential file, as it is named.
    pub(super) fn all_files(&self, secrets: &Secrets) -> std::io::Result<BTreeSet<PathBuf>> {
        self.run(secrets, &[], Extent::All);
        let state = lock(&self.state);
        match state.folders.len() < LARGEST_TREE {
            true => Ok(state.files.keys().cloned().collect()),
            false => Err(std::io::Error::other(format!(
                "it has over {LARGEST_TREE} folders. Choose a narrower one, or pass --reveal ."
            ))),
        }
    }

    /// Those that are known after one more look.
    pub(super) fn files_nearby(&self, secrets: &Secrets) -> BTreeSet<PathBuf> {
        self.run(
            secrets,
            &[self.paths.current().workspace().into()],
            Extent::Nearby,
        );
        lock(&self.state).files.keys().cloned().collect()
    }

    pub(super) fn run(&self, secrets: &Secrets, named: &[PathBuf], extent: Extent) {
        let (policy, mut state) = (self.paths.current(), lock(&self.state));
        let idle = usize::try_from(state.last_run.elapsed().as_millis()).unwrap_or(usize::MAX);
        let share = idle.saturating_add(FEWEST_FOLDERS).min(MOST_FOLDERS);
        let mut search = Search {
            state: &mut state,
            secrets,
            policy: &policy,
        };
        search.take_turns(share);
        search.list_ahead(match extent {
            Extent::Nearby => FEWEST_FOLDERS,
            Extent::All => usize::MAX,
        });
        let mut done = HashSet::new();
        for path in named {
            if secrets.learns_from(path) {
                search.state.files.entry(path.clone()).or_default();
            }
            let is_inside =
                |it: &&Path| policy.roots().iter().any(|root| it.starts_with(&root.path));
            for folder in path
                .ancestors()
                .take_while(|it| is_inside(it) && done.insert(*it))
            {
                search.look_at(folder, false);
            }
        }
        search.read_files();
        state.last_run = Instant::now();
    }
}

struct Search<'a> {
    state: &'a mut State,
    secrets: &'a Secrets,
    policy: &'a PathPolicy,
}

impl Search<'_> {
    fn take_turns(&mut self, count: usize) {
        let State { folders, turn, .. } = &*self.state;
        let later = folders.range::<OsString, _>((Bound::Excluded(turn), Bound::Unbounded));
        let due = later.chain(folders).take(count.min(folders.len()));
        for folder in Vec::from_iter(due.map(|(path, _)| path.clone())) {
            self.look_at(folder.as_ref(), false);
            self.state.turn = folder;
        }
    }

    fn list_ahead(&mut self, count: usize) {
        for _ in 0..count {
            match self.state.unlisted.pop_front() {
                Some(folder) if self.state.folders.len() < LARGEST_TREE => {
                    self.look_at(&folder, true)
                }
                _ => break,
            }
        }
    }

    /// Lists a folder, unless it is as it was.
    fn look_at(&mut self, path: &Path, descends: bool) {
        let known = self.state.folders.get(path.as_os_str());
        if known.is_some_and(|it| (it.descends || !descends) && !it.stamp.is_stale(path)) {
            return;
        }
        let descends = descends || known.is_some_and(|it| it.descends);
        let mut stamp = Stamp::of(path);
        match self.list(path) {
            Ok(children) if descends => self.state.unlisted.extend(children),
            Ok(_) => {}
            Err(cause) if is_shortage(&cause) => stamp = Stamp::STALE,
            Err(cause) if cause.kind() == std::io::ErrorKind::PermissionDenied => {}
            Err(_) => {
                self.state.folders.remove(path.as_os_str());
                return;
            }
        }
        (self.state.folders).insert(path.into(), Folder { stamp, descends });
    }

    /// Notes the credential files in a folder, and returns the new folders in it.
    fn list(&mut self, folder: &Path) -> std::io::Result<Vec<PathBuf>> {
        let (mut children, mut is_generated) = (Vec::new(), false);
        if !self.may_read(folder, true) {
            return Ok(children);
        }
        for entry in folder.read_dir()? {
            let entry = entry?;
            let (name, mut path) = (entry.file_name(), entry.path());
            is_generated |= GENERATED_MARKS.iter().any(|mark| name == *mark);
            if name == ".git" {
                path.push("config");
            } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                let known = self.state.folders.get(path.as_os_str());
                if name != "node_modules" && !known.is_some_and(|it| it.descends) {
                    children.push(path);
                }
                continue;
            }
            if self.secrets.is_worth_reading(&path) {
                // A symlink may lead elsewhere now.
                let is_link = entry.file_type().is_ok_and(|kind| kind.is_symlink());
                self.state
                    .files
                    .entry(path)
                    .or_default()
                    .take_if(|_| is_link);
            }
        }
        Ok(if is_generated { Vec::new() } else { children })
    }

    fn read_files(&mut self) {
        let mut files = std::mem::take(&mut self.state.files);
        files.retain(|path, read| {
            if read
                .as_ref()
                .is_some_and(|(target, stamp)| !stamp.is_stale(target))
            {
                return true;
            }
            let target = crate::resolve(path);
            let stamp = Stamp::of(&target);
            if !self.may_read(&target, false) {
                return false;
            }
            match folder::read(&target, Secrets::LARGEST_FILE) {
                Ok(bytes) => self.secrets.learn_bytes(path, &bytes),
                Err(cause) if is_shortage(&cause) => return true,
                Err(_) if !path.is_symlink() && !path.exists() => return false,
                Err(_) => {}
            }
            *read = Some((target, stamp));
            true
        });
        self.state.files = files;
    }

    /// What the model cannot read, the host does not read for it either.
    fn may_read(&self, resolved: &Path, is_dir: bool) -> bool {
        let access = self.policy.access(resolved, is_dir);
        // Commands read a copy of this one, which has its other secrets.
        matches!(access, Access::ReadOnly | Access::ReadWrite) || self.policy.has_copy(resolved)
    }
}
