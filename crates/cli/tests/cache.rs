//! What is paid for again, and what never is.

mod kit;

use std::fs;

use kit::{Project, task};

const UNTIL_FIXED: &str = "[ -e \"$SIDE/fixed\" ] && metric 1";

#[test]
fn only_what_can_change_a_measurement_reruns_it() {
    let mut project = Project::new([task("a")]);
    project.measure();
    type Change = fn(&mut Project);
    let changes: [(&str, bool, Change); 10] = [
        ("threshold", false, |it| it.tasks[0].keys = "threshold = 0\ndirection = \"higher\"\n".into()),
        ("timeout", false, |it| it.job = "timeout = \"1m\"\n".into()),
        ("slots", false, |it| it.profile = "max_inflight = 7\n".into()),
        ("a commit", false, |it| _ = it.commit()),
        ("env", true, |it| it.job += "env = { N = \"2\" }\n"),
        ("fingerprint", true, |it| it.profile += "fingerprint_cmd = \"echo torch 2\"\n"),
        ("network", true, |it| it.local += "network = true\npass_env = [\"SIZE\"]\n"),
        ("a passed variable", true, |it| _ = it.env.insert("SIZE".into(), "1".into())),
        ("the reference", true, |it| it.write("reference/golden", "1")),
        ("the candidate", true, |it| it.write("new", "")),
    ];
    for (what, reruns, change) in changes {
        project.ran();
        change(&mut project);
        project.save();
        assert_eq!((project.measure().exit, !project.ran().is_empty()), (0, reruns), "{what}");
    }
}

#[test]
fn a_new_limit_keeps_passes_and_reruns_failures() {
    let mut project = Project::new([task("a"), task("b").after(&["a"]).does(UNTIL_FIXED)]);
    assert_eq!(project.measure().outline(), "1: pass fail");
    project.flag("fixed");
    project.ran();
    assert_eq!((project.measure().outline().as_str(), project.ran().len()), ("1: pass fail", 0));
    project.profile = "deadline = \"3h\"".into();
    project.save();
    let reply = project.measure();
    assert_eq!((reply.outline().as_str(), project.ran()), ("0: pass pass", vec!["b".to_owned()]));
    assert_eq!(reply.task("b")["flaky"], false);

    project.tasks[0].keys = "threshold = 0\ndirection = \"lower\"\n".into();
    project.save();
    assert_eq!((project.measure().outline().as_str(), project.ran().len()), ("1: fail blocked", 0));
}

#[test]
fn regrade_needs_no_tree_and_no_index_and_survives_gc() {
    let tasks =
        [task("a"), task("b").after(&["a"]).does(UNTIL_FIXED), task("c").after(&["b"]).does("metric $(cat built)")];
    let project = Project::with(tasks, |it| it.measure = "[measure.build]\ninstall_cmd = \"cp value built\"".into());
    let digest = project.measure().text("digest").to_owned();
    project.flag("fixed");
    project.ran();
    fs::remove_file(project.root.join("value")).unwrap();
    fs::remove_file(project.state().join("session.index")).unwrap();

    let reply = project.json(&["regrade", "--digest", &digest[7..15], "--task", "b"]);
    assert_eq!((reply.outline().as_str(), project.ran()), ("3: pass pass blocked", vec!["b".to_owned()]));
    assert!(reply.text("note").contains(&format!("crucible regrade --digest {}", &digest[7..19])));
    assert_eq!(reply.task("b")["flaky"], true);

    project.run(&["gc"]).expect(0, &["Freed"]);
    let served = std::env::var_os("CRUCIBLE_TEST_BROKER").is_some();
    project
        .run(&["regrade", "--digest", &digest])
        .expect(0, &[if served { "" } else { "rebuilt from the stored source" }]);
    assert_eq!(project.ran(), ["c"]);
    project.run(&["regrade", "--digest", "ffff"]).expect(2, &["ffff"]);
    project.run(&["regrade", "--digest", &digest, "--task", "d"]).expect(2, &["no task `d`", "a, b, c"]);
}

#[test]
fn a_regrade_that_ends_in_transport_displaces_nothing() {
    let project = Project::with([task("a").does("[ -e \"$SIDE/down\" ] && exit 75; metric 1")], |it| {
        (it.job, it.profile) = ("transport_exit_codes = [75]".into(), "transport_retries = 0".into());
    });
    let digest = project.measure().text("digest").to_owned();
    project.flag("down");
    assert_eq!(project.json(&["regrade", "--digest", &digest, "--task", "a"]).outline(), "3: transport");
    project.ran();
    assert_eq!((project.measure().outline().as_str(), project.ran().len()), ("0: pass", 0));
}

#[test]
fn a_killed_fresh_reading_goes_on_where_it_was() {
    let hang = "[ -e \"$SIDE/hang\" ] && rm \"$SIDE/hang\" && touch \"$SIDE/up\" && sleep 120; metric 1";
    let project = Project::new([task("a"), task("b").after(&["a"]).does(hang)]);
    project.measure();
    project.flag("hang");
    let engine = project.start(&["measure", "--fresh"]);
    project.wait_for_flag("up");
    project.run(&["status"]).expect(0, &["in progress", "running"]);
    drop(engine);
    project.run(&["status"]).expect(0, &["cut short"]);
    project.ran();
    project.flag("hang");
    fs::remove_file(project.side.join("up")).unwrap();
    let engine = project.start(&["measure", "--fresh"]);
    project.wait_for_flag("up");
    engine.ctrl_c();
    assert_eq!((engine.finish().exit, project.ran()), (3, vec!["b".to_owned()]));
    assert_eq!((project.json(&["measure", "--fresh"]).exit, project.ran()), (0, vec!["b".to_owned()]));
    assert_eq!((project.json(&["measure", "--fresh"]).exit, project.ran().len()), (0, 2));
}

#[test]
fn commands_take_turns() {
    let project = Project::new([task("a").does("sleep 0.3; metric 1"), task("b")]);
    let engines: Vec<_> = (0..6).map(|_| project.start(&["measure"])).collect();
    assert!(engines.into_iter().all(|engine| engine.finish().exit == 0));
    assert_eq!((project.ran().len(), project.events("verdict").len()), (2, 6));
}

#[test]
fn the_digest_ignores_where_and_when() {
    let digest = || {
        let project = Project::new([task("a")]);
        project.write("reference/harness.sh", "echo {} > \"$OUT\"");
        project.measure().text("digest").to_owned()
    };
    // Pinned, since users' stored results are filed under it.
    assert_eq!([digest(), digest()], ["sha256:c5e52ae61f84a6f306e7208385c4496997f9919e690dcad90bc8618cda20bf16"; 2]);
}
