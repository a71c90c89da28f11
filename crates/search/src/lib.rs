//! All policy above a single reading: which turns to take, what to measure, and what to keep. Everything here is pure.
//!
//! A [`Search`] is told the run's events and the verdicts that it asked for, and answers with [`Action`]s. A resumed run
//! is told the same events from the log, and its readings have the same ids, so it goes on where the last one stopped.

mod baseline;
mod budget;
mod compare;
mod duel;
mod outage;
mod progress;
mod protocol;
mod readings;
mod request;
mod row;
mod scoring;
mod search;
mod self_check;
mod standing;
mod trial;

pub use compare::{Compare, Versus};
pub use progress::Progress;
pub use protocol::{Action, Input};
pub use request::{Request, Scores};
pub use scoring::Scoring;
pub use search::{Options, Search};
