//! Lets a [`Stop`] end asynchronous work.

use crucible_broker::Fault;
use crucible_types::Stop;

/// Drops `work` when the flag is raised.
pub(crate) async fn unless_stopped<T>(stop: &Stop, work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    let (raise, raised) = tokio::sync::oneshot::channel();
    let _subscription = stop.on_raise(move || raise.send(()).unwrap_or(()));
    tokio::select! {
        biased;
        _ = raised => Err(Fault::Cancelled),
        result = work => result,
    }
}
