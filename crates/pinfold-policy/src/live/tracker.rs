//! Decides when the policy has to be made again.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::disk::Disk;
use crate::lending::Loans;
use crate::notice::Cause;
use crate::paths::{BasePolicy, Built, Inputs, Memory, build, roots};
use crate::{Error, Notice, PathEntry, PathOptions, PathPolicy, Root, Rule};

/// More files than this would bury a result in notices.
const MOST_PLANTED: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Trigger {
    /// Between commands. Everything is taken in, and an error is the caller's.
    Command,
    /// While an editor may be half way through a save. Patterns that were removed still hold.
    Background,
}

pub(super) struct Tracker {
    policy: Arc<PathPolicy>,
    sources: Sources,
    pub(super) rebuilds: u64,
    notices: Vec<Notice>,
    /// Notices about a lasting state, which are given once.
    told: HashSet<String>,
}

/// Everything from which a policy is made.
struct Sources {
    base: Arc<BasePolicy>,
    grants: Vec<Root>,
    disk: Disk,
    memory: Memory,
    is_unmonitored: bool,
    /// Whether the next command needs a new policy even if nothing changes before it.
    is_owed: bool,
}

impl Tracker {
    pub(super) fn open(options: PathOptions, scratch: Option<&PathEntry>) -> Result<Self, Error> {
        let mut notices = Vec::new();
        let base = Arc::new(BasePolicy::new(options, &mut notices)?);
        let scratch = scratch.map(|entry| roots::check(&base.options, entry, Rule::Scratch));
        let mut sources = Sources {
            base,
            grants: Vec::from_iter(scratch.transpose()?),
            disk: Disk::default(),
            memory: Memory::default(),
            is_unmonitored: false,
            is_owed: false,
        };
        let built = sources.build(None)?;
        let unused = built.idle_unprotects.iter();
        notices.extend(unused.map(|path| built.policy.notice(Cause::UnusedUnprotect, path)));
        Ok(Self {
            policy: Arc::new(built.policy),
            sources,
            rebuilds: 0,
            notices,
            told: HashSet::new(),
        })
    }

    pub(super) fn policy(&self) -> &Arc<PathPolicy> {
        &self.policy
    }

    pub(super) fn take_notices_if(&mut self, is_wanted: fn(&Notice) -> bool) -> Vec<Notice> {
        for notice in std::mem::take(&mut self.sources.memory.notices) {
            self.tell_once(notice);
        }
        self.notices.extract_if(.., |it| is_wanted(it)).collect()
    }

    fn tell_once(&mut self, notice: Notice) {
        if self.told.insert(notice.to_string()) {
            self.notices.push(notice);
        }
    }

    pub(super) fn add_root(&mut self, entry: &PathEntry, rule: Rule) -> Result<PathBuf, Error> {
        let root = roots::check(&self.sources.base.options, entry, rule)?;
        let path = root.path.clone();
        if self.sources.grants.contains(&root) {
            return Ok(path);
        }
        self.sources.grants.push(root);
        (self.rebuild(Trigger::Command)).inspect_err(|_| drop(self.sources.grants.pop()))?;
        Ok(path)
    }

    pub(super) fn remove_root(&mut self, path: &Path) -> Result<bool, Error> {
        let forms = [
            self.policy.workspace().join(path),
            self.policy.resolve(path),
        ];
        let removed = self
            .sources
            .grants
            .extract_if(.., |root| forms.contains(&root.path));
        match removed.count() {
            0 => Ok(false),
            _ => self.rebuild(Trigger::Command).map(|()| true),
        }
    }

    /// Takes in a folder that is a repository or holds a `.pinfoldignore`.
    pub(super) fn add_lead(&mut self, folder: &Path) -> Result<(), Error> {
        let leads = &mut self.sources.memory.leads;
        if !leads.insert(folder.to_owned()) && !self.sources.disk.is_stale() {
            return Ok(());
        }
        // Forgotten after an error, so that each call that meets it fails, and no other.
        let rebuilt = self.rebuild(Trigger::Background);
        rebuilt.inspect_err(|_| _ = self.sources.memory.leads.remove(folder))
    }

    pub(super) fn lend(&mut self, loans: Loans, notices: Vec<Notice>) -> Result<(), Error> {
        self.sources.memory.loans = Arc::new(loans);
        self.notices.extend(notices);
        self.rebuild(Trigger::Command)
    }

    pub(super) fn do_without_monitor(&mut self) -> Result<(), Error> {
        match std::mem::replace(&mut self.sources.is_unmonitored, true) {
            true => Ok(()),
            false => self.rebuild(Trigger::Command),
        }
    }

    pub(super) fn catch_up(&mut self, trigger: Trigger) -> Result<(), Error> {
        let is_owed = trigger == Trigger::Command && self.is_owed();
        match is_owed || self.sources.disk.is_stale() {
            true => self.rebuild(trigger),
            false => Ok(()),
        }
    }

    /// Looks at what is too costly to look at in the background.
    fn is_owed(&mut self) -> bool {
        let Memory {
            indexes, search, ..
        } = &mut self.sources.memory;
        let known = self.policy.repositories();
        indexes.retain(|index| known.iter().any(|it| index.parent() == Some(&it.git_dir)));
        self.sources.is_owed |= indexes.have_changed();
        self.sources.is_owed |= search.take_if(|search| search.is_stale()).is_some();
        let unreadable: Vec<_> = indexes
            .unreadable()
            .map(|index| self.policy.notice(Cause::UnreadableIndex, index))
            .collect();
        unreadable.into_iter().for_each(|it| self.tell_once(it));
        self.sources.is_owed
    }

    fn rebuild(&mut self, trigger: Trigger) -> Result<(), Error> {
        self.rebuilds += 1;
        let earlier = (trigger == Trigger::Background).then_some(&*self.policy);
        let built = self.sources.build(earlier);
        self.sources.is_owed |= built.is_err();
        let mut policy = built?.policy;
        self.report_planted(&policy);
        if !policy.is_equivalent(&self.policy) {
            policy.generation = self.policy.generation + 1;
            self.policy = Arc::new(policy);
        }
        Ok(())
    }

    /// With no monitor, a command can create what the host would run, and the user has to know.
    fn report_planted(&mut self, now: &PathPolicy) {
        let before = &self.policy;
        if !before.is_unmonitored {
            return;
        }
        let known: BTreeSet<_> = before.masks().iter().map(|mask| &mask.path).collect();
        let new = now.masks().iter().filter(|mask| {
            mask.rule.is_host_run()
                && !known.contains(&mask.path)
                && before.judge_for_commands(&mask.path).access != crate::Access::Outside
        });
        let notices = new.map(|mask| now.notice(Cause::Planted, &mask.path));
        self.notices.extend(notices.take(MOST_PLANTED));
    }
}

impl Sources {
    /// With an `earlier` policy, this is a rebuild in the background.
    fn build(&mut self, earlier: Option<&PathPolicy>) -> Result<Built, Error> {
        loop {
            self.disk = Disk::default();
            let leads = self.memory.leads.len();
            let inputs = Inputs {
                base: &self.base,
                roots: roots::present(&self.base, &self.grants, &mut self.disk)?,
                is_unmonitored: self.is_unmonitored,
                earlier,
                memory: &mut self.memory,
            };
            let built = build(inputs, &mut self.disk)?;
            // A search can come upon more repositories and patterns.
            if self.memory.leads.len() == leads {
                self.is_owed = built.is_provisional || (self.is_owed && earlier.is_some());
                return Ok(built);
            }
        }
    }
}
