//! The blocking face of the crate.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crucible_broker::{Build, BuildOrder, Executor, Fault, Job, Substrate, Watch};
use crucible_manifest::{KubernetesProfile, Profile, Recipe};
use crucible_trees::Store;
use crucible_types::{Digest, Id, Measurement, StateDir};
use tokio::runtime::Runtime;
use tokio::sync::OnceCell;

use crate::cluster::Cluster;
use crate::image::Images;
use crate::job::Jobs;
use crate::stop::unless_stopped;

const DEFAULT_INFLIGHT: usize = 8;
/// A deletion takes milliseconds, and is waited for because the process may be about to exit. After this long it goes
/// on in the background.
const DELETE_WAIT: Duration = Duration::from_secs(2);

/// Call it from ordinary threads, never from inside an asynchronous runtime.
pub struct KubernetesExecutor {
    profile: Profile,
    settings: KubernetesProfile,
    folder: PathBuf,
    images: Images,
    cluster: OnceCell<Cluster>,
    runtime: Background,
}

/// Dropping a runtime waits for its threads, which a hung name lookup would make last.
struct Background(Option<Runtime>, tokio::runtime::Handle);

impl Drop for Background {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

impl KubernetesExecutor {
    /// Sends nothing and writes nothing.
    pub fn new(profile: &Profile, recipe: &Recipe, store: Arc<Store>, state: StateDir) -> Result<Self, Fault> {
        let settings = profile.kubernetes.clone();
        let settings = settings.ok_or_else(|| Fault::Rejected("the profile has no [measure.kubernetes]".into()))?;
        // It fails only if the process has chosen a provider already.
        #[allow(deprecated, reason = "the other provider needs cmake to build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let folder = state.root().join("kubernetes");
        let images = Images::new(&settings, recipe, store, folder.clone())?;
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
        let runtime = runtime.map_err(|error| Fault::Transport(format!("cannot start a thread: {error}")))?;
        let handle = runtime.handle().clone();
        let runtime = Background(Some(runtime), handle);
        Ok(Self { profile: profile.clone(), settings, folder, images, cluster: OnceCell::new(), runtime })
    }

    fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        // These futures are large, and callers' threads may have small stacks.
        self.runtime.1.block_on(Box::pin(work))
    }

    async fn cluster(&self) -> Result<&Cluster, Fault> {
        self.cluster.get_or_try_init(|| Cluster::configure(&self.settings)).await
    }

    fn jobs(&self) -> Result<Jobs, Fault> {
        Ok(Jobs { client: self.block_on(self.cluster())?.client.clone(), folder: self.folder.clone() })
    }

    fn delete(&self, jobs: Jobs, id: Id) {
        let deletion = self.runtime.1.spawn(jobs.delete(id));
        let _ = self.block_on(async { tokio::time::timeout(DELETE_WAIT, deletion).await });
    }
}

impl Executor for KubernetesExecutor {
    fn substrate(&self) -> Result<Substrate, Fault> {
        let settings = &self.settings;
        let (cluster, gpus, base) = self.block_on(async {
            let cluster = self.cluster().await?;
            let memo = self
                .folder
                .join(format!("gpus-{}", Digest::of_json(&(cluster.identity, &settings.node_selector)).short()));
            let (gpus, base) = tokio::try_join!(cluster.gpus(settings, &memo), self.images.base_digest())?;
            Ok((cluster.identity, gpus, base))
        })?;
        let volumes: Vec<_> = settings.volumes.iter().map(|volume| format!("{volume:?}")).collect();
        Ok(Substrate {
            identity: Digest::of_json(&(
                "kubernetes",
                cluster,
                &settings.node_selector,
                gpus.kinds,
                &base,
                &settings.cpu,
            )),
            limits: Digest::of_json(&(&settings.memory, &settings.shm, volumes)),
            toolchain: [("the base image".into(), base)].into(),
            deadline: self.profile.deadline,
            isolation: "kubernetes".into(),
            unguarded: [
                "the network, unless a NetworkPolicy closes it",
                "the base image's files, from the build and the job",
            ]
            .map(String::from)
            .into(),
            max_inflight: self.profile.max_inflight.unwrap_or(DEFAULT_INFLIGHT),
            max_gpus: self.profile.max_gpus.unwrap_or(gpus.most),
            one_machine: false,
            detached: true,
        })
    }

    fn is_built(&self, digest: Digest) -> Result<bool, Fault> {
        Ok(self.block_on(self.images.find(digest))?.is_some())
    }

    fn forget_build(&self, digest: Digest) -> Result<(), Fault> {
        self.images.forget(digest)
    }

    fn build(&self, order: &BuildOrder, watch: &Watch) -> Result<Build, Fault> {
        self.block_on(unless_stopped(&watch.stop, self.images.build(order)))
    }

    fn run(&self, job: &Job, watch: &Watch) -> Result<Measurement, Fault> {
        let jobs = self.jobs()?;
        let image = self.images.for_job(job, self.profile.deadline);
        let result = self.block_on(jobs.run(job, &self.settings, image, watch));
        match &result {
            Err(Fault::Cancelled) => self.release(job.id),
            // A Job that still waits must not start later.
            Err(Fault::Transport(_)) => self.delete(jobs, job.id),
            Ok(_) | Err(Fault::Lost(_) | Fault::Rejected(_)) => {}
        }
        result
    }

    fn release(&self, id: Id) {
        if let Ok(jobs) = self.jobs() {
            jobs.forget(id);
            self.delete(jobs, id);
        }
    }
}
