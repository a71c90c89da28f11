//! One run's incumbent, what the run has learnt of its noise, and the decision on each candidate.

use crate::evidence::{ODDS, is_clear_lead, lead, surprise, winnings};
use crate::repeats::{self, Repeats};
use crate::rule::Fresh;
use crate::stats::{median, middle, spread, standardised};
use crate::trust::{EXACT_SCORES, Trust};
use crate::{Assessment, Outcome, Rule};

/// The incumbent's level is the median of so many of its latest runs.
const LATEST_RUNS: usize = 7;
/// After so many candidates in a row are dismissed unrepeated, the incumbent's level is in doubt.
const PATIENCE: u32 = 6;
/// The same, once a rerun has found the level right and the candidate truly worse.
const LONG_PATIENCE: u32 = 48;

#[derive(Clone, Debug)]
pub struct Contest {
    rule: Rule,
    /// The merits of the incumbent's latest runs, oldest first. Never empty.
    incumbent: Vec<f64>,
    repeats: Repeats,
    /// How many more candidates may be dismissed before the incumbent runs again.
    patience: u32,
    trust: Trust,
}

impl Contest {
    /// Starts from the first valid score of the run.
    pub fn new(rule: Rule, baseline: f64) -> Self {
        let incumbent = vec![rule.merit(baseline)];
        Self { rule, incumbent, repeats: Repeats::default(), patience: 0, trust: Trust::new() }
    }

    /// The incumbent's score, as its latest runs have it.
    pub fn best(&self) -> f64 {
        self.rule.score(median(self.incumbent.iter().copied()))
    }

    /// The standard deviation of one run, outliers aside. `None` until something has been rerun.
    pub fn noise(&self) -> Option<f64> {
        (self.repeats.len() > 0).then(|| self.rule.noise(&self.typical_repeats()))
    }

    /// Judges a valid candidate from its first score and the fresh pairs so far, each the incumbent's score and then
    /// the candidate's. Start with none. Only `Better` is a keep.
    pub fn assess(&self, first_score: f64, pairs: &[(f64, f64)]) -> Assessment {
        let first = self.rule.merit(first_score);
        if pairs.is_empty() { self.screen(first) } else { self.confirm(first, &self.rule.fresh(pairs)) }
    }

    /// Learns from a valid candidate, once it is decided or its reruns have failed.
    pub fn record(&mut self, first_score: f64, pairs: &[(f64, f64)], kept: bool) {
        let (first, fresh) = (self.rule.merit(first_score), self.rule.fresh(pairs));
        let (level, was_promising) = (self.level(), self.is_promising(first));
        let usual = spread(&self.repeats.at_least(level));
        let moved = !pairs.is_empty() && (level - median(fresh.old.iter().copied())).abs() > 2.0 * usual;
        let really_lost = self.repeats.len() > 0 && median(fresh.gains.iter().copied()) < -0.7 * usual;
        self.trust.record(first - level, !pairs.is_empty(), kept);
        if first == level && self.repeats.are_exact() {
            self.repeats.extend(&[level, first]);
        }
        let (old, new) = self.runs(first, &fresh);
        self.repeats.extend(&old);
        self.repeats.extend(&new);

        self.patience = match pairs {
            _ if kept => PATIENCE,
            [] => self.patience.saturating_sub(1),
            _ if really_lost && !was_promising && !moved => LONG_PATIENCE,
            _ => PATIENCE,
        };
        if kept {
            self.incumbent = if pairs.is_empty() { vec![first] } else { fresh.new };
        } else if moved {
            self.incumbent = old;
        } else {
            self.incumbent.extend(fresh.old);
        }
        self.incumbent.drain(..self.incumbent.len().saturating_sub(LATEST_RUNS));
    }

    /// The worse of the two middle runs, so that one lucky run out of two sets no bar.
    fn level(&self) -> f64 {
        middle(self.incumbent.iter().copied()).0
    }

    /// The incumbent's runs from the last before this comparison, and the candidate's from its first.
    fn runs(&self, first: f64, fresh: &Fresh) -> (Vec<f64>, Vec<f64>) {
        ([&self.incumbent[self.incumbent.len() - 1..], &fresh.old].concat(), [&[first], &fresh.new[..]].concat())
    }

    /// Halfway between the two readings of the history, for figures that decide nothing.
    fn typical_repeats(&self) -> Vec<f64> {
        let (least, most) = (self.repeats.at_least(self.level()), self.repeats.at_most(self.level()));
        least.into_iter().zip(most).map(|(least, most)| least.midpoint(most)).collect()
    }

    fn is_promising(&self, first: f64) -> bool {
        let level = self.level();
        first > level && first - level >= self.rule.margin(level) - spread(&self.repeats.at_least(level))
    }

    /// Decides whether a first score is worth any reruns.
    fn screen(&self, first: f64) -> Assessment {
        let (level, promising) = (self.level(), self.is_promising(first));
        let gain = first - level;
        let rerun = match (self.repeats.show_exactness(), promising) {
            (true, true) => !self.trust.believes(gain, &self.repeats),
            (true, false) => self.trust.doubts_incumbent(gain),
            (false, true) => true,
            (false, false) => self.patience == 0 && !(self.repeats.are_exact() && self.incumbent.len() > 1),
        };
        if rerun && self.rule.max_pairs > 0 {
            return Assessment::NeedPair;
        }
        let outcome = if promising {
            Outcome::Better
        } else if -gain > 2.0 * spread(&self.repeats.at_most(level)) {
            Outcome::Worse
        } else {
            Outcome::Indistinguishable
        };
        Assessment::Decided(self.rule.conclude(outcome, first, gain, level))
    }

    fn confirm(&self, first: f64, fresh: &Fresh) -> Assessment {
        let (old, new) = self.runs(first, fresh);
        let present = repeats::between(&old, &new);
        let last_pair = fresh.gains.len() >= self.rule.max_pairs as usize;
        let outcome = if self.is_proven(&new, fresh, &present) || self.is_exact_gain(&old, &new) {
            Outcome::Better
        } else if !last_pair && self.is_worth_another_pair(first, fresh, &present) {
            return Assessment::NeedPair;
        } else {
            Outcome::Indistinguishable
        };
        let mut found = self.rule.conclude_from(outcome, fresh, &[self.typical_repeats(), present].concat());
        let is_loss = |change| self.rule.direction.gain(0.0, change) < 0.0;
        if outcome != Outcome::Better && found.interval.is_some_and(|(low, high)| is_loss(low) && is_loss(high)) {
            found.outcome = Outcome::Worse;
        }
        Assessment::Decided(found)
    }

    /// `new` is every run of the candidate. Its first can spoil a lead, and can never stand in for a fresh run.
    fn is_proven(&self, new: &[f64], fresh: &Fresh, present: &[f64]) -> bool {
        let level = self.level();
        let earlier = self.repeats.at_most(level);
        let lead = lead(&[&[level], &fresh.old[..]].concat(), new);
        // A burst of load slows the incumbent's run of a pair, but cannot make the candidate beat its known level.
        let sure: Vec<f64> = fresh.gains.iter().zip(&fresh.new).map(|(gain, new)| gain.min(new - level)).collect();
        is_clear_lead(lead, new.len(), &[&earlier, present].concat(), earlier.len())
            || winnings(&fresh.gains) >= ODDS
            || (!self.repeats.are_exact() && surprise(&sure, &earlier, present) >= ODDS / 2.0)
    }

    /// Whether a score that had shown itself exact still is after these runs, in which the candidate leads.
    fn is_exact_gain(&self, old: &[f64], new: &[f64]) -> bool {
        if !self.repeats.show_exactness() || lead(old, new) <= 0.0 {
            return false;
        }
        let mut repeats = self.repeats.clone();
        repeats.extend(old);
        repeats.extend(new);
        repeats.are_exact() && repeats.scores() >= EXACT_SCORES
    }

    /// Giving up keeps nothing, so here the first score may count.
    fn is_worth_another_pair(&self, first: f64, fresh: &Fresh, present: &[f64]) -> bool {
        const LIMIT: f64 = 2.5;
        /// What each pair must gain, in spreads, to pay for itself.
        const TOLL: f64 = 0.5;
        const CREDIT: f64 = 0.5;
        let level = middle(self.incumbent.iter().chain(&fresh.old).rev().take(LATEST_RUNS).copied()).0;
        let spread = spread(&[&self.repeats.at_least(level), present].concat());
        let margin = (self.rule.margin(level) - spread).max(0.0);
        // An unbeaten candidate goes on, since one wild run can make the spread dwarf a real gain.
        if first - level > margin && fresh.gains.iter().all(|&gain| gain > margin) {
            return true;
        }
        let earned = |gain: f64| standardised(gain - margin, spread, LIMIT);
        spread > 0.0
            && CREDIT + earned(first - level) + fresh.gains.iter().map(|&gain| earned(gain) - TOLL).sum::<f64>() > 0.0
    }
}
