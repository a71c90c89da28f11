//! Manifests that load.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use crucible_manifest::{Backend, Baseline, Expect, Goal, Grading, JobKind, Manifest, Oracles, Script};
use crucible_types::Direction;

use crate::{Folder, JOB, graph, task, with_graph};

pub(crate) const EVERY_KEY: &str = r#"
[repo]
path = "src"

[judge]
objective = "milliseconds"
frozen = ["./tests/", "Makefile"]
confirm_runs = 24
min_gain = 0.02

[[judge.control]]
name = "off by one"
cmd = "sed -i s/1/2/ kernel.c"
expect = "invalid"

[agent]
agent_cmd = "./propose.sh --fast"
goal_file = "goal.md"
model = "small"
timeout = "1h30m"
env = { OUT = "notes" }
pass_env = ["API_KEY"]
gpus = 1

[measure]
gpus = 2
score_task = "time/é $(x)"
reference_dir = "harness"
grade_cmd = "./grade.py"

[measure.build]
install_cmd = """
make
make install
"""
network = true
base_image = "registry.example.com/base:1"
src_dir = "/src"
cache = ["~/.ccache/", "./target", "target/debug"]

[measure.job.oracle]
command = "./run"
gpus = 0
timeout = "1.5s"
env = { N = "4096" }
transport_exit_codes = [75]

[measure.profile]
command = "ncu ./run"
trace_ext = ".ncu-rep"

[[measure.task]]
name = "time/é $(x)"
job = "oracle"
depends_on = ["diff", "diff"]
needs = ["any", "fp8"]
threshold = 1_000
direction = "lower"
metric_key = "/results/0/mean"
pass_key = "ok"
plausible = [0.5, inf]
exclusive = false
baseline = "ratio"

[[measure.task]]
name = "diff"
job = "oracle"

[[measure.task]]
name = "trace"
job = "profile"
needs = "ncu"
required = false
"#;

pub(crate) fn furnished() -> Folder {
    Folder::with(&["src/tests/a", "src/Makefile", "harness/run.sh", "grade.py", "propose.sh", "goal.md"])
}

#[test]
fn every_key_reaches_its_field() {
    let folder = furnished();
    let manifest = folder.load(EVERY_KEY).unwrap();
    let at = |name: &str| folder.path.join(name);
    assert_eq!((&manifest.repo, &manifest.reference_dir), (&at("src"), &Some(at("harness"))));
    let excluded = ["crucible.toml", "crucible.profile.toml", "harness", "grade.py", "goal.md"];
    assert_eq!(manifest.excluded(), excluded.map(at));
    assert_eq!(manifest.warnings, [""; 0]);

    let judge = &manifest.judge;
    assert_eq!((judge.direction, judge.confirm_runs, judge.min_gain), (Some(Direction::Lower), Some(24), 0.02));
    assert_eq!(judge.frozen, ["tests", "Makefile"].map(Path::new));
    assert_eq!((judge.controls[0].name.as_str(), judge.controls[0].expect), ("off by one", Expect::Invalid));

    let agent = manifest.agent.as_ref().unwrap();
    assert!(matches!(&agent.backend, Backend::Command(script) if script.file == Some(at("propose.sh"))));
    assert!(matches!(&agent.goal, Goal::File(file) if *file == at("goal.md")));
    assert_eq!((agent.timeout, agent.gpus, agent.env["OUT"].as_str()), (Some(Duration::from_secs(5400)), 1, "notes"));

    assert_eq!(manifest.templates.build.cache, ["target", "~/.ccache"]);
    let (oracle, profile) = (&manifest.templates.job["oracle"], &manifest.templates.job["profile"]);
    assert_eq!((oracle.gpus, oracle.timeout), (0, Some(Duration::from_millis(1500))));
    assert_eq!(oracle.transport_exit_codes, [75]);
    assert_eq!((profile.gpus, &profile.kind), (2, &JobKind::Trace { ext: Some("ncu-rep".into()) }));

    let graph = graph(&manifest);
    assert_eq!((graph.score_tasks.start, &graph.topological[..]), (0, &[1, 0, 2][..]));
    let timed = &graph.tasks[0];
    assert_eq!(
        (&timed.depends_on[..], &timed.needs[..], timed.exclusive),
        (&[1][..], &["fp8".into()][..], Some(false))
    );
    let grading = Grading {
        threshold: Some(1000.0),
        direction: Some(Direction::Lower),
        metric_key: "/results/0/mean".into(),
        pass_key: "ok".into(),
        plausible: Some((0.5, f64::INFINITY)),
        baseline: Some(Baseline::Ratio),
        needs_metric: false,
        needs_positive: false,
    };
    assert_eq!(timed.grading, grading);
    assert_eq!((graph.tasks[2].required, &graph.tasks[2].needs[..]), (false, &["ncu".into()][..]));
}

#[test]
fn defaults() {
    let folder = Folder::with(&[]);
    let tasks = [task("late", "depends_on = ['early']"), task("early", ""), task("extra", "required = false")];
    let manifest = folder.load(format!("{JOB}{}", tasks.concat())).unwrap();
    assert_eq!((&manifest.repo, &manifest.reference_dir), (&folder.path, &None));
    assert_eq!((manifest.judge.direction, manifest.judge.confirm_runs, manifest.judge.min_gain), (None, None, 0.0));
    assert_eq!(graph(&manifest).score_tasks, 0..1);
    assert_eq!(graph(&manifest).tasks[0].grading, Grading::default());

    folder.write("reference/run.sh", "");
    assert_eq!(folder.load(with_graph("")).unwrap().reference_dir, Some(folder.path.join("reference")));
}

#[test]
fn line_ends_and_byte_order_marks_change_nothing() {
    let folder = furnished();
    let plain = format!("{:?}", folder.load(EVERY_KEY).unwrap());
    let windows = format!("\u{feff}{}", EVERY_KEY.replace('\n', "\r\n"));
    let little: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big: Vec<u8> = windows.encode_utf16().flat_map(u16::to_be_bytes).collect();
    for bytes in [windows.into_bytes(), little, big] {
        assert_eq!(format!("{:?}", folder.load(bytes).unwrap()), plain);
    }
}

#[test]
fn frozen_text_parses_to_the_same_manifest_without_its_file() {
    let folder = furnished();
    let loaded = folder.load(EVERY_KEY).unwrap();
    std::fs::remove_file(&loaded.path).unwrap();
    assert_eq!(format!("{:?}", Manifest::parse(&loaded.text, &loaded.path).unwrap()), format!("{loaded:?}"));
}

#[test]
fn a_regrade_needs_no_trees_and_a_broker_no_tasks() {
    let folder = Folder::with(&[]);
    let path = folder.write("crucible.toml", EVERY_KEY);
    assert!(Manifest::load(&path).is_err());
    assert_eq!(Manifest::load_for_stored(&path).unwrap().repo, folder.path.join("src"));

    folder.write("crucible.toml", JOB);
    assert!(Manifest::load(&path).is_err());
    assert!(matches!(Manifest::load_for_broker(&path).unwrap().oracles, Oracles::None));
    folder.write("crucible.toml", "");
    assert!(Manifest::load_for_broker(&path).unwrap_err().to_string().contains("needs a job template"));
}

#[test]
fn the_nearest_manifest_is_found() {
    let folder = Folder::with(&["crucible.toml", "a/crucible.toml", "a/b/c/file", "d/file"]);
    assert_eq!(Manifest::find(&folder.path.join("a/b/c")), Some(folder.path.join("a/crucible.toml")));
    assert_eq!(Manifest::find(&folder.path.join("d")), Some(folder.path.join("crucible.toml")));
}

#[test]
fn measure_cmd_is_looked_up_in_the_candidate() {
    let folder = Folder::with(&["src/my measure.sh", "my measure.sh"]);
    let manifest = folder.load("[repo]\npath = 'src'\n[judge]\nmeasure_cmd = './my\\ measure.sh|tail -1'").unwrap();
    let Oracles::Command(script) = &manifest.oracles else { panic!() };
    assert_eq!(script.file, Some(folder.path.join("src/my measure.sh")));
}

#[test]
fn a_replaced_first_word_survives_the_shell() {
    let folder = Folder::with(&[]);
    let echo = folder.path.join("it's a $HOME `x` \"é\"");
    symlink("/bin/echo", &echo).unwrap();
    for (command, printed) in [
        ("./a.sh one 'two  2'", "one two  2\n"),
        ("  \"./a b.sh\" one|tr o O", "One\n"),
        ("# first a comment\n./a.sh;echo two", "\ntwo\n"),
        ("(./a\\ b.sh one)", "one\n"),
    ] {
        let command = Script { command: command.into(), file: None }.with_file(&echo);
        let output = Command::new("sh").args(["-c", &command]).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout), printed, "{command}");
    }
}

#[test]
fn warnings() {
    let folder = Folder::with(&["measure.sh", "bench.py", "data.csv", "tests/a.py", "reference/run.py"]);
    symlink("bench.py", folder.path.join("link.sh")).unwrap();
    let gated = format!("{JOB}{}{}", task("lint", "required = false"), task("time", "depends_on = ['lint']"));
    let named = "measure_cmd = './measure.sh tests/a.py reference/run.py /bin/sh --data=data.csv'\nfrozen = ['tests']";
    for (text, expected) in [
        (gated, "required task `time` depends on advisory task `lint`"),
        (format!("[judge]\n{named}"), "`measure_cmd` names `data.csv`, which an agent may edit"),
        ("[judge]\nmeasure_cmd = './link.sh'".into(), "names `bench.py`"),
        (with_graph("[measure]\ngrade_cmd = 'python3 bench.py'"), "`grade_cmd` names `bench.py`"),
        (with_graph("[measure]\ngrade_cmd = './gone.py'"), "`./gone.py`, and there is no such file"),
        (with_graph("[judge]\nfrozen = ['test', 'conftest.py']"), "`test` does not exist; did you mean `tests`?"),
        (with_graph("[agent]\nbackend = 'codex'\ngoal = 'x'\nagent_cmd = 'x'"), "`agent_cmd` is not used"),
    ] {
        let warnings = folder.load(text).unwrap().warnings;
        assert!(matches!(&warnings[..], [only] if only.contains(expected)), "{expected}: {warnings:?}");
    }
}
