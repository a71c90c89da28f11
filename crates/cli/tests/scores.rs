//! Cases, exact tasks, thresholds against a base, and tasks that rest on part of a candidate.

mod kit;

use kit::{Project, Task, agent, proposing, task};
use serde_json::json;

fn bench(cases: &str) -> Task {
    task("bench")
        .does("metric $(cat shape-$CRUCIBLE_CASE)")
        .with("direction = \"lower\"")
        .with(&format!("cases = {cases}"))
}

fn with_shapes(tasks: impl IntoIterator<Item = Task>, top: String) -> Project {
    Project::with(tasks, |it| {
        it.top = top;
        [("a", "10"), ("b", "100"), ("c", "1000")]
            .iter()
            .for_each(|(case, value)| it.write(&format!("shape-{case}"), value));
    })
}

fn guarded() -> Task {
    bench(r#"["a", "b", "c"]"#).with("baseline = \"ratio\"").with("threshold = 1.05")
}

/// Shell that does one thing the first time, and another ever after.
fn once(first: &str, later: &str) -> String {
    format!("if [ -e \"$SIDE/seen\" ]; then {later}; else touch \"$SIDE/seen\"; {first}; fi")
}

#[test]
fn each_case_is_a_task_and_the_bare_name_means_all() {
    let after = task("after").after(&["bench"]).advisory();
    let mut project = with_shapes([bench(r#"["a", "c"]"#), after], String::new());
    let reply = project.measure();
    assert_eq!(
        (&reply.value["score"], project.ran()),
        (&json!(100.0), ["bench", "bench", "after"].map(String::from).into())
    );
    assert_eq!(project.json(&["regrade", "--digest", reply.text("digest"), "--task", "bench"]).exit, 0);
    project.json(&["regrade", "--digest", reply.text("digest"), "--task", "bench[c]"]);
    assert_eq!(project.ran().len(), 3);
    project.run(&["logs", "--task", "bench[a]", "--out"]).expect(0, &["10}"]);
    project.run(&["shell", "--task", "bench[c]", "-c", "echo $CRUCIBLE_TASK $CRUCIBLE_CASE"]).expect(0, &["bench c"]);

    project.tasks[0] = bench(r#"["a", "b", "c"]"#);
    project.save();
    assert_eq!((project.measure().exit, project.ran().len()), (0, 1));
    project.run(&["check"]).expect(0, &["a rerun costs: bench[a], bench[b], bench[c]"]);
    project.write("shape-b", "0");
    project.run(&["measure"]).expect(1, &["bench[b]: 0 is not above zero"]);
}

#[test]
fn people_and_agents_see_each_cases_change_and_a_guard_holds() {
    let script =
        "case $CRUCIBLE_ITER in 1) echo 125 > shape-c;; 2) echo 1 > shape-c; echo 11 > shape-a;; *) cat >&2;; esac";
    let project = with_shapes([guarded()], agent(script));
    project.run(&["run", "--iterations", "3"]).expect(0, &["a: +0.0%, b: +0.0%, c: -87.5%", "score: 1 → 0.5 (-50.0%)"]);
    assert_eq!(project.decisions(), ["baseline 1", "keep 0.5", "discard -", "discard -"]);
    project.run(&["logs", "--turn", "3"]).expect(0, &["c: 125 (-87.50%)", "bench[a]: 1.1 is above 1.05"]);
    let compared = project.json(&["compare", "main", &project.branch()]);
    assert_eq!((compared.text("outcome"), &compared.value["cases"][2]["change"]), ("better", &json!(-0.875)));
}

#[test]
fn pairs_settle_a_threshold_and_are_remembered() {
    let unlucky = format!("[ $(cat value) = 1 ] && metric 100 || {}", once("metric 120", "metric 101"));
    let guard = task("guard").does(&unlucky).with("baseline = \"ratio\"\nthreshold = 1.05\ndirection = \"lower\"");
    let mut project = Project::new([guard]);
    assert_eq!((&project.measure().value["score"], project.ran().len()), (&json!(1.0), 1));
    project.write("value", "2");
    assert_eq!((&project.measure().value["score"], project.ran().len()), (&json!(1.01), 1 + 2 * 10));
    assert_eq!((&project.measure().value["score"], project.ran().len()), (&json!(1.01), 0));
    project.tasks[0].keys = project.tasks[0].keys.replace("1.05", "1.005");
    project.save();
    assert_eq!((project.measure().exit, project.ran().len()), (1, 0));
}

#[test]
fn every_number_behind_a_grade_cmd_is_rerun() {
    let small =
        format!("[ -e note ] && {{ {}; }} || out '{{\"ms\": 100}}'", once("out '{\"ms\": 90}'", "out '{\"ms\": 100}'"));
    let tasks = [task("legal").does("out '{\"pass\": true}'"), task("small").does(&small).advisory(), task("large")];
    let project = Project::with(tasks, |it| {
        it.top = format!("[judge]\ndirection = \"lower\"\n{}", agent("echo hello > note"));
        it.measure = "grade_cmd = \"./grade\"".into();
        it.write("grade", "#!/bin/sh\nsed 's/.*\"ms\": \\([0-9]*\\).*/{\"valid\": true, \"score\": \\1}/'");
    });
    project.run(&["run", "--iterations", "1"]).expect(0, &[]);
    assert_eq!(project.decisions(), ["baseline 100", "discard 100"]);
    assert_eq!(project.ran().iter().filter(|task| *task == "legal").count(), 2);
}

#[test]
fn an_exact_task_is_never_rerun_until_it_is_seen_to_vary() {
    let varies = "[ -e \"$SIDE/shift\" ] && metric $(cat value).5 || metric $(cat value)";
    let score = task("score").does(varies).with("direction = \"higher\"\nexact = true");
    let project = Project::with([score], |it| it.top = proposing("5 3 8 20"));
    project.run(&["run", "--iterations", "3"]).expect(0, &["keeping 2 of 3"]);
    assert_eq!(project.ran().len(), 4);
    project.flag("shift");
    project.run(&["measure", "--fresh"]).expect(0, &["`score` is declared exact, but two of its runs differ"]);
    project.run(&["run", "--resume", "--iterations", "4"]).expect(0, &["keeping 3 of 4"]);
    assert!(project.events("row")[4]["row"]["pairs"].is_array());
}

#[test]
fn a_lucky_baseline_neither_hides_a_gain_nor_stands_in_the_summary() {
    let score = task("score").does(&once("metric 90", "metric $(cat value)")).with("direction = \"lower\"");
    let project = Project::with([score], |it| {
        it.top = proposing("95");
        it.write("value", "100");
    });
    project.run(&["run", "--iterations", "1"]).expect(0, &["score: 100 → 95 (-5.0%)"]);
}

#[test]
fn running_out_of_pairs_says_so() {
    let score = task("score").with("direction = \"higher\"");
    let project = Project::with([score], |it| it.top = format!("[judge]\nconfirm_runs = 2\n{}", proposing("5")));
    project.run(&["run", "--iterations", "1"]).expect(0, &["it ran out of pairs (confirm_runs), having won 2 of 2"]);
}

#[test]
fn a_task_rests_on_its_inputs_and_a_job_on_its_part_of_the_reference() {
    let tasks = [
        task("self").does("[ ! -e value ] && echo checked && out {}").with("inputs = []"),
        task("part").does("[ ! -e value ] && metric $(cat dir/x)").with("inputs = [\"dir\"]"),
        task("whole"),
    ];
    let mut project = Project::with(tasks, |it| {
        it.job = "reference = [\"harness.sh\"]".into();
        it.write("dir/x", "1");
    });
    let first = project.measure();
    assert_eq!((first.outline().as_str(), project.ran().len()), ("0: pass pass pass", 3));
    project.write("reference/control", "new");
    assert_eq!((project.measure().exit, project.ran().len()), (0, 0));
    project.write("value", "2");
    assert_eq!((project.measure().exit, project.ran()), (0, vec!["whole".to_owned()]));
    project.run(&["logs", "--task", "self"]).expect(0, &["checked"]);

    project.tasks[2].script = "metric $(cat value)00".into();
    project.save();
    assert_eq!(project.json(&["measure", "--digest", first.text("digest")]).value["score"], 100.0);
    project.job = "reference = [\"harnes.sh\"]".into();
    project.save();
    project.run(&["measure"]).expect(2, &["the reference has no `harnes.sh`"]);
}

#[test]
fn candidates_that_agree_on_the_inputs_are_never_paired() {
    let score =
        task("score").does("metric $(od -An -N1 -tu1 /dev/urandom)1").with("direction = \"lower\"\ninputs = [\"dir\"]");
    let project = Project::with([score.with("baseline = \"ratio\"\nthreshold = 1.05")], |it| it.top = proposing("2 3"));
    project.run(&["run", "--iterations", "2"]).expect(0, &["no change", "keeping 0 of 2"]);
    assert_eq!(project.ran().len(), 1);
}

#[test]
fn a_self_check_that_fails_twice_ends_a_run_and_one_that_fails_once_does_not() {
    for (script, exit, turns) in [("exit 1".to_owned(), 3, 0), (once("exit 1", "out {}"), 0, 1)] {
        let tasks = [task("self").does(&script).with("inputs = []"), task("score").with("direction = \"higher\"")];
        let project = Project::with(tasks, |it| it.top = proposing("5"));
        assert_eq!(
            (project.json(&["run", "--iterations", "1"]).exit, project.events("turn_started").len()),
            (exit, turns)
        );
        assert_eq!(project.ran().iter().filter(|task| *task == "self").count(), 2);
    }
}

#[test]
fn a_failure_that_may_not_be_the_candidates_is_not_remembered() {
    for (script, runs) in
        [("exit 127", 2), ("exit 126", 2), ("kill -KILL $$", 2), ("exit 130", 2), ("exit 1", 1), ("kill -SEGV $$", 1)]
    {
        let project = Project::new([task("a").does(script)]);
        assert_eq!((project.measure().exit, project.measure().exit, project.ran().len()), (1, 1, runs), "{script}");
    }
}

#[test]
fn a_score_task_with_a_direction_must_give_a_score_and_run_alone_if_it_is_exclusive() {
    let mut project = Project::new([task("score").does("out {}").with("exclusive = false")]);
    assert_eq!((project.measure().exit, project.ran().len()), (0, 1));
    project.tasks[0].keys = "direction = \"lower\"\n".into();
    project.save();
    project.run(&["measure"]).expect(1, &["$OUT has no `metric`, so there is no score"]);
    assert_eq!(project.ran().len(), 1);
}

#[test]
fn a_new_compiler_is_named_and_is_not_credited_to_a_comment() {
    let score = task("score").does("metric $(cat built)").with("direction = \"lower\"\nexact = true");
    let mut project = Project::with([score], |it| {
        it.top = format!("[measure.build]\ninstall_cmd = \"$CC > built\"\n{}", agent("echo $CRUCIBLE_ITER > note"));
    });
    project.env.insert("CC".into(), "echo 100".into());
    project.run(&["run", "--iterations", "1"]).expect(0, &[]);
    project.env.insert("CC".into(), "echo 5".into());
    project.run(&["run", "--resume", "--iterations", "2"]).expect(0, &["the substrate has changed", "$CC was"]);
    assert_eq!(project.decisions(), ["baseline 100", "discard 100", "discard 5"]);
}

#[test]
fn a_fresh_reading_builds_afresh_and_the_goal_is_no_part_of_a_candidate() {
    let project = Project::with([task("a")], |it| {
        it.top =
            "[measure.build]\ninstall_cmd = \"true\"\n[agent]\nagent_cmd = \"true\"\ngoal_file = \"goal\"\n".into();
        it.write("goal", "One.");
    });
    let digest = project.measure().text("digest").to_owned();
    project.write("goal", "Two.");
    assert_eq!(project.json(&["measure", "--fresh"]).text("digest"), digest);
    assert_eq!(project.events("build_result").iter().filter(|build| build["reused"] == false).count(), 2);
}
