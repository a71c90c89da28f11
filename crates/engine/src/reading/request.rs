//! What a reading is asked, and what it is given to answer with.

use crucible_broker::{Broker, Substrate};
use crucible_manifest::{Graph, JudgeSettings, Templates};
use crucible_record::Purpose;
use crucible_types::{Digest, Id};
use crucible_walk::Capacity;

/// A run's baseline and best scores, once they exist.
pub(crate) type Scores = (Option<f64>, Option<f64>);

/// What a judge is asked to read.
#[derive(Clone, Debug)]
pub struct Request {
    pub digest: Digest,
    /// What `baseline` tasks are graded against.
    pub base: Option<Digest>,
    pub purpose: Purpose,
    pub iter: u32,
    /// Set by a caller that would ask for the same reading again after a crash.
    pub id: Option<Id>,
    pub scores: Scores,
    pub traceparent: Option<String>,
}

impl Request {
    pub fn new(digest: Digest, base: Option<Digest>, purpose: Purpose) -> Self {
        Self { digest, base, purpose, iter: 0, id: None, scores: (None, None), traceparent: None }
    }
}

/// The user's part of a substrate's capacity.
#[derive(Clone, Debug)]
pub struct Settings {
    pub caps: Vec<String>,
    /// Overrides the substrate's own.
    pub max_inflight: Option<usize>,
    pub transport_retries: u32,
}

impl Settings {
    pub fn capacity(&self, substrate: &Substrate) -> Capacity {
        Capacity {
            caps: self.caps.clone(),
            max_inflight: self.max_inflight.unwrap_or(substrate.max_inflight).max(1),
            max_gpus: substrate.max_gpus,
            one_machine: substrate.one_machine,
            transport_retries: self.transport_retries,
        }
    }
}

/// What a reading walks, and where.
pub(crate) struct Course<'a> {
    pub(crate) graph: &'a Graph,
    pub(crate) templates: &'a Templates,
    pub(crate) broker: &'a dyn Broker,
    pub(crate) settings: &'a Settings,
    pub(crate) judge: &'a JudgeSettings,
    /// The graph stands for a `measure_cmd`, whose result depends on this as well as on its job.
    pub(crate) command: Option<Digest>,
}
