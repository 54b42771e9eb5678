//! Access that is added while a session runs.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize, Serializer};

/// Access that can be added to a running toolbox.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", content = "target", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Grant {
    /// Reading an existing path.
    ReadRoot(#[serde(serialize_with = "lossy")] PathBuf),
    /// Reading and writing an existing path.
    WritableRoot(#[serde(serialize_with = "lossy")] PathBuf),
    /// One network destination, as `Options::allow_host` takes it.
    Host(String),
    /// The use of a secret, as `Options::secret` takes it.
    Secret(String),
    /// Credentials for the git remote with this address, which a command added or changed. It lasts
    /// beyond the session.
    Remote(String),
    /// A port of the sandbox that the host's loopback reaches, as with `Options::publish`.
    Publish(u16),
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ReadRoot(path) => write!(f, "read access to {}", path.display()),
            Self::WritableRoot(path) => write!(f, "write access to {}", path.display()),
            Self::Host(rule) => write!(f, "connections to {rule}"),
            Self::Secret(rule) => write!(f, "the use of the secret {rule}"),
            Self::Remote(address) => write!(f, "your git credentials for the remote {address}"),
            Self::Publish(port) => write!(f, "connections from the host to port {port}"),
        }
    }
}

/// Serde's own form fails on a name that is not UTF-8.
fn lossy<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}
