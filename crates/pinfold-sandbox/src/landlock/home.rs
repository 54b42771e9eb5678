//! The private home with no mounts: `HOME` moves there, and symlinks lead to the host's toolchains
//! and caches.
//!
//! When a command writes through a link to a cache, the link is replaced: a folder by a folder of
//! links, a file by a copy. So only what is changed is ever copied. In a home that lasts, such a
//! folder falls behind the host's, so each start links what the host has added.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Mutex;

use pinfold_policy::compat::{
    install_folders, java_folders, moved_folders, toolchain_folders, unwritable_scratch,
};
use pinfold_policy::{Access, MountKind, PathPolicy, Rule};
use rustix::fs::{AtFlags, Dir, Mode, OFlags, RenameFlags, Timespec, Timestamps, UTIME_NOW};
use rustix::io::{Errno, Result};

use crate::driver::Context;
use crate::error::Step;
use crate::helper::folder;
use crate::home::{self, random_name};
use crate::monitor::errno;
use crate::{exact, lock};

/// Beside the home: the host's path of each folder that has been copied, and a NUL. Its time of
/// modification is when they were last brought up to date.
const COPIED: &str = "copied";

/// Each start looks at every folder on that list. Past this size, only those near a cache's top are
/// added, and in the others a download that the host makes later is made again.
const LONGEST_LIST: u64 = 24 << 10;
const NEAR_THE_TOP: usize = 2;

pub(super) struct Home {
    path: PathBuf,
    /// The user's, resolved.
    real: Option<PathBuf>,
    shared: Mutex<home::Home>,
}

impl Home {
    pub(super) fn new(runtime_dir: &Path, policy: &PathPolicy) -> crate::Result<Self> {
        let (shared, path) = home::Home::linked(policy, runtime_dir)?;
        Ok(Self {
            path,
            real: shared.real().map(Path::to_owned),
            shared: shared.into(),
        })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn real(&self) -> Option<&Path> {
        self.real.as_deref()
    }

    pub(super) fn holds(&self, path: &Path) -> bool {
        path.starts_with(&self.path)
    }

    /// What stands in for the host's resolved `path`.
    pub(super) fn twin(&self, path: &Path) -> PathBuf {
        self.path.join(home::twin(self.real(), path))
    }

    /// Whether anything stands in for the host's `path`.
    pub(super) fn has(&self, path: &Path) -> bool {
        exact::open(&self.twin(path), OFlags::PATH, Mode::empty()).is_ok()
    }

    /// Makes an empty file stand in for the host's `path`.
    pub(super) fn touch(&self, path: &Path) -> Result<()> {
        let place = home::twin(self.real(), path);
        home::create(&exact::folder(&self.path)?, &place, io::empty())
    }

    pub(super) fn settle(&self, context: &Context, policy: &PathPolicy) {
        lock(&self.shared).settle(context, policy, &self.path);
    }

    /// The variables that lead programs here. An empty value removes one.
    pub(super) fn variables(
        &self,
        env: &[(OsString, OsString)],
        policy: &PathPolicy,
    ) -> Vec<(OsString, OsString)> {
        let unset = unwritable_scratch(env, policy).map(|name| (name.into(), OsString::new()));
        let mut variables = Vec::from_iter(unset);
        // A home folder that is inside a root is wanted as it is.
        let is_in_a_root = |real: &Path| policy.roots().iter().any(|it| real.starts_with(&it.path));
        if !self.real().is_some_and(is_in_a_root) {
            variables.push(("HOME".into(), self.path().into()));
            let moved = moved_folders(env, policy);
            variables.extend(moved.map(|(name, folder)| (name.into(), self.twin(&folder).into())));
            variables.extend(
                self.real
                    .iter()
                    .flat_map(|real| toolchain_folders(env, policy, real)),
            );
            variables.extend(java_folders(env, &self.path));
            variables.extend(install_folders(env, policy, &self.path));
        }
        variables
    }

    /// Links what commands may reach in the user's home, and in the `moved` folders. Each of the
    /// `settings` is a path there, and where its link has to lead.
    pub(super) fn populate(
        &self,
        policy: &PathPolicy,
        moved: &[PathBuf],
        mut settings: Vec<(PathBuf, PathBuf)>,
    ) -> crate::Result<()> {
        let provided = policy
            .provided()
            .iter()
            .filter(|it| it.kind != MountKind::System);
        let roots = policy.roots().iter().map(|root| &root.path);
        let mut wanted: Vec<_> = provided.map(|it| &it.path).chain(roots).collect();
        let folders = || moved.iter().chain(&self.real);
        wanted.retain(|path| folders().any(|folder| path.starts_with(folder)));
        wanted.sort_unstable();
        settings.retain(|(path, _)| folders().any(|folder| path.starts_with(folder)));
        let place = |target: &&PathBuf| home::twin(self.real(), target);
        let mut shared = lock(&self.shared);
        let names = wanted
            .iter()
            .copied()
            .chain(settings.iter().map(|it| &it.0));
        shared.claim(names.map(|it| place(&it)).collect())?;
        let top = exact::folder(&self.path).step("open the private home")?;
        let copied = self.catch_up(policy).unwrap_or_default();
        for target in wanted {
            // It fails where a link above covers it already, or the name is taken.
            if home::link(&top, &place(&target), target) == Err(Errno::EXIST)
                && !copied.contains(target)
            {
                self.merge(policy, target);
            }
        }
        for (path, target) in &settings {
            // It fails where a link above leads to the host's folder, which serves as well.
            let _ = home::force_link(&top, &place(&path), target);
        }
        shared.populate(top, policy)
    }

    fn list(&self) -> io::Result<File> {
        let flags = OFlags::RDWR | OFlags::APPEND | OFlags::CREATE | OFlags::NONBLOCK;
        let path = self.path.with_file_name(COPIED);
        Ok(exact::open(&path, flags, Mode::RUSR | Mode::WUSR)?.into())
    }

    /// Puts a folder that has been copied on the list.
    fn remember(&self, policy: &PathPolicy, folder: &Path) -> io::Result<()> {
        let cache = policy.judge_for_commands(folder).origin;
        let depth = folder.iter().count().saturating_sub(cache.iter().count());
        let mut list = self.list()?;
        let before = list.metadata()?;
        if depth <= NEAR_THE_TOP || before.len() < LONGEST_LIST {
            list.write_all(&[folder.as_os_str().as_bytes(), b"\0"].concat())?;
            list.set_modified(before.modified()?)?;
        }
        Ok(())
    }

    /// Brings the copied folders up to date, and returns them.
    fn catch_up(&self, policy: &PathPolicy) -> io::Result<Vec<PathBuf>> {
        let (mut list, mut names) = (self.list()?, Vec::new());
        let last = list.metadata()?;
        // By the clock that the kernel stamps files with.
        let now = Timespec {
            tv_sec: 0,
            tv_nsec: UTIME_NOW,
        };
        rustix::fs::futimens(
            &list,
            &Timestamps {
                last_access: now,
                last_modification: now,
            },
        )?;
        list.read_to_end(&mut names)?;
        let names = names.split(|&byte| byte == 0).filter(|it| !it.is_empty());
        let copied = Vec::from_iter(names.map(|name| PathBuf::from(OsStr::from_bytes(name))));
        let since = (last.mtime(), last.mtime_nsec());
        let is_new = |path: &Path| {
            let found = path.symlink_metadata();
            found.map_or(true, |it| (it.ctime(), it.ctime_nsec()) >= since)
        };
        for folder in copied.iter().filter(|folder| is_new(folder)) {
            // What is older and missing, a command has removed.
            self.link_entries(policy, folder, is_new);
            self.unlink_dangling(folder);
        }
        Ok(copied)
    }

    /// Adds the host's cache to a folder that commands made before the host had it.
    fn merge(&self, policy: &PathPolicy, folder: &Path) {
        if exact::folder(&self.twin(folder)).is_ok()
            && exact::folder(folder).is_ok()
            && policy.judge_for_commands(folder).rule == Rule::Cache
        {
            let _ = self.remember(policy, folder);
            let taken = self.link_entries(policy, folder, |_| true);
            taken.iter().for_each(|below| self.merge(policy, below));
        }
    }

    /// Links the entries of the host's `folder` that are `wanted`. Returns those whose name is taken.
    fn link_entries(
        &self,
        policy: &PathPolicy,
        folder: &Path,
        wanted: impl Fn(&Path) -> bool,
    ) -> Vec<PathBuf> {
        let Ok(twin) = exact::folder(&self.twin(folder)) else {
            return Vec::new();
        };
        let entries = folder.read_dir().into_iter().flatten().flatten();
        let is_taken = |entry: &std::fs::DirEntry| {
            let target = entry.path();
            wanted(&target)
                && policy.judge_for_commands(&target).rule == Rule::Cache
                && rustix::fs::symlinkat(&target, &twin, entry.file_name()) == Err(Errno::EXIST)
        };
        entries.filter(is_taken).map(|entry| entry.path()).collect()
    }

    /// Removes the links to what the host has removed from its `folder`.
    fn unlink_dangling(&self, folder: &Path) {
        let Ok(twin) = exact::open(&self.twin(folder), OFlags::DIRECTORY, Mode::empty()) else {
            return;
        };
        for entry in Dir::read_from(&twin)
            .into_iter()
            .flatten()
            .map_while(Result::ok)
        {
            let name = entry.file_name();
            let original = folder.join(OsStr::from_bytes(name.to_bytes()));
            let target = rustix::fs::readlinkat(&twin, name, Vec::new());
            if target.is_ok_and(|it| it.as_bytes() == original.as_os_str().as_bytes())
                && original.symlink_metadata().is_err()
            {
                let _ = rustix::fs::unlinkat(&twin, name, AtFlags::empty());
            }
        }
    }

    /// Replaces `link` if it is one of the links to a cache, and says whether it was.
    pub(super) fn copy_up(&self, policy: &PathPolicy, link: &Path, target: &Path) -> Result<bool> {
        let is_plain = target.components().all(|part| part != Component::ParentDir);
        if !self.holds(link) || !is_plain || policy.judge_for_commands(target).rule != Rule::Cache {
            return Ok(false);
        }
        // Copies are made beside the home, out of commands' reach, and by one sandbox at a time.
        let staging = self.path.with_file_name(format!("copy-{}", random_name()));
        let turn = self.list().map_err(errno)?;
        turn.lock().map_err(errno)?;
        let (folder, name) = exact::entry(link)?;
        if rustix::fs::readlinkat(&folder, name, Vec::new()).is_err() {
            // Another has just done it.
            return Ok(true);
        }
        let original = match exact::open(target, OFlags::NONBLOCK, Mode::empty()) {
            Ok(original) => original,
            Err(Errno::NOENT) if link == self.twin(target) => {
                return rustix::fs::unlinkat(folder, name, AtFlags::empty()).map(|()| true);
            }
            Err(_) => return Ok(false),
        };
        let (stage, draft) = exact::entry(&staging)?;
        let copied = copy(policy, original, target, &stage, draft).and_then(|()| {
            rustix::fs::renameat_with(&stage, draft, folder, name, RenameFlags::EXCHANGE)
        });
        folder::remove(&staging);
        copied?;
        if target.is_dir() {
            let _ = self.remember(policy, target);
        }
        Ok(true)
    }
}

/// Makes `draft` a copy of a file, or a folder of links to a folder's entries.
fn copy(
    policy: &PathPolicy,
    original: OwnedFd,
    path: &Path,
    stage: &OwnedFd,
    draft: &OsStr,
) -> Result<()> {
    let stat = rustix::fs::fstat(&original)?;
    let flags = OFlags::NOFOLLOW | OFlags::CLOEXEC;
    if exact::kind(&stat).is_file() {
        let flags = flags | OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
        let copy = rustix::fs::openat(
            stage,
            draft,
            flags,
            Mode::from_raw_mode(stat.st_mode & 0o777),
        )?;
        let copied = io::copy(&mut File::from(original), &mut File::from(copy));
        return copied.map(drop).map_err(errno);
    }
    let entries = Dir::new(original)?;
    rustix::fs::mkdirat(stage, draft, Mode::RWXU)?;
    let copy = rustix::fs::openat(stage, draft, flags | OFlags::DIRECTORY, Mode::empty())?;
    for entry in entries {
        let entry = entry?;
        let name = entry.file_name();
        let target = path.join(OsStr::from_bytes(name.to_bytes()));
        let is_hidden = || policy.access(&target, entry.file_type().is_dir()) == Access::Hidden;
        if name != c"." && name != c".." && !is_hidden() {
            rustix::fs::symlinkat(&target, &copy, name)?;
        }
    }
    Ok(())
}
