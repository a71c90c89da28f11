//! A network between client and broker that a test can break.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

pub(crate) struct Relay {
    pub(crate) url: String,
    line: Arc<Mutex<Line>>,
}

#[derive(Default)]
pub(crate) struct Line {
    /// Without one, new connections are closed at once.
    pub(crate) target: Option<SocketAddr>,
    /// The next request is dropped along with its connection.
    pub(crate) lose_request: bool,
    /// The next reply is.
    pub(crate) lose_reply: bool,
    /// Connections older than this one stay open and carry nothing.
    silent_below: usize,
    connections: Vec<TcpStream>,
    pub(crate) requests: usize,
    pub(crate) bytes_sent: usize,
}

impl Relay {
    pub(crate) fn to(target: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/mcp", listener.local_addr().unwrap());
        let line = Arc::new(Mutex::new(Line { target: Some(target), ..Line::default() }));
        let shared = line.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut line = shared.lock().unwrap();
                let Some(Ok(broker)) = line.target.map(TcpStream::connect) else { continue };
                let number = line.connections.len();
                line.connections.push(client.try_clone().unwrap());
                for (from, to, is_request) in [(&client, &broker, true), (&broker, &client, false)] {
                    let (from, to, line) = (from.try_clone().unwrap(), to.try_clone().unwrap(), shared.clone());
                    thread::spawn(move || carry(from, to, is_request, number, &line));
                }
            }
        });
        Self { url, line }
    }

    pub(crate) fn line(&self) -> MutexGuard<'_, Line> {
        self.line.lock().unwrap()
    }
}

impl Line {
    pub(crate) fn cut(&mut self) {
        self.connections.iter().for_each(|connection| drop(connection.shutdown(Shutdown::Both)));
    }

    pub(crate) fn silence(&mut self) {
        self.silent_below = self.connections.len();
    }

    pub(crate) fn connections(&self) -> usize {
        self.connections.len()
    }
}

fn carry(mut from: TcpStream, mut to: TcpStream, is_request: bool, number: usize, line: &Mutex<Line>) {
    let mut buffer = vec![0; 64 << 10];
    while let Ok(read @ 1..) = from.read(&mut buffer) {
        let mut line = line.lock().unwrap();
        if std::mem::take(if is_request { &mut line.lose_request } else { &mut line.lose_reply }) {
            break;
        }
        if is_request {
            line.requests += usize::from(buffer.starts_with(b"POST /mcp"));
            line.bytes_sent += read;
        }
        let silent = number < line.silent_below;
        drop(line);
        if !silent && to.write_all(&buffer[..read]).is_err() {
            break;
        }
    }
    [from, to].iter().for_each(|end| drop(end.shutdown(Shutdown::Both)));
}
