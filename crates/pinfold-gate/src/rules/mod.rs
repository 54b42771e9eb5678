//! Which destinations are open. Nothing in here touches the network.

mod address;
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) mod fuzzing;
mod host;
mod mirrors;
mod policy;
mod preset;
mod rule;

pub use host::Destination;
pub(crate) use host::Host;
pub(crate) use policy::Reason;
pub use policy::{Decision, HostPolicy};
pub use preset::Preset;
pub(crate) use rule::Url;
pub use rule::{HostRule, RuleError};
