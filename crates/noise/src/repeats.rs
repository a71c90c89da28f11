//! What is known of the noise: the differences between successive runs of one digest.

use std::collections::{HashSet, VecDeque};

/// Older repeats are forgotten, since machines change.
const REMEMBERED: usize = 128;
/// What three pairs give, with the two first scores.
const EXACT_REPEATS: usize = 6;

#[derive(Clone, Debug, Default)]
pub(crate) struct Repeats(VecDeque<Repeat>);

#[derive(Clone, Copy, Debug)]
struct Repeat {
    size: f64,
    /// How far from zero the two runs were.
    magnitude: f64,
}

impl Repeats {
    /// Notes the runs of one digest, in the order in which they were made.
    pub(crate) fn extend(&mut self, runs: &[f64]) {
        self.0.extend(
            runs.windows(2)
                .map(|two| Repeat { size: (two[1] - two[0]).abs(), magnitude: two[0].midpoint(two[1]).abs() }),
        );
        self.0.drain(..self.0.len().saturating_sub(REMEMBERED));
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn are_exact(&self) -> bool {
        self.0.iter().all(|repeat| repeat.size == 0.0)
    }

    /// Whether there are enough of them, all exact, to show that the score does not vary.
    pub(crate) fn show_exactness(&self) -> bool {
        self.len() >= EXACT_REPEATS && self.are_exact()
    }

    /// How many different scores they were seen at.
    pub(crate) fn scores(&self) -> usize {
        self.0.iter().map(|repeat| repeat.magnitude.to_bits()).collect::<HashSet<_>>().len()
    }

    /// The most that each would have been near `level`. Noise may be constant or in proportion to the score, and
    /// nothing says which, so each use takes the reading that is safe for it.
    pub(crate) fn at_most(&self, level: f64) -> Vec<f64> {
        self.0.iter().map(|repeat| repeat.size.max(repeat.in_proportion(level))).collect()
    }

    /// The least that each would have been near `level`.
    pub(crate) fn at_least(&self, level: f64) -> Vec<f64> {
        self.0.iter().map(|repeat| repeat.size.min(repeat.in_proportion(level))).collect()
    }
}

impl Repeat {
    fn in_proportion(self, level: f64) -> f64 {
        // Noise as large as the score itself is no share of it.
        if self.size >= self.magnitude || level == 0.0 { self.size } else { self.size / self.magnitude * level.abs() }
    }
}

/// The sizes of the differences between successive runs of each of two digests.
pub(crate) fn between(old: &[f64], new: &[f64]) -> Vec<f64> {
    old.windows(2).chain(new.windows(2)).map(|two| (two[1] - two[0]).abs()).collect()
}
