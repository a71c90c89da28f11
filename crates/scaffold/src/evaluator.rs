//! Plans the judge for an evaluator in OpenEvolve's form.

use std::collections::BTreeSet;

use crucible_manifest::{MANIFEST_FILE, PROFILE_FILE};

use crate::machine::Machine;
use crate::plan::{Control, HARNESS, Kind, Plan, RUN_TASK, SHELL};
use crate::project::Project;
use crate::python::Interpreter;
use crate::render::{fill, list, shell_word, string};

const FILES: [(&str, &str); 4] = [
    HARNESS,
    SHELL,
    ("run_task.py", include_str!("../templates/evaluator/run_task.py")),
    ("call_evaluator.py", include_str!("../templates/evaluator/call_evaluator.py")),
];

/// `reference` is the harness's folder.
pub(crate) fn plan(project: &Project, machine: &Machine, reference: &str) -> Option<Plan> {
    let program = project.top_files().find(|name| name.starts_with("initial_program."))?;
    if !project.has("evaluator.py") {
        return None;
    }
    let entries = project.files.iter().filter_map(|path| path.split('/').next());
    let is_candidate =
        |entry: &&str| ![MANIFEST_FILE, PROFILE_FILE, reference, "__pycache__", "openevolve_output"].contains(entry);
    let inputs: Vec<&str> = entries.filter(is_candidate).collect::<BTreeSet<_>>().into_iter().collect();
    let command = format!("{RUN_TASK} {}", shell_word(program));
    let mut plan = Plan {
        kind: Kind::Evaluator,
        objective: "combined_score",
        goal: format!(
            "Change {program} so that evaluator.py gives it a higher combined_score. If it marks an EVOLVE-BLOCK, \
             change only that."
        ),
        frozen: inputs.iter().filter(|&&entry| entry != program).map(|&entry| entry.to_owned()).collect(),
        graph: fill(
            include_str!("../templates/evaluator/graph.toml.in"),
            &[("command", &string(&command)), ("inputs", &list(&inputs))],
        ),
        advice: vec![format!(
            "The score is evaluator.py's combined_score. If it loads {program} into its own process, that program can \
             forge the score, so read what a run keeps."
        )],
        ..Plan::default()
    };
    // An evaluator that starts the program as a child gives a broken one a score of its own choosing.
    if program.ends_with(".py") && !project.text("evaluator.py").contains("subprocess") {
        let cmd = format!(r"printf '\nimport os\nos._exit(0)\n' >> {}", shell_word(program));
        plan.controls.push(Control { name: "exits-early", cmd, expect: "invalid" });
    }
    plan.add_to_reference(&FILES);
    Interpreter::find(project, machine).put_on_path(project, &mut plan);
    Some(plan)
}
