//! `compare`: one revision against another.

use anyhow::Result;
use crucible_manifest::Manifest;
use crucible_noise::{Estimate, Outcome};
use crucible_record::CaseChange;
use crucible_search::Versus;
use crucible_types::{Direction, joined};
use serde_json::json;

use crate::args::{Compare, FailOn};
use crate::exit::Exit;
use crate::project::Context;
use crate::show::{self, BAD, BOLD, GOOD, lines};

/// What is said about B.
#[derive(Default)]
struct Finding<'a> {
    outcome: Option<Outcome>,
    estimate: Estimate,
    cases: &'a [CaseChange],
    runs: usize,
    note: String,
}

impl<'a> Finding<'a> {
    fn of(versus: &'a Versus, direction: Option<Direction>) -> Self {
        match versus {
            Versus::Compared { comparison, pairs, cases } => {
                let is_undecided = matches!(comparison.outcome, Outcome::Indistinguishable(_));
                let why = direction.filter(|_| is_undecided).map(|direction| comparison.describe(direction, pairs));
                let (outcome, estimate) = (Some(comparison.outcome), comparison.estimate);
                Self { outcome, estimate, cases, runs: 2 * pairs.len(), note: why.unwrap_or_default() }
            }
            Versus::OnlyB(of_a) => Self {
                outcome: Some(Outcome::Better),
                note: format!("A is not valid: {}", of_a.note),
                ..Self::default()
            },
            Versus::Unscored(verdict) | Versus::Failing(verdict) => {
                Self { note: verdict.note.clone(), ..Self::default() }
            }
            Versus::NoScore => Self::default(),
        }
    }
}

pub(super) fn compare(context: &Context, args: &Compare) -> Result<Exit> {
    let project = context.project(Manifest::load)?;
    let (mut session, progress) = project.session()?;
    let candidates = project.candidates(None)?;
    let judge = project.judge(candidates.reference, None)?;
    let [a, b] = [&args.rev_a, &args.rev_b].map(|rev| candidates.digest(candidates.revision(rev)?));
    let (a, b) = (a?, b?);
    let versus = crucible_engine::compare(&mut session, &judge, a, b)?;
    progress.clear();

    let Finding { outcome, estimate, cases, runs, note } = Finding::of(&versus, project.manifest.judge.direction);
    let Estimate { change, interval } = estimate;
    let unscored = match &versus {
        Versus::Unscored(verdict) | Versus::Failing(verdict) => Some(&**verdict),
        _ => None,
    };
    if context.options.json {
        let outcome = outcome.map(Outcome::as_str);
        show::json(&json!({
            "outcome": outcome, "change": change, "interval": interval, "cases": cases, "runs": runs, "note": note,
            "a": a, "b": b,
        }))?;
    } else if let Some(verdict) = unscored {
        show::to_stdout(&lines(if verdict.digest == b { &args.rev_b } else { &args.rev_a }, "reading of "))?;
        project.show_verdict(verdict)?;
    } else if let Some(outcome) = outcome {
        let (style, than) = match outcome {
            Outcome::Better => (GOOD.bold(), "than"),
            Outcome::Worse => (BAD, "than"),
            Outcome::Indistinguishable(_) => (BOLD, "from"),
        };
        let reruns = if runs > 0 { format!("{runs} reruns") } else { String::new() };
        let facts = joined(", ", [show::change(change, interval), note, reruns]);
        let (a, b, facts) = (lines(&args.rev_a, ""), lines(&args.rev_b, ""), lines(&facts, ""));
        let cases = show::rows::case_table(cases);
        show::to_stdout(&format!("{b} is {style}{}{style:#} {than} {a}: {facts}\n{cases}", outcome.as_str()))?;
    }
    Ok(match unscored {
        Some(verdict) => Exit::from(verdict),
        None if outcome == Some(Outcome::Worse) && args.fail_on == Some(FailOn::Worse) => Exit::NotValid,
        None => Exit::Done,
    })
}
