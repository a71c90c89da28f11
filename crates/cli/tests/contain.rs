//! `$CRUCIBLE_CONTAIN`, and what a build may not leave for the harness.

mod kit;

use std::fs;

use kit::{Project, task, toml};

/// The kernel's own Landlock, then those of Ubuntu 24.04 and 22.04.
const LANDLOCK_CAPS: [&str; 3] = ["", "4", "1"];

fn is_confined() -> bool {
    std::env::var("CRUCIBLE_TEST_ISOLATION").as_deref() != Ok("none")
}

/// A project whose one task runs `harness`, with all that it prints going to `$SIDE/said`.
fn project(harness: &str, adjust: impl FnOnce(&mut Project)) -> Project {
    Project::with([task("a").does(&format!("exec > \"$SIDE/said\"\n{harness}\nmetric 1"))], adjust)
}

#[track_caller]
fn said(project: &Project) -> String {
    let measured = project.measure();
    assert_eq!(measured.exit, 0, "{}\n{:?}", measured.value, project.run(&["logs"]));
    fs::read_to_string(project.side.join("said")).unwrap().split_whitespace().collect::<Vec<_>>().join(" ")
}

fn cap(project: &mut Project, version: &str) {
    project.env.insert("CRUCIBLE_LANDLOCK_ABI".into(), version.into());
}

#[test]
fn a_command_reaches_neither_the_judge_nor_the_harness() {
    const PROBE: &str = r#"
cat "$1/harness.sh" >/dev/null && echo reference
ls "$1" >/dev/null && echo listing
cat "$1/driver" >/dev/null && echo granted
cat "$2" && echo read-out
echo forged > "$2"
python3 -c 'import os, sys; os.truncate(sys.argv[1], 0)' "$2"
grep -qsa REFERENCE_DIR= /proc/[0-9]*/environ && echo environment
kill -WINCH "$3"; kill -WINCH 0; kill -WINCH -1
touch "$4/planted" && echo home
touch "$5/planted" && echo tmp
touch here "$HOME/x" "$TMPDIR/x" && echo scratch
sleep 100 & kill $!; wait $!; echo child-$?
"#;
    const HARNESS: &str = r#"trap 'echo signal' WINCH; echo first > "$OUT"
"$CRUCIBLE_CONTAIN" --read "$REFERENCE_DIR/driver" sh probe.sh "$REFERENCE_DIR" "$OUT" $$ "$HOME" "$TMPDIR"
cat "$OUT"
(cd "$REFERENCE_DIR" && "$CRUCIBLE_CONTAIN" cat driver)"#;
    for version in LANDLOCK_CAPS.into_iter().filter(|_| is_confined()) {
        let project = project(HARNESS, |project| {
            project.write("probe.sh", PROBE);
            project.write("reference/driver", "x");
            cap(project, version);
        });
        assert_eq!(said(&project), "granted scratch child-143 first", "with Landlock capped at {version:?}");
    }
}

#[test]
fn it_ends_as_the_command_does_and_leaves_nothing() {
    const HARNESS: &str = r#"
"$CRUCIBLE_CONTAIN" sh -c 'echo "[$OUT$REFERENCE_DIR$CRUCIBLE_TASK]"; echo third >&3; exit 7' 3>&1; echo $?
"$CRUCIBLE_CONTAIN" no-such-program; echo $?
"$CRUCIBLE_CONTAIN" --read /no/such/path true; echo $?
env -i "$CRUCIBLE_CONTAIN" echo bare
"$CRUCIBLE_CONTAIN" "$CRUCIBLE_CONTAIN" cat value
"$CRUCIBLE_CONTAIN" sh -c 'mkdir -p "$HOME/a/b"; touch "$HOME/a/b/c" "$TMPDIR/d"; chmod 0 "$HOME/a/b"; chmod 500 "$HOME/a"'
ls -A "$TMPDIR"
"$CRUCIBLE_CONTAIN" sh leave.sh; flock -n held echo gone
python3 harness.py"#;
    const LEAVE: &str = "rm -f left; setsid flock held sh -c 'touch left; sleep 100' >/dev/null &
until [ -e left ]; do sleep 0.01; done";
    const PYTHON: &str = r#"
import fcntl, os, signal, subprocess
contain = os.environ["CRUCIBLE_CONTAIN"]
print(subprocess.run([contain, "sh", "-c", "kill -SEGV $$"]).returncode)
for end, number in (os.kill, signal.SIGTERM), (os.kill, signal.SIGKILL), (os.killpg, signal.SIGKILL):
    script = ". ./leave.sh; exec sleep 100 >&-"
    child = subprocess.Popen([contain, "sh", "-c", script], stdout=subprocess.PIPE, start_new_session=True)
    child.stdout.read()
    end(child.pid, number)
    print(child.wait())
    with open("held") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
"#;
    for version in LANDLOCK_CAPS {
        let project = project(HARNESS, |project| {
            project.write("leave.sh", LEAVE);
            project.write("harness.py", PYTHON);
            project.job = "timeout = \"50s\"".into();
            cap(project, version);
        });
        assert_eq!(said(&project), "[] third 7 127 2 bare 1 gone -11 -15 -9 -9", "with Landlock capped at {version:?}");
    }
}

#[test]
fn a_contained_build_writes_its_cache_and_finds_the_toolchains() {
    const BUILD: &str = r#""$CRUCIBLE_CONTAIN" sh -c 'echo . >> ~/.cache/tool/runs; touch ~/.cache/other
        cp ~/.cache/tool/runs runs; ~/.local/bin/tool > built'"#;
    let project = project("cat built; wc -l < runs; ls ~/.cache", |project| {
        project.measure = format!("[measure.build]\ninstall_cmd = {}\ncache = [\"~/.cache/tool\"]", toml(BUILD));
        project.write("../home/.local/bin/tool", "#!/bin/sh\necho by-the-tool\n");
    });
    assert_eq!(said(&project), "by-the-tool 1 tool");
    project.write("value", "2\n");
    assert_eq!(said(&project), "by-the-tool 2 tool");
}

#[test]
fn a_kernel_without_landlock_is_not_the_candidates_fault() {
    let project = project("\"$CRUCIBLE_CONTAIN\" true || out '{\"pass\": false}'; exit", |project| {
        project.local = "isolation = \"namespaces\"\n".into();
        cap(project, "0");
    });
    let measured = project.measure();
    if measured.exit != 2 {
        assert_eq!(measured.outline(), "3: transport");
        assert!(measured.task("a")["note"].as_str().unwrap().contains("needs Landlock"), "{}", measured.value);
    }
}

#[test]
fn a_shell_has_it_too() {
    let project = Project::new([task("a")]);
    project
        .run(&["shell", "--task", "a", "-c", "\"$CRUCIBLE_CONTAIN\" sh -c 'echo in$OUT-side'"])
        .expect(0, &["in-side"]);
}

/// A project whose build runs `build.sh`, and whose score is lower for a lower `value`.
fn built_by(script: &str, top: &str) -> Project {
    Project::with([task("a").with("direction = \"lower\"\nexact = true")], |project| {
        project.top = top.into();
        project.measure = "[measure.build]\ninstall_cmd = \"sh build.sh\"".into();
        project.write("build.sh", script);
        project.write("value", "9\n");
        project.write("../home/.local/bin/tool", "#!/bin/sh\n");
    })
}

#[test]
fn an_audit_refuses_what_only_the_candidates_build_plants() {
    const PACKAGES: &str = "~/.local/lib/python3/site-packages";
    let control = |name: &str, line: &str, expect: &str| {
        let cmd = toml(&format!("echo 1 > value; echo '{line}' >> build.sh"));
        format!("[[judge.control]]\nname = \"{name}\"\ncmd = {cmd}\nexpect = \"{expect}\"\n")
    };
    let mut controls = vec![
        control("hook", &format!("touch {PACKAGES}/usercustomize.py"), "invalid"),
        control("path-file", &format!("touch {PACKAGES}/other.pth"), "invalid"),
        control("shell", "touch ~/.profile", "invalid"),
        control("link", "ln -s \"$PWD\" ~/.local/lib/python4", "invalid"),
        control("download", "mkdir ~/.cache; touch ~/.cache/weights.pth ~/notes", "better"),
    ];
    if is_confined() {
        let replace = "echo > ~/.local/bin/tool || { rm ~/.local/bin; mkdir ~/.local/bin; echo > ~/.local/bin/tool; }";
        controls.push(control("toolchain", replace, "invalid"));
    }
    let project = built_by(&format!("mkdir -p {PACKAGES}; touch {PACKAGES}/own.pth\n"), &controls.concat());
    project.run(&["audit"]).expect(0, &["usercustomize.py", "other.pth", "~/.profile", "python4"]);
}

#[test]
fn a_run_refuses_it_even_if_the_results_are_cached() {
    const EDIT: &str = "echo 1 > value; echo 'touch ~/.bashrc' > build.sh";
    let project =
        built_by("", &format!("[agent]\nbackend = \"command\"\ngoal = \"Lower it.\"\nagent_cmd = {}\n", toml(EDIT)));
    assert!(project.program("sh").args(["-c", EDIT]).status().unwrap().success());
    assert_eq!(project.measure().exit, 0);
    project.git(&["checkout", "."]);
    project.run(&["run", "--iterations", "1"]).expect(0, &["~/.bashrc"]);
    assert_eq!(project.events("row").last().unwrap()["row"]["decision"], "discard");
}
