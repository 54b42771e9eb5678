//! Makes calls on files for commands, on either backend.
//!
//! A command can change its memory and its files at any moment, so no such call is judged and then
//! left to the kernel. Its arguments are copied and resolved to a path with no symlink in it. That
//! path is judged, and the kernel is asked for exactly that path or nothing.

mod entries;
mod find;
mod metadata;
mod open;
mod placeholders;
mod rename;
mod shared;
mod spellings;
mod view;

use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

use libc::c_long;
use pinfold_policy::held::{Held, Route};
use pinfold_policy::notice::Cause;
use pinfold_policy::{Journal, PathPolicy, Write};
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};

pub(crate) use self::metadata::LARGEST_ATTRIBUTE;
use self::metadata::read_times;
pub(crate) use self::open::{AT_ONCE, settle, text_file};
use self::spellings::Spellings;
pub(crate) use self::view::route as route_view;
use super::caller::Caller;
use super::changes::{self, Change};
use super::resolve::Entry;
use super::{Reply, errno};
use crate::driver::Context;
use crate::exact::Root;

pub(crate) const DONE: Reply = Reply::Value(0);

/// The file system as one backend's commands have it. Each path has no symlink above its last part.
pub(crate) trait Tree {
    /// What commands may do at `path`, given the policy's own spelling of it.
    fn right(&self, policy: &PathPolicy, path: &Path) -> Right;

    /// Opens what is no ordinary file, such as a terminal, if `path` is that.
    fn open_special(&self, caller: &Caller, path: &Path, flags: OFlags) -> Option<Result<Reply>>;

    /// Whether `path` is part of the sandbox itself, and so must not move.
    fn is_fixed(&self, path: &Path) -> bool;

    /// What a walk finds at `path`, which is on the way to a change if `write` is set.
    fn look(&self, root: &Root, path: &Path, _write: bool) -> Result<Entry> {
        Entry::at(root, path)
    }

    /// Runs `open` on `path`, and fails if what that opened is not the caller's to have.
    fn checking(&self, _path: &Path, open: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        open()
    }

    /// Runs `create`, which puts something at `path`.
    fn creating(&self, _path: &Path, create: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        create()
    }

    /// A quicker way to create a file, if there is one.
    fn spare_file(&self, _path: &Path, _flags: OFlags, _mode: Mode) -> Option<OwnedFd> {
        None
    }

    /// Creates a folder in a quicker way, if there is one.
    fn spare_folder(&self, _path: &Path, _mode: Mode) -> bool {
        false
    }

    /// Hears that creating `path` was refused.
    fn refused(&self, _path: &Path) {}

    /// Hears that the held change to `path` has begun, ended or got a new copy.
    fn show(&self, _path: &Path) {}
}

/// What one init's monitor keeps between calls.
pub(crate) struct State {
    context: Context,
    root: Root,
    sealed: bool,
    spellings: Spellings,
}

/// Makes the calls.
#[derive(Clone, Copy)]
pub(crate) struct Files<'a> {
    state: &'a State,
    tree: &'a dyn Tree,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Right {
    Outside,
    Hidden,
    /// Readable if every user may read it. Root needs no capability to read its own files.
    Public,
    Read,
    Write,
    /// A free name in a folder that is shared with the host. Whoever creates it owns it.
    Vacant,
    /// It can be read and written, and not otherwise changed.
    Device,
}

impl Right {
    pub(crate) fn check_read(self) -> Result<()> {
        match self {
            Self::Outside | Self::Vacant => Err(Errno::NOENT),
            Self::Hidden => Err(Errno::ACCESS),
            Self::Public | Self::Read | Self::Write | Self::Device => Ok(()),
        }
    }

    fn check_change(self) -> Result<()> {
        match self {
            Self::Write => Ok(()),
            Self::Vacant => Err(Errno::NOENT),
            Self::Outside | Self::Hidden => Err(Errno::ACCESS),
            Self::Public | Self::Read | Self::Device => Err(Errno::ROFS),
        }
    }

    fn check_create(self) -> Result<()> {
        match self {
            Self::Vacant => Ok(()),
            _ => self.check_change(),
        }
    }
}

impl State {
    pub(crate) fn new(context: Context, root: Root, sealed: bool) -> Self {
        Self {
            context,
            root,
            sealed,
            spellings: Spellings::default(),
        }
    }

    pub(crate) fn over<'a>(&'a self, tree: &'a dyn Tree) -> Files<'a> {
        Files { state: self, tree }
    }

    pub(crate) fn root(&self) -> &Root {
        &self.root
    }

    pub(crate) fn context(&self) -> &Context {
        &self.context
    }
}

impl<'a> Files<'a> {
    /// Answers the call, if it is one on files.
    pub(crate) fn serve(self, number: c_long, caller: &Caller) -> Option<Result<Reply>> {
        match changes::decode(number, caller) {
            Some(change) => Some(change.and_then(|change| self.make(caller, change))),
            None => self.serve_view(number, caller),
        }
    }

    fn make(self, caller: &Caller, change: Change) -> Result<Reply> {
        match change {
            Change::Open(named, flags, mode) => self.open(caller, &named, flags, mode),
            Change::MakeFolder(named, mode) => self.make_folder(caller, &named, mode),
            Change::MakeNode(named, mode) => self.make_node(caller, &named, mode),
            Change::MakeSymlink(named) => self.make_symlink(caller, &caller.text(0)?, &named),
            Change::Link((from, flags), to) => self.link(caller, &from, &to, flags),
            Change::Remove(named, flags) => self.remove(caller, &named, flags),
            Change::Rename(from, to, flags) => self.rename(caller, &from, &to, flags),
            Change::Truncate(named, length) => self.truncate(caller, &named, length),
            Change::Chmod((named, flags), mode) => self.chmod(caller, &named, flags, mode),
            Change::Chown((named, flags), owner) => self.chown(caller, &named, flags, owner),
            Change::Touch((named, flags), times, clock) => {
                self.touch(caller, &named, flags, &read_times(caller, times, clock)?)
            }
            Change::SetAttribute((named, flags)) => self.set_attribute(caller, &named, flags),
            Change::RemoveAttribute((named, flags)) => self.remove_attribute(caller, &named, flags),
        }
    }

    pub(crate) fn right(self, path: &Path) -> Right {
        let Context { paths, notices, .. } = &self.state.context;
        let policy = match paths.examine(path.parent().unwrap_or(path)) {
            Ok(policy) => policy,
            Err(error) => {
                notices.push(Cause::BrokenPolicy(error.to_string()));
                return Right::Hidden;
            }
        };
        let usual = self.state.spellings.usual(&policy, path);
        match (self.tree.right(&policy, &usual), self.state.sealed) {
            (Right::Write, true) => Right::Read,
            (Right::Vacant, true) => Right::Outside,
            (right, _) => right,
        }
    }

    fn policy(self) -> Arc<PathPolicy> {
        self.state.context.paths.current()
    }

    fn root(self) -> &'a Root {
        &self.state.root
    }

    fn held(self) -> &'a Held {
        &self.state.context.held
    }

    /// How a write that has been judged is to be made.
    fn admit(self, path: &Path) -> Result<Route> {
        let policy = self.policy();
        let usual = self.state.spellings.usual(&policy, path);
        policy.loans().before_write(&usual);
        self.held().admit(&usual).map_err(errno)
    }

    fn journal(self) -> Option<&'a dyn Journal> {
        self.state.context.config.journal.as_deref()
    }

    /// Tells the journal of a change that has been judged, just before it is made.
    pub(crate) fn announce(self, write: Write<'_>) -> Result<()> {
        let Some(journal) = self.journal() else {
            return Ok(());
        };
        let policy = self.policy();
        let usual = |path| self.state.spellings.usual(&policy, path);
        let told = match write {
            Write::Open(path, flags) => journal.before(Write::Open(&usual(path), flags)),
            Write::Create(path) => journal.before(Write::Create(&usual(path))),
            Write::Link(from, to) => journal.before(Write::Link(&usual(from), &usual(to))),
            Write::Replace(path) => journal.before(Write::Replace(&usual(path))),
            Write::Remove(path) => journal.before(Write::Remove(&usual(path))),
            Write::Rename(from, to, flags) => {
                journal.before(Write::Rename(&usual(from), &usual(to), flags))
            }
            Write::Mode(path) => journal.before(Write::Mode(&usual(path))),
            Write::Times(path) => journal.before(Write::Times(&usual(path))),
        };
        told.map_err(errno)
    }
}

/// Gives a result to `work` from a hook of a [`Tree`], which cannot be generic.
fn through<T>(
    hook: impl FnOnce(&mut dyn FnMut() -> Result<()>) -> Result<()>,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let (mut work, mut made) = (Some(work), None);
    hook(&mut || {
        made = Some(work.take().ok_or(Errno::IO)?()?);
        Ok(())
    })?;
    made.ok_or(Errno::IO)
}
