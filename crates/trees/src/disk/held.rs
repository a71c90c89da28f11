//! Folders that a living process has a claim on. The claim ends with the process, however that ends.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use super::remove::remove_all;
use crate::error::{At, Result};

/// A lock on a folder.
pub(crate) struct Held {
    pub(crate) path: PathBuf,
    file: File,
}

impl Held {
    fn open(path: &Path) -> Result<Self> {
        let file = fs::create_dir_all(path).and_then(|()| File::open(path)).at("open", path)?;
        Ok(Self { path: path.to_owned(), file })
    }

    /// Makes the folder if it is missing, and waits to have it alone.
    pub(crate) fn alone(path: &Path) -> Result<Self> {
        let held = Self::open(path)?;
        held.file.lock().at("lock", path).map(|()| held)
    }

    /// `None` if anyone else holds the folder.
    pub(crate) fn if_free(path: &Path) -> Result<Option<Self>> {
        let held = Self::open(path)?;
        match held.file.try_lock() {
            Err(TryLockError::WouldBlock) => Ok(None),
            locked => locked.at("lock", path).map(|()| Some(held)),
        }
    }

    pub(crate) fn shared(path: &Path) -> Result<Self> {
        let held = Self::open(path)?;
        held.file.lock_shared().at("lock", path).map(|()| held)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        // Closing is not enough while a forked child has a copy of the descriptor.
        let _ = self.file.unlock();
    }
}

/// A temporary folder. One that a killed process left is not held, and so can be told from those in use.
pub(crate) struct Scratch(Held);

impl Scratch {
    pub(crate) fn new(parent: &Path) -> Result<Self> {
        let _no_sweep_meanwhile = Held::shared(parent)?;
        Held::alone(&tempfile::tempdir_in(parent).at("create a folder in", parent)?.keep()).map(Self)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0.path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // What stays is swept up later.
        let _ = remove_all(self.path());
    }
}
