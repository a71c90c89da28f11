//! The compiler cache: the folders that a build starts with as the last successful build left them.
//!
//! Nothing is shared in a way that can be written. Each build's result holds its own whole version of the cache, with
//! the files that it did not touch as hard links into its predecessor's.

use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use crucible_manifest::Recipe;
use crucible_trees::remove_all;

use crate::copy::{beneath, deeper, look};

/// The recipe's cache folders: relative to the candidate, and relative to the home.
pub(crate) fn folders(recipe: &Recipe) -> (Vec<PathBuf>, Vec<PathBuf>) {
    let (mut in_tree, mut in_home) = (Vec::new(), Vec::new());
    for name in &recipe.cache {
        let (list, name) = name.strip_prefix("~/").map_or((&mut in_tree, &name[..]), |name| (&mut in_home, name));
        let parts = Path::new(name).components().filter(|part| *part != Component::CurDir);
        if parts.clone().all(|part| matches!(part, Component::Normal(_))) {
            list.push(parts.collect());
        }
    }
    (in_tree, in_home)
}

/// What two paths have in common, if one holds the other.
pub(crate) fn overlap<'a>(a: &'a Path, b: &'a Path) -> Option<&'a Path> {
    a.starts_with(b).then_some(a).or(b.starts_with(a).then_some(b))
}

/// Links into `seed/relative` what an overlay of `layers`, lowest first, shows at `relative`.
pub(crate) fn flatten(layers: &[PathBuf], relative: &Path, seed: &Path) -> io::Result<()> {
    for layer in layers {
        if let Some(from) = beneath(layer, relative, false)?
            && look(&from)?.is_some()
            && let Some(to) = beneath(seed, relative, true)?
        {
            apply(&from, &to, 0)?;
        }
    }
    Ok(())
}

/// Whether this folder of a layer hides the lower layers' folder of the same name.
pub(crate) fn is_opaque(folder: &Path) -> bool {
    let mut mark = [0; 1];
    rustix::fs::lgetxattr(folder, "user.overlay.opaque", &mut mark).is_ok() && mark == *b"y"
}

fn apply(from: &Path, to: &Path, depth: usize) -> io::Result<()> {
    let (source, there) = (fs::symlink_metadata(from)?, look(to)?);
    let merges = source.is_dir() && !is_opaque(from) && there.as_ref().is_some_and(fs::Metadata::is_dir);
    if there.is_some() && !merges {
        remove_all(to)?;
    }
    if !source.is_dir() {
        let is_whiteout = source.file_type().is_char_device() && source.rdev() == 0;
        return if is_whiteout { Ok(()) } else { fs::hard_link(from, to) };
    }
    if !merges {
        fs::create_dir(to)?;
    }
    for entry in fs::read_dir(from)? {
        let name = entry?.file_name();
        apply(&from.join(&name), &to.join(&name), deeper(depth)?)?;
    }
    fs::File::open(to)?.set_modified(source.modified()?)
}
