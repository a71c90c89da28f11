//! What a command sees, apart from the candidate itself. This decides and touches nothing.

use std::path::{Path, PathBuf};

use crucible_sandbox::{Access, View};

use crate::grants::{Grant, Kind};
use crate::site::Paths;

/// Under namespaces, where a command finds the folders that have no natural place.
const OWN: &str = "/run/crucible";

#[derive(Clone)]
pub(crate) struct Layout {
    pub(crate) view: View,
    /// Paths can be shown somewhere other than where they are.
    pub(crate) mounts: bool,
    /// The working folder, as the command sees it.
    pub(crate) dir: PathBuf,
    /// `$HOME`, as the command sees it.
    pub(crate) home: PathBuf,
}

impl Layout {
    /// Hides what is to be hidden and shows the grants again, read-only unless the profile says otherwise.
    pub(crate) fn new(paths: &Paths, grants: &[Grant], mounts: bool) -> Self {
        let mut view = View::default();
        view.places.extend(paths.hidden().map(|path| (path.clone(), Access::Hidden)));
        if mounts && paths.personal.contains(Path::new("/tmp")) {
            view.places.insert("/tmp".into(), Access::private(Vec::new()));
        }
        for Grant { kind, path, .. } in grants {
            let there = view.places.get(path);
            if *kind == Kind::Writable {
                view.places.insert(path.clone(), Access::Write(path.clone()));
            } else if there.map_or_else(|| !view.shows(path), |there| !matches!(there, Access::Write(_))) {
                view.places.insert(path.clone(), Access::Read(path.clone()));
            }
        }
        let mut layout = Self { view, mounts, dir: paths.checkout.clone(), home: PathBuf::new() };
        grants.iter().for_each(|grant| layout.link(grant.name.clone(), &grant.path));
        layout
    }

    /// Makes `name` lead to `target`, unless it does already.
    pub(crate) fn link(&mut self, name: PathBuf, target: &Path) {
        let is_link = |above| matches!(self.view.places.get(above), Some(Access::Link(_)));
        if self.mounts && !self.view.shows(&name) && !name.ancestors().any(is_link) {
            self.view.places.entry(name).or_insert_with(|| Access::Link(target.to_owned()));
        }
    }

    /// Shows a folder of the engine's where it really is.
    pub(crate) fn share(&mut self, access: fn(PathBuf) -> Access, dir: &Path) {
        self.view.places.insert(dir.to_owned(), access(dir.to_owned()));
    }

    /// Shows a folder of the engine's, if possible at a path that is the same for every attempt. Returns that path.
    pub(crate) fn lend(&mut self, name: &str, access: fn(PathBuf) -> Access, dir: &Path) -> PathBuf {
        let at = if self.mounts { own(name) } else { dir.to_owned() };
        self.view.places.insert(at.clone(), access(dir.to_owned()));
        at
    }
}

pub(crate) fn own(name: &str) -> PathBuf {
    Path::new(OWN).join(name)
}

/// The grants that commands look for in their home: the path relative to it, and the grant.
pub(crate) fn in_home(paths: &Paths, grants: &[Grant]) -> Vec<(PathBuf, Grant)> {
    let inside = |grant: &Grant| Some((grant.name.strip_prefix(paths.home.as_ref()?).ok()?.to_owned(), grant.clone()));
    let mut found: Vec<_> = grants.iter().filter_map(inside).filter(|(name, _)| name != Path::new("")).collect();
    found.sort_by(|a, b| a.0.cmp(&b.0));
    found.dedup_by(|inner, outer| inner.0.starts_with(&outer.0));
    found
}
