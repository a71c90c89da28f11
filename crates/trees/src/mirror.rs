//! Folders on disk that are brought to a tree by touching only what differs.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crucible_types::Digest;
use rayon::prelude::*;
use rustix::fs::FileType;
use sha2::Digest as _;

use crate::disk::{self, Dir, Held, Meta, Nanos, Stamps};
use crate::error::{At, Result};
use crate::objects::Kind;
use crate::store::Store;
use crate::times::{FileTimes, LONG_AGO, resting_time};
use crate::tree::{self, Entry, Mode, Node, TreeId};

/// In a mirror's home, the folder with the tree's files. Beside it lie its stamps.
pub(crate) const FILES: &str = "files";

/// A private, writable copy of a tree that is recycled, whatever was done to it. It shares no file with the store.
pub struct Mirror {
    pub(crate) store: Arc<Store>,
    pub(crate) home: Held,
    files: PathBuf,
    /// The tree of the last reset, and the stamps of its files then.
    pub(crate) last: Option<(TreeId, Stamps)>,
}

impl Mirror {
    /// Makes `dir` if it is missing. `None` if another mirror, in any process, has it.
    pub fn open(store: Arc<Store>, dir: &Path) -> Result<Option<Self>> {
        let home = Held::if_free(dir)?;
        let files = dir.canonicalize().at("open", dir)?.join(FILES);
        Ok(home.map(|home| Self { store, home, files, last: None }))
    }

    pub fn path(&self) -> &Path {
        &self.files
    }

    /// Leaves exactly `tree`, and whatever is at the relative paths in `keep` that the tree does not have. Nothing
    /// else may write to the folder meanwhile.
    pub fn reset(&mut self, tree: TreeId, times: &FileTimes, keep: &[PathBuf]) -> Result<()> {
        let stamps = self.last.take().map(|(_, stamps)| stamps);
        self.last = Some((tree, self.store.restore(&self.home.path, stamps, tree, times, keep)?));
        Ok(())
    }

    /// The topmost relative paths that were added, written to or removed since the last reset, sorted. A folder that
    /// the tree has counts only if it is no longer one.
    pub fn changed(&self) -> Result<Vec<PathBuf>> {
        let nothing = (TreeId::empty(), Stamps::default());
        let (tree, stamps) = self.last.as_ref().unwrap_or(&nothing);
        let pass = Pass { store: &self.store, stamps, times: &FileTimes::default(), keep: BTreeSet::new() };
        let mut changed = disk::parallel(|| pass.changed(&Dir::open(&self.files)?, *tree));
        stamps.unlearn();
        changed.iter_mut().for_each(|paths| paths.sort());
        changed
    }
}

impl Store {
    /// Brings the files in `home` to `tree`. Without `stamps`, goes by those that were saved there.
    pub(crate) fn restore(
        &self,
        home: &Path,
        stamps: Option<Stamps>,
        tree: TreeId,
        times: &FileTimes,
        keep: &[PathBuf],
    ) -> Result<Stamps> {
        let mut stamps = stamps.unwrap_or_else(|| Stamps::load(home.join("stamps")));
        let pass = Pass { store: self, stamps: &stamps, times, keep: keep.iter().map(PathBuf::as_path).collect() };
        disk::parallel(|| pass.restore(&Dir::open(home)?.claim(FILES.as_ref())?.into_root(), tree))?;
        stamps.save(disk::now()).map(|()| stamps)
    }

    /// Makes a file or link under a name that is free.
    pub(crate) fn write_leaf(&self, dir: &Dir, name: &OsStr, node: Node, mut time: Option<Nanos>) -> Result<()> {
        if node.mode == Mode::Link {
            dir.link(name, &self.objects.get(node.id)?)?;
        } else {
            let mut file = dir.create(name, node.mode.permissions())?;
            self.objects.stream(node.id, &mut |piece| {
                time.get_or_insert_with(|| resting_time(piece));
                dir.about("write", name, file.write_all(piece))
            })?;
        }
        dir.set_time(name, time.unwrap_or(LONG_AGO))
    }
}

/// The names in a folder that was restored to `tree`, or `None` if it is sure to have just the tree's.
pub(crate) fn names_if_touched(dir: &Dir, stamps: &Stamps, tree: TreeId) -> Result<Option<Vec<OsString>>> {
    let known = stamps.recall(dir.key, &dir.own_meta()?);
    if known.is_some_and(|known| known.is_settled && known.id() == tree.0) { Ok(None) } else { dir.names().map(Some) }
}

/// One walk that compares a folder with a tree.
struct Pass<'a> {
    store: &'a Store,
    stamps: &'a Stamps,
    times: &'a FileTimes,
    keep: BTreeSet<&'a Path>,
}

impl Pass<'_> {
    fn restore(&self, dir: &Dir, tree: TreeId) -> Result<()> {
        let entries = self.store.entries(tree)?;
        let time = self.times.of(&dir.relative);
        let names = names_if_touched(dir, self.stamps, tree)?;
        let mut keeps_some = false;
        if let Some(names) = &names {
            dir.clear_attributes()?;
            for name in names.iter().filter(|name| tree::find(&entries, name).is_none()) {
                keeps_some |= self.clear(dir, name)?;
            }
        }
        entries.par_iter().try_for_each(|Entry { name, node }| match node.tree() {
            Some(below) => self.restore(&dir.claim(name)?, below),
            None => self.restore_leaf(dir, name, *node, self.times.of_entry(&dir.relative, time, name)),
        })?;
        let is_on_time = dir.own_meta()?.stamp.modified == time.unwrap_or(LONG_AGO);
        if !is_on_time {
            dir.set_time(".".as_ref(), time.unwrap_or(LONG_AGO))?;
        }
        if names.is_some() || !is_on_time {
            // With something kept in it, the folder is no tree, and will be listed again.
            self.stamps.learn(dir.key, &dir.own_meta()?, if keeps_some { Digest([0; 32]) } else { tree.0 });
        }
        Ok(())
    }

    /// Removes what the tree does not have, but for what is to be kept. Whether the name stays.
    fn clear(&self, dir: &Dir, name: &OsStr) -> Result<bool> {
        let path = dir.relative.join(name);
        let is_kept = path.ancestors().any(|above| self.keep.contains(above));
        // A kept folder can also hold files that an earlier tree had, and those have stamps.
        if is_kept && self.stamps.get(dir.key.child(name)).is_none() {
            return Ok(true);
        }
        let leads_to_kept = self.keep.range(path.as_path()..).next().is_some_and(|kept| kept.starts_with(&path));
        if (is_kept || leads_to_kept) && dir.meta(name)?.is_some_and(|meta| meta.kind == FileType::Directory) {
            return self.restore(&dir.claim(name)?, TreeId::empty()).map(|()| true);
        }
        dir.remove(name).map(|()| false)
    }

    fn restore_leaf(&self, dir: &Dir, name: &OsStr, node: Node, time: Option<Nanos>) -> Result<()> {
        if let Some(meta) = dir.meta(name)? {
            let is_on_time = time.map_or(meta.stamp.modified <= LONG_AGO, |time| meta.stamp.modified == time);
            if is_on_time && self.is_intact(dir, name, &meta, node)? {
                return Ok(());
            }
            dir.remove(name)?;
        }
        self.store.write_leaf(dir, name, node, time)?;
        dir.meta(name)?.inspect(|meta| self.stamps.learn(dir.key.child(name), meta, node.id));
        Ok(())
    }

    /// Whether this is the file that was written for `node`, and nothing has happened to it since.
    fn is_intact(&self, dir: &Dir, name: &OsStr, meta: &Meta, node: Node) -> Result<bool> {
        let key = dir.key.child(name);
        let Some(known) = self.stamps.recall(key, meta) else { return Ok(false) };
        let kind = if node.mode == Mode::Link { FileType::Symlink } else { FileType::RegularFile };
        if (known.id(), meta.kind, meta.permissions) != (node.id, kind, node.mode.permissions()) {
            return Ok(false);
        }
        if !known.is_settled {
            if !holds(dir, name, node)? {
                return Ok(false);
            }
            self.stamps.learn(key, meta, node.id);
        }
        Ok(true)
    }

    fn changed(&self, dir: &Dir, tree: TreeId) -> Result<Vec<PathBuf>> {
        let entries = self.store.entries(tree)?;
        let altered = entries.par_iter().map(|Entry { name, node }| {
            let is_same = match node.tree() {
                Some(below) => match dir.enter(name)? {
                    Some(inner) => return self.changed(&inner, below),
                    None => false,
                },
                None => dir.meta(name)?.map_or(Ok(false), |meta| self.is_intact(dir, name, &meta, *node))?,
            };
            Ok(if is_same { Vec::new() } else { vec![dir.relative.join(name)] })
        });
        let mut changed = altered.collect::<Result<Vec<_>>>()?.concat();
        let names = names_if_touched(dir, self.stamps, tree)?.unwrap_or_default();
        let added = names.iter().filter(|name| tree::find(&entries, name).is_none());
        changed.extend(added.map(|name| dir.relative.join(name)));
        Ok(changed)
    }
}

/// Whether a file or link has the node's content.
fn holds(dir: &Dir, name: &OsStr, node: Node) -> Result<bool> {
    if node.mode == Mode::Link {
        return Ok(Kind::Blob.id(&dir.read_link(name)?) == node.id);
    }
    let Some((file, size)) = dir.read(name)? else { return Ok(false) };
    let mut hashed = Hashed { out: io::sink(), hasher: Kind::Blob.hasher(size) };
    dir.about("read", name, io::copy(&mut &file, &mut hashed))?;
    Ok(hashed.hasher.finalize()[..] == node.id.0)
}

/// Hashes what is written through it.
pub(crate) struct Hashed<W> {
    pub(crate) out: W,
    pub(crate) hasher: sha2::Sha256,
}

impl<W: Write> Write for Hashed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write(bytes).inspect(|&written| self.hasher.update(&bytes[..written]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
