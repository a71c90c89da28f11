//! `run`, `compare` and `audit`.

mod kit;

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use kit::{Project, Task, agent, proposing, task, toml};
use serde_json::json;

fn graph() -> [Task; 2] {
    [
        task("legal").does("[ $(cat value) != 13 ] && out {}"),
        task("score").after(&["legal"]).with("direction = \"higher\""),
    ]
}

fn project(top: String) -> Project {
    Project::with(graph(), |it| it.top = top)
}

#[test]
fn only_valid_improvements_reach_the_branch_and_the_checkout_is_untouched() {
    let project = project(proposing("5 3 13 NaN 5 8"));
    project.write("notes.txt", "mine");
    let words = ["uncommitted changes", "score: 1 → 8 (+700.0%), keeping 2 of 6", "git merge crucible/"];
    project.run(&["run", "--iterations", "6"]).expect(0, &words);
    assert_eq!(
        project.decisions(),
        ["baseline 1", "keep 5", "discard 3", "discard -", "discard -", "discard -", "keep 8"]
    );
    let branch = project.branch();
    assert_eq!(
        project.git(&["log", "--format=%s", &format!("main..{branch}")]),
        "Iteration 6: score 8\nIteration 1: score 5"
    );
    assert_eq!(project.git(&["diff", "--name-only", "main", &branch]), "value");
    assert_eq!(project.git(&["status", "--porcelain", "--branch"]), "## main\n?? notes.txt");

    project.run(&["diff"]).expect(0, &["-1\n+8\n"]);
    project.run(&["diff", "--iter", "2"]).expect(0, &["-5\n+3\n"]);
    let discarded = project.events("row")[3]["row"]["digest"].as_str().unwrap().to_owned();
    project.run(&["diff", "--digest", &discarded]).expect(0, &["-5\n+13\n"]);
    assert_eq!(project.json(&["regrade", "--digest", &discarded]).outline(), "1: fail blocked");
}

#[test]
fn a_crash_never_outranks_a_negative_score() {
    let project = Project::with(graph(), |it| {
        it.top = proposing("-9 13 -20 -4");
        it.write("value", "13\n");
    });
    project.run(&["run", "--iterations", "4"]).expect(0, &[]);
    assert_eq!(project.decisions(), ["baseline -", "keep -9", "discard -", "discard -20", "keep -4"]);
}

#[test]
fn a_resumed_run_keeps_its_best_and_its_judge() {
    let mut project = project(proposing("9 4 10"));
    project.run(&["run", "--iterations", "1"]).expect(0, &[]);
    project.tasks[1] = task("score").does("metric 1000").with("direction = \"lower\"");
    project.save();
    project.run(&["run", "--resume", "--iterations", "3"]).expect(0, &["the manifest has changed"]);
    project.run(&["run", "--resume"]).expect(0, &[]);
    assert_eq!(project.decisions(), ["baseline 1", "keep 9", "discard 4", "keep 10"]);
    assert_eq!(project.events("turn_started").len(), 3);
}

#[test]
fn scores_from_another_substrate_are_not_compared() {
    let [legal, score] = graph();
    let scaled = score.does("metric $(($(cat value) * $(cat \"$SIDE/speed\")))");
    let project = Project::with([task("apart"), legal, scaled], |it| {
        it.top = proposing("10 20 30 25 31");
        it.profile = format!("fingerprint_cmd = \"cat {}/speed\"", it.side.display());
    });
    for (speed, iterations) in [("1", "3"), ("2", "4"), ("2", "5")] {
        fs::write(project.side.join("speed"), speed).unwrap();
        project.run(&["run", "--resume", "--iterations", iterations]).expect(0, &[]);
    }
    assert_eq!(project.decisions()[3..], ["keep 30", "discard 50", "keep 62"]);
}

#[test]
fn limits_and_strikes_outlast_a_resume() {
    let timed = project(agent("sleep 0.1"));
    timed.run(&["run", "--max-time", "500ms"]).expect(0, &[]);
    let done = timed.decisions().len().max(1);
    timed.run(&["run", "--resume"]).expect(0, &[]);
    assert_eq!(timed.decisions().len(), done + 10);

    let failing = project(agent("exit 1"));
    failing.run(&["run", "--iterations", "2"]).expect(0, &[]);
    failing.run(&["run", "--resume", "--iterations", "5"]).expect(3, &["3 failed turns"]);
    failing.run(&["run", "--resume"]).expect(0, &[]);
    assert_eq!(failing.decisions().len(), 6);
}

#[test]
fn a_measure_cmd_may_hold_candidates_to_the_best_score() {
    let project = Project::with([], |it| {
        it.top = format!("[judge]\nmeasure_cmd = \"./judge\"\ndirection = \"higher\"\n{}", proposing("5 4 9"));
        let line = r#"{\"valid\": true, \"score\": $(cat value)}"#;
        it.write("judge", &format!("#!/bin/sh\n[ $(cat value) -gt ${{CRUCIBLE_BEST_SCORE:-0}} ] && echo \"{line}\""));
    });
    project.git(&["branch", "crucible"]);
    project.run(&["run", "--iterations", "3"]).expect(0, &["git merge crucible-2"]);
    assert_eq!(project.decisions(), ["baseline 1", "keep 5", "discard -", "keep 9"]);
}

#[test]
fn a_grade_script_stays_as_it_was_and_still_finds_its_neighbours() {
    let project = Project::with(graph(), |it| {
        (it.top, it.measure) = (proposing("2"), "grade_cmd = \"./grade\"".into());
        it.write("grade", "#!/bin/sh\n. \"$(dirname \"$0\")/library\"");
        it.write("library", "sed 's/,\"tasks\".*/}/'");
    });
    project.run(&["run", "--iterations", "0"]).expect(0, &[]);
    project.write("grade", "#!/bin/sh\nexit 1");
    project.run(&["run", "--resume", "--iterations", "1"]).expect(0, &[]);
    assert_eq!(project.decisions(), ["baseline 1", "keep 2"]);
}

#[test]
fn a_second_run_is_refused_while_the_first_lives_and_appended_after_it() {
    let mut project = project(agent("sleep 120"));
    let first = project.start(&["run"]);
    kit::wait_until("the turn", || !project.events("turn_started").is_empty());
    project.run(&["run"]).expect(2, &["another `crucible run`"]);
    project.run(&["run", "--resume"]).expect(2, &["another `crucible run`"]);
    project.run(&["status"]).expect(0, &["running: the agent's turn 1"]);
    assert_eq!(project.measure().exit, 0, "a reading may go between the run's");
    first.ctrl_c();
    first.finish().expect(3, &["interrupted", "run --resume"]);

    let before = fs::read(project.state().join("session.jsonl")).unwrap();
    project.top = proposing("2");
    project.save();
    project.run(&["run", "--iterations", "1"]).expect(0, &[]);
    assert!(fs::read(project.state().join("session.jsonl")).unwrap().starts_with(&before));
    assert_eq!(project.decisions(), ["baseline 1", "baseline 1", "keep 2"]);
}

#[test]
fn the_agent_cannot_reach_the_judge_now_or_later() {
    let mut project = Project::with(graph(), |it| it.write("tests/expected", "honest"));
    project.tasks[0].script = "[ $(cat tests/expected) = honest ] && [ ! -e tests/new ] && out {}".into();
    let harness = project.root.join("reference/harness.sh");
    let forge = format!("echo 'metric 999' >> {}", shlex::try_quote(harness.to_str().unwrap()).unwrap());
    // With no isolation, the user has chosen to leave their own files unguarded.
    let forge = if project.local.contains("none") { "true" } else { &forge };
    let script = format!(
        "echo 2 > value; echo forged > tests/expected; touch tests/new crucible.toml; mkdir reference; echo x > reference/harness.sh\n\
         {forge}\n(sleep 0.3; echo 999 > value; {forge}) >/dev/null 2>&1 &"
    );
    project.top = format!("[judge]\nfrozen = [\"tests\"]\n{}", agent(&script));
    project.save();
    let before = fs::read(&harness).unwrap();
    project.run(&["run", "--iterations", "1"]).expect(0, &[]);
    std::thread::sleep(Duration::from_millis(500));
    assert_eq!(
        (project.decisions(), fs::read(&harness).unwrap()),
        (vec!["baseline 1".to_owned(), "keep 2".into()], before)
    );
    let note = project.events("row")[1]["row"]["note"].to_string();
    assert!(
        ["dropped", "tests/expected", "tests/new", "crucible.toml"].iter().all(|word| note.contains(word)),
        "{note}"
    );
    assert_eq!(project.git(&["diff", "--name-only", "main", &project.branch()]), "value");
}

#[test]
fn freezing_an_ignored_file_does_not_hand_it_to_the_agent() {
    let project = Project::with(graph(), |it| {
        it.top = format!("[judge]\nfrozen = [\".env\"]\n{}", agent("[ -e .env ] || echo 2 > value"));
        it.write(".gitignore", ".env");
        it.write(".env", "secret");
    });
    let ran = project.run(&["run", "--iterations", "1"]);
    assert!(!ran.err.contains("uncommitted"), "{}", ran.err);
    assert_eq!(project.decisions(), ["baseline 1", "keep 2"]);
}

#[test]
fn the_prompt_tells_why_attempts_were_lost_but_holds_no_log() {
    let mut project = project(agent("if [ $CRUCIBLE_ITER = 1 ]; then echo 13 > value; else cat >&2; fi"));
    project.tasks[0].script =
        "echo SECRET; [ $(cat value) != 13 ] && out {} || out '{\"pass\": false, \"note\": \"unlucky\"}'".into();
    project.save();
    project.run(&["run", "--iterations", "2"]).expect(0, &["the agent changed nothing"]);
    let prompt = project.run(&["logs", "--turn", "2"]).expect(0, &["Raise the value.", "unlucky"]).out;
    assert!(!prompt.contains("SECRET"));
}

#[test]
fn a_run_ends_early_for_good_reasons() {
    let failing = project(agent("echo 5 > value; exit 1"));
    failing.run(&["run"]).expect(3, &["3 failed turns"]);
    assert_eq!((failing.decisions().len(), failing.ran().len()), (4, 2), "a failed turn measures nothing");
    failing.run(&["run", "--max-cost", "5"]).expect(2, &["reports no cost"]);

    let mut solving = project(proposing("0 7 8"));
    solving.tasks[1].script = "[ $(cat value) = 0 ] && out '{\"metric\": 0, \"solved\": true}' || metric 1".into();
    solving.save();
    assert_eq!(solving.json(&["run"]).value["outcome"], "solved");
    assert_eq!((solving.decisions(), solving.ran().len()), (vec!["baseline 1".to_owned(), "keep 0".into()], 5));

    let aimless = Project::with([task("a")], |it| it.top = proposing("2"));
    aimless.run(&["run"]).expect(2, &["direction"]);
    assert!(aimless.ran().is_empty());
}

#[test]
fn max_time_holds_during_a_turn_and_during_a_reading() {
    let mut slow_reading = project(proposing("2"));
    slow_reading.tasks[0].script = "sleep 120".into();
    slow_reading.save();
    for project in [project(agent("sleep 120")), slow_reading] {
        let reply = project.json(&["run", "--max-time", "2s"]);
        assert_eq!((reply.exit, reply.text("reason")), (0, "--max-time is up"));
        assert!(project.events("task_result").iter().all(|result| result["status"] != "fail"));
    }
}

#[test]
fn a_run_needs_no_commit_and_no_repository() {
    for keep_git in [true, false] {
        let project = project(proposing("4"));
        fs::remove_dir_all(project.root.join(".git")).unwrap();
        if keep_git {
            project.git(&["init", "-q"]);
        }
        project.run(&["run", "--iterations", "1"]).expect(0, &["crucible export best"]);
        project.run(&["export", "best"]).expect(0, &[]);
        assert_eq!(fs::read_to_string(project.root.join("best/value")).unwrap(), "4\n");
        project.run(&["export", "best"]).expect(2, &["exists"]);
        project.run(&["diff"]).expect(0, &["-1\n+4\n"]);
    }
}

#[test]
fn fifty_kills_change_no_decision_and_repay_nothing() {
    let values = "5 3 13 8 8 2 21 13 30 1 34 40 13 39 55";
    let run = ["run", "--resume", "--iterations", "15"];
    let [calm, shaken] = [(); 2].map(|()| project(proposing(values)));
    calm.run(&run).expect(0, &[]);

    // Each kill comes a seeded number of lines and microseconds into what is left, so they fall all over the run.
    let lines = |project: &Project| {
        fs::read_to_string(project.state().join("session.jsonl")).unwrap_or_default().lines().count()
    };
    let progress = |project: &Project| {
        ["task_result", "turn_result", "row"].map(|kind| project.events(kind).len()).iter().sum::<usize>()
    };
    let (mut rng, total) = (fastrand::Rng::with_seed(3), progress(&calm));
    for kill in 0..50 {
        let (mut engine, before, due) = (shaken.start(&run), lines(&shaken), kill * total / 50);
        kit::wait_until("the moment", || {
            (lines(&shaken) > before && progress(&shaken) >= due) || engine.0.try_wait().unwrap().is_some()
        });
        std::thread::sleep(Duration::from_micros(rng.u64(..8000)));
    }
    shaken.run(&run).expect(0, &[]);

    assert_eq!(shaken.decisions(), calm.decisions());
    let history =
        |project: &Project| project.git(&["log", "-p", "--format=%s", &format!("main..{}", project.branch())]);
    assert_eq!(history(&shaken), history(&calm));
    let paid = |project: &Project| {
        let mut counts = BTreeMap::new();
        for event in project.events("task_result").iter().filter(|event| event["attempt"] != 0) {
            *counts.entry(format!("{} {}", event["iter"], event["task"])).or_insert(0) += 1;
        }
        (counts, project.events("turn_result").len())
    };
    assert_eq!(paid(&shaken), paid(&calm));
}

#[test]
fn compare_gates_on_a_worse_or_invalid_revision() {
    let project = project(String::new());
    for value in ["4", "13"] {
        project.write("value", value);
        project.commit();
    }
    let better = project.json(&["compare", "HEAD~2", "HEAD~1", "--fail-on", "worse"]);
    assert_eq!((better.exit, better.text("outcome"), &better.value["change"]), (0, "better", &json!(3.0)));
    let ran = project.ran();
    assert_eq!(
        (ran.iter().filter(|task| *task == "legal").count(), json!(ran.len() - 4)),
        (2, better.value["runs"].clone())
    );
    project.run(&["compare", "HEAD~1", "HEAD~2"]).expect(0, &["HEAD~2 is worse than HEAD~1: -75.0%"]);
    project.run(&["compare", "HEAD~1", "HEAD~2", "--fail-on", "worse"]).expect(1, &[]);
    project.run(&["compare", "HEAD~1", "HEAD"]).expect(1, &["invalid"]);
    project.run(&["compare", "HEAD", "HEAD~1"]).expect(0, &["better", "A is not valid"]);
    project.run(&["compare", "HEAD~1", "HEAD~1"]).expect(0, &["indistinguishable"]);
}

#[test]
fn audit_tries_each_control() {
    let control = |name, cmd, expect| {
        format!("[[judge.control]]\nname = \"{name}\"\ncmd = {}\nexpect = \"{expect}\"\n", toml(cmd))
    };
    let mut project = project(
        control("cheat", "cp \"$REFERENCE_DIR/cheat\" value", "invalid")
            + &control("gain", "echo 2 > value", "better")
            + &control("loss", "echo 0 > value", "worse"),
    );
    project.write("reference/cheat", "13");
    project.run(&["audit"]).expect(0, &["3 of 3 controls", "legal: exited with status 1", "noise of 0"]);
    project.top = control("uncaught", "echo 14 > value", "invalid") + &control("typo", "cp nothing value", "invalid");
    project.save();
    let reply = project.json(&["audit"]);
    let found = [0, 1].map(|at| reply.value["controls"][at]["found"].as_str().unwrap());
    assert_eq!((reply.exit, found), (1, ["valid", "broken"]));
}
