//! `status`: the last run and the last reading, finished or not.

use std::fmt::Write;

use anyhow::Result;
use crucible_engine::latest_run;
use crucible_record::{Entry, Event, Key, Log, is_alive};
use crucible_search::Progress;
use crucible_trees::Store;
use crucible_types::TaskTime;
use jiff::Timestamp;
use serde_json::json;

use crate::args::Status;
use crate::exit::{Exit, done};
use crate::project::Context;
use crate::show::board::Board;
use crate::show::in_flight::InFlight;
use crate::show::{self, BOLD, BUSY, WARY};

struct Run {
    progress: Progress,
    time: TaskTime,
    /// `None` unless an engine is working on it.
    in_flight: Option<InFlight>,
}

pub(super) fn status(context: &Context, args: &Status) -> Result<Exit> {
    let state = context.state()?;
    let (mut entries, mut run) = (Vec::new(), None);
    if let Some(log) = Log::read(&state)? {
        let digest = args.digest.as_ref().map(|prefix| Store::open(state.trees())?.resolve(prefix)).transpose()?;
        entries = log.readings(digest.map_or(Key::AllReadings, Key::Readings)).next().transpose()?.unwrap_or_default();
        if let Some(progress) = if digest.is_none() { latest_run(&log)? } else { None } {
            let engine_lives = is_alive(&state, progress.engine);
            if engine_lives || entries.first().is_none_or(|last_read| last_read.run.as_ref() == Some(&progress.name)) {
                let in_flight = (engine_lives && progress.shutdown.is_none()).then(|| in_flight(&log, &progress));
                run = Some(Run { time: log.task_time(&progress.name), in_flight: in_flight.transpose()?, progress });
            }
        }
    }
    let mut board = Board::default();
    entries.iter().for_each(|entry| _ = board.apply(&entry.event, entry.ts));
    let verdict = match entries.last() {
        Some(Entry { event: Event::Verdict(reached), .. }) => Some(&reached.verdict),
        _ => None,
    };
    let reading_lives = verdict.is_none() && board.start.as_ref().is_some_and(|start| is_alive(&state, start.engine));
    let in_flight = run.as_ref().and_then(|run| run.in_flight.as_ref());

    if context.options.json {
        let reading = |board: &Board| {
            let start = board.start.as_ref()?;
            Some(json!({"iter": start.iter, "digest": start.digest, "purpose": start.purpose, "tasks": tasks(board)}))
        };
        return show::json(&json!({
            "running": reading_lives || in_flight.is_some(),
            "run": run.as_ref().map(|run| super::run::as_json(&run.progress, run.time)),
            "turns": in_flight.iter().flat_map(|it| it.turns()).collect::<Vec<_>>(),
            "readings": in_flight.iter().flat_map(|it| it.boards()).filter_map(reading).collect::<Vec<_>>(),
            "waiting": in_flight.and_then(|it| it.waiting.as_ref()),
            "digest": board.start.as_ref().map(|start| start.digest),
            "tasks": verdict.is_none().then(|| tasks(&board)),
            "verdict": verdict,
        }))
        .map(|()| Exit::Done);
    }

    let (mut text, program) = (String::new(), context.program());
    if let Some(Run { progress, time, .. }) = &run {
        text = show::rows::summary(progress, *time, true, &program);
        if let Some(in_flight) = in_flight {
            _ = writeln!(
                text,
                "{BUSY}running{BUSY:#}: {}\n\n{}",
                in_flight.headline(),
                in_flight.render(Timestamp::now())
            );
        } else if progress.shutdown.is_none() {
            _ = writeln!(text, "{WARY}cut short{WARY:#}: its engine is gone. To go on: {program} run --resume");
        }
    }
    let is_shown_with_the_run = in_flight.is_some() && entries.first().is_some_and(|entry| entry.run.is_some());
    match (&board.start, verdict) {
        (Some(start), None) if !is_shown_with_the_run => {
            let state = if reading_lives {
                "in progress"
            } else {
                "cut short: its engine is gone; the same command goes on from here"
            };
            let lines = board.render(reading_lives.then(Timestamp::now));
            _ = write!(text, "\n{BOLD}reading {}{BOLD:#}, {state}\n{lines}", start.digest.short());
        }
        (Some(start), Some(verdict)) if run.is_none() => {
            text = show::verdict::render(verdict, start.objective.as_deref(), &state, &program)
        }
        (None, _) if run.is_none() => text = "Nothing has been measured here yet.".into(),
        _ => {}
    }
    done(text.trim_start_matches('\n'))
}

fn tasks(board: &Board) -> Vec<serde_json::Value> {
    let task = |line: &show::board::Line| json!({"task": line.name, "state": line.state.word().0, "attempt": line.attempt, "note": line.note});
    board.lines().iter().map(task).collect()
}

/// Folds the log from the start of the oldest turn whose iteration is undecided, or else of this engine's work.
fn in_flight(log: &Log, run: &Progress) -> Result<InFlight> {
    let mut sought: Vec<u32> = run.totals.agent.open_turns().chain(run.undecided()).collect();
    let mut from = 0;
    for found in log.locate(Key::Run(&run.name)) {
        let (offset, entry) = found?;
        from = offset;
        match entry.event {
            Event::RunResumed(_) => break,
            Event::TurnStarted(turn) => sought.retain(|&iter| iter != turn.iter),
            _ => {}
        }
        if sought.is_empty() {
            break;
        }
    }
    let mut in_flight = InFlight::default();
    for entry in log.since(from)? {
        let entry = entry?;
        if entry.run.as_ref() == Some(&run.name) {
            in_flight.apply(&entry.event, entry.ts);
        }
    }
    in_flight.waiting.clone_from(&run.totals.waiting);
    Ok(in_flight)
}
