//! Writes down how a trial ended.

use crucible_noise::{Outcome, Promise};
use crucible_record::{Absolute, Decision, Merge, Reread, Row};
use crucible_types::{Validity, joined};

use crate::Scoring;
use crate::duel::Pairs;
use crate::readings::{Answer, Readings};
use crate::trial::{Findings, Ruling, Trial};

/// Fills in what a digest's readings measured. `first` holds its first score, and `ended` its final verdict.
pub(crate) fn describe(
    row: &mut Row,
    scoring: &Scoring,
    first: &Answer,
    ended: Option<&Answer>,
    pairs: &Pairs,
    old_cases: &[f64],
) {
    let verdict = &ended.unwrap_or(first).verdict;
    row.digest = Some(verdict.digest);
    row.valid = verdict.is_valid();
    row.note = verdict.note.clone();
    row.detail = verdict.detail.clone();
    row.substrate = first.verdict.substrate;
    row.first_score = first.verdict.score;
    row.cases = first.sample.as_ref().map(|sample| pairs.cases(scoring, old_cases, sample)).unwrap_or_default();
    if scoring.is_relative() {
        let first = first.sample.as_ref().map(|sample| sample.value);
        row.absolute = Some(Absolute { first, pairs: pairs.values.clone(), reread: None });
    }
}

impl Ruling {
    /// Why the readings that are still open are of no more use.
    pub(crate) fn reason_to_drop(&self) -> &'static str {
        match self {
            Self::Compared(_) => "the score is no better than the incumbent's",
            Self::Scoreless => "the candidate has no score",
            Self::Invalid(_) => "the candidate is not valid",
            Self::Solved(_) | Self::Unopposed(_) | Self::Inconclusive(_) => "the iteration has ended",
        }
    }
}

fn iterations(numbers: &[u32]) -> String {
    let listed: Vec<String> = numbers.iter().map(u32::to_string).collect();
    format!("iteration{} {}", if numbers.len() == 1 { "" } else { "s" }, listed.join(", "))
}

impl Trial<'_> {
    /// Call it once every reading has ended.
    pub(crate) fn row(&self, ruling: &Ruling, findings: &Findings, readings: &Readings) -> Row {
        let (scoring, started) = (self.scoring, self.started);
        let parent = self.progress.parent(started.iter);
        let mut row = Row::discard(started.iter, Some(parent));
        row.against = Some(started.against).filter(|&against| against != parent);
        row.rebased = started.merge == Merge::Clean;
        let Some(first) = &findings.first else { return row };
        let ended = findings.reading.and_then(|id| readings.ended(id)).map(|ended| &**ended);
        let reread = findings.reread.as_deref();
        let old_cases = reread.and_then(|it| it.sample.as_ref()).map_or(&self.incumbent.cases, |sample| &sample.cases);
        describe(&mut row, scoring, first, ended, &findings.pairs, old_cases);

        let pairs = &findings.pairs.values;
        let is_against_baseline = self.incumbent.iter == 0 && reread.is_none();
        let fresh_baseline = self.standing.baseline_value_with(if is_against_baseline { pairs } else { &[] });
        let is_comparable = self.standing.baseline().is_some_and(|baseline| baseline.substrate == row.substrate);
        let base = fresh_baseline.filter(|_| is_comparable).or_else(|| scoring.base_value(&row.detail.tasks));
        let score = |value: f64| scoring.score(value, base);
        row.pairs = pairs.iter().map(|&(old, new)| (score(old), score(new))).collect();
        if let Some(reread) = reread {
            row.reread = Some(Reread { valid: reread.verdict.is_valid(), score: reread.verdict.score });
            if let Some(absolute) = &mut row.absolute {
                absolute.reread = reread.sample.as_ref().map(|sample| sample.value);
            }
        }
        row.baseline_score = match reread {
            Some(reread) if self.incumbent.iter == 0 => reread.verdict.score,
            _ if is_against_baseline && !pairs.is_empty() => fresh_baseline.map(score),
            _ => None,
        };
        let value = first.sample.as_ref().map(|sample| sample.value);
        let noise = value.and_then(|value| Some(score(value + self.standing.repeats.noise(value)?) - score(value)));
        row.noise = noise.map(f64::abs).filter(|noise| noise.is_finite());

        // A reading that was dropped has only the reason for its note.
        let was_dropped = ended.is_some_and(|ended| ended.verdict.validity == Validity::Inconclusive);
        let judges_note = if was_dropped { first.verdict.note.clone() } else { row.note.clone() };
        match ruling {
            Ruling::Compared(found) => {
                row.decision = if found.outcome == Outcome::Better { Decision::Keep } else { Decision::Discard };
                row.score = Some(score(found.score));
                row.change = found.estimate.change;
                row.interval = found.estimate.interval;
                row.note = joined("; ", [found.describe(scoring.direction, pairs), judges_note]);
            }
            Ruling::Solved(value) => {
                row = Row {
                    decision: Decision::Keep,
                    solved: true,
                    score: value.map(score),
                    note: "solved".into(),
                    ..row
                };
            }
            Ruling::Unopposed(why) => {
                row = Row { decision: Decision::Keep, score: value.map(score), note: (*why).into(), ..row };
            }
            Ruling::Scoreless => row.note = "it has no score to compare".into(),
            Ruling::Invalid(note) => row = Row { valid: false, note: note.clone(), cases: Vec::new(), ..row },
            Ruling::Inconclusive(note) => {
                // It will be read again, and its runs must be learnt from only once.
                row = Row {
                    decision: Decision::Inconclusive,
                    digest: row.digest,
                    against: row.against,
                    rebased: row.rebased,
                    note: note.clone(),
                    detail: row.detail,
                    substrate: row.substrate,
                    ..Row::discard(row.iter, row.parent)
                };
            }
        }
        if started.merge == Merge::Conflict {
            self.explain_conflict(&mut row, first);
        }
        row
    }

    fn explain_conflict(&self, row: &mut Row, first: &Answer) {
        let parent = self.progress.parent(row.iter);
        let keeps = self.standing.keeps_between(parent, self.started.against);
        let remark = if row.decision == Decision::Keep {
            row.undid.clone_from(&keeps);
            format!("it did not merge, and so undid {}", iterations(&keeps))
        } else if row.score.is_some() && self.gained_on_parent(first) {
            format!("it gained on its parent, but did not merge with {}", iterations(&keeps))
        } else {
            return;
        };
        row.note = joined("; ", [&row.note, &remark]);
    }

    fn gained_on_parent(&self, first: &Answer) -> bool {
        let parent = self.standing.holder(self.progress.parent(self.started.iter));
        let runs = parent.filter(|it| it.substrate == first.verdict.substrate).and_then(|it| it.runs.as_ref());
        let (Some(runs), Some(sample)) = (runs, &first.sample) else { return false };
        let least = if self.standing.repeats.is_empty() { Promise::Possible } else { Promise::Clear };
        self.scoring.rule(0.0).promise(&self.standing.repeats, runs, sample.value) >= least
    }
}
