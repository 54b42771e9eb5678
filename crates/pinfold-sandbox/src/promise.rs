//! What a sandbox promises, under the names that `sandbox.accept_loss` and `doctor` use.

use std::fmt;

use crate::{Error, ErrorKind, Result};

/// Declares the enum and its table together, so that neither can miss an entry.
macro_rules! promises {
    ($($variant:ident = $name:expr, $meaning:literal;)*) => {
        /// One thing that holds for every command. It displays as its name, which never changes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Promise {
            $(#[doc = $meaning] $variant,)*
        }

        impl Promise {
            /// Every promise, in the order in which they are shown.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name in `sandbox.accept_loss`.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// What it means, as a sentence.
            pub fn meaning(self) -> &'static str {
                match self {
                    $(Self::$variant => $meaning,)*
                }
            }
        }
    };
}

promises! {
    Roots = "roots",
        "Commands read and write only the roots, system folders, toolchains and their scratch space.";
    HiddenPaths = "hidden_paths",
        "A hidden path cannot be read, written or moved, even one that appears or is replaced later.";
    ReadOnlyPaths = "read_only_paths",
        "A read-only path inside a writable root cannot be changed or moved.";
    Metadata = "metadata",
        "No mode, owner, time or extended attribute changes outside the writable roots.";
    HomeNotWritable = pinfold_policy::HOME_PROMISE,
        "No writable root holds the home folder or Pinfold's own folders.";
    HostSockets = "host_sockets",
        "The host's TCP, UDP, unix and abstract sockets are out of reach unless they are granted.";
    HostProcesses = "host_processes",
        "The host's processes cannot be signalled, traced or limited, nor their environments read.";
    NetworkGate = "network_gate",
        "Commands reach the allowed destinations, and no others.";
    LiveGrants = "live_grants",
        "A root that is granted during a session reaches running jobs.";
    SealedCommands = "sealed_commands",
        "A command that runs unasked can write nothing and has no network.";
    EndsWithSession = "ends_with_session",
        "Every process ends with its session, even when the host is killed.";
    OutsideInvisible = "outside_invisible",
        "A path outside the roots seems not to exist, even to `stat`.";
    PrivateTmp = "private_tmp",
        "The host and other sessions do not see what commands put in `/tmp`.";
    PrivateLoopback = "private_loopback",
        "A command's server takes no port of the host, which reaches it only if it is published.";
}

impl Promise {
    /// The promise that has this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|it| it.name() == name)
    }

    /// Refuses to run unless every promise that `cause` breaks is among the `accepted` names.
    #[cfg_attr(not(test), allow(dead_code, reason = "some systems lose no promise"))]
    pub(crate) fn give_up(
        lost: &[Self],
        accepted: &[String],
        cause: impl fmt::Display,
    ) -> Result<()> {
        let names: Vec<_> = (lost.iter().map(|promise| promise.name()))
            .filter(|name| !accepted.iter().any(|accepted| accepted == name))
            .collect();
        if names.is_empty() {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::Unsupported,
            format_args!(
                "{cause}, so these promises cannot be kept: {}; to run without them, add them to \
                 `sandbox.accept_loss` in your own settings",
                names.join(", ")
            ),
        ))
    }
}

impl fmt::Display for Promise {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_name_finds_its_own_promise() {
        for &promise in Promise::ALL {
            assert_eq!(Promise::named(promise.name()), Some(promise));
        }
        assert_eq!(Promise::named("Roots"), None);
    }

    #[test]
    fn a_refusal_names_only_what_has_not_been_accepted() {
        let lost = [Promise::Metadata, Promise::LiveGrants];
        let refusal = Promise::give_up(&lost, &["metadata".into()], "it is old").unwrap_err();
        assert!(refusal.to_string().contains("kept: live_grants; "));
        assert!(refusal.to_string().contains("sandbox.accept_loss"));
        assert!(Promise::give_up(&lost[..1], &["metadata".into()], "it is old").is_ok());
    }
}
