//! What this kernel offers, and so which guards Landlock keeps and which the broker must.

use std::fs;

use rustix::process::{PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};
use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Result, sys};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Kernel {
    pub(super) abi: u32,
    /// Whether `pidfd_getfd` works. A default Docker container forbids it.
    pub(super) lends_descriptors: bool,
}

impl Kernel {
    pub(super) fn probe(most_abi: Option<u32>) -> Result<Self> {
        let abi = sys::linux::landlock_abi().min(most_abi.unwrap_or(u32::MAX));
        if abi == 0 {
            return Err(Error::new(
                ErrorKind::Unsupported,
                "cannot use Landlock: it needs Linux 5.19 or newer with `landlock` in the kernel's \
                 `lsm=` list, and no container or outer sandbox that forbids it",
            ));
        }
        let borrow_own = |own: std::os::fd::OwnedFd| {
            pidfd_getfd(
                &own,
                std::os::fd::AsRawFd::as_raw_fd(&own),
                PidfdGetfdFlags::empty(),
            )
        };
        let borrowed = pidfd_open(getpid(), PidfdFlags::empty()).and_then(borrow_own);
        Ok(Self {
            abi,
            lends_descriptors: borrowed.is_ok(),
        })
    }

    /// Why no broker could work here.
    pub(super) fn obstacle(self) -> Option<&'static str> {
        let yama = fs::read("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
        let sample = [0u8];
        let address = sample.as_ptr().expose_provenance() as u64;
        if self.abi < 2 {
            // The same release let a call wait for the broker without being restarted by signals.
            Some("this kernel is older than Linux 5.19")
        } else if matches!(yama.first(), Some(b'2'..)) {
            Some("`kernel.yama.ptrace_scope` is above 1, which hides commands' system calls")
        } else if sys::notify::read_memory(getpid(), address, &mut [0]).is_err() {
            Some("a container or an outer sandbox forbids `process_vm_readv`")
        } else {
            None
        }
    }

    /// Landlock keeps signals and abstract sockets inside its domain. Linux 6.12.
    pub(super) fn scopes(self) -> bool {
        self.abi >= 6
    }

    /// A wait for a notification ends with the last process that could send one. Linux 6.11.
    pub(super) fn ends_a_receive(self) -> bool {
        self.abi >= 6
    }

    /// Landlock judges where a unix datagram goes. No filter can: `sendmsg` has that in memory.
    pub(super) fn guards_unix_datagrams(self) -> bool {
        self.abi >= 9
    }

    /// Likewise for UDP.
    pub(super) fn guards_udp(self) -> bool {
        self.abi >= 10
    }
}
