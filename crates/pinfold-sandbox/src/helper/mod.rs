//! The helper processes. Each has one thread, and none holds the host's memory or variables.
//!
//! The [`keeper`] is the host's program started again. It stays outside the sandbox, does the
//! backend's privileged work, and cleans up when the host goes. It forks a [`supervisor`] into the
//! sandbox, which forks a [`warden`] for each running command.

mod brood;
pub(crate) mod folder;
pub(crate) mod keeper;
pub(crate) mod processes;
mod supervisor;
mod warden;
pub(crate) mod watchdog;
