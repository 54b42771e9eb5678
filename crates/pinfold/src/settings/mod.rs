//! Pinfold's settings, in layers: defaults, the user's file, the project's, variables and flags.
//!
//! A [`Loader`] reads the layers into [`Settings`], in which every value knows its source. What a
//! project's file widens is left out until the user [trusts](Project::trust) that content.
//!
//! One table of [`Key`]s drives the files, the variables, the flags and the [`json_schema`].

#[cfg(feature = "agent")]
mod agent;
mod effective;
mod entry;
mod error;
mod file;
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub mod fuzzing;
mod hook;
mod imported;
mod key;
mod keys;
mod layer;
mod load;
mod mcp;
mod options;
mod overrides;
mod save;
mod schema;
mod secret_source;
mod stack;
mod table;
mod tree;
mod trust;
mod value;

#[cfg(feature = "agent")]
pub use agent::Resume;
pub use effective::Settings;
pub use entry::Entry;
pub use key::{Flag, Key};
pub use load::Loader;
pub use save::Saved;
pub use schema::json_schema;
pub use trust::{Project, Widening};

use error::{Error, Result};
use tree::Node;
use value::{Base, Value};
