//! The score that a candidate has to beat.

use crate::{Pair, Repeats};

/// Its level is the median of this many of its latest runs, which two outliers cannot move.
const LATEST_RUNS: usize = 5;

#[derive(Clone, Debug)]
pub struct Incumbent {
    /// Oldest first. Never empty.
    pub(crate) runs: Vec<f64>,
    /// How many candidates in a row have looked no better.
    pub(crate) losers: u32,
}

impl Incumbent {
    /// A digest whose first score, and then these pairs, made it the incumbent.
    pub fn new(first: f64, pairs: &[Pair]) -> Self {
        let mut incumbent = Self { runs: Vec::new(), losers: 0 };
        incumbent.extend(pairs.iter().map(|pair| pair.1));
        if incumbent.runs.is_empty() {
            incumbent.runs.push(first);
        }
        incumbent
    }

    /// Its score, as its latest runs have it.
    pub fn score(&self) -> f64 {
        crate::median(self.runs.iter().copied())
    }

    /// Its latest run.
    pub fn last(&self) -> f64 {
        self.runs[self.runs.len() - 1]
    }

    /// Learns from a candidate that was held against it, and adds what that showed of the noise to `repeats`.
    pub(crate) fn record(&mut self, repeats: &mut Repeats, first: f64, pairs: &[Pair], looked_better: bool) {
        let (old, new): (Vec<f64>, Vec<f64>) = [(self.last(), first)].iter().chain(pairs).copied().unzip();
        repeats.record(&old);
        repeats.record(&new);
        self.extend(pairs.iter().map(|pair| pair.0));
        self.losers = if looked_better { 0 } else { self.losers.saturating_add(1) };
    }

    fn extend(&mut self, scores: impl Iterator<Item = f64>) {
        self.runs.extend(scores);
        self.runs.drain(..self.runs.len().saturating_sub(LATEST_RUNS));
    }
}
