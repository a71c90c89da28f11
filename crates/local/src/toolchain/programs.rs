//! Finds a program as a job's shell would, and tells one version of it from another.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crucible_types::{Digest, Id};

use super::is_outside_project;
use super::shims::Manager;
use crate::grants::is_environment;
use crate::site::Site;

/// A program up to this size is known by its content, since installers write the same script again and again.
const SMALL_BYTES: u64 = 16 << 10;
/// Each stands in for a compiler, and runs the next one of that name on `PATH`.
const LAUNCHERS: &[&str] = &["ccache", "sccache", "distcc", "icecc"];

pub(super) struct Search<'a> {
    site: &'a Site,
    /// The folders of `PATH`, each with the version manager whose shims it holds.
    folders: Vec<(PathBuf, Option<Manager>)>,
}

impl<'a> Search<'a> {
    pub(super) fn new(site: &'a Site, path: Vec<PathBuf>) -> Self {
        let folders = path.into_iter().filter(|dir| holds_tools(site, dir) && dir.is_dir());
        Self { site, folders: folders.map(|dir| (dir.clone(), Manager::of(site, &dir))).collect() }
    }

    /// The program that would really run under this name or path.
    pub(super) fn find(&self, name: &str) -> Option<PathBuf> {
        if name.contains('/') {
            let (dir, name) = (Path::new(name).parent()?, Path::new(name).file_name()?.to_str()?);
            let manager = Manager::of(self.site, dir);
            return find_in(dir, manager.as_ref(), name).filter(|_| holds_tools(self.site, dir));
        }
        self.folders.iter().find_map(|(dir, manager)| find_in(dir, manager.as_ref(), name))
    }
}

fn holds_tools(site: &Site, dir: &Path) -> bool {
    is_outside_project(site, dir) || dir.is_absolute() && dir.parent().is_some_and(is_environment)
}

/// `None` if the search goes on to the next folder.
fn find_in(dir: &Path, manager: Option<&Manager>, name: &str) -> Option<PathBuf> {
    let program = dir.join(name);
    let found = fs::metadata(&program).ok().filter(|found| found.is_file() && found.mode() & 0o111 != 0)?;
    if let Some(manager) = manager.filter(|manager| manager.owns(&found)) {
        return manager.behind(name);
    }
    let is_launcher = |target: PathBuf| LAUNCHERS.iter().any(|launcher| target.ends_with(launcher));
    (!fs::read_link(&program).is_ok_and(is_launcher)).then_some(program)
}

/// Neither the inode nor its time of change counts: both move when a package manager makes another link to the file.
pub(super) fn describe(program: &Path) -> Option<String> {
    let real = program.canonicalize().ok()?;
    let found = fs::metadata(&real).ok()?;
    let content = (found.is_file() && found.len() <= SMALL_BYTES).then(|| fs::read(&real).ok()).flatten();
    let stamp = match content {
        Some(content) => Id::derived(&Digest::of(content)),
        None => Id::derived(&(found.len(), found.mtime(), found.mtime_nsec())),
    };
    Some(format!("{} ({stamp})", real.display()))
}
