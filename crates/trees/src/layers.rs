//! Trees on disk for jobs to read, shared by all of them.
//!
//! The store keeps small pools of folders. One that nobody holds is rolled forward to the next tree in place, so the
//! disk holds one copy however many candidates pass through. While it is held, another tree is a delta on top of it.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use crucible_types::{Digest, guard};

use crate::disk::{Dir, Held, Scratch, remove_all};
use crate::error::{At, Result};
use crate::mirror::FILES;
use crate::store::Store;
use crate::times::{FileTimes, LONG_AGO};
use crate::tree::{self, TreeId};

const BASES: &str = "bases";
const FOLDERS: &str = "folders";
/// In a pool's slot, the id of the tree that it holds, or zeros while it changes.
const LABEL: &str = "tree";

/// A folder that holds a tree for as long as this lives. It is shared: give it to jobs read-only.
pub struct Folder {
    files: PathBuf,
    tree: TreeId,
    _slot: Held,
}

impl Folder {
    pub fn path(&self) -> &Path {
        &self.files
    }

    fn share(slot: &Path, tree: TreeId) -> Result<Self> {
        Ok(Self { files: slot.join(FILES), tree, _slot: Held::shared(slot)? })
    }
}

/// The lower folders of an overlay that shows a tree, for as long as this lives. Drop it when no job uses them.
pub struct Layers {
    delta: Option<(PathBuf, Scratch)>,
    base: Folder,
}

impl Layers {
    /// One or two, the topmost first.
    pub fn dirs(&self) -> Vec<&Path> {
        self.delta.iter().map(|(files, _)| files.as_path()).chain([self.base.path()]).collect()
    }
}

/// How a difference between trees is written.
#[derive(Clone, Copy, PartialEq)]
enum Onto {
    /// A folder that holds the first tree.
    Base,
    /// An empty folder that will lie above one.
    Delta,
}

impl Store {
    /// The tree as one folder. It is compared with the tree, and repaired, whenever nobody else holds it.
    pub fn folder(&self, tree: TreeId) -> Result<Folder> {
        self.take_slot(FOLDERS, tree, false)
    }

    /// The tree as lower folders for an overlay, at a cost that follows its difference from the last one.
    pub fn layers(&self, tree: TreeId, times: &FileTimes) -> Result<Layers> {
        let mut accept_other = true;
        loop {
            let base = self.take_slot(BASES, tree, accept_other)?;
            if base.tree == tree && times.is_empty() {
                return Ok(Layers { delta: None, base });
            }
            let scratch = Scratch::new(&self.subfolder("tmp")?)?;
            let delta = Dir::open(scratch.path())?.claim(FILES.as_ref())?.into_root();
            if self.lay(&delta, Onto::Delta, base.tree, tree, times)? {
                return Ok(Layers { delta: Some((delta.path, scratch)), base });
            }
            // This file system has no whiteouts. Over a base with the same tree, none is needed.
            accept_other = false;
        }
    }

    /// A slot with the tree. If all slots are held with other trees, one of those will do with `accept_other`.
    fn take_slot(&self, pool: &str, tree: TreeId, accept_other: bool) -> Result<Folder> {
        let turn = Held::alone(&self.dir.join(pool))?;
        let names = Dir::open(&turn.path)?.names()?;
        let mut slots: Vec<_> =
            names.iter().map(|name| turn.path.join(name)).map(|slot| (label(&slot), slot)).collect();
        slots.sort_by_key(|(held, slot)| (*held != Some(tree), slot.clone()));
        for (held, slot) in &slots {
            let is_free = Held::if_free(slot)?.is_some();
            if is_free {
                self.bring(slot, *held, tree, pool == BASES)?;
            }
            if is_free || *held == Some(tree) {
                return Folder::share(slot, tree);
            }
        }
        if let Some((Some(other), slot)) = slots.iter().find(|(held, _)| accept_other && held.is_some()) {
            return Folder::share(slot, *other);
        }
        let number = (0..).map(|number: usize| number.to_string()).find(|number| !names.contains(&number.into()));
        let slot = self.subfolder(&format!("{pool}/{}", number.unwrap_or_default()))?;
        self.bring(&slot, None, tree, pool == BASES)?;
        Folder::share(&slot, tree)
    }

    /// No job can reach a base but through an overlay, so one inspection in each process is enough for it.
    fn bring(&self, slot: &Path, held: Option<TreeId>, tree: TreeId, is_base: bool) -> Result<()> {
        let trusted = held.filter(|_| is_base && guard(&self.inspected).contains(slot));
        if trusted == Some(tree) {
            return Ok(());
        }
        set_label(slot, [0; 32])?;
        let times = FileTimes::default();
        let roll = |from| self.lay(&Dir::open(&slot.join(FILES))?, Onto::Base, from, tree, &times);
        if trusted.is_none_or(|from| roll(from).is_err()) {
            self.restore(slot, None, tree, &times, &[])?;
            guard(&self.inspected).insert(slot.to_owned());
        }
        set_label(slot, tree.0.0)
    }

    /// Writes what differs between two trees, and what has a time of its own. False if a whiteout is not allowed.
    fn lay(&self, dir: &Dir, onto: Onto, from: TreeId, to: TreeId, times: &FileTimes) -> Result<bool> {
        let time = times.of(&dir.relative);
        for (name, old, new) in tree::pairs(&self.entries(from)?, &self.entries(to)?) {
            let time = time.and_then(|_| times.of(&dir.relative.join(name)));
            let is_done = match new {
                _ if old == new && time.is_none() => true,
                None if onto == Onto::Delta => dir.whiteout(name)?,
                None => dir.remove(name).map(|()| true)?,
                Some(node) => match node.tree() {
                    Some(below) => self.lay(&dir.claim(name)?, onto, TreeId::under(old), below, times)?,
                    None => dir.remove(name).and_then(|()| self.write_leaf(dir, name, node, time)).map(|()| true)?,
                },
            };
            if !is_done {
                return Ok(false);
            }
        }
        dir.set_time(".".as_ref(), time.unwrap_or(LONG_AGO)).map(|()| true)
    }

    /// Removes the folders that were made from the store and are not in use, and what an unfinished snapshot left
    /// at the end of the pack. Returns the bytes freed. Every digest stays whole.
    pub fn gc(&self) -> Result<u64> {
        let mut freed = if self.has_handled_trees() { 0 } else { self.objects.pack.trim()? };
        for pool in [BASES, FOLDERS, "tmp"] {
            let turn = Held::alone(&self.dir.join(pool))?;
            for name in Dir::open(&turn.path)?.names()? {
                if let Some(unused) = Held::if_free(&turn.path.join(name))? {
                    freed += disk_usage(&unused.path);
                    // The label goes first, so that a removal that is cut short leaves nothing to be trusted.
                    let removed = remove_all(&unused.path.join(LABEL)).and_then(|()| remove_all(&unused.path));
                    removed.at("remove", &unused.path)?;
                }
            }
        }
        Ok(freed)
    }
}

fn label(slot: &Path) -> Option<TreeId> {
    let id: [u8; 32] = fs::read(slot.join(LABEL)).ok()?.try_into().ok()?;
    (id != [0; 32] && slot.join(FILES).is_dir()).then_some(TreeId(Digest(id)))
}

fn set_label(slot: &Path, id: [u8; 32]) -> Result<()> {
    let path = slot.join(LABEL);
    let file = File::options().write(true).create(true).truncate(false).open(&path);
    file.and_then(|file| file.write_all_at(&id, 0)).at("write", &path)
}

/// Counts what can be read.
fn disk_usage(path: &Path) -> u64 {
    let Ok(found) = path.symlink_metadata() else { return 0 };
    let entries = found.is_dir().then(|| fs::read_dir(path).ok()).flatten().into_iter().flatten().flatten();
    found.blocks() * 512 + entries.map(|entry| disk_usage(&entry.path())).sum::<u64>()
}
