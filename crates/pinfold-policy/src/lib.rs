//! Pinfold's decisions about paths, variables and secrets. Every answer carries its reason.
//!
//! [`Paths`] is the one live policy value, from which both the file tools and the sandbox take
//! their answers. [`EnvFilter`] chooses the variables that commands inherit, and [`Secrets`] keeps
//! the values that it withheld out of results.

mod env_filter;
mod error;
mod paths;
mod secrets;
mod source;
mod user_dirs;
mod variables;

pub use env_filter::{EnvFilter, EnvRule, Environment};
pub use error::{Error, ErrorKind};
pub use paths::{
    Access, Decision, Grant, HOME_PROMISE, Lifetime, Mask, PathEntry, PathOptions, PathPolicy,
    Paths, Provided, Provision, Root, Rule, Watch, resolve,
};
pub use secrets::{MaskStream, Secrets};
pub use source::Source;
pub use user_dirs::UserDirs;
pub use variables::Variables;
