//! The command's walls: a Landlock domain inside the job's own, and a filter for what an older Landlock leaves open.
//!
//! Landlock needs no privilege, so it works the same under namespaces, under the job's own Landlock and in a pod. It
//! also keeps a process from tracing any outside its domain, and from their memory, environment and descriptors.

use alloc::format;
use alloc::vec::Vec;

use crucible_contain::seccomp::{self, Action, Rule};
use crucible_contain::sys::{self, CWD, Errno, Fd, O_NOFOLLOW, O_PATH, O_TRUNC, number};
use crucible_contain::{Rules, signals};

use crate::folders::Folders;
use crate::os::{self, is_within};
use crate::{Failure, cannot};

const EXECUTE: u64 = 1;
const WRITE_FILE: u64 = 1 << 1;
const READ_FILE: u64 = 1 << 2;
const READ_DIR: u64 = 1 << 3;
const REFER: u64 = 1 << 13;
const TRUNCATE: u64 = 1 << 14;
const READ: u64 = EXECUTE | READ_FILE | READ_DIR;
/// The rights that a rule on something other than a folder can have.
const OF_FILE: u64 = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE;
const ALL: u64 = u64::MAX;
const SCOPE_SIGNAL: u64 = 2;
/// The version of Landlock that knows of truncation.
const TRUNCATE_FROM: u8 = 3;

pub(crate) struct Walls {
    ruleset: Fd,
    handled: u64,
    filter: Vec<Rule>,
    needs_supervisor: bool,
}

impl Walls {
    pub(crate) fn build(rules: &Rules, folders: &Folders, readable: &[Fd]) -> Result<Self, Failure> {
        let walls = Self::new(rules)?;
        walls.grant_all(rules, folders, readable).map_err(cannot("make Landlock rules"))?;
        Ok(walls)
    }

    fn new(rules: &Rules) -> Result<Self, Failure> {
        let version = os::landlock_version().map(|version| version.min(rules.landlock_cap.unwrap_or(u8::MAX)));
        let version = version.and_then(|version| if version == 0 { Err(Errno::OPNOTSUPP) } else { Ok(version) });
        let version = version.map_err(|error| {
            Failure::Kernel(format!("needs Landlock (Linux 5.13), which this kernel or container lacks: {error}"))
        })?;
        let handled = match version {
            1 => REFER - 1,
            2 => TRUNCATE - 1,
            _ => TRUNCATE | (TRUNCATE - 1),
        };
        let is_scoped = version >= signals::SCOPED_FROM;
        let ruleset = os::landlock_ruleset(handled, if is_scoped { SCOPE_SIGNAL } else { 0 });
        let needs_supervisor = !is_scoped && !rules.signals_are_guarded;
        let mut filter = if needs_supervisor { signals::rules() } else { Vec::new() };
        if version < TRUNCATE_FROM {
            filter.extend(against_truncation());
        }
        Ok(Self { ruleset: ruleset.map_err(cannot("make Landlock rules"))?, handled, filter, needs_supervisor })
    }

    pub(crate) fn needs_supervisor(&self) -> bool {
        self.needs_supervisor
    }

    fn grant_all(&self, rules: &Rules, folders: &Folders, readable: &[Fd]) -> sys::Result<()> {
        self.grant_around(b"/", &rules.hidden, READ)?;
        rules.readable.iter().try_for_each(|path| self.grant(path, 0, READ))?;
        readable.iter().try_for_each(|fd| self.add(fd, READ))?;
        // The job's own walls say which devices there are. GPU libraries name their threads through `/proc`.
        self.grant_around(b"/dev", &rules.hidden, READ | WRITE_FILE | TRUNCATE)?;
        self.grant(b"/proc", 0, WRITE_FILE | TRUNCATE)?;
        self.grant_around(b"/dev/shm", &rules.hidden, ALL)?;
        [&folders.top].into_iter().chain(&folders.caches).try_for_each(|path| self.grant(path, 0, ALL))?;

        let here = os::read_link(b"/proc/self/cwd")?;
        let working = if is_within(&here, &rules.tree) { &rules.tree } else { &here };
        if !rules.hidden.iter().any(|hidden| is_within(hidden, working) || is_within(working, hidden)) {
            self.grant(working, 0, ALL)?;
        }
        // A script may open the file behind one of its streams again, as `/dev/stdout`.
        for stream in 0..3 {
            let rights = match os::access_mode(stream) {
                Ok(0) => READ_FILE,
                Ok(_) => WRITE_FILE | TRUNCATE,
                Err(_) => continue,
            };
            let path = format!("/proc/self/fd/{stream}");
            if sys::list(path.as_bytes()).is_err_and(|error| error == Errno::NOTDIR) {
                // A pipe takes no rule, and needs none.
                _ = self.grant(path.as_bytes(), 0, rights);
            }
        }
        Ok(())
    }

    /// Rules can only grant, so a folder with something hidden in it is granted entry by entry.
    fn grant_around(&self, path: &[u8], hidden: &[Vec<u8>], rights: u64) -> sys::Result<()> {
        if hidden.iter().any(|hidden| hidden == path) {
            return Ok(());
        }
        if !hidden.iter().any(|hidden| is_within(hidden, path)) {
            // A link's target has a rule of its own, or must not have one.
            return self.grant(path, O_NOFOLLOW, rights);
        }
        let entries = sys::list(path).unwrap_or_default();
        entries.iter().try_for_each(|entry| self.grant_around(&os::join(path, &entry.name), hidden, rights))
    }

    fn grant(&self, path: &[u8], flags: usize, rights: u64) -> sys::Result<()> {
        match Fd::open(CWD, path, O_PATH | flags) {
            Ok(fd) => self.add(&fd, rights),
            Err(error @ (Errno::MFILE | Errno::NFILE | Errno::NOMEM)) => Err(error),
            // What this process cannot reach, the command cannot either.
            Err(_) => Ok(()),
        }
    }

    fn add(&self, fd: &Fd, rights: u64) -> sys::Result<()> {
        match os::landlock_add(&self.ruleset, fd, rights & self.handled) {
            Err(Errno::INVAL) => os::landlock_add(&self.ruleset, fd, rights & self.handled & OF_FILE),
            added => added,
        }
    }

    /// In the command's own process. The filter's listener, if it has one, replaces the descriptor `place`.
    pub(crate) fn enter(self, place: Option<&Fd>) -> Result<(), Failure> {
        let refused = |what| move |error| Failure::Kernel(format!("cannot use {what} here: {error}"));
        os::renounce_privilege().map_err(cannot("give up privileges"))?;
        if !self.filter.is_empty() {
            let listener =
                seccomp::install(&self.filter).map_err(refused("seccomp, which Linux before 6.12 needs,"))?;
            if let Some((listener, place)) = listener.zip(place) {
                os::replace(place, &listener.0).map_err(cannot("hand over the listener"))?;
            }
        }
        os::landlock_restrict(&self.ruleset).map_err(cannot("enter the Landlock rules"))?;
        // The descriptors are still shared with the parent, which closes its own.
        core::mem::forget(self);
        Ok(())
    }
}

/// Refuses the ways to truncate a file without opening it for writing.
fn against_truncation() -> impl Iterator<Item = Rule> {
    const ACCESS_MODE: u32 = 3;
    let refuse = Action::Fail(Errno::ACCES);
    let opens = number::OPEN.map(|call| (call, 1)).into_iter().chain([(number::OPENAT, 2)]);
    let opens = opens.flat_map(move |(call, flags)| {
        [0, ACCESS_MODE]
            .map(|mode| Rule::new(call, refuse).when(flags, O_TRUNC as u32 | ACCESS_MODE, O_TRUNC as u32 | mode))
    });
    opens.chain([Rule::new(number::TRUNCATE, refuse), Rule::new(number::OPENAT2, Action::Fail(Errno::NOSYS))])
}
