//! The settings, and the answers.

use crucible_types::Direction;
use serde::Serialize;

use crate::stats::{median, reach, spread, trimmed_mean};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rule {
    pub direction: Direction,
    /// `confirm_runs`. With 0 a [`crate::Contest`] believes first scores, and [`Rule::compare`] its one pair.
    pub max_pairs: u32,
    /// A real gain below this share of the incumbent's score is not worth keeping.
    pub min_gain: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Assessment {
    /// Run both again, in a random order, and ask again with that pair added.
    NeedPair,
    Decided(Comparison),
}

/// What was found about the candidate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Comparison {
    pub outcome: Outcome,
    /// The median of its fresh runs, or its first score if it had none.
    pub score: f64,
    /// (new − old) / |old|. `None` when old is zero.
    pub change: Option<f64>,
    /// A 99% interval for `change`, if there were fresh runs.
    pub interval: Option<(f64, f64)>,
    /// It is `Indistinguishable` because its change is below `min_gain`, rather than within the noise.
    pub below_min_gain: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Better,
    Worse,
    Indistinguishable,
}

impl Outcome {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Better => "better",
            Self::Worse => "worse",
            Self::Indistinguishable => "indistinguishable",
        }
    }
}

/// Merits are shrunk by this, so that no difference between them, or between their differences, overflows.
const HEADROOM: f64 = 8.0;

/// The fresh runs of one comparison, as merits.
pub(crate) struct Fresh {
    pub(crate) old: Vec<f64>,
    pub(crate) new: Vec<f64>,
    pub(crate) gains: Vec<f64>,
}

impl Rule {
    /// A score on a scale where more is better.
    pub(crate) fn merit(&self, score: f64) -> f64 {
        self.direction.gain(0.0, score) / HEADROOM
    }

    pub(crate) fn score(&self, merit: f64) -> f64 {
        self.direction.gain(0.0, merit) * HEADROOM
    }

    pub(crate) fn fresh(&self, pairs: &[(f64, f64)]) -> Fresh {
        let (old, new): (Vec<f64>, Vec<f64>) =
            pairs.iter().map(|&(old, new)| (self.merit(old), self.merit(new))).unzip();
        let gains = old.iter().zip(&new).map(|(old, new)| new - old).collect();
        Fresh { old, new, gains }
    }

    /// The least gain on `level` that is worth keeping. Rounding must not turn away a gain of exactly `min_gain`.
    pub(crate) fn margin(&self, level: f64) -> f64 {
        self.min_gain * level.abs() * (1.0 - 1e-9)
    }

    /// The standard deviation of one run, in the score's own unit.
    pub(crate) fn noise(&self, repeats: &[f64]) -> f64 {
        self.score(spread(repeats) / std::f64::consts::SQRT_2).abs().min(f64::MAX)
    }

    fn change(&self, gain: f64, level: f64) -> Option<f64> {
        Some(self.direction.gain(0.0, gain / level.abs())).filter(|change| change.is_finite())
    }

    /// A decision on one `gain` over `level`, after which the candidate stands at `merit`.
    pub(crate) fn conclude(&self, outcome: Outcome, merit: f64, gain: f64, level: f64) -> Comparison {
        let below_min_gain = gain > 0.0 && gain < self.margin(level);
        Comparison {
            outcome: if below_min_gain { Outcome::Indistinguishable } else { outcome },
            score: self.score(merit),
            change: self.change(gain, level),
            interval: None,
            below_min_gain,
        }
    }

    /// A decision on fresh runs. `repeats` are all that are known.
    pub(crate) fn conclude_from(&self, outcome: Outcome, fresh: &Fresh, repeats: &[f64]) -> Comparison {
        let level = median(fresh.old.iter().copied());
        // A score that has kept to one side of zero, as a time must, cannot lose more than all of itself.
        let one_sided = fresh.old.iter().chain(&fresh.new).all(|merit| merit * level.signum() > 0.0);
        let possible = |gain: f64| if one_sided && gain / level < -1.0 { -level } else { gain };
        let gain = possible(trimmed_mean(fresh.gains.iter().copied()));
        // Successive differences overlap, so each is worth two thirds of a degree of freedom. Trimming costs a tenth.
        let interval = reach(repeats.len() as f64 * 2.0 / 3.0).and_then(|reach| {
            let error = 1.1 * reach * spread(repeats) / (fresh.gains.len() as f64).sqrt();
            // The test that decided has already ruled out the other side of zero, and needs no bell curve to.
            let (least, most) = match outcome {
                Outcome::Better => ((gain - error).max(gain.min(0.0)), gain + error),
                Outcome::Worse => (gain - error, (gain + error).min(gain.max(0.0))),
                Outcome::Indistinguishable => (gain - error, gain + error),
            };
            let (a, b) = (self.change(possible(least), level)?, self.change(possible(most), level)?);
            Some((a.min(b), a.max(b)))
        });
        Comparison { interval, ..self.conclude(outcome, median(fresh.new.iter().copied()), gain, level) }
    }
}
