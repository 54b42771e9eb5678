//! Watching and widening a running sandbox from another process, as `pinfold ps`, `grant`, `log`
//! and `attach` do.
//!
//! The owner calls [`Sandbox::open_control`]. Any other process of the same user then finds it
//! among the [`Sessions`].
//!
//! ```no_run
//! use pinfold::Grant;
//! use pinfold::control::Sessions;
//!
//! for session in Sessions::from_process()?.list()? {
//!     if session.is_running() {
//!         session.grant(&Grant::Publish(3000))?;
//!     }
//! }
//! # Ok::<(), pinfold::Error>(())
//! ```
//!
//! The channel is a unix socket in the user's state folder, which is hidden from commands. Reaching
//! the socket is not enough: each request has to bring a descriptor that is open for writing on the
//! session's record, in that same folder.

mod activity;
mod client;
mod log;
mod protocol;
mod server;
mod store;

use std::sync::Arc;

pub(crate) use self::activity::Activity;
pub use self::activity::Refusal;
pub use self::client::Attached;
pub use self::log::{Entry, Item, Log};
pub use self::protocol::Status;
pub(crate) use self::server::{OnGrant, Server};
pub use self::store::{Session, Sessions};
use crate::{Error, ErrorKind, Grant, Sandbox, lock};

impl Sandbox {
    /// Lists this sandbox in `pinfold ps` as `program`, keeps its log, and lets the user grant and
    /// attach from another terminal until it closes. Returns the session's id.
    ///
    /// After [`Sandbox::start`], no thread is started until the command has run for a moment.
    pub fn open_control(&self, program: &str) -> Result<String, Error> {
        self.open_control_with(program, Arc::new(|_| {}))
    }

    /// What has been refused and still would be, oldest first: the latest hundred, each once.
    ///
    /// A refused connection is known at once, and a refused path when its command has ended.
    pub fn refusals(&self) -> Vec<Refusal> {
        let (mut refusals, grants) = (self.activity().refusals(), self.grants());
        let is_lifted = |grant: &Grant| grants.contains(grant) || self.already_allows(grant);
        refusals.retain(|refusal| !refusal.grant.as_ref().is_some_and(is_lifted));
        refusals
    }

    /// What [`grant`](Self::grant) has added, from here or from another terminal, oldest first.
    pub fn grants(&self) -> Vec<Grant> {
        self.activity().grants()
    }

    pub(crate) fn open_control_with(
        &self,
        program: &str,
        on_grant: OnGrant,
    ) -> Result<String, Error> {
        let mut slot = lock(self.server());
        let server = match &mut *slot {
            Some(server) => server,
            None => slot.insert(Server::open(self, program, on_grant)?),
        };
        let id = server.id().to_owned();
        drop(slot);
        (self.gate().into_iter()).for_each(|gate| gate.name_session(&id));
        if !self.runs_at_once() {
            self.serve_control();
        }
        Ok(id)
    }

    /// Starts answering, if there is a channel. Until then, callers wait in the socket's queue.
    pub(crate) fn serve_control(&self) {
        if let Some(server) = &mut *lock(self.server()) {
            server.serve(self);
        }
    }

    fn already_allows(&self, grant: &Grant) -> bool {
        match grant {
            Grant::ReadRoot(path) => self.why(path).tools.access.can_read(),
            Grant::WritableRoot(path) => self.why(path).tools.access.can_write(),
            Grant::Host(rule) => self.why_host(rule).is_ok_and(|it| it.allowed),
            _ => false,
        }
    }
}

fn failure(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Control, cause)
}
