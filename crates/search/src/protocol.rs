//! What a search and its driver say to each other.

use crucible_record::{Event, Row, Shutdown};
use crucible_types::{Digest, Id, Verdict};

use crate::Request;

/// Where an action leads to an event, the driver logs it and hands it back before it asks for the next action.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Leads to `turn_started`, and later to `turn_result`.
    TakeTurn { iter: u32, parent: Digest, max_cost: Option<f64> },
    /// Merge what `candidate` changed in `parent` onto `against`. Leads to `trial_started`.
    Merge { iter: u32, parent: Digest, candidate: Digest, against: Digest, finishing: bool },
    /// Answer with [`Input::Verdict`], and before that with [`Input::Screened`] if the walk stops at the score.
    Read(Box<Request>),
    /// Let the reading go on past the score.
    Finish(Id),
    /// Nobody needs the rest of the reading, for this reason. It still ends with a verdict.
    Drop(Id, String),
    /// Commit the candidate if it is kept. Leads to `row`.
    Decide(Box<Row>),
    /// Leads to that event.
    Record(Box<Event>),
    /// Cancel whatever is in flight, and end the run.
    End(Shutdown),
}

#[derive(Clone, Debug)]
pub enum Input {
    /// An event of the run is in the log.
    Logged(Box<Event>),
    /// A reading has its score. This is its verdict if nothing more fails.
    Screened { iter: u32, reading: Id, verdict: Box<Verdict> },
    Verdict {
        iter: u32,
        reading: Id,
        verdict: Box<Verdict>,
        /// An earlier engine reached it.
        recalled: bool,
    },
}
