//! A broker and an engine's side, each with folders of its own.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crucible_broker::{Broker, Build, Call, Fault, InProcess, Setup, Substrate, Watch};
use crucible_manifest::{JobKind, JobTemplate, Templates};
use crucible_mcp::{Remote, RemoteConfig, Server, ServerConfig};
use crucible_trees::{Candidate, Store};
use crucible_types::{Digest, Id, Measurement, Out, StateDir, Stop, Token};
use serde_json::{Value, json};

use crate::shell::{COMMAND, Shell};

pub(crate) const TOKEN: &str = "test-token";
/// Runs until [`Rig::release`], or until the test's folder is gone.
pub(crate) const HELD: &str = r#"while [ -e ran ] && [ ! -e go ]; do sleep 0.02; done; echo '{}' > "$OUT""#;

pub(crate) struct Rig {
    server: Option<Server>,
    pub(crate) url: String,
    pub(crate) templates: Templates,
    pub(crate) shell: Arc<Shell>,
    /// The engine's.
    pub(crate) state: StateDir,
    pub(crate) store: Arc<Store>,
    root: tempfile::TempDir,
}

pub(crate) fn quiet() -> Watch<'static> {
    Watch::quiet(Stop::default())
}

pub(crate) fn wait_until(condition: impl Fn() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub(crate) fn call(digest: Digest, task: &str) -> Call {
    Call {
        id: Id::random(),
        digest,
        task: task.into(),
        case: None,
        job: "sh".into(),
        exclusive: false,
        pair: None,
        inputs: None,
    }
}

pub(crate) fn out_of(result: Result<Measurement, Fault>) -> String {
    match result.unwrap().out {
        Out::Text(text) => text.trim_end().to_owned(),
        other => panic!("{other:?}"),
    }
}

pub(crate) fn rejection<T: std::fmt::Debug>(result: Result<T, Fault>) -> String {
    match result {
        Err(Fault::Rejected(message)) => message,
        other => panic!("{other:?}"),
    }
}

impl Rig {
    pub(crate) fn new() -> Self {
        Self::with(|_, _| {})
    }

    pub(crate) fn with(adjust: impl FnOnce(&mut Templates, &mut Substrate)) -> Self {
        let sh = JobTemplate { command: COMMAND.into(), transport_exit_codes: vec![75], ..JobTemplate::default() };
        let trace = JobTemplate { kind: JobKind::Trace { ext: None }, ..sh.clone() };
        let job = [("gpu", JobTemplate { gpus: 1, ..sh.clone() }), ("trace", trace), ("sh", sh)];
        let mut templates = Templates { job: job.map(|(name, job)| (name.into(), job)).into(), ..Templates::default() };
        let mut substrate = Substrate {
            identity: Digest::of("here"),
            limits: Digest::of(""),
            toolchain: Default::default(),
            deadline: Duration::from_secs(600),
            isolation: "none".into(),
            unguarded: Vec::new(),
            max_inflight: 2,
            max_gpus: 1,
            one_machine: true,
            detached: false,
        };
        adjust(&mut templates, &mut substrate);

        let root = tempfile::tempdir().unwrap();
        let [engine, broker] = ["engine", "broker"].map(|side| StateDir::create(&root.path().join(side)).unwrap());
        let [store, brokers_store] = [&engine, &broker].map(|state| Arc::new(Store::open(state.trees()).unwrap()));
        let (dir, substrate) = (root.path().join("jobs"), Mutex::new(substrate));
        let shell = Arc::new(Shell { dir, store: brokers_store, substrate, traceparents: Mutex::default() });
        let mut rig = Self { server: None, url: String::new(), templates, shell, state: engine, store, root };
        rig.write("jobs/ran", "");
        rig.write("reference/harness", "1");
        rig.write("source/value", "1");
        rig.start();
        rig
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// Stops any earlier server, and starts one on a new port.
    pub(crate) fn start(&mut self) {
        self.stop();
        let (state, store, source) = (StateDir::at(self.path("broker")), self.shell.store.clone(), self.path("source"));
        let broker = InProcess::new(Setup {
            templates: self.templates.clone(),
            state: state.clone(),
            executor: self.shell.clone(),
            fingerprint: None,
            served: true,
            telemetry: Default::default(),
        });
        let config = ServerConfig {
            listen: "127.0.0.1:0".parse().unwrap(),
            token: Token::new(TOKEN.into()),
            broker: Arc::new(broker),
            store: store.clone(),
            state,
            templates: self.templates.clone(),
            reference: Some(store.snapshot_folder(&self.path("reference")).unwrap()),
            caps: vec!["fp8".into()],
            own_candidate: Box::new(move || Ok(store.snapshot_folder(&source).unwrap())),
        };
        self.url = self.server.insert(Server::start(config).unwrap()).url();
    }

    pub(crate) fn stop(&mut self) {
        self.server = None;
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.url.trim_start_matches("http://").trim_end_matches("/mcp").parse().unwrap()
    }

    pub(crate) fn config(&self) -> RemoteConfig {
        RemoteConfig {
            url: self.url.clone(),
            token: Token::new(TOKEN.into()),
            store: self.store.clone(),
            state: self.state.clone(),
            templates: self.templates.clone(),
            reference: Some(self.store.snapshot_folder(&self.path("reference")).unwrap()),
            caps: vec!["any".into(), "fp8".into()],
        }
    }

    pub(crate) fn remote(&self) -> Remote {
        Remote::new(self.config()).unwrap()
    }

    /// Puts the source, as it is now, in the engine's store.
    pub(crate) fn candidate(&self) -> Digest {
        let (source, reference) = (self.store.snapshot_folder(&self.path("source")).unwrap(), self.config().reference);
        self.store.put_candidate(&Candidate { source, reference, recipe: self.templates.build.clone() }).unwrap()
    }

    pub(crate) fn built(&self) -> Digest {
        let digest = self.candidate();
        let build = self.remote().build(Id::random(), digest, &quiet());
        assert!(matches!(build, Ok(Build::Ready { .. })), "{build:?}");
        digest
    }

    /// How many jobs have really started.
    pub(crate) fn runs(&self) -> usize {
        fs::read_to_string(self.path("jobs/ran")).unwrap().lines().count()
    }

    pub(crate) fn release(&self) {
        self.write("jobs/go", "");
    }

    /// A request as the oldest clients send it, without a token.
    pub(crate) fn anonymous(&self, body: impl Into<reqwest::blocking::Body>) -> reqwest::blocking::RequestBuilder {
        let client =
            reqwest::blocking::ClientBuilder::from(crucible_telemetry::http_client(&self.url.parse().unwrap()));
        let request = client.timeout(Duration::from_secs(120)).build().unwrap().post(&self.url).body(body);
        request.header("Content-Type", "application/json").header("Accept", "application/json, text/event-stream")
    }

    pub(crate) fn post(&self, method: &str, params: Value) -> reqwest::blocking::RequestBuilder {
        let message = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        self.anonymous(message.to_string()).bearer_auth(TOKEN)
    }

    /// Calls a tool as a script would.
    pub(crate) fn tool(&self, name: &str, arguments: Value) -> Value {
        let response = self.post("tools/call", json!({ "name": name, "arguments": arguments })).send().unwrap();
        let result = result_in(&response.text().unwrap());
        let reply: Value = serde_json::from_str(result["content"][0]["text"].as_str().unwrap()).unwrap();
        assert_eq!(reply, result["structuredContent"]);
        assert_eq!(result["isError"], reply["status"] == "error" || reply["status"] == "rejected");
        reply
    }
}

/// The result in a body of JSON or of events.
pub(crate) fn result_in(body: &str) -> Value {
    let message = body.lines().rev().find_map(|line| line.strip_prefix("data:")).unwrap_or(body);
    serde_json::from_str::<Value>(message).unwrap_or_else(|_| panic!("{body}"))["result"].take()
}
