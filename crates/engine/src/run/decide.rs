//! Reads a candidate and decides whether it replaces the incumbent.

use crucible_noise::{Comparison, Contest, Outcome};
use crucible_record::{Decision, Purpose, Row};
use crucible_types::Digest;

use crate::Error;
use crate::compare::{Duel, Reader, scoreless};

/// What a candidate has to beat.
pub(super) struct Incumbent<'a> {
    pub(super) digest: Digest,
    pub(super) valid: bool,
    /// `None` while it has no score.
    pub(super) contest: Option<&'a Contest>,
}

/// Fills in `row`, which starts as a discard. With no incumbent, the digest is the baseline.
pub(super) fn decide(
    reader: &mut Reader,
    digest: Digest,
    incumbent: Option<Incumbent>,
    row: &mut Row,
) -> Result<(), Error> {
    let verdict = reader.read(digest, Purpose::Measure, ("first", 0))?;
    (row.digest, row.valid, row.score, row.first_score) = (Some(digest), verdict.valid, verdict.score, verdict.score);
    (row.note, row.detail) = (verdict.note, verdict.detail);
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
    match incumbent {
        _ if row.decision == Decision::Inconclusive => {}
        None => row.decision = Decision::Baseline,
        Some(_) if !row.valid => {}
        Some(_) if row.solved => row.decision = Decision::Keep,
        Some(Incumbent { valid: false, .. }) => {
            (row.decision, row.note) = (Decision::Keep, "the first valid candidate".into())
        }
        Some(incumbent) => match (incumbent.contest, row.score) {
            (_, None) => row.note = "valid, but it has no score to compare".into(),
            (None, Some(_)) => (row.decision, row.note) = (Decision::Keep, "the first candidate with a score".into()),
            (Some(contest), Some(first)) => {
                match reader.duel((incumbent.digest, digest), &mut row.pairs, |pairs| contest.assess(first, pairs))? {
                    Duel::Decided(comparison) => compared(row, comparison),
                    Duel::Broken(rerun) if rerun.digest == digest => broken(row, "a rerun", &rerun),
                    Duel::Broken(rerun) => {
                        broken(row, "a rerun of the incumbent", &rerun);
                        (row.valid, row.score) = (true, Some(first));
                    }
                }
            }
        },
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
    row.note = super::joined([word, &row.note]);
}

fn broken(row: &mut Row, which: &str, rerun: &crucible_types::Verdict) {
    (row.valid, row.score, row.note) = (false, None, format!("{which} failed: {}", scoreless(rerun)));
    if rerun.inconclusive {
        row.decision = Decision::Inconclusive;
    }
}
