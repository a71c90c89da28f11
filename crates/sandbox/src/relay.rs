//! Carries connections from a private loopback to one listener on the machine's.

use std::io;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::thread;

/// Takes connections until it is dropped. Each lasts as long as its two ends do.
pub(crate) struct Relay(Arc<TcpListener>);

impl Relay {
    pub(crate) fn start(inside: OwnedFd, door: SocketAddr) -> io::Result<Self> {
        let listener = Arc::new(TcpListener::from(inside));
        let relay = Self(Arc::clone(&listener));
        thread::Builder::new().spawn(move || {
            loop {
                match listener.accept() {
                    // A connection that cannot be carried is closed, which is how its client learns of it.
                    Ok((client, _)) => _ = thread::Builder::new().spawn(move || carry(&client, door)),
                    Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                    Err(_) => return,
                }
            }
        })?;
        Ok(relay)
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        // This wakes `accept`, with an error.
        _ = rustix::net::shutdown(&*self.0, rustix::net::Shutdown::Both);
    }
}

fn carry(client: &TcpStream, door: SocketAddr) -> io::Result<()> {
    let server = TcpStream::connect(door)?;
    let one_way = |mut from: &TcpStream, mut to: &TcpStream| {
        _ = to.set_nodelay(true);
        let broken = io::copy(&mut from, &mut to).is_err();
        _ = to.shutdown(if broken { Shutdown::Both } else { Shutdown::Write });
    };
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || one_way(&server, client))?;
        one_way(client, &server);
        Ok(())
    })
}
