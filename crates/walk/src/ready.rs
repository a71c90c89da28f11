//! The tasks that could start, and the slots and GPUs that they compete for.

use std::collections::{BTreeMap, BTreeSet};

use crate::Plan;

/// The more urgent first. Nothing starts while something of a more urgent class is ready, even if that must wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Urgency {
    /// Its job may be running already, so it is attached to even after a short-circuit.
    InFlight,
    Gating,
    Advisory,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Demand {
    exclusive: bool,
    gpus: u32,
}

impl Demand {
    fn of(plan: &Plan, task: usize) -> Self {
        Self { exclusive: plan.is_exclusive(task), gpus: plan.shared_gpus(task) }
    }
}

#[derive(Default)]
pub(crate) struct Ready {
    /// Ranks and tasks. There are few kinds of demand, so finding the first task that fits never scans the tasks.
    queues: BTreeMap<(Urgency, Demand), BTreeSet<(usize, usize)>>,
    running: usize,
    gpus: u32,
    exclusive: bool,
}

impl Ready {
    pub(crate) fn push(&mut self, plan: &Plan, task: usize, urgency: Urgency, rank: usize) {
        self.queues.entry((urgency, Demand::of(plan, task))).or_default().insert((rank, task));
    }

    /// Takes the best task that fits, and gives it its slot.
    pub(crate) fn take(&mut self, plan: &Plan) -> Option<usize> {
        let urgency = self.queues.keys().next()?.0;
        let fits = |demand: Demand| {
            !self.exclusive
                && self.running < if demand.exclusive { 1 } else { plan.capacity.max_inflight }
                && demand.gpus <= plan.capacity.max_gpus - self.gpus
        };
        let eligible = self.queues.iter().filter(|((class, demand), _)| *class == urgency && fits(*demand));
        let key = *eligible.min_by_key(|(_, queue)| queue.first())?.0;
        let queue = self.queues.get_mut(&key)?;
        let (_, task) = queue.pop_first()?;
        if queue.is_empty() {
            self.queues.remove(&key);
        }
        self.running += 1;
        self.gpus += key.1.gpus;
        self.exclusive = key.1.exclusive;
        Some(task)
    }

    pub(crate) fn release(&mut self, plan: &Plan, task: usize) {
        self.running -= 1;
        self.gpus -= plan.shared_gpus(task);
        self.exclusive = false;
    }

    /// Forgets every waiting task that `keep` does not spare.
    pub(crate) fn retain(&mut self, keep: impl Fn(Urgency) -> bool) {
        self.queues.retain(|(urgency, _), _| keep(*urgency));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.queues.is_empty()
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.running == 0
    }
}
