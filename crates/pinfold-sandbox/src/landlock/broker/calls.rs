//! The system calls that come to the broker, and what answers each.

use libc::*;
use rustix::io::{Errno, Result};

use super::Broker;
use crate::landlock::Kernel;
use crate::landlock::confine::KIND;
use crate::monitor::Reply;
use crate::monitor::caller::Caller;
use crate::monitor::changes::{self, FOLLOW, NOFOLLOW, Scope};
use crate::monitor::files;
use crate::seccomp::{Action, Filter, Test};
use crate::sys::system_v::Kind;

type Handler = fn(&Broker, &Caller) -> Result<Reply>;

/// A call comes to its handler when all the tests hold.
type Route = (c_long, &'static [Test], Handler);

const ALWAYS: &[Test] = &[];

/// Besides those in [`changes`].
#[rustfmt::skip]
const FILES: &[Route] = &[
    (SYS_getxattr, ALWAYS, |b, c| b.get_attribute(c, &c.path(0)?, FOLLOW)),
    (SYS_lgetxattr, ALWAYS, |b, c| b.get_attribute(c, &c.path(0)?, NOFOLLOW)),
    (SYS_listxattr, ALWAYS, |b, c| b.list_attributes(c, &c.path(0)?, FOLLOW)),
    (SYS_llistxattr, ALWAYS, |b, c| b.list_attributes(c, &c.path(0)?, NOFOLLOW)),
    (SYS_inotify_add_watch, ALWAYS, Broker::watch),
];

const SOCKETS: &[Route] = &[
    (SYS_bind, ALWAYS, Broker::bind),
    (SYS_listen, ALWAYS, Broker::listen),
    (SYS_connect, ALWAYS, Broker::connect),
    (SYS_sendto, &[Test::is(5, 0).not()], Broker::send_to),
];

#[rustfmt::skip]
const SYSTEM_V: &[Route] = &[
    (SYS_shmget, ALWAYS, |b, c| b.get_object(c, Kind::Memory)),
    (SYS_shmat, ALWAYS, |b, c| b.use_object(c, Kind::Memory)),
    (SYS_shmctl, ALWAYS, |b, c| b.control_object(c, Kind::Memory)),
    (SYS_semget, ALWAYS, |b, c| b.get_object(c, Kind::Semaphores)),
    (SYS_semop, ALWAYS, |b, c| b.use_object(c, Kind::Semaphores)),
    (SYS_semtimedop, ALWAYS, |b, c| b.use_object(c, Kind::Semaphores)),
    (SYS_semctl, ALWAYS, |b, c| b.control_object(c, Kind::Semaphores)),
    (SYS_msgget, ALWAYS, |b, c| b.get_object(c, Kind::Queue)),
    (SYS_msgsnd, ALWAYS, |b, c| b.use_object(c, Kind::Queue)),
    (SYS_msgrcv, ALWAYS, |b, c| b.use_object(c, Kind::Queue)),
    (SYS_msgctl, ALWAYS, |b, c| b.control_object(c, Kind::Queue)),
];

/// An id of 0 means the caller itself.
const ANOTHER: &[Test] = &[Test::is(0, 0).not()];
const ANOTHER_BY_KIND: &[Test] = &[Test::is(1, 0).not()];

#[rustfmt::skip]
const PROCESSES: &[Route] = &[
    (SYS_kill, ANOTHER, |b, c| b.signal(c, c.int(0))),
    (SYS_setpgid, &[Test::is(1, 0).not()], Broker::join_group),
    (SYS_prlimit64, ANOTHER, |b, c| b.aim(c, c.int(0))),
    (SYS_sched_setaffinity, ANOTHER, |b, c| b.aim(c, c.int(0))),
    (SYS_sched_setattr, ANOTHER, |b, c| b.aim(c, c.int(0))),
    (SYS_sched_setparam, ANOTHER, |b, c| b.aim(c, c.int(0))),
    (SYS_sched_setscheduler, ANOTHER, |b, c| b.aim(c, c.int(0))),
    (SYS_setpriority, ANOTHER_BY_KIND, |b, c| b.aim(c, c.int(1))),
    (SYS_ioprio_set, ANOTHER_BY_KIND, |b, c| b.aim(c, c.int(1))),
    (SYS_pidfd_open, ALWAYS, |b, c| b.aim(c, c.int(0))),
];

/// Runtimes make these at a high rate, so they come here only when Landlock cannot judge them.
#[rustfmt::skip]
const SIGNALS: &[Route] = &[
    (SYS_tkill, ALWAYS, |b, c| b.aim(c, c.int(0))),
    (SYS_tgkill, ALWAYS, |b, c| b.aim(c, c.int(0))),
    (SYS_rt_sigqueueinfo, ALWAYS, |b, c| b.aim(c, c.int(0))),
    (SYS_rt_tgsigqueueinfo, ALWAYS, |b, c| b.aim(c, c.int(0))),
    (SYS_fcntl, &[Test::is(1, F_SETOWN as u32), Test::is(2, 0).not()], |b, c| b.signal(c, c.int(2))),
];

/// Where the broker cannot borrow a command's descriptors, it makes those that it will need.
#[rustfmt::skip]
const WITHOUT_BORROWING: &[Route] = &[
    (SYS_socket, ALWAYS, Broker::proxy_socket),
    (SYS_inotify_init1, ALWAYS, |b, c| b.lend_watcher(c, c.int(0))),
    #[cfg(target_arch = "x86_64")]
    (SYS_inotify_init, ALWAYS, |b, c| b.lend_watcher(c, 0)),
];

const DATAGRAM: Test = Test::masked(1, KIND, SOCK_DGRAM as u32);

/// Where Landlock cannot judge where a datagram goes, the broker makes sockets that send none.
#[rustfmt::skip]
const UNGUARDED_UDP: &[Route] = &[
    (SYS_socket, &[Test::is(0, AF_INET as u32), DATAGRAM], Broker::give_socket),
    (SYS_socket, &[Test::is(0, AF_INET6 as u32), DATAGRAM], Broker::give_socket),
];

const ON_EVERY_KERNEL: [&[Route]; 4] = [FILES, SOCKETS, SYSTEM_V, PROCESSES];

fn routes(kernel: Kernel) -> impl Iterator<Item = &'static Route> {
    let signals = if kernel.scopes() { &[] } else { SIGNALS };
    let descriptors = match kernel.lends_descriptors {
        true if kernel.guards_udp() => &[],
        true => UNGUARDED_UDP,
        false => WITHOUT_BORROWING,
    };
    ON_EVERY_KERNEL
        .into_iter()
        .chain([signals, descriptors])
        .flatten()
}

/// Adds the rules that send calls to the broker.
pub(in crate::landlock) fn route(filter: &mut Filter, kernel: Kernel) {
    changes::route(filter, Scope::All, false);
    for &(call, tests, _) in routes(kernel) {
        filter.when(call, tests, Action::NOTIFY);
    }
    files::route_view(filter);
}

pub(super) fn serve(number: c_long, broker: &Broker, caller: &Caller) -> Result<Reply> {
    let mut routes = routes(broker.session.kernel);
    // A process's own limits are no concern of Landlock's.
    let is_own = number == SYS_prlimit64 && caller.int(0) == 0;
    match routes.find(|(call, ..)| *call == number && !is_own) {
        Some((.., handler)) => handler(broker, caller),
        None => broker.files().serve(number, caller).ok_or(Errno::NOSYS)?,
    }
}
