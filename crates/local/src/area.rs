//! Where built trees, private copies and scratch folders are kept.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};

use crucible_sandbox::Isolation;
use crucible_trees::remove_all;
use crucible_types::Id;

use crate::lock::{Hold, Lock, try_lock};
use crate::site::Paths;

/// In the state: a link to the state's area outside it.
const TO_AREA: &str = "local/outside";
/// In such an area: a link back to its state.
const TO_STATE: &str = "state";

/// In an area: the folder for workspaces.
pub(crate) const WORK: &str = "work";

pub(crate) struct Area {
    pub(crate) dir: PathBuf,
    /// Overlays work here. Otherwise attempts get copies.
    pub(crate) layered: bool,
}

impl Area {
    pub(crate) fn open(paths: &Paths, isolation: Isolation) -> io::Result<Self> {
        let inside = paths.state.join("local");
        let trials = inside.join("trials");
        fs::create_dir_all(&trials)?;
        let layered = isolation == Isolation::Namespaces && {
            let trial = trials.join(Id::random().to_string());
            let works = fs::create_dir(&trial).and_then(|()| crucible_sandbox::can_overlay(&trial));
            remove_all(&trial).and(works)?
        };
        // Cargo, Node, pytest and git all search a folder's parents. Above a copy they must not meet the checkout.
        let under_project = paths.state.parent().is_some_and(|above| paths.in_project(above));
        let dir = if layered || !under_project { inside } else { outside(&paths.state)? };
        ["slots", "built", "stages", "locks"].into_iter().try_for_each(|part| fs::create_dir_all(dir.join(part)))?;
        Ok(Self { dir, layered })
    }

    /// The areas that a state has used, under any isolation.
    pub(crate) fn all_of(state: &Path) -> Vec<PathBuf> {
        let outside =
            fs::read_link(state.join(TO_AREA)).ok().and_then(|link| Some(base().ok()?.join(link.file_name()?)));
        [state.join("local")].into_iter().chain(outside).filter(|dir| dir.join("locks").is_dir()).collect()
    }
}

/// The lock of `area/part/name`, which outlasts it.
pub(crate) fn lock_of(area: &Path, part: &str, name: impl std::fmt::Display) -> PathBuf {
    area.join("locks").join(format!("{part}-{name}"))
}

/// Takes the recycled folder `area/part/number`, unless someone has it or it is retired.
pub(crate) fn try_claim(area: &Path, part: &str, number: u32) -> io::Result<Option<Lock>> {
    let Some(lock) = try_lock(&lock_of(area, part, number), Hold::Alone)? else { return Ok(None) };
    if is_retired(&lock)? {
        // Something may be writing there still, in which case a later claim removes the rest.
        _ = remove_all(&area.join(part).join(number.to_string()));
        return Ok(None);
    }
    Ok(Some(lock))
}

/// Whether a keeper was killed while its command had the folder of this lock. Processes of that command may live on and
/// know the folder's path, so it is never used again.
pub(crate) fn is_retired(lock: &Lock) -> io::Result<bool> {
    Ok(lock.0.metadata()?.len() > 0)
}

/// Shared by all who have been given the folder for workspaces.
pub(crate) fn work_lock(area: &Path) -> PathBuf {
    lock_of(area, WORK, "all")
}

/// The places for this user's outside areas, best first. `/tmp` is often memory.
pub(crate) fn bases() -> impl Iterator<Item = PathBuf> {
    let name = format!("crucible-{}", rustix::process::geteuid().as_raw());
    ["/var/tmp", "/tmp"].into_iter().flat_map(fs::canonicalize).map(move |shared| shared.join(&name))
}

pub(crate) fn base() -> io::Result<PathBuf> {
    let is_own = |base: &PathBuf| {
        _ = DirBuilder::new().mode(0o700).create(base);
        fs::symlink_metadata(base)
            .is_ok_and(|found| found.is_dir() && found.uid() == rustix::process::geteuid().as_raw())
    };
    bases().find(is_own).ok_or_else(|| io::Error::other("neither /var/tmp nor /tmp can take a private folder"))
}

fn outside(state: &Path) -> io::Result<PathBuf> {
    let (base, link) = (base()?, state.join(TO_AREA));
    // Of several engines, the first one's link stands.
    let made = symlink(base.join(Id::random().to_string()), &link);
    let target = fs::read_link(&link).or_else(|error| made.and(Err(error)))?;
    let dir = base.join(target.file_name().ok_or(io::ErrorKind::InvalidData)?);
    fs::create_dir_all(&dir)?;
    if symlink(state, dir.join(TO_STATE)).is_ok() {
        orphans().iter().for_each(|orphan| _ = remove_all(orphan));
    } else if fs::read_link(dir.join(TO_STATE))? != state {
        // The state was moved or copied here, and the area is not its own.
        fs::remove_file(&link)?;
        return outside(state);
    }
    Ok(dir)
}

/// This user's outside areas whose state has been deleted.
pub(crate) fn orphans() -> Vec<PathBuf> {
    let is_orphan =
        |area: &PathBuf| match fs::read_link(area.join(TO_STATE)).map(|state| fs::read_link(state.join(TO_AREA))) {
            Ok(Ok(link)) => link.file_name() != area.file_name(),
            Ok(Err(error)) => error.kind() == io::ErrorKind::NotFound,
            Err(_) => false,
        };
    let areas = base().and_then(fs::read_dir).into_iter().flatten().flatten();
    areas.map(|entry| entry.path()).filter(is_orphan).collect()
}
