//! What a caller can attach to one call.

use std::any::Any;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use crate::approval::Approver;
use crate::{Answer, Approval, Progress};

type OutputSink = Arc<dyn Fn(&str) + Send + Sync>;
type Hook = Box<dyn FnOnce() -> BoxFuture<'static, ()> + Send + Sync>;

/// Extras for [`Toolbox::call_with`](crate::Toolbox::call_with).
#[derive(Default)]
#[must_use]
pub struct Call {
    pub(crate) cancel: Cancel,
    pub(crate) approver: Option<Approver>,
    pub(crate) watchers: Watchers,
    pub(crate) wants_diff: bool,
    pub(crate) before_write: Option<Hook>,
    pub(crate) extension: Extension,
    /// The user typed the command, so no mode stands in its way. All else does.
    pub(crate) is_users: bool,
}

/// Those who follow a command's output.
#[derive(Clone, Default)]
pub(crate) struct Watchers {
    pub(crate) output: Option<OutputSink>,
    pub(crate) progress: Option<Progress>,
}

/// A caller's own value, which reaches the tool untouched.
pub(crate) type Extension = Option<Arc<dyn Any + Send + Sync>>;

impl Call {
    /// No extras.
    pub fn new() -> Self {
        Self::default()
    }

    /// Ends the call with `aborted` when `cancel` fires. Dropping the call's future stops it too.
    pub fn cancel_on(mut self, cancel: &Cancel) -> Self {
        self.cancel = cancel.clone();
        self
    }

    /// Asks here about this call, in place of the toolbox's approver.
    pub fn approver<F>(mut self, ask: impl Fn(Approval) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Answer> + Send + 'static,
    {
        self.approver = Some(Approver::new(ask));
        self
    }

    /// Receives a command's output as it is printed, masked and uncapped. It must not block.
    pub fn on_output(mut self, receive: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.watchers.output = Some(Arc::new(receive));
        self
    }

    /// Keeps a command's latest line there. It is cheaper than [`Self::on_output`].
    pub fn progress(mut self, progress: &Progress) -> Self {
        self.watchers.progress = Some(progress.clone());
        self
    }

    /// Keeps a writing tool's diff, for [`ToolResult::diff`](crate::ToolResult::diff).
    pub fn diff(mut self, keep: bool) -> Self {
        self.wants_diff = keep;
        self
    }

    /// Runs after any approval and before anything that may write. Reading calls skip it.
    pub(crate) fn before_write<F>(
        mut self,
        hook: impl FnOnce() -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.before_write = Some(Box::new(move || hook().boxed()));
        self
    }

    /// Passes a value to a tool made by `Tool::delegating`.
    pub(crate) fn extension(mut self, value: Arc<dyn Any + Send + Sync>) -> Self {
        self.extension = Some(value);
        self
    }
}

impl std::fmt::Debug for Call {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Call").finish_non_exhaustive()
    }
}

/// Cancels calls from elsewhere. Clones share one signal.
#[derive(Clone, Debug, Default)]
pub struct Cancel(CancellationToken);

impl Cancel {
    /// A signal that has not fired.
    pub fn new() -> Self {
        Self::default()
    }

    /// Fires the signal, for good.
    pub fn cancel(&self) {
        self.0.cancel();
    }

    /// Whether it has fired.
    pub fn is_cancelled(&self) -> bool {
        self.0.is_cancelled()
    }

    /// Waits until it fires.
    pub async fn cancelled(&self) {
        self.0.cancelled().await;
    }
}
