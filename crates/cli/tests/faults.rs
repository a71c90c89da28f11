//! A bad day: nothing here may give a wrong verdict, blame the candidate or lose a result.

mod kit;

use std::fs;
use std::process::Stdio;

use kit::{BINARY, LEAVE_A_PROCESS, Project, task, wait_for_no_process};
use rustix::process::Signal;

fn stuck_at_the_second_task() -> Project {
    let hang = format!("[ -e \"$SIDE/fixed\" ] || {{\necho waiting\n{LEAVE_A_PROCESS}\nsleep 120; }}\nmetric 1");
    Project::new([task("a"), task("b").after(&["a"]).does(&hang)])
}

#[test]
fn any_stop_ends_the_jobs_and_keeps_what_finished() {
    for signal in [Signal::INT, Signal::TERM, Signal::KILL] {
        let project = stuck_at_the_second_task();
        let engine = project.start(&["measure"]);
        project.wait_for_flag("left");
        let mut follower = project.start(&["logs", "--follow"]);
        assert_eq!(follower.line(), "waiting\n");
        if signal == Signal::INT {
            engine.ctrl_c()
        } else {
            engine.signal(signal)
        }
        let ended = engine.finish();
        if signal != Signal::KILL {
            ended.expect(3, &["inconclusive: interrupted; finished tasks are kept"]);
        }
        follower.finish().expect(0, &[]);
        wait_for_no_process(&project.side);
        project.flag("fixed");
        project.ran();
        assert_eq!((project.measure().outline().as_str(), project.ran()), ("0: pass pass", vec!["b".to_owned()]));
    }
}

#[test]
fn a_closed_stdout_changes_no_exit_status() {
    let project = Project::new([task("a").does("seq 100000; exit 1")]);
    for (args, exit) in [("measure", 1), ("check", 0), ("status", 0), ("logs", 0)] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let status = project.program(BINARY).arg(args).stdout(writer.try_clone().unwrap()).stderr(writer).status();
        assert_eq!(status.unwrap().code(), Some(exit), "{args}");
    }
    let full = fs::File::create("/dev/full").unwrap();
    let status = project.program(BINARY).args(["check", "--json"]).stdout(full).stderr(Stdio::null()).status();
    assert_eq!(status.unwrap().code(), Some(2), "a result that was not delivered is an error");
}

#[test]
fn a_damaged_line_costs_only_its_own_task() {
    let project = Project::new([task("a"), task("b").after(&["a"]), task("c").after(&["b"])]);
    project.measure();
    let path = project.state().join("session.jsonl");
    let log = fs::read_to_string(&path).unwrap();
    let line = log.lines().find(|line| line.contains("task_result") && line.contains("\"b\"")).unwrap();
    fs::write(&path, log.replace(line, &format!("{}\0\0\0", &line[..40]))).unwrap();
    project.ran();
    project.run(&["measure"]).expect(0, &["skipping 1 damaged line"]);
    assert_eq!(project.ran(), ["b"]);
}

#[test]
fn a_log_from_a_newer_version_is_refused_and_left_alone() {
    let project = Project::new([task("a")]);
    project.measure();
    let path = project.state().join("session.jsonl");
    let newer =
        fs::read_to_string(&path).unwrap() + "{\"v\":2,\"kind\":\"task_result\",\"ts\":\"2030-01-01T00:00:00Z\"}\n";
    fs::write(&path, &newer).unwrap();
    for command in ["measure", "status"] {
        project.run(&[command]).expect(2, &["format 2", "upgrade"]);
    }
    assert_eq!(fs::read_to_string(&path).unwrap(), newer);
}

#[test]
fn the_order_of_the_log_counts_and_not_its_clock() {
    let project = Project::new([task("a").does("[ -e \"$SIDE/fixed\" ] && metric 1")]);
    project.measure();
    let path = project.state().join("session.jsonl");
    fs::write(&path, fs::read_to_string(&path).unwrap().replace("\"ts\":\"20", "\"ts\":\"29")).unwrap();
    project.flag("fixed");
    assert_eq!((project.json(&["measure", "--fresh"]).exit, project.measure().exit), (0, 0));
}

#[test]
fn a_state_folder_that_cannot_be_used_is_named() {
    let project = Project::new([task("a")]);
    project.run(&["measure", "--state-dir", "/proc/crucible"]).expect(2, &["/proc/crucible", "--state-dir"]);
    project.run(&["measure", "--state-dir", "."]).expect(2, &["holds the project itself"]);
    assert_eq!((project.ran().len(), project.git(&["status", "--porcelain"]).as_str()), (0, ""));
}

/// A limit on the size of files stands in for a full disk, which only root could make.
#[test]
fn a_log_that_cannot_grow_stops_the_reading_without_a_verdict() {
    let names: Vec<String> = (0..40).map(|index| format!("t{index}")).collect();
    let project = Project::with(names.iter().map(|name| task(name)), |it| it.profile = "max_inflight = 1".into());
    let limited = "trap '' XFSZ; ulimit -f 32; exec \"$0\" measure";
    let done = project.program("sh").args(["-c", limited]).arg(project.program(BINARY).get_program()).output().unwrap();
    let said = String::from_utf8_lossy(&done.stderr);
    assert!(done.status.code() == Some(3) && said.contains("session.jsonl"), "{said}");
    let recorded = project.events("task_result").len();
    assert!(recorded > 0 && project.ran().len() <= project.events("task_started").len());
    assert_eq!((project.measure().exit, project.ran().len()), (0, 40 - recorded));
}

#[test]
fn every_command_has_an_example_in_its_help() {
    let project = Project::new([task("a")]);
    let help = project.run(&["--help"]).out;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands: Vec<_> = listed
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|it| !["", "help"].contains(it))
        .collect();
    assert!(commands.len() > 15, "{commands:?}");
    for command in commands {
        project.run(&[command, "--help"]).expect(0, &["Example:\n", &format!("crucible {command}")]);
    }
    project.run(&["completions", "zsh"]).expect(0, &["regrade"]);
    project.run(&["schema", "profile"]).expect(0, &["transport_retries"]);
}
