//! Reads files and folders into the store. Which of them is for its callers to say.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use crucible_types::Digest;
use rayon::prelude::*;
use rustix::fs::FileType;

use crate::disk::{Dir, Meta, Stamps};
use crate::error::Result;
use crate::objects::Kind;
use crate::store::Store;
use crate::tree::{self, Entry, Mode, Node, TreeId};

pub(crate) struct Scan<'a> {
    pub(crate) store: &'a Store,
    pub(crate) stamps: &'a Stamps,
    /// Absolute, with no link on the way.
    pub(crate) excluded: &'a [PathBuf],
}

impl Scan<'_> {
    /// Stores a folder with what `read` makes of each name that a tree may have and that is not excluded.
    pub(crate) fn folder<T: Send>(
        &self,
        dir: &Dir,
        items: Vec<(OsString, T)>,
        read: impl Fn(&OsStr, T) -> Result<Option<Node>> + Sync,
    ) -> Result<TreeId> {
        let here = self.excluded.iter().filter(|path| path.parent() == Some(&dir.path));
        let excluded: Vec<_> = here.filter_map(|path| path.file_name()).collect();
        let entries = items
            .into_par_iter()
            .filter(|(name, _)| tree::is_allowed(name) && !excluded.contains(&name.as_os_str()))
            .filter_map(|(name, item)| read(&name, item).map(|node| Some(Entry { name, node: node? })).transpose());
        self.store.put_entries(entries.collect::<Result<_>>()?)
    }

    /// As [`Self::folder`], for each of these names that exists.
    pub(crate) fn named(
        &self,
        dir: &Dir,
        names: Vec<OsString>,
        read: impl Fn(&OsStr, &Meta) -> Result<Option<Node>> + Sync,
    ) -> Result<TreeId> {
        let items = names.into_iter().map(|name| (name, ())).collect();
        self.folder(dir, items, |name, ()| dir.meta(name)?.map_or(Ok(None), |meta| read(name, &meta)))
    }

    /// `None` for anything but a file or a link.
    pub(crate) fn leaf(&self, dir: &Dir, name: &OsStr, meta: &Meta) -> Result<Option<Node>> {
        let mode = match meta.kind {
            FileType::Symlink => Mode::Link,
            FileType::RegularFile if meta.permissions & 0o100 != 0 => Mode::Executable,
            FileType::RegularFile => Mode::File,
            _ => return Ok(None),
        };
        let key = dir.key.child(name);
        let known = self.stamps.recall(key, meta).filter(|known| known.is_settled).map(|known| known.id());
        if let Some(id) = known.filter(|id| self.store.objects.has(*id)) {
            return Ok(Some(Node { mode, id }));
        }
        let id = self.store.put_leaf(dir, name, mode)?;
        Ok(id.inspect(|id| self.stamps.learn(key, meta, *id)).map(|id| Node { mode, id }))
    }
}

impl Store {
    /// `None` if the file has gone.
    fn put_leaf(&self, dir: &Dir, name: &OsStr, mode: Mode) -> Result<Option<Digest>> {
        if mode == Mode::Link {
            return self.objects.put(Kind::Blob, &dir.read_link(name)?).map(Some);
        }
        dir.read(name)?.map(|(file, size)| self.objects.put_file(file, size, &dir.path.join(name))).transpose()
    }
}

/// What `read` makes of the folder `name`, unless that has gone.
pub(crate) fn descend(dir: &Dir, name: &OsStr, read: impl FnOnce(&Dir) -> Result<TreeId>) -> Result<Option<Node>> {
    dir.enter(name)?.map_or(Ok(None), |below| read(&below).map(TreeId::node))
}
