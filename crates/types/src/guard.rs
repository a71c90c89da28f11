//! Locking between threads.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex whose content is sound at every moment, so that another thread's panic does not matter.
pub fn guard<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
