//! Turns a plan's views into mounts.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use super::caches::Caches;
use super::mounts::{
    AS_IS, Found, NO_DEVICES, NO_SETUID, READ_ONLY, Tree, is_absent, locate, locate_in, relative,
};
use super::office::{self, SKELETON, Stub};
use super::plan::{self, Source, View};
use crate::error::Step;
use crate::{Error, Result};

/// A view, with what its source was when it was looked at.
#[derive(Clone, PartialEq)]
pub(super) struct Sighted {
    pub(super) view: View,
    /// `None` for what the keeper makes itself.
    found: Option<Found>,
}

/// The views whose sources exist now. One that has been replaced no longer compares equal.
pub(super) fn sight(views: &[View]) -> Result<Vec<Sighted>> {
    let mut sighted = Vec::new();
    for view in views {
        let found = match (host_path(view).map(Found::at).transpose(), &view.source) {
            (Ok(Some(found)), _) if found.kind.is_symlink() => continue,
            (
                Ok(Some(found)),
                Source::Root {
                    device: Some(device),
                    ..
                },
            ) if found.device != *device => {
                return Err(Error::unavailable(format_args!(
                    "{} is on a file system that was mounted after the sandbox started",
                    view.path.display()
                )));
            }
            (Ok(found), _) => found,
            (Err(error), Source::Root { .. }) if !is_absent(&error) => {
                return Err(error).step(format_args!(
                    "reach {} without root's privileges",
                    view.path.display()
                ));
            }
            (Err(_), _) => continue,
        };
        sighted.push(Sighted {
            view: view.clone(),
            found,
        });
    }
    Ok(sighted)
}

fn host_path(view: &View) -> Option<&Path> {
    match &view.source {
        Source::Root { .. } | Source::Provided | Source::Cache => Some(&view.path),
        Source::Device(device) => Some(device),
        Source::Scratch(_) | Source::Bridge | Source::Text(_) | Source::Link(_) => None,
    }
}

/// Creates the links among `chosen`, and the mount points of the others.
///
/// They go into the skeleton or a scratch folder. Nothing is ever created on the host.
pub(super) fn make_ways(all: &[Sighted], chosen: &[Sighted]) -> Result<()> {
    let all: Vec<_> = all.iter().map(|sighted| sighted.view.clone()).collect();
    for Sighted { view, found } in chosen {
        let stub = match (&view.source, found) {
            (Source::Link(target), _) => Stub::Link(target),
            (Source::Text(_), _) => Stub::File,
            (_, Some(found)) if !found.kind.is_dir() => Stub::File,
            _ => Stub::Folder,
        };
        let in_skeleton = || office::make_way(Path::new(SKELETON), relative(&view.path), stub);
        let made = match plan::parent(&all, &view.path) {
            None
            | Some(View {
                source: Source::Bridge,
                ..
            }) => in_skeleton(),
            Some(View {
                source: Source::Scratch(scratch),
                path,
            }) => {
                let inside = view.path.strip_prefix(path).unwrap_or(&view.path);
                office::make_way(&office::scratch(*scratch), inside, stub).and_then(|()| {
                    if view.source == Source::Bridge {
                        in_skeleton()
                    } else {
                        Ok(())
                    }
                })
            }
            Some(_) => Ok(()),
        };
        made.step(format_args!("make a place for {}", view.path.display()))?;
    }
    Ok(())
}

/// Mounts that are ready to be attached, parents first.
pub(super) struct Parts(Vec<(PathBuf, Tree)>);

impl Parts {
    /// Each part follows the keeper's tree, so it has its masks now and gets the later ones.
    pub(super) fn new(chosen: &[Sighted], caches: &Caches, sealed: bool) -> Result<Self> {
        let mut parts = Vec::new();
        for Sighted { view, .. } in chosen {
            match part(view, caches, sealed) {
                Ok(tree) => parts.extend(tree.map(|tree| (view.path.clone(), tree))),
                Err(error) if is_absent(&error) => {}
                Err(error) => return Err(error).step(format_args!("open {}", view.path.display())),
            }
        }
        Ok(Self(parts))
    }

    /// Attaches the parts to `tree`, which commands will see at `at`.
    pub(super) fn attach_to(self, tree: impl AsFd, at: &Path) -> Result<()> {
        for (path, part) in self.0 {
            let attached = locate_in(&tree, path.strip_prefix(at).unwrap_or(&path))
                .and_then(|target| part.attach(target));
            // A view inside a host folder has no place where the host has nothing.
            if !attached.as_ref().is_err_and(is_absent) {
                attached.step(format_args!("mount {}", path.display()))?;
            }
        }
        Ok(())
    }

    /// Adds the parts, of which the first holds the others, to the sandbox that the caller is in.
    ///
    /// They are joined on `stage`, where no command sees them, and then appear all at once.
    pub(super) fn graft(mut self, stage: &OwnedFd) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let (path, mut top) = self.0.remove(0);
        if !self.0.is_empty() {
            top = top.attach(stage).step("stage a mount")?;
            self.attach_to(&top, &path)?;
        }
        match top.replace(&path) {
            Err(error) if is_absent(&error) => Ok(()),
            placed => placed.step(format_args!("mount {}", path.display())),
        }
    }
}

fn part(view: &View, caches: &Caches, sealed: bool) -> io::Result<Option<Tree>> {
    let (source, writable) = match &view.source {
        Source::Root { writable, .. } => (locate(&view.path)?, *writable),
        Source::Provided | Source::Cache => (locate(&view.path)?, false),
        // A device is written through a read-only mount, but its mode cannot be changed.
        Source::Device(device) => (locate(device)?, false),
        Source::Scratch(scratch) => (locate(&office::scratch(*scratch))?, true),
        Source::Bridge => (
            locate(&Path::new(SKELETON).join(relative(&view.path)))?,
            false,
        ),
        Source::Text(text) => (office::text(&view.path, text)?, false),
        Source::Link(_) => return Ok(None),
    };
    let access = if writable && !sealed {
        AS_IS
    } else {
        READ_ONLY
    };
    let is_device = match view.source {
        Source::Device(_) => true,
        Source::Root { writable, .. } => writable && !sealed && view.path.starts_with("/dev"),
        _ => false,
    };
    let devices = if is_device { AS_IS } else { NO_DEVICES };
    let tree = Tree::copy(source)?.follower(access | devices | NO_SETUID)?;
    let is_layer = view.source == Source::Cache && caches.is_layered(&view.path);
    if is_layer && !sealed {
        tree.unlock_top().map(Some)
    } else {
        Ok(Some(tree))
    }
}
