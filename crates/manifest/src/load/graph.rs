//! Resolves the tasks' names into a graph.

use std::collections::HashMap;
use std::path::Path;

use crate::keys::manifest::{MeasureKeys, TaskKeys};
use crate::keys::shape::At;
use crate::manifest::{Grading, Graph, JobKind, Task, Templates};
use crate::order;
use crate::report::{Report, Span, quote};
use crate::script::Script;

/// A longer cycle is shown by its two ends.
const LONGEST_SHOWN_CYCLE: usize = 40;

/// `None` when there are no tasks, or none that could give the score.
pub(super) fn graph(
    measure: MeasureKeys,
    templates: &Templates,
    jobs_are_known: bool,
    dir: &Path,
    report: &mut Report<'_>,
) -> Option<Graph> {
    if measure.task.is_wrong() {
        return None;
    }
    let declared = measure.task.or_default();
    let names = Names::of(&declared, report);
    let mut tasks = Vec::with_capacity(declared.len());
    // For each task, the last one found to depend on it: a repeated edge is dropped in constant time.
    let mut wanted_by = vec![usize::MAX; declared.len()];
    for (index, At { value: keys, .. }) in declared.iter().enumerate() {
        let depends_on = keys.depends_on.value.iter().flatten();
        let depends_on =
            depends_on.filter_map(|name| names.resolve(name, || format!("task {} depends on", label(keys)), report));
        let depends_on =
            depends_on.filter(|&dependency| std::mem::replace(&mut wanted_by[dependency], index) != index).collect();
        if jobs_are_known {
            check_job(keys, templates, report);
        }
        tasks.push(task(keys, depends_on, report));
    }

    let topological = order::topological(&tasks);
    if topological.len() < tasks.len() {
        order::cycles(&tasks).iter().for_each(|cycle| report_cycle(cycle, &declared, report));
    }
    if let Some(first) = declared.first().filter(|_| !tasks.iter().any(|task| task.required)) {
        let span = first.value.required.span.as_ref().unwrap_or(&first.span);
        report.error_with(
            span,
            "no task is required, so every candidate would be valid",
            "remove `required = false` from at least one",
        );
    }
    let score_task = if measure.score_task.given() {
        named_score_task(&measure.score_task.located()?, &names, &tasks, report)?
    } else {
        // With a cycle the order is partial, and its last task is not the one that will give the score.
        topological
            .iter()
            .copied()
            .rfind(|&index| tasks[index].required)
            .filter(|_| topological.len() == tasks.len())?
    };
    let grade_cmd = measure.grade_cmd.value.map(|command| Script::new(command, dir));
    Some(Graph { tasks, topological, score_task, grade_cmd })
}

struct Names<'a> {
    declared: &'a [At<TaskKeys>],
    index: HashMap<&'a str, usize>,
}

impl<'a> Names<'a> {
    fn of(declared: &'a [At<TaskKeys>], report: &mut Report<'_>) -> Self {
        let mut index = HashMap::with_capacity(declared.len());
        for (position, task) in declared.iter().enumerate() {
            let Some(name) = task.value.name.value.as_deref() else { continue };
            let first = *index.entry(name).or_insert(position);
            if first != position {
                let help = report.first_declared(name_span(&declared[first]));
                report.error_with(name_span(task), format!("duplicate task name {}", quote(name)), help);
            }
        }
        Self { declared, index }
    }

    /// `user` begins the message for a name that no task has.
    fn resolve(&self, name: &At<String>, user: impl Fn() -> String, report: &mut Report<'_>) -> Option<usize> {
        let found = self.index.get(name.value.as_str()).copied();
        if found.is_none() {
            let known = self.declared.iter().filter_map(|task| task.value.name.value.as_deref());
            report.unresolved(
                &name.span,
                format!("{} unknown task {}", user(), quote(&name.value)),
                &name.value,
                known,
            );
        }
        found
    }
}

fn name_span(task: &At<TaskKeys>) -> &Span {
    task.value.name.span.as_ref().unwrap_or(&task.span)
}

fn label(keys: &TaskKeys) -> String {
    keys.name.value.as_deref().map_or_else(|| "(unnamed)".to_owned(), quote)
}

fn check_job(keys: &TaskKeys, templates: &Templates, report: &mut Report<'_>) {
    let (Some(job), Some(span)) = (&keys.job.value, &keys.job.span) else { return };
    let Some(template) = templates.job.get(job) else {
        let message = format!("task {} names unknown job {}", label(keys), quote(job));
        return if templates.job.is_empty() {
            report.error_with(span, message, "declare it as [measure.job.NAME], with a `command`");
        } else {
            report.unresolved(span, message, job, templates.job.keys().map(String::as_str));
        };
    };
    if matches!(template.kind, JobKind::Trace { .. }) {
        let on_metric = [
            ("threshold", &keys.threshold.span),
            ("plausible", &keys.plausible.span),
            ("baseline", &keys.baseline.span),
        ];
        for (key, span) in on_metric.into_iter().filter_map(|(key, span)| Some((key, span.as_ref()?))) {
            let help = format!("job {} has kind \"trace\", and a trace has no metric", quote(job));
            report.error_with(span, format!("`{key}` can have no effect on task {}", label(keys)), help);
        }
    }
}

fn task(keys: &TaskKeys, depends_on: Vec<usize>, report: &mut Report<'_>) -> Task {
    if let Some(span) = keys.threshold.span.as_ref().filter(|_| !keys.direction.given()) {
        let help =
            "add `direction = \"lower\"` to pass at or below it, or `direction = \"higher\"` to pass at or above it";
        report.error_with(span, format!("task {} has a threshold but no direction", label(keys)), help);
    }
    let mut grading = Grading {
        threshold: keys.threshold.value,
        direction: keys.direction.value,
        plausible: keys.plausible.value,
        baseline: keys.baseline.value,
        ..Grading::default()
    };
    for (key, written) in [(&mut grading.metric_key, &keys.metric_key), (&mut grading.pass_key, &keys.pass_key)] {
        if let Some(written) = &written.value {
            key.clone_from(written);
        }
    }
    if let Some(span) =
        keys.pass_key.span.as_ref().or(keys.metric_key.span.as_ref()).filter(|_| grading.metric_key == grading.pass_key)
    {
        let message =
            format!("task {} reads both its metric and its pass key from {}", label(keys), quote(&grading.pass_key));
        report.error_with(span, message, "one is a number and the other a boolean; change `metric_key` or `pass_key`");
    }
    let needs = keys.needs.value.iter().flatten().map(|need| &need.value).filter(|need| *need != "any");
    Task {
        name: keys.name.value.clone().unwrap_or_default(),
        job: keys.job.value.clone().unwrap_or_default(),
        depends_on,
        needs: needs.cloned().collect(),
        required: keys.required.value.unwrap_or(true),
        exclusive: keys.exclusive.value,
        grading,
    }
}

fn named_score_task(name: &At<String>, names: &Names<'_>, tasks: &[Task], report: &mut Report<'_>) -> Option<usize> {
    let index = names.resolve(name, || "`score_task` names".to_owned(), report)?;
    if !tasks[index].required {
        let help = "the score comes from a required task; remove `required = false` from it, or name another";
        report.error_with(&name.span, format!("`score_task` names the advisory task {}", quote(&name.value)), help);
    }
    Some(index)
}

fn report_cycle(cycle: &[usize], declared: &[At<TaskKeys>], report: &mut Report<'_>) {
    let mut path: Vec<String> = cycle.iter().chain(cycle.first()).map(|&index| label(&declared[index].value)).collect();
    if path.len() > LONGEST_SHOWN_CYCLE {
        let middle = LONGEST_SHOWN_CYCLE / 2..path.len() - LONGEST_SHOWN_CYCLE / 2;
        path.splice(middle.clone(), [format!("({} more)", middle.len())]);
    }
    let (first, second) = (&declared[cycle[0]], &declared[cycle[1 % cycle.len()]]);
    let edge = first
        .value
        .depends_on
        .value
        .iter()
        .flatten()
        .find(|name| Some(&name.value) == second.value.name.value.as_ref());
    let span = edge.map_or(&first.span, |edge| &edge.span);
    report.error_with(
        span,
        format!("dependency cycle: {}", path.join(" -> ")),
        "each of these depends on the next; remove one such edge",
    );
}
