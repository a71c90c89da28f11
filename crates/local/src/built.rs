//! What builds left behind. A build's folder counts only once its notes are in it, and never changes after that.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use crucible_broker::Planted;
use crucible_trees::{FileTimes, TreeId, remove_all};
use crucible_types::{Digest, Id};
use serde::{Deserialize, Serialize};

use crate::area::lock_of;
use crate::copy::changed_at;
use crate::lock::{self, Hold, Lock};

pub(crate) const NOTES: &str = "notes.json";
/// Beyond this many files, syncing the whole file system is quicker than syncing each.
const FEW_FILES: usize = 32;

#[derive(Serialize, Deserialize)]
pub(crate) struct Notes {
    pub(crate) source: TreeId,
    /// Of the sources, as the build saw them, unless they belong to the history of the `writable` folders.
    pub(crate) times: FileTimes,
    /// For a build in a copy: where it ran, and the topmost paths of the tree that it changed.
    pub(crate) stage: u32,
    pub(crate) changed: Vec<OsString>,
    #[serde(default)]
    pub(crate) planted: Planted,
    /// What must be in the folder.
    pub(crate) parts: Vec<OsString>,
    pub(crate) tally: Tally,
    /// The latest time of any file in the folder.
    pub(crate) newest: SystemTime,
}

/// Enough to tell that files were removed from a build's folder or cut short, or that it has changed hands.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tally {
    entries: u64,
    pub(crate) bytes: u64,
    owner: u32,
}

impl Tally {
    /// Counts what can be read, apart from the notes, and finds the latest time in it.
    fn of(dir: &Path, parts: &[OsString]) -> (Self, SystemTime) {
        let mut newest = UNIX_EPOCH;
        let mut tally = Self { owner: fs::metadata(dir).map_or(0, |found| found.uid()), ..Self::default() };
        let mut unseen: Vec<_> = parts.iter().map(|part| dir.join(part)).collect();
        while let Some(folder) = unseen.pop() {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                let Ok(found) = entry.metadata() else { continue };
                tally.entries += 1;
                newest = newest.max(found.modified().unwrap_or(UNIX_EPOCH));
                if found.is_dir() {
                    unseen.push(entry.path());
                } else {
                    tally.bytes = tally.bytes.wrapping_add(found.len());
                }
            }
        }
        (tally, newest)
    }
}

/// A finished build, safe from `gc` while this lives.
pub(crate) struct Built {
    pub(crate) key: Digest,
    pub(crate) dir: PathBuf,
    pub(crate) notes: Notes,
    /// When the notes were written, which tells this build from a later one in its place.
    noted: (i64, i64),
    _in_use: Lock,
}

impl Built {
    /// A glance, which costs the same for any tree.
    pub(crate) fn is_there(&self) -> bool {
        self.notes.parts.iter().all(|part| self.dir.join(part).exists()) && self.has_its_notes()
    }

    fn has_its_notes(&self) -> bool {
        let are_these = |found: fs::Metadata| changed_at(&found) == self.noted && found.uid() == self.notes.tally.owner;
        fs::metadata(self.dir.join(NOTES)).is_ok_and(are_these)
    }

    /// Looks at every file. A build that is not whole stops counting as one.
    pub(crate) fn verify(&self) -> bool {
        let is_whole = Tally::of(&self.dir, &self.notes.parts).0 == self.notes.tally;
        let is_there = self.is_there();
        if is_there && !is_whole {
            self.discard();
        }
        is_there && is_whole
    }

    /// Makes it stop counting as a build.
    pub(crate) fn discard(&self) {
        _ = fs::remove_file(self.dir.join(NOTES));
    }

    pub(crate) fn changed(&self) -> Vec<PathBuf> {
        self.notes.changed.iter().map(PathBuf::from).collect()
    }
}

/// The builds of one area, by key.
pub(crate) struct Shelf<'a> {
    pub(crate) area: &'a Path,
    pub(crate) state: &'a Path,
}

/// A build in the making. Dropping it removes the folder.
pub(crate) struct Draft {
    pub(crate) key: Digest,
    pub(crate) dir: PathBuf,
    committed: bool,
    _locks: [Lock; 2],
}

impl Shelf<'_> {
    fn dir(&self, key: Digest) -> PathBuf {
        self.area.join("built").join(key.hex())
    }

    fn in_use(&self, key: Digest) -> io::Result<Lock> {
        let lock = lock::lock(&lock_of(self.area, "built", key.hex()), Hold::Shared)?;
        // The lock's time is the build's last use, which decides only what is freed first.
        _ = lock.0.set_modified(SystemTime::now());
        Ok(lock)
    }

    pub(crate) fn open(&self, key: Digest) -> io::Result<Option<Built>> {
        let dir = self.dir(key);
        let Ok(noted) = fs::metadata(dir.join(NOTES)).map(|found| changed_at(&found)) else { return Ok(None) };
        let _in_use = self.in_use(key)?;
        let notes = fs::read(dir.join(NOTES)).ok().and_then(|json| serde_json::from_slice(&json).ok());
        Ok(notes.map(|notes| Built { key, dir, notes, noted, _in_use }).filter(Built::is_there))
    }

    /// The right to build `key`, in an empty folder. `None` while someone else has it, or if they have just built it.
    pub(crate) fn draft(&self, key: Digest) -> io::Result<Option<Draft>> {
        let Some(turn) = lock::try_lock(&lock_of(self.area, "building", key.hex()), Hold::Alone)? else {
            return Ok(None);
        };
        let in_use = self.in_use(key)?;
        if self.open(key)?.is_some() {
            return Ok(None);
        }
        let dir = self.dir(key);
        remove_all(&dir.join(NOTES)).and_then(|()| remove_all(&dir))?;
        fs::create_dir_all(&dir)?;
        Ok(Some(Draft { key, dir, committed: false, _locks: [turn, in_use] }))
    }

    /// Returns the bytes in the build.
    pub(crate) fn commit(&self, draft: &mut Draft, mut notes: Notes) -> io::Result<u64> {
        notes.parts = fs::read_dir(&draft.dir)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<_>>()?;
        (notes.tally, notes.newest) = Tally::of(&draft.dir, &notes.parts);
        // After a power cut, notes beside files that never reached the disk would be measured as the candidate.
        sync_tree(&draft.dir)?;
        let unfinished = draft.dir.join("notes.new");
        fs::write(&unfinished, serde_json::to_vec(&notes)?)?;
        fs::rename(unfinished, draft.dir.join(NOTES))?;
        draft.committed = true;
        fs::create_dir_all(self.memory())?;
        File::create(self.memory().join(draft.key.hex())).map(|_| notes.tally.bytes)
    }

    /// Holds an empty file for each key that was ever built.
    fn memory(&self) -> PathBuf {
        self.state.join("local/ever-built")
    }

    pub(crate) fn was_ever_built(&self, key: Digest) -> bool {
        self.memory().join(key.hex()).exists()
    }

    /// The key that stands for `key` since its build was last forgotten, if it ever was.
    pub(crate) fn renewed(&self, key: Digest) -> Option<Digest> {
        fs::read(lock_of(self.area, "renewed", key.hex())).ok().map(|token| Digest::of_json(&(key, token)))
    }

    /// Jobs that use the old build go on with it, so the next one gets another key. No cache is handed on either.
    pub(crate) fn forget(&self, key: Digest) -> io::Result<()> {
        for entry in fs::read_dir(self.area.join("locks"))?.flatten() {
            if entry.file_name().as_encoded_bytes().starts_with(b"latest-") {
                remove_all(&entry.path())?;
            }
        }
        fs::write(lock_of(self.area, "renewed", key.hex()), Id::random().to_string())
    }

    /// The newest build of a succession that hands on one compiler cache.
    pub(crate) fn latest(&self, succession: Digest) -> io::Result<Option<Built>> {
        let link = fs::read_link(lock_of(self.area, "latest", succession.hex()));
        link.ok().and_then(|key| key.to_str()?.parse().ok()).map_or(Ok(None), |key| self.open(key))
    }

    pub(crate) fn set_latest(&self, succession: Digest, key: Digest) {
        let link = lock_of(self.area, "latest", succession.hex());
        // Any finished build is a sound start for the next, so neither a race nor a failure here matters.
        _ = fs::remove_file(&link);
        _ = symlink(key.to_string(), link);
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.committed {
            _ = remove_all(&self.dir);
        }
    }
}

fn sync_tree(top: &Path) -> io::Result<()> {
    let one_by_one = || -> io::Result<bool> {
        let (mut found, mut next) = (vec![(top.to_owned(), true)], 0);
        while let Some((path, is_folder)) = found.get(next).cloned() {
            next += 1;
            for entry in is_folder.then(|| fs::read_dir(path)).transpose()?.into_iter().flatten() {
                let (path, kind) = entry.and_then(|entry| Ok((entry.path(), entry.file_type()?)))?;
                if found.len() > FEW_FILES {
                    return Ok(false);
                }
                found.extend((kind.is_dir() || kind.is_file()).then_some((path, kind.is_dir())));
            }
        }
        found.iter().rev().try_for_each(|(path, _)| File::open(path)?.sync_all()).map(|()| true)
    };
    if one_by_one().unwrap_or(false) { Ok(()) } else { Ok(rustix::fs::syncfs(File::open(top)?)?) }
}
