//! The three questions: is a candidate better than the incumbent, how do two digests compare, and on which side of a
//! threshold does a metric lie.

use crucible_types::Direction;

use crate::evidence::{Evidence, merit};
use crate::proof::{RUNS_WITHOUT_HISTORY, can_be_proved, is_proved};
use crate::stats::widest;
use crate::{Estimate, Incumbent, Promise, Repeats, median};

/// Rounding must not turn away a value that lies exactly on a limit.
const ROUNDING: f64 = 1e-9;

/// The old side's score, then the new side's.
pub type Pair = (f64, f64);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rule {
    pub direction: Direction,
    /// With 0, first scores are believed.
    pub max_pairs: u32,
    /// A real gain below this share of the incumbent's score is not worth keeping.
    pub min_gain: f64,
}

/// What was found about the new side.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Comparison {
    pub outcome: Outcome,
    /// The median of its fresh runs, or its first score if it had none.
    pub score: f64,
    pub estimate: Estimate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Better,
    Worse,
    Indistinguishable(Doubt),
}

/// Why neither side is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    NoChange,
    WithinNoise,
    BelowMinGain,
    /// More pairs might have decided it.
    OutOfPairs,
}

impl Outcome {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Better => "better",
            Self::Worse => "worse",
            Self::Indistinguishable(_) => "indistinguishable",
        }
    }
}

impl Comparison {
    /// The outcome in a few words. `pairs` are those that it rests on.
    pub fn describe(&self, direction: Direction, pairs: &[Pair]) -> String {
        match self.outcome {
            Outcome::Better | Outcome::Worse => self.outcome.as_str().into(),
            Outcome::Indistinguishable(Doubt::NoChange) => "no change".into(),
            Outcome::Indistinguishable(Doubt::WithinNoise) => "within noise".into(),
            Outcome::Indistinguishable(Doubt::BelowMinGain) => "a gain below min_gain".into(),
            Outcome::Indistinguishable(Doubt::OutOfPairs) => {
                let won = pairs.iter().filter(|(old, new)| direction.gain(*old, *new) > 0.0).count();
                format!("undecided: it ran out of pairs (confirm_runs), having won {won} of {}", pairs.len())
            }
        }
    }
}

impl Rule {
    /// Judges scores that do not vary, or that are to be believed.
    pub fn believe(&self, old: f64, new: f64) -> Comparison {
        let gain = self.direction.gain(old, new);
        let outcome = match gain {
            0.0 => Outcome::Indistinguishable(Doubt::NoChange),
            ..0.0 => Outcome::Worse,
            _ => Outcome::Better,
        };
        self.conclude(outcome, (old, new), &[], &Repeats::default())
    }

    /// Judges a candidate from its first score and the pairs so far. `None` asks for another pair, in a random order.
    pub fn challenge(
        &self,
        repeats: &Repeats,
        incumbent: &Incumbent,
        first: f64,
        pairs: &[Pair],
    ) -> Option<Comparison> {
        if self.max_pairs == 0 {
            return Some(self.believe(incumbent.score(), first));
        }
        let first_gain = merit(self.direction, first) - self.level(incumbent);
        if pairs.is_empty() {
            let is_dismissed = self.promise(repeats, incumbent, first) == Promise::None;
            return is_dismissed.then(|| self.dismiss(repeats, incumbent, first));
        }
        let earlier = (incumbent.last(), first);
        let evidence = Evidence::new(self.direction, earlier, pairs);
        let outcome = if is_proved(&evidence, repeats) {
            Outcome::Better
        } else if self.is_hopeless(&evidence, repeats, first_gain) {
            let is_worse = evidence.reversed().lead() > widest(&evidence.repeats());
            if is_worse { Outcome::Worse } else { Outcome::Indistinguishable(Doubt::WithinNoise) }
        } else if can_be_proved(&evidence, self.pairs_left(pairs)) {
            return None;
        } else {
            Outcome::Indistinguishable(Doubt::OutOfPairs)
        };
        Some(self.conclude(outcome, earlier, pairs, repeats))
    }

    /// A candidate whose first score is not worth a pair.
    fn dismiss(&self, repeats: &Repeats, incumbent: &Incumbent, first: f64) -> Comparison {
        let mut found = self.believe(incumbent.score(), first);
        let level = self.level(incumbent);
        let is_plain_loss = level - merit(self.direction, first) > widest(&repeats.at_least(level));
        if matches!(found.outcome, Outcome::Better | Outcome::Worse) && !is_plain_loss {
            found.outcome = Outcome::Indistinguishable(Doubt::WithinNoise);
        }
        found
    }

    /// Learns from a candidate that was held against `incumbent`, once it is decided.
    pub fn record(&self, repeats: &mut Repeats, incumbent: &mut Incumbent, first: f64, pairs: &[Pair]) {
        let looked_better = merit(self.direction, first) > self.level(incumbent);
        incumbent.record(repeats, first, pairs, looked_better);
    }

    /// Judges B against A, in both directions and with no history. `None` asks for another pair.
    pub fn compare(&self, first: Pair, pairs: &[Pair]) -> Option<Comparison> {
        if self.max_pairs == 0 {
            return pairs.first().map(|&(old, new)| self.believe(old, new));
        }
        let (repeats, left) = (Repeats::default(), self.pairs_left(pairs));
        let gain = Evidence::new(self.direction, first, pairs);
        let loss = gain.reversed();
        let is_too_soon = gain.new.len() < RUNS_WITHOUT_HISTORY;
        let is_open = |side: &Evidence| is_too_soon || !self.is_hopeless(side, &repeats, side.gains()[0]);
        let outcome = if is_proved(&gain, &repeats) {
            Outcome::Better
        } else if is_proved(&loss, &repeats) {
            Outcome::Worse
        } else if [&gain, &loss].iter().any(|side| is_open(side) && can_be_proved(side, left)) || pairs.is_empty() {
            return None;
        } else if is_open(&gain) || is_open(&loss) {
            Outcome::Indistinguishable(Doubt::OutOfPairs)
        } else {
            Outcome::Indistinguishable(Doubt::WithinNoise)
        };
        Some(self.conclude(outcome, first, pairs, &repeats))
    }

    /// Whether more pairs are needed to tell if a metric is at least as good as a limit that is noisy too. Each pair is
    /// the limit, then the metric. When they are not, the median of the pairs lies on the side that they show.
    pub fn is_side_unclear(&self, repeats: &Repeats, first: Pair, pairs: &[Pair]) -> bool {
        let mut passes = Evidence::new(self.direction, first, pairs);
        passes.old.iter_mut().for_each(|limit| *limit -= ROUNDING * limit.abs() + f64::MIN_POSITIVE);
        self.pairs_left(pairs) > 0 && !is_proved(&passes, repeats) && !is_proved(&passes.reversed(), repeats)
    }

    fn pairs_left(&self, pairs: &[Pair]) -> usize {
        (self.max_pairs as usize).saturating_sub(pairs.len())
    }

    /// The least gain on `level` that is worth keeping.
    pub(crate) fn margin(&self, level: f64) -> f64 {
        self.min_gain * level.abs() * (1.0 - ROUNDING)
    }

    fn conclude(&self, outcome: Outcome, earlier: Pair, pairs: &[Pair], repeats: &Repeats) -> Comparison {
        let estimate = Estimate::of(earlier, pairs, repeats);
        let is_small = estimate.change.is_some_and(|change| change.abs() < self.margin(1.0));
        let is_gain = estimate.change.is_some_and(|change| self.direction.gain(0.0, change) > 0.0);
        let outcome = match outcome {
            Outcome::Indistinguishable(Doubt::OutOfPairs) | Outcome::Worse => outcome,
            _ if is_small && (is_gain || outcome == Outcome::Better) => Outcome::Indistinguishable(Doubt::BelowMinGain),
            _ if [earlier].iter().chain(pairs).all(|(old, new)| old == new) => {
                Outcome::Indistinguishable(Doubt::NoChange)
            }
            _ => outcome,
        };
        let score = if pairs.is_empty() { earlier.1 } else { median(pairs.iter().map(|pair| pair.1)) };
        Comparison { outcome, score, estimate }
    }
}
