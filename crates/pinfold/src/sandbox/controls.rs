//! What a sandbox keeps for the [control channel](crate::control), and offers to it.

use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::sync::{Arc, Mutex, Weak};

use pinfold_gate::Gate;

use super::{Command, Parts, Sandbox};
use crate::control::{Activity, Server};
use crate::{Error, lock};

pub(super) struct Controls {
    pub(super) activity: Activity,
    /// Present from `open_control` until the sandbox closes.
    pub(super) server: Mutex<Option<Server>>,
    /// Whether the owner is about to run a command, which should wait for no thread.
    pub(super) runs_at_once: bool,
    /// Whether all commands are in one sandbox.
    pub(super) is_shared: bool,
}

/// A sandbox, unless its owner has dropped it.
#[derive(Clone)]
pub(crate) struct WeakSandbox(Weak<Parts>);

impl WeakSandbox {
    pub(crate) fn upgrade(&self) -> Option<Sandbox> {
        self.0.upgrade().map(Sandbox)
    }
}

impl Sandbox {
    /// The user's shell if commands can read it, or else bash, or else sh.
    pub fn shell(&self) -> Command {
        let policy = self.paths().current();
        let usual = ["/bin/bash", "/usr/bin/bash"].map(Path::new);
        let mut shells = policy.variables().path("SHELL").into_iter().chain(usual);
        let can_run = |shell: &&Path| {
            shell.is_file() && (!self.is_confined() || self.why(shell).commands.access.can_read())
        };
        Command::new(shells.find(can_run).unwrap_or(Path::new("/bin/sh")))
    }

    pub(crate) fn publish(&self, port: u16) -> Result<(), Error> {
        let Some(gate) = self.gate().filter(|it| !it.published().contains(&port)) else {
            return Ok(());
        };
        // The gate binds it when the sandbox starts, and a failure then would stop every command.
        if self.backend().is_none() && !self.moves(port) {
            let taken = |cause| Error::invalid(format!("cannot publish port {port}: {cause}"));
            TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(taken)?;
        }
        gate.publish(port).map_err(Error::invalid)?;
        self.pick_ports()
    }

    pub(crate) fn gate(&self) -> Option<&Gate> {
        self.0.gate.as_ref()
    }

    pub(crate) fn activity(&self) -> &Activity {
        &self.0.controls.activity
    }

    pub(crate) fn server(&self) -> &Mutex<Option<Server>> {
        &self.0.controls.server
    }

    pub(crate) fn runs_at_once(&self) -> bool {
        self.0.controls.runs_at_once
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.0.controls.is_shared
    }

    pub(crate) fn downgrade(&self) -> WeakSandbox {
        WeakSandbox(Arc::downgrade(&self.0))
    }
}

impl Parts {
    pub(super) fn close_control(&self) {
        let server = lock(&self.controls.server).take();
        if server.as_ref().is_some_and(Server::is_serving) {
            // What jobs changed after the last command.
            (self.controls.activity).notices(&self.executor.held().settle());
        }
    }
}
