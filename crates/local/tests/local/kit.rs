//! A throwaway user with a home, a checkout and an executor.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use crucible_broker::{Build, BuildOrder, Executor, Fault, Job, Watch};
use crucible_local::{Host, LocalExecutor, Site};
use crucible_manifest::{Isolation, JobTemplate, Profile, Recipe};
use crucible_trees::{Candidate, Store};
use crucible_types::{Digest, End, Id, Measurement, StateDir, Stop};

pub(crate) const LONG: Duration = Duration::from_secs(120);

pub(crate) struct World {
    pub(crate) base: PathBuf,
    pub(crate) profile: Profile,
    pub(crate) site: Site,
    pub(crate) recipe: Recipe,
}

/// Runs `test` in a fresh world under each of these isolations that the machine allows.
pub(crate) fn under(isolations: &[Isolation], test: impl Fn(&mut World)) {
    for &isolation in isolations {
        let mut world = World::new(isolation);
        match Host::new(&world.profile, world.site.clone()) {
            Ok(_) => println!("under {isolation:?}"),
            Err(why) => {
                println!("skipped: {why}");
                continue;
            }
        }
        test(&mut world);
    }
}

pub(crate) fn under_all(test: impl Fn(&mut World)) {
    under(&[Isolation::Namespaces, Isolation::Landlock, Isolation::None], test);
}

pub(crate) fn confined(test: impl Fn(&mut World)) {
    under(&[Isolation::Namespaces, Isolation::Landlock], test);
}

impl World {
    fn new(isolation: Isolation) -> Self {
        let base = tempfile::Builder::new().prefix("crucible é,").tempdir().unwrap().keep().canonicalize().unwrap();
        let world = Self::at(base, isolation);
        for file in ["home/.ssh/key", "side/.keep", "repo/crucible.toml", "repo/reference/golden", "repo/value"] {
            world.write(file, "1\n");
        }
        world
    }

    /// Jobs may write `side`, which they know as `$SIDE`, and they know the rest as `$BASE`.
    pub(crate) fn at(base: PathBuf, isolation: Isolation) -> Self {
        let checkout = base.join("repo");
        let mut profile = Profile::default();
        profile.local.isolation = Some(isolation);
        profile.local.writable = vec![base.join("side")];
        profile.local.pass_env = vec!["BASE".into(), "SIDE".into()];
        let env = [
            ("PATH", "/usr/local/bin:/usr/bin:/bin".into()),
            ("HOME", base.join("home")),
            ("BASE", base.clone()),
            ("SIDE", base.join("side")),
            ("API_TOKEN", "secret".into()),
        ];
        let site = Site {
            state: StateDir::create(&checkout.join(".crucible")).unwrap(),
            hidden: vec![checkout.clone(), checkout.join("crucible.toml"), checkout.join("reference")],
            env: env.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
            checkout,
        };
        Self { base, profile, site, recipe: Recipe::default() }
    }

    pub(crate) fn is(&self, isolation: Isolation) -> bool {
        self.profile.local.isolation == Some(isolation)
    }

    pub(crate) fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.site.env.insert(name.into(), value.into());
    }

    /// Takes on the home and the toolchains of whoever runs the tests.
    pub(crate) fn as_real_user(&mut self) {
        self.site.env.extend(env::vars_os());
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        let path = self.base.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.base.join(name)).unwrap_or_default()
    }

    /// Runs a script unconfined, in the base folder.
    pub(crate) fn sh(&self, script: &str) {
        let done = Command::new("sh").args(["-ec", script]).current_dir(&self.base).output().unwrap();
        assert!(done.status.success(), "{script}: {}", String::from_utf8_lossy(&done.stderr));
    }

    pub(crate) fn host(&self) -> Host {
        Host::new(&self.profile, self.site.clone()).unwrap()
    }

    pub(crate) fn engine(&self) -> Engine {
        let store = Arc::new(Store::open(self.site.state.trees()).unwrap());
        let executor = LocalExecutor::new(Arc::new(self.host()), Arc::clone(&store));
        Engine { executor, store, site: self.site.clone(), recipe: self.recipe.clone() }
    }

    /// An engine, and the checkout as it is now, built.
    pub(crate) fn start(&self) -> (Engine, Digest) {
        let engine = self.engine();
        let digest = engine.built();
        (engine, digest)
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if let Ok(outside) = fs::read_link(self.site.state.root().join("local/outside")) {
            _ = crucible_trees::remove_all(&outside);
        }
        _ = crucible_trees::remove_all(&self.base);
    }
}

pub(crate) struct Engine {
    pub(crate) executor: LocalExecutor,
    pub(crate) store: Arc<Store>,
    site: Site,
    recipe: Recipe,
}

pub(crate) struct Ran {
    pub(crate) result: Result<Measurement, Fault>,
    pub(crate) log: String,
    pub(crate) artifact: PathBuf,
}

pub(crate) fn template(command: &str) -> JobTemplate {
    JobTemplate { command: command.into(), ..JobTemplate::default() }
}

pub(crate) fn quiet() -> Watch<'static> {
    Watch::quiet(Stop::default())
}

impl Engine {
    pub(crate) fn snapshot(&self) -> Digest {
        let Site { checkout, state, hidden, .. } = &self.site;
        let exclude = [&hidden[1..], &[state.root().to_owned()]].concat();
        let source = self.store.snapshot(checkout, &exclude).unwrap();
        let reference = Some(self.store.snapshot_folder(&hidden[2]).unwrap());
        self.store.put_candidate(&Candidate { source, reference, recipe: self.recipe.clone() }).unwrap()
    }

    pub(crate) fn build(&self, digest: Digest) -> Result<Build, Fault> {
        let id = Id::random();
        self.executor.build(&BuildOrder { id, digest, limit: LONG, log: self.site.state.job_log(id) }, &quiet())
    }

    #[track_caller]
    pub(crate) fn built(&self) -> Digest {
        let digest = self.snapshot();
        let build = self.build(digest);
        assert!(matches!(build, Ok(Build::Ready { .. })), "{build:?}");
        digest
    }

    pub(crate) fn job<'a>(&self, digest: Digest, template: &'a JobTemplate) -> Job<'a> {
        let (id, state) = (Id::random(), &self.site.state);
        let limit = template.timeout.unwrap_or(LONG);
        Job {
            id,
            digest,
            task: "a $task",
            case: None,
            pair: None,
            inputs: None,
            exclusive: false,
            template,
            limit,
            log: state.job_log(id),
            artifact: state.artifact(id),
        }
    }

    pub(crate) fn run_watched(&self, digest: Digest, template: &JobTemplate, watch: &Watch) -> Ran {
        self.run_job(self.job(digest, template), watch)
    }

    pub(crate) fn run_job(&self, job: Job, watch: &Watch) -> Ran {
        let result = self.executor.run(&job, watch);
        let log = String::from_utf8_lossy(&fs::read(&job.log).unwrap_or_default()).into_owned();
        Ran { result, log, artifact: job.artifact }
    }

    pub(crate) fn run(&self, digest: Digest, template: &JobTemplate) -> Ran {
        self.run_watched(digest, template, &quiet())
    }

    /// Runs a script in which every line must succeed, and returns what it printed.
    #[track_caller]
    pub(crate) fn ok(&self, digest: Digest, script: &str) -> String {
        self.run(digest, &template(&strict(script))).ok()
    }
}

/// `set -e` overlooks `!`, so scripts say `fails`.
pub(crate) fn strict(script: &str) -> String {
    let fails = r#"fails() { if ("$@") >/dev/null 2>&1; then echo "should have failed: $*"; exit 1; fi; }"#;
    format!("set -e\n{fails}\nput() {{ echo x >> \"$1\"; }}\n{script}")
}

impl Ran {
    #[track_caller]
    pub(crate) fn ok(self) -> String {
        assert_eq!(self.result.map(|measured| measured.end), Ok(End::Exit(0)), "{}", self.log);
        self.log
    }
}

#[track_caller]
pub(crate) fn wait_until(mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < LONG, "still waiting");
        thread::sleep(Duration::from_millis(10));
    }
}

/// Starts a detached process that ignores SIGTERM and holds the pipe `$SIDE/alive` open, for two minutes at most.
pub(crate) const STRAGGLER: &str = r#"mkfifo "$SIDE/alive"
    (setsid sh -c 'trap "" TERM; exec 3<>"$SIDE/alive"; : > "$SIDE/up"; exec sleep 120' >/dev/null 2>&1 &)
    until [ -e "$SIDE/up" ]; do sleep 0.01; done
"#;

pub(crate) fn straggler_lives(side: &Path) -> bool {
    use rustix::fs::{Mode, OFlags};
    assert!(side.join("up").exists(), "it never started");
    rustix::fs::open(side.join("alive"), OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty()).is_ok()
}
