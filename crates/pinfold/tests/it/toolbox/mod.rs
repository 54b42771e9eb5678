//! The toolbox, as an application uses it.

mod agreement;
mod approvals;
mod arguments;
mod bash;
mod caps;
mod driving;
mod grants;
mod held;
mod jobs;
mod lending;
#[cfg(target_os = "linux")]
mod placeholders;
mod rig;
mod secrets;
mod stale;
mod surface;
mod workspace_secrets;
