//! A long run through a served broker, with engine and broker killed at random.

mod kit;

use std::collections::HashSet;
use std::fs;
use std::time::Duration;

use kit::{Project, TOKEN, task};

const ITERATIONS: usize = 1000;

fn descriptors(pid: u32) -> usize {
    fs::read_dir(format!("/proc/{pid}/fd")).map_or(0, Iterator::count)
}

/// Every process that this test starts has the project's folder in its environment, its working folder or its mounts.
fn survivors(project: &Project) -> Vec<String> {
    let folder = project.temp.path().to_str().unwrap();
    let processes = fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().path());
    let mentions =
        |path: std::path::PathBuf| fs::read(path).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(folder));
    let ours = processes.filter(|it| mentions(it.join("environ")) || mentions(it.join("mountinfo")));
    ours.map(|it| format!("{}: {}", it.display(), fs::read_to_string(it.join("cmdline")).unwrap_or_default())).collect()
}

#[test]
#[ignore = "takes minutes"]
fn a_thousand_iterations_under_random_kills_repay_and_leak_nothing() {
    let tasks = [
        task("legal").does("sleep 120 & [ $(($(cat value) % 7)) != 0 ] && out {}"),
        task("side").after(&["legal"]).does("sleep 0.02; out {}"),
        task("score").after(&["legal"]).with("direction = \"higher\""),
    ];
    let mut project = Project::with(tasks, |it| {
        let propose = "echo $((CRUCIBLE_ITER % 3 ? CRUCIBLE_ITER + 1 : -CRUCIBLE_ITER)) > value";
        it.top = format!("[agent]\nbackend = \"command\"\ngoal = \"Raise it.\"\nagent_cmd = \"{propose}\"\n");
        it.profile = "transport_retries = 5".into();
    });
    let (mut broker, url) = project.serve_broker("127.0.0.1:0").unwrap();
    let address = url.trim_start_matches("http://").trim_end_matches("/mcp").to_owned();
    project.env.extend([("CRUCIBLE_BROKER_URL".into(), url), ("CRUCIBLE_BROKER_TOKEN".into(), TOKEN.into())]);

    let total = ITERATIONS.to_string();
    let run = ["run", "--resume", "--iterations", &total];
    let (mut rng, mut engine) = (fastrand::Rng::with_seed(8), project.start(&run));
    let (mut kills, mut most_descriptors) = ([0; 2], 0);
    // The last quarter is left in peace, so that a leak has time to show.
    while engine.0.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(rng.u64(..500)));
        most_descriptors = most_descriptors.max(descriptors(engine.0.id())).max(descriptors(broker.0.id()));
        if project.events("row").len() > ITERATIONS * 3 / 4 {
            continue;
        }
        let kills_broker = rng.usize(..4) == 0;
        kills[usize::from(kills_broker)] += 1;
        if kills_broker {
            drop(broker);
            broker = project.serve_broker(&address).unwrap().0;
        } else {
            drop(engine);
            engine = project.start(&run);
        }
    }
    engine.finish().expect(0, &[]);
    drop(broker);

    let expected = |iter: i64| match if iter % 3 == 0 { -iter } else { iter + 1 } {
        value if value % 7 == 0 => "discard -".to_owned(),
        value => format!("{} {value}", if value > 0 { "keep" } else { "discard" }),
    };
    assert_eq!(project.decisions()[1..], (1..=ITERATIONS as i64).map(expected).collect::<Vec<_>>());
    assert_eq!(project.events("turn_result").len(), ITERATIONS);

    let mut results = project.events("task_result");
    results.retain(|result| result.get("measured").is_some());
    let rerun = |start: &serde_json::Value| (start["purpose"] == "rerun").then(|| start["reading"].clone());
    let reruns: HashSet<_> = project.events("reading_started").iter().filter_map(rerun).collect();
    let key = |it: &serde_json::Value| format!("{} {} {:?}", it["digest"], it["task"], reruns.get(&it["reading"]));
    assert_eq!(results.iter().map(key).collect::<HashSet<_>>().len(), results.len(), "a task was measured twice");
    // Only a broker's death loses a job, and at most those that it had in flight.
    let lost = project.ran().len() - results.len();
    assert!(lost <= 2 * kills[1], "{lost} jobs were lost to {kills:?} kills");

    kit::wait_until("every process and mount to go", || survivors(&project).is_empty());
    assert!(most_descriptors < 100, "{most_descriptors} descriptors");
    println!(
        "engine and broker kills {kills:?}; {} results; {lost} jobs died with the broker; {most_descriptors} descriptors at most",
        results.len()
    );
}
