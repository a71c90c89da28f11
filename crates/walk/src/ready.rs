//! The tasks that could start, in the order in which they are offered to the pool.

use std::collections::{BTreeMap, BTreeSet};

use crucible_pool::Demand;

/// The more urgent first. Nothing starts while something of a more urgent class is ready, even if that must wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Urgency {
    /// Its job may be running already, so it is attached to even after a short-circuit.
    InFlight,
    Gating,
    Advisory,
}

#[derive(Default)]
pub(crate) struct Ready {
    /// Ranks and tasks. There are few kinds of demand, so finding the first task that fits never scans the tasks.
    queues: BTreeMap<(Urgency, Demand), BTreeSet<(usize, usize)>>,
}

impl Ready {
    pub(crate) fn push(&mut self, task: usize, urgency: Urgency, demand: Demand, rank: usize) {
        self.queues.entry((urgency, demand)).or_default().insert((rank, task));
    }

    /// The queue of the best task that fits.
    fn best(&self, fits: impl Fn(Demand) -> bool) -> Option<(Urgency, Demand)> {
        let urgency = self.queues.keys().next()?.0;
        let eligible = self.queues.iter().filter(|((class, demand), _)| *class == urgency && fits(*demand));
        eligible.min_by_key(|(_, queue)| queue.first()).map(|(key, _)| *key)
    }

    /// Takes the best task that fits.
    pub(crate) fn take(&mut self, fits: impl Fn(Demand) -> bool) -> Option<usize> {
        let key = self.best(fits)?;
        let queue = self.queues.get_mut(&key)?;
        let (_, task) = queue.pop_first()?;
        if queue.is_empty() {
            self.queues.remove(&key);
        }
        Some(task)
    }

    /// What the best task needs.
    pub(crate) fn demand(&self) -> Option<Demand> {
        self.best(|_| true).map(|(_, demand)| demand)
    }

    /// Forgets every waiting task that `keep` does not spare.
    pub(crate) fn retain(&mut self, keep: impl Fn(Urgency) -> bool) {
        self.queues.retain(|(urgency, _), _| keep(*urgency));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.queues.is_empty()
    }
}
