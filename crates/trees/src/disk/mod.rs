//! What the store needs of the machine: folders, file stamps, locks, the clock and threads.

mod dir;
mod held;
mod remove;
mod stamps;

use std::num::NonZero;
use std::sync::LazyLock;
use std::time::SystemTime;

pub(crate) use self::dir::Dir;
pub(crate) use self::held::{Held, Scratch};
pub use self::remove::remove_all;
pub(crate) use self::stamps::{Key, Known, Meta, Nanos, SECOND, Stamps};
use crate::error::{Error, Result};

/// More threads than this only wait for each other in the kernel.
const MAX_THREADS: usize = 8;

pub(crate) fn now() -> Nanos {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_nanos() as Nanos)
}

/// Runs `work` where parallel iterators use this crate's threads.
pub(crate) fn parallel<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    static POOL: LazyLock<Result<rayon::ThreadPool, String>> = LazyLock::new(|| {
        let threads = std::thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS);
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(16 << 20).build();
        pool.map_err(|error| error.to_string())
    });
    POOL.as_ref().map_err(|cause| Error::Threads(cause.clone()))?.install(work)
}
