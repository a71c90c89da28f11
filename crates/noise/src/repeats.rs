//! The noise that has been seen: by how much two runs of one digest have differed.

use std::collections::VecDeque;

use crate::evidence::shrunk;

/// How many of the latest repeats are remembered.
const MEMORY: usize = 128;

#[derive(Clone, Debug, Default)]
pub struct Repeats(VecDeque<Repeat>);

#[derive(Clone, Copy, Debug)]
struct Repeat {
    size: f64,
    /// How large the score was.
    scale: f64,
}

impl Repeats {
    /// Takes successive scores of one digest.
    pub fn record(&mut self, scores: &[f64]) {
        for two in scores.windows(2) {
            let (earlier, later) = (shrunk(two[0]), shrunk(two[1]));
            self.0.push_front(Repeat { size: (later - earlier).abs(), scale: earlier.abs().max(later.abs()) });
        }
        self.0.truncate(MEMORY);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The sizes that they would have at a score of this size. Noise may be constant, or in proportion to the score,
    /// so each is taken to be the larger of the two.
    pub(crate) fn at_most(&self, scale: f64) -> Vec<f64> {
        self.rescaled(scale, f64::max)
    }

    /// The smaller of the two, for choices in which too much noise would lose a gain.
    pub(crate) fn at_least(&self, scale: f64) -> Vec<f64> {
        self.rescaled(scale, f64::min)
    }

    fn rescaled(&self, scale: f64, choose: fn(f64, f64) -> f64) -> Vec<f64> {
        let size = |repeat: &Repeat| {
            let in_proportion = if repeat.size == 0.0 { 0.0 } else { repeat.size / repeat.scale * scale.abs() };
            choose(repeat.size, in_proportion)
        };
        self.0.iter().map(size).collect()
    }
}
