//! A command's processes: watched while they run, and all ended with it.
//!
//! Every orphan becomes the keeper's child, so none is left exactly when the keeper has no children.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, io};

use crucible_types::End;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, kill_process_group, wait};

use super::gauges::{self, Crowd, OomKills, Process};
use super::spool::Spool;
use crate::command::Outcome;
use crate::error::{Doing, Error};
use crate::room::Room;
use crate::sys;

/// Between being asked to end and being killed.
const GRACE: Duration = Duration::from_secs(1);
/// How often a running command's disks and numbers are looked at, at the least.
const TICK: Duration = Duration::from_millis(100);

pub(super) struct Family {
    /// The keeper is the first process of its own PID namespace.
    namespaced: bool,
    /// The keeper's id as `/proc` has it.
    own: i32,
    deaths: OwnedFd,
    crowd: Crowd,
    oom_kills: OomKills,
    /// The command's output, which is served during every wait.
    pub(super) spools: Vec<Spool>,
}

/// What a wait was ended by.
#[derive(PartialEq)]
enum Woken {
    TimeOrDeath,
    Stop,
    OwnerGone,
}

impl Family {
    pub(super) fn found(namespaced: bool) -> io::Result<Self> {
        // Signalling "everyone" is only right in there.
        assert!(!namespaced || getpid().is_init());
        rustix::process::set_child_subreaper(Some(getpid())).doing("adopt orphans")?;
        let own = fs::read_link("/proc/self")?.to_str().and_then(|id| id.parse().ok());
        let own = own.ok_or(io::ErrorKind::InvalidData)?;
        Ok(Self {
            namespaced,
            own,
            deaths: sys::child_signals()?,
            crowd: Crowd::limit(),
            oom_kills: OomKills::default(),
            spools: Vec::new(),
        })
    }

    /// Runs the process that `start` makes. However that goes, no process is left.
    pub(super) fn run(
        &mut self,
        limit: Option<Duration>,
        disks: &[PathBuf],
        owner: BorrowedFd,
        start: impl FnOnce() -> Result<Pid, Error>,
    ) -> Result<Outcome, Error> {
        self.oom_kills.mark();
        let mut room = Room::watch(disks);
        let began = Instant::now();
        let outcome =
            start().and_then(|first| self.watch(first, began, limit.unwrap_or(Duration::MAX), owner, &mut room));
        self.kill_all();
        let mut outcome = outcome?;
        room.look();
        outcome.disk_full = room.ran_out(!outcome.end.is_success());
        let killed = matches!(outcome.end, End::Signal(libc::SIGKILL) | End::Exit(137));
        if killed && !outcome.runaway && self.oom_kills.happened() {
            outcome.end = End::OutOfMemory;
        }
        Ok(outcome)
    }

    fn watch(
        &mut self,
        first: Pid,
        began: Instant,
        limit: Duration,
        owner: BorrowedFd,
        room: &mut Room,
    ) -> Result<Outcome, Error> {
        let (mut next_tick, mut crowd) = (TICK.min(room.safe_for()), self.crowd);
        let mut runaway = false;
        let mut woken = Woken::TimeOrDeath;
        let end = loop {
            if let (Some(end), _) = reap(Some(first)) {
                break end;
            }
            if woken == Woken::Stop {
                self.ask_to_end(owner)?;
            }
            if woken != Woken::TimeOrDeath {
                return Err(Error::Stopped);
            }
            if began.elapsed() >= limit {
                self.ask_to_end(owner)?;
                break End::TimedOut(limit.as_secs_f64());
            }
            if began.elapsed() >= next_tick {
                room.look();
                next_tick = began.elapsed() + TICK.min(room.safe_for());
                runaway = crowd.is_runaway(self.own);
                if runaway {
                    break End::Signal(libc::SIGKILL);
                }
            }
            woken = self.sleep(owner, PollFlags::IN, limit.min(next_tick).saturating_sub(began.elapsed()))?;
        };
        Ok(Outcome { end, secs: began.elapsed().as_secs_f64(), disk_full: false, runaway, litter: Vec::new() })
    }

    fn sleep(&mut self, owner: BorrowedFd, events: PollFlags, limit: Duration) -> io::Result<Woken> {
        let limit = self.spools.iter().filter_map(Spool::patience_left).fold(limit, Duration::min);
        let mut polled = vec![PollFd::new(&self.deaths, PollFlags::IN), PollFd::new(&owner, events)];
        polled.extend(self.spools.iter().flat_map(Spool::awaited));
        match poll(&mut polled, Timespec::try_from(limit).ok().as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        _ = rustix::io::read(&self.deaths, &mut [0; size_of::<libc::signalfd_siginfo>()]);
        let from_owner = polled[1].revents();
        self.spools.iter_mut().for_each(Spool::step);
        Ok(match from_owner {
            events if events.is_empty() => Woken::TimeOrDeath,
            events if events.contains(PollFlags::HUP) => Woken::OwnerGone,
            _ => Woken::Stop,
        })
    }

    fn ask_to_end(&mut self, owner: BorrowedFd) -> io::Result<()> {
        if self.namespaced {
            _ = kill_process_group(Pid::INIT, Signal::TERM);
        } else {
            for process in gauges::descendants(self.own) {
                _ = Pid::from_raw(process.id).map(|pid| kill_process(pid, Signal::TERM));
            }
        }
        let asked = Instant::now();
        while reap(None).1
            && asked.elapsed() < GRACE
            && self.sleep(owner, PollFlags::empty(), GRACE.saturating_sub(asked.elapsed()))? != Woken::OwnerGone
        {
        }
        Ok(())
    }

    fn kill_all(&self) {
        while reap(None).1 {
            if self.namespaced {
                // The group of process 1 is how `kill` spells everyone else in the namespace.
                _ = kill_process_group(Pid::INIT, Signal::KILL);
                while wait(WaitOptions::empty()).is_ok() {}
                return;
            }
            // Only a child's id cannot have passed to another process. Its own children come to the keeper next.
            for child in gauges::children(self.own) {
                self.kill_with_group(&child);
            }
            _ = poll(&mut [PollFd::new(&self.deaths, PollFlags::IN)], Timespec::try_from(TICK).ok().as_ref());
            _ = rustix::io::read(&self.deaths, &mut [0; size_of::<libc::signalfd_siginfo>()]);
        }
    }

    /// A whole group dies at once, however fast it forks. Groups stay within a session, so it has no strangers.
    fn kill_with_group(&self, child: &Process) {
        if child.group > 1 && child.group != self.own {
            _ = Pid::from_raw(child.group).map(|group| kill_process_group(group, Signal::KILL));
        }
        _ = Pid::from_raw(child.id).map(|pid| kill_process(pid, Signal::KILL));
    }
}

/// Collects the children that have ended. Returns the end of `first` as soon as that is among them, and whether any
/// child may be left.
fn reap(first: Option<Pid>) -> (Option<End>, bool) {
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some((pid, status))) if Some(pid) == first => {
                return (status.exit_status().map(End::Exit).or(status.terminating_signal().map(End::Signal)), true);
            }
            Ok(Some(_)) | Err(Errno::INTR) => {}
            Ok(None) => return (None, true),
            Err(_) => return (None, false),
        }
    }
}
