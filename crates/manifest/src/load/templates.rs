//! The build recipe and the job templates.

use std::collections::BTreeMap;
use std::mem::take;
use std::path::Path;

use crate::keys::manifest::{BuildKeys, JobKeys, Kind, MeasureKeys};
use crate::manifest::{JobKind, JobTemplate, Recipe, Templates};
use crate::report::{Report, quote};

/// Takes from `measure` all that a broker needs.
pub(crate) fn templates(measure: &mut MeasureKeys, report: &mut Report<'_>) -> Templates {
    let gpus = measure.gpus.value.unwrap_or(0);
    let mut job = BTreeMap::new();
    for (name, keys) in take(&mut measure.job).entries() {
        job.insert(name, template(keys, Kind::Metrics, gpus, report));
    }
    let shorthands = [
        ("benchmark", Kind::Metrics, &mut measure.benchmark),
        ("lm_eval", Kind::Metrics, &mut measure.lm_eval),
        ("profile", Kind::Trace, &mut measure.profile),
    ];
    for (name, kind, field) in shorthands {
        let Some(keys) = take(field).located() else { continue };
        if let (Kind::Trace, Some(Kind::Metrics), Some(span)) = (kind, keys.value.kind.value, &keys.value.kind.span) {
            report.error_with(
                span,
                format!("[measure.{name}] is always a trace job"),
                format!("declare it as [measure.job.{name}]"),
            );
        }
        if job.insert(name.to_owned(), template(keys.value, kind, gpus, report)).is_some() {
            let help = format!("[measure.{name}] is short for [measure.job.{name}]; keep one");
            report.error_with(&keys.span, format!("job `{name}` is declared twice"), help);
        }
    }
    Templates { gpus, build: recipe(take(&mut measure.build).or_default()), job }
}

/// Reports each path of a job's `reference` that the reference folder lacks.
pub(super) fn check_reference_paths(measure: &MeasureKeys, folder: Option<&Path>, report: &mut Report<'_>) {
    let named = measure.job.value.iter().flatten().map(|(_, keys)| &keys.value);
    let shorthands = [&measure.benchmark, &measure.lm_eval, &measure.profile].into_iter().flat_map(|it| &it.value);
    for path in named.chain(shorthands).flat_map(|keys| keys.reference.value.iter().flatten()) {
        if folder.is_none_or(|folder| folder.join(&path.value).symlink_metadata().is_err()) {
            let message = format!("the reference has no {}", quote(&path.value));
            report.error_with(&path.span, message, "the paths of `reference` start at the reference folder");
        }
    }
}

fn template(keys: JobKeys, default_kind: Kind, default_gpus: u32, report: &mut Report<'_>) -> JobTemplate {
    let kind = match (keys.kind.value.unwrap_or(default_kind), &keys.trace_ext.span) {
        (Kind::Trace, _) => JobKind::Trace { ext: keys.trace_ext.value },
        (Kind::Metrics, Some(span)) if !keys.kind.is_wrong() => {
            report.error_with(span, "`trace_ext` is set on a job that writes no trace", "add `kind = \"trace\"`");
            JobKind::Metrics
        }
        (Kind::Metrics, _) => JobKind::Metrics,
    };
    JobTemplate {
        command: keys.command.or_default(),
        kind,
        gpus: keys.gpus.value.unwrap_or(default_gpus),
        timeout: keys.timeout.value,
        env: keys.env.entries(),
        transport_exit_codes: keys.transport_exit_codes.items().into_iter().map(u32::cast_signed).collect(),
        reference: keys.reference.given().then(|| outermost(keys.reference.items())),
    }
}

fn recipe(keys: BuildKeys) -> Recipe {
    Recipe {
        install_cmd: keys.install_cmd.value,
        network: keys.network.or_default(),
        base_image: keys.base_image.value,
        src_dir: keys.src_dir.value,
        cache: outermost(keys.cache.items()),
        env: keys.env.entries(),
    }
}

/// Sorted, and without the paths that another one holds. Such lists are hashed, so their order and their repeats must
/// not matter.
pub(super) fn outermost(mut paths: Vec<String>) -> Vec<String> {
    paths.sort_by(|a, b| a.split('/').cmp(b.split('/')));
    paths.dedup_by(|inner, outer| Path::new(inner).starts_with(outer));
    paths
}
