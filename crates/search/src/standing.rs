//! What candidates have to beat, and what the run knows of its noise, as a fold of its rows.

use crucible_noise::{Incumbent, Pair, Repeats, median};
use crucible_record::{Absolute, Decision, Row};
use crucible_types::{Digest, Id};

use crate::{Scores, Scoring};

/// The baseline's score is the median of at most this many of its latest fresh runs.
const BASELINE_RUNS: usize = 64;

/// The baseline, or a candidate that was kept.
#[derive(Clone)]
pub(crate) struct Holder {
    pub(crate) iter: u32,
    pub(crate) digest: Digest,
    /// Whether it has ever been found valid.
    pub(crate) valid: bool,
    /// Where `runs` were measured. Scores from two substrates say nothing about each other.
    pub(crate) substrate: Option<Id>,
    /// `None` while it has no score.
    pub(crate) runs: Option<Incumbent>,
    pub(crate) cases: Vec<f64>,
    /// What a `measure_cmd` is told for a candidate that is held against it.
    pub(crate) scores: Scores,
    /// The same when it was a candidate itself. Told its own score, it might not beat it.
    pub(crate) own_scores: Scores,
    /// The place of the newest earlier holder whose changes it has.
    builds_on: Option<usize>,
}

#[derive(Default)]
pub(crate) struct Standing {
    /// Oldest first. Empty until the baseline has a verdict.
    holders: Vec<Holder>,
    pub(crate) repeats: Repeats,
    baseline_runs: Vec<f64>,
    /// How many candidates have been compared, and how many of them were no better.
    compared: u32,
    losers: u32,
}

/// A row's scores as comparisons use them.
fn values(scoring: &Scoring, row: &Row) -> Absolute {
    match &row.absolute {
        Some(absolute) => absolute.clone(),
        // It was written before such values were kept, so its incumbent has to be read again.
        None if scoring.is_relative() => Absolute::default(),
        None => {
            Absolute { first: row.first_score, pairs: row.pairs.clone(), reread: row.reread.and_then(|it| it.score) }
        }
    }
}

impl Holder {
    fn of(scoring: &Scoring, row: &Row, digest: Digest) -> Self {
        let Absolute { first, pairs, .. } = values(scoring, row);
        let is_comparable = first.is_some() || row.first_score.is_none();
        Self {
            iter: row.iter,
            digest,
            valid: row.valid,
            substrate: if is_comparable { row.substrate } else { None },
            runs: first.map(|first| Incumbent::new(first, &pairs)),
            cases: row.cases.iter().map(|case| case.metric).collect(),
            scores: Scores { baseline: row.score, best: row.score },
            own_scores: Scores::default(),
            builds_on: None,
        }
    }

    /// Starts afresh from a new reading, which found it valid.
    pub(crate) fn reread(&mut self, substrate: Option<Id>, value: Option<f64>, score: Option<f64>) {
        self.valid = true;
        self.substrate = substrate;
        self.runs = value.map(|value| Incumbent::new(value, &[]));
        self.cases.clear();
        self.scores = Scores { baseline: self.scores.baseline.or(score), best: score };
    }
}

impl Standing {
    pub(crate) fn learn(&mut self, scoring: &Scoring, row: &Row) {
        let Some(digest) = row.digest else { return };
        if row.decision == Decision::Baseline {
            return self.holders.push(Holder::of(scoring, row, digest));
        }
        let Some(place) = row.incumbent().and_then(|incumbent| self.place(incumbent)) else { return };
        let Absolute { first, pairs, reread } = values(scoring, row);
        let holder = &mut self.holders[place];
        if let Some(found) = row.reread.filter(|found| found.valid) {
            holder.reread(row.substrate, reread, found.score);
            self.repeats = Repeats::default();
            self.baseline_runs.clear();
        }
        if let (Some(runs), Some(first)) = (&mut holder.runs, first)
            && holder.substrate == row.substrate
        {
            scoring.rule(0.0).record(&mut self.repeats, runs, first, &pairs);
            self.compared += 1;
            self.losers += u32::from(row.decision == Decision::Discard && row.score.is_some());
            if place == 0 {
                self.baseline_runs = self.baseline_runs_with(&pairs);
            }
        }
        if row.decision == Decision::Keep {
            let own_scores = self.holders[place].scores;
            let builds_on = if row.undid.is_empty() { Some(place) } else { row.parent.and_then(|it| self.place(it)) };
            let scores = Scores { best: row.score, ..own_scores };
            self.holders.push(Holder {
                valid: true,
                scores,
                own_scores,
                builds_on,
                ..Holder::of(scoring, row, digest)
            });
        }
    }

    fn place(&self, digest: Digest) -> Option<usize> {
        self.holders.iter().rposition(|holder| holder.digest == digest)
    }

    pub(crate) fn holder(&self, digest: Digest) -> Option<&Holder> {
        self.place(digest).map(|place| &self.holders[place])
    }

    pub(crate) fn baseline(&self) -> Option<&Holder> {
        self.holders.first()
    }

    fn baseline_runs_with(&self, pairs: &[Pair]) -> Vec<f64> {
        let mut runs = self.baseline_runs.clone();
        runs.extend(pairs.iter().map(|pair| pair.0));
        runs.split_off(runs.len().saturating_sub(BASELINE_RUNS))
    }

    /// The median of the baseline's fresh runs, with those of these pairs against it.
    pub(crate) fn baseline_value_with(&self, pairs: &[Pair]) -> Option<f64> {
        let runs = self.baseline_runs_with(pairs);
        (!runs.is_empty()).then(|| median(runs))
    }

    /// How often a candidate's score is no better, by Laplace's rule of succession.
    pub(crate) fn loses(&self) -> f64 {
        f64::from(self.losers + 1) / f64::from(self.compared + 2)
    }

    /// The keeps whose changes `incumbent` has and `parent` lacks, oldest first.
    pub(crate) fn keeps_between(&self, parent: Digest, incumbent: Digest) -> Vec<u32> {
        let ancestry = |digest| std::iter::successors(self.place(digest), |&place| self.holders[place].builds_on);
        let of_parent: Vec<usize> = ancestry(parent).collect();
        let lacking = ancestry(incumbent).take_while(|place| !of_parent.contains(place));
        let mut keeps: Vec<u32> = lacking.map(|place| self.holders[place].iter).collect();
        keeps.reverse();
        keeps
    }
}
