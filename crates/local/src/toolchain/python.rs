//! The packages that a Python interpreter can import.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crucible_types::Digest;

use crate::site::Site;

/// The folders in which this interpreter looks for installed packages. Some may not exist.
pub(super) fn package_folders(site: &Site, python: &Path) -> Vec<PathBuf> {
    let prefix_of = |program: &Path| program.ancestors().nth(2).map(Path::to_owned);
    let Ok(real) = python.canonicalize() else { return Vec::new() };
    let environment = prefix_of(python).and_then(|dir| Some((fs::read_to_string(dir.join("pyvenv.cfg")).ok()?, dir)));
    let mut prefixes = Vec::new();
    if environment.as_ref().is_none_or(|(settings, _)| settings.contains("include-system-site-packages = true")) {
        prefixes.extend(prefix_of(&real));
        prefixes.extend(real.starts_with("/usr/bin").then(|| "/usr/local".into()));
        prefixes.extend(site.path_in("HOME").map(|home| home.join(".local")));
    }
    prefixes.extend(environment.map(|(_, dir)| dir));
    let name = real.file_name().unwrap_or_default().to_string_lossy();
    let version = Some(&*name).filter(|name| name.starts_with("python3."));
    prefixes.iter().flat_map(|prefix| folders_under(prefix, version)).collect()
}

/// The package folders of an installation: those for a version such as `python3.12` if it has any, or else all.
pub(super) fn folders_under(prefix: &Path, version: Option<&str>) -> Vec<PathBuf> {
    let mut versions = Vec::new();
    for lib in [prefix.join("lib"), prefix.join("lib64")].into_iter().filter(|lib| !lib.is_symlink()) {
        match version.map(|version| lib.join(version)).filter(|dir| dir.is_dir()) {
            // Debian keeps its own packages in a folder for all versions.
            Some(dir) => versions.extend([dir, lib.join("python3")]),
            None => {
                let entries = fs::read_dir(lib).into_iter().flatten().flatten();
                let of_python = entries.filter(|entry| entry.file_name().as_bytes().starts_with(b"python3"));
                versions.extend(of_python.map(|entry| entry.path()));
            }
        }
    }
    versions.iter().flat_map(|version| [version.join("site-packages"), version.join("dist-packages")]).collect()
}

/// Changes when a package is installed, upgraded, installed again or removed. `None` if there are none.
pub(super) fn describe_packages(folder: &Path) -> Option<String> {
    let mut stamps = Vec::new();
    for entry in fs::read_dir(folder).ok()?.flatten() {
        let path = entry.path();
        let found = match path.extension().map(OsStrExt::as_bytes) {
            Some(b"dist-info" | b"egg-info" | b"egg" | b"egg-link" | b"pth" | b"py" | b"so") => entry.metadata(),
            Some(_) => continue,
            // A package's own folder changes whenever Python first compiles it.
            None => fs::metadata(path.join("__init__.py")),
        };
        let Ok(found) = found else { continue };
        let numbers = [found.len() as i64, found.mtime(), found.mtime_nsec()].map(i64::to_le_bytes);
        stamps.push([entry.file_name().as_bytes(), b"/", numbers.as_flattened()].concat());
    }
    stamps.sort();
    (!stamps.is_empty()).then(|| format!("{} entries ({})", stamps.len(), Digest::of(stamps.concat()).short()))
}
