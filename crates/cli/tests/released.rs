//! State folders that released versions wrote. They are never regenerated: every later version must open them whole.

mod kit;

use std::path::Path;

use crucible_record::{Line, Lines};
use kit::Project;

#[test]
fn a_run_in_format_1_is_read_regraded_and_resumed() {
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/format-1");
    let lines = Lines::open(&stored.join("state/session.jsonl"), 0).unwrap();
    assert!(lines.map(Result::unwrap).all(|(_, line)| matches!(line, Line::Entry(_))));

    let mut project = Project::new([]);
    let copy = project.temp.path().join("stored");
    assert!(project.program("cp").arg("-r").arg(&stored).arg(&copy).status().unwrap().success());
    project.root = copy.join("project");
    std::fs::rename(copy.join("state"), project.state()).unwrap();

    project.run(&["status"]).expect(0, &["score: 1 → 8 (+700.0%), keeping 2 of 5", "inconclusive"]);
    project.run(&["diff", "--iter", "2"]).expect(0, &["-5\n+13\n"]);
    project.run(&["logs", "--task", "legal", "--out"]).expect(0, &[r#""spread": NaN"#]);
    let discarded = project.events("row")[4]["row"]["digest"].as_str().unwrap().to_owned();
    assert_eq!(project.json(&["regrade", "--digest", &discarded, "--task", "score"]).value["score"], 3.0);
    project.run(&["run", "--resume", "--iterations", "6"]).expect(0, &["score: 1 → 9"]);
}
