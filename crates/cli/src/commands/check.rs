//! `check`: the graph, and what of it can run here.

use std::fmt::Write;

use anyhow::Result;
use crucible_broker::{Fault, Substrate};
use crucible_engine::{Judging, past};
use crucible_manifest::{Manifest, Oracles};
use crucible_record::Log;
use crucible_walk::{Capacity, Order, Plan};
use serde::Serialize;

use crate::exit::Exit;
use crate::project::{Context, Project};
use crate::show::graph::Reruns;
use crate::show::{self, BAD, GOOD, lines};
use crate::substrate::Substrates;

#[derive(Default, Serialize)]
struct Checked<'a> {
    runnable: Vec<&'a str>,
    unrunnable: Vec<&'a str>,
    truncated: bool,
    score_task: Option<&'a str>,
    warnings: Vec<String>,
    order: Vec<&'a str>,
    /// The tasks that a rerun of the score may repeat.
    reruns: Vec<&'a str>,
    isolation: Option<&'a str>,
    unguarded: &'a [String],
}

pub(super) fn check(context: &Context) -> Result<Exit> {
    let project = context.project(Manifest::load)?;
    let manifest = &project.manifest;
    let settings = Substrates { project: &project, reference: None }.settings()?;
    let mut warnings = manifest.warnings.clone();
    let substrate = substrate(&project, &mut warnings)?;
    let mut checked = Checked { warnings, ..Checked::default() };
    let mut text = String::new();
    let mut verdict = format!("{GOOD}ok{GOOD:#}: ready to measure");
    match &manifest.oracles {
        Oracles::Graph(graph) => {
            let unseen = || Capacity {
                caps: settings.caps.clone(),
                max_inflight: settings.max_inflight.unwrap_or(usize::MAX),
                max_gpus: project.profile.max_gpus.unwrap_or(u32::MAX),
                one_machine: false,
                transport_retries: 0,
                confirm_runs: None,
            };
            let plan = Plan::new(
                graph,
                &manifest.templates,
                substrate.as_ref().map_or_else(unseen, |it| settings.capacity(it)),
            );
            let past =
                Log::read(&project.state_path()?)?.map_or(vec![None; graph.tasks.len()], |log| past(&log, graph));
            let order = Order::new(&plan, &past);
            for (task, lack) in graph.tasks.iter().zip(&plan.lacks) {
                (if lack.is_some() { &mut checked.unrunnable } else { &mut checked.runnable }).push(&task.name);
            }
            checked.score_task = Some(graph.score_name());
            let reruns = Reruns::of(&plan);
            checked.reruns.clone_from(&reruns.tasks);
            checked.order = order.sequence(&plan).into_iter().map(|task| &*graph.tasks[task].name).collect();
            if let Some(note) = plan.truncation() {
                checked.truncated = true;
                verdict = format!(
                    "{BAD}{}{BAD:#}\nNo candidate can be valid here, so none is built or run.",
                    lines(&note, "")
                );
            }
            if !context.options.json {
                _ = write!(text, "{}\n{}", show::graph::draw(&plan), show::graph::order(&plan, &order, &past));
                _ = writeln!(text, "{}", lines(&reruns.to_string(), ""));
                _ = writeln!(text, "caps: {}", lines(&settings.caps.join(", "), ""));
            }
        }
        Oracles::Command(script) => _ = writeln!(text, "measure_cmd: {}", lines(&script.command, "")),
        Oracles::None => {}
    }
    if let Some(substrate) = &substrate {
        (checked.isolation, checked.unguarded) = (Some(&*substrate.isolation), &*substrate.unguarded);
        _ = writeln!(text, "isolation: {}", lines(&substrate.isolation, ""));
        if !substrate.unguarded.is_empty() {
            _ = writeln!(text, "left unguarded:\n{}", lines(&substrate.unguarded.join("\n"), "  "));
        }
    }
    if context.options.json {
        show::json(&checked)?;
    } else {
        checked.warnings.iter().for_each(|warning| show::warning(warning));
        show::to_stdout(&format!("{text}\n{verdict}"))?;
    }
    Ok(if checked.truncated { Exit::Inconclusive } else { Exit::Done })
}

/// `None`, with a warning, if it cannot be reached: a manifest can be checked without its cluster.
fn substrate(project: &Project, warnings: &mut Vec<String>) -> Result<Option<Substrate>> {
    if !project.is_detached() || matches!(project.manifest.oracles, Oracles::Command(_)) {
        return Ok(Some(project.host()?.substrate()));
    }
    let reference = project.candidates(None)?.reference;
    match (Substrates { project, reference }).broker()?.substrate() {
        Ok(substrate) => Ok(Some(substrate)),
        Err(fault @ Fault::Rejected(_)) if project.context.broker_url().is_some() => Err(fault.into()),
        Err(fault) => {
            warnings.push(format!("the substrate was not checked: {fault}"));
            Ok(None)
        }
    }
}
