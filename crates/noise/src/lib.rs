//! Decides whether a difference between noisy scores is real.
//!
//! Nothing here does IO, reads a clock or draws a random number: the same scores give the same answers, so a resumed
//! run rebuilds its [`Contest`] by replaying its rows. Every score must be finite. The caller chooses the order within
//! each pair at random, which the bound on false keeps rests on.

mod compare;
mod contest;
mod evidence;
mod repeats;
mod rule;
mod stats;
mod trust;

pub use compare::Sensitivity;
pub use contest::Contest;
pub use rule::{Assessment, Comparison, Outcome, Rule};
