//! Pinfold's tool registry and its one dispatch path.
//!
//! Depend on the `pinfold` crate, which re-exports the stable part of this one.

mod approval;
mod arguments;
mod backend;
mod call;
mod dispatch;
mod enclosure;
mod error;
mod event;
mod lossy;
mod mode;
mod options;
mod output;
mod permissions;
mod registry;
mod result;
mod schema;
mod shell;
mod tool;
mod toolbox;

use pinfold_policy::lock;

pub use approval::{Action, Answer, Approval, Approver, Segment, Standing};
pub use backend::Backend;
pub use call::{Call, Cancel, Extension};
pub use enclosure::{Aftermath, Enclosure};
pub use error::{Error, ErrorKind};
pub use event::{Event, Grant};
pub use mode::Mode;
pub use options::Options;
pub use registry::BUILT_IN_TOOLS;
pub use result::{Content, IntoToolResult, ToolResult};
pub use shell::Job;
pub use tool::{Tool, ToolDefinition};
pub use toolbox::Toolbox;
