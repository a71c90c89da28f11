//! The tools' replies.

use std::collections::BTreeMap;

use crucible_broker::{Build, Fault, Substrate};
use crucible_manifest::Templates;
use crucible_trees::TreeId;
use crucible_types::{Digest, Id, Measurement};
use serde::{Deserialize, Serialize};

use super::Base64;

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub(crate) enum Reply {
    Built {
        id: Id,
        digest: Digest,
        image: Option<String>,
        cached: bool,
    },
    Measured(Report),
    Profiled(Report),
    JobFailed(Report),
    /// The substrate failed.
    Error {
        #[serde(default)]
        message: String,
        /// The job may be running still, and the same call with the same id would attach to it.
        #[serde(default)]
        attachable: bool,
    },
    /// The caller's mistake.
    Rejected {
        #[serde(default)]
        message: String,
    },
    Progress(Progress),
    /// Objects of a tree that the broker lacks. None means that it has the whole tree.
    Wanted {
        objects: Vec<Digest>,
    },
    Log {
        #[serde(skip_serializing_if = "Option::is_none")]
        text: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        base64: Option<Base64>,
        next_offset: u64,
        /// The job has not ended, or the log holds more already.
        more: bool,
    },
    Trace {
        base64: Base64,
        next_offset: u64,
        more: bool,
    },
    Jobs {
        templates: BTreeMap<String, TemplateSummary>,
        jobs: Vec<LiveJob>,
    },
    /// The job is over, whether or not this call ended it.
    Ended {
        id: Id,
    },
    Described(Box<Description>),
    /// The broker has done as it was told, and has nothing to tell.
    Noted,
}

/// A job that ran to its end, for a caller that is not an engine.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Report {
    pub(crate) id: Id,
    pub(crate) digest: Digest,
    /// It had ended before this call.
    pub(crate) cached: bool,
    /// Why it failed.
    pub(crate) note: Option<String>,
    pub(crate) exit_code: Option<i32>,
    pub(crate) secs: Option<f64>,
    /// `$OUT`, parsed.
    pub(crate) output: Option<serde_json::Value>,
    /// The size of what `fetch_trace` returns: a trace, or an `$OUT` too large for `output`.
    pub(crate) artifact_bytes: Option<u64>,
    pub(crate) log_tail: String,
}

/// What is new about a job, for a caller that follows it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub(crate) id: Id,
    pub(crate) waiting: Option<String>,
    /// The log's next bytes.
    pub(crate) log: Base64,
    /// Comes with the log's last bytes, never before them.
    pub(crate) outcome: Option<Outcome>,
}

pub(crate) type Outcome = Result<Done, Fault>;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Done {
    Build(Build),
    Task(Measurement),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct TemplateSummary {
    pub(crate) kind: String,
    pub(crate) gpus: u32,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct LiveJob {
    pub(crate) id: Id,
    pub(crate) digest: Digest,
    /// A build has neither a task nor a job template.
    pub(crate) task: Option<String>,
    pub(crate) job: Option<String>,
    pub(crate) waiting: Option<String>,
    pub(crate) age_secs: f64,
}

/// All that an engine must agree with before it trusts a broker's measurements.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Description {
    pub(crate) version: u32,
    pub(crate) substrate: Substrate,
    pub(crate) templates: Templates,
    pub(crate) reference: Option<TreeId>,
    pub(crate) caps: Vec<String>,
    /// Changes whenever the same call might measure something else.
    pub(crate) terms: Digest,
}

impl From<Fault> for Reply {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Transport(message) => Self::Error { message, attachable: false },
            Fault::Lost(message) => Self::Error { message, attachable: true },
            Fault::Rejected(message) => Self::Rejected { message },
            Fault::Cancelled => {
                Self::Error { message: "the job was cancelled at the broker".into(), attachable: false }
            }
        }
    }
}

impl Reply {
    /// The fault that this reply tells of, for a caller that expected another reply.
    pub(crate) fn into_fault(self) -> Fault {
        match self {
            Self::Error { message, attachable: true } => Fault::Lost(message),
            Self::Error { message, attachable: false } => Fault::Transport(message),
            Self::Rejected { message } => Fault::Rejected(message),
            _ => Fault::Transport("the broker's reply does not fit the request".into()),
        }
    }
}
