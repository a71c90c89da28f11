//! The log and its index, under cuts, damage and several writers.

use std::fs;

use crucible_record::{Entry, Error, Event, Key, Log, TaskResult};
use crucible_types::{Digest, End, Id, Out, StateDir, Status};

fn digest() -> Digest {
    Digest::of("candidate")
}

fn result(identity: u64, attempt: u32) -> Entry {
    let line = serde_json::json!({
        "iter": 0, "digest": digest(), "task": "tâche", "job": "oracle", "attempt": attempt, "secs": 2.0,
        "status": if attempt.is_multiple_of(2) { Status::Fail } else { Status::Pass }, "identity": Id(identity),
    });
    let event = Event::TaskResult(serde_json::from_value(line).unwrap());
    Entry { ts: jiff::Timestamp::UNIX_EPOCH, run: None, event }
}

fn write(state: &StateDir, entries: impl IntoIterator<Item = Entry>) {
    let mut log = Log::open(state).unwrap();
    entries.into_iter().for_each(|entry| log.append(entry));
    log.write().unwrap();
}

fn results(log: &Log, identity: u64) -> Vec<TaskResult> {
    let result = |entry: Result<Entry, Error>| match entry.unwrap().event {
        Event::TaskResult(result) => result,
        other => panic!("{other:?}"),
    };
    log.find(Key::Attempts(digest(), Id(identity))).map(result).collect()
}

fn attempts(state: &StateDir, identity: u64) -> Vec<u32> {
    results(&Log::open(state).unwrap(), identity).iter().map(|result| result.attempt).collect()
}

fn state() -> (tempfile::TempDir, StateDir) {
    let dir = tempfile::tempdir().unwrap();
    let state = StateDir::create(dir.path()).unwrap();
    (dir, state)
}

#[test]
fn a_cut_at_any_byte_loses_only_the_torn_line() {
    let (_dir, state) = state();
    write(&state, (1..=3).map(|attempt| result(7, attempt)));
    let (whole, index_path) = (fs::read(state.session_log()).unwrap(), state.root().join("session.index"));
    let index = fs::read(&index_path).unwrap();
    for cut in 0..=whole.len() {
        fs::write(state.session_log(), &whole[..cut]).unwrap();
        fs::write(&index_path, &index).unwrap();
        write(&state, [result(7, 9)]);
        // A line that lacks only its line end is whole.
        let survivors = whole.iter().take(cut + 1).filter(|&&byte| byte == b'\n').count() as u32;
        let expected: Vec<u32> = [9].into_iter().chain((1..=survivors).rev()).collect();
        assert_eq!(attempts(&state, 7), expected, "cut at {cut}");
        assert!(fs::read(state.session_log()).unwrap().starts_with(&whole[..cut]), "the log is append-only");
    }
}

#[test]
fn any_damage_to_the_index_changes_no_answer() {
    let (_dir, state) = state();
    write(&state, (1..=4).map(|attempt| result(u64::from(attempt % 2), attempt)));
    let path = state.root().join("session.index");
    let (index, tally) = (fs::read(&path).unwrap(), Log::open(&state).unwrap().tally("tâche"));
    assert!(tally.is_some_and(|tally| (tally.failures / tally.runs - 0.5).abs() < 0.01));
    for at in 0..index.len() {
        let mut flipped = index.clone();
        flipped[at] ^= 0x81;
        for damaged in [&flipped[..], &index[..at]] {
            fs::write(&path, damaged).unwrap();
            assert_eq!(Log::open(&state).unwrap().tally("tâche"), tally, "byte {at}");
            fs::write(&path, damaged).unwrap();
            assert_eq!((attempts(&state, 0), attempts(&state, 1)), (vec![4, 2], vec![3, 1]), "byte {at}");
        }
    }
}

#[test]
fn any_damaged_byte_of_the_log_loses_at_most_the_lines_that_it_touches() {
    let (_dir, state) = state();
    write(&state, (1..=3).map(|attempt| result(u64::from(attempt), attempt)));
    let whole = fs::read(state.session_log()).unwrap();
    let ends: Vec<usize> = (0..whole.len()).filter(|&at| whole[at] == b'\n').collect();
    for at in ends[0] + 1..ends[1] {
        let mut damaged = whole.clone();
        damaged[at] = 0xff;
        fs::write(state.session_log(), damaged).unwrap();
        fs::remove_file(state.root().join("session.index")).unwrap();
        assert_eq!(Log::open(&state).unwrap().take_damaged(), [ends[0] as u64 + 1]);
        assert_eq!([1, 2, 3].map(|identity| attempts(&state, identity)), [vec![1], vec![], vec![3]]);
    }
}

#[test]
fn writers_see_each_other() {
    let (_dir, state) = state();
    std::thread::scope(|scope| {
        for identity in 0..4 {
            let state = &state;
            scope.spawn(move || (1..=25).for_each(|attempt| write(state, [result(identity, attempt)])));
        }
    });
    for identity in 0..4 {
        assert_eq!(attempts(&state, identity), (1..=25).rev().collect::<Vec<_>>());
    }
}

#[test]
fn unknown_kinds_and_fields_are_skipped_but_a_newer_format_is_refused() {
    let (_dir, state) = state();
    write(&state, [result(1, 1)]);
    let known = fs::read_to_string(state.session_log()).unwrap().replace("\"job\"", "\"colour\":3,\"job\"");
    fs::write(state.session_log(), format!("{{\"v\":1,\"kind\":\"later\",\"ts\":0}}\r\n\n{known}")).unwrap();
    assert!(Log::open(&state).unwrap().take_damaged().is_empty());
    assert_eq!(attempts(&state, 1), [1]);

    fs::write(state.session_log(), format!("{known}{{\"v\":2,\"kind\":\"task_result\",\"ts\":0}}\n")).unwrap();
    assert!(matches!(Log::open(&state), Err(Error::Newer { found: 2, .. })));
    assert!(matches!(Log::open(&state), Err(Error::Newer { found: 2, .. })), "and again");
}

#[test]
fn a_large_out_is_kept_beside_the_log() {
    let (_dir, state) = state();
    let log = Log::open(&state).unwrap();
    for (bytes, inline) in [(64 << 10, true), ((64 << 10) + 1, false)] {
        let out = Out::Text("x".repeat(bytes));
        let Event::TaskResult(mut kept) = result(1, 1).event else { unreachable!() };
        (kept.id, kept.measured) = (Some(Id(5)), Some(log.keep(Id(5), End::Exit(0), out.clone()).unwrap()));
        assert_eq!(kept.measured.as_ref().unwrap().out_file.is_none(), inline);
        assert_eq!(log.measurement(&kept).unwrap().out, out);
    }
}
