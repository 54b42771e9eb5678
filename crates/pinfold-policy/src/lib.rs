//! Pinfold's decisions about paths, variables and secrets. Every answer carries its reason.
//!
//! [`Paths`] is the one live policy value, from which both the file tools and the sandbox take
//! their answers. [`held`] keeps changes to what the host would run from the host.
//! [`EnvFilter`] chooses the variables that commands inherit, and [`Secrets`] keeps their secrets
//! and the workspace's out of results. A [`Notice`] tells of what was refused or found.

mod chmod;
pub mod compat;
pub mod diagnostics;
mod disk;
pub mod dotenv;
pub mod draft;
mod env_filter;
mod error;
pub mod folder;
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub mod fuzzing;
pub mod git;
mod grant;
pub mod held;
mod host;
mod journal;
pub mod lending;
mod live;
pub mod notice;
mod paths;
mod secrets;
mod shortage;
mod source;
pub mod symlinks;
mod sync;
mod tool_settings;
pub mod tools;
mod user_dirs;
mod variables;

pub use chmod::chmod_entry;
pub use disk::{identity, lasting_identity, resolve};
pub use env_filter::{EnvFilter, EnvRule, Environment};
pub use error::{Error, ErrorKind};
pub use grant::Grant;
pub use journal::{Journal, Write};
pub use live::{Paths, Watch};
pub use notice::{Notice, NoticeKind};
pub use paths::{
    Access, Decision, HOME_PROMISE, Mask, MountKind, PathEntry, PathOptions, PathPolicy, Provided,
    Root, Rule, fold, is_within,
};
pub use secrets::{Finder, MaskStream, Secrets, Span};
pub use shortage::is_shortage;
pub use source::Source;
pub use sync::lock;
pub use user_dirs::UserDirs;
pub use variables::Variables;
