//! The walk's promises, over random graphs, outcomes, caches and completion orders.

mod support;

use crucible_manifest::{Graph, JobKind};
use crucible_types::{Id, Status};
use crucible_walk::{Capacity, Known, Observation, Past, Plan, Record, Scope, Side, Walk, Work};
use fastrand::Rng;
use support::{Seen, Walked, capacity, graph, measured, simulate, task, templates};

const CASES: u64 = 1000;
const IN_A_RUN: Scope = Scope::Candidate { loses: 0.1 };

/// A graph, and how each of its tasks will behave.
struct Case {
    graph: Graph,
    fails: Vec<bool>,
    /// So many attempts end in transport first.
    transports: Vec<u32>,
    cached: Vec<bool>,
}

impl Case {
    fn random(rng: &mut Rng, with_transport: bool) -> Self {
        let count = rng.usize(1..=16);
        let (density, trouble) = (rng.f64() * 0.5, rng.f64() * 0.3);
        let mut tasks = Vec::new();
        for index in 0..count {
            let depends_on: Vec<usize> = (0..index).filter(|_| rng.f64() < density).collect();
            let mut task = task(index, &depends_on);
            task.required = index == 0 || rng.f64() < 0.6;
            task.job = [0, 0, 1, 2][rng.usize(..4)].to_string();
            task.exclusive = [None, None, Some(true), Some(false)][rng.usize(..4)];
            task.needs.extend((rng.f64() < 0.03).then(|| "absent".to_owned()));
            tasks.push(task);
        }
        let mut each = |chance: f64| (0..count).map(|_| rng.f64() < chance).collect::<Vec<_>>();
        let (fails, cached, shaky) = (each(trouble), each(trouble), each(if with_transport { 0.2 } else { 0.0 }));
        let transports = shaky.into_iter().map(|shaky| if shaky { rng.u32(1..=3) } else { 0 }).collect();
        Self { graph: graph(tasks), fails, transports, cached }
    }

    fn record(&self, task: usize) -> Record {
        let measurement = measured(self.fails[task].into(), r#"{"metric": 1}"#);
        let seen = Observation::of(&measurement, &JobKind::Metrics, &self.graph.tasks[task].grading);
        Record {
            id: Id(0),
            attempt: 1,
            seen,
            same_limits: true,
            passed_then: !self.fails[task],
            this_reading: false,
            rerun: false,
        }
    }

    /// With random durations and a random history, and so in a random order.
    fn walk(&self, rng: &mut Rng, capacity: Capacity, scope: Scope, cached: &[bool]) -> Walked {
        let templates = templates();
        let plan = Plan::new(&self.graph, &templates, capacity);
        let past = |_| rng.bool().then(|| Past { runs: 10.0, failures: rng.f64() * 3.0, mean_secs: rng.f64() });
        let past = (0..cached.len()).map(past).collect();
        let known = |task: usize| Known {
            records: cached[task].then(|| self.record(task)).into_iter().collect(),
            ..Known::default()
        };
        let mut walk = Walk::new(plan.into(), past, scope, (0..cached.len()).map(known).collect());
        simulate(&mut walk, |task, _, attempt| {
            let result =
                (attempt > self.transports[task]).then(|| measured(self.fails[task].into(), r#"{"metric": 1}"#));
            (rng.f64() * 3.0, result)
        })
    }

    /// The definition, with no scheduling in it.
    fn would_pass(&self, task: usize) -> bool {
        let own = &self.graph.tasks[task];
        let measurable = self.cached[task] || self.transports[task] < 3;
        measurable && !self.fails[task] && own.needs.is_empty() && own.depends_on.iter().all(|&it| self.would_pass(it))
    }

    fn depends(&self, task: usize, on: usize) -> bool {
        task == on || self.graph.tasks[task].depends_on.iter().any(|&it| self.depends(it, on))
    }

    fn gates(&self, task: usize) -> bool {
        (0..self.fails.len()).any(|other| self.graph.tasks[other].required && self.depends(other, task))
    }
}

fn for_cases(with_transport: bool, check: impl Fn(&Case, &mut Rng, u64)) {
    for seed in 0..CASES {
        let mut rng = Rng::with_seed(seed);
        check(&Case::random(&mut rng, with_transport), &mut rng, seed);
    }
}

#[test]
fn validity_depends_on_neither_order_nor_slots() {
    for_cases(true, |case, rng, seed| {
        let valid = (0..case.fails.len()).all(|task| !case.graph.tasks[task].required || case.would_pass(task));
        for (slots, scope) in [(1, Scope::Missing), (16, Scope::Missing), (1, IN_A_RUN), (2, IN_A_RUN), (16, IN_A_RUN)]
        {
            let verdict = case.walk(rng, capacity(slots), scope, &case.cached).verdict;
            assert_eq!((verdict.is_valid(), verdict.score.is_some()), (valid, valid), "seed {seed}");
            let blamed = |task: usize| case.gates(task) && verdict.detail.tasks[task].status == Status::Fail;
            assert_eq!(verdict.validity.as_str() == "invalid", (0..case.fails.len()).any(blamed), "seed {seed}");
            for (task, report) in verdict.detail.tasks.iter().enumerate() {
                let passed = report.status == Status::Pass;
                assert!(
                    if valid { passed == case.would_pass(task) } else { !passed || case.would_pass(task) },
                    "seed {seed}"
                );
            }
        }
    });
}

#[test]
fn every_start_is_allowed() {
    for_cases(true, |case, rng, seed| {
        let (slots, tasks) = (rng.usize(1..5), &case.graph.tasks);
        let walked = case.walk(rng, capacity(slots), Scope::Missing, &case.cached);
        let alone = |task: usize| tasks[task].exclusive.unwrap_or(case.graph.score_tasks.contains(&task));
        let (mut running, mut attempts, mut built, mut doomed) = (Vec::new(), vec![0; tasks.len()], false, false);
        for seen in &walked.seen {
            match *seen {
                Seen::Started(Work::Task(task, _), attempt) => {
                    let done =
                        |&it: &usize| case.would_pass(it) && (case.cached[it] || attempts[it] > case.transports[it]);
                    assert!(built && !doomed && !case.cached[task], "seed {seed}");
                    assert!(tasks[task].depends_on.iter().all(|it| done(it) && !running.contains(it)), "seed {seed}");
                    assert_eq!(attempt, attempts[task] + 1, "seed {seed}");
                    assert!(
                        attempt <= 3 && attempts[task] <= case.transports[task],
                        "only transport is retried; seed {seed}"
                    );
                    attempts[task] = attempt;
                    running.push(task);
                    let gpus: u32 = running.iter().map(|&it| tasks[it].job.parse::<u32>().unwrap()).sum();
                    assert!(running.len() <= slots && gpus <= 2, "seed {seed}");
                    assert!(running.len() == 1 || !running.iter().any(|&it| alone(it)), "seed {seed}");
                }
                Seen::Ended(Work::Task(task, _)) => {
                    running.retain(|&it| it != task);
                    let lost =
                        if attempts[task] > case.transports[task] { case.fails[task] } else { attempts[task] == 3 };
                    doomed |= lost && case.gates(task);
                }
                Seen::Started(Work::Build(_), _) | Seen::Screened => {}
                Seen::Ended(Work::Build(_)) => built = true,
            }
        }
        if walked.verdict.note.starts_with("truncated") {
            assert_eq!(walked.seen, [], "seed {seed}");
        }
    });
}

#[test]
fn with_room_for_all_a_reading_takes_its_longest_chain() {
    for_cases(false, |case, rng, seed| {
        let tasks = case.graph.tasks.iter().enumerate().map(|(index, it)| task(index, &it.depends_on)).collect();
        let (graph, templates) = (graph(tasks), templates());
        let secs: Vec<f64> = graph.tasks.iter().map(|_| f64::from(rng.u32(1..100))).collect();
        let mut ends: Vec<f64> = Vec::new();
        for (task, secs) in graph.tasks.iter().zip(&secs) {
            ends.push(secs + task.depends_on.iter().map(|&it| ends[it]).fold(0.0, f64::max));
        }
        let plan = Plan::new(&graph, &templates, capacity(16));
        let mut walk =
            Walk::new(plan.into(), vec![None; secs.len()], Scope::Missing, vec![Known::default(); secs.len()]);
        let walked = simulate(&mut walk, |task, _, _| (secs[task], Some(measured(0, "{}"))));
        assert_eq!(walked.finished_at, ends.into_iter().fold(0.0, f64::max), "seed {seed}");
    });
}

#[test]
fn advisory_work_waits_for_required_work() {
    for_cases(false, |case, rng, seed| {
        let walked = case.walk(rng, capacity(1), Scope::Missing, &case.cached);
        let gating: Vec<bool> = walked.started().into_iter().map(|(task, _)| case.gates(task)).collect();
        assert!(gating.is_sorted_by(|earlier, later| earlier >= later), "seed {seed}");
    });
}

#[test]
fn a_second_reading_runs_nothing_and_agrees() {
    for_cases(false, |case, rng, seed| {
        let first = case.walk(rng, capacity(3), Scope::Missing, &case.cached);
        let mut cached = case.cached.clone();
        first.started().into_iter().for_each(|(task, _)| cached[task] = true);
        let second = case.walk(rng, capacity(3), Scope::Missing, &cached);
        assert_eq!(
            (&second.seen, second.verdict.validity.as_str()),
            (&vec![], first.verdict.validity.as_str()),
            "seed {seed}"
        );
    });
}

#[test]
fn a_regrade_runs_its_task_and_what_that_lacks() {
    for_cases(false, |case, rng, seed| {
        let target = rng.usize(..case.fails.len());
        let walked = case.walk(rng, capacity(2), Scope::Only(target..target + 1), &case.cached);
        for (task, side) in walked.started() {
            assert!(side == Side::Candidate && case.depends(target, task), "seed {seed}");
            assert!(task == target || !case.cached[task], "seed {seed}");
        }
        let own = &case.graph.tasks[target];
        let can_run = own.needs.is_empty() && own.depends_on.iter().all(|&it| case.would_pass(it));
        let ran = walked.started().contains(&(target, Side::Candidate));
        assert_eq!(ran, can_run && !walked.verdict.note.starts_with("truncated"), "seed {seed}");
    });
}

#[test]
fn a_deep_chain_needs_no_stack() {
    let graph = graph((0..20_000).map(|index: usize| task(index, index.checked_sub(1).as_slice())).collect());
    let case = Case { graph, fails: vec![false; 20_000], transports: vec![0; 20_000], cached: vec![true; 20_000] };
    let mut rng = Rng::with_seed(1);
    assert!(case.walk(&mut rng, capacity(1), Scope::Missing, &case.cached).verdict.is_valid());
    assert_eq!(case.walk(&mut rng, capacity(1), Scope::Fresh, &case.cached).started().len(), 20_000);
}
