//! Short forms for cached statements, and what their failures mean.

use std::io;

use rusqlite::{Connection, ErrorCode, OptionalExtension, Params, Result, Row};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error("cannot read the log: {0}")]
    Log(io::Error),
    #[error("cannot write the index: {0}")]
    Folder(io::Error),
    #[error("cannot use the index: {0}")]
    Sql(#[from] rusqlite::Error),
    #[error("the index does not belong to this log")]
    Stale,
}

impl Fault {
    /// Whether building the index again would help, which it would not with a full disk.
    pub(crate) fn is_damage(&self) -> bool {
        use ErrorCode::*;
        match self {
            Self::Log(_) | Self::Folder(_) => false,
            Self::Stale => true,
            Self::Sql(error) => !matches!(
                error.sqlite_error_code(),
                Some(
                    DiskFull
                        | SystemIoFailure
                        | OutOfMemory
                        | CannotOpen
                        | ReadOnly
                        | PermissionDenied
                        | DatabaseBusy
                        | DatabaseLocked
                        | FileLockingProtocolFailed
                )
            ),
        }
    }

    /// Whether we may not write where the index belongs.
    pub(crate) fn is_refusal(&self) -> bool {
        match self {
            Self::Folder(error) => {
                matches!(error.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem)
            }
            Self::Sql(error) => error.sqlite_error_code() == Some(ErrorCode::ReadOnly),
            Self::Log(_) | Self::Stale => false,
        }
    }
}

pub(crate) trait Sql {
    fn run(&self, sql: &str, params: impl Params) -> Result<()>;
    fn first<T>(&self, sql: &str, params: impl Params, read: impl FnOnce(&Row) -> Result<T>) -> Result<Option<T>>;
    fn all<T>(&self, sql: &str, params: impl Params, read: impl FnMut(&Row) -> Result<T>) -> Result<Vec<T>>;
}

impl Sql for Connection {
    fn run(&self, sql: &str, params: impl Params) -> Result<()> {
        self.prepare_cached(sql)?.execute(params).map(drop)
    }

    fn first<T>(&self, sql: &str, params: impl Params, read: impl FnOnce(&Row) -> Result<T>) -> Result<Option<T>> {
        self.prepare_cached(sql)?.query_row(params, read).optional()
    }

    fn all<T>(&self, sql: &str, params: impl Params, read: impl FnMut(&Row) -> Result<T>) -> Result<Vec<T>> {
        self.prepare_cached(sql)?.query_map(params, read)?.collect()
    }
}
