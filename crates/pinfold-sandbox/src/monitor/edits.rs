//! The copies that commands open in place of the workspace's credential files, and their way back.
//!
//! All commands share one copy of a file, in memory, until the host changes that file. What they
//! write to it is saved once no writer is left, with the real values put back.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pinfold_policy::held::{Content, Held, Route};
use pinfold_policy::notice::Cause;
use pinfold_policy::symlinks::fd_path;
use pinfold_policy::{Journal, Paths, Secrets, Write};
use rustix::fs::{Mode, OFlags};

use super::files::{AT_ONCE, text_file};
use crate::notices::Notices;
use crate::{exact, lock};

/// How often to look whether a copy's writers have gone.
const PAUSE: Duration = Duration::from_millis(10);

pub(crate) struct Edits {
    paths: Paths,
    held: Held,
    journal: Option<Arc<dyn Journal>>,
    notices: Notices,
    /// Locked throughout each call, since every one may save.
    copies: Mutex<HashMap<PathBuf, Arc<SharedCopy>>>,
}

struct SharedCopy {
    path: PathBuf,
    file: File,
    saved: Mutex<Saved>,
    /// Whether a thread waits for its writers.
    is_awaited: AtomicBool,
}

/// The two sides, when they last agreed.
struct Saved {
    /// `None` once an edit was dropped.
    real: Option<Content>,
    shown: Vec<u8>,
}

impl Edits {
    pub(crate) fn new(
        paths: Paths,
        held: Held,
        journal: Option<Arc<dyn Journal>>,
        notices: Notices,
    ) -> Self {
        Self {
            paths,
            held,
            journal,
            notices,
            copies: Mutex::default(),
        }
    }

    /// Opens the copy of the file at `path`. Whether the caller may write it has been judged.
    pub(super) fn open(self: &Arc<Self>, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
        let copies = &mut lock(&self.copies);
        let copy = self.current(copies, path)?;
        if exact::writes(flags) && !copy.is_awaited.load(Ordering::Relaxed) {
            let (edits, awaited) = (Arc::clone(self), Arc::clone(&copy));
            std::thread::Builder::new().spawn(move || edits.save_when_closed(&awaited))?;
            copy.is_awaited.store(true, Ordering::Relaxed);
        }
        let flags = (flags - OFlags::CREATE - OFlags::NOFOLLOW) | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(fd_path(&copy.file), flags, Mode::empty())?);
        if exact::writes(flags) {
            // The lock goes with the descriptor, as that of a held file does.
            let _ = file.try_lock_shared();
        }
        Ok(file.into())
    }

    /// Gives the file at `path` the content `edited` at one stroke, as a rename does.
    pub(super) fn replace(&self, path: &Path, edited: Vec<u8>) -> io::Result<()> {
        let copies = &mut lock(&self.copies);
        let old = self.current(copies, path)?;
        self.save(&old);
        let before = lock(&old.saved).real.clone();
        let written = self.write(path, before.as_ref(), &edited);
        let real = written.inspect_err(|why| self.tell(path, why))?;
        copies.insert(path.into(), SharedCopy::new(path, real, edited)?);
        Ok(())
    }

    /// Saves what commands have written so far.
    pub(crate) fn save_all(&self) {
        let copies = lock(&self.copies);
        copies.values().for_each(|copy| self.save(copy));
    }

    fn current(
        &self,
        copies: &mut HashMap<PathBuf, Arc<SharedCopy>>,
        path: &Path,
    ) -> io::Result<Arc<SharedCopy>> {
        let real = self.held.read(path)?.filter(|it| it.mode.is_some());
        let real = real.ok_or(rustix::io::Errno::NOENT)?;
        match copies.get(path) {
            Some(copy) if lock(&copy.saved).real.as_ref() == Some(&real) => return Ok(copy.clone()),
            // This tells of an edit that the host's has overtaken.
            Some(outdated) => self.save(outdated),
            None => {}
        }
        let shown = self.paths.current().loans().copy(path, &real.bytes)?;
        let copy = SharedCopy::new(path, real, shown)?;
        copy.file.set_modified(path.metadata()?.modified()?)?;
        copies.insert(path.into(), Arc::clone(&copy));
        Ok(copy)
    }

    fn save_when_closed(&self, copy: &SharedCopy) {
        loop {
            std::thread::sleep(PAUSE);
            let _turn = lock(&self.copies);
            if copy.file.try_lock().is_ok() {
                let _ = copy.file.unlock();
                copy.is_awaited.store(false, Ordering::Relaxed);
                return self.save(copy);
            }
        }
    }

    fn save(&self, copy: &SharedCopy) {
        let saved = &mut *lock(&copy.saved);
        let written = copy.read().and_then(|edited| {
            if edited != saved.shown {
                saved.shown = edited;
                saved.real = Some(self.write(&copy.path, saved.real.as_ref(), &saved.shown)?);
            }
            Ok(())
        });
        if let Err(why) = written
            && saved.real.take().is_some()
        {
            self.tell(&copy.path, &why);
        }
    }

    /// Writes `edited` to the real file, if that is still as it was `before`.
    fn write(&self, path: &Path, before: Option<&Content>, edited: &[u8]) -> io::Result<Content> {
        let now = self.held.read(path)?.filter(|it| Some(it) == before);
        let now = now.ok_or_else(|| io::Error::other("the file has changed since it was read"))?;
        if edited.len() as u64 > Secrets::LARGEST_FILE {
            return Err(rustix::io::Errno::FBIG.into());
        }
        let policy = self.paths.current();
        let new = Content {
            bytes: policy.loans().restore(path, &now.bytes, edited)?,
            mode: now.mode,
        };
        if self.held.admit(path)? == Route::Held {
            return self.held.put(path, &new).map(|()| new);
        }
        if let Some(journal) = &self.journal {
            journal.before(Write::Open(path, OFlags::WRONLY))?;
        }
        // In place: a new file would first have a name that is not hidden, and would shed the mask.
        let file = File::from(exact::open(path, OFlags::WRONLY | AT_ONCE, Mode::empty())?);
        let put = |bytes: &[u8]| {
            file.write_all_at(bytes, 0)?;
            file.set_len(bytes.len() as u64)
        };
        put(&new.bytes).inspect_err(|_| _ = put(&now.bytes))?;
        let loss = policy.loans().loss(path, &now.bytes, &new.bytes);
        self.notices.extend(loss.map(|it| policy.notice(it, path)));
        Ok(new)
    }

    fn tell(&self, path: &Path, why: &io::Error) {
        let cause = Cause::EditDropped(why.to_string());
        self.notices.push(self.paths.current().notice(cause, path));
    }
}

impl SharedCopy {
    fn new(path: &Path, real: Content, shown: Vec<u8>) -> io::Result<Arc<Self>> {
        let file = File::from(text_file(&shown)?);
        rustix::fs::fchmod(&file, Mode::from_raw_mode(real.mode.unwrap_or_default()))?;
        let real = Some(real);
        Ok(Arc::new(Self {
            path: path.into(),
            file,
            saved: Mutex::new(Saved { real, shown }),
            is_awaited: AtomicBool::new(false),
        }))
    }

    /// No more than it takes to tell that it is too large.
    fn read(&self) -> io::Result<Vec<u8>> {
        let length = self.file.metadata()?.len().min(Secrets::LARGEST_FILE + 1);
        let mut content = vec![0; length as usize];
        let read = self.file.read_at(&mut content, 0)?;
        content.truncate(read);
        Ok(content)
    }
}
