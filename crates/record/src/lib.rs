//! The events, the append-only log, and its index.

mod entry;
mod event;
mod lines;
mod presence;

pub use entry::{Entry, Line, VERSION};
pub use event::*;
pub use lines::Lines;
pub use presence::{Presence, is_alive};
