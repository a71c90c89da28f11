//! The controller as its callers meet it: a log on disk, HTTP, and the index opened with SQLite.

mod faults;
mod folding;
mod kit;
mod serving;
