//! The backend on Landlock and seccomp, for machines that forbid user namespaces.
//!
//! Landlock can only allow, and only what exists, so it cannot hide a path inside a root or follow
//! a grant. Here it allows next to nothing ([`rules`]). A seccomp filter ([`confine`]) sends each
//! call that opens or changes something to the [`broker`], which asks the live policy and makes the
//! call itself. With no mounts, [`home`] and [`shared_tmp`] stand in for the private folders.
//!
//! Reads are not left to the kernel either. That would save about a seventh of their time, and a
//! thread that swaps a path would reach all that the domain allows, such as a device node in a root.

mod broker;
mod cleanup;
mod confine;
mod generated;
mod home;
mod kernel;
mod rules;
mod session;
mod shared_tmp;
mod unbrokered;

use std::ffi::OsString;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pinfold_policy::compat::{WarmCache, moved_folders};
use pinfold_policy::notice::Cause;
use pinfold_policy::{PathPolicy, Rule};
use rustix::process::Pid;
use serde::{Deserialize, Serialize};

use self::kernel::Kernel;
use self::session::Session;
use crate::driver::{Context, Driver, Given, Synced};
use crate::error::Step;
use crate::helper::mount_helper::{Call, Server};
use crate::{Backend, Command, Error, ErrorKind, Network, Promise, Result, exact, sys};

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// Start an init on the socket that comes with this. The reply is its process id, with
    /// the listener for its broker.
    Start(Settings),
    /// Remove this at the end. The reply is `()`.
    Remove(cleanup::Item),
}

/// What is fixed for the life of an init.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Settings {
    kernel: Kernel,
    sealed: bool,
    shares_network: bool,
    has_broker: bool,
}

/// The mount helper's half. Dropping it removes what commands left on the host.
#[derive(Default)]
pub(crate) struct Served(cleanup::List);

impl Server for Served {
    fn serve(&mut self, request: &[u8], mut call: Call<'_>) -> postcard::Result<()> {
        match postcard::from_bytes(request)? {
            Request::Start(settings) => {
                let mut init = None;
                let fork = || sys::fork().inspect(|forked| init = *forked);
                let started = call.start_init(fork, || confine::confine(&settings));
                call.reply(started.map(|listener| (Pid::as_raw(init), listener)));
            }
            Request::Remove(item) => {
                self.0.add(item);
                call.reply(Ok(((), Vec::new())));
            }
        }
        Ok(())
    }

    fn tidy(&mut self) {
        *self = Self::default();
    }
}

/// The host's half.
pub(crate) struct Landlock {
    session: Arc<Session>,
    has_broker: bool,
    /// The generation of the policy that was last applied, and what its roots gave.
    generation: Option<u64>,
    given: Given,
}

impl Landlock {
    pub(crate) fn new(context: Context) -> Result<Self> {
        let kernel = Kernel::probe(context.config.most_landlock_abi)?;
        if context.config.allow_user_namespaces {
            context.notices.push(Cause::NoUserNamespaces);
        }
        let policy = context.paths.current();
        let mut backend = Self {
            session: Arc::new(Session::new(context, kernel, &policy)?),
            has_broker: true,
            generation: None,
            given: Given::default(),
        };
        if let Some(obstacle) = kernel.obstacle() {
            backend.do_without_broker(obstacle)?;
        }
        Ok(backend)
    }

    fn do_without_broker(&mut self, obstacle: &str) -> Result<()> {
        let config = &self.session.context.config;
        let lost = unbrokered::losses(config, self.session.kernel.abi);
        let cause = format_args!("the landlock backend has no broker, because {obstacle}");
        Promise::give_up(&lost, &config.accept_loss, cause)?;
        self.has_broker = false;
        Ok(())
    }

    fn settings(&self, sealed: bool) -> Settings {
        let network = &self.session.context.config.network;
        Settings {
            kernel: self.session.kernel,
            sealed,
            shares_network: matches!(network, Network::Unrestricted) && !sealed,
            has_broker: self.has_broker,
        }
    }
}

impl Drop for Landlock {
    /// The brokers share the session, and the host may exit before they have let go of it.
    fn drop(&mut self) {
        self.session.cleanup.remove_all();
    }
}

impl Driver for Landlock {
    fn start(&mut self, policy: &PathPolicy, sealed: bool, socket: OwnedFd) -> Result<()> {
        let ask = |settings| {
            let helper = &self.session.context.helper;
            helper.ask::<i32>(
                Backend::Landlock,
                &Request::Start(settings),
                &[socket.as_fd()],
            )
        };
        let (init, mut listener) = match ask(self.settings(sealed)) {
            Err(error) if error.kind() == ErrorKind::Unsupported && self.has_broker => {
                self.do_without_broker(&error.to_string())?;
                return self.start(policy, sealed, socket);
            }
            started => started?,
        };
        if let (Some(init), Some(listener)) = (Pid::from_raw(init), listener.pop()) {
            broker::start(Arc::clone(&self.session), listener, init, sealed)
                .step("start the broker")?;
        }
        match self.sync(policy)? {
            Synced::Applied => Ok(()),
            Synced::Withdrawn => Err(Error::unavailable(
                "access to a path was withdrawn as the command started",
            )),
        }
    }

    /// The broker reads the live policy, so there is little to apply.
    fn sync(&mut self, policy: &PathPolicy) -> Result<Synced> {
        let Session {
            compat,
            home,
            context,
            ..
        } = &*self.session;
        let notice = compat.prepare(policy).step("prepare files for tools")?;
        context.notices.extend(notice);
        if self.generation.replace(policy.generation()) == Some(policy.generation()) {
            return Ok(Synced::Applied);
        }
        if self.given.is_withdrawn(policy) {
            return Ok(Synced::Withdrawn);
        }
        let given = Given::by(policy);
        if self.given != given {
            let moved = moved_folders(&context.config.env, policy).map(|(_, folder)| folder);
            let paths = context.stand_ins.iter().map(|it| it.path.clone());
            let settings = match self.has_broker {
                // The broker serves the copy in place of the user's file.
                true => paths.map(|path| (path.clone(), path)).collect(),
                false => (compat.write_out(&context.stand_ins)).step("prepare files for tools")?,
            };
            home.populate(policy, &moved.collect::<Vec<_>>(), settings)?;
            self.given = given;
        }
        Ok(Synced::Applied)
    }

    fn is_monitored(&self) -> Option<bool> {
        Some(self.has_broker)
    }

    fn settle(&mut self, policy: &PathPolicy) {
        self.session.home.settle(&self.session.context, policy);
    }

    fn restriction(&self, policy: &PathPolicy, command: &Command) -> Result<Option<OwnedFd>> {
        if let Some(terminal) = command.controlling_terminal() {
            let added = self.session.terminals.add(terminal);
            added.step("share the command's terminal")?;
        }
        let ruleset = if self.has_broker {
            let mut private = self.session.shared_tmp.holdings();
            private.push(self.session.home.path().to_owned());
            private.push(self.session.compat.shared().to_owned());
            rules::for_command(policy, &private)
        } else {
            unbrokered::rules(&self.session, policy, &self.settings(command.sealed))
        };
        ruleset.map(Some).step("make the command's Landlock rules")
    }

    fn variables(&self, policy: &PathPolicy) -> Vec<(OsString, OsString)> {
        let session = &self.session;
        let env = &session.context.config.env;
        let gateway = session.context.config.network.gateway();
        let mut variables = gateway.map_or_else(Vec::new, |it| session.generated.variables(it));
        variables.extend(session.compat.variables(env));
        variables.extend(session.home.variables(env, policy));
        variables.extend(session.warm_cache.as_ref().and_then(WarmCache::variable));
        variables
    }

    fn view(&mut self, path: &Path) -> Option<(PathBuf, OwnedFd)> {
        let (home, policy) = (&self.session.home, self.session.context.paths.current());
        let decision = policy.judge_for_commands(path);
        // The file tools follow the links in the private home, and so come back with the host's
        // path.
        let top = match decision.rule {
            _ if home.holds(path) => home.path().to_owned(),
            Rule::Cache => decision.origin,
            Rule::NoRoot => return self.session.shared_tmp.view(path),
            _ => return None,
        };
        exact::folder(&top).ok().map(|folder| (top, folder))
    }
}
