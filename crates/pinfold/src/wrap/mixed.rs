//! JSON files in which harmless keys lie beside others, and those of a login.
//!
//! The agent gets a copy. Each key that it changes comes back, stays private or is held.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use pinfold_policy::folder::Stamp;
use pinfold_policy::held::{Base, Content, Held, Shown};
use serde_json::{Map, Value};

use super::document::{self, Edit};
use super::homes::{self, Homes};
use super::pattern::{Pattern, fill};
use super::profile::Profile;

pub(super) struct Mixed {
    name: PathBuf,
    /// The user's, resolved.
    host: PathBuf,
    /// Then only tokens come back, both ways, and nothing is held: that would keep them.
    pub(super) is_login: bool,
    harmless: Vec<Pattern>,
    private: Vec<Pattern>,
    hidden: Vec<Pattern>,
    set: Vec<Edit>,
    /// What the copy would say if the agent had changed nothing that has not come back.
    given: Value,
    /// The changes that have not.
    rest: Vec<Edit>,
    /// Of the user's file and of the copy, at the last look.
    stamps: [Option<Stamp>; 2],
}

impl Mixed {
    /// Makes the copy of each of the profile's files.
    pub(super) fn give_all(homes: &Homes, profile: &Profile) -> io::Result<Vec<Self>> {
        let filled = |all: &[Pattern]| Vec::from_iter(all.iter().map(|it| it.fill(&homes.folder)));
        let new = |name: &Path| {
            Some(Self {
                name: name.into(),
                host: homes.host(name)?,
                is_login: false,
                harmless: Vec::new(),
                private: Vec::new(),
                hidden: Vec::new(),
                set: Vec::new(),
                given: Value::Null,
                rest: Vec::new(),
                stamps: [None, None],
            })
        };
        let mixed = profile.mixed.iter().filter_map(|(name, rules)| {
            let set = rules.set.iter().map(|(key, value)| Edit {
                key: key.split('/').map(|it| fill(it, &homes.folder)).collect(),
                value: Some(value.clone()),
            });
            Some(Self {
                harmless: filled(&rules.harmless),
                private: filled(&rules.private),
                hidden: filled(&rules.hidden),
                set: set.collect(),
                ..new(name)?
            })
        });
        let logins = profile.login.files.iter().filter_map(|(name, tokens)| {
            Some(Self {
                is_login: true,
                harmless: filled(tokens),
                private: filled(&profile.login.private),
                ..new(name)?
            })
        });
        let names = profile.mixed.keys().chain(profile.login.files.keys());
        let earlier = BTreeMap::from_iter(names.map(|name| {
            let copy = load(&homes.private(name)).map(|it| it.1);
            homes::remove(&homes.private(name));
            (&**name, copy.unwrap_or_default())
        }));
        let give = |mut file: Self| file.give(homes, &earlier[&*file.name]).map(|()| file);
        mixed.chain(logins).map(give).collect()
    }

    /// Carries across what has changed since the last look, which `is_last` does not rely on.
    pub(super) fn take(&mut self, homes: &Homes, is_last: bool) -> io::Result<()> {
        let private = homes.private(&self.name);
        let stamp = Stamp::of(&private);
        if is_last || stamp != self.stamps[1] {
            if let Some(copy) = homes::read(&private)? {
                // The agent may be half way through writing it.
                let half_written = io::Error::other("it is empty");
                let copy = (!copy.bytes.is_empty()).then(|| document::parse_json(&copy.bytes));
                match copy.unwrap_or(Err(half_written)) {
                    Ok(copy) => self.sort(homes, &copy)?,
                    Err(why) if is_last => return Err(homes::at(&private)(why)),
                    Err(_) => return Ok(()),
                }
            }
            self.stamps[1] = stamp;
        } else if self.is_login && Stamp::of(&self.host) != self.stamps[0] {
            // Another program has rotated the tokens. If it is still writing, the next look has it.
            let _ = self.give(homes, &Value::Null);
        }
        Ok(())
    }

    /// Removes the copy of a login, and names the keys whose changes go with it.
    pub(super) fn close(&self, homes: &Homes) -> Option<String> {
        self.is_login
            .then(|| homes::remove(&homes.private(&self.name)))?;
        let keys = Vec::from_iter(self.rest.iter().take(5).map(|it| it.key.join("/")));
        (!keys.is_empty()).then(|| {
            format!(
                "Only the tokens of a login come back to {}, so the changes to {} were dropped. \
                 Make them outside the sandbox.",
                self.host.display(),
                keys.join(", ")
            )
        })
    }

    /// What was private in the `earlier` copy stays.
    fn give(&mut self, homes: &Homes, earlier: &Value) -> io::Result<()> {
        let stamp = Stamp::of(&self.host);
        let (content, own) = load(&self.host)?;
        let held = match homes.held.shown_if_current(&self.host)? {
            Some(Shown::Copy(copy)) => Some(load(&copy)?.1),
            _ => None,
        };
        self.given = self.view(homes, &own)?;
        let mut copy = held.map_or(Ok(self.given.clone()), |it| self.view(homes, &it))?;
        self.rest = document::diff(&self.given, &copy);
        for edit in document::diff(&copy, earlier) {
            if edit.value.is_some() && lists(&self.private, &edit) && !lists(&self.harmless, &edit)
            {
                edit.apply(&mut copy);
            }
        }
        let private = homes.private(&self.name);
        match content.is_some() || copy != own {
            true => homes::write(&private, document::print_json(&copy), None)?,
            false => homes::remove(&private),
        }
        self.stamps = [stamp, Stamp::of(&private)];
        Ok(())
    }

    /// What the agent may see of `own`.
    fn view(&self, homes: &Homes, own: &Value) -> io::Result<Value> {
        let mut view = own.clone();
        let projects = [&*homes.folder, homes.policy.workspace()];
        for pattern in &self.hidden {
            hide(&mut view, pattern, &mut Vec::new(), &projects);
        }
        self.set.iter().for_each(|edit| edit.apply(&mut view));
        let masked = homes
            .placeholders
            .mask(&self.name, view.to_string().as_bytes());
        document::parse_json(&masked.map_err(homes::at(&self.host))?)
    }

    /// Whether `edit` would sign the user out, as a session does that loses the race to rotate.
    fn loses_a_token(&self, edit: &Edit) -> bool {
        let is_text = |it: &Value| it.as_str().is_some_and(|it| !it.is_empty());
        let mut given = &self.given;
        let depth = edit.key.iter().position(|name| {
            given = &given[name];
            is_text(given)
        });
        depth.is_some_and(|it| it + 1 < edit.key.len() || !edit.value.as_ref().is_some_and(is_text))
    }

    fn sort(&mut self, homes: &Homes, copy: &Value) -> io::Result<()> {
        let comes_back = |edit: &Edit| {
            let value = edit.value.as_ref();
            lists(&self.harmless, edit)
                && !value.is_some_and(|it| homes.placeholders.are_in(it))
                && (!self.is_login || (value.is_some_and(is_token) && !self.loses_a_token(edit)))
        };
        let (back, mut rest): (Vec<_>, _) =
            (document::diff(&self.given, copy).into_iter()).partition(comes_back);
        // Agents fill in their defaults.
        let is_default = |it: &Edit| it.get(&self.given).is_none() && is_blank(it.value.as_ref());
        rest.retain(|edit| !lists(&self.private, edit) && !is_default(edit));

        if !back.is_empty() {
            let was_current = Stamp::of(&self.host) == self.stamps[0];
            let changed = edited(load(&self.host)?, &back);
            homes::write(&self.host, changed.bytes, changed.mode)?;
            back.iter().for_each(|edit| edit.apply(&mut self.given));
            self.stamps[0] = Stamp::of(&self.host).filter(|_| was_current);
        }
        if rest != self.rest && !self.is_login {
            propose(&homes.held, &self.host, &rest)?;
        }
        self.rest = rest;
        Ok(())
    }
}

/// Whether a login's file holds a token.
pub(super) fn is_signed_in(path: &Path, tokens: &[Pattern]) -> bool {
    let file = document::read(path).and_then(|it| document::parse_json(&it));
    let file = file.unwrap_or_default();
    let mut found = tokens.iter().flat_map(|it| document::find(&file, it));
    found.any(|(key, _)| {
        let name = key.concat().to_lowercase();
        name.contains("token") || name.contains("refresh")
    })
}

/// Carries each held change over what the user's file has become, since agents rewrite such a file
/// all the time. Where both have changed one key, it stays a conflict.
pub(crate) fn rebase(held: &Held) -> io::Result<()> {
    for (path, texts) in held.outdated_keys()? {
        let [base, changed] = texts.map(|it| document::parse_json(&it));
        if let (Ok(base), Ok(changed), Ok((_, own))) = (base, changed, load(&path)) {
            let edits = document::diff(&base, &changed);
            let mut found = edits.iter().map(|it| (it, it.get(&own)));
            if found.all(|(edit, now)| now == edit.get(&base) || now == edit.value.as_ref()) {
                propose(held, &path, &edits)?;
            }
        }
    }
    Ok(())
}

fn lists(patterns: &[Pattern], edit: &Edit) -> bool {
    patterns.iter().any(|it| it.covers(&edit.key))
}

fn propose(held: &Held, path: &Path, edits: &[Edit]) -> io::Result<()> {
    let (content, own) = load(path)?;
    let changed = match edits.iter().all(|it| it.get(&own) == it.value.as_ref()) {
        true => content.clone(),
        false => Some(edited((content.clone(), own), edits)),
    };
    held.propose(path, Base::Keys(content.as_ref()), changed.as_ref())
}

/// The file at the resolved `path`, and what it says. None says nothing.
fn load(path: &Path) -> io::Result<(Option<Content>, Value)> {
    let content = homes::read(path)?;
    let value = document::parse_json(content.as_ref().map_or(&[], |it| &it.bytes));
    Ok((content, value.map_err(homes::at(path))?))
}

fn edited((content, mut value): (Option<Content>, Value), edits: &[Edit]) -> Content {
    edits.iter().for_each(|edit| edit.apply(&mut value));
    Content {
        bytes: document::print_json(&value),
        mode: content.map_or(Some(0o600), |it| it.mode),
    }
}

/// Removes the keys that `pattern` names, but for those that are one of the `projects`.
fn hide(value: &mut Value, pattern: &Pattern, key: &mut Vec<String>, projects: &[&Path]) {
    let Some(table): Option<&mut Map<_, _>> = value.as_object_mut() else {
        return;
    };
    table.retain(|name, value| {
        key.push(name.clone());
        let is_named = pattern.covers(&*key);
        if !is_named && pattern.meets(&*key) {
            hide(value, pattern, key, projects);
        }
        key.pop();
        !is_named || projects.contains(&Path::new(name))
    });
}

/// Whether no agent takes `value` for a command, a variable or a file to read.
fn is_token(value: &Value) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._~+/=:@,;".contains(c);
    // A list of OAuth scopes has spaces, and so has a command.
    let is_scopes = |text: &str| {
        text.split(' ')
            .all(|it| it == "openid" || it.starts_with("https://"))
    };
    match value {
        Value::String(text) => {
            text.chars().all(|c| is_plain(c) || c == ' ')
                && (!text.contains(' ') || is_scopes(text))
        }
        Value::Array(items) => items.iter().all(is_token),
        Value::Object(_) => false,
        _ => true,
    }
}

fn is_blank(value: Option<&Value>) -> bool {
    match value {
        Some(Value::Array(items)) => items.is_empty(),
        value => matches!(value, Some(Value::Null | Value::Bool(false))),
    }
}
