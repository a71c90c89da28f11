//! Reads a candidate and decides whether it replaces the incumbent.

use crucible_noise::{Comparison, Outcome, Rule};
use crucible_record::{Decision, Purpose, Reread, Row};
use crucible_types::{Digest, Verdict, joined};

use super::standing::Standing;
use crate::Error;
use crate::compare::{Duel, Reader, scoreless};

/// Fills in `row`, which starts as a discard. With no standing, the digest is the baseline.
pub(super) fn decide(
    reader: &mut Reader,
    rule: Rule,
    digest: Digest,
    standing: Option<&Standing>,
    row: &mut Row,
) -> Result<(), Error> {
    let verdict = reader.read(digest, Purpose::Measure, ("first", 0))?;
    (row.digest, row.valid, row.score, row.first_score) = (Some(digest), verdict.valid, verdict.score, verdict.score);
    (row.note, row.detail, row.substrate) = (verdict.note, verdict.detail, verdict.substrate);
    if verdict.inconclusive {
        (row.decision, row.first_score) = (Decision::Inconclusive, None);
        return Ok(());
    }
    if verdict.solved {
        let rerun = reader.read(digest, Purpose::Rerun, ("solved", 0))?;
        if rerun.solved {
            (row.solved, row.score, row.note) = (true, rerun.score, "solved".into());
        } else if !rerun.valid {
            broken(row, "the rerun that was to confirm `solved`", &rerun);
        }
    }
    match standing {
        _ if row.decision == Decision::Inconclusive => {}
        None => row.decision = Decision::Baseline,
        Some(_) if !row.valid => {}
        Some(_) if row.solved => row.decision = Decision::Keep,
        Some(standing) if standing.substrate == row.substrate => challenge(reader, digest, standing, row)?,
        Some(standing) => {
            reader.session.observer.notice("the substrate has changed, so the incumbent is measured again");
            let again = reader.read(standing.digest, Purpose::Measure, ("moved", 0))?;
            if again.inconclusive {
                broken(row, "the incumbent's reading on the new substrate", &again);
                return Ok(());
            }
            let mut moved = standing.clone();
            moved.move_to(row.substrate, *row.reread.insert(Reread { valid: again.valid, score: again.score }), rule);
            challenge(reader, digest, &moved, row)?;
        }
    }
    Ok(())
}

/// A valid candidate against an incumbent that was measured on the same substrate.
fn challenge(reader: &mut Reader, digest: Digest, standing: &Standing, row: &mut Row) -> Result<(), Error> {
    match (&standing.contest, row.score) {
        _ if !standing.valid => (row.decision, row.note) = (Decision::Keep, "valid, and the incumbent is not".into()),
        (_, None) => row.note = "valid, but it has no score to compare".into(),
        (None, Some(_)) => (row.decision, row.note) = (Decision::Keep, "the first candidate with a score".into()),
        (Some(contest), Some(first)) => {
            match reader.duel((standing.digest, digest), &mut row.pairs, |pairs| contest.assess(first, pairs))? {
                Duel::Decided(comparison) => compared(row, comparison),
                Duel::Broken(rerun) if rerun.digest == digest => broken(row, "a rerun", &rerun),
                Duel::Broken(rerun) => {
                    broken(row, "a rerun of the incumbent", &rerun);
                    (row.valid, row.score) = (true, Some(first));
                }
            }
        }
    }
    Ok(())
}

fn compared(row: &mut Row, found: Comparison) {
    (row.score, row.change, row.interval) = (Some(found.score), found.change, found.interval);
    if found.outcome == Outcome::Better {
        row.decision = Decision::Keep;
    }
    let word = match found.outcome {
        Outcome::Indistinguishable if found.below_min_gain => "a gain below min_gain",
        Outcome::Indistinguishable if found.change == Some(0.0) => "no change",
        Outcome::Indistinguishable => "within noise",
        outcome => outcome.as_str(),
    };
    row.note = joined("; ", [word, &row.note]);
}

fn broken(row: &mut Row, which: &str, rerun: &Verdict) {
    (row.valid, row.score, row.note) = (false, None, format!("{which} failed: {}", scoreless(rerun)));
    if rerun.inconclusive {
        row.decision = Decision::Inconclusive;
    }
}
