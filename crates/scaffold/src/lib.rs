//! `crucible init`: a first manifest, profile and harness, fitted to the project and the machine.
//!
//! `project` looks at the folder. `torch`, `evaluator` and `ordinary` each plan the judge for one form of it, the last
//! from the recipe that `detect` finds. `render` turns the plan into text, and `init` writes it.

mod benchmarks;
mod detect;
mod evaluator;
mod init;
mod machine;
mod ordinary;
mod plan;
mod project;
mod python;
mod recipe;
mod render;
mod report;
mod torch;

pub use init::{Error, init};
pub use machine::Machine;
pub use plan::Kind;
pub use report::Report;
