//! Writes the files, and never over one that exists.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crucible_manifest::{MANIFEST_FILE, PROFILE_FILE};

use crate::machine::Machine;
use crate::plan::{HARNESS, Plan};
use crate::project::Project;
use crate::report::Report;
use crate::{evaluator, ordinary, render, torch};

#[derive(Debug, thiserror::Error)]
#[error("cannot write {}: {cause}", path.display())]
pub struct Error {
    pub path: PathBuf,
    pub cause: io::Error,
}

/// Gives the project in `dir` whichever it lacks of a profile, and a manifest with its harness.
pub fn init(dir: &Path, machine: &Machine) -> Result<Report, Error> {
    let dir = fs::create_dir_all(dir)
        .and_then(|()| dir.canonicalize())
        .map_err(|cause| Error { path: dir.to_owned(), cause })?;
    let project = Project::survey(dir);
    let reference = reference_folder(&project);
    let plan = torch::plan(&project, machine)
        .or_else(|| evaluator::plan(&project, machine, &reference))
        .unwrap_or_else(|| ordinary::plan(&project, machine));
    let mut report = Report { kind: plan.kind, written: Vec::new(), left_alone: Vec::new(), advice: Vec::new() };

    let agent = ["claude", "codex"].into_iter().find(|program| machine.has(program));
    let mut files = vec![(PathBuf::from(PROFILE_FILE), render::profile(&plan, machine))];
    // A new reference folder would change every digest of a manifest that never asked for one.
    if project.dir.join(MANIFEST_FILE).symlink_metadata().is_err() {
        files.extend(plan.reference.iter().map(|(name, text)| (Path::new(&reference).join(name), text.clone())));
        files.extend(plan.candidate.iter().map(|(name, text)| (PathBuf::from(name), text.clone())));
        report.advice = advice(&plan, machine, agent.is_some());
    }
    // Last, so that a second call finishes what an interrupted one began.
    files.push((MANIFEST_FILE.into(), render::manifest(&plan, &reference, agent.unwrap_or("claude"))));

    for (name, text) in files {
        let path = project.dir.join(&name);
        match write_new(&path, &text) {
            Ok(()) => report.written.push(name),
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => report.left_alone.push(name),
            Err(cause) => return Err(Error { path, cause }),
        }
    }
    Ok(report)
}

/// `reference`, unless the project has its own use for that name: the folder would drop out of the candidate.
fn reference_folder(project: &Project) -> String {
    let mut name = "reference".to_owned();
    let is_empty = |path: PathBuf| path.read_dir().is_ok_and(|mut entries| entries.next().is_none());
    let is_free = |name: &str| project.dir.join(name).symlink_metadata().is_err() || is_empty(project.dir.join(name));
    let is_ours = |name: &str| project.text(&format!("{name}/{}", HARNESS.0)) == HARNESS.1;
    while !is_free(&name) && !is_ours(&name) {
        name.insert_str(0, "crucible-");
    }
    name
}

fn advice(plan: &Plan, machine: &Machine, has_agent: bool) -> Vec<String> {
    let mut advice = plan.advice.clone();
    if !machine.has("python3") {
        advice.push("Install python3, 3.8 or later: the harness needs it, and it is not on the PATH.".into());
    }
    if !has_agent {
        advice.push(format!(
            "For `crucible run`, install claude or codex, or name your own agent under [agent] in {MANIFEST_FILE}."
        ));
    }
    advice
}

fn write_new(path: &Path, text: &str) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    // Half a file would be left alone by the next call.
    File::create_new(path)?.write_all(text.as_bytes()).inspect_err(|_| _ = fs::remove_file(path))
}
