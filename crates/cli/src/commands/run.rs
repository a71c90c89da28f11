//! `run`: the loop.

use anyhow::{Context as _, Result};
use crucible_agent::Agent;
use crucible_engine::{Budget, Progress, Run, latest_run};
use crucible_manifest::Manifest;
use crucible_record::{Log, RunOutcome};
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
    let budget = Budget { iterations: args.iterations, max_cost: args.max_cost, max_time: args.max_time };
    let work_area = project.host()?.work_area().context("cannot make a folder for the agent's workspace")?;
    let run = Run { manifest, judge: &*judge, agent: &agent, candidates: &candidates, work_area: &work_area, budget };
    let run = run.go(&mut session, earlier)?;
    progress.clear();

    if context.options.json {
        show::json(&as_json(&run))?;
    } else {
        show::to_stdout(&format!("\n{}", show::rows::summary(&run, &context.program())))?;
    }
    Ok(match run.shutdown.map(|shutdown| shutdown.outcome) {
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

pub(super) fn as_json(run: &Progress) -> serde_json::Value {
    let best = run.best();
    json!({
        "run": run.name,
        "outcome": run.shutdown.as_ref().map(|it| it.outcome),
        "reason": run.shutdown.as_ref().map(|it| &it.reason),
        "baseline": run.baseline().and_then(|row| row.score),
        "best": best.and_then(|row| row.score),
        "digest": best.and_then(|row| row.digest),
        "branch": run.started.branch.as_ref().filter(|_| run.rows.iter().any(|row| row.commit.is_some())),
        "cost_usd": (run.unpriced.0 == 0).then_some(run.cost_usd),
        "time": show::rows::total_time(run),
        "rows": run.rows,
    })
}
