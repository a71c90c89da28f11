//! Locks. The kernel drops those between engines with their holder, so none is ever stale.

use std::fs::{File, OpenOptions, TryLockError};
use std::io;
use std::path::Path;
use std::time::Duration;

use crucible_broker::{Fault, Watch};

use crate::fault::about;

/// A blocking `flock` cannot be stopped, so waiting is done by looking again.
pub(crate) const LOOK_AGAIN: Duration = Duration::from_millis(20);

#[derive(Clone, Copy)]
pub(crate) enum Hold {
    Shared,
    Alone,
}

/// Ends when it is dropped. Closing the file would not do: a process that another thread is starting has a copy.
pub(crate) struct Lock(pub(crate) File);

impl Drop for Lock {
    fn drop(&mut self) {
        _ = self.0.unlock();
    }
}

/// The file is made if need be, and must never be removed.
fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).append(true).create(true).open(path).map_err(|error| about(path, &error))
}

/// `None` if someone else has it.
pub(crate) fn try_lock(path: &Path, hold: Hold) -> io::Result<Option<Lock>> {
    Ok(try_hold(open(path)?, hold)?.map(Lock))
}

/// Only for a lock that others keep from it briefly, since this wait cannot be stopped.
pub(crate) fn lock(path: &Path, hold: Hold) -> io::Result<Lock> {
    let file = open(path)?;
    match hold {
        Hold::Shared => file.lock_shared()?,
        Hold::Alone => file.lock()?,
    }
    Ok(Lock(file))
}

pub(crate) fn try_hold(file: File, hold: Hold) -> io::Result<Option<File>> {
    let taken = match hold {
        Hold::Shared => file.try_lock_shared(),
        Hold::Alone => file.try_lock(),
    };
    match taken {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Tries until `attempt` has something, telling the watcher meanwhile what it waits for.
pub(crate) fn wait_for<T>(
    what: &str,
    watch: &Watch,
    attempt: impl FnMut() -> Result<Option<T>, Fault>,
) -> Result<T, Fault> {
    wait_for_changing(|| what.to_owned(), watch, attempt)
}

/// Like [`wait_for`], where what is waited for may change.
pub(crate) fn wait_for_changing<T>(
    what: impl Fn() -> String,
    watch: &Watch,
    mut attempt: impl FnMut() -> Result<Option<T>, Fault>,
) -> Result<T, Fault> {
    let mut told = None;
    loop {
        let got = attempt()?;
        let reason = got.is_none().then(|| format!("waiting for {}", what()));
        if reason != told {
            (watch.waiting)(reason.clone());
            told = reason;
        }
        if let Some(got) = got {
            return Ok(got);
        }
        if watch.stop.wait(LOOK_AGAIN) {
            return Err(Fault::Cancelled);
        }
    }
}
