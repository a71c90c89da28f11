//! Two digests compared on request, with no history to lean on; and what a score's noise lets a run detect.

use crate::evidence::{ODDS, can_still_win, is_beyond_luck, is_clear_lead, lead, winnings};
use crate::stats::{median, widest};
use crate::{Assessment, Outcome, Rule, repeats};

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

impl Rule {
    /// Judges B against A, in both directions, from fresh pairs of A's and B's scores. Start with none.
    pub fn compare(&self, pairs: &[(f64, f64)]) -> Assessment {
        if pairs.is_empty() {
            return Assessment::NeedPair;
        }
        let fresh = self.fresh(pairs);
        let repeats = repeats::between(&fresh.old, &fresh.new);
        let losses: Vec<f64> = fresh.gains.iter().map(|gain| -gain).collect();
        let left = (self.max_pairs as usize).saturating_sub(pairs.len());
        let exact = widest(&repeats) == 0.0;
        // Luck has two directions to lead in, which one more pair pays for. An exact score that has no pair left is
        // held to the bound in each direction alone.
        let runs = pairs.len() - usize::from(!exact || left > 0);
        let wins = |old, new, gains| {
            let lead = lead(old, new);
            is_clear_lead(lead, runs, &repeats, 0) || winnings(gains) >= ODDS || (self.max_pairs == 0 && lead > 0.0)
        };
        let settled = exact && is_beyond_luck(runs, runs);
        let apart = lead(&fresh.old, &fresh.new).max(lead(&fresh.new, &fresh.old)) > 0.0;
        let open =
            apart || !is_beyond_luck(runs, runs) || can_still_win(&fresh.gains, left) || can_still_win(&losses, left);
        let outcome = if wins(&fresh.old, &fresh.new, &fresh.gains) {
            Outcome::Better
        } else if wins(&fresh.new, &fresh.old, &losses) {
            Outcome::Worse
        } else if left > 0 && open && !settled {
            return Assessment::NeedPair;
        } else {
            Outcome::Indistinguishable
        };
        Assessment::Decided(self.conclude_from(outcome, &fresh, &repeats))
    }

    /// `None` for fewer than two scores. Eight or more give a usable figure.
    pub fn sensitivity(&self, scores: &[f64]) -> Option<Sensitivity> {
        if scores.len() < 2 {
            return None;
        }
        let merits: Vec<f64> = scores.iter().map(|&score| self.merit(score)).collect();
        let (score, noise) = (median(scores.iter().copied()), self.noise(&repeats::between(&merits, &[])));
        // Fitted to the simulation, which prints how often a gain of this size is kept.
        let sigmas = (8.5 / f64::from(self.max_pairs.max(1)).sqrt()).max(1.8);
        let smallest_gain = (sigmas * noise).max(self.min_gain * score.abs()).min(f64::MAX);
        Some(Sensitivity { score, noise, smallest_gain })
    }
}
