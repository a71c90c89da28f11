//! Resolves the tasks' names into a graph.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::path::Path;

use super::cases::{self, Instance, name_span};
use super::templates::outermost;
use crate::keys::manifest::{MeasureKeys, TaskKeys};
use crate::keys::shape::At;
use crate::manifest::{Baseline, Grading, Graph, JobKind, Task, Templates};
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
    judge_has_direction: bool,
    dir: &Path,
    report: &mut Report<'_>,
) -> Option<Graph> {
    if measure.task.is_wrong() {
        return None;
    }
    let declared = measure.task.or_default();
    let instances = cases::expand(&declared, report)?;
    let names = Names::of(&instances, report);
    let mut tasks: Vec<Task> = Vec::with_capacity(instances.len());
    // For each task, the last one found to depend on it: a repeated edge is dropped in constant time.
    let mut wanted_by = vec![usize::MAX; instances.len()];
    for (index, instance) in instances.iter().enumerate() {
        let keys = &instance.declared.value;
        let mut next = if index > instance.siblings.start {
            tasks[index - 1].clone()
        } else {
            let mut depends_on = Vec::new();
            for name in keys.depends_on.value.iter().flatten() {
                let named = names.resolve(name, || format!("task {} depends on", label(keys)), report);
                let is_new = |dependency: &usize| std::mem::replace(&mut wanted_by[*dependency], index) != index;
                depends_on.extend(named.unwrap_or_default().filter(is_new));
            }
            if jobs_are_known {
                check_job(keys, templates, report);
            }
            check_inputs(keys, templates, report);
            task(keys, depends_on, report)
        };
        next.name = instance.name.clone().unwrap_or_default();
        next.case = instance.case.map(|case| case.value.clone());
        tasks.push(next);
    }

    let topological = order::topological(&tasks);
    if topological.len() < tasks.len() {
        order::cycles(&tasks).iter().for_each(|cycle| report_cycle(cycle, &instances, report));
    }
    if let Some(first) = declared.first().filter(|_| !tasks.iter().any(|task| task.required)) {
        let span = first.value.required.span.as_ref().unwrap_or(&first.span);
        report.error_with(
            span,
            "no task is required, so every candidate would be valid",
            "remove `required = false` from at least one",
        );
    }
    let score_tasks = if measure.score_task.given() {
        named_score_task(&measure.score_task.located()?, &names, &tasks, report)?
    } else if topological.len() < tasks.len() {
        // With a cycle the order is partial, and its last task is not the one that will give the score.
        return None;
    } else {
        instances[topological.iter().copied().rfind(|&index| tasks[index].required)?].siblings.clone()
    };
    let score_keys = &instances[score_tasks.start].declared.value;
    if let Some(span) = &score_keys.baseline.span
        && score_keys.baseline.value == Some(Baseline::Delta)
        && score_keys.cases.given()
    {
        let message = format!("the score task {} has cases, so it cannot be graded by `delta`", label(score_keys));
        report.error_with(
            span,
            message,
            "its score is a geometric mean, which needs metrics above zero: use \"ratio\"",
        );
    }
    let grade_cmd = measure.grade_cmd.value.map(|command| Script::new(command, dir));
    for task in &mut tasks[score_tasks.clone()] {
        let has_direction = judge_has_direction || task.grading.direction.is_some();
        task.grading.needs_metric = has_direction && grade_cmd.is_none();
        task.grading.needs_positive = task.case.is_some();
    }
    Some(Graph { tasks, topological, score_tasks, grade_cmd })
}

/// What each name stands for: one task, or all cases of one.
struct Names<'a> {
    instances: &'a [Instance<'a>],
    index: HashMap<&'a str, (Range<usize>, &'a Span)>,
}

impl<'a> Names<'a> {
    fn of(instances: &'a [Instance<'a>], report: &mut Report<'_>) -> Self {
        let mut names = Self { instances, index: HashMap::with_capacity(instances.len()) };
        for (position, instance) in instances.iter().enumerate() {
            let (Some(bare), Some(name)) = (&instance.declared.value.name.value, &instance.name) else { continue };
            if instance.case.is_some() && position == instance.siblings.start {
                names.add(bare, instance.siblings.clone(), name_span(instance.declared), report);
            }
            names.add(name, position..position + 1, instance.span(), report);
        }
        names
    }

    fn add(&mut self, name: &'a str, tasks: Range<usize>, span: &'a Span, report: &mut Report<'_>) {
        match self.index.entry(name) {
            Entry::Vacant(place) => _ = place.insert((tasks, span)),
            Entry::Occupied(first) => {
                let help = report.first_declared(first.get().1);
                report.error_with(span, format!("duplicate task name {}", quote(name)), help);
            }
        }
    }

    /// `user` begins the message for a name that no task has.
    fn resolve(&self, name: &At<String>, user: impl Fn() -> String, report: &mut Report<'_>) -> Option<Range<usize>> {
        let found = self.index.get(name.value.as_str()).map(|(tasks, _)| tasks.clone());
        if found.is_none() {
            let spelling = |instance: &'a Instance| match name.value.ends_with(']') {
                true => instance.name.as_deref(),
                false => instance.declared.value.name.value.as_deref(),
            };
            let mut known: Vec<_> = self.instances.iter().filter_map(spelling).collect();
            known.dedup();
            let message = format!("{} unknown task {}", user(), quote(&name.value));
            report.unresolved(&name.span, message, &name.value, known.into_iter());
        }
        found
    }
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

fn check_inputs(keys: &TaskKeys, templates: &Templates, report: &mut Report<'_>) {
    let (Some(paths), Some(span)) = (&keys.inputs.value, &keys.inputs.span) else { return };
    if !paths.is_empty() && templates.build.install_cmd.is_some() {
        let message = format!("task {} lists `inputs`, but there is an `install_cmd`", label(keys));
        report.error_with(span, message, "a build can carry any file into any other, so only `inputs = []` is allowed");
    }
    for path in paths.iter().filter(|path| path.value.contains(['*', '?'])) {
        let message = format!("`inputs` takes paths, and {} is a pattern", quote(&path.value));
        report.error_with(&path.span, message, "name each file, or their folder");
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
        name: String::new(),
        case: None,
        job: keys.job.value.clone().unwrap_or_default(),
        depends_on,
        needs: needs.cloned().collect(),
        required: keys.required.value.unwrap_or(true),
        exclusive: keys.exclusive.value,
        inputs: keys
            .inputs
            .value
            .as_ref()
            .map(|paths| outermost(paths.iter().map(|path| path.value.clone()).collect())),
        exact: keys.exact.value.unwrap_or(false),
        grading,
    }
}

fn named_score_task(
    name: &At<String>,
    names: &Names<'_>,
    tasks: &[Task],
    report: &mut Report<'_>,
) -> Option<Range<usize>> {
    let named = names.resolve(name, || "`score_task` names".to_owned(), report)?;
    if !tasks[named.start].required {
        let help = "the score comes from a required task; remove `required = false` from it, or name another";
        report.error_with(&name.span, format!("`score_task` names the advisory task {}", quote(&name.value)), help);
    }
    Some(named)
}

fn report_cycle(cycle: &[usize], instances: &[Instance], report: &mut Report<'_>) {
    let mut path: Vec<String> =
        cycle.iter().chain(cycle.first()).map(|&index| label(&instances[index].declared.value)).collect();
    if path.len() > LONGEST_SHOWN_CYCLE {
        let middle = LONGEST_SHOWN_CYCLE / 2..path.len() - LONGEST_SHOWN_CYCLE / 2;
        path.splice(middle.clone(), [format!("({} more)", middle.len())]);
    }
    let (first, second) = (instances[cycle[0]].declared, &instances[cycle[1 % cycle.len()]]);
    let names_second =
        |name: &&At<String>| [&second.name, &second.declared.value.name.value].contains(&&Some(name.value.clone()));
    let edge = first.value.depends_on.value.iter().flatten().find(names_second);
    let span = edge.map_or(&first.span, |edge| &edge.span);
    report.error_with(
        span,
        format!("dependency cycle: {}", path.join(" -> ")),
        "each of these depends on the next; remove one such edge",
    );
}
