//! What a host found out about its surroundings.

use std::path::{Path, PathBuf};

use crate::area::Area;
use crate::grants::{Grant, Kind};
use crate::site::{Paths, resolved};

/// What takes some looking around, and is only needed once something runs.
pub(crate) struct Ground {
    pub(crate) paths: Paths,
    pub(crate) grants: Vec<Grant>,
    /// What editable Python installs import from, if that needs redirecting.
    pub(crate) imports: Vec<PathBuf>,
    pub(crate) area: Area,
    pub(crate) pyenv_hooks: Option<PathBuf>,
}

impl Ground {
    /// The folders that jobs really write.
    pub(crate) fn writable(&self) -> impl Iterator<Item = &PathBuf> {
        let is_writable = |grant: &&Grant| grant.kind == Kind::Writable && !is_device(&grant.path);
        self.grants.iter().filter(is_writable).map(|grant| &grant.path)
    }

    /// Where a folder of the checkout is in a copy of it. Python environments stay where they are.
    pub(crate) fn moved(&self, dir: &Path, copy: &Path) -> Option<PathBuf> {
        let real = Some(dir).filter(|dir| dir.is_absolute()).map(resolved)?;
        let inside = real.strip_prefix(&self.paths.checkout).ok()?;
        let stays = |grant: &Grant| real.starts_with(&grant.path) && grant.path.starts_with(&self.paths.checkout);
        (!self.grants.iter().any(stays)).then(|| copy.join(inside))
    }
}

pub(crate) fn is_device(path: &Path) -> bool {
    path.starts_with("/dev") && !path.starts_with("/dev/shm")
}
