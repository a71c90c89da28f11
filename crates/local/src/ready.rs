//! What all attempts on the same part of a candidate share, and the few such things that are kept at hand.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use crucible_broker::Fault;
use crucible_sandbox::Access;
use crucible_trees::{Candidate, FileTimes, Folder, Layers, Store, TreeId};
use crucible_types::{Digest, Id, guard};

use crate::built::Built;
use crate::fault::{OrTransport, removed};
use crate::ground::Ground;
use crate::layered;
use crate::layout::Layout;
use crate::times::{self, History, Version};

pub(crate) const PREPARE: &str = "prepare the candidate";
/// Each holds a few file descriptors.
const MAX_AT_HAND: usize = 16;

/// What an attempt sees of a candidate. `None` is all of the sources, or all of the reference.
#[derive(Clone, PartialEq)]
pub(crate) struct Part {
    pub(crate) digest: Digest,
    pub(crate) inputs: Option<Vec<String>>,
    pub(crate) reference: Option<Vec<String>>,
}

pub(crate) struct Ready {
    pub(crate) part: Part,
    pub(crate) ground: Arc<Ground>,
    /// Holds only the part.
    pub(crate) candidate: Candidate,
    pub(crate) built: Option<Built>,
    pub(crate) times: FileTimes,
    times_version: Option<Version>,
    pub(crate) layered: Option<Layered>,
}

pub(crate) struct Layered {
    pub(crate) layout: Layout,
    pub(crate) reference: PathBuf,
    held: (Layers, Folder),
}

impl Ready {
    /// `whole_source` is the tree that the part was cut from. File times follow that, so all parts agree on them.
    pub(crate) fn new(
        ground: Arc<Ground>,
        store: &Store,
        part: Part,
        candidate: Candidate,
        whole_source: TreeId,
        built: Option<Built>,
    ) -> Result<Self, Fault> {
        let (times, times_version) =
            times::for_tasks(&ground, store, whole_source, built.as_ref()).or_transport(PREPARE)?;
        let mut ready = Self { part, ground, candidate, built, times, times_version, layered: None };
        ready.layered = ready.ground.area.layered.then(|| ready.lay_out(store)).transpose()?;
        Ok(ready)
    }

    fn lay_out(&self, store: &Store) -> Result<Layered, Fault> {
        let Self { part, ground, candidate, built, times, .. } = self;
        let source = store.layers_of_part(part.inputs.as_deref(), candidate.source, times).or_transport(PREPARE)?;
        let reference = candidate.reference.unwrap_or_else(TreeId::empty);
        let folder = store.folder_of_part(part.reference.as_deref(), reference).or_transport(PREPARE)?;
        let mut layout = layered::for_task(ground, &source, built.as_ref().map(|built| &*built.dir));
        layout.view.edition = Id::random().0;
        let reference = layout.lend("reference", Access::Read, folder.path());
        Ok(Layered { layout, reference, held: (source, folder) })
    }

    /// False once its build is gone, or another candidate has had the `writable` folders.
    fn is_current(&self) -> bool {
        self.built.as_ref().is_none_or(Built::is_there)
            && History::of(&self.ground).and_then(|history| history.version()) == self.times_version
    }

    /// For when a job has failed: whether what it was given is still on disk.
    pub(crate) fn verify(&self) -> Result<(), Fault> {
        if let Some(built) = self.built.as_ref().filter(|built| !built.verify()) {
            let dir = built.dir.display();
            return Err(Fault::Transport(format!(
                "the built tree {dir} was damaged or removed, and will be built again"
            )));
        }
        let held = self.layered.iter().map(|layered| &layered.held);
        let mut dirs = held.flat_map(|(source, reference)| source.dirs().into_iter().chain([reference.path()]));
        dirs.find(|dir| !dir.exists()).map_or(Ok(()), |dir| Err(removed(dir)))
    }
}

/// The parts that jobs are using, and the other parts of the candidate that ran last. Each comes with the identity that
/// it was made under, and the newest is first.
#[derive(Default)]
pub(crate) struct AtHand(Mutex<Vec<(Digest, Arc<Ready>)>>);

impl AtHand {
    /// `make` answers `None` if the part needs a build that is not there.
    pub(crate) fn get_or_make(
        &self,
        identity: Digest,
        part: &Part,
        make: impl FnOnce() -> Result<Option<Ready>, Fault>,
    ) -> Result<Option<Arc<Ready>>, Fault> {
        let mut all = guard(&self.0);
        all.retain(|(made_under, ready)| *made_under == identity && (ready.part != *part || ready.is_current()));
        if let Some((_, ready)) = all.iter().find(|(_, ready)| ready.part == *part) {
            return Ok(Some(Arc::clone(ready)));
        }
        all.retain(|(_, ready)| is_worth_keeping(ready, part.digest) && ready.is_current());
        all.truncate(MAX_AT_HAND - 1);
        let made = make()?.map(Arc::new);
        all.splice(0..0, made.clone().map(|ready| (identity, ready)));
        Ok(made)
    }

    pub(crate) fn make_way_for(&self, digest: Digest) {
        guard(&self.0).retain(|(_, ready)| is_worth_keeping(ready, digest));
    }

    pub(crate) fn clear(&self) {
        guard(&self.0).clear();
    }
}

/// Letting go of another candidate lets the store turn its folders into the next one's, and its build be freed.
fn is_worth_keeping(ready: &Arc<Ready>, next: Digest) -> bool {
    ready.part.digest == next || Arc::strong_count(ready) > 1
}
