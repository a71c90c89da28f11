//! `[agent]`: who proposes changes, and to what end.

use std::io;
use std::path::{Path, PathBuf};

use super::folders::report_missing;
use crate::keys::manifest::{AgentKeys, Program};
use crate::keys::shape::At;
use crate::manifest::{AgentSettings, Backend, Goal};
use crate::report::{Report, Span};
use crate::script::Script;

/// A script does what it does whatever it is told, so only a model must be given a goal.
const SCRIPT_GOAL: &str = "Improve the score.";

pub(super) fn settings(
    table: At<AgentKeys>,
    dir: &Path,
    warnings: &mut Vec<String>,
    report: &mut Report<'_>,
) -> Option<AgentSettings> {
    let At { value: keys, span } = table;
    check_keys(&keys, &span, warnings, report);
    let goal_file = keys.goal_file.located().map(|path| file("`goal_file`", &path, dir, report));
    let method_prompt = keys.method_prompt.located().map(|path| file("`method_prompt`", &path, dir, report));
    Some(AgentSettings {
        backend: match keys.backend.value.unwrap_or(Program::Command) {
            Program::Command => Backend::Command(Script::new(keys.agent_cmd.value?, dir)),
            Program::Claude => Backend::Claude,
            Program::Codex => Backend::Codex,
        },
        goal: goal_file.map_or_else(|| Goal::Text(keys.goal.value.unwrap_or_else(|| SCRIPT_GOAL.into())), Goal::File),
        model: keys.model.value,
        method_prompt,
        timeout: keys.timeout.value,
        env: keys.env.entries(),
        pass_env: keys.pass_env.items(),
        gpus: keys.gpus.or_default(),
    })
}

fn check_keys(keys: &AgentKeys, header: &Span, warnings: &mut Vec<String>, report: &mut Report<'_>) {
    match keys.backend.value {
        Some(Program::Claude | Program::Codex) => {
            if !keys.goal.given() && !keys.goal_file.given() {
                report.error_with(header, "the agent has no goal", "add `goal` or `goal_file`");
            }
            if keys.agent_cmd.given() {
                warnings.push("`agent_cmd` is not used, since `backend` is not \"command\"".to_owned());
            }
        }
        _ if keys.agent_cmd.given() || keys.backend.is_wrong() => {}
        _ => report.error_with(
            keys.backend.span.as_ref().unwrap_or(header),
            "the agent has no `agent_cmd` to run",
            "add `agent_cmd`, or set `backend` to \"claude\" or \"codex\"",
        ),
    }
    if let (Some(span), true) = (&keys.goal_file.span, keys.goal.given()) {
        report.error_with(span, "both `goal` and `goal_file` are set", "keep one");
    }
}

fn file(what: &str, written: &At<String>, dir: &Path, report: &mut Report<'_>) -> PathBuf {
    let path = dir.join(&written.value);
    let found = path
        .canonicalize()
        .and_then(|found| if found.is_dir() { Err(io::ErrorKind::IsADirectory.into()) } else { Ok(found) });
    found.unwrap_or_else(|cause| {
        report_missing(what, written, &path, &cause, report);
        path
    })
}

/// The files that the agent's prompt is made from.
pub(super) fn files(keys: &AgentKeys, dir: &Path) -> Vec<PathBuf> {
    let named = [&keys.goal_file.value, &keys.method_prompt.value].into_iter().flatten();
    named.map(|path| dir.join(path)).map(|path| path.canonicalize().unwrap_or(path)).collect()
}
