//! The path policy at one moment: what it is made from, and how it answers.

mod build;
mod covers;
mod decision;
mod ignore_file;
mod lookup;
pub(crate) mod names;
mod options;
mod plan;
mod policy;
pub(crate) mod roots;
mod toolchains;
mod usual_places;

pub(crate) use build::{Built, Find, Hazard, Inputs, build};
pub use decision::{Access, Decision, Rule};
pub(crate) use ignore_file::IgnoreFile;
pub use options::{HOME_PROMISE, PathEntry, PathOptions};
pub use plan::{Mask, Provided, Provision, Root};
pub use policy::PathPolicy;
pub(crate) use roots::Basis;
