//! What the events turn into.

use crucible_record::Presence;
use crucible_types::{Digest, Id};
use serde_json::{Value, json};

use crate::kit::{Folder, Reading, run, with};

const GRID: &str = "/runs/measurements/grid";
const DEAD: Id = Id(1);

fn only_row(standing: &str, cells: Value) -> Value {
    json!({"rows": [{"candidate": {"standing": standing}, "cells": cells}]})
}

#[test]
fn a_result_with_only_the_contracts_fields_gets_a_row_and_a_parent() {
    let (folder, digest) = (Folder::new(), Digest::of("a"));
    let result = json!({
        "kind": "task_result", "iter": 3, "digest": digest, "task": "it's", "job": "j", "attempt": 2,
        "status": "fail", "metric": 0.5, "note": "too slow", "secs": 1.5,
    });
    folder.say(&[result.clone(), result]);
    folder.index();
    let sql = "SELECT r.iter, r.digest, task, job, attempt, status, metric, r.note, secs, c.digest
               FROM task_results r JOIN candidates c ON c.id = r.candidate";
    assert_eq!(folder.sql(sql), vec![format!("3|{digest}|it's|j|2|fail|0.5|too slow|1.5|{digest}"); 2]);
    assert!(folder.sql("PRAGMA foreign_key_check").is_empty());
}

#[test]
fn an_attempt_is_followed_through_waiting_a_retry_and_its_engines_death() {
    let folder = Folder::new();
    let server = folder.serve();
    server.expect("/runs", json!({"runs": []}));
    assert!(!folder.state.root().exists(), "serving made the state folder");

    let engine = Presence::announce(&folder.state).unwrap();
    let reading = Reading::new(None, 0, "a");
    let waiting =
        |reason| reading.event("task_waiting", json!({"id": reading.attempt_id("test", 1), "reason": reason}));
    folder.say(&[reading.opened(engine.id), reading.started("test", 1), waiting(Some("no GPU is free"))]);
    server.expect(GRID, only_row("measuring", json!([{"state": "waiting", "note": "no GPU is free"}, null])));
    folder.say(&[waiting(None)]);
    server.expect(GRID, only_row("measuring", json!([{"state": "running", "attempt": 1}, null])));
    folder.say(&[reading.ended("test", 1, "transport", 0.0), reading.started("test", 2)]);
    server.expect(
        "/runs/measurements",
        json!({"run": {"live": true}, "active": [{"task": "test", "state": "running", "attempt": 2}]}),
    );

    drop(engine);
    server.expect(GRID, only_row("interrupted", json!([{"state": "lost", "attempt": 2}, null])));
    server.expect("/runs/measurements", json!({"run": {"live": false}, "active": []}));

    // The next engine opens the same reading, and no attempt goes missing.
    let engine = Presence::announce(&folder.state).unwrap();
    folder.say(&[reading.opened(engine.id), reading.started("test", 3)]);
    let jobs = server.expect(
        &format!("/runs/measurements/candidates/{}", reading.digest.short()),
        json!({"tasks": [{"cell": {"state": "running", "attempt": 3}}, {"depends_on": [0]}]}),
    );
    let states: Vec<_> = jobs["jobs"].as_array().unwrap().iter().map(|job| job["state"].as_str().unwrap()).collect();
    assert_eq!(states, ["transport", "lost", "running"]);
}

#[test]
fn what_the_cache_served_is_in_the_grid_and_leads_to_the_attempt_that_ran() {
    let folder = Folder::new();
    let first = Reading::new(Some("r"), 0, "0");
    folder.say(&run("r", 0, DEAD));
    let again = Reading::new(None, 0, "0");
    let served = [first.report("test", 0.0, true), first.report("bench", 100.0, true)];
    folder.say(&[again.opened(DEAD), again.event("cache_served", json!({"tasks": served[..1]}))]);
    let server = folder.serve();
    server.expect(GRID, only_row("interrupted", json!([{"state": "pass", "cached": true}, null])));

    folder.say(&[with(again.verdict(100.0, &served), json!({"time": {"spent": 0, "cached": 4, "avoided": 0}}))]);
    server.expect("/runs/measurements", json!({"run": {"spent_secs": 0, "cached_secs": 4}}));
    let id = first.attempt_id("bench", 1);
    server.expect(GRID, only_row("valid", json!([{"cached": true}, {"cached": true, "metric": 100, "id": id}])));
    server.expect(&format!("/digests/{}/attempts/{id}", again.digest), json!({"text": "{\"metric\": 100}"}));
    assert_eq!(folder.sql("SELECT count(*) FROM task_results"), ["2"]);
}

#[test]
fn reruns_and_the_bases_attempts_leave_the_grid_alone() {
    let folder = Folder::new();
    let own = Reading::new(Some("r"), 1, "1");
    let base = Reading { digest: Digest::of("0"), ..own };
    let rerun = Reading::new(Some("r"), 1, "0");
    folder.say(&run("r", 0, DEAD));
    folder.say(&[
        with(own.opened(DEAD), json!({"base": base.digest})),
        own.ended("bench", 1, "pass", 7.0),
        base.ended("bench", 1, "fail", 8.0),
        with(rerun.opened(DEAD), json!({"purpose": "rerun", "tasks": []})),
        rerun.ended("bench", 1, "pass", 9.0),
        with(
            rerun.verdict(9.0, &[rerun.report("bench", 9.0, false)]),
            json!({"time": {"spent": 2, "cached": 0, "avoided": 0}}),
        ),
    ]);
    let server = folder.serve();
    server.expect("/runs/r", json!({"run": {"spent_secs": 10}}));
    server.expect(
        "/runs/r/candidates/1",
        json!({
            "candidate": {"digest": own.digest, "score": null},
            "parent": base.digest,
            "tasks": [{"cell": null}, {"cell": {"state": "pass", "metric": 7}}],
            "jobs": [{"role": "own"}, {"role": "base"}, {"role": "rerun", "digest": base.digest}],
        }),
    );
}

#[test]
fn a_run_has_totals_scores_a_window_and_a_history_for_each_task() {
    let folder = Folder::new();
    folder.say(&run("r", 4, DEAD));
    folder.say(&[json!({"kind": "shutdown", "run": "r", "outcome": "finished", "reason": "done"})]);
    let server = folder.serve();
    let totals = json!({
        "outcome": "finished", "candidates": 5, "baseline": 100, "best": 97, "best_candidate": "3",
        "cost_usd": 1, "tokens": null, "agent_secs": 120, "spent_secs": 20,
    });
    server.expect("/runs/r", json!({"run": totals}));
    let scores = [("baseline", 100), ("keep", 99), ("discard", 98), ("keep", 97), ("discard", 96)];
    server
        .expect("/runs/r/scores", scores.map(|(standing, score)| json!({"standing": standing, "score": score})).into());
    server.expect(
        "/runs/r/grid?standing=keep&row=1&column=1",
        json!({"total_rows": 2, "total_columns": 2, "rows": [{"candidate": {"name": "1"}, "cells": [{"metric": 99}]}]}),
    );
    server.expect("/runs/r/grid?find=BEN&rows=0", json!({"total_columns": 1, "columns": [{"task": "bench"}]}));
    let samples = scores.map(|(_, score)| json!({"metric": score}));
    server.expect("/runs/r/task?name=bench", json!({"threshold": 50, "samples": samples, "failures": []}));
    server.expect("/runs/r/candidates/2", json!({"older": "1", "newer": "3", "parent": Digest::of("1")}));
}

#[test]
fn a_single_command_judge_has_no_columns_and_keeps_its_detail() {
    let folder = Folder::new();
    let reading = Reading::new(None, 0, "a");
    folder.say(&[
        with(reading.opened(DEAD), json!({"tasks": []})),
        with(reading.started("measure_cmd", 1), json!({"kind": "command_started"})),
        with(reading.ended("measure_cmd", 1, "pass", 4.0), json!({"kind": "command_result"})),
        with(reading.verdict(4.0, &[]), json!({"detail": {"size": 3}})),
    ]);
    let server = folder.serve();
    server.expect(GRID, with(only_row("valid", json!([])), json!({"total_columns": 0})));
    let path = format!("/runs/measurements/candidates/{}", reading.digest.short());
    server.expect(&path, json!({"detail": "{\"size\":3}", "jobs": [{"kind": "command", "state": "pass"}]}));
    assert_eq!(folder.sql("SELECT count(*) FROM task_results"), ["0"]);
}

#[test]
fn a_comparison_is_shown_with_its_second_candidate() {
    let folder = Folder::new();
    let [a, b] = ["a", "b"].map(|source| Reading::new(None, 0, source));
    folder.say(&[b.whole(DEAD, 1.0), a.whole(DEAD, 2.0)].concat());
    let compared = json!({"id": DEAD, "a": a.digest, "b": b.digest, "outcome": "better", "pairs": [[2, 1]]});
    folder.say(&[a.event("comparison", compared)]);
    let note = format!("against {}: better", a.digest.short());
    folder.serve().expect(
        &format!("/runs/measurements/candidates/{}", b.digest.short()),
        json!({"candidate": {"note": note}, "parent": a.digest, "pairs": [[2, 1]]}),
    );
}
