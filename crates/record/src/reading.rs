//! The events of readings.

use std::collections::BTreeMap;

use crucible_types::{Digest, Direction, End, Id, Out, Status, TaskReport, Verdict};
use serde::{Deserialize, Serialize};

/// Opens a reading; a `verdict` closes it. A reading whose engine died may be opened again under the same id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReadingStarted {
    pub reading: Id,
    /// The process that walks it; see [`crate::is_alive`].
    pub engine: Id,
    /// The iteration of a run; 0 for its baseline, and outside a run.
    pub iter: u32,
    pub digest: Digest,
    pub purpose: Purpose,
    /// The digest that `baseline` tasks are graded against. Their attempts on it are part of this reading.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<Digest>,
    /// In declaration order. Empty for a single-command judge, and for a rerun.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tasks: Vec<TaskOutline>,
    pub score_task: Option<String>,
    pub direction: Option<Direction>,
    pub objective: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// The whole graph, with the cache.
    Measure,
    /// The whole graph, without the cache.
    Fresh,
    /// Whatever did not pass, again.
    Regrade,
    /// This one task, again.
    RegradeTask(String),
    /// Part of a comparison: what the score rests on again, or a second look at the side that a candidate is held
    /// against. In a run, the digest may be the incumbent's.
    Rerun,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskOutline {
    pub task: String,
    pub job: String,
    pub required: bool,
    /// Indexes into the same list.
    pub depends_on: Vec<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub threshold: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub direction: Option<Direction>,
}

/// Written when a reading finds another substrate than the last one in the log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SubstrateSeen {
    pub identity: Id,
    /// Its parts, each with a short description.
    pub toolchain: BTreeMap<String, String>,
}

/// What the cache answered, in a reading that goes on to run something.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CacheServed {
    pub reading: Id,
    pub tasks: Vec<TaskReport>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BuildStarted {
    pub reading: Id,
    pub iter: u32,
    pub digest: Digest,
    pub id: Id,
    pub attempt: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BuildResult {
    #[serde(flatten)]
    pub build: BuildStarted,
    /// `pass`, `fail`, `transport`, or `blocked` if it was cancelled.
    pub status: Status,
    /// An earlier build was still there, so nothing ran.
    pub reused: bool,
    pub note: String,
    pub secs: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
}

/// On disk before the job's command starts. An attempt that attaches to a running job repeats that job's `id`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskStarted {
    pub iter: u32,
    pub digest: Digest,
    pub task: String,
    pub job: String,
    pub attempt: u32,
    pub reading: Option<Id>,
    pub id: Option<Id>,
    /// Covers the task's name, the job's content and the substrate. With the digest, it is the cache's key.
    pub identity: Option<Id>,
    /// The part of the digest that the task sees, if that is not all. It then takes the digest's place in the cache's key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part: Option<Digest>,
    /// Covers the limits that the job runs under.
    pub limits: Option<Id>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pair: Option<ThresholdPair>,
}

/// Marks a run, on the candidate or on the base, that helps to settle a `delta` or `ratio` threshold.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ThresholdPair {
    /// Covers the candidate, the base and the task's identity. Pairs are remembered under it.
    pub couple: Id,
    /// The candidate's attempt whose side was unclear.
    pub after: Id,
    /// Counts from 1.
    pub number: u32,
    /// The threshold, on the result that settled it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settled: Option<f64>,
}

/// An `exact` task gave two different results on one digest, and is noisy from here on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskVaried {
    pub task: String,
    pub digest: Digest,
    /// The identity of the task without its case.
    pub identity: Id,
}

/// Why an attempt or a build is not running yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskWaiting {
    pub reading: Id,
    pub id: Id,
    /// `None` once it runs.
    pub reason: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskResult {
    pub iter: u32,
    pub digest: Digest,
    pub task: String,
    pub job: String,
    /// 0 for a task that never ran, which has no `id` either. An attempt that was cancelled is `blocked`.
    pub attempt: u32,
    /// The grade under the manifest of that day. The cache grades `measured` anew.
    pub status: Status,
    pub metric: Option<f64>,
    #[serde(default)]
    pub note: String,
    pub secs: f64,
    pub reading: Option<Id>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<Id>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identity: Option<Id>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limits: Option<Id>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part: Option<Digest>,
    /// No other job ran on its machine meanwhile.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub exclusive: bool,
    /// Present for `pass` and `fail`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub measured: Option<Measured>,
    /// Contact with the job was lost, so it may still be running, and the next attempt attaches to it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lost: bool,
    /// It repeats a task that had passed, so it says nothing of how often candidates fail it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rerun: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pair: Option<ThresholdPair>,
    /// What a trace's file name should end in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trace_ext: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trace_id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub span_id: Option<String>,
}

impl TaskResult {
    /// The result of a task that never ran.
    pub fn blank(reading: Id, iter: u32, digest: Digest, task: String, job: String, status: Status) -> Self {
        Self {
            iter,
            digest,
            task,
            job,
            attempt: 0,
            status,
            metric: None,
            note: String::new(),
            secs: 0.0,
            reading: Some(reading),
            id: None,
            identity: None,
            limits: None,
            part: None,
            exclusive: false,
            measured: None,
            lost: false,
            rerun: false,
            pair: None,
            trace_ext: None,
            image: None,
            trace_id: None,
            span_id: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measured {
    pub end: End,
    /// `None` when `$OUT` is too large for the log; `out_file` then holds its text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub out: Option<Out>,
    /// Relative to the state folder: always the attempt's artifact.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub out_file: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VerdictReached {
    pub reading: Option<Id>,
    #[serde(default)]
    pub iter: u32,
    /// The user cut the reading short, so the same command goes on with it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub interrupted: bool,
    #[serde(flatten)]
    pub verdict: Verdict,
}

/// How `compare`, or a control of `audit`, found B against A.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Compared {
    /// The ids of its reruns derive from this.
    pub id: Id,
    pub a: Digest,
    pub b: Digest,
    /// `better`, `worse` or `indistinguishable`; `None` if a rerun had no score.
    pub outcome: Option<String>,
    pub pairs: Vec<(f64, f64)>,
    #[serde(default)]
    pub change: Option<f64>,
    #[serde(default)]
    pub interval: Option<(f64, f64)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cases: Vec<CaseChange>,
}

/// One case of the score, against the same case on the other side of a comparison.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CaseChange {
    pub case: String,
    /// Its own metric, before any `baseline` is applied: the median of its fresh runs, or else its first.
    pub metric: f64,
    pub change: Option<f64>,
    pub interval: Option<(f64, f64)>,
}

/// `audit` has measured a candidate's noise and tried every control. The next audit of it starts afresh.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Audited {
    /// The ids of its reruns derive from this.
    pub id: Id,
    pub digest: Digest,
}
