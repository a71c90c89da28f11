//! The store against real folders, real git and real processes.

mod commit;
mod durability;
mod edit;
mod kit;
mod on_disk;
mod revision;
mod snapshot;
mod transfer;
mod warnings;
mod workspace;
