//! Finds a project's own benchmarks in its source, as the cases of `bench`.

use crate::project::Project;

/// The bench targets that use criterion.
pub(crate) fn criterion(project: &Project) -> Vec<String> {
    let mut targets = Vec::new();
    for manifest in project.named(|name| name == "Cargo.toml") {
        let folder = manifest.trim_end_matches("Cargo.toml");
        let Ok(table) = project.text(manifest).parse::<toml::Table>() else { continue };
        // Criterion needs `harness = false`, so each of its targets is declared.
        for target in table.get("bench").and_then(toml::Value::as_array).into_iter().flatten() {
            let Some(name) = target.get("name").and_then(toml::Value::as_str) else { continue };
            let paths = match target.get("path").and_then(toml::Value::as_str) {
                Some(path) => vec![path.to_owned()],
                None => vec![format!("benches/{name}.rs"), format!("benches/{name}/main.rs")],
            };
            let uses_criterion =
                paths.iter().any(|path| project.text(&format!("{folder}{path}")).contains("criterion"));
            if uses_criterion && target.get("required-features").is_none() {
                targets.push(name.to_owned());
            }
        }
    }
    sorted(targets)
}

/// Each benchmark as `PACKAGE:NAME`.
pub(crate) fn go(project: &Project) -> Vec<String> {
    let mut cases = Vec::new();
    for path in project.named(|name| name.ends_with("_test.go")) {
        let package = path.rsplit_once('/').map_or(".", |(folder, _)| folder);
        for line in project.text(path).lines().filter(|line| line.contains("*testing.B")) {
            let name = line.strip_prefix("func ").map(identifier).filter(|name| name.starts_with("Benchmark"));
            cases.extend(name.map(|name| format!("{package}:{name}")));
        }
    }
    sorted(cases)
}

/// The node id of each test in these files that takes the fixture `benchmark`.
pub(crate) fn pytest(project: &Project, files: &[&str]) -> Vec<String> {
    let mut cases = Vec::new();
    for path in files {
        let text = project.text(path);
        let mut class = "";
        let mut offset = 0;
        for line in text.split_inclusive('\n') {
            let rest = text[offset..].trim_start();
            offset += line.len();
            if let Some(definition) = line.strip_prefix("class ") {
                class = identifier(definition);
            }
            if !line.trim_start().starts_with("def test") {
                continue;
            }
            let Some((head, parameters)) = rest["def ".len()..].split_once('(') else { continue };
            let parameters = parameters.split(')').next().unwrap_or_default();
            if parameters.split(',').any(|parameter| identifier(parameter.trim()) == "benchmark") {
                let owner = if line.starts_with("def") { String::new() } else { format!("{class}::") };
                cases.push(format!("{path}::{owner}{head}"));
            }
        }
    }
    sorted(cases)
}

/// The name that `text` starts with.
pub(crate) fn identifier(text: &str) -> &str {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').next().unwrap_or_default()
}

fn sorted(mut cases: Vec<String>) -> Vec<String> {
    cases.sort();
    cases.dedup();
    cases
}
