//! The path policy at one moment: what it is made from, and how it answers.

mod build;
pub(crate) mod classify;
mod decision;
pub(crate) mod host_run;
mod ignore_file;
pub(crate) mod lookup;
mod masks;
mod names;
mod options;
mod patterns;
mod plan;
mod policy;
mod remembered;
pub(crate) mod roots;
mod search;
mod targets;
mod toolchains;
mod usual_places;

pub(crate) use build::{Built, Inputs, Memory, build};
pub use decision::{Access, Decision, Rule};
pub(crate) use ignore_file::IgnoreFile;
pub use lookup::{fold, is_within};
pub use options::{HOME_PROMISE, PathEntry, PathOptions};
pub use plan::{Mask, MountKind, Provided, Root};
pub use policy::PathPolicy;
pub(crate) use roots::BasePolicy;
pub(crate) use toolchains::SettingsFile;
