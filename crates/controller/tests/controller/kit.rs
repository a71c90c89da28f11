//! A state folder to write events into, and a client.

use std::fs::OpenOptions;
use std::io::Write;
use std::time::{Duration, Instant};

use crucible_controller::Controller;
use crucible_types::{Digest, Id, StateDir, Token};
use reqwest::blocking::{Client, RequestBuilder};
use rusqlite::{Connection, OpenFlags, types::Value as Sql};
use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) const TOKEN: &str = "s3cret&more";

pub(crate) struct Folder {
    pub(crate) state: StateDir,
    _root: TempDir,
}

impl Folder {
    /// The state folder does not exist until something is written.
    pub(crate) fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        Self { state: StateDir::at(root.path().join("state")), _root: root }
    }

    pub(crate) fn append(&self, text: &str) {
        StateDir::create(self.state.root()).unwrap();
        let mut log = OpenOptions::new().create(true).append(true).open(self.state.session_log()).unwrap();
        log.write_all(text.as_bytes()).unwrap();
    }

    pub(crate) fn say(&self, events: &[Value]) {
        self.append(&lines(events));
    }

    pub(crate) fn serve(&self) -> Server {
        #[allow(deprecated, reason = "the client wants a provider, though it speaks no TLS here")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let controller = Controller::start(self.state.clone(), ([127, 0, 0, 1], 0).into(), Token::new(TOKEN.into()));
        Server {
            controller: controller.unwrap(),
            client: Client::builder().no_proxy().tls_certs_only([]).build().unwrap(),
        }
    }

    /// Starts a controller and drops it, which leaves the whole log in the index.
    pub(crate) fn index(&self) {
        drop(Controller::start(self.state.clone(), ([127, 0, 0, 1], 0).into(), Token::random()).unwrap());
    }

    /// Each row's columns, joined by `|`.
    pub(crate) fn sql(&self, sql: &str) -> Vec<String> {
        let path = self.state.root().join("index.sqlite");
        let db = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE).unwrap();
        let mut statement = db.prepare(sql).unwrap();
        let columns = statement.column_count();
        let text = |value| match value {
            Sql::Integer(number) => number.to_string(),
            Sql::Real(number) => number.to_string(),
            Sql::Text(text) => text,
            Sql::Null | Sql::Blob(_) => "null".into(),
        };
        let rows = statement.query_map([], |row| (0..columns).map(|at| row.get(at).map(text)).collect());
        rows.unwrap().map(|row: rusqlite::Result<Vec<_>>| row.unwrap().join("|")).collect()
    }
}

pub(crate) struct Server {
    pub(crate) controller: Controller,
    client: Client,
}

impl Server {
    pub(crate) fn anonymous(&self, path: &str) -> RequestBuilder {
        self.client.get(format!("http://{}{path}", self.controller.address()))
    }

    pub(crate) fn request(&self, path: &str) -> RequestBuilder {
        self.anonymous(&format!("/api{path}")).bearer_auth(TOKEN)
    }

    pub(crate) fn get(&self, path: &str) -> Value {
        self.request(path).send().unwrap().json().unwrap()
    }

    /// Asks until the answer holds all that `wanted` does, and returns it.
    #[track_caller]
    pub(crate) fn expect(&self, path: &str, wanted: Value) -> Value {
        let deadline = Instant::now() + Duration::from_secs(60);
        loop {
            let answer = self.get(path);
            if holds(&answer, &wanted) {
                return answer;
            }
            assert!(Instant::now() < deadline, "{path} gave\n{answer:#}\nwhich lacks\n{wanted:#}");
            std::thread::sleep(Duration::from_millis(15));
        }
    }
}

/// Objects may have more keys than are wanted; lists must be as long.
fn holds(found: &Value, wanted: &Value) -> bool {
    match (found, wanted) {
        (Value::Object(found), Value::Object(wanted)) => {
            wanted.iter().all(|(key, wanted)| found.get(key).is_some_and(|found| holds(found, wanted)))
        }
        (Value::Array(found), Value::Array(wanted)) => {
            found.len() == wanted.len() && found.iter().zip(wanted).all(|(found, wanted)| holds(found, wanted))
        }
        (Value::Number(found), Value::Number(wanted)) => found.as_f64() == wanted.as_f64(),
        _ => found == wanted,
    }
}

/// `base` with the keys of `more`.
pub(crate) fn with(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

pub(crate) fn lines(events: &[Value]) -> String {
    let envelope = json!({"v": 1, "ts": "2026-01-02T03:04:05Z"});
    events.iter().map(|event| format!("{}\n", with(envelope.clone(), event.clone()))).collect()
}

/// Makes the events of one reading of the tasks `test` and `bench`.
#[derive(Clone, Copy)]
pub(crate) struct Reading {
    pub(crate) run: Option<&'static str>,
    pub(crate) iter: u32,
    pub(crate) id: Id,
    pub(crate) digest: Digest,
}

impl Reading {
    pub(crate) fn new(run: Option<&'static str>, iter: u32, source: &str) -> Self {
        Self { run, iter, id: Id::derived(&(run, iter, source)), digest: Digest::of(source) }
    }

    pub(crate) fn event(&self, kind: &str, fields: Value) -> Value {
        with(
            json!({"kind": kind, "run": self.run, "iter": self.iter, "reading": self.id, "digest": self.digest}),
            fields,
        )
    }

    pub(crate) fn opened(&self, engine: Id) -> Value {
        let tasks = json!([
            {"task": "test", "job": "j", "required": true, "depends_on": []},
            {"task": "bench", "job": "j", "required": true, "depends_on": [0], "threshold": 50},
        ]);
        self.event("reading_started", json!({"engine": engine, "purpose": "measure", "tasks": tasks}))
    }

    pub(crate) fn attempt_id(&self, task: &str, attempt: u32) -> Id {
        Id::derived(&(self.id, self.digest, task, attempt))
    }

    pub(crate) fn started(&self, task: &str, attempt: u32) -> Value {
        let id = self.attempt_id(task, attempt);
        self.event("task_started", json!({"task": task, "job": "j", "attempt": attempt, "id": id}))
    }

    pub(crate) fn ended(&self, task: &str, attempt: u32, status: &str, metric: f64) -> Value {
        let measured = json!({"end": {"exit": 0}, "out": {"text": format!("{{\"metric\": {metric}}}")}});
        let result =
            json!({"kind": "task_result", "status": status, "metric": metric, "secs": 2, "measured": measured});
        with(self.started(task, attempt), result)
    }

    pub(crate) fn report(&self, task: &str, metric: f64, cached: bool) -> Value {
        with(
            self.ended(task, 1, "pass", metric),
            json!({"required": true, "note": "", "cached": cached, "flaky": false}),
        )
    }

    pub(crate) fn verdict(&self, score: f64, reports: &[Value]) -> Value {
        self.event("verdict", json!({"valid": true, "score": score, "detail": {"tasks": reports}}))
    }

    /// From its start to a valid verdict.
    pub(crate) fn whole(&self, engine: Id, score: f64) -> Vec<Value> {
        let mut events = vec![self.opened(engine)];
        for (task, metric) in [("test", 0.0), ("bench", score)] {
            events.extend([self.started(task, 1), self.ended(task, 1, "pass", metric)]);
        }
        events.push(self.verdict(score, &[self.report("test", 0.0, false), self.report("bench", score, false)]));
        events
    }

    pub(crate) fn row(&self, decision: &str, score: f64) -> Value {
        self.event(
            "row",
            json!({"row": {"iter": self.iter, "decision": decision, "score": score, "digest": self.digest}}),
        )
    }

    pub(crate) fn turn(&self) -> [Value; 2] {
        let started = self.event("turn_started", json!({"id": self.attempt_id("turn", 1)}));
        let result = json!({"kind": "turn_result", "outcome": "edited", "note": "", "secs": 30, "cost_usd": 0.25});
        [started.clone(), with(started, result)]
    }
}

/// A baseline, then iterations that are kept and discarded in turn.
pub(crate) fn run(name: &'static str, iterations: u32, engine: Id) -> Vec<Value> {
    let mut events = vec![json!({
        "kind": "run_started", "run": name, "engine": engine, "goal": "faster", "backend": "command",
        "direction": "lower", "manifest": "", "baseline": Digest::of("0"),
    })];
    for iter in 0..=iterations {
        let (reading, score) = (Reading::new(Some(name), iter, &iter.to_string()), 100.0 - f64::from(iter));
        events.extend(reading.turn().into_iter().filter(|_| iter > 0));
        events.extend(reading.whole(engine, score));
        events.push(reading.row(if iter == 0 { "baseline" } else { ["discard", "keep"][iter as usize % 2] }, score));
    }
    events
}
