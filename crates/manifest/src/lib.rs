//! The manifest and the profile, as validated values or diagnostics.
//!
//! Text goes one way: `source` parses it, `keys` says which keys exist and what shape each value has, and `load`
//! holds the rules that span several keys. Each adds to one `Report` and carries on, so a user sees every mistake at once.

mod broker_defaults;
mod diagnostics;
mod keys;
mod load;
mod manifest;
mod order;
mod profile;
mod report;
mod script;
mod source;

pub use broker_defaults::BROKER_DEFAULTS_VAR;
pub use diagnostics::Diagnostics;
pub use keys::{manifest_schema, profile_schema};
pub use manifest::*;
pub use profile::*;
pub use script::Script;
