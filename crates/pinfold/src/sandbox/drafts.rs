//! What a sandbox says of the draft that it is in.

use pinfold_sandbox::Backend;

use super::Sandbox;
use crate::Error;
use crate::draft::Drafts;

impl Sandbox {
    /// The name of the [draft](crate::draft) that it is in.
    pub fn draft(&self) -> Option<&str> {
        self.0.draft.as_ref().map(|it| it.name())
    }

    /// The real workspace's drafts.
    pub fn drafts(&self) -> Result<Drafts, Error> {
        Drafts::new(self.0.for_drafts.clone())
    }

    /// Each published port, and the port of the host's loopback that reaches it. In a draft, that is
    /// one that was free.
    pub fn published(&self) -> Vec<(u16, u16)> {
        // Seatbelt cannot move a server.
        let can_move = cfg!(target_os = "linux") && self.backend() != Some(Backend::None);
        let moved = self.0.draft.as_ref().filter(|_| can_move);
        let on_host = |port| moved.and_then(|it| it.host_ports.get(port)).unwrap_or(port);
        let ports = self.gate().into_iter().flat_map(|it| it.published());
        ports.map(|port| (port, on_host(port))).collect()
    }

    /// Publishes `port` under its own number, in a draft too: a browser is sent to that very one.
    pub(crate) fn publish_unmoved(&self, port: u16) -> Result<(), Error> {
        self.0.draft.iter().for_each(|it| it.host_ports.keep(port));
        self.publish(port)
    }

    /// Whether the host will reach `port` under another number.
    pub(super) fn moves(&self, port: u16) -> bool {
        (self.0.draft.as_ref()).is_some_and(|it| it.host_ports.get(port) != Some(port))
    }

    /// Gives each published port of a draft its port on the host.
    pub(super) fn pick_ports(&self) -> Result<(), Error> {
        let Some(draft) = &self.0.draft else {
            return Ok(());
        };
        for port in self.gate().into_iter().flat_map(|it| it.published()) {
            draft.host_ports.pick(port)?;
        }
        Ok(draft.show_ports(&self.published())?)
    }
}
