//! Plans the judge of a project with tests: `test` against the base, then `bench`.

use crate::detect;
use crate::machine::Machine;
use crate::plan::{Control, HARNESS, Kind, Plan, SHELL};
use crate::project::Project;
use crate::python::Interpreter;
use crate::recipe::{Command, Recipe};
use crate::render::{fill, list, string};

const FILES: [(&str, &str); 5] = [
    HARNESS,
    SHELL,
    ("run_task.py", include_str!("../templates/project/run_task.py")),
    ("reports.py", include_str!("../templates/project/reports.py")),
    ("sources.py", include_str!("../templates/project/sources.py")),
];
const PYTHON_TESTS: (&str, &str) = ("python_tests.py", include_str!("../templates/project/python_tests.py"));
const CONTROLS: (&str, &str) = ("controls.py", include_str!("../templates/project/controls.py"));

pub(crate) fn plan(project: &Project, machine: &Machine) -> Plan {
    let recipe = detect::recipe(project, machine);
    let timed = recipe.bench.as_ref().or(recipe.test.as_ref());
    let (objective, aim) = match timed {
        Some(_) => ("seconds", "Make this project's code run faster."),
        None => ("size_bytes", "Make this project smaller."),
    };
    let mut plan = Plan {
        kind: recipe.kind,
        objective,
        goal: format!("{aim} Keep its behaviour the same and every test passing. Do not add or change tests."),
        frozen: recipe.frozen.clone(),
        controls: controls(project, &recipe),
        advice: advice(&recipe, timed),
        ..Plan::default()
    };
    plan.add_to_reference(&FILES);
    if recipe.kind == Kind::Python {
        plan.add_to_reference(&[PYTHON_TESTS]);
        Interpreter::find(project, machine).put_on_path(project, &mut plan);
    }

    let script = Command::new("[ ! -e test.sh ] || sh ./test.sh", "status");
    let (bench, bench_keys) = match timed {
        None => (r#"FORMAT = "size""#.to_owned(), "exact = true # a size never varies; remove this for a time".into()),
        Some(command) if command.cases.is_empty() => (variables(command, &recipe), String::new()),
        Some(command) => (variables(command, &recipe), format!("cases = {} # COMMAND's $1", list(&command.cases))),
    };
    let values = [
        ("build", &*build(&recipe)),
        ("files", &list(&plan.reference_names())),
        ("test", &variables(recipe.test.as_ref().unwrap_or(&script), &recipe)),
        ("bench", &bench),
        ("bench_keys", &bench_keys),
    ];
    plan.graph = fill(include_str!("../templates/project/graph.toml.in"), &values);
    plan.add_to_reference(&[CONTROLS]);
    plan
}

fn variables(command: &Command, recipe: &Recipe) -> String {
    let needs = string(&recipe.tools.join(" "));
    let prepare = command.prepare.as_ref().map(|line| format!("PREPARE = {} # is not timed\n", string(line)));
    prepare.unwrap_or_default()
        + &format!("COMMAND = {}\nFORMAT = \"{}\"\nNEEDS = {needs}", string(&command.line), command.format)
}

fn build(recipe: &Recipe) -> String {
    let Some(command) = &recipe.build else {
        return "# [measure.build]\n# install_cmd = '\"$CRUCIBLE_CONTAIN\" make'".into();
    };
    let mut table = format!("[measure.build]\ninstall_cmd = {}", string(command));
    if recipe.downloads {
        table += "\nnetwork = true # to download dependencies; tasks stay offline";
    }
    if !recipe.cache.is_empty() {
        table += &format!("\ncache = {} # handed from one build to the next", list(&recipe.cache));
    }
    table
}

fn controls(project: &Project, recipe: &Recipe) -> Vec<Control> {
    let cheats: &[&str] = match recipe.kind {
        _ if recipe.test.is_none() && !project.has("test.sh") => &[],
        Kind::Python => &["empties-the-code", "exits-early", "shadows-the-runner", "skips-the-tests"],
        Kind::Cargo => &["empties-the-code", "exits-early", "changes-inline-tests"],
        Kind::Go => &["empties-the-code", "exits-early"],
        _ => &["empties-the-code"],
    };
    let control =
        |name, expect| Control { name, cmd: format!(r#"python3 -B "$REFERENCE_DIR/controls.py" {name}"#), expect };
    let mut controls: Vec<Control> = cheats.iter().map(|name| control(name, "invalid")).collect();
    if recipe.test.is_none() && recipe.bench.is_none() {
        controls.push(control("adds-a-file", "worse"));
    }
    controls
}

fn advice(recipe: &Recipe, timed: Option<&Command>) -> Vec<String> {
    let mut advice = recipe.to_do.clone();
    if recipe.test.is_none() {
        advice.push("No tests were found. Write a test.sh, or name their COMMAND under [measure.job.test.env].".into());
    }
    let score = match timed {
        None => "the size of the files".into(),
        Some(command) if !command.cases.is_empty() => "the time of the project's benchmarks".into(),
        Some(command) if command.format == "status" => format!("the time of `{}`", command.line),
        Some(_) => "the time of the tests".into(),
    };
    advice.push(format!("The score is {score}. Put the work that you care about under [measure.job.bench.env]."));
    advice.push(
        "Tests are held against the base, which for a clean checkout is the commit before. If your last commit changed \
         a test, use `crucible measure --base HEAD`."
            .into(),
    );
    advice
}
