//! Finds events in the log without reading it. It is a function of the log alone, so it can be deleted at any time.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::ops::Range;

use crucible_types::{Digest, Id, Status, TaskTime};

use crate::{Entry, Event, Purpose, task_time};

/// Each run of a task counts for this much of the one after it, so that its history follows the candidates of today.
const DECAY: f64 = 0.995;

/// What events can be looked up by.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Key<'a> {
    /// The starts and results of attempts on this digest, or this part of one, with this identity.
    Attempts(Digest, Id),
    /// The results of the pairs that settle one task's threshold, for one candidate and base.
    Pairs(Id),
    /// The report that the task with this identity is not exact.
    Varied(Id),
    /// The starts and verdicts of readings of this digest, the results of its builds, its comparisons and its audits.
    Readings(Digest),
    /// The start of the rerun with this id, or the verdict of a run's reading with it.
    Reading(Id),
    /// The starts of all readings but reruns.
    AllReadings,
    /// The events of a run's loop: its turns, its rows, its stops and restarts.
    Run(&'a str),
    /// The starts of all runs.
    AllRuns,
    /// Each change of the substrate.
    Substrates,
}

impl Key<'_> {
    pub(crate) fn hash(self) -> u64 {
        let prefix = |digest: Digest| Id::from(digest).0;
        match self {
            Self::Attempts(digest, identity) => prefix(digest).rotate_left(17) ^ identity.0,
            Self::Readings(digest) => prefix(digest),
            Self::Pairs(id) | Self::Reading(id) => id.0,
            Self::Varied(identity) => !identity.0,
            Self::AllReadings => 1,
            Self::Run(run) => name_hash(run),
            Self::AllRuns => 2,
            Self::Substrates => 3,
        }
    }

    pub(crate) fn of(entry: &Entry) -> impl Iterator<Item = Key<'_>> {
        let attempts = |digest, identity: Option<Id>| identity.map(|identity| Key::Attempts(digest, identity));
        let run = entry.run.as_deref().map(Key::Run);
        let keys = match &entry.event {
            Event::TaskStarted(start) | Event::CommandStarted(start) => {
                [attempts(start.part.unwrap_or(start.digest), start.identity), None]
            }
            Event::TaskResult(end) | Event::CommandResult(end) => {
                [attempts(end.part.unwrap_or(end.digest), end.identity), end.pair.map(|pair| Key::Pairs(pair.couple))]
            }
            Event::Substrate(_) => [Some(Key::Substrates), None],
            Event::TaskVaried(varied) => [Some(Key::Varied(varied.identity)), None],
            Event::ReadingStarted(start) => {
                let other =
                    if start.purpose == Purpose::Rerun { Key::Reading(start.reading) } else { Key::AllReadings };
                [Some(Key::Readings(start.digest)), Some(other)]
            }
            Event::Verdict(end) => [Some(Key::Readings(end.verdict.digest)), run.and(end.reading).map(Key::Reading)],
            Event::BuildResult(end) => [Some(Key::Readings(end.build.digest)), None],
            Event::Comparison(compared) => [Some(Key::Readings(compared.b)), None],
            Event::Audit(audited) => [Some(Key::Readings(audited.digest)), None],
            Event::RunStarted(_) => [run, Some(Key::AllRuns)],
            Event::RunResumed(_)
            | Event::TurnStarted(_)
            | Event::TurnResult(_)
            | Event::RunWaiting(_)
            | Event::TrialStarted(_)
            | Event::Row(_)
            | Event::Recommitted(_)
            | Event::Shutdown(_) => [run, None],
            Event::CacheServed(_) | Event::BuildStarted(_) | Event::TaskWaiting(_) => [None, None],
        };
        keys.into_iter().flatten()
    }
}

fn name_hash(name: &str) -> u64 {
    Id::from(Digest::of(name)).0
}

/// A task's recent measured runs, the older ones weighing less.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub runs: f64,
    pub failures: f64,
    pub secs: f64,
}

/// One key of one line.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Posting {
    pub(crate) key: u64,
    pub(crate) offset: u64,
    pub(crate) len: u32,
    /// One more than the number of the previous posting with this key; 0 if there is none.
    pub(crate) previous: u32,
}

/// Keys are hashes already.
#[derive(Default)]
pub(crate) struct AsIs(u64);

impl Hasher for AsIs {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.iter().fold(self.0, |hash, &byte| hash.rotate_left(8) ^ u64::from(byte));
    }

    fn write_u64(&mut self, key: u64) {
        self.0 = key;
    }
}

pub(crate) type ByHash<T> = HashMap<u64, T, BuildHasherDefault<AsIs>>;

#[derive(Default)]
pub(crate) struct Index {
    /// How many bytes of the log it covers.
    pub(crate) covered: u64,
    pub(crate) postings: Vec<Posting>,
    /// One more than the number of each key's newest posting.
    pub(crate) newest: ByHash<u32>,
    pub(crate) tallies: ByHash<Tally>,
    /// Each run's task time.
    pub(crate) times: ByHash<TaskTime>,
}

impl Index {
    pub(crate) fn add(&mut self, place: &Range<u64>, entry: &Entry) {
        for key in Key::of(entry).map(Key::hash) {
            let previous = self.newest.insert(key, self.postings.len() as u32 + 1).unwrap_or(0);
            self.postings.push(Posting { key, offset: place.start, len: (place.end - place.start) as u32, previous });
        }
        if let Event::TaskResult(end) = &entry.event
            && !end.rerun
            && matches!(end.status, Status::Pass | Status::Fail)
        {
            let tally = self.tallies.entry(name_hash(&end.task)).or_default();
            tally.runs = tally.runs * DECAY + 1.0;
            tally.failures = tally.failures * DECAY + f64::from(end.status == Status::Fail);
            tally.secs = tally.secs * DECAY + end.secs;
        }
        let time = task_time(&entry.event);
        if let Some(run) = &entry.run
            && time != TaskTime::default()
        {
            *self.times.entry(name_hash(run)).or_default() += time;
        }
    }

    pub(crate) fn time(&self, run: &str) -> TaskTime {
        self.times.get(&name_hash(run)).copied().unwrap_or_default()
    }

    /// Newest first.
    pub(crate) fn find(&self, key: Key) -> impl Iterator<Item = &Posting> + use<'_> {
        let numbered = |number: u32| self.postings.get(number.checked_sub(1)? as usize);
        let newest = self.newest.get(&key.hash()).copied().and_then(numbered);
        std::iter::successors(newest, move |posting| numbered(posting.previous))
    }

    pub(crate) fn tally(&self, task: &str) -> Option<Tally> {
        self.tallies.get(&name_hash(task)).copied()
    }
}
