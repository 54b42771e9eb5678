//! What commands get in place of the values that are lent.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use super::{Credential, Place};
use crate::notice::{Cause, quoted};
use crate::secrets::Placeholders;
use crate::tool_settings::Setting;
use crate::{Variables, dotenv};

/// A shorter value turns up by chance, and so is not looked for.
const SHORTEST_TELLING: usize = 8;

/// The files through which commands trust the gate's certificates.
pub trait Trust: Send + Sync {
    /// Each one's name and content.
    fn files(&self) -> Vec<(&str, &[u8])>;

    /// The variables that name them in `folder`, for commands that would get `env`.
    fn variables(&self, folder: &Path, env: &[(OsString, OsString)]) -> Vec<(OsString, OsString)>;
}

/// All that one session has lent. It only grows.
#[derive(Clone, Default)]
pub struct Loans {
    /// Absent until the gate ends TLS for some host.
    pub trust: Option<Arc<dyn Trust>>,
    names: BTreeSet<String>,
    /// Each value, and its placeholder.
    placeholders: BTreeMap<String, String>,
    variables: BTreeMap<String, String>,
    /// What a setting says, and what its copy says.
    settings: BTreeMap<String, String>,
    /// Each remote's URL, and `USER:PASSWORD`.
    logins: BTreeMap<String, String>,
    files: BTreeSet<PathBuf>,
    /// Absent if it is among the `credential_files`.
    dotenv: Option<PathBuf>,
    /// Those in which every secret has a placeholder, whether it is lent or not.
    pub(crate) credential_files: Option<Arc<Placeholders>>,
}

impl Loans {
    /// Puts `placeholder` wherever commands look for `credential`, given the `user`'s variables.
    pub fn add(&mut self, credential: Credential, placeholder: &str, user: &Variables) {
        for place in credential.places {
            match place {
                Place::Variable(name) => _ = self.variables.insert(name, placeholder.into()),
                Place::Setting(text, form) => {
                    _ = self.settings.insert(text, form.with(placeholder))
                }
                Place::Beside(text) => _ = self.settings.entry(text.clone()).or_insert(text),
                Place::Helper(url, form) => _ = self.logins.insert(url, form.with(placeholder)),
                Place::File(path) => _ = self.files.insert(path),
                Place::Dotenv(path) if self.covers(&path) => {}
                Place::Dotenv(path) => self.dotenv = Some(path),
            }
        }
        // A project's `.npmrc` may name such a variable, and pip's can hold its index.
        let pairs = user.iter();
        for (name, value) in pairs.filter_map(|(name, it)| name.to_str().zip(it.to_str())) {
            let shown = match value.trim() {
                it if !is_telling(it) => None,
                it if it == credential.value => Some(placeholder.into()),
                it => {
                    (self.setting(Setting::plain(name, it))).filter(|it| it.contains(placeholder))
                }
            };
            self.variables.extend(shown.map(|it| (name.into(), it)));
        }
        self.names.insert(credential.name);
        (self.placeholders).insert(credential.value, placeholder.into());
    }

    /// What the secrets are called.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(String::as_str)
    }

    /// Whether commands find a placeholder in the variable `name`.
    pub fn sets(&self, name: &str) -> bool {
        self.variables.contains_key(name)
    }

    /// The resolved files that hold a value, and so are hidden.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(PathBuf::as_path).chain(self.copies())
    }

    /// Those of them of which commands get a copy.
    pub fn copies(&self) -> impl Iterator<Item = &Path> {
        let files = self.credential_files.iter().flat_map(|it| it.files());
        files.chain(self.dotenv.as_deref())
    }

    /// Whether a path that ends in `name` is likely to lead to one of those.
    pub fn may_name_a_copy(&self, name: &OsStr) -> bool {
        let is_usual = Placeholders::is_usual_name(name.as_ref());
        (self.copies()).any(|it| is_usual || it.file_name() == Some(name))
    }

    /// Whether there are copies that only a monitor can give to commands.
    pub fn need_a_monitor(&self) -> bool {
        (self.credential_files.iter()).any(|it| it.files().next().is_some())
    }

    /// Whether every secret in the file at the resolved `path` has a placeholder.
    pub fn covers(&self, path: &Path) -> bool {
        self.credential_file(path).is_some()
    }

    /// Hears that a command is about to write the file at `path`.
    pub fn before_write(&self, path: &Path) {
        (self.credential_files.iter()).for_each(|it| it.before_write(path));
    }

    /// The placeholder that `value` must have if it is lent, since the copies show that one.
    pub fn placeholder_for(&self, value: &str) -> Option<String> {
        Some(self.credential_files.as_ref()?.of(value))
    }

    /// What commands read while the file at `path` has `content`.
    pub fn copy(&self, path: &Path, content: &[u8]) -> io::Result<Vec<u8>> {
        match self.credential_file(path) {
            Some(placeholders) => placeholders.copy(path, content, self),
            None => Ok(self.dotenv_copy(content)),
        }
    }

    /// What the file at `path`, which has `content`, becomes now that its copy is `edited`.
    pub fn restore(&self, path: &Path, content: &[u8], edited: &[u8]) -> io::Result<Vec<u8>> {
        let placeholders = self.credential_file(path);
        (placeholders.ok_or(io::ErrorKind::PermissionDenied)?).restore(path, content, edited, self)
    }

    /// What to tell the user if that takes a secret out of the file.
    pub fn loss(&self, path: &Path, content: &[u8], restored: &[u8]) -> Option<Cause> {
        self.credential_file(path)?.loss(path, content, restored)
    }

    /// The values that are worth looking for.
    pub(crate) fn values(&self) -> impl Iterator<Item = &str> {
        let all = self.placeholders.keys().map(String::as_str);
        all.filter(|it| is_telling(it))
    }

    /// Whether copies that were made under `earlier` are still right.
    pub fn has_the_copies_of(&self, earlier: &Self) -> bool {
        self.settings == earlier.settings
            && self.dotenv == earlier.dotenv
            && (self.dotenv.is_none() || self.placeholders == earlier.placeholders)
    }

    /// What to set for commands that would get `env`.
    pub(crate) fn variables(&self, env: &[(OsString, OsString)]) -> Vec<(OsString, OsString)> {
        let passed = env.iter().filter(|_| !self.placeholders.is_empty());
        let changed = passed.filter_map(|(name, value)| {
            let value = value.to_string_lossy();
            let shown = self.without_values(&value);
            (shown != value).then(|| (name.clone(), shown.into()))
        });
        let own = self.variables.iter();
        (changed.chain(own.map(|(name, it)| (name.into(), it.into())))).collect()
    }

    /// What the copy of a settings file says for `setting`, if that has a value that is lent.
    pub(crate) fn setting(&self, setting: Setting<'_>) -> Option<String> {
        if let Some(shown) = self.settings.get(setting.value) {
            return Some(shown.clone());
        }
        let is_lent = |word: &str| word.contains("://") && self.settings.contains_key(word);
        setting.value.split_whitespace().find(|it| is_lent(it))?;
        let words = setting.value.split_inclusive(char::is_whitespace);
        let words = words.map(|word| match word.trim_end() {
            url if is_lent(url) => Some(word.replacen(url, &self.settings[url], 1)),
            _ => Setting::plain(setting.name, word).without_secret(),
        });
        words.collect()
    }

    /// The copy of `.env`. A value that the user has changed since goes by its name.
    fn dotenv_copy(&self, file: &[u8]) -> Vec<u8> {
        let text = dotenv::decode(file);
        let (mut copy, mut done) = (String::new(), 0);
        for entry in dotenv::entries(&text) {
            let by_value =
                (self.placeholders.get(&*entry.value)).filter(|_| is_telling(&entry.value));
            if let Some(placeholder) = by_value.or(self.variables.get(entry.name)) {
                copy.extend([&text[done..entry.range.start], placeholder]);
                done = entry.range.end;
            }
        }
        self.without_values(&(copy + &text[done..])).into()
    }

    /// Git's config for a helper that answers with the placeholder, for each remote and no other.
    pub(crate) fn git_config(&self) -> Vec<(String, String)> {
        let mut config = Vec::new();
        for (url, login) in &self.logins {
            let (user, password) = login.split_once(':').unwrap_or((login, ""));
            let [user, password] = [user, password].map(quoted);
            let helper = format!("!printf 'username=%s\\npassword=%s\\n' {user} {password} #");
            // Without the path, Git LFS would not say which repository it means.
            let site = Vec::from_iter(url.splitn(4, '/').take(3)).join("/");
            config.push((format!("credential.{site}.usehttppath"), "true".into()));
            let bare = url.trim_end_matches('/').trim_end_matches(".git");
            let keys = ["", ".git"].map(|end| format!("credential.{bare}{end}.helper"));
            config.extend(keys.map(|key| (key, helper.clone())));
        }
        config
    }

    fn credential_file(&self, path: &Path) -> Option<&Placeholders> {
        self.credential_files.as_deref().filter(|it| it.has(path))
    }

    fn without_values(&self, text: &str) -> String {
        // Last first, so that a value goes before one that it starts with.
        let telling = self.placeholders.iter().rev().filter(|it| is_telling(it.0));
        telling.fold(text.into(), |text, (value, it)| text.replace(value, it))
    }
}

/// Names only.
impl fmt::Debug for Loans {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(&self.names).finish()
    }
}

pub(super) fn is_telling(value: &str) -> bool {
    value.len() >= SHORTEST_TELLING
}
