//! The recipe that turns a fork of the mount helper into a sandbox's first process.

use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use landlock::{
    AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreatedAttr,
};
use rustix::mount::{MountPropagationFlags as Propagation, UnmountFlags, mount_change};
use rustix::process::{Resource, Signal};
use rustix::thread::CapabilitySet;

use super::assemble::Parts;
use super::mounts::{AS_IS, NO_DEVICES, READ_ONLY, Tree, locate, locate_in};
use super::tmpfs::{self, PINS, PROC_COPY, ROOTFS, STAGE};
use super::{Settings, monitor};
use crate::error::Step;
use crate::helper::watchdog;
use crate::monitor::changes::Scope;
use crate::seccomp::{Action, Filter, HARMLESS_FILE_IOCTLS, Test};
use crate::{Error, ErrorKind, Result, sys};

/// The mount helper, init and a shim count against the kernel's limit on processes.
const HELPERS: u64 = 3;

/// Returns handles on the new mount namespace and on its stage, with which the mount helper adds
/// mounts. For a monitor, the filter's listener and a handle on the root follow.
pub(super) fn confine(
    settings: &Settings,
    sealed: bool,
    scope: Option<Scope>,
    parts: impl FnOnce() -> Result<Parts>,
) -> Result<Vec<OwnedFd>> {
    // Masks flow in from the mount helper's tree, and nothing flows back.
    mount_change("/", Propagation::DOWNSTREAM | Propagation::REC)
        .step("follow the mount helper's mounts")?;
    let namespace = File::open("/proc/self/ns/mnt").step("open the mount namespace")?;
    let parts = parts()?;

    // The root holds only what the policy gives, and a write to the rest of it fails.
    let (root, stage) = make_root().step("mount the sandbox's root")?;
    mount_proc(&root, sealed).map_err(|cause| {
        let fix = "a container that covers parts of /proc forbids it";
        Error::new(
            ErrorKind::Unsupported,
            format_args!("cannot mount /proc in the sandbox ({fix}): {cause}"),
        )
    })?;
    mount_terminals(&root).step("mount /dev/pts")?;
    parts.attach_to(&root, Path::new("/"))?;
    enter(&root).step("leave the host's file system")?;

    if let Some(processes) = settings.limits.max_processes {
        watchdog::lower(Resource::Nproc, processes.saturating_add(HELPERS))
            .step("limit processes")?;
    }
    set_file_limit(settings.open_files).step("restore the limit on open files")?;
    drop_capabilities().step("drop capabilities")?;
    let mut filter = Filter::new();
    filter.refuse_dangerous_calls(settings.allow_user_namespaces && !sealed);
    filter.shield_init();
    if settings.draft.is_some() {
        refuse_file_ioctls(&mut filter);
    }
    if sealed {
        // Otherwise it could ask one of the session's jobs to write for it.
        filter.refuse_unix_sockets();
        refuse_fifos().step("apply Landlock")?;
    } else if settings.landlock_guards_sockets {
        refuse_host_sockets(settings).step("apply Landlock")?;
    }
    // The filter refuses `openat2`.
    let root = locate(Path::new("/")).step("open the root")?;
    let listener = install(filter, scope, settings.draft.is_some());
    let listener = listener.step("install the seccomp filter")?;
    // Without the mount helper, masks that fall off stay off.
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))
        .step("tie the sandbox to its mount helper")?;
    let mut handles = vec![namespace.into(), stage];
    handles.extend(
        listener
            .map(|listener| [listener, root])
            .into_iter()
            .flatten(),
    );
    Ok(handles)
}

/// These change a file's flags through a read-only descriptor, and a draft shares its files.
fn refuse_file_ioctls(filter: &mut Filter) {
    // Those of all file systems, of ext4's versions, of XFS, of Btrfs and of F2FS.
    for family in [0x6600, 0x7600, 0x5800, 0x9400, 0xf500] {
        let mut tests = vec![Test::masked(1, 0xff00, family)];
        tests.extend(HARMLESS_FILE_IOCTLS.map(|it| Test::is(1, it).not()));
        filter.when(libc::SYS_ioctl, &tests, Action::fail(libc::ENOTTY));
    }
}

/// Returns a listener if one is wanted, unless the process has one already or is
/// forbidden any.
fn install(filter: Filter, scope: Option<Scope>, is_draft: bool) -> io::Result<Option<OwnedFd>> {
    if let Some(scope) = scope {
        let mut monitored = filter.clone();
        monitor::route(&mut monitored, scope, is_draft);
        // Before Linux 5.19, a signal can interrupt a call that the monitor has received.
        for flags in [libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, 0] {
            let flags = flags | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
            if let Ok(listener) = monitored.clone().install(flags) {
                return Ok(listener);
            }
        }
    }
    filter.install(0)
}

/// The pin directory and the stage lie in the folder that `/proc` then covers, so no path leads to
/// them.
fn make_root() -> io::Result<(Tree, OwnedFd)> {
    for folder in ["proc/pins", "proc/stage", "dev/pts"] {
        tmpfs::make_folder(Path::new(ROOTFS).join(folder), 0o755)?;
    }
    let rootfs = Tree::copy(locate(Path::new(ROOTFS))?)?.private(READ_ONLY)?;
    let root = rootfs.attach(locate(Path::new(STAGE))?)?;
    Tree::copy(locate(Path::new(PINS))?)?.attach(locate_in(&root, Path::new("proc/pins"))?)?;
    let stage = locate_in(&root, Path::new("proc/stage"))?;
    Ok((root, stage))
}

fn mount_proc(root: &Tree, sealed: bool) -> io::Result<()> {
    let attributes = NO_DEVICES
        | rustix::mount::MountAttrFlags::MOUNT_ATTR_NOEXEC
        | if sealed { READ_ONLY } else { AS_IS };
    let proc = Tree::new("proc", &[], attributes)?.attach(locate_in(root, Path::new("proc"))?)?;
    // The names of the user's keys are no command's business.
    if let Ok(keys) = locate_in(&proc, Path::new("keys")) {
        tmpfs::blank(false)?.attach(keys)?;
    }
    let is_real_root = rustix::fs::fstat(&proc)?.st_uid == rustix::process::geteuid().as_raw();
    if is_real_root {
        mask_kernel_files(&proc)
    } else {
        Ok(())
    }
}

/// Real root owns these, so it needs no capability to read, write or `chmod` them.
fn mask_kernel_files(proc: &Tree) -> io::Result<()> {
    // A bind from a read-only mount is read-only at once, and there are some fifty to make.
    Tree::copy(proc)?
        .private(READ_ONLY)?
        .attach(locate(Path::new(PROC_COPY))?)?;
    rustix::process::fchdir(proc)?;
    for entry in fs::read_dir(PROC_COPY)? {
        let entry = entry?;
        let (name, found) = (entry.file_name(), entry.metadata()?);
        if name == "1" || found.is_symlink() {
            continue;
        }
        if found.mode() & 0o004 == 0 {
            tmpfs::blank(found.is_dir())?.attach(locate_in(proc, name.as_ref())?)?;
        } else {
            rustix::mount::mount_bind(entry.path(), name)?;
        }
    }
    Ok(())
}

fn mount_terminals(root: &Tree) -> io::Result<()> {
    let options = [("newinstance", ""), ("ptmxmode", "0666"), ("mode", "620")];
    Tree::new("devpts", &options, AS_IS)?
        .attach(locate_in(root, Path::new("dev/pts"))?)
        .map(drop)
}

/// Makes `root` the root, and lets go of the old one, which `pivot_root` leaves on top of it.
fn enter(root: &Tree) -> io::Result<()> {
    rustix::process::fchdir(root)?;
    rustix::process::pivot_root(".", ".")?;
    rustix::mount::unmount(".", UnmountFlags::DETACH)?;
    Ok(rustix::process::chdir("/")?)
}

/// The soft one.
pub(super) fn set_file_limit(files: Option<u64>) -> rustix::io::Result<()> {
    let mut limit = rustix::process::getrlimit(Resource::Nofile);
    limit.current = files;
    rustix::process::setrlimit(Resource::Nofile, limit)
}

fn drop_capabilities() -> io::Result<()> {
    // With an empty bounding set, not even root regains any by starting a program.
    for capability in (0..u64::BITS).map(|bit| CapabilitySet::from_bits_retain(1 << bit)) {
        match rustix::thread::remove_capability_from_bounding_set(capability) {
            Err(rustix::io::Errno::INVAL) => break,
            dropped => dropped?,
        }
    }
    sys::linux::clear_capabilities()?;
    Ok(rustix::thread::set_no_new_privs(true)?)
}

/// Commands reach only the unix sockets that were made inside, and those that were granted.
fn refuse_host_sockets(settings: &Settings) -> io::Result<()> {
    // Any ruleset forbids moves between folders, unless it says otherwise.
    let moves = (Path::new("/"), AccessFs::Refer);
    let granted = settings
        .host_sockets
        .iter()
        .map(|socket| (Path::new(socket), AccessFs::ResolveUnix));
    restrict(
        AccessFs::Refer | AccessFs::ResolveUnix,
        granted.chain([moves]),
    )
}

/// A read-only mount does not stop a write to a FIFO in it.
fn refuse_fifos() -> io::Result<()> {
    if sys::linux::landlock_abi() == 0 {
        return Ok(());
    }
    let devices = [
        "/dev/null",
        "/dev/zero",
        "/dev/full",
        "/dev/tty",
        "/dev/console",
        "/dev/pts",
    ];
    restrict(
        AccessFs::WriteFile.into(),
        devices
            .into_iter()
            .map(|device| (Path::new(device), AccessFs::WriteFile)),
    )
}

fn restrict<'a>(
    handled: BitFlags<AccessFs>,
    allowed: impl Iterator<Item = (&'a Path, AccessFs)>,
) -> io::Result<()> {
    let rules =
        allowed.filter_map(|(path, access)| Some(Ok(PathBeneath::new(locate(path).ok()?, access))));
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(handled)
        .and_then(Ruleset::create)
        .and_then(|ruleset| ruleset.add_rules(rules))
        .and_then(landlock::RulesetCreated::restrict_self)
        .map(drop)
        .map_err(io::Error::other)
}
