//! Closes, with seccomp, what Landlock leaves open.
//!
//! The keeper puts itself under a filter once, and every command inherits it. The calls that it names wait for a thread
//! of the keeper. That thread has no capabilities, so it can do nothing for a command that the command's user could not.

mod attributes;
mod caller;
mod sockets;

use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, mpsc};
use std::{fs, io, thread};

use crucible_contain::seccomp::{self, Action, Answer, Listener, Request, Rule};
use crucible_contain::signals;
use crucible_contain::sys::Errno;
use crucible_types::guard;

pub(crate) use sockets::can_borrow;

use super::launch::drop_capabilities;
use super::mount::name_of;
use crate::error::Doing;
use crate::sys;
use caller::Caller;

/// The version of Landlock that guards Unix sockets itself.
pub(crate) const SOCKETS_FROM: u8 = 9;

/// What the current command may do.
pub(super) struct Rights {
    pub(super) ruleset: OwnedFd,
    pub(super) writable: Vec<PathBuf>,
}

impl Rights {
    fn may_write(&self, file: &OwnedFd) -> io::Result<bool> {
        let (path, found) = (fs::read_link(name_of(file))?, fs::metadata(name_of(file))?);
        // A pipe, a file in memory and a deleted file are in nobody's folder.
        if !path.is_absolute() || found.nlink() == 0 {
            return Ok(true);
        }
        // A file in a detached mount has a path that leads elsewhere.
        let is_there =
            |path: &Path| fs::symlink_metadata(path).is_ok_and(|at| (at.dev(), at.ino()) == (found.dev(), found.ino()));
        Ok(self.writable.iter().any(|folder| path.starts_with(folder)) && is_there(&path))
    }
}

#[derive(Clone, Default)]
pub(super) struct Guard(Arc<Mutex<Option<Arc<Rights>>>>);

impl Guard {
    /// Puts the calling thread, which must be the keeper's only one, under the filter.
    pub(super) fn start(abi: u8) -> io::Result<Self> {
        let (guard, (sender, receiver)) = (Self::default(), mpsc::channel());
        let theirs = guard.clone();
        // It starts first, so that its own calls are not filtered.
        thread::Builder::new().spawn(move || {
            if let (Ok(()), Ok(Some(listener))) = (drop_capabilities(), receiver.recv()) {
                theirs.serve(&Arc::new(listener));
            }
        })?;
        let listener = seccomp::install(&rules(abi)).map_err(to_io).doing("filter system calls")?;
        sender.send(listener).map_err(|_| io::Error::other("its guard has ended"))?;
        Ok(guard)
    }

    pub(super) fn set(&self, rights: Rights) {
        *guard(&self.0) = Some(Arc::new(rights));
    }

    fn serve(&self, listener: &Arc<Listener>) {
        let keeper = rustix::process::getpid().as_raw_pid();
        loop {
            let Ok(request) = listener.receive() else { continue };
            let answer =
                if request.thread == keeper { Some(Answer::Proceed) } else { signals::answer(&request, keeper) };
            if let Some(answer) = answer.or_else(|| self.act_for(listener, request)) {
                listener.answer(&request, answer);
            }
        }
    }

    /// `None` if another thread will answer.
    fn act_for(&self, listener: &Arc<Listener>, request: Request) -> Option<Answer> {
        let rights = guard(&self.0).clone();
        let acted = Caller::of(listener, request).and_then(|caller| {
            let rights = rights.ok_or_else(refusal)?;
            if i64::from(request.call) == libc::SYS_connect {
                sockets::connect(&caller, rights, Arc::clone(listener))
            } else {
                attributes::change(&caller, &rights).map(|()| Some(Answer::Done(Ok(()))))
            }
        });
        acted.unwrap_or_else(|error| Some(done(Err(error))))
    }
}

fn rules(abi: u8) -> Vec<Rule> {
    let mut rules = attributes::rules();
    rules.extend(signals::limit_rules());
    if abi < signals::SCOPED_FROM {
        rules.extend(signals::rules());
    }
    if abi < SOCKETS_FROM {
        rules.push(Rule::new(libc::SYS_connect as usize, Action::Ask));
        // A ring connects without a system call.
        rules.push(Rule::new(libc::SYS_io_uring_setup as usize, Action::Fail(Errno::NOSYS)));
    }
    rules
}

/// Whether a keeper could have a guard here. It cannot where a container's runtime already listens to a filter, where Yama
/// keeps a process from reading its descendants' memory, or where `/proc` belongs to another PID namespace.
pub fn can_guard() -> bool {
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let trial = || {
        let never_made = Rule::new(libc::SYS_connect as usize, Action::Ask);
        rustix::thread::set_no_new_privs(true).is_ok() && seccomp::install(&[never_made]).is_ok()
    };
    let own_id = std::process::id().to_string();
    let knows_processes = fs::read_link("/proc/self").is_ok_and(|id| id == Path::new(&own_id));
    knows_processes
        && !matches!(scope.trim(), "2" | "3")
        && sys::in_a_process(0, trial).is_ok_and(|result| result == Some(true))
}

fn refusal() -> io::Error {
    io::Error::from_raw_os_error(libc::EPERM)
}

fn to_io(error: Errno) -> io::Error {
    io::Error::from_raw_os_error(error.0)
}

fn done(result: io::Result<()>) -> Answer {
    Answer::Done(result.map_err(|error| Errno(error.raw_os_error().unwrap_or(libc::EPERM))))
}
