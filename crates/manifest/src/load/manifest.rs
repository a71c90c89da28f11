//! Puts a manifest together from its tables.

use std::mem::take;
use std::path::Path;

use toml::Spanned;
use toml::de::DeValue;

use super::cases::MAX_TASKS;
use super::folders::Folders;
use super::templates::{check_reference_paths, templates};
use super::{agent, graph, judge, warnings};
use crate::diagnostics::Diagnostics;
use crate::keys::home_of;
use crate::keys::manifest::{JudgeKeys, ManifestKeys, MeasureKeys};
use crate::keys::shape::{Item, Shape};
use crate::manifest::{Manifest, Oracles, Templates};
use crate::report::Report;
use crate::script::Script;
use crate::source;

/// What the caller will do with the manifest, which decides what it can do without.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Measure,
    Stored,
    Broker,
}

impl Manifest {
    pub fn load(path: &Path) -> Result<Self, Diagnostics> {
        assemble(source::read(path)?, path, Purpose::Measure)
    }

    /// Reads `text` as if it were the file at `path`.
    pub fn parse(text: &str, path: &Path) -> Result<Self, Diagnostics> {
        source::within_limit(path, text.len())?;
        assemble(source::unix_text(text), path, Purpose::Measure)
    }

    /// For work on stored digests, such as a regrade: the candidate and the reference folder may be gone, and `agent`
    /// is left out.
    pub fn load_for_stored(path: &Path) -> Result<Self, Diagnostics> {
        assemble(source::read(path)?, path, Purpose::Stored)
    }

    /// For a broker: job templates are enough, the candidate may be elsewhere, and `agent` is left out.
    pub fn load_for_broker(path: &Path) -> Result<Self, Diagnostics> {
        assemble(source::read(path)?, path, Purpose::Broker)
    }
}

fn assemble(text: String, named: &Path, purpose: Purpose) -> Result<Manifest, Diagnostics> {
    let (dir, path) = source::locate(named)?;
    let mut report = Report::new(named.display().to_string(), &text, home_of);
    let keys = read_keys(&text, &mut report);
    let readable = keys.is_some();
    let keys = keys.unwrap_or_default();
    let judge_is_known = readable && !keys.judge.is_wrong() && !keys.measure.is_wrong();
    let (mut judge, mut measure) = (keys.judge.or_default(), keys.measure.or_default());

    let mut folders = Folders { dir: &dir, report: &mut report };
    let repo = folders.candidate(keys.repo.or_default().path, purpose == Purpose::Measure);
    let reference_dir = folders.reference(take(&mut measure.reference_dir), &repo, purpose != Purpose::Stored);

    let jobs_are_known = !measure.job.is_wrong();
    if purpose != Purpose::Stored {
        check_reference_paths(&measure, reference_dir.as_deref(), &mut report);
    }
    let templates = templates(&mut measure, &mut report);
    if judge_is_known {
        one_kind_of_judge(&judge, &measure, &templates, purpose, &mut report);
    }
    let graph = graph::graph(measure, &templates, jobs_are_known, judge.direction.given(), &dir, &mut report);
    let oracles = match (graph, judge.measure_cmd.value.take()) {
        (Some(graph), _) => Oracles::Graph(graph),
        (None, Some(command)) => Oracles::Command(Script::new(command, &repo)),
        (None, None) => Oracles::None,
    };
    let judge = judge::settings(judge, &oracles, &repo, &mut report);
    let mut warnings = Vec::new();
    let agent_files = keys.agent.value.as_ref().map(|keys| agent::files(keys, &dir)).unwrap_or_default();
    let agent = keys.agent.located().filter(|_| purpose == Purpose::Measure);
    let agent = agent.and_then(|keys| agent::settings(keys, &dir, &mut warnings, &mut report));
    report.finish(())?;

    let mut manifest =
        Manifest { path, dir, text, repo, reference_dir, judge, agent, agent_files, templates, oracles, warnings };
    manifest.warnings.extend(warnings::of(&manifest));
    Ok(manifest)
}

fn read_keys(text: &str, report: &mut Report<'_>) -> Option<ManifestKeys> {
    let document = source::parse(text, report)?;
    let tasks = document.get_ref().get("measure").and_then(|measure| measure.get_ref().get("task"));
    let tasks: &[Spanned<DeValue<'_>>] = tasks.and_then(|tasks| tasks.get_ref().as_array()).map_or(&[], |tasks| tasks);
    if let Some(first_too_many) = tasks.get(MAX_TASKS) {
        report.error(&first_too_many.span(), format!("{} tasks are more than the limit of 20,000", tasks.len()));
        return None;
    }
    ManifestKeys::read(Item { key: "manifest", value: &document }, report)
}

fn one_kind_of_judge(
    judge: &JudgeKeys,
    measure: &MeasureKeys,
    templates: &Templates,
    purpose: Purpose,
    report: &mut Report<'_>,
) {
    let has_tasks = measure.task.is_wrong() || measure.task.value.as_ref().is_some_and(|tasks| !tasks.is_empty());
    match (&judge.measure_cmd.span, has_tasks) {
        (Some(span), true) => report.error_with(
            span,
            "both `measure_cmd` and tasks are declared",
            "keep one: `measure_cmd` judges by a single command, [[measure.task]] by a graph",
        ),
        (Some(_), false) => {
            if let Some(span) = &measure.grade_cmd.span {
                report.error_with(span, "`grade_cmd` has no tasks to grade", "`measure_cmd` prints the verdict itself");
            }
        }
        (None, false) if purpose != Purpose::Broker => report.error_with(
            &(0..0),
            "there is nothing to measure: neither tasks nor `measure_cmd` are declared",
            "add a [[measure.task]], or `measure_cmd` under [judge]",
        ),
        (None, false) if templates.job.is_empty() && !measure.job.is_wrong() => {
            report.error_with(
                &(0..0),
                "a broker needs a job template to run",
                "add a [measure.job.NAME] with a `command`",
            );
        }
        (None, _) => {}
    }
}
