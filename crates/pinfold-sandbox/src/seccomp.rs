//! System call filters: rules as data, and the few lines that turn them into BPF.
//!
//! `seccompiler` gives all of a filter's rules one action and has no user notification.

use std::io;
use std::os::fd::OwnedFd;

use libc::{c_long, sock_filter};

use crate::sys;

#[cfg(target_arch = "x86_64")]
mod arch {
    /// `AUDIT_ARCH_X86_64`.
    pub(super) const AUDIT: u32 = 0xc000_003e;
    /// x32 programs share the architecture, and set this bit in each call's number.
    pub(super) const FIRST_FOREIGN_CALL: u32 = 0x4000_0000;
    /// Hardware access that only this architecture has.
    pub(super) const ADMINISTRATION: &[libc::c_long] =
        &[libc::SYS_iopl, libc::SYS_ioperm, libc::SYS_uselib];
}

#[cfg(target_arch = "aarch64")]
mod arch {
    /// `AUDIT_ARCH_AARCH64`.
    pub(super) const AUDIT: u32 = 0xc000_00b7;
    /// No call has such a number.
    pub(super) const FIRST_FOREIGN_CALL: u32 = 0x4000_0000;
    pub(super) const ADMINISTRATION: &[libc::c_long] = &[];
}

#[cfg(not(all(
    target_endian = "little",
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
compile_error!("Pinfold has seccomp tables for x86_64 and aarch64 only");

/// New enough that every architecture agrees on it, and that `libc` lacks it.
const SYS_OPEN_TREE_ATTR: c_long = 467;

/// What happens to a call that a rule matches.
#[derive(Clone, Copy)]
pub(crate) struct Action(pub(crate) u32);

impl Action {
    pub(crate) const REFUSE: Self = Self::fail(libc::EPERM);
    /// Programs fall back to an older call when a newer one seems not to exist.
    pub(crate) const ABSENT: Self = Self::fail(libc::ENOSYS);
    /// The caller waits for the filter's listener to answer.
    pub(crate) const NOTIFY: Self = Self(libc::SECCOMP_RET_USER_NOTIF);

    pub(crate) const fn fail(errno: i32) -> Self {
        Self(libc::SECCOMP_RET_ERRNO | errno as u32)
    }
}

/// A test of an argument's low 32 bits, which are all that the kernel reads of an `int`.
#[derive(Clone, Copy)]
pub(crate) struct Test {
    offset: u32,
    mask: u32,
    value: u32,
    equal: bool,
}

impl Test {
    pub(crate) const fn is(argument: u32, value: u32) -> Self {
        Self::masked(argument, u32::MAX, value)
    }

    pub(crate) const fn masked(argument: u32, mask: u32, value: u32) -> Self {
        Self {
            offset: ARGUMENTS + 8 * argument,
            mask,
            value,
            equal: true,
        }
    }

    pub(crate) const fn has_any(argument: u32, bits: u32) -> Self {
        Self::masked(argument, bits, 0).not()
    }

    /// A test of the high 32 bits of the address that the call comes from.
    pub(crate) const fn caller(mask: u32, value: u32) -> Self {
        Self {
            offset: INSTRUCTION_POINTER + 4,
            ..Self::masked(0, mask, value)
        }
    }

    /// The same test of the argument's high 32 bits, which a pointer has too.
    pub(crate) const fn upper_half(self) -> Self {
        Self {
            offset: self.offset + 4,
            ..self
        }
    }

    pub(crate) const fn not(self) -> Self {
        Self {
            equal: !self.equal,
            ..self
        }
    }
}

/// Rules in order: the first that matches decides, and a call that none matches is allowed.
#[derive(Clone)]
pub(crate) struct Filter(Vec<sock_filter>);

// Offsets into `struct seccomp_data`.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
const INSTRUCTION_POINTER: u32 = 8;
const ARGUMENTS: u32 = 16;

impl Filter {
    /// Allows only the native calling convention: under another, the same numbers are other calls.
    pub(crate) fn new() -> Self {
        Self(vec![
            load(ARCHITECTURE),
            jump(libc::BPF_JEQ, arch::AUDIT, 1, 0),
            finish(libc::SECCOMP_RET_KILL_PROCESS),
            load(NUMBER),
            jump(libc::BPF_JGE, arch::FIRST_FOREIGN_CALL, 0, 1),
            finish(Action::ABSENT.0),
        ])
    }

    /// Takes `action` on each of `calls`.
    pub(crate) fn always(&mut self, calls: &[c_long], action: Action) -> &mut Self {
        for &call in calls {
            self.0
                .extend([jump(libc::BPF_JEQ, call as u32, 0, 1), finish(action.0)]);
        }
        self
    }

    /// Takes `action` on `first` and on every call with a higher number.
    pub(crate) fn at_or_above(&mut self, first: c_long, action: Action) -> &mut Self {
        self.0
            .extend([jump(libc::BPF_JGE, first as u32, 0, 1), finish(action.0)]);
        self
    }

    /// Takes `action` on `call` when all of `tests` hold.
    pub(crate) fn when(&mut self, call: c_long, tests: &[Test], action: Action) -> &mut Self {
        if tests.is_empty() {
            return self.always(&[call], action);
        }
        let length = |tests: usize| u8::try_from(3 * tests + 1).expect("a rule has a few tests");
        self.0
            .push(jump(libc::BPF_JEQ, call as u32, 0, length(tests.len()) + 1));
        for (done, test) in tests.iter().enumerate() {
            let past = length(tests.len() - done - 1);
            let (if_equal, if_not) = if test.equal { (0, past) } else { (past, 0) };
            self.0.extend([
                load(test.offset),
                statement(libc::BPF_ALU | libc::BPF_AND | libc::BPF_K, test.mask),
                jump(libc::BPF_JEQ, test.value, if_equal, if_not),
            ]);
        }
        self.0.extend([finish(action.0), load(NUMBER)]);
        self
    }

    /// What no command needs, on any backend.
    pub(crate) fn refuse_dangerous_calls(&mut self, allow_user_namespaces: bool) -> &mut Self {
        use libc::*;

        // A ring makes system calls that no filter sees.
        self.always(
            &[
                SYS_io_uring_setup,
                SYS_io_uring_enter,
                SYS_io_uring_register,
            ],
            Action::ABSENT,
        );
        // The user's keyrings hold credentials, and no namespace divides them.
        self.always(&[SYS_add_key, SYS_request_key, SYS_keyctl], Action::ABSENT);
        // These watch the whole machine, or are the usual tools of a kernel exploit.
        self.always(
            &[SYS_bpf, SYS_perf_event_open, SYS_userfaultfd, SYS_syslog],
            Action::REFUSE,
        );
        // A handle names a file without a path, and so without a mask.
        self.always(&[SYS_open_by_handle_at], Action::REFUSE);
        // They need capabilities that commands lack; this is the second lock.
        self.always(
            &[
                SYS_init_module,
                SYS_finit_module,
                SYS_delete_module,
                SYS_kexec_load,
            ],
            Action::REFUSE,
        );
        self.always(
            &[SYS_reboot, SYS_swapon, SYS_swapoff, SYS_acct, SYS_quotactl],
            Action::REFUSE,
        );
        self.always(arch::ADMINISTRATION, Action::REFUSE);
        // What is typed into the terminal, the user's shell runs.
        for request in [TIOCSTI, TIOCLINUX] {
            self.when(SYS_ioctl, &[Test::is(1, request as u32)], Action::REFUSE);
        }
        // Other families, vsock above all, pass by the network namespace.
        let unusual =
            [AF_UNIX, AF_INET, AF_INET6, AF_NETLINK].map(|family| Test::is(0, family as u32).not());
        for call in [SYS_socket, SYS_socketpair] {
            self.when(call, &unusual, Action::fail(EAFNOSUPPORT));
        }
        if !allow_user_namespaces {
            // A new user namespace has capabilities again, which open much of the kernel.
            for call in [SYS_clone, SYS_unshare] {
                self.when(
                    call,
                    &[Test::has_any(0, CLONE_NEWUSER as u32)],
                    Action::REFUSE,
                );
            }
            // Its flags lie in memory, where a filter cannot read them.
            self.always(&[SYS_clone3], Action::ABSENT);
            self.always(
                &[
                    SYS_setns,
                    SYS_mount,
                    SYS_umount2,
                    SYS_pivot_root,
                    SYS_mount_setattr,
                ],
                Action::REFUSE,
            );
            self.always(
                &[SYS_open_tree, SYS_OPEN_TREE_ATTR, SYS_move_mount],
                Action::REFUSE,
            );
            self.always(
                &[SYS_fsopen, SYS_fsconfig, SYS_fsmount, SYS_fspick],
                Action::REFUSE,
            );
        }
        self
    }

    /// Keeps commands from starving the first process of their PID namespace, which is the one
    /// that enforces their limits. The kernel shields it only from signals.
    pub(crate) fn shield_init(&mut self) -> &mut Self {
        use libc::*;

        const INIT: u32 = 1;
        // The kinds of target that mean all of a user's processes.
        const PRIORITY_OF_USER: u32 = 2;
        const IO_PRIORITY_OF_USER: u32 = 3;
        for call in [
            SYS_prlimit64,
            SYS_sched_setaffinity,
            SYS_sched_setattr,
            SYS_sched_setparam,
            SYS_sched_setscheduler,
        ] {
            self.when(call, &[Test::is(0, INIT)], Action::REFUSE);
        }
        for (call, everyone) in [
            (SYS_setpriority, PRIORITY_OF_USER),
            (SYS_ioprio_set, IO_PRIORITY_OF_USER),
        ] {
            self.when(call, &[Test::is(1, INIT)], Action::REFUSE);
            self.when(call, &[Test::is(0, everyone)], Action::REFUSE);
        }
        self
    }

    /// Leaves no way to reach a unix socket by its path, which a read-only mount does not stop.
    pub(crate) fn refuse_unix_sockets(&mut self) -> &mut Self {
        const KIND: u32 = 0xf;
        // Half of a datagram pair can still send to any path.
        let unconnected = [libc::SOCK_STREAM, libc::SOCK_SEQPACKET]
            .map(|kind| Test::masked(1, KIND, kind as u32).not());
        self.when(
            libc::SYS_socket,
            &[Test::is(0, libc::AF_UNIX as u32)],
            Action::REFUSE,
        )
        .when(libc::SYS_socketpair, &unconnected, Action::REFUSE)
    }

    /// Binds this process and all that it starts. Returns the listener if `flags` ask for one.
    pub(crate) fn install(mut self, flags: libc::c_ulong) -> io::Result<Option<OwnedFd>> {
        self.0.push(finish(libc::SECCOMP_RET_ALLOW));
        rustix::thread::set_no_new_privs(true)?;
        sys::linux::install_filter(&self.0, flags)
    }
}

const FS_IOC_FIEMAP: u32 = 0xc020_660b;
const FS_IOC_FSGETXATTR: u32 = 0x801c_581f;

/// They only read a file, or need it open for writing.
pub(crate) const HARMLESS_FILE_IOCTLS: [u32; 5] = [
    libc::FICLONE as u32,
    libc::FICLONERANGE as u32,
    libc::FS_IOC_GETFLAGS as u32,
    FS_IOC_FIEMAP,
    FS_IOC_FSGETXATTR,
];

fn statement(code: u32, k: u32) -> sock_filter {
    sock_filter {
        code: code as u16,
        jt: 0,
        jf: 0,
        k,
    }
}

fn load(offset: u32) -> sock_filter {
    statement(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset)
}

fn finish(action: u32) -> sock_filter {
    statement(libc::BPF_RET | libc::BPF_K, action)
}

fn jump(comparison: u32, k: u32, jt: u8, jf: u8) -> sock_filter {
    sock_filter {
        jt,
        jf,
        ..statement(libc::BPF_JMP | comparison | libc::BPF_K, k)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs the filter as the kernel would. `None` means that the call is allowed.
    fn judge(filter: &Filter, architecture: u32, call: c_long, arguments: [u32; 2]) -> Option<u32> {
        let data = [
            call as u32,
            architecture,
            0,
            0,
            arguments[0],
            0,
            arguments[1],
        ];
        let (mut next, mut value) = (0, 0);
        loop {
            let step = filter.0.get(next)?;
            let branch = |holds| usize::from(if holds { step.jt } else { step.jf });
            next += 1;
            match u32::from(step.code) {
                libc::BPF_RET => return Some(step.k),
                libc::BPF_ABS => value = data[step.k as usize / 4],
                code if code == libc::BPF_ALU | libc::BPF_AND => value &= step.k,
                code if code == libc::BPF_JMP | libc::BPF_JEQ => next += branch(value == step.k),
                _ => next += branch(value >= step.k),
            }
        }
    }

    #[test]
    fn only_the_native_calling_convention_is_allowed() {
        const AUDIT_ARCH_I386: u32 = 0x4000_0003;
        let judge = |architecture, call| judge(&Filter::new(), architecture, call, [0, 0]);
        assert_eq!(judge(arch::AUDIT, libc::SYS_getpid), None);
        assert_eq!(
            judge(arch::AUDIT, libc::SYS_getpid | 0x4000_0000),
            Some(Action::ABSENT.0)
        );
        assert_eq!(
            judge(AUDIT_ARCH_I386, libc::SYS_getpid),
            Some(libc::SECCOMP_RET_KILL_PROCESS)
        );
    }

    #[test]
    fn a_rule_that_does_not_match_leaves_the_call_to_the_next() {
        let mut filter = Filter::new();
        filter.refuse_dangerous_calls(false).refuse_unix_sockets();
        let allows = |call, first: i32, second: i32| {
            judge(&filter, arch::AUDIT, call, [first as u32, second as u32]).is_none()
        };
        assert!(allows(libc::SYS_socket, libc::AF_INET6, libc::SOCK_STREAM));
        assert!(!allows(libc::SYS_socket, libc::AF_VSOCK, libc::SOCK_STREAM));
        assert!(!allows(libc::SYS_socket, libc::AF_UNIX, libc::SOCK_STREAM));
        assert!(allows(
            libc::SYS_socketpair,
            libc::AF_UNIX,
            libc::SOCK_STREAM | libc::SOCK_CLOEXEC
        ));
        assert!(!allows(libc::SYS_socketpair, libc::AF_UNIX, libc::SOCK_RAW));
        assert!(allows(libc::SYS_clone, libc::CLONE_VM, 0));
        assert!(!allows(
            libc::SYS_clone,
            libc::CLONE_VM | libc::CLONE_NEWUSER,
            0
        ));
        assert!(!allows(libc::SYS_ioctl, 0, libc::TIOCLINUX as i32));
    }
}
