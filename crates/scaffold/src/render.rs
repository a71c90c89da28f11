//! Turns a plan into the text of each file.

use crate::machine::Machine;
use crate::plan::{Control, Plan};

/// `reference` is the harness's folder, and `backend` the agent's.
pub(crate) fn manifest(plan: &Plan, reference: &str, backend: &str) -> String {
    let values = [
        ("objective", plan.objective),
        ("frozen", &list(&plan.frozen)),
        ("backend", backend),
        ("goal", &string(&plan.goal)),
        ("reference", reference),
        ("graph", plan.graph.trim_end()),
        ("controls", &controls(&plan.controls)),
    ];
    fill(include_str!("../templates/crucible.toml.in"), &values)
}

fn controls(controls: &[Control]) -> String {
    let mut text = String::from("\n\n# Controls are edits whose verdict is known. `crucible audit` tries each one.");
    for Control { name, cmd, expect } in controls {
        text += &format!("\n\n[[judge.control]]\nname = \"{name}\"\ncmd = {}\nexpect = \"{expect}\"", string(cmd));
    }
    text
}

pub(crate) fn profile(plan: &Plan, machine: &Machine) -> String {
    let values =
        [("caps", &*list(&machine.caps())), ("gpus", &machine.gpus.to_string()), ("readable", &list(&plan.readable))];
    fill(include_str!("../templates/crucible.profile.toml.in"), &values)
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

pub(crate) fn string(text: &str) -> String {
    toml::Value::from(text).to_string()
}

pub(crate) fn list(items: &[impl AsRef<str>]) -> String {
    let items: Vec<String> = items.iter().map(|item| string(item.as_ref())).collect();
    let line = items.join(", ");
    if line.len() <= 100 { format!("[{line}]") } else { format!("[\n    {},\n]", items.join(",\n    ")) }
}
