//! Where git's files say that its other files are.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{Config, LARGEST_CONFIG};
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

/// The path that a config value names: `~/` is `home`, and a relative one starts at `base`.
pub fn config_path(value: &[u8], base: &Path, home: Option<&Path>) -> PathBuf {
    let path = Path::new(OsStr::from_bytes(value));
    match (path.strip_prefix("~"), home) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => base.join(path),
    }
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
    let mut target = content.strip_prefix(prefix)?;
    while let [rest @ .., b'\n' | b'\r'] = target {
        target = rest;
    }
    let target = target.split(|&byte| byte == 0).next()?;
    Some(
        disk.resolve(&file.parent()?.join(OsStr::from_bytes(target)))
            .path,
    )
}

pub(super) fn configured_work_tree(disk: &mut Disk, git_dir: &Path) -> Option<PathBuf> {
    ["config.worktree", "config"].iter().find_map(|name| {
        let config = Config::parse(disk.read(&git_dir.join(name), LARGEST_CONFIG).ok()??);
        let value = config.matching("core.worktree").last()?.bytes();
        Some(disk.resolve(&config_path(value, git_dir, None)).path)
    })
}
