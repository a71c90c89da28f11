//! The runs of one comparison, as merits: scores on a scale where more is better.

use crucible_types::Direction;

use crate::stats::{least, most, steps, widest};
use crate::{Pair, median};

/// Scores are shrunk by this, so that no difference between them, or between their differences, overflows.
const HEADROOM: f64 = 8.0;

pub(crate) fn shrunk(score: f64) -> f64 {
    score / HEADROOM
}

/// A size between merits, in the score's own unit.
pub(crate) fn in_score_units(size: f64) -> f64 {
    (size * HEADROOM).min(f64::MAX)
}

pub(crate) fn merit(direction: Direction, score: f64) -> f64 {
    direction.gain(0.0, shrunk(score))
}

/// Each side has one earlier run, and then its run of each pair.
pub(crate) struct Evidence {
    pub(crate) old: Vec<f64>,
    pub(crate) new: Vec<f64>,
}

impl Evidence {
    pub(crate) fn new(direction: Direction, earlier: Pair, pairs: &[Pair]) -> Self {
        let merits = |&(old, new): &Pair| (merit(direction, old), merit(direction, new));
        let (old, new) = [earlier].iter().chain(pairs).map(merits).unzip();
        Self { old, new }
    }

    /// The same runs, as evidence that the old side is the better one.
    pub(crate) fn reversed(&self) -> Self {
        Self { old: self.new.clone(), new: self.old.clone() }
    }

    /// What the new side gained in the earlier runs, and then in each pair.
    pub(crate) fn gains(&self) -> Vec<f64> {
        self.old.iter().zip(&self.new).map(|(old, new)| new - old).collect()
    }

    /// How many pairs the new side won, and how many it lost. A tie is neither.
    pub(crate) fn tally(&self) -> (usize, usize) {
        let gains = &self.gains()[1..];
        (gains.iter().filter(|&&gain| gain > 0.0).count(), gains.iter().filter(|&&gain| gain < 0.0).count())
    }

    /// By how much the worst run of the new side beats the best of the old.
    pub(crate) fn lead(&self) -> f64 {
        least(&self.new) - most(&self.old)
    }

    /// The differences between successive runs, on both sides.
    pub(crate) fn repeats(&self) -> Vec<f64> {
        [steps(&self.old), steps(&self.new)].concat()
    }

    /// Whether the new side's runs differ by more than the old side's, and than any repeat that was `seen` before.
    pub(crate) fn is_noisier_than(&self, seen: &[f64]) -> bool {
        widest(&steps(&self.new)) > widest(seen).max(widest(&steps(&self.old)))
    }

    /// How large the two sides' scores are, the smaller first.
    pub(crate) fn scales(&self) -> (f64, f64) {
        let [old, new] = [&self.old, &self.new].map(|runs| median(runs.iter().copied()).abs());
        (old.min(new), old.max(new))
    }
}
