//! The task behind a session. It runs one turn at a time until the session is closed.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::join;

use super::mcp;
use super::shared::{Shared, Turn, Work};
use super::turn::{Agent, Stop};

pub(crate) async fn drive(mut agent: Agent) {
    let shared = Arc::clone(agent.shared());
    let serving = AssertUnwindSafe(serve(&shared, &mut agent)).catch_unwind();
    tokio::select! {
        biased;
        () = shared.closed.cancelled() => {}
        // Whoever waits for the end of the turn must not wait for ever.
        Err(_) = serving => {
            shared.end_turn(Err(Stop::error("The agent crashed. Resume the session to go on.")));
            shared.close();
        }
    }
}

async fn serve(shared: &Arc<Shared>, agent: &mut Agent) {
    // The servers start at once, and a turn waits for them, since its tool list cannot change.
    let connecting = async { _ = join(shared.guidance(), mcp::connect_all(shared)).await }.shared();
    loop {
        let turn = shared.state().turn.clone();
        let Some(Turn { work, cancel }) = turn else {
            let keep_connecting = connecting.clone().then(|()| std::future::pending::<()>());
            tokio::select! {
                () = shared.wake.notified() => {}
                () = keep_connecting => {}
            }
            continue;
        };
        tokio::select! {
            () = connecting.clone() => {}
            () = cancel.cancelled() => {}
            () = async {}, if matches!(work, Work::Command(_)) => {}
        }
        let outcome = match work {
            Work::Converse => agent.run(cancel, Vec::new()).await.map(drop),
            Work::Compact(focus) => agent.compact_now(cancel, &focus).await,
            Work::Command(command) => agent.run_command(cancel, &command).await,
            Work::Rewind(messages) => agent.rewind(cancel, messages).await,
        };
        let stored = shared.sync_history().await;
        shared.end_turn(outcome.and(stored.map_err(Stop::error)));
    }
}

impl Shared {
    /// Makes history durable. Each line already survives this process; this covers the machine.
    pub(crate) async fn sync_history(self: &Arc<Self>) -> Result<(), crate::agent::Error> {
        let shared = Arc::clone(self);
        crate::agent::blocking(move || shared.journal.sync()).await
    }
}
