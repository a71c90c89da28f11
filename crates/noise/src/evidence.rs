//! The three kinds of evidence that a gain is real. All values are merits: more is better.

use crate::stats::{median, spread, standardised, widest};

/// A fair bet multiplies its stake by this at most once in so many tries, however often one looks.
pub(crate) const ODDS: f64 = 400.0;
/// The share of the stake that is put on one pair.
const STAKE: f64 = 0.95;
/// The most that a clear lead may owe to luck: the chance of four heads and then four tails.
const LUCK: f64 = 1.0 / 256.0;

/// Whether it is too unlikely that `lucky` runs fell on one side of a gap and `ordinary` runs on the other, even if
/// luck is exactly as common as suits that best.
pub(crate) fn is_beyond_luck(lucky: usize, ordinary: usize) -> bool {
    let (lucky, ordinary) = (lucky as f64, ordinary as f64);
    let share = lucky / (lucky + ordinary);
    share.powf(lucky) * (1.0 - share).powf(ordinary) <= LUCK * (1.0 + 1e-9)
}

/// By how much the worst of `new` beats the best of `old`.
pub(crate) fn lead(old: &[f64], new: &[f64]) -> f64 {
    new.iter().copied().fold(f64::INFINITY, f64::min) - old.iter().copied().fold(f64::NEG_INFINITY, f64::max)
}

/// Whether a lead settles the matter. `repeats` are all that are known, `earlier` of them from before this comparison.
pub(crate) fn is_clear_lead(lead: f64, runs: usize, repeats: &[f64], earlier: usize) -> bool {
    lead > widest(repeats) && is_beyond_luck(runs, runs + earlier)
}

/// What a stake of 1 has become by betting that the candidate wins each pair. Between equals the order of a pair is all
/// that decides who wins it, so the bet is fair under any noise and any drift. Narrow pairs and outliers carry less
/// of the stake.
pub(crate) fn winnings(gains: &[f64]) -> f64 {
    let mut wealth = 1.0;
    let mut sizes = Vec::with_capacity(gains.len());
    for &gain in gains {
        // Only sizes set the stake: they say nothing of who won.
        sizes.push(gain.abs());
        let is_outlier = sizes.len() > 2 && gain.abs() > 3.0 * median(sizes.iter().copied());
        let stake = if is_outlier { STAKE / 3.0 } else { STAKE };
        wealth *= 1.0 + stake * standardised(gain, 0.6 * spread(&sizes), 1.0);
    }
    wealth
}

/// Whether [`winnings`] could still reach the odds in so many more pairs.
pub(crate) fn can_still_win(gains: &[f64], pairs_left: usize) -> bool {
    winnings(gains) * (1.0 + STAKE).powf(pairs_left as f64) >= ODDS
}

/// The same bet on how far each gain stands out among the `earlier` repeats. It pays faster, but is fair only while the
/// noise is what it was, so the earlier repeats are widened to match the `present` ones.
pub(crate) fn surprise(gains: &[f64], earlier: &[f64], present: &[f64]) -> f64 {
    const SLOPE: f64 = 1.5;
    const LIMIT: f64 = 3.0;
    let then = spread(earlier);
    let now = then.max(spread(present));
    // The floor keeps one slow outlier from undoing several good pairs.
    let weight = |value, spread| (SLOPE * standardised(value, spread, LIMIT)).exp().max(0.4);
    let either_way = |value: f64, spread| weight(value, spread).midpoint(weight(-value, spread));
    let mut total: f64 = earlier.iter().map(|&size| either_way(size, then)).sum();
    let mut count = earlier.len() as f64;
    let mut wealth = 1.0;
    for &gain in gains {
        total += either_way(gain, now);
        count += 1.0;
        wealth *= weight(gain, now) / (total / count);
    }
    wealth
}
