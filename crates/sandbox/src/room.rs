//! Room on the disks that a command writes to. No kernel tells of a refused write, so free space is sampled.

use std::path::{Path, PathBuf};
use std::time::Duration;

/// A disk with less room than this, and than a fiftieth of its size, counts as full.
const MIN_FREE_BYTES: u64 = 16 << 20;
/// Faster than a command is likely to write.
const BYTES_PER_MILLISECOND: u64 = 4 << 20;

struct Sample {
    free: u64,
    is_full: bool,
}

impl Sample {
    fn of(dir: &Path) -> Option<Self> {
        // Some file systems report no size at all.
        let disk = rustix::fs::statvfs(dir).ok().filter(|disk| disk.f_blocks > 0)?;
        let [free, size] = [disk.f_bavail, disk.f_blocks].map(|blocks| blocks.saturating_mul(disk.f_frsize));
        Some(Self { free, is_full: free < MIN_FREE_BYTES.min(size / 50) || (disk.f_files > 0 && disk.f_favail < 8) })
    }
}

/// What has been seen of some disks during one command.
pub(crate) struct Room<'a> {
    /// Each with its free bytes at the start.
    disks: Vec<(&'a Path, u64)>,
    least_now: u64,
    was_full: bool,
    /// One lost most of its room, and had little left.
    was_filling: bool,
}

impl<'a> Room<'a> {
    pub(crate) fn watch(dirs: &'a [PathBuf]) -> Self {
        let disks: Vec<_> = dirs.iter().filter_map(|dir| Some((dir.as_path(), Sample::of(dir)?.free))).collect();
        let least_now = disks.iter().map(|(_, free)| *free).min().unwrap_or(u64::MAX);
        Self { disks, least_now, was_full: false, was_filling: false }
    }

    pub(crate) fn look(&mut self) {
        self.least_now = u64::MAX;
        for (Sample { free, is_full }, at_start) in
            self.disks.iter().filter_map(|(dir, at)| Sample::of(dir).zip(Some(at)))
        {
            self.least_now = self.least_now.min(free);
            self.was_full |= is_full;
            self.was_filling |= free < MIN_FREE_BYTES.min(at_start / 2);
        }
    }

    /// For how long no disk is likely to fill up.
    pub(crate) fn safe_for(&self) -> Duration {
        if self.was_full {
            return Duration::MAX;
        }
        Duration::from_millis((self.least_now / BYTES_PER_MILLISECOND).max(1))
    }

    /// A command that cleans up after a refused write leaves the disk full too briefly to be seen.
    pub(crate) fn ran_out(&self, command_failed: bool) -> bool {
        self.was_full || (self.was_filling && command_failed)
    }
}
