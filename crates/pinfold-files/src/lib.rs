//! Pinfold's eight file tools.

pub mod args;
mod error;

pub use error::{ErrorCode, ToolError};
