//! The modification times that stored files get on disk.
//!
//! A digest holds no times, so a file's time is fixed and long past, and whatever a build writes is newer. Only a
//! build that inherits an earlier build's outputs needs more: see [`FileTimes`].

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::disk::{self, Nanos, SECOND};
use crate::error::Result;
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
    /// Sorted. Holds the folders above each path too, since some tools see a removal only there.
    changed: Vec<(OsString, Nanos)>,
}

impl FileTimes {
    /// For outputs of unknown origin, such as those in a folder that the user also builds in: all of the next tree is
    /// new. Layers with these times cost as much as the whole tree.
    pub fn unknown() -> Self {
        Self { last: Some(TreeId::empty()), changed: Vec::new() }
    }

    /// Notes that `tree` is built next. Save the result before the build starts.
    pub fn advance(&mut self, store: &Store, tree: TreeId) -> Result<()> {
        let changes = store.changes(self.last.unwrap_or(tree), tree)?;
        let now = self.changed.iter().map(|(_, time)| time + 1).fold(disk::now(), Nanos::max);
        let mut changed: BTreeMap<_, _> = self.changed.drain(..).collect();
        changed.extend(changes.iter().flat_map(|change| change.path.ancestors()).map(|path| (path.into(), now)));
        *self = Self { last: Some(tree), changed: changed.into_iter().collect() };
        Ok(())
    }

    /// `None` if this relative path never changed.
    pub(crate) fn of(&self, path: &Path) -> Option<Nanos> {
        let place = self.changed.binary_search_by(|(known, _)| known.as_os_str().cmp(path.as_os_str()));
        place.ok().map(|place| self.changed[place].1)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.changed.is_empty()
    }
}
