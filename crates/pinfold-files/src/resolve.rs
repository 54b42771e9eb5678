//! Turns a path into the one name, free of symlinks, that the disk has for it.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pinfold_policy::draft::Draft;
use pinfold_policy::held::Held;
use pinfold_policy::symlinks::Resolver;
use pinfold_policy::{Access, PathPolicy, Paths, is_shortage};
use rustix::fs::{FileType, Stat};
use rustix::io::Errno;

use crate::dir::{Dir, kind, same_file, unless_short};
use crate::{overlay, spelling};

/// A tree in which paths are resolved: the host's, or a folder as commands see it.
pub(crate) struct Tree {
    pub(crate) dir: Dir,
    /// The absolute name of `dir`.
    pub(crate) top: PathBuf,
    pub(crate) held: Held,
}

pub(crate) struct Resolved {
    pub(crate) path: PathBuf,
    pub(crate) end: End,
    /// Whether the last name that was asked for is a symlink.
    pub(crate) is_link: bool,
}

pub(crate) enum End {
    Found(Stat),
    Missing,
    Failed(io::Error),
    /// The path leads out of the tree, and is not resolved beyond that point.
    Left,
}

impl Tree {
    pub(crate) fn host(held: &Held) -> io::Result<Self> {
        let (dir, top, held) = (Dir::top()?, "/".into(), held.clone());
        Ok(Self { dir, top, held })
    }

    /// Opens the regular file at a resolved path.
    pub(crate) fn read(&self, path: &Path) -> io::Result<File> {
        self.at(path, |dir, it| dir.read(it))
    }

    /// The status of a resolved path.
    pub(crate) fn stat(&self, path: &Path) -> io::Result<Stat> {
        self.at(path, |dir, it| dir.stat(it))
    }

    fn at<T>(&self, path: &Path, act: fn(&Dir, &Path) -> io::Result<T>) -> io::Result<T> {
        overlay::at(&self.held, path, (&self.dir, self.relative(path)), act)
    }

    /// `path`, which lies in this tree, from its top.
    pub(crate) fn relative<'p>(&self, path: &'p Path) -> &'p Path {
        path.strip_prefix(&self.top).unwrap_or(path)
    }

    /// Resolves an absolute path. The last names need not exist.
    ///
    /// Fails only for a shortage, after which the part that was resolved means nothing.
    pub(crate) fn resolve(&self, asked: &Path, paths: &Paths) -> io::Result<Resolved> {
        let (mut walk, mut is_link) = (Resolver::new(PathBuf::new(), asked), false);
        let policy = paths.current();
        let draft = policy.draft().filter(|_| self.top == Path::new("/"));
        let walked = self.walk(&mut walk, &mut is_link, paths, draft.map(|it| &**it));
        if let Some(draft) = draft {
            walk.path = draft.kept(&walk.path).into();
        }
        let end = match walked {
            Err(error) => End::Failed(error),
            Ok(()) if !walk.path.starts_with(&self.top) => {
                walk.skip_rest();
                End::Left
            }
            Ok(()) => match self.stat(&walk.path) {
                Ok(stat) => End::Found(stat),
                Err(error) if error.kind() == io::ErrorKind::NotFound => End::Missing,
                Err(error) => End::Failed(error),
            },
        };
        let path = walk.path;
        match end {
            End::Failed(error) if is_shortage(&error) => Err(error),
            end => Ok(Resolved { path, end, is_link }),
        }
    }

    /// Goes on until the path ends, or leaves the tree. It walks a `draft` at its origin's path, so
    /// that `..` and symlinks lead where they do for commands.
    fn walk(
        &self,
        walk: &mut Resolver,
        is_link: &mut bool,
        paths: &Paths,
        draft: Option<&Draft>,
    ) -> io::Result<()> {
        while walk.advance() {
            if self.top.starts_with(&walk.path) {
                continue;
            } else if !walk.path.starts_with(&self.top) {
                break;
            }
            let mut path =
                PathBuf::from(draft.map_or((&walk.path).into(), |it| it.kept(&walk.path)));
            let found = self.look_up(&mut path);
            walk.path = draft.map_or((&path).into(), |it| it.shown(&path)).into();
            match found {
                Ok(stat) if kind(&stat) == FileType::Symlink => {}
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => continue,
            }
            // Where a hidden link points is hidden too.
            let policy = examine(paths, path.parent().unwrap_or(&path))?;
            if policy.access(&path, false) == Access::Hidden {
                return Err(Errno::ACCESS.into());
            }
            *is_link |= walk.is_last();
            walk.follow(&self.at(&path, |dir, it| dir.read_link(it))?)?;
        }
        Ok(())
    }

    /// Finds the last name of `path`, and respells it as it is stored.
    ///
    /// The policy compares bytes, so on a disk that folds case `.ENV` must be judged as `.env`.
    fn look_up(&self, path: &mut PathBuf) -> io::Result<Stat> {
        let found = self.stat(path);
        let name = path.file_name().unwrap_or_default();
        let may_differ = match &found {
            Err(error) if is_shortage(error) => false,
            Err(_) => spelling::has_look_alikes(name),
            Ok(stat) => !name.is_ascii() || self.folds_case(path, stat)?,
        };
        if may_differ && let Some(stored) = self.stored_name(path, found.as_ref().ok())? {
            path.set_file_name(stored);
            return self.stat(path);
        }
        found
    }

    fn folds_case(&self, path: &Path, found: &Stat) -> io::Result<bool> {
        let name = path.file_name().unwrap_or_default().as_bytes();
        let flip = |&byte: &u8| match byte.is_ascii_alphabetic() {
            true => byte ^ 0x20,
            false => byte,
        };
        let flipped = OsString::from_vec(name.iter().map(flip).collect());
        let twin = self.stat(&path.with_file_name(&flipped));
        Ok(flipped.as_bytes() != name
            && unless_short(twin)?.is_some_and(|twin| same_file(&twin, found)))
    }

    /// The other spelling under which the folder lists the last name of `path`, if it has one.
    fn stored_name(&self, path: &Path, found: Option<&Stat>) -> io::Result<Option<OsString>> {
        let Some((parent, asked)) = path.parent().zip(path.file_name()) else {
            return Ok(None);
        };
        let Some(mut folder) = unless_short(self.dir.dir(self.relative(parent)))? else {
            return Ok(None);
        };
        let mut names = Vec::new();
        let add = |name: &OsStr, _| names.push(name.to_owned());
        unless_short(overlay::list(&self.held, parent, &mut folder, add))?;
        if names.iter().any(|name| name == asked) {
            return Ok(None);
        }
        if let Some(found) = found {
            for name in names {
                if unless_short(folder.stat(&name))?.is_some_and(|stat| same_file(&stat, found)) {
                    return Ok(Some(name));
                }
            }
            return Ok(None);
        }
        let mut alike = spelling::look_alikes(asked, names);
        Ok(alike.pop().filter(|_| alike.is_empty()))
    }
}

/// The policy for what lies in the resolved `folder`, with each `.pinfoldignore` on the way to it.
pub(crate) fn examine(paths: &Paths, folder: &Path) -> io::Result<Arc<PathPolicy>> {
    match paths.current() {
        // A notice or an error would tell what it holds.
        policy if policy.access(folder, true) == Access::Hidden => Ok(policy),
        _ => paths.examine(folder).map_err(io::Error::other),
    }
}
