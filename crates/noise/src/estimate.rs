//! How large a change is, and how surely that is known. These figures decide nothing.

use std::f64::consts::SQRT_2;

use crucible_types::Direction;
use statrs::distribution::{Binomial, ContinuousCDF, DiscreteCDF, StudentsT};

use crate::effort::SOUGHT_SIGMAS;
use crate::evidence::{Evidence, in_score_units, shrunk};
use crate::proof::{chance_of_standing_out, wins_the_pairs};
use crate::stats::{least, most, sorted, spread, steps};
use crate::{Pair, Repeats, Rule, median};

/// How often the truth may lie beyond one end of an interval.
const MISS: f64 = 0.005;
/// With too few pairs to win them, a gain must give a clear lead, which takes about this many standard deviations.
const SIGMAS_FOR_A_LEAD: f64 = 10.0;

/// A change as (new − old) / |old|.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Estimate {
    /// The median of the pairs. `None` when old is zero.
    pub change: Option<f64>,
    /// Holds the true change 99 times in 100. `None` while too little is known for that.
    pub interval: Option<(f64, f64)>,
}

/// What some runs of one digest say about its score.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sensitivity {
    /// Their median.
    pub score: f64,
    /// The standard deviation of one run, outliers aside.
    pub noise: f64,
    /// The gain, in the score's unit, that a run would keep at least four times in five. Zero if any gain would do.
    pub smallest_gain: f64,
}

impl Estimate {
    /// `earlier` is each side's run before the pairs. It gives the change if there are none.
    pub fn of(earlier: Pair, pairs: &[Pair], repeats: &Repeats) -> Self {
        let runs = Evidence::new(Direction::Higher, earlier, pairs);
        let fresh = usize::from(!pairs.is_empty())..;
        let level = median(runs.old[fresh.clone()].iter().copied()).abs();
        let is_positive = runs.old.iter().chain(&runs.new).all(|&score| score > 0.0);
        let change = |(old, new): (&f64, &f64)| (new - old) / if is_positive { *old } else { level };
        let changes: Vec<f64> = runs.old.iter().zip(&runs.new).map(change).collect();
        if changes.iter().any(|change| !change.is_finite()) {
            return Self::default();
        }
        // Logarithms make halving as large as doubling, and keep a positive score's interval above -100%.
        type Scale = fn(f64) -> f64;
        let (to_steps, to_change, unit): (Scale, Scale, f64) = match is_positive {
            true => (f64::ln_1p, f64::exp_m1, runs.scales().0),
            false => (|change| change, |step| step, level),
        };
        let differences: Vec<f64> = changes.iter().copied().map(to_steps).collect();
        let seen = repeats.at_most(unit);
        let by_history = || {
            let seen_alike = !pairs.is_empty() && !runs.is_noisier_than(&seen);
            seen_alike.then(|| from_history(&differences, seen.iter().map(|size| size / unit))).flatten()
        };
        let interval = from_ranks(&differences[1..]).or_else(by_history).or_else(|| students(&differences[1..]));
        let interval = interval.map(|(low, high)| (to_change(low), to_change(high)));
        Self {
            change: Some(median(changes[fresh].iter().copied())),
            interval: interval.filter(|(low, high)| low.is_finite() && high.is_finite()),
        }
    }
}

/// The sign test's interval for a median, which assumes nothing. It takes eight pairs.
fn from_ranks(differences: &[f64]) -> Option<(f64, f64)> {
    let coins = Binomial::new(0.5, differences.len() as u64).ok()?;
    let outside = (0..differences.len()).take_while(|&count| coins.cdf(count as u64) <= MISS).last()?;
    let ordered = sorted(differences.iter().copied());
    Some((ordered[outside], ordered[ordered.len() - 1 - outside]))
}

/// The differences' range, widened by a repeat so large that they are unlikely all to err by more in one direction.
fn from_history(differences: &[f64], seen: impl Iterator<Item = f64>) -> Option<(f64, f64)> {
    let seen = sorted(seen);
    let is_unlikely = |larger: &usize| chance_of_standing_out(differences.len(), seen.len(), *larger) <= MISS;
    let larger = (0..seen.len()).take_while(is_unlikely).last()?;
    let reach = seen[seen.len() - 1 - larger];
    Some((least(differences) - reach, most(differences) + reach))
}

/// Student's interval for a mean. It takes two pairs.
fn students(differences: &[f64]) -> Option<(f64, f64)> {
    let count = differences.len() as f64;
    let quantile = StudentsT::new(0.0, 1.0, count - 1.0).ok()?.inverse_cdf(1.0 - MISS);
    // Offsets from one of them, so that equal values come back exactly.
    let mean = differences[0] + differences.iter().map(|value| (value - differences[0]) / count).sum::<f64>();
    let variance = differences.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0);
    let reach = quantile * (variance / count).sqrt();
    Some((mean - reach, mean + reach))
}

fn noise_of(sizes: &[f64]) -> f64 {
    in_score_units(spread(sizes) / SQRT_2)
}

impl Repeats {
    /// The standard deviation of one run at this score, outliers aside. `None` until something has run twice.
    pub fn noise(&self, score: f64) -> Option<f64> {
        let scale = shrunk(score);
        (!self.is_empty()).then(|| noise_of(&self.at_least(scale)).midpoint(noise_of(&self.at_most(scale))))
    }
}

impl Rule {
    /// `None` for fewer than two scores. Eight or more give a usable figure.
    pub fn sensitivity(&self, scores: &[f64]) -> Option<Sensitivity> {
        if scores.len() < 2 {
            return None;
        }
        let score = median(scores.iter().copied());
        let noise = noise_of(&steps(&scores.iter().copied().map(shrunk).collect::<Vec<_>>()));
        let sigmas = if wins_the_pairs(self.max_pairs as usize, 0) { SOUGHT_SIGMAS } else { SIGMAS_FOR_A_LEAD };
        let smallest_gain = (sigmas * noise).max(self.min_gain * score.abs()).min(f64::MAX);
        Some(Sensitivity { score, noise, smallest_gain })
    }
}
