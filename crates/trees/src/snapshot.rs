//! Snapshots of the user's folders as they are now.

use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::FileType;

use crate::disk::{self, Dir, Meta, Stamps};
use crate::edit::names;
use crate::error::{At, Error, Result};
use crate::git;
use crate::scan::{Scan, descend};
use crate::store::Store;
use crate::tree::{self, Node, TreeId};

impl Store {
    /// The files under `root`: in a git repository those that are tracked or not ignored, and elsewhere all. The
    /// same goes for each submodule and nested repository. Paths in `exclude` are absolute, and need not exist.
    pub fn snapshot(&self, root: &Path, exclude: &[PathBuf]) -> Result<TreeId> {
        Ok(self.review(root, self.sources(root, exclude)?))
    }

    fn sources(&self, root: &Path, exclude: &[PathBuf]) -> Result<TreeId> {
        self.scan(root, "source", exclude, |scan, dir| scan.source(dir))
    }

    /// Every file under `dir` but those in `__pycache__` and `.git`.
    ///
    /// A link that leads out of the folder is replaced by what it leads to, so that the tree holds all that can be
    /// read through it. If that is nothing, the link is left out.
    pub fn snapshot_folder(&self, dir: &Path) -> Result<TreeId> {
        Ok(self.review(dir, self.scan(dir, "whole", &[], |scan, dir| scan.self_contained(dir, 0, &[]))?))
    }

    /// `onto`, with these files or folders, relative to `root`, as they are on disk now. A path that is named here
    /// counts even if git ignores it.
    pub fn graft_live(&self, onto: TreeId, root: &Path, paths: &[PathBuf]) -> Result<TreeId> {
        let scan = Scan { store: self, stamps: &Stamps::default(), excluded: &[] };
        let mut edits = Vec::new();
        for path in paths {
            let names = names(path)?;
            let full = names.iter().fold(root.to_owned(), |full, name| full.join(name));
            let node = match (full.symlink_metadata(), full.parent().zip(names.last())) {
                (Err(error), _) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => None,
                (Ok(found), Some((parent, name))) if !found.is_dir() => scan.leaf_in(parent, name)?,
                _ => self.sources(&full, &[])?.node(),
            };
            edits.push((names, node));
        }
        self.edit(onto, edits)
    }

    fn scan(
        &self,
        root: &Path,
        purpose: &str,
        exclude: &[PathBuf],
        read: impl FnOnce(&Scan, &Dir) -> Result<TreeId> + Send,
    ) -> Result<TreeId> {
        let root = root.canonicalize().at("open", root)?;
        let excluded = self.exclusions(exclude);
        let started = disk::now();
        self.objects.pack.refresh()?;
        let mut stamps = Stamps::load(self.memo(&[purpose.as_bytes(), root.as_os_str().as_bytes()].concat())?);
        let scan = Scan { store: self, stamps: &stamps, excluded: &excluded };
        let tree = disk::parallel(|| read(&scan, &Dir::open(&root)?))?;
        stamps.save(started).map(|()| tree)
    }

    /// The store itself, and each path as a walk that follows no link meets it. For a link, its target too.
    pub(crate) fn exclusions(&self, exclude: &[PathBuf]) -> Vec<PathBuf> {
        fn through_parent(path: &Path) -> Option<PathBuf> {
            let parent = path.parent()?;
            Some(parent.canonicalize().ok().or_else(|| through_parent(parent))?.join(path.file_name()?))
        }
        let forms = exclude.iter().flat_map(|path| [through_parent(path), path.canonicalize().ok()]);
        forms.flatten().chain([self.dir.clone()]).collect()
    }
}

impl Scan<'_> {
    fn source(&self, dir: &Dir) -> Result<TreeId> {
        let Some(top) = git::top_above(&dir.path) else { return self.plain(dir) };
        let (listing, complained) = git::list_files(&dir.path)?;
        if listing.is_empty() && git::is_ignored(top, &dir.path)? {
            return self.plain(dir);
        }
        if complained {
            self.require_readable(&dir.path)?;
        }
        // Git ends the name of a nested repository with a slash.
        let mut paths: Vec<_> = git::fields(&listing).map(|path| path.strip_suffix(b"/").unwrap_or(path)).collect();
        paths.sort();
        self.listed(dir, &paths, 0)
    }

    /// Git only warns of a folder that it cannot open, and lists the rest. This fails on one that is not ignored.
    fn require_readable(&self, root: &Path) -> Result<()> {
        let mut level = vec![PathBuf::from(".")];
        while !level.is_empty() {
            let mut below = Vec::new();
            for relative in level {
                let dir: PathBuf = root.join(&relative).components().collect();
                for entry in dir.read_dir().at("open", &dir)?.flatten() {
                    let (path, name) = (entry.path(), entry.file_name());
                    let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
                    if is_folder && tree::is_allowed(&name) && !self.excluded.contains(&path) && !git::is_top(&path) {
                        below.push(relative.join(name));
                    }
                }
            }
            level = git::unignored(root, below)?;
        }
        Ok(())
    }

    pub(crate) fn plain(&self, dir: &Dir) -> Result<TreeId> {
        self.named(dir, dir.names()?, |name, meta| match meta.kind {
            FileType::Directory => {
                descend(
                    dir,
                    name,
                    |below| if git::is_top(&below.path) { self.source(below) } else { self.plain(below) },
                )
            }
            _ => self.leaf(dir, name, meta),
        })
    }

    /// Reads the sorted `paths`, whose first `skip` bytes lead to `dir`.
    fn listed(&self, dir: &Dir, mut paths: &[&[u8]], skip: usize) -> Result<TreeId> {
        let mut items = Vec::<(OsString, Option<&[&[u8]]>)>::new();
        while let Some(first) = paths.first() {
            let slash = first[skip..].iter().position(|&byte| byte == b'/').map(|place| skip + place);
            let count = slash.map_or(1, |slash| paths.partition_point(|path| path.starts_with(&first[..=slash])));
            let name = OsStr::from_bytes(&first[skip..slash.unwrap_or(first.len())]);
            items.push((name.to_owned(), slash.map(|_| &paths[..count])));
            paths = &paths[count..];
        }
        self.folder(dir, items, |name, beneath| match beneath {
            Some(paths) => descend(dir, name, |below| self.listed(below, paths, skip + name.len() + 1)),
            None => match dir.meta(name)? {
                Some(Meta { kind: FileType::Directory, .. }) => descend(dir, name, |below| self.opaque(below)),
                Some(meta) => self.leaf(dir, name, &meta),
                None => Ok(None),
            },
        })
    }

    /// Reads a folder that git lists as one thing: a repository, a submodule that has lost its `.git`, or one that
    /// took the place of a tracked file. Git lists the files of the last kind as well.
    fn opaque(&self, dir: &Dir) -> Result<TreeId> {
        if git::is_top(&dir.path) {
            self.source(dir)
        } else if dir.names()?.is_empty() {
            if dir.path.ancestors().any(|above| above.join(".gitmodules").exists()) {
                self.store.warn_of_submodule(&dir.path);
            }
            Ok(TreeId::empty())
        } else if git::is_submodule(&dir.path)? {
            self.plain(dir)
        } else {
            Ok(TreeId::empty())
        }
    }

    /// `dir` lies `depth` folders below where the walk began or last followed a link. `followed` holds the links.
    fn self_contained(&self, dir: &Dir, depth: usize, followed: &[PathBuf]) -> Result<TreeId> {
        self.named(dir, dir.names()?, |name, meta| match meta.kind {
            _ if name == "__pycache__" => Ok(None),
            FileType::Directory => descend(dir, name, |below| self.self_contained(below, depth + 1, followed)),
            FileType::Symlink if !stays_inside(&dir.read_link(name)?, depth) => self.follow(dir, name, followed),
            _ => self.leaf(dir, name, meta),
        })
    }

    fn follow(&self, dir: &Dir, name: &OsStr, followed: &[PathBuf]) -> Result<Option<Node>> {
        let link = dir.path.join(name);
        let target = match link.canonicalize() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            found => found.at("follow", &link)?,
        };
        let followed = [followed, std::slice::from_ref(&link)].concat();
        match target.parent().zip(target.file_name()) {
            _ if followed.iter().any(|earlier| earlier.starts_with(&target)) => Err(Error::LinkLoop { path: link }),
            Some((parent, file)) if !target.is_dir() => {
                let parent = dir.detour(name, parent)?;
                parent.meta(file)?.map_or(Ok(None), |meta| self.leaf(&parent, file, &meta))
            }
            _ => self.self_contained(&dir.detour(name, &target)?, 0, &followed).map(TreeId::node),
        }
    }

    pub(crate) fn leaf_in(&self, parent: &Path, name: &OsStr) -> Result<Option<Node>> {
        let dir = Dir::open(parent)?;
        dir.meta(name)?.map_or(Ok(None), |meta| self.leaf(&dir, name, &meta))
    }
}

/// Whether a link's target is sure to lie no more than `depth` folders up. After a name, `..` could go anywhere.
fn stays_inside(target: &[u8], depth: usize) -> bool {
    let parts = || Path::new(OsStr::from_bytes(target)).components().filter(|part| *part != Component::CurDir);
    let ups = parts().take_while(|part| *part == Component::ParentDir).count();
    ups <= depth && parts().skip(ups).all(|part| matches!(part, Component::Normal(_)))
}
