//! The engine and a broker as two processes, either of which may be killed.

mod kit;

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use kit::{LEAVE_A_PROCESS, Project, Running, TOKEN, Task, task, toml, wait_for_no_process, wait_until};
use rustix::process::Signal;
use serde_json::Value;

const ANY_PORT: &str = "127.0.0.1:0";

/// An engine's project, and a broker's, which has the same judge and another candidate.
struct Pair {
    broker: Option<Running>,
    engine: Project,
    remote: Project,
}

impl Pair {
    fn new(listen: &str, tasks: impl IntoIterator<Item = Task>, adjust: impl Fn(&mut Project)) -> Self {
        let mut engine = Project::with(tasks, &adjust);
        let remote = Project::with(engine.tasks.clone(), |remote| {
            remote.side.clone_from(&engine.side);
            adjust(remote);
            remote.write("value", "404\n");
        });
        engine.env.insert("CRUCIBLE_BROKER_TOKEN".into(), TOKEN.into());
        let mut pair = Self { broker: None, engine, remote };
        pair.serve(listen);
        pair
    }

    fn serve(&mut self, listen: &str) {
        let (broker, url) = self.remote.serve_broker(listen).unwrap();
        self.broker = Some(broker);
        self.engine.env.insert("CRUCIBLE_BROKER_URL".into(), url);
    }

    /// Kills the broker, and starts another at its address.
    fn restart(&mut self) {
        self.broker = None;
        let url = self.engine.env["CRUCIBLE_BROKER_URL"].clone();
        self.serve(url.trim_start_matches("http://").trim_end_matches("/mcp"));
    }

    /// Each of the engine's results as `task attempt status`.
    fn attempts(&self) -> Vec<String> {
        let line = |result: &Value| format!("{} {} {}", result["task"], result["attempt"], result["status"]);
        self.engine.events("task_result").iter().map(|result| line(result).replace('"', "")).collect()
    }

    /// Starts a reading, and returns once its held task runs.
    fn reading(&self) -> Running {
        let reading = self.engine.start(&["measure"]);
        self.engine.wait_for_flag("left");
        reading
    }
}

/// Runs until the flag `go` is there.
fn held(name: &str) -> Task {
    task(name).does(&format!(
        "echo begun\n{LEAVE_A_PROCESS}\nuntil [ -e \"$SIDE/go\" ]; do sleep 0.02; done\necho ended; metric 1"
    ))
}

#[test]
fn the_broker_measures_the_engines_candidate_and_sends_everything_back() {
    let proxy = TcpListener::bind(ANY_PORT).unwrap();
    proxy.set_nonblocking(true).unwrap();
    let tasks = [task("a").does("echo from afar; metric $(cat built)")];
    let pair = Pair::new(ANY_PORT, tasks, |project| {
        project.measure = "[measure.build]\ninstall_cmd = \"cp value built\"".into();
        project.env.insert("HTTP_PROXY".into(), format!("http://{}", proxy.local_addr().unwrap()));
    });
    for value in [2.0, 3.0] {
        pair.engine.write("value", &value.to_string());
        assert_eq!(pair.engine.measure().value["score"], value);
    }
    assert!(proxy.accept().is_err(), "the token went to a proxy");
    drop(pair.broker);
    pair.engine.run(&["logs", "--task", "a"]).expect(0, &["from afar"]);
}

#[test]
fn an_engine_that_differs_from_its_broker_measures_nothing() {
    let mut pair = Pair::new(ANY_PORT, [task("a")], |_| {});
    pair.engine.run(&["measure", "--caps", "fp8"]).expect(2, &["caps lack `fp8`"]);
    pair.engine.write("reference/extra", "");
    pair.engine.run(&["measure"]).expect(2, &["reference folder differ"]);
    pair.engine.env.insert("CRUCIBLE_BROKER_TOKEN".into(), "another-token-0123456789".into());
    pair.engine.run(&["measure"]).expect(2, &["HTTP 401"]);
    assert!(pair.engine.ran().is_empty());
}

#[test]
fn a_killed_engines_job_can_be_followed_and_is_not_paid_for_again() {
    let mut pair = Pair::new("127.0.0.2:0", [held("a")], |_| {});
    drop(pair.reading());
    let mut logs = pair.engine.start(&["logs", "--task", "a", "--follow"]);
    assert_eq!(logs.line(), "begun\n");
    pair.engine.flag("go");
    assert_eq!(logs.finish().expect(0, &[]).out, "ended\n");

    pair.restart();
    assert_eq!((pair.engine.measure().outline(), pair.engine.ran()), ("0: pass".into(), vec!["a".into()]));
}

#[test]
fn a_killed_broker_costs_one_visible_attempt_and_no_build() {
    let mut pair = Pair::new("127.0.0.3:0", [task("a"), held("b").after(&["a"])], |project| {
        let build = format!("echo build >> '{}/ran'", project.side.display());
        project.measure = format!("[measure.build]\ninstall_cmd = {}", toml(&build));
    });
    let reading = pair.reading();
    pair.broker = None;
    wait_for_no_process(&pair.engine.side);
    pair.engine.flag("go");
    pair.restart();
    reading.finish().expect(0, &[]);
    assert_eq!(pair.attempts(), ["a 1 pass", "b 1 transport", "b 2 pass"]);
    assert_eq!(pair.engine.ran(), ["build", "a", "b", "b"]);
}

#[test]
fn ctrl_c_in_the_engine_ends_the_job_at_the_broker() {
    let pair = Pair::new(ANY_PORT, [held("a")], |_| {});
    let reading = pair.reading();
    reading.ctrl_c();
    assert_ne!(reading.finish().exit, 0);
    wait_for_no_process(&pair.engine.side);

    pair.engine.flag("go");
    assert_eq!(pair.engine.measure().outline(), "0: pass");
    assert_eq!(pair.attempts(), ["a 1 transport", "a 1 pass"]);
}

#[test]
fn a_broker_that_is_told_to_stop_ends_its_jobs_and_blames_no_candidate() {
    let mut pair = Pair::new("127.0.0.4:0", [held("a")], |project| project.profile = "transport_retries = 0".into());
    let (reading, broker) = (pair.reading(), pair.broker.take().unwrap());
    broker.signal(Signal::TERM);
    broker.finish().expect(0, &[]);
    wait_for_no_process(&pair.engine.side);
    reading.finish().expect(3, &[]);
    assert_eq!(pair.attempts(), ["a 1 transport"]);
}

#[test]
fn two_engines_take_turns_at_an_exclusive_task_and_the_second_knows_why() {
    let pair = Pair::new(ANY_PORT, [held("a")], |_| {});
    let first = pair.reading();
    let other_state = pair.engine.temp.path().join("other");
    let second = pair.engine.start(&["measure", "--state-dir", other_state.to_str().unwrap()]);
    let log = || fs::read_to_string(other_state.join("session.jsonl")).unwrap_or_default();
    wait_until("the reason", || log().contains("an exclusive job is ahead of it"));
    assert_eq!(pair.engine.ran(), ["a"]);
    pair.engine.flag("go");
    for reading in [first, second] {
        reading.finish().expect(0, &[]);
    }
}

const CALLS_THE_BROKER: &str = r#"#!/usr/bin/env python3
import json, os, urllib.request

def call(tool, **arguments):
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
    headers = {"Authorization": "Bearer " + os.environ["CRUCIBLE_BROKER_TOKEN"], "Content-Type": "application/json",
               "Accept": "application/json, text/event-stream"}
    request = urllib.request.Request(os.environ["CRUCIBLE_BROKER_URL"], json.dumps(message).encode(), headers)
    last = urllib.request.urlopen(request).read().strip().splitlines()[-1]
    return json.loads(last.removeprefix(b"data:"))["result"]["structuredContent"]

reply = call("codegen_benchmark", digest=call("codegen_build")["digest"])
print(json.dumps({"valid": not reply["cached"], "score": reply["output"]["metric"]}))
"#;

#[test]
fn a_measure_cmd_has_its_own_candidate_measured_by_either_broker() {
    let mut pair = Pair::new(ANY_PORT, [], |project| {
        let command = toml(r#"echo "{\"metric\": $(cat value)}" > "$OUT""#);
        project.top = format!("[judge]\nmeasure_cmd = \"./judge.py\"\n[measure.benchmark]\ncommand = {command}\n");
        project.write("judge.py", CALLS_THE_BROKER);
    });
    for broker in ["the served one", "the served one again", "the engine's own"] {
        if broker == "the engine's own" {
            pair.engine.env.retain(|name, _| !name.starts_with("CRUCIBLE_BROKER"));
        }
        let reply = pair.engine.json(&["measure", "--fresh"]);
        assert_eq!((reply.exit, reply.value["score"].as_f64()), (0, Some(1.0)), "{broker}: {reply:?}");
    }
}

/// Takes OTLP over HTTP. Returns its URL, and the bodies that it has received, in hexadecimal.
fn collector() -> (String, Arc<Mutex<String>>) {
    let listener = TcpListener::bind(ANY_PORT).unwrap();
    let (url, received) = (format!("http://{}", listener.local_addr().unwrap()), Arc::new(Mutex::new(String::new())));
    let bodies = received.clone();
    let receive = move |connection: TcpStream| {
        let mut request = BufReader::new(&connection);
        let head: Vec<_> = (&mut request).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let mut body = vec![0; head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok())?];
        request.read_exact(&mut body).ok()?;
        bodies.lock().unwrap().push_str(&hex(&body));
        (&connection).write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 0\r\n\r\n").ok()
    };
    std::thread::spawn(move || listener.incoming().flatten().for_each(|connection| _ = receive(connection)));
    (url, received)
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[test]
fn the_brokers_span_is_beneath_the_attempts() {
    let (endpoint, received) = collector();
    let mut pair = Pair::new(ANY_PORT, [task("a")], |project| {
        project.env.insert("OTEL_EXPORTER_OTLP_ENDPOINT".into(), endpoint.clone());
    });
    let (trace, caller) = ("0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331");
    pair.engine.env.insert("TRACEPARENT".into(), format!("00-{trace}-{caller}-01"));
    assert_eq!(pair.engine.measure().outline(), "0: pass");

    // A span's protobuf opens with its trace (field 1), its own id (2), its parent (4) and its name (5).
    let id_of = |name: &str, parent: &str| {
        let rest = format!("2208{parent}2a{:02x}{}", name.len(), hex(name.as_bytes()));
        wait_until(name, || received.lock().unwrap().contains(&rest));
        let received = received.lock().unwrap();
        let before = received.split(&rest).next().unwrap();
        let (opening, id) = before.split_at(before.len() - 16);
        assert!(opening.ends_with(&format!("0a10{trace}1208")), "{name} is in another trace");
        id.to_owned()
    };
    let attempt = id_of("a", caller);
    id_of("codegen_task", &attempt);
    let result = &pair.engine.events("task_result")[0];
    assert_eq!([&result["trace_id"], &result["span_id"]], [trace, &attempt]);
}
