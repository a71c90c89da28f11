//! Private views made of recycled copies, for where there are no overlays.
//!
//! A build runs on a *stage*, a copy with a fixed path, and only what it changed is kept. A task gets its own copy of
//! the sources with that laid over it. Paths that the build wrote down lead to the stage, so while the task runs the
//! stage holds the same candidate, read-only.

use std::fs;
use std::io;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crucible_manifest::Recipe;
use crucible_sandbox::Access;
use crucible_trees::{FileTimes, Mirror, Store, TreeId, remove_all};
use crucible_types::{Digest, Id};

use crate::area::{self, lock_of};
use crate::built::Built;
use crate::cache;
use crate::copy::{self, Recycler, beneath, look};
use crate::grants::{Grant, Kind};
use crate::ground::Ground;
use crate::layout::{self, Layout};
use crate::lock::{Hold, Lock, try_lock};
use crate::ready::Part;
use crate::site::Paths;

/// In a build's folder, a slot and a stage alike.
const TREE: &str = "tree";
pub(crate) const HOME: &str = "home";
/// Each open mirror takes a file descriptor.
const MAX_OPEN_MIRRORS: usize = 8;

/// Adds links to the user's toolchains to a private home. With the network, package caches start empty instead.
pub(crate) fn furnish_home(home: &Path, paths: &Paths, grants: &[Grant], network: bool) -> io::Result<()> {
    let is_of_use = |grant: &Grant| grant.kind != Kind::Cache && !(grant.kind == Kind::Packages && network);
    let links = layout::in_home(paths, grants).into_iter().filter(|(_, grant)| is_of_use(grant));
    links.into_iter().try_for_each(|(name, grant)| link_if_free(home, &name, &grant.path))
}

fn link_if_free(root: &Path, name: &Path, target: &Path) -> io::Result<()> {
    match beneath(root, name, true)? {
        Some(link) if look(&link)?.is_none() => symlink(target, link),
        _ => Ok(()),
    }
}

/// A layout with these as the working folder and the home.
fn layout_in(ground: &Ground, mounts: bool, tree: &Path, home: &Path) -> Layout {
    let mut layout = Layout::new(&ground.paths, &ground.grants, mounts);
    if !mounts {
        layout.dir = tree.to_owned();
    }
    layout.view.places.insert(layout.dir.clone(), Access::Write(tree.to_owned()));
    layout.home = layout.lend(HOME, Access::Write, home);
    if mounts {
        // Restoring a copy removes the mount points in it.
        layout.view.edition = Id::random().0;
    }
    layout
}

/// Each part of a tree has a copy of its own, since turning the whole into a part and back would cost the whole.
fn copy_name(whole: &str, paths: Option<&[String]>) -> String {
    paths.map_or_else(|| whole.to_owned(), |paths| format!("{whole}-{}", Id::derived(&paths)))
}

/// The copies in one folder, which the caller has to itself.
pub(crate) struct Copies {
    dir: PathBuf,
    mirrors: Vec<(String, Mirror)>,
    recycler: Recycler,
    has_bare_home: bool,
}

impl Copies {
    pub(crate) fn at(dir: PathBuf) -> Self {
        Self { dir, mirrors: Vec::new(), recycler: Recycler::default(), has_bare_home: false }
    }

    fn mirror(&mut self, name: &str, store: &Arc<Store>) -> io::Result<&mut Mirror> {
        let mirror = match self.mirrors.iter().position(|(known, _)| known == name) {
            Some(place) => self.mirrors.remove(place).1,
            None => {
                let opened = Mirror::open(Arc::clone(store), &self.dir.join(name)).map_err(io::Error::other)?;
                opened.ok_or(io::ErrorKind::ResourceBusy)?
            }
        };
        self.mirrors.truncate(MAX_OPEN_MIRRORS - 1);
        self.mirrors.insert(0, (name.to_owned(), mirror));
        Ok(&mut self.mirrors[0].1)
    }

    fn reset(
        &mut self,
        name: &str,
        store: &Arc<Store>,
        tree: TreeId,
        times: &FileTimes,
        keep: &[PathBuf],
    ) -> io::Result<PathBuf> {
        let mirror = self.mirror(name, store)?;
        mirror.reset(tree, times, keep).map_err(io::Error::other)?;
        Ok(mirror.path().to_owned())
    }

    /// Brings the tree and the home to what a build left, and returns the tree's path.
    fn restore(&mut self, scene: &Scene, built: &Built) -> io::Result<PathBuf> {
        let changed = built.changed();
        let tree = self.reset(TREE, scene.store, scene.source, scene.times, &changed)?;
        changed.iter().try_for_each(|path| self.recycler.lay(&built.dir.join(TREE).join(path), &tree.join(path)))?;
        self.recycler.lay(&built.dir.join(HOME), &self.dir.join(HOME)).map(|()| tree)
    }

    /// What a task sees, and its `$REFERENCE_DIR`. The reference is a copy too, since its modes may not be guarded.
    pub(crate) fn for_task(
        &mut self,
        scene: &Scene,
        reference: TreeId,
        part: &Part,
        built: Option<&Built>,
    ) -> io::Result<(Layout, PathBuf)> {
        let Scene { ground, store, source, times, mounts, network } = *scene;
        let (paths, home) = (&ground.paths, self.dir.join(HOME));
        let tree = match built {
            Some(built) => {
                let tree = self.restore(scene, built)?;
                furnish_home(&home, paths, &ground.grants, network).map(|()| tree)?
            }
            None => {
                let bare = self.dir.join("bare-home");
                if !self.has_bare_home {
                    remove_all(&bare).and_then(|()| fs::create_dir(&bare))?;
                    furnish_home(&bare, paths, &ground.grants, network)?;
                    self.has_bare_home = true;
                }
                self.recycler.lay(&bare, &home)?;
                self.reset(&copy_name(TREE, part.inputs.as_deref()), store, source, times, &[])?
            }
        };
        // Under namespaces these are mounted in place.
        for grant in ground.grants.iter().filter(|_| !mounts) {
            grant.name.strip_prefix(&paths.checkout).map_or(Ok(()), |name| link_if_free(&tree, name, &grant.path))?;
        }
        let mut layout = layout_in(ground, mounts, &tree, &home);
        if let Some(built) = built.filter(|_| !mounts) {
            layout.share(Access::Read, &Stage::dir(&ground.area.dir, built.notes.stage));
        }
        let reference = self.reset(
            &copy_name("reference", part.reference.as_deref()),
            store,
            reference,
            &FileTimes::default(),
            &[],
        )?;
        let reference = layout.lend("reference", Access::Read, &reference);
        Ok((layout, reference))
    }
}

/// What copies are made from, and for.
#[derive(Clone, Copy)]
pub(crate) struct Scene<'a> {
    pub(crate) ground: &'a Ground,
    pub(crate) store: &'a Arc<Store>,
    pub(crate) source: TreeId,
    pub(crate) times: &'a FileTimes,
    pub(crate) mounts: bool,
    pub(crate) network: bool,
}

/// A stage that the caller has to itself.
pub(crate) struct Stage {
    pub(crate) number: u32,
    copies: Copies,
    /// The file system's own time at the start of the build.
    began: (i64, i64),
    pub(crate) lock: Lock,
}

/// In a stage, the key of the build that it holds. Missing while it changes.
pub(crate) const HOLDS: &str = "holds";

impl Stage {
    fn dir(area: &Path, number: u32) -> PathBuf {
        area.join("stages").join(number.to_string())
    }

    fn holds(dir: &Path, built: &Built) -> bool {
        fs::read(dir.join(HOLDS)).is_ok_and(|key| key == built.key.0)
    }

    fn try_claim(area: &Path, number: u32) -> io::Result<Option<Self>> {
        let lock = area::try_claim(area, "stages", number)?;
        Ok(lock.map(|lock| Self { number, copies: Copies::at(Self::dir(area, number)), began: (0, 0), lock }))
    }

    pub(crate) fn claim_any(area: &Path) -> io::Result<Self> {
        (0..)
            .find_map(|number| Self::try_claim(area, number).transpose())
            .unwrap_or_else(|| Err(io::ErrorKind::QuotaExceeded.into()))
    }

    /// Keeps a build on its stage while the result lives. `None` while the stage is in use for another.
    pub(crate) fn try_show(scene: &Scene, built: &Built) -> io::Result<Option<Lock>> {
        let (area, number) = (&scene.ground.area.dir, built.notes.stage);
        let dir = Self::dir(area, number);
        let share = || match try_lock(&lock_of(area, "stages", number), Hold::Shared)? {
            Some(lock) if area::is_retired(&lock)? => {
                built.discard();
                Err(io::Error::other("a build whose keeper was killed has its folder, so it will be built again"))
            }
            lock => Ok(lock.filter(|_| Self::holds(&dir, built))),
        };
        if let Some(shared) = share()? {
            return Ok(Some(shared));
        }
        if let Some(mut stage) = Self::try_claim(area, number)? {
            remove_all(&dir.join(HOLDS))?;
            stage.copies.restore(scene, built)?;
            stage.label(built.key)?;
        }
        share()
    }

    pub(crate) fn label(&self, key: Digest) -> io::Result<()> {
        fs::write(self.copies.dir.join(HOLDS), key.0)
    }

    /// What a build sees: the sources, and the cache as `previous` left it.
    pub(crate) fn for_build(&mut self, scene: &Scene, recipe: &Recipe, previous: Option<&Built>) -> io::Result<Layout> {
        let (dir, home) = (self.copies.dir.clone(), self.copies.dir.join(HOME));
        let (cached_in_tree, in_home) = cache::folders(recipe);
        let changed = previous.map(Built::changed).unwrap_or_default();
        let overlaps = |path| cached_in_tree.iter().filter_map(move |cached| cache::overlap(path, cached));
        let in_tree: Vec<_> = changed.iter().map(PathBuf::as_path).flat_map(overlaps).map(Path::to_owned).collect();
        let in_place = previous.is_some_and(|previous| Self::holds(&dir, previous));
        remove_all(&dir.join(HOLDS))?;

        let keep = if in_place { &in_tree[..] } else { &[] };
        let tree = self.copies.reset(TREE, scene.store, scene.source, scene.times, keep)?;
        if in_place {
            copy::retain(&home, &in_home.iter().map(PathBuf::as_path).collect::<Vec<_>>())?;
        } else {
            remove_all(&home).and_then(|()| fs::create_dir(&home))?;
        }
        if let Some(previous) = previous.filter(|_| !in_place) {
            let (tree_names, home_names) =
                (in_tree.iter().map(|name| (TREE, &tree, name)), in_home.iter().map(|name| (HOME, &home, name)));
            for (part, root, name) in tree_names.chain(home_names) {
                if let Some(from) = beneath(&previous.dir.join(part), name, false)?
                    && let Some(to) = beneath(root, name, true)?
                    && look(&to)?.is_none()
                {
                    copy::lay(&from, &to, &mut copy::copy_file)?;
                }
            }
        }
        furnish_home(&home, &scene.ground.paths, &scene.ground.grants, scene.network)?;
        self.began = copy::changed_at(&tempfile::tempfile_in(&dir)?.metadata()?);
        Ok(layout_in(scene.ground, scene.mounts, &tree, &home))
    }

    /// Stores what the build changed in the folder `build`, and returns the topmost such paths of the tree.
    pub(crate) fn save(
        &mut self,
        store: &Arc<Store>,
        build: &Path,
        previous: Option<&Built>,
    ) -> io::Result<Vec<PathBuf>> {
        let mirror = self.copies.mirror(TREE, store)?;
        let (tree, changed) = (mirror.path().to_owned(), mirror.changed().map_err(io::Error::other)?);
        let mut put = |from: &Path, source: &fs::Metadata, to: &Path, there: Option<&fs::Metadata>| {
            let facts = |file: &fs::Metadata| (file.len(), file.mode(), file.mtime(), file.mtime_nsec());
            let earlier = previous.zip(to.strip_prefix(build).ok()).filter(|_| copy::changed_at(source) < self.began);
            let earlier = earlier.and_then(|(previous, name)| beneath(&previous.dir, name, false).ok()?);
            let same =
                earlier.filter(|earlier| fs::symlink_metadata(earlier).is_ok_and(|old| facts(&old) == facts(source)));
            if same.is_some_and(|same| fs::hard_link(same, to).is_ok()) {
                Ok(())
            } else {
                copy::copy_file(from, source, to, there)
            }
        };
        fs::create_dir(build.join(TREE))?;
        for path in &changed {
            let to = beneath(&build.join(TREE), path, true)?.ok_or(io::ErrorKind::NotADirectory)?;
            copy::lay(&tree.join(path), &to, &mut put)?;
        }
        copy::lay(&self.copies.dir.join(HOME), &build.join(HOME), &mut put).map(|()| changed)
    }
}
