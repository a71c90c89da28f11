//! `shell`: a task's surroundings, for debugging a harness.

use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use crucible_broker::{Broker, Build, InProcess, Watch};
use crucible_manifest::{JobKind, JobTemplate, MEASURE_CMD, Manifest, Oracles, Task};
use crucible_types::Id;

use crate::args::Shell;
use crate::exit::Exit;
use crate::project::Context;
use crate::show;

pub(super) fn shell(context: &Context, args: &Shell) -> Result<Exit> {
    let project = context.project(if args.digest.is_some() { Manifest::load_for_stored } else { Manifest::load })?;
    let (task, job) = task(&project.manifest, args.task.as_deref())?;
    if project.is_detached() {
        show::warning("the shell runs on this machine, not where the jobs do");
    }
    let digest = match &args.digest {
        Some(prefix) => project.stored()?.1.resolve(prefix)?,
        None => {
            let candidates = project.candidates(None)?;
            candidates.digest(candidates.working_tree()?)?
        }
    };
    let executor = Arc::new(project.local_executor()?);
    let broker = InProcess::new(project.setup_on(executor.clone())?);
    if task.inputs.is_none()
        && let Build::Failed { message } = broker.build(Id::random(), digest, &Watch::quiet(context.stop.clone()))?
    {
        show::error(&format!("the build failed: {message}"));
        return Ok(Exit::NotValid);
    }
    if args.command.is_none() {
        show::to_stderr(&format!(
            "Nothing that you write here is kept. The task runs:\n{}",
            show::lines(&job.command, "  ")
        ));
    }
    let end = executor.shell(
        digest,
        task.bare_name(),
        task.case.as_deref(),
        task.inputs.as_deref(),
        &job,
        args.command.as_deref(),
        &context.stop,
    )?;
    Ok(if end.is_success() { Exit::Done } else { Exit::NotValid })
}

fn task(manifest: &Manifest, name: Option<&str>) -> Result<(Task, JobTemplate)> {
    match &manifest.oracles {
        Oracles::Graph(graph) => {
            let names = || graph.tasks.iter().take(20).map(|task| &*task.name).collect::<Vec<_>>().join(", ");
            let found = name.and_then(|name| graph.find(name));
            let found = found.with_context(|| format!("name one of the manifest's tasks with --task: {}", names()))?;
            let task = &graph.tasks[found.start];
            if found.len() > 1 {
                show::warning(&format!("a shell has one case, so this is {}", task.name));
            }
            Ok((task.clone(), manifest.templates.job[&task.job].clone()))
        }
        Oracles::Command(script) => {
            let (kind, gpus) = (JobKind::Verdict { calls_broker: false }, manifest.templates.gpus);
            Ok((Task::new(MEASURE_CMD, MEASURE_CMD), JobTemplate { kind, gpus, ..manifest.command_job(script) }))
        }
        Oracles::None => bail!("the manifest has neither tasks nor a measure_cmd"),
    }
}
