//! The toolbox, as an application uses it.

#![allow(clippy::unwrap_used, reason = "a failed step should fail the test")]

mod agreement;
mod approvals;
mod arguments;
mod bash;
mod caps;
mod grants;
mod jobs;
mod rig;
mod secrets;
mod surface;
