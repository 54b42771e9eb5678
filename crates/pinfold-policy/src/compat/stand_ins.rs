//! The copies that commands read in place of the user's settings files.
//!
//! Each sandbox has new ones, and none is kept in the private home.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Env, read_users};
use crate::lending::Loans;
use crate::notice::Cause;
use crate::paths::SettingsFile;
use crate::tool_settings::Setting;
use crate::{Access, Notice, PathPolicy, Rule, Secrets, folder};

/// They move a cache or the global installs. Where commands cannot write, the default serves better.
#[rustfmt::skip]
const FOLDERS: &[&str] = &[
    "GOBIN", "GOCACHE", "GOMODCACHE", "GOPATH", "cache", "cache-dir", "cache-folder", "cacheDir",
    "cacheFolder", "global-bin-dir", "global-dir", "global-folder", "globalFolder",
    "localRepository", "prefix", "state-dir", "store-dir", "storeDir",
];

/// They name a file of certificates, without which the registry cannot be reached.
const CERTIFICATES: &[&str] = &["caFilePath", "cafile", "cainfo", "cert", "httpsCaFilePath"];

/// What commands find at one path. They cannot change it.
#[derive(Debug)]
pub struct StandIn {
    /// Where the tool looks, resolved but for its last name.
    pub path: PathBuf,
    /// Where that leads on the host.
    pub resolved: PathBuf,
    /// The user's file, without credentials.
    pub content: Vec<u8>,
}

/// Those of one sandbox.
#[derive(Debug, Default)]
pub struct StandIns {
    settings: Vec<StandIn>,
    /// As they were at the start. The monitor serves them as they are now.
    credential_files: Vec<StandIn>,
    /// Whose placeholders they have.
    loans: Arc<Loans>,
}

/// What a copy has to suit.
struct Sandbox<'a> {
    policy: &'a PathPolicy,
    env: &'a Env,
    is_gated: bool,
    certificates: Vec<PathBuf>,
}

impl StandIns {
    /// Makes them for commands that get `env`, and tells of each file that is withheld.
    pub fn new(policy: &PathPolicy, env: &Env, is_gated: bool) -> (Self, Vec<Notice>) {
        let mut sandbox = Sandbox {
            policy,
            env,
            is_gated,
            certificates: Vec::new(),
        };
        let (mut all, mut notices) = (Vec::new(), Vec::new());
        for SettingsFile { path, format, .. } in policy.settings_files() {
            all.extend(StandIn::new(policy, path, || {
                let copy = read_users(policy, path).transpose()?.and_then(|file| {
                    let copy = format.rewrite(&file, &mut |setting| sandbox.fit(setting));
                    copy.map_err(io::Error::other)
                });
                Some(copy.unwrap_or_else(|why| {
                    notices.push(Cause::SettingsWithheld(why.to_string()).at(path));
                    format.blank().into()
                }))
            }));
        }
        for path in &sandbox.certificates {
            let has =
                |file: &[u8], text: &str| memchr::memmem::find(file, text.as_bytes()).is_some();
            let is_public = |it: &Vec<u8>| has(it, "CERTIFICATE") && !has(it, "PRIVATE KEY");
            let read = || read_users(policy, path).ok()?.filter(is_public);
            all.extend(StandIn::new(policy, path, read));
        }
        let loans = Arc::clone(&policy.loans);
        let credential_files = loans.copies().filter_map(|path| {
            let read = || folder::read(path, Secrets::LARGEST_FILE);
            StandIn::new(policy, path, || loans.copy(path, &read().ok()?).ok())
        });
        let copies = Self {
            settings: all,
            credential_files: credential_files.collect(),
            loans,
        };
        (copies, notices)
    }

    /// Those that the private home leads to.
    pub fn iter(&self) -> impl Iterator<Item = &StandIn> {
        self.settings.iter()
    }

    /// Those, and the workspace's files that have placeholders.
    pub fn all(&self) -> impl Iterator<Item = &StandIn> {
        self.iter().chain(&self.credential_files)
    }

    /// Whether they lack the placeholder of a secret that has been lent since they were made.
    pub fn are_outdated(&self, policy: &PathPolicy) -> bool {
        !policy.loans.has_the_copies_of(&self.loans)
    }

    /// Whether the one at the resolved `path` lies where git could take it for the user's own file.
    pub fn is_in_work_tree(&self, path: &Path) -> bool {
        self.credential_files.iter().any(|it| it.resolved == path)
    }

    /// What commands read at the resolved `path`, unless they may read the user's own file.
    pub fn content(&self, policy: &PathPolicy, path: &Path) -> Option<&[u8]> {
        let found = (self.iter()).find(|it| it.path == path || it.resolved == path)?;
        let decision = policy.judge_for_commands(path);
        (!decision.access.can_read() && decision.rule != Rule::IgnoreFile).then_some(&found.content)
    }
}

impl StandIn {
    /// `None` if commands read the file itself, or if the user has hidden it.
    fn new(
        policy: &PathPolicy,
        named: &Path,
        content: impl FnOnce() -> Option<Vec<u8>>,
    ) -> Option<Self> {
        let path = policy.resolve(named.parent()?).join(named.file_name()?);
        let resolved = policy.resolve(&path);
        let mut hidden = policy.protected().filter(|it| it.access == Access::Hidden);
        let is_hidden = hidden.any(|it| {
            let is_for_its_secrets =
                (it.rule == Rule::Credentials || it.rule.hides_values()) && it.origin == resolved;
            !is_for_its_secrets
                && !policy.is_around_draft(&it.origin, &resolved)
                && (path.starts_with(&it.origin) || resolved.starts_with(&it.origin))
        });
        let decisions = [&path, &resolved].map(|it| policy.judge_for_commands(it));
        let is_needed = !is_hidden
            && decisions.iter().all(|it| it.rule != Rule::IgnoreFile)
            && decisions.iter().any(|it| !it.access.can_read());
        Some(Self {
            content: is_needed.then(content)??,
            path,
            resolved,
        })
    }
}

impl Sandbox<'_> {
    /// The value that `setting` has in the copy, if it has a place there.
    fn fit(&mut self, setting: Setting<'_>) -> Option<String> {
        let loans = self.policy.loans();
        if let Some(with_placeholder) = loans.setting(setting) {
            return Some(with_placeholder);
        }
        let path = Path::new(setting.value);
        let is_unwritable = || !self.policy.judge(path).access.can_write();
        let is_passed = |name: &str| loans.sets(name) || self.env.iter().any(|(it, _)| it == name);
        // The gate is the only proxy that commands can reach. And pnpm ignores the whole of a file
        // that names a variable which is not set.
        let is_misleading = (self.is_gated && setting.is_proxy())
            || !setting.variables().all(is_passed)
            || (FOLDERS.contains(&setting.name) && path.is_absolute() && is_unwritable());
        if CERTIFICATES.contains(&setting.name) {
            let in_home = || Some(self.policy.home()?.join(path.strip_prefix("~").ok()?));
            let file = path.is_absolute().then(|| path.into()).or_else(in_home);
            self.certificates.extend(file);
        }
        setting.without_secret().filter(|_| !is_misleading)
    }
}
