//! The times of a candidate's files. They matter wherever a tool can meet outputs made from another candidate: in the
//! compiler cache, and in the profile's `writable` folders. There, what differs must look newer.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use crucible_trees::{FileTimes, Store, TreeId};

use crate::built::Built;
use crate::copy::changed_at;
use crate::ground::Ground;
use crate::lock::{Hold, lock};

/// A `writable` folder may be a cache of millions of files, so only this many entries are asked for their times.
const MAX_LOOKS: usize = 1000;

/// For a build that starts from the cache that `previous` left.
pub(crate) fn for_build(
    ground: &Ground,
    store: &Store,
    source: TreeId,
    previous: Option<&Built>,
) -> io::Result<FileTimes> {
    if let Some(history) = History::of(ground) {
        return history.advance(store, previous, source).map(|(times, _)| times);
    }
    let mut times = previous.map_or_else(FileTimes::default, |previous| previous.notes.times.clone());
    times.advance(store, source, previous.map_or(UNIX_EPOCH, |previous| previous.notes.newest));
    Ok(times)
}

/// The times hold for as long as [`History::version`] is the one returned.
pub(crate) fn for_tasks(
    ground: &Ground,
    store: &Store,
    source: TreeId,
    built: Option<&Built>,
) -> io::Result<(FileTimes, Option<Version>)> {
    match History::of(ground) {
        Some(history) => history.advance(store, None, source),
        None => Ok((built.map_or_else(FileTimes::default, |built| built.notes.times.clone()), None)),
    }
}

/// The inode of the history's file, and its time of change.
pub(crate) type Version = (u64, (i64, i64));

/// The one history of all the trees that have had the `writable` folders.
pub(crate) struct History<'a>(&'a Ground);

impl<'a> History<'a> {
    /// `None` if there are no such folders.
    pub(crate) fn of(ground: &'a Ground) -> Option<Self> {
        ground.writable().next().map(|_| Self(ground))
    }

    fn file(&self) -> PathBuf {
        self.0.paths.state.join("local/times.json")
    }

    /// Its time is the latest at which any command has ended, so no output is newer, even after the clock is set back.
    fn lock_file(&self) -> PathBuf {
        self.0.paths.state.join("local/times.lock")
    }

    pub(crate) fn version(&self) -> Option<Version> {
        fs::metadata(self.file()).ok().map(|found| (found.ino(), changed_at(&found)))
    }

    pub(crate) fn note_end_of_command(&self) -> io::Result<()> {
        let file = File::open(self.lock_file())?;
        file.set_modified(file.metadata()?.modified()?.max(SystemTime::now()))
    }

    /// Makes every file of the next tree newer than all outputs.
    pub(crate) fn forget(&self) -> io::Result<()> {
        let _turn = lock(&self.lock_file(), Hold::Alone)?;
        self.save(&FileTimes::unknown())
    }

    fn advance(
        &self,
        store: &Store,
        previous: Option<&Built>,
        tree: TreeId,
    ) -> io::Result<(FileTimes, Option<Version>)> {
        let turn = lock(&self.lock_file(), Hold::Alone)?;
        let is_empty = |dir| fs::read_dir(dir).is_ok_and(|mut entries| entries.next().is_none());
        let mut times = match fs::read(self.file()).ok().and_then(|json| serde_json::from_slice(&json).ok()) {
            Some(saved) => saved,
            None if !self.file().exists() && self.0.writable().all(is_empty) => FileTimes::default(),
            None => FileTimes::unknown(),
        };
        // The previous build may have ended after the history had moved on.
        let trees: Vec<_> = previous.map(|previous| previous.notes.source).into_iter().chain([tree]).collect();
        if !trees.iter().all(|tree| times.is_at(*tree)) {
            let of_cache = previous.map_or(UNIX_EPOCH, |previous| previous.notes.newest);
            let newest = self.newest_output().max(turn.0.metadata()?.modified()?).max(of_cache);
            trees.iter().for_each(|tree| times.advance(store, *tree, newest));
            self.save(&times)?;
        }
        Ok((times, self.version()))
    }

    fn save(&self, times: &FileTimes) -> io::Result<()> {
        let unfinished = self.file().with_extension("new");
        fs::write(&unfinished, serde_json::to_vec(times)?)?;
        fs::rename(unfinished, self.file())
    }

    /// Finds outputs whose times came from another clock, as far as they are near the top.
    fn newest_output(&self) -> SystemTime {
        let mut unseen: VecDeque<_> = self.0.writable().cloned().collect();
        let (mut newest, mut looks) = (UNIX_EPOCH, 0);
        while looks < MAX_LOOKS
            && let Some(folder) = unseen.pop_front()
        {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten().take(MAX_LOOKS - looks) {
                looks += 1;
                let Ok(found) = entry.metadata() else { continue };
                newest = newest.max(found.modified().unwrap_or(UNIX_EPOCH));
                if found.is_dir() {
                    unseen.push_back(entry.path());
                }
            }
        }
        newest
    }
}
