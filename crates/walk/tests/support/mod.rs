//! Graphs, and a simulated substrate to walk them on.

#![allow(dead_code, unreachable_pub)]

use std::collections::BTreeMap;

use crucible_manifest::{Grading, Graph, JobTemplate, Task, Templates};
use crucible_types::{Digest, End, Id, Measurement, Out, Verdict};
use crucible_walk::{Action, BuildOutcome, Capacity, Input, Outcome, Side, Walk, Work, fold};

/// Task `n` is named `tn`, and uses job `0`, which has no GPU; jobs `1` and `2` have that many.
pub fn task(index: usize, depends_on: &[usize]) -> Task {
    Task {
        name: format!("t{index}"),
        job: "0".into(),
        depends_on: depends_on.to_vec(),
        needs: Vec::new(),
        required: true,
        exclusive: Some(false),
        grading: Grading::default(),
    }
}

/// Dependencies must come before their dependents. The last required task gives the score.
pub fn graph(tasks: Vec<Task>) -> Graph {
    let score_task = tasks.iter().rposition(|task| task.required).unwrap();
    Graph { topological: (0..tasks.len()).collect(), score_task, tasks, grade_cmd: None }
}

pub fn templates() -> Templates {
    let job = |gpus: u32| (gpus.to_string(), JobTemplate { gpus, ..JobTemplate::default() });
    Templates { job: BTreeMap::from([0, 1, 2].map(job)), ..Templates::default() }
}

pub fn capacity(max_inflight: usize) -> Capacity {
    Capacity { caps: vec!["any".into()], max_inflight, max_gpus: 2, one_machine: true, transport_retries: 2 }
}

pub fn measured(exit: i32, out: &str) -> Measurement {
    Measurement { end: End::Exit(exit), out: Out::from_bytes(out.as_bytes()), secs: 1.0 }
}

/// What the simulated substrate saw, in order.
#[derive(Clone, Debug, PartialEq)]
pub enum Seen {
    Started(Work, u32),
    Ended(Work),
}

pub struct Walked {
    pub verdict: Verdict,
    pub seen: Vec<Seen>,
    pub finished_at: f64,
}

impl Walked {
    pub fn started(&self) -> Vec<(usize, Side)> {
        let task =
            |seen: &Seen| if let Seen::Started(Work::Task(task, side), _) = seen { Some((*task, *side)) } else { None };
        self.seen.iter().filter_map(task).collect()
    }

    pub fn statuses(&self) -> String {
        self.verdict.detail.tasks.iter().map(|task| task.status.as_str()).collect::<Vec<_>>().join(" ")
    }
}

/// `job` gives each attempt's duration and its measurement, or `None` for a transport failure. Builds succeed at once.
pub fn simulate(walk: &mut Walk, mut job: impl FnMut(usize, Side, u32) -> (f64, Option<Measurement>)) -> Walked {
    let (mut now, mut seen, mut agenda) = (0.0, Vec::new(), Vec::<(f64, Input)>::new());
    loop {
        while let Some(action) = walk.next_action() {
            agenda.push(match action {
                Action::Delay(work, delay) => (now + delay.as_secs_f64(), Input::Due(work)),
                Action::Start { work, attempt } => {
                    seen.push(Seen::Started(work, attempt));
                    let id = Id(seen.len() as u64);
                    match work {
                        Work::Build(side) => (now, Input::Built(side, BuildOutcome::Ready)),
                        Work::Task(task, side) => {
                            let (secs, result) = job(task, side, attempt);
                            let outcome =
                                result.map_or(Outcome::Transport(id, "evicted".into()), |it| Outcome::Measured(id, it));
                            (now + secs, Input::Finished(task, side, outcome))
                        }
                    }
                }
            });
        }
        if walk.is_done() {
            assert!(agenda.iter().all(|(_, input)| matches!(input, Input::Due(_))), "done with work in flight");
            let past = vec![None; walk.plan().graph.tasks.len()];
            return Walked { verdict: fold(walk, Digest::of(""), &past).verdict, seen, finished_at: now };
        }
        let next = (0..agenda.len()).min_by(|&a, &b| agenda[a].0.total_cmp(&agenda[b].0)).expect("the walk is stuck");
        let input;
        (now, input) = agenda.remove(next);
        match &input {
            Input::Built(side, _) => seen.push(Seen::Ended(Work::Build(*side))),
            Input::Finished(task, side, _) => seen.push(Seen::Ended(Work::Task(*task, *side))),
            _ => {}
        }
        walk.handle(input);
    }
}
