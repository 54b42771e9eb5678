//! Pinfold's coding agent: one loop, on the toolbox's one dispatch path.
//!
//! Depend on the `pinfold` crate, which re-exports the stable part of this one.
//!
//! A [`Client`] holds options and opens sessions. A [`Session`] is a handle on a task (`driver`)
//! that runs the loop (`agent`), writes `history` and sends [`Event`]s.

mod agent;
mod approvals;
mod budget;
mod client;
mod driver;
mod error;
mod event;
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub mod fuzzing;
mod history;
mod mcp;
mod options;
mod outbox;
mod prompt;
mod session;
mod settings;
mod shared;
mod system;

use pinfold_policy::lock;

pub use budget::Budget;
pub use client::Client;
pub use error::{Error, ErrorKind};
pub use event::{Event, Reason};
pub use history::{History, StoredSession};
pub use mcp::McpServer;
pub use options::AgentOptions;
pub use outbox::Events;
pub use pinfold_model::{ModelOptions, Price, Usage};
pub use prompt::Prompt;
pub use session::{Outcome, Session, Status};

/// Runs file work off the runtime's threads.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let joined = tokio::task::spawn_blocking(work).await;
    joined.map_err(|cause| Error::new(ErrorKind::History, cause))?
}
