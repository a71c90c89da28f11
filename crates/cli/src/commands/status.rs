//! `status`: the last run and the last reading, finished or not.

use std::fmt::Write;

use anyhow::Result;
use crucible_engine::latest_run;
use crucible_record::{Event, Key, Log, is_alive};
use crucible_trees::Store;
use jiff::Timestamp;
use serde_json::json;

use crate::args::Status;
use crate::exit::{Exit, done};
use crate::project::Context;
use crate::show::board::Board;
use crate::show::{self, BOLD, BUSY, WARY};

pub(super) fn status(context: &Context, args: &Status) -> Result<Exit> {
    let state = context.state()?;
    let (mut entries, mut run) = (Vec::new(), None);
    if let Some(log) = Log::read(&state)? {
        let digest = args.digest.as_ref().map(|prefix| Store::open(state.trees())?.resolve(prefix)).transpose()?;
        entries = log.readings(digest.map_or(Key::AllReadings, Key::Readings)).next().transpose()?.unwrap_or_default();
        let last_read_in = entries.first().map(|entry| entry.run.as_ref());
        let is_news = |run: &crucible_engine::Progress| {
            is_alive(&state, run.engine) || last_read_in.is_none_or(|name| name == Some(&run.name))
        };
        run = digest.map_or_else(|| latest_run(&log), |_| Ok(None))?.filter(is_news);
    }
    let mut board = Board::default();
    entries.iter().for_each(|entry| _ = board.apply(&entry.event, entry.ts));
    let verdict = entries
        .last()
        .and_then(|entry| if let Event::Verdict(reached) = &entry.event { Some(&reached.verdict) } else { None });
    let reading_lives = verdict.is_none() && board.start.as_ref().is_some_and(|start| is_alive(&state, start.engine));
    let run_lives = run.as_ref().is_some_and(|run| run.shutdown.is_none() && is_alive(&state, run.engine));

    if context.options.json {
        let line = |line: &show::board::Line| json!({"task": line.name, "state": line.state.word().0, "attempt": line.attempt, "note": line.note});
        return show::json(&json!({
            "running": reading_lives || run_lives,
            "run": run.as_ref().map(super::run::as_json),
            "digest": board.start.as_ref().map(|start| start.digest),
            "tasks": verdict.is_none().then(|| board.lines().iter().map(line).collect::<Vec<_>>()),
            "verdict": verdict,
        }))
        .map(|()| Exit::Done);
    }

    let (mut text, program) = (String::new(), context.program());
    if let Some(run) = &run {
        text = show::rows::summary(run, &program);
        match (run_lives, &run.shutdown) {
            (true, _) if run.is_in_turn() => {
                _ = writeln!(text, "{BUSY}running{BUSY:#}: the agent's turn {}", run.next_iter())
            }
            (true, _) => _ = writeln!(text, "{BUSY}running{BUSY:#}: iteration {}", run.next_iter()),
            (false, None) => {
                _ = writeln!(text, "{WARY}cut short{WARY:#}: its engine is gone. To go on: {program} run --resume")
            }
            (false, Some(_)) => {}
        }
    }
    match (&board.start, verdict) {
        (Some(start), None) => {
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
