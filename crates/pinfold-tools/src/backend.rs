//! The mechanisms that an application can choose among.

/// What confines commands. To run without one, see [`Options::sandbox`](crate::Options::sandbox).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Backend {
    /// The strongest that this machine has.
    #[default]
    Auto,
    /// Linux namespaces and seccomp.
    Namespaces,
    /// Linux Landlock and seccomp, for machines that forbid user namespaces.
    Landlock,
    /// The macOS sandbox.
    Seatbelt,
}

impl Backend {
    pub(crate) fn of_sandbox(self) -> pinfold_sandbox::Backend {
        match self {
            Self::Auto => pinfold_sandbox::Backend::Auto,
            Self::Namespaces => pinfold_sandbox::Backend::Namespaces,
            Self::Landlock => pinfold_sandbox::Backend::Landlock,
            Self::Seatbelt => pinfold_sandbox::Backend::Seatbelt,
        }
    }
}
