//! Why an agent cannot be used.

use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum AgentError {
    #[error("cannot read {what} at {}: {cause}", path.display())]
    Unreadable { what: &'static str, path: PathBuf, cause: io::Error },
    #[error("{what} at {} is larger than the limit of {limit_mib} MiB", path.display())]
    TooLarge { what: &'static str, path: PathBuf, limit_mib: u64 },
    #[error("{what} at {} is not text in UTF-8, or in UTF-16 with a byte-order mark", path.display())]
    NotText { what: &'static str, path: PathBuf },
    #[error("the agent's goal is empty")]
    EmptyGoal,
    #[error("the agent's program `{program}` was not found; {fix}")]
    MissingProgram { program: String, fix: &'static str },
    #[error("`agent_cmd` starts with {}, which is not executable; run `chmod +x` on it", .0.display())]
    NotExecutable(PathBuf),
    #[error("`{program}` is not logged in: no login is at {}; {fix}", looked_at.display())]
    MissingLogin { program: &'static str, looked_at: PathBuf, fix: &'static str },
}

/// A whole file, or an error that says what it was for.
pub(crate) fn read(what: &'static str, path: &Path, limit_mib: u64) -> Result<Vec<u8>, AgentError> {
    use io::Read;
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take((limit_mib << 20) + 1).read_to_end(&mut bytes))
        .map_err(|cause| AgentError::Unreadable { what, path: path.to_owned(), cause })?;
    if bytes.len() as u64 > limit_mib << 20 {
        return Err(AgentError::TooLarge { what, path: path.to_owned(), limit_mib });
    }
    Ok(bytes)
}
