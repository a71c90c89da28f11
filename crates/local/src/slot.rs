//! A slot is all that one command at a time needs: a sandbox and its folders. Slots are recycled, within an engine and
//! from one engine to the next, because making one costs more than a short job.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::thread::{self, JoinHandle};

use crucible_sandbox::{Error, Isolation, Kernel, Sandbox, Setup};
use crucible_trees::remove_all;
use crucible_types::{Digest, guard};

use crate::area::try_claim;
use crate::contain::Installation;
use crate::copied::Copies;
use crate::copy::has_attributes;
use crate::fault::about;
use crate::lock::Lock;

const SCRATCH: &str = "scratch";
const PRIVATE: u32 = 0o700;

pub(crate) struct Slot {
    /// Without and with the network. A run goes back and forth between its agent and its jobs.
    sandboxes: [Option<Sandbox>; 2],
    pub(crate) copies: Copies,
    pub(crate) contain: Installation,
    dir: PathBuf,
    /// Folders to remove before the next command.
    pub(crate) litter: Vec<PathBuf>,
    /// The candidate that it last ran, whose files it may still have.
    last: Option<Digest>,
    pub(crate) lock: Lock,
}

impl Slot {
    fn claim(area: &Path) -> io::Result<Self> {
        for number in 0u32.. {
            if let Some(lock) = try_claim(area, "slots", number)? {
                let dir = area.join("slots").join(number.to_string());
                // Root's jobs have no more right to another user's folders than anyone else's.
                if fs::symlink_metadata(&dir).is_ok_and(|found| found.uid() != rustix::process::geteuid().as_raw()) {
                    remove_all(&dir).map_err(|error| about(&dir, &error))?;
                }
                let mut slot = Self {
                    sandboxes: [None, None],
                    copies: Copies::at(dir.clone()),
                    contain: Installation::at(dir.join("contain")),
                    dir,
                    litter: Vec::new(),
                    last: None,
                    lock,
                };
                return slot.clean().map(|()| slot);
            }
        }
        Err(io::ErrorKind::QuotaExceeded.into())
    }

    /// The folder of `$OUT`.
    pub(crate) fn out(&self) -> PathBuf {
        self.dir.join("out")
    }

    pub(crate) fn tmp(&self) -> PathBuf {
        self.dir.join("tmp")
    }

    /// Whether someone has deleted the slot since it was claimed.
    pub(crate) fn is_gone(&self) -> bool {
        !self.dir.join(SCRATCH).exists() || self.lock.0.metadata().is_ok_and(|lock| lock.nlink() == 0)
    }

    pub(crate) fn sandbox(
        &mut self,
        isolation: Isolation,
        kernel: Kernel,
        network: bool,
    ) -> Result<&mut Sandbox, Error> {
        let scratch = self.dir.join(SCRATCH).join(if network { "online" } else { "offline" });
        let (setup, place) = (Setup { isolation, kernel, network, scratch }, &mut self.sandboxes[usize::from(network)]);
        let serving = place.take().and_then(|mut sandbox| sandbox.serves(&setup).then_some(sandbox));
        let sandbox = match serving {
            Some(sandbox) => sandbox,
            None => {
                empty(&setup.scratch)?;
                Sandbox::start(setup, self.lock.0.try_clone()?)?
            }
        };
        Ok(place.insert(sandbox))
    }

    fn clean(&mut self) -> io::Result<()> {
        self.litter.drain(..).try_for_each(|dir| remove_all(&dir))?;
        empty(&self.out()).and_then(|()| empty(&self.tmp()))
    }

    /// Whether cleaning could take a while.
    fn is_littered(&self) -> bool {
        !self.litter.is_empty() || !is_as_new(&self.out()) || !is_as_new(&self.tmp())
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.sandboxes = [None, None];
        self.litter.push(self.dir.join(SCRATCH));
        _ = self.clean();
    }
}

fn is_as_new(dir: &Path) -> bool {
    !has_attributes(dir)
        && fs::symlink_metadata(dir).is_ok_and(|found| found.is_dir() && found.permissions().mode() & 0o1777 == PRIVATE)
        && fs::read_dir(dir).is_ok_and(|mut entries| entries.next().is_none())
}

/// Makes `dir` an empty folder. It stays the same folder if it can, since a sandbox set up for it then still fits.
fn empty(dir: &Path) -> io::Result<()> {
    if fs::symlink_metadata(dir).is_ok_and(|found| found.is_dir()) {
        _ = fs::read_dir(dir).and_then(|mut entries| entries.try_for_each(|entry| remove_all(&entry?.path())));
    }
    if !is_as_new(dir) {
        remove_all(dir)?;
        fs::create_dir_all(dir)?;
        fs::set_permissions(dir, Permissions::from_mode(PRIVATE))?;
    }
    Ok(())
}

/// The slots that this engine holds and is not using.
#[derive(Default)]
pub(crate) struct Slots(Mutex<Idle>);

#[derive(Default)]
struct Idle {
    clean: Vec<Slot>,
    cleaning: Vec<JoinHandle<io::Result<Slot>>>,
}

impl Idle {
    fn finish_cleaning(&mut self) {
        self.clean.extend(self.cleaning.drain(..).filter_map(|thread| thread.join().ok()?.ok()));
    }
}

impl Slots {
    /// Waits for all cleaning, so that removing one job's files cannot disturb the next job's timing.
    pub(crate) fn take(&self, area: &Path, candidate: Option<Digest>) -> io::Result<Slot> {
        let mut cleaned = Idle { clean: Vec::new(), cleaning: std::mem::take(&mut guard(&self.0).cleaning) };
        cleaned.finish_cleaning();
        let mut idle = guard(&self.0);
        idle.clean.append(&mut cleaned.clean);
        let warm = idle.clean.iter().rposition(|slot| slot.last == candidate);
        let slot = warm.or(idle.clean.len().checked_sub(1)).map(|place| idle.clean.remove(place));
        drop(idle);
        let mut slot = slot.map_or_else(|| Slot::claim(area), Ok)?;
        slot.last = candidate;
        Ok(slot)
    }

    /// Returns at once: the job's result should be on record before its files are cleared away.
    pub(crate) fn give_back(&self, mut slot: Slot) {
        if !slot.is_littered() {
            guard(&self.0).clean.push(slot);
        } else if let Ok(thread) = thread::Builder::new().spawn(move || slot.clean().map(|()| slot)) {
            guard(&self.0).cleaning.push(thread);
        }
    }

    /// Lets go of every idle slot.
    pub(crate) fn close(&self) {
        let mut idle = std::mem::take(&mut *guard(&self.0));
        idle.finish_cleaning();
    }
}

impl Drop for Slots {
    fn drop(&mut self) {
        self.close();
    }
}
