//! Finds what a build left in the home and the toolchains that the harness's own programs would run.

use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};

use crucible_broker::{Planted, is_start_up_code};

use crate::cache::is_opaque;
use crate::grants::Grant;
use crate::ground::Ground;
use crate::layout;

/// What to do about one thing that a build wrote.
enum Finding {
    Harmless,
    Planted,
    /// If it is a folder, its entries decide.
    Open,
}

/// `written` holds what a build left in its home.
pub(crate) fn in_home(ground: &Ground, written: &Path) -> Planted {
    let links = layout::in_home(&ground.paths, &ground.grants);
    search(written, Path::new("~"), |name, found| {
        let path = written.join(name);
        let is_ours = |grant: &Grant| fs::read_link(&path).is_ok_and(|target| target == grant.path);
        let is_mount_point = || match fs::read_dir(&path) {
            _ if found.is_symlink() => false,
            Ok(mut entries) => entries.next().is_none(),
            Err(_) => found.len() == 0,
        };
        match links.iter().find(|(link, _)| link == name) {
            Some((_, grant)) if is_ours(grant) || is_mount_point() => Finding::Harmless,
            Some((_, grant)) if grant.is_toolchain() => Finding::Planted,
            _ if found.is_symlink() && links.iter().any(|(link, _)| link.starts_with(name)) => Finding::Planted,
            _ => Finding::Open,
        }
    })
}

/// `written` is an overlay's layer on the toolchain at `toolchain`.
///
/// Python compiles the toolchain's modules whenever it imports them, and a forged result looks like an honest one. So
/// those files are removed from the layer and not reported.
pub(crate) fn in_toolchain(toolchain: &Path, written: &Path) -> Planted {
    let mut replaced_folders: Vec<PathBuf> = Vec::new();
    let mut planted = search(written, toolchain, |name, found| {
        let path = written.join(name);
        if replaced_folders.iter().any(|folder| name.starts_with(folder)) {
            return Finding::Open;
        }
        let is_of_toolchain = |source: PathBuf| toolchain.join(&source).exists() && !written.join(&source).exists();
        if source_of_bytecode(name).is_some_and(is_of_toolchain) && fs::remove_file(&path).is_ok() {
            return Finding::Harmless;
        }
        match fs::symlink_metadata(toolchain.join(name)) {
            Ok(old) if !old.is_dir() || !found.is_dir() => return Finding::Planted,
            Ok(_) if is_opaque(&path) => replaced_folders.push(name.to_owned()),
            _ => {}
        }
        Finding::Open
    });
    planted.extend(replaced_folders.iter().map(|name| toolchain.join(name).display().to_string()));
    planted
}

/// `a/b.py` for `a/__pycache__/b.cpython-312.pyc`.
fn source_of_bytecode(path: &Path) -> Option<PathBuf> {
    let folder = path.parent().filter(|folder| folder.ends_with("__pycache__"))?;
    let (module, _) = path.file_name()?.to_str()?.split_once('.')?;
    Some(folder.with_file_name(format!("{module}.py")))
}

/// Shows `judge` each path in `root`, relative to it. What it leaves open is planted if it is start-up code. The paths
/// are reported as if `root` were `seen_as`.
fn search(root: &Path, seen_as: &Path, mut judge: impl FnMut(&Path, &Metadata) -> Finding) -> Planted {
    let mut planted = Vec::new();
    let mut folders = Vec::from_iter(root.exists().then(PathBuf::new));
    while let Some(folder) = folders.pop() {
        let entries = fs::read_dir(root.join(&folder)).and_then(|entries| {
            entries.map(|entry| entry.and_then(|entry| Ok((entry.file_name(), entry.metadata()?)))).collect()
        });
        // A folder that cannot be listed may still be passed through, and could hold anything.
        let entries: Vec<_> = entries.unwrap_or_else(|_| {
            planted.push(folder.clone());
            Vec::new()
        });
        for (name, found) in entries {
            let name = folder.join(name);
            match judge(&name, &found) {
                Finding::Planted => planted.push(name),
                Finding::Open if found.is_dir() => folders.push(name),
                Finding::Open if is_start_up_code(&seen_as.join(&name), found.is_symlink()) => planted.push(name),
                Finding::Open | Finding::Harmless => {}
            }
        }
    }
    planted.iter().map(|name| seen_as.join(name).display().to_string()).collect()
}
