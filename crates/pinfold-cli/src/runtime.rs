//! The async runtime, for the subcommands that need one.

use tokio::signal::unix::{SignalKind, signal};

use crate::outcome::{Failure, Outcome};

/// Runs `work` on this thread; blocking jobs get threads as they need them.
pub(crate) fn block_on<T>(work: impl Future<Output = Outcome<T>>) -> Outcome<T> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(|error| Failure::failed(format_args!("cannot start: {error}")))?;
    let outcome = runtime.block_on(work);
    // A plain drop would wait for ever on a pending read of stdin.
    runtime.shutdown_background();
    outcome
}

/// Catches SIGINT and SIGTERM from now on. The future ends when one arrives.
pub(crate) fn interruption() -> Outcome<impl Future<Output = ()>> {
    let catch = |kind| {
        signal(kind).map_err(|error| Failure::failed(format_args!("cannot catch signals: {error}")))
    };
    let (mut interrupt, mut terminate) = (
        catch(SignalKind::interrupt())?,
        catch(SignalKind::terminate())?,
    );
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
