//! Copies what a command prints into its attempt's log, once, however often the connection drops.

use std::io::{self, Write};

use futures::AsyncReadExt;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::LogParams;

use super::spec::COMMAND;
use crate::patience::{Outage, Trouble, ask};

/// How much of a stream's start tells whether it is the one that was read before.
const HEAD_BYTES: usize = 4096;
const ROTATED: &[u8] = b"\n[crucible: the node rotated this log here; a part may be missing]\n";

/// Joins streams that each begin at the start of the node's current log file, up to the mark that ends the log.
pub(super) struct Splicer<W> {
    sink: W,
    mark: Vec<u8>,
    /// Bytes that may be the beginning of the mark.
    held: Vec<u8>,
    head: Vec<u8>,
    /// How much of the node's file has been taken, and how much of it this stream has given.
    taken: usize,
    position: usize,
    done: bool,
}

impl<W: Write> Splicer<W> {
    pub(super) fn new(sink: W, mark: String) -> Self {
        Self { sink, mark: mark.into(), held: Vec::new(), head: Vec::new(), taken: 0, position: 0, done: false }
    }

    fn push(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        let known = self.head.get(self.position..).unwrap_or_default();
        if known.iter().zip(bytes).any(|(old, new)| old != new) {
            self.head.truncate(self.position);
            self.taken = self.position;
            self.take(&[ROTATED, &self.head].concat())?;
        }
        let repeated = self.taken.saturating_sub(self.position).min(bytes.len());
        self.position += bytes.len();
        bytes = &bytes[repeated..];
        self.taken += bytes.len();
        self.head.extend(bytes.iter().take(HEAD_BYTES - self.head.len()));
        self.take(bytes)
    }

    fn take(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.held.extend_from_slice(bytes);
        if let Some(end) = memchr::memmem::find(&self.held, &self.mark) {
            self.held.truncate(end);
            self.done = true;
            return Ok(());
        }
        let doubtful = (1..self.mark.len()).rev().find(|&length| self.held.ends_with(&self.mark[..length]));
        let certain = self.held.len() - doubtful.unwrap_or(0);
        self.sink.write_all(self.held.drain(..certain).as_slice())
    }

    pub(super) fn finish(mut self) -> io::Result<W> {
        self.sink.write_all(&self.held)?;
        Ok(self.sink)
    }

    /// Follows the log until it is whole. One that was cut short has no mark, and is whole once `is_over`.
    /// A log that cannot be read or written is given up: it is no reason to lose a measurement.
    pub(super) async fn follow(&mut self, pods: &Api<Pod>, pod: &str, is_over: impl Fn() -> bool) {
        let mut outage = Outage::default();
        while !self.done {
            let was_over = is_over();
            let trouble = match self.read(pods, pod).await {
                Ok(()) if self.done || was_over => return,
                Ok(()) => Trouble::Unreachable("the log ended early".into()),
                Err(trouble) => trouble,
            };
            if outage.endure(trouble).await.is_err() {
                return;
            }
        }
    }

    async fn read(&mut self, pods: &Api<Pod>, pod: &str) -> Result<(), Trouble> {
        let params = LogParams { container: Some(COMMAND.into()), follow: true, ..Default::default() };
        let mut stream = std::pin::pin!(ask(pods.log_stream(pod, &params)).await?);
        let mut buffer = vec![0; 64 << 10];
        self.position = 0;
        while !self.done {
            match stream.read(&mut buffer).await? {
                0 => break,
                read => self.push(&buffer[..read]).map_err(|error| Trouble::Answered(error.to_string()))?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MARK: &str = "\u{1e}end of 7\n";

    fn stream(splicer: &mut Splicer<Vec<u8>>, mut bytes: &[u8], rng: &mut fastrand::Rng) {
        splicer.position = 0;
        while !bytes.is_empty() && !splicer.done {
            let (chunk, rest) = bytes.split_at(rng.usize(1..=bytes.len().min(600)));
            splicer.push(chunk).unwrap();
            bytes = rest;
        }
    }

    #[test]
    fn any_output_survives_any_chunking_and_any_reconnections() {
        let mut rng = fastrand::Rng::with_seed(6);
        let pieces: [&[u8]; 6] = [b"\x1e", b"\x1eend of ", b"\x1eend of 8\n", b"\n", b"\xff\0", &[b'x'; 200]];
        for _ in 0..300 {
            let printed: Vec<u8> = (0..rng.usize(..200)).flat_map(|_| pieces[rng.usize(..6)]).copied().collect();
            let marked = rng.bool();
            let log = [&printed[..], if marked { MARK.as_bytes() } else { b"" }].concat();
            let mut splicer = Splicer::new(Vec::new(), MARK.into());
            for _ in 0..rng.usize(..4) {
                stream(&mut splicer, &log[..rng.usize(..=log.len())], &mut rng);
            }
            stream(&mut splicer, &log, &mut rng);
            assert_eq!(splicer.done, marked);
            assert_eq!(splicer.finish().unwrap(), printed);
        }
    }

    #[test]
    fn a_rotated_log_is_appended_with_a_note() {
        let mut rng = fastrand::Rng::with_seed(7);
        let mut splicer = Splicer::new(Vec::new(), MARK.into());
        stream(&mut splicer, b"line 1\nline 2\n", &mut rng);
        stream(&mut splicer, b"line 9\n", &mut rng);
        stream(&mut splicer, b"line 9\nline 10\n", &mut rng);
        assert_eq!(splicer.finish().unwrap(), [b"line 1\nline 2\n", ROTATED, b"line 9\nline 10\n"].concat());
    }
}
