//! Starts the follower and the server, and stops them in an order that lets open pages see the end of the log.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use axum::serve::ListenerExt;
use crucible_types::{StateDir, Stop, Token};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tempfile::TempDir;
use tokio::sync::oneshot;

use crate::follower::{self, Shared};
use crate::http;

/// How long open pages get to fetch the last state.
const LAST_CALL: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error("the page's token must be one or more printable ASCII characters, without spaces")]
    Token,
    #[error("cannot start the controller: {0}")]
    Start(io::Error),
}

/// Serves until it is dropped.
pub struct Controller {
    address: SocketAddr,
    token: Token,
    stop: Stop,
    follower: Option<JoinHandle<Option<TempDir>>>,
    server: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Controller {
    /// Neither the state folder nor its log need exist yet, and neither is ever created here.
    pub fn start(state: StateDir, listen: SocketAddr, token: Token) -> Result<Self, Error> {
        if token.expose().is_empty() || !token.expose().bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Error::Token);
        }
        let listener = TcpListener::bind(listen).map_err(|cause| Error::Listen { address: listen, cause })?;
        let address = listener.local_addr().map_err(Error::Start)?;
        let shared = Arc::new(Shared::new(state));
        let mut controller = Self { address, token, stop: Stop::default(), follower: None, server: None };

        let (followed, stop) = (shared.clone(), controller.stop.clone());
        let follower = thread::Builder::new().name("index".into()).spawn(move || follower::follow(&followed, &stop));
        controller.follower = Some(follower.map_err(Error::Start)?);
        let router = http::router(shared.clone(), controller.token.clone(), address.ip());
        controller.server = Some(serve(listener, router, shared).map_err(Error::Start)?);
        Ok(controller)
    }

    /// Where it listens, with the port that the system chose if it was asked for port 0.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The page's address. The token is in the fragment, which a browser sends to no server, proxy or referrer.
    pub fn link(&self) -> String {
        let mut address = self.address;
        if address.ip().is_unspecified() {
            address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
        }
        format!("http://{address}/#token={}", utf8_percent_encode(self.token.expose(), NON_ALPHANUMERIC))
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        self.stop.raise();
        // A thread that panicked has already said so.
        let _scratch = self.follower.take().map(JoinHandle::join);
        if let Some((stop, server)) = self.server.take() {
            drop(stop);
            let _ = server.join();
        }
    }
}

/// Serves on a thread of its own until the sender is dropped.
fn serve(
    listener: TcpListener,
    router: axum::Router,
    shared: Arc<Shared>,
) -> io::Result<(oneshot::Sender<()>, JoinHandle<()>)> {
    let runtime = tokio::runtime::Builder::new_current_thread().max_blocking_threads(8).enable_all().build()?;
    listener.set_nonblocking(true)?;
    let listener = {
        let _context = runtime.enter();
        tokio::net::TcpListener::from_std(listener)?
    };
    // Without this, a small frame of a stream can wait 40 ms for the last one's acknowledgement.
    let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
    let (stop, stopped) = oneshot::channel();
    let thread = thread::Builder::new().name("http".into()).spawn(move || {
        runtime.spawn(axum::serve(listener, router).into_future());
        runtime.block_on(async {
            let _ = stopped.await;
            // A page leaves the stream once it has fetched what the last pulse announced.
            let mut progress = shared.progress.subscribe();
            let _ = tokio::time::timeout(LAST_CALL, progress.wait_for(|now| now.watchers == 0)).await;
        });
        runtime.shutdown_timeout(LAST_CALL);
    })?;
    Ok((stop, thread))
}
