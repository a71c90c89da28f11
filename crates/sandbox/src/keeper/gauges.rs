//! What the keeper reads off the machine: processes, and kills for lack of memory.

use std::collections::HashMap;
use std::fs;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process_group, setrlimit};

use crate::limits::{own_oom_kills, thread_ceiling};

/// More processes than this at once are taken for a fork without end.
const MAX_PROCESSES: u64 = 4096;

pub(super) struct Process {
    pub(super) id: i32,
    pub(super) group: i32,
    parent: i32,
    session: i32,
    threads: u64,
}

impl Process {
    fn read(id: i32) -> Option<Self> {
        let stat = fs::read(format!("/proc/{id}/stat")).ok()?;
        // The name comes first, in parentheses, and may hold anything.
        let after_name = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
        let fields: Vec<_> = after_name.split_whitespace().collect();
        let field = |index: usize| fields.get(index)?.parse::<i32>().ok();
        Some(Self { id, parent: field(1)?, group: field(2)?, session: field(3)?, threads: field(17)?.try_into().ok()? })
    }

    fn all() -> impl Iterator<Item = Self> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        entries.filter_map(|entry| Self::read(entry.file_name().to_str()?.parse().ok()?))
    }
}

/// The children of a process that has one thread.
pub(super) fn children(of: i32) -> Box<dyn Iterator<Item = Process>> {
    match fs::read_to_string(format!("/proc/{of}/task/{of}/children")) {
        Ok(list) => {
            let ids: Vec<_> = list.split_whitespace().flat_map(str::parse).collect();
            Box::new(ids.into_iter().filter_map(Process::read))
        }
        // Not every kernel has that list.
        Err(_) => Box::new(Process::all().filter(move |process| process.parent == of)),
    }
}

/// Kills what a dead keeper left in its session. The keeper must not be reaped yet, so that the id is still its own.
pub(crate) fn kill_session(keeper: Pid) {
    for process in Process::all().filter(|process| process.session == keeper.as_raw_pid()) {
        _ = Pid::from_raw(process.group).map(|group| kill_process_group(group, Signal::KILL));
    }
}

pub(super) fn descendants(of: i32) -> Vec<Process> {
    let mut by_parent = HashMap::<_, Vec<_>>::new();
    Process::all().for_each(|process| by_parent.entry(process.parent).or_default().push(process));
    let mut found = by_parent.remove(&of).unwrap_or_default();
    let mut next = 0;
    while let Some(id) = found.get(next).map(|process| process.id) {
        found.extend(by_parent.remove(&id).unwrap_or_default());
        next += 1;
    }
    found
}

/// Notices a command that would use up the machine's processes.
#[derive(Clone, Copy)]
pub(super) struct Crowd {
    max_threads: u64,
    /// Counting is costly, so it waits until the whole machine has this many threads.
    count_at: u64,
}

impl Crowd {
    /// Also lowers this process's own limit, so that the engine can start threads even before a runaway is noticed.
    /// That limit does not bind root.
    pub(super) fn limit() -> Self {
        let ceiling = thread_ceiling();
        _ = setrlimit(Resource::Nproc, Rlimit { current: Some(ceiling - ceiling / 16), ..getrlimit(Resource::Nproc) });
        Self { max_threads: ceiling / 2, count_at: 0 }
    }

    pub(super) fn is_runaway(&mut self, keeper: i32) -> bool {
        let max_threads = self.max_threads;
        let load = fs::read_to_string("/proc/loadavg").unwrap_or_default();
        let on_machine = load.split(['/', ' ']).nth(4).and_then(|count| count.parse::<u64>().ok()).unwrap_or(0);
        let least = MAX_PROCESSES.min(max_threads);
        self.count_at = self.count_at.min(on_machine + least / 8);
        if on_machine <= self.count_at.max(least) {
            return false;
        }
        self.count_at = on_machine + least / 8;
        let own = descendants(keeper);
        own.len() as u64 > MAX_PROCESSES || own.iter().map(|process| process.threads).sum::<u64>() > max_threads
    }
}

/// The count of processes killed for lack of memory, at a recent moment: in this cgroup, or else on the machine.
#[derive(Default)]
pub(super) struct OomKills(Option<(Instant, Option<u64>)>);

impl OomKills {
    /// Reading the count costs a tenth of a trivial command, so one reading serves for a second.
    pub(super) fn mark(&mut self) {
        if self.0.is_none_or(|(read, _)| read.elapsed() > Duration::from_secs(1)) {
            self.0 = Some((Instant::now(), Self::count()));
        }
    }

    /// Whether there was one since the mark.
    pub(super) fn happened(&mut self) -> bool {
        self.0.take().is_some_and(|(_, before)| Self::count() > before)
    }

    fn count() -> Option<u64> {
        let counts = own_oom_kills().or_else(|| fs::read_to_string("/proc/vmstat").ok())?;
        counts.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
    }
}
