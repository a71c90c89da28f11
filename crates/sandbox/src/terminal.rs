//! Lends the user's terminal to a command through a new one. The command gets job control, and cannot push input into
//! the user's own shell.

use std::io;
use std::os::fd::OwnedFd;

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::stdio::{stdin, stdout};
use rustix::termios::{OptionalActions, Termios, isatty, tcgetattr, tcgetwinsize, tcsetattr, tcsetwinsize};

use crate::sys;

/// The user's terminal is raw while this lives.
pub(crate) struct Terminal {
    master: OwnedFd,
    before: Termios,
    /// Typed, and not yet taken by the command's terminal.
    pending: Vec<u8>,
    hung_up: bool,
}

impl Terminal {
    /// The terminal and the command's side of it, or `None` if the user is not at one.
    pub(crate) fn open() -> io::Result<Option<(Self, OwnedFd)>> {
        if !isatty(stdin()) || !isatty(stdout()) {
            return Ok(None);
        }
        let (master, theirs) = sys::new_terminal()?;
        let before = tcgetattr(stdin())?;
        tcsetattr(&theirs, OptionalActions::Now, &before)?;
        let mut raw = before.clone();
        raw.make_raw();
        tcsetattr(stdin(), OptionalActions::Now, &raw)?;
        let mut terminal = Self { master, before, pending: Vec::new(), hung_up: false };
        terminal.step(false);
        Ok(Some((terminal, theirs)))
    }

    pub(crate) fn output(&self) -> io::Result<OwnedFd> {
        self.master.try_clone()
    }

    /// What the next [`Self::step`] waits for.
    pub(crate) fn awaited(&self) -> Option<PollFd<'_>> {
        match self.pending.is_empty() {
            true => (!self.hung_up).then(|| PollFd::from_borrowed_fd(stdin(), PollFlags::IN)),
            false => Some(PollFd::new(&self.master, PollFlags::OUT)),
        }
    }

    /// Hands on the size, and if what was awaited is `ready`, the keys.
    pub(crate) fn step(&mut self, ready: bool) {
        // The kernel signals the command only if the size differs.
        _ = tcgetwinsize(stdin()).and_then(|size| tcsetwinsize(&self.master, size));
        if ready && self.pending.is_empty() && !self.hung_up {
            let mut keys = [0; 4096];
            match rustix::io::read(stdin(), &mut keys) {
                Err(Errno::AGAIN | Errno::INTR) => {}
                Ok(0) | Err(_) => self.hung_up = true,
                Ok(count) => self.pending.extend(&keys[..count]),
            }
        }
        match rustix::io::write(&self.master, &self.pending) {
            Ok(count) => drop(self.pending.drain(..count)),
            Err(Errno::AGAIN | Errno::INTR) => {}
            Err(_) => self.pending.clear(),
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        _ = tcsetattr(stdin(), OptionalActions::Drain, &self.before);
    }
}
