//! A whole coding agent, on the same tools and policy.
//!
//! A [`Client`] holds options and opens sessions. A [`Session`] is a handle on a task that runs
//! the loop, writes history and sends [`Event`]s.
//!
//! ```no_run
//! use pinfold::agent::{AgentOptions, Client, ModelOptions};
//! use pinfold::{Mode, Options};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), pinfold::agent::Error> {
//! let model = ModelOptions::new("anthropic/claude-opus-5-5").keys_from_env();
//! let tools = Options::new(".").mode(Mode::Chug);
//! let client = Client::new(AgentOptions::new(tools, model).max_cost(2.0))?;
//! let outcome = client.session().await?.run("Make the tests pass.").await;
//! println!("{:?}: {}", outcome.reason, outcome.text);
//! # Ok(())
//! # }
//! ```

mod approvals;
pub(crate) mod budget;
mod client;
mod compose;
mod driver;
mod error;
mod event;
mod facts;
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub mod fuzzing;
mod guidance;
mod history;
mod image;
mod mcp;
mod options;
mod outbox;
mod output_schema;
mod prompt;
mod session;
mod shared;
mod system;
mod tools;
mod turn;

use pinfold_policy::lock;

pub use budget::Budget;
pub use client::Client;
pub use error::{Error, ErrorKind};
pub use event::{Event, Reason};
pub use guidance::{Loaded, SlashCommand};
pub use history::{History, RewindPoint, StoredSession};
pub use mcp::{McpServer, McpState, McpStatus};
pub use options::AgentOptions;
pub use outbox::Events;
pub use pinfold_model::{ModelOptions, Price, Provider, Usage};
pub use prompt::Prompt;
pub use session::{Outcome, Session, Status};

/// Runs file work off the runtime's threads.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let joined = tokio::task::spawn_blocking(work).await;
    joined.map_err(|cause| Error::new(ErrorKind::History, cause))?
}
