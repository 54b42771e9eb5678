//! The host's own tree as commands have it: the policy's answers, plus what is private to them.

use std::os::fd::OwnedFd;
use std::path::Path;

use pinfold_policy::{Access, PathPolicy, Rule, is_within};
use rustix::fs::{Mode, OFlags};
use rustix::io::Result;

use super::{Broker, devices};
use crate::exact::{self, Root};
use crate::landlock::shared_tmp::{self, Ownership};
use crate::monitor::Reply;
use crate::monitor::caller::Caller;
use crate::monitor::files::{self, AT_ONCE, Right, Tree};
use crate::monitor::resolve::{Entry, InProc, in_proc};

/// Runtimes size their thread pools and heaps by these.
const HARDWARE: [&str; 3] = ["/sys/devices/system", "/sys/fs/cgroup", "/sys/kernel/mm"];

impl Tree for Broker {
    fn right(&self, policy: &PathPolicy, path: &Path) -> Right {
        let decision = policy.judge_for_commands(path);
        if decision.access == Access::Hidden {
            // Tools look for their settings in each folder above the home, which lies in a hidden one.
            let is_above = |folder: &Path| self.session.home.path().starts_with(folder);
            let is_sought = decision.origin != path && path.parent().is_some_and(is_above);
            return if is_sought {
                Right::Outside
            } else {
                Right::Hidden
            };
        }
        // No root gives more than this of the kernel's own folders.
        match in_proc(path) {
            Some(InProc::Global(name)) if name == "keys" => return Right::Hidden,
            Some(InProc::Global(_)) => return Right::Public,
            Some(InProc::Process { id, below }) => {
                let allows = |write| self.check_process_file(id, below, write).is_ok();
                return match () {
                    () if !self.sealed && allows(true) => Right::Device,
                    () if allows(false) => Right::Read,
                    () => Right::Outside,
                };
            }
            None => {}
        }
        if is_within(path, "/sys".as_ref()) {
            let is_hardware = HARDWARE.iter().any(|folder| path.starts_with(folder));
            return match is_hardware || decision.access.can_read() {
                true => Right::Public,
                false => Right::Outside,
            };
        }
        if devices::is_harmless(path) {
            return Right::Device;
        }
        if decision.access.can_write() {
            return Right::Write;
        }
        if !decision.rule.is_protection() {
            if self.session.home.holds(path) {
                return Right::Write;
            }
            // A read root of `/` leaves the scratch folders writable, as on the other backends.
            if decision.access == Access::Outside || decision.origin.parent().is_none() {
                match self.session.shared_tmp.ownership(path) {
                    Ownership::Ours => return Right::Write,
                    Ownership::Vacant => return Right::Vacant,
                    Ownership::Foreign => {}
                }
            }
        }
        match (decision.access, decision.rule) {
            (Access::Outside, _) if self.session.also_reads(path) => Right::Read,
            (Access::Outside, _) => Right::Outside,
            (_, Rule::System) if self.session.is_root && path.starts_with("/etc") => Right::Public,
            _ => Right::Read,
        }
    }

    fn open_special(&self, caller: &Caller, path: &Path, flags: OFlags) -> Option<Result<Reply>> {
        let give = |file| Reply::File(file, flags);
        if flags.contains(OFlags::TMPFILE) {
            let create = || exact::open(path, flags, caller.masked(0o600)?).map(give);
            return (!self.sealed && shared_tmp::is_shared(path)).then(create);
        } else if devices::is_terminal(path) {
            let how = (flags - OFlags::CREATE - OFlags::EXCL) | AT_ONCE;
            let terminal = self.open_terminal(caller, path, how);
            return Some(terminal.and_then(|terminal| files::settle(terminal, flags)));
        }
        let gateway = self.session.context.config.network.gateway();
        let gateway = gateway.filter(|_| !self.sealed && !exact::writes(flags))?;
        let text = self.session.generated.text(gateway, path)?;
        Some(files::text_file(&text).map(give))
    }

    fn is_fixed(&self, path: &Path) -> bool {
        path == self.session.home.path()
    }

    fn look(&self, root: &Root, path: &Path, write: bool) -> Result<Entry> {
        if let Some(InProc::Process { id, below }) = in_proc(path) {
            // What the broker could learn of another process, its caller may not.
            self.check_process_file(id, below, false)?;
        }
        let policy = || self.session.context.paths.current();
        match Entry::at(root, path)? {
            Entry::Symlink(to) if write && self.session.home.copy_up(&policy(), path, &to)? => {
                Entry::at(root, path)
            }
            entry => Ok(entry),
        }
    }

    fn checking(&self, path: &Path, open: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        self.in_one_life(path, open)
    }

    /// What is put in a shared folder becomes the session's.
    fn creating(&self, path: &Path, create: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        let policy = || self.session.context.paths.current();
        let is_in_a_root = || policy().judge_for_commands(path).access.can_write();
        match path.parent().is_some_and(shared_tmp::is_shared) && !is_in_a_root() {
            true => self.session.shared_tmp.claim(path, create),
            false => create(),
        }
    }

    fn spare_file(&self, path: &Path, flags: OFlags, mode: Mode) -> Option<OwnedFd> {
        self.session.shared_tmp.spare_file(path, flags, mode)
    }

    fn spare_folder(&self, path: &Path, mode: Mode) -> bool {
        self.session.shared_tmp.spare_folder(path, mode)
    }

    fn refused(&self, path: &Path) {
        if let Some(cache) = &self.session.warm_cache
            && let Some(notice) = cache.note_refused_creation(path)
        {
            let _ = self.session.home.touch(&cache.mark());
            self.session.context.notices.push(notice);
        }
    }
}
