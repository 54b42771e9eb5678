//! Serves a sandbox's connections, one allowed destination at a time.
//!
//! A sandbox has only its own loopback. The [`Gate`] puts listeners in it and serves them from the
//! host process: a proxy for clients that know about proxies, and a resolver and a transparent
//! proxy for those that do not. Whichever way a connection comes in, it is judged by the same
//! [`HostPolicy`].
//!
//! Each layer uses only those before it: `rules` judges, `lend` knows secrets, `admission` asks and
//! records, `serve` carries a connection, `inside` listens in a sandbox, and `gate` joins them.
//!
//! A [`Secret`] or a method rule makes the gate end TLS for its host and read each request. That
//! takes the `http` feature, which is on by default.

mod admission;
mod asking;
#[cfg(feature = "http")]
mod authority;
mod config;
mod environment;
mod error;
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub mod fuzzing;
mod gate;
mod host_proxy;
mod host_sockets;
mod inside;
mod lend;
mod loopback;
mod meter;
mod names;
mod notices;
mod publish;
mod rules;
mod scope;
mod serve;
mod ssh_agent;
mod trust;
mod user;

pub use asking::{Answer, Approver};
pub use config::{BoxFuture, GateConfig, HostNetwork, SystemNetwork};
pub use error::Error;
pub use gate::Gate;
pub use host_sockets::HostSockets;
pub use lend::{Secret, SecretScope, SecretUse};
pub use meter::{Admitted, Meter, MeteredRequest, Tap};
pub use rules::{Decision, Destination, HostPolicy, HostRule, Preset, Request, RuleError};
pub use trust::Trust;
