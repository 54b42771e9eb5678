//! The destinations of the usual package managers and code hosts.

use std::fmt;

use super::mirrors::{self, Mirrors};
use super::{Destination, HostRule};
use crate::user::User;

struct Definition {
    name: &'static str,
    rules: &'static [&'static str],
    mirrors: fn(&User) -> Mirrors,
}

const DEFINITIONS: &[Definition] = &[
    Definition {
        name: "cargo",
        rules: &["index.crates.io:443", "static.crates.io:443"],
        mirrors: mirrors::cargo,
    },
    Definition {
        name: "npm",
        rules: &["registry.npmjs.org:443", "registry.yarnpkg.com:443"],
        mirrors: mirrors::npm,
    },
    Definition {
        name: "pypi",
        rules: &["pypi.org:443", "files.pythonhosted.org:443"],
        mirrors: mirrors::pypi,
    },
    Definition {
        name: "go",
        rules: &["proxy.golang.org:443", "sum.golang.org:443"],
        mirrors: mirrors::go,
    },
    Definition {
        name: "maven",
        rules: &["repo.maven.apache.org:443", "repo1.maven.org:443"],
        mirrors: mirrors::none,
    },
    Definition {
        name: "rubygems",
        rules: &["rubygems.org:443", "index.rubygems.org:443"],
        mirrors: mirrors::none,
    },
    Definition {
        name: "github",
        rules: &[
            "github.com:443",
            "github.com:22",
            "ssh.github.com:443",
            "api.github.com:443",
            "codeload.github.com:443",
            "*.githubusercontent.com:443",
        ],
        mirrors: mirrors::none,
    },
    Definition {
        name: "gitlab",
        rules: &["gitlab.com:443", "gitlab.com:22", "altssh.gitlab.com:443"],
        mirrors: mirrors::none,
    },
];

/// A named group of destinations, written `@cargo`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Preset(usize);

/// What a preset means for one user.
#[derive(Debug)]
pub(crate) struct Expansion {
    pub(crate) rules: Vec<HostRule>,
    /// Tell commands about mirrors that are set in files which the sandbox hides.
    pub(crate) variables: Vec<(String, String)>,
}

impl Preset {
    /// Every preset.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..DEFINITIONS.len()).map(Self)
    }

    pub(super) fn named(name: &str) -> Option<Self> {
        Self::all().find(|preset| name.eq_ignore_ascii_case(preset.definition().name))
    }

    pub(super) fn list() -> String {
        let names: Vec<_> = Self::all().map(|preset| preset.to_string()).collect();
        names.join(", ")
    }

    /// Reads the user's own configuration for mirrors.
    pub(crate) fn expand(self, user: &User) -> Expansion {
        let definition = self.definition();
        let Mirrors { urls, variables } = (definition.mirrors)(user);
        let built_in = definition.rules.iter().filter_map(|rule| rule.parse().ok());
        let mirrors = urls
            .iter()
            .filter_map(|url| url.parse::<Destination>().ok());
        Expansion {
            rules: built_in.chain(mirrors.map(HostRule::from)).collect(),
            variables,
        }
    }

    fn definition(self) -> &'static Definition {
        &DEFINITIONS[self.0]
    }
}

impl Expansion {
    pub(crate) fn covers(&self, destination: &Destination) -> bool {
        self.rules.iter().any(|rule| rule.matches(destination))
    }
}

impl fmt::Display for Preset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "@{}", self.definition().name)
    }
}

impl fmt::Debug for Preset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
