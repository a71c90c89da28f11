//! What is legal in a manifest, but probably not what was meant.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::folders::similar_entry;
use crate::manifest::{Backend, Graph, Manifest, Oracles};
use crate::report::{did_you_mean, quote};
use crate::script::Script;

const MOST_OF_A_KIND: usize = 50;

pub(super) fn of(manifest: &Manifest) -> Vec<String> {
    let mut warnings = Vec::new();
    match &manifest.oracles {
        Oracles::Graph(graph) => {
            warnings.extend(a_few(gating_advisories(graph)));
            if let Some(script) = &graph.grade_cmd {
                warnings.extend(missing("grade_cmd", script, "the manifest's folder"));
                warnings.extend(a_few(unfrozen("grade_cmd", script, &manifest.dir, manifest)));
            }
        }
        Oracles::Command(script) => {
            let may_be_built = manifest.templates.build.install_cmd.is_some();
            warnings.extend(missing("measure_cmd", script, "the candidate").filter(|_| !may_be_built));
            warnings.extend(a_few(unfrozen("measure_cmd", script, &manifest.repo, manifest)));
        }
        Oracles::None => {}
    }
    if let Some(Backend::Command(script)) = manifest.agent.as_ref().map(|agent| &agent.backend) {
        warnings.extend(missing("agent_cmd", script, "the manifest's folder"));
    }
    warnings
        .extend(manifest.judge.frozen.iter().take(MOST_OF_A_KIND).filter_map(|path| misspelt_frozen(path, manifest)));
    warnings
}

fn a_few(mut warnings: impl Iterator<Item = String>) -> Vec<String> {
    let mut few: Vec<String> = warnings.by_ref().take(MOST_OF_A_KIND).collect();
    few.extend(
        Some(warnings.count())
            .filter(|&more| more > 0)
            .map(|more| format!("there are {more} more warnings like the last")),
    );
    few
}

fn gating_advisories(graph: &Graph) -> impl Iterator<Item = String> {
    graph.tasks.iter().filter(|task| task.required).flat_map(|task| {
        let advisory =
            task.depends_on.iter().map(|&index| &graph.tasks[index]).filter(|dependency| !dependency.required);
        advisory.map(|dependency| {
            format!(
                "required task {} depends on advisory task {}, which therefore has to pass too",
                quote(&task.name),
                quote(&dependency.name)
            )
        })
    })
}

fn missing(key: &str, script: &Script, place: &str) -> Option<String> {
    script
        .missing_file()
        .map(|word| format!("`{key}` starts with {}, and there is no such file in {place}", quote(&word)))
}

fn unfrozen(key: &str, script: &Script, runs_in: &Path, manifest: &Manifest) -> impl Iterator<Item = String> {
    let mut safe = manifest.excluded();
    safe.extend(manifest.judge.frozen.iter().map(|path| manifest.repo.join(path)).chain(script.file.clone()));
    // Freezing a link leaves open the file that it leads to.
    let named =
        script.named_files(runs_in).into_iter().flat_map(|file| [file.canonicalize().ok(), Some(file)]).flatten();
    let open: BTreeSet<PathBuf> = named.filter(|file| !safe.iter().any(|safe| file.starts_with(safe))).collect();
    open.into_iter().filter_map(move |file| {
        let file = quote(&file.strip_prefix(&manifest.repo).ok()?.to_string_lossy());
        Some(format!(
            "`{key}` names {file}, which an agent may edit; if it is part of the judge, add it to [judge].frozen"
        ))
    })
}

fn misspelt_frozen(path: &Path, manifest: &Manifest) -> Option<String> {
    let near = Some(manifest.repo.join(path))
        .filter(|path| path.symlink_metadata().is_err())
        .and_then(|path| similar_entry(&path))?;
    let (name, meant) = (path.file_name()?.to_str()?, path.with_file_name(&near));
    // Freezing what does not exist is how one forbids creating it, so only a very near miss is worth a word.
    (strsim::osa_distance(&name.to_lowercase(), &near.to_lowercase()) <= 1 && !manifest.judge.frozen.contains(&meant))
        .then(|| {
            format!(
                "the frozen path {} does not exist; {}",
                quote(&path.to_string_lossy()),
                did_you_mean(&meant.to_string_lossy())
            )
        })
}
