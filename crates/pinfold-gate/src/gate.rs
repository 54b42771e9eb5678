//! The gate as its owner and a sandbox see it. It joins the parts, and none of them knows of it.

use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::{fmt, io};

use pinfold_policy::{Notice, Source, lock};
use pinfold_sandbox::{Gateway, Guard, Loopback};
use tokio::net::TcpStream;
use tokio_util::sync::DropGuard;

use crate::admission::Admission;
use crate::environment::Environment;
use crate::error::{Cause, Error};
use crate::host_proxy::HostProxy;
use crate::inside::Sandboxes;
use crate::loopback::{Namespace, PROXY, RESOLVER};
use crate::publish::Published;
use crate::rules::Reason;
use crate::scope::Scope;
use crate::serve::{Connector, Proxy};
use crate::user::User;
use crate::{Approver, Decision, Destination, GateConfig, HostRule, HostSockets, names};
use crate::{Request, Secret, SecretUse, Trust};

/// One session's way out to the network. Clones share everything.
///
/// It opens no socket and starts no thread until a sandbox starts.
#[derive(Clone)]
pub struct Gate(Arc<Parts>);

struct Parts {
    connector: Arc<Connector>,
    environment: Environment,
    host_sockets: HostSockets,
    sandboxes: Sandboxes,
    /// `None` until a sandbox has a network of its own. Others take the host's ports themselves.
    published: Mutex<Option<Vec<Published>>>,
    host_ports: Option<pinfold_sandbox::HostPorts>,
    host_proxy: Mutex<Weak<HostProxy>>,
    streams: Mutex<Option<(Scope, DropGuard)>>,
}

impl Gate {
    /// Checks the configuration, and reads the user's mirrors for the presets in it.
    pub fn new(mut config: GateConfig) -> Result<Self, Error> {
        config.publish.sort_unstable();
        config.publish.dedup();
        if config.publish.contains(&0) {
            return Err(Cause::PublishZero.into());
        }
        let host_sockets = HostSockets::new(&config.sockets, config.ssh_agent, &config.variables)?;
        let user = Arc::new(User {
            variables: config.variables,
            paths: config.paths,
        });
        let sandboxes = Sandboxes::default();
        let running = sandboxes.clone();
        let apply = Box::new(move || running.forward_loopback());
        let admission = Admission::new(user.clone(), config.publish, apply);
        for (rule, source) in config.rules {
            admission.allow(rule, source)?;
        }
        Ok(Self(Arc::new(Parts {
            environment: Environment::new(user.clone()),
            connector: Arc::new(Connector {
                admission,
                names: Arc::default(),
                user,
                network: config.network,
                request_timeout: config.request_timeout,
                shares_loopback: OnceLock::new(),
                #[cfg(feature = "http")]
                uploads: tokio::sync::Semaphore::new(crate::serve::inspect::MAX_UPLOADS),
            }),
            host_sockets,
            sandboxes,
            published: Mutex::default(),
            host_ports: config.host_ports,
            host_proxy: Mutex::default(),
            streams: Mutex::default(),
        })))
    }

    /// Opens a destination, for running jobs too. After an error nothing has changed.
    pub fn allow(&self, rule: HostRule, source: Source) -> Result<(), Error> {
        self.admission().allow(rule, source)
    }

    /// Lets the host's loopback reach `port`, for running jobs too. After an error nothing has changed.
    pub fn publish(&self, port: u16) -> Result<(), Error> {
        if port == 0 {
            return Err(Cause::PublishZero.into());
        }
        let mut listeners = lock(&self.0.published);
        self.admission().publish(port, || {
            if let Some(listeners) = &mut *listeners {
                listeners.push(self.listen_for(port)?);
            }
            Ok(())
        })
    }

    fn listen_for(&self, port: u16) -> Result<Published, Cause> {
        let ports = self.0.host_ports.as_ref();
        (ports.map_or(Ok(port), |it| it.pick(port)))
            .and_then(|on_host| Published::start(on_host, port, &self.0.sandboxes))
            .map_err(|error| Cause::Publish(port, error))
    }

    /// The ports that are published.
    pub fn published(&self) -> Vec<u16> {
        self.admission().published()
    }

    /// Has each 403 say how the user lifts it, with `pinfold grant --session ID`.
    pub fn name_session(&self, id: &str) {
        let _ = self.admission().session.set(id.to_owned());
    }

    /// What the rules say about `destination`. It resolves nothing, asks nobody and leaves no trace.
    pub fn judge(&self, destination: &Destination) -> Decision {
        self.admission().judge(destination)
    }

    /// What the rules say about `request`, in the same way.
    pub fn judge_request(&self, request: &Request) -> Decision {
        let decision = self.admission().policy().judge_request(request);
        let bound = self.admission().secrets_bound_to(request.destination());
        let covering = bound.iter().filter(|it| it.scope.covers(request));
        let refusals = covering.map(|it| Some((it.name(), it.scope.judge_head(request).err()?)));
        match refusals.collect::<Option<Vec<_>>>().as_deref() {
            Some([(name, why), ..]) if decision.is_by_secret() => {
                Decision::about(request, Reason::NotLent(format!("{name} is lent {why}")))
            }
            _ => decision,
        }
    }

    /// Lends a secret within its scope, which it opens. After an error nothing is lent or opened.
    ///
    /// A secret for a whole host opens all of it, unless a method rule names that host.
    pub fn lend(&self, secret: Secret, source: Source) -> Result<(), Error> {
        self.admission().lend(secret, source)
    }

    /// The names of the secrets whose scope has room for `request`, going by its method and path.
    pub fn secrets_for(&self, request: &Request) -> Vec<String> {
        let bound = self.admission().secrets_bound_to(request.destination());
        let covering = bound
            .iter()
            .filter(|it| it.scope.judge_head(request).is_ok());
        covering.map(|it| it.name().to_owned()).collect()
    }

    /// What commands need in order to trust the gate where it ends TLS, if it does anywhere. It is
    /// another `Arc` only after a further host has got a secret or a method rule.
    pub fn trust(&self) -> Option<Arc<Trust>> {
        self.admission().trust()
    }

    /// Sets who is told of each use of a secret. It runs on the gate's thread, so it must not block.
    pub fn set_secret_observer(&self, observer: impl Fn(&SecretUse) + Send + Sync + 'static) {
        *lock(&self.admission().secret_observer) = Some(Arc::new(observer));
    }

    /// Sets who is asked about destinations that no rule opens. With nobody, they are refused.
    pub fn set_approver(&self, approver: Option<Approver>) {
        lock(&self.admission().asking).approver = approver;
    }

    /// Sets who is told of each decision.
    pub fn set_observer(&self, observer: impl Fn(&Decision) + Send + Sync + 'static) {
        *lock(&self.admission().observer) = Some(Arc::new(observer));
    }

    /// A proxy for a client in this process, under the same rules and questions as commands. Returns
    /// its URL, which holds a password. It serves until the guard is dropped.
    pub fn open_proxy(&self) -> io::Result<(String, Guard)> {
        let proxy = HostProxy::start(self.0.connector.clone())?;
        Ok((format!("http://{}", proxy.authority()), Box::new(proxy)))
    }

    /// The unix sockets that the sandbox has to make reachable.
    pub fn host_sockets(&self) -> &HostSockets {
        &self.0.host_sockets
    }

    /// What was refused since the last call, each with the rule that would open it. Call it when a
    /// command has ended. If it failed, connections that failed for other reasons are named too.
    pub fn take_notices(&self, command_failed: bool) -> Vec<Notice> {
        self.0.sandboxes.catch_up();
        self.admission().end_command(command_failed)
    }

    #[cfg(all(feature = "http", any(test, feature = "fuzzing")))]
    pub(crate) fn connector(&self) -> Arc<Connector> {
        self.0.connector.clone()
    }

    fn admission(&self) -> &Admission {
        &self.0.connector.admission
    }

    /// Streams that a backend hands over belong to no sandbox here, and end when their client does.
    fn scope_for_streams(&self) -> io::Result<Scope> {
        let mut slot = lock(&self.0.streams);
        let (scope, _) = match &mut *slot {
            Some(running) => running,
            None => slot.insert(Scope::new()?),
        };
        match scope.is_full() {
            true => Err(io::Error::other("too many connections are open")),
            false => Ok(scope.clone()),
        }
    }
}

impl Gateway for Gate {
    fn files(&self) -> Vec<(PathBuf, Vec<u8>)> {
        let allowed = self.admission().policy().exact_names();
        let hosts = lock(&self.0.connector.names).hosts_file(allowed);
        let has_agent = self.0.host_sockets.has_agent();
        self.0.environment.files(hosts, has_agent)
    }

    fn variables(&self) -> Vec<(String, String)> {
        let host_proxy = lock(&self.0.host_proxy).upgrade();
        let mut variables = match host_proxy {
            Some(proxy) => self.0.environment.variables_on_host(&proxy.authority()),
            None => self.0.environment.variables_inside(),
        };
        variables.extend(self.0.host_sockets.variables());
        variables
    }

    fn attach(&self, network: Arc<dyn Loopback>) -> io::Result<Guard> {
        let sandboxes = &self.0.sandboxes;
        let mut published = lock(&self.0.published);
        if published.is_none() {
            let start = |port| self.listen_for(port).map_err(io::Error::other);
            let started: io::Result<_> = self.published().into_iter().map(start).collect();
            *published = Some(started?);
        }
        drop(published);
        // A sandbox keeps its gate going, and with it the published ports.
        let attached = sandboxes.attach(&self.0.connector, Namespace(network))?;
        Ok(Box::new((attached, self.clone())))
    }

    fn serve(&self, stream: OwnedFd, address: SocketAddr) -> io::Result<()> {
        let scope = self.scope_for_streams()?;
        let stream = std::net::TcpStream::from(stream);
        stream.set_nonblocking(true)?;
        let client = scope.register(|| TcpStream::from_std(stream))?;
        let connector = self.0.connector.clone();
        connector.shares_loopback.get_or_init(|| ());
        if address == PROXY.into() {
            let proxy = Arc::new(Proxy {
                connector,
                password: None,
                namespace: None,
            });
            scope.start(client, |client| proxy.serve(client));
        } else if address == RESOLVER.into() {
            let names = connector.names.clone();
            scope.start(client, |client| names::answer_stream(names, client));
        } else {
            let destination = connector.destination(address);
            if connector.admission.refuse_at_once(&destination) {
                return Err(io::ErrorKind::ConnectionRefused.into());
            }
            scope.start(client, |client| connector.direct(client, destination));
        }
        Ok(())
    }

    fn listen_on_host(&self) -> io::Result<(u16, Guard)> {
        let mut shared = lock(&self.0.host_proxy);
        let proxy = match shared.upgrade() {
            Some(proxy) => proxy,
            None => Arc::new(HostProxy::start(self.0.connector.clone())?),
        };
        *shared = Arc::downgrade(&proxy);
        Ok((proxy.address.port(), Box::new(proxy)))
    }
}

impl fmt::Debug for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gate")
            .field("policy", &self.admission().policy())
            .field("publish", &self.published())
            .finish_non_exhaustive()
    }
}
