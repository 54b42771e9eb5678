//! What one sandbox's driver and brokers share.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use pinfold_policy::PathPolicy;
use pinfold_policy::compat::{Compat, WarmCache};

use super::Kernel;
use super::broker::Terminals;
use super::cleanup::CleanupList;
use super::generated::{Generated, RESOLVER};
use super::home::Home;
use super::shared_tmp::SharedTmp;
use crate::driver::Context;
use crate::error::Step;
use crate::{Network, Result};

pub(super) struct Session {
    pub(super) context: Context,
    pub(super) kernel: Kernel,
    pub(super) is_root: bool,
    pub(super) compat: Compat,
    pub(super) home: Home,
    pub(super) cleanup: Arc<CleanupList>,
    pub(super) shared_tmp: SharedTmp,
    pub(super) generated: Generated,
    /// Those that the host gave to commands. Each opens only for the processes that it controls.
    pub(super) terminals: Terminals,
    /// With the host's network, its resolver's settings, which often lie in `/run`.
    resolver: Option<PathBuf>,
    pub(super) warm_cache: Option<WarmCache>,
}

impl Session {
    pub(super) fn new(context: Context, kernel: Kernel, policy: &PathPolicy) -> Result<Self> {
        let runtime_dir = context.helper.runtime_dir()?;
        let config = &context.config;
        let generated = config
            .network
            .gateway()
            .map(|it| Generated::new(it, &runtime_dir));
        let cleanup = CleanupList::new(&context.helper);
        let home = Home::new(&runtime_dir, policy)?;
        // Once Cargo has used the private home, its builds are warm there.
        let warm_cache = WarmCache::find(&config.env, policy).filter(|it| !home.has(&it.mark()));
        Ok(Self {
            kernel,
            is_root: rustix::process::geteuid().is_root(),
            compat: context.compat(&runtime_dir)?,
            home,
            shared_tmp: SharedTmp::new(Arc::clone(&cleanup), &runtime_dir),
            cleanup,
            terminals: Terminals::default(),
            generated: generated
                .transpose()
                .step("write the gate's files")?
                .unwrap_or_default(),
            resolver: matches!(config.network, Network::Unrestricted)
                .then(|| policy.resolve(RESOLVER)),
            warm_cache,
            context,
        })
    }

    /// Whether commands may connect to the host's socket at the resolved `path`.
    pub(super) fn grants_socket(&self, path: &Path) -> bool {
        let (policy, named) = (
            self.context.paths.current(),
            &self.context.config.host_sockets,
        );
        let named = named.iter().map(|socket| policy.resolve(socket));
        named.chain(self.compat.socket()).any(|it| it == path)
    }

    /// Whether commands read `path` though the policy does not name it.
    pub(super) fn also_reads(&self, path: &Path) -> bool {
        path.starts_with(self.compat.shared())
            || self.generated.is_copy(path)
            || self.resolver.as_deref() == Some(path)
    }
}
