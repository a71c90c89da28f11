//! Decides whether a difference between noisy scores is real. `docs/noise.md` states the rule and its arguments.
//!
//! Only `proof` can keep a candidate, so the bound on false keeps rests on that file alone. `effort` decides how much to
//! spend, which affects power and cost, and `estimate` gives the figures that people read.
//!
//! Nothing here does IO, reads a clock or draws a random number: the same scores give the same answers. Every score
//! must be finite. The caller chooses the order within each pair at random, which the bound rests on.

mod effort;
mod estimate;
mod evidence;
mod incumbent;
mod proof;
mod repeats;
mod rule;
mod stats;

pub use effort::{Promise, pair_limit};
pub use estimate::{Estimate, Sensitivity};
pub use incumbent::Incumbent;
pub use repeats::Repeats;
pub use rule::{Comparison, Doubt, Outcome, Pair, Rule};
pub use stats::median;
