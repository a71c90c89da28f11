//! The events, the append-only log, and its index.

mod entry;
mod event;
mod index;
mod index_file;
mod lines;
mod log;
mod presence;
mod reading;
mod run;
mod totals;

pub use entry::{Entry, Line, VERSION};
pub use event::Event;
pub use index::{Key, Tally};
pub use lines::Lines;
pub use log::{Error, Log};
pub use presence::{Presence, is_alive};
pub use reading::*;
pub use run::*;
pub use totals::{AgentSpend, Totals, task_time};
