//! `audit`: the judge against its controls.

use std::fmt::Write;

use anyhow::Result;
use crucible_engine::{Audit, ControlReport};
use crucible_manifest::Manifest;
use crucible_noise::Estimate;
use serde_json::json;

use crate::exit::Exit;
use crate::project::Context;
use crate::show::table::{Table, cell, plain};
use crate::show::{self, BAD, DIM, GOOD, WARY, figure};

pub(super) fn audit(context: &Context) -> Result<Exit> {
    let project = context.project(Manifest::load)?;
    let (mut session, progress) = project.session()?;
    let candidates = project.candidates(None)?;
    let judge = project.judge(candidates.reference, None)?;
    let audit = crucible_engine::audit(&mut session, &judge, &candidates, project.host()?)?;
    progress.clear();

    let unexpected = || audit.controls.iter().filter(|control| !control.is_as_expected());
    let exit = match Exit::from(&audit.verdict) {
        Exit::Done if unexpected().any(|control| !control.is_inconclusive()) => Exit::NotValid,
        Exit::Done if unexpected().next().is_some() => Exit::Inconclusive,
        exit => exit,
    };
    if context.options.json {
        show::json(&as_json(&audit, exit == Exit::Done))?;
    } else if audit.verdict.is_valid() {
        show::to_stdout(&render(&audit, unexpected().count()))?;
    } else {
        project.show_verdict(&audit.verdict)?;
        show::to_stdout("\nNo control was tried: an audit starts from a candidate that is valid.")?;
    }
    Ok(exit)
}

fn as_json(audit: &Audit, ok: bool) -> serde_json::Value {
    let control = |it: &ControlReport| {
        let Estimate { change, interval } = it.comparison.map(|found| found.estimate).unwrap_or_default();
        json!({"name": it.name, "expect": it.expect, "found": it.found, "ok": it.is_as_expected(), "digest": it.digest,
            "note": it.note, "change": change, "interval": interval})
    };
    let sensitivity = audit.sensitivity.as_ref();
    json!({
        "ok": ok, "digest": audit.verdict.digest, "valid": audit.verdict.is_valid(), "note": audit.verdict.note,
        "score": sensitivity.map(|it| it.score), "noise": sensitivity.map(|it| it.noise),
        "smallest_gain": sensitivity.map(|it| it.smallest_gain),
        "controls": audit.controls.iter().map(control).collect::<Vec<_>>(),
    })
}

fn render(audit: &Audit, unexpected: usize) -> String {
    let row = |it: &ControlReport| {
        let style = if it.is_as_expected() {
            GOOD
        } else if it.is_inconclusive() {
            WARY
        } else {
            BAD
        };
        let why =
            it.comparison.map_or(it.note.clone(), |found| show::change(found.estimate.change, found.estimate.interval));
        [plain(&it.name), plain(it.expected()), cell(it.found, style), cell(why, DIM)]
    };
    let mut text = Table::new(["control", "expected", "found", "why"], audit.controls.iter().map(row)).to_string();
    if let Some(it) = audit.sensitivity {
        let share = |value: f64| {
            if it.score == 0.0 { String::new() } else { format!(" ({:.1}%)", 100.0 * value / it.score.abs()) }
        };
        let amount = |value| figure(Some(value)) + &share(value);
        _ = writeln!(text, "\nscore: {}, with a noise of {} in one run", figure(Some(it.score)), amount(it.noise));
        let gain = if it.smallest_gain == 0.0 { "any".into() } else { amount(it.smallest_gain) };
        _ = writeln!(text, "smallest gain that a run would detect: {gain}");
    }
    text + &match (audit.controls.len(), unexpected) {
        (0, _) => "\nThe manifest has no [[judge.control]], so no cheat was tried.".into(),
        (all, 0) => format!("\n{GOOD}ok{GOOD:#}: {all} of {all} controls went as expected"),
        (all, wrong) => format!("\n{BAD}failed{BAD:#}: {wrong} of {all} controls did not go as expected"),
    }
}
