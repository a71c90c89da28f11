//! What `init` writes for small projects. The Python tests beside this file have the real binary judge them.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use crucible_manifest::{Backend, Manifest, Profile};
use crucible_scaffold::{Kind, Machine, Report, init};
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
        assert!(manifest.warnings.is_empty(), "{:?}", manifest.warnings);
        manifest
    }

    fn profile(&self) -> Profile {
        Profile::load(&self.dir.join("crucible.profile.toml"), None).unwrap()
    }

    fn freezes(&self, path: &str) -> bool {
        self.manifest().judge.frozen.iter().any(|frozen| Path::new(path).starts_with(frozen))
    }

    fn sh(&self, script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", script]).current_dir(&self.dir);
        command
    }

    /// Runs the job of that name as its task. Only the binary can contain a command, so here it is merely started.
    fn run_task(&self, task: &str) -> Output {
        let contain = self.outside.path().join("contain");
        if !contain.exists() {
            // A file that this process had open for writing could be busy, in a child that another test is starting.
            let script = "#!/bin/sh\nwhile [ \"$1\" = --read ]; do shift 2; done\nexec \"$@\"";
            let mut write = self.sh(r#"printf %s "$TEXT" > "$FILE" && chmod +x "$FILE""#);
            assert!(write.env("TEXT", script).env("FILE", &contain).status().unwrap().success());
        }
        let manifest = self.manifest();
        let template = &manifest.templates.job[task];
        let mut job = self.sh(&template.command);
        job.envs(&template.env).env("CRUCIBLE_CONTAIN", contain).env("PYTHONDONTWRITEBYTECODE", "1");
        job.env("CRUCIBLE_TASK", task).env("REFERENCE_DIR", manifest.reference_dir.as_ref().unwrap());
        job.env("OUT", self.outside.path().join("out")).output().unwrap()
    }

    fn task(&self, task: &str) -> Value {
        let ran = self.run_task(task);
        assert!(ran.status.success(), "{ran:?}");
        serde_json::from_slice(&fs::read(self.outside.path().join("out")).unwrap()).unwrap()
    }

    /// The graph passes and scores the project as it is, and fails it once the 42 in `source` is a 41.
    fn assert_judged(&self, source: &str) {
        assert_eq!(self.task("test")["pass"], true);
        assert!(self.task("bench")["metric"].as_f64().unwrap() > 0.0);
        assert!(!self.freezes(source));
        self.write(source, &self.read(source).replace("42", "41"));
        let failed = self.task("test");
        assert!(failed["note"].as_str().unwrap().contains("T.test failed: AssertionError: 41 != 42"), "{failed}");
        assert_eq!((&failed["pass"], &self.task("bench")["pass"]), (&json!(false), &json!(false)));
    }
}

#[test]
fn an_empty_folder_gets_a_graph_that_passes() {
    let project = Project::with(&[]);
    let report = project.init(&[]);
    assert_eq!(report.kind, Kind::Plain);
    assert_eq!(report.written.last().unwrap(), Path::new("crucible.toml"));
    assert!(report.to_string().contains("No tests were found"));
    assert_eq!(project.profile().caps, ["any"]);
    assert_eq!(project.task("test")["pass"], true);

    let size = project.task("bench")["metric"].as_u64().unwrap();
    project.write("test.sh", "exit 3");
    assert_eq!(project.task("bench")["metric"], size + 6);
    assert!(project.task("test")["note"].as_str().unwrap().contains("it exited with status 3"));
}

#[test]
fn a_command_of_the_users_is_prepared_and_read() {
    let project = Project::with(&[]);
    project.init(&[]);
    let variables = "PREPARE = 'printf \"seconds: 2\\nseconds: 8\" > times'\nCOMMAND = 'cat times'\nFORMAT = 'seconds'";
    project.write("crucible.toml", &project.read("crucible.toml").replace(r#"FORMAT = "size""#, variables));
    assert!((project.task("bench")["metric"].as_f64().unwrap() - 4.0).abs() < 1e-9);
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
    assert!(!project.freezes("src/lib.rs"));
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
fn a_missing_tool_is_the_machines_fault() {
    let project = Project::with(&[("test_answer.py", "def test(): assert False")]);
    assert!(project.init(&["python3"]).advice[0].contains("Install pytest"));
    project.write("crucible.toml", &project.read("crucible.toml").replace("python3 pytest", "no-such-tool"));
    let ran = project.run_task("test");
    assert_eq!(ran.status.code(), Some(75));
    assert!(String::from_utf8_lossy(&ran.stderr).contains("no-such-tool is not installed"));
}

#[test]
fn an_active_environment_elsewhere_is_made_readable() {
    let project = Project::with(&[("answer.py", "ANSWER = 42"), ("test_answer.py", UNITTEST)]);
    assert!(project.sh("python3 -m venv --without-pip \"../it's mine\"").status().unwrap().success());
    let venv = project.dir.with_file_name("it's mine");
    init(&project.dir, &Machine { virtual_env: Some(venv.clone()), ..Machine::default() }).unwrap();
    assert_eq!(project.profile().local.readable, [venv]);
    assert!(!project.read("crucible.toml").contains("mine"));
    project.write("answer.py", "import sys\nassert sys.prefix.endswith('mine')\nANSWER = 42");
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
        (go_project(), Kind::Go, "go test", "a_test.go", ".go-cache"),
        (npm_project(), Kind::Npm, "npm run test", "a.test.js", "~/.npm"),
    ] {
        let report = project.init(&["ccache"]);
        assert_eq!(report.kind, kind);
        assert!(report.advice[0].contains("not on the PATH"));
        let templates = project.manifest().templates;
        assert!(templates.job["test"].env["COMMAND"].contains(command) && project.freezes(frozen));
        assert!(templates.build.install_cmd.unwrap().starts_with(r#""$CRUCIBLE_CONTAIN" "#));
        assert_eq!(templates.build.cache, [cache]);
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

const PROBLEM: &str = "class Model(nn.Module):\n    def __init__(self): super(Model, self).__init__(MyModel, a.Model)\n\
                       def get_inputs(): ...\ndef get_init_inputs(): ...\n";

#[test]
fn a_pytorch_problem_comes_before_a_build_system_and_uses_the_gpu() {
    let project = Project::with(&[("1_Square matmul.py", PROBLEM), ("Makefile", "")]);
    let machine = Machine { gpus: 2, cuda_architectures: vec!["8.0".into(), "9.0".into()], ..project.machine(&[]) };
    assert_eq!(init(&project.dir, &machine).unwrap().kind, Kind::Torch);
    let renamed = PROBLEM.replace("class Model", "class ModelNew").replace("super(Model", "super(ModelNew");
    assert_eq!(project.read("solution.py"), renamed);
    assert!(project.freezes("1_Square matmul.py") && !project.freezes("solution.py"));
    let templates = project.manifest().templates;
    assert!(templates.job["judge"].command.ends_with("'1_Square matmul.py' cuda"));
    assert_eq!(templates.job["judge"].env["TORCH_CUDA_ARCH_LIST"], "8.0;9.0");
    assert!(project.read("crucible.toml").contains("another-stream"));
}

#[test]
fn the_cases_of_a_pytorch_problem_are_read_or_asked_for() {
    for (line, readable) in [
        ("CASES = [\"64\", '2x]']", true),
        ("CASES_SEEN = 0\nCASES: list[str] = [  # sizes\n    '64',\n    '2x]',\n]", true),
        ("CASES = [str(n) for n in (1, 2)]", false),
    ] {
        let project = Project::with(&[("problem.py", &format!("{line}\n{PROBLEM}"))]);
        let report = project.init(&["python3"]);
        let listed = project.read("crucible.toml").matches(r#"cases = ["64", "2x]"]"#).count();
        assert_eq!(
            (listed, report.to_string().contains("CASES is not")),
            if readable { (2, false) } else { (0, true) }
        );
    }
}

#[test]
fn the_pytorch_example_is_what_init_writes() {
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/torch-kernel");
    let in_example = |name: &Path| fs::read_to_string(example.join(name)).unwrap();
    let project = Project::with(&[("problem.py", &in_example(Path::new("problem.py")))]);
    // The example has an agent and one control of its own.
    let judge = |manifest: &str| manifest.split_once("[measure]").unwrap().1.to_owned();
    for name in project.init(&[]).written {
        let written = project.read(name.to_str().unwrap());
        match name.to_str().unwrap() {
            "crucible.toml" => assert!(judge(&in_example(&name)).starts_with(&judge(&written))),
            _ => assert_eq!(in_example(&name), written, "{name:?}"),
        }
    }
}

#[test]
fn an_evaluator_that_returns_a_dict() {
    let evaluator = "def evaluate(path): return {'combined_score': len(open(path).read()) / 10, 'other': 99}";
    let project = Project::with(&[("evaluator.py", evaluator), ("initial_program.rs", "abc"), ("data/set", "")]);
    assert_eq!(project.init(&["python3"]).kind, Kind::Evaluator);
    assert!(project.freezes("evaluator.py") && project.freezes("data/set") && !project.freezes("initial_program.rs"));
    assert_eq!(project.task("evaluator"), json!({"metric": 0.3, "note": "other = 99"}));
}
