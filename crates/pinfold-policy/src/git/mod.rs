//! What the policy knows of git: its config files, and where repositories keep what they run.
//!
//! Making a policy starts no git, which would cost more than the whole sandbox. Only `global`,
//! `objects` and `signature` do.

mod config;
pub(crate) mod discovery;
pub(crate) mod global;
pub mod index;
mod keys;
pub(crate) mod layout;
pub(crate) mod objects;
pub mod patterns;
pub(crate) mod places;
pub(crate) mod remotes;
mod signature;
pub(crate) mod signer;
mod surroundings;
pub(crate) mod tracked;

pub use config::{Config, Key, Setting, Value, write_setting};
pub use discovery::Repository;
pub use keys::is_harmless;
pub use objects::id_of;
pub use places::{config_path, enclosing_work_tree, hash_length, user_config_files};
pub use remotes::Remotes;
pub use surroundings::Surroundings;

/// The largest config file that is read.
pub const LARGEST_CONFIG: u64 = 4 << 20;

/// Git's own limit on includes within includes.
pub const DEEPEST_INCLUDE: usize = 10;
