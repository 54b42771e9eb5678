//! Hands each secret's value to the gate, and its placeholder to the policy.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use pinfold_gate::{Gate, Meter, Secret, SecretScope};
use pinfold_policy::git::Remotes;
use pinfold_policy::lending::{self, Audience, Credential, SecretRule, SecretSource};
use pinfold_policy::{Notice, Paths, Secrets, Source};

use crate::Error;
use crate::error::Result;
use crate::options::SecretRules;

const NO_GATE: &str = "only the gate can put a secret in, and there is none with --no-sandbox or \
                       --unrestricted-network";

pub(super) struct Lender {
    paths: Paths,
    /// Absent when commands have the host's network.
    gate: Option<Gate>,
    masks: Secrets,
    sources: Vec<SecretSource>,
    pushes: Vec<String>,
    /// The rules that lend to remotes, which are asked again when the user accepts one.
    for_remotes: Vec<(SecretRule, Source)>,
    /// By value, the secret whose placeholder stands for it.
    by_value: HashMap<String, Secret>,
    lent: HashSet<(String, Audience)>,
    trust: Option<Arc<pinfold_gate::Trust>>,
}

impl Lender {
    /// Lends what `rules` name.
    pub(super) fn new(
        rules: &SecretRules,
        paths: Paths,
        gate: Option<Gate>,
        masks: Secrets,
    ) -> Result<Self> {
        let mut lender = Self {
            paths,
            gate,
            masks,
            sources: rules.sources.clone(),
            pushes: rules.pushes.clone(),
            for_remotes: Vec::new(),
            by_value: HashMap::new(),
            lent: HashSet::new(),
            trust: None,
        };
        let lent = rules.lent.iter();
        let lent = lent.map(|(rule, source)| Ok((parse(rule)?, source.clone())));
        let lent = lent.collect::<Result<Vec<_>>>()?;
        if !rules.pushes.is_empty() && !lent.iter().any(|(rule, _)| rule.is_for_remotes()) {
            return Err(Error::invalid(
                "--allow-push needs --secret @git or @github; it does not limit pushes over ssh",
            ));
        }
        lender.lend(&lent, true).map(|()| lender)
    }

    pub(super) fn grant(&mut self, rule: &str, may_end_jobs: bool) -> Result<()> {
        self.lend(&[(parse(rule)?, Source::Grant)], may_end_jobs)
    }

    pub(super) fn accept_remote(&mut self, address: &str) -> Result<()> {
        let accepted = Remotes::of(&self.paths.current()).and_then(|it| it.accept(address));
        accepted.map_err(|why| Error::invalid(format!("cannot accept the remote: {why}")))?;
        self.lend(&self.for_remotes.clone(), true)
    }

    /// Has commands trust the gate, now that it may end TLS for one more host.
    pub(super) fn follow_gate(&mut self) -> Result<()> {
        self.lend(&[], true)
    }

    /// Says whether another file has placeholders now.
    pub(super) fn show_placeholders(&mut self) -> Result<bool> {
        (self.masks.show_placeholders(&self.paths)).map_err(Error::invalid)
    }

    /// Every value is read and checked before any is lent.
    fn lend(&mut self, rules: &[(SecretRule, Source)], may_end_jobs: bool) -> Result<()> {
        let Some(gate) = self.gate.clone() else {
            return rules.first().map_or(Ok(()), |(rule, _)| {
                Err(Error::invalid(format!("cannot lend {rule}: {NO_GATE}")))
            });
        };
        let policy = self.paths.current();
        let (mut ready, mut notices) = (Vec::new(), Vec::new());
        for (rule, source) in rules {
            let found = rule.find(&policy, &self.sources).map_err(Error::invalid)?;
            notices.extend(found.notices);
            for credential in found.credentials {
                let failed = |why| Error::invalid(format!("cannot lend {rule}: {why}"));
                ready.push((
                    self.secret(&credential).map_err(failed)?,
                    credential,
                    source,
                ));
            }
        }
        self.hand_over(&gate, ready, notices, may_end_jobs)?;
        for rule in rules.iter().filter(|it| it.0.is_for_remotes()) {
            if !self.for_remotes.contains(rule) {
                self.for_remotes.push(rule.clone());
            }
        }
        Ok(())
    }

    /// Lends a wrapped agent's key, and returns its placeholder.
    pub(super) fn lend_key(&mut self, key: Credential, meter: Arc<dyn Meter>) -> Result<String> {
        let name = key.name.clone();
        let failed = |why| Error::invalid(format!("cannot lend {name}: {why}"));
        let gate = self.gate.clone().ok_or_else(|| failed(NO_GATE.into()))?;
        let secret = self.secret(&key).map_err(failed)?.metered(meter);
        let placeholder = secret.placeholder().to_owned();
        let ready = vec![(secret, key, &Source::BuiltIn)];
        self.hand_over(&gate, ready, Vec::new(), true)?;
        Ok(placeholder)
    }

    fn hand_over(
        &mut self,
        gate: &Gate,
        ready: Vec<(Secret, Credential, &Source)>,
        notices: Vec<Notice>,
        may_end_jobs: bool,
    ) -> Result<()> {
        let (policy, is_idle) = (self.paths.current(), ready.is_empty() && notices.is_empty());
        let mut loans = policy.loans().clone();
        let mut planned = Vec::new();
        for (secret, credential, source) in ready {
            let key = (credential.value.clone(), credential.audience.clone());
            loans.add(credential, secret.placeholder(), policy.variables());
            planned.push((secret, key, source));
        }
        if !may_end_jobs && !loans.has_the_copies_of(policy.loans()) {
            return Err(Error::invalid(
                "commands would need a new copy of that secret's file, and making one ends all \
                 that runs in the sandbox. Pass --end-jobs to accept that",
            ));
        }
        for (secret, (value, audience), source) in planned {
            self.masks.add(secret.name(), &value);
            if self.lent.insert((value, audience)) {
                gate.lend(secret, source.clone()).map_err(Error::invalid)?;
            }
        }
        let trust = gate.trust();
        if is_idle && trust.as_ref().map(Arc::as_ptr) == self.trust.as_ref().map(Arc::as_ptr) {
            return Ok(());
        }
        loans.trust = trust.clone().map(|it| Arc::new(Trust(it)) as _);
        self.trust = trust;
        self.paths.lend(loans, notices).map_err(Error::invalid)
    }

    fn secret(&mut self, credential: &Credential) -> Result<Secret, Box<dyn std::error::Error>> {
        let scope = match &credential.audience {
            Audience::Host(rule) => SecretScope::hosts([rule.parse()?]),
            Audience::Registry(url) => SecretScope::downloads([url.as_str()])?,
            Audience::Remote(url) => SecretScope::git(url, &self.pushes)?,
            Audience::GitHub(url) => SecretScope::github(url)?,
        };
        let secret = Secret::new(&credential.name, &credential.value, scope)?;
        let secret = (credential.headers.iter()).try_fold(secret, |it, name| it.in_header(name))?;
        if let Some(shown) = (self.paths.current().loans()).placeholder_for(&credential.value) {
            return Ok(secret.with_placeholder(shown));
        }
        let first = self.by_value.entry(credential.value.clone());
        let first = first.or_insert_with(|| secret.clone());
        Ok(secret.sharing_placeholder(first))
    }
}

fn parse(rule: &str) -> Result<SecretRule> {
    rule.parse().map_err(Error::invalid)
}

struct Trust(Arc<pinfold_gate::Trust>);

impl lending::Trust for Trust {
    fn files(&self) -> Vec<(&str, &[u8])> {
        self.0.files().into()
    }

    fn variables(&self, folder: &Path, env: &[(OsString, OsString)]) -> Vec<(OsString, OsString)> {
        let java = env.iter().find(|(name, _)| name == "JAVA_TOOL_OPTIONS");
        self.0.variables(folder, java.map(|(_, it)| &**it))
    }
}
