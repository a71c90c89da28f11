//! What the local executor adds to a job: `cargo bench -p crucible-local [-- FILES]`.
//!
//! Each figure is the mean over a row of jobs, next to the same command run bare in the same minute.

use std::error::Error;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, fs};

use crucible_broker::{Executor, Job, Watch};
use crucible_local::{Host, LocalExecutor, Site};
use crucible_manifest::{Isolation, JobTemplate, Profile, Recipe};
use crucible_trees::{Candidate, Store};
use crucible_types::{Id, StateDir, Stop};

const CASES: [(&str, &str, u32); 3] = [
    ("writes $OUT", r#"echo {} > "$OUT""#, 300),
    ("writes its folder", r#"echo {} > "$OUT"; : > litter"#, 100),
    ("prints 1 GB", "head -c 1000000000 /dev/zero", 1),
];

fn mean_ms(runs: u32, mut run: impl FnMut() -> Result<(), Box<dyn Error>>) -> Result<f64, Box<dyn Error>> {
    let began = Instant::now();
    (0..runs).try_for_each(|_| run())?;
    Ok(began.elapsed().as_secs_f64() * 1e3 / f64::from(runs))
}

fn main() -> Result<(), Box<dyn Error>> {
    let files = env::args().find_map(|word| word.parse().ok()).unwrap_or(10);
    let base = tempfile::tempdir()?;
    let checkout = base.path().join("checkout");
    for number in 0..files {
        let folder = checkout.join((number / 100_u32).to_string());
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(number.to_string()), number.to_string())?;
    }
    let state = StateDir::create(&base.path().join("state"))?;
    let store = Arc::new(Store::open(state.trees())?);
    let candidate = Candidate { source: store.snapshot(&checkout, &[])?, reference: None, recipe: Recipe::default() };
    let digest = store.put_candidate(&candidate)?;
    let site = Site { state: state.clone(), checkout, hidden: Vec::new(), env: env::vars_os().collect() };

    for isolation in [Isolation::Namespaces, Isolation::Landlock, Isolation::None] {
        let mut profile = Profile::default();
        profile.local.isolation = Some(isolation);
        let Ok(host) = Host::new(&profile, site.clone()).inspect_err(|why| println!("{why}")) else { continue };
        let choosing = mean_ms(20, || Ok(Host::new(&profile, site.clone()).map(drop)?))?;
        let executor = LocalExecutor::new(Arc::new(host), Arc::clone(&store));
        let run = |command: &str| {
            let (id, template) = (Id::random(), &JobTemplate { command: command.into(), ..JobTemplate::default() });
            let (log, artifact) = (state.job_log(id), state.artifact(id));
            let job = Job {
                id,
                digest,
                task: "bench",
                case: None,
                pair: None,
                inputs: None,
                exclusive: false,
                template,
                limit: Duration::MAX,
                log,
                artifact,
            };
            let end = executor.run(&job, &Watch::quiet(Stop::default()))?.end;
            if end.is_success() { Ok(()) } else { Err(end.to_string().into()) }
        };
        let first = mean_ms(1, || run("true"))?;
        println!("{isolation:?}, {files} files: choosing it {choosing:.2} ms, first job {first:.1} ms");
        for (name, command, runs) in CASES {
            let floor = mean_ms(runs, || {
                let mut bare = Command::new("/bin/sh");
                bare.args(["-c", command]).current_dir(base.path()).env("OUT", "out").stdout(Stdio::piped());
                let mut child = bare.spawn()?;
                child.stdout.take().map(|mut printed| std::io::copy(&mut printed, &mut std::io::sink())).transpose()?;
                _ = child.wait().and_then(|_| fs::remove_file(base.path().join("out")));
                Ok(())
            })?;
            let ours = mean_ms(runs, || run(command))?;
            println!("  {name:<18} {ours:8.2} ms   bare {floor:8.2} ms   {:.1}x", ours / floor);
        }
        let began = Instant::now();
        drop(executor);
        println!("  closing {:.1} ms", began.elapsed().as_secs_f64() * 1e3);
    }
    Ok(())
}
