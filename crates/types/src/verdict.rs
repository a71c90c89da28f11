//! The result of a reading, as `--json` prints it and the log keeps it.

use serde::{Deserialize, Serialize};

use crate::{Digest, Id};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Lower,
    Higher,
}

impl Direction {
    /// By how much `new` is better than `old`; negative when it is worse.
    pub fn gain(self, old: f64, new: f64) -> f64 {
        match self {
            Self::Lower => old - new,
            Self::Higher => new - old,
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Lower => "lower",
            Self::Higher => "higher",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Pass,
    Fail,
    Transport,
    Skipped,
    Blocked,
    Truncated,
}

impl Status {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::Transport => "transport",
            Self::Skipped => "skipped",
            Self::Blocked => "blocked",
            Self::Truncated => "truncated",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Flags", into = "Flags")]
pub enum Validity {
    Valid,
    Invalid,
    /// Not valid, through no fault of the candidate.
    Inconclusive,
}

/// How JSON spells a [`Validity`].
#[derive(Serialize, Deserialize)]
struct Flags {
    valid: bool,
    #[serde(default)]
    inconclusive: bool,
}

impl From<Flags> for Validity {
    fn from(flags: Flags) -> Self {
        match flags {
            Flags { valid: true, .. } => Self::Valid,
            Flags { inconclusive: true, .. } => Self::Inconclusive,
            Flags { .. } => Self::Invalid,
        }
    }
}

impl From<Validity> for Flags {
    fn from(validity: Validity) -> Self {
        Self { valid: validity == Validity::Valid, inconclusive: validity == Validity::Inconclusive }
    }
}

impl Validity {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Valid => "valid",
            Self::Invalid => "invalid",
            Self::Inconclusive => "inconclusive",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    #[serde(flatten)]
    pub validity: Validity,
    /// `None` unless it is valid.
    pub score: Option<f64>,
    #[serde(default)]
    pub solved: bool,
    /// All that the score rests on is `exact`, so a rerun would repeat it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub exact: bool,
    /// The score tasks see nothing in which it differs from the candidate that it is held against.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub tied: bool,
    pub digest: Digest,
    #[serde(default)]
    pub note: String,
    /// `namespaces`, `landlock`, `none` or `kubernetes`; absent if the broker could not be asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub isolation: Option<String>,
    /// The identity of the substrate that measured it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub substrate: Option<Id>,
    /// The image that holds the candidate, on Kubernetes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// The attempt or the build whose log explains a verdict that is not valid.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log: Option<Id>,
    #[serde(default)]
    pub time: TaskTime,
    #[serde(default)]
    pub detail: Detail,
}

impl Verdict {
    /// A verdict without tasks or a score.
    pub fn new(validity: Validity, digest: Digest, note: String) -> Self {
        Self {
            validity,
            score: None,
            solved: false,
            exact: false,
            tied: false,
            digest,
            note,
            isolation: None,
            substrate: None,
            image: None,
            log: None,
            time: TaskTime::default(),
            detail: Detail::default(),
        }
    }

    pub fn is_valid(&self) -> bool {
        self.validity == Validity::Valid
    }

    pub fn is_inconclusive(&self) -> bool {
        self.validity == Validity::Inconclusive
    }

    /// Takes back a valid verdict, and its score with it.
    pub fn overrule(&mut self, validity: Validity, note: String) {
        self.validity = validity;
        self.note = note;
        self.score = None;
        self.solved = false;
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Detail {
    /// In declaration order. A single-command judge has none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tasks: Vec<TaskReport>,
    /// The `detail` that `measure_cmd` or `grade_cmd` printed.
    #[serde(flatten)]
    pub own: serde_json::Map<String, serde_json::Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskReport {
    pub task: String,
    pub job: String,
    pub required: bool,
    pub status: Status,
    /// Counts from 1; 0 for a task that never ran.
    pub attempt: u32,
    pub metric: Option<f64>,
    pub note: String,
    pub secs: f64,
    pub cached: bool,
    pub flaky: bool,
    /// The attempt behind this result, which names its log and its artifact.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<Id>,
    /// Another candidate that agrees on all that the task sees, if the attempt ran on that one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ran_on: Option<Digest>,
    /// What a `delta` or `ratio` metric was made from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub against_base: Option<AgainstBase>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgainstBase {
    pub own: f64,
    pub base: f64,
}

impl TaskReport {
    /// A required task that never ran.
    pub fn blocked(task: String, job: String) -> Self {
        Self {
            task,
            job,
            required: true,
            status: Status::Blocked,
            attempt: 0,
            metric: None,
            note: String::new(),
            secs: 0.0,
            cached: false,
            flaky: false,
            id: None,
            ran_on: None,
            against_base: None,
        }
    }
}

/// Task-seconds, paid and not paid.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TaskTime {
    pub spent: f64,
    /// What the results that the cache served took when they ran.
    pub cached: f64,
    /// What the tasks that a failure blocked usually take.
    pub avoided: f64,
}

impl std::ops::AddAssign for TaskTime {
    fn add_assign(&mut self, other: Self) {
        self.spent += other.spent;
        self.cached += other.cached;
        self.avoided += other.avoided;
    }
}
