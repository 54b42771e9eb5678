//! A whole coding agent, on the same tools and policy.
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

pub use pinfold_agent::{
    AgentOptions, Budget, Client, Error, ErrorKind, Event, Events, History, McpServer,
    ModelOptions, Outcome, Price, Prompt, Reason, Session, Status, StoredSession, Usage,
};
