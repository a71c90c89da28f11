//! `[judge]`: what counts as better, and the controls that test it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::keys::manifest::{ControlKeys, JudgeKeys};
use crate::keys::shape::At;
use crate::manifest::{Control, JudgeSettings, Oracles};
use crate::report::{Report, Span, quote};

pub(super) fn settings(keys: JudgeKeys, oracles: &Oracles, repo: &Path, report: &mut Report<'_>) -> JudgeSettings {
    let score_task = match oracles {
        Oracles::Graph(graph) => Some(&graph.tasks[graph.score_tasks.start]),
        Oracles::Command(_) | Oracles::None => None,
    };
    let of_task = score_task.and_then(|task| task.grading.direction);
    if let (Some(own), Some(span), Some(task)) = (keys.direction.value, &keys.direction.span, score_task)
        && of_task.is_some_and(|other| other != own)
    {
        let message = format!(
            "[judge].direction is {}, but the score task {} has the opposite direction",
            report.written(span),
            quote(task.bare_name())
        );
        report.error_with(span, message, "change one of them, or name another task as `score_task` under [measure]");
    }
    JudgeSettings {
        direction: keys.direction.value.or(of_task),
        objective: keys.objective.value,
        frozen: keys.frozen.or_default().into_iter().map(|path| frozen(path, repo, report)).collect(),
        confirm_runs: keys.confirm_runs.value,
        min_gain: keys.min_gain.or_default(),
        controls: controls(keys.control.items(), report),
    }
}

/// A path that does not exist is fine, as that keeps an agent from creating it. A pattern would protect nothing.
fn frozen(path: At<String>, repo: &Path, report: &mut Report<'_>) -> PathBuf {
    if path.value.contains(['*', '?']) && repo.join(&path.value).symlink_metadata().is_err() {
        let message = format!("`frozen` takes paths, and {} is a pattern", quote(&path.value));
        report.error_with(&path.span, message, "name each file, or their folder");
    }
    path.value.into()
}

fn controls(declared: Vec<ControlKeys>, report: &mut Report<'_>) -> Vec<Control> {
    let mut seen = HashMap::<String, Span>::new();
    let control = |keys: ControlKeys| {
        let At { value: name, span } = keys.name.located()?;
        let first = seen.entry(name.clone()).or_insert(span.clone());
        if *first != span {
            let help = report.first_declared(first);
            report.error_with(&span, format!("duplicate control name {}", quote(&name)), help);
        }
        Some(Control { name, cmd: keys.cmd.value?, expect: keys.expect.value? })
    };
    declared.into_iter().filter_map(control).collect()
}
