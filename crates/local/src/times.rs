//! The times of a candidate's files. They matter wherever a tool can meet outputs made from another candidate: in the
//! compiler cache, and in the profile's `writable` folders. There, what differs must look newer.

use std::{fs, io};

use crucible_trees::{FileTimes, Store, TreeId};

use crate::built::Built;
use crate::ground::Ground;
use crate::lock::{Hold, lock};

/// For a build that starts from the cache that `previous` left.
pub(crate) fn for_build(
    ground: &Ground,
    store: &Store,
    source: TreeId,
    previous: Option<&Built>,
) -> io::Result<FileTimes> {
    if ground.writable().next().is_some() {
        // The previous build may have ended after the shared history had moved on.
        return shared(ground, store, previous.map(|previous| previous.notes.source).into_iter().chain([source]));
    }
    let mut times = previous.map_or_else(FileTimes::default, |previous| previous.notes.times.clone());
    times.advance(store, source).map_err(io::Error::other).map(|()| times)
}

pub(crate) fn for_tasks(
    ground: &Ground,
    store: &Store,
    source: TreeId,
    built: Option<&Built>,
) -> io::Result<FileTimes> {
    match ground.writable().next() {
        Some(_) => shared(ground, store, [source]),
        None => Ok(built.map_or_else(FileTimes::default, |built| built.notes.times.clone())),
    }
}

/// Adds to the one history of all the trees that have had the `writable` folders.
fn shared(ground: &Ground, store: &Store, trees: impl IntoIterator<Item = TreeId>) -> io::Result<FileTimes> {
    let dir = ground.paths.state.join("local");
    let _turn = lock(&dir.join("times.lock"), Hold::Alone)?;
    let path = dir.join("times.json");
    let saved = fs::read(&path).ok().and_then(|json| serde_json::from_slice::<FileTimes>(&json).ok());
    let is_empty = |dir| fs::read_dir(dir).is_ok_and(|mut entries| entries.next().is_none());
    let mut times = match &saved {
        Some(saved) => saved.clone(),
        None if !path.exists() && ground.writable().all(is_empty) => FileTimes::default(),
        None => FileTimes::unknown(),
    };
    trees.into_iter().try_for_each(|tree| times.advance(store, tree)).map_err(io::Error::other)?;
    if saved.as_ref() != Some(&times) {
        fs::write(dir.join("times.new"), serde_json::to_vec(&times)?)?;
        fs::rename(dir.join("times.new"), path)?;
    }
    Ok(times)
}
