//! No process outlives its job, however the job or the engine ends.

use std::os::unix::process::CommandExt;
use std::thread;
use std::time::Duration;

use crucible_broker::{Fault, Watch};
use crucible_manifest::{Isolation, JobTemplate};
use crucible_types::{End, Stop};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::kit::{STRAGGLER, straggler_lives, strict, template, under, under_all, wait_until};
use crate::second_engine::Orders;

#[test]
fn detached_processes_end_with_the_job() {
    under_all(|world| {
        let (engine, digest) = world.start();
        engine.ok(digest, STRAGGLER);
        assert!(!straggler_lives(&world.base.join("side")));
    });
}

#[test]
fn a_job_that_ignores_the_time_limit_is_killed() {
    under_all(|world| {
        let (engine, digest) = world.start();
        let job = JobTemplate { timeout: Some(Duration::from_millis(100)), ..template("trap '' TERM; sleep 100") };
        let measured = engine.run(digest, &job).result.unwrap();
        assert!(measured.end == End::TimedOut(0.1) && measured.secs < 90.0, "{measured:?}");
    });
}

#[test]
fn a_stop_asks_first_and_is_no_measurement() {
    under_all(|world| {
        let ((engine, digest), stop) = (world.start(), Stop::default());
        let job =
            template(&format!("trap 'echo asked; exit 0' TERM\n{STRAGGLER}: > \"$SIDE/ready\"; sleep 100 & wait"));
        let ran = thread::scope(|scope| {
            let running = scope.spawn(|| engine.run_watched(digest, &job, &Watch::quiet(stop.clone())));
            wait_until(|| world.base.join("side/ready").exists());
            stop.raise();
            running.join().unwrap()
        });
        assert_eq!((ran.result, &ran.log[..]), (Err(Fault::Cancelled), "asked\n"));
        assert!(!straggler_lives(&world.base.join("side")));
        engine.ok(digest, "true");
    });
}

#[test]
fn a_job_that_is_terminated_just_before_its_engine_is_no_measurement() {
    under(&[Isolation::None], |world| {
        let ((engine, digest), stop) = (world.start(), Stop::default());
        let job = template(r#": > "$SIDE/ready"; kill $$"#);
        let ran = thread::scope(|scope| {
            let running = scope.spawn(|| engine.run_watched(digest, &job, &Watch::quiet(stop.clone())));
            wait_until(|| world.base.join("side/ready").exists());
            thread::sleep(Duration::from_millis(200));
            stop.raise();
            running.join().unwrap()
        });
        assert_eq!(ran.result, Err(Fault::Cancelled));
    });
}

#[test]
fn killing_the_engine_and_its_group_ends_the_job() {
    under_all(|world| {
        let orders = Orders::scripts(&[&format!("put litter\n{STRAGGLER}sleep 100")]);
        let mut engine = orders.command(world, r#"exec "$@""#).process_group(0).spawn().unwrap();
        wait_until(|| world.base.join("side/up").exists());
        assert!(straggler_lives(&world.base.join("side")));
        kill_process_group(Pid::from_child(&engine), Signal::KILL).unwrap();
        engine.wait().unwrap();
        wait_until(|| !straggler_lives(&world.base.join("side")));
        let (engine, digest) = world.start();
        engine.ok(digest, "fails test -e litter");
    });
}

#[test]
fn ctrl_c_does_not_reach_a_job_and_an_ignored_signal_is_not_inherited() {
    under_all(|world| {
        let waits = r#": > "$SIDE/up"; until [ -e "$SIDE/pressed" ]; do sleep 0.01; done"#;
        let orders = Orders::scripts(&[waits, "kill -INT $$"]);
        let results = thread::scope(|scope| {
            let wrapper = r#"trap '' INT; exec setsid -w sh -c 'echo $$ > group; exec "$@"' sh "$@""#;
            let running = scope.spawn(|| orders.results(world, wrapper));
            wait_until(|| world.base.join("side/up").exists());
            kill_process_group(Pid::from_raw(world.read("group").trim().parse().unwrap()).unwrap(), Signal::INT)
                .unwrap();
            world.write("side/pressed", "");
            running.join().unwrap()
        });
        assert_eq!(results, ["Ok(Exit(0)) ", "Ok(Signal(2)) "]);
    });
}

#[test]
fn a_job_that_forks_and_forks_is_ended_and_the_next_one_runs() {
    under_all(|world| {
        // A job may have half of what the user may, so a low limit keeps this small.
        let load = std::fs::read_to_string("/proc/loadavg").unwrap();
        let limit = 3 * load.split(['/', ' ']).nth(4).unwrap().parse::<u32>().unwrap() + 500;
        let forks =
            format!("mkfifo never; for i in $(seq {}); do read x < never & done; sleep 100", limit / 2 + limit / 8);
        let results = Orders::scripts(&[&forks, "cat /proc/self/oom_score_adj"])
            .results(world, &format!(r#"exec prlimit --nproc={limit} "$@""#));
        assert_eq!(
            results,
            ["Ok(Signal(9)) [crucible: killed for starting processes without end]", "Ok(Exit(0)) 1000"]
        );
    });
}

#[test]
fn a_job_cannot_lower_the_next_ones_limits() {
    under_all(|world| {
        let (engine, digest) = world.start();
        let before = engine.ok(digest, "ulimit -t; prlimit --pid $PPID --cpu=77 2>/dev/null || true");
        assert_eq!(engine.ok(digest, "ulimit -t"), before);
    });
}

#[test]
fn what_outlives_a_killed_keeper_cannot_reach_a_later_attempt() {
    under(&[Isolation::Landlock, Isolation::None], |world| {
        let survive = r#"setsid sh -c ': > "$SIDE/up"; for i in $(seq 3000); do [ ! -e "$SIDE/next" ] || break; sleep 0.01; done
            echo {} > "$OUT"; for dir in "$TMPDIR" ~ "$1"; do echo > "$dir/planted"; done; : > "$SIDE/done"' sh "$PWD" >/dev/null 2>&1 &
            echo $PPID > "$SIDE/keeper.new"; mv "$SIDE/keeper.new" "$SIDE/keeper"; sleep 30"#;
        let next = r#": > "$SIDE/next"; until [ -e "$SIDE/done" ]; do sleep 0.01; done
            for file in "$OUT" "$TMPDIR/planted" ~/planted planted; do fails ls "$file"; done"#;
        for in_build in [false, true] {
            world.sh("rm -f side/*");
            let install = format!("if [ -e \"$SIDE/up\" ]; then {}\nelse {survive}\nfi", strict(next));
            world.recipe.install_cmd = in_build.then_some(install);
            let engine = world.engine();
            let digest = engine.snapshot();
            let fault = thread::scope(|scope| {
                let running =
                    scope.spawn(|| engine.build(digest).and_then(|_| engine.run(digest, &template(survive)).result));
                wait_until(|| world.base.join("side/up").exists() && world.base.join("side/keeper").exists());
                let keeper = Pid::from_raw(world.read("side/keeper").trim().parse().unwrap()).unwrap();
                kill_process(keeper, Signal::KILL).unwrap();
                running.join().unwrap().unwrap_err()
            });
            assert!(matches!(fault, Fault::Transport(_)), "{fault:?}");
            engine.ok(engine.built(), next);
        }
    });
}

#[test]
fn a_signal_from_outside_is_not_taken_for_the_time_limit_or_for_lack_of_memory() {
    under_all(|world| {
        let (engine, digest) = world.start();
        let end = |script| engine.run(digest, &template(script)).result.unwrap().end;
        assert_eq!(
            [end("kill -KILL $$"), end("kill -HUP $$"), end("exit 137")],
            [End::Signal(9), End::Signal(1), End::Exit(137)]
        );
    });
}
