//! Tells a living engine from a dead one. A lock ends with its process, however that ends.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::PathBuf;

use crucible_types::{Id, StateDir};

/// Held by an engine for as long as it works in a state folder.
pub struct Presence {
    pub id: Id,
    path: PathBuf,
    _lock: File,
}

fn folder(state: &StateDir) -> PathBuf {
    state.root().join("engines")
}

impl Presence {
    pub fn announce(state: &StateDir) -> io::Result<Self> {
        fs::create_dir_all(folder(state))?;
        let id = Id::random();
        let path = folder(state).join(id.to_string());
        let lock = File::create(&path)?;
        lock.lock()?;
        Ok(Self { id, path, _lock: lock })
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        // A file that stays behind is unlocked, which means the same.
        let _ = fs::remove_file(&self.path);
    }
}

/// Whether the engine that an event names is still running.
pub fn is_alive(state: &StateDir, engine: Id) -> bool {
    File::open(folder(state).join(engine.to_string()))
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}
