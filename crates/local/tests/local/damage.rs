//! What happens to the state behind the engine's back is never the candidate's failure.

use std::{fs, thread};

use crucible_broker::{Executor, Fault};

use crate::kit::{Ran, World, quiet, strict, template, under_all, wait_until};

/// Runs a script in the folder that has the built trees.
fn in_area(world: &World, script: &str) {
    world.sh(&format!("cd repo/.crucible/local; [ ! -e outside ] || cd -P outside; {script}"));
}

#[track_caller]
fn assert_transport(ran: &Ran, part: &str) {
    assert!(matches!(&ran.result, Err(Fault::Transport(why)) if why.contains(part)), "{:?} {}", ran.result, ran.log);
}

#[test]
fn a_damaged_built_tree_is_built_again() {
    under_all(|world| {
        world.recipe.install_cmd = Some(strict("mkdir bin; put bin/made; put bin/other"));
        let tidy = r#"[ -s bin/made ] || echo '{"pass": false}' > "$OUT""#;
        for (damage, job) in
            [("rm built/*/tree/bin/made", "cat bin/made"), ("truncate -s0 built/*/tree/bin/made", tidy)]
        {
            let (engine, digest) = world.start();
            in_area(world, damage);
            assert_transport(&engine.run(digest, &template(job)), "built again");
            assert!(!engine.executor.is_built(digest).unwrap());
            assert_eq!(engine.ok(digest, "cat bin/made"), "x\n");
            assert!(engine.run(digest, &template("exit 1")).result.is_ok());
        }
    });
}

#[test]
fn folders_may_be_deleted_during_a_job() {
    under_all(|world| {
        for install in [None, Some("echo > made".into())] {
            world.recipe.install_cmd = install;
            world.sh("rm -f side/up side/go; mkfifo side/go");
            let (engine, digest) = world.start();
            // Deleting a mount point takes the mount away from the job, so it waits on a pipe that it has open.
            let job = template(r#"exec 3<>"$SIDE/go"; : > "$SIDE/up"; read go <&3; echo {} > "$OUT""#);
            let ran = thread::scope(|scope| {
                let running = scope.spawn(|| engine.run(digest, &job));
                wait_until(|| world.base.join("side/up").exists());
                let local = world.site.state.root().join("local");
                let areas = fs::read_link(local.join("outside")).into_iter().chain([local]);
                let removed: Result<Vec<_>, _> = areas.map(|area| crucible_trees::remove_all(&area)).collect();
                world.write("side/go", "\n");
                removed.map(|_| running.join().unwrap()).unwrap()
            });
            assert_transport(&ran, "");
            engine.ok(digest, "cat value");
        }
    });
}

#[test]
fn root_can_use_a_state_that_another_user_owns() {
    if !rustix::process::geteuid().is_root() {
        return;
    }
    under_all(|world| {
        world.write("repo/deep/file", "");
        let job = r#"put "$OUT"; put "$TMPDIR/new"; put value; put new; put deep/file; put deep/new; put ~/new
            cat "$REFERENCE_DIR/golden"; [ ! -e bin ] || { put bin/made; put bin/new; }"#;
        for install in [None, Some(strict("mkdir bin; put bin/made; put deep/file; put ~/made"))] {
            world.recipe.install_cmd = install;
            for _ in 0..2 {
                let (engine, digest) = world.start();
                engine.ok(digest, job);
                drop(engine);
                world.sh("chown -R 54321:54321 repo/.crucible");
                in_area(world, "chown -R 54321:54321 .");
            }
        }
    });
}

#[test]
fn a_log_that_cannot_be_written_is_named() {
    under_all(|world| {
        let ((engine, digest), template) = (world.start(), template("echo words"));
        let mut job = engine.job(digest, &template);
        job.log = world.base.join("no/such.log");
        let result = engine.executor.run(&job, &quiet());
        assert!(matches!(&result, Err(Fault::Transport(why)) if why.contains("no/such.log")), "{result:?}");
    });
}
