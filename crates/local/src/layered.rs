//! Private views made of overlay layers.
//!
//! The candidate, the home and each toolchain is a *room*. A build has an overlay on every room, and what it writes
//! there is kept as a layer for its tasks. So a candidate costs what it changed and built, and even `pip install`
//! into the user's environment reaches the tasks and nobody else.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crucible_broker::Planted;
use crucible_manifest::Recipe;
use crucible_sandbox::Access;
use crucible_trees::Layers;
use crucible_types::Id;

use crate::grants::Kind;
use crate::ground::Ground;
use crate::layout::{self, Layout};
use crate::{cache, planted};

struct Room {
    at: PathBuf,
    /// In a build's folder, the name of the layer with what the build wrote here.
    name: String,
    base: Vec<PathBuf>,
    /// Tasks may write here too. Each overlay has a cost, so toolchains get none that they do not need.
    for_tasks: bool,
}

impl Room {
    fn written(&self, build: &Path) -> PathBuf {
        build.join(&self.name)
    }

    /// The layer with the compiler cache as the build found it.
    fn seed(&self, build: &Path) -> PathBuf {
        build.join(format!("{}.seed", self.name))
    }

    /// What the build started from. The candidate's own files win over the cache, and the cache over a toolchain.
    fn below(&self, build: &Path) -> Vec<PathBuf> {
        let mut layers = self.base.clone();
        let place = if self.base == [self.at.clone()] { 0 } else { layers.len() };
        layers.splice(place..place, Some(self.seed(build)).filter(|seed| seed.is_dir()));
        layers
    }
}

fn rooms(ground: &Ground, source: &Layers) -> (Layout, Vec<Room>) {
    let Ground { paths, grants, .. } = ground;
    let mut layout = Layout::new(paths, grants, true);
    let is_free = |home: &PathBuf| *home != paths.checkout && layout.view.places.get(home) == Some(&Access::Hidden);
    layout.home = paths.home.clone().filter(is_free).unwrap_or_else(|| layout::own("home"));
    for (name, grant) in layout::in_home(paths, grants) {
        layout.link(layout.home.join(name), &grant.path);
    }
    let source = source.dirs().into_iter().map(Path::to_owned).collect();
    let mut rooms = vec![
        Room { at: paths.checkout.clone(), name: "tree".into(), base: source, for_tasks: true },
        Room { at: layout.home.clone(), name: "home".into(), base: Vec::new(), for_tasks: true },
    ];
    for grant in grants.iter().filter(|grant| !grant.is_of_profile() && grant.path.is_dir()) {
        let at = &grant.path;
        // An overlay would show all of the folder, whatever is said of a part.
        let is_spoken_for = paths.hidden().any(|hidden| hidden.starts_with(at))
            || grants.iter().any(|other| other.kind == Kind::Writable && at.starts_with(&other.path))
            || rooms[2..].iter().any(|room| at.starts_with(&room.at));
        if !is_spoken_for {
            let (name, for_tasks) =
                (Id::derived(&at.as_os_str()).to_string(), matches!(grant.kind, Kind::Packages | Kind::Cache));
            rooms.push(Room { at: at.clone(), name, base: vec![at.clone()], for_tasks });
        }
    }
    (layout, rooms)
}

/// What a task sees, given the folder of the candidate's build if it has one.
pub(crate) fn for_task(ground: &Ground, source: &Layers, build: Option<&Path>) -> Layout {
    let (mut layout, rooms) = rooms(ground, source);
    for room in rooms {
        let mut layers = build.map_or_else(|| room.base.clone(), |build| room.below(build));
        layers.splice(0..0, build.map(|build| room.written(build)).filter(|written| written.is_dir()));
        if room.for_tasks || layers != room.base {
            layout.view.places.insert(room.at, Access::private(layers));
        }
    }
    layout
}

/// What a build sees. It writes into the folder `build`, and takes its cache from the folder `previous`.
pub(crate) fn for_build(
    ground: &Ground,
    source: &Layers,
    recipe: &Recipe,
    build: &Path,
    previous: Option<&Path>,
) -> io::Result<Layout> {
    let (mut layout, rooms) = rooms(ground, source);
    let (in_tree, in_home) = cache::folders(recipe);
    let mut cached: Vec<_> = in_tree.iter().map(|name| layout.dir.join(name)).collect();
    for name in in_home {
        // In the home, a name may be a link to a toolchain elsewhere.
        for (link, grant) in layout::in_home(&ground.paths, &ground.grants) {
            cached.extend(
                cache::overlap(&name, &link).and_then(|both| Some(grant.path.join(both.strip_prefix(&link).ok()?))),
            );
        }
        cached.push(layout.home.join(name));
    }
    for room in rooms {
        if let Some(previous) = previous {
            let is_cached = |path: &&PathBuf| room.name != "tree" || path.starts_with(&room.at);
            for both in cached.iter().filter(is_cached).filter_map(|path| cache::overlap(path, &room.at)) {
                let relative = both.strip_prefix(&room.at).unwrap_or(both);
                cache::flatten(&[room.seed(previous), room.written(previous)], relative, &room.seed(build))?;
            }
        }
        let (layers, keep) = (room.below(build), room.written(build));
        fs::create_dir(&keep)?;
        layout.view.places.insert(room.at, Access::Private { layers, keep });
    }
    Ok(layout)
}

/// What the build in the folder `build` planted, or found planted in its cache.
pub(crate) fn planted(ground: &Ground, source: &Layers, build: &Path) -> Planted {
    let mut found = Planted::new();
    for room in rooms(ground, source).1 {
        let is_toolchain = ground.grants.iter().any(|grant| grant.path == room.at && grant.is_toolchain());
        for layer in [room.seed(build), room.written(build)] {
            if room.name == "home" {
                found.extend(planted::in_home(ground, &layer));
            } else if is_toolchain {
                found.extend(planted::in_toolchain(&room.at, &layer));
            }
        }
    }
    found
}

/// Drops the layers that a build wrote nothing to.
pub(crate) fn trim(build: &Path) -> io::Result<()> {
    fs::read_dir(build)?.try_for_each(|entry| entry.map(|entry| _ = fs::remove_dir(entry.path())))
}
