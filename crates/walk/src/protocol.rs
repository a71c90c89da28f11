//! What a walk and its driver say to each other.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use crucible_types::{Id, Measurement, Verdict};

/// Which tasks a reading runs.
#[derive(Clone, Debug, PartialEq)]
pub enum Scope {
    /// Those that the cache cannot serve.
    Missing,
    /// All of them.
    Fresh,
    /// Those without a recorded pass.
    NotPassed,
    /// These, and those of their dependencies that the cache cannot serve.
    Only(Range<usize>),
    /// As `Missing`, for a candidate in a run. The walk goes as far as the score and waits to be told whether the rest
    /// is wanted. A failure cancels what is running.
    Candidate {
        /// How often a score turns out to be no better.
        loses: f64,
    },
    /// What the score rests on, again. The other tasks passed in an earlier reading, and hold nothing up.
    Rerun(Rerun),
    /// The tasks that other candidates must be graded against. Each only has to yield a value.
    BaseValues,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rerun {
    /// By task, the base's value for a `delta` or a `ratio`. Both sides of a pair must be given the same.
    pub bases: Vec<Option<f64>>,
    /// Exact tasks run too, to see whether they are.
    pub even_exact: bool,
}

impl Rerun {
    /// With the base's values that this verdict was graded against.
    pub fn against_the_base_of(verdict: &Verdict) -> Self {
        let bases = verdict.detail.tasks.iter().map(|task| task.against_base.map(|values| values.base));
        Self { bases: bases.collect(), even_exact: false }
    }
}

impl Scope {
    /// Whether a task runs whatever became of the dependencies that do not.
    pub(crate) fn skips_dependencies(&self) -> bool {
        matches!(self, Self::Rerun(_) | Self::BaseValues)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Side {
    Candidate,
    Base,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Work {
    Build(Side),
    Task(usize, Side),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// The pool has admitted it. Its demand must be released when it ends.
    Start { work: Work, attempt: u32, pair: Option<Pair> },
    /// Answer with [`Input::Due`] after this long.
    Delay(Work, Duration),
    /// End whatever runs, and whatever starts from here on.
    Cancel,
    /// The score is known. Answer with [`Input::Finish`] or [`Input::Drop`], whenever that is decided.
    Screened,
}

/// One of the pairs that settle a threshold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pair {
    /// The candidate's attempt whose side is unclear.
    pub after: Id,
    /// Counts from 1.
    pub number: u32,
}

#[derive(Clone, Debug)]
pub enum Input {
    Built(Side, BuildOutcome),
    Finished(usize, Side, Outcome),
    Due(Work),
    /// Start nothing more, for this reason. What is in flight must still be reported.
    Abort(String),
    /// Go on past the score.
    Finish,
    /// Nobody needs the rest, for this reason.
    Drop(String),
}

#[derive(Clone, Debug)]
pub enum BuildOutcome {
    /// With the paths at which the build wrote start-up code or replaced a toolchain's file.
    Ready(BTreeSet<String>),
    Failed(String),
    Transport(String),
    Cancelled,
}

#[derive(Clone, Debug)]
pub enum Outcome {
    Measured(Id, Measurement),
    Transport(Id, String),
    /// By [`Action::Cancel`], after so many seconds.
    Cancelled(Id, f64),
}

/// How long to wait after a first, second, … transport failure.
pub fn backoff(attempt: u32) -> Duration {
    Duration::from_millis(500 << (2 * attempt.clamp(1, 5) - 2)).min(Duration::from_secs(60))
}
