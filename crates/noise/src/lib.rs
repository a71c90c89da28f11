//! Decides whether a difference between noisy scores is real.
