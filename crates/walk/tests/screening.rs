//! What a run's candidate pays for, and how pairs settle a threshold.

mod support;

use crucible_manifest::{Baseline, Graph};
use crucible_types::Direction;
use crucible_walk::{Capacity, Input, Known, Past, Plan, Scope, Side, Walk};
use support::{Walked, capacity, graph, measured, simulate_told, task, templates};

const IN_A_RUN: Scope = Scope::Candidate { loses: 0.5 };

fn dropped() -> Input {
    Input::Drop("no better".into())
}

/// Each task takes as long as its past says, or a second, and `out` gives its exit status and metric.
fn walk(
    graph: &Graph,
    capacity: Capacity,
    past: &[Option<Past>],
    (scope, answer): (Scope, Input),
    mut out: impl FnMut(usize, Side, u32) -> (i32, f64),
) -> Walked {
    let templates = templates();
    let plan = Plan::new(graph, &templates, capacity);
    let mut walk = Walk::new(plan.into(), past.to_vec(), scope, vec![Known::default(); past.len()]);
    simulate_told(&mut walk, answer, |task, side, attempt| {
        let (exit, metric) = out(task, side, attempt);
        (past[task].map_or(1.0, |past| past.mean_secs), Some(measured(exit, &format!("{{\"metric\": {metric}}}"))))
    })
}

fn tasks(walked: &Walked) -> Vec<usize> {
    walked.started().into_iter().map(|(task, _)| task).collect()
}

fn past(mean_secs: f64, failures: f64) -> Option<Past> {
    Some(Past { runs: 10.0, failures, mean_secs })
}

#[test]
fn a_dropped_candidate_pays_for_its_score_alone() {
    let mut graph = graph(vec![task(0, &[]), task(1, &[0]), task(2, &[0]), task(3, &[])]);
    graph.tasks[3].required = false;
    graph.score_tasks = 2..3;
    let walked = walk(&graph, capacity(8), &[None; 4], (IN_A_RUN, dropped()), |_, _, _| (0, 1.0));
    assert_eq!((tasks(&walked), walked.statuses().as_str()), (vec![0, 2], "pass blocked pass blocked"));
    assert_eq!(walked.verdict.detail.tasks[1].note, "not started: no better");
    let walked = walk(&graph, capacity(8), &[None; 4], (IN_A_RUN, Input::Finish), |_, _, _| (0, 1.0));
    assert_eq!((tasks(&walked), walked.verdict.score), (vec![0, 2, 1, 3], Some(1.0)));
}

#[test]
fn a_cheap_task_that_often_fails_goes_before_a_dear_score() {
    let graph = graph(vec![task(0, &[]), task(1, &[]), task(2, &[])]);
    let history = [past(1.0, 0.0), past(1.0, 3.0), past(100.0, 0.0)];
    assert_eq!(tasks(&walk(&graph, capacity(8), &history, (IN_A_RUN, dropped()), |_, _, _| (0, 1.0))), [1, 2]);
    assert_eq!(tasks(&walk(&graph, capacity(8), &history, (IN_A_RUN, dropped()), |_, _, _| (1, 1.0))), [1]);
}

#[test]
fn a_failure_cancels_its_siblings_only_in_a_run() {
    let graph = graph(vec![task(0, &[]), task(1, &[]), task(2, &[0, 1])]);
    let history = [past(1.0, 0.0), past(90.0, 0.0), None];
    let fails_first = |task, _, _| (i32::from(task == 0), 1.0);
    let walked = walk(&graph, capacity(2), &history, (IN_A_RUN, Input::Finish), fails_first);
    assert_eq!((walked.statuses().as_str(), walked.finished_at), ("fail blocked blocked", 1.0));
    let cancelled = &walked.verdict.detail.tasks[1];
    assert_eq!((cancelled.attempt, cancelled.note.as_str()), (1, "cancelled: t0 did not pass"));
    let walked = walk(&graph, capacity(2), &history, (Scope::Missing, Input::Finish), fails_first);
    assert_eq!((walked.statuses().as_str(), walked.finished_at), ("fail pass blocked", 90.0));
}

/// A guard at 1.05 times the base, and the score after it.
fn guarded() -> Graph {
    let mut graph = graph(vec![task(0, &[]), task(1, &[0])]);
    let grading = &mut graph.tasks[0].grading;
    (grading.baseline, grading.threshold, grading.direction) =
        (Some(Baseline::Ratio), Some(1.05), Some(Direction::Lower));
    graph
}

#[test]
fn pairs_overrule_an_unlucky_and_a_lucky_first_run() {
    for (first, later, statuses) in
        [(120.0, 100.0, "pass pass"), (100.0, 120.0, "fail pass"), (105.0, 105.0, "pass pass")]
    {
        let metric = |task, side, attempt| match (task, side, attempt) {
            (0, Side::Candidate, 1) => (0, first),
            (0, Side::Candidate, _) => (0, later),
            _ => (0, 100.0),
        };
        let walked = walk(&guarded(), capacity(2), &[None; 2], (Scope::Missing, Input::Finish), metric);
        assert_eq!(
            (walked.statuses().as_str(), walked.verdict.detail.tasks[0].metric),
            (statuses, Some(later / 100.0))
        );
    }
}

#[test]
fn only_a_promising_candidate_pays_to_settle_a_threshold() {
    let metric = |_, _, _| (0, 100.0);
    let walked = walk(&guarded(), capacity(2), &[None; 2], (IN_A_RUN, dropped()), metric);
    assert_eq!((tasks(&walked), walked.statuses().as_str()), (vec![0, 0, 1], "blocked pass"));
    let walked = walk(&guarded(), capacity(2), &[None; 2], (IN_A_RUN, Input::Finish), metric);
    assert_eq!((tasks(&walked).len(), walked.statuses().as_str()), (3 + 2 * 5, "pass pass"));
}

#[test]
fn an_exact_threshold_takes_no_pair_and_a_limit_leaves_it_to_the_median() {
    let mut graph = guarded();
    let swings = |_, side, attempt| (0, if side == Side::Candidate && attempt % 3 == 0 { 200.0 } else { 100.0 });
    let limited = Capacity { confirm_runs: Some(3), ..capacity(1) };
    let walked = walk(&graph, limited, &[None; 2], (Scope::Missing, Input::Finish), swings);
    assert_eq!((tasks(&walked).len(), walked.statuses().as_str()), (3 + 2 * 3, "pass pass"));
    graph.tasks[0].exact = true;
    assert_eq!(tasks(&walk(&graph, capacity(1), &[None; 2], (Scope::Missing, Input::Finish), swings)), [0, 0, 1]);
}

#[test]
fn a_pair_in_which_the_base_fails_is_void() {
    for (failing, word) in [(2..4, "valid"), (2..99, "inconclusive")] {
        let out = |_, side, attempt| (i32::from(side == Side::Base && failing.contains(&attempt)), 100.0);
        let walked = walk(&guarded(), capacity(1), &[None; 2], (Scope::Missing, Input::Finish), out);
        assert_eq!(walked.verdict.validity.as_str(), word);
    }
}
