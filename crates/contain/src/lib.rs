//! The program that `$CRUCIBLE_CONTAIN` names, and the parts of it that others share.
//!
//! An executor puts [`PROGRAM`] in a folder under [`PROGRAM_NAME`], with its [`Rules`] beside it. The program's own
//! source is in `program/`. It links no C library, so this crate makes its system calls itself.

#![no_std]

extern crate alloc;

pub mod processes;
mod rules;
pub mod seccomp;
pub mod signals;
pub mod sys;

// This is never compiled here. It lets `cargo fmt` find the program's files.
#[cfg(false)]
#[path = "../program/main.rs"]
mod program;

pub use rules::Rules;

/// A static executable for this machine's architecture.
#[cfg(not(in_program))]
pub const PROGRAM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/contain"));
pub const PROGRAM_NAME: &str = "contain";
pub const RULES_NAME: &str = "rules";
/// The variable that holds the program's path.
pub const VARIABLE: &str = "CRUCIBLE_CONTAIN";
/// A name for [`Rules::refusal`] that `$OUT` never has.
pub const REFUSAL_NAME: &str = "uncontained";
