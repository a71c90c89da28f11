//! An executor on the cluster of `scripts/testbed`, with a namespace and a repository of its own.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crucible_broker::{Build, BuildOrder, Executor, Fault, Job, Watch};
use crucible_kubernetes::KubernetesExecutor;
use crucible_manifest::{JobTemplate, KubernetesProfile, Profile, Recipe, Volume, VolumeSource};
use crucible_trees::{Candidate, Store};
use crucible_types::{Digest, Id, Measurement, StateDir, Stop};
use tempfile::TempDir;

pub(crate) const LONG: Duration = Duration::from_secs(300);

pub(crate) fn testbed(name: &str) -> String {
    std::env::var(format!("TESTBED_{name}")).expect("these tests run from .ci/cluster")
}

#[track_caller]
pub(crate) fn until(what: &str, condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(200));
    }
}

pub(crate) fn sh(command: &str) -> JobTemplate {
    JobTemplate { command: command.into(), ..Default::default() }
}

pub(crate) struct Bed {
    dir: TempDir,
    namespace: String,
    pub(crate) settings: KubernetesProfile,
    pub(crate) recipe: Recipe,
    pub(crate) inputs: Option<Vec<String>>,
    pub(crate) state: StateDir,
    store: Arc<Store>,
    pub(crate) stop: Stop,
    /// What the executor said that it was waiting for.
    pub(crate) reasons: Mutex<Vec<Option<String>>>,
}

impl Bed {
    /// Jobs can write to `/side`, which is the folder `side` here.
    pub(crate) fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let namespace = format!("test-{}", Id::random());
        let side = VolumeSource::HostPath(dir.path().join("side").display().to_string());
        let settings = KubernetesProfile {
            namespace: Some(namespace.clone()),
            registry: format!("{}/{namespace}", testbed("REGISTRY")),
            volumes: vec![Volume { source: side, mount_path: "/side".into(), read_only: false }],
            ..Default::default()
        };
        let state = StateDir::create(&dir.path().join("state")).unwrap();
        let store = Arc::new(Store::open(state.trees()).unwrap());
        let recipe = Recipe { base_image: Some(testbed("BASE_IMAGE")), ..Default::default() };
        let (stop, reasons) = Default::default();
        let bed = Self { dir, namespace, settings, recipe, inputs: None, state, store, stop, reasons };
        bed.write("source/main", "source");
        bed.write("reference/secret", "reference");
        bed.write("side/ran", "");
        bed.kubectl(&["create", "namespace", &bed.namespace]);
        bed
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), text).unwrap();
    }

    /// How many lines jobs have added to `/side/ran`.
    pub(crate) fn ran(&self) -> usize {
        read(&self.path("side/ran")).lines().count()
    }

    pub(crate) fn log(&self, id: Id) -> String {
        read(&self.state.job_log(id))
    }

    pub(crate) fn said(&self, words: &str) -> bool {
        self.reasons.lock().unwrap().iter().flatten().any(|reason| reason.contains(words))
    }

    #[track_caller]
    pub(crate) fn kubectl(&self, arguments: &[&str]) -> String {
        let output = Command::new(testbed("KUBECTL")).args(["-n", &self.namespace]).args(arguments).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    /// A new one each time, as after a restart.
    pub(crate) fn executor(&self) -> KubernetesExecutor {
        let profile = Profile { kubernetes: Some(self.settings.clone()), ..Default::default() };
        KubernetesExecutor::new(&profile, &self.recipe, self.store.clone(), self.state.clone()).unwrap()
    }

    pub(crate) fn digest(&self) -> Digest {
        let tree = |name| self.store.snapshot_folder(&self.path(name)).unwrap();
        let candidate =
            Candidate { source: tree("source"), reference: Some(tree("reference")), recipe: self.recipe.clone() };
        self.store.put_candidate(&candidate).unwrap()
    }

    pub(crate) fn build_within(&self, limit: Duration) -> Result<Build, Fault> {
        let id = Id::random();
        let order = BuildOrder { id, digest: self.digest(), limit, log: self.state.job_log(id) };
        self.executor().build(&order, &Watch::quiet(self.stop.clone()))
    }

    #[track_caller]
    pub(crate) fn built(self) -> Self {
        let build = self.build_within(LONG);
        assert!(matches!(build, Ok(Build::Ready { .. })), "{build:?}");
        self
    }

    pub(crate) fn run_as(&self, id: Id, template: &JobTemplate) -> Result<Measurement, Fault> {
        let (log, artifact) = (self.state.job_log(id), self.state.artifact(id));
        let limit = template.timeout.unwrap_or(LONG);
        let job = Job {
            id,
            digest: self.digest(),
            task: "a $(OUT) 'é'",
            case: None,
            pair: None,
            inputs: self.inputs.as_deref(),
            exclusive: false,
            template,
            limit,
            log,
            artifact,
        };
        let waiting = |reason| self.reasons.lock().unwrap().push(reason);
        self.executor().run(&job, &Watch { stop: self.stop.clone(), waiting: &waiting, traceparent: None })
    }

    #[track_caller]
    pub(crate) fn run(&self, template: &JobTemplate) -> Measurement {
        self.run_as(Id::random(), template).unwrap()
    }

    /// Runs a job while `meanwhile` does something to it.
    pub(crate) fn during(&self, template: &JobTemplate, meanwhile: impl FnOnce(Id)) -> Result<Measurement, Fault> {
        let id = Id::random();
        std::thread::scope(|scope| {
            let run = scope.spawn(|| self.run_as(id, template));
            if let Err(panic) = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| meanwhile(id))) {
                self.stop.raise();
                println!("the job: {:?}", run.join());
                std::panic::resume_unwind(panic);
            }
            run.join().unwrap()
        })
    }

    /// Plays Kueue's part.
    pub(crate) fn suspend(&self, id: Id, suspend: bool) {
        let patch = format!(r#"{{"spec": {{"suspend": {suspend}}}}}"#);
        self.kubectl(&["patch", "job", &format!("crucible-{id}"), "-p", &patch]);
    }

    /// Deletes an image, named by digest, from the registry.
    pub(crate) fn delete_image(&self, image: &str) {
        let url = format!(
            "http://{}/v2/{}/manifests/{}",
            testbed("REGISTRY"),
            self.namespace,
            image.split_once('@').unwrap().1
        );
        assert!(
            Command::new("curl").args(["-fsS", "--noproxy", "*", "-X", "DELETE", &url]).status().unwrap().success()
        );
    }
}

impl Drop for Bed {
    fn drop(&mut self) {
        let arguments = ["-n", &self.namespace, "delete", "jobs", "--all", "--wait=false"];
        let _ = Command::new(testbed("KUBECTL")).args(arguments).output();
    }
}

fn read(path: &Path) -> String {
    String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned()
}
