//! The gate as its owner sees it, and the one place where a connection is admitted.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use pinfold_policy::Source;
use tokio::sync::Notify;
use tokio_util::sync::DropGuard;

use crate::asking::Asking;
use crate::environment::Certificates;
use crate::error::{Cause, Error};
use crate::gateway::HostProxy;
use crate::inside::Sandboxes;
use crate::names::Names;
use crate::notices::{Notice, Notices};
use crate::publish::Published;
use crate::rules::{Host, Reason};
use crate::scope::Scope;
use crate::user::User;
use crate::{
    Answer, Approver, Decision, Destination, GateConfig, HostNetwork, HostPolicy, HostRule,
    HostSockets, lock,
};

/// Is told of each decision on a connection. It runs on the gate's thread, so it must not block.
pub type Observer = Arc<dyn Fn(&Decision) + Send + Sync>;

/// One session's way out to the network. Clones share everything.
///
/// It opens no socket and starts no thread until a sandbox starts.
#[derive(Clone)]
pub struct Gate(pub(crate) Arc<State>);

pub(crate) struct State {
    pub(crate) user: User,
    pub(crate) network: Arc<dyn HostNetwork>,
    pub(crate) request_timeout: Duration,
    pub(crate) publish: Vec<u16>,
    pub(crate) host_sockets: HostSockets,
    pub(crate) policy: Mutex<HostPolicy>,
    pub(crate) asking: Mutex<Asking>,
    pub(crate) names: Mutex<Names>,
    pub(crate) sandboxes: Sandboxes,
    pub(crate) published: Mutex<Option<Published>>,
    pub(crate) host_proxy: Mutex<Weak<HostProxy>>,
    pub(crate) streams: Mutex<Option<(Scope, DropGuard)>>,
    pub(crate) certificates: OnceLock<Vec<Certificates>>,
    pub(crate) command_ended: Notify,
    observer: Mutex<Option<Observer>>,
    notices: Mutex<Notices>,
}

impl Gate {
    /// Checks the configuration, and reads the user's mirrors for the presets in it.
    pub fn new(mut config: GateConfig) -> Result<Self, Error> {
        config.publish.sort_unstable();
        config.publish.dedup();
        if config.publish.contains(&0) {
            return Err(Cause::PublishZero.into());
        }
        let gate = Self(Arc::new(State {
            host_sockets: HostSockets::new(&config.sockets, config.ssh_agent, &config.variables)?,
            user: User {
                variables: config.variables,
                paths: config.paths,
            },
            network: config.network,
            request_timeout: config.request_timeout,
            publish: config.publish,
            policy: Mutex::default(),
            asking: Mutex::default(),
            names: Mutex::default(),
            sandboxes: Sandboxes::default(),
            published: Mutex::default(),
            host_proxy: Mutex::default(),
            streams: Mutex::default(),
            certificates: OnceLock::new(),
            command_ended: Notify::new(),
            observer: Mutex::default(),
            notices: Mutex::default(),
        }));
        for (rule, source) in config.rules {
            gate.allow(rule, source)?;
        }
        Ok(gate)
    }

    /// Opens a destination, for running jobs too. After an error nothing has changed.
    pub fn allow(&self, rule: HostRule, source: Source) -> Result<(), Error> {
        let mut policy = lock(&self.0.policy);
        if policy.contains(&rule) {
            return Ok(());
        }
        policy.allow_for(&self.0.user, rule.clone(), source);
        let published =
            |to: &&Destination| to.host == Host::Localhost && self.0.publish.contains(&to.port);
        if let Some(clash) = policy.loopback_destinations().iter().find(published) {
            policy.remove(&rule);
            return Err(Cause::PublishedAndAllowed(clash.port).into());
        }
        drop(policy);
        let forwarded = self
            .0
            .sandboxes
            .all()
            .iter()
            .try_for_each(|inside| inside.forward_loopback());
        forwarded.inspect_err(|_| lock(&self.0.policy).remove(&rule))
    }

    /// What the rules say about `destination`. It resolves nothing, asks nobody and leaves no trace.
    pub fn judge(&self, destination: &Destination) -> Decision {
        lock(&self.0.policy).judge(destination)
    }

    /// Sets who is asked about destinations that no rule opens. With nobody, they are refused.
    pub fn set_approver(&self, approver: Option<Approver>) {
        lock(&self.0.asking).set_approver(approver);
    }

    /// Sets who is told of each decision.
    pub fn set_observer(&self, observer: impl Fn(&Decision) + Send + Sync + 'static) {
        *lock(&self.0.observer) = Some(Arc::new(observer));
    }

    /// The unix sockets that the sandbox has to make reachable.
    pub fn host_sockets(&self) -> Vec<PathBuf> {
        self.0.host_sockets.paths()
    }

    /// What was refused since the last call, each with the flag that would open it. Call it when a
    /// command has ended. If it failed, connections that failed for other reasons are named too.
    pub fn take_notices(&self, command_failed: bool) -> Vec<String> {
        for inside in self.0.sandboxes.all() {
            inside.catch_up();
        }
        for destination in lock(&self.0.asking).end_command() {
            self.notice(Notice::Unanswered(destination));
        }
        self.0.command_ended.notify_waiters();
        let notices = std::mem::take(&mut *lock(&self.0.notices));
        notices.into_text(&self.0.user, command_failed)
    }

    /// Whether a client that is still in `connect` should be refused there, with nobody asked.
    pub(crate) fn refuse_at_once(&self, destination: &Destination) -> bool {
        let decision = self.judge(destination);
        if decision.is_allowed() {
            return false;
        }
        if destination.host == Host::Localhost {
            // Most likely it is waiting for a server of its own.
            self.notice(Notice::NobodyListens(destination.clone()));
        } else if lock(&self.0.asking).has_approver() {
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
        match Asking::ask(&self.0.asking, destination).await {
            None => judged,
            Some(Answer::No) => Decision::new(destination, Reason::Declined),
            Some(Answer::Once) => Decision::new(destination, Reason::ApprovedOnce),
            Some(Answer::Session) => {
                if let Err(error) = self.allow(destination.clone().into(), Source::Grant) {
                    self.notice(Notice::Limit(error.to_string()));
                }
                self.judge(destination)
            }
        }
    }

    /// Call it before the client learns the outcome, so that its notice is there when it exits.
    pub(crate) fn record(&self, decision: &Decision) {
        tracing::debug!("{decision}");
        if !decision.is_allowed() {
            self.notice(Notice::Refused(decision.clone()));
        }
        let observer = lock(&self.0.observer).clone();
        if let Some(observer) = observer {
            // The panic has been printed, and must not take a listener down with it.
            let _ = std::panic::catch_unwind(AssertUnwindSafe(|| observer(decision)));
        }
    }

    pub(crate) fn notice(&self, notice: Notice) {
        lock(&self.0.notices).add(notice);
    }
}

impl fmt::Debug for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gate")
            .field("policy", &self.0.policy)
            .field("publish", &self.0.publish)
            .finish_non_exhaustive()
    }
}
