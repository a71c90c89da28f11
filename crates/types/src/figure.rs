//! Numbers for people.

use std::fmt;

/// A number in full, with an exponent only where the digits would be hard to count.
#[derive(Clone, Copy, Debug)]
pub struct Figure(pub f64);

impl Figure {
    /// To five significant digits, for tables.
    pub fn rounded(value: f64) -> Self {
        let whole = value.fract() == 0.0 && value.abs() < 1e15;
        Self(if whole { value } else { format!("{value:.4e}").parse().unwrap_or(value) })
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(value) = self;
        if *value == 0.0 || (1e-5..1e15).contains(&value.abs()) { write!(f, "{value}") } else { write!(f, "{value:e}") }
    }
}
