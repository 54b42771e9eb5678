//! The mount helper's half of the backend.
//!
//! The mount helper has a user namespace and a private copy of the host's mounts. Masks and cache
//! layers go on that copy, and each sandbox is made of mounts that follow it. Only the mount helper
//! has capabilities or a handle on the host's tree, and no command can name its process.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::mount::{MountPropagationFlags as Propagation, mount_change};
use rustix::process::{getegid, geteuid};
use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space};

use super::assemble::{self, Existing, Parts};
use super::caches::{Caches, Degraded};
use super::masks::Masks;
use super::mounts::{AS_IS, Tree, locate};
use super::overlays::Overlays;
use super::pins::Pins;
use super::plan::{Plan, Source};
use super::{Entry, Request, Settings, Start, confine, refusal, tmpfs};
use crate::error::{Step, ended};
use crate::helper::mount_helper::{Call, Server};
use crate::monitor::changes::Scope;
use crate::{Error, Result, SocketKind, sys};

#[derive(Default)]
pub(crate) struct Served {
    entered: Option<Result<()>>,
    state: Option<State>,
}

impl Served {
    fn start(
        &mut self,
        start: Start,
        call: &mut Call<'_>,
    ) -> Result<(Vec<Degraded>, Vec<OwnedFd>)> {
        self.entered.clone().ok_or_else(ended)??;
        let state = (self.state.take())
            .map_or_else(|| State::new(start.settings, start.plan.as_ref()), Ok)?;
        let state = self.state.insert(state);
        let degraded = state.sync(start.plan)?;
        let for_monitor = state.start(call, start.sealed, start.scope)?;
        let scratch = locate(Path::new(tmpfs::SCRATCH)).step("open /tmp")?;
        let mut handles = vec![mount_table()?.into(), scratch];
        handles.extend(for_monitor);
        Ok((degraded, handles))
    }
}

impl Server for Served {
    fn serve(&mut self, request: &[u8], mut call: Call<'_>) -> postcard::Result<()> {
        let no_fds = |degraded| (degraded, Vec::new());
        match (postcard::from_bytes(request)?, &mut self.state) {
            (Request::Enter(entry), _) => _ = self.entered.get_or_insert_with(|| enter(&entry)),
            (Request::Start(start), _) => {
                let started = self.start(*start, &mut call);
                call.reply(started);
            }
            (Request::Sync(plan), Some(state)) => call.reply(state.sync(plan).map(no_fds)),
            (Request::Show(copies), Some(state)) => {
                call.reply(state.copies.sync(&copies).map(|()| ((), Vec::new())));
            }
            (Request::Sockets(kinds), Some(_)) => call.reply(Ok(sockets(&kinds))),
            (Request::Open(path), Some(state)) => {
                call.reply(state.open(path.as_ref()).map(|folder| ((), vec![folder])));
            }
            (_, None) => call.reply::<()>(Err(ended())),
        }
        Ok(())
    }

    /// The kernel raises this the moment that a mask falls off, as when an editor replaces a file.
    fn alarm(&self) -> Option<BorrowedFd<'_>> {
        self.state.as_ref().map(|state| state.mount_table.as_fd())
    }

    fn alarmed(&mut self) -> Result<()> {
        (self.state.as_mut()).map_or(Ok(()), |state| state.masks.sync(&state.plan.masks))
    }

    fn listener(&self) -> Option<BorrowedFd<'_>> {
        self.state.as_ref()?.caches.stored.listener()
    }

    fn accept(&self) {
        self.state.iter().for_each(|it| it.caches.stored.share());
    }

    /// Nobody should wait for a mount helper that is ending.
    fn tidy(&mut self) {
        if let Some(state) = &mut self.state {
            state.caches.stored = Overlays::default();
        }
    }

    fn dismantle(&mut self) {
        if let Some(state) = &mut self.state {
            let _ = state.pins.sync(&[]);
            let _ = state.masks.sync(&[]);
            let _ = state.caches.sync(&[]);
        }
    }
}

struct State {
    settings: Settings,
    plan: Plan,
    caches: Caches,
    masks: Masks,
    copies: Masks,
    pins: Pins,
    /// What every sandbox shows.
    shown: Vec<Existing>,
    sandboxes: Vec<Sandbox>,
    own_namespace: File,
    mount_table: File,
}

struct Sandbox {
    sealed: bool,
    namespace: OwnedFd,
    stage: OwnedFd,
}

impl State {
    fn new(settings: Settings, plan: Option<&Plan>) -> Result<Self> {
        if let Some(hostname) = &settings.hostname {
            rustix::system::sethostname(hostname.as_bytes()).step("name the sandbox")?;
        }
        if let Some([tree, origin]) = &settings.draft {
            let copy = || Tree::copy(locate(tree.as_ref())?)?.private(AS_IS);
            (copy().and_then(|it| it.attach(locate(origin.as_ref())?))).step("mount the draft")?;
        }
        let mut stored = Overlays::default();
        if let Some(store) = &settings.store {
            tmpfs::mount_store(store.as_ref()).step("mount the private home")?;
            let mounts = plan.into_iter().flat_map(|plan| &plan.mounts);
            let caches = mounts.filter(|mount| mount.source == Source::Cache);
            stored = Overlays::on(&Vec::from_iter(caches.map(|it| &*it.path)), &settings.home);
        }
        Ok(Self {
            caches: Caches::new(settings.runtime_dir.clone(), stored),
            settings,
            plan: Plan::default(),
            masks: Masks::default(),
            copies: Masks::default(),
            pins: Pins::default(),
            shown: Vec::new(),
            sandboxes: Vec::new(),
            own_namespace: File::open("/proc/self/ns/mnt").step("open the mount namespace")?,
            mount_table: mount_table()?,
        })
    }

    /// Checks everything against the disk, and against `plan` if there is a new one.
    fn sync(&mut self, plan: Option<Plan>) -> Result<Vec<Degraded>> {
        if let Some(plan) = plan {
            self.plan = plan;
        }
        let degraded = self.caches.sync(&self.plan.mounts)?;
        // Before the mounts, so that a new root is never reachable without them.
        self.masks.sync(&self.plan.masks)?;
        self.pins.sync(&self.plan.pins)?;

        let existing = assemble::existing(&self.plan.mounts)?;
        let mut rest = &existing[..];
        while let Some(first) = rest.first() {
            if self.sandboxes.is_empty() || self.shown.contains(first) {
                rest = &rest[1..];
                continue;
            }
            // A new mount covers those below it, so they are all made again.
            let family = rest
                .iter()
                .take_while(|below| below.mount.path.starts_with(&first.mount.path))
                .count();
            assemble::make_mount_points(&existing, &rest[..family])?;
            self.graft(&rest[..family])?;
            rest = &rest[family..];
        }
        self.shown = existing;
        Ok(degraded)
    }

    fn graft(&self, family: &[Existing]) -> Result<()> {
        for sandbox in &self.sandboxes {
            let parts = Parts::new(family, &self.caches, sandbox.sealed)?;
            self.inside(sandbox, || parts.graft(&sandbox.stage))?;
        }
        Ok(())
    }

    /// Returns what the monitor needs, if there is to be one.
    fn start(
        &mut self,
        call: &mut Call<'_>,
        sealed: bool,
        scope: Option<Scope>,
    ) -> Result<Vec<OwnedFd>> {
        assemble::make_mount_points(&self.shown, &self.shown)?;
        let mut namespaces = UnshareFlags::NEWNS | UnshareFlags::NEWPID;
        namespaces.set(UnshareFlags::NEWNET | UnshareFlags::NEWIPC, sealed);
        let handles = call.start_init(
            || sys::linux::fork_into(namespaces),
            || {
                confine::confine(&self.settings, sealed, scope, || {
                    Parts::new(&self.shown, &self.caches, sealed)
                })
            },
        )?;
        let mut handles = handles.into_iter();
        let (namespace, stage) = (handles.next().zip(handles.next()))
            .ok_or_else(|| Error::unavailable("init sent no handles"))?;
        self.sandboxes.push(Sandbox {
            sealed,
            namespace,
            stage,
        });
        Ok(handles.collect())
    }

    /// A handle on the scratch folder or cache that commands see at `path`.
    fn open(&self, path: &Path) -> Result<OwnedFd> {
        let mount = self.plan.mounts.iter().find(|mount| mount.path == path);
        let source = match mount.map(|mount| &mount.source) {
            Some(Source::Scratch(scratch)) => tmpfs::scratch(*scratch),
            Some(Source::Cache) => path.to_owned(),
            _ => return Err(Error::unavailable("that folder is not the sandbox's own")),
        };
        locate(&source).step(format_args!("open {}", path.display()))
    }

    fn inside(&self, sandbox: &Sandbox, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let enter =
            |namespace| move_into_link_name_space(namespace, Some(LinkNameSpaceType::Mount));
        enter(sandbox.namespace.as_fd()).step("enter the sandbox's mounts")?;
        let outcome = work();
        if enter(self.own_namespace.as_fd()).is_err() {
            // Every path would now be the sandbox's to choose. Its init dies with us.
            sys::exit(1);
        }
        outcome
    }
}

fn enter(entry: &Entry) -> Result<()> {
    unshare(entry.shares_network)
        .and_then(|()| tmpfs::open(entry.temp_bytes))
        .map_err(|cause| refusal::explain(&cause))?;
    mount_change("/", Propagation::SHARED | Propagation::REC)
        .step("share the mount helper's mounts")?;
    if !entry.shares_network {
        raise_loopback().step("bring up the sandbox's loopback")?;
        // As on a machine of one's own, a server may take port 80.
        let _ = fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
    }
    Ok(())
}

fn unshare(shares_network: bool) -> io::Result<()> {
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    let mut namespaces =
        UnshareFlags::NEWUSER | UnshareFlags::NEWNS | UnshareFlags::NEWIPC | UnshareFlags::NEWUTS;
    namespaces.set(UnshareFlags::NEWNET, !shares_network);
    sys::linux::unshare(namespaces)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    // What the host mounts later would arrive writable, even below a read root.
    Ok(mount_change("/", Propagation::PRIVATE | Propagation::REC)?)
}

fn mount_table() -> Result<File> {
    File::open("/proc/self/mounts").step("watch the mounts")
}

fn raise_loopback() -> io::Result<()> {
    sys::linux::raise_loopback(sys::linux::socket(libc::AF_INET, libc::SOCK_DGRAM, 0)?.as_fd())
}

/// An `errno` or 0 for each kind, and the sockets that were made.
fn sockets(kinds: &[SocketKind]) -> (Vec<i32>, Vec<OwnedFd>) {
    let mut made = Vec::new();
    let errnos = kinds.iter().map(|kind| {
        let socket = sys::linux::socket(kind.domain, kind.kind, kind.protocol);
        let failure = socket.map(|socket| made.push(socket)).err();
        failure.map_or(0, |error| error.raw_os_error().unwrap_or(libc::EINVAL))
    });
    (errnos.collect(), made)
}
