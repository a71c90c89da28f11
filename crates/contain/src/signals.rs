//! Keeps signals inside a command where Landlock cannot.
//!
//! A process may signal only what descends from its nearest boundary, or else from the supervisor.

use alloc::vec::Vec;

use crate::processes::{self, Process};
use crate::seccomp::{Action, Answer, Request, Rule};
use crate::sys::{self, Errno, number};

/// The version of Landlock that does this itself.
pub const SCOPED_FROM: u8 = 6;

/// Each takes a process or a thread as its first argument.
const SENDERS: [usize; 5] =
    [number::KILL, number::TKILL, number::TGKILL, number::RT_SIGQUEUEINFO, number::RT_TGSIGQUEUEINFO];

pub fn rules() -> Vec<Rule> {
    const F_SETOWN: u32 = 8;
    const F_SETOWN_EX: u32 = 15;
    const FIOSETOWN: u32 = 0x8901;
    const SIOCSPGRP: u32 = 0x8902;
    let refuse = Action::Fail(Errno::PERM);
    let mut rules = Vec::from(SENDERS.map(|call| Rule::new(call, Action::Ask)));
    // A descriptor's owner gets its signals. Only one way to name the owner puts it where the caller cannot change it.
    rules.extend([
        Rule::new(number::FCNTL, Action::Ask).when(1, u32::MAX, F_SETOWN),
        Rule::new(number::FCNTL, refuse).when(1, u32::MAX, F_SETOWN_EX),
        Rule::new(number::IOCTL, refuse).when(1, u32::MAX, FIOSETOWN),
        Rule::new(number::IOCTL, refuse).when(1, u32::MAX, SIOCSPGRP),
        // Programs that try this fall back on `kill`.
        Rule::new(number::PIDFD_SEND_SIGNAL, Action::Fail(Errno::NOSYS)),
    ]);
    rules
}

/// Lowering another process's limits can end it as a signal does, and no version of Landlock prevents that.
pub fn limit_rules() -> [Rule; 2] {
    [Rule::new(number::PRLIMIT64, Action::Allow).when(0, u32::MAX, 0), Rule::new(number::PRLIMIT64, Action::Ask)]
}

/// `None` if the call is not one that these rules ask about.
pub fn answer(request: &Request, supervisor: i32) -> Option<Answer> {
    let call = request.call as usize;
    let [first, second, third, ..] = request.arguments.map(|argument| argument as i32);
    if call != number::FCNTL && call != number::PRLIMIT64 && !SENDERS.contains(&call) {
        return None;
    }
    let Some((caller, boundary)) = locate(request.thread, supervisor) else {
        return Some(Answer::Done(Err(Errno::PERM)));
    };
    Some(match call {
        number::PRLIMIT64 if request.arguments[2] == 0 => Answer::Proceed,
        number::FCNTL if third == 0 => Answer::Proceed,
        number::FCNTL => to_one(third, boundary),
        number::KILL if first == 0 => to_many(|process| process.group == caller.group, second, boundary),
        number::KILL if first == -1 => to_many(|process| process.id != caller.id, second, boundary),
        number::KILL if first < 0 => to_many(|process| process.group == first.wrapping_neg(), second, boundary),
        _ => to_one(first, boundary),
    })
}

/// The caller, and the process whose descendants it may signal.
fn locate(thread: i32, supervisor: i32) -> Option<(Process, i32)> {
    let caller = Process::find(thread)?;
    if caller.parent == supervisor {
        return Some((caller, supervisor));
    }
    let boundary = caller.ancestors().into_iter().find(|above| above.is_boundary || above.id == supervisor)?;
    Some((caller, boundary.id))
}

fn to_one(target: i32, boundary: i32) -> Answer {
    match Process::find(target) {
        Some(process) if process.descends_from(boundary) => Answer::Proceed,
        Some(_) => Answer::Done(Err(Errno::PERM)),
        None => Answer::Done(Err(Errno::SRCH)),
    }
}

/// A group may have members on both sides of the boundary, so the supervisor signals those inside it one by one.
fn to_many(is_meant: impl Fn(&Process) -> bool, signal: i32, boundary: i32) -> Answer {
    let mut result = Err(Errno::SRCH);
    let inside: Vec<_> = processes::all().filter(is_meant).filter(|process| process.descends_from(boundary)).collect();
    for process in inside {
        result = sys::kill(process.id, signal).or(result);
    }
    Answer::Done(result)
}
