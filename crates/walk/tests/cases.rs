//! Particular walks: the cache's choices, bases and builds.

mod support;

use std::rc::Rc;

use crucible_manifest::{Baseline, Grading, Graph, JobKind};
use crucible_pool::Pool;
use crucible_types::{Digest, Id};
use crucible_walk::{Action, BuildOutcome, Input, Known, Observation, Plan, Record, Scope, Side, Walk, Work, fold};
use support::{Walked, capacity, graph, measured, simulate, task, templates};

/// Newest first: `P` is a pass and `F` a failure under today's limits, `p` and `f` under others.
fn history(letters: &str) -> Known {
    let record = |letter: char| {
        let measurement = measured(letter.eq_ignore_ascii_case(&'f').into(), r#"{"metric": 4}"#);
        let seen = Observation::of(&measurement, &JobKind::Metrics, &Grading::default());
        Record {
            id: Id(0),
            attempt: 1,
            seen,
            same_limits: letter.is_uppercase(),
            passed_then: letter.eq_ignore_ascii_case(&'p'),
            this_reading: false,
            rerun: false,
        }
    };
    Known { records: letters.chars().map(record).collect(), ..Known::default() }
}

/// The candidate's metric is 6; the base writes `base_out`, or always ends in transport.
fn walk(graph: &Graph, scope: Scope, known: Vec<Known>, base_out: Option<&str>) -> Walked {
    let templates = templates();
    let plan = Plan::new(graph, &templates, capacity(1));
    simulate(&mut Walk::new(plan.into(), vec![None; known.len()], scope, known), |_, side, _| {
        (1.0, if side == Side::Base { base_out } else { Some(r#"{"metric": 6}"#) }.map(|out| measured(0, out)))
    })
}

#[test]
fn which_record_is_served() {
    let graph = graph(vec![task(0, &[])]);
    for (scope, letters, expected) in [
        (Scope::Missing, "p", "pass cached"),
        (Scope::Missing, "F", "fail cached"),
        (Scope::Missing, "f", "pass"),
        (Scope::Missing, "fp", "pass"),
        (Scope::Missing, "fF", "fail cached"),
        (Scope::Missing, "FP", "fail cached flaky"),
        (Scope::Missing, "PF", "pass cached flaky"),
        (Scope::Missing, "Pf", "pass cached"),
        (Scope::NotPassed, "P", "pass cached"),
        (Scope::NotPassed, "FP", "pass flaky"),
        (Scope::Fresh, "P", "pass"),
    ] {
        let report = walk(&graph, scope.clone(), vec![history(letters)], None).verdict.detail.tasks.remove(0);
        let marks = [(report.cached, " cached"), (report.flaky, " flaky")].map(|(on, mark)| if on { mark } else { "" });
        assert_eq!(format!("{}{}", report.status.as_str(), marks.concat()), expected, "{scope:?} {letters}");
    }
}

#[test]
fn a_recorded_failure_spares_its_dependencies() {
    let graph = graph(vec![task(0, &[]), task(1, &[0])]);
    let walked = walk(&graph, Scope::Missing, vec![history(""), history("F")], None);
    assert_eq!(
        (walked.statuses().as_str(), walked.verdict.validity.as_str(), walked.seen.len()),
        ("blocked fail", "invalid", 0)
    );
}

#[test]
fn a_job_in_flight_is_attached_to_even_after_a_short_circuit() {
    let graph = graph(vec![task(0, &[]), task(1, &[]), task(2, &[])]);
    let known = vec![history("F"), history(""), Known { in_flight: true, ..Known::default() }];
    assert_eq!(walk(&graph, Scope::Missing, known, None).statuses(), "fail blocked pass");
}

#[test]
fn the_base_runs_once_and_only_for_its_task() {
    let mut graph = graph(vec![task(0, &[]), task(1, &[0])]);
    graph.tasks[1].grading.baseline = Some(Baseline::Ratio);
    let unknown = || vec![Known::default(); 2];

    let walked = walk(&graph, Scope::Missing, unknown(), Some(r#"{"metric": 3, "pass": false}"#));
    assert_eq!(walked.started(), [(0, Side::Candidate), (1, Side::Base), (1, Side::Candidate)]);
    assert_eq!(walked.verdict.score, Some(2.0));

    let known = vec![history("P"), Known { base: history("P").records, ..Known::default() }];
    let walked = walk(&graph, Scope::Missing, known, None);
    assert_eq!((walked.started(), walked.verdict.score), (vec![(1, Side::Candidate)], Some(1.5)));

    for useless in [Some(r#"{"metric": 0}"#), Some("{}"), Some("oops"), None] {
        let walked = walk(&graph, Scope::Missing, unknown(), useless);
        assert_eq!((walked.statuses().as_str(), walked.verdict.validity.as_str()), ("pass blocked", "inconclusive"));
        assert!(walked.verdict.note.contains("the base has no usable value"));
    }
}

#[test]
fn a_failed_build_is_the_candidates_fault_and_a_lost_one_is_not() {
    let (graph, templates) = (graph(vec![task(0, &[])]), templates());
    let plan = Rc::new(Plan::new(&graph, &templates, capacity(1)));
    for (outcome, attempts, word) in [
        (BuildOutcome::Failed("oops".into()), 1, "invalid"),
        (BuildOutcome::Transport("oops".into()), 3, "inconclusive"),
    ] {
        let mut walk = Walk::new(plan.clone(), vec![None], Scope::Missing, vec![Known::default()]);
        let mut started = 0;
        while let Some(action) = walk.next_action(&mut Pool::default().round()) {
            walk.handle(match action {
                Action::Delay(work, _) => Input::Due(work),
                Action::Cancel | Action::Screened => panic!("{action:?}"),
                Action::Start { work, attempt, .. } => {
                    assert_eq!((work, attempt), (Work::Build(Side::Candidate), started + 1));
                    started = attempt;
                    Input::Built(Side::Candidate, outcome.clone())
                }
            });
        }
        let verdict = fold(&walk, Digest::of("")).verdict;
        assert_eq!((walk.is_done(), started, verdict.validity.as_str()), (true, attempts, word));
        assert!(verdict.note.contains("oops"));
    }
}
