//! Coding tools for language models, in a kernel-enforced sandbox.
//!
//! A [`Toolbox`] holds the tools and the one policy that they obey. Give [`Toolbox::tools`] to a
//! model, and pass what it asks for to [`Toolbox::call`].
//!
//! ```
//! use pinfold::{Options, Toolbox, json};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), pinfold::Error> {
//! let toolbox = Toolbox::new(Options::new(".").hide("Cargo.toml"))?;
//!
//! let result = toolbox.call("read_file", json!({ "path": "Cargo.toml" })).await;
//! assert_eq!(result.error_code().as_deref(), Some("denied"));
//! # Ok(())
//! # }
//! ```
//!
//! This crate is the only stable interface. The `pinfold-*` crates behind it change freely.

#[cfg(feature = "agent")]
pub mod agent;
mod settings;

pub use pinfold_tools::{
    Action, Answer, Approval, Backend, Call, Cancel, Content, Error, ErrorKind, Event, Grant,
    IntoToolResult, Job, Mode, Options, Segment, Standing, Tool, ToolDefinition, ToolResult,
    Toolbox,
};
pub use settings::Settings;
#[doc(no_inline)]
pub use {schemars, serde_json, serde_json::json};

/// The manual's Rust examples, run as doc tests.
#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/library.md")]
#[doc = include_str!("../../../docs/modes.md")]
#[cfg_attr(feature = "agent", doc = include_str!("../../../docs/agent.md"))]
struct Manual;
