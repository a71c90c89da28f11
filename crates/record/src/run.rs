//! The events of a run.

use crucible_types::{Detail, Digest, Direction, Id, TaskTime};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::CaseChange;

/// Holds the judge as the run froze it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunStarted {
    pub engine: Id,
    pub goal: String,
    pub backend: String,
    pub direction: Direction,
    pub objective: Option<String>,
    pub iterations: Option<u32>,
    pub max_cost: Option<f64>,
    /// The manifest's text.
    pub manifest: String,
    /// The text of `grade_cmd`'s script, if that is a text file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grade_script: Option<String>,
    /// It holds the frozen reference and paths.
    pub baseline: Digest,
    /// The commit that the branch starts from, if there is one.
    pub commit: Option<String>,
    /// None of the user's commits held the candidate, so `commit` was made for it.
    #[serde(default)]
    pub uncommitted: bool,
    /// `None` outside a git repository.
    pub branch: Option<String>,
    /// The run whose best candidate is the baseline.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunResumed {
    pub engine: Id,
    pub iterations: Option<u32>,
    pub max_cost: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TurnStarted {
    pub iter: u32,
    /// Names the turn's log.
    pub id: Id,
    /// The dollars that it may spend.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_cost: Option<f64>,
    /// Its program reports what a turn costs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub priced: bool,
    /// The candidate that it starts from. Without it, that is the incumbent at this point of the log.
    #[serde(default)]
    pub parent: Option<Digest>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TurnResult {
    pub iter: u32,
    pub id: Id,
    pub outcome: TurnOutcome,
    /// The candidate that the turn left, if it edited anything.
    pub digest: Option<Digest>,
    /// Why it failed, or which edits were dropped.
    pub note: String,
    /// The agent's own last words.
    #[serde(default)]
    pub summary: String,
    pub secs: f64,
    /// `None` is unknown, not zero.
    pub cost_usd: Option<f64>,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    /// When the provider said that its limit ends, for a turn that is `deferred`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TurnOutcome {
    Edited,
    Empty,
    Failed,
    /// Stopped from outside, or by a failure of the machine. A resumed run takes this turn again.
    Interrupted,
    /// The model's provider refused it for now. It is taken again after a wait.
    Deferred,
}

impl TurnOutcome {
    /// Whether the iteration has had its turn.
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Edited | Self::Empty | Self::Failed)
    }
}

/// No turn starts before this time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunWaiting {
    pub until: Timestamp,
    pub reason: String,
}

/// A turn's change is held against an incumbent. It replaces any earlier trial of the iteration.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrialStarted {
    pub iter: u32,
    /// The incumbent.
    pub against: Digest,
    /// What is measured.
    pub digest: Digest,
    pub merge: Merge,
    /// It is the one trial that may pay for everything and be kept. The others only screen their candidates.
    pub finishing: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Merge {
    /// The incumbent is the turn's parent.
    Needless,
    Clean,
    /// The turn's candidate is judged as it stands.
    Conflict,
}

/// Git had lost commits of the run, and they were made again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recommitted {
    /// Iterations and their new commits. Iteration 0 stands for the commit that the branch starts from.
    pub commits: Vec<(u32, String)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RowEnded {
    pub row: Row,
}

/// How one iteration ended. An inconclusive one may get another row, and the newest stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub iter: u32,
    pub decision: Decision,
    pub score: Option<f64>,
    /// `None` when the turn left nothing to measure.
    pub digest: Option<Digest>,
    #[serde(default)]
    pub note: String,
    #[serde(default)]
    pub detail: Detail,
    #[serde(default)]
    pub valid: bool,
    #[serde(default)]
    pub solved: bool,
    /// The score of its first reading.
    pub first_score: Option<f64>,
    /// The identity of the substrate that measured it.
    pub substrate: Option<Id>,
    /// The incumbent as a new reading found it, if it had failed or had only been measured on another substrate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reread: Option<Reread>,
    /// The incumbent that the agent started from.
    pub parent: Option<Digest>,
    /// The incumbent that it was held against, if that is not its parent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub against: Option<Digest>,
    /// `digest` is the turn's change merged onto that incumbent.
    #[serde(default)]
    pub rebased: bool,
    /// The keeps that this one lacks, since its change did not merge with them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub undid: Vec<u32>,
    /// The commit that holds a kept candidate.
    pub commit: Option<String>,
    /// Against the incumbent, as (new − old) / |old|, with its interval if it was rerun.
    pub change: Option<f64>,
    pub interval: Option<(f64, f64)>,
    /// The standard deviation of one run of the score, as far as the run knows it.
    pub noise: Option<f64>,
    /// The scores of the reruns, in pairs of the incumbent's and the candidate's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pairs: Vec<(f64, f64)>,
    /// What was compared, if the score is a `delta` or a `ratio`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub absolute: Option<Absolute>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cases: Vec<CaseChange>,
    /// The median of the baseline's fresh runs, on a row that added to them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub baseline_score: Option<f64>,
    /// Over the reading and its reruns.
    #[serde(default)]
    pub time: TaskTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reread {
    pub valid: bool,
    pub score: Option<f64>,
}

/// A row's scores before `baseline` is applied. The base's value is noisy too, so comparisons leave it out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Absolute {
    pub first: Option<f64>,
    pub pairs: Vec<(f64, f64)>,
    pub reread: Option<f64>,
}

impl Row {
    /// The incumbent that its change is measured from.
    pub fn incumbent(&self) -> Option<Digest> {
        self.against.or(self.parent)
    }

    /// The candidate that differs from `digest` by this iteration's change alone.
    pub fn made_from(&self) -> Option<Digest> {
        if self.rebased { self.incumbent() } else { self.parent }
    }

    /// An iteration that measured nothing.
    pub fn discard(iter: u32, parent: Option<Digest>) -> Self {
        Self {
            iter,
            decision: Decision::Discard,
            score: None,
            digest: None,
            note: String::new(),
            detail: Detail::default(),
            valid: false,
            solved: false,
            first_score: None,
            substrate: None,
            reread: None,
            parent,
            against: None,
            rebased: false,
            undid: Vec::new(),
            absolute: None,
            cases: Vec::new(),
            baseline_score: None,
            commit: None,
            change: None,
            interval: None,
            noise: None,
            pairs: Vec::new(),
            time: TaskTime::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    Baseline,
    Keep,
    Discard,
    Inconclusive,
}

impl Decision {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Baseline => "baseline",
            Self::Keep => "keep",
            Self::Discard => "discard",
            Self::Inconclusive => "inconclusive",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shutdown {
    pub outcome: RunOutcome,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RunOutcome {
    /// It used up its iterations, its time or its money.
    Finished,
    Solved,
    Interrupted,
    /// The agent or the substrate kept failing.
    Inconclusive,
}
