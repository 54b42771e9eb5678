//! Runs processes under a Pinfold policy, confined by the kernel.
//!
//! An [`Executor`] starts commands through three kinds of helper process:
//!
//! ```text
//! host ── mount helper ── init ── shim ── command
//!         outside the     inside  one for each
//!         sandbox                 running command
//! ```
//!
//! `helper` holds those processes: they spawn, reap and kill, and are the same on every backend.
//! A backend only confines init, and so everything below it; `driver` is that seam.

mod attached;
mod backend;
mod child;
mod command;
mod config;
mod driver;
mod error;
#[cfg(target_os = "linux")]
mod exact;
mod executor;
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub mod fuzzing;
mod gateway;
mod helper;
mod home;
mod host_ports;
mod init;
#[cfg(target_os = "linux")]
mod landlock;
#[cfg(target_os = "linux")]
mod monitor;
mod mount_helper;
#[cfg(target_os = "linux")]
mod namespaces;
mod native;
mod notices;
mod prefork;
mod promise;
mod protocol;
mod sandbox;
#[cfg(any(test, target_os = "macos"))]
mod seatbelt;
#[cfg(target_os = "linux")]
mod seccomp;
#[expect(unsafe_code, reason = "the system calls that have no safe wrapper")]
mod sys;
mod wire;

use pinfold_policy::lock;

pub use child::{Child, exit_code};
pub use command::Command;
pub use config::{Backend, Config, Limits, Network};
pub use error::{Error, ErrorKind, Result};
pub use executor::Executor;
pub use gateway::{Gateway, Guard, Loopback, SocketKind};
pub use helper::folder::remove as remove_folder;
pub use home::StoredHome;
pub use host_ports::HostPorts;
pub use prefork::Prefork;
pub use promise::Promise;
pub use rustix::process::Signal;
pub use wire::Channel;

sys::entry::constructor!(CONSTRUCTOR, helper_main);

fn helper_main() -> std::io::Result<()> {
    helper::mount_helper::main(backend::servers)
}
