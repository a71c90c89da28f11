//! How far one reading is believed, while the score has never varied. All values are merits: more is better.
//!
//! Each doubt costs a pair, and is harder to raise once a pair has laid it to rest. So an exact score pays a few times,
//! rather than for every keep.

use crate::evidence::is_beyond_luck;
use crate::repeats::Repeats;

/// So many different scores that each repeated exactly are more than the two sides of a timer's tick.
pub(crate) const EXACT_SCORES: usize = 3;
/// A gain of so many times the largest so far looks like a wild reading.
const LEAP: f64 = 10.0;

#[derive(Clone, Debug)]
pub(crate) struct Trust {
    /// The smallest difference yet seen between a candidate and its incumbent. No timer behind the score ticks coarser.
    finest_step: f64,
    /// The largest gain that was kept. Infinite once a leap has been real.
    widest_gain: f64,
    /// How many candidates have scored exactly what this incumbent does.
    ties: usize,
    /// How many have lost to this incumbent, while its one reading has not been seen again.
    losers: Option<u32>,
    /// With which loser such an incumbent is rerun.
    most_losers: u32,
}

impl Trust {
    pub(crate) fn new() -> Self {
        Self { finest_step: f64::INFINITY, widest_gain: 0.0, ties: 0, losers: None, most_losers: 2 }
    }

    /// Whether a first score that gains this much can be kept with no rerun.
    pub(crate) fn believes(&self, gain: f64, repeats: &Repeats) -> bool {
        // A coarse timer also repeats itself, and then slips by one tick. Ties are what it gives until then, so each one
        // cancels a score that repeated.
        let ticks = if self.ties > 0 { 1.5 } else { 1.0 - 1e-6 };
        let no_slip = gain >= ticks * self.finest_step
            || repeats.scores() >= EXACT_SCORES + self.ties
            || is_beyond_luck(1, repeats.len());
        no_slip && !self.is_leap(gain)
    }

    /// Whether a first score that gains this much is one loser too many for an incumbent that may have been lucky.
    pub(crate) fn doubts_incumbent(&self, gain: f64) -> bool {
        gain < 0.0 && self.losers.is_some_and(|losers| losers + 1 >= self.most_losers)
    }

    /// Learns from a candidate whose first score gained `gain`.
    pub(crate) fn record(&mut self, gain: f64, was_rerun: bool, kept: bool) {
        if was_rerun && self.doubts_incumbent(gain) {
            self.most_losers = self.most_losers.saturating_mul(2);
        }
        if gain == 0.0 {
            self.ties += 1;
        } else {
            self.finest_step = self.finest_step.min(gain.abs());
        }
        if kept {
            let leapt = self.widest_gain > 0.0 && self.is_leap(gain);
            self.widest_gain = if leapt { f64::INFINITY } else { self.widest_gain.max(gain) };
            self.ties = 0;
        }
        self.losers = match self.losers {
            _ if was_rerun || gain == 0.0 => None,
            _ if kept => Some(0),
            losers => losers.map(|losers| losers + u32::from(gain < 0.0)),
        };
    }

    fn is_leap(&self, gain: f64) -> bool {
        gain / LEAP > self.widest_gain
    }
}
