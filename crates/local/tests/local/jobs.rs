//! What a job is given, and what is taken from it.

use std::fs;
use std::time::Duration;

use crucible_broker::{Executor, Fault};
use crucible_manifest::{Isolation, JobKind, JobTemplate};
use crucible_types::{End, MAX_LOG_BYTES, Out};

use crate::kit::{confined, quiet, template, under, under_all};

#[test]
fn a_job_runs_in_the_candidate_with_its_variables_and_no_others() {
    under_all(|world| {
        let (engine, digest) = world.start();
        world.write("repo/value", "edited since\n");
        let script = r#"cat value "$REFERENCE_DIR/golden" -; echo "$CRUCIBLE_TASK|$N|$API_TOKEN"; ls -A; ls -A "$TMPDIR"
            [ ! -e "$OUT" ] && echo '{}' > "$OUT"; echo last >&2"#;
        let ran = engine.run(digest, &JobTemplate { env: [("N".into(), "2".into())].into(), ..template(script) });
        assert_eq!(ran.result.as_ref().unwrap().out, Out::Text("{}\n".into()));
        assert_eq!(ran.ok(), "1\n1\na $task|2|\nvalue\nlast\n");
    });
}

#[test]
fn ends_are_told_apart() {
    under_all(|world| {
        let (engine, digest) = world.start();
        let end = |job: JobTemplate| engine.run(digest, &job).result.unwrap().end;
        assert_eq!(end(template("exit 3")), End::Exit(3));
        assert_eq!(end(template("kill -SEGV $$")), End::Signal(11));
        assert_eq!(end(template("kill -PIPE $$")), End::Signal(13));
        assert_eq!(end(template("kill -KILL 0")), End::Signal(9));
        let timeout = Some(Duration::from_millis(250));
        assert_eq!(
            end(JobTemplate { timeout, ..template("trap 'exit 0' TERM; sleep 60 & wait") }),
            End::TimedOut(0.25)
        );
    });
}

#[test]
fn out_is_classified_without_being_trusted() {
    under_all(|world| {
        let (engine, digest) = world.start();
        for (script, expected) in [
            ("true", Out::Missing),
            (r#": > "$OUT""#, Out::Empty),
            (r#"mkfifo "$OUT""#, Out::NotAFile),
            (r#"mkdir -p "$OUT/a"; chmod 0 "$OUT""#, Out::NotAFile),
            (r#"ln -s "$BASE/home/.ssh/key" "$OUT""#, Out::NotAFile),
            (r#"truncate -s 1G "$OUT""#, Out::TooLarge(1 << 30)),
            (r#"printf '\377' > "$OUT""#, Out::NotText),
            (r#"printf 1 > "$OUT"; chmod 0 "$OUT" "${OUT%/*}""#, Out::Text("1".into())),
            (r#"printf 2 > "$OUT""#, Out::Text("2".into())),
        ] {
            assert_eq!(engine.run(digest, &template(script)).result.unwrap().out, expected, "{script}");
        }
    });
}

#[test]
fn a_trace_is_kept_whole() {
    under_all(|world| {
        let (engine, digest) = world.start();
        let kind = JobKind::Trace { ext: Some("ncu-rep".into()) };
        let ran = engine.run(digest, &JobTemplate { kind, ..template(r#"printf '\0%s' "${OUT##*.}" > "$OUT""#) });
        assert_eq!(ran.result.unwrap().out, Out::Trace(8));
        assert_eq!(fs::read(ran.artifact).unwrap(), b"\0ncu-rep");
    });
}

#[test]
fn a_verdict_is_the_last_brace_line_of_stdout() {
    under_all(|world| {
        let (engine, digest) = world.start();
        let script = "echo '{1}'; echo '{2}'; echo ' {3}'; echo '{4}' >&2";
        let ran =
            engine.run(digest, &JobTemplate { kind: JobKind::Verdict { calls_broker: false }, ..template(script) });
        assert_eq!(ran.result.unwrap().out, Out::Text("{2}".into()));
        assert!(ran.log.contains("{1}") && ran.log.contains("{4}"));
    });
}

#[test]
fn a_flood_keeps_its_head_and_tail() {
    under(&[Isolation::None], |world| {
        let (engine, digest) = world.start();
        let log = engine.ok(digest, "echo first; head -c 100000000 /dev/zero; echo last");
        assert!(log.len() as u64 <= MAX_LOG_BYTES && log.starts_with("first\n") && log.ends_with("last\n"));
    });
}

#[test]
fn a_log_that_cannot_be_written_is_not_the_candidates_fault() {
    under_all(|world| {
        let (engine, digest) = world.start();
        let noisy = template("echo hello; sleep 60");
        let mut job = engine.job(digest, &noisy);
        job.log = world.base.join("no/such/folder");
        assert!(matches!(engine.executor.run(&job, &quiet()), Err(Fault::Transport(_))));
        engine.ok(digest, "true");
    });
}

#[test]
fn a_command_that_no_kernel_takes_is_rejected() {
    under_all(|world| {
        let (engine, digest) = world.start();
        for command in ["a\0b".to_owned(), "#".repeat(3 << 20)] {
            assert!(matches!(engine.run(digest, &template(&command)).result, Err(Fault::Rejected(_))));
        }
        engine.ok(digest, "true");
    });
}

#[test]
fn no_attempt_sees_what_another_wrote() {
    under_all(|world| {
        world.write("repo/dir/file", "1\n");
        let (engine, digest) = world.start();
        let survey = r#"for dir in . "$HOME" "$TMPDIR" "${OUT%/*}"; do (cd "$dir"; find . -printf '%p %m\n' | sort); done
            cat value dir/file"#;
        let pristine = engine.ok(digest, survey);
        for vandal in [
            "echo 2 > value",
            "rm -r dir",
            "mkdir -p a/b; chmod 0 a/b a",
            "chmod 500 .",
            r#"put "$HOME/x""#,
            r#"chmod 0 "$HOME""#,
            r#"mkdir "$TMPDIR/x"; chmod 0 "$TMPDIR/x" "$TMPDIR""#,
            r#"put "$OUT.more""#,
        ] {
            engine.ok(digest, vandal);
            assert_eq!(engine.ok(digest, survey), pristine, "after {vandal}");
        }
        assert_eq!(world.read("repo/value") + &world.read("repo/dir/file") + &world.read("home/x"), "1\n1\n");
    });
}

#[test]
fn shared_memory_and_tmp_are_private_under_namespaces() {
    under(&[Isolation::Namespaces], |world| {
        let (engine, digest) = world.start();
        for _ in 0..2 {
            engine.ok(digest, "fails test -e /dev/shm/mine; fails test -e /tmp/mine; put /dev/shm/mine; put /tmp/mine");
            engine.ok(digest, r#"[ "$(wc -l < /proc/sysvipc/shm)" = 1 ]; ipcmk -M 4096 || true"#);
        }
        assert_eq!(engine.ok(digest, "pwd"), format!("{}\n", world.site.checkout.display()));
    });
}

#[test]
fn a_job_can_neither_read_secrets_nor_change_what_lasts() {
    confined(|world| {
        let shown = tempfile::tempdir_in("/var/tmp").unwrap();
        world.set("SHOWN", shown.path());
        world.profile.local.pass_env.push("SHOWN".into());
        world.write("elsewhere", "1\n");
        world.write("home/data/set", "1\n");
        world.write("repo/.crucible/session.jsonl", "1\n");
        world.profile.local.readable = vec![world.base.join("home/data"), world.site.state.root().into()];
        let (engine, digest) = world.start();
        engine.ok(
            digest,
            r#"for file in home/.ssh/key elsewhere repo/crucible.toml repo/reference/golden repo/.crucible/session.jsonl
            do fails cat "$BASE/$file"; done
            cat ~/data/set "$BASE/home/data/set"; ls "$SHOWN"
            for file in ~/data/set "$REFERENCE_DIR/golden" "$REFERENCE_DIR/new" "$SHOWN/new"
            do fails put "$file"; done
            fails cat /proc/$PPID/environ
            fails test -w /proc/sys/kernel/hostname -a -e /run/crucible
            grep -q 'CapEff:.0*$' /proc/self/status
            put "$SIDE/kept""#,
        );
        assert_eq!(world.read("side/kept"), "x\n");
    });
}

#[test]
fn a_missing_writable_folder_is_made() {
    confined(|world| {
        world.profile.local.writable = vec![world.base.join("home/new/scratch")];
        let (engine, digest) = world.start();
        engine.ok(digest, "mkdir -p ~/new/scratch; put ~/new/scratch/kept");
        assert_eq!(world.read("home/new/scratch/kept"), "x\n");
    });
}

#[test]
fn root_can_measure_a_checkout_in_another_users_closed_folder() {
    use std::os::unix::fs::{PermissionsExt, chown};
    under(&[Isolation::Namespaces], |world| {
        let closed = tempfile::tempdir_in("/var/tmp").unwrap();
        fs::set_permissions(closed.path(), fs::Permissions::from_mode(0o700)).unwrap();
        world.site.checkout = closed.path().join("checkout");
        fs::create_dir(&world.site.checkout).unwrap();
        if chown(closed.path(), Some(65534), None).is_ok() {
            let (engine, digest) = world.start();
            engine.ok(digest, r#"put "$PWD/file""#);
        }
    });
}

#[test]
fn paths_and_values_need_not_be_text() {
    use std::os::unix::ffi::OsStrExt;
    under_all(|world| {
        let odd = world.base.join(std::ffi::OsStr::from_bytes(b"a:b,c\\\n\xff"));
        fs::create_dir(&odd).unwrap();
        fs::write(odd.join("value"), "odd").unwrap();
        world.site.state = crucible_types::StateDir::create(&odd.join("state")).unwrap();
        world.set("BASE", &odd);
        world.site.checkout = odd;
        world.recipe.install_cmd = Some("cp value made".into());
        let (engine, digest) = world.start();
        assert_eq!(engine.ok(digest, r#"cat made; printf %s "$BASE" | tail -c1 | od -An -tx1"#), "odd ff\n");
    });
}
