//! Snapshots of source trees, their digests and their store.
//!
//! A [`Store`] keeps files and folders under the hash of their content, so a candidate costs what it changed. Trees
//! come in from a folder, a git revision, a [`Workspace`] or another store. They go out as overlay [`Layers`], a
//! private [`Mirror`], a commit, a patch or a tar archive.

mod candidate;
mod disk;
mod edit;
mod error;
mod git;
mod layers;
mod merge;
mod mirror;
mod objects;
mod patch;
mod revision;
mod scan;
mod snapshot;
mod store;
mod survey;
mod tarball;
mod times;
mod transfer;
mod tree;
mod warnings;
mod workspace;

pub use candidate::Candidate;
pub use disk::remove_all;
pub use edit::Change;
pub use error::Error;
pub use git::Repo;
pub use layers::{Folder, Layers};
pub use mirror::Mirror;
pub use store::Store;
pub use times::FileTimes;
pub use transfer::MAX_BUNDLE_BYTES;
pub use tree::TreeId;
pub use workspace::Workspace;
