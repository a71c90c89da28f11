//! Which tasks a run's candidate pays for before it is known to promise a keep.

use crate::order::LEAST_SECS;
use crate::plan::with_dependencies;
use crate::{Past, Plan};

pub(crate) struct Screen {
    /// The score, its dependencies and its guards. With a `grade_cmd`, the score needs every task.
    pub(crate) tasks: Vec<bool>,
    /// Required tasks that find more losers for each second than the score does, and so go before it.
    pub(crate) guards: Vec<usize>,
}

impl Screen {
    /// `loses` is how often a score turns out to be no better.
    pub(crate) fn new(plan: &Plan, past: &[Option<Past>], loses: f64) -> Self {
        let graph = plan.graph;
        if graph.grade_cmd.is_some() {
            return Self { tasks: vec![true; past.len()], guards: Vec::new() };
        }
        let is_score = |task: usize| graph.score_tasks.contains(&task);
        let mut tasks = with_dependencies(graph, is_score);
        let secs = |past: &Past| past.mean_secs.max(LEAST_SECS);
        let score_secs: f64 = past[graph.score_tasks.clone()].iter().flatten().map(secs).sum();
        let mut guards = Vec::new();
        for &task in &graph.topological {
            let can_go_first = graph.tasks[task].depends_on.iter().all(|&it| tasks[it] && !is_score(it));
            let is_cheaper =
                past[task].is_some_and(|past| past.failures / past.runs * score_secs > loses * secs(&past));
            if plan.gating[task] && !tasks[task] && can_go_first && is_cheaper {
                tasks[task] = true;
                guards.push(task);
            }
        }
        Self { tasks, guards }
    }
}
