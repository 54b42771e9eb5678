//! What Pinfold knows of one agent. `docs/profiles.md` describes each key.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use pinfold_policy::{UserDirs, dotenv};
use serde::Deserialize;
use serde_json::Value;
use serde_path_to_error::Segment;

use super::document;
use super::pattern::{Literal, Pattern, Place};
use crate::error::{Error, Result};

const BUILT_IN: &[(&str, &str)] = &[
    ("aider", include_str!("profiles/aider.toml")),
    ("claude", include_str!("profiles/claude.toml")),
    ("codex", include_str!("profiles/codex.toml")),
    ("copilot", include_str!("profiles/copilot.toml")),
    ("gemini", include_str!("profiles/gemini.toml")),
    ("goose", include_str!("profiles/goose.toml")),
    ("opencode", include_str!("profiles/opencode.toml")),
    ("pi", include_str!("profiles/pi.toml")),
];

/// What `extends = "providers"` stands for. It is no agent.
const PROVIDERS: (&str, &str) = ("providers", include_str!("profiles/providers.toml"));

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Profile {
    extends: Option<String>,
    pub(super) program: Option<String>,
    pub(super) search: Vec<Literal>,
    pub(super) arguments: Vec<String>,
    pub(super) variables: BTreeMap<String, String>,
    /// Where the user sets variables for the agent alone.
    pub(super) environment: Vec<Origin>,
    pub(super) hosts: Vec<Host>,
    pub(super) step_pause: Option<Seconds>,
    pub(super) moved: BTreeMap<Literal, String>,
    pub(super) installed: Vec<Literal>,
    pub(super) caches: Vec<Literal>,
    pub(super) setup: Vec<Place>,
    pub(super) private: Vec<Place>,
    pub(super) instructions: Option<Literal>,
    pub(super) files: BTreeMap<Literal, String>,
    pub(super) history: Vec<History>,
    pub(super) mixed: BTreeMap<Literal, Mixed>,
    pub(super) login: Login,
    pub(super) providers: BTreeMap<String, Provider>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct History {
    /// Each match is a session, or a project's folder of them.
    pub(super) path: Place,
    /// What a match of this project's has near its start, or near that of its `marker`.
    pub(super) contains: Option<String>,
    pub(super) marker: Option<String>,
    /// The files in a match that are history. With none, all are.
    #[serde(default)]
    pub(super) only: Vec<Pattern>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Mixed {
    pub(super) harmless: Vec<Pattern>,
    pub(super) private: Vec<Pattern>,
    pub(super) hidden: Vec<Pattern>,
    pub(super) set: BTreeMap<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Login {
    /// Each file's token fields.
    pub(super) files: BTreeMap<Literal, Vec<Pattern>>,
    /// Those that hold a token, which the agent gets as it is.
    pub(super) variables: Vec<String>,
    /// The fields that the agent rewrites, and nobody misses.
    pub(super) private: Vec<Pattern>,
    pub(super) hosts: Vec<Host>,
    pub(super) ports: Vec<u16>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Provider {
    pub(super) hosts: Vec<Host>,
    pub(super) keys: Vec<Origin>,
    pub(super) urls: Vec<Origin>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
pub(super) struct Seconds(pub(super) Duration);

/// A rule that `--allow-host` takes.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Host(pub(super) String);

/// Where the user keeps a value: `$NAME`, or `~/FILE#KEY/KEY`.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(super) enum Origin {
    Variable(String),
    File(Literal, Pattern),
}

impl Profile {
    /// The built-in profile of that name, with the user's own over it.
    pub(super) fn load(name: &str, user: &UserDirs) -> Result<Self> {
        let folder = user.config().join("agents");
        if !is_name(name) {
            return Err(Error::invalid(format!(
                "{name:.70?} is no agent's name, which has up to 64 letters, digits, `-` and `_`. \
                 The known agents are {}",
                Vec::from_iter(names(&folder)).join(", ")
            )));
        }
        let merged = merged(name, &folder, &mut Vec::new())?.filter(|_| name != PROVIDERS.0);
        let merged = merged.ok_or_else(|| {
            Error::invalid(format!(
                "there is no profile for {name:?}. The known agents are {}; add your own in {}",
                Vec::from_iter(names(&folder)).join(", "),
                folder.join("NAME.toml").display(),
            ))
        })?;
        serde_json::from_value(merged).map_err(Error::invalid)
    }
}

fn is_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
    name.chars().all(is_plain) && name.len() <= 64
}

fn names(folder: &Path) -> BTreeSet<String> {
    let files = folder.read_dir().into_iter().flatten().flatten();
    let own = files.filter_map(|it| Some(it.file_name().to_str()?.strip_suffix(".toml")?.into()));
    let all = own.chain(BUILT_IN.iter().map(|(name, _)| (*name).to_owned()));
    all.filter(|name| name != PROVIDERS.0 && is_name(name))
        .collect()
}

/// `None` if there is no such profile. `open` are those that wait for this one.
fn merged(name: &str, folder: &Path, open: &mut Vec<String>) -> Result<Option<Value>> {
    if !is_name(name) || open.iter().any(|it| it == name) {
        return Ok(None);
    }
    let path = folder.join(format!("{name}.toml"));
    let own = match document::read(&path) {
        Ok(bytes) => Some((path, dotenv::decode(&bytes).into_owned())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        Err(error) => return Err(Error::invalid(format!("{}: {error}", path.display()))),
    };
    let built_in = BUILT_IN.iter().chain([&PROVIDERS]).find(|it| it.0 == name);
    let built_in = built_in.map(|(name, text)| (PathBuf::from(name), (*text).to_owned()));

    open.push(name.into());
    let mut whole = None;
    for (path, text) in built_in.into_iter().chain(own) {
        let broken = |(line, why)| Error::invalid(format!("{}:{line}: {why}", path.display()));
        let (layer, extends) = parse(&text).map_err(broken)?;
        if let Some((other, line)) = extends {
            let why = format!("{other:?} is no profile that this one can extend");
            let under = merged(&other, folder, open)?.ok_or_else(|| broken((line, why)))?;
            merge(whole.get_or_insert_default(), under);
        }
        merge(whole.get_or_insert_default(), layer);
    }
    open.pop();
    Ok(whole)
}

/// Some text, and the line that it is about.
type OnLine = (String, usize);

/// One checked file, and the profile that it extends.
fn parse(text: &str) -> Result<(Value, Option<OnLine>), (usize, String)> {
    let line = |at: Option<std::ops::Range<usize>>| {
        let before = text.bytes().take(at.map_or(0, |it| it.start));
        before.filter(|&byte| byte == b'\n').count() + 1
    };
    let toml = toml_edit::Document::parse(text);
    let toml = toml.map_err(|error| (line(error.span()), error.message().to_owned()))?;
    let layer = document::from_toml(toml.as_item());
    let profile: Profile = serde_path_to_error::deserialize(&layer).map_err(|error| {
        let (mut item, mut span) = (Some(toml.as_item()), None);
        for segment in error.path() {
            item = item.and_then(|item| match segment {
                Segment::Seq { index } => item.get(index),
                Segment::Map { key } => item.get(key),
                _ => None,
            });
            span = item.and_then(toml_edit::Item::span).or(span);
        }
        (line(span), error.to_string())
    })?;
    let at = line(toml.get("extends").and_then(toml_edit::Item::span));
    Ok((layer, profile.extends.map(|name| (name, at))))
}

/// Tables join, lists grow, and anything else is replaced.
fn merge(whole: &mut Value, layer: Value) {
    match (whole, layer) {
        (Value::Object(whole), Value::Object(layer)) => {
            for (key, value) in layer {
                merge(whole.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Array(whole), Value::Array(layer)) => whole.extend(layer),
        (whole, layer) => *whole = layer,
    }
}

impl TryFrom<String> for Host {
    type Error = pinfold_gate::RuleError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse::<pinfold_gate::HostRule>().map(|_| Self(text))
    }
}

impl TryFrom<f64> for Seconds {
    type Error = std::time::TryFromFloatSecsError;

    fn try_from(seconds: f64) -> Result<Self, Self::Error> {
        Duration::try_from_secs_f64(seconds).map(Self)
    }
}

impl TryFrom<String> for Origin {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match (text.strip_prefix('$'), text.split_once('#')) {
            (Some(name), _) => Ok(Self::Variable(name.into())),
            (_, Some((file, key))) => Ok(Self::File(
                file.to_owned().try_into()?,
                key.to_owned().try_into()?,
            )),
            // Not quoted back, since it may be the value.
            _ => Err("expected $VARIABLE or ~/FILE#KEY, and never the value itself".into()),
        }
    }
}
