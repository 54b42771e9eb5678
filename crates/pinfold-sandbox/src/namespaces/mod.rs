//! The backend on namespaces and seccomp. What is never mounted cannot appear later.
//!
//! This file is the host's half: it works out a [`plan`] and sends it to the mount helper.
//! [`served`] is the mount helper's half, and [`confine`] is the recipe for the sandbox itself.

mod assemble;
mod caches;
mod confine;
mod copies;
mod generated;
mod host_sockets;
mod masks;
mod monitor;
mod mountinfo;
mod mounts;
mod overlays;
mod pins;
mod plan;
mod refusal;
mod served;
mod shadows;
mod tmpfs;

use std::ffi::OsString;
use std::fs::Metadata;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use pinfold_policy::PathPolicy;
use pinfold_policy::compat::{Compat, install_folders};
use pinfold_policy::notice::Cause;
use rustix::process::{Resource, geteuid, getrlimit};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use self::caches::Degraded;
use self::copies::Copies;
use self::monitor::Monitor;
use self::mountinfo::MountinfoWatcher;
use self::plan::{Mask, MaskKind, Mount, Plan, Scratch, Source};
pub(crate) use self::served::Served;
use self::shadows::Shadows;
use crate::driver::{Context, Driver, Given, Synced};
use crate::error::Step;
use crate::home::{Home, Style, make_folders};
use crate::monitor::changes::Scope;
use crate::monitor::{obstacle, workers};
use crate::mount_helper::MountHelper;
use crate::{Backend, Config, Guard, Limits, Loopback, Network, Result, SocketKind, sys, wire};

/// Programs fall back on `/tmp` and the home folder when these are unset.
#[rustfmt::skip]
const OPTIONAL_FOLDERS: [&str; 5] =
    ["TMP", "TEMP", "XDG_RUNTIME_DIR", "XDG_CACHE_HOME", "XDG_STATE_HOME"];

/// Unless it says otherwise, the reply to each lists the caches that are degraded.
#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// Enter the namespaces, unless that is done. No reply: `Start` reports a failure.
    Enter(Entry),
    /// As `Sync`, then start an init on the socket that comes with this. The reply comes with
    /// the mount helper's mount table, and a handle on the file system of the scratch folders. If
    /// init has a listener, that and a handle on its root follow.
    Start(Box<Start>),
    /// Apply a new plan, or check the last one again.
    Sync(Option<Plan>),
    /// Mount these copies of held files, and no others. The reply is `()`.
    Show(Vec<Mask>),
    /// Make sockets in the sandbox's network. The reply has an `errno` or 0 for each.
    Sockets(Vec<SocketKind>),
    /// Open one of the sandbox's private folders. The reply is `()`.
    Open(OsString),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Entry {
    shares_network: bool,
    temp_bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Start {
    settings: Settings,
    plan: Option<Plan>,
    sealed: bool,
    /// The calls to send to the host, if there is to be a monitor.
    scope: Option<Scope>,
}

/// What is fixed for the life of a mount helper.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Settings {
    /// `None` keeps the host's.
    hostname: Option<String>,
    host_sockets: Vec<OsString>,
    landlock_guards_sockets: bool,
    allow_user_namespaces: bool,
    limits: Limits,
    /// The host's soft limit, which commands inherit.
    open_files: Option<u64>,
    #[serde(with = "wire::path")]
    runtime_dir: PathBuf,
    /// Where commands have their home folder.
    #[serde(with = "wire::path")]
    home: PathBuf,
    /// Where that is stored, if it lasts.
    store: Option<OsString>,
    /// A draft's tree, and its origin.
    draft: Option<[OsString; 2]>,
}

pub(crate) struct Namespaces {
    context: Context,
    /// The mounts that do not come from the policy.
    extra: Vec<Mount>,
    settings: Settings,
    /// What the mount helper holds, and the generation of the policy that its mounts came from.
    sent: Plan,
    generation: Option<u64>,
    given: Given,
    /// `None` until an init has started.
    mountinfo: Option<MountinfoWatcher>,
    compat: Compat,
    home: Home,
    shadows: Shadows,
    gateway: Option<Guard>,
    copies: Arc<Copies>,
    is_monitored: bool,
    /// Of the latest init for ordinary commands, and of that for sealed ones.
    scopes: [Option<Scope>; 2],
}

impl Namespaces {
    pub(crate) fn new(context: Context) -> Result<Self> {
        let (config, policy) = (&context.config, context.paths.current());
        enter(config, &context.helper);
        warn_root(&policy, &context);
        let host_sockets = Vec::from_iter(config.host_sockets.iter().map(|it| policy.resolve(it)));
        // Landlock forbids the mounts that a nested sandbox makes.
        let landlock_guards_sockets = !config.allow_user_namespaces
            && sys::linux::landlock_abi() >= host_sockets::LANDLOCK_ABI;
        let runtime_dir = context.helper.runtime_dir()?;
        let compat = context.compat(&runtime_dir)?;
        // A nested mount namespace gives files other paths.
        let is_monitored = !config.allow_user_namespaces && obstacle().is_none();
        if !is_monitored {
            context.do_without_monitor()?;
        }
        let home = Home::open(&policy, Style::Mounted)?;
        let settings = Settings {
            // Programs expect the machine's own name to resolve.
            hostname: match config.network {
                Network::None => Some("localhost".into()),
                Network::Gated(_) => Some("pinfold".into()),
                Network::Unrestricted => None,
            },
            host_sockets: (host_sockets.iter().cloned().chain(compat.socket()))
                .map(Into::into)
                .collect(),
            landlock_guards_sockets,
            allow_user_namespaces: config.allow_user_namespaces,
            limits: config.limits,
            open_files: getrlimit(Resource::Nofile).current,
            runtime_dir,
            home: plan::home(&policy).unwrap_or_else(|| plan::SPARE_HOME.into()),
            store: home.store().map(|store| store.path().into()),
            draft: (policy.draft()).map(|it| [it.tree(), it.origin()].map(Into::into)),
        };

        let mut extra = generated::mounts(&policy, &config.network, &settings.home);
        extra.push(Mount::root(compat.shared(), false));
        extra.extend(
            context
                .stand_ins
                .all()
                .map(|it| generated::stand_in(&policy, it)),
        );
        for (named, resolved) in config.host_sockets.iter().zip(&host_sockets) {
            extra.push(Mount::new(resolved, Source::Provided));
            if named != resolved && named.is_absolute() && !named.iter().any(|part| part == "..") {
                extra.push(Mount::new(named, Source::Link(resolved.clone())));
            }
        }
        // `ttyname` searches `/dev` for the terminal, and the sandbox's `/dev/pts` is its own.
        if let Some(terminal) = context.terminal.clone() {
            extra.push(Mount::new("/dev/console", Source::Device(terminal)));
        }
        Ok(Self {
            copies: Copies::new(&context).into(),
            context,
            extra,
            settings,
            sent: Plan::default(),
            generation: None,
            given: Given::default(),
            mountinfo: None,
            compat,
            home,
            shadows: Shadows::default(),
            gateway: None,
            is_monitored,
            scopes: [None; 2],
        })
    }

    /// The plan for `policy`, unless the mount helper has it already.
    fn news(&mut self, policy: &PathPolicy) -> Result<Option<Plan>> {
        let notice = self
            .compat
            .prepare(policy)
            .step("prepare files for tools")?;
        self.context.notices.extend(notice);
        let mounts = if self.generation == Some(policy.generation()) {
            self.sent.mounts.clone()
        } else {
            self.given = Given::by(policy);
            let mounts = plan::mounts(policy, &self.extra)?;
            self.home.claim(plan::placeholders(&mounts))?;
            mounts
        };
        let pins = policy
            .pins()
            .iter()
            .filter_map(|it| plan::place(policy, it));
        let masks = self.masks(policy)?.into_iter();
        let plan = Plan {
            mounts,
            masks: masks.filter_map(|it| it.placed(policy)).collect(),
            pins: pins.map(Into::into).collect(),
        };
        self.generation = Some(policy.generation());
        Ok((plan != self.sent).then(|| {
            self.sent = plan.clone();
            plan
        }))
    }

    fn masks(&self, policy: &PathPolicy) -> Result<Vec<Mask>> {
        let mut masks = Vec::from_iter(policy.masks().iter().map(|mask| Mask {
            path: mask.path.clone(),
            kind: match mask.access.can_read() {
                true => MaskKind::ReadOnly,
                false => MaskKind::Blank,
            },
        }));
        if !self.settings.landlock_guards_sockets {
            let mut sockets =
                host_sockets::reachable(policy).step("list the host's unix sockets")?;
            // With the host's network, the list holds the sandbox's own sockets too.
            let shares_network = matches!(self.context.config.network, Network::Unrestricted);
            let is_own = |socket: &Path| shares_network && socket.starts_with(&self.context.tmpdir);
            let granted = &self.settings.host_sockets;
            let is_granted = |socket: &Path| granted.iter().any(|it| it == socket);
            sockets.retain(|socket| !is_own(socket) && !is_granted(socket));
            masks.retain(|mask| !sockets.contains(&mask.path));
            masks.extend(sockets.into_iter().map(|path| Mask {
                path,
                kind: MaskKind::Blank,
            }));
        }
        Ok(masks)
    }

    fn tell(&self, caches: Vec<Degraded>) {
        let (empty, unkept): (Vec<_>, Vec<_>) = caches.into_iter().partition(|it| it.is_empty);
        let empty = (empty.into_iter()).map(|it| Cause::EmptyCache(it.error).at(it.path));
        // They all have one cause.
        let unkept = unkept.into_iter().take(1);
        let unkept = unkept.map(|it| Cause::CacheNotKept(it.error).at(it.path));
        self.context.notices.extend(empty.chain(unkept));
    }
}

impl Driver for Namespaces {
    fn start(&mut self, policy: &PathPolicy, sealed: bool, socket: OwnedFd) -> Result<()> {
        if self.is_withdrawn(policy) {
            return Err(crate::Error::unavailable(
                "access to a path was withdrawn as the command started",
            ));
        }
        let scope = self.scope_for(policy);
        let request = Request::Start(Box::new(Start {
            settings: self.settings.clone(),
            plan: self.news(policy)?,
            sealed,
            scope,
        }));
        let started = ask(&self.context.helper, request, &[socket.as_fd()]);
        let (degraded, handles) = started.map_err(|error| self.home.explain(error))?;
        self.tell(degraded);
        let mut handles = handles.into_iter();
        let mut next_two = || handles.next().zip(handles.next());
        if let (None, Some((mount_table, scratch))) = (&self.mountinfo, next_two()) {
            self.mountinfo = Some(MountinfoWatcher::new(mount_table));
            let home = make_folders(&scratch, "home".as_ref()).step("open the private home")?;
            self.home.populate(home, policy)?;
            self.shadows = Shadows::on(scratch);
        }
        self.scopes[usize::from(sealed)] = None;
        if let Some(((listener, root), scope)) = next_two().zip(scope) {
            let copies = Arc::clone(&self.copies);
            let monitor = Monitor::new(
                self.context.clone(),
                root,
                sealed,
                scope,
                copies,
                self.settings.clone(),
            );
            workers::start(monitor, listener, sys::linux::landlock_abi())
                .step("start the monitor")?;
            self.scopes[usize::from(sealed)] = Some(scope);
            self.copies.sync(false);
        } else if std::mem::take(&mut self.is_monitored) {
            // Something else has the one listener. No command has started in this init.
            self.sync(&*self.context.do_without_monitor()?)?;
        }
        if let Some(gateway) = self
            .context
            .config
            .network
            .gateway()
            .filter(|_| !sealed && self.gateway.is_none())
        {
            let network = Arc::new(SandboxNetwork(Arc::downgrade(&self.context.helper)));
            self.gateway = Some(gateway.attach(network).step("start the network gate")?);
        }
        Ok(())
    }

    fn sync(&mut self, policy: &PathPolicy) -> Result<Synced> {
        if self.is_withdrawn(policy) {
            return Ok(Synced::Withdrawn);
        }
        let plan = self.news(policy)?;
        let revision = self.context.paths.revision();
        let is_disturbed =
            (self.mountinfo.as_mut()).is_none_or(|watcher| watcher.has_changed(revision));
        if plan.is_some() || is_disturbed {
            self.tell(ask(&self.context.helper, Request::Sync(plan), &[])?.0);
        }
        if self.is_monitored {
            self.copies.sync(is_disturbed);
        }
        Ok(Synced::Applied)
    }

    fn is_outdated(&self, policy: &PathPolicy, sealed: bool) -> bool {
        self.scopes[usize::from(sealed)] == Some(Scope::Writes) && policy.has_secrets()
    }

    fn is_monitored(&self) -> Option<bool> {
        Some(self.is_monitored)
    }

    fn settle(&mut self, policy: &PathPolicy) {
        if self.is_monitored {
            self.copies.sync(false);
        }
        self.home.settle(&self.context, policy, &self.settings.home);
        if !self.shadows.were_written() {
            return;
        }
        if self.shadows.folders.is_empty() {
            let scratch = self.sent.mounts.iter().filter(|mount| {
                matches!(
                    mount.source,
                    Source::Scratch(Scratch::Tmp | Scratch::VarTmp)
                )
            });
            self.shadows.folders = scratch.filter_map(|mount| self.open(mount)).collect();
        }
        for path in self.shadows.find() {
            let cause = Cause::PrivateWrite(policy.judge(&path).rule.is_protection());
            self.context.notices.push(cause.at(path));
        }
    }

    fn variables(&self, policy: &PathPolicy) -> Vec<(OsString, OsString)> {
        let env = &self.context.config.env;
        let mut variables = self.compat.variables(env);
        for (name, value) in env {
            if OPTIONAL_FOLDERS.iter().any(|it| name == it) && !self.is_writable(value.as_ref()) {
                variables.push((name.clone(), OsString::new()));
            }
        }
        let is_spare_home = |mount: &Mount| mount.path == Path::new(plan::SPARE_HOME);
        if policy.home().is_none() || self.sent.mounts.iter().any(is_spare_home) {
            variables.push(("HOME".into(), plan::SPARE_HOME.into()));
        }
        if let Some(home) = plan::private_home(&self.sent.mounts) {
            variables.extend(install_folders(env, policy, home));
        }
        variables
    }

    fn view(&mut self, path: &Path) -> Option<(PathBuf, OwnedFd)> {
        let mount = self.mount_holding(path)?;
        let is_private = match mount.source {
            Source::Scratch(Scratch::Tmp | Scratch::VarTmp) | Source::Cache => true,
            // Of anything else there, the caller means the user's own.
            Source::Scratch(Scratch::Home) => (path.strip_prefix(&mount.path))
                .is_ok_and(|inside| self.home.has(inside) && !path.exists()),
            _ => false,
        };
        is_private.then(|| self.open(mount))?
    }
}

impl Namespaces {
    fn scope_for(&self, policy: &PathPolicy) -> Option<Scope> {
        let scope = if policy.has_secrets() {
            Scope::Opens
        } else {
            Scope::Writes
        };
        self.is_monitored.then_some(scope)
    }

    fn open(&self, mount: &Mount) -> Option<(PathBuf, OwnedFd)> {
        let request = Request::Open(mount.path.clone().into());
        let ((), mut folder) = ask(&self.context.helper, request, &[]).ok()?;
        Some((mount.path.clone(), folder.pop()?))
    }

    fn mount_holding(&self, path: &Path) -> Option<&Mount> {
        (self.sent.mounts.iter()).rfind(|mount| path.starts_with(&mount.path))
    }

    fn is_withdrawn(&self, policy: &PathPolicy) -> bool {
        self.generation != Some(policy.generation()) && self.given.is_withdrawn(policy)
    }

    fn is_writable(&self, path: &Path) -> bool {
        matches!(
            self.mount_holding(path).map(|mount| &mount.source),
            Some(Source::Root { writable: true, .. } | Source::Scratch(_) | Source::Cache)
        )
    }
}

/// Sets the mount helper to work on the slow part of a start, which needs no policy.
pub(crate) fn enter(config: &Config, helper: &MountHelper) {
    let entry = Entry {
        shares_network: matches!(config.network, Network::Unrestricted),
        temp_bytes: config.limits.temp_bytes(),
    };
    helper.post(Backend::Namespaces, &Request::Enter(entry));
}

/// Root is used to writing everywhere, but commands get its id without its privileges.
fn warn_root(policy: &PathPolicy, context: &Context) {
    let is_foreign = |found: Metadata| found.uid() != 0 && found.mode() & 0o002 == 0;
    if geteuid().is_root() && policy.workspace().metadata().is_ok_and(is_foreign) {
        context
            .notices
            .push(Cause::ForeignWorkspace.at(policy.workspace()));
    }
}

fn ask<T: DeserializeOwned>(
    helper: &MountHelper,
    request: Request,
    fds: &[BorrowedFd<'_>],
) -> Result<(T, Vec<OwnedFd>)> {
    helper.ask(Backend::Namespaces, &request, fds)
}

/// The mount helper shares the sandbox's network, so it makes the sockets.
struct SandboxNetwork(Weak<MountHelper>);

impl Loopback for SandboxNetwork {
    fn sockets(&self, kinds: &[SocketKind]) -> io::Result<Vec<io::Result<OwnedFd>>> {
        let helper = self.0.upgrade().ok_or(io::ErrorKind::NotConnected)?;
        let mut sockets = Vec::new();
        for kinds in kinds.chunks(wire::MAX_FDS) {
            let (errnos, made) = ask::<Vec<i32>>(&helper, Request::Sockets(kinds.to_vec()), &[])
                .map_err(io::Error::other)?;
            let mut made = made.into_iter();
            sockets.extend(errnos.into_iter().map(|errno| match errno {
                0 => made.next().ok_or_else(|| io::ErrorKind::InvalidData.into()),
                errno => Err(io::Error::from_raw_os_error(errno)),
            }));
        }
        Ok(sockets)
    }
}
