//! Reads a run's baseline, and makes sure that candidates can be held against it.

use crucible_record::{Decision, Row};
use crucible_types::{Id, Validity};
use crucible_walk::Scope;

use crate::duel::Pairs;
use crate::readings::{Pending, Readings};
use crate::self_check::{self, SelfCheck};
use crate::{Progress, Request, Scoring, row};

pub(crate) fn decide(readings: &mut Readings, scoring: &Scoring, progress: &Progress) -> Result<Row, Pending> {
    let digest = progress.started.baseline;
    let request = Request::measure(Id::derived(&(&progress.name, progress.mendings)), digest, Some(digest));
    let mut first = readings.verdict(&request)?;
    let mut trouble = None;
    match self_check::retry(readings, scoring, progress, &request, &first)? {
        SelfCheck::Sound => {}
        SelfCheck::Mended => first = readings.verdict(&Request { id: Id::derived(&request.id), ..request.clone() })?,
        SelfCheck::Broken(note) => trouble = Some(note),
    }
    let mut row = Row { decision: Decision::Baseline, ..Row::discard(0, None) };
    row::describe(&mut row, scoring, &first, Some(&first), &Pairs::default(), &[]);
    row.score = first.verdict.score;

    match first.verdict.validity {
        _ if trouble.is_some() => {}
        Validity::Inconclusive => trouble = Some(first.verdict.note.clone()),
        Validity::Invalid if scoring.has_base => {
            let values = readings.verdict(&request.again("base", Scope::BaseValues))?;
            if !values.verdict.is_valid() {
                trouble =
                    Some(format!("it gives no usable value to grade candidates against: {}", values.verdict.note));
            }
        }
        Validity::Valid if first.verdict.solved => {
            let is_believed = first.verdict.exact || scoring.believes_first_scores();
            let rerun = if is_believed { first.clone() } else { readings.verdict(&request.rerun("solved"))? };
            row.solved = rerun.verdict.solved;
            match rerun.verdict.validity {
                Validity::Inconclusive => trouble = Some(rerun.verdict.note.clone()),
                _ if row.solved => row.note = "solved".into(),
                _ => {}
            }
        }
        Validity::Valid | Validity::Invalid => {}
    }
    if let Some(note) = trouble {
        row = Row { decision: Decision::Inconclusive, valid: false, score: None, note, ..row };
    }
    Ok(Row { time: readings.time, ..row })
}
