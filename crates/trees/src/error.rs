//! What can go wrong.

use std::io;
use std::path::{Path, PathBuf};

use crucible_types::Digest;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    /// The writer that the caller handed in failed.
    #[error("cannot write the output: {0}")]
    Output(io::Error),
    #[error("cannot start threads: {0}")]
    Threads(String),
    #[error("`git {command}` failed in {}: {message}", dir.display())]
    Git { command: String, dir: PathBuf, message: String },
    #[error("{} is not tracked by a git repository, so it has no revisions", root.display())]
    NoRepository { root: PathBuf },
    #[error("`{rev}` names no commit")]
    UnknownRevision { rev: String },
    #[error("{} has no files in `{rev}`", root.display())]
    NotInRevision { root: PathBuf, rev: String },
    #[error("the submodule {} is not checked out with commit {commit}: check it out and fetch that", path.display())]
    Submodule { path: PathBuf, commit: String },
    #[error("no candidate's digest starts with `{prefix}`")]
    UnknownDigest { prefix: String },
    #[error("`{prefix}` is the start of {} digests: give more of it", matches.len())]
    AmbiguousDigest { prefix: String, matches: Vec<Digest> },
    #[error("stored object {} is missing or damaged: measuring the same files again restores it", id.short())]
    Damaged { id: Digest },
    /// What another store sent is not valid.
    #[error("the upload is refused: {0}")]
    Refused(&'static str),
    #[error("a tree may have at most {limit} {what}")]
    Limit { what: &'static str, limit: u64 },
    #[error("{} changed while it was read", path.display())]
    Changing { path: PathBuf },
    #[error("the link {} leads to a folder that holds it", path.display())]
    LinkLoop { path: PathBuf },
    #[error("{} is not a path inside the candidate", path.display())]
    BadPath { path: PathBuf },
    #[error("a job's `reference` lists `{}`, which the reference folder does not have", path.display())]
    NotInReference { path: PathBuf },
    #[error("{} is in use by another command", dir.display())]
    Busy { dir: PathBuf },
}

impl Error {
    /// Whether the caller asked for something that does not exist, so that asking again would not help.
    pub fn is_callers_mistake(&self) -> bool {
        matches!(self, Self::UnknownDigest { .. } | Self::NotInReference { .. } | Self::BadPath { .. })
    }
}

/// Says which operation on which path an IO error belongs to.
pub(crate) trait At<T> {
    fn at(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> At<T> for Result<T, E> {
    fn at(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Io { action, path: path.to_owned(), cause: cause.into() })
    }
}

/// A bound on what a tree may hold.
pub(crate) struct Limit(pub(crate) u64, &'static str);

impl Limit {
    pub(crate) const DEPTH: Self = Self(128, "levels of folders");
    pub(crate) const PATH: Self = Self(3072, "bytes in a path");
    pub(crate) const ENTRIES: Self = Self(2_000_000, "files and folders");
    pub(crate) const FILE: Self = Self(32 << 30, "bytes in a file");
    pub(crate) const LISTING: Self = Self(128 << 20, "bytes in the listing of a folder");
    pub(crate) const BYTES: Self = Self(128 << 30, "bytes");

    pub(crate) fn check(&self, amount: u64) -> Result<()> {
        if amount > self.0 { Err(Error::Limit { what: self.1, limit: self.0 }) } else { Ok(()) }
    }
}
