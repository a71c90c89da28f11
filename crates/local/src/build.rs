//! Builds a candidate, once.

use std::path::Path;
use std::sync::Arc;

use crucible_broker::{Build, BuildOrder, Fault, Origin, Watch};
use crucible_sandbox::Io;
use crucible_trees::{Candidate, Store};
use crucible_types::{Digest, log_tail};

use crate::built::{Built, Draft, Notes, Shelf, Tally};
use crate::copied::{Scene, Stage};
use crate::fault::{OrTransport, disk_full};
use crate::gpus::Lease;
use crate::ground::Ground;
use crate::host::{Host, Launch, shell_command};
use crate::layout::Layout;
use crate::lock::wait_for;
use crate::out::Log;
use crate::site::Env;
use crate::{layered, times};

const MAX_MESSAGE_BYTES: usize = 4000;

/// The build of one candidate on one host.
pub(crate) struct Builder<'a> {
    pub(crate) host: &'a Host,
    pub(crate) ground: &'a Ground,
    pub(crate) store: &'a Arc<Store>,
    pub(crate) candidate: &'a Candidate,
    pub(crate) fingerprint: Option<Digest>,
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
        Digest::of_json(&(what, self.host.identity, self.fingerprint, area.layered, places, user))
    }

    pub(crate) fn find(&self) -> Result<Option<Built>, Fault> {
        self.shelf().open(self.key_of(self.candidate.digest())).or_transport("open the built tree")
    }

    pub(crate) fn build(&self, order: &BuildOrder, watch: &Watch) -> Result<Build, Fault> {
        let ready = |origin| Build::Ready { image: None, origin };
        let Some(command) = &self.candidate.recipe.install_cmd else { return Ok(ready(Origin::Reused)) };
        let (shelf, key) = (self.shelf(), self.key_of(order.digest));
        let draft = wait_for("another build of this candidate", watch, || match self.find()? {
            Some(_) => Ok(Some(None)),
            None => Ok(shelf.draft(key).or_transport("make a folder for the build")?.map(Some)),
        })?;
        let Some(mut draft) = draft else { return Ok(ready(Origin::Reused)) };
        let origin = match shelf.was_ever_built(key) {
            true => Origin::Rebuilt(
                "its built tree had been removed or damaged, so it was built again from the stored source".into(),
            ),
            false => Origin::Built,
        };
        let failure = self.make(&mut draft, |layout| self.run(command, layout, order, watch))?;
        Ok(failure.map_or(ready(origin), |message| Build::Failed { message }))
    }

    /// Sets the scene for `run`, and keeps what it wrote unless it returns a failure.
    fn make(
        &self,
        draft: &mut Draft,
        run: impl FnOnce(Layout) -> Result<Option<String>, Fault>,
    ) -> Result<Option<String>, Fault> {
        const PREPARE: &str = "prepare the build";
        const KEEP: &str = "keep the built tree";
        let Self { host, ground, store, candidate: Candidate { source, recipe, .. }, .. } = *self;
        let stage = (!ground.area.layered).then(|| Stage::claim_any(&ground.area.dir));
        let mut stage = stage.transpose().or_transport(PREPARE)?;
        let number = stage.as_ref().map_or(0, |stage| stage.number);

        // A cache names paths, so each stage has its own. And it belongs to one history of file times.
        let shares_times = ground.writable().next().is_some();
        let succession = (!recipe.cache.is_empty()).then(|| self.key_of((recipe, number, shares_times)));
        let previous =
            succession.map_or(Ok(None), |succession| self.shelf().latest(succession)).or_transport(PREPARE)?;
        let times = times::for_build(ground, store, *source, previous.as_ref()).or_transport(PREPARE)?;

        let layers;
        let layout = match &mut stage {
            Some(stage) => {
                let (mounts, network) = (host.mounts(), recipe.network);
                let scene = Scene { ground, store, source: *source, times: &times, mounts, network };
                stage.for_build(&scene, recipe, previous.as_ref())
            }
            None => {
                layers = store.layers(*source, &times).or_transport(PREPARE)?;
                let previous = previous.as_ref().map(|previous| &*previous.dir);
                layered::for_build(ground, &layers, recipe, &draft.dir, previous)
            }
        };
        if let Some(failure) = run(layout.or_transport(PREPARE)?)? {
            return Ok(Some(failure));
        }

        let changed = match &mut stage {
            Some(stage) => stage.save(store, &draft.dir, previous.as_ref()),
            None => layered::trim(&draft.dir).map(|()| Vec::new()),
        };
        let changed = changed.or_transport(KEEP)?.into_iter().map(Into::into).collect();
        let notes =
            Notes { source: *source, times, stage: number, changed, parts: Vec::new(), tally: Tally::default() };
        self.shelf().commit(draft, notes).or_transport(KEEP)?;
        stage.map_or(Ok(()), |stage| stage.label(draft.key)).or_transport(KEEP)?;
        succession.inspect(|succession| self.shelf().set_latest(*succession, draft.key));
        Ok(None)
    }

    /// Returns what to say if the command failed.
    fn run(&self, command: &str, layout: Layout, order: &BuildOrder, watch: &Watch) -> Result<Option<String>, Fault> {
        let Self { host, ground, .. } = *self;
        let launch = Launch {
            layout,
            argv: shell_command(command),
            env: Env::new(),
            pass_env: &host.profile.local.pass_env,
            network: self.candidate.recipe.network,
            gpus: Lease::default(),
            limit: Some(order.limit),
            background: false,
        };
        let mut log = Log::new(&order.log);
        let io = Io::Captured { stdin: &[], stdout: &mut log, stderr: None };
        let outcome = host.with_slot(ground, |slot| host.run(ground, slot, launch, io, &watch.stop));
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
