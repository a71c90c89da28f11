//! A result belongs to what produced it, whatever happens around the engine meanwhile.

mod kit;

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use kit::{BINARY, LEAVE_A_PROCESS, Project, Running, task, toml, wait_for_no_process, wait_until};
use rustix::process::Signal;

const UNTIL_GO: &str = r#"until [ -e "$SIDE/go" ]; do sleep 0.01; done"#;

#[test]
fn a_new_compiler_builds_and_measures_again_and_an_unrelated_program_does_not() {
    let mut project = Project::with([task("a").does("metric $(cat built)")], |project| {
        project.top = "[measure.build]\ninstall_cmd = '$CC > built'\n".into();
        project.write("../kit/bin/my-cc", "#!/bin/sh\necho ${1-100}");
    });
    let path = format!("{}:{}", project.temp.path().join("kit/bin").display(), project.env["PATH"]);
    project.env.extend([("PATH".into(), path.clone()), ("CC".into(), "my-cc".into())]);
    let outcome = |project: &Project| (project.measure().value["score"].as_f64(), project.ran().len());
    assert_eq!(outcome(&project), (Some(100.0), 1));

    project.write("../kit/bin/unrelated", "#!/bin/sh\n");
    project.env.extend([("PATH".into(), format!("{path}:/no/such/folder")), ("TZ".into(), "Asia/Tokyo".into())]);
    assert_eq!(outcome(&project), (Some(100.0), 0));

    project.write("../kit/bin/my-cc", "#!/bin/sh\necho ${1-200}");
    assert_eq!(outcome(&project), (Some(200.0), 1));
    project.env.insert("CC".into(), "my-cc 50".into());
    assert_eq!(outcome(&project), (Some(50.0), 1));
}

#[test]
fn a_paused_engine_stalls_no_job_and_loses_none_of_its_output() {
    let chatty = format!(r#": > "$SIDE/up"; {UNTIL_GO}; seq 500000; : > "$SIDE/done"; metric 1"#);
    let project = Project::new([task("a").does(&chatty)]);
    let engine = project.start(&["measure"]);
    project.wait_for_flag("up");
    engine.signal(Signal::STOP);
    project.flag("go");
    project.wait_for_flag("done");
    // Nor does it keep its turn from an exclusive task of another state folder.
    assert_eq!(Project::new([task("b").with("exclusive = true")]).measure().exit, 0);
    engine.signal(Signal::CONT);
    assert_eq!(engine.finish().exit, 0);
    let log = fs::read_dir(project.state().join("attempts")).unwrap().flatten().map(|entry| entry.path());
    let log: String = log.map(|path| fs::read_to_string(path).unwrap()).collect();
    assert!(log.lines().eq((1..=500_000).map(|number| number.to_string())));
}

#[test]
fn grade_cmd_and_fingerprint_cmd_die_with_a_killed_engine() {
    for is_grader in [true, false] {
        let project = Project::with([task("a")], |project| {
            let command = toml(&format!("SIDE={}\n{LEAVE_A_PROCESS}\nsleep 120", project.side.display()));
            match is_grader {
                true => project.measure = format!("grade_cmd = {command}"),
                false => project.profile = format!("fingerprint_cmd = {command}"),
            }
        });
        let engine = project.start(&["measure"]);
        project.wait_for_flag("left");
        engine.signal(Signal::KILL);
        wait_for_no_process(&project.side);
    }
}

#[test]
fn an_exclusive_task_waits_for_one_of_another_state_folder_and_names_it() {
    let holder = Project::new([task("slow").does(&format!(r#": > "$SIDE/up"; {UNTIL_GO}"#)).with("exclusive = true")]);
    let waiter = Project::new([task("next").with("exclusive = true")]);
    let first = holder.start(&["measure"]);
    holder.wait_for_flag("up");
    let mut second = waiter.program(BINARY);
    let mut second = Running(second.arg("measure").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
    let mut said = BufReader::new(second.0.stderr.take().unwrap()).lines().map(Result::unwrap);
    let reason = said.find(|line| line.contains("waiting for")).unwrap();
    assert!(reason.contains("`slow`") && reason.contains(holder.state().to_str().unwrap()), "{reason}");
    assert!(waiter.ran().is_empty());
    first.signal(Signal::KILL);
    wait_until("the waiter's task", || !waiter.ran().is_empty());
    assert_eq!(second.finish().exit, 0);
}
