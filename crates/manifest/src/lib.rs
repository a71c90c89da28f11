//! The manifest and the profile, as validated values or diagnostics.

mod manifest;
mod profile;

pub use manifest::*;
pub use profile::*;
