//! A throwaway project, and the real binary run over it.
//!
//! `CRUCIBLE_TEST_ISOLATION` chooses the isolation. With `CRUCIBLE_TEST_BROKER=served`, every project measures through
//! a broker of its own process.

// Each test binary uses its own part of the kit.
#![allow(dead_code, unreachable_pub)]

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::Value;

pub const BINARY: &str = env!("CARGO_BIN_EXE_crucible");

/// One `[[measure.task]]`. Its script has `$SIDE`, a folder that it may really write, and `out JSON`, which writes `$OUT`.
#[derive(Clone)]
pub struct Task {
    pub name: String,
    pub script: String,
    /// Further lines of TOML.
    pub keys: String,
}

/// A task that passes, with the number in the candidate's file `value` as its metric.
pub fn task(name: &str) -> Task {
    Task { name: name.into(), script: "metric $(cat value)".into(), keys: String::new() }
}

impl Task {
    pub fn does(self, script: &str) -> Self {
        Self { script: script.into(), ..self }
    }

    pub fn with(self, line: &str) -> Self {
        Self { keys: format!("{}{line}\n", self.keys), ..self }
    }

    pub fn after(self, names: &[&str]) -> Self {
        self.with(&format!("depends_on = {}", Value::from(names)))
    }

    pub fn advisory(self) -> Self {
        self.with("required = false")
    }
}

/// Text as a TOML string.
pub fn toml(text: &str) -> String {
    Value::from(text).to_string()
}

/// An `[agent]` that runs this command.
pub fn agent(command: &str) -> String {
    format!("[agent]\nbackend = \"command\"\ngoal = \"Raise the value.\"\nagent_cmd = {}\n", toml(command))
}

/// An `[agent]` that writes these words to `value`, one in each turn.
pub fn proposing(values: &str) -> String {
    agent(&format!("set -- {values}; shift $((CRUCIBLE_ITER - 1)); echo $1 > value"))
}

/// A git repository with one commit. After changing a field, call [`Project::save`].
pub struct Project {
    pub root: PathBuf,
    pub side: PathBuf,
    pub tasks: Vec<Task>,
    /// Lines of the manifest: before `[measure]`, under it, and under the one job, `oracle`.
    pub top: String,
    pub measure: String,
    pub job: String,
    /// Lines of the profile: under `[measure]`, and under `[measure.local]`.
    pub profile: String,
    pub local: String,
    pub env: BTreeMap<String, String>,
    pub temp: tempfile::TempDir,
}

impl Project {
    pub fn new(tasks: impl IntoIterator<Item = Task>) -> Self {
        Self::with(tasks, |_| {})
    }

    /// `adjust` may set fields and write files before the first commit.
    pub fn with(tasks: impl IntoIterator<Item = Task>, adjust: impl FnOnce(&mut Self)) -> Self {
        let temp = tempfile::Builder::new().prefix("crucible-test-").tempdir().unwrap();
        let base = temp.path().canonicalize().unwrap();
        let (root, side) = (base.join("the projèct"), base.join("side"));
        [&root, &side, &base.join("home")].into_iter().for_each(|dir| fs::create_dir(dir).unwrap());
        let isolation = std::env::var("CRUCIBLE_TEST_ISOLATION").ok().filter(|name| !name.is_empty());
        let env = [("PATH", std::env::var("PATH").unwrap()), ("HOME", base.join("home").display().to_string())];
        let mut project = Self {
            root,
            side,
            tasks: tasks.into_iter().collect(),
            top: String::new(),
            measure: String::new(),
            job: String::new(),
            profile: String::new(),
            local: isolation.map(|name| format!("isolation = \"{name}\"\n")).unwrap_or_default(),
            env: env.into_iter().map(|(name, value)| (name.to_owned(), value)).collect(),
            temp,
        };
        project.write("value", "1\n");
        project.git(&["init", "-q", "-b", "main"]);
        adjust(&mut project);
        project.save();
        project.commit();
        project
    }

    /// Writes the manifest, the profile and the harness.
    pub fn save(&self) {
        let side = toml(self.side.to_str().unwrap());
        let mut manifest = self.top.clone();
        let mut harness = format!(
            "SIDE={side}\nout() {{ printf %s \"$1\" > \"$OUT\"; }}\nmetric() {{ out \"{{\\\"metric\\\": $1}}\"; }}\n\
             printf '%s\\n' \"$CRUCIBLE_TASK\" >> \"$SIDE/ran\"\ncase \"$CRUCIBLE_TASK\" in\n"
        );
        if !self.tasks.is_empty() {
            let command = "command = '. \"$REFERENCE_DIR/harness.sh\"'";
            manifest += &format!("\n[measure]\n{}\n[measure.job.oracle]\n{command}\n{}\n", self.measure, self.job);
        }
        for Task { name, script, keys } in &self.tasks {
            manifest += &format!("[[measure.task]]\nname = {}\njob = \"oracle\"\n{keys}", toml(name));
            harness += &format!("{})\n{script}\n;;\n", shlex::try_quote(name).unwrap());
        }
        self.write("crucible.toml", &manifest);
        self.write("reference/harness.sh", &(harness + "esac\n"));
        let (profile, local) = (&self.profile, &self.local);
        let text = format!("[measure]\ncaps = [\"any\"]\n{profile}\n[measure.local]\nwritable = [{side}]\n{local}");
        self.write("crucible.profile.toml", &text);
    }

    /// A file that starts with `#!` is made executable.
    pub fn write(&self, name: &str, text: &str) {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        if text.starts_with("#!") {
            fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
        }
    }

    pub fn git(&self, args: &[&str]) -> String {
        let identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "gc.auto=0"];
        let done = self.program("git").args(identity).args(args).output().unwrap();
        assert!(done.status.success(), "git {args:?}: {}", String::from_utf8_lossy(&done.stderr));
        String::from_utf8(done.stdout).unwrap().trim_end().to_owned()
    }

    /// The newest run's branch.
    pub fn branch(&self) -> String {
        self.git(&["branch", "--list", "crucible/*", "--format=%(refname:short)"]).lines().last().unwrap().to_owned()
    }

    pub fn commit(&self) -> String {
        self.git(&["add", "-A"]);
        self.git(&["commit", "-q", "--allow-empty", "-m", "Change"]);
        self.git(&["rev-parse", "HEAD"])
    }

    /// In the project's folder, with nothing of this process's environment but its `PATH`.
    pub fn program(&self, name: &str) -> Command {
        // A user who cannot reach the build folder is given a copy of the binary.
        let copy = std::env::var("CRUCIBLE_TEST_BINARY").ok().filter(|_| name == BINARY);
        let mut command = Command::new(copy.as_deref().unwrap_or(name));
        command.current_dir(&self.root).env_clear().envs(&self.env).stdin(Stdio::null());
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        let mut command = self.program(BINARY);
        let served = std::env::var("CRUCIBLE_TEST_BROKER").is_ok_and(|kind| kind == "served");
        let broker = (served && !self.tasks.is_empty()).then(|| self.serve_broker("127.0.0.1:0")).flatten();
        if let Some((_, url)) = &broker {
            command.env("CRUCIBLE_BROKER_URL", url).env("CRUCIBLE_BROKER_TOKEN", TOKEN);
        }
        let done = command.args(args).output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let ran = Ran { exit: done.status.code().unwrap_or(-1), out: text(&done.stdout), err: text(&done.stderr) };
        assert!(!ran.err.contains("panicked"), "{}", ran.err);
        ran
    }

    /// Runs a command with `--json`.
    pub fn json(&self, args: &[&str]) -> Reply {
        let ran = self.run(&[args, &["--json"]].concat());
        let value = serde_json::from_str(&ran.out).unwrap_or_else(|_| panic!("{args:?} printed no JSON: {ran:?}"));
        Reply { exit: ran.exit, value }
    }

    pub fn measure(&self) -> Reply {
        self.json(&["measure"])
    }

    /// Starts the binary in a process group of its own, as a shell would.
    pub fn start(&self, args: &[&str]) -> Running {
        Running(
            self.program(BINARY)
                .args(args)
                .stdout(Stdio::piped())
                .stderr(Stdio::null())
                .process_group(0)
                .spawn()
                .unwrap(),
        )
    }

    /// A broker with its own state folder and the token [`TOKEN`], and its URL. `None` if it refuses to start.
    pub fn serve_broker(&self, listen: &str) -> Option<(Running, String)> {
        let mut command = self.program(BINARY);
        command.args(["broker", "--listen", listen, "--state-dir"]).arg(self.temp.path().join("broker"));
        command.env("CRUCIBLE_BROKER_TOKEN", TOKEN).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut broker = Running(command.spawn().unwrap());
        let url = broker.line().split_whitespace().last()?.to_owned();
        Some((broker, url))
    }

    /// The tasks that really started since the last call, in order.
    pub fn ran(&self) -> Vec<String> {
        let path = self.side.join("ran");
        let names = fs::read_to_string(&path).unwrap_or_default().lines().map(String::from).collect();
        fs::write(path, "").unwrap();
        names
    }

    /// Makes a file in `$SIDE`, for a task to see.
    pub fn flag(&self, name: &str) {
        fs::write(self.side.join(name), "").unwrap();
    }

    pub fn wait_for_flag(&self, name: &str) {
        wait_until(name, || self.side.join(name).exists());
    }

    pub fn state(&self) -> PathBuf {
        self.root.join(".crucible")
    }

    /// The log's whole lines of this kind.
    pub fn events(&self, kind: &str) -> Vec<Value> {
        let log = fs::read(self.state().join("session.jsonl")).unwrap_or_default();
        let events = log.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice::<Value>(line).ok());
        events.filter(|event| event["kind"] == kind).collect()
    }

    /// Each iteration as `decision score`.
    pub fn decisions(&self) -> Vec<String> {
        let row = |event: &Value| {
            format!("{} {}", event["row"]["decision"].as_str().unwrap(), number(&event["row"]["score"]))
        };
        self.events("row").iter().map(row).collect()
    }
}

pub const TOKEN: &str = "a-token-for-tests-0123456789";

fn number(value: &Value) -> String {
    value.as_f64().map_or("-".into(), |number| number.to_string())
}

impl Drop for Project {
    fn drop(&mut self) {
        // An overlay leaves folders that even their owner may not enter.
        _ = crucible_trees::remove_all(self.temp.path());
    }
}

#[derive(Debug)]
pub struct Ran {
    pub exit: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    /// Asserts the exit status, and that these words were printed.
    #[track_caller]
    pub fn expect(self, exit: i32, words: &[&str]) -> Self {
        let printed = format!("{}{}", self.out, self.err);
        assert_eq!(self.exit, exit, "{printed}");
        words.iter().for_each(|word| assert!(printed.contains(word), "no `{word}` in:\n{printed}"));
        self
    }
}

#[derive(Debug)]
pub struct Reply {
    pub exit: i32,
    pub value: Value,
}

impl Reply {
    pub fn text(&self, key: &str) -> &str {
        self.value[key].as_str().unwrap_or_else(|| panic!("no text `{key}` in {}", self.value))
    }

    pub fn task(&self, name: &str) -> &Value {
        self.tasks().iter().find(|task| task["task"] == name).unwrap()
    }

    fn tasks(&self) -> &[Value] {
        self.value["detail"]["tasks"].as_array().map_or(&[], Vec::as_slice)
    }

    /// The exit status and every task's status, as in `1: pass fail blocked`.
    pub fn outline(&self) -> String {
        let statuses: Vec<_> = self.tasks().iter().map(|task| task["status"].as_str().unwrap()).collect();
        format!("{}: {}", self.exit, statuses.join(" "))
    }
}

/// Killed when dropped.
pub struct Running(pub Child);

impl Running {
    /// The next line of its stdout; empty at the end.
    pub fn line(&mut self) -> String {
        let mut line = String::new();
        BufReader::with_capacity(1, self.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        line
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    /// As a terminal does it: to the whole group.
    pub fn ctrl_c(&self) {
        kill_process_group(Pid::from_child(&self.0), Signal::INT).unwrap();
    }

    /// Its exit status and the rest of its stdout.
    pub fn finish(mut self) -> Ran {
        let out = self.0.stdout.take().map(|stdout| std::io::read_to_string(stdout).unwrap()).unwrap_or_default();
        Ran { exit: self.0.wait().unwrap().code().unwrap_or(-1), out, err: String::new() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < Duration::from_secs(60), "still waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Shell that leaves a detached process holding a lock on `$SIDE/held`, and returns once it does.
pub const LEAVE_A_PROCESS: &str = r#"setsid flock "$SIDE/held" sh -c 'touch "$0/left"; sleep 120' "$SIDE" >/dev/null 2>&1 &
until [ -e "$SIDE/left" ]; do sleep 0.01; done"#;

/// Waits until the process that [`LEAVE_A_PROCESS`] left is gone.
pub fn wait_for_no_process(side: &Path) {
    let held = fs::File::open(side.join("held")).unwrap();
    wait_until("the job's processes to end", || held.try_lock().is_ok());
}
