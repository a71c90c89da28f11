//! The folder in which an agent, or any command that is not trusted, edits a tree.

mod git_dir;
mod git_files;
mod ignores;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::FileType;

use self::ignores::{Ignores, Outer};
use crate::disk::{self, Dir, Meta, Stamps};
use crate::error::{Error, Result};
use crate::git::Repo;
use crate::mirror::{FILES, Mirror, names_if_touched};
use crate::scan::{Scan, descend};
use crate::store::Store;
use crate::times::FileTimes;
use crate::tree::{self, TreeId};

/// A recycled copy of a tree, with a git repository whose only commit is that tree.
///
/// The repository is for the agent alone: it is written without running git, and never read.
pub struct Workspace {
    mirror: Mirror,
    outer: Vec<Outer>,
}

impl Workspace {
    /// Makes `dir` if it is missing, and has it alone until dropped. Show the agent only [`Self::path`].
    pub fn open(store: Arc<Store>, dir: &Path) -> Result<Self> {
        let mirror = Mirror::open(store, dir)?.ok_or_else(|| Error::Busy { dir: dir.to_owned() })?;
        Ok(Self { mirror, outer: Vec::new() })
    }

    pub fn path(&self) -> &Path {
        self.mirror.path()
    }

    /// Also ignores what `repo` does by rules that lie outside the candidate's folder.
    pub fn ignore_as(&mut self, repo: &Repo) {
        self.outer = Outer::of(repo);
    }

    /// Leaves the tree, a fresh repository, and nothing else.
    pub fn reset(&mut self, tree: TreeId) -> Result<()> {
        self.mirror.reset(tree, &FileTimes::default(), &[PathBuf::from(".git")])?;
        let Mirror { store, home, last, .. } = &self.mirror;
        last.iter().try_for_each(|(_, stamps)| git_dir::write(store, &home.path, tree, stamps))
    }

    /// The files as they are now, but for new ones that a `.gitignore` covers and new `__pycache__` folders. Nothing
    /// may write meanwhile.
    pub fn capture(&self) -> Result<TreeId> {
        let Mirror { store, home, last, .. } = &self.mirror;
        let nothing = (TreeId::empty(), Stamps::default());
        let (tree, stamps) = last.as_ref().unwrap_or(&nothing);
        store.objects.pack.refresh()?;
        let scan = Scan { store, stamps, excluded: &[] };
        let root = Dir::open(&home.path)?.claim(FILES.as_ref())?.into_root();
        let captured = disk::parallel(|| capture(&scan, &root, *tree, &Ignores::Outside(&self.outer)));
        stamps.unlearn();
        captured.and_then(|tree| store.require(tree).map(|()| tree))
    }
}

/// Reads a folder that was reset to `tracked`.
fn capture(scan: &Scan, dir: &Dir, tracked: TreeId, above: &Ignores) -> Result<TreeId> {
    let entries = scan.store.entries(tracked)?;
    let ignores = above.within(dir);
    let names = match names_if_touched(dir, scan.stamps, tracked)? {
        Some(names) => names,
        None => entries.iter().map(|entry| entry.name.clone()).collect(),
    };
    scan.named(dir, names, |name, meta| {
        let was = tree::find(&entries, name);
        let is_folder = meta.kind == FileType::Directory;
        let is_tracked = was.is_some_and(|node| node.is_leaf() != is_folder);
        // Python would take what it compiled here for any later source of the same size, since times are fixed.
        if !is_tracked && (name == "__pycache__" || ignores.cover(&dir.relative.join(name), is_folder)) {
            return Ok(None);
        }
        make_readable(dir, name, meta)?;
        if is_folder {
            descend(dir, name, |below| capture(scan, below, TreeId::under(was), &ignores))
        } else {
            scan.leaf(dir, name, meta)
        }
    })
}

/// An agent can take away our permissions, and we can take them back.
fn make_readable(dir: &Dir, name: &OsStr, meta: &Meta) -> Result<()> {
    let needed = match meta.kind {
        FileType::Directory => 0o500,
        FileType::RegularFile => 0o400,
        _ => 0,
    };
    if meta.permissions & needed == needed { Ok(()) } else { dir.set_permissions(name, meta.permissions | needed) }
}
