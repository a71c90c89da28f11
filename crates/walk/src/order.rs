//! Chooses among ready tasks, from how long each takes and how often it fails. No verdict depends on it.

use std::collections::BTreeSet;

use crate::Plan;

/// Up to this many gating tasks, the best order is found exactly, over all subsets.
const EXACT_TASKS: usize = 12;
/// Differences below this are the machine's noise, and should not reorder anything.
pub(crate) const LEAST_SECS: f64 = 0.01;

/// A task's recent runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Past {
    pub runs: f64,
    pub failures: f64,
    pub mean_secs: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    /// There is nothing to go by.
    Declared,
    /// Slots are scarce: reach a failure at the least expected cost.
    FailFirst,
    /// The reading will probably run everything: start the longest chain first.
    CriticalPath,
}

#[derive(Clone, Debug)]
pub struct Order {
    pub strategy: Strategy,
    /// Of two ready tasks, the one with the lower rank starts first.
    pub rank: Vec<usize>,
}

struct Estimate {
    secs: f64,
    fails: f64,
}

impl Order {
    pub fn new(plan: &Plan, past: &[Option<Past>]) -> Self {
        let strategy = strategy(plan, past);
        let mut sequence: Vec<usize> = (0..past.len()).collect();
        let mut descending = |key: &[f64]| sequence.sort_by(|&a, &b| key[b].total_cmp(&key[a]));
        match strategy {
            Strategy::Declared => {}
            Strategy::CriticalPath => descending(&longest_chains(plan, &estimates(past))),
            Strategy::FailFirst => {
                let estimates = estimates(past);
                let gating: Vec<usize> = (0..past.len()).filter(|&task| plan.gating[task]).collect();
                if gating.len() <= EXACT_TASKS {
                    sequence.retain(|&task| !plan.gating[task]);
                    sequence.splice(..0, cheapest_sequence(plan, &gating, &estimates));
                } else {
                    descending(&best_yields(plan, &estimates));
                }
            }
        }
        let mut rank = vec![0; past.len()];
        sequence.into_iter().enumerate().for_each(|(place, task)| rank[task] = place);
        Self { strategy, rank }
    }

    /// The runnable tasks as they would start if they ran one at a time and all passed.
    pub fn sequence(&self, plan: &Plan) -> Vec<usize> {
        let mut unmet: Vec<usize> = plan.graph.tasks.iter().map(|task| task.depends_on.len()).collect();
        let queued = |task: usize| plan.lacks[task].is_none().then(|| (!plan.gating[task], self.rank[task], task));
        let mut ready: BTreeSet<_> = (0..unmet.len()).filter(|&task| unmet[task] == 0).filter_map(queued).collect();
        let take_next = || {
            let (.., task) = ready.pop_first()?;
            for &next in &plan.dependents[task] {
                unmet[next] -= 1;
                ready.extend(queued(next).filter(|_| unmet[next] == 0));
            }
            Some(task)
        };
        std::iter::from_fn(take_next).collect()
    }
}

fn strategy(plan: &Plan, past: &[Option<Past>]) -> Strategy {
    let gating = || (0..past.len()).filter(|&task| plan.gating[task]);
    let passes: f64 = gating().filter_map(|task| past[task]).map(|past| 1.0 - past.failures / past.runs).product();
    let least_gpus = gating().map(|task| plan.shared_gpus(task)).min().unwrap_or(0);
    let one_slot = plan.capacity.max_inflight == 1 || least_gpus.saturating_mul(2) > plan.capacity.max_gpus;
    if past.iter().all(Option::is_none) || (one_slot && passes == 1.0) {
        Strategy::Declared
    } else if one_slot || passes < 0.5 {
        Strategy::FailFirst
    } else {
        Strategy::CriticalPath
    }
}

/// Each failure rate is drawn towards the graph's own, so that a few runs prove little and no task looks infallible.
fn estimates(past: &[Option<Past>]) -> Vec<Estimate> {
    let known = || past.iter().flatten();
    let usual_secs = known().map(|past| past.mean_secs).sum::<f64>() / known().count() as f64;
    let usual_rate =
        (known().map(|past| past.failures).sum::<f64>() + 0.5) / (known().map(|past| past.runs).sum::<f64>() + 1.0);
    let estimate = |past: &Option<Past>| {
        let Past { runs, failures, mean_secs } =
            past.unwrap_or(Past { runs: 0.0, failures: 0.0, mean_secs: usual_secs });
        Estimate { secs: mean_secs.max(LEAST_SECS), fails: (failures + 2.0 * usual_rate) / (runs + 2.0) }
    };
    past.iter().map(estimate).collect()
}

/// For each task, the time from its start to the end of the longest chain that it heads.
fn longest_chains(plan: &Plan, estimates: &[Estimate]) -> Vec<f64> {
    let mut chain = vec![0.0; estimates.len()];
    for &task in plan.graph.topological.iter().rev() {
        let runnable = plan.dependents[task].iter().filter(|&&next| plan.lacks[next].is_none());
        chain[task] = estimates[task].secs + runnable.map(|&next| chain[next]).fold(0.0, f64::max);
    }
    chain
}

/// For each task, the most failures per second of any chain that it heads: a slow, sound task may guard a quick, shaky one.
fn best_yields(plan: &Plan, estimates: &[Estimate]) -> Vec<f64> {
    let mut best: Vec<(f64, f64)> = estimates.iter().map(|own| (own.fails, own.secs)).collect();
    for &task in plan.graph.topological.iter().rev() {
        let Estimate { secs, fails } = estimates[task];
        for &next in plan.dependents[task].iter().filter(|&&next| plan.gating[next]) {
            let both = (fails + (1.0 - fails) * best[next].0, secs + (1.0 - fails) * best[next].1);
            if both.0 / both.1 > best[task].0 / best[task].1 {
                best[task] = both;
            }
        }
    }
    best.into_iter().map(|(fails, secs)| fails / secs).collect()
}

/// The order of `tasks` with the least expected time until one fails or all have passed.
fn cheapest_sequence(plan: &Plan, tasks: &[usize], estimates: &[Estimate]) -> Vec<usize> {
    let bit = |task: &usize| tasks.binary_search(task).map_or(0, |place| 1_usize << place);
    let needs: Vec<usize> = tasks.iter().map(|&task| plan.graph.tasks[task].depends_on.iter().map(bit).sum()).collect();
    let all = (1 << tasks.len()) - 1;
    // For each set of tasks that have passed: the expected cost of the rest, and the best one to run next.
    let mut best = vec![(f64::INFINITY, 0); all + 1];
    best[all].0 = 0.0;
    for done in (0..all).rev() {
        for next in (0..tasks.len()).filter(|next| done & 1 << next == 0 && needs[*next] & !done == 0) {
            let Estimate { secs, fails } = estimates[tasks[next]];
            let cost = secs + (1.0 - fails) * best[done | 1 << next].0;
            // A tie, to within rounding, goes to the earlier declaration.
            if cost < best[done].0 * (1.0 - 1e-9) {
                best[done] = (cost, next);
            }
        }
    }
    let mut done = 0;
    let take_next = |_| {
        let next = best[done].1;
        done |= 1 << next;
        tasks[next]
    };
    (0..tasks.len()).map(take_next).collect()
}
