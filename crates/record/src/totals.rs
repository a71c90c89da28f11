//! A run's figures, as a fold of its events. The engine, `status` and the page all use this one, so they agree.

use std::collections::BTreeMap;

use crucible_types::{Digest, TaskTime};
use serde::{Deserialize, Serialize};

use crate::{Decision, Event, RunWaiting, TurnResult};

/// Before any turn has reported a cost, one that never does is charged this share of what it was allowed, or these
/// dollars if there was no limit.
const FIRST_ESTIMATE_SHARE: f64 = 0.1;
const FIRST_ESTIMATE_USD: f64 = 1.0;
/// No estimate is more than this share of what the turn was allowed, so that none uses up a budget.
const MOST_ESTIMATE_SHARE: f64 = 0.5;

/// The task time that an event accounts for. Every attempt counts, whether it measured anything or not.
pub fn task_time(event: &Event) -> TaskTime {
    match event {
        Event::TaskResult(result) | Event::CommandResult(result) => {
            TaskTime { spent: result.secs.max(0.0), ..TaskTime::default() }
        }
        Event::Verdict(reached) => TaskTime { spent: 0.0, ..reached.verdict.time },
        _ => TaskTime::default(),
    }
}

/// All but the task time, which the log's index sums with [`task_time`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    /// The median of the baseline's fresh runs, or else its first score.
    pub baseline: Option<f64>,
    pub best: Option<f64>,
    /// The iteration that holds the best score, and its digest.
    pub incumbent: Option<(u32, Digest)>,
    pub agent: AgentSpend,
    /// Set until the next turn starts.
    pub waiting: Option<RunWaiting>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AgentSpend {
    pub secs: f64,
    pub tokens: Option<u64>,
    /// The dollars that turns reported.
    pub reported_usd: f64,
    /// How many turns never reported a cost.
    pub unpriced_turns: u32,
    /// What those are charged, if their program reports costs at all.
    pub estimated_usd: f64,
    /// How many turns reported a cost above zero, and how long they took.
    paid_turns: u32,
    paid_secs: f64,
    /// The turns in flight, by iteration.
    open: BTreeMap<u32, Allowance>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Allowance {
    usd: Option<f64>,
    priced: bool,
}

impl Totals {
    pub fn apply(&mut self, event: &Event) {
        match event {
            Event::TurnStarted(turn) => {
                self.waiting = None;
                let priced = turn.priced || turn.max_cost.is_some();
                self.agent.open.insert(turn.iter, Allowance { usd: turn.max_cost, priced });
            }
            Event::TurnResult(turn) => self.agent.close(turn),
            Event::RunWaiting(waiting) => self.waiting = Some(waiting.clone()),
            Event::RunResumed(_) | Event::Shutdown(_) => {
                self.waiting = None;
                for allowance in std::mem::take(&mut self.agent.open).into_values() {
                    self.agent.charge_estimate(allowance, 0.0);
                }
            }
            Event::Row(ended) => {
                let row = &ended.row;
                if row.decision == Decision::Baseline {
                    self.baseline = row.score;
                }
                if matches!(row.decision, Decision::Baseline | Decision::Keep) {
                    self.best = row.score;
                    self.incumbent = row.digest.map(|digest| (row.iter, digest));
                }
                if row.baseline_score.is_some() {
                    self.baseline = row.baseline_score;
                    if matches!(self.incumbent, Some((0, _))) {
                        self.best = row.baseline_score;
                    }
                }
            }
            _ => {}
        }
    }
}

impl AgentSpend {
    /// The iterations whose turns are in flight.
    pub fn open_turns(&self) -> impl ExactSizeIterator<Item = u32> {
        self.open.keys().copied()
    }

    /// What is spent, with estimates, and what the turns in flight may still spend.
    pub fn committed_usd(&self) -> f64 {
        self.reported_usd + self.estimated_usd + self.open.values().filter_map(|turn| turn.usd).sum::<f64>()
    }

    /// The mean cost of the turns that reported one.
    pub fn usual_usd(&self) -> Option<f64> {
        (self.paid_turns > 0).then(|| self.reported_usd / f64::from(self.paid_turns))
    }

    fn close(&mut self, turn: &TurnResult) {
        self.secs += turn.secs.max(0.0);
        for tokens in [turn.input_tokens, turn.output_tokens].into_iter().flatten() {
            self.tokens = Some(self.tokens.unwrap_or(0).saturating_add(tokens));
        }
        match (turn.cost_usd, self.open.remove(&turn.iter)) {
            (Some(cost), _) if cost > 0.0 => {
                self.reported_usd += cost;
                self.paid_turns += 1;
                self.paid_secs += turn.secs.max(0.0);
            }
            (None, Some(allowance)) => self.charge_estimate(allowance, turn.secs),
            _ => {}
        }
    }

    /// The usual cost, and more in proportion if the turn took longer than usual.
    fn charge_estimate(&mut self, allowance: Allowance, secs: f64) {
        self.unpriced_turns += 1;
        if !allowance.priced {
            return;
        }
        let estimate = match self.usual_usd() {
            Some(usual) if self.paid_secs > 0.0 => usual.max(self.reported_usd * secs / self.paid_secs),
            Some(usual) => usual,
            None => allowance.usd.map_or(FIRST_ESTIMATE_USD, |usd| usd * FIRST_ESTIMATE_SHARE),
        };
        self.estimated_usd += allowance.usd.map_or(estimate, |usd| estimate.min(usd * MOST_ESTIMATE_SHARE));
    }
}
