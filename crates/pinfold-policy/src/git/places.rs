//! Where git's files say that its other files are.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{Config, Key, LARGEST_CONFIG, Repository, write_setting};
use crate::Variables;
use crate::disk::Disk;

const LONGEST_POINTER: u64 = 8192;

/// The system's config and the user's, in the order in which git reads them.
pub fn user_config_files(variables: &Variables) -> Vec<PathBuf> {
    let system = variables.path("GIT_CONFIG_SYSTEM");
    let mut files = vec![system.unwrap_or(Path::new("/etc/gitconfig")).to_owned()];
    if let Some(global) = variables.path("GIT_CONFIG_GLOBAL") {
        files.push(global.to_owned());
    } else {
        let config = variables.folder("XDG_CONFIG_HOME", ".config");
        files.extend(config.map(|folder| folder.join("git/config")));
        files.extend(variables.home().map(|home| home.join(".gitconfig")));
    }
    files
}

/// The settings that the user gives to git through `GIT_CONFIG_COUNT`.
pub(super) fn settings_in_variables(variables: &Variables) -> Config {
    let count = variables.get("GIT_CONFIG_COUNT");
    let count = count
        .and_then(|it| it.to_str()?.parse().ok())
        .unwrap_or(0_usize);
    let pairs = (0..count).map_while(|n| {
        let get = |part| variables.get(format!("GIT_CONFIG_{part}_{n}"));
        Some((get("KEY")?.to_str()?, get("VALUE")?))
    });
    let mut text = Vec::new();
    for (key, value) in pairs {
        let key = Key::named(key.as_bytes());
        write_setting(&mut text, &key, &Some(value.as_bytes().into()));
    }
    Config::parse(text)
}

/// The path that a config value names, as git expands it. A relative one starts at `base`.
pub fn config_path(value: &[u8], base: &Path, variables: &Variables) -> PathBuf {
    let value = value.strip_prefix(b":(optional)").unwrap_or(value);
    let mut halves = value.splitn(2, |&byte| byte == b'/');
    let start = match halves.next().unwrap_or_default() {
        b"~" => variables.home().map(Path::to_owned),
        [b'~', user @ ..] => home_of(user),
        b"%(prefix)" => programs(variables)
            .next()
            .and_then(|git| Some(crate::resolve(&git).parent()?.parent()?.to_owned())),
        _ => None,
    };
    match start {
        Some(start) => start.join(OsStr::from_bytes(halves.next().unwrap_or_default())),
        None => base.join(OsStr::from_bytes(value)),
    }
}

/// Each `git` on the user's `PATH`.
pub(super) fn programs(variables: &Variables) -> impl Iterator<Item = PathBuf> {
    let folders = std::env::split_paths(variables.get("PATH").unwrap_or("/usr/bin".as_ref()));
    let programs = folders.map(|folder| folder.join("git"));
    programs.filter(|git| git.is_absolute() && git.is_file())
}

fn home_of(user: &[u8]) -> Option<PathBuf> {
    let users = std::fs::read("/etc/passwd").ok()?;
    let home = users.split(|&byte| byte == b'\n').find_map(|line| {
        let mut fields = line.split(|&byte| byte == b':');
        (fields.next()? == user).then(|| fields.nth(4))?
    });
    Some(OsStr::from_bytes(home?).into())
}

/// The repository whose work tree holds `path`, as git on the host would find it.
pub(crate) fn repository_of(path: &Path) -> Option<Repository> {
    let disk = &mut Disk::default();
    let mut above = path.ancestors().skip(1);
    let top = above.find(|folder| disk.exists(&folder.join(".git")))?;
    let dot_git = top.join(".git");
    let git_dir = pointer(disk, &dot_git, b"gitdir: ").unwrap_or_else(|| crate::resolve(&dot_git));
    Some(Repository {
        work_tree: Some(top.to_owned()),
        common_dir: common_dir(&git_dir),
        git_dir,
    })
}

/// The top of the work tree that `workspace` is only a part of. Like git, it takes no other user's.
pub fn enclosing_work_tree(workspace: &Path) -> Option<&Path> {
    let owner = |path: &Path| path.symlink_metadata().ok().map(|it| it.uid());
    let mut above = workspace.ancestors();
    let (top, its) = above.find_map(|top| Some((top, owner(&top.join(".git"))?)))?;
    (top != workspace && Some(its) == owner(workspace)).then_some(top)
}

/// How many bytes name an object in `repository`.
pub fn hash_length(repository: &Repository) -> usize {
    let text = crate::folder::read(&repository.common_dir.join("config"), LARGEST_CONFIG);
    let config = Config::parse(text.unwrap_or_default());
    match config.matching("extensions.objectformat").last() {
        Some(format) if format.bytes() == b"sha256" => 32,
        _ => 20,
    }
}

/// Where the refs and objects of `git_dir` are.
pub(crate) fn common_dir(git_dir: &Path) -> PathBuf {
    let named = pointer(&mut Disk::default(), &git_dir.join("commondir"), b"");
    named.unwrap_or_else(|| git_dir.to_owned())
}

/// The `.git` file and the git folder of a linked worktree, given either. Each must name the other.
pub(crate) fn linked_worktree(either: &Path) -> Option<(PathBuf, PathBuf)> {
    let disk = &mut Disk::default();
    let git_dir = pointer(disk, either, b"gitdir: ").unwrap_or_else(|| either.to_owned());
    let dot_git = pointer(disk, &git_dir.join("gitdir"), b"")?;
    (pointer(disk, &dot_git, b"gitdir: ")? == git_dir).then_some((dot_git, git_dir))
}

/// Git's folder for `workspace`, when a `.git` file names one that names the workspace in return.
///
/// Anyone can write that file, so it proves nothing alone. The error holds the folder it names.
pub(crate) fn linked_folder(disk: &mut Disk, workspace: &Path) -> Result<Option<PathBuf>, PathBuf> {
    let dot_git = workspace.join(".git");
    let Some(git_dir) = pointer(disk, &dot_git, b"gitdir: ") else {
        return Ok(None);
    };
    let (folder, names_us) = match pointer(disk, &git_dir.join("commondir"), b"") {
        // Only the common folder's own `worktrees` can vouch for it.
        Some(common) => {
            let vouched = git_dir.parent() == Some(&common.join("worktrees"));
            let back = pointer(disk, &git_dir.join("gitdir"), b"");
            (common, vouched && back == Some(dot_git))
        }
        None => {
            let work_tree = configured_work_tree(disk, &git_dir);
            (git_dir.clone(), work_tree.as_deref() == Some(workspace))
        }
    };
    let mut has = |name| disk.exists(&folder.join(name));
    match names_us && has("HEAD") && has("objects") {
        true => Ok(Some(folder)),
        false => Err(git_dir),
    }
}

/// Where a one-line file such as `commondir` points.
pub(super) fn pointer(disk: &mut Disk, file: &Path, prefix: &[u8]) -> Option<PathBuf> {
    if disk.resolve(file).is_dir() {
        return None;
    }
    let content = disk.read(file, LONGEST_POINTER).ok()??;
    Some(disk.resolve(&target(file, &content, prefix)?).path)
}

/// What the pointer `file` would name if it held `content`.
pub(crate) fn target(file: &Path, content: &[u8], prefix: &[u8]) -> Option<PathBuf> {
    let mut target = content.strip_prefix(prefix)?;
    while let [rest @ .., b'\n' | b'\r'] = target {
        target = rest;
    }
    let target = target.split(|&byte| byte == 0).next()?;
    Some(file.parent()?.join(OsStr::from_bytes(target)))
}

pub(super) fn configured_work_tree(disk: &mut Disk, git_dir: &Path) -> Option<PathBuf> {
    ["config.worktree", "config"].iter().find_map(|name| {
        let config = Config::parse(disk.read(&git_dir.join(name), LARGEST_CONFIG).ok()??);
        let value = config.matching("core.worktree").last()?.bytes();
        Some(disk.resolve(&git_dir.join(OsStr::from_bytes(value))).path)
    })
}
