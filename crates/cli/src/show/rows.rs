//! A run: a line for each iteration, and the summary at its end.

use std::fmt::Write;

use anstyle::Style;
use crucible_engine::Progress;
use crucible_record::{Decision, Row, RunOutcome};
use crucible_types::{TaskTime, excerpt, joined, printable};

use super::table::{Table, cell, plain};
use super::verdict::task_time;
use super::{BOLD, DIM, GOOD, PLAIN, WARY, change, figure, lines};

/// Of a longer run, the summary lists only what was kept and this many of the last iterations.
const LISTED_ROWS: usize = 30;

fn style(decision: Decision) -> Style {
    match decision {
        Decision::Baseline => BOLD,
        Decision::Keep => GOOD.bold(),
        Decision::Discard => PLAIN,
        Decision::Inconclusive => WARY,
    }
}

pub(crate) fn line(row: &Row) -> String {
    let parts = [figure(row.score), change(row.change, row.interval), printable(&excerpt(&row.note, 160))];
    let style = style(row.decision);
    format!("{:>3}  {style}{:<8}{style:#}  {}", row.iter, row.decision.as_str(), joined("  ", parts))
}

pub(crate) fn total_time(run: &Progress) -> TaskTime {
    let mut total = TaskTime::default();
    run.rows.iter().for_each(|row| total += row.time);
    total
}

/// `program` starts the commands that it suggests.
pub(crate) fn summary(run: &Progress, program: &str) -> String {
    let objective = printable(run.started.objective.as_deref().unwrap_or("score"));
    let recent = run.rows.len().saturating_sub(LISTED_ROWS);
    let listed = run.rows.iter().enumerate().filter(|(at, row)| *at >= recent || row.decision != Decision::Discard);
    let cells = |(_, row): (usize, &Row)| {
        let did = run.turn(row.iter).and_then(|turn| turn.summary.lines().next()).unwrap_or_default();
        [
            plain(row.iter.to_string()),
            cell(row.decision.as_str(), style(row.decision)),
            plain(figure(row.score)),
            plain(change(row.change, row.interval)),
            plain(excerpt(did, 47)),
            cell(&row.note, DIM),
        ]
    };
    let table = Table::new(["iter", "decision", &objective, "change", "agent", "judge"], listed.map(cells));
    let mut text = format!("{BOLD}run {}{BOLD:#}\n\n{table}\n", run.name);

    let kept = run.rows.iter().filter(|row| row.decision == Decision::Keep).count();
    let score = |row: &Row| {
        row.score.map_or(if row.valid { "no score" } else { "not valid" }.into(), |score| figure(Some(score)))
    };
    if let Some((baseline, best)) = run.baseline().zip(run.best()) {
        let gain =
            baseline.score.zip(best.score).map(|(old, new)| (new - old) / old.abs()).filter(|gain| gain.is_finite());
        let gain = gain.filter(|_| kept > 0).map(|gain| format!(" ({})", change(Some(gain), None))).unwrap_or_default();
        let (from, to, tried) = (score(baseline), score(best), run.next_iter().saturating_sub(1));
        _ = writeln!(text, "{objective}: {from} → {BOLD}{to}{BOLD:#}{gain}, keeping {kept} of {tried}");
    }
    _ = writeln!(text, "task time: {}", task_time(total_time(run)));
    let tokens: u64 = run.turns.iter().flat_map(|turn| [turn.input_tokens, turn.output_tokens]).flatten().sum();
    match (run.cost_usd > 0.0, run.unpriced.0) {
        (true, 0) => _ = writeln!(text, "agent: ${:.2}, {tokens} tokens", run.cost_usd),
        (true, unknown) => {
            _ = writeln!(text, "agent: ${:.2} and {unknown} turns of unknown cost, {tokens} tokens", run.cost_usd)
        }
        (false, _) if tokens > 0 => _ = writeln!(text, "agent: {tokens} tokens"),
        (false, _) => {}
    }
    if let Some(shutdown) = &run.shutdown {
        _ = writeln!(text, "ended: {}", lines(&shutdown.reason, ""));
        if matches!(shutdown.outcome, RunOutcome::Interrupted | RunOutcome::Inconclusive) {
            _ = writeln!(text, "Whatever finished is kept. To go on: {program} run --resume");
        }
    }
    let commit = run.best().and_then(|best| best.commit.as_ref());
    match commit.zip(run.started.branch.as_ref()).map(|(commit, branch)| if run.on_branch { branch } else { commit }) {
        Some(best) if run.started.uncommitted => {
            _ = writeln!(text, "The best is on {best}. To copy it out: {program} export best")
        }
        Some(best) => _ = writeln!(text, "To take the best: git merge {best}"),
        None if kept > 0 => _ = writeln!(text, "To copy the best into a new folder: {program} export best"),
        None => {}
    }
    text
}
