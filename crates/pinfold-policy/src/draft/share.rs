//! Copy on write, for files that a draft shares by hard link.

use std::ffi::OsStr;
use std::fs::{File, FileTimes, Permissions};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

use super::Draft;
use crate::folder::Folder;
use crate::held::STAGED;
use crate::symlinks::open_beneath;
use crate::{PathPolicy, lock};

/// Beside the tree, once no file in it is shared.
const UNSHARED: &str = "unshared";

#[allow(clippy::unnecessary_cast, reason = "the types differ between systems")]
fn inode(stat: &Stat) -> (u64, u64) {
    (stat.st_dev as u64, stat.st_ino as u64)
}

impl Draft {
    /// Whether a change to the file in place could show outside the draft.
    pub fn is_shared(&self, stat: &Stat) -> bool {
        FileType::from_raw_mode(stat.st_mode).is_file()
            && stat.st_nlink > 1
            && !lock(&self.own).contains(&inode(stat))
    }

    /// Before a command gives a file another name. Those names go on being one file.
    pub fn before_linking(&self, stat: &Stat) {
        let mut own = lock(&self.own);
        if stat.st_nlink <= 1 {
            own.insert(inode(stat));
        }
    }

    /// Once another draft has been made from this one, and has its files by hard link.
    pub fn note_sharing(&self) -> io::Result<()> {
        match std::fs::remove_file(self.tree.with_file_name(UNSHARED)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }

    /// Puts a copy in the place of `name` in `folder`, if that is shared.
    pub fn unshare(&self, folder: impl AsFd, name: &OsStr) -> io::Result<()> {
        let folder = folder.as_fd();
        let look = || fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW);
        let shared = look()?;
        if !self.is_shared(&shared) {
            return Ok(());
        }
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY;
        let file = File::from(open_beneath(folder, name.as_ref(), flags, Mode::empty())?);
        if inode(&fs::fstat(&file)?) != inode(&shared) {
            return Ok(());
        }
        let staged = format!("{STAGED}{:x}", RandomState::new().hash_one(()));
        let replaced = copy_file(&file, folder, staged.as_ref()).and_then(|_| {
            // Another writer's copy may be there by now, and must stay.
            let turn = File::open(&self.tree)?;
            turn.lock()?;
            let renamed = match look() {
                Ok(now) if inode(&now) == inode(&shared) => {
                    fs::renameat(folder, &staged, folder, name)
                }
                _ => Ok(()),
            };
            turn.unlock().and(Ok(renamed?))
        });
        let _ = fs::unlinkat(folder, &staged, AtFlags::empty());
        replaced
    }

    fn unshare_beneath(&self, top: &Path) -> io::Result<()> {
        let mut due = vec![top.to_owned()];
        while let Some(path) = due.pop() {
            let folder = Folder::open(&path)?;
            let mode = Mode::from_raw_mode(fs::fstat(&folder)?.st_mode);
            let set_mode = |mode| crate::chmod_entry(fs::CWD, &path, mode);
            let is_shut = !mode.contains(Mode::RWXU);
            is_shut.then(|| set_mode(Mode::RWXU)).transpose()?;
            for entry in path.read_dir()?.collect::<io::Result<Vec<_>>>()? {
                match entry.file_type()?.is_dir() {
                    true => due.push(entry.path()),
                    false => self.unshare(&folder, &entry.file_name())?,
                }
            }
            is_shut.then(|| set_mode(mode | Mode::XUSR)).transpose()?;
        }
        Ok(())
    }
}

impl PathPolicy {
    /// Before a command whose writes no monitor sees: leaves the draft no file that it shares.
    pub fn unshare_all(&self) -> io::Result<()> {
        let Some(draft) = self.draft() else {
            return Ok(());
        };
        let mark = draft.tree.with_file_name(UNSHARED);
        if mark.exists() {
            return Ok(());
        }
        let homes = self.homes_folder().filter(|it| it.exists());
        let mut tops = homes.into_iter().chain([&*draft.tree]);
        tops.try_for_each(|top| draft.unshare_beneath(top))?;
        File::create(mark).map(drop)
    }

    /// Whether commands could reach the file at the resolved `path` by another name.
    pub(crate) fn has_other_names(&self, path: &Path) -> io::Result<bool> {
        if let Some(draft) = self.draft().filter(|it| path.starts_with(&it.tree)) {
            let (folder, name) = Folder::above(path)?;
            draft.unshare(folder, name.as_os_str())?;
        }
        Ok(path.metadata()?.nlink() > 1)
    }
}

/// Copies `file` to the new `name` in `folder`, with its permissions and times. It is a reflink
/// where it can be.
pub fn copy_file(file: &File, folder: BorrowedFd<'_>, name: &Path) -> io::Result<File> {
    let found = file.metadata()?;
    #[cfg(target_vendor = "apple")]
    if fs::fclonefileat(file, folder, name, fs::CloneFlags::NOOWNERCOPY).is_ok() {
        return Ok(open_beneath(folder, name, OFlags::RDONLY, Mode::empty())?.into());
    }
    if !found.is_file() {
        return Err(Errno::INVAL.into());
    }
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
    let mut copy = File::from(open_beneath(folder, name, flags, Mode::RUSR | Mode::WUSR)?);
    io::copy(&mut { file }, &mut copy)?;
    copy.set_permissions(Permissions::from_mode(found.mode() & 0o777))?;
    let times = FileTimes::new().set_accessed(found.accessed()?);
    copy.set_times(times.set_modified(found.modified()?))?;
    Ok(copy)
}
