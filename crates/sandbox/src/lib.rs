//! Runs one confined process at a time, and ends all that it started.
//!
//! A [`Sandbox`] is a connection to a *keeper*: a small process that enters the namespaces once, keeps
//! a [`View`] of the file system ready, starts each command with `vfork`, and outlives `kill -9` of its owner for just
//! long enough to end the command. The keeper is this same executable, diverted before `main`, so a program only has
//! to link this crate.

mod bounded;
mod command;
mod error;
mod keeper;
mod limits;
mod probe;
mod pump;
mod relay;
mod room;
mod sandbox;
mod sys;
mod terminal;
mod view;
mod wire;

pub use bounded::run_bounded;
pub use command::{Command, Isolation, Kernel, Outcome, Setup};
pub use error::Error;
pub use keeper::guard::can_guard;
pub use limits::inherited_limits;
pub use probe::{can_overlay, probe, unguarded};
pub use sandbox::{Claims, Io, Sandbox};
pub use view::{Access, View};
