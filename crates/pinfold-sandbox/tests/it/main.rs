//! The conformance suite: what every backend promises, written once.
//!
//! Each case is a function named for its promise. [`conformance!`] runs it on every backend of
//! this system, as root and as an ordinary user.

#[macro_use]
mod rig;

mod attached;
mod files;
mod git_work;
mod isolation;
mod limits;
mod live;
mod protected_paths;
mod refusals;
mod sealed;
mod supervision;
mod work;
