//! Turns a profile into a sandbox's options.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use pinfold_policy::{Source, UserDirs, lasting_identity, resolve};

use super::exchange::claim_home;
use super::keys::Keys;
use super::layout::Layout;
use super::mixed::is_signed_in;
use super::pattern::Pattern;
use super::profile::Profile;
use crate::Options;
use crate::error::{Error, Result};

/// What is known of a run before it has a sandbox.
pub(super) struct Plan {
    pub(super) profile: Profile,
    pub(super) layout: Layout,
    pub(super) program: PathBuf,
    pub(super) keys: Keys,
    pub(super) is_signed_in: bool,
    /// The ports at which a browser ends a sign-in.
    pub(super) callbacks: Vec<u16>,
    pub(super) claim: std::fs::File,
}

impl Plan {
    pub(super) fn new(
        mut options: Options,
        name: &str,
        arguments: &[OsString],
        has_budget: bool,
    ) -> Result<(Self, Options)> {
        let variables = options.user_variables();
        let (home, user) = (variables.home().zip(UserDirs::locate(&variables)))
            .ok_or_else(|| Error::invalid("set HOME: an agent's setup is kept beneath it"))?;
        let profile = Profile::load(name, &user)?;
        let layout = Layout::new(&profile, &variables, home);

        let workspace = std::path::absolute(&options.workspace.path)?;
        let roots = options.paths.writable_roots.iter().map(|it| &*it.path);
        let writable = roots.chain([Path::new(".")]);
        let writable = Vec::from_iter(writable.map(|it| resolve(&workspace.join(it))));
        let program = profile.program.as_deref().unwrap_or(name);
        let program = layout.find(program, &profile, &variables, &writable)?;

        let tree = crate::draft::Draft::of(&options)?.map(|it| it.tree());
        let claim = lasting_identity(tree.as_ref().unwrap_or(&workspace))
            .and_then(|identity| claim_home(&user.homes().join(identity), name));
        let (home, claim) = claim.map_err(|why| {
            Error::invalid(format!(
                "cannot make a private home for {}: {why}",
                workspace.display()
            ))
        })?;
        options.execution.agent_home = Some(home);

        let mut logins = profile.login.files.iter();
        let has_token = (profile.login.variables.iter()).any(|it| variables.get(it).is_some());
        let is_signed_in =
            has_token || logins.any(|(name, tokens)| is_signed_in(&layout.host(name), tokens));
        let keys = Keys::find(&profile, &layout, &variables)?;
        let may_sign_in =
            arguments.iter().any(|it| it == "login") || (keys.is_empty() && !is_signed_in);
        let plan = Self {
            callbacks: Vec::from_iter(profile.login.ports.iter().copied().filter(|_| may_sign_in)),
            is_signed_in,
            keys,
            profile,
            layout,
            program,
            claim,
        };
        if has_budget && !plan.keys.has_key() {
            return Err(Error::invalid(format!(
                "a budget needs an API key, since only requests with one can be priced, and \
                 {name} has none. Give it one, or leave out --max-cost and --max-turns"
            )));
        }
        let options = options.source(Source::BuiltIn).session_exec(true);
        let options = options.placeholders(true);
        let options = plan.variables(plan.paths(options, &writable));
        let options = plan.network(options, may_sign_in, has_budget);
        Ok((plan, options))
    }

    fn paths(&self, mut options: Options, writable: &[PathBuf]) -> Options {
        let (profile, layout) = (&self.profile, &self.layout);
        // A package's dependencies may lie anywhere beneath the outermost such folder.
        let resolved = resolve(&self.program);
        let packages = resolved
            .ancestors()
            .filter(|it| it.ends_with("node_modules"));
        let installed = profile.installed.iter().map(|it| layout.host(it));
        options.paths.programs.extend(installed);
        (options.paths.programs).extend(packages.last().map(Path::to_owned));
        options.paths.programs.push(self.program.clone());
        (options.paths.caches).extend(profile.caches.iter().map(|it| layout.host(it)));

        // As in a repository of dotfiles, which must not be a way around the copies.
        let in_a_root = |name: &Path| {
            let path = resolve(&layout.host(name));
            let mut roots = writable.iter();
            roots
                .any(|root| path.starts_with(root) && path != *root)
                .then_some(path)
        };
        let files = profile.mixed.keys().chain(profile.login.files.keys());
        let files = files
            .chain(&profile.instructions)
            .map(|it| it.to_path_buf());
        let places = profile.setup.iter().map(|it| it.literal().collect());
        for name in files.clone().chain(places) {
            let top = PathBuf::from_iter(layout.private(&name).iter().take(1));
            options.execution.expected_in_home.push(top);
            options.paths.shadowed.push(layout.home.join(&name));
            options = in_a_root(&name)
                .into_iter()
                .fold(options, Options::read_only_path);
        }
        let own = profile.setup.iter().chain(&profile.private);
        let own = own.chain(profile.history.iter().map(|it| &it.path));
        let own = own
            .map(|it| PathBuf::from_iter(it.literal()))
            .chain(files.clone());
        let own = own
            .filter(|it| it.file_name().is_some())
            .map(|it| resolve(&layout.host(&it)));
        options.paths.reserved.extend(own);
        let caches = Vec::from_iter(profile.caches.iter().map(|it| Pattern::of(it)));
        let links = profile
            .setup
            .iter()
            .flat_map(|it| layout.symlinks(it, &caches));
        options = (links.filter_map(|it| in_a_root(&it))).fold(options, Options::read_only_path);
        (options.paths.credentials).extend(self.keys.files().filter_map(|it| in_a_root(it)));
        options
    }

    fn variables(&self, mut options: Options) -> Options {
        let own = self.profile.variables.iter();
        let own = own.map(|(name, value)| (name.clone(), Some(value.into())));
        let passed = self.keys.passed.iter().chain(&self.profile.login.variables);
        let passed = passed.map(|name| (name.clone(), None));
        // First, so that the user's own `--env` has the last word.
        options.environment.chosen.splice(..0, own.chain(passed));
        (options.environment.unset).extend(self.layout.misleading().map(Into::into));
        options
    }

    /// Under a budget, no model's host is opened that the meter does not see.
    fn network(&self, options: Options, may_sign_in: bool, has_budget: bool) -> Options {
        let login = &self.profile.login;
        let of_login = login
            .hosts
            .iter()
            .filter(|_| !has_budget && (may_sign_in || self.is_signed_in));
        let hosts = self.profile.hosts.iter().chain(of_login).map(|it| &it.0);
        // A key opens all of its host, unless a method rule names that.
        let narrows = |rule: &str| {
            rule.split([' ', '/'])
                .skip(1)
                .any(|it| self.keys.is_lent_to(it))
        };
        let hosts = hosts.filter(|rule| !narrows(rule));
        (hosts.chain(self.keys.urls(!has_budget))).fold(options, Options::allow_host)
    }
}
