//! What a run pays for, several iterations at once, and trouble in the night.

mod kit;

use std::fs;

use kit::{Project, Task, agent, proposing, task};
use serde_json::{Value, json};

fn score() -> Task {
    task("score").with("direction = \"higher\"")
}

/// The number of lines of `lines` that say `gain`.
fn gains() -> Task {
    score().does("metric $(($(grep -c gain lines) + 1))")
}

fn lines(count: usize) -> String {
    "plain\n".repeat(count)
}

const EDIT_OWN_LINE: &str = "sed -i \"${CRUCIBLE_ITER}s/.*/gain/\" lines";

fn standing(project: &Project) -> Vec<String> {
    let rows = project.json(&["status"]).value["run"]["rows"].as_array().unwrap().clone();
    rows.iter().map(|row| row["decision"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_candidate_that_is_no_better_pays_for_its_score_alone() {
    let tasks = [task("dear"), task("profile").advisory(), score()];
    let project = Project::with(tasks, |it| it.top = proposing("0 5 3"));
    project.run(&["run", "--iterations", "3"]).expect(0, &[]);
    assert_eq!(project.decisions(), ["baseline 1", "discard 0", "keep 5", "discard 3"]);
    assert_eq!(project.ran().iter().filter(|task| *task != "score").count(), 4);
    let row = &project.events("row")[3]["row"];
    assert_eq!(row["detail"]["tasks"][0]["note"], "not started: the score is no better than the incumbent's");
    assert_eq!(project.json(&["regrade", "--digest", row["digest"].as_str().unwrap()]).outline(), "0: pass pass pass");
    assert_eq!(project.ran(), ["dear", "profile"]);
}

#[test]
fn a_failure_cancels_its_siblings_which_are_not_served_later() {
    let quick =
        "[ $(cat value) = 1 ] || { until [ -e \"$SIDE/slow\" ]; do sleep 0.01; done; [ -e \"$SIDE/ok\" ]; } && out {}";
    let slow = "[ $(cat value) = 1 ] || [ -e \"$SIDE/ok\" ] || { touch \"$SIDE/slow\"; sleep 120; }; out {}";
    let project = Project::with([task("quick").does(quick), task("slow").does(slow), score()], |it| {
        it.top = proposing("5");
        it.profile = "max_inflight = 2".into();
    });
    let spent = project.json(&["run", "--iterations", "1"]).value["time"]["spent"].as_f64().unwrap();
    let results = project.events("task_result");
    let cancelled = results.iter().rfind(|it| it["task"] == "slow").unwrap();
    assert_eq!((&cancelled["status"], &cancelled["attempt"]), (&json!("blocked"), &json!(1)));
    assert_eq!(cancelled["note"], "cancelled: quick did not pass");
    assert!((results.iter().map(|it| it["secs"].as_f64().unwrap()).sum::<f64>() - spent).abs() < 1e-6);
    project.flag("ok");
    project.ran();
    assert_eq!(project.json(&["regrade", "--digest", cancelled["digest"].as_str().unwrap()]).exit, 0);
    assert_eq!(project.ran().len(), 2);
}

#[test]
fn gains_on_neighbouring_lines_add_up_under_either_judge_and_with_a_build() {
    let build = "[measure.build]\ninstall_cmd = \"mkdir -p out; cp lines out\"\ncache = [\"out\"]\n";
    let built = score().does("metric $(($(grep -c gain out/lines) + 1))");
    let command = r#"[judge]
direction = "higher"
measure_cmd = 'echo "{\"valid\": true, \"score\": $(($(grep -c gain lines) + 1))}"'
"#;
    for (tasks, top) in [(vec![task("legal"), built], build), (vec![], command)] {
        let project = Project::with(tasks, |it| {
            it.top = format!("{top}{}", agent(EDIT_OWN_LINE));
            it.write("lines", &lines(6));
        });
        assert_eq!(project.json(&["run", "--iterations", "6", "--parallel", "3"]).value["best"], 7.0);
        assert_eq!(project.git(&["show", &format!("{}:lines", project.branch())]), "gain\n".repeat(6).trim_end());
        assert_eq!(project.git(&["rev-list", "--count", "--no-merges", &format!("main..{}", project.branch())]), "6");
        let rebased = project.events("row").into_iter().find(|it| it["row"]["rebased"] == true).unwrap();
        let diff = project.run(&["diff", "--iter", &rebased["row"]["iter"].to_string()]).out;
        assert_eq!(diff.matches("\n+gain").count(), 1, "{diff}");
    }
}

#[test]
fn a_change_that_does_not_merge_is_judged_as_it_stands_and_the_prompt_says_so() {
    let script = "case $CRUCIBLE_ITER in 1) echo 5 > value;; 2) sleep 2; echo 9 > value;; 3) sleep 3; echo 7 > value;; *) cat >&2;; esac";
    let project = Project::with([score().with("exact = true")], |it| it.top = agent(script));
    project.run(&["run", "--iterations", "3", "--parallel", "3"]).expect(0, &[]);
    assert_eq!(project.events("row")[2]["row"]["undid"], json!([1]));
    project.run(&["run", "--resume", "--iterations", "4"]).expect(0, &[]);
    let words = ["and so undid iteration 1", "it gained on its parent, but did not merge with iteration 2"];
    project.run(&["logs", "--turn", "4"]).expect(0, &words);
}

#[test]
fn turns_in_flight_are_shown_yield_the_cpu_and_hear_of_each_other() {
    let script =
        "case $CRUCIBLE_ITER in 1) echo Trying tiles at $(nice); sleep 120;; 2) sleep 1;; *) cat >&2; sleep 120;; esac";
    let project = Project::with([score()], |it| it.top = agent(script));
    let engine = project.start(&["run", "--parallel", "2"]);
    kit::wait_until("the prompt", || project.run(&["logs", "--turn", "3"]).out.contains("Attempts so far"));
    project.run(&["logs", "--turn", "3"]).expect(0, &["Iteration 1: Trying tiles at 19"]);
    project.run(&["status"]).expect(0, &["running: the agent's turns 1, 3"]);
    assert_eq!(project.json(&["status"]).value["turns"], json!([1, 3]));
    engine.ctrl_c();
    engine.finish().expect(3, &["interrupted"]);
}

#[test]
fn another_command_gets_its_turn_while_candidates_are_queued() {
    let project = Project::with([task("slow").does("sleep 0.3; out {}"), gains()], |it| {
        it.top = agent(EDIT_OWN_LINE);
        it.write("lines", &lines(200));
    });
    let engine = project.start(&["run", "--iterations", "200", "--parallel", "4"]);
    kit::wait_until("a keep", || project.events("row").len() > 1);
    assert_eq!(project.json(&["measure", "--fresh"]).exit, 0);
    let rows = project.events("row").len();
    assert!(rows < 100);
    kit::wait_until("the run to go on", || project.events("row").len() > rows + 1);
    drop(engine);
}

#[test]
fn an_inconclusive_baseline_is_read_once_for_each_resume() {
    let project = Project::with([score().with("needs = \"absent\"")], |it| it.top = proposing("5"));
    for _ in 0..2 {
        project.run(&["run", "--resume"]).expect(3, &["the baseline is inconclusive"]);
    }
    assert_eq!(project.events("row").len(), 2);
}

#[test]
fn a_baseline_without_a_value_for_a_ratio_costs_no_turn() {
    let guard = task("guard").with("baseline = \"ratio\"").does("[ -e \"$SIDE/mended\" ] && metric 1");
    let project = Project::with([guard, score()], |it| it.top = proposing("5"));
    project.run(&["run", "--iterations", "1"]).expect(3, &["no usable value"]);
    assert!(project.events("turn_started").is_empty());
    project.flag("mended");
    assert_eq!(project.json(&["run", "--resume"]).value["best"], 5.0);
}

/// The score, except that the candidate with this value fails while `$SIDE/broken` exists.
fn breakable(value: u32) -> Task {
    score().does(&format!("[ $(cat value) = {value} ] && [ -e \"$SIDE/broken\" ] && exit 1; metric $(cat value)"))
}

#[test]
fn an_incumbent_that_keeps_failing_leaves_the_candidate_pending() {
    let project = Project::with([breakable(1)], |it| it.top = proposing("50"));
    project.measure();
    project.flag("broken");
    project.run(&["run", "--iterations", "1"]).expect(3, &["failed three times in a row", "run --from"]);
    assert_eq!(project.decisions(), ["baseline 1"]);
    fs::remove_file(project.side.join("broken")).unwrap();
    project.run(&["run", "--resume"]).expect(0, &[]);
    assert_eq!((project.decisions().pop().unwrap().as_str(), project.events("turn_started").len()), ("keep 50", 1));
}

#[test]
fn a_cached_failure_lets_nothing_worse_win() {
    let project = Project::with([breakable(1)], |it| it.top = proposing("-50"));
    project.flag("broken");
    assert_eq!(project.measure().exit, 1);
    fs::remove_file(project.side.join("broken")).unwrap();
    project.write("value", "-9");
    project.commit();
    let compared = project.json(&["compare", "HEAD~", "HEAD", "--fail-on", "worse"]);
    assert_eq!((compared.exit, compared.text("outcome")), (1, "worse"));

    project.git(&["reset", "-q", "--hard", "HEAD~"]);
    project.flag("broken");
    assert_eq!(project.json(&["measure", "--fresh"]).exit, 1);
    fs::remove_file(project.side.join("broken")).unwrap();
    let run = project.json(&["run", "--iterations", "1"]);
    assert_eq!((&run.value["best"], project.decisions().pop().unwrap().as_str()), (&json!(1.0), "discard -50"));
}

#[test]
fn what_was_valid_is_not_replaced_when_it_fails_on_another_substrate() {
    let project = Project::with([breakable(500)], |it| {
        it.top = proposing("500 10");
        it.profile = format!("fingerprint_cmd = \"ls {}/broken || true\"", it.side.display());
    });
    project.run(&["run", "--iterations", "1"]).expect(0, &[]);
    project.flag("broken");
    let run = project.json(&["run", "--resume", "--iterations", "2"]);
    assert_eq!((run.exit, &run.value["best"]), (3, &json!(500.0)));
}

#[test]
fn an_inconclusive_candidate_is_read_again_once_the_substrate_answers() {
    let flaky = "[ $(cat value) = 9 ] && [ ! -e \"$SIDE/back\" ] && exit 75; [ $(cat value) = 0 ] && touch \"$SIDE/back\"; metric $(cat value)";
    let project = Project::with([score().does(flaky)], |it| {
        it.top = proposing("9 0 10");
        it.job = "transport_exit_codes = [75]".into();
        it.profile = "transport_retries = 0".into();
    });
    project.run(&["run", "--iterations", "3"]).expect(0, &["keeping 2 of 3"]);
    assert_eq!(project.decisions(), ["baseline 1", "inconclusive -", "discard 0", "keep 9", "keep 10"]);
    assert_eq!(standing(&project), ["baseline", "keep", "discard", "keep"]);
}

#[test]
fn a_refused_turn_is_no_iteration_and_the_wait_is_shown() {
    let project = Project::with([score()], |it| it.top = agent("echo Limit reached >&2; exit 75"));
    let engine = project.start(&["run", "--max-time", "5s", "--json"]);
    kit::wait_until("the wait", || !project.events("run_waiting").is_empty());
    project.run(&["status"]).expect(0, &["waiting", "Limit reached"]);
    let ended: Value = serde_json::from_str(&engine.finish().expect(0, &[]).out).unwrap();
    assert_eq!((&ended["reason"], project.decisions().len()), (&json!("--max-time is up"), 1));
    assert!(project.events("turn_started").iter().all(|turn| turn["iter"] == 1));
}

#[test]
fn keeps_reach_git_after_the_runs_commits_were_pruned() {
    let project = Project::with([score()], |it| it.top = proposing("2 3 4"));
    project.run(&["run", "--iterations", "2"]).expect(0, &[]);
    project.git(&["branch", "-D", &project.branch()]);
    project.git(&["reflog", "expire", "--expire=now", "--all"]);
    project.git(&["gc", "-q", "--prune=now"]);
    project.run(&["run", "--resume", "--iterations", "3"]).expect(0, &["git merge crucible/"]);
    let subjects = project.git(&["log", "--format=%s", &format!("main..{}", project.branch())]);
    assert_eq!(subjects, "Iteration 3: score 4\nIteration 2: score 3\nIteration 1: score 2");
}

#[test]
fn a_run_starts_from_an_earlier_run_a_digest_or_a_revision() {
    let mut project =
        Project::with([score()], |it| it.top = agent("echo Tried doubling; echo $(($(cat value) * 2)) > value"));
    let first = project.json(&["run", "--iterations", "2"]);
    project.top = agent("cat >&2; echo $(($(cat value) + 1)) > value");
    project.tasks[0].script = "metric $(cat value)0".into();
    project.save();
    for (from, best, commits) in
        [(first.text("run"), 50.0, "3"), (first.text("digest"), 50.0, "2"), ("main", 20.0, "1")]
    {
        let run = project.json(&["run", "--from", from, "--iterations", "1"]);
        assert_eq!(run.value["best"], best);
        assert_eq!(project.git(&["rev-list", "--count", &format!("main..{}", run.text("branch"))]), commits);
        let prompt = project.run(&["logs", "--turn", "1"]).out;
        assert_eq!(prompt.contains("Tried doubling"), from == first.text("run"), "{prompt}");
    }
    project.run(&["run", "--from", "nothing"]).expect(2, &["neither a run, a digest nor a revision"]);
}

#[test]
fn an_interrupted_audit_repays_no_finished_run() {
    let control = |name: &str, value| {
        format!("[[judge.control]]\nname = \"{name}\"\ncmd = \"echo {value} > value\"\nexpect = \"better\"\n")
    };
    let hangs = "[ $(cat value) = 3 ] && [ ! -e \"$SIDE/up\" ] && touch \"$SIDE/up\" && sleep 120; metric $(cat value)";
    let [calm, shaken] =
        [(); 2].map(|()| Project::with([score().does(hangs)], |it| it.top = control("a", 2) + &control("b", 3)));
    calm.flag("up");
    calm.run(&["audit"]).expect(0, &[]);
    let engine = shaken.start(&["audit"]);
    shaken.wait_for_flag("up");
    engine.ctrl_c();
    engine.finish().expect(3, &[]);
    shaken.run(&["audit"]).expect(0, &[]);
    assert_eq!(shaken.ran().len(), calm.ran().len() + 1);
}
