//! Passes a command's output on to the owner, and holds it while the owner is paused, so that the command never stalls.

use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags};
use rustix::io::{Errno, ioctl_fionbio};
use rustix::pipe::{SpliceFlags, fcntl_setpipe_size, splice};

use crate::pump::{DEFAULT_PIPE_BYTES, FLOOD_PIPE_BYTES};

/// An owner that takes nothing for this long is paused. One that is only slow makes the command wait, and loses nothing.
const PATIENCE: Duration = Duration::from_millis(50);
/// What is held of the start and of the end. A job's log keeps no more than this either.
const HEAD_BYTES: usize = 56 << 20;
const TAIL_BYTES: usize = 8 << 20;

pub(super) struct Spool {
    /// `None` after its end.
    from: Option<OwnedFd>,
    to: OwnedFd,
    head: VecDeque<u8>,
    /// What came once the head was full.
    tail: VecDeque<u8>,
    dropped: usize,
    /// When the owner last took something, or had taken everything.
    kept_up: Instant,
}

impl Spool {
    /// A spool into the pipe `to`, and the end for the command to write to.
    pub(super) fn new(to: OwnedFd) -> io::Result<(Self, OwnedFd)> {
        let (from, theirs) = io::pipe()?;
        ioctl_fionbio(&from, true)?;
        ioctl_fionbio(&to, true)?;
        let (head, tail) = Default::default();
        Ok((Self { from: Some(from.into()), to, head, tail, dropped: 0, kept_up: Instant::now() }, theirs.into()))
    }

    /// For how much longer the command is made to wait for the owner, if it is.
    pub(super) fn patience_left(&self) -> Option<Duration> {
        PATIENCE.checked_sub(self.kept_up.elapsed()).filter(|_| !self.head.is_empty())
    }

    /// What [`Self::step`] is waiting for.
    pub(super) fn awaited(&self) -> impl Iterator<Item = PollFd<'_>> {
        let from = self.from.as_ref().filter(|_| self.patience_left().is_none());
        let to = (!self.head.is_empty()).then(|| PollFd::new(&self.to, PollFlags::OUT));
        from.map(|from| PollFd::new(from, PollFlags::IN)).into_iter().chain(to)
    }

    /// Moves what can be moved without waiting.
    pub(super) fn step(&mut self) {
        self.give();
        if self.head.is_empty() {
            self.kept_up = Instant::now();
            if self.pass_straight() {
                return;
            }
        }
        if self.patience_left().is_none() {
            self.take();
        }
    }

    /// Once the command's processes are gone: waits until the owner has taken the rest, or is gone too.
    pub(super) fn finish(spools: &mut [Self]) {
        for spool in &mut *spools {
            while spool.take() {}
            spool.from = None;
        }
        loop {
            spools.iter_mut().for_each(Self::give);
            let mut polled: Vec<_> = spools.iter().flat_map(Self::awaited).collect();
            if polled.is_empty() {
                return;
            }
            _ = rustix::event::poll(&mut polled, None);
        }
    }

    /// Moves bytes from pipe to pipe without copying them. Returns whether there were any, and room for them.
    fn pass_straight(&self) -> bool {
        let Some(from) = &self.from else { return false };
        let moved = splice(from, None, &self.to, None, FLOOD_PIPE_BYTES, SpliceFlags::NONBLOCK).unwrap_or(0);
        if moved == DEFAULT_PIPE_BYTES {
            _ = fcntl_setpipe_size(from, FLOOD_PIPE_BYTES);
        }
        moved > 0
    }

    /// Returns whether the command had written anything.
    fn take(&mut self) -> bool {
        let Some(from) = &self.from else { return false };
        let mut bytes = Vec::with_capacity(DEFAULT_PIPE_BYTES);
        match rustix::io::read(from, spare_capacity(&mut bytes)) {
            Err(Errno::AGAIN | Errno::INTR) => {}
            Ok(0) | Err(_) => self.from = None,
            Ok(_) if self.tail.is_empty() && self.head.len() < HEAD_BYTES => self.head.extend(&bytes),
            Ok(_) => {
                self.tail.extend(&bytes);
                let excess = self.tail.len().saturating_sub(TAIL_BYTES);
                self.tail.drain(..excess);
                self.dropped += excess;
            }
        }
        !bytes.is_empty()
    }

    fn give(&mut self) {
        if self.head.is_empty() {
            return;
        }
        match rustix::io::write(&self.to, self.head.as_slices().0) {
            Ok(count) => {
                self.head.drain(..count);
                self.kept_up = Instant::now();
            }
            Err(Errno::AGAIN | Errno::INTR) => {}
            // The owner has stopped listening for good.
            Err(_) => self.head.clear(),
        }
        if self.head.is_empty() {
            if self.dropped > 0 {
                let dropped = std::mem::take(&mut self.dropped);
                self.head.extend(format!("\n[crucible: {dropped} bytes left out here while it was paused]\n").bytes());
            }
            self.head.append(&mut self.tail);
        }
    }
}
