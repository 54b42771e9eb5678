//! Turns the paths that the user grants into roots, or refuses them.

use std::io;
use std::path::{Path, PathBuf};

use super::toolchains::Toolchains;
use super::{HOME_PROMISE, PathEntry, PathOptions, Root, Rule};
use crate::disk::Disk;
use crate::git::places::{enclosing_work_tree, linked_folder};
use crate::notice::Cause;
use crate::{Error, ErrorKind, Notice, Source, UserDirs};

/// What is settled when the policy is opened, and never looked up again.
#[derive(Debug)]
pub(crate) struct BasePolicy {
    /// With the workspace resolved.
    pub(crate) options: PathOptions,
    pub(crate) roots: Vec<Root>,
    /// The top of the work tree around the workspace, if it was opened.
    pub(crate) whole_repository: Option<PathBuf>,
    pub(crate) toolchains: Toolchains,
    /// Symlinks through which the roots were named.
    pub(crate) links: Vec<PathBuf>,
}

impl BasePolicy {
    pub(crate) fn new(mut options: PathOptions, notices: &mut Vec<Notice>) -> Result<Self, Error> {
        if let Some(draft) = options.draft.clone() {
            draft.adapt(&mut options);
        }
        let mut disk = Disk::default();
        let unusable = |error| {
            bad_root(
                Rule::Workspace,
                &options.workspace,
                &options.workspace_source,
                &error,
            )
        };
        let named = std::path::absolute(&options.workspace).map_err(unusable)?;
        options.workspace = disk.resolve(&named).path;

        let workspace = PathEntry::new(named, options.workspace_source.clone());
        let mut entries = vec![(workspace, Rule::Workspace)];
        entries.extend(
            options
                .writable_roots
                .iter()
                .map(|e| (e.clone(), Rule::WritableRoot)),
        );
        entries.extend(
            options
                .read_roots
                .iter()
                .map(|e| (e.clone(), Rule::ReadRoot)),
        );
        let mut roots = Vec::new();
        let mut links = Vec::new();
        for (entry, rule) in entries {
            roots.push(check(&options, &entry, rule)?);
            links.extend(disk.resolve(&options.workspace.join(entry.path)).links);
        }

        let around = enclosing_work_tree(&options.workspace).zip(options.whole_repository.clone());
        if let Some((top, source)) = &around {
            let entry = |path: &Path| PathEntry::new(path, source.clone());
            roots.push(check(&options, &entry(top), Rule::ReadRoot)?);
            // A symlink could name anyone's repository.
            let dot_git = top.join(".git");
            if dot_git.symlink_metadata().is_ok_and(|it| it.is_dir()) {
                roots.push(check(&options, &entry(&dot_git), Rule::GitFolder)?);
            }
        }
        let whole_repository = around.map(|(top, _)| top.to_owned());
        let work_tree = whole_repository.as_ref().unwrap_or(&options.workspace);
        let is_granted = |folder: &Path| roots.iter().any(|root| folder.starts_with(&root.path));
        match linked_folder(&mut disk, work_tree) {
            Ok(Some(folder)) => {
                let entry = PathEntry::new(folder, Source::BuiltIn);
                roots.push(check(&options, &entry, Rule::GitFolder)?);
            }
            Err(folder) if !is_granted(&folder) => notices.push(Cause::BrokenWorktree.at(folder)),
            _ => {}
        }
        disk.check_complete()?;
        roots.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(Self {
            links: links.iter().map(|(link, _)| link.clone()).collect(),
            toolchains: Toolchains::find(&options, &roots, links)?,
            options,
            roots,
            whole_repository,
        })
    }
}

/// Makes a root of `entry`, if it exists and is safe to open.
pub(crate) fn check(options: &PathOptions, entry: &PathEntry, rule: Rule) -> Result<Root, Error> {
    let named = options.workspace.join(&entry.path);
    let refuse = |error| bad_root(rule, &named, &entry.source, &error);
    if entry.path.as_os_str().is_empty() {
        return Err(refuse(io::Error::other("its path is empty")));
    }
    let path = named.canonicalize().map_err(refuse)?;
    if matches!(rule, Rule::Workspace | Rule::Scratch) && !path.is_dir() {
        return Err(refuse(io::Error::other("it is not a folder")));
    }
    if matches!(rule, Rule::ReadRoot | Rule::WritableRoot)
        && entry.source != Source::BuiltIn
        && let Some(own) = reserved_at(options, &path)
    {
        return Err(refuse(io::Error::other(format!(
            "it would open the agent's own {}, past the copies that it gets. To give it one more \
             file there, add that to `setup` in its profile",
            own.display()
        ))));
    }
    let root = Root {
        writable: rule == Rule::Scratch || (rule != Rule::ReadRoot && !options.no_writable_roots),
        source: entry.source.clone(),
        path,
        rule,
    };
    let accepted = options.accept_loss.iter().any(|name| name == HOME_PROMISE);
    match user_folder_in(options, &root.path).filter(|_| root.writable && !accepted) {
        Some((what, folder)) => Err(Error::new(
            ErrorKind::UnsafeRoot,
            format!(
                "{} {} ({}) holds {what}, {}, where a command could change what later runs outside \
                 the sandbox. Choose a narrower folder, or add \"{HOME_PROMISE}\" to \
                 sandbox.accept_loss in your own settings",
                noun(rule),
                root.path.display(),
                root.source,
                folder.display(),
            ),
        )),
        None => Ok(root),
    }
}

/// The reserved path that a root at the resolved `path` would open, in whole or in part.
pub(crate) fn reserved_at<'o>(options: &'o PathOptions, path: &Path) -> Option<&'o PathBuf> {
    (options.reserved.iter()).find(|it| it.starts_with(path) || path.starts_with(it))
}

fn user_folder_in(options: &PathOptions, root: &Path) -> Option<(&'static str, PathBuf)> {
    let mut folders = Vec::new();
    folders.extend(
        options
            .variables
            .home()
            .map(|home| ("the home folder", home.to_owned())),
    );
    if let Some(dirs) = UserDirs::locate(&options.variables) {
        folders.push(("Pinfold's settings", dirs.config().to_owned()));
        folders.push(("Pinfold's records", dirs.state().to_owned()));
    }
    let mut disk = Disk::default();
    folders.into_iter().find(|(_, folder)| {
        let found = disk.resolve(folder);
        found.path.starts_with(root) || found.links.iter().any(|(link, _)| link.starts_with(root))
    })
}

fn bad_root(rule: Rule, path: &Path, source: &Source, error: &io::Error) -> Error {
    let problem = match error.kind() {
        io::ErrorKind::NotFound => "does not exist".to_owned(),
        _ => format!("cannot be used: {error}"),
    };
    let message = format!("{} {} ({source}) {problem}", noun(rule), path.display());
    Error::new(ErrorKind::BadRoot, message)
}

fn noun(rule: Rule) -> &'static str {
    match rule {
        Rule::Workspace => "the workspace",
        Rule::ReadRoot => "the read root",
        Rule::Scratch => "the temporary folder",
        Rule::GitFolder => "git's folder",
        _ => "the writable root",
    }
}

/// The roots that are still what they were, parents first, less those that add nothing.
pub(crate) fn present(
    base: &BasePolicy,
    grants: &[Root],
    disk: &mut Disk,
) -> Result<Vec<Root>, Error> {
    let mut all: Vec<&Root> = base.roots.iter().chain(grants).collect();
    all.sort_by_key(|root| (&root.path, !root.writable));
    let mut roots: Vec<Root> = Vec::new();
    for root in all {
        let found = disk.resolve(&root.path);
        // A symlink put in a root's place opens nothing.
        let is_there = found.node.is_some() && found.links.is_empty();
        if root.rule == Rule::Workspace && !(is_there && found.is_dir()) {
            let gone = io::Error::other("it has been deleted or moved");
            return Err(bad_root(root.rule, &root.path, &root.source, &gone));
        }
        let covers = |above: &Root| {
            let is_landmark = matches!(root.rule, Rule::Workspace | Rule::Scratch);
            root.path.starts_with(&above.path)
                && above.writable >= root.writable
                && !(is_landmark && above.writable == root.writable && above.path != root.path)
        };
        if is_there && !roots.iter().any(covers) {
            roots.push(root.clone());
        }
    }
    Ok(roots)
}
