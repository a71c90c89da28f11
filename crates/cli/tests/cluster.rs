//! The binary on a real cluster. `.ci/cluster` provides one.

mod kit;

use std::collections::BTreeSet;
use std::fs;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crucible_types::Id;
use kit::{BINARY, Project, Task, task, toml, wait_until};
use serde_json::{Value, json};

const WAITS: &str =
    r#"echo before; touch "$SIDE/up"; until [ -e "$SIDE/go" ]; do sleep 0.2; done; echo after; metric 7"#;
const AGENT: &str = r#"
[judge]
direction = "lower"
[agent]
backend = "command"
goal = "Less."
agent_cmd = 'test ! -e /data/broker/trees && case $CRUCIBLE_ITER in 1) echo 0.5;; 2) echo 3;; *) echo broken;; esac > value'
"#;
const DECISIONS: [&str; 4] = ["baseline 1", "keep 0.5", "discard 3", "discard -"];

fn variable(name: &str) -> String {
    std::env::var(name).expect("these tests run from .ci/cluster")
}

#[track_caller]
fn stdout(command: &mut Command) -> String {
    let done = command.output().unwrap();
    assert!(done.status.success(), "{command:?}: {}", String::from_utf8_lossy(&done.stderr));
    String::from_utf8(done.stdout).unwrap().trim().to_owned()
}

/// A project with a namespace and a repository of images to itself.
struct OnCluster {
    project: Project,
    namespace: String,
}

impl OnCluster {
    /// `build` and `kubernetes` are further lines of `[measure.build]` and `[measure.kubernetes]`.
    fn new(tasks: impl IntoIterator<Item = Task>, top: &str, build: &str, kubernetes: &str) -> Self {
        let namespace = format!("test-{}", Id::random());
        let project = Project::with(tasks, |project| {
            let (side, registry) = (toml(project.side.to_str().unwrap()), variable("TESTBED_REGISTRY"));
            project.top = top.into();
            project.measure = format!("[measure.build]\nbase_image = \"{}\"\n{build}", variable("TESTBED_BASE_IMAGE"));
            project.profile = "executor = \"kubernetes\"".into();
            project.local += &format!(
                "[measure.kubernetes]\nnamespace = \"{namespace}\"\nregistry = \"{registry}/{namespace}\"\n\
                 volumes = [{{ host_path = {side}, mount_path = {side}, read_only = false }}]\n{kubernetes}"
            );
            project.env.extend(["KUBECONFIG", "CONTAINERS_STORAGE_CONF"].map(|name| (name.into(), variable(name))));
        });
        let on = Self { project, namespace };
        on.kubectl(&["create", "namespace", &on.namespace]);
        on
    }

    #[track_caller]
    fn kubectl(&self, arguments: &[&str]) -> String {
        stdout(Command::new(variable("TESTBED_KUBECTL")).args(["-n", &self.namespace]).args(arguments))
    }

    fn jobs(&self) -> String {
        self.kubectl(&["get", "jobs", "-o", "name"])
    }

    /// Plays Kueue's part for the one Job that there is, once it exists.
    fn suspend(&self, suspend: bool) {
        wait_until("a Job", || !self.jobs().is_empty());
        self.kubectl(&["patch", &self.jobs(), "-p", &json!({"spec": {"suspend": suspend}}).to_string()]);
    }

    /// Each attempt's status.
    fn attempts(&self) -> Vec<Value> {
        self.project.events("task_result").iter().map(|event| event["status"].clone()).collect()
    }

    /// The same project, measured on this machine.
    fn locally(&self) -> Project {
        Project::with(self.project.tasks.clone(), |local| {
            (local.top, local.measure) = (self.project.top.clone(), self.project.measure.clone());
        })
    }
}

#[test]
#[ignore = "needs a cluster"]
fn a_graph_has_the_verdict_that_it_has_locally() {
    let tasks = [
        task("builds").does("metric $(cat built)"),
        task("close").after(&["builds"]).with("threshold = 2\ndirection = \"lower\""),
        task("tidy").after(&["builds"]).does("exit 4").advisory(),
        task("tidier").after(&["tidy"]).advisory(),
        task("bench").after(&["close"]),
    ];
    let on = OnCluster::new(tasks, "", "install_cmd = \"cp value built\"", "");
    let local = on.locally();
    for (value, outline) in [("1", "0: pass pass fail blocked pass"), ("3", "1: pass fail fail blocked blocked")] {
        let [there, here] = [&on.project, &local].map(|project| {
            project.write("value", value);
            project.measure()
        });
        assert_eq!([there.outline(), here.outline()], [outline; 2]);
        assert_eq!(there.value["score"], here.value["score"]);
        assert!(there.text("image").contains("@sha256:"));
    }
    assert_eq!(on.jobs(), "");
}

#[test]
#[ignore = "needs a cluster"]
fn a_run_decides_as_it_does_locally() {
    let on = OnCluster::new([task("bench")], AGENT, "", "");
    for project in [&on.project, &on.locally()] {
        project.run(&["run", "--iterations", "3"]).expect(0, &[]);
        assert_eq!(project.decisions(), DECISIONS);
    }
}

#[test]
#[ignore = "needs a cluster"]
fn the_next_engine_adopts_a_job_that_runs_or_has_finished() {
    for finished in [false, true] {
        let on = OnCluster::new([task("a").does(WAITS)], "", "", "");
        let engine = on.project.start(&["measure"]);
        on.project.wait_for_flag("up");
        drop(engine);
        if finished {
            on.project.flag("go");
            on.kubectl(&["wait", &on.jobs(), "--for=condition=Complete", "--timeout=2m"]);
        }
        let engine = on.project.start(&["measure"]);
        wait_until("the next engine", || on.project.events("reading_started").len() == 2);
        on.project.flag("go");
        engine.finish().expect(0, &[]);
        assert_eq!((on.project.ran(), on.attempts(), on.jobs()), (vec!["a".into()], vec![json!("pass")], "".into()));
        on.project.run(&["logs", "--task", "a"]).expect(0, &["before\nafter\n"]);
    }
}

#[test]
#[ignore = "needs a cluster"]
fn a_preemption_that_no_engine_saw_is_one_visible_attempt() {
    let on = OnCluster::new([task("a").does(WAITS)], "", "", "queue = \"gpu\"");
    let engine = on.project.start(&["measure"]);
    on.suspend(false);
    on.project.wait_for_flag("up");
    drop(engine);
    let (first, pods) = (on.jobs(), || on.kubectl(&["get", "pods", "--no-headers"]));
    on.suspend(true);
    wait_until("the pod to go", || pods().is_empty());
    on.project.flag("go");
    on.suspend(false);
    wait_until("a replacement that cannot run", || pods().contains("SchedulingGated"));
    assert_eq!(on.project.ran(), ["a"]);

    let engine = on.project.start(&["measure"]);
    wait_until("a new Job", || ![first.as_str(), ""].contains(&on.jobs().as_str()));
    on.suspend(false);
    engine.finish().expect(0, &[]);
    assert_eq!((on.project.ran(), on.attempts()), (vec!["a".into()], vec![json!("transport"), json!("pass")]));
}

#[test]
#[ignore = "needs a cluster"]
fn ctrl_c_deletes_the_job() {
    let on = OnCluster::new([task("a").does(WAITS)], "", "", "");
    let engine = on.project.start(&["measure"]);
    on.project.wait_for_flag("up");
    engine.ctrl_c();
    assert_ne!(engine.finish().exit, 0);
    assert_eq!(on.jobs(), "");
}

#[test]
#[ignore = "needs a cluster"]
fn regrade_builds_nothing_until_the_image_is_deleted() {
    let on = OnCluster::new([task("a")], "", "install_cmd = \"cat /proc/sys/kernel/random/uuid > built\"", "");
    let first = on.project.measure();
    let regrade = ["regrade", "--digest", first.text("digest"), "--task", "a"];
    // No two builds of this recipe give the same image.
    assert_eq!(on.project.json(&regrade).text("image"), first.text("image"));

    let url = format!("http://{}", first.text("image").replacen('/', "/v2/", 1).replace('@', "/manifests/"));
    stdout(Command::new("curl").args(["-fsS", "-X", "DELETE", &url]));
    on.project.run(&regrade).expect(0, &[first.text("image"), "deleted from the registry"]);
    assert_eq!(on.project.ran(), ["a"; 3]);
}

/// Stands between the engine and the API server. It holds the open connections, or `None` while it drops every one.
struct Relay(Arc<Mutex<Option<Vec<TcpStream>>>>);

impl Relay {
    fn insert(project: &mut Project) -> Self {
        let config = fs::read_to_string(variable("KUBECONFIG")).unwrap();
        let server = config.lines().find_map(|line| line.trim().strip_prefix("server: https://")).unwrap().to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let path = project.temp.path().join("kubeconfig");
        fs::write(&path, config.replace(&server, &listener.local_addr().unwrap().to_string())).unwrap();
        project.env.insert("KUBECONFIG".into(), path.display().to_string());
        let relay = Self(Arc::new(Mutex::new(Some(Vec::new()))));
        let open = relay.0.clone();
        std::thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let mut open = open.lock().unwrap();
                let Some(open) = open.as_mut() else { continue };
                let far = TcpStream::connect(&server).unwrap();
                for (from, to) in [(&near, &far), (&far, &near)] {
                    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    std::thread::spawn(move || (std::io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
                }
                open.push(near);
            }
        });
        relay
    }

    fn cut(&self) {
        self.0.lock().unwrap().take().into_iter().flatten().for_each(|stream| _ = stream.shutdown(Shutdown::Both));
    }

    fn mend(&self) {
        *self.0.lock().unwrap() = Some(Vec::new());
    }
}

#[test]
#[ignore = "needs a cluster"]
fn an_api_server_that_is_away_for_20_s_loses_no_job() {
    let mut on = OnCluster::new([task("a").does(WAITS), task("b").after(&["a"])], "", "", "");
    let relay = Relay::insert(&mut on.project);
    let engine = on.project.start(&["measure"]);
    wait_until("the live log", || on.project.run(&["logs", "--task", "a"]).out.contains("before"));
    relay.cut();
    on.project.flag("go");
    std::thread::sleep(Duration::from_secs(20));
    relay.mend();
    engine.finish().expect(0, &[]);
    assert_eq!((on.project.ran(), on.attempts()), (vec!["a".into(), "b".into()], vec![json!("pass"); 2]));
    assert_eq!(on.project.run(&["logs", "--task", "a"]).out, "before\nafter\n");
}

/// The test base with this build of the binary, and this machine's git and bash.
fn loop_image(on: &OnCluster) -> String {
    let root = on.project.temp.path().join("image");
    let mut files = BTreeSet::new();
    for (program, place) in [(BINARY, "bin/crucible"), ("/usr/bin/git", "bin/git"), ("/bin/bash", "bin/bash")] {
        let libraries = stdout(Command::new("ldd").arg(program));
        let libraries = libraries.split_whitespace().filter(|word| word.starts_with('/'));
        files.extend(libraries.map(|path| (path.to_owned(), path[1..].to_owned())));
        files.insert((program.into(), place.into()));
    }
    files.insert(("/usr/bin/git".into(), "bin/git-upload-pack".into()));
    files.insert(("/etc/ssl/certs/ca-certificates.crt".into(), "etc/ssl/certs/ca-certificates.crt".into()));
    for (from, to) in files {
        fs::create_dir_all(root.join(&to).parent().unwrap()).unwrap();
        fs::copy(from, root.join(to)).unwrap();
    }
    let image = format!("{}/{}:loop", variable("TESTBED_REGISTRY"), on.namespace);
    let buildah = |arguments: &[&str]| stdout(on.project.program("buildah").args(arguments));
    buildah(&["from", "--tls-verify=false", "--name", &on.namespace, &variable("TESTBED_BASE_IMAGE")]);
    buildah(&["copy", &on.namespace, root.to_str().unwrap(), "/"]);
    buildah(&["commit", "--tls-verify=false", "--rm", &on.namespace, &format!("docker://{image}")]);
    image
}

/// Makes up for what the test cluster lacks: Services, a storage class, and a route to its registry.
fn fit_to_testbed(objects: &mut Vec<Value>, name: &str, data: &Path) {
    let api = fs::read_to_string(variable("KUBECONFIG")).unwrap();
    let port = api.lines().find_map(|line| line.trim().strip_prefix("server: https://127.0.0.1:")).unwrap();
    let pod = &mut objects.iter_mut().find(|object| object["kind"] == "Job").unwrap()["spec"]["template"]["spec"];
    pod["hostNetwork"] = true.into();
    let address = [("KUBERNETES_SERVICE_HOST", "127.0.0.1"), ("KUBERNETES_SERVICE_PORT", port)];
    let address = address.map(|(name, value)| json!({"name": name, "value": value}));
    pod["initContainers"][1]["env"].as_array_mut().unwrap().extend(address);
    objects.push(json!({
        "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name},
        "spec": {
            "capacity": {"storage": "50Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": data},
            "claimRef": {"namespace": name, "name": "crucible-loop"},
        },
    }));
}

#[test]
#[ignore = "needs a cluster"]
fn the_rendered_pod_runs_the_loop_under_its_own_role() {
    let large =
        r#"{ printf '{"metric": %s' $(cat value); head -c 3000000 /dev/zero | tr '\0' ' '; echo '}'; } > "$OUT""#;
    let on = OnCluster::new([task("bench").does(large)], AGENT, "", "");
    let (data, file) = (on.project.temp.path().join("data"), on.project.temp.path().join("objects"));
    on.project.git(&["clone", "--bare", ".", data.join("origin.git").to_str().unwrap()]);
    let render = ["deploy", "render", "--image", &loop_image(&on), "--repo", "/data/origin.git", "--iterations", "3"];
    fs::write(&file, on.project.run(&render).expect(0, &[]).out).unwrap();
    let objects = on.kubectl(&["create", "--dry-run=client", "-o", "json", "-f", file.to_str().unwrap()]);
    let mut objects = serde_json::Deserializer::from_str(&objects).into_iter().map(Result::unwrap).collect();
    fit_to_testbed(&mut objects, &on.namespace, &data);
    fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()).unwrap();
    on.kubectl(&["apply", "-f", file.to_str().unwrap()]);

    on.kubectl(&["wait", "job/crucible-loop", "--for=jsonpath={.status.conditions[0].status}=True", "--timeout=4m"]);
    let printed = on.kubectl(&["logs", "--all-containers", "--ignore-errors", "job/crucible-loop"]);
    fs::create_dir_all(on.project.state()).unwrap();
    fs::copy(data.join("loop/session.jsonl"), on.project.state().join("session.jsonl")).expect(&printed);
    assert_eq!(on.project.decisions(), DECISIONS, "{printed}");
    assert_eq!(on.jobs(), "job.batch/crucible-loop");
}
