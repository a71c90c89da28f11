//! What the engine asks of a broker, wherever that broker runs.

use std::collections::BTreeMap;
use std::time::Duration;

use crucible_manifest::JobTemplate;
use crucible_pool::Limits;
use crucible_types::{Digest, Id, Measurement, Stop};
use serde::{Deserialize, Serialize};

use crate::Planted;

/// Every call blocks until it is answered; callers give each its own thread.
///
/// When a call returns, the caller's state folder holds its log and its artifact, under the call's id.
/// The log grows there while the call lasts.
pub trait Broker: Send + Sync {
    /// Looks at the toolchain anew. Builds and jobs belong to the substrate that this last returned.
    fn substrate(&self) -> Result<Substrate, Fault>;

    /// Makes a candidate of the caller's store ready to run. Cheap if it already is.
    fn build(&self, id: Id, digest: Digest, watch: &Watch) -> Result<Build, Fault>;

    /// Makes the next [`Self::build`] of this digest start from nothing but its sources.
    fn forget_build(&self, _digest: Digest) -> Result<(), Fault> {
        Ok(())
    }

    /// Names the builds that must not be freed to make room, in place of those that this caller named before. They
    /// need not exist yet.
    fn keep_builds(&self, _digests: &[Digest]) {}

    /// Runs one job. If a job with this id is running or has finished, answers with that one's result instead.
    fn run(&self, call: &Call, watch: &Watch) -> Result<Measurement, Fault>;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub id: Id,
    pub digest: Digest,
    /// Without its case.
    pub task: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub case: Option<String>,
    /// The name of a template.
    pub job: String,
    /// No other local job may run meanwhile.
    pub exclusive: bool,
    /// Two runs of a task with the same value are compared with each other, and so should get the same GPUs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pair: Option<Id>,
    /// The only paths of the candidate that the job sees. With any list it sees no build, and needs none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inputs: Option<Vec<String>>,
}

/// The caller's hold on a call in progress.
pub struct Watch<'a> {
    /// Raising it ends the job, wherever that runs, and the call then answers [`Fault::Cancelled`].
    pub stop: Stop,
    /// Told why the job is not running yet, and `None` once it is. Never told anything if it starts at once.
    pub waiting: &'a (dyn Fn(Option<String>) + Sync),
    /// The W3C `traceparent` of the caller's span.
    pub traceparent: Option<String>,
}

impl Watch<'static> {
    /// For a caller that only needs to be able to stop the call.
    pub fn quiet(stop: Stop) -> Self {
        Self { stop, waiting: &|_| {}, traceparent: None }
    }
}

/// Why a call brought no measurement. None of these says anything about the candidate.
#[derive(Clone, Debug, PartialEq, thiserror::Error, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    /// The substrate failed, and the job is over. Another try needs a new id.
    #[error("{0}")]
    Transport(String),
    /// Contact was lost, and the job may still be running. Another try with the same id attaches to it.
    #[error("{0}")]
    Lost(String),
    /// The caller's mistake, or the configuration's. Another try would end the same way.
    #[error("{0}")]
    Rejected(String),
    #[error("cancelled")]
    Cancelled,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Build {
    Ready {
        /// The image that holds the candidate, by digest, on Kubernetes.
        image: Option<String>,
        origin: Origin,
        #[serde(default, skip_serializing_if = "Planted::is_empty")]
        planted: Planted,
    },
    /// The candidate's fault. The message holds the compiler's words, in 4 KiB at most.
    Failed { message: String },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// An earlier build was still there.
    Reused,
    Built,
    /// An earlier build was gone, as this text explains.
    Rebuilt(String),
}

/// Where jobs run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Substrate {
    /// Covers all that can change what a job measures: the machine or cluster, GPU model and driver, the base image
    /// as resolved, isolation, `network`, the toolchain and the output of `fingerprint_cmd`.
    pub identity: Digest,
    /// Covers what can only make a job fail, apart from the deadline: memory, ulimits, `writable`, `readable`, the text
    /// of `PATH`, the locale.
    pub limits: Digest,
    /// The toolchain's parts, each with a short description, for telling a person what has changed. It holds no secret.
    #[serde(default)]
    pub toolchain: BTreeMap<String, String>,
    pub deadline: Duration,
    /// `namespaces`, `landlock`, `none` or `kubernetes`.
    pub isolation: String,
    /// What this isolation leaves unguarded here, each in a few words.
    pub unguarded: Vec<String>,
    pub max_inflight: usize,
    /// The most GPUs that one job can have.
    pub max_gpus: u32,
    /// Jobs share one machine: they share its `max_gpus` too, and can disturb each other's timings.
    pub one_machine: bool,
    /// A job outlives the engine that started it.
    pub detached: bool,
}

impl Substrate {
    pub fn pool_limits(&self) -> Limits {
        Limits { slots: self.max_inflight.max(1), machine_gpus: self.one_machine.then_some(self.max_gpus) }
    }

    /// How long a job may run: its template can shorten the deadline, never extend it.
    pub fn limit(&self, template: &JobTemplate) -> Duration {
        template.timeout.map_or(self.deadline, |timeout| timeout.min(self.deadline))
    }
}
