//! Builds a candidate, once.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use crucible_broker::{Build, BuildOrder, Fault, Origin, Planted, Watch};
use crucible_sandbox::Io;
use crucible_trees::{Candidate, FileTimes, Store};
use crucible_types::{Digest, log_tail};

use crate::built::{Built, Draft, Notes, Shelf, Tally};
use crate::contain::Containment;
use crate::copied::{HOME, Scene, Stage};
use crate::fault::{OrTransport, disk_full};
use crate::gpus::Lease;
use crate::ground::Ground;
use crate::host::{Host, Launch, shell_command};
use crate::layout::Layout;
use crate::lock::{Lock, wait_for};
use crate::out::Log;
use crate::times::History;
use crate::{cache, gc, layered, planted, times};

const MAX_MESSAGE_BYTES: usize = 4000;
/// By how much two readings of a sound clock may be out of order.
const CLOCK_SLACK: Duration = Duration::from_secs(1);

/// The build of one candidate on one host.
pub(crate) struct Builder<'a> {
    pub(crate) host: &'a Host,
    pub(crate) ground: &'a Ground,
    pub(crate) store: &'a Arc<Store>,
    pub(crate) candidate: &'a Candidate,
    /// Of the substrate, with its fingerprint.
    pub(crate) identity: Digest,
}

impl Builder<'_> {
    fn shelf(&self) -> Shelf<'_> {
        Shelf { area: &self.ground.area.dir, state: &self.ground.paths.state }
    }

    /// Names `what` under all that would make a build stale, which includes the paths that it may have written down.
    fn key_of(&self, what: impl serde::Serialize) -> Digest {
        let Ground { paths, area, .. } = self.ground;
        let places =
            [Some(&paths.checkout), paths.home.as_ref(), Some(&area.dir)].map(|path| path.map(|path| path.as_os_str()));
        let user = rustix::process::geteuid().as_raw();
        Digest::of_json(&(what, self.identity, area.layered, places, user))
    }

    /// The key of this candidate's first build.
    fn first_key(&self) -> Digest {
        self.key_of(self.candidate.build_digest())
    }

    fn key(&self) -> Digest {
        let first = self.first_key();
        self.shelf().renewed(first).unwrap_or(first)
    }

    pub(crate) fn find(&self) -> Result<Option<Built>, Fault> {
        self.shelf().open(self.key()).or_transport("open the built tree")
    }

    pub(crate) fn has_ever_built(&self) -> bool {
        self.shelf().was_ever_built(self.first_key()) || self.shelf().was_ever_built(self.key())
    }

    pub(crate) fn forget(&self) -> Result<(), Fault> {
        self.shelf().forget(self.first_key()).or_transport("forget the build")?;
        History::of(self.ground).map_or(Ok(()), |history| history.forget()).or_transport("forget the build")
    }

    pub(crate) fn build(&self, order: &BuildOrder, watch: &Watch) -> Result<Build, Fault> {
        let ready = |origin, planted| Build::Ready { image: None, origin, planted };
        let Some(command) = &self.candidate.recipe.install_cmd else {
            return Ok(ready(Origin::Reused, Planted::new()));
        };
        let (shelf, key) = (self.shelf(), self.key());
        let draft = wait_for("another build of this candidate", watch, || {
            match shelf.open(key).or_transport("open the built tree")? {
                Some(built) => Ok(Some(Err(built))),
                None => Ok(shelf.draft(key).or_transport("make a folder for the build")?.map(Ok)),
            }
        })?;
        let mut draft = match draft {
            Ok(draft) => draft,
            Err(built) => return Ok(ready(Origin::Reused, built.notes.planted)),
        };
        let origin = match shelf.was_ever_built(key) {
            true => Origin::Rebuilt(
                "its built tree had been removed or damaged, so it was built again from the stored source".into(),
            ),
            false => Origin::Built,
        };
        let made = self.make(&mut draft, |layout, stage| self.run(command, layout, stage, order, watch))?;
        Ok(made.map_or_else(|message| Build::Failed { message }, |planted| ready(origin, planted)))
    }

    /// Sets the scene for `run`, and keeps what it wrote unless it returns a failure, which is then the inner error.
    fn make(
        &self,
        draft: &mut Draft,
        run: impl FnOnce(Layout, Option<&Lock>) -> Result<Option<String>, Fault>,
    ) -> Result<Result<Planted, String>, Fault> {
        const PREPARE: &str = "prepare the build";
        const KEEP: &str = "keep the built tree";
        let Self { host, ground, store, candidate: Candidate { source, recipe, .. }, .. } = *self;
        let stage = (!ground.area.layered).then(|| Stage::claim_any(&ground.area.dir));
        let mut stage = stage.transpose().or_transport(PREPARE)?;
        let number = stage.as_ref().map_or(0, |stage| stage.number);

        // A cache names paths, so each stage has its own. And it belongs to one history of file times.
        let shares_times = ground.writable().next().is_some();
        let succession = (!recipe.cache.is_empty()).then(|| self.key_of((recipe, number, shares_times)));
        let previous = self.cache_for(draft, succession).or_transport(PREPARE)?;
        gc::make_room(&ground.area.dir, 0);
        let times = times::for_build(ground, store, *source, previous.as_ref()).or_transport(PREPARE)?;

        let mut layers = None;
        let layout = match &mut stage {
            Some(stage) => {
                let (mounts, network) = (host.mounts(), recipe.network);
                let scene = Scene { ground, store, source: *source, times: &times, mounts, network };
                stage.for_build(&scene, recipe, previous.as_ref())
            }
            None => {
                let layers = layers.insert(store.layers(*source, &times).or_transport(PREPARE)?);
                let previous = previous.as_ref().map(|previous| &*previous.dir);
                layered::for_build(ground, layers, recipe, &draft.dir, previous)
            }
        };
        if let Some(failure) = run(layout.or_transport(PREPARE)?, stage.as_ref().map(|stage| &stage.lock))? {
            return Ok(Err(failure));
        }

        let changed = match &mut stage {
            Some(stage) => stage.save(store, &draft.dir, previous.as_ref()),
            None => layered::trim(&draft.dir).map(|()| Vec::new()),
        };
        let changed = changed.or_transport(KEEP)?.into_iter().map(Into::into).collect();
        let planted = match &layers {
            Some(layers) => layered::planted(ground, layers, &draft.dir),
            None => planted::in_home(ground, &draft.dir.join(HOME)),
        };
        // Through the cache, what one candidate planted would reach the next, which would take the blame.
        let hands_on_cache = previous.as_ref().is_none_or(|previous| planted.is_subset(&previous.notes.planted));
        // The notes are read for every use of the build, and a shared history is kept elsewhere.
        let times = if shares_times { FileTimes::default() } else { times };
        let (parts, tally, newest) = (Vec::new(), Tally::default(), UNIX_EPOCH);
        let notes =
            Notes { source: *source, times, stage: number, changed, planted: planted.clone(), parts, tally, newest };
        let bytes = self.shelf().commit(draft, notes).or_transport(KEEP)?;
        stage.map_or(Ok(()), |stage| stage.label(draft.key)).or_transport(KEEP)?;
        succession.filter(|_| hands_on_cache).inspect(|succession| self.shelf().set_latest(*succession, draft.key));
        drop(previous);
        gc::make_room(&ground.area.dir, bytes);
        Ok(Ok(planted))
    }

    /// The build whose cache this one starts from.
    fn cache_for(&self, draft: &Draft, succession: Option<Digest>) -> std::io::Result<Option<Built>> {
        let Some(succession) = succession.filter(|_| draft.key == self.first_key()) else { return Ok(None) };
        // After the clock is set back, a new object file would look older than the program that it must be linked into.
        let now = draft.dir.metadata()?.modified()?;
        Ok(self.shelf().latest(succession)?.filter(|previous| previous.notes.newest <= now + CLOCK_SLACK))
    }

    /// Returns what to say if the command failed.
    fn run(
        &self,
        command: &str,
        layout: Layout,
        stage: Option<&Lock>,
        order: &BuildOrder,
        watch: &Watch,
    ) -> Result<Option<String>, Fault> {
        let Self { host, ground, .. } = *self;
        let launch = Launch {
            layout,
            argv: shell_command(command),
            env: self.candidate.recipe.env.iter().map(|(name, value)| (name.into(), value.into())).collect(),
            pass_env: &host.profile.local.pass_env,
            network: self.candidate.recipe.network,
            gpus: Lease::default(),
            turn: None,
            stage,
            containment: Some(Containment::Build { caches: cache::folders(&self.candidate.recipe).1 }),
            limit: Some(order.limit),
            background: false,
        };
        let mut log = Log::new(&order.log);
        let io = Io::Captured { stdin: &[], stdout: &mut log, stderr: None };
        let outcome = host.with_slot(ground, None, |slot| host.run(ground, slot, launch, io, &watch.stop));
        History::of(ground).inspect(|history| _ = history.note_end_of_command());
        let outcome = log.close(outcome)?;
        if outcome.disk_full {
            return Err(disk_full());
        }
        Ok((!outcome.end.is_success()).then(|| failure(&format!("install_cmd {}", outcome.end), &order.log)))
    }
}

fn failure(headline: &str, log: &Path) -> String {
    let tail = log_tail(log, 60);
    match &tail[tail.ceil_char_boundary(tail.len().saturating_sub(MAX_MESSAGE_BYTES))..] {
        "" => headline.into(),
        words => format!("{headline}:\n{words}"),
    }
}
