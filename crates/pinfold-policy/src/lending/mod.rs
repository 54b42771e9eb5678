//! Secrets that commands use and never see.
//!
//! A [`SecretRule`] leads to [`Credential`]s: `named`, `registries` and `git` each find one kind. The
//! gate gives a placeholder for each, and [`Loans`] records where commands find that.

mod git;
mod loans;
mod named;
mod registries;
mod shape;
mod url;

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};

pub use self::loans::{Loans, Trust};
pub use self::named::{Origin, SecretSource};
pub use self::shape::shaped_like;
use crate::secrets::looks::has_random_run;
use crate::{Error, ErrorKind, Notice, PathPolicy};

const REGISTRIES: [&str; 4] = ["npm", "pypi", "cargo", "maven"];

/// What `--secret` takes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SecretRule {
    /// `NAME@HOST[:PORT]`.
    Named {
        /// The variable in which commands find the placeholder.
        name: String,
        /// As `--allow-host` takes it.
        host: String,
    },
    /// The logins in the user's settings for the tools of this preset.
    Registry(&'static str),
    /// What the user's credential helper has for the repository's remotes.
    Git,
    /// That, and the token of `gh`.
    GitHub,
}

/// One value to lend.
pub struct Credential {
    /// What events and masks call it.
    pub name: String,
    /// The real value.
    pub value: String,
    /// Where it may go.
    pub audience: Audience,
    /// The headers that may carry it, besides the usual ones.
    pub headers: Vec<String>,
    places: Vec<Place>,
}

/// Where a [`Credential`] may go.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Audience {
    /// What this host rule opens.
    Host(String),
    /// Downloads from the registry at this URL.
    Registry(String),
    /// The git repository at this URL.
    Remote(String),
    /// GitHub's API, for the repository at this URL.
    GitHub(String),
}

/// Where commands find a placeholder, or would find the value.
enum Place {
    Variable(String),
    /// In the copy of a settings file or in a variable, in place of this text.
    Setting(String, Form),
    /// A part of the same login that is no secret, and would be left out of the copy.
    Beside(String),
    /// What git's credential helper answers for this URL.
    Helper(String, Form),
    /// The file that it was read from.
    File(PathBuf),
    /// The workspace's `.env`.
    Dotenv(PathBuf),
}

/// How a value is written.
#[derive(Default)]
struct Form {
    before: String,
    after: String,
    is_base64: bool,
}

/// What a rule has found.
#[derive(Debug, Default)]
pub struct Found {
    /// What to lend.
    pub credentials: Vec<Credential>,
    /// What was passed over.
    pub notices: Vec<Notice>,
}

impl SecretRule {
    /// Whether it lends to the repository's remotes.
    pub fn is_for_remotes(&self) -> bool {
        matches!(self, Self::Git | Self::GitHub)
    }

    /// Reads the values, which may run the user's programs. No error quotes one.
    pub fn find(&self, policy: &PathPolicy, sources: &[SecretSource]) -> Result<Found, Error> {
        let mut found = Found::default();
        let read = match self {
            Self::Named { name, host } => named::find(policy, name, host, sources, &mut found),
            Self::Registry(preset) => registries::find(policy, preset, &mut found),
            Self::Git => git::find(policy, &mut found),
            Self::GitHub => git::find_for_github(policy, &mut found),
        };
        let checked = read.and_then(|()| {
            let mut all = found.credentials.iter_mut();
            all.try_for_each(|credential| named::find_copy(policy, credential))
        });
        let failed = |why| Error::new(ErrorKind::BadOption, format!("cannot lend {self}: {why}"));
        checked.map(|()| found).map_err(failed)
    }
}

impl FromStr for SecretRule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let rule = match text.trim().split_once('@') {
            Some(("", "git")) => Some(Self::Git),
            Some(("", "github")) => Some(Self::GitHub),
            Some(("", preset)) => {
                (REGISTRIES.into_iter().find(|it| *it == preset)).map(Self::Registry)
            }
            Some((name, host)) if is_name(name) && !is_key(name) && !host.is_empty() => {
                Some(Self::Named {
                    name: name.into(),
                    host: host.into(),
                })
            }
            _ => None,
        };
        // Not quoted back, since it may be the value.
        let expected = "expected NAME@HOST[:PORT], where NAME is a variable's name and never its \
                        value, or one of @npm, @pypi, @cargo, @maven, @git and @github";
        rule.ok_or_else(|| Error::new(ErrorKind::BadOption, expected))
    }
}

impl fmt::Display for SecretRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named { name, host } => write!(f, "{name}@{host}"),
            Self::Registry(preset) => write!(f, "@{preset}"),
            Self::Git => f.write_str("@git"),
            Self::GitHub => f.write_str("@github"),
        }
    }
}

/// Whether it is a value in the name's place, which errors would then repeat.
fn is_key(name: &str) -> bool {
    let is_mixed =
        |word: &&str| word.contains(char::is_lowercase) && word.contains(char::is_numeric);
    name.split('_').filter(is_mixed).any(has_random_run)
}

/// Whether a shell takes `text` for a variable's name.
pub fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

impl Credential {
    /// A value that is at hand, for `host`. If `name` is that of a variable, commands find the
    /// placeholder there.
    pub fn for_host(name: &str, value: &str, host: &str) -> Self {
        Self {
            name: name.into(),
            value: value.into(),
            audience: Audience::Host(host.into()),
            headers: Vec::new(),
            places: Vec::from_iter(is_name(name).then(|| Place::Variable(name.into()))),
        }
    }

    fn new(name: impl Into<String>, value: &str, audience: Audience, place: Place) -> Self {
        Self {
            name: name.into(),
            value: value.into(),
            audience,
            headers: Vec::new(),
            places: vec![place],
        }
    }
}

/// Leaves the value out.
impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} for {:?}", self.name, self.audience)
    }
}

impl Form {
    /// The secret in `USER:PASSWORD`, and what is around it. Some hosts take a token for the user.
    fn of_login(login: &str) -> (&str, Self) {
        let (start, end) = match login.split_once(':') {
            Some((user, "" | "x-oauth-basic")) => (0, user.len()),
            Some((user, _)) => (user.len() + 1, login.len()),
            None => (0, login.len()),
        };
        let form = Self {
            before: login[..start].into(),
            after: login[end..].into(),
            is_base64: false,
        };
        (&login[start..end], form)
    }

    fn with(&self, placeholder: &str) -> String {
        let text = [&self.before, placeholder, &self.after].concat();
        match self.is_base64 {
            true => BASE64_STANDARD.encode(text),
            false => text,
        }
    }
}
