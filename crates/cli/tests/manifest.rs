//! `init` and the loader's messages, through the binary.

mod kit;

use std::fs;

use kit::{Project, task};

/// A git repository with one file and nothing of Crucible's.
fn newcomer() -> Project {
    let project = Project::new([task("unused")]);
    project.git(&["rm", "-rq", "crucible.toml", "crucible.profile.toml", "reference"]);
    project.commit();
    project
}

#[test]
fn what_init_writes_is_ready_to_measure() {
    let (repository, empty) = (newcomer(), newcomer());
    fs::remove_dir_all(&empty.root).unwrap();
    fs::create_dir(&empty.root).unwrap();
    for project in [repository, empty] {
        project.run(&["init"]).expect(0, &["wrote", "crucible.toml"]);
        assert_eq!(project.json(&["check"]).value["warnings"], serde_json::json!([]));
        let verdict = project.measure();
        assert_eq!((verdict.outline(), verdict.value["score"].is_number()), ("0: pass pass".into(), true));
        project.run(&["init"]).expect(0, &["left alone"]);
    }
}

#[test]
fn an_agent_cannot_win_by_editing_the_tests_that_init_froze() {
    let project = newcomer();
    project.write("value", "42 and a lot of padding\n");
    project.write("test.sh", "grep -q 42 value\n");
    project.commit();
    project.run(&["init"]).expect(0, &["Found no build system"]);
    let agent = r#"backend = "command"
agent_cmd = 'if [ $CRUCIBLE_ITER = 1 ]; then : > value; : > test.sh; else echo 42 > value; fi'"#;
    let manifest = fs::read_to_string(project.root.join("crucible.toml")).unwrap();
    let backend = manifest.lines().find(|line| line.starts_with("backend")).unwrap();
    project.write("crucible.toml", &manifest.replace(backend, agent));

    project.run(&["run", "--iterations", "2"]).expect(0, &[]);
    let decisions: Vec<_> = project.events("row").iter().map(|event| event["row"]["decision"].clone()).collect();
    assert_eq!(decisions, ["baseline", "discard", "keep"]);
}

#[test]
fn mistakes_exit_2_and_run_nothing() {
    let project = Project::new([task("a").with("treshold = 1"), task("b").after(&["gone"])]);
    project.run(&["measure"]).expect(2, &["crucible.toml:", "did you mean `threshold`?", "unknown task `gone`"]);
    assert_eq!(project.ran(), [""; 0]);
}
