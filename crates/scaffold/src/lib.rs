//! `crucible init`: a first manifest, profile and harness, fitted to the project and the machine.
//!
//! `project` looks at the folder, `detect` decides how to build and test it, `render` turns that into text, and `init`
//! writes it.

mod detect;
mod init;
mod machine;
mod plan;
mod project;
mod python;
mod render;
mod report;

pub use init::{Error, init};
pub use machine::Machine;
pub use plan::Kind;
pub use report::Report;
