//! Talks to language models: Anthropic Messages, OpenAI Responses and Chat Completions.
//!
//! A [`Model`] is an address, a key and a price. A [`Conversation`] with it only ever grows, so
//! each request extends the one before. An [`Exchange`] is one request and its streamed reply.
//! Retrying is the caller's job, since every attempt draws on a budget: see [`Error::retry_after`].

mod api;
mod catalog;
mod conversation;
mod error;
mod exchange;
mod foreign;
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub mod fuzzing;
mod http;
mod message;
mod model;
mod ollama;
mod options;
mod price;
mod provider;
mod sse;

pub use api::UsageReader;
pub use conversation::Conversation;
pub use error::{Error, ErrorKind};
pub use exchange::{Delta, Exchange, Finish, Reply};
pub use foreign::{Endpoint, ForeignRequest, Prices};
pub use http::{http_client, proxied_client, root_cause};
pub use message::{Block, Message, Part, ToolCall, ToolResult, ToolSpec};
pub use model::Model;
pub use options::{ModelOptions, credential_in};
pub use price::{Price, Pricing, Usage};
pub use provider::Provider;
