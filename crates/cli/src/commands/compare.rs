//! `compare`: one revision against another.

use anyhow::Result;
use crucible_engine::Versus;
use crucible_manifest::Manifest;
use crucible_noise::Outcome;
use crucible_types::joined;
use serde_json::json;

use crate::args::{Compare, FailOn};
use crate::exit::Exit;
use crate::project::Context;
use crate::show::{self, BAD, BOLD, GOOD, lines};

pub(super) fn compare(context: &Context, args: &Compare) -> Result<Exit> {
    let project = context.project(Manifest::load)?;
    let (mut session, progress) = project.session()?;
    let candidates = project.candidates(None)?;
    let judge = project.judge(candidates.reference, None)?;
    let [a, b] = [&args.rev_a, &args.rev_b].map(|rev| candidates.digest(candidates.revision(rev)?));
    let (a, b) = (a?, b?);
    let versus = crucible_engine::compare(&mut session, &*judge, &project.manifest.judge, a, b)?;
    progress.clear();

    let (outcome, change, interval, runs, note) = match &versus {
        Versus::Compared { comparison: found, pairs } => {
            let why = if found.below_min_gain { "below min_gain" } else { "within noise" };
            let note = if found.outcome == Outcome::Indistinguishable { why } else { "" };
            (Some(found.outcome), found.change, found.interval, 2 * pairs.len(), note.to_owned())
        }
        Versus::OnlyB(of_a) => (Some(Outcome::Better), None, None, 0, format!("A is not valid: {}", of_a.note)),
        Versus::Unscored(verdict) => (None, None, None, 0, verdict.note.clone()),
    };
    if context.options.json {
        show::json(
            &json!({"outcome": outcome, "change": change, "interval": interval, "runs": runs, "note": note, "a": a, "b": b}),
        )?;
    } else if let Versus::Unscored(verdict) = &versus {
        show::to_stdout(&lines(if verdict.digest == b { &args.rev_b } else { &args.rev_a }, "reading of "))?;
        project.show_verdict(verdict)?;
    } else if let Some(outcome) = outcome {
        let (style, than) = match outcome {
            Outcome::Better => (GOOD.bold(), "than"),
            Outcome::Worse => (BAD, "than"),
            Outcome::Indistinguishable => (BOLD, "from"),
        };
        let facts =
            [show::change(change, interval), note, if runs > 0 { format!("{runs} reruns") } else { String::new() }];
        let facts = joined(", ", facts);
        let (a, b, facts) = (lines(&args.rev_a, ""), lines(&args.rev_b, ""), lines(&facts, ""));
        show::to_stdout(&format!("{b} is {style}{}{style:#} {than} {a}: {facts}", outcome.as_str()))?;
    }
    Ok(match versus {
        Versus::Unscored(verdict) => Exit::from(&*verdict),
        _ if outcome == Some(Outcome::Worse) && args.fail_on == Some(FailOn::Worse) => Exit::NotValid,
        _ => Exit::Done,
    })
}
