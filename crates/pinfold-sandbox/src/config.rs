//! What an executor is told once, when it is made.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use pinfold_policy::Journal;
use pinfold_policy::compat::Signing;
use serde::{Deserialize, Serialize};

use crate::{Gateway, HostPorts};

/// How an [`Executor`](crate::Executor) runs commands. Paths come from the policy.
#[derive(Clone, Default)]
pub struct Config {
    /// What confines commands.
    pub backend: Backend,
    /// Commands share one sandbox: `$TMPDIR`, background processes and a loopback. Otherwise each
    /// gets a sandbox of its own, which ends with it.
    pub session: bool,
    /// Every command's variables, already filtered.
    pub env: Vec<(OsString, OsString)>,
    /// What commands can reach over the network.
    pub network: Network,
    /// Where servers listen on the host's loopback, moves each to a port from here.
    pub host_ports: Option<HostPorts>,
    /// Unix sockets of the host that commands may connect to, each at its own path.
    pub host_sockets: Vec<PathBuf>,
    /// What becomes of the commits that git is set to sign.
    pub signing: Signing,
    /// Bounds on what commands use.
    pub limits: Limits,
    /// Lets commands make user namespaces, as browsers do for their own sandboxes.
    pub allow_user_namespaces: bool,
    /// Lets commands bind local TCP servers where the backend has no private loopback.
    pub allow_loopback: bool,
    /// A program that links this crate, for hosts that load it as a shared library.
    pub helper_path: Option<PathBuf>,
    /// Promises that this machine may break, by name.
    pub accept_loss: Vec<String>,
    /// The newest Landlock ABI that the landlock backend uses, so that it acts as on an older
    /// kernel. `None` means the kernel's own.
    pub most_landlock_abi: Option<u32>,
    /// Names in the private home that the host looks after, so that a write there gets no notice.
    pub expected_in_home: Vec<PathBuf>,
    /// Hears of each write before it happens, and can refuse it.
    pub journal: Option<Arc<dyn Journal>>,
}

/// What confines commands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Backend {
    /// The strongest backend that this machine has. Never [`Backend::None`].
    #[default]
    Auto,
    /// Linux namespaces and seccomp.
    Namespaces,
    /// Linux Landlock and seccomp, for machines that forbid user namespaces.
    Landlock,
    /// The macOS sandbox.
    Seatbelt,
    /// No confinement. Commands are still supervised.
    None,
}

impl fmt::Display for Backend {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Auto => "auto",
            Self::Namespaces => "namespaces",
            Self::Landlock => "landlock",
            Self::Seatbelt => "seatbelt",
            Self::None => "none",
        })
    }
}

/// What commands can reach over the network.
#[derive(Clone, Default)]
pub enum Network {
    /// Only the sandbox's own loopback.
    #[default]
    None,
    /// The host's network.
    Unrestricted,
    /// The sandbox's own loopback, and what the gateway serves on it.
    Gated(Arc<dyn Gateway>),
}

impl Network {
    pub(crate) fn gateway(&self) -> Option<&dyn Gateway> {
        match self {
            Self::Gated(gateway) => Some(gateway.as_ref()),
            Self::None | Self::Unrestricted => None,
        }
    }
}

/// Bounds on what the commands of one sandbox use together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    /// Bytes of memory.
    pub max_memory: Option<u64>,
    /// Processes and threads.
    pub max_processes: Option<u64>,
    /// Bytes of temporary space. `None` means [`Limits::DEFAULT_TEMP_BYTES`].
    pub max_temp_bytes: Option<u64>,
}

impl Limits {
    /// The bound on temporary space when none is given.
    pub const DEFAULT_TEMP_BYTES: u64 = 8 << 30;

    pub(crate) fn temp_bytes(&self) -> u64 {
        self.max_temp_bytes.unwrap_or(Self::DEFAULT_TEMP_BYTES)
    }
}
