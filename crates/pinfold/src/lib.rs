//! Coding tools for language models, in a kernel-enforced sandbox.
//!
//! A [`Sandbox`] runs programs under a policy. A [`Toolbox`] puts the tools on top of one: give
//! [`Toolbox::tools`] to a model, and pass what it asks for to [`Toolbox::call`].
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

#![cfg_attr(
    not(feature = "agent"),
    expect(dead_code, reason = "the toolbox has hooks that only the agent uses")
)]

#[cfg(feature = "agent")]
pub mod agent;
mod approval;
pub mod control;
pub mod draft;
mod error;
mod event;
mod home;
mod lossy;
mod mode;
mod options;
pub mod policy;
pub mod review;
mod sandbox;
pub mod settings;
mod toolbox;
pub mod undo;
mod visible;
#[cfg(feature = "agent")]
pub mod wrap;

use pinfold_policy::lock;

pub use approval::{Action, Answer, Approval, Segment, Standing};
pub use error::{Error, ErrorKind};
pub use event::Event;
pub use home::PrivateHome;
pub use mode::Mode;
pub use options::Options;
pub use pinfold_files::{ErrorCode, diff};
pub use pinfold_policy::{Grant, Notice, NoticeKind};
pub use pinfold_sandbox::{Backend, exit_code};
pub use sandbox::{Child, ChildOutput, Command, Killer, Output, Sandbox, Stdio, Stream};
pub use sandbox::{Entry, EntryKind};
pub use settings::Settings;
pub use toolbox::{Call, Cancel, Content, IntoToolResult, Job, Progress, Tool, ToolDefinition};
pub use toolbox::{Hook, HookEvent, ToolResult, Toolbox};
pub use visible::{visible, visible_block};
#[doc(no_inline)]
pub use {schemars, serde_json, serde_json::json};

/// The manual's Rust examples, run as doc tests.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/embed.md")]
#[doc = include_str!("../../../docs/library.md")]
#[doc = include_str!("../../../docs/commands.md")]
#[cfg_attr(feature = "agent", doc = include_str!("../../../docs/agent.md"))]
struct Manual;
