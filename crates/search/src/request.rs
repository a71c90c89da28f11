//! What a reading is asked.

use crucible_record::Purpose;
use crucible_types::{Digest, Id};
use crucible_walk::{Rerun, Scope};

/// A run's baseline and best scores, as a `measure_cmd` is told them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Scores {
    pub baseline: Option<f64>,
    pub best: Option<f64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    /// A caller that asks again after a crash gives the same one, and then pays for nothing twice.
    pub id: Id,
    pub digest: Digest,
    /// What `baseline` tasks are graded against.
    pub base: Option<Digest>,
    /// What the log calls it.
    pub purpose: Purpose,
    pub scope: Scope,
    pub iter: u32,
    pub scores: Scores,
    /// The candidate that it is held against.
    pub rival: Option<Digest>,
    /// The same for both readings of a pair.
    pub pair: Option<Id>,
    /// The candidate is invalid if its build leaves code for the harness to run where the base's does not.
    pub vets_build: bool,
}

impl Request {
    /// The whole graph, with the cache.
    pub fn measure(id: Id, digest: Digest, base: Option<Digest>) -> Self {
        let (purpose, scope) = (Purpose::Measure, Scope::Missing);
        Self {
            id,
            digest,
            base,
            purpose,
            scope,
            iter: 0,
            scores: Scores::default(),
            rival: None,
            pair: None,
            vets_build: false,
        }
    }

    /// Another look at the same digest, which `label` tells from the others that follow from this one.
    pub fn again(&self, label: impl serde::Serialize, scope: Scope) -> Self {
        Self { id: Id::derived(&(self.id, label)), purpose: Purpose::Rerun, scope, vets_build: false, ..self.clone() }
    }

    /// What the score rests on, again.
    pub fn rerun(&self, label: impl serde::Serialize) -> Self {
        self.again(label, Scope::Rerun(Rerun::default()))
    }
}
