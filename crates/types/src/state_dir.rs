//! Where things are in the state folder.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::Id;

#[derive(Clone, Debug)]
pub struct StateDir(PathBuf);

impl StateDir {
    /// Names a state folder without touching it.
    pub fn at(root: PathBuf) -> Self {
        Self(root)
    }

    /// Makes the folder if it is missing, and tells git to ignore it. The result's path is canonical.
    pub fn create(root: &Path) -> io::Result<Self> {
        let ignore = root.join(".gitignore");
        fs::create_dir_all(root.join("attempts"))?;
        if !fs::metadata(&ignore).is_ok_and(|found| found.len() > 0) {
            fs::write(ignore, "*\n")?;
        }
        root.canonicalize().map(Self)
    }

    pub fn root(&self) -> &Path {
        &self.0
    }

    /// The one source of truth.
    pub fn session_log(&self) -> PathBuf {
        self.0.join("session.jsonl")
    }

    pub fn attempts(&self) -> PathBuf {
        self.0.join("attempts")
    }

    /// What an attempt, a build or an agent's turn printed. It does not exist if that was nothing.
    pub fn job_log(&self, id: Id) -> PathBuf {
        self.attempts().join(format!("{id}.log"))
    }

    /// An attempt's trace, or an `$OUT` too large for the session log.
    pub fn artifact(&self, id: Id) -> PathBuf {
        self.attempts().join(format!("{id}.out"))
    }

    /// How each detached job ended, by its id.
    pub fn receipts(&self) -> PathBuf {
        self.0.join("receipts")
    }

    /// The store of candidates' sources.
    pub fn trees(&self) -> PathBuf {
        self.0.join("trees")
    }
}
