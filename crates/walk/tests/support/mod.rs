//! Graphs, and a simulated substrate to walk them on.

#![allow(dead_code, unreachable_pub)]

use std::collections::BTreeMap;

use crucible_manifest::{Graph, JobTemplate, Task, Templates};
use crucible_pool::Pool;
use crucible_types::{Digest, End, Id, Measurement, Out, Verdict};
use crucible_walk::{Action, BuildOutcome, Capacity, Input, Outcome, Side, Walk, Work, fold};

/// Task `n` is named `tn`, and uses job `0`, which has no GPU; jobs `1` and `2` have that many.
pub fn task(index: usize, depends_on: &[usize]) -> Task {
    Task { depends_on: depends_on.to_vec(), exclusive: Some(false), ..Task::new(&format!("t{index}"), "0") }
}

/// Dependencies must come before their dependents. The last required task gives the score.
pub fn graph(tasks: Vec<Task>) -> Graph {
    let score_task = tasks.iter().rposition(|task| task.required).unwrap();
    Graph { topological: (0..tasks.len()).collect(), score_tasks: score_task..score_task + 1, tasks, grade_cmd: None }
}

pub fn templates() -> Templates {
    let job = |gpus: u32| (gpus.to_string(), JobTemplate { gpus, ..JobTemplate::default() });
    Templates { job: BTreeMap::from([0, 1, 2].map(job)), ..Templates::default() }
}

pub fn capacity(max_inflight: usize) -> Capacity {
    Capacity {
        caps: vec!["any".into()],
        max_inflight,
        max_gpus: 2,
        one_machine: true,
        transport_retries: 2,
        confirm_runs: None,
    }
}

pub fn measured(exit: i32, out: &str) -> Measurement {
    Measurement { end: End::Exit(exit), out: Out::from_bytes(out.as_bytes()), secs: 1.0 }
}

/// What the simulated substrate saw, in order.
#[derive(Clone, Debug, PartialEq)]
pub enum Seen {
    Started(Work, u32),
    Ended(Work),
    Screened,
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
pub fn simulate(walk: &mut Walk, job: impl FnMut(usize, Side, u32) -> (f64, Option<Measurement>)) -> Walked {
    simulate_told(walk, Input::Finish, job)
}

/// `answer` is what the walk is told if it stops at the score.
pub fn simulate_told(
    walk: &mut Walk,
    answer: Input,
    mut job: impl FnMut(usize, Side, u32) -> (f64, Option<Measurement>),
) -> Walked {
    let mut pool = Pool::default();
    let (mut now, mut seen, mut agenda) = (0.0, Vec::new(), Vec::<(f64, Input)>::new());
    loop {
        while let Some(action) = walk.next_action(&mut pool.round()) {
            let next = match action {
                Action::Screened => {
                    seen.push(Seen::Screened);
                    (now, answer.clone())
                }
                Action::Cancel => {
                    for (due, input) in &mut agenda {
                        if let Input::Finished(_, _, outcome @ (Outcome::Measured(..) | Outcome::Transport(..))) = input
                        {
                            *outcome = Outcome::Cancelled(Id(0), 0.5);
                            *due = now;
                        }
                    }
                    continue;
                }
                Action::Delay(work, delay) => (now + delay.as_secs_f64(), Input::Due(work)),
                Action::Start { work, attempt, .. } => {
                    seen.push(Seen::Started(work, attempt));
                    let id = Id(seen.len() as u64);
                    match work {
                        Work::Build(side) => (now, Input::Built(side, BuildOutcome::Ready(Default::default()))),
                        Work::Task(task, side) => {
                            let (secs, result) = job(task, side, attempt);
                            let outcome =
                                result.map_or(Outcome::Transport(id, "evicted".into()), |it| Outcome::Measured(id, it));
                            (now + secs, Input::Finished(task, side, outcome))
                        }
                    }
                }
            };
            agenda.push(next);
        }
        if walk.is_done() {
            assert!(agenda.iter().all(|(_, input)| matches!(input, Input::Due(_))), "done with work in flight");
            return Walked { verdict: fold(walk, Digest::of("")).verdict, seen, finished_at: now };
        }
        let next = (0..agenda.len()).min_by(|&a, &b| agenda[a].0.total_cmp(&agenda[b].0)).expect("the walk is stuck");
        let input;
        (now, input) = agenda.remove(next);
        let ended = match &input {
            Input::Built(side, _) => Some(Work::Build(*side)),
            Input::Finished(task, side, _) => Some(Work::Task(*task, *side)),
            _ => None,
        };
        if let Some(work) = ended {
            pool.release(walk.plan().demand(work));
            seen.push(Seen::Ended(work));
        }
        walk.handle(input);
    }
}
