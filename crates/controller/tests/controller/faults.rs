//! Logs and indexes in every state that they can be found in.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{FileExt, PermissionsExt};

use crucible_types::Id;
use serde_json::{Value, json};

use crate::kit::{Folder, Server, lines, run};

const DEAD: Id = Id(1);

#[track_caller]
fn expect_run(server: &Server, name: &str, iterations: u32) {
    server.expect(
        "/runs",
        json!({"runs": [{"name": name, "candidates": iterations + 1, "spent_secs": 4 * (iterations + 1)}]}),
    );
}

#[test]
fn a_log_that_is_replaced_shortened_or_deleted_is_read_again() {
    let folder = Folder::new();
    folder.say(&run("a", 3, DEAD));
    let server = folder.serve();
    expect_run(&server, "a", 3);
    for (name, iterations) in [("b", 3), ("c", 6), ("c", 1)] {
        fs::write(folder.state.session_log(), lines(&run(name, iterations, DEAD))).unwrap();
        expect_run(&server, name, iterations);
    }
    fs::remove_file(folder.state.session_log()).unwrap();
    server.expect("/runs", json!({"runs": []}));
    fs::remove_dir_all(folder.state.root()).unwrap();
    folder.say(&run("d", 2, DEAD));
    expect_run(&server, "d", 2);
}

#[test]
fn lines_that_cannot_be_read_are_counted_and_cost_nothing_else() {
    let folder = Folder::new();
    let whole = lines(&run("a", 1, DEAD));
    let (head, tail) = whole.split_at(whole.len() - 20);
    folder.append("{\"v\": 1, \"kind\": \"task_res\n");
    folder.say(&[json!({"kind": "from_the_future"}), json!({"v": 2, "kind": "row"})]);
    folder.append(head);
    folder.index();
    folder.append(tail);
    let server = folder.serve();
    server.expect("/runs/a", json!({"run": {"best": 99}}));
    let stream = BufReader::new(server.request("/stream").send().unwrap());
    let first = stream.lines().next().unwrap().unwrap();
    let pulse: Value = serde_json::from_str(first.strip_prefix("data: ").unwrap()).unwrap();
    assert_eq!((&pulse["damaged"], &pulse["newer"]), (&json!(1), &json!(1)));
}

#[test]
fn an_index_that_is_deleted_or_damaged_is_built_again() {
    let harms: [fn(&Folder, &std::path::Path); 5] = [
        |_, index| fs::remove_file(index).unwrap(),
        |_, index| fs::write(index, "not a database".repeat(999)).unwrap(),
        |_, index| fs::write(index, "").unwrap(),
        |_, index| fs::File::options().write(true).open(index).unwrap().write_all_at(&[7; 50_000], 16_384).unwrap(),
        |folder, _| assert!(folder.sql("DROP TABLE cells").is_empty()),
    ];
    for harm in harms {
        for while_serving in [false, true] {
            let folder = Folder::new();
            folder.say(&run("a", 2, DEAD));
            folder.index();
            let server = while_serving.then(|| folder.serve());
            server.iter().for_each(|server| expect_run(server, "a", 2));
            harm(&folder, &folder.state.root().join("index.sqlite"));
            let server = server.unwrap_or_else(|| folder.serve());
            server.expect("/runs/a/grid?rows=1", json!({"rows": [{"cells": [{}, {"metric": 98}]}]}));
            expect_run(&server, "a", 2);
        }
    }
}

#[test]
fn a_state_folder_that_cannot_be_written_is_still_served() {
    let folder = Folder::new();
    folder.say(&run("a", 2, DEAD));
    fs::set_permissions(folder.state.root(), Permissions::from_mode(0o555)).unwrap();
    expect_run(&folder.serve(), "a", 2);
    fs::set_permissions(folder.state.root(), Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn two_controllers_fold_each_event_once() {
    let folder = Folder::new();
    let servers = [folder.serve(), folder.serve()];
    for events in run("a", 30, DEAD).chunks(7) {
        folder.say(events);
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    servers.iter().for_each(|server| expect_run(server, "a", 30));
    assert_eq!(folder.sql("SELECT count(*) FROM task_results"), ["62"]);
    assert_eq!(folder.sql("PRAGMA integrity_check"), ["ok"]);
}

/// Lines are lost, repeated and swapped at random, and the controller is restarted at random bytes.
#[test]
fn the_index_depends_on_the_log_alone_and_has_a_row_for_each_result() {
    for seed in 0..12 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut events = run("a", 4, DEAD);
        for _ in 0..seed * 2 {
            let (one, other) = (random.usize(..events.len()), random.usize(..events.len()));
            match random.u8(..4) {
                0 => drop(events.remove(one)),
                1 => events.insert(one, events[other].clone()),
                2 => events[one]["run"] = Value::Null,
                _ => events.swap(one, other),
            }
        }
        let (at_once, in_parts, text) = (Folder::new(), Folder::new(), lines(&events));
        at_once.append(&text);
        at_once.index();
        let mut rest = text.as_str();
        while !rest.is_empty() {
            let part;
            (part, rest) = rest.split_at(random.usize(..4000).min(rest.len()));
            in_parts.append(part);
            in_parts.index();
        }
        let jobs = "SELECT candidate, kind, task, attempt, status, secs FROM jobs WHERE kind != 'task' AND ts IS NOT NULL ORDER BY event_at";
        let tables =
            ["runs", "candidates", "task_results", "tasks", "cells"].map(|table| format!("SELECT * FROM {table}"));
        for sql in tables.iter().map(String::as_str).chain([jobs]) {
            assert_eq!(at_once.sql(sql), in_parts.sql(sql), "seed {seed}: {sql}");
        }
        let results = events.iter().filter(|event| event["kind"] == "task_result").count();
        assert_eq!(at_once.sql("SELECT count(*) FROM task_results"), [results.to_string()], "seed {seed}");
        assert!(at_once.sql("PRAGMA foreign_key_check").is_empty(), "seed {seed}");

        let server = at_once.serve();
        for place in at_once.sql("SELECT run || '/candidates/' || name FROM candidates") {
            assert_eq!(server.request(&format!("/runs/{place}")).send().unwrap().status(), 200, "seed {seed}: {place}");
        }
    }
}
