//! The rules that span several keys or look at the disk, and the defaults.

mod agent;
mod cases;
mod folders;
mod graph;
mod judge;
mod manifest;
mod profile;
pub(crate) mod templates;
mod warnings;
