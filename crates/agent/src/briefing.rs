//! What an agent is told about the run. It has no place for a job's log, which could give the reference away.

use std::path::PathBuf;

use crucible_types::{Direction, TaskReport};

/// Only so many of the latest attempts are told in full.
pub const DETAILED_ATTEMPTS: usize = 8;

#[derive(Clone, Debug)]
pub struct Briefing {
    pub objective: Option<String>,
    pub direction: Direction,
    /// `None` when the baseline is not valid.
    pub baseline: Option<f64>,
    /// `None` until some candidate is valid.
    pub best: Option<f64>,
    /// The standard deviation of one run of the score, if the run knows it.
    pub noise: Option<f64>,
    /// Paths in the workspace whose edits are dropped.
    pub frozen: Vec<PathBuf>,
    /// Oldest first, the baseline included. Of any length: the prompt takes what fits.
    pub history: Vec<Attempt>,
    /// What the run that this one started from tried.
    pub earlier_run: Vec<Attempt>,
    /// The other iterations that are not decided yet.
    pub underway: Vec<Underway>,
}

impl Briefing {
    /// Of a run that has done nothing yet.
    pub fn new(direction: Direction) -> Self {
        Self {
            objective: None,
            direction,
            baseline: None,
            best: None,
            noise: None,
            frozen: Vec::new(),
            history: Vec::new(),
            earlier_run: Vec::new(),
            underway: Vec::new(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Underway {
    pub iter: u32,
    /// What its agent has said so far.
    pub said: String,
}

/// One case of the score.
#[derive(Clone, Debug)]
pub struct CaseFigure {
    pub case: String,
    pub metric: f64,
    pub change: Option<f64>,
}

/// One finished iteration.
#[derive(Clone, Debug, Default)]
pub struct Attempt {
    pub iter: u32,
    /// `baseline`, `keep`, `discard` or `inconclusive`.
    pub decision: &'static str,
    pub score: Option<f64>,
    /// Against the incumbent of its day, as (new − old) / |old|.
    pub change: Option<f64>,
    /// Why it went as it did, with the compiler's message if its build failed.
    pub note: String,
    /// The agent's own last words.
    pub summary: String,
    /// Shown for the last [`DETAILED_ATTEMPTS`] only, like `tasks`.
    pub changed_files: Vec<PathBuf>,
    pub tasks: Vec<TaskReport>,
    pub cases: Vec<CaseFigure>,
}
