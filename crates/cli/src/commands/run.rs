//! `run`: the loop.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use crucible_agent::Agent;
use crucible_engine::{Budget, Run, latest_run};
use crucible_manifest::Manifest;
use crucible_record::{Log, RunOutcome};
use crucible_search::{Options, Progress};
use crucible_types::TaskTime;
use serde_json::json;

use super::serve;
use crate::args;
use crate::exit::Exit;
use crate::project::{Context, Project};
use crate::show;

pub(super) fn run(context: &Context, args: &args::Run) -> Result<Exit> {
    let mut project = context.project(Manifest::load)?;
    let _page = serve::alongside(&project, &args.page)?;
    let (mut session, progress) = project.session()?;
    let _claim = session.claim("run")?;
    session.log.catch_up()?;
    let earlier = if args.resume { thaw(&mut project, &session.log)? } else { None };
    let manifest = &project.manifest;
    manifest.warnings.iter().for_each(|warning| session.observer.notice(warning));

    let settings = manifest.agent.as_ref().context("`crucible run` needs an [agent] in the manifest")?;
    let agent = Agent::new(settings, project.host()?.clone(), session.state.clone(), &context.env)?;
    let candidates = project.candidates(earlier.as_ref().map(|run| run.started.baseline))?;
    let grade_script = earlier
        .as_ref()
        .map_or_else(|| crucible_engine::frozen_script(manifest), |run| run.started.grade_script.clone());
    let judge = project.judge(candidates.reference, grade_script)?;
    let options = Options { parallel: args.parallel.into(), patience: args.patience };
    let work_area = project.host()?.work_area().context("cannot make a folder for the agent's workspace")?;
    let run = Run {
        manifest,
        judge: &judge,
        agent: Arc::new(agent),
        candidates: Arc::new(candidates),
        work_area: &work_area,
        turn_gpus: if project.is_detached() { 0 } else { settings.gpus },
        budget: Budget { iterations: args.iterations, max_cost: args.max_cost, max_time: args.max_time, options },
        from: args.from.as_deref(),
    };
    progress.number_lines(args.parallel > 1);
    let ended = run.go(&mut session, earlier)?;
    progress.clear();

    let (run, time) = (&ended.progress, session.log.task_time(&ended.progress.name));
    if context.options.json {
        show::json(&as_json(run, time))?;
    } else {
        show::to_stdout(&format!("\n{}", show::rows::summary(run, time, ended.on_branch, &context.program())))?;
    }
    Ok(match run.shutdown.as_ref().map(|shutdown| shutdown.outcome) {
        Some(RunOutcome::Finished | RunOutcome::Solved) => Exit::Done,
        _ => Exit::Inconclusive,
    })
}

/// The last run, if there is one, with the project put back under the judge that it froze. The agent stays today's.
fn thaw(project: &mut Project, log: &Log) -> Result<Option<Progress>> {
    let run = latest_run(log)?;
    let today = &mut project.manifest;
    match &run {
        None => show::warning("there is no run to resume, so one starts"),
        Some(run) if run.started.manifest != today.text => {
            show::warning(
                "the manifest has changed; the run keeps the judge that it began with, and takes today's [agent]",
            );
            *today = Manifest { agent: today.agent.take(), ..Manifest::parse(&run.started.manifest, &today.path)? };
        }
        Some(_) => {}
    }
    Ok(run)
}

pub(super) fn as_json(run: &Progress, time: TaskTime) -> serde_json::Value {
    let spend = &run.totals.agent;
    json!({
        "run": run.name,
        "outcome": run.shutdown.as_ref().map(|it| it.outcome),
        "reason": run.shutdown.as_ref().map(|it| &it.reason),
        "baseline": run.totals.baseline,
        "best": run.totals.best,
        "digest": run.best().and_then(|row| row.digest),
        "branch": run.started.branch.as_ref().filter(|_| run.keeps().any(|row| row.commit.is_some())),
        "cost_usd": (spend.unpriced_turns == 0).then_some(spend.reported_usd),
        "reported_cost_usd": spend.reported_usd,
        "estimated_cost_usd": spend.estimated_usd,
        "time": time,
        "rows": run.rows().collect::<Vec<_>>(),
    })
}
