//! The Landlock rulesets.
//!
//! The broker opens and changes every file, so the kernel need allow a command almost nothing. What
//! is left is `execve`, which no other process can make for it. A domain can never be widened, so
//! that is ruled on for each command anew, inside one domain that the whole session shares.

use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access as _, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset,
    RulesetAttr, RulesetCreated, RulesetCreatedAttr, Scope, make_bitflags,
};
use pinfold_policy::{Access, PathPolicy};
use rustix::fs::{Mode, OFlags};

use super::Settings;
use crate::exact;

/// The kernel reads a program in order to run it.
pub(super) const RUN: BitFlags<AccessFs> = make_bitflags!(AccessFs::{Execute | ReadFile});

/// A hidden folder with more entries than this is taken to hold a program.
const MOST_SEARCHED: usize = 256;

/// The newest version whose rights this file knows.
const NEWEST: u32 = 10;

pub(super) fn abi(settings: &Settings) -> ABI {
    ABI::from(settings.kernel.abi.min(NEWEST) as i32)
}

/// A ruleset under construction.
pub(super) struct Rules(RulesetCreated);

impl Rules {
    pub(super) fn handling(handled: BitFlags<AccessFs>) -> io::Result<Self> {
        Self::create(strict().handle_access(handled))
    }

    fn create(ruleset: Result<Ruleset, landlock::RulesetError>) -> io::Result<Self> {
        let created = ruleset.and_then(Ruleset::create);
        created.map(Self).map_err(io::Error::other)
    }

    /// What is missing, or has become a symlink, gets no rule.
    pub(super) fn allow(&mut self, path: &Path, access: BitFlags<AccessFs>) -> io::Result<()> {
        let Ok(handle) = exact::open(path, OFlags::PATH, Mode::empty()) else {
            return Ok(());
        };
        match exact::kind(&rustix::fs::fstat(&handle)?).is_dir() {
            true => self.allow_handle(handle, access),
            false => self.allow_handle(handle, access & AccessFs::from_file(ABI::V10)),
        }
    }

    fn allow_handle(&mut self, handle: impl AsFd, access: BitFlags<AccessFs>) -> io::Result<()> {
        let added = (&mut self.0).add_rule(PathBeneath::new(handle, access));
        added.map(drop).map_err(io::Error::other)
    }

    /// Allows all that is now in `path`, but for the `holes`. Landlock can only add, so each folder
    /// on the way to a hole gets no rule, and each of its other entries gets one.
    fn allow_around(&mut self, path: &Path, holes: &[&Path]) -> io::Result<()> {
        if holes.iter().any(|hole| path.starts_with(hole)) {
            Ok(())
        } else if holes.iter().any(|hole| hole.starts_with(path)) {
            let mut entries = path.read_dir().into_iter().flatten().flatten();
            entries.try_for_each(|entry| self.allow_around(&entry.path(), holes))
        } else {
            self.allow(path, RUN)
        }
    }

    pub(super) fn finish(self) -> io::Result<OwnedFd> {
        Option::from(self.0).ok_or_else(|| io::ErrorKind::Unsupported.into())
    }
}

fn strict() -> Ruleset {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement)
}

/// What init and all below it are held to.
pub(super) fn for_session(settings: &Settings) -> io::Result<OwnedFd> {
    let abi = abi(settings);
    let handled = AccessFs::from_all(abi);
    let mut ruleset = strict().handle_access(handled);
    let mut scopes = Scope::from_all(abi);
    if settings.shares_network {
        scopes.remove(Scope::AbstractUnixSocket);
    } else if !AccessNet::from_all(abi).is_empty() {
        ruleset = ruleset.and_then(|it| it.handle_access(AccessNet::from_all(abi)));
    }
    if !scopes.is_empty() {
        ruleset = ruleset.and_then(|it| it.scope(scopes));
    }
    let mut rules = Rules::create(ruleset)?;
    match settings.has_broker {
        true => rules.allow(Path::new("/"), RUN)?,
        false => rules.allow(Path::new("/"), handled)?,
    }
    // `TIOCGPTPEER` opens the other end of a terminal that the caller holds, and passes no filter.
    rules.allow(Path::new("/dev/pts"), handled & AccessFs::from_file(abi))?;
    rules.finish()
}

/// What one command may run: all that it may read now, and what is in the `private` paths.
pub(super) fn for_command(policy: &PathPolicy, private: &[PathBuf]) -> io::Result<OwnedFd> {
    let hidden = policy
        .masks()
        .iter()
        .filter(|it| it.access == Access::Hidden);
    let holes: Vec<&Path> = (hidden.map(|mask| &*mask.path))
        .filter(|path| holds_a_program(path, &mut { MOST_SEARCHED }))
        .collect();
    let roots = policy.roots().iter().map(|root| &root.path);
    let provided = policy.provided().iter().map(|provided| &provided.path);
    let mut rules = Rules::handling(RUN)?;
    for path in roots.chain(provided) {
        if policy.judge_for_commands(path).access.can_read() {
            let others = holes.iter().copied();
            let holes = Vec::from_iter(others.filter(|hole| !policy.is_around_draft(hole, path)));
            rules.allow_around(path, &holes)?;
        }
    }
    for path in private {
        // The stored home lies in a hidden folder.
        let inside = holes.iter().copied().filter(|hole| hole.starts_with(path));
        rules.allow_around(path, &Vec::from_iter(inside))?;
    }
    rules.allow(Path::new("/dev/pts"), AccessFs::ReadFile.into())?;
    rules.finish()
}

/// Lets a thread make a socket only below `folder`.
pub(super) fn for_binding(folder: BorrowedFd<'_>) -> io::Result<OwnedFd> {
    let mut rules = Rules::handling(AccessFs::MakeSock.into())?;
    rules.allow_handle(folder, AccessFs::MakeSock.into())?;
    rules.finish()
}

/// Whether running `path`, or something in it, could tell a command what it holds.
fn holds_a_program(path: &Path, budget: &mut usize) -> bool {
    let Some(left) = budget.checked_sub(1) else {
        return true;
    };
    *budget = left;
    let Ok(found) = path.symlink_metadata() else {
        return false;
    };
    if found.is_dir() {
        let Ok(entries) = path.read_dir() else {
            return rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok();
        };
        return (entries.flatten()).any(|entry| holds_a_program(&entry.path(), budget));
    }
    if !found.is_file() || found.permissions().mode() & 0o111 == 0 {
        return false;
    }
    let mut start = [0; 256];
    let file = exact::open(path, OFlags::NONBLOCK, Mode::empty());
    let length = file.and_then(|file| rustix::io::read(file, &mut start));
    length.map_or(true, |length| reveals_itself(&start[..length]))
}

/// A script is read by its interpreter, which the broker refuses. The kernel reads only its first
/// line, and that is no secret when it just names the interpreter.
fn reveals_itself(start: &[u8]) -> bool {
    let Some(script) = start.strip_prefix(b"#!") else {
        // Text that is marked executable, as everything on a Windows drive is, does not run at all.
        return start.contains(&0);
    };
    let line = script.split(|&byte| byte == b'\n').next().unwrap_or(script);
    let words = line.split(u8::is_ascii_whitespace);
    match words.filter(|word| !word.is_empty()).collect::<Vec<_>>()[..] {
        [_interpreter] => false,
        [env, name] if Path::new(OsStr::from_bytes(env)).ends_with("env") => name.contains(&b'='),
        [_, options] => !(options.starts_with(b"-") && options.len() <= 4),
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_binary_or_a_telling_first_line_reveals_itself() {
        let quiet = [
            "",
            "KEY=1",
            "#!/bin/sh\nKEY=1",
            "#!/bin/sh -eu",
            "#! /usr/bin/env node\r\n",
        ];
        let telling = ["\x7fELF\0", "#!/bin/echo key", "#!/usr/bin/env -S KEY=1 sh"];
        assert!(!quiet.iter().any(|start| reveals_itself(start.as_bytes())));
        assert!(telling.iter().all(|start| reveals_itself(start.as_bytes())));
    }
}
