//! The writing tools, in two steps: work out a [`Change`], then commit it.

mod change;
mod diff;
mod file;
mod folders;
mod held;
mod lock;
mod transaction;

use std::ffi::OsStr;
use std::io::Read;

pub use self::change::{Change, CommitError};
pub(crate) use self::change::{Original, Step};
pub use self::diff::{masked_diff, unified_diff};
use self::lock::Locks;
use crate::args::Write;
use crate::reach::{Place, Reach, io_error};
use crate::seen::Snapshot;
use crate::text::{Document, Label, Rewrite, Unwritable};
use crate::{Dir, ErrorCode, Files, Result, Staged, ToolError};

/// How often a call starts again because a program that takes no lock changed its file.
const MOST_ATTEMPTS: usize = 8;

impl Files {
    /// Runs a writing tool. Calls on one file take turns, across processes too.
    pub fn write(&self, call: &Write) -> Result<Change> {
        let mut change = self.plan(call)?;
        self.sweep(&change);
        let mut locks = Locks::take(&change, &self.held)?;
        for _ in 1..MOST_ATTEMPTS {
            match self.commit_locked(&change) {
                Ok(()) => return Ok(change),
                Err(CommitError::Failed(error)) => return Err(error),
                Err(CommitError::Stale(_)) => change = self.plan(call)?,
            }
            if !locks.cover(&change) {
                drop(locks);
                locks = Locks::take(&change, &self.held)?;
            }
        }
        self.commit_locked(&change)?;
        Ok(change)
    }

    /// Works out what a writing tool would do, and changes nothing.
    pub fn prepare(&self, call: &Write) -> Result<Change> {
        let change = self.plan(call)?;
        self.refuse_stale(&change)?;
        Ok(change)
    }

    /// Makes exactly the change that was prepared, if the policy still allows it.
    pub fn commit(&self, change: &Change) -> Result<(), CommitError> {
        self.sweep(change);
        let _locks = Locks::take(change, &self.held)?;
        self.commit_locked(change)
    }

    fn plan(&self, call: &Write) -> Result<Change> {
        match call {
            Write::File(args) => self.prepare_file(args),
            Write::Edit(args) => self.prepare_edit(args),
            Write::MultiEdit(args) => self.prepare_edits(args),
            Write::Patch(args) => self.prepare_patch(args),
        }
    }

    fn commit_locked(&self, change: &Change) -> Result<(), CommitError> {
        // The process that had the lock may have written what is held.
        let refreshed = self.held.refresh();
        refreshed.map_err(|error| io_error(&error, "the held changes"))?;
        self.refuse_stale(change)?;
        let stale = |step| {
            let source = change.source_of(step);
            (source.before.as_ref()).and_then(|_| self.seen.stale(&source.path))
        };
        let stale = Vec::from_iter(change.steps.iter().map(stale));
        transaction::commit(change, &self.reach(""), self.journal.as_deref())?;
        for (step, stale) in change.steps.iter().zip(stale) {
            // An edit shows the model nothing of what others did elsewhere in the file.
            let known = |bytes| stale.unwrap_or_else(|| Snapshot::of_bytes(bytes));
            self.remember(&step.path, step.after.as_deref().map(known));
        }
        Ok(())
    }

    /// What the model has not seen, it must not write over.
    fn refuse_stale(&self, change: &Change) -> Result<()> {
        let mut at_risk = change.steps.iter().filter(|step| step.discards_content);
        let Some(Step { name, .. }) = at_risk.find(|it| self.seen.stale(&it.path).is_some()) else {
            return Ok(());
        };
        let message = format!(
            "{name} has changed since you last read or wrote it, and that change would be lost. \
             Read it again with read_file first."
        );
        Err(ToolError::new(ErrorCode::StaleFile, message).with("path", &**name))
    }

    /// Clears each folder, before the first write in it, of what killed writers left.
    fn sweep(&self, change: &Change) {
        let policy = self.paths.current();
        let swept = || pinfold_policy::lock(&self.swept);
        for folder in change.steps.iter().map(Step::folder) {
            let may_remove = |name: &OsStr| policy.access(&folder.join(name), false).can_write();
            let sweep = |dir| Staged::sweep(&dir, may_remove);
            if !swept().contains(folder) && Dir::open(folder).and_then(sweep).is_ok() {
                swept().insert(folder.to_owned());
            }
        }
    }

    /// Reads the whole of a file that is to be changed.
    pub(crate) fn original(&self, place: &Place) -> Result<Original> {
        self.secrets.look_around([&*place.path]);
        let limit = self.limits.max_file_bytes;
        let file = place.open_file()?;
        let stat = rustix::fs::fstat(&file).map_err(|error| place.io_error(&error.into()))?;
        place.check_size(stat.st_size as u64, limit)?;
        let mut bytes = Vec::with_capacity(stat.st_size as usize);
        let read = file.take(limit.saturating_add(1)).read_to_end(&mut bytes);
        place.check_size(read.map_err(|error| place.io_error(&error))? as u64, limit)?;
        Ok(Original { bytes, stat })
    }

    pub(crate) fn step(
        &self,
        reach: &Reach<'_>,
        place: &Place,
        before: Option<Original>,
        after: Option<Vec<u8>>,
        label: Label,
    ) -> Result<Step> {
        let size = after.as_ref().map_or(0, Vec::len);
        place.check_size(size as u64, self.limits.max_file_bytes)?;
        Ok(Step {
            path: place.path.clone(),
            name: reach.show(&place.path),
            before,
            after,
            label,
            respelling: place.respelling.clone(),
            discards_content: false,
            executable: None,
            is_in_draft: reach.policy().draft().is_some(),
            source: None,
        })
    }

    /// What `rewrite` makes of the document at `place`.
    pub(crate) fn rewritten(
        &self,
        document: &Document,
        rewrite: &Rewrite,
        place: &Place,
    ) -> Result<Document> {
        let encoding = document.encoding().name();
        let complaint = |why| match why {
            Unwritable::Unencodable(character) => format!(
                "is in {encoding}, which cannot hold {character:?} there. Use an escape sequence or \
                 other characters, or convert the file first."
            ),
            Unwritable::UnknownEncoding(character) => format!(
                "is not valid UTF-8, so there is no telling how to write {character:?} in it. Set \
                 encoding to the file's, such as windows-1252."
            ),
            Unwritable::Replacement => format!(
                "has bytes that are not valid {encoding}, and the U+FFFD that stands for them would \
                 overwrite them. Read and write it with encoding set, such as to windows-1252."
            ),
        };
        let document =
            (document.rewritten(rewrite)).map_err(|why| place.invalid(&complaint(why)))?;
        place.check_size(document.size(), self.limits.max_file_bytes)?;
        Ok(document)
    }
}
