//! Trees on disk for jobs to read, shared by all of them.
//!
//! The store keeps small pools of folders. One that nobody holds is rolled forward to the next tree in place, so the
//! disk holds one copy however many candidates pass through. While it is held, another tree is a delta on top of it.
//! Each part of a tree that tasks ask for has a pool of its own, since rolling from the whole to a part would cost the whole.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use crucible_types::{Digest, Id, guard};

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
/// In a pool's slot, the times of its files. Without it they all have their resting times.
const TIMES: &str = "times.json";
/// A tree that differs in more files from every base that is held gets a base of its own.
const MAX_DELTA_FILES: usize = 256;

/// A folder that holds a tree for as long as this lives. It is shared: give it to jobs read-only.
pub struct Folder {
    files: PathBuf,
    tree: TreeId,
    times: FileTimes,
    _slot: Held,
}

impl Folder {
    pub fn path(&self) -> &Path {
        &self.files
    }

    fn share(slot: &Path, tree: TreeId, times: FileTimes) -> Result<Self> {
        Ok(Self { files: slot.join(FILES), tree, times, _slot: Held::shared(slot)? })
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

/// A tree as it lies on disk.
#[derive(Clone, Copy)]
struct Timed<'a> {
    tree: TreeId,
    times: &'a FileTimes,
}

impl Timed<'_> {
    fn is(self, other: Timed) -> bool {
        self.tree == other.tree && self.times.agrees_with(other.times)
    }
}

impl Store {
    /// The tree as one folder. It is compared with the tree, and repaired, whenever nobody else holds it.
    pub fn folder(&self, tree: TreeId) -> Result<Folder> {
        self.folder_of_part(None, tree)
    }

    /// Like [`Self::folder`], for a tree that holds these paths of a larger one.
    pub fn folder_of_part(&self, paths: Option<&[String]>, tree: TreeId) -> Result<Folder> {
        self.take_slot(&pool_name(FOLDERS, paths), Timed { tree, times: &FileTimes::default() }, false)
    }

    /// The tree as lower folders for an overlay, at a cost that follows its difference from the last one.
    pub fn layers(&self, tree: TreeId, times: &FileTimes) -> Result<Layers> {
        self.layers_of_part(None, tree, times)
    }

    /// Like [`Self::layers`], for a tree that holds these paths of a larger one.
    pub fn layers_of_part(&self, paths: Option<&[String]>, tree: TreeId, times: &FileTimes) -> Result<Layers> {
        let (pool, wanted) = (pool_name(BASES, paths), Timed { tree, times });
        let mut accept_other = true;
        loop {
            let base = self.take_slot(&pool, wanted, accept_other)?;
            let below = Timed { tree: base.tree, times: &base.times };
            if below.is(wanted) {
                return Ok(Layers { delta: None, base });
            }
            let scratch = Scratch::new(&self.subfolder("tmp")?)?;
            let delta = Dir::open(scratch.path())?.claim(FILES.as_ref())?.into_root();
            if self.lay(&delta, Onto::Delta, below, wanted)? {
                return Ok(Layers { delta: Some((delta.path, scratch)), base });
            }
            // This file system has no whiteouts. Over a base with the same tree, none is needed.
            accept_other = false;
        }
    }

    /// A slot with the tree, whose times may be others if it is held already. If all slots are held with other trees,
    /// the nearest will do with `accept_other`.
    fn take_slot(&self, pool: &str, wanted: Timed, accept_other: bool) -> Result<Folder> {
        let turn = Held::alone(&self.dir.join(pool))?;
        let names = Dir::open(&turn.path)?.names()?;
        let mut slots: Vec<_> =
            names.iter().map(|name| turn.path.join(name)).map(|slot| (label(&slot), slot)).collect();
        slots.sort_by_key(|(held, slot)| (*held != Some(wanted.tree), slot.clone()));
        let bring = |slot: &Path, held| {
            self.bring(slot, held, wanted, pool.starts_with(BASES))?;
            Folder::share(slot, wanted.tree, wanted.times.clone())
        };
        for (held, slot) in &slots {
            let is_free = Held::if_free(slot)?.is_some();
            if is_free {
                return bring(slot, *held);
            }
            if *held == Some(wanted.tree) {
                return Folder::share(slot, wanted.tree, times_in(slot));
            }
        }
        let others = slots.iter().filter(|_| accept_other).filter_map(|(held, slot)| {
            let distance = self.changes((*held)?, wanted.tree).ok()?.len();
            (distance <= MAX_DELTA_FILES).then_some((distance, (*held)?, slot))
        });
        if let Some((_, other, slot)) = others.min() {
            return Folder::share(slot, other, times_in(slot));
        }
        let number = (0..).map(|number: usize| number.to_string()).find(|number| !names.contains(&number.into()));
        bring(&self.subfolder(&format!("{pool}/{}", number.unwrap_or_default()))?, None)
    }

    /// No job can reach a base but through an overlay, so one inspection in each process is enough for it.
    fn bring(&self, slot: &Path, held: Option<TreeId>, wanted: Timed, is_base: bool) -> Result<()> {
        let old_times = times_in(slot);
        let trusted = held.filter(|_| is_base && guard(&self.inspected).contains(slot));
        let trusted = trusted.map(|tree| Timed { tree, times: &old_times });
        if trusted.is_some_and(|held| held.is(wanted)) {
            return Ok(());
        }
        set_label(slot, [0; 32])?;
        let roll = |from| self.lay(&Dir::open(&slot.join(FILES))?, Onto::Base, from, wanted);
        if trusted.is_none_or(|from| roll(from).is_err()) {
            self.restore(slot, None, wanted.tree, wanted.times, &[])?;
            guard(&self.inspected).insert(slot.to_owned());
        }
        if !old_times.agrees_with(wanted.times) {
            let (path, json) = (slot.join(TIMES), serde_json::to_vec(wanted.times).expect("times are plain data"));
            // Some file systems sync a file that is written over, so the old one goes first.
            remove_all(&path).and_then(|()| fs::write(&path, json)).at("write", &path)?;
        }
        set_label(slot, wanted.tree.0.0)
    }

    /// Writes what differs between two trees, in content or in time. False if a whiteout is not allowed.
    fn lay(&self, dir: &Dir, onto: Onto, from: Timed, to: Timed) -> Result<bool> {
        let [old_time, new_time] = [from, to].map(|side| side.times.of(&dir.relative));
        let same_floor = from.times.has_floor_of(to.times);
        for (name, old, new) in tree::pairs(&self.entries(from.tree)?, &self.entries(to.tree)?) {
            let time = to.times.of_entry(&dir.relative, new_time, name);
            // A folder has the time of the latest change in it, so equal times vouch for all that is beneath.
            let is_same = old == new && same_floor && time == from.times.of_entry(&dir.relative, old_time, name);
            let is_done = match new {
                _ if is_same => true,
                None if onto == Onto::Delta => dir.whiteout(name)?,
                None => dir.remove(name).map(|()| true)?,
                Some(node) => match node.tree() {
                    Some(tree) => {
                        let from = Timed { tree: TreeId::under(old), ..from };
                        self.lay(&dir.claim(name)?, onto, from, Timed { tree, ..to })?
                    }
                    None => dir.remove(name).and_then(|()| self.write_leaf(dir, name, node, time)).map(|()| true)?,
                },
            };
            if !is_done {
                return Ok(false);
            }
        }
        dir.set_time(".".as_ref(), new_time.unwrap_or(LONG_AGO)).map(|()| true)
    }

    /// Removes the folders that were made from the store and are not in use, and what an unfinished snapshot left
    /// at the end of the pack. Returns the bytes freed. Every digest stays whole.
    pub fn gc(&self) -> Result<u64> {
        let mut freed = if self.has_handled_trees() { 0 } else { self.objects.pack.trim()? };
        let is_pool = |name: &str| name.starts_with(BASES) || name.starts_with(FOLDERS) || name == "tmp";
        for pool in Dir::open(&self.dir)?.names()?.iter().filter(|name| name.to_str().is_some_and(is_pool)) {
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

fn pool_name(kind: &str, paths: Option<&[String]>) -> String {
    paths.map_or_else(|| kind.to_owned(), |paths| format!("{kind}-{}", Id::derived(&paths)))
}

fn times_in(slot: &Path) -> FileTimes {
    fs::read(slot.join(TIMES)).ok().and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default()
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
