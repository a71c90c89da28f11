//! `init` on small real projects, whose build and harness are then run as a job would run them.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use crucible_manifest::{Backend, Manifest, Profile};
use crucible_scaffold::{Kind, Machine, Report, init};
use crucible_types::Direction;
use serde_json::{Value, json};
use tempfile::TempDir;

struct Project {
    dir: PathBuf,
    outside: TempDir,
}

impl Project {
    fn with(files: &[(&str, &str)]) -> Self {
        let outside = tempfile::tempdir().unwrap();
        let project = Self { dir: outside.path().canonicalize().unwrap().join("it's {{é}} $here"), outside };
        fs::create_dir(&project.dir).unwrap();
        files.iter().for_each(|(name, text)| project.write(name, text));
        project
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.dir.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.dir.join(name)).unwrap()
    }

    /// A machine on which only these tools are found.
    fn machine(&self, tools: &[&str]) -> Machine {
        let bin = self.outside.path().join("bin");
        fs::create_dir_all(&bin).unwrap();
        for tool in tools {
            fs::write(bin.join(tool), "").unwrap();
            fs::set_permissions(bin.join(tool), fs::Permissions::from_mode(0o755)).unwrap();
        }
        Machine { path: bin.into(), ..Machine::default() }
    }

    fn init(&self, tools: &[&str]) -> Report {
        init(&self.dir, &self.machine(tools)).unwrap()
    }

    fn manifest(&self) -> Manifest {
        let manifest = Manifest::load(&self.dir.join("crucible.toml")).unwrap();
        assert_eq!((&manifest.warnings[..], manifest.judge.direction), (&[][..], Some(Direction::Lower)));
        manifest
    }

    fn profile(&self) -> Profile {
        Profile::load(&self.dir.join("crucible.profile.toml"), None).unwrap()
    }

    fn freezes(&self, path: &str) -> bool {
        self.manifest().judge.frozen.iter().any(|frozen| Path::new(path).starts_with(frozen))
    }

    /// Runs `script` under a process that adopts its orphans, as every job is. Otherwise the harnesses of tests that
    /// run side by side would share one, and end each other's.
    fn sh(&self, script: &str) -> Command {
        let adopt = "import ctypes, os, sys; ctypes.CDLL(None).prctl(36, 1, 0, 0, 0); os.execvp('sh', sys.argv[1:])";
        let mut command = Command::new("python3");
        command.args(["-c", adopt, "sh", "-c", &format!("{script}\nexit")]).current_dir(&self.dir);
        command.env_remove("CARGO_TARGET_DIR").env("PYTHONDONTWRITEBYTECODE", "1");
        command
    }

    fn run_task(&self, task: &str) -> Output {
        let manifest = self.manifest();
        let mut job = self.sh(&manifest.templates.job["harness"].command);
        job.env("CRUCIBLE_TASK", task).env("REFERENCE_DIR", manifest.reference_dir.unwrap());
        job.env("OUT", self.outside.path().join("out")).output().unwrap()
    }

    fn task(&self, task: &str) -> Value {
        let ran = self.run_task(task);
        assert!(ran.status.success(), "{ran:?}");
        println!("{}{}", String::from_utf8_lossy(&ran.stdout), String::from_utf8_lossy(&ran.stderr));
        serde_json::from_slice(&fs::read(self.outside.path().join("out")).unwrap()).unwrap()
    }

    fn build(&self) {
        if let Some(command) = self.manifest().templates.build.install_cmd {
            let built = self.sh(&command).output().unwrap();
            assert!(built.status.success(), "{built:?}");
        }
    }

    /// The graph passes and scores the project as it is, and fails it once the 42 in `source` is a 41.
    fn assert_judged(&self, source: &str) {
        self.build();
        assert_eq!(self.task("test"), json!({"pass": true}));
        assert!(self.task("bench")["metric"].as_f64().unwrap() > 0.0);
        assert!(!self.freezes(source));
        self.write(source, &self.read(source).replace("42", "41 "));
        self.build();
        assert_eq!((&self.task("test")["pass"], &self.task("bench")["pass"]), (&json!(false), &json!(false)));
    }
}

#[test]
fn an_empty_folder_gets_a_graph_that_passes() {
    let project = Project::with(&[]);
    let report = project.init(&[]);
    assert_eq!(report.kind, Kind::Plain);
    assert_eq!(
        report.written,
        ["crucible.profile.toml", "reference/contain.sh", "reference/run.sh", "crucible.toml"].map(Path::new)
    );
    assert!(report.to_string().contains("No tests were found"));
    assert_eq!(project.profile().caps, ["any"]);
    assert_eq!(project.task("test")["pass"], true);

    let size = project.task("bench")["metric"].as_u64().unwrap();
    project.write("test.sh", "exit 3");
    assert_eq!(project.task("bench")["metric"], size + 6);
    assert_eq!(project.task("test"), json!({"pass": false, "note": "the tests exited with status 3"}));
    assert!(!project.run_task("other").status.success());
}

#[test]
fn the_machine_shapes_the_profile_and_the_agent() {
    let project = Project::with(&[]);
    init(&project.dir, &Machine { gpus: 2, ..project.machine(&["valgrind", "codex"]) }).unwrap();
    assert_eq!(project.profile().caps, ["any", "gpu", "valgrind"]);
    assert!(matches!(project.manifest().agent.unwrap().backend, Backend::Codex));
}

#[test]
fn nothing_is_overwritten() {
    let project = Project::with(&[("crucible.toml", "mine")]);
    symlink("elsewhere", project.dir.join("crucible.profile.toml")).unwrap();
    let report = project.init(&[]);
    assert_eq!((report.written.len(), report.left_alone.len()), (0, 2));
    assert_eq!((project.read("crucible.toml"), project.dir.read_dir().unwrap().count()), ("mine".into(), 2));
}

#[test]
fn a_reference_folder_of_the_projects_own_stays_in_the_candidate() {
    let project = Project::with(&[("reference/run.sh", "mine")]);
    project.init(&[]);
    fs::remove_file(project.dir.join("crucible.toml")).unwrap();
    assert_eq!(project.init(&[]).written, [Path::new("crucible.toml")]);
    assert_eq!(project.manifest().reference_dir, Some(project.dir.join("crucible-reference")));
    assert_eq!(project.task("test")["pass"], true);
}

#[test]
fn the_harness_hides_its_variables_and_outlives_every_descendant() {
    let test = r#"
        echo "${OUT-}${CRUCIBLE_TASK-}${REFERENCE_DIR-}" > seen
        echo mine > victim; ln -s "$PWD/victim" ../out
        (setsid env -i sh -c 'sleep 60 & echo $$ $! > pids.new; mv pids.new pids; wait' >/dev/null 2>&1 &)
        until [ -e pids ]; do sleep 0.01; done
        exit 1"#;
    let project = Project::with(&[("test.sh", test)]);
    project.init(&[]);
    assert_eq!(project.task("test")["pass"], false);
    assert_eq!((project.read("seen"), project.read("victim")), ("\n".into(), "mine\n".into()));
    for pid in project.read("pids").split_whitespace() {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
        assert!(status.is_empty() || status.contains("(zombie)") || status.contains("(dead)"), "{status}");
    }
}

#[test]
fn cargo() {
    let project = Project::with(&[
        ("Cargo.toml", "[package]\nname = 'answer'\nversion = '0.1.0'\nedition = '2021'\n[workspace]"),
        ("src/lib.rs", "pub fn answer() -> u32 { 42 }"),
        ("tests/answer.rs", "#[test] fn right() { assert_eq!(answer::answer(), 42); }"),
    ]);
    assert_eq!(project.init(&["cargo"]).kind, Kind::Cargo);
    assert!(
        ["Cargo.toml", "build.rs", ".cargo/config.toml", "tests/answer.rs"].iter().all(|path| project.freezes(path))
    );
    assert_eq!(project.manifest().templates.build.cache, ["target"]);
    project.assert_judged("src/lib.rs");
}

const UNITTEST: &str =
    "import unittest, answer\nclass T(unittest.TestCase):\n    def test(self): self.assertEqual(answer.ANSWER, 42)";

#[test]
fn python_with_unittest() {
    for test in ["tests/test_answer.py", "deep/down/answer_test.py"] {
        let project =
            Project::with(&[("pyproject.toml", "[project]"), ("src/answer.py", "ANSWER = 42"), (test, UNITTEST)]);
        assert_eq!(project.init(&["python3"]).kind, Kind::Python);
        assert!(project.freezes(test));
        project.assert_judged("src/answer.py");
    }
}

#[test]
fn a_virtual_environment_without_pytest_is_the_machines_fault() {
    let project = Project::with(&[("test_answer.py", "def test(): assert False")]);
    assert!(project.sh("python3 -m venv --without-pip .venv").status().unwrap().success());
    assert!(project.init(&["python3", "pytest"]).advice[0].contains("Install pytest"));
    let ran = project.run_task("test");
    assert_eq!(ran.status.code(), Some(75));
    assert!(String::from_utf8_lossy(&ran.stderr).contains(".venv/bin/pytest is not installed"));
}

#[test]
fn an_active_environment_elsewhere_is_made_readable() {
    let project = Project::with(&[("answer.py", "ANSWER = 42"), ("test_answer.py", UNITTEST)]);
    assert!(project.sh("python3 -m venv --without-pip \"../it's mine\"").status().unwrap().success());
    let venv = project.dir.with_file_name("it's mine");
    init(&project.dir, &Machine { virtual_env: Some(venv.clone()), ..Machine::default() }).unwrap();
    assert_eq!(project.profile().local.readable, [venv]);
    project.assert_judged("answer.py");
}

const C_SOURCES: [(&str, &str); 2] = [
    ("answer.c", "int answer(void) { return 42; }\n"),
    ("tests/main.c", "int answer(void); int main(void) { return answer() != 42; }\n"),
];

fn make_project() -> Project {
    let makefile = "test := no\nt: answer.o\n\t$(CC) -o t tests/main.c answer.o\nlint check: t\n\t./t\n";
    Project::with(&[C_SOURCES[0], C_SOURCES[1], ("Makefile", makefile)])
}

fn cmake_project() -> Project {
    let lists = "cmake_minimum_required(VERSION 3.20)\nproject(a C)\nadd_executable(t answer.c tests/main.c)\n\
                 enable_testing()\nadd_test(NAME t COMMAND t)\n";
    Project::with(&[C_SOURCES[0], C_SOURCES[1], ("CMakeLists.txt", lists), ("pyproject.toml", "[tool.ruff]")])
}

fn go_project() -> Project {
    let test = "package a\nimport \"testing\"\nfunc TestAnswer(t *testing.T) { if Answer != 42 { t.Fail() } }\n";
    Project::with(&[
        ("go.mod", "module a\n"),
        ("a.go", "package a\nvar Answer = 42\n"),
        ("a_test.go", test),
        ("Makefile", ""),
    ])
}

fn npm_project() -> Project {
    Project::with(&[
        ("package.json", r#"{"name": "a", "scripts": {"test": "node a.test.js"}}"#),
        ("a.js", "module.exports = 42"),
        ("a.test.js", "process.exit(require('./a') === 42 ? 0 : 1)"),
    ])
}

#[test]
fn other_build_systems_are_recognised() {
    for (project, kind, command, frozen, cache) in [
        (make_project(), Kind::Make, "make check", "GNUmakefile", "~/.cache/ccache"),
        (cmake_project(), Kind::CMake, "ctest", "CMakeLists.txt", "~/.cache/ccache"),
        (go_project(), Kind::Go, "go test", "a_test.go", "~/.cache/go-build"),
        (npm_project(), Kind::Npm, "npm run test", "a.test.js", "~/.npm"),
    ] {
        let report = project.init(&["ccache"]);
        assert_eq!(report.kind, kind);
        assert!(report.advice[0].contains("not on the PATH"));
        assert!(project.read("reference/run.sh").contains(&format!("candidate {command}")) && project.freezes(frozen));
        assert_eq!(project.manifest().templates.build.cache, [cache]);
    }
}

#[test]
fn a_registry_login_is_not_frozen_into_the_baseline() {
    for (settings, frozen) in [("save-exact=true", true), ("//example.com/:_authToken=made-up", false)] {
        let project = npm_project();
        project.write(".npmrc", settings);
        project.init(&[]);
        assert_eq!(project.freezes(".npmrc"), frozen);
    }
}

#[test]
#[ignore = "needs make, cmake, go and npm"]
fn other_build_systems_build_and_test() {
    for (mut project, source) in
        [(make_project(), "answer.c"), (cmake_project(), "answer.c"), (go_project(), "a.go"), (npm_project(), "a.js")]
    {
        // Not all of these tools can bear quotes and dollars in a folder's name.
        let plain = project.dir.with_file_name("plain name");
        fs::rename(std::mem::replace(&mut project.dir, plain.clone()), plain).unwrap();
        project.init(&[]);
        project.assert_judged(source);
    }
}
