//! A run with four iterations at once, whose engine and broker are killed at random.

mod kit;

use std::collections::{HashMap, HashSet};
use std::fs;
use std::time::Duration;

use kit::{Project, TOKEN, agent, task};
use serde_json::Value;

const PARALLEL: usize = 4;
const SLOTS: usize = 3;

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

/// What each iteration writes on its own line of one file.
const FATES: [&str; 7] = ["gain", "slow", "wrong", "gain", "slow", "racy", "slow"];

fn project(iterations: usize) -> Project {
    let tasks = [
        task("legal").does("sleep 120 & ! grep -q wrong lines && out {}"),
        task("race").after(&["legal"]).does("sleep 0.02; ! grep -q racy lines && out {}"),
        task("score")
            .after(&["legal"])
            .does("metric $(($(grep -c -e gain -e racy lines) - $(grep -c slow lines)))")
            .with("direction = \"higher\""),
    ];
    Project::with(tasks, |it| {
        let choose = format!("set -- {}; shift $((CRUCIBLE_ITER % {}))", FATES.join(" "), FATES.len());
        it.top = agent(&format!("{choose}; sed -i \"${{CRUCIBLE_ITER}}s/.*/$1/\" lines"));
        it.profile = format!("transport_retries = 5\nmax_inflight = {SLOTS}");
        it.write("lines", &"plain\n".repeat(iterations));
    })
}

fn soak(iterations: usize, served: bool) {
    let mut project = project(iterations);
    let mut broker = served.then(|| project.serve_broker("127.0.0.1:0").unwrap());
    if let Some((_, url)) = &broker {
        project
            .env
            .extend([("CRUCIBLE_BROKER_URL".into(), url.clone()), ("CRUCIBLE_BROKER_TOKEN".into(), TOKEN.into())]);
    }
    let (total, parallel) = (iterations.to_string(), PARALLEL.to_string());
    let run = ["run", "--resume", "--iterations", &total, "--parallel", &parallel];
    let (mut rng, mut engine) = (fastrand::Rng::with_seed(8), project.start(&run));
    let (mut engine_kills, mut broker_kills, mut most_descriptors) = (0, 0, 0);
    let log_size = || fs::metadata(project.state().join("session.jsonl")).map_or(0, |found| found.len());
    let mut size_at_last_kill = 0;
    while engine.0.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(rng.u64(..500)));
        let processes = [Some(&engine), broker.as_ref().map(|(broker, _)| broker)];
        most_descriptors =
            processes.iter().flatten().map(|it| descriptors(it.0.id())).fold(most_descriptors, usize::max);
        // A slow machine must still get somewhere, and the last quarter is left in peace, so that a leak has time to show.
        if log_size() < size_at_last_kill + 10_000 || project.events("row").len() > iterations * 3 / 4 {
            continue;
        }
        size_at_last_kill = log_size();
        if let Some((running, url)) = broker.take_if(|_| rng.usize(..4) == 0) {
            drop(running);
            broker = project.serve_broker(url.trim_start_matches("http://").trim_end_matches("/mcp"));
            broker_kills += 1;
        } else {
            drop(engine);
            engine = project.start(&run);
            engine_kills += 1;
        }
    }
    engine.finish().expect(0, &[]);
    drop(broker);

    check_decisions(&project, iterations);
    let measured = check_payments(&project);
    let turns = project.events("turn_result").iter().filter(|turn| turn["outcome"] == "edited").count();
    assert_eq!(turns, iterations, "a finished turn was taken again");
    // A job is lost only with the process that runs it. Those that the run cancelled have a result.
    let cancelled =
        project.events("task_result").iter().filter(|it| it["status"] == "blocked" && it["attempt"] != 0).count();
    let lost = project.ran().len().saturating_sub(measured + cancelled);
    let deadly_kills = if served { broker_kills } else { engine_kills };
    assert!(lost <= SLOTS * deadly_kills, "{lost} jobs were lost to {deadly_kills} kills");

    kit::wait_until("every process and mount to go", || survivors(&project).is_empty());
    assert!(most_descriptors < 150, "{most_descriptors} descriptors");
    println!(
        "{engine_kills} engine and {broker_kills} broker kills; {measured} results; {lost} jobs died with their process; \
         {most_descriptors} descriptors at most"
    );
}

/// Every gain is kept, and each commit on the branch is a tree that was measured valid.
fn check_decisions(project: &Project, iterations: usize) {
    let fates = (1..=iterations).map(|iter| FATES[iter % FATES.len()]);
    let best: Vec<&str> = fates.map(|fate| if fate == "gain" { "gain" } else { "plain" }).collect();
    assert_eq!(project.git(&["show", &format!("{}:lines", project.branch())]), best.join("\n"));
    let rows: Vec<Value> = project.events("row").into_iter().map(|event| event["row"].clone()).collect();
    let standing: HashMap<_, _> = rows.iter().map(|row| (row["iter"].as_u64(), &row["decision"])).collect();
    assert!(standing.len() == iterations + 1 && standing.values().all(|decision| *decision != "inconclusive"));

    let keeps: Vec<&Value> = rows.iter().filter(|row| row["decision"] == "keep").collect();
    let commits = project.git(&["rev-list", "--reverse", &format!("main..{}", project.branch())]);
    assert_eq!(
        commits.lines().collect::<Vec<_>>(),
        keeps.iter().map(|row| row["commit"].as_str().unwrap()).collect::<Vec<_>>()
    );
    let is_whole = |verdict: &&Value| verdict["valid"] == true && verdict["detail"]["tasks"][1]["status"] == "pass";
    let verdicts = project.events("verdict");
    let valid: HashSet<_> = verdicts.iter().filter(is_whole).map(|verdict| &verdict["digest"]).collect();
    let store = std::sync::Arc::new(crucible_trees::Store::open(project.state().join("trees")).unwrap());
    let judge_files = ["crucible.toml", "crucible.profile.toml", "reference"].map(|name| project.root.join(name));
    for keep in keeps {
        let measured = store.candidate(keep["digest"].as_str().unwrap().parse().unwrap()).unwrap().source;
        let committed = store.snapshot_rev(&project.root, keep["commit"].as_str().unwrap(), &judge_files).unwrap();
        assert!(valid.contains(&keep["digest"]) && measured == committed, "{keep}");
    }
}

/// No task is measured twice, but by separate reruns. Answers how many were measured.
fn check_payments(project: &Project) -> usize {
    let mut results = project.events("task_result");
    results.retain(|result| result.get("measured").is_some());
    let key = |it: &Value| format!("{} {} {:?}", it["digest"], it["task"], it.get("rerun").map(|_| &it["reading"]));
    assert_eq!(results.iter().map(key).collect::<HashSet<_>>().len(), results.len(), "a task was measured twice");
    results.len()
}

#[test]
fn a_short_soak_on_this_machine() {
    soak(35, false);
}

#[test]
fn a_short_soak_through_a_broker() {
    soak(35, true);
}

#[test]
#[ignore = "takes minutes"]
fn a_thousand_iterations_on_this_machine() {
    soak(1000, false);
}

#[test]
#[ignore = "takes minutes"]
fn a_thousand_iterations_through_a_broker() {
    soak(1000, true);
}
