//! Keeps a view set up from one command to the next. A command that wrote nothing leaves nothing to redo, which is
//! what makes a short one cheap.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::guard::{Guard, Rights};
use super::root::{Root, Scratch};
use super::{launch, rules};
use crate::command::{Isolation, Setup};
use crate::error::Doing;
use crate::sys;
use crate::view::View;

/// Mounts and rules do not follow changes to the machine, such as a package being installed, so they are not kept long.
const SHELF_LIFE: Duration = Duration::from_secs(2);

pub(super) struct Scene {
    isolation: Isolation,
    /// The version of Landlock in use, or zero.
    abi: u8,
    guard: Option<Guard>,
    network: bool,
    scratch: Scratch,
    current: Option<Current>,
    litter: Vec<PathBuf>,
}

struct Current {
    view: View,
    sources: Vec<Option<(u64, u64)>>,
    since: Instant,
    walls: Walls,
}

enum Walls {
    Mounts(Root),
    Rules(OwnedFd),
}

impl Scene {
    pub(super) fn new(setup: &Setup) -> io::Result<Self> {
        let Setup { isolation, kernel, network, .. } = *setup;
        let scratch = Scratch { dir: setup.scratch.clone(), made: 0 };
        let mut scene = Self { isolation, abi: 0, guard: None, network, scratch, current: None, litter: Vec::new() };
        if isolation == Isolation::Landlock {
            scene.abi = sys::landlock_abi(kernel.landlock_cap).doing("use Landlock")?;
            scene.guard = kernel.is_guarded.then(|| Guard::start(scene.abi)).transpose()?;
        }
        Ok(scene)
    }

    /// Before a command.
    pub(super) fn set(&mut self, view: View) -> io::Result<()> {
        if self.isolation == Isolation::Namespaces {
            sys::unshare(libc::CLONE_NEWIPC).doing("make an IPC namespace")?;
        }
        // Mounts and rules hold on to files, not names, and a folder may have been made anew under the same name.
        let identify = |path| rustix::fs::stat(path).ok().map(|stat| (stat.st_dev as _, stat.st_ino as _));
        let sources = view.places.values().flat_map(|access| access.sources()).map(identify).collect();
        let fits = |now: &Current| now.view == view && now.sources == sources && now.since.elapsed() < SHELF_LIFE;
        if self.current.as_ref().is_some_and(fits) {
            return Ok(());
        }
        self.clear();
        let walls = match self.isolation {
            Isolation::Namespaces => Walls::Mounts(Root::build(&view, &mut self.scratch)?),
            Isolation::Landlock => {
                let shown = view.shown();
                let ruleset = rules::build(&view, &shown, self.network, self.abi)
                    .map_err(io::Error::other)
                    .doing("make Landlock rules")?;
                if let Some(guard) = &self.guard {
                    let writable = shown.into_iter().filter(|(_, writable)| *writable).map(|(path, _)| path).collect();
                    guard.set(Rights { ruleset: ruleset.try_clone()?, writable });
                }
                Walls::Rules(ruleset)
            }
            Isolation::None => return Ok(()),
        };
        self.current = Some(Current { view, sources, since: Instant::now(), walls });
        Ok(())
    }

    /// In the command's own process.
    pub(super) fn enter(&self) -> io::Result<()> {
        match self.current.as_ref().map(|current| &current.walls) {
            Some(Walls::Mounts(root)) => {
                rustix::process::fchdir(root.top())?;
                rustix::process::chroot(".")?;
            }
            Some(Walls::Rules(rules)) => sys::landlock_restrict(rules.as_fd())?,
            None => return Ok(()),
        }
        launch::drop_capabilities()
    }

    /// After a command: returns the scratch folders that are done with.
    pub(super) fn strike(&mut self) -> Vec<PathBuf> {
        if let Some(Current { view, since, walls: Walls::Mounts(root), .. }) = &mut self.current {
            if since.elapsed() < SHELF_LIFE && view.places.values().all(|access| access.keep().is_none()) {
                self.litter.extend(root.give_up(false));
            } else {
                self.clear();
            }
        }
        std::mem::take(&mut self.litter)
    }

    /// While the owner is busy with the outcome. If it fails, the next command finds out why.
    pub(super) fn reset(&mut self) {
        if let Some(Current { view, walls: Walls::Mounts(root), .. }) = &mut self.current
            && root.refresh(view, &mut self.scratch).is_err()
        {
            self.clear();
        }
    }

    fn clear(&mut self) {
        if let Some(Current { walls: Walls::Mounts(mut root), .. }) = self.current.take() {
            self.litter.extend(root.give_up(true));
        }
    }
}
