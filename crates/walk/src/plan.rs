//! What can run where: the runnable set, truncation, and what each task asks of the substrate.

use std::fmt;

use crucible_manifest::{Graph, JobTemplate, Templates};
use crucible_pool::{Demand, Limits};
use crucible_types::Measurement;

use crate::{Observation, Work};

/// What a reading may use.
#[derive(Clone, Debug)]
pub struct Capacity {
    pub caps: Vec<String>,
    pub max_inflight: usize,
    pub max_gpus: u32,
    /// Jobs share one machine's GPUs, and can disturb each other's timings.
    pub one_machine: bool,
    pub transport_retries: u32,
    pub confirm_runs: Option<u32>,
}

impl Capacity {
    pub fn limits(&self) -> Limits {
        Limits { slots: self.max_inflight, machine_gpus: self.one_machine.then_some(self.max_gpus) }
    }
}

/// Why a task cannot run here.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lack {
    Caps(Vec<String>),
    Gpus {
        wanted: u32,
        offered: u32,
    },
    /// It depends on this task, which lacks something itself.
    Upstream(usize),
}

/// A graph on a substrate. Tasks are named by their index in the graph.
pub struct Plan<'a> {
    pub graph: &'a Graph,
    pub capacity: Capacity,
    pub jobs: Vec<&'a JobTemplate>,
    pub lacks: Vec<Option<Lack>>,
    pub dependents: Vec<Vec<usize>>,
    /// Required, or needed by a task that is.
    pub gating: Vec<bool>,
}

impl<'a> Plan<'a> {
    pub fn new(graph: &'a Graph, templates: &'a Templates, capacity: Capacity) -> Self {
        let jobs: Vec<_> = graph.tasks.iter().map(|task| &templates.job[&task.job]).collect();
        let mut lacks = vec![None; jobs.len()];
        let mut dependents = vec![Vec::new(); jobs.len()];
        for &index in &graph.topological {
            let task = &graph.tasks[index];
            let missing: Vec<_> = task.needs.iter().filter(|cap| !capacity.caps.contains(cap)).cloned().collect();
            lacks[index] = if !missing.is_empty() {
                Some(Lack::Caps(missing))
            } else if jobs[index].gpus > capacity.max_gpus {
                Some(Lack::Gpus { wanted: jobs[index].gpus, offered: capacity.max_gpus })
            } else {
                task.depends_on.iter().find_map(|&dependency| match lacks[dependency].as_ref()? {
                    Lack::Upstream(root) => Some(Lack::Upstream(*root)),
                    _ => Some(Lack::Upstream(dependency)),
                })
            };
            task.depends_on.iter().for_each(|&dependency| dependents[dependency].push(index));
        }
        let gating = with_dependencies(graph, |index| graph.tasks[index].required);
        Self { graph, capacity, jobs, lacks, dependents, gating }
    }

    pub fn is_exclusive(&self, task: usize) -> bool {
        self.capacity.one_machine && self.graph.tasks[task].exclusive.unwrap_or(self.graph.score_tasks.contains(&task))
    }

    pub fn demand(&self, work: Work) -> Demand {
        match work {
            Work::Build(_) => Demand::BUILD,
            Work::Task(task, _) => Demand::job(self.shared_gpus(task), self.is_exclusive(task)),
        }
    }

    /// What grading needs of one of the task's measurements.
    pub fn observe(&self, task: usize, measurement: &Measurement) -> Observation {
        let mut seen = Observation::of(measurement, &self.jobs[task].kind, &self.graph.tasks[task].grading);
        if self.graph.grade_cmd.is_some() {
            seen.numbers = crate::observe::numbers(&measurement.out);
        }
        seen
    }

    /// The GPUs that the task takes from those that all jobs share.
    pub fn shared_gpus(&self, task: usize) -> u32 {
        if self.capacity.one_machine { self.jobs[task].gpus } else { 0 }
    }

    /// What an unrunnable task lacks, in words.
    pub fn lack(&self, task: usize) -> Option<impl fmt::Display> {
        self.lacks[task].as_ref().map(|lack| fmt::from_fn(|f| self.describe(lack, f)))
    }

    fn describe(&self, lack: &Lack, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match lack {
            Lack::Caps(missing) => write!(f, "needs {}, which the caps lack", missing.join(" and ")),
            Lack::Gpus { wanted: 1, offered } => write!(f, "needs 1 GPU, and max_gpus is {offered}"),
            Lack::Gpus { wanted, offered } => write!(f, "needs {wanted} GPUs, and max_gpus is {offered}"),
            Lack::Upstream(root) => {
                write!(f, "depends on {}, which ", self.graph.tasks[*root].name)?;
                self.lacks[*root].as_ref().map_or(Ok(()), |lack| self.describe(lack, f))
            }
        }
    }

    /// The note of a reading that cannot be valid here, whatever the candidate.
    pub fn truncation(&self) -> Option<String> {
        let tasks = &self.graph.tasks;
        let mut required = self.graph.topological.iter().filter(|&&index| tasks[index].required);
        required.find_map(|&index| Some(format!("truncated: {} {}", tasks[index].name, self.lack(index)?)))
    }
}

/// Marks the chosen tasks and everything that they depend on.
pub(crate) fn with_dependencies(graph: &Graph, chosen: impl Fn(usize) -> bool) -> Vec<bool> {
    let mut marked: Vec<bool> = (0..graph.tasks.len()).map(chosen).collect();
    for &index in graph.topological.iter().rev() {
        if marked[index] {
            graph.tasks[index].depends_on.iter().for_each(|&dependency| marked[dependency] = true);
        }
    }
    marked
}
