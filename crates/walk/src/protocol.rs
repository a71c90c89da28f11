//! What a walk and its driver say to each other.

use std::time::Duration;

use crucible_types::{Id, Measurement};

/// Which tasks a reading runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Those that the cache cannot serve.
    Missing,
    /// All of them.
    Fresh,
    /// Those without a recorded pass.
    NotPassed,
    /// This one, and those of its dependencies that the cache cannot serve.
    Only(usize),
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
    Start {
        work: Work,
        attempt: u32,
    },
    /// Answer with [`Input::Due`] after this long.
    Delay(Work, Duration),
}

#[derive(Clone, Debug)]
pub enum Input {
    Built(Side, BuildOutcome),
    Finished(usize, Side, Outcome),
    Due(Work),
    /// Start nothing more, for this reason. What is in flight must still be reported.
    Abort(String),
}

#[derive(Clone, Debug)]
pub enum BuildOutcome {
    Ready,
    Failed(String),
    Transport(String),
}

#[derive(Clone, Debug)]
pub enum Outcome {
    Measured(Id, Measurement),
    Transport(Id, String),
}

/// How long to wait after a first, second, … transport failure.
pub fn backoff(attempt: u32) -> Duration {
    Duration::from_millis(500 << (2 * attempt.clamp(1, 5) - 2)).min(Duration::from_secs(60))
}
