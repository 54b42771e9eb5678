//! The private home under Seatbelt, with symlinks to the user's toolchains. It has caches of its own.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use pinfold_policy::compat::{install_folders, java_folders};
use pinfold_policy::{MountKind, PathPolicy};

use crate::Result;
use crate::error::Step;
use crate::home::{self, Home};

/// Returns the home and its path. It keeps places for the `settings`.
pub(super) fn open(
    policy: &PathPolicy,
    runtime_dir: &Path,
    settings: &[(PathBuf, PathBuf)],
) -> Result<(Home, PathBuf)> {
    let (mut home, path) = Home::linked(policy, runtime_dir)?;
    let provided = policy.provided().iter();
    let tools = provided.filter(|it| it.kind != MountKind::Cache);
    let roots = policy.roots().iter().map(|root| &root.path);
    let links = tools.map(|it| &it.path).chain(roots).filter_map(|target| {
        let below = target.strip_prefix(home.real()?).ok()?;
        Some((below.to_owned(), target))
    });
    let mut links = Vec::from_iter(links);
    links.sort_unstable();
    let places = settings
        .iter()
        .map(|(path, _)| home::twin(home.real(), path));
    let names = links
        .iter()
        .map(|(name, _)| name.clone())
        .chain(places)
        .collect();
    home.claim(names)?;
    let folder = home::open_folder(&path).step("open the private home")?;
    for (name, target) in links {
        // It fails where a link above covers it already, or a command has taken the name.
        let _ = home::link(&folder, &name, target);
    }
    home.populate(folder, policy)?;
    Ok((home, path))
}

/// Leads each of the `settings` to this sandbox's copy. Another's may have been there, and gone.
pub(super) fn link_settings(
    home: &Home,
    path: &Path,
    settings: &[(PathBuf, PathBuf)],
) -> Result<()> {
    let folder = home::open_folder(path).step("open the private home")?;
    for (named, copy) in settings {
        // It fails where a link above leads to the host's folder.
        let _ = home::force_link(&folder, &home::twin(home.real(), named), copy);
    }
    Ok(())
}

/// Moves `HOME`, and unsets what would lead a tool to write in the user's own folders.
pub(super) fn variables(
    home: &Path,
    env: &[(OsString, OsString)],
    policy: &PathPolicy,
) -> Vec<(OsString, OsString)> {
    let leads_astray = |name: &str, folder: &Path| {
        let provided = policy.provided().iter();
        let mut caches = provided.filter(|it| it.kind == MountKind::Cache);
        let is_for_writing = matches!(name, "TEMP" | "TMP" | "XDG_RUNTIME_DIR")
            || (name.starts_with("XDG_") && name.ends_with("_HOME"))
            || caches.any(|cache| cache.path.starts_with(folder));
        is_for_writing && !policy.judge_for_commands(folder).access.can_write()
    };
    let unset = env.iter().filter(|(name, value)| {
        Path::new(value).is_absolute()
            && leads_astray(&name.to_string_lossy(), &policy.resolve(value))
    });
    let unset = unset.map(|(name, _)| (name.clone(), OsString::new()));
    let moved = unset.chain([("HOME".into(), home.into())]);
    (moved.chain(java_folders(env, home)))
        .chain(install_folders(env, policy, home))
        .collect()
}
