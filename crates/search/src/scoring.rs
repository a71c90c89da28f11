//! What comparisons take from a verdict.

use std::ops::Range;

use crucible_manifest::{Baseline, Graph, JudgeSettings, Task};
use crucible_noise::{Rule, pair_limit};
use crucible_types::{Direction, Status, TaskReport, Verdict, geometric_mean};

#[derive(Clone, Debug)]
pub struct Scoring {
    pub(crate) direction: Direction,
    confirm_runs: Option<u32>,
    min_gain: f64,
    score_tasks: Range<usize>,
    /// The cases of the score, if it has any.
    pub(crate) cases: Vec<String>,
    /// Set if the score is a `delta` or a `ratio`.
    relative: Option<Baseline>,
    pub(crate) has_base: bool,
    /// The required tasks that see nothing of the candidate.
    self_checks: Vec<usize>,
}

/// One run of the score.
#[derive(Clone, Debug)]
pub(crate) struct Sample {
    /// The score before any `delta` or `ratio` is applied: the base's value is noisy too, and the same for both sides.
    pub(crate) value: f64,
    pub(crate) cases: Vec<f64>,
}

impl Scoring {
    /// `None` if nothing says which scores are better.
    pub fn new(graph: &Graph, judge: &JudgeSettings) -> Option<Self> {
        let score_tasks = &graph.tasks[graph.score_tasks.clone()];
        let relative = match score_tasks[0].grading.baseline {
            relative @ Some(Baseline::Delta | Baseline::Ratio) if graph.grade_cmd.is_none() => relative,
            _ => None,
        };
        let is_self_check = |task: &Task| task.required && task.inputs.as_ref().is_some_and(Vec::is_empty);
        Some(Self {
            direction: judge.direction?,
            confirm_runs: judge.confirm_runs,
            min_gain: judge.min_gain,
            score_tasks: graph.score_tasks.clone(),
            cases: score_tasks.iter().filter_map(|task| task.case.clone()).collect(),
            relative,
            has_base: graph.has_base(),
            self_checks: (0..graph.tasks.len()).filter(|&task| is_self_check(&graph.tasks[task])).collect(),
        })
    }

    pub fn direction(&self) -> Direction {
        self.direction
    }

    /// The rule for a comparison whose pairs take this long.
    pub fn rule(&self, secs_a_pair: f64) -> Rule {
        let max_pairs = pair_limit(self.confirm_runs, secs_a_pair);
        Rule { direction: self.direction, max_pairs, min_gain: self.min_gain }
    }

    pub(crate) fn believes_first_scores(&self) -> bool {
        self.confirm_runs == Some(0)
    }

    pub(crate) fn is_relative(&self) -> bool {
        self.relative.is_some()
    }

    /// A task that failed although it saw nothing of the candidate.
    pub(crate) fn failed_self_check(&self, verdict: &Verdict) -> Option<usize> {
        let has_failed = |task: &usize| verdict.detail.tasks.get(*task).is_some_and(|it| it.status == Status::Fail);
        self.self_checks.iter().copied().find(has_failed)
    }

    /// The number that comparisons use, if the verdict has a score.
    pub fn value(&self, verdict: &Verdict) -> Option<f64> {
        self.sample(verdict).map(|sample| sample.value)
    }

    pub(crate) fn sample(&self, verdict: &Verdict) -> Option<Sample> {
        let score = verdict.score?;
        let metrics = self.own_metrics(&verdict.detail.tasks);
        let value = if self.is_relative() { geometric_mean(&metrics)? } else { score };
        Some(Sample { value, cases: if metrics.len() == self.cases.len() { metrics } else { Vec::new() } })
    }

    /// The score tasks' metrics, before `baseline` is applied. Dividing by a negative base turns their order round.
    fn own_metrics(&self, tasks: &[TaskReport]) -> Vec<f64> {
        let own = |task: &TaskReport| match (task.against_base, self.relative) {
            (Some(values), Some(Baseline::Ratio)) => Some(values.own * values.base.signum()),
            (Some(values), _) => Some(values.own),
            (None, _) => task.metric,
        };
        tasks.get(self.score_tasks.clone()).unwrap_or_default().iter().filter_map(own).collect()
    }

    /// The base's own value, as a reading with these tasks found it.
    pub(crate) fn base_value(&self, tasks: &[TaskReport]) -> Option<f64> {
        let is_ratio = self.relative? == Baseline::Ratio;
        let bases = tasks.get(self.score_tasks.clone())?.iter().filter_map(|task| task.against_base);
        geometric_mean(&bases.map(|it| if is_ratio { it.base.abs() } else { it.base }).collect::<Vec<_>>())
    }

    /// A sample's value as a score.
    pub(crate) fn score(&self, value: f64, base: Option<f64>) -> f64 {
        let score = match (self.relative, base) {
            (Some(Baseline::Ratio), Some(base)) if base != 0.0 => value / base,
            (Some(Baseline::Delta), Some(base)) => value - base,
            _ => value,
        };
        score.clamp(f64::MIN, f64::MAX)
    }
}
