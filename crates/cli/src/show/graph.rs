//! The task graph as a tree: each task under the last of its dependencies, with the others named beside it.

use std::fmt;

use crucible_manifest::{Baseline, JobKind, Task};
use crucible_types::{Direction, Figure};
use crucible_walk::{Order, Past, Plan, Strategy};

use super::table::{Table, cell, plain};
use super::{BAD, DIM, GOOD, WARY, duration};

/// Deeper tasks are indented no further.
const MOST_DEPTH: usize = 10;
const LISTED_IN_ORDER: usize = 20;

pub(crate) fn draw(plan: &Plan) -> Table<4> {
    let graph = plan.graph;
    let mut place = vec![0; graph.tasks.len()];
    graph.topological.iter().enumerate().for_each(|(at, &task)| place[task] = at);
    let parent = |task: usize| graph.tasks[task].depends_on.iter().copied().max_by_key(|&dependency| place[dependency]);
    let mut children = vec![Vec::new(); graph.tasks.len()];
    let mut pending = Vec::new();
    for &task in graph.topological.iter().rev() {
        match parent(task) {
            Some(parent) => children[parent].push(task),
            None => pending.push((task, Vec::new())),
        }
    }
    let mut rows = Vec::new();
    // Each pending task carries, for every level above it, whether that level has more to come.
    while let Some((index, trail)) = pending.pop() {
        let stroke = |(level, more): (usize, &bool)| match (level + 1 == trail.len(), more) {
            (true, true) => "├─ ",
            (true, false) => "└─ ",
            (false, true) => "│  ",
            (false, false) => "   ",
        };
        let task = &graph.tasks[index];
        let drawn = (trail.len() < MOST_DEPTH).then(|| parent(index)).flatten();
        let others: Vec<_> = task
            .depends_on
            .iter()
            .filter(|&&it| Some(it) != drawn)
            .map(|&it| &*graph.tasks[it].name)
            .take(12)
            .collect();
        let mut facts = facts(plan, index, task);
        facts.extend((!others.is_empty()).then(|| format!("after {}", others.join(", "))));
        let (state, why) = match plan.lack(index) {
            None => (cell("runnable", GOOD), String::new()),
            Some(lack) if task.required => (cell("truncated", BAD), lack.to_string()),
            Some(lack) => (cell("skipped", WARY), lack.to_string()),
        };
        let name = trail.iter().enumerate().map(stroke).collect::<String>() + &task.name;
        rows.push([plain(name), state, cell(facts.join(", "), DIM), plain(why)]);
        let above = &trail[..trail.len().min(MOST_DEPTH - 1)];
        pending.extend(
            children[index].iter().enumerate().map(|(from_last, &child)| (child, [above, &[from_last > 0]].concat())),
        );
    }
    Table::bare(rows)
}

fn facts(plan: &Plan, index: usize, task: &Task) -> Vec<String> {
    let grading = &task.grading;
    let threshold = grading.threshold.zip(grading.direction);
    let facts = [
        plan.graph.score_tasks.contains(&index).then(|| "score".into()),
        task.exact.then(|| "exact".into()),
        (!task.required).then(|| "advisory".into()),
        threshold.map(|(limit, way)| format!("{} {}", if way == Direction::Lower { "≤" } else { "≥" }, Figure(limit))),
        grading.baseline.map(|baseline| match baseline {
            Baseline::NoNewFindings => "no new findings".into(),
            Baseline::Delta => "minus the base".into(),
            Baseline::Ratio => "over the base".into(),
        }),
        Some(plan.jobs[index].gpus)
            .filter(|&gpus| gpus > 0)
            .map(|gpus| format!("{gpus} GPU{}", if gpus == 1 { "" } else { "s" })),
        plan.is_exclusive(index).then(|| "runs alone".into()),
    ];
    facts.into_iter().flatten().collect()
}

/// Which of the ready tasks goes first, and why.
pub(crate) fn order(plan: &Plan, order: &Order, past: &[Option<Past>]) -> String {
    let why = match order.strategy {
        Strategy::Declared if past.iter().all(Option::is_none) => {
            return "order: as declared, since no task has run yet\n".into();
        }
        Strategy::Declared => {
            return "order: as declared, since one task runs at a time and none has failed yet\n".into();
        }
        Strategy::FailFirst => "the cheapest way to a failure first, since slots are scarce or most readings fail",
        Strategy::CriticalPath => "the longest chain first, since tasks run side by side and most readings pass",
    };
    let row = |(place, task): (usize, usize)| {
        let (time, fails) = past[task].map_or(("not run yet".into(), String::new()), |past| {
            (duration(past.mean_secs), format!("fails {:.0}%", 100.0 * past.failures / past.runs))
        });
        [cell((place + 1).to_string(), DIM), plain(&plan.graph.tasks[task].name), plain(time), plain(fails)]
    };
    format!(
        "order: {why}\n{}",
        Table::bare(order.sequence(plan).into_iter().take(LISTED_IN_ORDER).enumerate().map(row))
    )
}

/// What one rerun of the score costs.
pub(crate) struct Reruns<'a> {
    pub(crate) tasks: Vec<&'a str>,
    /// A `grade_cmd` makes the score, so only those of them run whose `$OUT` holds a number.
    is_graded: bool,
}

impl<'a> Reruns<'a> {
    pub(crate) fn of(plan: &Plan<'a>) -> Self {
        let (graph, is_graded) = (plan.graph, plan.graph.grade_cmd.is_some());
        let may_count = |index: usize| match is_graded {
            true => plan.lacks[index].is_none() && plan.jobs[index].kind == JobKind::Metrics,
            false => graph.score_tasks.contains(&index),
        };
        let noisy = graph.tasks.iter().enumerate().filter(|(index, task)| may_count(*index) && !task.exact);
        Self { tasks: noisy.map(|(_, task)| &*task.name).collect(), is_graded }
    }
}

impl fmt::Display for Reruns<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.tasks.is_empty() {
            return write!(f, "a rerun costs: nothing, since the score is exact");
        }
        let (listed, more) = self.tasks.split_at(self.tasks.len().min(LISTED_IN_ORDER));
        write!(f, "a rerun costs: {}", listed.join(", "))?;
        if !more.is_empty() {
            write!(f, " and {} more", more.len())?;
        }
        if self.is_graded {
            write!(f, " (each only if its $OUT holds a number)")?;
        }
        Ok(())
    }
}
