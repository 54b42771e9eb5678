//! The one place where a connection is admitted, and where refusals are recorded.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use pinfold_policy::{Notice, Source, lock, notice};
use tokio::sync::Notify;
use tokio::sync::futures::Notified;

use crate::asking::{Answer, Asking};
#[cfg(feature = "http")]
use crate::authority::Authority;
use crate::error::{Cause, Error};
use crate::lend::{Secret, SecretUse};
use crate::notices::{Incident, Incidents};
use crate::rules::{Decision, Destination, Host, HostPolicy, HostRule, Reason};
use crate::trust::Trust;
use crate::user::User;

/// Is told of each decision on a connection. It runs on the gate's thread, so it must not block.
type Observer = Arc<dyn Fn(&Decision) + Send + Sync>;

/// The same, for each use of a secret.
type SecretObserver = Arc<dyn Fn(&SecretUse) + Send + Sync>;

/// Puts a new rule into effect in the sandboxes that are running.
type Apply = Box<dyn Fn() -> Result<(), Error> + Send + Sync>;

pub(crate) struct Admission {
    user: Arc<User>,
    /// These ports are the sandbox's, so no rule may open them on the host.
    published: Mutex<Vec<u16>>,
    /// The id by which the user can grant from another terminal.
    pub(crate) session: OnceLock<String>,
    apply: Apply,
    policy: Mutex<HostPolicy>,
    pub(crate) asking: Mutex<Asking>,
    pub(crate) observer: Mutex<Option<Observer>>,
    pub(crate) secret_observer: Mutex<Option<SecretObserver>>,
    secrets: Mutex<Vec<Arc<Secret>>>,
    /// Made for the first secret or method rule.
    #[cfg(feature = "http")]
    authority: Mutex<Option<Arc<Authority>>>,
    incidents: Mutex<Incidents>,
    command_ended: Notify,
}

impl Admission {
    pub(crate) fn new(user: Arc<User>, published: Vec<u16>, apply: Apply) -> Self {
        Self {
            user,
            published: published.into(),
            session: OnceLock::new(),
            apply,
            policy: Mutex::default(),
            asking: Mutex::default(),
            observer: Mutex::default(),
            secret_observer: Mutex::default(),
            secrets: Mutex::default(),
            #[cfg(feature = "http")]
            authority: Mutex::default(),
            incidents: Mutex::default(),
            command_ended: Notify::new(),
        }
    }

    pub(crate) fn policy(&self) -> MutexGuard<'_, HostPolicy> {
        lock(&self.policy)
    }

    pub(crate) fn allow(&self, rule: HostRule, source: Source) -> Result<(), Error> {
        if rule.limits_requests() {
            self.end_tls_for(&rule.expand(&self.user))?;
        }
        self.add(&[rule], &source, false)
    }

    pub(crate) fn lend(&self, mut secret: Secret, source: Source) -> Result<(), Error> {
        secret.scope.expand_presets(&self.user);
        self.end_tls_for(secret.rules())?;
        // Listed first, since the scope's checks have to hold as soon as its rules do.
        let secret = Arc::new(secret);
        lock(&self.secrets).push(secret.clone());
        let unlist = |_: &Error| lock(&self.secrets).retain(|it| !Arc::ptr_eq(it, &secret));
        self.add(secret.rules(), &source, true).inspect_err(unlist)
    }

    /// Adds all of `rules`, or none.
    fn add(&self, rules: &[HostRule], source: &Source, by_secret: bool) -> Result<(), Error> {
        let mut policy = self.policy();
        let is_new =
            |it: &&HostRule| policy.add(&self.user, (*it).clone(), source.clone(), by_secret);
        let added = Vec::from_iter(rules.iter().filter(is_new));
        let undo =
            |policy: &mut HostPolicy| added.iter().for_each(|it| policy.remove(it, by_secret));
        let published =
            |to: &&Destination| to.host == Host::Localhost && self.published().contains(&to.port);
        if let Some(clash) = policy.loopback_destinations().iter().find(published) {
            undo(&mut policy);
            return Err(Cause::PublishedAndAllowed(clash.port).into());
        }
        drop(policy);
        (self.apply)().inspect_err(|_| undo(&mut self.policy()))
    }

    pub(crate) fn secrets_bound_to(&self, to: &Destination) -> Vec<Arc<Secret>> {
        let mut secrets = lock(&self.secrets).clone();
        secrets.retain(|secret| secret.scope.is_bound_to(to));
        secrets
    }

    pub(crate) fn published(&self) -> Vec<u16> {
        lock(&self.published).clone()
    }

    /// Adds `port` to the published ones, if no rule opens it on the host and `listen` succeeds.
    pub(crate) fn publish(
        &self,
        port: u16,
        listen: impl FnOnce() -> Result<(), Error>,
    ) -> Result<(), Error> {
        let policy = self.policy();
        let is_that_port = |to: &Destination| to.host == Host::Localhost && to.port == port;
        if policy.loopback_destinations().iter().any(is_that_port) {
            return Err(Cause::PublishedAndAllowed(port).into());
        }
        if !self.published().contains(&port) {
            listen()?;
            lock(&self.published).push(port);
        }
        Ok(())
    }

    /// The body of a 403.
    pub(crate) fn explain(&self, decision: &Decision) -> String {
        let refusal = crate::notices::refusal(decision, Vec::new());
        match refusal.grant().zip(self.session.get()) {
            Some((grant, id)) => format!("{refusal}\n{}", notice::how_to_grant(grant, id)),
            None => refusal.to_string(),
        }
    }

    pub(crate) fn judge(&self, destination: &Destination) -> Decision {
        self.policy().judge(destination)
    }

    /// Whether a client that is still in `connect` should be refused there, with nobody asked.
    pub(crate) fn refuse_at_once(&self, destination: &Destination) -> bool {
        let decision = self.judge(destination);
        if decision.is_allowed() {
            return false;
        }
        if destination.host == Host::Localhost {
            // Most likely it is waiting for a server of its own.
            self.report(Incident::NobodyListens(destination.clone()));
        } else if lock(&self.asking).approver.is_some() {
            return false;
        } else {
            self.record(&decision);
        }
        true
    }

    /// The rules' answer, or else the user's.
    pub(crate) async fn admit(&self, destination: &Destination) -> Decision {
        let judged = self.judge(destination);
        if judged.is_allowed() {
            return judged;
        }
        match Asking::ask(&self.asking, destination).await {
            None => judged,
            Some(Answer::No) => Decision::new(destination, Reason::Declined),
            // The approver may have added a method rule or a secret, which must then apply.
            Some(Answer::Once) => match self.judge(destination) {
                judged if judged.is_allowed() => judged,
                _ => Decision::new(destination, Reason::ApprovedOnce),
            },
            Some(Answer::Session) => {
                if let Err(error) = self.allow(destination.clone().into(), Source::Grant) {
                    let cause = notice::Cause::RuleFailed(error.to_string());
                    let notice = cause.connecting(destination.to_string(), None);
                    self.report(Incident::Limit(notice));
                }
                self.judge(destination)
            }
        }
    }

    /// Call it before the client learns the outcome, so that its notice is there when it exits.
    pub(crate) fn record(&self, decision: &Decision) {
        tracing::debug!("{decision}");
        if !decision.is_allowed() {
            self.report(Incident::Refused(decision.clone()));
        }
        let observer = lock(&self.observer).clone();
        if let Some(observer) = observer {
            // The panic has been printed, and must not take a listener down with it.
            let _ = std::panic::catch_unwind(AssertUnwindSafe(|| observer(decision)));
        }
    }

    pub(crate) fn report(&self, incident: Incident) {
        self.incidents().add(incident);
    }

    pub(crate) fn incidents(&self) -> MutexGuard<'_, Incidents> {
        lock(&self.incidents)
    }

    /// Says so if a header holds the placeholder of a secret that is not for `to`.
    pub(crate) fn report_strays(&self, to: &Destination, header: &str, text: &[u8]) {
        let mut asked_for = lock(&self.secrets).clone();
        asked_for.retain(|secret| secret.is_asked_for(header, text));
        if let Some(secret) = asked_for.first()
            && !asked_for.iter().any(|it| it.scope.is_bound_to(to))
        {
            let cause =
                notice::Cause::PlaceholderUnbound(secret.name().into(), secret.scope.summary());
            self.report(Incident::Limit(cause.connecting(to.to_string(), None)));
        }
    }

    /// Completes at the next [`Self::end_command`], even if it is first polled after that.
    pub(crate) fn command_ended(&self) -> Notified<'_> {
        self.command_ended.notified()
    }

    /// Returns the notices since the last call.
    pub(crate) fn end_command(&self, failed: bool) -> Vec<Notice> {
        for destination in lock(&self.asking).end_command() {
            self.report(Incident::Unanswered(destination));
        }
        self.command_ended.notify_waiters();
        let incidents = std::mem::take(&mut *lock(&self.incidents));
        incidents.into_notices(&self.user, failed)
    }
}

#[cfg(feature = "http")]
impl Admission {
    fn end_tls_for(&self, rules: &[HostRule]) -> Result<(), Error> {
        let hosts = rules.iter().filter_map(HostRule::host).collect();
        let covered = self.authority().and_then(|it| it.cover(hosts));
        Ok(covered.map_err(Cause::Authority)?)
    }

    pub(crate) fn authority(&self) -> std::io::Result<Arc<Authority>> {
        let mut slot = lock(&self.authority);
        match &*slot {
            Some(authority) => Ok(authority.clone()),
            None => Ok(slot.insert(Arc::new(Authority::new(&self.user)?)).clone()),
        }
    }

    pub(crate) fn trust(&self) -> Option<Arc<Trust>> {
        lock(&self.authority).as_ref()?.trust()
    }

    pub(crate) fn record_use(&self, secret: &Secret, request: &crate::Request) {
        let event = SecretUse {
            name: secret.name().to_owned(),
            destination: request.destination.clone(),
            method: request.method.clone(),
            path: request.canonical_path(),
        };
        let observer = lock(&self.secret_observer).clone();
        if let Some(observer) = observer {
            let _ = std::panic::catch_unwind(AssertUnwindSafe(|| observer(&event)));
        }
    }
}

#[cfg(not(feature = "http"))]
impl Admission {
    fn end_tls_for(&self, _: &[HostRule]) -> Result<(), Error> {
        Err(Cause::NoHttp.into())
    }

    pub(crate) fn trust(&self) -> Option<Arc<Trust>> {
        None
    }
}
