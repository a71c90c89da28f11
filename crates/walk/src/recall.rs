//! The cache's policy: which earlier measurement, if any, answers for a task.

use crucible_manifest::Grading;
use crucible_types::Id;

use crate::{Grade, Observation};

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
}

/// What the log says about one task.
#[derive(Clone, Debug, Default)]
pub struct Known {
    /// Newest first.
    pub records: Vec<Record>,
    /// The same, on the base.
    pub base: Vec<Record>,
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

/// The newest record wins. A failure under other limits says nothing about today's, so it is passed over; but it still
/// keeps any older pass under other limits from being served, since that pass could have been luck.
pub(crate) fn recall(records: &[Record], reuse: Reuse, passed: impl Fn(&Observation) -> bool) -> Option<&Record> {
    let newest = records.first()?;
    let chosen = if newest.passed_then || passed(&newest.seen) {
        newest
    } else {
        records.iter().find(|record| record.same_limits)?
    };
    let served = match reuse {
        Reuse::All => true,
        Reuse::Passes => chosen.this_reading || passed(&chosen.seen),
        Reuse::Nothing => return records.iter().find(|record| record.this_reading),
    };
    served.then_some(chosen)
}

/// Whether today's manifest passes some of these runs and fails others, under today's limits.
pub(crate) fn is_flaky(records: &[Record], grading: &Grading, base: Option<&Observation>) -> bool {
    let comparable = records.iter().filter(|record| record.same_limits);
    let mut passes = comparable.map(|record| Grade::of(&record.seen, grading, base.or(Some(&record.seen))).passed);
    records.len() > 1 && passes.next().is_some_and(|first| passes.any(|other| other != first))
}
