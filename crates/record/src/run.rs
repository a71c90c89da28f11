//! The events of a run.

use crucible_types::{Detail, Digest, Direction, Id, TaskTime};
use serde::{Deserialize, Serialize};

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
    /// The dollars that it may spend, which is what it counts for if its cost is never known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_cost: Option<f64>,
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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TurnOutcome {
    Edited,
    Empty,
    Failed,
    /// Stopped from outside, or by a failure of the machine. A resumed run takes this turn again.
    Interrupted,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RowEnded {
    pub row: Row,
}

/// How one iteration ended.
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
    /// The score of its first reading, which chose it for reruns and is no evidence.
    pub first_score: Option<f64>,
    /// The identity of the substrate that measured it.
    pub substrate: Option<Id>,
    /// The incumbent as that substrate finds it, if it had only been measured on another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reread: Option<Reread>,
    /// The incumbent that the agent started from.
    pub parent: Option<Digest>,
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
    /// Over the reading and its reruns.
    #[serde(default)]
    pub time: TaskTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reread {
    pub valid: bool,
    pub score: Option<f64>,
}

impl Row {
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
