//! Turns a plan into the text of each file.

use crate::machine::Machine;
use crate::plan::Plan;

pub(crate) const CONTAIN: &str = include_str!("../templates/contain.sh");

/// `reference` is the harness's folder, and `backend` the agent's.
pub(crate) fn manifest(plan: &Plan, reference: &str, backend: &str) -> String {
    let (objective, goal) = match plan.timed() {
        Some(_) => ("runtime_ms", "Make this project's code run faster."),
        None => ("size_bytes", "Make this project smaller."),
    };
    let values = [
        ("objective", objective),
        ("frozen", &list(&plan.frozen)),
        ("backend", backend),
        ("goal", goal),
        ("reference", reference),
        ("build", &build(plan)),
    ];
    fill(include_str!("../templates/crucible.toml.in"), &values)
}

fn build(plan: &Plan) -> String {
    let Some(command) = &plan.build else { return "# [measure.build]\n# install_cmd = \"make\"".into() };
    let mut table = format!("[measure.build]\ninstall_cmd = {}", string(command));
    if plan.downloads {
        table += "\nnetwork = true # to download dependencies; tasks stay offline";
    }
    if !plan.cache.is_empty() {
        table += &format!("\ncache = {} # handed from one build to the next", list(&plan.cache));
    }
    table
}

pub(crate) fn profile(plan: &Plan, machine: &Machine) -> String {
    let values =
        [("caps", &*list(&machine.caps())), ("gpus", &machine.gpus.to_string()), ("readable", &list(&plan.readable))];
    fill(include_str!("../templates/crucible.profile.toml.in"), &values)
}

pub(crate) fn harness(plan: &Plan) -> String {
    let require = plan.tools.iter().map(|tool| format!("require {tool}\n"));
    let run_tests = |command| fill(include_str!("../templates/test.sh.in"), &[("command", command)]);
    let test = match &plan.test {
        Some(command) => run_tests(command),
        None => include_str!("../templates/no-test.sh.in").to_owned() + &run_tests("sh ./test.sh"),
    };
    let bench = match plan.timed() {
        Some(command) => fill(include_str!("../templates/time.sh.in"), &[("command", command)]),
        None => include_str!("../templates/size.sh.in").to_owned(),
    };
    let setup = plan.setup.clone() + &require.collect::<String>();
    fill(
        include_str!("../templates/run.sh.in"),
        &[("setup", &setup), ("test", test.trim_end()), ("bench", bench.trim_end())],
    )
}

/// Replaces each `{{name}}` of the template. Braces in a value are left as they are.
pub(crate) fn fill(template: &str, values: &[(&str, &str)]) -> String {
    let mut pieces = template.split("{{");
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let filled =
            values.iter().find_map(|&(name, value)| Some([value, piece.strip_prefix(name)?.strip_prefix("}}")?]));
        text.extend(filled.unwrap_or(["{{", piece]));
    }
    text
}

pub(crate) fn shell_word(text: &str) -> String {
    // Only a NUL cannot be quoted, and a path has none.
    shlex::try_quote(text).unwrap_or_default().into_owned()
}

fn string(text: &str) -> String {
    toml::Value::from(text).to_string()
}

fn list(items: &[impl AsRef<str>]) -> String {
    let items: Vec<String> = items.iter().map(|item| string(item.as_ref())).collect();
    let line = items.join(", ");
    if line.len() <= 100 { format!("[{line}]") } else { format!("[\n    {},\n]", items.join(",\n    ")) }
}
