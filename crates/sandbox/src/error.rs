//! Why a command brought no outcome.

use std::fmt::Display;
use std::io;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The machine's failure, not the command's.
    #[error("the sandbox failed: {0}")]
    Broken(String),
    /// There is no such program, or the kernel refuses its arguments.
    #[error("{0}")]
    Unstartable(String),
    #[error("cannot store what the command printed: {0}")]
    Sink(io::Error),
    #[error("stopped")]
    Stopped,
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Broken(error.to_string())
    }
}

/// Says what a failed system call was for.
pub(crate) trait Doing<T> {
    fn doing(self, what: impl Display) -> io::Result<T>;
}

impl<T, E: Into<io::Error>> Doing<T> for Result<T, E> {
    fn doing(self, what: impl Display) -> io::Result<T> {
        self.map_err(|error| {
            let error = error.into();
            io::Error::new(error.kind(), format!("cannot {what}: {error}"))
        })
    }
}
