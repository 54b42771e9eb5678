//! Fills a new draft's folders, with as little copying as each kind of file allows.

use std::ffi::OsStr;
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use pinfold_files::Dir;
use pinfold_policy::draft::copy_file;
use rustix::fs::{self, AtFlags, FileType, Mode, Stat, Timespec, Timestamps};
use rustix::io::Errno;

use super::node::{Node, Version};
use super::pool::Pool;
use super::walk::{self, Listing, about, present};
use crate::undo::Name;

/// How a folder's files get into the draft.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Method {
    /// By a link to their copies in the pool, which become the base.
    Based,
    /// Likewise, but they are never merged.
    Pooled,
    /// By a link to the files themselves.
    Lent,
    /// By a copy of the draft's own, since the host may write to it.
    Private,
}

/// What the caller wants done with one entry.
pub(super) enum Choice {
    Take,
    /// An empty file or folder stands for it.
    Hide,
    Leave,
}

/// What a copy came upon.
pub(super) enum Found {
    Source(Name, Node),
    Hidden(Name),
    /// The top of a folder that is lent.
    Lent(Name),
}

/// The rules of one copy. Paths are from the top of the source.
pub(super) trait Rules: Sync {
    /// The method for a folder that lies in one with the method `around`.
    fn method(&self, folder: &Path, listing: &Listing, around: Method) -> Method;

    fn choose(&self, folder: &Path, name: &OsStr, is_dir: bool) -> Choice;
}

pub(super) struct Copier<'a> {
    pub(super) from: &'a Dir,
    pub(super) to: &'a Dir,
    pub(super) pool: &'a Pool,
    /// Whether the source is an idle draft, where a file with several names is never written to.
    pub(super) is_fork: bool,
    /// Only files that this has too are lent, since a command may have the source's own open.
    pub(super) lender: Option<&'a Dir>,
}

/// One folder on both sides.
struct Pair {
    from: Dir,
    to: Dir,
    lender: Option<Dir>,
    method: Method,
}

impl Copier<'_> {
    /// Copies what is in each of the `tops`, which exist on both sides.
    pub(super) fn run(
        &self,
        tops: Vec<(PathBuf, Method)>,
        rules: &dyn Rules,
    ) -> io::Result<Vec<Found>> {
        walk::in_parallel(tops, |(path, around), due, found| {
            let (from, listing) = match self
                .from
                .dir(&path)
                .and_then(|it| Ok((walk::list(&it)?, it)))
            {
                Err(error) if is_shut(&error) && path != Path::new("") => {
                    found.push(Found::Hidden(Name::new(path)));
                    return Ok(());
                }
                opened => match present(opened).map_err(about(&path))? {
                    Some((listing, from)) => (from, listing),
                    None => return Ok(()),
                },
            };
            let (to, method) = (self.to.dir(&path)?, rules.method(&path, &listing, around));
            match (around, method) {
                (_, Method::Based) if path == Path::new("") => {}
                (_, Method::Based) => found.push(Found::Source(Name::new(&path), Node::Folder)),
                (Method::Based, _) => found.push(Found::Lent(Name::new(&path))),
                _ => {}
            }
            let lender = self.lender.and_then(|it| it.dir(&path).ok());
            let pair = Pair {
                from,
                to,
                lender,
                method,
            };
            for (name, kind) in listing.iter().filter(|it| !walk::is_temporary(&it.0)) {
                let own = || path.join(name);
                let taken = match rules.choose(&path, name, kind.is_dir()) {
                    Choice::Leave => continue,
                    Choice::Hide => Err(Errno::ACCESS.into()),
                    Choice::Take => self.take(&pair, name.as_ref(), *kind),
                };
                match taken {
                    Err(error) if is_shut(&error) => {
                        stand_in(&pair.to, name, *kind).map_err(about(&own()))?;
                        found.push(Found::Hidden(Name::new(own())));
                    }
                    taken => match present(taken).map_err(|it| about(&own())(it))?.flatten() {
                        Some(Node::Folder) => due.push((own(), method)),
                        Some(node) if method == Method::Based => {
                            found.push(Found::Source(Name::new(own()), node));
                        }
                        _ => {}
                    },
                }
            }
            finish(&pair).map_err(about(&path))
        })
    }

    fn take(&self, pair: &Pair, name: &Path, kind: FileType) -> io::Result<Option<Node>> {
        let Pair { from, to, .. } = pair;
        match kind {
            FileType::RegularFile => Ok(self.take_file(pair, name)?.map(Node::File)),
            FileType::Directory => {
                fs::mkdirat(to, name, Mode::RWXU)?;
                Ok(Some(Node::Folder))
            }
            FileType::Symlink => {
                let (target, times) = (from.read_link(name)?, times(&from.stat(name)?));
                fs::symlinkat(&target, to, name)?;
                fs::utimensat(to, name, &times, AtFlags::SYMLINK_NOFOLLOW)?;
                Ok(Some(Node::Link(Name::new(target))))
            }
            // How an overlay on a package cache says that a file is deleted.
            #[cfg(target_os = "linux")]
            FileType::CharacterDevice if from.stat(name)?.st_rdev == 0 => {
                fs::mknodat(to, name, kind, Mode::empty(), 0)?;
                Ok(None)
            }
            _ => Ok(None),
        }
    }

    fn take_file(
        &self,
        Pair {
            from,
            to,
            lender,
            method,
        }: &Pair,
        name: &Path,
    ) -> io::Result<Option<Version>> {
        // It fails across file systems, and for another user's file.
        let link = || fs::linkat(from, name, to, name, AtFlags::empty()).is_ok();
        let inode = |folder: &Dir| folder.stat(name).ok().map(|it| (it.st_dev, it.st_ino));
        let is_lenders = || self.lender.is_none() || lender.as_ref().and_then(inode) == inode(from);
        match method {
            Method::Private => return copy_file(&from.read(name)?, to.as_fd(), name).map(|_| None),
            Method::Lent if !is_rewritten(name) && is_lenders() && link() => return Ok(None),
            _ => {}
        }
        let stat = from.stat(name)?;
        if self.is_fork && stat.st_nlink > 1 && link() {
            return Ok(None);
        }
        let lent = self
            .pool
            .lend(&Version::of(&stat), || from.read(name), (to, name));
        lent.map(Some)
    }
}

/// Compilers write these in place at each build, so a link would show the user's later ones.
fn is_rewritten(name: &Path) -> bool {
    name.extension().is_some_and(|it| it == "d") || name == Path::new(".rustc_info.json")
}

fn is_shut(error: &io::Error) -> bool {
    Errno::from_io_error(error) == Some(Errno::ACCESS)
}

/// Git would take a hidden file that is not there for deleted.
fn stand_in(folder: &Dir, name: &OsStr, kind: FileType) -> io::Result<()> {
    match kind.is_dir() {
        true => folder.create_dirs(name, 0o700).map(drop),
        false => folder.create_new(name, 0o600).map(drop),
    }
}

/// Gives a folder its mode and its times, now that it has all of its entries.
fn finish(
    Pair {
        from, to, method, ..
    }: &Pair,
) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    if matches!(method, Method::Pooled | Method::Private) {
        const OPAQUE: &str = "user.overlay.opaque";
        let mut value = [0];
        if let Ok(length) = fs::fgetxattr(from, OPAQUE, &mut value[..]) {
            fs::fsetxattr(to, OPAQUE, &value[..length], fs::XattrFlags::empty())?;
        }
    }
    #[cfg(not(target_os = "linux"))]
    let _ = method;
    let stat = from.stat("")?;
    fs::fchmod(
        to,
        Mode::from_raw_mode(stat.st_mode & 0o777) | Mode::RUSR | Mode::XUSR,
    )?;
    Ok(fs::futimens(to, &times(&stat))?)
}

#[allow(clippy::unnecessary_cast, reason = "the types differ between systems")]
fn times(stat: &Stat) -> Timestamps {
    let modified = Timespec {
        tv_sec: stat.st_mtime as _,
        tv_nsec: stat.st_mtime_nsec as _,
    };
    Timestamps {
        last_access: modified,
        last_modification: modified,
    }
}
