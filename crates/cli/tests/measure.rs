//! One reading, from the manifest to the verdict.

mod kit;

use std::fs;

use kit::{LEAVE_A_PROCESS, Project, task, wait_for_no_process};
use serde_json::json;

#[test]
fn a_graph_is_walked_and_then_costs_nothing() {
    let project = Project::new([
        task("self").does("out {}"),
        task("diff").after(&["self"]).with("threshold = 2\ndirection = \"lower\""),
        task("profile").after(&["diff"]).with("needs = \"ncu\"").advisory(),
        task("lint").does("exit 1").advisory(),
        task("bench").after(&["diff"]).does("metric 7.5"),
    ]);
    let first = project.measure();
    assert_eq!((first.outline().as_str(), &first.value["score"]), ("0: pass pass skipped fail pass", &json!(7.5)));
    assert_eq!(project.ran().len(), 4);
    let results = project.events("task_result");
    let skipped = results.iter().find(|event| event["task"] == "profile").unwrap();
    assert_eq!((&skipped["attempt"], &skipped["v"], results.len()), (&json!(0), &json!(1), 5));

    let again = project.measure();
    assert_eq!((again.outline(), project.ran(), project.events("task_result").len()), (first.outline(), vec![], 5));
    assert_eq!(again.task("bench")["cached"], true);
    assert_eq!(project.events("verdict").last().unwrap()["detail"], again.value["detail"]);
    assert_eq!(project.git(&["status", "--porcelain"]), "");
}

#[test]
fn a_failure_shows_its_reason_its_log_and_the_way_to_the_rest() {
    let script = "seq 100; printf '\\033]0;title\\007row 7 differs\\n' >&2; metric 0.02";
    let project = Project::new([
        task("it's diff").does(script).with("threshold = 0.001\ndirection = \"lower\""),
        task("bench").after(&["it's diff"]),
    ]);
    let ran =
        project.run(&["measure"]).expect(1, &["invalid: it's diff: 0.02 is above 0.001", "| row 7 differs", "blocked"]);
    assert!(!ran.out.contains(['\x1b', '\x07']) && !ran.out.contains("| 50"), "{}", ran.out);

    let suggested = ran.out.lines().last().unwrap().strip_prefix("The whole log: crucible ").unwrap();
    let words = shlex::split(suggested).unwrap();
    let whole = project.run(&words.iter().map(String::as_str).collect::<Vec<_>>()).expect(0, &["1\n2\n3\n"]);
    project.measure();
    assert_eq!(project.run(&["logs"]).out, whole.out, "the failed task's, after a cached reading too");
    assert_eq!(project.run(&["logs", "--task", "it's diff", "--out"]).out, r#"{"metric": 0.02}"#);
    project.run(&["logs", "--task", "bench"]).expect(2, &["no such attempt"]);
    project.run(&["status"]).expect(0, &["invalid: it's diff", "cached"]);
}

#[test]
fn names_are_only_ever_text() {
    let names = ["$(touch pwned); `x`", "../../etc", "-n", "größe 速度 \"q\""];
    let project = Project::new(names.map(task));
    assert_eq!(project.measure().outline(), "0: pass pass pass pass");
    let mut ran = project.ran();
    ran.sort_by_key(|name| names.iter().position(|it| it == name));
    assert_eq!(ran, names);
}

#[test]
fn truncation_builds_and_runs_nothing() {
    let mut project =
        Project::new([task("a"), task("b").with("needs = [\"fp8\", \"nvlink\"]"), task("c").after(&["b"])]);
    project.measure = "[measure.build]\ninstall_cmd = \"false\"".into();
    project.save();
    let reply = project.measure();
    assert_eq!((reply.outline().as_str(), project.ran()), ("3: blocked truncated truncated", vec![]));
    assert_eq!(reply.text("note"), "truncated: b needs fp8 and nvlink, which the caps lack");
    assert!(project.events("build_started").is_empty());
    project.run(&["check"]).expect(3, &["  a     runnable", "  └─ c  truncated", "depends on b"]);
    project.run(&["measure", "--caps", " , "]).expect(2, &["--caps any", "CRUCIBLE_MEASURE_CAPS"]);
}

#[test]
fn check_touches_nothing_and_explains_the_order() {
    let slow = task("slow").does("sleep 0.3; out {}");
    let project = Project::with([slow, task("shaky").does("exit 1")], |it| it.profile = "max_inflight = 1".into());
    assert_eq!(project.json(&["check"]).value["order"], json!(["slow", "shaky"]));
    assert!(!project.state().join("session.jsonl").exists());
    project.measure();
    project.run(&["check"]).expect(0, &["the cheapest way to a failure first", "fails 100%"]);
    project.write("value", "2");
    project.ran();
    assert_eq!((project.measure().outline().as_str(), project.ran()), ("1: blocked fail", vec!["shaky".to_owned()]));
}

#[test]
fn a_failed_build_blocks_every_task_and_is_tried_again() {
    let project = Project::with([task("a")], |it| {
        let command = format!("[ -e {}/fixed ] || {{ echo 'k.c:3: error: oops' >&2; exit 1; }}", it.side.display());
        it.measure = format!("[measure.build]\ninstall_cmd = {}", kit::toml(&command));
    });
    project.run(&["measure"]).expect(1, &["the build failed", "k.c:3: error: oops", "logs --digest"]);
    assert_eq!(project.run(&["logs", "--build"]).out, "k.c:3: error: oops\n");
    project.flag("fixed");
    assert_eq!(project.measure().outline(), "0: pass");
}

#[test]
fn transport_is_retried_in_the_open() {
    let script = "[ -e \"$SIDE/once\" ] || { touch \"$SIDE/once\"; echo evicted; exit 75; }; metric 1";
    let project = Project::with([task("a").does(script)], |it| it.job = "transport_exit_codes = [75]".into());
    project.run(&["measure"]).expect(0, &["a: transport", "attempt 2"]);
    let attempts: Vec<_> =
        project.events("task_result").iter().map(|it| format!("{} {}", it["attempt"], it["status"])).collect();
    assert_eq!(attempts, ["1 \"transport\"", "2 \"pass\""]);
    assert_eq!(project.run(&["logs", "--task", "a", "--attempt", "1"]).out, "evicted\n");
}

#[test]
fn a_job_that_hangs_is_ended_with_its_children() {
    let project = Project::with([task("a").does(&format!("{LEAVE_A_PROCESS}\nsleep 120"))], |it| {
        it.job = "timeout = \"3s\"".into()
    });
    assert_eq!(project.measure().text("note"), "a: timed out after 3 s");
    wait_for_no_process(&project.side);
}

#[test]
fn large_outputs_and_traces_come_back_whole() {
    let big = |bytes: usize| {
        format!(
            "{{ printf '{{\"metric\": 3, \"pad\": \"'; head -c {bytes} /dev/zero | tr '\\0' x; echo '\"}}'; }} > \"$OUT\""
        )
    };
    let project = Project::new([task("big").does(&big(1 << 20)), task("huge").does(&big(17 << 20)).advisory()]);
    let reply = project.measure();
    assert_eq!(reply.outline(), "0: pass fail");
    assert!(reply.task("huge")["note"].as_str().unwrap().contains("the limit is 16 MiB"));
    assert!(fs::metadata(project.state().join("session.jsonl")).unwrap().len() < 64 << 10);
    project.run(&["gc", "--keep-logs", "0s"]).expect(0, &[]);
    project.ran();
    assert_eq!((&project.measure().value["score"], project.ran()), (&json!(3.0), vec![]));

    let project = Project::with([task("a").does("case $OUT in *.ncu-rep) seq 100000 > \"$OUT\"; esac")], |it| {
        it.job = "kind = \"trace\"\ntrace_ext = \"ncu-rep\"".into();
    });
    assert_eq!(project.measure().outline(), "0: pass");
    assert_eq!(project.run(&["logs", "--artifact"]).out.lines().count(), 100_000);
}

#[test]
fn grade_cmd_folds_only_what_passed_and_its_own_failure_is_inconclusive() {
    let grade = "#!/usr/bin/env python3\nimport json, sys\nreading = json.load(sys.stdin)\nprint('chatter')\n\
                 print(json.dumps({'valid': True, 'score': sum(t['output']['n'] for t in reading['tasks'])}))\n";
    let tasks =
        [task("a").does("out '{\"n\": 2, \"x\": NaN}'"), task("b").does("[ $(cat value) = 1 ] && out '{\"n\": 3}'")];
    let project = Project::with(tasks, |it| {
        it.measure = "grade_cmd = \"./grade.py\"".into();
        it.write("grade.py", grade);
    });
    let first = project.measure();
    assert_eq!(first.value["score"], 5.0);
    project.ran();

    project.write("grade.py", "#!/bin/sh\necho 'no module named numpy' >&2; exit 1");
    project.run(&["measure"]).expect(3, &["inconclusive: grade_cmd: failed", "no module named numpy"]);
    assert_eq!((project.measure().text("digest"), project.ran()), (first.text("digest"), vec![]));
    project.write("value", "2");
    assert_eq!(project.measure().exit, 1);
}

#[test]
fn a_single_command_is_a_judge_too() {
    let project = Project::with([], |it| {
        it.top = "[judge]\nmeasure_cmd = \"./measure.sh\"\n".into();
        let line = r#"{\"valid\": true, \"score\": $(cat value), \"note\": \"fine\", \"detail\": {\"n\": 1}}"#;
        it.write(
            "measure.sh",
            &format!("#!/bin/sh\necho ran >> {}/ran\necho '{{ noise'\necho \"{line}\"\necho done\n", it.side.display()),
        );
    });
    for _ in 0..2 {
        let reply = project.measure();
        assert_eq!((reply.exit, &reply.value["score"], reply.text("note")), (0, &json!(1.0), "fine"));
        assert_eq!(reply.value["detail"], json!({"n": 1}));
    }
    assert_eq!((project.ran().len(), project.events("task_result").len()), (1, 0));
    project.write("value", "NaN");
    project.run(&["measure"]).expect(1, &["`score` is NaN"]);
    project.write("measure.sh", "#!/bin/sh\necho '{\"valid\": true, \"score\": 9}'; exit 4");
    project.run(&["measure"]).expect(1, &["exited with status 4"]);
}

#[test]
fn tasks_are_graded_against_a_base() {
    let size = task("size").with("baseline = \"delta\"\nthreshold = 5\ndirection = \"lower\"\nexact = true");
    let project = Project::new([task("gate"), size.after(&["gate"])]);
    assert_eq!((&project.measure().value["score"], project.ran().len()), (&json!(0.0), 2), "its own base");
    project.write("value", "4");
    assert_eq!((&project.measure().value["score"], project.ran().len()), (&json!(3.0), 2), "against HEAD, cached");
    project.commit();
    assert_eq!((&project.measure().value["score"], project.ran().len()), (&json!(3.0), 0), "against HEAD's parent");
    project.write("value", "9");
    let against_first = project.json(&["measure", "--base", "HEAD^"]);
    assert_eq!((against_first.exit, project.measure().exit), (1, 0));
    project.json(&["measure", "--base", "HEAD^"]);
    project.run(&["audit"]).expect(0, &[]);
    assert_eq!(
        project.json(&["regrade", "--digest", against_first.text("digest")]).exit,
        1,
        "against its last real base"
    );
    project.run(&["measure", "--base", "nowhere"]).expect(2, &["nowhere"]);
}

#[test]
fn the_shell_sees_what_the_task_sees() {
    let project = Project::with([task("a")], |it| it.job = "env = { N = \"4\" }".into());
    let script = "echo $CRUCIBLE_TASK $N $(cat value) $(ls \"$REFERENCE_DIR\"); echo 2 > value";
    assert_eq!(project.run(&["shell", "--task", "a", "-c", script]).expect(0, &[]).out, "a 4 1 harness.sh\n");
    assert_eq!(project.git(&["status", "--porcelain"]), "");
    project.run(&["shell", "--task", "b"]).expect(2, &["--task: a"]);
}
