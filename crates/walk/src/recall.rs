//! The cache's policy: which earlier measurement, if any, answers for a task.

use crucible_manifest::Grading;
use crucible_types::Id;

use crate::{Grade, Observation, Pair, Side};

/// A measurement of the same digest, task, job content and substrate.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub id: Id,
    pub attempt: u32,
    pub seen: Observation,
    /// It ran under today's limits.
    pub same_limits: bool,
    /// It passed under the manifest of its day, so no limit stood in its way.
    pub passed_then: bool,
    /// This very reading made it, perhaps before its engine died. Not even a forced rerun pays for that again.
    pub this_reading: bool,
    /// It repeated an earlier one, for a comparison.
    pub rerun: bool,
}

/// One run of a pair that settles a threshold.
#[derive(Clone, Debug, PartialEq)]
pub struct PairRun {
    pub pair: Pair,
    pub side: Side,
    pub record: Record,
    /// The threshold that it settled.
    pub settled: Option<f64>,
}

/// What the log says about one task.
#[derive(Clone, Debug, Default)]
pub struct Known {
    /// Newest first.
    pub records: Vec<Record>,
    /// The same, on the base.
    pub base: Vec<Record>,
    /// Of this candidate and this base, oldest first. They are in neither list above.
    pub pairs: Vec<PairRun>,
    /// The base agrees with the candidate on all that the task sees, so one run serves as both.
    pub own_base: bool,
    /// The candidate that this one is held against agrees with it on all that the task sees.
    pub tied: bool,
    /// The task is declared exact, and has been reported to vary.
    pub varies: bool,
    /// An attempt started and has no result, and its job may still be running.
    pub in_flight: bool,
}

/// Which earlier readings' records may be served.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reuse {
    All,
    Passes,
    Nothing,
}

/// The reading's own record wins, and otherwise the newest. A failure under other limits says nothing about today's, so
/// it is passed over; but it still keeps any older pass under other limits from being served, since that pass could have
/// been luck.
pub(crate) fn recall<'a>(
    mut records: impl Iterator<Item = &'a Record> + Clone,
    reuse: Reuse,
    passed: impl Fn(&Record) -> bool,
) -> Option<&'a Record> {
    let own = records.clone().find(|record| record.this_reading);
    if own.is_some() || reuse == Reuse::Nothing {
        return own;
    }
    let newest = records.clone().next()?;
    let chosen =
        if newest.passed_then || passed(newest) { newest } else { records.find(|record| record.same_limits)? };
    (!chosen.seen.fleeting && (reuse == Reuse::All || passed(chosen))).then_some(chosen)
}

/// Whether these runs of one digest gave different results.
pub(crate) fn differ(records: &[Record]) -> bool {
    let sound = records.iter().map(|record| &record.seen).filter(|seen| seen.flaw.is_none());
    let mut results = sound.map(|seen| (seen.metric, seen.numbers.filter(|_| seen.metric.is_none())));
    results.next().is_some_and(|first| results.any(|other| other != first))
}

/// Whether today's manifest passes some of these runs and fails others, under today's limits.
pub(crate) fn is_flaky(records: &[Record], grading: &Grading, base: Option<&Observation>) -> bool {
    let comparable = records.iter().filter(|record| record.same_limits);
    let mut passes = comparable.map(|record| Grade::of(&record.seen, grading, base.or(Some(&record.seen))).passed);
    records.len() > 1 && passes.next().is_some_and(|first| passes.any(|other| other != first))
}
