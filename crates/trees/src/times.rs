//! The modification times that stored files get on disk.
//!
//! A digest holds no times, so a file's time is fixed and long past, and whatever a build writes is newer. Only a
//! build that inherits an earlier build's outputs needs more: see [`FileTimes`].

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::disk::{self, Nanos, SECOND};
use crate::objects::is_binary;
use crate::store::Store;
use crate::tree::TreeId;

/// The time of text files, links and folders: 2 January 2000.
pub(crate) const LONG_AGO: Nanos = 946_771_200 * SECOND;

/// The time of a file that starts with these bytes. A binary file is a day older than the sources, so that `make`
/// never takes a stale object file or program that lay in the user's folder for one that is up to date.
pub(crate) fn resting_time(start: &[u8]) -> Nanos {
    if is_binary(start) { LONG_AGO - 86_400 * SECOND } else { LONG_AGO }
}

/// When each path last changed in the succession of trees that one compiler cache has seen.
///
/// A path that changes, even back to what it once held, is newer than all that earlier builds left, and one that does
/// not keeps its time. That holds even if a build failed half way. The default has seen no tree and suits an empty
/// cache, or none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FileTimes {
    last: Option<TreeId>,
    /// The time of every path that has not changed since, if the outputs were once of unknown origin.
    floor: Option<Nanos>,
    /// Holds the folders above each path too, since some tools see a removal only there. Paths that are not UTF-8 may
    /// share an entry, which only makes a file look new more often.
    changed: BTreeMap<String, Nanos>,
}

impl FileTimes {
    /// For outputs of unknown origin, such as those in a folder that the user also builds in: all of the next tree is
    /// new.
    pub fn unknown() -> Self {
        Self { last: Some(TreeId::empty()), ..Self::default() }
    }

    /// Whether [`Self::advance`] would change nothing.
    pub fn is_at(&self, tree: TreeId) -> bool {
        self.last == Some(tree)
    }

    /// Notes that `tree` is built next. What differs becomes newer than `newest_output`, whatever the clock says. Save
    /// the result before the build starts.
    pub fn advance(&mut self, store: &Store, tree: TreeId, newest_output: SystemTime) {
        let Some(last) = self.last.replace(tree).filter(|last| *last != tree) else { return };
        let newest_output = newest_output.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let newest_output = Nanos::try_from(newest_output.as_nanos()).unwrap_or(Nanos::MAX);
        // The top folder has the time of the latest change.
        let newest = self.of(Path::new("")).unwrap_or(0).max(newest_output);
        let time = disk::now().max(newest.saturating_add(1));
        // If the store has lost the last tree, any file may differ from it.
        let changes = if last == TreeId::empty() { None } else { store.changes(last, tree).ok() };
        match changes {
            Some(changes) => {
                let paths = changes.iter().flat_map(|change| change.path.ancestors());
                self.changed.extend(paths.map(|path| (path.to_string_lossy().into_owned(), time)));
            }
            None => (self.floor, self.changed) = (Some(time), BTreeMap::new()),
        }
    }

    /// `None` if this relative path has its resting time.
    pub(crate) fn of(&self, path: &Path) -> Option<Nanos> {
        self.changed.get(&*path.to_string_lossy()).copied().or(self.floor)
    }

    /// The time of an entry of `folder`, whose own time is given. Nothing has changed in a folder that has not.
    pub(crate) fn of_entry(&self, folder: &Path, folder_time: Option<Nanos>, name: &OsStr) -> Option<Nanos> {
        if folder_time == self.floor { self.floor } else { self.of(&folder.join(name)) }
    }

    pub(crate) fn has_floor_of(&self, other: &Self) -> bool {
        self.floor == other.floor
    }

    /// Whether every path has the same time in both.
    pub(crate) fn agrees_with(&self, other: &Self) -> bool {
        self.has_floor_of(other) && self.changed == other.changed
    }
}
