//! The command's processes: started, watched and all ended.
//!
//! Every orphan becomes this process's child, so none is left exactly when it has no children.

use alloc::format;

use crucible_contain::processes::{self, BOUNDARY_NAME};
use crucible_contain::seccomp::{Answer, Listener};
use crucible_contain::signals;
use crucible_contain::sys::{self, Errno, Fd};

use crate::{Failure, cannot, os};

const SIGKILL: i32 = 9;
const SIGCHLD: i32 = 17;
/// Tells the deputy that the caller has killed the first process.
const ORPHANED: i32 = 64;
/// HUP, INT, QUIT, USR1, USR2, ALRM and TERM are meant for the command.
const FORWARDED: [i32; 7] = [1, 2, 3, 10, 12, 14, 15];

pub(crate) struct Family {
    /// The signals that the caller had blocked.
    callers_mask: u64,
    /// Reads the signals of whichever process reads it.
    signals: Fd,
}

/// A wait status.
pub(crate) struct Ending(i32);

fn mask(signals: impl IntoIterator<Item = i32>) -> u64 {
    signals.into_iter().map(|signal| 1 << (signal - 1)).sum()
}

fn become_boundary() -> Result<(), Failure> {
    os::adopt_orphans().and_then(|()| os::set_name(BOUNDARY_NAME)).map_err(cannot("adopt orphans"))
}

impl Family {
    pub(crate) fn found() -> Result<Self, Failure> {
        if os::read_link(b"/proc/self") != Ok(format!("{}", os::own_id()).into()) {
            return Err(Failure::Kernel("needs the /proc of its own PID namespace".into()));
        }
        become_boundary()?;
        // A caller that ignores this signal would leave no status to wait for.
        os::restore_default(SIGCHLD);
        let awaited = mask(FORWARDED.into_iter().chain([SIGCHLD, ORPHANED]));
        let callers_mask = os::block_signals(awaited);
        Ok(Self { callers_mask, signals: os::signal_reader(awaited).map_err(cannot("watch for signals"))? })
    }

    /// Returns the deputy's id, and `None` in the deputy.
    pub(crate) fn fork_deputy(&self) -> Result<Option<i32>, Failure> {
        let first = os::own_id();
        let deputy = os::fork().map_err(cannot("start a process"))?;
        if deputy.is_none() {
            become_boundary()?;
            os::signal_when_orphaned(ORPHANED).map_err(cannot("watch the first process"))?;
            if os::parent_id() != first {
                _ = sys::kill(os::own_id(), ORPHANED);
            }
        }
        Ok(deputy)
    }

    /// Returns `None` in the new process, which shares this one's descriptors until it runs a program. Only then does
    /// this one go on, with the new one's id.
    pub(crate) fn fork_command(&self) -> Result<Option<i32>, Failure> {
        let command = os::fork_sharing_descriptors().map_err(cannot("start a process"))?;
        match command {
            // The command stays in the caller's group, and the deputy must survive the killing of that group.
            Some(_) => os::leave_group(),
            None => _ = os::block_signals(self.callers_mask),
        }
        Ok(command)
    }

    /// Waits for `child`, and then ends every process that is left.
    pub(crate) fn oversee(&self, child: i32, listener: Option<Listener>) -> Ending {
        // The other end of a pipe must see it close when the command closes it.
        os::close_all_but([Some(self.signals.0), listener.as_ref().map(|listener| listener.0.0)]);
        let ending = self.wait_for(child, listener.as_ref());
        loop {
            match os::wait(false) {
                Ok(Some(_)) => {}
                Ok(None) => {
                    // Only a child's id cannot have passed to another process. Its own children come here next.
                    let children = processes::children(os::own_id());
                    children.iter().for_each(|&child| _ = sys::kill(child, SIGKILL));
                    _ = os::wait(!children.is_empty());
                }
                Err(_) => return ending,
            }
        }
    }

    fn wait_for(&self, child: i32, mut listener: Option<&Listener>) -> Ending {
        loop {
            let [signalled, asked] = os::poll([Some(&self.signals), listener.map(|listener| &listener.0)]);
            if let Some(open) = listener.filter(|_| asked != 0) {
                if asked & os::READABLE == 0 {
                    listener = None;
                } else if let Ok(request) = open.receive() {
                    let answer = signals::answer(&request, os::own_id());
                    open.answer(&request, answer.unwrap_or(Answer::Done(Err(Errno::NOSYS))));
                }
            }
            if signalled == 0 {
                continue;
            }
            match os::next_signal(&self.signals) {
                Some((ORPHANED, _)) => return Ending(SIGKILL),
                Some((SIGCHLD, _)) => {
                    while let Ok(Some((ended, status))) = os::wait(false) {
                        if ended == child {
                            return Ending(status);
                        }
                    }
                }
                // What the terminal sends has reached the command already.
                Some((signal, is_from_process)) if is_from_process => _ = sys::kill(child, signal),
                _ => {}
            }
        }
    }
}

impl Ending {
    /// Ends this process in the same way.
    pub(crate) fn repeat(self) -> ! {
        let signal = self.0 & 0x7f;
        if signal == 0 {
            os::exit(self.0 >> 8);
        }
        os::forbid_core_dumps();
        os::restore_default(signal);
        os::block_signals(!mask([signal]));
        _ = sys::kill(os::own_id(), signal);
        os::exit(128 + signal)
    }
}
