//! What the host says to each helper, and what it hears back.

use std::ffi::CString;
use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Backend, Error, Limits, wire};

/// The mount helper's first message. Both sides must be the same release.
pub(crate) const HANDSHAKE: &str = concat!("pinfold helper ", env!("CARGO_PKG_VERSION"));

#[derive(Serialize, Deserialize)]
pub(crate) enum ToHelper {
    /// Remove this folder at the end, even if the host is killed. No reply.
    Own(#[serde(with = "wire::path")] PathBuf),
    /// The backend defines the encoded request and its reply, which comes inside a `Result`.
    Backend(Backend, Vec<u8>),
    /// End every process, then reply with `()` and exit.
    Close {
        /// Spares the first folder, if [`HandedOver`] follows the reply.
        keep_folder: bool,
    },
}

impl ToHelper {
    pub(crate) fn backend(backend: Backend, request: &impl Serialize) -> io::Result<Self> {
        let request = postcard::to_allocvec(request).map_err(io::Error::other)?;
        Ok(Self::Backend(backend, request))
    }
}

/// Tells a closed mount helper that another now owns the folder that it kept.
#[derive(Serialize, Deserialize)]
pub(crate) struct HandedOver;

/// The first message to an init.
#[derive(Serialize, Deserialize)]
pub(crate) struct InitConfig {
    pub(crate) limits: Limits,
    #[serde(with = "wire::path")]
    pub(crate) tmpdir: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum ToInit {
    /// Start a shim on the socket that comes with this.
    StartShim { shim: u64 },
    /// Kill a shim and all below it, then close the pipe that comes with this.
    Kill { shim: u64 },
}

/// Init killed a command for passing a limit.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Exceeded {
    Memory,
    Processes,
    TempSpace,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum ToShim {
    /// Comes with the command's descriptors, and then any ruleset or profile for the command.
    /// The reply is a `Result<(), LaunchError>`.
    Launch(Launch),
    /// Signal the command, or its whole process group.
    Signal { number: i32, group: bool },
    /// Give the terminal to the command's process group.
    Foreground,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Launch {
    /// The program, then its arguments.
    pub(crate) argv: Vec<CString>,
    /// Each is `NAME=value`.
    pub(crate) env: Vec<CString>,
    pub(crate) cwd: CString,
    /// How many descriptors it starts with, from stdin on.
    pub(crate) descriptors: usize,
    /// Descendants may outlive the command.
    pub(crate) linger: bool,
    /// It is to see held changes.
    #[cfg(target_os = "linux")]
    pub(crate) is_viewer: bool,
    pub(crate) placement: Placement,
}

/// The session that a command starts in. In each, it leads a process group.
#[derive(Serialize, Deserialize)]
pub(crate) enum Placement {
    /// A new one, with no terminal.
    Detached,
    /// The host's.
    Attached(Attachment),
    /// A new one, whose controlling terminal is the command's stdin.
    Terminal,
}

/// How a command that stands in for the host process starts.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Attachment {
    pub(crate) foreground: bool,
    /// Signals that the host was started to ignore, as by `nohup`.
    pub(crate) ignored_signals: Vec<i32>,
}

/// The step that failed, with its `errno`. The host writes the message, so no text is trusted.
#[derive(Serialize, Deserialize)]
pub(crate) enum LaunchError {
    Directory(i32),
    Program(i32),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum FromShim {
    /// An attached command was stopped by this signal.
    Stopped(i32),
    /// The command ended with this wait status.
    Exited(i32),
    /// Follows `Exited`. While it lies unread, the socket stays readable for whoever polls it.
    Left { descendants: bool },
}

/// A reply from the mount helper to a backend's request.
pub(crate) type Reply<T> = Result<T, Error>;
