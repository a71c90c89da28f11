//! Frees what can be made again and nobody is using.

use std::fs::{self, DirEntry};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use crucible_trees::remove_all;

use crate::area::{self, Area, lock_of};
use crate::built::NOTES;
use crate::copied::HOLDS;
use crate::lock::{Hold, try_lock};

/// A trial of the file system lasts a millisecond, so one of this age belongs to a dead engine.
const ABANDONED: Duration = Duration::from_secs(60);

/// More built trees than this are not kept, however large the disk.
const MAX_BUILDS: usize = 100;
/// Builds are freed to keep this many bytes and inodes free, or half of a small disk's.
const RESERVE_BYTES: u64 = 2 << 30;
const RESERVE_INODES: u64 = 200_000;
/// They are also freed to leave room for this many more like the last.
const RESERVE_BUILDS: u64 = 4;

/// Frees the built trees that were used longest ago, until there is room. What cannot be freed is passed over.
pub(crate) fn make_room(area: &Path, last_build_bytes: u64) {
    let is_short = || {
        rustix::fs::statvfs(area).is_ok_and(|disk| {
            let [free, size] = [disk.f_bavail, disk.f_blocks].map(|blocks| blocks.saturating_mul(disk.f_frsize));
            let reserve = RESERVE_BYTES.max(last_build_bytes.saturating_mul(RESERVE_BUILDS));
            free < reserve.min(size / 2) || disk.f_favail < RESERVE_INODES.min(disk.f_files / 2)
        })
    };
    let mut builds: Vec<_> = entries(&area.join("built")).collect();
    let mut count = builds.len();
    if count <= MAX_BUILDS && !is_short() {
        return;
    }
    let last_use = |build: &DirEntry| lock_of(area, "built", build.file_name().display()).metadata()?.modified();
    builds.sort_by_cached_key(|build| last_use(build).ok());
    for build in builds {
        if count <= MAX_BUILDS && !is_short() {
            break;
        }
        if let Ok(Some(_)) = free_if_unused(area, "built", &build) {
            count -= 1;
        }
    }
}

fn entries(dir: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    fs::read_dir(dir).into_iter().flatten().flatten()
}

/// Returns the bytes freed, or `None` if someone has the folder.
fn free_if_unused(area: &Path, part: &str, entry: &DirEntry) -> io::Result<Option<u64>> {
    let Some(_unused) = try_lock(&lock_of(area, part, entry.file_name().display()), Hold::Alone)? else {
        return Ok(None);
    };
    // What vouches for a folder goes first, so that a removal cut short leaves nothing to be trusted.
    Ok(Some(free(&entry.path().join(NOTES))? + free(&entry.path().join(HOLDS))? + free(&entry.path())?))
}

/// Frees all that it can, and returns the bytes freed.
pub(crate) fn collect(state: &Path) -> io::Result<u64> {
    let mut freed = 0;
    for area in Area::all_of(state) {
        if let Some(_unused) = try_lock(&area::work_lock(&area), Hold::Alone)? {
            freed += free(&area.join(area::WORK))?;
        }
        for part in ["slots", "built", "stages"] {
            for entry in entries(&area.join(part)) {
                freed += free_if_unused(&area, part, &entry)?.unwrap_or(0);
            }
        }
    }
    let age = |entry: &DirEntry| entry.metadata().ok()?.modified().ok()?.elapsed().ok();
    let trials = entries(&state.join("local/trials")).filter(|entry| age(entry) > Some(ABANDONED));
    trials.map(|entry| entry.path()).chain(area::orphans()).try_fold(freed, |freed, dir| Ok(freed + free(&dir)?))
}

fn free(top: &Path) -> io::Result<u64> {
    let (mut bytes, mut unseen) = (0, vec![top.to_owned()]);
    while let Some(path) = unseen.pop() {
        match fs::symlink_metadata(&path) {
            Ok(found) if found.is_dir() => {
                bytes += found.blocks() * 512;
                unseen.extend(fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path()));
            }
            // A file with several names is freed with the last of them.
            Ok(found) if found.nlink() == 1 => bytes += found.blocks() * 512,
            Ok(_) => _ = fs::remove_file(path),
            Err(_) => {}
        }
    }
    remove_all(top).map(|()| bytes)
}
