//! Serves a broker. A request passes through `http`, `handler` and `desk`, and becomes one of the `jobs`.

mod catalog;
mod desk;
mod files;
mod handler;
mod http;
mod job;
mod jobs;
mod memo;
mod report;

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::serve::ListenerExt;
use crucible_broker::Fault;
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use desk::Desk;
pub use desk::{OwnCandidate, ServerConfig};

/// How long cancelled jobs are given to end.
const JOB_GRACE: Duration = Duration::from_secs(30);
/// How long callers are then given to hear of it.
const REPLY_GRACE: Duration = Duration::from_millis(500);
/// Each running job has a thread. Requests must still find one, whatever `max_inflight` is.
const MAX_THREADS: usize = 2 * jobs::MAX_LIVE;

/// Dropping it stops it: local jobs are ended, and detached ones are left for the next broker to adopt.
pub struct Server {
    address: SocketAddr,
    desk: Arc<Desk>,
    closing: CancellationToken,
    serving: Option<(Runtime, JoinHandle<io::Result<()>>)>,
}

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error("the broker's token must be printable ASCII without spaces, and not empty")]
    Token,
    #[error(transparent)]
    Substrate(Fault),
}

impl Server {
    pub fn start(config: ServerConfig) -> Result<Self, ServeError> {
        let token = config.token.expose();
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(ServeError::Token);
        }
        let asked = config.listen;
        let failed = |cause| ServeError::Listen { address: asked, cause };
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .max_blocking_threads(MAX_THREADS)
            .thread_name("broker")
            .enable_all()
            .build()
            .map_err(failed)?;
        let desk = Arc::new(Desk::open(config, runtime.handle().clone()).map_err(ServeError::Substrate)?);
        let listener = runtime.block_on(tokio::net::TcpListener::bind(asked)).map_err(failed)?;
        let address = listener.local_addr().map_err(failed)?;
        let listener = listener.tap_io(|connection| {
            let _ = connection.set_nodelay(true);
            // Otherwise each caller whose machine vanished would hold a descriptor for ever.
            let _ = rustix::net::sockopt::set_socket_keepalive(connection, true);
        });
        let closing = CancellationToken::new();
        let serve = axum::serve(listener, http::router(desk.clone()));
        let serving = runtime.spawn(serve.with_graceful_shutdown(closing.clone().cancelled_owned()).into_future());
        Ok(Self { address, desk, closing, serving: Some((runtime, serving)) })
    }

    /// Where a caller on this machine finds it.
    pub fn url(&self) -> String {
        let mut address = self.address;
        if address.ip().is_unspecified() {
            address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
        }
        format!("http://{address}{}", http::PATH)
    }

    /// Ends every job, detached ones too, and waits for that. It goes on serving.
    pub fn cancel_all(&self) {
        self.desk.jobs.cancel_all(JOB_GRACE);
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.desk.jobs.close(JOB_GRACE);
        self.closing.cancel();
        if let Some((runtime, serving)) = self.serving.take() {
            let _ = runtime.block_on(async { tokio::time::timeout(REPLY_GRACE, serving).await });
            // The threads that watch detached jobs may not return for hours.
            runtime.shutdown_background();
        }
    }
}
