//! Everything that the log can say. Fields may be added, with a default; none may change its meaning.

use crucible_types::{Detail, Digest, Direction, End, Id, Out, Status, TaskReport, TaskTime, Verdict};
use serde::{Deserialize, Serialize};

/// Declares each kind once, for the writer and the reader alike.
macro_rules! events {
    ($($(#[$doc:meta])* $kind:literal => $variant:ident($payload:ty),)*) => {
        #[derive(Clone, Debug, PartialEq, Serialize)]
        #[serde(tag = "kind")]
        pub enum Event {
            $($(#[$doc])* #[serde(rename = $kind)] $variant($payload),)*
        }

        impl Event {
            /// `None` for a kind that this version does not know.
            pub(crate) fn parse(kind: &str, line: &str) -> Option<serde_json::Result<Self>> {
                match kind {
                    $($kind => Some(serde_json::from_str(line).map(Self::$variant)),)*
                    _ => None,
                }
            }
        }
    };
}

events! {
    "reading_started" => ReadingStarted(ReadingStarted),
    "cache_served" => CacheServed(CacheServed),
    "build_started" => BuildStarted(BuildStarted),
    "build_result" => BuildResult(BuildResult),
    "task_started" => TaskStarted(TaskStarted),
    "task_waiting" => TaskWaiting(TaskWaiting),
    "task_result" => TaskResult(TaskResult),
    /// An attempt of `measure_cmd`, which is no task but is kept and cached as one.
    "command_started" => CommandStarted(TaskStarted),
    "command_result" => CommandResult(TaskResult),
    "verdict" => Verdict(VerdictReached),
    "comparison" => Comparison(Compared),
    "run_started" => RunStarted(RunStarted),
    "run_resumed" => RunResumed(RunResumed),
    "turn_started" => TurnStarted(TurnStarted),
    "turn_result" => TurnResult(TurnResult),
    "row" => Row(RowEnded),
    "shutdown" => Shutdown(Shutdown),
}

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
    /// The score task again, as one sample of a noisy comparison. In a run, the digest may be the incumbent's.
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
    /// `pass`, `fail` or `transport`.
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
    /// Covers the limits that the job runs under.
    pub limits: Option<Id>,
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
    /// 0 for a task that never ran, which has no `id` either.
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
    /// Present for `pass` and `fail`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub measured: Option<Measured>,
    /// Contact with the job was lost, so it may still be running, and the next attempt attaches to it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lost: bool,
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
            measured: None,
            lost: false,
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
}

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
