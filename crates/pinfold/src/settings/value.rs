//! Values, and how they are read from text.

use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};

use pinfold_gate::{HostRule, SecretScope};
use pinfold_policy::EnvRule;
use pinfold_policy::lending::SecretRule;
use pinfold_shell::Rule;

use super::error::quoted;
use super::key::Kind;
use super::table::Table;

/// The largest whole number that JSON carries exactly.
const MAX_COUNT: u64 = 1 << 53;

/// A checked value. A list is several of these.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    Switch(bool),
    Count(u64),
    Dollars(f64),
    /// For input and output, and then perhaps for reading and writing the cache.
    Price(Vec<f64>),
    Text(String),
    Names(Vec<String>),
    /// Absolute, with its symlinks not yet resolved.
    Path(PathBuf),
    Table(Table),
}

/// What relative paths and `~` start from.
#[derive(Clone, Copy)]
pub(crate) struct Base<'a> {
    pub(crate) folder: &'a Path,
    pub(crate) home: Option<&'a Path>,
}

impl Base<'_> {
    pub(crate) fn join(self, text: &OsStr) -> Result<PathBuf, String> {
        let bytes = text.as_encoded_bytes();
        if bytes.is_empty() || bytes.contains(&0) {
            return Err("expected a path".to_owned());
        }
        // Taken as it stands, a hidden `$HOME/x` would silently hide nothing.
        if bytes.starts_with(b"$HOME") || bytes.starts_with(b"${") {
            return Err("variables in a path are not expanded; `~` is the home folder".to_owned());
        }
        let path = match Path::new(text).strip_prefix("~") {
            Ok(rest) => (self.home.ok_or("`~` needs HOME to be set")?).join(rest),
            Err(_) => self.folder.join(text),
        };
        Ok(path.components().collect())
    }
}

impl Kind {
    /// Reads a value as a flag or a variable spells it.
    pub(crate) fn parse(self, text: &OsStr, base: Base<'_>) -> Result<Value, String> {
        if self == Self::Path {
            return base.join(text).map(Value::Path);
        }
        let text = text.to_str().ok_or("the value is not UTF-8")?;
        self.parse_text(text)
    }

    /// Reads any value but a path.
    pub(crate) fn parse_text(self, raw: &str) -> Result<Value, String> {
        let text = raw.trim();
        let as_text = |is_valid: bool| is_valid.then(|| Value::Text(text.to_owned()));
        let value = match self {
            _ if text.contains('\0') => None,
            Self::Switch => switch(text).map(Value::Switch),
            Self::Count => count(text).map(Value::Count),
            Self::Times => count(text).or((text == "0").then_some(0)).map(Value::Count),
            Self::Size => size(text).map(Value::Count),
            Self::Port => count(text).filter(|port| *port <= 65535).map(Value::Count),
            Self::Dollars => dollars(text).map(Value::Dollars),
            Self::Price => price(text).map(Value::Price),
            Self::Choice(words) => word(words, text).map(|word| Value::Text(word.to_owned())),
            Self::Subset(words) => return subset(words, text).map(Value::Names),
            Self::Text => as_text(!text.is_empty()),
            Self::Argument => Some(Value::Text(raw.to_owned())),
            Self::Variable => parses_as::<EnvRule>(raw)?.then(|| Value::Text(raw.to_owned())),
            // Not quoted back, since it may hold a token.
            Self::Header if !is_header(text) => {
                return Err(format!("expected {}", self.expected()));
            }
            Self::Header => as_text(true),
            Self::Model => as_text(
                text.split_once('/')
                    .is_some_and(|(provider, name)| !provider.is_empty() && !name.is_empty()),
            ),
            Self::Host => as_text(parses_as::<HostRule>(text)?),
            Self::Secret => as_text(parses_as::<SecretRule>(text)?),
            Self::RefPattern => {
                SecretScope::check_push_pattern(text).map_err(|error| error.to_string())?;
                as_text(true)
            }
            Self::CommandRule => as_text(parses_as::<Rule>(text)?),
            Self::Path | Self::Servers | Self::Sources | Self::Hooks => None,
        };
        value.ok_or_else(|| format!("expected {}, not {}", self.expected(), quoted(text)))
    }

    /// Whether the value is tables that the user names.
    pub(crate) fn is_tables(self) -> bool {
        matches!(self, Self::Servers | Self::Sources | Self::Hooks)
    }

    /// Completes "expected …".
    pub(crate) fn expected(self) -> String {
        match self {
            Self::Switch => "true or false",
            Self::Count => "a whole number above zero",
            Self::Times => "a whole number",
            Self::Size => "a size above zero, such as 50000, 512M or 2G",
            Self::Port => "a port from 1 to 65535",
            Self::Dollars => "an amount in USD, such as 2.50",
            Self::Price => "IN,OUT[,CACHE_READ[,CACHE_WRITE]] in USD per million tokens",
            Self::Choice(words) => return format!("one of {}", words.join(", ")),
            Self::Subset(_) => "a list of names",
            Self::Path => "a path",
            Self::Text | Self::Argument => "text",
            Self::Variable => "NAME or NAME=VALUE",
            Self::Header => "a header, such as `X-Team: tools`",
            Self::Host => "a destination, such as example.com:443",
            Self::Secret => "NAME@HOST[:PORT], or a preset such as @npm",
            Self::RefPattern => "a pattern of branches, such as agent/*",
            Self::Sources => "a table for each secret, such as [secret_sources.NAME]",
            Self::Hooks => "a table for each hook, such as [hooks.NAME]",
            Self::CommandRule => "a command's leading words, such as `cargo test`",
            Self::Model => "PROVIDER/NAME, such as ollama/NAME",
            Self::Servers => "a table for each server, such as [mcp_servers.NAME]",
        }
        .to_owned()
    }
}

fn parses_as<T: std::str::FromStr<Err: fmt::Display>>(text: &str) -> Result<bool, String> {
    T::from_str(text).map_err(|error| error.to_string())?;
    Ok(true)
}

fn switch(text: &str) -> Option<bool> {
    let on = word(&["1", "true", "yes", "on"], text).map(|_| true);
    on.or_else(|| word(&["0", "false", "no", "off", ""], text).map(|_| false))
}

fn word(words: &[&'static str], text: &str) -> Option<&'static str> {
    let mut words = words.iter().copied();
    words.find(|word| word.eq_ignore_ascii_case(text))
}

fn subset(words: &[&'static str], text: &str) -> Result<Vec<String>, String> {
    let unknown = |name| format!("{} is not one of {}", quoted(name), words.join(", "));
    let names = text.split(',').map(str::trim);
    names
        .filter(|name| !name.is_empty())
        .map(|name| match words {
            [] => Ok(name.to_owned()),
            _ => (word(words, name).map(str::to_owned)).ok_or_else(|| unknown(name)),
        })
        .collect()
}

fn count(text: &str) -> Option<u64> {
    let number = text.replace('_', "").parse().ok()?;
    (1..=MAX_COUNT).contains(&number).then_some(number)
}

/// K, M, G and T are powers of 1024 however they are spelled, as for `docker --memory`.
fn size(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let shift = match unit.to_ascii_lowercase().as_str() {
        "" | "b" => return count(number.trim_end()),
        "k" | "kb" | "kib" => 10,
        "m" | "mb" | "mib" => 20,
        "g" | "gb" | "gib" => 30,
        "t" | "tb" | "tib" => 40,
        _ => return None,
    };
    let bytes = number.trim_end().parse::<f64>().ok()? * (1_u64 << shift) as f64;
    ((1.0..=MAX_COUNT as f64).contains(&bytes)).then_some(bytes as u64)
}

fn dollars(text: &str) -> Option<f64> {
    let amount: f64 = text.strip_prefix('$').unwrap_or(text).parse().ok()?;
    (amount.is_finite() && amount.is_sign_positive()).then_some(amount)
}

fn price(text: &str) -> Option<Vec<f64>> {
    let parts: Option<Vec<_>> = text.split(',').map(|part| dollars(part.trim())).collect();
    parts.filter(|parts| (2..=4).contains(&parts.len()))
}

fn is_header(text: &str) -> bool {
    let is_token = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    text.split_once(':').is_some_and(|(name, value)| {
        !name.is_empty() && name.bytes().all(is_token) && !value.contains(char::is_control)
    })
}

impl Value {
    pub(crate) fn switch(&self) -> Option<bool> {
        match self {
            Self::Switch(on) => Some(*on),
            _ => None,
        }
    }

    pub(crate) fn count(&self) -> Option<u64> {
        match self {
            Self::Count(count) => Some(*count),
            _ => None,
        }
    }

    pub(crate) fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    pub(crate) fn names(&self) -> Option<&[String]> {
        match self {
            Self::Names(names) => Some(names),
            _ => None,
        }
    }

    pub(crate) fn table(&self) -> Option<&Table> {
        match self {
            Self::Table(table) => Some(table),
            _ => None,
        }
    }

    pub(crate) fn path(&self) -> Option<&Path> {
        match self {
            Self::Path(path) => Some(path),
            _ => None,
        }
    }

    /// The value as JSON settings would spell it.
    pub(crate) fn to_json(&self) -> serde_json::Value {
        match self {
            Self::Switch(on) => (*on).into(),
            Self::Count(count) => (*count).into(),
            Self::Dollars(amount) => (*amount).into(),
            Self::Price(parts) => parts.as_slice().into(),
            Self::Text(text) => text.as_str().into(),
            Self::Names(names) => names.as_slice().into(),
            Self::Path(path) => path.to_string_lossy().into(),
            Self::Table(table) => table.to_json(),
        }
    }
}
