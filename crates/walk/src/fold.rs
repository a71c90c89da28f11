//! Folds a walk into its verdict.

use crucible_manifest::Graph;
use crucible_types::{Digest, Status, TaskReport, Validity, Verdict, geometric_mean};

use crate::task::{State, Unmeasured};
use crate::vetting::Vetting;
use crate::walker::Halt;
use crate::{Scope, Walk};

/// The default fold, with what the driver needs to go on.
pub struct Folded {
    pub verdict: Verdict,
    /// Inconclusive only because this reading did not run some required task.
    pub unfinished: bool,
}

/// For a walk that is not done, the verdict that it will have if nothing more fails.
pub fn fold(walk: &Walk, digest: Digest) -> Folded {
    let graph = walk.plan.graph;
    let reports: Vec<_> = (0..graph.tasks.len()).map(|task| walk.report(task)).collect();
    let counted = if walk.scope.skips_dependencies() { &walk.decisive } else { &walk.plan.gating };
    let gating = || graph.topological.iter().copied().filter(|&task| counted[task]);
    let blame = |validity, task: usize| Verdict {
        log: reports[task].id,
        ..Verdict::new(validity, digest, format!("{}: {}", reports[task].task, reports[task].note))
    };
    let inconclusive = |note: &str| Verdict::new(Validity::Inconclusive, digest, note.to_owned());
    let failed = gating().find(|&task| reports[task].status == Status::Fail);
    // A task that was asked for by name counts even if it is advisory: without it, the user got no answer.
    let asked = matches!(walk.scope, Scope::Only(_));
    let stranded =
        |&task: &usize| reports[task].status == Status::Transport || matches!(walk.tasks[task].state, State::NoBase(_));
    let open = gating().find(|&task| reports[task].status != Status::Pass);
    // A `grade_cmd` would take a task that was dropped for one that has nothing to say.
    let is_whole = open.is_none()
        && walk.vetting == Vetting::Settled
        && (graph.grade_cmd.is_none() || !matches!(walk.halt, Some(Halt::Dropped(_))));

    let mut unfinished = false;
    let mut verdict = match (&walk.halt, failed) {
        (Some(Halt::BuildFailed(note)), _) => Verdict::new(Validity::Invalid, digest, note.clone()),
        (Some(Halt::ShortCircuit(task)), _) if asked && stranded(task) => blame(Validity::Inconclusive, *task),
        (_, Some(task)) => blame(Validity::Invalid, task),
        (Some(Halt::Aborted(note)), _) if asked || !is_whole => inconclusive(note),
        (Some(Halt::Truncated(note)), _) => inconclusive(note),
        _ if is_whole || !walk.is_done() => walk.valid(digest),
        (Some(Halt::Dropped(reason)), _) => {
            unfinished = true;
            inconclusive(reason)
        }
        _ => match gating().find(stranded) {
            Some(task) => blame(Validity::Inconclusive, task),
            None => {
                unfinished = true;
                inconclusive(&format!("{} has no result yet", reports[open.unwrap_or_default()].task))
            }
        },
    };
    let is_decided = !verdict.is_inconclusive() || matches!(walk.halt, Some(Halt::Dropped(_)));
    for (report, past) in reports.iter().zip(&walk.past) {
        if report.status == Status::Blocked && is_decided {
            verdict.time.avoided += past.map_or(0.0, |past| (past.mean_secs - report.secs).max(0.0));
        } else if report.cached {
            verdict.time.cached += report.secs;
        }
    }
    verdict.detail.tasks = reports;
    Folded { verdict, unfinished }
}

/// The inconclusive verdict of a reading that could not begin.
pub fn unmeasured(graph: &Graph, digest: Digest, note: String) -> Verdict {
    let mut verdict = Verdict::new(Validity::Inconclusive, digest, note);
    verdict.detail.tasks = (0..graph.tasks.len()).map(|task| blank_report(graph, task)).collect();
    verdict
}

fn blank_report(graph: &Graph, index: usize) -> TaskReport {
    let task = &graph.tasks[index];
    TaskReport { required: task.required, ..TaskReport::blocked(task.name.clone(), task.job.clone()) }
}

impl Walk<'_> {
    fn valid(&self, digest: Digest) -> Verdict {
        let cases = &self.tasks[self.plan.graph.score_tasks.clone()];
        let grades = || cases.iter().map(|task| task.answer.as_ref().map(|(_, grade)| grade));
        let metrics: Option<Vec<f64>> = grades().map(|grade| grade?.metric).collect();
        let mut rested_on = self.score_rests_on().into_iter().enumerate().filter(|(_, rests)| *rests);
        Verdict {
            score: metrics.and_then(|metrics| geometric_mean(&metrics)),
            solved: grades().all(|grade| grade.is_some_and(|grade| grade.solved)),
            exact: rested_on.all(|(task, _)| !self.is_noisy(task)),
            tied: self.plan.graph.grade_cmd.is_none() && cases.iter().all(|task| task.known.tied),
            ..Verdict::new(Validity::Valid, digest, String::new())
        }
    }

    /// A task as it stands. One that is still open reads as if the walk had ended here.
    pub fn report(&self, index: usize) -> TaskReport {
        let (graph, task) = (self.plan.graph, &self.tasks[index]);
        let mut report = TaskReport { attempt: task.attempts[0], ..blank_report(graph, index) };
        match (&task.state, &task.answer, &task.unmeasured) {
            (State::Passed | State::Failed | State::Unclear, Some((record, grade)), _) => {
                report.status = match task.state {
                    State::Unclear if self.halt.is_some() => Status::Blocked,
                    State::Failed => Status::Fail,
                    _ => Status::Pass,
                };
                report.metric = grade.metric;
                report.against_base = grade.against_base;
                report.note = grade.note.clone();
                report.id = Some(record.id);
                report.attempt = record.attempt;
                report.secs = record.seen.secs;
                report.cached = task.attempts[0] == 0;
                report.flaky = task.is_flaky(&self.plan);
            }
            (.., Some(Unmeasured::Transport(id, cause))) => {
                report.status = Status::Transport;
                report.id = Some(*id);
                report.note = cause.clone();
            }
            (.., Some(Unmeasured::Cancelled(id, secs))) => {
                report.id = Some(*id);
                report.secs = *secs;
                report.note = self.cancellation();
            }
            (State::Unrunnable, ..) => {
                report.status = if report.required { Status::Truncated } else { Status::Skipped };
                report.note = self.plan.lack(index).map(|lack| lack.to_string()).unwrap_or_default();
            }
            (State::NoBase(reason), ..) => report.note = format!("the base has no usable value: {reason}"),
            (State::Blocked(upstream), ..) if !matches!(self.halt, Some(Halt::Aborted(_))) => {
                report.note = format!("{} did not pass", graph.tasks[*upstream].name);
            }
            _ => report.note = self.why_halted().map_or("not run".into(), |why| format!("not started: {why}")),
        }
        report
    }

    /// The note of an attempt that the walk cancelled.
    pub fn cancellation(&self) -> String {
        format!("cancelled: {}", self.why_halted().unwrap_or_default())
    }

    fn why_halted(&self) -> Option<String> {
        Some(match self.halt.as_ref()? {
            Halt::Truncated(_) => "the graph is truncated".into(),
            Halt::BuildFailed(_) => "the build failed".into(),
            Halt::Aborted(_) => "the reading was cut short".into(),
            Halt::ShortCircuit(cause) => format!("{} did not pass", self.plan.graph.tasks[*cause].name),
            Halt::Dropped(reason) => reason.clone(),
        })
    }
}
