//! How many pairs a comparison is worth. Nothing here can keep a candidate, so none of it bears on the bound.

use std::f64::consts::SQRT_2;

use crate::evidence::{Evidence, merit};
use crate::stats::{middle, spread, widest};
use crate::{Incumbent, Repeats, Rule};

/// Without `confirm_runs`, a comparison may use the first number of pairs, or up to the second if they fit in the time.
const DEFAULT_PAIRS: (u32, u32) = (16, 200);
const DEFAULT_SECS: f64 = 600.0;

/// The gain that should rarely be lost is this many standard deviations of one run, or this share of the score if that
/// is less.
pub(crate) const SOUGHT_SIGMAS: f64 = 3.0;
const SOUGHT_SHARE: f64 = 0.1;
/// A comparison is given up when no gain is this many times as likely as the sought one.
const ODDS_TO_GIVE_UP: f64 = 200.0;
/// One pair counts for at most this many of its standard deviations, so that an outlier ends no comparison.
const INFLUENCE: f64 = 1.5;

/// A machine that has slowed down makes every candidate look worse. So the incumbent runs again after this many such
/// candidates in a row, and then after each square of it.
const LOSERS_BEFORE_A_CHECK: u32 = 8;

/// The most pairs that one comparison may use.
pub fn pair_limit(confirm_runs: Option<u32>, secs_a_pair: f64) -> u32 {
    confirm_runs.unwrap_or_else(|| ((DEFAULT_SECS / secs_a_pair) as u32).clamp(DEFAULT_PAIRS.0, DEFAULT_PAIRS.1))
}

/// What a candidate's first score suggests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Promise {
    /// No better, and not worth a pair.
    None,
    /// No better, but noise may be hiding a gain.
    Doubtful,
    Possible,
    /// Better by more than any two runs have differed.
    Clear,
}

fn sought_gain(spread: f64, level: f64) -> f64 {
    let by_noise = SOUGHT_SIGMAS * spread / SQRT_2;
    if level == 0.0 { by_noise } else { by_noise.min(SOUGHT_SHARE * level.abs()) }
}

impl Rule {
    /// The worse of the two middle runs, so that one lucky run of two sets no bar.
    pub(crate) fn level(&self, incumbent: &Incumbent) -> f64 {
        middle(incumbent.runs.iter().map(|&score| merit(self.direction, score))).0
    }

    /// What a run must gain to suggest a gain of `min_gain`.
    fn hurdle(&self, level: f64, spread: f64) -> f64 {
        (self.margin(level) - spread).max(0.0)
    }

    pub fn promise(&self, repeats: &Repeats, incumbent: &Incumbent, first: f64) -> Promise {
        let level = self.level(incumbent);
        let seen = repeats.at_least(level);
        let spread = spread(&seen);
        let gain = merit(self.direction, first) - level - self.hurdle(level, spread);
        let losers = incumbent.losers + 1;
        let is_check_due = losers == LOSERS_BEFORE_A_CHECK || losers.is_multiple_of(LOSERS_BEFORE_A_CHECK.pow(2));
        // The worst luck so far, in a run that would otherwise have shown the sought gain.
        let is_within_bad_luck = -gain + sought_gain(spread, level) * SQRT_2 < widest(&seen);
        if gain > widest(&seen) && !seen.is_empty() {
            Promise::Clear
        } else if gain > 0.0 {
            Promise::Possible
        } else if seen.is_empty() || is_check_due || is_within_bad_luck {
            Promise::Doubtful
        } else {
            Promise::None
        }
    }

    /// Wald's sequential test of no gain against the sought one. `first_gain` is that of the first score.
    pub(crate) fn is_hopeless(&self, evidence: &Evidence, repeats: &Repeats, first_gain: f64) -> bool {
        let level = evidence.scales().0;
        let spread = spread(&[repeats.at_least(level), evidence.repeats()].concat());
        let (hurdle, sought) = (self.hurdle(level, spread), sought_gain(spread, level));
        let gains = &evidence.gains()[1..];
        if gains.iter().all(|&gain| gain > hurdle) {
            return false;
        }
        if spread == 0.0 {
            return true;
        }
        let support = |gain: &f64| ((gain - hurdle - sought / 2.0) / spread).clamp(-INFLUENCE, INFLUENCE);
        let log_odds = sought / spread * [first_gain].iter().chain(gains).map(support).sum::<f64>();
        log_odds < -ODDS_TO_GIVE_UP.ln()
    }
}
