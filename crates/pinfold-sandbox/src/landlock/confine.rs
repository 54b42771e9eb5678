//! The recipe that turns a fork of the mount helper into a sandbox's first process.

use std::os::fd::{AsFd, OwnedFd};

use libc::*;
use rustix::process::{DumpableBehavior, getpid, set_dumpable_behavior};

use super::{Settings, broker, rules};
use crate::error::Step;
use crate::seccomp::{Action, Filter, Test};
use crate::{Error, ErrorKind, Result, monitor, sys};

/// `setxattrat`. This call and later ones may act on a path, and have not been looked at.
const FIRST_UNKNOWN_CALL: c_long = 463;

/// The bits of a socket's type that are not flags.
pub(super) const KIND: u32 = 0xf;

/// Returns the listener on which the broker hears the sandbox's calls, if there is to be one.
pub(super) fn confine(settings: &Settings) -> Result<Vec<OwnedFd>> {
    sys::linux::clear_capabilities().step("drop capabilities")?;
    let ruleset = rules::for_session(settings).step("make the Landlock rules")?;
    sys::notify::restrict_thread(ruleset.as_fd()).step("apply Landlock")?;

    let mut filter = Filter::new();
    filter.at_or_above(FIRST_UNKNOWN_CALL, Action::ABSENT);
    filter.refuse_dangerous_calls(false);
    refuse_shared_objects(&mut filter, settings);
    refuse_file_ioctls(&mut filter);
    guard_processes(&mut filter, settings);
    guard_sockets(&mut filter, settings);
    if !settings.has_broker {
        filter.install(0).step("install the seccomp filter")?;
        return Ok(Vec::new());
    }
    // The broker has to read the helpers' arguments too. Each command is in a Landlock domain
    // below theirs, which keeps it out of their memory.
    set_dumpable_behavior(DumpableBehavior::Dumpable).step("let the broker read calls")?;
    keep_the_broker_informed(&mut filter);
    broker::route(&mut filter, settings.kernel);
    // Once the broker has begun a call, a signal must not make the kernel start it again.
    match filter.install(SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
    {
        Err(cause) if matches!(cause.raw_os_error(), Some(EBUSY | EINVAL)) => Err(Error::new(
            ErrorKind::Unsupported,
            "something else already uses seccomp notification: a container, an outer sandbox, or \
             WSL 2 with networkingMode=mirrored in .wslconfig",
        )),
        listener => Ok(Vec::from_iter(listener.step("install the seccomp filter")?)),
    }
}

fn keep_the_broker_informed(filter: &mut Filter) {
    monitor::keep_in_sight(filter);
    filter
        // The broker would not be bound by a nested sandbox, which must not seem to work.
        .always(&[SYS_landlock_create_ruleset], Action::ABSENT);
}

/// These belong to the whole machine, and have no path to judge.
fn refuse_shared_objects(filter: &mut Filter, settings: &Settings) {
    filter.always(
        &[SYS_mq_open, SYS_mq_unlink, SYS_fanotify_init],
        Action::ABSENT,
    );
    if !settings.has_broker {
        filter
            .always(&[SYS_shmget, SYS_shmat, SYS_shmctl], Action::ABSENT)
            .always(
                &[SYS_semget, SYS_semop, SYS_semtimedop, SYS_semctl],
                Action::ABSENT,
            )
            .always(
                &[SYS_msgget, SYS_msgsnd, SYS_msgrcv, SYS_msgctl],
                Action::ABSENT,
            );
    }
}

/// A file's owner can change its flags, and on Btrfs much more, through a read-only descriptor.
fn refuse_file_ioctls(filter: &mut Filter) {
    // Terminals, sockets and pidfds.
    let families = [0x5400, 0x8900, 0xff00].map(|family| Test::masked(1, 0xff00, family));
    let harmless = families
        .into_iter()
        .chain(crate::seccomp::HARMLESS_FILE_IOCTLS.map(|it| Test::is(1, it)));
    let unknown: Vec<_> = harmless.map(Test::not).collect();
    filter.when(SYS_ioctl, &unknown, Action::fail(ENOTTY));
}

fn guard_processes(filter: &mut Filter, settings: &Settings) {
    const IOPRIO_WHO_PROCESS: u32 = 1;
    const F_SETOWN_EX: u32 = 15;
    const FIOSETOWN: u32 = 0x8901;
    const SIOCSPGRP: u32 = 0x8902;
    // Their other forms reach a whole group, or all of the user's processes.
    #[allow(clippy::unnecessary_cast, reason = "its type depends on the C library")]
    let one_process = Test::is(0, PRIO_PROCESS as u32);
    filter
        .when(SYS_setpriority, &[one_process.not()], Action::REFUSE)
        .when(
            SYS_ioprio_set,
            &[Test::is(0, IOPRIO_WHO_PROCESS).not()],
            Action::REFUSE,
        )
        .when(SYS_kill, &[Test::is(0, u32::MAX)], Action::REFUSE);
    // The session would end with its init.
    let init = Test::is(0, getpid().as_raw_pid() as u32);
    for call in [
        SYS_kill,
        SYS_tkill,
        SYS_tgkill,
        SYS_rt_sigqueueinfo,
        SYS_rt_tgsigqueueinfo,
    ] {
        filter.when(call, &[init], Action::REFUSE);
    }
    if !settings.kernel.scopes() {
        // These name their target in memory, or by a descriptor that could be swapped.
        filter
            .always(&[SYS_pidfd_send_signal], Action::ABSENT)
            .when(SYS_fcntl, &[Test::is(1, F_SETOWN_EX)], Action::REFUSE)
            .when(SYS_ioctl, &[Test::is(1, FIOSETOWN)], Action::REFUSE)
            .when(SYS_ioctl, &[Test::is(1, SIOCSPGRP)], Action::REFUSE);
    }
}

/// Leaves only sockets that reach nobody until the broker connects them.
fn guard_sockets(filter: &mut Filter, settings: &Settings) {
    let family = |family: i32| Test::is(0, family as u32);
    let kind = |kind: i32| Test::masked(1, KIND, kind as u32);
    let protocol = |protocol: i32| Test::is(2, protocol as u32);
    let unsupported = Action::fail(EPROTONOSUPPORT);

    if settings.sealed || !settings.has_broker {
        filter.refuse_unix_sockets();
    } else if !settings.kernel.guards_unix_datagrams() {
        let datagram = [
            family(AF_UNIX),
            kind(SOCK_STREAM).not(),
            kind(SOCK_SEQPACKET).not(),
        ];
        filter.when(SYS_socket, &datagram, unsupported);
        filter.when(SYS_socketpair, &datagram, unsupported);
    }
    // Programs list the machine's addresses with this one. Others reach the host's processes.
    filter.when(
        SYS_socket,
        &[family(AF_NETLINK), protocol(NETLINK_ROUTE).not()],
        unsupported,
    );
    if settings.shares_network {
        return;
    }
    for internet in [AF_INET, AF_INET6].map(family) {
        if settings.sealed || !settings.has_broker {
            filter.when(SYS_socket, &[internet], Action::REFUSE);
            continue;
        }
        let unusual = [internet, kind(SOCK_STREAM).not(), kind(SOCK_DGRAM).not()];
        filter.when(SYS_socket, &unusual, unsupported);
        let other = [0, IPPROTO_TCP, IPPROTO_UDP].map(|it| protocol(it).not());
        filter.when(SYS_socket, &[&[internet], &other[..]].concat(), unsupported);
    }
    // Fast Open connects as it sends.
    for (call, flags) in [(SYS_sendto, 3), (SYS_sendmsg, 2), (SYS_sendmmsg, 3)] {
        let connects = Test::has_any(flags, MSG_FASTOPEN as u32);
        filter.when(call, &[connects], Action::fail(EOPNOTSUPP));
    }
    // Each of these sends packets somewhere other than where the broker connected the socket.
    const SO_BINDTOIFINDEX: i32 = 62;
    let routing: [(i32, &[i32]); 4] = [
        (SOL_SOCKET, &[SO_BINDTODEVICE, SO_BINDTOIFINDEX]),
        (SOL_TCP, &[TCP_FASTOPEN_CONNECT]),
        (
            SOL_IP,
            &[
                IP_OPTIONS,
                IP_ADD_MEMBERSHIP,
                IP_ADD_SOURCE_MEMBERSHIP,
                MCAST_JOIN_GROUP,
                MCAST_JOIN_SOURCE_GROUP,
            ],
        ),
        (
            SOL_IPV6,
            &[
                IPV6_RTHDR,
                IPV6_2292PKTOPTIONS,
                IPV6_ADD_MEMBERSHIP,
                MCAST_JOIN_GROUP,
                MCAST_JOIN_SOURCE_GROUP,
            ],
        ),
    ];
    for (level, options) in routing {
        for &option in options {
            let tests = [Test::is(1, level as u32), Test::is(2, option as u32)];
            filter.when(SYS_setsockopt, &tests, Action::fail(ENOPROTOOPT));
        }
    }
}
