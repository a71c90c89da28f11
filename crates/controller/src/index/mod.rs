//! The SQLite index of the log. It holds nothing that the log does not, so whatever goes wrong, it is built again.

mod cells;
mod file;
mod fold;
mod ingest;
mod jobs;
mod sql;

pub(crate) use file::{Index, open_for_reading};
pub(crate) use fold::read_totals;
pub(crate) use ingest::{Mark, catch_up};
pub(crate) use sql::{Fault, Sql};
