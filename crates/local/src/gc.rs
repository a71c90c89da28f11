//! Frees what can be made again and nobody is using.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use crucible_trees::remove_all;

use crate::area::{self, Area, lock_of};
use crate::built::NOTES;
use crate::copied::HOLDS;
use crate::lock::{Hold, try_lock};

/// A trial of the file system lasts a millisecond, so one of this age belongs to a dead engine.
const ABANDONED: Duration = Duration::from_secs(60);

/// Returns the bytes freed.
pub(crate) fn collect(state: &Path) -> io::Result<u64> {
    let entries = |dir: &Path| fs::read_dir(dir).into_iter().flatten().flatten();
    let mut freed = 0;
    for area in Area::all_of(state) {
        if let Some(_unused) = try_lock(&area::work_lock(&area), Hold::Alone)? {
            freed += free(&area.join(area::WORK))?;
        }
        for part in ["slots", "built", "stages"] {
            for entry in entries(&area.join(part)) {
                if let Some(_unused) = try_lock(&lock_of(&area, part, entry.file_name().display()), Hold::Alone)? {
                    // What vouches for a folder goes first, so that a removal cut short leaves nothing to be trusted.
                    freed += free(&entry.path().join(NOTES))? + free(&entry.path().join(HOLDS))? + free(&entry.path())?;
                }
            }
        }
    }
    let age = |entry: &fs::DirEntry| entry.metadata().ok()?.modified().ok()?.elapsed().ok();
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
