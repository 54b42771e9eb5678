//! Finds the user's API keys and base URLs, and keeps the keys out of the agent's copies.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pinfold_policy::lending::Credential;
use pinfold_policy::{Variables, dotenv};
use serde_json::Value;

use super::document;
use super::layout::Layout;
use super::meter::Meter;
use super::pattern::Pattern;
use super::profile::{Origin, Profile};
use crate::Sandbox;
use crate::error::{Error, Result};

/// The provider whose keys and URLs are named by the `*` in each of its places.
const EACH: &str = "*";

/// A shorter text in a file is a word such as `ollama`, which a local server takes for a key.
const SHORTEST_IN_FILE: usize = 10;
/// The gate lends none that is shorter.
const SHORTEST: usize = 6;

/// Claude Code remembers that it may use a key by so much of its end.
const REMEMBERED: usize = 20;

/// What stands for a key that has no host to go to.
const WITHHELD: &str = "withheld-by-pinfold";

/// What the user has for each provider.
#[derive(Default)]
pub(super) struct Keys {
    providers: BTreeMap<String, Account>,
    /// Each file's name, and the keys of those that hold one.
    places: BTreeMap<PathBuf, Vec<Pattern>>,
    /// The variables that the agent needs as they are.
    pub(super) passed: BTreeSet<String>,
}

#[derive(Default)]
struct Account {
    /// Each value, and the variable that holds it.
    keys: BTreeSet<(String, Option<String>)>,
    hosts: Vec<String>,
    urls: Vec<String>,
}

/// The user's variables, and the files that a profile names.
struct Sources<'a> {
    variables: &'a Variables,
    environment: &'a [Origin],
    files: BTreeMap<&'a Path, Value>,
}

/// A text in one of those files.
struct Setting<'a> {
    file: &'a Path,
    pattern: &'a Pattern,
    key: Vec<&'a str>,
    text: &'a str,
}

impl Sources<'_> {
    fn settings<'s>(&'s self, origin: &'s Origin) -> Vec<Setting<'s>> {
        let Origin::File(file, pattern) = origin else {
            return Vec::new();
        };
        let found = document::find(&self.files[&**file], pattern).into_iter();
        Vec::from_iter(found.map(|(key, text)| Setting {
            file,
            pattern,
            key,
            text,
        }))
    }
}

/// Each key's placeholder.
pub(super) struct Placeholders {
    pairs: Vec<(String, String)>,
    places: BTreeMap<PathBuf, Vec<Pattern>>,
}

impl Keys {
    /// Reads the user's own variables and files, and never a project's.
    pub(super) fn find(profile: &Profile, layout: &Layout, variables: &Variables) -> Result<Self> {
        let origins = profile
            .providers
            .values()
            .flat_map(|it| it.keys.iter().chain(&it.urls));
        let mut files = BTreeMap::new();
        for origin in origins.chain(&profile.environment) {
            if let Origin::File(name, _) = origin
                && !files.contains_key(&**name)
            {
                files.insert(&**name, read(&layout.host(name))?);
            }
        }
        let sources = Sources {
            variables,
            environment: &profile.environment,
            files,
        };
        let mut found = Self::default();
        for (provider, own) in &profile.providers {
            let hosts = own.hosts.iter().map(|it| it.0.clone());
            found.account(provider).hosts.extend(hosts);
            let keys = own.keys.iter().map(|origin| (origin, true));
            for (origin, is_key) in keys.chain(own.urls.iter().map(|origin| (origin, false))) {
                if let Origin::Variable(name) = origin {
                    found.add_variable(provider, name, is_key, &sources);
                }
                for setting in sources.settings(origin) {
                    let named = setting.key.get(setting.pattern.literal().count()).copied();
                    let provider = named.filter(|_| provider == EACH).unwrap_or(provider);
                    match reference(setting.text, variables) {
                        Some(name) => found.add_variable(provider, name, is_key, &sources),
                        None => found.add_setting(provider, &setting, is_key),
                    }
                }
            }
        }
        Ok(found)
    }

    /// Whether the agent has no way to a model but a login.
    pub(super) fn is_empty(&self) -> bool {
        (self.providers.values()).all(|it| it.keys.is_empty() && it.urls.is_empty())
    }

    /// Whether there is an API key.
    pub(super) fn has_key(&self) -> bool {
        let mut accounts = self.providers.values();
        accounts.any(|it| !it.keys.is_empty())
    }

    /// The base URLs of the providers that have a key or, with `all`, of each.
    pub(super) fn urls(&self, all: bool) -> impl Iterator<Item = &String> {
        let accounts = self.providers.values();
        (accounts.filter(move |it| all || !it.keys.is_empty())).flat_map(|it| &it.urls)
    }

    /// Whether a key is lent to `host` as its provider's own.
    pub(super) fn is_lent_to(&self, host: &str) -> bool {
        let mut accounts = self.providers.values();
        accounts.any(|it| {
            !it.keys.is_empty() && it.urls.is_empty() && it.hosts.iter().any(|it| it == host)
        })
    }

    /// The names of the files that hold a key.
    pub(super) fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.places.keys()
    }

    /// Lends each key to its provider's base URLs or, with none, to the provider.
    pub(super) fn lend(self, sandbox: &Sandbox, meter: &Arc<Meter>) -> Result<Placeholders> {
        let mut placeholders = BTreeMap::new();
        for (provider, Account { keys, hosts, urls }) in &self.providers {
            for (value, variable) in keys {
                let placeholder = placeholders.entry(value).or_insert(WITHHELD.to_owned());
                let name = (variable.clone()).unwrap_or_else(|| format!("the {provider} key"));
                for host in if urls.is_empty() { hosts } else { urls } {
                    let key = Credential::for_host(&name, value, host);
                    *placeholder = sandbox.lend_key(key, meter.clone())?;
                }
            }
        }
        let pairs = placeholders.into_iter().map(|(key, it)| (key.clone(), it));
        let mut pairs = Vec::from_iter(pairs.filter(|(key, _)| key.len() >= SHORTEST_IN_FILE));
        // One key may hold another.
        pairs.sort_by_key(|(key, _)| std::cmp::Reverse(key.len()));
        Ok(Placeholders {
            pairs,
            places: self.places,
        })
    }

    fn account(&mut self, provider: &str) -> &mut Account {
        self.providers.entry(provider.into()).or_default()
    }

    fn add_variable(&mut self, provider: &str, name: &str, is_key: bool, sources: &Sources<'_>) {
        let settings = sources
            .environment
            .iter()
            .flat_map(|it| sources.settings(it));
        for setting in settings.filter(|it| it.key.last() == Some(&name)) {
            self.add_setting(provider, &setting, is_key);
        }
        let value = sources.variables.get(name).and_then(|it| it.to_str());
        match value.map_or("", str::trim) {
            "" => {}
            key if is_key && key.len() >= SHORTEST => {
                (self.account(provider).keys).insert((key.into(), Some(name.into())));
            }
            _ if is_key => _ = self.passed.insert(name.into()),
            url => self.add_url(provider, url),
        }
    }

    fn add_setting(&mut self, provider: &str, setting: &Setting<'_>, is_key: bool) {
        let text = setting.text;
        if !is_key {
            self.add_url(provider, text);
        } else if text.len() >= SHORTEST_IN_FILE && !text.starts_with(['!', '{', '$']) {
            (self.account(provider).keys).insert((text.trim().into(), None));
            let places = self.places.entry(setting.file.into()).or_default();
            places.push(setting.pattern.clone());
        }
    }

    fn add_url(&mut self, provider: &str, url: &str) {
        if url.starts_with("http://") || url.starts_with("https://") {
            self.account(provider).urls.push(url.into());
        }
    }
}

impl Placeholders {
    /// The agent's copy of the file `name`.
    pub(super) fn mask(&self, name: &Path, bytes: &[u8]) -> io::Result<Vec<u8>> {
        let text = dotenv::decode(bytes);
        let masked = self.mask_text(&text);
        let masked = if masked == text {
            bytes
        } else {
            masked.as_bytes()
        };
        // Escapes can spell a key in ways that a search does not find.
        match self.pairs.iter().any(|it| self.has(name, masked, &it.0)) {
            true => Err(io::Error::other("write its API key with no escapes")),
            false => Ok(masked.into()),
        }
    }

    fn mask_text(&self, text: &str) -> String {
        let end = |it: &'_ str| {
            it.get(it.len().saturating_sub(REMEMBERED)..)
                .map(str::to_owned)
        };
        let whole = self.pairs.iter().cloned();
        let ends = (self.pairs.iter()).filter_map(|(key, shown)| end(key).zip(end(shown)));
        (whole.chain(ends)).fold(text.into(), |text: String, it| text.replace(&it.0, &it.1))
    }

    /// Puts back each key whose placeholder is still where it was, and nowhere else. One that was
    /// moved, into a hook for example, stays a placeholder.
    pub(super) fn unmask(&self, name: &Path, bytes: Vec<u8>, host: &[u8]) -> Vec<u8> {
        let host = dotenv::decode(host);
        let lines = |text: &str, word: &str| -> Vec<String> {
            let lines = text.lines().filter(|line| line.contains(word));
            (lines.map(|line| line.replace(word, "").trim().to_owned())).collect()
        };
        self.pairs.iter().fold(bytes, |bytes, (key, shown)| {
            let Some(text) = str::from_utf8(&bytes).ok().filter(|it| it.contains(shown)) else {
                return bytes;
            };
            let is_in_place = lines(text, shown) == lines(&host, key)
                || (self.has(name, &bytes, shown)
                    && text.matches(shown).count() == host.matches(key).count());
            match is_in_place {
                true => text.replace(shown, key).into(),
                false => bytes,
            }
        })
    }

    /// Whether the copy of the file `name` has one.
    pub(super) fn stand_in(&self, name: &Path) -> bool {
        self.places.contains_key(name)
    }

    pub(super) fn are_in(&self, value: &Value) -> bool {
        let text = value.to_string();
        self.pairs.iter().any(|(_, shown)| text.contains(shown))
    }

    /// Whether the file `name` has `key` at a place for keys.
    fn has(&self, name: &Path, bytes: &[u8], key: &str) -> bool {
        self.places.get(name).is_some_and(|places| {
            let file = document::parse(name, bytes).unwrap_or_default();
            let mut found = places.iter().flat_map(|it| document::find(&file, it));
            found.any(|(_, text)| text.trim() == key)
        })
    }
}

/// A file whose keys cannot be found cannot be shown, so that is an error.
fn read(path: &Path) -> Result<Value> {
    match document::read(path).and_then(|bytes| document::parse(path, &bytes)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Value::Null),
        read => {
            read.map_err(|why| Error::invalid(format!("cannot read {}: {why}", path.display())))
        }
    }
}

/// The variable that a setting stands for: `$NAME`, `${NAME}`, `{env:NAME}` or `NAME`.
fn reference<'t>(text: &'t str, variables: &Variables) -> Option<&'t str> {
    let braced = |start| text.strip_prefix(start)?.strip_suffix('}');
    let marked = (braced("${").or(braced("{env:"))).or(text.strip_prefix('$'));
    let is_shouted = text.contains('_') && text.chars().all(|c| c == '_' || c.is_ascii_uppercase());
    marked.or((is_shouted || variables.get(text).is_some()).then_some(text))
}
