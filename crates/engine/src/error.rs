//! Why a command could not reach a verdict.

use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Log(#[from] crucible_record::Error),
    #[error(transparent)]
    Trees(#[from] crucible_trees::Error),
    #[error("cannot use {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    /// The broker refused the configuration.
    #[error("{0}")]
    Rejected(String),
    #[error("there is no task `{name}`; the manifest has: {}", known.join(", "))]
    UnknownTask { name: String, known: Vec<String> },
    #[error("`{0}` is neither a run, a digest nor a revision")]
    UnknownStart(String),
    #[error(
        "nothing says which scores are better: set `direction` to \"lower\" or \"higher\" in [judge] or on the score task"
    )]
    NoDirection,
    #[error("there is no score to compare: the score task's $OUT has no metric")]
    NoScore,
    #[error("another `crucible {0}` is using this state folder: wait for it, or name another with --state-dir")]
    Busy(&'static str),
    #[error("--max-cost cannot hold, since the {0} backend reports no cost: use --iterations or --max-time")]
    CostUnknown(&'static str),
    #[error("someone else has moved it; the best candidate is commit {commit}")]
    BranchMoved { commit: String },
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    pub(crate) fn io(path: &Path) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::Io { path: path.to_owned(), cause }
    }

    /// Whether the same command could succeed later with nothing in the configuration changed.
    pub fn is_inconclusive(&self) -> bool {
        matches!(
            self,
            Self::Io { .. }
                | Self::Interrupted
                | Self::Log(crucible_record::Error::Io { .. })
                | Self::Trees(crucible_trees::Error::Io { .. })
        )
    }
}
