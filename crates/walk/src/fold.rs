//! Folds a walk into its verdict.

use crucible_manifest::Graph;
use crucible_types::{Detail, Digest, Status, TaskReport, TaskTime, Verdict};

use crate::recall::is_flaky;
use crate::walker::{Halt, State};
use crate::{Past, Scope, Walk};

/// The default fold, with what the driver needs to go on.
pub struct Folded {
    pub verdict: Verdict,
    /// Inconclusive only because this reading was not asked to run some required task.
    pub unfinished: bool,
}

/// `past` prices the tasks that a failure spared.
pub fn fold(walk: &Walk, digest: Digest, past: &[Option<Past>]) -> Folded {
    let graph = walk.plan.graph;
    let reports: Vec<_> = (0..graph.tasks.len()).map(|task| walk.report(task)).collect();
    let gating = || graph.topological.iter().copied().filter(|&task| walk.plan.gating[task]);
    let blame = |verdict: &mut Verdict, task: usize| {
        (verdict.note, verdict.log) = (format!("{}: {}", reports[task].task, reports[task].note), reports[task].id);
    };
    let failed = gating().find(|&task| reports[task].status == Status::Fail);
    // A task that was asked for by name counts even if it is advisory: without it, the user got no answer.
    let asked = matches!(walk.scope, Scope::Only(_));
    let stranded =
        |&task: &usize| reports[task].status == Status::Transport || matches!(walk.tasks[task].state, State::NoBase(_));
    let all_passed = gating().all(|task| reports[task].status == Status::Pass);

    let mut verdict = unmeasured(None, digest, String::new());
    let mut unfinished = false;
    match (&walk.halt, failed) {
        (Some(Halt::BuildFailed(note)), _) => (verdict.inconclusive, verdict.note) = (false, note.clone()),
        (Some(Halt::ShortCircuit(task)), _) if asked && stranded(task) => blame(&mut verdict, *task),
        (_, Some(task)) => {
            verdict.inconclusive = false;
            blame(&mut verdict, task);
        }
        (Some(Halt::Aborted(note)), _) if asked || !all_passed => verdict.note = note.clone(),
        (Some(Halt::Truncated(note)), _) => verdict.note = note.clone(),
        _ if all_passed => {
            let score = walk.tasks[graph.score_task].answer.as_ref().map(|(_, grade)| grade);
            (verdict.valid, verdict.inconclusive) = (true, false);
            verdict.score = score.and_then(|grade| grade.metric);
            verdict.solved = score.is_some_and(|grade| grade.solved);
        }
        _ => match gating().find(stranded) {
            Some(task) => blame(&mut verdict, task),
            None => {
                let open = gating().find(|&task| reports[task].status != Status::Pass).unwrap_or(graph.score_task);
                (verdict.note, unfinished) = (format!("{} has no result yet", reports[open].task), true);
            }
        },
    }
    for (report, past) in reports.iter().zip(past) {
        match report.status {
            Status::Blocked if !verdict.inconclusive => verdict.time.avoided += past.map_or(0.0, |past| past.mean_secs),
            _ if report.cached => verdict.time.cached += report.secs,
            _ => {}
        }
    }
    verdict.detail.tasks = reports;
    Folded { verdict, unfinished }
}

/// The inconclusive verdict of a reading that could not begin.
pub fn unmeasured(graph: Option<&Graph>, digest: Digest, note: String) -> Verdict {
    let blocked = |graph: &Graph| (0..graph.tasks.len()).map(|task| blank_report(graph, task)).collect();
    Verdict {
        valid: false,
        score: None,
        solved: false,
        inconclusive: true,
        digest,
        note,
        isolation: None,
        substrate: None,
        image: None,
        log: None,
        time: TaskTime::default(),
        detail: Detail { tasks: graph.map(blocked).unwrap_or_default(), own: serde_json::Map::new() },
    }
}

fn blank_report(graph: &Graph, index: usize) -> TaskReport {
    let task = &graph.tasks[index];
    TaskReport {
        task: task.name.clone(),
        job: task.job.clone(),
        required: task.required,
        status: Status::Blocked,
        attempt: 0,
        metric: None,
        note: String::new(),
        secs: 0.0,
        cached: false,
        flaky: false,
        id: None,
    }
}

impl Walk<'_> {
    /// A task as it stands. One that is still open reads as if the walk had ended here.
    pub fn report(&self, index: usize) -> TaskReport {
        let (graph, task) = (self.plan.graph, &self.tasks[index]);
        let mut report = TaskReport { attempt: task.attempts[0], ..blank_report(graph, index) };
        let name = |task: &usize| &graph.tasks[*task].name;
        match (&task.state, &task.answer, &task.transport) {
            (State::Passed | State::Failed, Some((record, grade)), _) => {
                report.status = if grade.passed { Status::Pass } else { Status::Fail };
                (report.metric, report.note) = (grade.metric, grade.note.clone());
                (report.id, report.attempt, report.secs) = (Some(record.id), record.attempt, record.seen.secs);
                report.cached = task.attempts[0] == 0;
                report.flaky = is_flaky(&task.known.records, &graph.tasks[index].grading, task.base.as_ref());
            }
            (.., Some((id, cause))) => {
                (report.status, report.id, report.note) = (Status::Transport, Some(*id), cause.clone())
            }
            (State::Unrunnable, ..) => {
                report.status = if report.required { Status::Truncated } else { Status::Skipped };
                report.note = self.plan.lack(index).map(|lack| lack.to_string()).unwrap_or_default();
            }
            (State::NoBase(reason), ..) => report.note = format!("the base has no usable value: {reason}"),
            (State::Blocked(upstream), ..) if !matches!(self.halt, Some(Halt::Aborted(_))) => {
                report.note = format!("{} did not pass", name(upstream));
            }
            _ => {
                report.note = match &self.halt {
                    Some(Halt::Truncated(_)) => "not started: the graph is truncated".into(),
                    Some(Halt::BuildFailed(_)) => "not started: the build failed".into(),
                    Some(Halt::Aborted(_)) => "not started: the reading was cut short".into(),
                    Some(Halt::ShortCircuit(cause)) => format!("not started: {} did not pass", name(cause)),
                    None => "not run".into(),
                }
            }
        }
        report
    }
}
