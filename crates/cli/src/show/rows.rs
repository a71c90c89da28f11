//! A run: a line for each iteration, and the summary at its end.

use std::fmt::Write;

use anstyle::Style;
use crucible_record::{AgentSpend, CaseChange, Decision, Row, RunOutcome};
use crucible_search::Progress;
use crucible_types::{TaskTime, excerpt, joined, printable};

use super::table::{Table, cell, plain};
use super::verdict::task_time;
use super::{BOLD, DIM, GOOD, PLAIN, WARY, change, figure, lines};

/// Of a longer run, the summary lists only what was kept and this many of the last iterations.
const LISTED_ROWS: usize = 30;
/// An iteration's line names this many of its cases at most.
const LISTED_CASES: usize = 8;

fn style(decision: Decision) -> Style {
    match decision {
        Decision::Baseline => BOLD,
        Decision::Keep => GOOD.bold(),
        Decision::Discard => PLAIN,
        Decision::Inconclusive => WARY,
    }
}

pub(crate) fn line(row: &Row) -> String {
    let rebased = if row.rebased { "(rebased)" } else { "" };
    let parts =
        [figure(row.score), change(row.change, row.interval), printable(&excerpt(&row.note, 160)), rebased.into()];
    let style = style(row.decision);
    let mut text = format!("{:>3}  {style}{:<8}{style:#}  {}", row.iter, row.decision.as_str(), joined("  ", parts));
    if row.cases.iter().any(|case| case.change.is_some()) {
        let case = |it: &CaseChange| format!("{}: {}", printable(&excerpt(&it.case, 24)), change(it.change, None));
        let listed = joined(", ", row.cases.iter().take(LISTED_CASES).map(case));
        let more = if row.cases.len() > LISTED_CASES { ", …" } else { "" };
        _ = write!(text, "\n{:15}{DIM}{listed}{more}{DIM:#}", "");
    }
    text
}

pub(crate) fn case_table(cases: &[CaseChange]) -> Table<3> {
    let row =
        |it: &CaseChange| [plain(&it.case), plain(figure(Some(it.metric))), plain(change(it.change, it.interval))];
    Table::new(["case", "metric", "change"], cases.iter().map(row))
}

/// Each case of the best candidate against the baseline's, if they were measured on one substrate.
fn overall_cases(run: &Progress) -> Vec<CaseChange> {
    let (Some(baseline), Some(best)) = (run.baseline(), run.keeps().next_back()) else { return Vec::new() };
    // The pairs of the first keep hold fresher runs of the baseline than its own row does.
    let first_keep = run.keeps().next().filter(|keep| keep.incumbent() == baseline.digest).unwrap_or(baseline);
    let overall = |(start, end): (&CaseChange, &CaseChange)| {
        let old = start.metric / (1.0 + start.change.unwrap_or(0.0));
        CaseChange { change: Some(end.metric / old - 1.0).filter(|it| it.is_finite()), interval: None, ..end.clone() }
    };
    let is_comparable = first_keep.substrate == best.substrate;
    first_keep.cases.iter().zip(&best.cases).filter(|_| is_comparable).map(overall).collect()
}

fn agent_spend(spend: &AgentSpend) -> String {
    let turns = if spend.unpriced_turns == 1 { "1 turn".into() } else { format!("{} turns", spend.unpriced_turns) };
    let reported = if spend.reported_usd > 0.0 { format!("${:.2}", spend.reported_usd) } else { String::new() };
    let estimated = match spend.estimated_usd > 0.0 {
        true => format!("an estimated ${:.2} for {turns} of unknown cost", spend.estimated_usd),
        false => String::new(),
    };
    let tokens = spend.tokens.filter(|&tokens| tokens > 0).map(|tokens| format!("{tokens} tokens"));
    joined(", ", [joined(" and ", [reported, estimated]), tokens.unwrap_or_default()])
}

/// `on_branch` says that the run's branch holds the best, and `program` starts the commands that it suggests.
pub(crate) fn summary(run: &Progress, time: TaskTime, on_branch: bool, program: &str) -> String {
    let objective = printable(run.started.objective.as_deref().unwrap_or("score"));
    let recent = run.rows().len().saturating_sub(LISTED_ROWS);
    let listed = run.rows().enumerate().filter(|(at, row)| *at >= recent || row.decision != Decision::Discard);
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

    let kept = run.keeps().count();
    let score = |score: Option<f64>, row: &Row| match score {
        Some(_) => figure(score),
        None if row.valid => "no score".into(),
        None => "not valid".into(),
    };
    if let Some((baseline, best)) = run.baseline().zip(run.best()) {
        let (old, new) = (run.totals.baseline, run.totals.best);
        let gain = old.zip(new).map(|(old, new)| (new - old) / old.abs()).filter(|gain| gain.is_finite() && kept > 0);
        let gain = gain.map(|gain| format!(" ({})", change(Some(gain), None))).unwrap_or_default();
        let (from, to, tried) = (score(old, baseline), score(new, best), run.decided());
        _ = writeln!(text, "{objective}: {from} → {BOLD}{to}{BOLD:#}{gain}, keeping {kept} of {tried}");
        _ = write!(text, "{}", case_table(&overall_cases(run)));
    }
    _ = writeln!(text, "task time: {}", task_time(time));
    let spend = agent_spend(&run.totals.agent);
    if !spend.is_empty() {
        _ = writeln!(text, "agent: {spend}");
    }
    if let Some(shutdown) = &run.shutdown {
        _ = writeln!(text, "ended: {}", lines(&shutdown.reason, ""));
        if matches!(shutdown.outcome, RunOutcome::Interrupted | RunOutcome::Inconclusive) {
            _ = writeln!(text, "Whatever finished is kept. To go on: {program} run --resume");
        }
    }
    let commit = run.best().and_then(|best| best.commit.as_ref());
    match commit.zip(run.started.branch.as_ref()).map(|(commit, branch)| if on_branch { branch } else { commit }) {
        Some(best) if run.started.uncommitted => {
            _ = writeln!(text, "The best is on {best}. To copy it out: {program} export best")
        }
        Some(best) => _ = writeln!(text, "To take the best: git merge {best}"),
        None if kept > 0 => _ = writeln!(text, "To copy the best into a new folder: {program} export best"),
        None => {}
    }
    text
}
